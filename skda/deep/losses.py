"""The adaptation losses, as plain torch functions for use in any training loop.

Each takes batches with one row a sample, and computes in float32 or better even under autocast.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from .._core.extras import require

__all__ = [
    "coral_loss",
    "dtn_loss",
    "jdot_loss",
    "jmmd_loss",
    "lmmd_loss",
    "mean_discrepancy",
    "mmd_loss",
    "reverse_gradient",
]


def _rows(X: Tensor) -> Tensor:
    return X.flatten(1).to(torch.promote_types(X.dtype, torch.float32))


def mean_discrepancy(source: Tensor, target: Tensor) -> Tensor:
    """Return the squared distance between the mean rows: the MMD of a linear kernel.

    Examples
    --------
    >>> mean_discrepancy(torch.zeros(5, 2), torch.ones(3, 2))
    tensor(2.)
    """
    gap = _rows(source).mean(0) - _rows(target).mean(0)
    return gap.square().sum()


def _dtn_terms(
    features: Tensor, logits: Tensor, labels: Tensor, n_source: int
) -> tuple[Tensor, Tensor, Tensor]:
    sizes = [n_source, len(labels) - n_source]
    log_p = _rows(logits).log_softmax(1)
    return (
        F.nll_loss(log_p, labels, ignore_index=-1, reduction="sum"),
        mean_discrepancy(*features.split(sizes)),
        mean_discrepancy(*log_p.exp().split(sizes)),
    )


def dtn_loss(
    features: Tensor,
    logits: Tensor,
    labels: Tensor,
    n_source: int,
    *,
    lam: float = 10.0,
    mu: float = 10.0,
) -> Tensor:
    """Return the objective of the Deep Transfer Network on a batch whose source rows come first.

    ``sum_i -log p_i[y_i] + lam |mean h_s - mean h_t|^2 + mu |mean p_s - mean p_t|^2``. The
    likelihood is a sum, not a mean, and ``lam`` and ``mu`` are on that scale.

    Parameters
    ----------
    features : Tensor of shape (n_rows, n_features)
        The last hidden layer ``h``.
    logits : Tensor of shape (n_rows, n_classes)
    labels : long Tensor of shape (n_rows,)
        Labels and pseudo-labels. A row marked -1 enters the two mean terms only.
    n_source : int
        The number of source rows.
    lam, mu : float, default=10.0
    """
    likelihood, marginal, conditional = _dtn_terms(features, logits, labels, n_source)
    return likelihood + lam * marginal + mu * conditional


class _GaussianForm(torch.autograd.Function):
    """``trace(V' K V)``, with ``K`` the sum of five Gaussians of the rows of ``Z``.

    The gradient is written out, which takes one matrix product where autograd takes two, and
    no graph of the n x n intermediates.
    """

    @staticmethod
    def forward(ctx: Any, Z: Tensor, V: Tensor, follows: bool) -> Tensor:
        n = len(Z)
        # Any centre gives the same distances. One near the mean keeps them from cancelling.
        Z = Z - Z.mean(0)
        products = (Z @ Z.T).to(V.dtype)
        norms = products.diagonal()
        # Four times the mean squared distance between distinct rows.
        widest = (8 / (n - 1) * norms.sum()).clamp_min(1e-12)
        exponent = (norms + norms[:, None]).sub_(products, alpha=2).div_(-widest).clamp_(max=0)
        gaussian = exponent.exp()
        # Squaring a Gaussian halves its bandwidth, and doubles the rate in its derivative.
        K = torch.addcmul(gaussian, gaussian, gaussian)
        slope = torch.addcmul(gaussian, gaussian, gaussian, value=2)
        gaussian.mul_(gaussian)
        for rate in (4, 8, 16):
            K += gaussian.mul_(gaussian)
            slope.add_(gaussian, alpha=rate)
        pairs = V @ V.T
        row_sums = slope.mul_(pairs).sum(1)
        # The bandwidths follow the batch, so scaling all rows changes nothing. That takes out
        # the part of the gradient along Z, which would otherwise shrink the features to a point.
        if follows:
            row_sums.add_(exponent.view(-1) @ slope.view(-1), alpha=4 / (n - 1))
        slope.diagonal().sub_(row_sums)
        ctx.save_for_backward(Z, slope, widest)
        return K.view(-1) @ pairs.view(-1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        Z, slope, widest = ctx.saved_tensors
        return (slope * (4 * upstream[0] / widest)).to(Z.dtype) @ Z, None, None


def _gaussian_form(Z: Tensor, V: Tensor, follows: bool = True) -> Tensor:
    """Return the sum of ``v' K v`` over the columns ``v`` of ``V``, for the Gaussian kernels ``K``
    of the rows ``Z``.

    The two large products have the type of ``Z``; the kernel has float32 or better.

    Unless the gradient ``follows`` the bandwidths, they count as constants.
    """
    with torch.autocast(Z.device.type, enabled=False):
        weights = V.to(torch.promote_types(Z.dtype, torch.float32))
        return _GaussianForm.apply(Z.flatten(1), weights, follows)


def _class_weights(labels: Tensor, probabilities: Tensor) -> Tensor:
    """Return the ``V`` of LMMD, with the average over the classes in both domains folded in."""
    target = _rows(probabilities.detach())
    # Late in a fit, products of the smallest would be denormal, which is slow on many CPUs.
    target = F.threshold(target, 1e-12, 0.0)
    n_source = len(labels)
    classes = torch.cat([labels, target.argmax(1)])
    V = target.new_zeros(len(classes), target.shape[1]).scatter_(1, classes[:, None], 1.0)
    source_counts = V[:n_source].sum(0)
    shared = (source_counts * V[n_source:].sum(0)).sign_()
    shared *= shared.sum().clamp_min_(1).rsqrt_()
    V[:n_source] *= shared / source_counts.clamp_min_(1)
    V[n_source:] = target * (shared / target.sum(0).clamp_min_(1e-12)).neg_()
    return V


def lmmd_loss(source: Tensor, target: Tensor, labels: Tensor, probabilities: Tensor) -> Tensor:
    """Return the local maximum mean discrepancy of DSAN: the squared MMD within each class,
    averaged.

    The kernel is a sum of five Gaussians whose bandwidths are 1/4, 1/2, 1, 2 and 4 times the
    batch's mean squared distance. The average runs over the classes that are both in ``labels``
    and some target row's most probable class; with none, the loss is zero. Unlike in the
    authors' code, the gradient passes through the bandwidths, so it cannot collapse the features.

    Parameters
    ----------
    source : Tensor of shape (n_source, ...)
    target : Tensor of shape (n_target, ...)
    labels : long Tensor of shape (n_source,)
    probabilities : Tensor of shape (n_target, n_classes)
        The target's class probabilities. No gradient flows to them.
    """
    return _gaussian_form(_rows(torch.cat([source, target])), _class_weights(labels, probabilities))


def mmd_loss(source: Tensor, target: Tensor) -> Tensor:
    """Return the squared multi-kernel MMD of DAN: ``lmmd_loss`` with a single class."""
    weights = [
        torch.full((len(X), 1), sign / len(X), dtype=_rows(X[:0]).dtype, device=X.device)
        for sign, X in ((1, source), (-1, target))
    ]
    return _gaussian_form(_rows(torch.cat([source, target])), torch.cat(weights))


def _squared_distances(A: Tensor, B: Tensor) -> Tensor:
    center = A.detach().mean(0)
    A = A - center
    B = B - center
    return (A.square().sum(1)[:, None] + B.square().sum(1) - 2 * A @ B.T).clamp_min(0)


def jmmd_loss(source: Sequence[Tensor], target: Sequence[Tensor]) -> Tensor:
    """Return the squared joint MMD of JAN (Long et al. 2017, equation 9).

    The kernel of two rows is the product of a kernel on each layer. Each of those is the mean of
    the five Gaussians of ``lmmd_loss``. The result is the mean of that kernel within the source,
    plus that within the target, less twice that between them.

    Parameters
    ----------
    source, target : sequence of Tensor
        For each layer, its outputs for the source's and for the target's rows.
    """
    n = len(source[0])
    m = len(target[0])
    with torch.autocast(source[0].device.type, enabled=False):
        kernels = []
        for pair in zip(source, target, strict=True):
            squares = _squared_distances(Z := _rows(torch.cat(pair)), Z)
            gaussian = (
                squares / (-4 * squares.sum() / (n + m) / (n + m - 1)).clamp(max=-1e-12)
            ).exp()
            powers = [gaussian]
            for _ in range(4):
                powers.append(powers[-1].square())
            kernels.append(torch.stack(powers).mean(0))
        K = kernels[0]
        for kernel in kernels[1:]:
            K = K * kernel
        return K[:n, :n].mean() + K[n:, n:].mean() - 2 * K[:n, n:].mean()


def jdot_loss(
    source: Tensor, target: Tensor, labels: Tensor, logits: Tensor, alpha: float = 3.0
) -> Tensor:
    """Return the optimal transport cost of DeepJDOT (Damodaran et al. 2018, equation 5).

    The cost of matching source row ``i`` with target row ``j`` is ``alpha d_ij / mean(d)``, for the
    features' squared distances ``d``, plus the cross-entropy of ``j`` for the label of ``i``. POT
    finds the plan on the CPU, and no gradient flows through that. The paper leaves ``d`` unscaled.

    Parameters
    ----------
    source : Tensor of shape (n_source, ...)
    target : Tensor of shape (n_target, ...)
    labels : long Tensor of shape (n_source,)
    logits : Tensor of shape (n_target, n_classes)
    alpha : float, default=3.0
    """
    with torch.autocast(source.device.type, enabled=False):
        squares = _squared_distances(_rows(source), _rows(target))
        cost = (
            alpha * squares / squares.mean().clamp_min(1e-12)
            - _rows(logits).log_softmax(1).T[labels]
        )
        plan = require("ot", "transport").emd(
            [], [], cost.detach().cpu().double().nan_to_num().numpy()
        )
        return (torch.from_numpy(plan).to(cost.dtype).to(cost.device) * cost).sum()


def _covariance_terms(source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Return ``|Cs - Ct|^2`` and ``|Cs|^2 + |Ct|^2``, each over ``4 d^2``."""
    with torch.autocast(source.device.type, enabled=False):
        halves = [(X - X.mean(0)) / max(1, len(X) - 1) ** 0.5 for X in map(_rows, (source, target))]
        # <Cs, Ct> is the sum of the squared inner products of rows, so no d x d matrix is needed.
        Z = torch.cat(halves)
        n = len(source)
        squares = (Z @ Z.T).square() / (4 * Z.shape[1] ** 2)
        total = squares.sum()
        between = squares[:n, n:].sum()
        return total - 4 * between, total - 2 * between


def coral_loss(source: Tensor, target: Tensor) -> Tensor:
    """Return ``|Cs - Ct|^2 / (4 d^2)`` for the covariances of two batches of ``d`` features."""
    return _covariance_terms(source, target)[0]


def reverse_gradient(X: Tensor) -> Tensor:
    """Return ``X`` unchanged, but flip the sign of the gradient that flows back through it."""
    return 2 * X.detach() - X
