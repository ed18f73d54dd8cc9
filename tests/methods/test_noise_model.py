"""The blend, on labels drawn from its own model."""

import pytest
import torch

from svlib.audit.judge import fit_blend


@pytest.mark.parametrize(
    "transition",
    [
        [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        [[0.7, 0.15, 0.15], [0.15, 0.7, 0.15], [0.15, 0.15, 0.7]],
        [[0.7, 0.3, 0], [0, 1, 0], [0, 0, 1]],
    ],
)
def test_the_blend_recovers_the_transition_and_ignores_a_useless_opinion(transition):
    generator, transition = torch.Generator().manual_seed(0), torch.tensor(transition).float()
    opinions = torch.randn(2, 5000, 3, generator=generator)
    true = (6 * opinions[0]).softmax(1).multinomial(1, generator=generator)[:, 0]
    labels = transition[true].multinomial(1, generator=generator)[:, 0]
    blend, _, skill = fit_blend(opinions.numpy(), labels)
    assert (blend.transition() - transition).abs().max() < 0.04
    useful, useless = blend.log_sharpness.exp().tolist()
    assert useful == pytest.approx(6, rel=0.25) and useless < 0.3 and skill == 1
