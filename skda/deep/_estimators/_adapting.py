"""The fit of an adapting classifier: for the target's class shares, and no further than is safe."""

import copy
from dataclasses import replace
from typing import Any

import joblib
import numpy as np
import torch

from ..._core.params import AUTO, NONE, PREDICTOR
from ..._core.typing import Array
from ..._stats.label_shift import SHARES, check_shares
from ...base import Domains
from ...image import PretrainedBackbone
from ...kernel import ARRLSClassifier
from .._safeguards._fallback import fall_back, warn_of_fallback
from .._safeguards._plan import Plan, make_plan
from .._safeguards._survey import Survey, survey_frozen, survey_network
from .._training._frozen import fit_frozen
from .._training._teacher import taught_labels
from ..objectives._base import SourceOnlyObjective
from ._classifier import BaseDeepClassifier
from ._prefixed import with_parameters
from ._prepared import Prepared
from ._settings import is_published


@with_parameters
class BaseAdaptingClassifier(BaseDeepClassifier):
    """Adds a plan for the target to the first stage of a fit, and the fall back to the third."""

    target_shares: Any = None
    base_classifier: Any = "auto"

    _rules = {"target_shares": SHARES, "base_classifier": PREDICTOR | AUTO | NONE}

    @property
    def _given_shares(self) -> Any:
        return "source" if self.target_shares is None and is_published(self) else self.target_shares

    def _automatic(self) -> dict[str, Any]:
        teacher = None
        has_backbone = isinstance(self._module, PretrainedBackbone)
        if (has_backbone or self.module is PretrainedBackbone) and not is_published(self):
            teacher = ARRLSClassifier(target_shares=self.target_shares)
        return super()._automatic() | {"base_classifier": teacher}

    def _fingerprint(self, data: Domains) -> str:
        fingerprint = super()._fingerprint(data)
        if not (self.target_shares is None or isinstance(self.target_shares, str)):
            fingerprint += str(check_shares(self.target_shares, self.classes_).round(6).tolist())
        if self._teacher is not None:
            fingerprint += joblib.hash(repr(self._teacher))
        return fingerprint

    @property
    def _teacher(self) -> Any:
        return self._used_.get("base_classifier", self.base_classifier)

    def _prepare(
        self, data: Domains, device: torch.device, rng: np.random.Generator, seed: int
    ) -> Prepared:
        """Also plan for the target: draw the source in its class shares, and ask any teacher."""
        prepared = self._with_plan(super()._prepare(data, device, rng, seed))
        plan: Any = prepared.plan
        self._follow(plan)
        if self._is_held_back(prepared):
            rows = prepared.rows.without_target()
            return replace(prepared, rows=rows, objective=SourceOnlyObjective())
        prepared = replace(prepared, rows=prepared.rows.with_class_weights(plan.class_weights))
        if self._teacher is None or data.target is None:
            return prepared
        return replace(prepared, taught_labels=self._taught_labels(prepared))

    def _is_held_back(self, prepared: Prepared) -> bool:
        """Return whether there is a target, and the plan is to keep none of the adaptation."""
        return prepared.data.target is not None and not prepared.plan.adaptation  # type: ignore[union-attr]

    def _with_plan(self, prepared: Prepared) -> Prepared:
        """Add the plan, and the survey of the domains that it rests on."""
        falls_back = self._used_["fallback"]
        has_target = prepared.data.target is not None
        given = self._given_shares
        if not has_target or (isinstance(given, str) and not falls_back):
            plan = Plan.as_given(given, self._source_shares_, self.classes_, float(has_target))
            return replace(prepared, plan=plan)

        def planned(survey: Survey) -> Prepared:
            plan = make_plan(survey, self._source_shares_, given, self.classes_, falls_back)
            return replace(prepared, survey=survey, plan=plan)

        if prepared.survey is not None:
            return planned(prepared.survey)
        if prepared.frozen is not None:
            return planned(survey_frozen(prepared.sample, prepared.frozen))
        first: Any = planned(survey_network(prepared.sample, prepared.unadapted.pilot()))
        if first.plan.known or not first.plan.offsets.any():
            return first
        # A pilot's rough features raise false alarms.
        return planned(survey_network(prepared.sample, prepared.unadapted.twin))

    def _taught_labels(self, prepared: Prepared) -> Array:
        data = prepared.data
        if isinstance(self._module, PretrainedBackbone):
            features = (prepared.frozen or fit_frozen(prepared.trainer, prepared.rows)).features
            data = data.with_parts(np.split(features, prepared.rows.store.starts[1:-1]))
        return taught_labels(self._teacher, data, self.classes_, prepared.trainer.seed)

    def _safeguard(self, prepared: Prepared) -> None:
        """Move the network towards the unadapted one as far as seems needed, and calibrate it."""
        if not self._used_["fallback"]:
            return
        network = self.net_.module_
        plan: Any = prepared.plan
        survey: Any = prepared.survey
        is_frozen = self._keep_frozen_if_better(prepared)
        if is_frozen or self._is_held_back(prepared):
            network.add_to_logits(plan.offsets)
            self.adaptation_ = 0.0
        if prepared.data.target is None:
            return
        logits = prepared.sample.target_logits(network)
        # The survey's model is a first rival, which mostly spares the training of the twin.
        is_in_doubt = plan.adaptation < 1 or plan.loses(logits, survey.logits + plan.offsets)
        if self.adaptation_ and is_in_doubt:
            unadapted = copy.deepcopy(prepared.unadapted.twin).add_to_logits(plan.offsets)
            self.adaptation_, logits = fall_back(network, unadapted, plan, prepared.sample)
        self._calibrate(logits, plan, survey.estimate.confidence)
        if not is_frozen:
            warn_of_fallback(self)
