"""The audit's judge, as a scikit-learn classifier."""

from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from PIL.Image import Image
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
from torch import Tensor
from torch.utils.data import Dataset

from svlib.audit.find import Audit
from svlib.audit.labels import as_array
from svlib.audit.samples import open_labelled, open_samples


class SmallVoteClassifier(ClassifierMixin, BaseEstimator):
    """Predicts the true class of rows, texts or images, from labels of which some are wrong.

    It takes what `find_label_errors` takes. After `fit`, `report_` is the audit of the samples.
    """

    def __init__(
        self,
        ignore: Sequence[Hashable] = (),
        random_state: int | np.random.RandomState | None = 0,
        backbone: str | None = None,
        progress: bool = True,
    ) -> None:
        self.ignore, self.random_state = ignore, random_state
        self.backbone, self.progress = backbone, progress

    def fit(self, X: object, y: ArrayLike | None = None) -> "SmallVoteClassifier":
        X, seed = self._check(X, reset=True), self.random_state
        if self.backbone == "scratch":
            raise ValueError("To train a network from scratch, use svlib.train.")
        if y is not None:
            if pd.isna(y := column_or_1d(y, warn=True)).any():
                raise ValueError("Input y contains NaN. find_label_errors takes missing labels.")
            check_classification_targets(y)
        elif isinstance(X, np.ndarray | pd.DataFrame):
            raise ValueError("fit requires y to be passed, but the target y is None.")
        if not isinstance(seed, int):
            seed = check_random_state(seed).randint(2**31 - 1)
        self.audit_ = Audit(self.ignore, self.backbone, seed, self.progress)
        self.report_ = self.audit_.fit(*open_labelled(X, y, None))
        self.classes_ = np.array(self.report_.attrs["classes"], getattr(y, "dtype", object))
        return self

    def predict_proba(self, X: object) -> np.ndarray:
        check_is_fitted(self)
        return self.audit_.predict(open_samples(self._check(X, reset=False))[0])

    def predict(self, X: object) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def _check(self, X: object, reset: bool) -> object:
        """scikit-learn's checks, for what they suit: tables, and matrices of numbers."""
        first = next(iter(X), 0) if isinstance(X, pd.Series | list | np.ndarray | Tensor) else X
        if (
            isinstance(first, str | Path | Image | Dataset)
            or first is not X
            and as_array(first).ndim > 1
        ):
            return X
        raw = isinstance(X, pd.DataFrame) and not X.empty
        options = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
        return validate_data(self, X, reset=reset, skip_check_array=raw, **options)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
