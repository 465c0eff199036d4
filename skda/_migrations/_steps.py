"""One function for each step between formats.

Each is called on every object of a pickle, the inner ones first. Before format 4 only estimators
had a stamp, so other objects go through all the steps, which leave later state alone.
"""

import inspect
from typing import Any

import numpy as np

from .._core.estimators import is_fitted
from .._core.typing import Array
from .._stats.scaling import Standardize
from .._stats.share_blend import angles
from .._tables.column_types import Categories
from .._tables.diagnostics import findings_of_table
from ..service._novelty import Embedding
from ._clipping import clipping, keep_clipping
from ._conversion import converting, keep_conversion
from ._ensemble import add_mixture, add_report_fields, rebuild_ensemble
from ._gathering import gather_service
from ._parts import HardVoter
from ._service import put_in_service


def _rename(state: dict[str, Any], **names: str) -> None:
    state.update({new: state.pop(old) for old, new in names.items() if old in state})


def _to_format_2(value: Any, kinds: set[str]) -> None:
    state = vars(value)
    if "Standardizer" in kinds and "scaler" not in state:
        value.scaler = Standardize.by(state.pop("mean"), state.pop("scale"))
    if "SPLClassifier" in kinds and is_fitted(value):
        state.update(_sharpness_=10.0, _costs_=1.0)
    if "AutoAdaptClassifier" in kinds and is_fitted(value):
        add_mixture(value)
    if "AdaptationReport" in kinds and "_interval" not in state:
        add_report_fields(value)


def _to_format_3(value: Any, kinds: set[str]) -> None:
    state = vars(value)
    if "PictureReader" in kinds:
        state.setdefault("whites", (65535,))
    if "Encoder" in kinds and not hasattr(value, "projection"):
        value.projection = None
    if "TargetScorer" in kinds:
        state.setdefault("labeled", None)
    if "TwoMapsMixin" in kinds and is_fitted(value):
        state.setdefault("_witness_", None)
    if "BaseDeep" in kinds and is_fitted(value):
        state.setdefault("_integers_", False)
    if "BaseDeepClassifier" in kinds and is_fitted(value):
        from ..deep._safeguards._survey import ShiftEstimate

        even = np.full(len(value.classes_), 1 / len(value.classes_))
        state.update(_outlook_=ShiftEstimate(), _source_shares_=even, _costs_=None)
    if "History" in kinds and "fingerprint" in value[-1]:  # A checkpoint's.
        value[-1]["batches"] = [{"event_fingerprint": value[-1].pop("fingerprint")}]


def _to_format_4(value: Any, kinds: set[str]) -> None:
    state = vars(value)
    if "BaseAdapter" in kinds:
        _rename(state, _source_was_wild_="_had_outliers_", _witness_="_domain_classifier_")
        _rename(state, _outlook_="_shift_", _sharpness_="_inverse_temperature_")
    if kinds & {"BaseAdaptationRegularized", "SPLClassifier"} and is_fitted(value):
        value._shift_ = None
    if "ShiftEstimate" in kinds:
        state.update(source=None, offsets=0.0)
    if "BaseDeepClassifier" in kinds and is_fitted(value):
        shares = vars(value._shift_).pop("shares", None)
        if "BaseAdaptingClassifier" in kinds:
            value.target_shares_ = value._source_shares_ if shares is None else shares
            held_back = {"DTNClassifier", "DSANClassifier"} & kinds
            value.adaptation_ = value._shift_.trust if held_back else 1.0
    if "PictureReader" in kinds:
        value.wide_colours = False
    if "Rescale" in kinds and "dtype" in state:
        value.register_buffer("like", value.mean.new_zeros((), dtype=state.pop("dtype")))
    if "Encoder" in kinds:
        state.setdefault("has_class_token", True)
    if "Categories" in kinds:
        del state["seen"]
        state.update(vars(Categories.of(list(state.pop("positions")))))
    if "TargetScorer" in kinds:
        from ..model_selection._committee import Committee

        value.committee = Committee()
    if "BaseAutoAdapt" in kinds and is_fitted(value):
        rebuild_ensemble(value)


