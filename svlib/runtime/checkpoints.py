"""Files that a kill cannot leave half written, and checkpoints built on them."""

import io
import os
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch

FORMAT = 1


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid4().hex}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def check_format(saved: Any, path: Path, supported: int) -> None:
    if not isinstance(saved, dict) or not isinstance(saved.get("format"), int):
        raise ValueError(f"{path} was not written by svlib.")
    if saved["format"] > supported:
        raise ValueError(f"{path} has format {saved['format']}, from a newer svlib: upgrade it.")


class Checkpoint:
    """One file in `folder`, which belongs to the run that `identity` describes."""

    def __init__(self, folder: str | Path, identity: dict[str, Any]) -> None:
        self.path, self.identity = Path(folder).expanduser() / "checkpoint.pt", identity
        self.path.parent.mkdir(parents=True, exist_ok=True)  # fail now, not after an epoch

    def encode(self, state: dict[str, Any]) -> bytes:
        """Refuses whatever `load` would refuse, such as a NumPy array in a user's selector."""
        content = io.BytesIO()
        torch.save({"format": FORMAT, "identity": self.identity, "state": state}, content)
        content.seek(0)
        if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(content):
            raise TypeError(f"A checkpoint holds only tensors and plain values, not {unsafe}.")
        return content.getvalue()

    def save(self, state: dict[str, Any]) -> None:
        write_atomically(self.path, self.encode(state))

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            saved = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:  # stray bytes can raise nearly anything
            raise ValueError(f"{self.path} is damaged, or is not an svlib checkpoint.") from error
        check_format(saved, self.path, FORMAT)
        then, now = saved["identity"], self.identity
        changes = [
            f"{key} was {then.get(key)!r}, now {now.get(key)!r}"
            for key in then | now
            if then.get(key) != now.get(key)
        ]
        if changes:
            raise ValueError(
                f"{self.path} is from another run: {'; '.join(changes)}. Use another folder."
            )
        for leftover in self.path.parent.glob(f"{self.path.name}.*.partial"):  # from a kill
            leftover.unlink(missing_ok=True)
        return saved["state"]
