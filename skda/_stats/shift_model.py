"""One model of how a target differs from the source: in its class proportions, and in its features.

Rows become the class scores of a ridge regression, left-one-out on the source. The part of the
gap between the domains' means that no proportions can explain says how far the features may have
drifted. A mixture is then fitted to the target's scores: with proportions near the source's or with
any, and with a small drift or a large one. The evidence of the target's mean and of its clusters
weighs the four. A mixture fits badly where classes are not Gaussian, shift or no shift. So there is
a fifth explanation that needs none: the target's rows fall among the classes as the source's do.

``docs/shift-model.md`` derives it step by step, with the values of the constants below.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.special import expit, logsumexp, softmax

from .._core.domains import Domain, Domains
from .._core.numeric.blocks import cached_blocks, column_moments, dense, map_rows, stored_width
from .._core.numeric.linalg import inverse_root
from .._core.numeric.maps import (
    Block,
    Scaling,
    inner_products,
    kernel_matrix,
    squared_norms,
    to_array,
    weighted_sums,
)
from .._core.saving import Saved
from .._core.typing import Array, Matrix
from .label_shift import check_shares, share_gap, shares_of, weights_for_shares
from .scaling import Standardize, holds_counts, root_rows, wants_unit_rows
from .shift_mixture import MixtureFit, ShiftMixture
from .shift_posterior import DirichletMixture, Tally

MAX_SOURCE_ROWS, MAX_TARGET_ROWS = 1500, 1000
#: With more classes, the target's sample has too few rows of each to show its proportions.
_MAX_CLASSES = 150
_MIN_ROWS_OF_A_CLASS, _MAX_STARTS = 20, 32

#: This factor turns fitted one-hot values into logits.
INVERSE_TEMPERATURE = 10.0
#: On rows of unit length, this penalty acts as three more rows in which no direction matters.
_RIDGE = 3.0
#: Dirichlet priors, in rows a class: the proportions are the same within about a fifth, or are any.
_SAME, _CHANGED = 20.0, 0.5
#: A drift that bears on the classes is taken to be twice as long along them as what is seen of it
#: elsewhere, and to spread over about ten directions, however many columns there are.
_HIDDEN, _DIRECTIONS = 4.0, 10
#: Fits from different starts differ by noise too, so they are averaged with a flatter posterior.
_TEMPERATURE = 3.0
#: No class is Gaussian, and more rows would only show that. So a cluster counts as this many.
#: A target is worth at least four clusters, and up to ten as the variance between its few
#: classes grows against that within them.
_ROWS_OF_A_CLUSTER, _CLUSTERS, _APART = 7, (4, 10), 3
#: Under the largest drift, free proportions fit this much better by misfit alone, in nats a row.
_MISFIT = 0.5
#: The unadapted model saw the same rows and knows of no drift, so its logits count for this part;
#: and for less, the more the drift has contracted the scores.
_UNADAPTED = 0.3


def fixed_sample(n: int, limit: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(n)[:limit])


def stratified_sample(source: Domain, limit: int | None = None) -> Any:
    """Return a sample with enough rows of each class, and with weights of mean one that keep the
    source's proportions.
    """
    shares = shares_of(source.y, source.y.max() + 1, source.weight).clip(1e-12)
    each = [np.flatnonzero(source.y == c) for c in range(len(shares))]
    limit = limit or MAX_SOURCE_ROWS
    least = max(2, min(_MIN_ROWS_OF_A_CLASS, 2 * MAX_SOURCE_ROWS // len(shares)))
    sizes = [max(least, limit * len(i) // len(source)) for i in each]
    rows = source.take(
        np.concatenate([i[fixed_sample(len(i), n)] for i, n in zip(each, sizes, strict=True)])
    )
    w = np.ones(len(rows)) if rows.weight is None else rows.weight
    return replace(rows, weight=len(rows) * w * shares[rows.y] / np.bincount(rows.y, w)[rows.y])


@dataclass(frozen=True)
class RowScaler(Saved):
    """Standardised columns, then rows of about unit length. Sparse rows stay sparse."""

    root: bool
    columns: Standardize
    rows: Scaling

    @classmethod
    def fit(cls, parts: list[Matrix]) -> Self:
        width = parts[0].shape[1]
        root = all(map(holds_counts, parts))
        mean, variance = column_moments([root_rows(X) for X in parts] if root else parts)
        # The median variance is added, lest nearly constant columns be blown up.
        floor = np.median(variance[variance > 0]) if variance.any() else 0.0
        scale = np.sqrt(np.where(variance > 0, variance + floor, np.inf))
        rows = Scaling(mean / scale, width**0.5, wants_unit_rows("auto", width))
        return cls(root, Standardize.by(None, scale), rows)

    def scale_columns(self, X: Matrix) -> Matrix:
        return self.columns.transform(root_rows(X) if self.root else X)

    def __call__(self, X: Matrix, dtype: DTypeLike = np.float64) -> Block:
        """Return the scaled rows. Dense ones are centred in float64, and then cast to ``dtype``."""
        if sparse.issparse(X):
            return self.rows(self.scale_columns(X))
        Z = np.empty(X.shape, dtype)
        for block in cached_blocks(*X.shape):
            rows = root_rows(X[block]) if self.root else X[block]
            Z[block] = self.rows(rows * self.columns.factor_)
        return Z


def leave_one_out_ridge(X: Block, Y: Array, w: Array) -> tuple[Array, Array]:
    """Fit ridge regression to centred ``Y``. The large products have the type of a dense ``X``.

    Return its coefficients, and each row's scores from a fit without that row.
    """
    n, width = X.shape
    dtype = X.dtype if isinstance(X, np.ndarray) else np.float64
    root = np.sqrt(w).astype(dtype)[:, None]
    shares = (w / w.sum()).astype(dtype)
    weighted_Y = root * Y.astype(dtype)
    if width <= n:
        A = to_array(X)
        A = A - shares @ A
        A *= root
        R = inverse_root(A.T @ A, _RIDGE)
        whitened = A @ R.T
        projections = whitened.T @ weighted_Y
        W = R.T @ projections
        free = 1 - squared_norms(whitened)
        residual = Y - whitened @ projections / root
    else:
        G = inner_products(X, X)
        G -= shares @ G
        G -= (G @ shares)[:, None]
        G *= root
        G *= root.T
        R = inverse_root(G, _RIDGE)
        dual = R.T @ (R @ weighted_Y)
        W = weighted_sums(X, root * dual)
        free = _RIDGE * squared_norms(R.T)
        residual = _RIDGE * dual / root
    return dense(W), Y - residual / free[:, None]


def _effective_dimension(X: Block) -> float:
    """Return ``tr(C)^2 / tr(C^2)`` for the covariance ``C``, from products of distinct rows."""
    G = dense(inner_products(X, X))
    G -= G.mean(axis=0)
    G -= G.mean(axis=1, keepdims=True)
    return max(
        1.0, G.diagonal().mean() ** 2 / (np.mean(G[np.triu_indices(len(G), 1)] ** 2) + 1e-300)
    )


@dataclass(frozen=True)
class SourceClasses(Saved):
    """All that the model needs of the source. It holds means, and no rows."""

    shares: Array
    scaler: RowScaler
    #: The mean scaled row, and as columns each class's gap from it.
    origin: Array
    centers: Array
    #: ``coef`` maps scaled rows, less the origin, to scores. The next two are the classes' means
    #: and covariance among those.
    coef: Array
    means: Array
    within: Array
    #: The part of the scores' variance that the classes explain.
    separation: float
    #: The scaled rows' total variance; and each class mean's squared error, if that were 1.
    variance: float
    errors: Array
    #: The scaled rows' effective dimension: how many directions of equal variance they are worth.
    dimension: float
    #: How the source's own rows fall among the classes.
    tally: Tally | None = None

    @classmethod
    def fit(
        cls, source: Domain, X_target: Matrix | None = None, dtype: DTypeLike = np.float64
    ) -> Self:
        """Summarise the source's classes. Any target only helps to scale the columns.

        ``dtype`` is that of the large products. The rows have unit length, so float32 is enough.
        """
        rows = stratified_sample(source)
        y, n, w, C = rows.y, len(rows), rows.weight, rows.y.max() + 1
        shares = shares_of(y, C, w)
        scaler = RowScaler.fit([rows.X] if X_target is None else [rows.X, _sampled(X_target)])
        X = scaler(rows.X, dtype)
        Y = np.eye(C)[y]
        W, scores = leave_one_out_ridge(X, Y - shares, w)

        # One score is redundant. The rest are whitened, a little by the spread of the classes too.
        average, scores = Y * (w / n / shares[y])[:, None], scores[:, 1:] - w @ scores[:, 1:] / n
        means, flat = average.T @ scores, np.eye(C - 1) - 1 / C
        within, between = (
            ((scores - means[y]).T * w / n) @ (scores - means[y]),
            (means.T * shares) @ means,
        )
        within += (0.2 * np.trace(np.linalg.solve(flat, within)) / (C - 1) + 1e-9) * flat
        T = within + 0.3 * between
        T *= np.trace(np.linalg.solve(T, within + between)) / (C - 1)
        A, centers = np.linalg.inv(np.linalg.cholesky(T)).T, weighted_sums(X, average)
        origin = centers @ shares
        return cls(
            shares,
            scaler,
            origin,
            centers - origin[:, None],
            W[:, 1:] @ A,
            means @ A,
            A.T @ within @ A,
            separation=float(np.trace(A.T @ between @ A) / (C - 1)),
            variance=float(abs(w @ squared_norms(X) / n - origin @ origin) + 1e-12),
            errors=np.sum(average**2, axis=0),
            dimension=_effective_dimension(X[fixed_sample(n, MAX_TARGET_ROWS // 2)]),
            tally=Tally.fit(scores @ A, means @ A, A.T @ within @ A, w),
        )

    def scores(self, X: Matrix) -> Array:
        width = max(stored_width(X), len(self.shares))
        return (
            map_rows(lambda rows: self.scaler(rows) @ self.coef, X, width) - self.origin @ self.coef
        )

    def mixtures(self, X_target: Matrix) -> list[ShiftMixture]:
        """Return two mixtures for the target: one for a drift that is indifferent to the classes,
        and one for a drift that bears on them.
        """
        X_target = _sampled(X_target)
        n, shares, total = X_target.shape[0], self.shares, self.variance
        scaled = self.scaler(X_target)
        gap = weighted_sums(scaled, np.full((n, 1), 1 / n))[:, 0] - self.origin
        # The squared gap that neither proportions nor chance explain, over the spread within the
        # classes and between them.
        mix, apart = (
            np.linalg.lstsq(self.centers, gap, 1e-6)[0],
            shares @ np.sum(self.centers**2, axis=0),
        )
        implied = (mix + (1 - mix.sum()) * shares).clip(0)
        chance = (total - apart) * (1 / n + (implied / implied.sum()) ** 2 @ self.errors)
        apart -= (total - apart) * (shares * (1 - shares)) @ self.errors
        rest = max(0.0, np.sum((gap - self.centers @ mix) ** 2) - chance)
        seen = rest / np.array([total - apart, apart]).clip(1e-4 * total)
        # With few columns to spare, little of an offset could have been seen.
        spare = max(1, int(np.count_nonzero(self.scaler.columns.factor_)) - len(shares) + 2)
        drifts = (
            0.1 / spare**2
            + 1e-4
            + np.array(
                [
                    seen @ [1, self.separation / self.dimension],
                    _HIDDEN * seen @ [1, self.separation / _DIRECTIONS],
                ]
            )
        )
        odds = self.separation / (1 - self.separation + 1e-9)
        n_rows = min(
            n, _ROWS_OF_A_CLUSTER * max(len(shares), float(np.clip(_APART * odds, *_CLUSTERS)))
        )
        Z = scaled @ self.coef - self.origin @ self.coef
        noise = 1 / n + shares**2 @ self.errors
        return [
            ShiftMixture(self.means, self.within, Z, drift, noise, n_rows if odds > 1e-9 else 1e-9)
            for drift in drifts.tolist()
        ]


def _sampled(X_target: Matrix) -> Matrix:
    n_rows = X_target.shape[0]
    return X_target[
        fixed_sample(n_rows, MAX_TARGET_ROWS) if n_rows > MAX_TARGET_ROWS else slice(None)
    ]


@dataclass(frozen=True)
class Shift(Saved):
    """The posterior for one target."""

    source: SourceClasses
    #: The target's class proportions: as given; the source's, if they are likelier than not to be
    #: unchanged; or else their posterior mean.
    shares: Array
    #: The probability that they are about the source's.
    unchanged: float
    #: The part of the rows that a rival explanation would put in another class, on average.
    uncertainty: float
    #: The squared offset of the scores that the features' drift may cause, for a variance of 1.
    drift: float
    #: Each explanation's probability, and its logits as a function of the scores.
    weights: Array
    slopes: Array
    intercepts: Array
    #: This is the posterior of the proportions, if there was a target to measure them on.
    posterior: DirichletMixture | None = None

    @classmethod
    def fit(
        cls,
        source: SourceClasses,
        X_target: Matrix,
        target_shares: Any,
        classes: Array,
        unadapted: Callable[[Matrix], Array] | None = None,
    ) -> Self:
        """Weigh the explanations of a target.

        ``target_shares`` is an estimator's parameter of that name.

        ``unadapted`` gives a model's probabilities for rows. The estimate stays nearer to them.
        """
        if len(source.shares) > _MAX_CLASSES:
            return cls.taken_as_given(source, target_shares, classes)
        shares, mixtures = source.shares, source.mixtures(X_target)
        fits = same = [m.fit(shares, _SAME, m.start(shares)) for m in mixtures]
        weights, estimate, unchanged, uncertainty = (
            softmax([f.evidence for f in same]),
            shares,
            1.0,
            0.0,
        )
        posterior = None
        if not isinstance(target_shares, str):
            P = (
                mixtures[0].start(shares, align=False)
                if unadapted is None
                else unadapted(_sampled(X_target))
            )
            pairs = [
                _HypothesisPair.fit(m, shares, fit, P)
                for m, fit in zip(mixtures, same, strict=True)
            ]
            null, alternative = np.array(
                [[r.null_evidence, _best(r.changed).evidence] for r in pairs]
            ).T
            weights, unchanged = softmax(null), expit(logsumexp(null) - logsumexp(alternative))
            if source.tally is not None:
                unchanged += (1 - unchanged) * source.tally.probability_alike(mixtures[0].Z)
            posterior = _posterior(pairs, softmax(alternative), unchanged)
            if target_shares is not None:
                estimate = check_shares(target_shares, classes)
                fits = [r.given(estimate) for r in pairs]
                evidences = [fit.evidence for fit in fits]
                weights, unchanged = (
                    softmax(evidences),
                    expit(logsumexp([f.evidence for f in same]) - logsumexp(evidences)),
                )
            elif unchanged < 0.5:
                logit_offsets, parts = (
                    _UNADAPTED * np.log(P.clip(1e-6) / shares),
                    [unchanged * weights],
                )
                for r, part in zip(pairs, (1 - unchanged) * softmax(alternative), strict=True):
                    own = logit_offsets * r.mixture.contraction**2
                    changed = [
                        r.mixture.fit(shares, _CHANGED, f.P, logit_offsets=own) for f in r.changed
                    ]
                    parts.append(part * softmax([f.evidence / _TEMPERATURE for f in changed]))
                    fits = [*fits, *changed]
                each = np.array(
                    [shares] * len(same) + [f.P.mean(axis=0) for f in fits[len(same) :]]
                )
                weights = np.concatenate(parts)
                estimate = weights @ each
                uncertainty = weights @ [share_gap(other, estimate) for other in each]
        slopes, intercepts = (
            np.array([f.slopes for f in fits]),
            np.array([f.intercepts for f in fits]),
        )
        return cls(
            source,
            estimate,
            float(unchanged),
            float(uncertainty),
            mixtures[-1].drift,
            weights,
            slopes,
            intercepts,
            posterior,
        )

    @classmethod
    def taken_as_given(cls, source: SourceClasses, target_shares: Any, classes: Array) -> Self:
        """Return a posterior that is sure of the given proportions, or else of the source's, and
        has no drift.
        """
        given = not (target_shares is None or isinstance(target_shares, str))
        shares = check_shares(target_shares, classes) if given else source.shares
        slopes = np.linalg.solve(source.within, source.means.T)
        intercepts = np.log(shares + 1e-12) - np.sum(source.means * slopes.T, axis=1) / 2
        return cls(source, shares, 1.0, 0.0, 0.0, np.ones(1), slopes[None], intercepts[None])

    @property
    def changed(self) -> bool:
        return not np.allclose(self.shares, self.source.shares)

    def predict_proba(self, X: Matrix) -> Array:
        logits = self.source.scores(X) @ self.slopes + self.intercepts[:, None]
        return np.tensordot(self.weights, softmax(logits, axis=2), 1)

    def averaged(self, P: Array, X: Matrix, costs: Array | float) -> Array:
        """Average a method's probabilities ``P`` for ``X`` with this model's, as far as label shift
        is likely.

        Each errs in its own way there: the method by what it assumes of the proportions.
        """
        own, part = self.predict_proba(X) * costs, (1 - self.unchanged) / 2
        return (1 - part) * P + part * own / own.sum(axis=1, keepdims=True)


def _best(fits: Iterable[MixtureFit]) -> MixtureFit:
    return max(fits, key=lambda fit: fit.evidence)


@dataclass(frozen=True)
class _HypothesisPair:
    """Under one prior on the drift: the fit with the source's proportions, and those with any."""

    mixture: ShiftMixture
    shares: Array
    same: MixtureFit
    changed: list[MixtureFit]

    @classmethod
    def fit(cls, mixture: ShiftMixture, shares: Array, same: MixtureFit, P: Array) -> Self:
        """Fit free proportions from four starts: the fit with the source's proportions, no drift,
        one dominant class, and ``P``.
        """
        still = mixture.start(shares, align=False)
        dominant = np.eye(len(shares))[np.argsort(-still.sum(axis=0))[:_MAX_STARTS]]
        tried = (
            mixture.fit(shares, _CHANGED, mixture.start(0.3 * shares + 0.7 * c), 4)
            for c in dominant
        )
        starts = same.P, still, _best(tried).P, P
        return cls(mixture, shares, same, [mixture.fit(shares, _CHANGED, Q) for Q in starts])

    @property
    def null_evidence(self) -> float:
        """Drift mimics label shift; less so in a target that has lost spread, and so classes.

        It does that by moving rows between classes. So a change that both fits see is no misfit.
        """
        mixture, ours, theirs = (
            self.mixture,
            self.same.P.mean(axis=0),
            _best(self.changed).P.mean(axis=0),
        )
        disputed = min(1, 2 * share_gap(ours, theirs) / (share_gap(self.shares, theirs) + 1e-9))
        confounding = (1 - mixture.contraction) * min(1, mixture.variances.mean()) * disputed
        return self.same.evidence + _MISFIT * mixture.n_rows * confounding * (
            1 - 1 / len(self.shares)
        )

    def near(self, given: Array) -> Array:
        return 0.98 * given + 0.02 * self.shares

    def given(self, given: Array) -> MixtureFit:
        mixture, near = self.mixture, self.near(given)
        starts = (
            mixture.start(near),
            mixture.start(near, align=False),
            self.same.P,
            _best(self.changed).P,
        )
        return _best(mixture.fit(near, _SAME, P) for P in starts)


