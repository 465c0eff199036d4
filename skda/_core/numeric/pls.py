"""Partial least squares (PLS), and its domain-invariant form."""

import numpy as np

from ..typing import Array, Matrix
from .blocks import column_moments, dense, require_memory, row_blocks

_ADVICE = "Select or bin the columns first."
#: An integral over ``t`` takes this many points for each factor of ten. They span these powers of
#: ten, in units of the total variance.
_POINTS_A_DECADE = 6
_DECADES = (-16, 10)


class _Scatter:
    """The scatter ``Z' Z`` of weighted, centred rows, less what each component has explained.

    The matrix is never deflated. It is ``Z' Z - F F'``, where ``F`` gains a column each time.
    """

    def __init__(self, X: Matrix, weight: Array) -> None:
        self.X = X
        self.root = np.sqrt(weight)[:, None]
        self.mean, variance = column_moments([X], weight)
        self.total = weight.sum()
        self.trace = self.total * variance.sum()
        self.explained = np.zeros((X.shape[1], 0))
        self.blocks = list(row_blocks(*X.shape))

    def rows(self, block: slice) -> Array:
        return (dense(self.X[block]) - self.mean) * self.root[block]

    def cross(self, y: Array) -> Array:
        """Return ``Z' y`` for weighted values ``y``."""
        return np.sum([y[block] @ self.rows(block) for block in self.blocks], axis=0)

    def __matmul__(self, w: Array) -> Array:
        product = np.sum([(Z @ w) @ Z for Z in map(self.rows, self.blocks)], axis=0)
        return product - self.explained @ (w @ self.explained)

    def deflate(self, w: Array, image: Array) -> None:
        """Take out the regression of the rows on their scores along ``w``."""
        if w @ image > 1e-14 * self.trace:
            column = image / np.sqrt(w @ image)
            self.explained = np.column_stack([self.explained, column])
            self.trace -= column @ column


class _Gap:
    """The gap ``D = Cs - Ct`` between two covariances, which lose a rank with each component.

    It is decomposed once. On those eigenvectors it then stays a diagonal matrix plus one of low
    rank, so Woodbury's identity inverts ``D - i t``. Functions of ``|D|`` are integrals of that
    inverse over ``t``, which spares an eigendecomposition for each component.
    """

    def __init__(self, source: _Scatter, target: _Scatter) -> None:
        n_rows = source.X.shape[0] + target.X.shape[0]
        width = source.X.shape[1]
        rank = min(n_rows, width)
        require_memory(int(np.sqrt(rank * width)), 8, _ADVICE)
        basis = None
        if n_rows < width:
            rows = np.vstack([source.rows(slice(None)), target.rows(slice(None))])
            basis = np.linalg.qr(rows.T)[0]
        gap = np.zeros((rank, rank))
        for scatter, sign in (source, 1), (target, -1):
            for Z in map(scatter.rows, scatter.blocks):
                Z = Z if basis is None else Z @ basis
                gap += Z.T @ Z * (sign / scatter.total)
        values, vectors = np.linalg.eigh(gap)
        self.source = source
        self.target = target
        self.variance = source.trace / source.total + target.trace / target.total
        self.values = self._without_rounding(values)
        self.vectors = vectors if basis is None else basis @ vectors

    def _without_rounding(self, values: Array) -> Array:
        return np.where(np.abs(values) > 1e-15 * self.variance, values, 0.0)

    def _change(self) -> tuple[Array, Array]:
        """Return the eigenvalues and eigenvectors of what the components have taken from ``D``."""
        columns = [s.explained / np.sqrt(s.total) for s in (self.source, self.target)]
        signs = np.repeat([-1.0, 1.0], [block.shape[1] for block in columns])
        Q, R = np.linalg.qr(self.vectors.T @ np.hstack(columns))
        values, vectors = np.linalg.eigh(R * signs @ R.T)
        return self._without_rounding(values), Q @ vectors

    def avoided(self, w: Array, lam: float | None, misfit: float, left: float) -> Array:
        """Return the direction of ``inv(I + lam |D| / left) w``.

        With ``lam`` None, it is the one for which ``lam w' |D| w`` equals the ``misfit``.
        """
        w = w @ self.vectors
        changes, U = self._change()
        t = self.variance * 10 ** np.arange(*_DECADES, 1 / _POINTS_A_DECADE)
        # These are the trapezoid rule's weights for (2 / pi) dt, in steps of log t.
        dt = 2 / np.pi * t * np.log(10) / _POINTS_A_DECADE
        inverses = 1 / (self.values - 1j * t[:, None])
        solutions = inverses * w
        for inverse, solution in zip(inverses, solutions, strict=True):
            scaled = inverse[:, None] * U * changes
            solution -= scaled @ np.linalg.solve(np.eye(len(changes)) + U.T @ scaled, solution @ U)

        def times_gap(v: Array) -> Array:
            return self.values * v + U @ (changes * (v @ U))

        if lam is None:
            # |x| is the integral of x^2 / (t^2 + x^2), which is the real part of x / (x - i t).
            gap = dt @ solutions.real @ times_gap(w)
            lam = max(misfit, 0) / max(gap, 1e-13 * self.variance)
        c = lam / left
        damped = dt * c / (1 + (c * t) ** 2)
        # Each integral is the more accurate where the other would need a longer range of t.
        if c * self.variance < 1e3:
            # 1 - 1 / (1 + c |x|) is the integral of c x^2 / ((1 + c^2 t^2) (t^2 + x^2)).
            w = w - times_gap(damped @ solutions.real)
        else:
            # 1 / (1 + c |x|) is the integral of c t^2 / ((1 + c^2 t^2) (t^2 + x^2)).
            w = (damped * t) @ solutions.imag
        return self.vectors @ (w / np.linalg.norm(w))


def pls_path(
    X: Matrix,
    y: Array,
    n_components: int,
    weight: Array | None = None,
    X_target: Matrix | None = None,
    lam: float | None = 0.0,
) -> Array:
    """Return the PLS coefficients for centred rows.

    Row k of the result is that of k + 1 components.

    Each direction minimises ``|X - y w'|^2 + lam w' |Cs - Ct| w``, where the absolute value is
    that of the eigenvalues. With ``lam`` None, the two terms are equal at the ordinary direction.
    """
    weight = np.ones(len(y)) if weight is None else weight
    y = np.sqrt(weight) * (y - np.average(y, weights=weight))
    source = _Scatter(X, weight)
    gap = None
    if X_target is not None and lam != 0:
        target = _Scatter(X_target, np.ones(X_target.shape[0]))
        gap = _Gap(source, target)

    cross = source.cross(y)
    left = y @ y
    least = 1e-13 * source.trace
    # A rotation is a component's direction among the original rows, and not the deflated ones.
    rotations, loadings, steps = np.zeros((3, n_components, X.shape[1]))
    for k in range(n_components):
        if not cross @ cross > 1e-10 * least * (y @ y) or left <= 0:
            break
        w = cross / np.linalg.norm(cross)
        if gap is not None:
            w = gap.avoided(w, lam, source.trace - 2 * w @ cross + left, left)
            target.deflate(w, target @ w)
        image = source @ w
        if not w @ image > least:
            break
        slope = w @ cross / (w @ image)
        rotations[k] = w - (loadings @ w) @ rotations
        loadings[k] = image / (w @ image)
        steps[k] = slope * rotations[k]
        source.deflate(w, image)
        left -= slope * w @ cross
        cross = cross - slope * image
    return steps.cumsum(axis=0)
