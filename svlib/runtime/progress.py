"""One progress bar at a time. It updates in place, and leaves nothing behind."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_OUTER: ContextVar["Bar | None"] = ContextVar("outer", default=None)


class Bar:
    """`total` units of work. Inside another bar, they fill one unit of that bar's instead."""

    def __init__(self, meter: tqdm | None, total: float, done: float, outer: "Bar | None") -> None:
        self.meter, self.total, self.done, self.outer = meter, total, done, outer

    def advance(self, units: float) -> None:
        units = min(units, self.total - self.done)
        self.done += units
        if self.outer:
            self.outer.advance(units / self.total)
        elif self.meter is not None:
            self.meter.update(self.done - self.meter.n)

    def reach(self, done: float, accuracy: float | None = None) -> None:
        if self.meter is not None and accuracy is not None:
            self.meter.set_postfix_str(f"test accuracy {accuracy:.1%}", refresh=False)
        self.advance(done - self.done)


class _Cell:
    """A file for tqdm in a notebook, where stderr is red and keeps every line written to it."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self.display = sys.modules["IPython.display"].DisplayHandle()
        self.shown = False

    def write(self, text: str) -> None:
        if text.strip() or self.shown:  # tqdm ends by writing blanks over the bar
            show = self.display.update if self.shown else self.display.display
            show({"text/plain": text.strip()} if text.strip() else {}, raw=True)
            self.shown = True

    def flush(self) -> None:
        pass


@contextmanager
def progress_bar(
    title: str, total: float, unit: str, show: bool = True, done: float = 0
) -> Iterator[Bar]:
    """$TQDM_DISABLE hides it too."""
    outer, meter = _OUTER.get(), None
    if show and not outer:
        shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
        in_notebook = hasattr(shell, "kernel")
        meter = tqdm(
            desc=title,
            total=total,
            initial=done,
            unit=unit,
            leave=False,
            miniters=0,
            file=_Cell() if in_notebook else None,
            ncols=100 if in_notebook else None,
            bar_format="{l_bar}{bar}| {unit} {n:.1f}/{total} [{elapsed}<{remaining}{postfix}]",
        )
    token = _OUTER.set(bar := Bar(meter, total, done, outer))
    try:
        yield bar
    finally:
        _OUTER.reset(token)
        if meter is not None:
            meter.close()
