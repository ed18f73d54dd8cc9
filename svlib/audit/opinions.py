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
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

MAX_WIDTH = 1024  # wider tables are cut to their principal components
MAX_FOREST_CLASSES = 50  # every leaf stores a number for every class
WITNESSES = 10_000  # neighbours are sought among this many samples, so that time stays linear


class Panel:
    """A linear model, a smooth curved one, and a forest. Opinions are [model, sample, class]."""

    def fit(self, x: np.ndarray, codes: np.ndarray, seed: int) -> np.ndarray:
        """Returns the opinions of these rows, each formed without the row's own label."""
        classes, width = codes.max() + 1, x.shape[1]
        self.forest = grow(x, codes, seed) if classes <= MAX_FOREST_CLASSES else None
        # Distances count most along the columns that the forest found useful.
        importance = self.forest.feature_importances_ if self.forest else np.zeros(width)
        self.stretch, self.pca = np.sqrt(importance * width + 0.01).astype(np.float32), None
        if width > MAX_WIDTH:
            self.pca = PCA(min(MAX_WIDTH // 2, len(x)), random_state=seed).fit(self._place(x))
        points, targets = self._place(x), np.eye(classes, dtype=np.float32)[codes]
        gamma = 1 / (2 * float(points.var(0).sum()) + 1e-9)
        landmarks = min(int(np.clip(60 * classes, 300, 1000)), len(x))
        self.bend = Nystroem(gamma=gamma, n_components=landmarks, random_state=seed)
        self.linear, straight = ridge(points, targets)
        self.curved, bent = ridge(self.bend.fit_transform(points.astype(float)), targets)
        trees = [self.forest.oob_decision_function_] if self.forest else []
        return np.stack([straight, bent, *trees], dtype=np.float32)

    def predict(self, x: np.ndarray) -> np.ndarray:
        points, trees = self._place(x), [self.forest.predict_proba(x)] if self.forest else []
        bent = self.curved.predict(self.bend.transform(points))
        return np.stack([self.linear.predict(points), bent, *trees])

    def _place(self, x: np.ndarray) -> np.ndarray:
        points = x.clip(-4, 4) * self.stretch
        return self.pca.transform(points) if self.pca else points


def grow(x: np.ndarray, codes: np.ndarray, seed: int) -> ExtraTreesClassifier:
    rows, columns = x.shape
    forest = ExtraTreesClassifier(bootstrap=True, oob_score=True, min_samples_leaf=2)
    tried = 0.6 if columns < 10 else 0.33 if columns < 100 else "sqrt"
    forest.set_params(max_features=tried, max_samples=min(rows, 20_000), random_state=seed)
    with parallel_config("threading", n_jobs=-1 if rows > 2_000 else 1):
        one_hot = np.count_nonzero(x) < x.size / 20  # which grows deep trees, slowly unless sparse
        return forest.fit(sparse.csc_matrix(x) if one_hot else np.asfortranarray(x), codes)


def ridge(x: np.ndarray, targets: np.ndarray) -> tuple[RidgeCV, np.ndarray]:
    """The fit whose penalty predicts left-out rows best, and those predictions."""
    penalties = (len(x) * float(x.var(0).mean()) + 1e-9) * np.logspace(-3, 1, 5)
    model = RidgeCV(penalties, scoring="neg_mean_squared_error", store_cv_results=True)
    left_out = model.fit(x, targets).cv_results_[..., abs(penalties - model.alpha_).argmin()]
    del model.cv_results_  # it would make a saved model as large as its data
    return model, left_out.astype(np.float32)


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