def _posterior(pairs: list[_HypothesisPair], parts: Array, unchanged: float) -> DirichletMixture:
    """Return the posterior of the proportions.

    It mixes the source's with those of each fit that was free to change them.
    """
    shares, n_rows = pairs[0].shares, pairs[0].mixture.n_rows
    weights, rows = [unchanged], [_SAME * len(shares) * shares]
    for pair, part in zip(pairs, (1 - unchanged) * parts, strict=True):
        weights.extend(part * softmax([fit.evidence / _TEMPERATURE for fit in pair.changed]))
        rows.extend(_CHANGED + n_rows * fit.P.mean(axis=0) for fit in pair.changed)
    return DirichletMixture(np.array(weights), np.array(rows))


def _kernel_ridge(source: Domain, X_target: Matrix) -> Array:
    """Return the probabilities of kernel ridge regression for the target.

    It does not scale the columns, and so errs in other ways than the mixture.
    """
    rows, width = stratified_sample(source), X_target.shape[1]
    scaling = Scaling.fit([rows.X, X_target], wants_unit_rows("auto", width))
    A, Y = scaling(rows.X), np.eye(rows.y.max() + 1)[rows.y]
    prior = np.average(Y, axis=0, weights=rows.weight)
    dual = np.linalg.solve(kernel_matrix(A, A, 0.5) + np.diag(0.1 / rows.weight), Y - prior)
    return softmax(
        INVERSE_TEMPERATURE * (kernel_matrix(scaling(X_target), A, 0.5) @ dual + prior), axis=1
    )


def estimate_shift(data: Domains, target_shares: Any, classes: Array) -> Shift:
    """Fit the model of the shift to a source and a target of vectors."""
    source, unadapted = (
        SourceClasses.fit(data.source, data.X_target),
        partial(_kernel_ridge, data.source),
    )
    return Shift.fit(source, data.X_target, target_shares, classes, unadapted)


def with_shares(data: Domains, shares: Array) -> Domains:
    """Return the data with the source weighted to these class proportions, so that matching the
    domains is right.
    """
    source = data.source
    factor = weights_for_shares(shares, shares_of(data.y, len(shares), source.weight))[data.y]
    if np.allclose(factor, 1):
        return data
    return replace(
        data,
        source=replace(source, weight=factor * (1 if source.weight is None else source.weight)),
    )
