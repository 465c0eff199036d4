import pytest
import torch
from torch.testing import assert_close

from skda.deep import Batch, Outputs, Problem
from skda.deep.objectives._adversarial import CDANObjective, DANNObjective

generator = torch.Generator().manual_seed(0)


@pytest.mark.parametrize("conditional", [False, True])
def test_features_climb_the_loss_that_the_discriminator_descends(conditional):
    features = torch.randn(7, 4, generator=generator, requires_grad=True)
    logits, objective = (
        torch.randn(7, 3, generator=generator),
        (DANNObjective, CDANObjective)[conditional](1),
    )
    objective.setup(Problem(4, [4], 3, 3, 4, 0, generator))
    found = objective.distance(Outputs(features, [features], logits), Batch(*[None] * 4, 3, 3, 0))[
        0
    ]

    outer = torch.stack(
        [torch.kron(p, h) for p, h in zip(logits.softmax(1), features, strict=True)]
    )
    p = objective.discriminator(outer if conditional else features).sigmoid()
    expected = -torch.cat([1 - p[:3], p[3:]]).log().mean()
    inputs = [features, objective.discriminator[0].weight]
    ours, plain = torch.autograd.grad(found, inputs), torch.autograd.grad(expected, inputs)
    assert_close(found, expected)
    assert_close(ours, (-plain[0], plain[1]))


def test_the_sketch_keeps_the_outer_products_inner_products():
    features, logits = 1 + torch.rand(6, 500, generator=generator), torch.zeros(6, 10)
    objective = CDANObjective(1)
    objective.setup(Problem(500, [500], 10, 3, 3, 0, generator))
    sketch = objective.evidence(features, logits)
    assert_close(sketch @ sketch.T, features @ features.T / 10, rtol=0.3, atol=0)
