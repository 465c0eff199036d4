"""From the ensembles and wrappers of format 4 to a pipeline of today's classes in service."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from sklearn.utils import Bunch

from .._core.estimators import changed
from .._core.metric import Decision, positive_label
from .._core.task import Classification
from .._stats.gaussian import Location
from .._stats.held_out import HeldOut
from ..ensemble._gate import PrincipalAxes
from ..pipeline import Pipeline
from ..service._batch import Batch
from ..service._labels import SeenLabels
from ..service._novelty import Landmarks
from ..service._reference import Reference
from . import _parts as parts

#: The held-out rows were not counted. This many give about the intervals that were reported.
_N_ROWS = 500


def _members(old: Any, state: Any) -> Bunch:
    """Return the members by name, of which two could be the same."""
    shared = {"classes_": old.task.classes} if hasattr(old.task, "classes") else vars(state)
    shared = {key: shared[key] for key in ("classes_", "level", "unit") if key in shared}
    members = Bunch()
    for i, member in enumerate(old.members):
        name = member.name if member.name not in members else f"{member.name} {i}"
        members[name] = parts.OldMember()
        vars(members[name]).update(vars(member), **shared)
    return members


def _vote(model: Any, old: Any, state: Any) -> Any:
    members = _members(old, state)
    saved = vars(model)
    is_classifier = hasattr(old.task, "classes")
    vote: Any = (parts.OldVotingClassifier if is_classifier else parts.OldVotingRegressor)(
        list(members.items())
    )
    weights = np.array([member.weight for member in old.members])
    vars(vote).update(
        named_estimators_=members,
        weights_=weights,
        adapts_=np.array([member.role == "adapting" for member in old.members]),
        aligns_=np.array([member.aligned for member in old.members]),
        prior_estimator_=None,
        held_out_=None,
        failures_=[],
        _priors_=weights,
        _exponents_=None,
        _scale_=old.scale,
        _offset_=old.offset if is_classifier else state.unit * old.offset,
    )
    if is_classifier:
        vote.classes_ = old.task.classes
        vote._reader_ = old.encoder
        shares = model.report_.source_shares[np.isin(model.classes_, vote.classes_)]
        vote._source_shares_ = shares
        vote.target_shares_ = model.target_shares_
        vote._source_classes_ = saved.pop("_source_classes_", None)
    elif (axes := getattr(saved.pop("_alignment_", None), "axes", None)) is not None:
        view = parts.OldView(view=axes.view[:1])
        vote._axes_ = PrincipalAxes(axes.columns, axes.mean, axes.deviations, axes.axes, view)
        vote._methods_ = np.unique([m.method for m in old.members], return_inverse=True)[1]
    return vote


def _pipeline(model: Any, old: Any, state: Any) -> Pipeline:
    saved = vars(model)
    extractor = saved.pop("_extractor_", None)
    conversion = saved.pop("_conversion_", None)
    model._kind_ = getattr(extractor, "kind", "table")
    features = getattr(extractor, "transformer", None)
    encoder: Any = parts.OldTableEncoder()
    encoder.reader_ = old.encoder
    encoder.n_features_in_ = len(old.encoder.names)
    if conversion is not None:
        encoder._conversion_ = conversion
        if features is not None:
            features = changed(parts.OldFeatures(), transformer=features, conversion=conversion)
    steps = [("features", features)] * (features is not None)
    return Pipeline([*steps, ("encode", encoder), ("vote", _vote(model, old, state))])


def _reference(model: Any, is_source: bool) -> Reference | None:
    saved = vars(model)
    report = model.report_
    gaussian = saved.pop("_gaussian_", None)
    columns = saved.pop("_column_summary_", None)
    if columns is None:
        return None
    if not is_source:
        return Reference(columns, gaussian, _N_ROWS, False)
    if hasattr(model, "classes_"):
        shares = model.estimator_[-1]._source_shares_
        score = report.source_accuracy
        held = HeldOut(score, _N_ROWS, shares, score)
        of_y = shares
    else:
        moments = np.array([report.source_mean, model._unit_])
        held = HeldOut(report.source_rmse, _N_ROWS, moments, 4.0)
        of_y = report.source_mean
    return Reference(
        columns, gaussian, _N_ROWS, True, None, held if held.score > 0 else None, None, of_y
    )


def _batch(model: Any, state: Any) -> Batch:
    report = model.report_
    expected = None
    is_classifier = hasattr(model, "classes_")
    if report.knows_source and is_classifier:
        # After labels the estimate without them is lost, and the one with them stands in.
        expected = (report.estimated_accuracy, *report.accuracy_interval)
    elif report.knows_source:
        middle = np.log(state.unit * state.expected_rmse)
        expected = tuple(middle + 1.86 * state.uncertainty * np.array([0, -1, 1]))
    known = (
        state.known_shares if is_classifier else report.target_mean if state.knows_mean else None
    )
    return Batch(
        n_rows=report.n_target or len(state.sample.decision),
        sample=state.sample,
        rows_repeat=state.rows_repeat,
        location=getattr(state, "location", Location(np.zeros(1))),
        distance=report.distance,
        known=known,
        expected=expected,
        P=getattr(state, "P", None),
        unadapted=getattr(state, "unadapted", None),
    )


def _keep_labels(model: Any, state: Any) -> None:
    model._labels_ = SeenLabels(state.labels, getattr(state, "earlier", None))
    model._correction_ = state.correction
    model._held_out_ = state.held_out
    model._batch_ = _batch(model, state)
    model._seed_ = state.seed
    model._groups_ = state.groups
    if hasattr(model, "classes_"):
        model._task_ = state.task
        model._costs_ = state.costs
        model._cells_ = state.cells
        model._landmarks_ = state.landmarks or Landmarks(
            cast(Any, parts.OneLandmark()),
            np.zeros((1, 1)),
            np.ones(1),
            np.ones(1),
            state.P.mean(axis=0)[None],
            1.0,
            np.eye(1),  # type: ignore[arg-type]
        )
        model._new_classes_ = getattr(state, "new_classes", None)
        model._decision_ = getattr(state, "decision", Decision())


def put_in_service(model: Any, is_wrapper: bool) -> None:
    """Rebuild a fitted ``AutoAdapt`` estimator, or what ``skda.adapt`` returned, in place."""
    saved = vars(model)
    old = saved.pop("_ensemble_")
    state = saved.pop("_target_")
    for name in "_calibration_", "_baseline_", "prior_estimator_":
        saved.pop(name, None)
    if hasattr(model, "classes_"):
        model._floor_shares_ = getattr(old, "doubted_shares", None)
        # The last class was the positive one.
        model.pos_label_ = positive_label(
            model.metric, model.classes_, np.ones(2), model.classes_[-1]
        )
        model.report_ = replace(model.report_, pos_label=model.pos_label_)
        model._task_ = Classification(model.classes_)
        model._costs_ = np.ones(len(model.classes_)) * model._costs_
    else:
        model._level_ = state.level
        model._unit_ = state.unit
    if is_wrapper:
        model.report_ = replace(model.report_, knows_source=False)
        model._reader_ = old.encoder
        model._width_ = 256 * saved.pop("_reads_columns_", False)
        model._reader_.strict = False
        model._embedding_ = parts.OldWrapperEmbedding(scaler=old.scaler)
        model._offset_ = old.offset if hasattr(model, "classes_") else state.unit * old.offset
    else:
        model.estimator_ = _pipeline(model, old, state)
        model._embedding_ = parts.OldView(view=old.embedding) if state else None
    model._reference_ = _reference(model, not is_wrapper)
    if state is not None:
        _keep_labels(model, state)
    else:
        model._groups_ = np.zeros((len(old.members), 0))
    if old.is_source and not is_wrapper:
        model.estimator_ = model.estimator_.as_source()
        model._is_source_ = True
