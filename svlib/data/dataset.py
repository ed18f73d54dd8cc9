"""A dataset with noisy labels."""

import hashlib
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from svlib.data.images import SPLITS, ImageFiles, list_folder, why_unreadable
from svlib.runtime.checks import as_labels, check_count, count_classes, name_left_out
from svlib.runtime.pretrained import SIDE

type Inputs = np.ndarray | ImageFiles


@dataclass(repr=False, eq=False)
class Data:
    """Inputs are uint8 images (N, height, width, channels), `ImageFiles`, or float rows (N, D).

    `y_train` holds the given labels, some of them wrong. `y_true` is for evaluation alone.
    """

    x_train: Inputs
    y_train: np.ndarray
    x_test: Inputs | None = None
    y_test: np.ndarray | None = None
    y_true: np.ndarray | None = None
    x_val: Inputs | None = None
    y_val: np.ndarray | None = None
    class_names: tuple[str, ...] = ()
    name: str = "own data"
    quoted_noise_rate: float | None = None  # for data whose true labels nobody has

    def __post_init__(self) -> None:
        used = np.zeros(0, dtype=int)
        for y_name in ("y_train", "y_true", "y_test", "y_val"):
            x_name = y_name.replace("y_", "x_").replace("true", "train")
            if getattr(self, y_name) is not None or y_name == "y_train":
                x = self.as_inputs(getattr(self, x_name), x_name)
                y = as_labels(getattr(self, y_name), y_name)
                if len(x) != len(y):
                    raise ValueError(f"{x_name} has {len(x)} samples, but {y_name} has {len(y)}.")
                setattr(self, x_name, x)
                setattr(self, y_name, y)
                used = np.union1d(used, np.flatnonzero(np.bincount(y)))
        names = self.class_names if len(self.class_names) else range(count_classes(used))
        self.class_names = tuple(map(str, names))
        if (largest := used[-1]) >= self.num_classes:
            raise ValueError(f"There is a label {largest}, but only {self.num_classes} classes.")

    @classmethod
    def from_folder(cls, root: str | Path) -> "Data":
        """A folder for each class, or train, val and test folders that hold such folders."""
        labels, left_out = list_folder(root := Path(root).expanduser())
        parts: dict[str, list[str]] = {"train": []}
        for name, label in labels.items():
            if why := "no class" if label is None else why_unreadable(root / name):
                left_out[f"image {name}"] = why
            else:
                top = name.partition("/")[0]
                part = "train" if top == label else SPLITS.get(top.lower(), "train")
                parts.setdefault(part, []).append(name)
        name_left_out(left_out)
        classes = sorted(set(filter(None, labels.values())))
        arrays: dict[str, Any] = {}
        for part, names in parts.items():
            arrays[f"x_{part}"] = ImageFiles(root, np.array(names), SIDE, SIDE)
            arrays[f"y_{part}"] = np.searchsorted(classes, [str(labels[name]) for name in names])
        return cls(**arrays, class_names=tuple(classes), name="own folder")

    def as_inputs(self, x: ArrayLike | ImageFiles, name: str = "x") -> Inputs:
        """`x` in the form of `x_train`, or an error that says why it can't be."""
        if not isinstance(x, ImageFiles):
            x = np.asarray(x)
            if isinstance(self.x_train, ImageFiles) and x.dtype.kind in "OU":
                return replace(self.x_train, root=Path(), paths=x.ravel())
            x = x[..., None] if x.ndim == 3 else x
            if x.ndim == 2:
                x = x.astype(np.float32, copy=False)
                if len(bad := np.flatnonzero(~np.isfinite(x).all(1))):
                    raise ValueError(f"Row {bad[0]} of {name} holds NaN or infinity. Fill it in.")
            elif not (x.ndim == 4 and x.dtype == np.uint8 and x.shape[3] <= 4):
                raise ValueError(
                    f"{name} must be uint8 images (N, height, width, channels) or rows of numbers "
                    f"(N, D), not {x.dtype} of shape {x.shape}."
                )
        if name != "x_train" and x.shape[1:] != self.x_train.shape[1:]:
            raise ValueError(f"{name} is {x.shape}, unlike x_train: {self.x_train.shape}.")
        return x

    def inputs(self) -> dict[str, Inputs]:
        """Each part of the data that has labels."""
        parts = [
            part for part in ("train", "test", "val") if getattr(self, f"y_{part}") is not None
        ]
        return {part: getattr(self, f"x_{part}") for part in parts}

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
        for name, size, arrays in (
            ("train_size", train_size, ("x_train", "y_train", "y_true")),
            ("test_size", test_size, ("x_test", "y_test", "x_val", "y_val")),
        ):
            if size is not None:
                check_count(name, size)
                for field in arrays:
                    if (whole := getattr(self, field)) is not None and size < len(whole):
                        rows = np.random.default_rng(0).permutation(len(whole))[:size]
                        parts[field] = whole[np.sort(rows)]
        return replace(self, **parts) if parts else self

    def fingerprint(self) -> dict[str, str]:
        """A digest of each array, to tell whether two runs saw the same data."""
        names = [field.name for field in fields(self) if field.name.startswith(("x_", "y_"))]
        return {name: _digest(x) for name in names if (x := getattr(self, name)) is not None}


def _digest(values: Inputs) -> str:
    content = (
        "\n".join(values.paths).encode()
        if isinstance(values, ImageFiles)
        else np.ascontiguousarray(values).data
    )
    return hashlib.sha256(content).hexdigest()[:16]
