"""Time every interface, and print Markdown tables. docs/speed.md explains the method."""

import argparse
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import stopwatch
import torch
from joblib import cpu_count
from stopwatch import in_fresh_process, interleaved, made_up, photographs, table, timed

import svlib
from svlib.data import batches, views
from svlib.data.images import ImageFiles
from svlib.methods.registry import METHODS, make_plan
from svlib.runtime import device as hardware
from svlib.settings import resolve
from svlib.trainer import Run

CIFAR = (32, 32, 3)
SVLIB_SIDES = {
    "svlib": {},
    "svlib with the loss pass": {"extra_pass": True},
    "svlib in fp32, as on a CPU without bf16": {"mixed_precision": False},
}


def loops(data, preset, seed, device, **overrides):
    from textbook import Textbook

    def plan(changes):
        return make_plan("small-vote", preset=preset, overrides=overrides | changes)

    return {"textbook loop": Textbook(data, plan({}).settings, seed, device)} | {
        name: Run(data, plan(changes), seed, device) for name, changes in SVLIB_SIDES.items()
    }


def epochs(runs, rounds, skip=1):
    return interleaved({name: run.train_epoch for name, run in runs.items()}, rounds, skip)


def small_cnn(args):
    """Whole `quick` runs of small-vote against the textbook loop, with their accuracy."""
    settings, seconds, accuracies = resolve("quick"), Counter(), {}
    for seed in args.seeds:
        data = svlib.load_dataset(args.dataset, "symmetric", 0.4, seed)
        runs = loops(data, "quick", seed, args.device)
        for name, times in epochs(runs, settings.epochs).items():
            seconds[name] += np.median(times) / len(args.seeds)
            accuracies.setdefault(name, []).append(f"{runs[name].rows[-1]['test_accuracy']:.3f}")
    table(
        f"small-cnn against the textbook loop: {args.dataset}, symmetric 40%, seeds {args.seeds}",
        ["loop", "seconds an epoch", "speed-up", "final test accuracy"],
        (
            [name, f"{s:.3f}", f"{seconds['textbook loop'] / s:.2f}x", ", ".join(accuracies[name])]
            for name, s in seconds.items()
        ),
    )


def flops(count, backward, model="cnn9"):
    from torch.utils.flop_counter import FlopCounterMode

    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        logits = svlib.build_model(model, CIFAR, 10)(torch.empty(count, 3, 32, 32))
        if backward:
            logits.sum().backward()
    return counter.get_total_flops()


def matrix_rate(device):
    """The best of several large products, in FLOP a second, at the precision that svlib picks."""
    side = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(side, side, device=device).to(hardware.fast_dtype(device))
    return 2 * side**3 / min(timed(lambda: (matrix @ matrix)[0, 0].item()) for _ in range(8))


def cnn9(args):
    """The same with the paper's network, and how near it comes to the hardware's matrix rate."""
    data = made_up(50_000 if args.device.type == "cuda" else 384, CIFAR)
    count, runs = len(data.y_train), loops(data, "gpu", 21, args.device, window=1)
    seconds = {name: times.mean() for name, times in epochs(runs, rounds=3).items()}
    table(
        f"cnn9 against the textbook loop: {count:,} images of CIFAR's size",
        ["loop", "seconds an epoch", "speed-up"],
        ([n, f"{s:.2f}", f"{seconds['textbook loop'] / s:.2f}x"] for n, s in seconds.items()),
    )
    rate = (flops(count, True) + flops(len(data.y_test), False)) / seconds["svlib"]
    peak, dtype = matrix_rate(args.device), hardware.fast_dtype(args.device)
    print(
        f"\nsvlib sustains {rate / 1e9:,.0f} GFLOP/s: {rate / peak:.0%} of the "
        f"{peak / 1e9:,.0f} GFLOP/s of a large {dtype} matrix product."
    )


