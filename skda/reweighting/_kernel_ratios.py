"""Three kernel estimators of the density ratio, each linear in the number of rows.

The rows are standardised over both domains and scaled to a mean squared length of one. The kernel
is ``exp(-gamma |a - b|^2)``.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from .._core.numeric.blocks import map_rows, sample_rows, stack_rows, stored_width
from .._core.numeric.maps import Block, FeatureMap, Scaling, kernel_matrix
from .._core.typing import Array, Matrix
from .._stats.scaling import Standardize
from .._stats.tails import Tails

_N_CENTERS = 100
_N_LANDMARKS = 300
#: The kernel's width and the penalty are chosen on a sample of each domain, from these values.
_MAX_TUNING_ROWS = 1500
_N_FOLDS = 3
_GAMMAS = (0.125, 0.5, 2.0, 8.0)
_PENALTIES = (1e-3, 1e-2, 0.1, 1.0)
_MAX_EM_STEPS = 300
#: uLSIF's ratio is that of the target to a mixture with this part of the target (Yamada et al.
#: 2011).
_RELATIVE = 0.5


def kmm(source: Array, target_mean: Array, weight: Array, bound: float = 1000.0) -> Array:
    """Match kernel means (Huang et al. 2007), on features whose inner product is the kernel.

    It returns the ``w`` in ``[0, bound]`` that minimises ``|mean(w_i f_i) - target_mean|^2``, for
    ``source`` features of shape (n_source, n_features). The paper holds the mean of ``w`` near one
    by a constraint; here a constant feature does. A penalty of ``var(w) / n``, the variance that
    uneven weights add to such a mean, makes the solution unique.
    """
    n = len(source)
    mass = weight / weight.sum()
    features = np.c_[source, np.full(n, 3.0)]
    goal = np.r_[target_mean, 3.0]

    def weights(dual: Array) -> Array:
        return np.clip(1 + n * features @ dual, 0, bound)

    def loss(dual: Array) -> tuple[float, Array]:
        # The dual has a variable for each feature, and not one for each row.
        w = weights(dual)
        scores = features @ dual
        value = dual @ (dual / 2 - goal) + mass @ (w * scores - (w - 1) ** 2 / (2 * n))
        return n * value, n * (dual - goal + (mass * w) @ features)

    dual = np.zeros(len(goal))
    for _ in range(50):
        value, gradient = loss(dual)
        if np.abs(gradient).max() < 1e-6 * n**0.5:
            break
        free = features[((w := weights(dual)) > 0) & (w < bound)]
        curvature = (free.T * mass[(w > 0) & (w < bound)]) @ free * n + np.eye(len(goal))
        step = linalg.solve(n * curvature, gradient, assume_a="pos")
        size = next((s for s in 0.5 ** np.arange(30) if loss(dual - s * step)[0] < value), 0.0)
        if not size:
            break
        dual = dual - size * step
    return weights(dual)


def kliep(source_mean: Array, target: Array) -> Array:
    """Return KLIEP's coefficients ``a >= 0`` of the ratio ``K a`` (Sugiyama et al. 2008).

    They maximise the mean of ``log(K a)`` over the target's kernel values, of shape (n_target,
    n_centers), while ``source_mean @ a`` is one. That is a mixture's likelihood, which EM raises.
    """
    densities = target / source_mean.clip(1e-100) + 1e-300
    shares = np.full(len(source_mean), 1 / len(source_mean))
    for _ in range(_MAX_EM_STEPS):
        factors = (1 / (densities @ shares)) @ densities / len(target)
        shares *= factors
        if factors.max() < 1.001:
            break
    return shares / source_mean.clip(1e-100)


def ulsif(source_moments: Array, target_mean: Array, penalty: float) -> Array:
    """Return uLSIF's coefficients ``max(0, (H + penalty I)^-1 h)`` (Kanamori et al. 2009).

    ``H`` is the source's mean outer product of kernel values, of shape (n_centers, n_centers), and
    ``h`` is the target's mean of them. For the relative ratio, ``H`` is the mean over a mixture.
    """
    ridge = penalty * np.eye(len(target_mean))
    return linalg.solve(source_moments + ridge, target_mean, assume_a="pos").clip(0)


def _fit_kliep(S: Array, T: Array, mass: Array, penalty: float) -> Array:
    return kliep(mass @ S, T)


def _fit_ulsif(S: Array, T: Array, mass: Array, penalty: float) -> Array:
    moments = (1 - _RELATIVE) * (S.T * mass) @ S + _RELATIVE * T.T @ T / len(T)
    return ulsif(moments, T.mean(axis=0), penalty)


def _held_out_loss(method: str, S: Array, T: Array, mass: Array, penalty: float) -> float:
    """Return the method's own criterion on held-out rows, for a ratio of mean one on the source."""
    total = 0.0
    source_folds, target_folds = (np.arange(len(K)) % _N_FOLDS for K in (S, T))
    for k in range(_N_FOLDS):
        train, test = (
            mass[rows] / mass[rows].sum() for rows in (source_folds != k, source_folds == k)
        )
        coef = _FITS[method](S[source_folds != k], T[target_folds != k], train, penalty)
        on_source = S[source_folds == k] @ coef + 1e-300
        on_target = T[target_folds == k] @ coef + 1e-300
        if method == "kliep":
            total += np.log(test @ on_source) - np.log(on_target).mean()
        else:
            squares = (1 - _RELATIVE) * test @ on_source**2 + _RELATIVE * np.mean(on_target**2)
            total += squares / 2 - on_target.mean()
    return total


