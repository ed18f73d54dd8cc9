"""How speed.py takes its readings, and the inputs that it makes up."""

import ctypes
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import svlib

clock = time.perf_counter


def timed(work, *args, **kwargs):
    """Every job here ends by reading its result, so a GPU has finished when the clock stops."""
    start = clock()
    work(*args, **kwargs)
    return clock() - start


def interleaved(sides, rounds, skip=1):
    """Each side's seconds in each round after the first `skip`. Taking turns evens out drift."""
    times = {name: [] for name in sides}
    for number in range(rounds):
        for name in list(sides)[:: -1 if number % 2 else 1]:
            times[name].append(timed(sides[name]))
    return {name: np.array(seconds[skip:]) for name, seconds in times.items()}


def _megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _measure(prepare, small, arguments):
    prepare(*small)()  # loads the code, which is not the job's memory
    job = prepare(*arguments)
    if not (reset := Path("/proc/self/clear_refs")).exists():  # only Linux can restart the peak
        return job(), float("nan")
    ctypes.CDLL(None).malloc_trim(0)  # or the job would hide in memory that was freed before it
    reset.write_text("5")
    before = _megabytes("VmRSS")
    return job(), _megabytes("VmHWM") - before


def in_fresh_process(prepare, small, *arguments):
    """The result of the job `prepare(*arguments)`, and the most memory that it added, in MB."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["svlib.trainer", "sklearn.mixture", "torch._dynamo"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_measure, prepare, small, arguments).result()


def table(title, header, rows):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def made_up(count, shape, classes=10):
    """Rows or images scattered round a centre for each class, with 20% of the labels wrong."""
    rng = np.random.default_rng(21)
    y = np.arange(count) % classes
    x = rng.integers(80, size=(classes, *shape), dtype=np.uint8)[y]
    x += rng.integers(176, size=x.shape, dtype=np.uint8)
    x = x if len(shape) == 3 else (x - np.float32(127)) / 56
    test = slice(max(count // 5, 2))
    return svlib.Data(x, svlib.add_noise(y, "symmetric", 0.2), x[test], y[test], y)


def photographs(folder, count, size):
    """Crops of scikit-learn's two photographs, as JPEGs in a folder for each."""
    from sklearn.datasets import load_sample_images

    rng, originals = np.random.default_rng(21), load_sample_images().images
    for number in range(count):
        (top, left), kind = rng.integers(120, size=2), number % 2
        (path := folder / str(kind) / f"{number}.jpg").parent.mkdir(parents=True, exist_ok=True)
        crop = Image.fromarray(originals[kind][top : top + 300, left : left + 400])
        crop.resize(size, Image.Resampling.BILINEAR).save(path, quality=90)
    return folder
