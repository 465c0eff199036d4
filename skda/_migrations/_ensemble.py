"""The steps' work on the ``AutoAdapt`` estimators, whose old parts load as records."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

from .._core.numeric.maps import FeatureMap, Scaling
from .._core.saving import Saved
from .._core.scaling import Standardize
from .._core.tabular import TableEncoder
from .._core.task import Classification, task_of
from .._core.typing import Array
from ..ensemble import AdaptationReport
from ..ensemble import _views as views
from ..ensemble._classification_state import ClassificationState
from ..ensemble._correction import LogitCorrection, MetaFeatures, ValueCorrection
from ..ensemble._labels import Labels
from ..ensemble._members import Ensemble, Member
from ..ensemble._regression_state import RegressionState
from ..ensemble._regressor import contrasts
from ._paths import Record

_REFIT = "This model was saved by an earlier release, without what this needs. Refit it."


class UnknownTarget(Saved):
    """Format 1 kept nothing of its target."""

    correction = new_classes = None

    def decide(self, P: Array) -> Array:
        return P.argmax(axis=1)

    def __getattr__(self, name: str) -> Any:
        raise (AttributeError(name) if name.startswith("_") else NotFittedError(_REFIT))


class UnknownSource(Saved):
    """Formats 1 to 3 kept too little of their source to follow a new batch."""

    def locate(self, X: Any) -> Any:
        raise NotFittedError(_REFIT)


class NoLandmarks(Saved):
    """Formats 2 and 3 kept none. One familiar landmark stands for all rows."""

    points, familiarity = np.zeros((1, 0)), np.ones(1)

    def locate(self, X: Any) -> Array:
        return np.zeros((X.shape[0], 0))

    def cells(self, positions: Array) -> Array:
        return np.zeros(len(positions), dtype=int)

    def blur(self, positions: Array, is_new: Array) -> Array:
        return positions

    def vouched(self, positions: Array) -> Any:
        return self

    def score(self, *args: Any) -> Any:
        raise NotFittedError(_REFIT)

    new_classes = score


class ReportWithoutColumns(AdaptationReport):
    """Format 1 did not describe the columns or the rows."""

    @property
    def columns(self) -> Any:
        raise NotFittedError(_REFIT)

    unfamiliar_rows = columns

    def _drift_lines(self) -> list[str]:
        return []

    def _tables(self) -> dict[str, Any]:
        return {"Class proportions:": self.table}


def add_report_fields(report: Any) -> None:
    # The estimate was often a unit of log-odds off.
    interval = tuple(expit(logit(report.estimated_accuracy) + np.array([-1.2, 1.2])).tolist())
    fields = {"adapting": 1.0, "unfamiliar_share": 0.0, "n_labels": 0, "_interval": interval}
    vars(report).update(fields, _agreements=report._members["agreement"])
    object.__setattr__(report, "__class__", ReportWithoutColumns)


def add_mixture(model: Any) -> None:
    """From format 1, which took finite numbers only."""
    vote, offsets = vars(model).pop("_vote_"), vars(model).pop("_offsets_")
    vote.sharpness = 8.0
    for view in vote.views:
        if scaler := vars(view).pop("scaler", None):
            view.source, view.target = scaler._side(is_source=True), scaler._side(is_source=False)
    for reduction in vote.reductions.values():
        if (pca := reduction.pca) is not None:
            mean = getattr(pca, "mean_", np.zeros(pca.n_features_in_))
            reduction.pca = FeatureMap(Scaling(mean), weights=pca.components_.T)
    encoder, width = TableEncoder(), model.n_features_in_
    vars(encoder).update(
        names=list(range(width)), columns=[], owner=np.arange(width), fill=np.full(width, np.nan)
    )
    model._mixture_ = Record(encoder=encoder, plain=None, votes=[vote], is_source=False)
    model._mixture_.sharpness, model._mixture_.offsets = (
        (1.0, 0.0) if offsets is None else (1.5, offsets)
    )
    model._costs_, model._ledger_ = 1.0, None


def _scaler(old: Any) -> views.ArcsinhScaler:
    scaler, moved = object.__new__(views.ArcsinhScaler), old.alignment
    vars(scaler).update(vars(old), linear=False, source_bounds=None)
    scaler.is_quantity = vars(scaler).pop("graded")
    scaler.alignment = Standardize.by(-moved.shift / moved.stretch, 1 / moved.stretch)
    return scaler


def _base_member(old: Any, estimator: Any, view: Any) -> Member:
    method = old.name.rpartition(" (")[0]
    return Member(old.name, "base", method, estimator, view, old.weight, old.method == "aligned")


def _base_members(plain: Any) -> tuple[list[Member], views.RobustlyScaled]:
    scaler = _scaler(plain.tamer)
    steps = {
        "as it is": views.RobustlyScaled(scaler),
        "aligned": views.RobustlyScaled(scaler, True),
    }
    half = len(plain.members) // 2
    members = [m for i in range(half) for m in plain.members[i::half]]
    return [_base_member(m, m.estimator, (steps[m.method],)) for m in members], steps["as it is"]


def _voting_members(vote: Any, imputer: views.Imputed) -> list[Member]:
    used = {m.view: vote.views[m.view] for m in vote.members if m.view is not None}
    scalers = {i: views.Standardized(v.root, v.source, v.target) for i, v in used.items()}
    pcas = {i: views.Components(reduction.pca) for i, reduction in vote.reductions.items()}
    members = []
    for m in vote.members:
        member = Member(m.name, "own", m.method, m.estimator, (imputer,), m.weight)
        if m.view is not None:
            member.role, member.aligned = "adapting", used[m.view].per_domain
            member.view += (scalers[m.view], pcas[m.view]) if m.reduced else (scalers[m.view],)
            member.inverse_temperature = vote.sharpness
        members.append(member)
    return members


def _classifiers(model: Any, old: Any) -> Ensemble:
    new = Ensemble(task_of(model), old.encoder, [], (), old.sharpness, old.offsets, old.is_source)
    if old.plain is not None:
        new.members, as_is = _base_members(old.plain)
        new.embedding = as_is, views.Leaves(old.plain.trees)
    for vote in old.votes:
        new.members += _voting_members(vote, views.Imputed(old.encoder))
    kernels = [member for member in new.members if member.method == "ARRLS"]
    if old.plain is None and kernels:
        new.embedding = *kernels[-1].view, views.UnitRows()
    return new


def _regressors(model: Any, old: Any) -> Ensemble:
    members, as_is = _base_members(old.plain)
    for m in old.spectral:
        pls, linear = m.estimator, LinearRegression()
        linear.coef_, linear.intercept_ = pls.coef, pls.level
        mean = pls.target_mean if m.method == "aligned" else pls.source_mean
        view = views.Imputed(old.encoder), views.Centered(pls.columns, pls.source_mean, mean)
        members.append(_base_member(m, linear, view))
    embedding = as_is, views.Projected(old.center, old.axes)
    return Ensemble(task_of(model), old.encoder, members, embedding, 1.0, old.offset, old.is_source)


def _group_means(members: list[Member]) -> Array:
    """In the order that a saved correction has them."""
    groups: dict[Any, Array] = defaultdict(lambda: np.zeros(len(members)))
    for i, m in enumerate(members):
        keys: list[Any] = [m.method] * (m.role != "base") + [(m.role, m.aligned)] * (
            m.role != "own"
        )  # type: ignore[operator]
        for key in keys + ["linear"] * hasattr(m.estimator, "coef_"):
            groups[key][i] = m.weight + 1e-12
    return np.column_stack([group / group.sum() for group in groups.values()])


def _state(model: Any, old: Any) -> Any:
    members, classifies = model._ensemble_.members, hasattr(model, "classes_")
    # A classifier's directions were stored in units of their prior deviations.
    n_groups = old.sample.steps.shape[2] - 1
    priors = np.array([0.3] + [0.25] * n_groups, np.float32) if classifies else 1.0

    def features(clues: Any) -> MetaFeatures:
        return MetaFeatures(clues.logits, clues.steps / priors, clues.places)

    fields = vars(old) | {"sample": features(old.sample), "resolution": 0.0}
    if (labels := old.labels) is not None:
        fields["labels"], c = (
            Labels(
                features(labels.clues),
                labels.y,
                labels.fingerprints,
                np.zeros((len(labels.y), 0)),
                np.zeros(len(labels.y), dtype=int),
            ),
            old.correction,
        )
        fields["correction"] = (
            LogitCorrection(c.offsets, c.steps * priors, c.landmarks, c.local)
            if classifies
            else ValueCorrection(c.offset, c.steps, c.landmarks, c.local, c.reach)
        )
    if classifies:
        fields["costs"] = old.costs * np.ones(len(model.classes_))
        return ClassificationState(
            **fields,
            groups=_group_means(members),
            source_shares=model.report_.source_shares,
            unadapted_shares=model.report_.unadapted_shares,
            task=Classification(model.classes_),
            landmarks=NoLandmarks(),  # type: ignore[arg-type]
            cells=np.zeros(len(old.P), dtype=int),
            rejects=False,
        )
    fields["uncertainty"] = fields.pop("doubt")
    return RegressionState(**fields, groups=contrasts(members))


def rebuild_ensemble(model: Any) -> None:
    """From format 3."""
    mixture, ledger = vars(model).pop("_mixture_"), vars(model).pop("_ledger_")
    classifies = hasattr(model, "classes_")
    if classifies:
        model.target_shares_ = model.report_.target_shares
    model._ensemble_ = (_classifiers if classifies else _regressors)(model, mixture)
    model._gaussian_ = UnknownSource()
    model._target_ = UnknownTarget() if ledger is None else _state(model, ledger)
