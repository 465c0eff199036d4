"""From the ensembles of formats 1 to 3 to the records that those of format 4 load as."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LinearRegression

from .._core.numeric.maps import FeatureMap, Scaling
from .._core.task import Classification, task_of
from .._core.typing import Array
from .._stats.scaling import Standardize
from .._tables.reader import TableReader
from ..service._correction import LogitCorrection, ValueCorrection
from ..service._describing import MetaFeatures
from ..service._labels import Labels
from . import _views as views
from ._paths import Record


def _member(name: str, role: str, method: str, estimator: Any, view: Any, weight: float) -> Any:
    fields = {"name": name, "role": role, "method": method, "estimator": estimator, "view": view}
    return Record(**fields, weight=weight, aligned=False, inverse_temperature=1.0)


def add_report_fields(report: Any) -> None:
    # The estimate was often a unit of log-odds off.
    interval = tuple(expit(logit(report.estimated_accuracy) + np.array([-1.2, 1.2])).tolist())
    fields = {"adapting": 1.0, "unfamiliar_share": 0.0, "n_labels": 0, "_interval": interval}
    vars(report).update(fields, _agreements=report._members["agreement"])
    # It did not describe the columns or the rows.
    names = (
        "column",
        "shift",
        "reliance",
        "missing in source",
        "missing in target",
        "new categories",
    )
    vars(report).update(_columns={name: [] for name in names}, _unfamiliar=np.zeros(0, int))


def add_mixture(model: Any) -> None:
    """Bring an ensemble from format 1, which took finite numbers only, to format 2."""
    vote = vars(model).pop("_vote_")
    offsets = vars(model).pop("_offsets_")
    vote.sharpness = 8.0
    for view in vote.views:
        if scaler := vars(view).pop("scaler", None):
            view.source = scaler._side(is_source=True)
            view.target = scaler._side(is_source=False)
    for reduction in vote.reductions.values():
        if (pca := reduction.pca) is not None:
            mean = getattr(pca, "mean_", np.zeros(pca.n_features_in_))
            reduction.pca = FeatureMap(Scaling(mean), weights=pca.components_.T)
    encoder = TableReader()
    width = model.n_features_in_
    vars(encoder).update(
        names=list(range(width)), columns=[], owner=np.arange(width), fill=np.full(width, np.nan)
    )
    model._mixture_ = Record(encoder=encoder, plain=None, votes=[vote], is_source=False)
    model._mixture_.sharpness, model._mixture_.offsets = (
        (1.0, 0.0) if offsets is None else (1.5, offsets)
    )
    model._costs_ = 1.0
    model._ledger_ = None


def _scaler(old: Any) -> views.OldScaler:
    scaler: Any = views.OldScaler(**vars(old))
    moved = old.alignment
    scaler.is_quantity = vars(scaler).pop("graded")
    scaler.alignment = Standardize.by(-moved.shift / moved.stretch, 1 / moved.stretch)
    return scaler


def _base_member(old: Any, estimator: Any, view: Any) -> Any:
    member = _member(old.name, "base", old.name.rpartition(" (")[0], estimator, view, old.weight)
    member.aligned = old.method == "aligned"
    return member


def _base_members(plain: Any) -> tuple[list[Any], views.RobustlyScaled]:
    scaler = _scaler(plain.tamer)
    steps = {
        "as it is": views.RobustlyScaled(scaler=scaler, aligned=False),
        "aligned": views.RobustlyScaled(scaler=scaler, aligned=True),
    }
    half = len(plain.members) // 2
    members = [m for i in range(half) for m in plain.members[i::half]]
    return [_base_member(m, m.estimator, (steps[m.method],)) for m in members], steps["as it is"]


def _voting_members(vote: Any, imputer: views.Imputed) -> list[Any]:
    used = {m.view: vote.views[m.view] for m in vote.members if m.view is not None}
    scalers = {
        i: views.Standardized(root=v.root, source=v.source, target=v.target)
        for i, v in used.items()
    }
    pcas = {i: views.Components(pca=reduction.pca) for i, reduction in vote.reductions.items()}
    members = []
    for m in vote.members:
        member = _member(m.name, "own", m.method, m.estimator, (imputer,), m.weight)
        if m.view is not None:
            member.role = "adapting"
            member.aligned = used[m.view].per_domain
            member.view += (scalers[m.view], pcas[m.view]) if m.reduced else (scalers[m.view],)
            member.inverse_temperature = vote.sharpness
        members.append(member)
    return members


def _classifiers(model: Any, old: Any) -> Any:
    new = Record(task=task_of(model), encoder=old.encoder, members=[], embedding=())
    new.scale = old.sharpness
    new.offset = old.offsets
    new.is_source = old.is_source
    if old.plain is not None:
        new.members, as_is = _base_members(old.plain)
        new.embedding = as_is, views.Leaves(trees=old.plain.trees)
    for vote in old.votes:
        new.members += _voting_members(vote, views.Imputed(encoder=old.encoder))
    kernels = [member for member in new.members if member.method == "ARRLS"]
    if old.plain is None and kernels:
        new.embedding = *kernels[-1].view, views.UnitRows()
    return new


def _regressors(model: Any, old: Any) -> Any:
    members, as_is = _base_members(old.plain)
    for m in old.spectral:
        pls = m.estimator
        linear = LinearRegression()
        linear.coef_ = pls.coef
        linear.intercept_ = pls.level
        mean = pls.target_mean if m.method == "aligned" else pls.source_mean
        view = (
            views.Imputed(encoder=old.encoder),
            views.Centered(columns=pls.columns, source_mean=pls.source_mean, target_mean=mean),
        )
        members.append(_base_member(m, linear, view))
    embedding = as_is, views.Projected(center=old.center, axes=old.axes)
    new = Record(task=task_of(model), encoder=old.encoder, members=members, embedding=embedding)
    new.scale = 1.0
    new.offset = old.offset
    new.is_source = old.is_source
    return new


def _group_means(members: list[Any]) -> Array:
    """Return the weights of each group of members,
    in the order that a saved correction has them.
    """
    groups: dict[Any, Array] = defaultdict(lambda: np.zeros(len(members)))
    for i, m in enumerate(members):
        keys: list[Any] = [m.method] * (m.role != "base") + [(m.role, m.aligned)] * (
            m.role != "own"
        )  # type: ignore[operator]
        for key in keys + ["linear"] * hasattr(m.estimator, "coef_"):
            groups[key][i] = m.weight + 1e-12
    return np.column_stack([group / group.sum() for group in groups.values()])


def _contrasts(members: list[Any]) -> Array:
    """Return a regressor's groups: what alignment does, and each learner's gap from the mean."""
    weights = np.array([m.weight for m in members])
    methods = np.array([m.method for m in members])
    totals = np.array([weights[methods == method].sum() for method in methods])
    of_method = [weights * (methods == method) for method in dict.fromkeys(methods)]
    gaps = [np.sqrt(w.sum()) * (w / w.sum() - weights) for w in of_method]
    return np.column_stack([totals * [1 if m.aligned else -1 for m in members], *gaps])


def _state(model: Any, old: Any) -> Any:
    members = model._ensemble_.members
    classifies = hasattr(model, "classes_")
    # A classifier's directions were stored in units of their prior deviations.
    n_groups = old.sample.steps.shape[2] - 1
    priors = np.array([0.3] + [0.25] * n_groups, np.float32) if classifies else 1.0

    def features(clues: Any) -> MetaFeatures:
        return MetaFeatures(clues.logits, clues.steps / priors, clues.places, clues.logits[:, :0])

    fields = vars(old) | {"sample": features(old.sample)}
    if (labels := old.labels) is not None:
        fields["labels"] = Labels.of(
            features(labels.clues),
            labels.y,
            np.zeros(len(labels.y), int),
            np.zeros((len(labels.y), int(classifies))),
            True,
        )
        c = old.correction
        fields["correction"] = (
            LogitCorrection(c.offsets, c.steps * priors, c.landmarks, c.local)
            if classifies
            else ValueCorrection(c.offset, c.steps, c.landmarks, c.local, c.reach)
        )
    if classifies:
        fields["costs"] = old.costs * np.ones(len(model.classes_))
        return Record(
            **fields,
            groups=_group_means(members),
            task=Classification(model.classes_),
            landmarks=None,
            cells=np.zeros(len(old.P), dtype=int),
        )
    fields["uncertainty"] = fields.pop("doubt")
    return Record(**fields, groups=_contrasts(members))


def rebuild_ensemble(model: Any) -> None:
    """Bring an ensemble from format 3 to format 4."""
    mixture = vars(model).pop("_mixture_")
    ledger = vars(model).pop("_ledger_")
    classifies = hasattr(model, "classes_")
    if classifies:
        model.target_shares_ = model.report_.target_shares
    model._ensemble_ = (_classifiers if classifies else _regressors)(model, mixture)
    model._target_ = None if ledger is None else _state(model, ledger)
