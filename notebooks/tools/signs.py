"""The assignment's data: an invented alphabet for each student, cut from the digits' strokes.

On real digits, the true labels could be looked up in mlxtend, or predicted by any digit classifier.
So a class here is a pair of secret strokes, and the digits' labels are never read.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

import svlib

SAMPLES, SIDE, STROKES = 3_000, 28, 5
PAIRS = np.array(list(combinations(range(STROKES), 2)))
CLASSES = len(PAIRS)
PARTNER_NOISE, SYMMETRIC_NOISE = 0.25, 0.15


class Signs(NamedTuple):
    images: np.ndarray
    given: np.ndarray
    true: np.ndarray


def draw(seed: int, count: int = SAMPLES) -> Signs:
    """All chance comes from NumPy: torch's generator keeps 32 bits of a seed, few enough to try."""
    rng = np.random.default_rng(seed)
    digits = svlib.load_dataset("mnist5k").x_train[..., 0] / np.float32(255)
    strokes = _unlike(_halves(digits, 400, rng))
    true = rng.integers(CLASSES, size=count)
    parts = rng.permutation(PAIRS)[true]
    layers = [_handwrite(strokes[part], rng) for part in parts.T]
    layers.append(_halves(digits, count, rng))  # a stray stroke, which belongs to no class
    ink = np.max([layer * rng.uniform(0.5, 1, (count, 1, 1)) for layer in layers], axis=0)
    given = svlib.add_noise(true, _transitions(rng), seed=rng.integers(2**63), classes=CLASSES)
    return Signs((255 * ink).astype(np.uint8)[..., None], given, true)


def _halves(digits: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The upper halves of random digits, each turned to any angle."""
    upper = np.arange(SIDE)[:, None] < SIDE // 2
    return _warp(rng.choice(digits, count) * upper, rng, turn=np.pi, move=0, bend=0)


def _unlike(strokes: np.ndarray) -> np.ndarray:
    """Strokes of middling weight that overlap little, so that alphabets are about equally hard."""
    middling = np.array_split(np.argsort(strokes.sum((1, 2))), 5)[2]
    pixels = strokes[middling].reshape(len(middling), -1)
    overlap = pixels @ pixels.T
    np.fill_diagonal(overlap, np.inf)
    chosen = [0]
    while len(chosen) < STROKES:
        chosen.append(int(overlap[chosen].max(0).argmin()))
    return strokes[middling[chosen]]


def _handwrite(strokes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _warp(strokes, rng, turn=0.25, move=0.1, bend=0.08)


def _warp(
    images: np.ndarray, rng: np.random.Generator, turn: float, move: float, bend: float
) -> np.ndarray:
    """`turn` is in radians. `move` and `bend` are in halves of the image's side."""
    count = len(images)
    angle = rng.uniform(-turn, turn, count)
    right, down = rng.uniform(-move, move, (2, count))
    affine = np.array(
        [[np.cos(angle), -np.sin(angle), right], [np.sin(angle), np.cos(angle), down]]
    )
    grid = functional.affine_grid(
        torch.tensor(affine).permute(2, 0, 1), [count, 1, SIDE, SIDE], align_corners=False
    )
    knots = torch.tensor(rng.normal(0, bend, (count, 2, 4, 4)))
    grid += functional.interpolate(knots, SIDE, mode="bicubic").permute(0, 2, 3, 1)
    warped = functional.grid_sample(
        torch.tensor(images)[:, None], grid.float(), align_corners=False
    )
    return warped[:, 0].numpy()


def _transitions(rng: np.random.Generator) -> np.ndarray:
    """Pair noise, round the classes in a secret order, on top of symmetric noise."""
    order = rng.permutation(CLASSES)
    pair = svlib.transition_matrix("pair", PARTNER_NOISE, CLASSES)[np.ix_(order, order)]
    symmetric = svlib.transition_matrix("symmetric", SYMMETRIC_NOISE, CLASSES)
    return pair + symmetric - np.eye(CLASSES)