def presets(args):
    """A batch of `laptop`, `best` and `paper`, scaled up to a whole run on CIFAR."""
    runs = {}
    for name in ("laptop", "best", "paper"):
        plan = make_plan("small-vote" if name == "paper" else None, preset=name)
        runs[name] = Run(made_up(plan.settings.batch_size, CIFAR), plan, 21, args.device)
    times, peak = epochs(runs, rounds=3), matrix_rate(args.device)
    work, seconds = {}, {}
    for name, run in runs.items():
        settings, count = run.settings, run.settings.batch_size
        batch = flops(count, True, settings.model)
        batch += flops(len(run.data.y_test) + count * settings.extra_pass, False, settings.model)
        steps = settings.epochs * 50_000 / count
        work[name], seconds[name] = batch * steps, times[name].min() * steps
    rows = (
        [name, f"{work[name] / 1e12:,.0f}", f"{s / 60:,.0f}", f"{work[name] / s / peak:.0%}"]
        for name, s in seconds.items()
    )
    table(
        "Presets on CIFAR, scaled up from one batch",
        ["preset", "TFLOP", "minutes", f"of a matrix product's {peak / 1e9:,.0f} GFLOP/s"],
        rows,
    )


def time_selection(run):
    """Returns a list that gains, each epoch, the seconds spent on losses, selection and mixture."""
    spent = []

    def wrap(inner, sign=1):
        def outer(*arguments):
            start, result = stopwatch.clock(), inner(*arguments)
            spent.extend([0.0] * (run.epoch + 1 - len(spent)))
            spent[-1] += sign * (stopwatch.clock() - start)
            return result

        return outer

    run.method.loss, run.method.end_epoch = wrap(run.method.loss), wrap(run.method.end_epoch)
    for net in run.nets:  # loss() calls them, but their time is not the method's
        net.forward = wrap(net.forward, sign=-1)
    return spent


def methods(args):
    """Every method against `standard`."""
    few = ["standard", "small-vote", "small-vote+", "co-teaching"]
    digits = svlib.load_dataset(args.dataset, "symmetric", 0.4, 21)
    images = made_up(50_000 if args.device.type == "cuda" else 128, CIFAR)
    cases = [("small-cnn", digits, METHODS, 12), ("cnn9", images, few, 5)]
    for model, data, names, rounds in cases:
        changes = {"model": model, "epochs": rounds, "window": 1, "plain_epochs": 1}
        runs = {n: Run(data, make_plan(n, overrides=changes), 21, args.device) for n in names}
        spent = {name: time_selection(run) for name, run in runs.items()}
        times = epochs(runs, rounds, skip=2)  # from the third epoch, every method is in full swing
        extra = {
            name: np.median(s[2:]) - np.median(spent["standard"][2:]) for name, s in spent.items()
        }
        table(
            f"Methods with {model}: {len(data.y_train):,} images",
            ["method", "seconds an epoch", "against `standard`", "selection alone adds"],
            (
                [
                    name,
                    f"{np.median(s):.3f}",
                    f"{np.median(s / times['standard']):.2f}x",
                    f"{extra[name] / np.median(times['standard']):.1%}",
                ]
                for name, s in times.items()
            ),
        )


def bookkeeping(count, clock):
    losses, order, stopwatch.clock = torch.rand(count), torch.randperm(count), clock

    def job():
        selector = svlib.SmallVote(count, window=10)  # put at epoch 11, with a full window
        selector.past_ranks = [torch.rand(count) for _ in range(10)]
        selector.epoch, selector.threshold, start = 11, 1.0, clock()
        for at in range(0, count, 128):
            selector.select(losses[at : at + 128], order[at : at + 128])
        selector.end_epoch()
        return clock() - start

    return job


def selector(args):
    """`SmallVote` alone, on the CPU."""
    counts, clock = [100_000, 1_000_000, 10_000_000], stopwatch.clock
    readings = (in_fresh_process(bookkeeping, (2000, clock), count, clock) for count in counts)
    table(
        "`SmallVote` alone: an epoch with C = 10 and batches of 128, the mixture included",
        ["samples", "seconds", "MB"],
        ([f"{n:,}", f"{s:.2f}", f"{mb:.0f}"] for n, (s, mb) in zip(counts, readings, strict=True)),
    )


def training(method, count, classes, clock):
    data, stopwatch.clock = made_up(count, (64,), classes), clock
    options = {"model": "mlp", "epochs": 5, "window": 2, "device": "cpu", "progress": False}
    return partial(timed, svlib.train, data, method, **options)


