import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from torch.testing import assert_close

from skda.deep import losses

seeds, sizes = st.integers(0, 1000), st.integers(2, 9)


def normal(seed, *shape):
    return torch.tensor(np.random.default_rng(seed).standard_normal(shape), requires_grad=True)


def five_gaussians(Z):
    squared = (Z[:, None] - Z).square().sum(2)
    mean = squared.sum() / (len(Z) * (len(Z) - 1))
    return sum(torch.exp(-squared / (factor * mean)) for factor in (0.25, 0.5, 1, 2, 4))


def textbook_lmmd(source, target, labels, probabilities):
    K, n = five_gaussians(torch.cat([source, target])), len(source)
    shared = set(labels.tolist()) & set(probabilities.argmax(1).tolist())
    total = 0 * K.sum()
    for c in shared:
        s, t = (w / w.sum() for w in ((labels == c).double(), probabilities[:, int(c)].detach()))
        total += (s @ K[:n, :n] @ s + t @ K[n:, n:] @ t - 2 * s @ K[:n, n:] @ t) / len(shared)
    return total


def assert_same_value_and_gradient(found, expected, inputs):
    assert_close(found, expected)
    assert_close(torch.autograd.grad(3 * found, inputs), torch.autograd.grad(3 * expected, inputs))


@given(seeds, sizes, sizes)
def test_lmmd(seed, ns, nt):
    source, target = normal(seed, ns, 4), normal(seed + 1, nt, 4)
    labels = torch.tensor(np.random.default_rng(seed).integers(0, 4, ns))
    arguments = source, target, labels, normal(seed + 2, nt, 4).softmax(1)
    assert_same_value_and_gradient(
        losses.lmmd_loss(*arguments), textbook_lmmd(*arguments), [source, target]
    )


@given(seeds, sizes, sizes)
def test_mmd_and_coral(seed, ns, nt):
    source, target = normal(seed, ns, 4), normal(seed + 1, nt, 4)
    expected = textbook_lmmd(source, target, torch.zeros(ns), torch.ones(nt, 1).double())
    assert_same_value_and_gradient(losses.mmd_loss(source, target), expected, [source, target])
    expected = (source.T.cov() - target.T.cov()).square().sum() / 64
    assert_same_value_and_gradient(losses.coral_loss(source, target), expected, [source, target])


def test_lmmd_is_zero_with_no_shared_class_or_no_spread():
    Z, labels, second = normal(0, 4, 3), torch.zeros(4).long(), torch.eye(2)[[1] * 4]
    for loss in (
        losses.lmmd_loss(Z, Z + 1, labels, second),
        losses.lmmd_loss(0 * Z, 0 * Z, labels + 1, second),
    ):
        assert loss.item() == pytest.approx(0, abs=1e-12)
        assert torch.autograd.grad(loss, Z)[0].isfinite().all()


def test_losses_stay_float32_under_autocast():
    Z, labels = normal(0, 8, 3).bfloat16(), torch.arange(8) % 3

    def both():
        lmmd = losses.lmmd_loss(Z[:4], Z[4:], labels[:4], Z[4:].float().softmax(1))
        return lmmd, losses.dtn_loss(Z, Z, labels, 4)

    with torch.autocast("cpu"):
        found = both()
    assert {loss.dtype for loss in found} == {torch.float32}
    assert_close(found, both())


@given(seeds, sizes, sizes)
def test_dtn_loss_and_its_closed_form_gradients(seed, ns, nt):
    h, logits = normal(seed, ns + nt, 5), normal(seed + 1, ns + nt, 3)
    rng = np.random.default_rng(seed)
    y = np.r_[rng.integers(0, 3, ns), rng.integers(-1, 3, nt)]
    loss = losses.dtn_loss(h, logits, torch.tensor(y), ns, lam=3, mu=7)
    loss.backward()

    H, P = h.detach().numpy(), logits.detach().softmax(1).numpy()
    e = np.r_[np.full(ns, 1 / ns), np.full(nt, -1 / nt)]
    likelihood = -sum(np.log(P[i, c]) for i, c in enumerate(y) if c >= 0)
    expected = likelihood + 3 * np.sum((e @ H) ** 2) + 7 * np.sum((e @ P) ** 2)
    assert loss.item() == pytest.approx(expected)
    np.testing.assert_allclose(h.grad, 3 * 2 * np.outer(e, e @ H), atol=1e-12)
    by_p = 7 * 2 * np.outer(e, e @ P)
    through_softmax = P * (by_p - np.sum(by_p * P, axis=1, keepdims=True))
    by_logits = (y >= 0)[:, None] * (P - np.eye(3)[y]) + through_softmax
    np.testing.assert_allclose(logits.grad, by_logits, atol=1e-12)


@given(seeds, sizes, sizes)
def test_jmmd(seed, ns, nt):
    source, target = ([normal(seed + k + n, n, 3 + k) for k in range(2)] for n in (ns, nt + 9))
    first, second = (
        five_gaussians(torch.cat(pair)) / 5 for pair in zip(source, target, strict=True)
    )
    signs = torch.tensor([1 / ns] * ns + [-1 / (nt + 9)] * (nt + 9), dtype=torch.float64)
    assert_same_value_and_gradient(
        losses.jmmd_loss(source, target), signs @ (first * second) @ signs, source + target
    )


@given(seeds, sizes)
def test_jdot_is_the_cheapest_assignment(seed, n):
    source, target, logits = (normal(seed + k, n, 4) for k in range(3))
    labels, squares = torch.arange(n) % 4, (source[:, None] - target).square().sum(2)
    cost = 2 * squares / squares.mean() - logits.log_softmax(1)[:, labels].T
    assert_same_value_and_gradient(
        losses.jdot_loss(source, target, labels, logits, alpha=2),
        cost[linear_sum_assignment(cost.detach())].mean(),
        [source, target, logits],
    )
