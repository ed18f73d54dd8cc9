"""Synthetic label noise. A transition matrix T[i, j] is the chance that class i is labelled j."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from svlib.runtime.checks import as_labels, check_count, check_fraction, check_name, count_classes

KINDS = ("symmetric", "pair", "asymmetric", "instance")

# Asymmetric noise follows chains of look-alikes: each class may be labelled as the next.
_DIGITS = ["2 7 1", "3 8", "5 6 5"]
_CIFAR10 = ["truck automobile", "bird airplane", "cat dog cat", "deer horse"]
_CIFAR100_SUPERCLASSES = """beaver dolphin otter seal whale, aquarium_fish flatfish ray shark trout,
orchid poppy rose sunflower tulip, bottle bowl can cup plate,
apple mushroom orange pear sweet_pepper, clock keyboard lamp telephone television,
bed chair couch table wardrobe, bee beetle butterfly caterpillar cockroach,
bear leopard lion tiger wolf, bridge castle house road skyscraper, cloud forest mountain plain sea,
camel cattle chimpanzee elephant kangaroo, fox porcupine possum raccoon skunk,
crab lobster snail spider worm, baby boy girl man woman, crocodile dinosaur lizard snake turtle,
hamster mouse rabbit shrew squirrel, maple_tree oak_tree palm_tree pine_tree willow_tree,
bicycle bus motorcycle pickup_truck train, lawn_mower rocket streetcar tank tractor"""
_CIFAR100 = [f"{group} {group.split()[0]}" for group in _CIFAR100_SUPERCLASSES.split(",")]


def transition_matrix(noise: str, noise_rate: float, classes: int | Sequence[str]) -> np.ndarray:
    """T for a named noise. `classes` is their number, or their names."""
    check_name("noise with a transition matrix", noise, KINDS[:3])
    check_fraction("noise_rate", noise_rate)
    names = _names(classes)
    stay = np.eye(len(names))
    if noise == "symmetric":
        move = (1 - stay) / (len(names) - 1)  # to one of the *other* classes
    elif noise == "pair":
        move = np.roll(stay, 1, axis=1)
    else:
        move = stay[_look_alikes(names)]
    return (1 - noise_rate) * stay + noise_rate * move


def _names(classes: int | Sequence[str]) -> list[str]:
    listed = range(classes) if isinstance(classes, int | np.integer) else classes
    names = [str(name) for name in listed]
    check_count("The number of classes", len(names), 2)
    return names


def _look_alikes(names: list[str]) -> list[int]:
    for chains, count in ((_DIGITS, 10), (_CIFAR10, 10), (_CIFAR100, 100)):
        words = [chain.split() for chain in chains]
        after = {a: b for chain in words for a, b in zip(chain, chain[1:], strict=False)}
        if len(names) == count and set(after) <= set(names):
            return [names.index(after.get(name, name)) for name in names]
    raise ValueError("Asymmetric noise is defined for digits and CIFAR. Pass a transition matrix.")


def add_noise(
    labels: ArrayLike,
    noise: str | ArrayLike,
    noise_rate: float | None = None,
    seed: int = 0,
    classes: int | Sequence[str] | None = None,
    images: ArrayLike | None = None,
) -> np.ndarray:
    """A noisy copy of `labels`. `noise` is a name or a transition matrix."""
    labels = as_labels(labels)
    classes = _names(count_classes(np.unique(labels)) if classes is None else classes)
    if labels.max() >= (count := len(classes)):
        raise ValueError(f"There is a label {labels.max()}, but only {count} classes.")
    rng = np.random.default_rng(seed)
    if isinstance(noise, str):
        check_name("noise", noise, KINDS)
        check_fraction("noise_rate", noise_rate)
        assert noise_rate is not None
        if noise == "instance":
            return _instance_noise(labels, noise_rate, count, images, rng)
        noise = transition_matrix(noise, noise_rate, classes)
    matrix = np.asarray(noise, dtype=float)
    if matrix.shape != (count, count):
        raise ValueError(f"The transition matrix must be {count} x {count}, not {matrix.shape}.")
    if (matrix < 0).any() or not np.allclose(matrix.sum(1), 1):
        raise ValueError("Each row of a transition matrix must be probabilities that sum to 1.")
    noisy = labels.copy()
    for true, row in enumerate(matrix):
        noisy[labels == true] = rng.choice(count, (labels == true).sum(), p=row / row.sum())
    return noisy


def _instance_noise(
    labels: np.ndarray, rate: float, count: int, images: ArrayLike | None, rng: np.random.Generator
) -> np.ndarray:
    """Xia et al. (2020), Algorithm 2: a random projection of the pixels picks the wrong class."""
    from scipy.stats import truncnorm

    pixels = np.asarray(images)
    if pixels.shape[:1] != labels.shape:
        raise ValueError("Instance-dependent noise needs an image for each label: pass images=.")
    noisy = labels.copy()
    if rate == 0:
        return noisy
    chance = truncnorm.rvs(-rate / 0.1, (1 - rate) / 0.1, rate, 0.1, len(labels), random_state=rng)
    flips = rng.random(len(labels)) < chance
    pixels = pixels.reshape(len(labels), -1)
    for true in range(count):
        rows = np.flatnonzero(flips & (labels == true))
        scores = (pixels[rows] / 255) @ rng.standard_normal((pixels.shape[1], count))
        scores[:, true] = -np.inf
        noisy[rows] = (scores + rng.gumbel(size=scores.shape)).argmax(1)  # a draw from the softmax
    return noisy
