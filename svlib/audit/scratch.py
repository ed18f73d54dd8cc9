"""Judge small images with a network trained from scratch: small-vote+, and a second opinion."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from svlib.data.dataset import Data
from svlib.methods import noise_model
from svlib.trainer import train

NEIGHBOURS = 20
WITNESSES = 10_000  # neighbours are sought among this many samples, so that time stays linear


def judge_images(
    images: np.ndarray, labels: np.ndarray, num_classes: int, seed: int = 0, progress: bool = True
) -> np.ndarray:
    """The belief in each true class, for uint8 images. A label of -1 means that there is none."""
    known = labels >= 0
    data = Data(
        images if known.all() else images[known],
        labels[known],
        class_names=tuple(map(str, range(num_classes))),
    )
    # A ranking needs less training than a classifier does, but a small set needs enough steps.
    epochs = int(np.clip(36_000 / known.sum(), 9, 60))
    shift = min(images.shape[1:3]) // 14
    run = train(data, seed=seed, epochs=epochs, shift=shift, progress=progress)

    features: list[Tensor] = []
    last_layer = list(run.model.children())[-1]
    last_layer.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0].float().cpu()))
    log_q, given = run.predict(images).log_softmax(1), torch.tensor(data.y_train)

    # The network has seen each sample's label. Its neighbours' beliefs have not.
    first = _belief(log_q, given, known)
    return _belief(
        log_q + (_neighbours_belief(torch.cat(features), first) + 0.01).log(), given, known
    ).numpy()


def _belief(log_q: Tensor, given: Tensor, known: np.ndarray) -> Tensor:
    log_q = log_q.double()  # a good dataset's doubts are tiny, and must still be ranked
    sharpness, transition = noise_model.fit_noise(log_q[known], given)
    q = noise_model.sharpen(log_q, sharpness)
    q[known] = noise_model.posterior(
        q[known] * noise_model.head_start(log_q[known], given), given, transition
    )
    return q


def _neighbours_belief(features: Tensor, belief: Tensor) -> Tensor:
    features = F.normalize(features - features.mean(0))
    witnesses = torch.randperm(len(features), generator=torch.Generator().manual_seed(0))[
        :WITNESSES
    ]
    theirs, count, means = features[witnesses].T, min(NEIGHBOURS, len(features) - 1), []
    for rows in torch.arange(len(features)).split(512):
        similarity = (features[rows] @ theirs).masked_fill_(rows[:, None] == witnesses, -2)
        means.append(belief[witnesses[similarity.topk(count).indices]].mean(1))
    return torch.cat(means)
