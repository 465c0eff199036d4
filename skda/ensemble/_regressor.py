"""The regressor that needs no tuning."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.clusters import ramp
from .._core.cross_validation import folds, near_duplicates
from .._core.domains import Domain, sample_domain
from .._core.numeric.blocks import column_moments, sample_rows
from .._core.params import DEVICE_NAME, FLAG, NONE, NUMBER, SEED, draw_seed, integer, one_of
from .._core.robust_regression import robustly_weighted
from .._core.saving import Saved
from .._core.scaling import MIN_ROWS_TO_ALIGN
from .._core.typing import Array, Matrix
from ..metrics import proxy_a_distance
from . import _defaults as defaults
from ._base import BaseAutoAdapt, Fitted
from ._data import TrainingData
from ._drift import GaussianSummary, familiarity_by_distance
from ._encoders import ENCODER
from ._learners import MAX_VALIDATION_ROWS, REGRESSORS, STRAIGHT, log_rmse, permutation_importance
from ._members import Ensemble, Member
from ._multi_source import leave_one_domain_out, reweighted
from ._regression_state import MAX_KEPT_ROWS, RegressionState
from ._report import RegressionReport
from ._serving import Sample, ServingRegressor
from ._spectra import PLS, SourceAxes, fit_pls, leading_axes, suits_pls
from ._views import ArcsinhScaler, Imputed, Projected, RobustlyScaled

_MIN_ROWS = 4


class AutoAdaptRegressor(ServingRegressor, BaseAutoAdapt):
    """A regressor for any rows, which aligns the target only if an instrument moved it.

    Pass frames as they are: with text, categories, dates and missing values. The members are a
    linear model, boosted trees, the two in a row, a forest, and PLS where there are 30 measured
    columns or more. Held-out source rows weigh them. If a straight line in the columns predicts
    those rows as well, it takes their place, since it alone can follow a target beyond the source.
    ``report_`` says what moved, and how far to trust the result.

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
        data.source = robustly_weighted(data.source, linear=False)
        (level,), (variance,) = column_moments([data.source.y[:, None]], data.source.weight)
        level, unit, seed = float(level), float(np.sqrt(variance)) or 1.0, draw_seed(data.rng)
        data.source = replace(data.source, y=(data.source.y - level) / unit)
        target, relevance = data.sample_target(), _relevance(data.imputed_source)
        self._ensemble_, self._alignment_, reliance = _fit_ensemble(data, target.X, relevance, seed)

        source, distance = data.sample_source(), 0.0
        ours, theirs = data.imputed(source).X, data.imputed(target).X
        if data.target is not None:
            distance = proxy_a_distance(ours, theirs, random_state=seed)
        gaussian = GaussianSummary.fit(ours, relevance)
        location, familiarity = gaussian.locate(theirs)
        location = replace(location, a_distance=distance)
        sample = Sample(target.X, data.n_target, location, familiarity, data.rng)
        fields, findings = self._weigh(sample, self.target_mean, level, unit)
        state = RegressionState(
            **fields,
            resolution=defaults.VALUE_RESOLUTION,
            seed=seed,
            level=level,
            unit=unit,
            source_rmse=self._alignment_.source_rmse,
        )
        findings |= {
            "source_rmse": unit * state.source_rmse,
            "source_mean": level,
            "distance": distance,
        }
        unfamiliar = familiarity_by_distance(ours, theirs, relevance) < 1
        return Fitted(
            self._ensemble_,
            state,
            source,
            target,
            unfamiliar,
            reliance,
            relevance,
            findings,
            gaussian,
        )

    def _follow_members(self, sample: Sample, mean: Any) -> tuple[RegressionState, dict[str, Any]]:
        state = self._target_
        if sample.X.shape[0] >= MIN_ROWS_TO_ALIGN:
            self._ensemble_ = self._ensemble_.for_target(sample.X, None)
        fields, findings = self._weigh(sample, mean, state.level, state.unit)
        return state.for_target(**fields), findings

    def _weigh(
        self, sample: Sample, mean: float | None, level: float, unit: float
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Weigh the members for one target. Returns fields of its state, and of the report."""
        outputs, distance = self._ensemble_.member_outputs(sample.X), sample.location.a_distance
        members, aligned = self._alignment_.weighed(self._ensemble_.members, sample.X, outputs)
        self._ensemble_ = ensemble = replace(self._ensemble_, members=members, offset=0.0)
        if mean is not None:
            ensemble.offset = (mean - level) / unit - ensemble.combine(outputs).mean()
        kept = sample_rows(len(outputs), MAX_KEPT_ROWS, np.random.default_rng(0))
        outputs, groups = outputs[kept], contrasts(members)
        disagreement = np.mean(np.sum((outputs @ groups[:, 1:]) ** 2, axis=2))
        error = np.sqrt(
            self._alignment_.source_rmse**2 + disagreement + aligned * defaults.AFTER_ALIGNMENT**2
        )
        spread = defaults.LEAST_RMSE_DEVIATION + defaults.RMSE_DEVIATION * distance * (1 + aligned)
        fields = RegressionState.observe(ensemble, groups, sample.X[kept], outputs, sample.rng) | {
            "location": sample.location,
            "expected_rmse": float(error * (1 + defaults.RMSE_GROWTH * distance * (mean is None))),
            "uncertainty": float(np.hypot(spread, self._alignment_.n_source**-0.5)),
            "knows_mean": mean is not None,
        }
        means = level + unit * outputs[:, 0].mean(axis=0)
        return fields, {
            "unaligned_mean": float(means @ weights_if(members, aligned=False)),
            "aligned_mean": float(means @ weights_if(members, aligned=True)),
            "mean_given": mean is not None,
            "aligned": aligned,
            "_members": {
                "member": [member.name for member in members],
                "weight": ensemble.weights.tolist(),
                "mean": means.tolist(),
            },
        }


@dataclass(frozen=True)
class AlignmentEvidence(Saved):
    """What the source says on how far to align any target."""

    axes: SourceAxes | None
    #: The part of the vote that the source's own domains call for.
    by_domains: float
    source_rmse: float
    n_source: int

    def weighed(
        self, members: list[Member], X: Matrix, outputs: Array
    ) -> tuple[list[Member], float]:
        """The members with their weights for these encoded rows, and the aligned ones' part."""
        unaligned, aligned = (weights_if(members, flag) for flag in (False, True))
        # What the source domains show may move the mean by half the model's error, and no more.
        gap = abs(np.mean(outputs @ (aligned - unaligned)))
        part = min(self.by_domains, self.source_rmse / 2 / (gap + 1e-12))
        part = max(part, 0.0 if self.axes is None else self.axes.evidence_of_drift(X))
        weights = ((1 - part) * unaligned + part * aligned).tolist()
        return [replace(m, weight=w) for m, w in zip(members, weights, strict=True)], part


def _relevance(source: Domain) -> Array:
    """The part of the variance of standardised ``y`` that a line in each column explains."""
    weight = np.ones(len(source)) if source.weight is None else source.weight
    y = source.y - np.average(source.y, weights=weight)
    variance = column_moments([source.X], source.weight)[1]
    covariance = source.X.T @ (weight * y) / weight.sum()
    return np.clip(covariance**2 / np.where(variance > 0, variance, np.inf), 0, 1)


def _fit_ensemble(
    data: TrainingData, X_target: Matrix, relevance: Array, seed: int
) -> tuple[Ensemble, AlignmentEvidence, Array]:
    """The ensemble, the evidence for aligning it, and its reliance on each column."""
    scaler = ArcsinhScaler(data.encoder, data.source.X, X_target, relevance)
    source = replace(
        data.source, X=scaler.transform(data.source.X), rows=np.arange(len(data.source))
    )
    Z_target, imputed = scaler.transform(X_target), data.encoder.filled(X_target)

    sample = sample_domain(source, MAX_VALIDATION_ROWS, data.rng, None)
    n_folds, groups = 2 if len(sample) > 200 else 4, near_duplicates(sample.X)
    splits = list(folds(np.zeros(len(sample), int), n_folds, data.rng, groups))
    held = sample.take(np.concatenate([test for _, test in splits]))
    names = [name for name in REGRESSORS.priors if name != PLS]
    held_out = {name: REGRESSORS.cross_validate(name, sample, splits, seed)[0] for name in names}
    if suits_pls(data):
        pls, predicted = fit_pls(data, imputed)
        held_out[PLS] = predicted[held.rows]
    weights = REGRESSORS.weigh(held_out, held)
    blend = np.sum([w * held_out[name] for name, w in weights.items()], axis=0)
    pls_weight, measured = weights.pop(PLS, 0.0), data.encoder.measured

    # Only a straight line can follow a target beyond the source. It takes over from the other
    # learners as far as they prove to add nothing to it.
    linear = ArcsinhScaler(data.encoder, data.source.X, X_target, relevance, linear=True)
    rows = replace(sample, X=linear.transform(data.source.X[sample.rows]))
    line = REGRESSORS.cross_validate(STRAIGHT, rows, splits, seed)[0]
    straight = ramp(log_rmse(line, held) - log_rmse(blend, held), defaults.STRAIGHT_LINE)
    straight *= 1 - pls_weight
    weights = {name: (1 - straight) * w for name, w in weights.items() if straight < 1}
    pls_weight *= 1 - straight
    error = float(np.exp(log_rmse((1 - straight) * blend + straight * line, held)))

    domains = leave_one_domain_out(
        data, scaler, Z_target, REGRESSORS, defaults.REGRESSOR_ALIGNMENT_PENALTY
    )
    members, reliance = [], np.zeros(len(measured))
    for own, parts in (scaler, weights), (linear, {STRAIGHT: straight} if straight else {}):
        fitted = REGRESSORS.members(reweighted(data.source, domains.factor), own, parts, seed, 0.5)
        members += fitted
        reliance += sum(parts.values()) * permutation_importance(
            fitted, own, X_target, data.encoder.owner, data.rng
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
        axes = SourceAxes.fit((Imputed(data.encoder),), np.flatnonzero(measured), data.source.X)
    else:
        axes = SourceAxes.fit(embedding[:1], np.flatnonzero(scaler.is_quantity), data.source.X)
    by_domains = domains.aligned * domains.validated
    return ensemble, AlignmentEvidence(axes, by_domains, error, len(source)), reliance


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
