"""The judge of tables and embeddings, as a scikit-learn classifier."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from svlib.audit.judge import Judge
from svlib.audit.labels import encode_labels
from svlib.audit.report import build_report
from svlib.audit.tables import TableEncoder, as_table


class SmallVoteClassifier(ClassifierMixin, BaseEstimator):
    """Predicts the true class from labels of which some are wrong.

    It takes DataFrames as they are, with categories, gaps and IDs; `ignore` names more columns not
    to learn from. After `fit`, `report_` is what `find_label_errors` says of the training rows.
    """

    def __init__(self, ignore: Any = (), random_state: Any = 0) -> None:
        self.ignore = ignore
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> "SmallVoteClassifier":
        table = self._table(X, reset=True)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        if pd.isna(y).any():
            raise ValueError("Input y contains NaN. find_label_errors takes rows with no label.")
        check_classification_targets(y)
        labels, seed = encode_labels(y, table.index), self.random_state
        if not isinstance(seed, int):
            seed = check_random_state(seed).randint(2**31 - 1)
        self.classes_ = np.unique(y)
        self.encoder_ = TableEncoder(table, self.ignore)
        self.judge_ = Judge(self.encoder_.categorical, seed)
        belief = self.judge_.fit(self.encoder_.transform(table), labels.codes)
        self.report_ = build_report(belief, labels, ignored_columns=self.encoder_.ignored)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        x = self.encoder_.transform(self._table(X, reset=False))
        return self.judge_.predict(x.astype(float))  # so that a row's batch doesn't change it

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        raw = isinstance(X, pd.DataFrame) and not X.empty
        options = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
        return as_table(validate_data(self, X, reset=reset, skip_check_array=raw, **options))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
