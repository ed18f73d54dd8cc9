"""Train the README's run on CIFAR-10, and draw its accuracy against minutes."""

import argparse
from pathlib import Path

import pandas as pd

import svlib
from svlib import experiments, plots, scoreboard
from svlib.experiments.grids import complete, jobs
from svlib.experiments.sweeps import run_jobs

PAPER = 89.59  # quoted from its Table 3: small-vote on the 9-layer CNN, after 200 epochs


def draw(runs: pd.DataFrame, path: Path) -> None:
    plots.use_style()
    ax = plots.panels("CIFAR-10, when 40% of the labels are wrong", height=3.8)
    ax.axhline(PAPER, color=plots.COLOURS["small-vote"], ls=":")
    quoted = f"the paper's small-vote, after 200 epochs: {PAPER}% (quoted)"
    ax.text(
        0.01,
        PAPER + 0.7,
        quoted,
        color=plots.COLOURS["small-vote"],
        transform=ax.get_yaxis_transform(),
    )
    for name, run in runs.groupby("method"):
        minutes, accuracy = run["seconds"].cumsum() / 60, 100 * run["test_accuracy"]
        label = f"{name}: {accuracy.iloc[-1]:.1f}%"
        ax.plot(minutes, accuracy, "o-", color=plots.COLOURS[name], lw=2.2, ms=4, label=label)
    ax.set(xlabel="minutes of training", ylabel="test accuracy (%)", xlim=0, ylim=(None, 95))
    ax.legend(loc="lower right", reverse=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    ax.figure.savefig(path, dpi=110, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", type=Path)
    parser.add_argument("--stored", action="store_true", help="draw the runs that ship")
    parser.add_argument("--preset", default="laptop")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    if given.stored:
        runs = experiments.shipped("headline")
    else:
        runs = complete(run_jobs(jobs("headline", given.preset, seeds=given.seed)))
    draw(runs, given.figure)
    print(scoreboard.scale(runs), svlib.compare(runs, last=1), given.figure.resolve(), sep="\n")


if __name__ == "__main__":
    main()