def scale(args):
    """Ten times the samples, or the classes, with a network too small to hide the bookkeeping."""

    def rows():
        for method in ("small-vote", "small-vote+"):
            for size in [(10_000, 10), (100_000, 10), (10_000, 100), (10_000, 1000)]:
                small = (method, 300, 10, stopwatch.clock)
                seconds, mb = in_fresh_process(training, small, method, *size, stopwatch.clock)
                yield method, f"{size[0]:,}", f"{size[1]:,}", f"{seconds:.2f}", f"{mb:.0f}"

    header = ["method", "samples", "classes", "seconds", "MB"]
    table("Scale: five epochs of `mlp` on the CPU, on rows of 64 numbers", header, rows())


def imports(args):
    """Start-up, in fresh interpreters."""
    steps = ["import svlib", "svlib.SmallVote", "svlib.train", "svlib.aces.threshold([0, 1, 2])"]
    now = f"time.{stopwatch.clock.__name__}()"
    code = f"import time, torch; start = {now}; " + "".join(
        f"{s}; print({now} - start); " for s in steps
    )
    outputs = [subprocess.check_output([sys.executable, "-c", code]).split() for _ in range(3)]
    seconds = np.median([list(map(float, output)) for output in outputs], axis=0)
    names = ["`import svlib`", "`svlib.SmallVote`", "`svlib.train`", "the first mixture"]
    rows = ([name, f"{s:.3f}"] for name, s in zip(names, seconds, strict=True))
    table("Start-up, on top of `import torch`", ["up to", "seconds"], rows)


