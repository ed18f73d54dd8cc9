"""Count how CIFAR-10N's labellers err, so that notebook 06 can show it without the dataset."""

import numpy as np
import pandas as pd

import svlib
from svlib import plots
from svlib.results import SHIPPED

FOLDER = SHIPPED / "cifar10n"


def draw_examples(clean: svlib.Data, votes: np.ndarray) -> None:
    """The first eight images that one worker got wrong, and the first eight that all three did."""
    wrong = (votes != clean.y_true[:, None]).sum(1)
    rows = np.r_[np.flatnonzero(wrong == 1)[:8], np.flatnonzero(wrong == 3)[:8]]
    names = np.array(clean.class_names)
    plots.use_style()
    title = "One worker of three was wrong (top), or all three were (bottom)"
    figure = plots.gallery(clean.x_train[rows], list(names[clean.y_true[rows]]), title, columns=8)
    for ax, row in zip(figure.axes, rows, strict=True):
        ax.set_ylim(53, -0.5)  # room for the three labels
        for line, vote in enumerate(votes[row]):
            colour = plots.CLEAN if vote == clean.y_true[row] else plots.NOISY
            box = {"fc": colour, "alpha": 0.5, "lw": 0, "pad": 1}
            ax.text(15.5, 36 + 6 * line, names[vote], ha="center", va="center", size=9, bbox=box)
    credit = (
        "Images: Krizhevsky, Nair and Hinton. Workers' labels: Wei et al. (2022), CC BY-NC 4.0."
    )
    figure.supxlabel(credit, size=8)
    figure.set_figheight(4.9)
    figure.savefig(FOLDER / "examples.jpg", dpi=90, pil_kwargs={"quality": 88})


def main() -> None:
    clean = svlib.load_dataset("cifar10")
    names = np.array(clean.class_names)
    sets = ["aggregate", "random1", "random2", "random3", "worst"]
    labels = {name: svlib.load_dataset("cifar10", name).y_train for name in sets}
    pairs = pd.concat(
        pd.DataFrame({"labels": name, "true": names[clean.y_true], "given": names[given]})
        for name, given in labels.items()
    )
    FOLDER.mkdir(exist_ok=True)
    pd.crosstab(
        [pairs["labels"].to_numpy(), pairs["true"].to_numpy()], pairs["given"].to_numpy()
    ).rename_axis(["labels", "true"]).to_csv(FOLDER / "confusions.csv")

    # If mistakes depended on the class alone, three labellers would err independently.
    wrong = np.stack([labels[f"random{n}"] != clean.y_true for n in (1, 2, 3)], axis=1)
    rng = np.random.default_rng(0)
    shuffled = np.concatenate([rng.permuted(wrong[clean.y_true == k], axis=0) for k in range(10)])
    counts = {"people": np.bincount(wrong.sum(1)), "independent": np.bincount(shuffled.sum(1))}
    pd.DataFrame(counts).rename_axis("wrong").to_csv(FOLDER / "agreement.csv")

    votes = pd.DataFrame({"true": clean.y_true} | {n: labels[n] for n in sets[1:4]})
    votes.value_counts(sort=False).rename("images").to_csv(FOLDER / "votes.csv")
    draw_examples(clean, votes[sets[1:4]].to_numpy())


if __name__ == "__main__":
    main()
