"""Files that a kill or a full disk cannot leave half written, and their format numbers."""

import os
from pathlib import Path
from tempfile import TemporaryFile
from uuid import uuid4


def make_writable(folder: Path) -> None:
    """Fail now, and not when there is a finished run to lose."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"test")
    except OSError as error:
        raise OSError(error.errno, f"Cannot write to {folder}: {error.strerror}") from error


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_format(saved: object, path: Path, supported: int) -> None:
    if not isinstance(saved, dict) or not isinstance(saved.get("format"), int):
        raise ValueError(f"{path} was not written by svlib.")
    if saved["format"] > supported:
        raise ValueError(f"{path} has format {saved['format']}, from a newer svlib: upgrade it.")
