"""Measuring the columns of a fit's rows, on the device that they lie on."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..._core.domains import Domains
from ..._core.numeric.blocks import column_ranges, pooled_moments, sample_rows, slices
from ..._core.typing import Array, Matrix
from ..._stats.scaling import (
    Standardize,
    channel_rows,
    holds_words,
    scales_of_words,
    with_shared_scales,
)
from ..._stats.tails import Tails, winsorized_moments
from ._blocks import float64_blocks

_MAX_IMAGES_MEASURED = 1000
_ROWS_OF_A_LOOK = 256
#: Thousands of words of size 1 would make a network's first steps too long.
_SIZE_OF_WORDS = 0.3


def count_varying(X: Matrix) -> int:
    """Return the number of columns that are not constant. The first rows settle most of them."""
    if sparse.issparse(X):
        return int(np.count_nonzero(np.ptp(column_ranges([X]), axis=0)))
    constant = np.arange(X.shape[1])
    for rows in slices(X.shape[0], _ROWS_OF_A_LOOK):
        constant = constant[np.all(X[rows, constant] == X[0, constant], axis=0)]
        if not len(constant):
            break
    return X.shape[1] - len(constant)


def _moments(
    X: Matrix | Tensor, tails: Tails, weight: Array, device: torch.device
) -> tuple[Array, Array]:
    """Return the weighted mean and variance of each column, within its bounds."""
    if sparse.issparse(X):
        return winsorized_moments([X], tails, weight)
    low, high = torch.from_numpy(tails.bounds).to(device)
    shares = torch.from_numpy(weight / weight.sum()).to(device)
    first, mean, square = totals = low.new_zeros((3, len(low)))
    for rows, block in float64_blocks(X, device):
        block.clamp_(low, high)
        # Measured from the first row, a constant column has a variance of exactly zero.
        if rows.start == 0:
            first.copy_(block[0])
        mean += shares[rows] @ block.sub_(first)
        square += shares[rows] @ block.square_()
    first, mean, square = totals.cpu().numpy()
    return first + mean, square - mean**2


def fit_scaler(
    data: Domains, parts: Sequence[Matrix | Tensor], device: torch.device
) -> Standardize:
    """Return one pair of bounds, mean and scale for both domains, for each feature or channel.

    ``parts`` are those of ``data``, or their copies on the device.
    """
    if (n_axes := len(data.X.shape)) > 2:
        rng = np.random.default_rng(0)
        samples = [X[sample_rows(X.shape[0], _MAX_IMAGES_MEASURED, rng)] for X in data.parts]
        readings = [channel_rows(X) for X in samples]
        return Standardize.pooling(readings, None, Tails.of(samples)).by_channel(n_axes)

    tails = Tails.of(data.parts)
    weights = [np.ones(X.shape[0]) for X in parts]
    if data.source.weight is not None:
        weights[0] = data.source.weight
    each = [
        (weight.sum(), *_moments(X, tails, weight, device))
        for X, weight in zip(parts, weights, strict=True)
    ]
    mean, variance = pooled_moments(each)
    if holds_words(data.X):
        variance = (scales_of_words(data.parts) / _SIZE_OF_WORDS) ** 2
    elif data.target is None:
        variance = with_shared_scales(variance, data.parts)
    if data.target is not None and data.y.dtype.kind != "f":
        # About any other centre, the source's offset would serve a classifier as a bias, and the
        # target's offset has the opposite sign.
        _, mean, _ = each[0]
    return Standardize.with_moments(mean, variance, tails)
