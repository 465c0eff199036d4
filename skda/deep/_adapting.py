"""The fit of an adapting classifier: for the target's class shares, and no further than is safe."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from .._stats.label_shift import SHARES, check_shares
from .._stats.shift_model import with_shares
from ..base import Domains
from ._callbacks import acting_on_weights
from ._classifier import BaseDeepClassifier, sample_target
from ._net import AdaptationNet
from ._objective import WARMUP_SHARE, Objective, SourceOnlyObjective
from ._settings import is_published
from ._shift import Plan, fall_back, make_plan, warn_of_fallback
from ._training import Run


class PilotObjective(SourceOnlyObjective):
    """A short fit of the source, for a first view of the target."""

    def plan(self, n_steps: int) -> list[int]:
        return [max(1, round(WARMUP_SHARE * n_steps))]


@dataclass(kw_only=True, eq=False, repr=False)
class BaseAdaptingClassifier(BaseDeepClassifier):
    """Adds ``target_shares``, and the fall back towards the unadapted network."""

    target_shares: Any = None

    _rules = {"target_shares": SHARES}

    @property
    def _assumes_source_shares(self) -> bool:
        as_published = self.target_shares is None and is_published(self)
        return as_published or isinstance(self.target_shares, str)

    def _known_shares(self) -> Any:
        if self.target_shares is None or isinstance(self.target_shares, str):
            return None
        return check_shares(self.target_shares, self.classes_)

    def _fingerprint(self, data: Domains) -> str:
        known = self._known_shares()
        return super()._fingerprint(data) + ("" if known is None else str(known.round(6).tolist()))

    def _train(self, data: Domains, run: Run) -> None:
        falls_back, shares = self._used_["fallback"], self._source_shares_
        if data.X_target is None or (self._assumes_source_shares and not falls_back):
            known = self._known_shares()
            plan = Plan(shares if known is None else known, shares, float(data.target is not None))
            return self._follow(plan, data, run)

        # These are trained only if they are asked for.
        pilot = cache(partial(self._unadapted_net, data, PilotObjective(), run))
        unadapted = cache(partial(self._unadapted_net, data, SourceOnlyObjective(), run))
        sample = sample_target(data.X_target)
        logits = cache(lambda net: self._logits(sample, net()))

        def plan_with(net: Callable[[], AdaptationNet]) -> Plan:
            reader = None if self._has_vectors else net()
            return make_plan(
                self._with_features(data.source, reader),
                shares,
                partial(self._as_vectors, sample, reader),
                partial(logits, net),
                "source" if self._assumes_source_shares else self.target_shares,
                self.classes_,
                falls_back,
            )

        plan, first = plan_with(pilot), pilot
        if not (self._has_vectors or plan.known) and plan.offsets.any():
            # A pilot's rough features raise false alarms.
            plan, first = plan_with(unadapted), unadapted
        self._follow(plan, data, run)

        def loses_to(net: Callable[[], AdaptationNet]) -> bool:
            return plan.loses(partial(self._logits, sample), lambda: logits(net) + plan.offsets)

        if plan.adaptation and (plan.adaptation < 1 or loses_to(first)):
            start = copy.deepcopy(unadapted().module_).add_to_logits(plan.offsets)
            loses = partial(loses_to, unadapted)
            self.adaptation_ = fall_back(self.net_.module_, start, plan.adaptation, loses)
            self._shift_ = self._with_features(data.source)
        self._calibrate(sample, plan, self._shift_.confidence)
        warn_of_fallback(self)

    def _unadapted_net(self, data: Domains, objective: Objective, run: Run) -> AdaptationNet:
        callbacks = acting_on_weights(self.callbacks)
        return self._new_net(replace(data, target=None), objective, run, callbacks)[0]

    def _follow(self, plan: Plan, data: Domains, run: Run) -> None:
        is_held_back = data.target is not None and not plan.adaptation
        rows = replace(data, target=None) if is_held_back else with_shares(data, plan.shares)
        objective = self._objective() if plan.adaptation else SourceOnlyObjective()
        self.net_, self.history_ = self._new_net(rows, objective, run, self.callbacks or ())
        if is_held_back:
            self.net_.module_.add_to_logits(plan.offsets)
        self.prior_estimator_ = plan.prior_estimator
        self._shift_ = replace(self._with_features(data.source), offsets=plan.offsets)
        self.target_shares_, self.adaptation_ = plan.shares, plan.adaptation
