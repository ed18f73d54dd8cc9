"""Cheap opinions of each sample's class, from models that have not seen its label.

A model that has trained on a label tends to repeat it. A forest has the trees that left the sample
out, and ridge regression has a formula for leaving it out, so one fit of each is enough.
"""

import numpy as np
from joblib import parallel_config
from scipy.linalg import cholesky, solve_triangular
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

ONE_HOT = 48  # the commonest values of a category get an axis each
MAX_WIDTH = 1024  # wider tables are cut to their principal components
MAX_FOREST_CLASSES = 50  # every leaf stores a number for every class


class Ridge:
    """Least squares onto one-hot labels, with the penalty that predicts left-out rows best."""

    def fit(self, x: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Returns what each row would be predicted to be, had the fit not seen it."""
        self.centre, self.prior = x.mean(0), targets.mean(0)
        x, y = x - self.centre, targets - self.prior
        spectrum, axes = np.linalg.eigh(x.T @ x)
        spectrum, x = spectrum.clip(1e-9), x @ axes
        moments, squares, least = x.T @ y, x * x, np.inf
        for penalty in spectrum.mean() * np.logspace(-3, 2, 11, dtype=np.float32):
            shrink = 1 / (spectrum + penalty)
            leverage = squares @ shrink + 1 / len(x)  # how far a row pulls the fit to itself
            errors = (y - x @ (shrink[:, None] * moments)) / (1 - leverage).clip(1e-4)[:, None]
            if (error := np.square(errors).sum()) < least:
                least, left_out, weights = error, targets - errors, shrink[:, None] * moments
        self.weights = axes @ weights
        return left_out

    def predict(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) @ self.weights + self.prior


class Panel:
    """A linear model, a smooth curved one, and a forest. Opinions are [model, sample, class]."""

    def __init__(self, categorical: np.ndarray, seed: int) -> None:
        self.categorical, self.seed = categorical, seed
        self.linear, self.curved = Ridge(), Ridge()
        self.forest: ExtraTreesClassifier | None = None
        self.pca: PCA | None = None

    def fit(self, x: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Returns the opinions of these rows, each formed without the row's own label."""
        classes = codes.max() + 1
        targets = np.eye(classes, dtype=np.float32)[codes]
        opinions = [self._grow(x, codes)] if classes <= MAX_FOREST_CLASSES else []
        # Distances count most along the columns that the forest found useful.
        importance = self.forest.feature_importances_ if self.forest else np.zeros(x.shape[1])
        self.stretch = np.sqrt(importance * x.shape[1] + 0.01).astype(np.float32)
        self.axes = np.minimum(x[:, self.categorical].max(0) + 1, ONE_HOT).astype(int)
        if (points := self._place(x)).shape[1] > MAX_WIDTH:
            self.pca = PCA(min(MAX_WIDTH // 2, len(x)), random_state=self.seed).fit(points)
            points = self._place(x)
        self._pick_landmarks(points, count=int(np.clip(100 * classes, 400, 1500)))
        opinions += [self.linear.fit(points, targets), self.curved.fit(self._bend(points), targets)]
        return np.stack(opinions, dtype=np.float32)

    def predict(self, x: np.ndarray) -> np.ndarray:
        points = self._place(x)
        opinions = [self.forest.predict_proba(x)] if self.forest else []
        opinions += [self.linear.predict(points), self.curved.predict(self._bend(points))]
        return np.stack(opinions)

    def _grow(self, x: np.ndarray, codes: np.ndarray) -> np.ndarray:
        rows, columns = x.shape
        forest = ExtraTreesClassifier(
            n_estimators=100, bootstrap=True, oob_score=True, random_state=self.seed,
            max_samples=20_000 if rows > 20_000 else None, min_samples_leaf=2,
            max_features=0.6 if columns < 10 else 0.33 if columns < 100 else "sqrt",
        )  # fmt: skip
        with parallel_config("threading", n_jobs=-1 if rows > 2_000 else 1):
            self.forest = forest.fit(x, codes)
        return vars(forest).pop("oob_decision_function_")

    def _place(self, x: np.ndarray) -> np.ndarray:
        """Rows as points in space, with categories one-hot."""
        parts = [(x.clip(-4, 4) * self.stretch)[:, ~self.categorical]]
        for column, axes in zip(np.flatnonzero(self.categorical), self.axes, strict=True):
            parts.append((x[:, [column]] == np.arange(axes)) * self.stretch[column])
        return self.pca.transform(np.hstack(parts)) if self.pca else np.hstack(parts)

    def _pick_landmarks(self, points: np.ndarray, count: int) -> None:
        """Nyström's method: likeness to a few hundred rows stands in for likeness to them all."""
        chosen = np.random.default_rng(self.seed).permutation(len(points))[:count]
        self.landmarks, self.gamma = points[chosen], 1 / (2 * float(points.var(0).sum()) + 1e-9)
        likeness = rbf_kernel(self.landmarks.astype(float), gamma=self.gamma)
        self.root = cholesky(likeness + 1e-4 * np.eye(len(chosen)), lower=True).astype(np.float32)

    def _bend(self, points: np.ndarray) -> np.ndarray:
        likeness = rbf_kernel(points, self.landmarks.astype(points.dtype), gamma=self.gamma)
        return solve_triangular(self.root, likeness.T, lower=True, overwrite_b=True).T


class Clusters:
    """Where embeddings form a cluster for each class, a sample's neighbours settle its class.

    People mislabel some kinds of picture more than others, which the likelihood takes for overlap.
    Well-parted clusters show that there is little overlap, without asking the labels.
    """

    def __init__(self, x: np.ndarray, guesses: np.ndarray, seed: int) -> None:
        rows = np.random.default_rng(seed).permutation(len(x))[:5_000]  # so that time stays linear
        self.search = NearestNeighbors(n_neighbors=min(11, len(rows))).fit(normalize(x[rows]))
        self.guesses = guesses[rows]
        agreement = np.mean(self._ask(x[rows]) == self.guesses[:, None])
        chance = np.square(np.bincount(self.guesses) / len(rows)).sum()
        kappa = (agreement - chance) / (1 - chance + 1e-9)
        self.strength = 3 * float(np.clip((kappa - 0.8) / 0.1, 0, 1))  # log-odds, if all agree

    def _ask(self, x: np.ndarray) -> np.ndarray:
        nearest = self.search.kneighbors(normalize(x.astype(np.float32)), return_distance=False)
        return self.guesses[nearest[:, 1:]]  # the very nearest may be the row itself

    def sharpen(self, x: np.ndarray, q: np.ndarray) -> np.ndarray:
        q, votes = q.copy(), self._ask(x)
        for vote in votes.T:
            q[np.arange(len(q)), vote] *= np.exp(self.strength / votes.shape[1])
        return q / q.sum(1, keepdims=True)
