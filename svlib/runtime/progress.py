"""One progress bar at a time. It updates in place, and leaves nothing behind."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import Any

from tqdm import tqdm

_OUTER: ContextVar["Bar | None"] = ContextVar("outer", default=None)
SAMPLE = 5.0  # seconds of work, from which the length of the whole is forecast


class Bar:
    """`total` units of work. Inside another bar, they fill one unit of that bar's instead."""

    def __init__(self, meter: tqdm | None, total: float, done: float, outer: "Bar | None") -> None:
        self.meter, self.total, self.done, self.outer = meter, total, done, outer
        self.forecasts = False  # whether to say, once, how long the work will take
        self._first: tuple[float, float] | None = None  # when its first step ended, and how far on

    def advance(self, units: float) -> None:
        units = min(units, self.total - self.done)
        self.done += units
        if self.forecasts and self.meter is not None and not self.meter.disable:
            self._forecast(self.meter)
        if self.outer:
            self.outer.advance(units / self.total)
        elif self.meter is not None:
            self.meter.update(self.done - self.meter.n)

    def _forecast(self, meter: tqdm) -> None:
        """The first step is left out of the timing, since it also warms the device up."""
        now = monotonic()
        started, before = self._first = self._first or (now, self.done)
        if (seconds := now - started) >= SAMPLE and self.done > before:
            self.forecasts = False
            pace = seconds / (self.done - before)
            minutes = pace * (self.total - self.done) / 60
            if minutes >= 2:
                meter.write(f"{meter.desc} will take about {minutes:.0f} minutes.")

    def reach(self, done: float, accuracy: float | None = None) -> None:
        if self.meter is not None and accuracy is not None:
            self.meter.set_postfix_str(f"test accuracy {accuracy:.1%}", refresh=False)
        self.advance(done - self.done)


def ipython_shell() -> Any:
    """The running shell, or None. Training must not import IPython, which may be missing."""
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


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
        in_notebook = hasattr(ipython_shell(), "kernel")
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
