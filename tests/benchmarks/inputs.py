"""What each kind of input costs, and what training through its wrong labels gains.

    python tests/benchmarks/inputs.py {times,memory,classifier,finetune}

It reads the news, the music and the scenes from $SVLIB_DATA/human. Seconds are CPU time.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from own_data import HUMAN, features
from PIL import Image
from sklearn.linear_model import LogisticRegressionCV
from sklearn.preprocessing import StandardScaler
from stopwatch import table

import svlib
from svlib.audit.opinions import Panel
from svlib.runtime.device import describe, pick_device


def made_up_table(count):
    """Fifteen numbers, three categories, a date and an amount with its currency."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 10, count)
    rows = pd.DataFrame(rng.normal(np.eye(10, 15)[y] * 3).round(3)).add_prefix("number ")
    for n in range(3):
        rows[f"category {n}"] = rng.choice([f"kind {k}" for k in range(30)], count)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, count), "D")
    rows["day"] = days.strftime("%d/%m/%Y")
    rows["amount"] = [f"{n:,.2f} EUR" for n in rng.lognormal(7, 1, count)]
    return rows.assign(label=svlib.add_noise(y, "symmetric", 0.1))


def made_up_photos(folder, count, size=(640, 480)):
    rng = np.random.default_rng(0)
    for n in range(count):
        (folder / str(n % 10)).mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 200, (8, 8, 3)) + 5 * (n % 10)
        Image.fromarray(pixels.astype("u1")).resize(size).save(folder / f"{n % 10}/{n}.jpg")
    return folder


def times(scratch):
    def saved(name, write):
        def make(count):
            write(made_up_table(count), scratch / name, index=False)
            return {"x": scratch / name, "label": "label"}

        return make

    def probabilities(count):
        y = np.arange(count) % 10
        p = np.random.default_rng(0).dirichlet(np.ones(10), count) + np.eye(10)[y]
        return {"y": svlib.add_noise(y, "symmetric", 0.1), "probabilities": p / 2}

    def seconds(arguments):
        start = time.process_time()
        svlib.find_label_errors(**arguments, progress=False)
        return time.process_time() - start

    def row(name, count, make):
        seconds(make(60))  # so that no import is timed
        usual, tenfold = seconds(make(count)), seconds(make(10 * count))
        return name, f"{count:,}", f"{usual:.1f}", f"{tenfold:.1f}"

    news = pd.read_csv(HUMAN / "news.csv")
    kinds = [
        ("DataFrame", 5_000, lambda count: {"x": made_up_table(count), "label": "label"}),
        ("CSV", 5_000, saved("t.csv", pd.DataFrame.to_csv)),
        ("CSV, gzip", 5_000, saved("t.csv.gz", pd.DataFrame.to_csv)),
        ("Parquet", 5_000, saved("t.parquet", pd.DataFrame.to_parquet)),
        (".xlsx", 5_000, saved("t.xlsx", pd.DataFrame.to_excel)),
        ("probabilities", 50_000, probabilities),
        ("texts", 200, lambda count: {"x": news.text[:count], "y": news.given[:count]}),
        ("photographs", 100, lambda count: {"x": made_up_photos(scratch / str(count), count)}),
    ]
    rows = (row(*kind) for kind in kinds if not options.only or kind[0] in options.only)
    table("Time", ["input", "samples", "seconds", "with ten times as many"], rows)


def memory(scratch):
    def peak(name, path, arguments):
        code = f"import svlib, time; svlib.find_label_errors({str(path)!r}, {arguments}); "
        code += "status = open('/proc/self/status').read(); "
        code += "print(status.split('VmHWM:')[1].split()[0], time.process_time())"
        kilobytes, seconds = subprocess.check_output(
            [sys.executable, "-Wignore", "-c", code]
        ).split()
        return name, f"{int(kilobytes) * 1024 / 1e9:.2f} GB", f"{float(seconds):.0f}"

    def rows():
        for count in options.rows:
            made_up_table(count).to_csv(scratch / "t.csv", index=False)
            yield peak(f"CSV of {count:,} rows", scratch / "t.csv", "label='label'")
        for count in options.photos:
            folder = made_up_photos(scratch / str(count), count, (320, 240))
            arguments = f"backbone={options.backbone!r}, progress=False"
            yield peak(f"{count:,} photographs", folder, arguments)

    table("Memory of a new process", ["input", "peak", "seconds"], rows())