def _to_format_5(value: Any, kinds: set[str]) -> None:
    state = vars(value)
    state.pop("_had_outliers_", None)
    if "_screens" in state:
        value._checks_units = state.pop("_screens")
    if "BaseAdapter" in kinds and is_fitted(value):
        keep_conversion(value)
    if "StandardizeMixin" in kinds and is_fitted(value):
        value.scaler_ = None
    if "TwoMapsMixin" in kinds and is_fitted(value):
        state.update(source_bounds_=None, target_bounds_=None)
    if "Standardizer" in kinds and (bounds := state.pop("bounds", None)) is not None:
        # These bounds were on the standardised values.
        scaler = value.scaler
        varies = value.scaler.factor_ > 0
        raw = scaler.mean_ + np.array(bounds, float) / np.where(varies, scaler.factor_, 1)
        scaler.tails_ = clipping(np.where(varies, raw, [[-np.inf], [np.inf]]))
    if "target_shares_" in state and "BaseService" not in kinds:
        value.prior_estimator_ = None
    if "BaseDeepClassifier" in kinds and isinstance(state.get("target_shares"), str):
        value.fallback = False
    if "BaseTargetSearch" in kinds and is_fitted(value):
        value._labels_ = labels = getattr(value, "classes_", None)
        value._pos_label_ = None if labels is None else labels[-1]
    if "SignalFeatures" in kinds and is_fitted(value):
        size = state.pop("_frame_")
        length = value._shape_[1]
        sizes = size, int(np.clip(length // value.n_stages_, 2, size))
        # These frames overlapped by half, and so could miss the end of a window.
        value._frames_, value._stage_frames_ = (
            np.arange(0, length - n + 1, n - n // 2)[:, None] + np.arange(n) for n in sizes
        )
        value.n_bands_ = value.n_bands
        value.n_samples_ = 0
    if "TextFeatures" in kinds and is_fitted(value):
        words = state.pop("_words_")
        value._terms_ = [] if words is None else [words]
    if "InputColumns" in kinds:
        state.pop("units", None)
    if "TableReader" in kinds:
        value.strict = True
    if kinds & {"Numbers", "Dates"}:
        state.pop("lenient", None)
    if "Categories" in kinds:
        state.pop("expected", None)
        state["unknown"] = 0.0
    if "MetaFeatures" in kinds:
        state["scores"] = value.decision[:, :0]
    if "Labels" in kinds:
        ones = np.ones(len(value.y), dtype=bool)
        state.update(batches=state.pop("calls"), learns=ones, is_fair=ones)
    if "Landmarks" in kinds:
        state["locate"] = Embedding(*map(state.pop, ("scaler", "axes", "center")))
    if "BaseService" in kinds and is_fitted(value):
        put_in_service(value, "BaseAdapted" in kinds)
    if "BaseReport" in kinds:
        state["_findings"] = findings_of_table(value._columns)


def _reach_of(posterior: Any) -> Array:
    """Return how far a mixture of Dirichlet distributions reaches, as 90% of a normal one does."""
    sizes = posterior.concentrations.sum(axis=1, keepdims=True)
    means = angles(posterior.concentrations / sizes)
    variances = 1 / (4 * sizes) + (means - posterior.weights @ means) ** 2
    return 1.645 * np.sqrt(posterior.weights @ variances)


def _to_format_6(value: Any, kinds: set[str]) -> None:
    state = vars(value)
    if "PictureReader" in kinds:
        value.levels = value.measure_levels()
    if "BaseDeep" in kinds and is_fitted(value):
        value._use(cuda_graph=False)
    if "BaseAdaptingClassifier" in kinds and is_fitted(value):
        value._use(base_classifier=None)
    keep_clipping(value, kinds)
    if "Dates" in kinds:
        state["years"] = (1678, 2261)
    if "SourceClasses" in kinds:
        state.pop("tally", None)
    if "Shift" in kinds:
        del state["drift"]
        posterior = state.pop("posterior", None)
        state.update(is_measured=posterior is not None, reach=posterior and _reach_of(posterior))
    if "ComBat" in kinds and is_fitted(value):
        value._sites_ = {}
    if "JDOTClassifier" in kinds and is_fitted(value):
        value.prior_estimator_ = None
    if "TrAdaBoostClassifier" in kinds and is_fitted(value):
        value.estimators_ = [HardVoter(estimator=each) for each in value.estimators_]
    if "TrAdaBoostRegressor" in kinds and is_fitted(value):
        value.offset_ = 0.0
    if "Labels" in kinds:
        del state["hashes"]
        state.update(digests=np.zeros(len(value.y), int), scored_y=value.y)
    if "HeldOut" in kinds:
        state["decisions"] = {}
    if "Booster" in kinds:
        del state["is_classifier"]
        state["objective"] = value.of(value.booster).objective
    if "BaseAdaptiveVoting" in kinds and "OldVotingClassifier" not in kinds:
        state.pop("_scale_", None)
    if "BaseService" in kinds and is_fitted(value):
        gather_service(value, "BaseAdapted" in kinds)
    if "_conversion_" in state and "OldTableEncoder" not in kinds:
        value.__class__ = converting(value.__class__)


_STEPS = {2: _to_format_2, 3: _to_format_3, 4: _to_format_4, 5: _to_format_5, 6: _to_format_6}


def migrate(value: Any, saved: int) -> None:
    """Bring an object of format ``saved`` up to date, in place."""
    skda_classes = [cls for cls in type(value).__mro__ if cls.__module__.startswith("skda.")]
    for cls in skda_classes if hasattr(value, "get_params") else ():
        for name, parameter in inspect.signature(cls.__init__).parameters.items():  # type: ignore[misc]
            if parameter.default is not parameter.empty:
                vars(value).setdefault(name, parameter.default)
    for target, step in _STEPS.items():
        if saved < target:
            step(value, {cls.__name__ for cls in [type(value), *skda_classes]})
