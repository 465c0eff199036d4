"""The regressor that needs no tuning."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from .._core.cross_validation import folds
from .._core.domains import Domain, sample_domain
from .._core.microaggregation import similar_groups
from .._core.numeric.blocks import column_moments, dense, sample_rows
from .._core.params import DEVICE_NAME, FLAG, NONE, NUMBER, SEED, draw_seed, integer, one_of
from .._core.typing import Array, Data, Matrix
from ..metrics import proxy_a_distance
from . import _defaults as defaults
from ._base import COVERAGE, BaseAutoAdapt, Fitted
from ._data import TrainingData
from ._drift import familiarity_by_distance
from ._encoders import ENCODER
from ._learners import MAX_VALIDATION_ROWS, REGRESSORS, log_rmse, permutation_importance
from ._members import Ensemble, Member
from ._multi_source import leave_one_domain_out, reweighted
from ._report import RegressionReport
from ._spectra import PLS, evidence_of_drift, fit_pls, leading_axes, suits_pls
from ._target import RegressionState, rows_repeat
from ._views import ArcsinhScaler, Projected, RobustlyScaled

_MIN_ROWS = 4
_MAX_KEPT_ROWS = 2000


class AutoAdaptRegressor(RegressorMixin, BaseAutoAdapt):
    """A regressor for any rows, which aligns the target only if an instrument moved it.

    Pass frames as they are: with text, categories, dates and missing values. The members are a
    linear model, boosted trees, the two in a row, a forest, and PLS where there are 30 measured
    columns or more. Held-out source rows weigh them. ``report_`` says what moved, and how far to
    trust the result.

    Parameters
    ----------
    preset : {"best", "fast"}, default="best"
        "best" downloads a pretrained model for texts and pictures. On other rows they are the same.
    encoder : str, path or transformer, default=None
        For texts and pictures, a Hugging Face model's name or a folder, in place of the default of
        ``TextFeatures`` or ``ImageFeatures``. It also reads a table's text columns. A transformer
        of your own is fitted on the source, and gets the rows as they are.
    target_mean : float, default=None
        The mean of ``y`` in the target, if known. It is the most useful thing to know.
    device : str or torch.device, default="auto"
        Where a pretrained model runs. "auto" is the GPU if there is one.
    random_state : int, RandomState or None, default=None
        An int makes a fit repeatable.
    verbose : bool, default=False
        Show a pretrained model's progress.

    Attributes
    ----------
    report_ : skda.ensemble.RegressionReport
        What was found, in words and a table. If it has warnings, ``fit`` emits them too.

    See Also
    --------
    skda.AutoAdaptClassifier : An ensemble that needs no tuning.
    skda.ensemble.RegressionReport : The regressor's report.
    skda.DIPLSRegressor : Domain-invariant PLS, for spectra.

    Examples
    --------
    >>> from skda import AutoAdaptRegressor
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(task="regression", random_state=0)
    >>> model = AutoAdaptRegressor(random_state=0).fit(Xs, ys, X_target=Xt)
    >>> model.update(Xt[:10], yt[:10]).score(Xt[10:], yt[10:]) > 0.8
    True
    """

    _has_one_output = True
    _target_: RegressionState
    _report_type = RegressionReport
    _rules = {
        "preset": one_of("best", "fast"),
        "encoder": ENCODER,
        "target_mean": NUMBER | NONE,
        "device": DEVICE_NAME,
        "random_state": SEED,
        "verbose": FLAG | integer(0),
    }

    def __init__(
        self,
        *,
        preset: str = "best",
        encoder: Any = None,
        target_mean: float | None = None,
        device: Any = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.preset = preset
        self.encoder = encoder
        self.target_mean = target_mean
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _fit_members(self, data: TrainingData, costs: Array | None) -> Fitted:
        if len(data.source) < _MIN_ROWS:
            raise ValueError(
                f"Invalid X: it has {len(data.source)} sample(s); {_MIN_ROWS} are needed."
            )
        (level,), (variance,) = column_moments([data.source.y[:, None]], data.source.weight)
        level, unit, seed = float(level), float(np.sqrt(variance)) or 1.0, draw_seed(data.rng)
        data.source = replace(data.source, y=(data.source.y - level) / unit)
        target, relevance = data.sample_target(), _relevance(data.imputed_source)
        ensemble, aligned, source_rmse, reliance = _fit_ensemble(data, target.X, relevance, seed)
        outputs, knows_mean = ensemble.member_outputs(target.X), self.target_mean is not None
        if self.target_mean is not None:
            ensemble.offset = (self.target_mean - level) / unit - ensemble.combine(outputs).mean()

        source, distance = data.sample_source(), 0.0
        if min(data.n_target, len(source)) > 1:
            distance = proxy_a_distance(
                data.imputed(source).X, data.imputed(target).X, random_state=seed
            )
        kept = sample_rows(len(target), _MAX_KEPT_ROWS, np.random.default_rng(seed))
        groups = contrasts(ensemble.members)
        disagreement = np.mean(np.sum((outputs[kept] @ groups[:, 1:]) ** 2, axis=2))
        error = np.sqrt(source_rmse**2 + disagreement + aligned * defaults.AFTER_ALIGNMENT**2)
        spread = defaults.LEAST_RMSE_DEVIATION + defaults.RMSE_DEVIATION * distance * (1 + aligned)
        sample = RegressionState.describe(ensemble, groups, target.X[kept], outputs[kept])
        state = RegressionState(
            groups=groups,
            sample=sample.aggregated(similar_groups(sample.decision[:, 0], 0 * kept), data.rng),
            resolution=defaults.VALUE_RESOLUTION,
            rows_repeat=rows_repeat(target.X[kept]),
            seed=seed,
            level=level,
            unit=unit,
            source_rmse=source_rmse,
            expected_rmse=float(error * (1 + defaults.RMSE_GROWTH * distance * (not knows_mean))),
            uncertainty=float(np.hypot(spread, len(source) ** -0.5)),
            knows_mean=knows_mean,
        )
        means = level + unit * outputs[kept, 0].mean(axis=0)
        findings = {
            "source_rmse": unit * source_rmse,
            "source_mean": level,
            "unaligned_mean": float(means @ weights_if(ensemble.members, aligned=False)),
            "aligned_mean": float(means @ weights_if(ensemble.members, aligned=True)),
            "mean_given": knows_mean,
            "aligned": aligned,
            "distance": distance,
            "_members": {
                "member": [member.name for member in ensemble.members],
                "weight": ensemble.weights.tolist(),
                "mean": means.tolist(),
            },
        }
        unfamiliar = (
            familiarity_by_distance(data.imputed(source).X, data.imputed(target).X, relevance) < 1
        )
        return Fitted(ensemble, state, source, target, unfamiliar, reliance, findings)

    def predict(self, X: Data) -> Array:
        """The value of each target row."""
        return self._predict(
            X, lambda values: self._target_.level + self._target_.unit * values[:, 0]
        )

    def predict_interval(self, X: Data, coverage: float = 0.9) -> Array:
        """A range for the value of each target row. All are equally wide.

        With at least ``coverage / (1 - coverage)`` random labels, they are cross-conformal: on
        average over rows and over draws of the labels, they hold the truth at about this rate.
        With fewer they rest on ``report_.estimated_rmse``, and promise nothing.

        Returns
        -------
        bounds : ndarray of shape (n_rows, 2)
        """
        COVERAGE.check("coverage", coverage)
        return self.predict(X)[:, None] + self._target_.half_width(coverage) * np.array([-1, 1])


def _relevance(source: Domain) -> Array:
    """The part of the variance of standardised ``y`` that a line in each column explains."""
    weight = np.ones(len(source)) if source.weight is None else source.weight
    y = source.y - np.average(source.y, weights=weight)
    variance = column_moments([source.X], source.weight)[1]
    covariance = source.X.T @ (weight * y) / weight.sum()
    return np.clip(covariance**2 / np.where(variance > 0, variance, np.inf), 0, 1)


def _fit_ensemble(
    data: TrainingData, X_target: Matrix, relevance: Array, seed: int
) -> tuple[Ensemble, float, float, Array]:
    """The ensemble, its aligned part, its held-out RMSE, and its reliance on each column."""
    scaler = ArcsinhScaler(data.encoder, data.source.X, X_target, relevance)
    source = replace(
        data.source, X=scaler.transform(data.source.X), rows=np.arange(len(data.source))
    )
    Z_target, imputed = scaler.transform(X_target), data.encoder.filled(X_target)

    sample = sample_domain(source, MAX_VALIDATION_ROWS, data.rng, None)
    splits = list(folds(np.zeros(len(sample), int), 2 if len(sample) > 200 else 4, data.rng))
    held = sample.take(np.concatenate([test for _, test in splits]))
    names = [name for name in REGRESSORS.priors if name != PLS]
    held_out = {name: REGRESSORS.cross_validate(name, sample, splits, seed)[0] for name in names}
    if suits_pls(data):
        pls, predicted = fit_pls(data, imputed)
        held_out[PLS] = predicted[held.rows]
    weights = REGRESSORS.weigh(held_out, held)
    error = float(
        np.exp(log_rmse(np.sum([w * held_out[n] for n, w in weights.items()], axis=0), held))
    )

    pls_weight, measured = weights.pop(PLS, 0.0), data.encoder.measured
    domains = leave_one_domain_out(
        data, scaler, Z_target, REGRESSORS, defaults.REGRESSOR_ALIGNMENT_PENALTY
    )
    members = REGRESSORS.members(
        reweighted(data.source, domains.factor), scaler, weights, seed, 0.5
    )
    reliance = (1 - pls_weight) * permutation_importance(
        members, scaler, X_target, data.encoder.owner, data.rng
    )
    if pls_weight:
        members += [replace(member, weight=pls_weight * member.weight) for member in pls]
        sizes = np.abs(pls[0].estimator.coef_) * np.sqrt(
            column_moments([data.imputed_source.X[:, measured]])[1]
        )
        reliance[measured] += pls_weight * sizes / (sizes.sum() or 1.0)
    embedding = RobustlyScaled(scaler), _projection(Z_target, reliance[scaler.origins])
    ensemble = Ensemble(data.task, data.encoder, members, embedding)

    if pls_weight > 0.5:
        drift = evidence_of_drift(
            *(dense(X[:, measured]) for X in (data.imputed_source.X, imputed))
        )
    else:
        drift = evidence_of_drift(
            *(Z[:, np.flatnonzero(scaler.is_quantity)] for Z in (source.X, Z_target))
        )
    # What the source domains show may move the mean by half the model's error, and no more.
    gap = abs(np.mean(ensemble.member_outputs(X_target) @ contrasts(members)[:, 0]))
    aligned = max(drift, min(domains.aligned * domains.validated, error / 2 / (gap + 1e-12)))
    for member in members:
        member.weight *= 2 * (aligned if member.aligned else 1 - aligned)
    return ensemble, aligned, error, reliance


def _projection(Z: Array, reliance: Array) -> Projected:
    """Gives the rows unit variance in all, with the columns that the model uses counting most."""
    importance = np.sqrt(reliance + (reliance.mean() / 2 or 1.0))
    deviations, axes = leading_axes(Z * importance)
    axes = importance[:, None] * axes / (np.linalg.norm(deviations) or 1)
    return Projected(Z.mean(axis=0, dtype=float), axes)


def weights_if(members: list[Member], aligned: bool) -> Array:
    """The members' weights if every row were aligned, or none."""
    totals = [sum(other.weight for other in members if other.method == m.method) for m in members]
    return np.array(totals) * [member.aligned == aligned for member in members]


def contrasts(members: list[Member]) -> Array:
    """Columns of weights: for what alignment does, and for each learner's gap from the mean."""
    weights, methods = np.array([m.weight for m in members]), np.array([m.method for m in members])
    own = [weights * (methods == method) for method in dict.fromkeys(methods)]
    gaps = [np.sqrt(w.sum()) * (w / w.sum() - weights) for w in own]
    return np.column_stack([weights_if(members, True) - weights_if(members, False), *gaps])
