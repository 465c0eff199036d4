"""The mathematics of ComBat (Johnson, Li and Rabinovic 2007)."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, stats

from .._core.domains import GROUP_SIZE
from .._core.typing import Array

_MAX_STEPS = 200
_MIN_COLUMNS = 3
#: A column is an outlier if its effect lies this many robust deviations from the median column's.
_OUTLYING = 5.0
#: Variation under this part of a covariate's deviation is rounding.
_ROUNDING = 1e-6


class BatchEffects(NamedTuple):
    """A row ``x`` of batch ``b`` is ``e + locations[b] + scales[b] * noise``.

    Here ``e = level + covariates @ coef`` is what it would be expected to be in the reference.
    """

    level: Array
    coef: Array
    locations: Array
    scales: Array

    def among(self, columns: Array, width: int) -> "BatchEffects":
        """Return these as the effects on some ``columns`` of wider rows, whose others have none."""

        def widened(values: Array, fill: float) -> Array:
            result = np.full((*values.shape[:-1], width), fill)
            result[..., columns] = values
            return result

        return BatchEffects(*map(widened, self, [0.0, 0.0, 0.0, 1.0]))


def _is_ordinary(values: Array, sampling_error: float) -> Array:
    deviation = max(stats.median_abs_deviation(values, scale="normal"), sampling_error)
    return np.abs(values - np.median(values)) <= _OUTLYING * deviation


def _posterior_means(n: int, means: Array, variances: Array) -> tuple[Array, Array]:
    """Return the columns' locations and variances, under priors that their moments give.

    The locations have a normal prior and the variances an inverse gamma one. The posterior means
    depend on each other, and are iterated (equation 3.1 of the paper).
    """
    prior_mean = means.mean()
    prior_variance = means.var(ddof=1)
    shape = 2 + variances.mean() ** 2 / variances.var(ddof=1)
    scale = variances.mean() * (shape - 1)
    variance = variances + 1e-12
    for _ in range(_MAX_STEPS):
        precision_ratio = n * prior_variance / variance
        location = (precision_ratio * means + prior_mean) / (precision_ratio + 1)
        squares = (n - 1) * variances + n * (means - location) ** 2
        before = variance
        variance = (scale + squares / 2) / (n / 2 + shape - 1)
        if np.allclose(variance, before, rtol=1e-8, atol=0):
            break
    return location, variance


def shrink(Z: Array) -> tuple[Array, Array]:
    """Return one batch's location and variance in each column, shrunk towards those of all columns.

    ``Z`` holds its standardised residuals, of shape (n_rows, n_features). A column whose effect is
    unlike the others', as in other units, would set their priors. So it keeps its own estimates.
    """
    n = len(Z)
    means = Z.mean(axis=0)
    variances = Z.var(axis=0, ddof=1)
    if Z.shape[1] < _MIN_COLUMNS:
        return means, variances
    is_pooled = _is_ordinary(means, n**-0.5)
    is_pooled &= _is_ordinary(np.log(variances + 1e-300), (2 / (n - 1)) ** 0.5)
    if is_pooled.sum() >= _MIN_COLUMNS and variances[is_pooled].var():
        pooled = _posterior_means(n, means[is_pooled], variances[is_pooled])
        means[is_pooled], variances[is_pooled] = pooled
    return means, variances


def _location_of_few_rows(Z: Array) -> Array:
    """Return the location of a batch that is too small to have a scale of its own.

    Its means are mostly its rows' own noise, so they count as far as they spread beyond that.
    """
    means = Z.mean(axis=0)
    if len(means) < _MIN_COLUMNS:
        return np.zeros(len(means))
    reliability = max(0.0, 1 - 1 / (len(Z) * means.var(ddof=1) + 1e-300))
    return means.mean() + reliability * (means - means.mean())


def _within_batches(values: Array, batch: Array) -> Array:
    means = np.array([values[batch == b].mean(axis=0) for b in range(batch.max() + 1)])
    return values - means[batch]


def _units(covariates: Array) -> Array:
    """Return the length of each centred covariate, which is infinite for a constant one."""
    lengths = covariates.std(axis=0) * len(covariates) ** 0.5
    return np.where(np.ptp(covariates, axis=0) > 0, lengths, np.inf)


def is_confounded(covariates: Array, batch: Array) -> bool:
    """Return whether some combination of the covariates varies only from batch to batch."""
    if not covariates.shape[1]:
        return False
    scaled = (covariates - covariates.mean(axis=0)) / _units(covariates)
    rank = np.linalg.matrix_rank(scaled, tol=_ROUNDING)
    return bool(np.linalg.matrix_rank(_within_batches(scaled, batch), tol=_ROUNDING) < rank)


def combat(
    X: Array, covariates: Array, batch: Array, is_reference: Array, empirical_bayes: bool
) -> BatchEffects:
    """Fit the location and the scale of each batch, against the rows marked as the reference.

    ``X`` has shape (n_rows, n_features), and ``covariates`` has shape (n_rows, n_covariates).
    ``batch`` numbers the rows' batches from 0. The reference may be several of them, and then
    supplies their pooled mean and their variance within batches.
    """
    units = _units(covariates)
    design = _within_batches(covariates, batch) / units
    coef = linalg.pinv(design, atol=_ROUNDING) @ _within_batches(X, batch) / units[:, None]
    adjusted = X - covariates @ coef
    level = adjusted[is_reference].mean(axis=0)
    deviation = np.sqrt(np.mean(_within_batches(adjusted, batch)[is_reference] ** 2, axis=0))
    varies = deviation > 1e-12 * np.abs(level)
    locations = np.zeros((batch.max() + 1, X.shape[1]))
    scales = np.ones_like(locations)
    for b in range(len(locations)):
        residuals = adjusted[batch == b] - level
        locations[b] = residuals.mean(axis=0)
        Z = residuals[:, varies] / deviation[varies]
        if len(Z) < GROUP_SIZE:
            locations[b, varies] = _location_of_few_rows(Z) * deviation[varies]
            continue
        location, variance = shrink(Z) if empirical_bayes else (Z.mean(0), Z.var(0, ddof=1))
        locations[b, varies] = location * deviation[varies]
        scales[b, varies] = np.sqrt(np.where(variance > 1e-24, variance, 1))
    return BatchEffects(level, coef, locations, scales)
