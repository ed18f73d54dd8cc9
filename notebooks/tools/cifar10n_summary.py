"""Count how CIFAR-10N's labellers err, so that notebook 06 can show it without the dataset."""

import numpy as np
import pandas as pd

import svlib
from svlib.results import SHIPPED

FOLDER = SHIPPED / "cifar10n"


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


if __name__ == "__main__":
    main()
