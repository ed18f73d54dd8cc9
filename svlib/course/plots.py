"""The course's figures, in one colour-blind-safe palette. Nothing below this imports matplotlib."""

import warnings
from collections.abc import Collection, Sequence
from itertools import cycle, product
from math import ceil
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from svlib.runtime.progress import ipython_shell

CLEAN, NOISY = "#56B4E9", "#D55E00"  # these two mean nothing else, anywhere
COLOURS = {  # from the palettes of Okabe and Ito, and of Paul Tol
    "standard": "#888888",
    "oracle": "#000000",
    "small-loss": "#E69F00",
    "hvs-g": "#EE99AA",
    "hvs": "#004488",
    "small-vote": "#117733",
    "small-vote+": "#332288",
    "co-teaching": "#CC79A7",
    "co-teaching+": "#882255",
    "jocor": "#0072B2",
    "o2u-net": "#8C6D31",
    "small-loss-matched": "#997700",
    "gce": "#BBCC33",
    "forward": "#6699CC",
    "elr": "#CC6677",
    "dividemix": "#009988",
}
DASHES = {"oracle": ":", "standard": "--", "co-teaching+": "-.", "o2u-net": "-."}
OWN_STYLES = list(product(["-", "--", ":"], ["#EE3377", "#AA4499", "#661100"]))  # users' methods
MEASURES = {
    "test_accuracy": "test accuracy",
    "label_f1": "label F1",
    "noisy_f1": "noisy-class F1",
    "kept_fraction": "share kept",
    "label_precision": "label precision",
    "label_recall": "label recall",
}


def use_style() -> None:
    sizes = {
        "figure.figsize": (7, 3.4),
        "figure.dpi": 90,
        "figure.titlesize": 12,
        "axes.titlesize": 11,
    }
    layout = {
        "figure.constrained_layout.use": True,
        "figure.titleweight": "bold",
        "legend.frameon": False,
    }
    sns.set_theme("notebook", "ticks", font_scale=0.85, rc=sizes | layout)
    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
    warnings.filterwarnings("ignore", 'Creating legend with loc="best"')  # on any busy machine
    if shell := ipython_shell():
        shell.display_formatter.mimebundle_formatter.for_type(Figure, _title_as_alt_text)


def _title_as_alt_text(figure: Figure) -> tuple[dict[str, object], dict[str, object]]:
    return {}, {"image/png": {"alt": figure.get_suptitle()}}


def panels(title: str, columns: int = 1, rows: int = 1, height: float = 3.2, **shared: Any) -> Any:
    """Axes under a title, which should state the finding."""
    figure, axes = plt.subplots(
        rows, columns, figsize=(min(3.5 + 3 * columns, 11), height * rows), **shared
    )
    figure.suptitle(title)
    return axes


def shorten(name: object, width: int = 18) -> str:
    """Long names often differ only at one end, so both ends stay."""
    text = " ".join(str(name).split())
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def legible(texts: Sequence[str]) -> tuple[list[str], list[str]]:
    """The texts, and installed fonts that draw them. What none can draw is given as its code."""
    missing = {ord(char) for text in texts for char in text if not char.isascii()}
    families = list(plt.rcParams["font.family"])
    fonts = {font.name: font.fname for font in font_manager.fontManager.ttflist}
    for name in dict.fromkeys(["DejaVu Sans", *sorted(fonts)]):
        if missing and "Last Resort" not in name:  # which draws only boxes
            drawn = missing & font_manager.get_font(fonts[name]).get_charmap().keys()
            missing, families = missing - drawn, families + [name] * bool(drawn)
    if missing:
        warnings.warn("No font draws these names. Install one, such as Noto.", stacklevel=3)
    codes = {char: f"<{char:X}>" for char in missing}
    return [text.translate(codes) for text in texts], families


def gallery(
    images: np.ndarray,
    captions: Sequence[str],
    title: str,
    wrong: np.ndarray | None = None,
    columns: int = 10,
) -> Figure:
    """Images with captions, which are marked as clean or noisy if you pass `wrong`."""
    rows = max(ceil(len(images) / columns), 1)
    figure, axes = plt.subplots(
        rows, columns, figsize=(10, 0.4 + rows * (0.4 + 9 / columns)), layout="constrained"
    )
    figure.suptitle(title, parse_math=False)  # a label such as $5 stays text
    captions, fonts = legible(captions)
    for ax in np.ravel(axes):
        ax.set_axis_off()
    for n, (ax, image) in enumerate(zip(np.ravel(axes), images, strict=False)):
        ax.imshow(np.squeeze(image), cmap="gray_r", vmin=0, vmax=255)
        box = (
            None
            if wrong is None
            else {"fc": NOISY if wrong[n] else CLEAN, "alpha": 0.5, "lw": 0, "pad": 2}
        )
        ax.set_title(captions[n], fontsize=9, family=fonts, parse_math=False, bbox=box)
    return figure


