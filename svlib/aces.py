"""The Adaptive Clean data rate Estimation Strategy: Eq. 7, and the threshold of Eq. 8."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

CONVERGED = 1e-6  # scikit-learn's default of 1e-3 stops EM on a plateau: see notebook 03
STARTS = (0.3, 0.5, 0.7, 0.85)  # guesses of the clean share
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

    def likelihood(self, votes: ArrayLike) -> float:
        """The mean log of Eq. 7, which EM climbs."""
        return float(np.logaddexp.reduce(self.log_densities(votes), axis=-1).mean())


def _quantiles(votes: ArrayLike) -> np.ndarray:
    ordered = np.sort(np.asarray(votes))
    count = min(len(ordered), QUANTILES)
    middles = ((np.arange(count) + 0.5) * len(ordered) / count).astype(int)
    return ordered[middles].astype(float)


def split_at(votes: ArrayLike, share: float) -> Mixture:
    """A start for EM: one Gaussian for the smallest `share` of the votes, and one for the rest."""
    points = _quantiles(votes)
    parts = np.split(points, [np.clip(round(share * len(points)), 1, len(points) - 1)])
    means, stds = np.array([[part.mean(), part.std() + 1e-3] for part in parts]).T
    return Mixture(np.array([share, 1 - share]), means, stds)


def run_em(votes: ArrayLike, start: Mixture | None, tolerance: float = CONVERGED) -> Mixture:
    """From `start`, or from k-means, until a step adds less than `tolerance` to the likelihood."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    em = GaussianMixture(
        2, covariance_type="spherical", tol=tolerance, max_iter=1000, random_state=0
    )
    if start:
        em.set_params(weights_init=start.weights, means_init=start.means[:, None])
        em.set_params(precisions_init=start.stds**-2, init_params="random_from_data")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        em.fit(_quantiles(votes)[:, None])
    order = em.means_[:, 0].argsort()
    return Mixture(em.weights_[order], em.means_[order, 0], np.sqrt(em.covariances_[order]))


def fit_mixture(
    votes: ArrayLike, tolerance: float | None = None, start: Mixture | None = None
) -> Mixture:
    """Eq. 7, by EM to convergence: from `start`, or else from the best of several.

    With a `tolerance`, it is the fit that scikit-learn makes unaided, from k-means.
    """
    points = _quantiles(votes)
    if tolerance is not None:
        return run_em(points, None, tolerance)
    starts = [start] if start else [split_at(points, share) for share in STARTS]
    return max((run_em(points, start) for start in starts), key=lambda fit: fit.likelihood(points))


def crossing(mixture: Mixture) -> float:
    """Where the weighted Gaussians cross between their means, or the midpoint if they don't."""
    from scipy.optimize import brentq

    def lead(vote: float) -> float:
        first, second = mixture.log_densities(vote)
        return first - second

    low, high = mixture.means
    return float(brentq(lead, low, high) if lead(low) > 0 > lead(high) else (low + high) / 2)


def all_alike(votes: ArrayLike) -> bool:
    return bool(np.ptp(_quantiles(votes)) < 1e-6)


def threshold(votes: ArrayLike, tolerance: float | None = None) -> float:
    """Eq. 8's alpha. Votes that are all alike give no reason to drop any."""
    return 2.0 if all_alike(votes) else crossing(fit_mixture(votes, tolerance))
