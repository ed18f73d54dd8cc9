"""small-vote+ against its targets, and against cleanlab on the same network and trainer.

    TQDM_DISABLE=1 python tests/benchmarks/label_errors.py [part ...]

The parts are rates, harm, digits, human, worst, few and rare.

Designs were chosen on seed 100, on images drawn from MNIST's and CIFAR's training splits, and on
CIFAR-10N's `random2` and `worst`. Nothing here uses that seed.
"""

import sys
import time
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

import svlib
from svlib import experiments
from svlib.audit.scratch import recipe
from svlib.runtime.device import describe, pick_device

SEEDS = [1, 2]
NOISES = [("symmetric", rate) for rate in (0, 0.05, 0.2, 0.4, 0.7)] + [("pair", 0.2), ("pair", 0.4)]


def ours(x, y, seed):
    report = svlib.find_label_errors(x, y, seed=seed)
    return report.flagged.to_numpy(), report.score.to_numpy()


def cleanlab(x, y, seed, epochs, **options):
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    probabilities = np.zeros((len(y), y.max() + 1))
    for fit, held_out in StratifiedKFold(5, shuffle=True, random_state=seed).split(x, y):
        data = svlib.Data(x[fit], y[fit])
        settings = (options or recipe(data)) | {"epochs": epochs}
        run = svlib.train(data, "standard", seed=seed, **settings)
        probabilities[held_out] = run.predict(x[held_out]).softmax(1)
    flagged = find_label_issues(y, probabilities, n_jobs=1)
    return flagged, 1 - get_label_quality_scores(y, probabilities)


def measure(finder, data, seed, *args):
    start = time.perf_counter()
    flagged, score = finder(data.x_train, data.y_train, seed, *args)
    noisy = data.is_noisy
    return {
        "flagged": flagged.mean(),
        "wrong verdicts": (flagged != noisy).sum(),
        "F1": f1_score(noisy, flagged, zero_division=0),
        "errors in the top 50": noisy[np.argsort(-score)[:50]].sum(),
        "seconds": time.perf_counter() - start,
    }


def levelled_off(data, seed):
    """The fewest epochs that doubling improves by under one point of cleanlab's F1."""
    epochs, f1 = 4, measure(cleanlab, data, seed, 4)["F1"]
    while (doubled := measure(cleanlab, data, seed, 2 * epochs)["F1"]) >= f1 + 0.01:
        print(f"cleanlab's F1: {f1:.3f} at {epochs} epochs, {doubled:.3f} at {2 * epochs}")
        epochs, f1 = 2 * epochs, doubled
    print(f"cleanlab's F1 levels off at {epochs} epochs: {f1:.3f}, then {doubled:.3f}")
    return epochs


def compare(cases, epochs, columns):
    """`cases` yields (name, data, seed). The two finders take turns, so both meet the same load."""
    rows = []
    for name, data, seed in cases:
        rows.append({"case": name, "by": "svlib"} | measure(ours, data, seed))
        rows.append({"case": name, "by": "cleanlab"} | measure(cleanlab, data, seed, epochs))
    return pd.DataFrame(rows).groupby(["case", "by"], sort=False)[columns].mean().unstack()


def rates():
    """Accuracy and the estimated rate on mnist5k. The shipped results hold the other noises."""
    rows = []
    for noise, rate in [noise for noise in NOISES if noise not in experiments.NOISES]:
        for seed in SEEDS:
            data = svlib.load_dataset("mnist5k", noise, rate, seed)
            rivals = ["standard"] if rate == 0 else ["oracle", "o2u-net", "small-loss"]
            last = {
                m: svlib.train(data, m, seed=seed).history.iloc[-1]
                for m in ["small-vote+", *rivals]
            }
            row = {"case": f"{noise} {rate:.0%}", "true rate": data.noise_rate}
            row["estimate"] = last["small-vote+"].estimated_noise_rate
            rows.append(row | {method: end.test_accuracy for method, end in last.items()})
    return pd.DataFrame(rows).groupby("case", sort=False).mean()


def awkward_data(rate, seed):
    """By name: the data, and what `train` must be told of it."""

    def load(name, size):
        return svlib.load_dataset(name, "symmetric", rate, seed, size, 5000)

    def table(x, y):
        noisy = svlib.add_noise(y[::2], "symmetric", rate, seed)
        return svlib.Data(x[::2], noisy, x[1::2], y[1::2], y[::2]), {"model": "mlp"}

    yield "400 photographs of CIFAR-10", load("cifar10", 400), {}
    yield "breast cancer, unscaled rows", *table(*datasets.load_breast_cancer(return_X_y=True))
    yield "8 x 8 digits, as rows", *table(*datasets.load_digits(return_X_y=True))
    if seed in SEEDS:  # the larger cases vary less
        whole = load("mnist5k", None)
        kept = (whole.y_true < 5) | (np.arange(4000) % 20 == 0)
        x, true = whole.x_train[kept], whole.y_true[kept]
        noisy = svlib.add_noise(true, "symmetric", rate, seed)
        yield (
            "mnist5k, five classes at 1 to 20",
            svlib.Data(x, noisy, whole.x_test, whole.y_test),
            {},
        )
        yield "5,000 of CIFAR-10", load("cifar10", 5000), {}
        yield "5,000 of CIFAR-100 (JPEG copy)", load("cifar100-lossy", 5000), {}