def transition(
    matrix: np.ndarray, names: Sequence[str], ax: Axes, title: str = "", vmax: float = 1
) -> None:
    """A transition matrix, in percent where there is room. Cells under 0.5% stay blank."""
    small = len(names) <= 14
    text = np.where(matrix > 0.005, np.char.mod("%.0f", np.nan_to_num(matrix) * 100), "")
    names, fonts = legible(names if small else [])
    ticks = [shorten(name).replace("$", r"\$") for name in names] or False
    ax.tick_params(labelfontfamily=fonts)
    sns.heatmap(
        matrix,
        vmin=0,
        vmax=vmax,
        cmap="Greys",
        cbar=False,
        square=True,
        ax=ax,
        fmt="",
        annot=text if small else None,
        annot_kws={"size": 7},
        xticklabels=ticks,
        yticklabels=ticks,
    )
    ax.tick_params(axis="y", rotation=0)
    ax.set(xlabel="given label", ylabel="true class", title=title)


def histogram(
    values: ArrayLike,
    is_noisy: ArrayLike,
    ax: Axes,
    xlabel: str,
    bins: int | Sequence[float] = 40,
    weights: ArrayLike | None = None,
) -> None:
    """Clean and noisy samples, stacked, so that the outline is all that a method can see."""
    parts = [~np.asarray(is_noisy), np.asarray(is_noisy)]
    weights = None if weights is None else [np.asarray(weights)[part] for part in parts]
    values = [np.asarray(values)[part] for part in parts]
    ax.hist(
        values,
        bins,
        weights=weights,
        stacked=True,
        color=[CLEAN, NOISY],
        label=["clean", "noisy"],
        lw=0,
    )
    ax.set(xlabel=xlabel, ylabel="samples")


def batch(values: ArrayLike, is_noisy: ArrayLike, keep: ArrayLike, ax: Axes, ylabel: str) -> None:
    """Fig. 1: one batch, sorted, with a line after the last sample kept."""
    order = np.argsort(np.asarray(values), kind="stable")
    values, noisy, keep = (np.asarray(column)[order] for column in (values, is_noisy, keep))
    places = np.arange(1, len(order) + 1)
    for part, colour, marker, name in ((~noisy, CLEAN, "o", "clean"), (noisy, NOISY, "X", "noisy")):
        ax.vlines(places[part], 0, values[part], colour)
        [dots] = ax.plot(places[part], values[part], marker, color=colour, label=name)
        dots.set(clip_on=False, in_layout=False)  # with no dots, the layout would collapse
    ax.axvline(keep.sum() + 0.5, color="black", ls=":", label="kept: left of this")
    slips = f"{(keep & noisy).sum()} noisy kept, {(~keep & ~noisy).sum()} clean dropped"
    ax.set(
        xlabel=f"samples, sorted by {ylabel}",
        ylabel=ylabel,
        title=f"{noisy.sum()} of {len(order)} noisy: {slips}",
    )


def curves(
    histories: dict[str, pd.DataFrame] | pd.DataFrame,
    measure: str,
    ax: Axes,
    focus: Collection[str] | None = None,
) -> None:
    """A line per method, from {method: history} or a sweep's table. Bands span the seeds.

    With a `focus`, the other built-in methods fade to grey.
    """
    if isinstance(histories, pd.DataFrame):
        histories = {str(name): rows for name, rows in histories.groupby("method", sort=False)}
    own = dict(
        zip([name for name in histories if name not in COLOURS], cycle(OWN_STYLES), strict=False)
    )
    faded = [name for name in histories if focus and name not in (*focus, *own)]
    for name in faded:
        mean = histories[name].groupby("epoch")[measure].mean()
        ax.plot(mean, color="lightgrey", lw=1, label="other methods" if name == faded[0] else None)
    for name in [*(name for name in COLOURS if name in histories and name not in faded), *own]:
        dashes, colour = own.get(name) or (DASHES.get(name, "-"), COLOURS[name])
        by_epoch = histories[name].groupby("epoch")[measure]
        mean, width = by_epoch.mean(), 2.2 if focus or name.startswith("small-vote") else 1.4
        ax.plot(mean, dashes, color=colour, lw=width, label=name.replace("$", r"\$"))
        ax.fill_between(mean.index, by_epoch.min(), by_epoch.max(), color=colour, alpha=0.15, lw=0)
    ax.set(xlabel="epoch", ylabel=MEASURES.get(measure, measure))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def legend(ax: Axes) -> None:
    """One legend for the whole figure, below it."""
    handles, names = ax.get_legend_handles_labels()
    columns = 6 if len("".join(names)) < 95 else 4
    ax.figure.legend(handles, names, loc="outside lower center", ncols=columns)