def noisy_scenes(folder, rate, seed):
    """Half of the scenes, some in wrong folders; and the other half's paths, with their classes."""
    paths = sorted(HUMAN.glob("scenes/*/*.jpg"))
    classes, true = np.unique([path.parent.name for path in paths], return_inverse=True)
    given = svlib.add_noise(true[::2], "symmetric", rate, seed=seed)
    for n, (path, label) in enumerate(zip(paths[::2], classes[given], strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / label / f"{n}.jpg")
    return folder, paths[1::2], classes[true[1::2]]


def classifier(scratch):
    """Against its own three models with no noise model, and a tuned logistic regression."""

    def row(name, x, y, x_test, y_test, embedded, embedded_test):
        ours = svlib.SmallVoteClassifier(progress=False).fit(x, y).predict(x_test)
        classes, codes = np.unique(y, return_inverse=True)
        train = (scaler := StandardScaler()).fit_transform(embedded)
        test = scaler.transform(embedded_test)
        (panel := Panel()).fit(train, codes, seed=0)
        same = classes[panel.predict(test).mean(0).argmax(1)]
        logistic = LogisticRegressionCV(max_iter=300).fit(train, y).predict(test)
        return name, *(f"{np.mean(guesses == y_test):.1%}" for guesses in (ours, same, logistic))

    def rows():
        cache = options.cache or scratch
        news, test = (pd.read_csv(HUMAN / f"{name}.csv") for name in ("news", "news-test"))
        embedded = features("news", cache), features("news-test", cache)
        yield row("news", news.text, news.given, test.text, test.true, *embedded)
        music, test = (pd.read_csv(HUMAN / f"{name}.csv") for name in ("music", "music-test"))
        x, x_test = music.filter(like="feature"), test.filter(like="feature")
        yield row("music", x, music.given, x_test, test.true, x, x_test)
        x = features("scenes", cache)
        for seed in range(3):
            folder, *test = noisy_scenes(scratch / str(seed), 0.3, seed)
            paths = sorted(folder.glob("*/*"), key=lambda path: int(path.stem))
            given = [path.parent.name for path in paths]
            yield row(f"scenes, seed {seed}", paths, given, *test, x[::2], x[1::2])

    header = ["data", "SmallVoteClassifier", "its models, averaged", "logistic regression"]
    table("Test accuracy", header, rows())


def finetune(scratch):
    def row(seed, method):
        folder, paths, true = noisy_scenes(scratch / f"{method}{seed}", 0.3, seed)
        start = time.process_time()
        run = svlib.train(folder, method, seed=seed, model="resnet18.a1_in1k", progress=False)
        seconds = time.process_time() - start
        guesses = np.array(run.data.class_names)[run.predict(paths).argmax(1)]
        kept = run.history.kept_fraction.iloc[-1]
        return seed, method, f"{np.mean(guesses == true):.1%}", f"{kept:.0%}", f"{seconds:.0f}"

    methods = options.only or ["small-vote+", "standard"]
    rows = (row(seed, method) for seed in range(options.seeds) for method in methods)
    table("Fine-tuning", ["seed", "method", "test accuracy", "labels trusted", "seconds"], rows)


if __name__ == "__main__":
    commands = {command.__name__: command for command in (times, memory, classifier, finetune)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("--only", nargs="+", help="times: these inputs; finetune: these methods")
    parser.add_argument("--rows", nargs="*", type=int, default=[1_000_000], help="memory")
    parser.add_argument("--photos", nargs="*", type=int, default=[1_000, 10_000], help="memory")
    parser.add_argument("--backbone", help="memory: a smaller network makes it quicker")
    parser.add_argument("--seeds", type=int, default=2, help="finetune")
    parser.add_argument("--cache", help="classifier: a folder that keeps the rivals' embeddings")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"Measured on {describe(pick_device())}.")
    with tempfile.TemporaryDirectory() as root:
        commands[options.command](Path(root))
