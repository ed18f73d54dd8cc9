"""A dataset with noisy labels."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svlib.checks import check_count
from svlib.files import ImageFiles


@dataclass(repr=False, eq=False)
class Data:
    """Inputs are uint8 images (N, height, width, channels), `ImageFiles`, or float rows (N, D).

    `y_train` holds the given labels, some of them wrong. `y_true` is for evaluation alone.
    """

    x_train: Any
    y_train: np.ndarray
    x_test: Any = None
    y_test: Any = None
    y_true: Any = None
    x_val: Any = None
    y_val: Any = None
    class_names: tuple[str, ...] = ()
    name: str = "own data"
    quoted_noise_rate: float | None = None  # for data whose true labels nobody has

    def __post_init__(self) -> None:
        largest = 0
        for y_name in ("y_train", "y_true", "y_test", "y_val"):
            x_name = y_name.replace("y_", "x_").replace("true", "train")
            if getattr(self, y_name) is not None:
                x, y = _checked(x_name, getattr(self, x_name), y_name, getattr(self, y_name))
                setattr(self, x_name, x)
                setattr(self, y_name, y)
                largest = max(largest, y.max())
                if x.shape[1:] != self.x_train.shape[1:]:
                    raise ValueError(
                        f"{x_name} is {x.shape}, unlike x_train: {self.x_train.shape}."
                    )
        self.class_names = tuple(
            map(str, self.class_names if len(self.class_names) else range(largest + 1))
        )
        if largest >= self.num_classes:
            raise ValueError(f"There is a label {largest}, but only {self.num_classes} classes.")

    def __repr__(self) -> str:
        wrong = "" if self.noise_rate is None else f", {self.noise_rate:.1%} of labels wrong"
        return f"<{self.name}: {len(self.y_train):,} samples, {self.num_classes} classes{wrong}>"

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def is_noisy(self) -> np.ndarray:
        if self.y_true is None:
            raise ValueError(f"The true labels of {self.name} are not known.")
        return self.y_train != self.y_true

    @property
    def noise_rate(self) -> float | None:
        """The share of wrong labels: the paper's tau."""
        return self.quoted_noise_rate if self.y_true is None else float(self.is_noisy.mean())

    def subset(self, train_size: int | None = None, test_size: int | None = None) -> "Data":
        """At most that many samples: a random choice, but always the same one."""
        parts = {}
        for name, size, fields in (
            ("train_size", train_size, ("x_train", "y_train", "y_true")),
            ("test_size", test_size, ("x_test", "y_test", "x_val", "y_val")),
        ):
            if size is not None:
                check_count(name, size)
                for field in fields:
                    if (whole := getattr(self, field)) is not None and size < len(whole):
                        rows = np.random.default_rng(0).permutation(len(whole))[:size]
                        parts[field] = whole[np.sort(rows)]
        return replace(self, **parts) if parts else self

    def fingerprint(self) -> dict[str, str]:
        """A digest of each array, to tell whether two runs saw the same data."""
        return {
            k: _digest(v) for k, v in vars(self).items() if k[:2] in ("x_", "y_") and v is not None
        }


def _digest(values: np.ndarray | ImageFiles) -> str:
    content = (
        "\n".join(values.paths).encode()
        if isinstance(values, ImageFiles)
        else np.ascontiguousarray(values).data
    )
    return hashlib.sha256(content).hexdigest()[:16]


def _checked(x_name: str, x: Any, y_name: str, y: Any) -> tuple[Any, np.ndarray]:
    y = np.asarray(y)
    if y.ndim != 1 or not len(y) or y.dtype.kind not in "iu" or y.min() < 0:
        raise ValueError(f"{y_name} must be a list of class numbers 0, 1, 2, ...")
    if x is None or len(x) != len(y):
        raise ValueError(f"{x_name} and {y_name} differ in length: there are {len(y)} labels.")
    if not isinstance(x, ImageFiles):
        x = np.asarray(x)
        x = x[..., None] if x.ndim == 3 else x.astype(np.float32, copy=False) if x.ndim == 2 else x
        if x.ndim != 2 and not (x.ndim == 4 and x.dtype == np.uint8 and x.shape[3] <= 4):
            raise ValueError(
                f"{x_name} must be uint8 images (N, height, width, channels) or rows of numbers "
                f"(N, D), not {x.dtype} of shape {x.shape}."
            )
    return x, y.astype(np.int64, copy=False)
