"""small-vote+ for rows of features: weigh each label against opinions formed without it.

The model is  p(given | x) = sum over k of  q_k(x) T[k, given].  Classes that overlap disagree with
q only near their border, while noise strikes just as often far from it. Fitting q's sharpness and T
together, by the likelihood of the given labels, tells the two apart.
"""

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import softmax

from svlib.audit.opinions import Clusters, Panel
from svlib.methods.noise_model import count_transitions, fit_noise, posterior, sharpen

FIT_ROWS, FIT_CELLS = 100_000, 25_000_000  # larger data is judged by a fit to a random part
CLEAN_PRIOR = 6.0  # as if this many more labels were known to be right
WEIGHT_DECAY, BIAS_DECAY = 0.02, 10.0
EMBEDDING_WIDTH = 128  # this many columns, all numbers, are taken for a network's features


class Judge:
    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self.clusters: Clusters | None = None

    def fit(self, x: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Returns the belief in each true class. A code of -1 is a row with no label."""
        rows, belief = self._sample(codes), np.empty((len(x), codes.max() + 1), np.float32)
        self.panel = Panel(np.zeros(x.shape[1], bool), self.seed)
        self.embeddings = x.shape[1] >= EMBEDDING_WIDTH
        opinions = self.panel.fit(x[rows], codes[rows])
        self.weights, self.bias, transition = fit_blend(opinions, codes[rows])
        q = blend(opinions, self.weights, self.bias)
        if self.embeddings and (clusters := Clusters(x[rows], q.argmax(1), self.seed)).strength:
            self.clusters, q = clusters, clusters.sharpen(x[rows], q)
            transition = recount(q, codes[rows], transition)
        belief[rows] = q
        for part in chunks(np.setdiff1d(np.arange(len(x)), rows)):
            belief[part] = self.predict(x[part])
        for part in chunks(np.flatnonzero(codes >= 0)):
            belief[part] = posterior(*map(torch.tensor, (belief[part], codes[part], transition)))
        return belief

    def predict(self, x: np.ndarray) -> np.ndarray:
        """q: the probability of each true class, for rows that the fit has not seen."""
        opinions = (self.panel.predict(part) for part in chunks(x))
        q = np.concatenate([blend(part, self.weights, self.bias) for part in opinions])
        return self.clusters.sharpen(x, q) if self.clusters else q

    def _sample(self, codes: np.ndarray) -> np.ndarray:
        rows = np.random.default_rng(self.seed).permutation(np.flatnonzero(codes >= 0))
        one_of_each = rows[np.unique(codes[rows], return_index=True)[1]]
        return np.union1d(one_of_each, rows[: min(FIT_ROWS, FIT_CELLS // len(one_of_each))])


def judge_probabilities(probabilities: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The belief in each true class, given a model's held-out probabilities."""
    known, log_q = codes >= 0, torch.tensor(probabilities + 1e-6).double().log()
    labels = torch.tensor(codes[known])
    sharpness, transition = fit_noise(log_q[known], labels)
    q = sharpen(log_q, sharpness)
    q[known] = posterior(q[known], labels, transition)
    return q.numpy()


def chunks(values: np.ndarray, size: int = 10_000) -> list[np.ndarray]:
    return [values[start : start + size] for start in range(0, len(values), size)]


def blend(opinions: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    logits = np.tensordot(weights.astype(opinions.dtype), opinions, 1) + bias.astype(opinions.dtype)
    return softmax(logits, 1) + 1e-20  # no class is quite impossible


def recount(q: np.ndarray, codes: np.ndarray, transition: np.ndarray) -> np.ndarray:
    """T again, by a few steps of EM, after q has changed."""
    opinion, labels, matrix = torch.tensor(q), torch.tensor(codes), torch.tensor(transition)
    for _ in range(5):
        matrix = count_transitions(posterior(opinion, labels, matrix), labels)
    return matrix.numpy()


def fit_blend(opinions: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights and bias of q, and T[true, given], under which the labels are likeliest."""
    models, rows, classes = opinions.shape
    by_label = sparse.csr_array((np.ones(rows, np.float32), (codes, np.arange(rows))))
    share, eye = np.bincount(codes) / rows, np.eye(classes)
    # Until the data shows otherwise, few mistakes land in a class that few rows are given.
    usual = np.log(share / (1 - share[:, None]))
    known = eye * CLEAN_PRIOR / classes
    sizes = [models, classes, 1, classes**2]
    spread = np.clip(np.log(classes) / 3, 0.5, 1)  # of T's cells around the rate, in log-odds
    decay = np.repeat([WEIGHT_DECAY, BIAS_DECAY, 0, spread**-2], sizes)

    def unpack(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights, bias, rate, cells = np.split(theta, np.cumsum(sizes[:-1]))
        return weights, bias, softmax((1 - eye) * (usual + rate + cells.reshape(eye.shape)), 1)

    def loss_and_gradient(theta: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias, transition = unpack(theta)
        q = blend(opinions, weights, bias)
        joint = q * transition.T.astype(q.dtype)[codes]
        likelihood = joint.sum(1, keepdims=True)
        belief = joint / likelihood
        counts = (by_label @ belief).T + known
        d_logits = q - belief
        d_cells = (1 - eye) * (counts.sum(1, keepdims=True) * transition - counts)
        gradient = np.r_[np.tensordot(opinions, d_logits), d_logits.sum(0), d_cells.sum()]
        loss = -np.log(likelihood).sum(dtype=float) - (known * np.log(transition)).sum()
        return loss + decay @ theta**2 / 2, np.r_[gradient, d_cells.ravel()] + decay * theta

    # Start sharp and noisy: from a blunt q, "no noise at all" is a trap.
    start = np.repeat([20 / models, 0, -1.5, 0], sizes)
    bounds = np.repeat([[0, np.inf], [-20, 20], [-15, 2], [-15, 15]], sizes, axis=0)
    options = {"maxiter": 100, "ftol": 1e-7}
    fit = minimize(loss_and_gradient, start, jac=True, bounds=bounds, options=options)
    return unpack(fit.x)
