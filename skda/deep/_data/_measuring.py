"""Measuring the columns of a fit's rows, on the device that they lie on."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..._core.domains import Domains
from ..._core.numeric.blocks import column_ranges, pooled_moments, sample_rows, slices
from ..._core.typing import Array, Matrix
from ..._stats.robust import clipped_moments, robust_bounds
from ..._stats.scaling import Standardize, channel_rows, with_shared_scales
from ._blocks import float64_blocks

_MAX_IMAGES_MEASURED = 1000
_ROWS_OF_A_LOOK = 256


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
    X: Matrix | Tensor, bounds: Array, weight: Array, device: torch.device
) -> tuple[Array, Array]:
    """Return the weighted mean and variance of each clipped column."""
    if sparse.issparse(X):
        return clipped_moments([X], bounds, weight)
    low, high = torch.from_numpy(bounds).to(device)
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
        return Standardize.pooling(readings, None, robust_bounds(samples)).by_channel(n_axes)

    bounds = robust_bounds(data.parts)
    weights = [np.ones(X.shape[0]) for X in parts]
    if data.source.weight is not None:
        weights[0] = data.source.weight
    each = [
        (weight.sum(), *_moments(X, bounds, weight, device))
        for X, weight in zip(parts, weights, strict=True)
    ]
    mean, variance = pooled_moments(each)
    if data.target is None:
        variance = with_shared_scales(variance, data.parts)
    elif data.y.dtype.kind != "f":
        # About any other centre, the source's offset would serve a classifier as a bias, and the
        # target's offset has the opposite sign.
        _, mean, _ = each[0]
    return Standardize.with_moments(mean, variance, bounds)
