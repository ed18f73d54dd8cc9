"""Weigh each label against opinions formed without it. docs/audit-method.md gives the reasons."""

import warnings

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize
from sklearn.neighbors import NearestNeighbors
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from svlib.audit.opinions import Panel, Poll, Spans
from svlib.methods.noise_model import (
    USUAL_RATE,
    Blend,
    blind_loss,
    count_transitions,
    posterior,
    sharpen,
)

FIT_ROWS, FIT_CELLS = 100_000, 16_000_000  # larger data is judged by a fit to a random part
FEWEST = 3  # in a smaller class, a sample has too few classmates to be compared with


class Judge:
    """For a matrix of standard scores and one-hot columns. A code of -1 is a row with no label."""

    def __init__(self, seed: int = 0) -> None:
        self.seed, self.panel = seed, Panel()

    def fit(self, x: np.ndarray, codes: np.ndarray, spans: Spans = None) -> np.ndarray:
        """Returns the belief in each true class."""
        original = originals(x, codes)
        rows = sample(np.where(original == np.arange(len(x)), codes, -1), self.seed)
        fitted, labels = x[rows], torch.tensor(codes[rows])
        opinions = self.panel.fit(fitted, codes[rows], self.seed, spans)
        self.blend, q, skill = fit_blend(opinions, labels)
        transition = self.blend.transition()
        # People err more on some kinds of sample, which the likelihood takes for overlap. A few
        # columns may well overlap, but an embedding holds all that the labeller saw.
        low, middle, high = np.percentile(fitted[:2000], [25, 50, 75], axis=0)
        measures = np.sum((low < middle) & (middle < high))
        overlap = min(10 * (1 - q.amax(1).mean().item()), 1)  # a sure q can hide few mistakes
        self.weight = 1.5 * skill * overlap * float(np.clip((measures - 32) / 96, 0, 1))
        if self.weight:
            self.poll = Poll(fitted, posterior(q, labels, transition).numpy(), 10, self.seed)
            q = sway(q, self.poll.ask(fitted), self.blend.share, self.weight)
            transition = recount(q, labels, transition, self.weight)
        belief = np.empty((len(x), q.shape[1]), np.float32)
        belief[rows] = q.numpy()
        for part in chunks(np.setdiff1d(original, rows)):
            belief[part] = self.predict(x[part])
        return spare_rare(believe(belief[original], codes, transition, skill), codes, x)

    def predict(self, x: np.ndarray) -> np.ndarray:
        """q: the probability of each true class, for rows that the fit has not seen."""
        q = torch.cat([self.blend(torch.tensor(self.panel.predict(part))) for part in chunks(x)])
        if self.weight:
            q = sway(q, self.poll.ask(x), self.blend.share, self.weight)
        return q.numpy()


