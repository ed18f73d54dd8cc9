"""Saving a run after each epoch, and resuming it."""

import io
import time
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import nn

from svlib.runtime import processes
from svlib.runtime.attributes import attributes, has_parts, move_attributes, restored, state_of
from svlib.runtime.digest import digest
from svlib.runtime.disk import make_writable, write_atomically
from svlib.runtime.identity import differences, identify
from svlib.runtime.saved_runs import FILE, FORMAT, Saved, SavedRun, read_checkpoint

if TYPE_CHECKING:
    from svlib.trainer import Run

ABANDONED = 3600  # seconds, after which a partial file is a kill's, and not another writer's
DRIVE_PAUSE = 600  # seconds between saves to Colab's Drive, whose bin keeps each replaced file


class CannotSave(TypeError):
    """A user's method or selector holds something that a checkpoint could not give back."""


class Checkpoint:
    """One file in `folder`, which belongs to `run`. If it is there already, `run` resumes."""

    def __init__(self, folder: str | Path, run: "Run") -> None:
        self.path, self.run = Path(folder).expanduser() / FILE, run
        self.identity = identify(run.data, run.plan, run.seed)
        if callable(run.settings.model):
            self.identity["model"] = repr(run.engine.modules[0])
        self.options = {name: digest(x) for name, x in attributes(run.plan.method).items()}
        self.parts = {name for name, x in attributes(run.method).items() if has_parts(x)}
        self.next_save = 0.0
        if self.path.exists():
            self._resume(read_checkpoint(self.path))
        if run.epoch < run.epochs and processes.rank() == 0:
            make_writable(self.path.parent)
            self._encode()  # what can't be saved fails now, not after an epoch
            for partial in self.path.parent.glob(f"{FILE}.*.partial"):
                with suppress(FileNotFoundError):  # its writer has just finished
                    if time.time() - partial.stat().st_mtime > ABANDONED:
                        partial.unlink()

    def save(self) -> None:
        on_drive = self.path.absolute().is_relative_to("/content/drive")
        if on_drive and time.monotonic() < self.next_save and self.run.epoch < self.run.epochs:
            return
        if processes.rank() == 0:
            write_atomically(self.path, self._encode())
        self.next_save = time.monotonic() + DRIVE_PAUSE

    def _encode(self) -> bytes:
        """Refuses whatever loading would refuse, such as a NumPy array in a user's selector."""
        run, engine = self.run, self.run.engine
        state = {
            "nets": engine.modules.state_dict(),
            "optimizer": engine.optimizer.state_dict(),
            "scaler": engine.scaler.state_dict(),
            "method": self._method_state(),
            "copies": self._late_copies(),
            "scored": run.model.state_dict(),  # a file holds shared tensors once
            "rows": run.rows,
            "kept": torch.from_numpy(run.kept),
        }
        sizes = tuple(run.data.x_train.shape[1:]), run.data.num_classes
        saved = {"format": FORMAT, "identity": self.identity, "sizes": sizes, "state": state}
        torch.save(saved, content := io.BytesIO())
        content.seek(0)
        if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(content):
            raise CannotSave(f"A checkpoint holds only tensors and plain values, not {unsafe}.")
        return content.getvalue()

    def _method_state(self) -> dict[str, object]:
        """Its attributes, less the options that are still as they were given."""
        return {
            name: state_of(value)
            for name, value in attributes(self.run.method).items()
            if name not in self.options or digest(value) != self.options[name]
        }

    def _late_copies(self) -> dict[str, tuple[bool, bool, bool]]:
        """Copies of a network that the method made as it ran, and how to make each again."""
        copies, net = {}, self.run.nets[0]
        for name, value in attributes(self.run.method).items():
            if has_parts(value) and name not in self.parts:
                if type(value) not in (type(net), type(net.module)):
                    raise CannotSave(f"Create self.{name} in start(), so that a run can resume.")
                learns = any(weight.requires_grad for weight in value.parameters())
                copies[name] = type(value) is type(net), value.training, learns
        return copies

    def _resume(self, saved: Saved) -> None:
        self._allow_for_its_age(saved)
        self._check_that_it_is_ours(saved)
        run, state = self.run, saved["state"]
        run.engine.modules.load_state_dict(state["nets"])
        run.engine.optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:  # one that was off saved nothing
            run.engine.scaler.load_state_dict(state["scaler"])
        for name, (wrapped, training, learns) in state.get("copies", {}).items():
            copy = deepcopy(run.nets[0] if wrapped else run.nets[0].module)
            setattr(run.method, name, copy.train(training).requires_grad_(learns))
        for name, value in state["method"].items():
            setattr(run.method, name, restored(getattr(run.method, name, None), value))
        move_attributes(run.method, run.device)
        run.rows, run.kept = state["rows"], state["kept"].numpy()

    def _allow_for_its_age(self, saved: Saved) -> None:
        """What differs only because svlib has changed since must not stop a run from ending."""
        then, now, plan = saved["identity"], self.identity, self.run.plan
        if saved["format"] == 1:  # which had no digests
            then |= {name: now[name] for name in ("own code", "starting weights") if name in now}
            if (then["tolerance"], now["tolerance"]) == (0.001, None):  # each its release's default
                then["tolerance"] = None  # the saved selector goes on as it began
        if not plan.is_own and then["method_version"] < now["method_version"]:
            # It goes on under today's method, and whatever it lacks stays as start() made it.
            # It keeps its old number, so that it never passes for a whole run of the new one.
            now["method_version"] = then["method_version"]
            saved["identity"] = plan.options | then

    def _check_that_it_is_ours(self, saved: Saved) -> None:
        then, now, model = saved["identity"], self.identity, self.run.settings.model
        if isinstance(model, nn.Module):
            weights = [dict(w) for w in (model.state_dict(), SavedRun(saved, None).weights)]
            if digest(weights[0]) == digest(weights[1]):  # the model that load_run gives
                now["starting weights"] = then.get("starting weights")
        if changes := differences(then, now):
            way_out = "Use another folder."
            if [change.partition(" was ")[0] for change in changes] == ["starting weights"]:
                way_out += " Or resume it, with model=svlib.load_run(folder, your_model).model."
            raise ValueError(f"{self.path} is from another run: {'; '.join(changes)}. {way_out}")
