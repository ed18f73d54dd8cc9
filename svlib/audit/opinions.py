"""Cheap opinions of each sample's class, from models that have not seen its label.

A model that has trained on a label tends to repeat it. A forest has the trees that left the sample
out, and ridge regression has a formula for leaving it out, so one fit of each is enough.
"""

import numpy as np
from joblib import parallel_config
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

MAX_WIDTH = 1024  # wider tables are cut to their principal components
MAX_FOREST_CLASSES = 50  # every leaf stores a number for every class
WITNESSES = 10_000  # neighbours are sought among this many samples, so that time stays linear
type Spans = list[int] | None  # how many columns each feature takes: one, or a category's axes


class Panel:
    """A linear model, a smooth curved one, and a forest. Opinions are [model, sample, class]."""

    def fit(self, x: np.ndarray, codes: np.ndarray, seed: int, spans: Spans = None) -> np.ndarray:
        """Returns the opinions of these rows, each formed without the row's own label."""
        classes, width = codes.max() + 1, x.shape[1]
        self.spans = spans = spans or [1] * width
        self.forest = grow(self._fold(x), codes, seed) if classes <= MAX_FOREST_CLASSES else None
        # Distances count most along the columns that the forest found useful.
        importance = self.forest.feature_importances_ if self.forest else np.zeros(len(spans))
        stretch = np.sqrt(importance * len(spans) + 0.01, dtype=np.float32)
        self.stretch, self.pca = stretch.repeat(spans), None
        if width > MAX_WIDTH:
            self.pca = PCA(min(MAX_WIDTH // 2, len(x)), random_state=seed).fit(self._place(x))
        points, targets = self._place(x), np.eye(classes, dtype=np.float32)[codes]
        gamma = 1 / (2 * float(points.var(0).sum()) + 1e-9)
        landmarks = min(int(np.clip(60 * classes, 300, 1000)), len(x))
        self.bend = Nystroem(gamma=gamma, n_components=landmarks, random_state=seed)
        self.linear, self.curved = Ridge(), Ridge()
        straight = self.linear.fit(points, targets)
        bent = self.curved.fit(self.bend.fit_transform(points.astype(float)), targets)
        trees = [self.forest.oob_decision_function_] if self.forest else []
        return np.stack([straight, bent, *trees], dtype=np.float32)

    def predict(self, x: np.ndarray) -> np.ndarray:
        points = self._place(x)
        trees = [self.forest.predict_proba(self._fold(x))] if self.forest else []
        bent = self.curved.predict(self.bend.transform(points))
        return np.stack([self.linear.predict(points), bent, *trees])

    def _fold(self, x: np.ndarray) -> np.ndarray:
        """A category's axes as one column of codes. Trees would peel the axes off one by one."""
        parts = np.split(x, np.cumsum(self.spans)[:-1], axis=1)
        return np.array([part @ np.arange(1, part.shape[1] + 1, dtype=x.dtype) for part in parts]).T

    def _place(self, x: np.ndarray) -> np.ndarray:
        points = x.clip(-4, 4) * self.stretch
        return self.pca.transform(points) if self.pca else points


def grow(x: np.ndarray, codes: np.ndarray, seed: int) -> ExtraTreesClassifier:
    rows, columns = x.shape
    forest = ExtraTreesClassifier(bootstrap=True, oob_score=True, min_samples_leaf=2)
    tried = 0.6 if columns < 10 else 0.33 if columns < 100 else "sqrt"
    forest.set_params(max_features=tried, max_samples=min(rows, 20_000), random_state=seed)
    with parallel_config("threading", n_jobs=-1 if rows > 2_000 else 1):
        mostly_zero = np.count_nonzero(x) < x.size / 20  # deep trees, which are slow unless sparse
        return forest.fit(sparse.csc_matrix(x) if mostly_zero else x, codes)


class Ridge:
    """Least squares, with the penalty that predicts left-out rows best.

    scikit-learn's RidgeCV gives the same, but repeats its largest product for every penalty.
    """

    def fit(self, x: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Returns what each row would be predicted to be, had the fit not seen it."""
        self.centre, self.prior = x.mean(0), targets.mean(0)
        x, y = (x - self.centre).astype(np.float32), targets - self.prior
        spectrum, axes = np.linalg.eigh(x.T @ x)
        spectrum, x = spectrum.clip(1e-9), x @ axes
        moments, squares, least = x.T @ y, x * x, np.inf
        for penalty in spectrum.mean() * np.logspace(-3, 1, 5, dtype=np.float32):
            shrink = 1 / (spectrum + penalty)
            leverage = squares @ shrink + 1 / len(x)  # how far a row pulls the fit to itself
            errors = (y - x @ (shrink[:, None] * moments)) / (1 - leverage).clip(1e-4)[:, None]
            if (error := np.square(errors).sum()) < least:
                least, left_out, weights = error, targets - errors, shrink[:, None] * moments
        self.weights = axes @ weights
        return left_out

    def predict(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) @ self.weights + self.prior


class Poll:
    """What is believed of a sample's nearest neighbours, by the angle between their features."""

    def __init__(self, x: np.ndarray, belief: np.ndarray, neighbours: int, seed: int) -> None:
        rows = np.random.default_rng(seed).permutation(len(x))[:WITNESSES]
        self.search = NearestNeighbors(n_neighbors=min(neighbours + 1, len(rows)))
        self.search.fit(normalize(x[rows]))
        self.belief = belief[rows]

    def ask(self, x: np.ndarray) -> np.ndarray:
        nearest = self.search.kneighbors(normalize(x.astype(np.float32)), return_distance=False)
        others = nearest.T[1:]  # the very nearest may be the sample itself
        return np.asarray(sum(self.belief[rows] for rows in others)) / len(others)