def harm():
    """The last epoch's accuracy against `standard`'s, where relabelling is likeliest to hurt."""
    rows = []
    for rate, seed in product((0, 0.3), range(1, 6)):
        for name, data, options in awkward_data(rate, seed):
            row = {"case": name, "noise": rate}
            for method in ("standard", "small-vote+"):
                end = svlib.train(data, method, seed=seed, **options).history.iloc[-1]
                row[method] = end.test_accuracy
            rows.append(row | {"estimate": end.estimated_noise_rate})
    return pd.DataFrame(rows).groupby(["case", "noise"]).mean()


def digits():
    epochs = levelled_off(svlib.load_dataset("mnist5k", "symmetric", 0.2, 100), 100)
    cases = (
        (f"{noise} {rate:.0%}", svlib.load_dataset("mnist5k", noise, rate, seed), seed)
        for noise, rate in NOISES
        for seed in SEEDS
    )
    table = compare(cases, epochs, ["wrong verdicts", "seconds"])
    table.loc["sum"] = table.sum()
    return table


def human():
    def labels(name):
        return svlib.load_dataset("cifar10", name, train_size=10_000)

    cases = ((name, labels(name), 1) for name in ("aggregate", "random1", "worst"))
    return compare(cases, levelled_off(labels("random2"), 100), ["F1", "flagged", "seconds"])


def worst():
    """All of CIFAR-10N's `worst`: the stored `laptop` run, and cleanlab on five such runs."""
    stored = experiments.shipped("laptop10").query("noise == 'worst' and method == 'small-vote+'")
    end, data = stored.iloc[-1], svlib.load_dataset("cifar10", "worst")
    theirs = measure(partial(cleanlab, preset="laptop"), data, int(end.seed), int(end.epoch))
    rows = {"small-vote+": {"F1": end.noisy_f1, "flagged": 1 - end.kept_fraction}}
    return pd.DataFrame(rows | {"cleanlab": theirs}).T[["F1", "flagged"]]


def few():
    """Half a percent of errors, all on ambiguous images."""

    def cases():
        data = svlib.load_dataset("mnist5k")
        pixels = data.x_train.reshape(len(data.x_train), -1)
        # Model-labelled: the 100 digits that an SVM finds hardest may take its best rival class.
        support = SVC().fit(pixels, data.y_true).decision_function(pixels)
        rows = np.arange(len(support))
        own, support[rows, data.y_true] = support[rows, data.y_true].copy(), -np.inf
        hardest = np.argsort(own - support.max(1))[:100]
        for seed in (1, 2, 3):
            data.y_train = data.y_true.copy()
            wrong = np.random.default_rng(seed).choice(hardest, 20, replace=False)
            data.y_train[wrong] = support.argmax(1)[wrong]
            yield "mnist5k, 20 model-labelled errors", data, seed
        data = svlib.load_dataset("cifar10", "aggregate", train_size=10_000)
        corrected = np.flatnonzero(data.is_noisy)[50:]
        data.y_train[corrected] = data.y_true[corrected]
        yield "CIFAR-10, 50 human errors", data, 1

    return compare(cases(), 8, ["errors in the top 50"])


def rare():
    """How many of a class's clean samples are flagged, in the class that fares worst."""
    cases = {}
    whole = svlib.load_dataset("mnist", train_size=10_000)
    few_of = [np.flatnonzero(whole.y_true == digit)[20:] for digit in (3, 9)]
    x, y = (np.delete(a, np.concatenate(few_of), 0) for a in (whole.x_train, whole.y_true))
    for rate in (0, 0.1):
        noisy = svlib.add_noise(y, "symmetric", rate, 1)
        cases[f"MNIST, two classes at 1 to 50, {rate:.0%} noise"] = svlib.Data(x, noisy, y_true=y)
        cases[f"CIFAR-100 (JPEG copy), {rate:.0%} noise"] = svlib.load_dataset(
            "cifar100-lossy", "symmetric", rate, 1, train_size=10_000
        )
    rows = {}
    for name, data in cases.items():
        flagged, clean = ours(data.x_train, data.y_train, 1)[0], ~data.is_noisy
        by_class = pd.Series(flagged[clean]).groupby(data.y_true[clean]).mean()
        rows[name] = {"all clean samples": flagged[clean].mean(), "worst class": by_class.max()}
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rates, harm, digits, human, worst, few, rare)}
    print(describe(pick_device()))
    for name in sys.argv[1:] or parts:
        print(f"\n{name}\n{parts[name]().round(3).to_string()}", flush=True)
