"""What the deep classifiers add: classes, and adapting with no source."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from skorch.history import History

from ..._core.domains import GROUP_SIZE
from ..._core.estimators import changed
from ..._core.hardware import own_defaults, prediction_device, seeded
from ..._core.numeric.classes import logarithm
from ..._core.params import AUTO, FLAG, draw_seed, make_rng
from ..._core.typing import Array, Data, Matrix
from ..._core.validation import column_names, naming
from ..._stats.label_shift import SHARES, shares_of
from ..._stats.tails import squash
from ...base import Domains
from .._data._rows import TrainingRows
from .._networks._network import Network
from .._safeguards._calibration import calibrate
from .._safeguards._fallback import fall_back, warn_of_fallback
from .._safeguards._plan import Plan, make_plan
from .._safeguards._sample import Sample
from .._safeguards._survey import ShiftEstimate, Survey, describe_features, survey_vectors
from .._training._net import AdaptationNet
from ..objectives._source_free import SourceFreeObjective
from ._base import BaseDeep
from ._prefixed import with_parameters
from ._prepared import Prepared
from ._settings import is_published, resolve_settings

#: Or two for each class, if that is fewer.
_MIN_ROWS_TO_ADAPT = 10
#: The steps and the rate of ``adapt``, as parts of a fit's. With no source to hold it, it drifts.
_ADAPT_STEPS = 0.3
_ADAPT_RATE = 0.5


@with_parameters
class BaseDeepClassifier(ClassifierMixin, BaseDeep):
    """A deep estimator of classes."""

    class_weight: Any = None
    fallback: bool | str = "auto"

    _rules = {"fallback": FLAG | AUTO}

    def _automatic(self) -> dict[str, Any]:
        return super()._automatic() | {"fallback": not is_published(self)}

    @property
    def _has_vectors(self) -> bool:
        return len(self._row_shape_) == 1 and not self._has_ids

    def _fingerprint(self, data: Domains) -> str:
        # Checkpoints without this ending have weights for another activation and centre.
        return super()._fingerprint(data) + (self.activation if self._has_vectors else "")

    def _encode(self, data: Domains) -> tuple[Domains, int]:
        return data, len(self.classes_)

    def _vectors(self, X: Matrix, index: Array) -> Matrix:
        """Return these rows as the model of the shift reads them."""
        return squash(X[index], self.scaler_.tails_)

    def _prepare(
        self, data: Domains, device: torch.device, rng: np.random.Generator, seed: int
    ) -> Prepared:
        """Also summarise the classes of vectors, for the plan and for ``adapt``."""
        prepared = super()._prepare(data, device, rng, seed)
        data = prepared.data
        sample = prepared.sample
        self._source_shares_ = shares_of(data.y, len(self.classes_), data.source.weight)
        self._costs_ = data.costs
        self._shift_ = ShiftEstimate()
        if not self._has_vectors:
            return prepared
        source = replace(sample.source, X=self._vectors(data.X, sample.source.X))
        target = None
        if data.X_target is not None:
            target = self._vectors(data.X_target, sample.target - prepared.rows.n_labeled)
        survey = survey_vectors(source, target, rng.spawn(1)[0])
        self._shift_ = survey.estimate
        return replace(prepared, survey=survey)

    def _safeguard(self, prepared: Prepared) -> None:
        if self._used_["fallback"]:
            super()._safeguard(prepared)

    def _finish(self, prepared: Prepared) -> None:
        if not self._has_vectors:
            estimate = describe_features(prepared.sample, self.net_.module_)
            self._shift_ = replace(estimate, offsets=self._shift_.offsets)
        super()._finish(prepared)

    def _follow(self, plan: Plan) -> None:
        """Show the plan. Note what it adds to the logits, so that a new target can start afresh."""
        self.target_shares_ = plan.shares
        self.prior_estimator_ = plan.prior_estimator
        self.adaptation_ = plan.adaptation
        self._shift_ = replace(self._shift_, offsets=plan.offsets)

    def _calibrate(self, logits: Array, plan: Plan, confidence: float) -> None:
        offsets = calibrate(self.net_.module_, logits, plan, confidence, self._costs_)
        self._shift_ = replace(self._shift_, offsets=offsets)

    def predict_proba(self, X: Data) -> Array:
        """Return class probabilities of target rows, of shape (n_rows, n_classes)."""
        return self._infer(X, lambda network, batch: network(batch).double().softmax(1))

    def predict(self, X: Data) -> Array:
        """Return the class of each target row."""
        best = self._infer(X, lambda network, batch: network(batch).argmax(1))
        return self.classes_[best]

    def adapt(self, X_target: Data, *, target_shares: Any = None) -> Self:
        """Return a copy that is adapted to a new target. It needs no source rows.

        The logits are first corrected for the target's class shares. Then the last layer stays as
        it is, and the others learn to make each prediction sure, while the mean prediction keeps
        to those shares. Callbacks take no part. Unless ``fallback`` is False, it falls back towards
        the unadapted network where adapting is unsafe, and stays no surer than that network.

        Parameters
        ----------
        X_target : array-like
            Unlabelled rows, of the kind that ``fit`` had.
        target_shares : dict, Series, array-like or "source", default=None
            Their class shares, if known. None estimates them, and "source" assumes the source's.

        Returns
        -------
        adapted : estimator
            Its ``target_shares_``, ``prior_estimator_``, ``adaptation_``, ``history_`` and
            ``n_steps_`` are those of this call.
        """
        check_is_fitted(self)
        SHARES.check("target_shares", target_shares)
        with naming("X_target"):
            X, reader = self._rows_and_reader(X_target, "X_target")
        self._check_units_of(X, column_names(X_target))
        if X.shape[0] < (least := np.clip(2 * len(self.classes_), GROUP_SIZE, _MIN_ROWS_TO_ADAPT)):
            raise ValueError(f"X_target has {X.shape[0]} row(s); adapting takes at least {least}.")
        device = prediction_device(self.device)
        seed = draw_seed(make_rng(self.random_state))
        with own_defaults(device), torch.inference_mode(False), seeded(seed, device):
            net = copy.deepcopy(self.net_)
            adapted = changed(self, net_=net, _reader_=reader, history_=History(), n_steps_=0)
            adapted._adapt(X, target_shares, device, seed)
        return adapted

    def _adapt(self, X: Matrix, target_shares: Any, device: torch.device, seed: int) -> None:
        """Take the three stages of a fit, with no source."""
        store = self._store([X], device)
        rows = TrainingRows(store, np.empty(0, int), 0, X.shape[0], self._costs_)
        sample = Sample.of(rows, self.precision)
        unadapted = self.net_.module_.to(device).add_to_logits(-self._shift_.offsets)
        if self._has_vectors:
            vectors = self._vectors(X, sample.target)
        else:
            vectors = sample.target_features(unadapted)
        survey = Survey(self._shift_, vectors, sample.target_logits(unadapted), counts=False)
        falls_back = bool(self.fallback)
        plan = make_plan(survey, self._source_shares_, target_shares, self.classes_, falls_back)
        self._follow(plan)
        unadapted.add_to_logits(plan.offsets)

        if plan.adaptation:
            self.net_ = self._self_train(unadapted, rows, plan.shares, seed)

        if falls_back:
            logits = survey.logits + plan.offsets
            # Training for sure predictions makes every one sure, right or not.
            confidence = softmax(logits, axis=1).max(axis=1).mean()
            if plan.adaptation:
                self.adaptation_, logits = fall_back(self.net_.module_, unadapted, plan, sample)
            self._calibrate(logits, plan, confidence)
            warn_of_fallback(self)
        if plan.adaptation:
            self._keep_history()
        self.net_.module_.cpu()

    def _self_train(
        self, start: Network, rows: TrainingRows, shares: Array, seed: int
    ) -> AdaptationNet:
        """Return a net whose layers, apart from the last, have learned from the unlabelled rows."""
        settings = resolve_settings(
            self, self._row_shape_, len(rows), self._has_ids, has_source=False
        )
        settings = replace(
            settings,
            max_steps=max(2, round(_ADAPT_STEPS * settings.max_steps)),
            lr=_ADAPT_RATE * settings.lr,
            pretrained_lr=settings.pretrained_lr and _ADAPT_RATE * settings.pretrained_lr,
        )
        aim = softmax(logarithm(shares * (1.0 if self._costs_ is None else self._costs_)))
        start.head.requires_grad_(False)
        trainer = replace(self._trainer(settings, len(self.classes_), seed), start=start)
        net = trainer.train(rows, SourceFreeObjective(aim))
        net.module_.head.requires_grad_(True)
        return net
