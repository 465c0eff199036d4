"""Format 5 kept the state of a service in the estimator's own attributes. Today it has parts."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._core.metric import F_MEASURES, Decision
from ..ensemble._served import ServedPipeline
from ..service._decider import Decider
from ..service._describing import LogitDescriber, ValueDescriber
from ..service._labels import SeenLabels
from ..service._novelty import Novelty
from ..service._state import Service
from ..service._wrapped import ClassOutputs, ValueOutputs, WrappedModel


def _wrapped(model: Any) -> WrappedModel:
    saved = vars(model)
    offset = saved.pop("_offset_", 0.0)
    outputs: Any
    if hasattr(model, "classes_"):
        order = saved.pop("_order_")
        classes = model._task_.classes[: len(order)]
        has_added_classes = len(model.target_shares_) > len(order)
        shares = model._batch_.P.mean(axis=0) if has_added_classes else model.target_shares_
        outputs = ClassOutputs(classes, order, shares, None if np.isscalar(offset) else offset)
    else:
        outputs = ValueOutputs(model._level_, model._unit_, offset)
    model.estimator_ = saved.pop("_model_")
    return WrappedModel(
        original=model.model,
        estimator=model.estimator_,
        outputs=outputs,
        reader=saved.pop("_reader_"),
        n_entries=saved.pop("_width_", 0),
    )


def _decider(model: Any) -> Decider:
    saved = vars(model)
    decider = Decider(
        task=saved.pop("_task_"),
        costs=saved.pop("_costs_"),
        metric=model.metric or "accuracy",
        pos_label=saved.setdefault("pos_label_", None),
        rejects=saved.get("unknown_label") is not None,
        keeps_operating_point=saved.pop("_keeps_operating_point_", False),
        decision=saved.pop("_decision_", Decision()),
    )
    return replace(decider, on_source=decider.decision if decider.metric in F_MEASURES else None)


def gather_service(model: Any, is_wrapper: bool) -> None:
    """Move the attributes of a fitted estimator into its ``Service``."""
    saved = vars(model)
    served: Any
    if is_wrapper:
        served = _wrapped(model)
    else:
        served = ServedPipeline(model.estimator_, model._kind_, model._magnitudes_)
    reference = saved.pop("_reference_", None)
    embedding = saved.pop("_embedding_", None)
    describer: Any
    decider = novelty = None
    if hasattr(model, "classes_"):
        groups = saved.pop("_groups_", np.zeros((1, 0)))
        floor_shares = saved.pop("_floor_shares_", None)
        describer = LogitDescriber(groups, embedding, reference and reference.linear, floor_shares)
        decider = _decider(model)
        new_classes = saved.pop("_new_classes_", None)
        if (landmarks := saved.pop("_landmarks_", None)) is not None:
            novelty = Novelty(landmarks, saved.pop("_cells_"), new_classes)
    else:
        groups = saved.pop("_groups_", np.zeros((1, 1)))
        describer = ValueDescriber(groups, saved.pop("_level_"), saved.pop("_unit_"), embedding)
    model._service_ = Service(
        model=served,
        describer=describer,
        reference=reference,
        batch=saved.pop("_batch_", None),
        labels=saved.pop("_labels_", SeenLabels()),
        correction=saved.pop("_correction_", None),
        held_out=saved.pop("_held_out_", None),
        decider=decider,
        novelty=novelty,
        report=model.report_,
        seed=saved.pop("_seed_", 0),
        is_source=saved.pop("_is_source_", False),
    )
