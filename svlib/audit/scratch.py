"""Judge small images with a network trained from scratch: small-vote+, and a second opinion."""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from svlib.audit.judge import spare_rare
from svlib.audit.opinions import Poll
from svlib.data.dataset import Data
from svlib.methods.noise_model import fit_noise, head_start, posterior, sharpen
from svlib.methods.plus import SmallVotePlus
from svlib.trainer import train

FEW_IMAGES = 5_000  # fast-cnn would memorise the labels of fewer, but for strong augmentation


def recipe(data: Data) -> dict[str, Any]:
    """A ranking needs less training than a classifier does, but a small set needs enough steps."""
    count, height, width, colours = data.x_train.shape
    epochs, shift = int(np.clip(36_000 / count, 9, 60)), min(height, width) // 14
    if colours < 3:  # digits and the like, which the small network learns as well, and sooner
        return {"epochs": epochs, "shift": shift}
    distort = count < FEW_IMAGES
    return {
        "preset": "laptop",
        "model": "fast-cnn-narrow",
        "epochs": epochs,
        "batch_size": np.clip(count // 40, 32, 500),
        "shift": 2 * shift if distort else shift,
        "distort": distort,
    }


def judge_images(
    images: np.ndarray, labels: np.ndarray, num_classes: int, seed: int = 0, progress: bool = True
) -> np.ndarray:
    """The belief in each true class, for uint8 images. A label of -1 means that there is none."""
    known, names = labels >= 0, tuple(map(str, range(num_classes)))
    data = Data(images if known.all() else images[known], labels[known], class_names=names)
    run = train(data, seed=seed, progress=progress, **recipe(data))

    features: list[Tensor] = []
    last_layer = list(run.model.children())[-1]
    last_layer.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0].float().cpu()))
    log_q = run.predict(images).double().log_softmax(1)  # doubts may be tiny, yet must be ranked
    rows, given = torch.tensor(known), torch.tensor(data.y_train)
    sharpness = cast(SmallVotePlus, run.selector).sharpness
    # From the network alone: with many classes, the neighbours' mistakes would pass for noise.
    transition = fit_noise(log_q[rows], given)

    def believe(log_q: Tensor) -> np.ndarray:
        q = sharpen(log_q, sharpness)
        q[rows] = posterior(q[rows] * head_start(q[rows], given), given, transition)
        return q.numpy()

    # The network has seen each sample's label. Its neighbours' beliefs have not.
    x = torch.cat(features).numpy()
    x -= x.mean(0)
    neighbours = torch.tensor(Poll(x, believe(log_q), 20, seed).ask(x))
    return spare_rare(believe(log_q + (neighbours + 0.01).log()), labels)