def loader(args):
    """The folder loader against ImageFolder, each delivering floats to the device."""
    from torchvision import datasets, transforms

    steps = [transforms.Resize((256, 256)), transforms.CenterCrop(224), transforms.ToTensor()]

    def row(count, size):
        folder = photographs(args.scratch / f"loader{size[0]}", count, size)
        files = ImageFiles(folder, np.array([str(path) for path in folder.glob("*/*")]))
        order = torch.arange(count, device=args.device).split(32)
        theirs = torch.utils.data.DataLoader(
            datasets.ImageFolder(folder, transforms.Compose(steps)),
            32,
            num_workers=cpu_count(),
            persistent_workers=True,
        )
        sides = {
            "svlib": lambda: [
                views.to_input(x, torch.channels_last).max().item()
                for x in batches.fetch(files, order)
            ],
            "theirs": lambda: [x.to(args.device).max().item() for x, _ in theirs],
        }
        ours, other = (count / np.median(s) for s in interleaved(sides, rounds=4).values())
        return f"{size[0]} x {size[1]}", f"{ours:.0f}", f"{other:.0f}", f"{ours / other:.2f}x"

    more = max(cpu_count() // 2, 1)  # enough batches for every worker
    table(
        "The folder loader, in images a second: resize to 256, crop to 224",
        ["JPEG", "svlib", f"ImageFolder, {cpu_count()} workers", "speed-up"],
        [row(512 * more, (400, 300)), row(128 * more, (1600, 1200))],
    )


def sweep(args):
    """A sweep against the same calls to `train`."""
    names, seeds = ["small-loss", "small-vote"], [21, 22]
    options = {"epochs": 8, "device": str(args.device)}
    grid = partial(svlib.sweep, names, ("pair", 0.4), args.dataset, seeds, **options)

    def by_hand(names, seeds):
        for seed in seeds:
            for name in names:
                svlib.train(
                    svlib.load_dataset(args.dataset, "pair", 0.4, seed), name, seed=seed, **options
                )

    by_hand(names[1:], seeds[1:])  # warms up
    seconds = {
        "`train` in a loop": timed(by_hand, names, seeds),
        "`sweep`": timed(grid, store=args.scratch / "runs"),
        "`sweep` again, all stored": timed(grid, store=args.scratch / "runs"),
        "`sweep(n_jobs=2)`, starting its workers": timed(grid, store=None, n_jobs=2),
        "`sweep(n_jobs=2)`, workers started": timed(grid, store=None, n_jobs=2),
    }
    rows = ([name, f"{s:.2f}"] for name, s in seconds.items())
    table(f"A sweep: four runs of eight epochs on {args.dataset}", ["call", "seconds"], rows)


def own_data(args):
    """`find_label_errors` on each kind of input, and the estimator."""
    find = svlib.find_label_errors

    def frame(count):
        data = made_up(count, (20,))
        rows = pd.DataFrame(data.x_train).add_prefix("x").assign(label=data.y_train)
        return rows.assign(town=np.array(list("abcde"))[np.arange(count) % 5])

    def from_array(shape, count):
        data = made_up(count, shape)
        return timed(find, data.x_train, data.y_train)

    def from_frame(count):
        rows = frame(count)
        return timed(find, rows.drop(columns="label"), rows["label"])

    def from_csv(count):
        frame(count).to_csv(path := args.scratch / "table.csv", index=False)
        return timed(find, path, label="label")

    def from_folder(count):
        return timed(find, photographs(args.scratch / f"own{count}", count, (400, 300)))

    def estimator(count):
        data = made_up(count, (20,))
        return timed(
            lambda: (
                svlib.SmallVoteClassifier().fit(data.x_train, data.y_train).predict(data.x_train)
            )
        )

    kinds = {
        "array of 20 columns": (partial(from_array, (20,)), 1000),
        "DataFrame": (from_frame, 1000),
        "CSV file": (from_csv, 1000),
        "array of 28 x 28 images": (partial(from_array, (28, 28, 1)), 300),
        "folder of photographs": (from_folder, 40),
        "`SmallVoteClassifier`, fit and predict": (estimator, 1000),
    }
    from_frame(200), from_folder(20)  # loads the code and any pretrained weights
    table(
        "`find_label_errors` and the estimator, at their defaults",
        ["input", "samples", "seconds", "seconds for ten times as many"],
        (
            [name, f"{n:,}", f"{job(n):.2f}", f"{job(10 * n):.2f}"]
            for name, (job, n) in kinds.items()
        ),
    )


def notebooks(args):
    """Each notebook through papermill, at its defaults."""
    import psutil

    def row(path):
        command = ["-m", "papermill", "--log-level=ERROR", "--no-progress-bar", path, "out.ipynb"]
        process, start, peak = (
            psutil.Popen([sys.executable, *command], cwd=args.scratch),
            time.time(),
            0,
        )
        while process.poll() is None:
            time.sleep(0.2)
            try:
                peak = max(peak, sum(p.memory_info().rss for p in process.children(recursive=True)))
            except psutil.NoSuchProcess:
                continue
        seconds = "failed" if process.returncode else f"{time.time() - start:.0f}"
        return path.stem, seconds, f"{peak / 2**20:,.0f}"

    paths = sorted((Path(__file__).resolve().parents[2] / "notebooks").glob("*.ipynb"))
    table("Notebooks", ["notebook", "seconds", "kernel's peak MB"], map(row, paths))


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (
        small_cnn,
        cnn9,
        presets,
        methods,
        selector,
        scale,
        imports,
        loader,
        sweep,
        own_data,
        notebooks,
    )
}


def main():
    listing = "\n".join(f"{name:10} {part.__doc__}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="+", choices=["all", *PARTS], metavar="part", help="or all")
    parser.add_argument("--skip", nargs="+", choices=PARTS, default=[], metavar="part")
    parser.add_argument("--device", type=hardware.pick_device, default="auto")
    parser.add_argument("--dataset", default="mnist5k", help="wherever real images are needed")
    parser.add_argument("--seeds", nargs="+", type=int, default=[21, 22], help="for small-cnn")
    parser.add_argument(
        "--cpu-time", action="store_true", help="on a busy machine, with one thread"
    )
    args = parser.parse_args()
    stopwatch.clock = time.process_time if args.cpu_time else time.perf_counter
    print(f"Measured on {hardware.describe(args.device)}, by `time.{stopwatch.clock.__name__}`.")
    with TemporaryDirectory() as scratch:
        args.scratch = Path(scratch)
        for name in PARTS if "all" in args.parts else args.parts:
            if name not in args.skip:
                start, _ = time.time(), PARTS[name](args)
                print(f"({name} took {time.time() - start:.0f} s)", file=sys.stderr)


if __name__ == "__main__":
    main()