def judge_probabilities(probabilities: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The belief in each true class, given a model's held-out probabilities."""
    used, rows = np.unique(codes[codes >= 0]), sample(codes, 0)
    p, places = probabilities[:, used].astype(np.float32), np.searchsorted(used, codes)
    opinions, labels = np.stack([p, np.log(p + 1e-3) / 5]), torch.tensor(places[rows])
    blend, q, skill = fit_blend(opinions[:, rows], labels)
    # With no neighbours to ask, a q that is mostly sure seconds itself.
    weight = 1.1 * skill * float(np.clip((q.amax(1).mean().item() - 0.4) / 0.25, 0, 1))
    q = sway(q := blend(torch.tensor(opinions)), q.numpy(), blend.share, weight)
    transition = recount(q[rows], labels, blend.transition(), weight)
    belief = np.zeros_like(probabilities)
    belief[:, used] = believe(q.numpy(), np.where(codes < 0, -1, places), transition, skill)
    return spare_rare(belief, codes)


@torch.inference_mode(False)  # which also turns gradients on
def fit_blend(opinions: np.ndarray, labels: Tensor) -> tuple[Blend, Tensor, float]:
    """The likeliest blend, its q, and its skill: 0 if no better than chance, 1 if far better."""
    blend, held_out, labels = Blend(len(opinions), labels), torch.tensor(opinions), labels.clone()

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        vector_to_parameters(torch.tensor(values).float(), blend.parameters())
        loss = blend.loss(held_out, labels, overlap)
        gradient = parameters_to_vector(torch.autograd.grad(loss, list(blend.parameters())))
        return loss.item(), gradient.double().numpy()

    best, overlap = parameters_to_vector(blend.parameters()).detach().numpy(), 0.0
    bounds, options = [(-12, 12)] * len(best), {"maxiter": 100, "ftol": 1e-7}
    for _ in range(2):  # the first fit shows how much the classes overlap
        best = minimize(loss_and_gradient, best, jac=True, bounds=bounds, options=options).x
        vector_to_parameters(torch.tensor(best).float(), blend.parameters())
        overlap = 1 - blend(held_out).amax(1).mean().item()
    q, chance = blend.requires_grad_(False)(held_out), len(labels) * blind_loss(labels)
    gain = chance + (q * blend.transition().T[labels]).sum(1).log().sum().item()
    if gain > min(7, chance / 4):  # more than luck gives
        return blend, q, min(gain / chance / 0.15, 1)
    problem = "The labels are predicted no better than by chance, so none can be judged."
    warnings.warn(f"{problem} Add features that tell the classes apart, or samples.", stacklevel=2)
    return blend, q, 0


def sway(q: Tensor, opinion: np.ndarray, share: Tensor, weight: float) -> Tensor:
    """q, moved towards the classes that a second opinion rates above their share."""
    return sharpen(q.log() + weight * (torch.tensor(opinion) / share + 0.3).log(), 1)


def recount(q: Tensor, labels: Tensor, transition: Tensor, weight: float) -> Tensor:
    for _ in range(2):  # more steps of EM add false alarms, and no finds
        counted = count_transitions(posterior(q, labels, transition), labels)
        transition = transition.lerp(counted, min(weight, 1) ** 2)
    return transition


def believe(q: np.ndarray, codes: np.ndarray, transition: Tensor, skill: float) -> np.ndarray:
    """Turn q into the belief, in place. With no skill, a label is doubted only as any label is."""
    for part in chunks(np.flatnonzero(codes >= 0)):
        opinion, labels = torch.tensor(q[part]), torch.tensor(codes[part])
        usual = torch.eye(len(transition))[labels].lerp(opinion, USUAL_RATE)
        q[part] = (posterior(opinion, labels, transition) if skill else usual).numpy()
    return q


def spare_rare(belief: np.ndarray, codes: np.ndarray, x: np.ndarray | None = None) -> np.ndarray:
    """A class of one or two is trusted, unless it is a stray that lies amid the other rows."""
    tiny = np.bincount(codes + 1, minlength=belief.shape[1] + 1)[1:] < FEWEST
    rows = np.flatnonzero(tiny[codes] & (codes >= 0))
    others = belief[rows] * ~tiny + 1e-30 * (np.arange(len(tiny)) != codes[rows, None])
    others, doubt = others / others.sum(1, keepdims=True), np.full(len(rows), 0.1)
    if x is not None and 0 < len(rows) <= np.sum(codes >= 0) / 50:  # else, rare classes are usual
        common = x[sample(np.where(tiny[codes], -1, codes), 0)[:5000]].clip(-4, 4)
        search = NearestNeighbors(n_neighbors=3).fit(common)
        usual = np.quantile(search.kneighbors()[0].mean(1), 0.9)
        amid = search.kneighbors(x[rows].clip(-4, 4))[0].mean(1) <= usual
        doubt[amid] = 0.9 * others.max(1)[amid]
    belief[rows] = others * doubt[:, None]
    belief[rows, codes[rows]] = 1 - doubt
    return belief


def originals(x: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each row, the first row that it is a copy of. A copy would vouch for its own label."""
    keys = pd.util.hash_pandas_object(pd.DataFrame(x, copy=False), index=False).to_numpy()
    _, first, group, sizes = np.unique(keys, True, True, True)
    split = np.bincount(group, codes != codes[first][group]) > 0
    # Rows that are alike by chance were labelled one by one, and so often disagree.
    copied = split.sum() < np.sum(sizes > 1) / 4 and len(first) >= 10 * (codes.max() + 1)
    return np.where(copied & ~split[group], first[group], np.arange(len(x)))


def sample(codes: np.ndarray, seed: int) -> np.ndarray:
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(codes >= 0))
    one_of_each = rows[np.unique(codes[rows], return_index=True)[1]]
    return pd.unique(np.r_[one_of_each, rows[: min(FIT_ROWS, FIT_CELLS // len(one_of_each))]])


def chunks(values: np.ndarray, size: int = 10_000) -> list[np.ndarray]:
    return [values[start : start + size] for start in range(0, len(values), size)]