_FITS: dict[str, Callable[..., Array]] = {"kliep": _fit_kliep, "ulsif": _fit_ulsif}


def kernel_density_ratio(
    method: str, X: Matrix, X_target: Matrix, rng: np.random.Generator, weight: Array | None
) -> Array:
    """Return weights of mean one for the source rows, by "kmm", "kliep" or "ulsif"."""
    n = X.shape[0]
    weight = np.ones(X.shape[0]) if weight is None else weight
    if min(n, X_target.shape[0]) < 2 * _N_FOLDS:
        return np.ones(n)
    columns = Standardize.pooling([X, X_target], tails=Tails.of([X, X_target]))
    columns.mean_ = None
    X = columns.transform(X)
    X_target = columns.transform(X_target)
    scaling = Scaling.fit([X, X_target])

    def sample(rows: Matrix, limit: int) -> Array:
        return rng.permutation(sample_rows(rows.shape[0], limit, rng))

    def kernel(rows: Matrix, centers: Block, gamma: float) -> Array:
        width = max(stored_width(rows), centers.shape[0])
        return map_rows(lambda block: kernel_matrix(scaling(block), centers, gamma), rows, width)

    if method == "kmm":
        landmarks = stack_rows([rows[sample(rows, _N_LANDMARKS // 2)] for rows in (X, X_target)])
        features = FeatureMap.nystroem(scaling, scaling(landmarks), 0.5)
        ratio = kmm(features.apply(X), features.apply(X_target).mean(axis=0), weight)
    else:
        # The centres are target rows, and take no part in the choice, which they would flatter.
        source_rows = sample(X, _MAX_TUNING_ROWS)
        target_rows = sample(X_target, _MAX_TUNING_ROWS + _N_CENTERS)
        chosen, target_rows = np.split(target_rows, [min(_N_CENTERS, len(target_rows) // 2)])
        centers = scaling(X_target[chosen])
        losses = {}
        for gamma in _GAMMAS:
            S = kernel(X[source_rows], centers, gamma)
            T = kernel(X_target[target_rows], centers, gamma)
            for penalty in _PENALTIES if method == "ulsif" else [0.0]:
                losses[gamma, penalty] = _held_out_loss(method, S, T, weight[source_rows], penalty)
        gamma, penalty = min(losses, key=losses.__getitem__)
        S = kernel(X, centers, gamma)
        T = kernel(X_target, centers, gamma)
        ratio = S @ _FITS[method](S, T, weight / weight.sum(), penalty)
    # A row's weight must be positive, or its class could vanish from the fit.
    ratio = ratio + 1e-6 * ratio.mean() + 1e-300
    return ratio / ratio.mean()
