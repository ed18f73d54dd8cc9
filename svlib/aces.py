"""The Adaptive Clean data rate Estimation Strategy: Eq. 7, and the threshold of Eq. 8."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

TOLERANCE = 1e-3  # scikit-learn's default. It changes what is kept: see notebook 03.
QUANTILES = 1000  # these fix a 1D mixture as well as a million votes do, and far sooner


class Mixture(NamedTuple):
    """Eq. 7's pi, m and gamma, with the component of smaller votes first."""

    weights: np.ndarray
    means: np.ndarray
    stds: np.ndarray

    def log_densities(self, votes: ArrayLike) -> np.ndarray:
        """Each weighted component at each vote, shaped (votes, 2)."""
        z = (np.asarray(votes)[..., None] - self.means) / self.stds
        return np.log(self.weights / (self.stds * np.sqrt(2 * np.pi))) - z**2 / 2


def _quantiles(votes: ArrayLike) -> np.ndarray:
    ordered = np.sort(np.asarray(votes))
    count = min(len(ordered), QUANTILES)
    middles = ((np.arange(count) + 0.5) * len(ordered) / count).astype(int)
    return ordered[middles].astype(float)


def fit_mixture(votes: ArrayLike, tolerance: float = TOLERANCE) -> Mixture:
    """Two Gaussians, by EM from a k-means start."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        em = GaussianMixture(
            2, covariance_type="spherical", tol=tolerance, max_iter=1000, random_state=0
        )
        em.fit(_quantiles(votes)[:, None])
    order = em.means_[:, 0].argsort()
    return Mixture(em.weights_[order], em.means_[order, 0], np.sqrt(em.covariances_[order]))


def crossing(mixture: Mixture) -> float:
    """Where the weighted Gaussians cross between their means, or the midpoint if they don't."""
    from scipy.optimize import brentq

    def lead(vote: float) -> float:
        first, second = mixture.log_densities(vote)
        return first - second

    low, high = mixture.means
    return float(brentq(lead, low, high) if lead(low) > 0 > lead(high) else (low + high) / 2)


def threshold(votes: ArrayLike, tolerance: float = TOLERANCE) -> float:
    """Eq. 8's alpha. Votes that are all alike give no reason to drop any."""
    points = _quantiles(votes)
    return 2.0 if np.ptp(points) < 1e-6 else crossing(fit_mixture(points, tolerance))
