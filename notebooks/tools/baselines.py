"""Answer the assignment in several ways, for the table that its rubric rests on."""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
import signs
from sklearn.neighbors import KNeighborsClassifier

import svlib

METHODS = ["standard", "small-loss", "small-vote", "small-vote+"]


def look_up(images: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Find each sign's nearest original, and answer the commonest given label for its digit."""
    digits = svlib.load_dataset("mnist5k")
    originals = np.concatenate([digits.x_train, digits.x_test])
    nearest = KNeighborsClassifier(1).fit(rows(originals), np.r_[digits.y_train, digits.y_test])
    found = nearest.predict(rows(images))
    return pd.Series(given).groupby(found).transform(lambda labels: labels.mode()[0]).to_numpy()


def rows(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1).astype(np.float32)


def answers(images: np.ndarray, given: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    yield "look-up in mnist5k", look_up(images, given)
    yield "given labels", given
    yield "30 neighbours", KNeighborsClassifier(30).fit(rows(images), given).predict(rows(images))
    data = svlib.Data(images, given)
    for method in METHODS:
        told = {"noise_rate": 0.4} if method in ("small-loss", "small-vote") else {}
        run = svlib.train(data, method, progress=False, **told)
        yield method, np.asarray(run.predict(images)).argmax(1)
    report = svlib.find_label_errors(images, given, progress=False)
    yield "find_label_errors", np.where(report.flagged, report.suggested_label, given)


def accuracies(seed: int) -> dict[str, float]:
    images, given, true = signs.draw(seed)
    return {name: np.mean(answer == true) for name, answer in answers(images, given)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=6, help="how many alphabets to try")
    table = pd.DataFrame(map(accuracies, range(parser.parse_args().students)))
    print(pd.concat([table, table.agg(["mean", "min", "max"])]).T.round(3).to_string())
