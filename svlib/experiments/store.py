"""A sweep's folder: the runs that are finished, and checkpoints of the long ones that are not."""

from contextlib import suppress
from pathlib import Path

from svlib.results.records import SHIPPED, Record, load_records, save_record
from svlib.runtime.disk import make_writable
from svlib.runtime.identity import key_of
from svlib.runtime.saved_runs import FILE, read_checkpoint


class Store:
    """Keys are worked out afresh from each file's settings, so any release's files are found."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().resolve()
        if self.folder.is_relative_to(SHIPPED):
            raise ValueError(f"{folder} holds the results that ship with svlib. Choose another.")
        self.refusal: OSError | None = None  # it matters only once there is something to train
        try:
            make_writable(self.folder)
        except OSError as error:
            self.refusal = error
        records = load_records(self.folder) if self.folder.is_dir() else []
        self.finished = {key_of(record["settings"]): record for record in records}
        self.unfinished: dict[str, Path] = {}
        for path in self.folder.glob(f"checkpoints/*/{FILE}"):
            # A damaged one is reported by the run that needs it. Another sweep may clear one away.
            with suppress(ValueError, FileNotFoundError):
                self.unfinished[key_of(read_checkpoint(path)["identity"])] = path.parent

    def checkpoint(self, key: str) -> Path:
        return self.unfinished.get(key, self.folder / "checkpoints" / key)

    def add(self, record: Record) -> None:
        save_record(self.folder, record)
        self.finished[record["key"]] = record
        with suppress(
            OSError
        ):  # another sweep may be writing there, and will clear up after itself
            (self.checkpoint(record["key"]) / FILE).unlink()
            self.checkpoint(record["key"]).rmdir()
