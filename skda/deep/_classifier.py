"""What the deep classifiers add: classes, and adapting with no source."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from skorch.history import History

from .._core.domains import GROUP_SIZE
from .._core.estimators import changed
from .._core.hardware import own_defaults, prediction_device, seeded
from .._core.numeric.blocks import lazily
from .._core.numeric.classes import logarithm
from .._core.params import AUTO, FLAG, draw_seed, make_rng
from .._core.typing import Array, Data, Matrix
from .._core.validation import column_names, holds_vectors, naming, take
from .._stats.calibration import match_confidence
from .._stats.label_shift import SHARES, offsets_for_shares, shares_of
from .._stats.robust import clip
from .._stats.shift_model import MAX_SOURCE_ROWS, MAX_TARGET_ROWS, SourceClasses, fixed_sample
from ..base import Domain, Domains
from ._base import BaseDeep
from ._batches import TrainingRows
from ._clusters import probe_clusters
from ._settings import is_published, resolve_settings
from ._shift import Plan, ShiftEstimate, fall_back, make_plan, warn_of_fallback
from ._source_free import SourceFreeObjective
from ._training import Run, train

#: Or two for each class, if that is fewer.
_MIN_ROWS_TO_ADAPT = 10
#: The logit of a class that is said to be absent. It is finite, so that training can go on.
_ABSENT = -100.0
#: The steps and the rate of ``adapt``, as parts of a fit's. With no source to hold it, it drifts.
_ADAPT_STEPS, _ADAPT_RATE = 0.3, 0.5


def sample_target(X: Matrix) -> Matrix:
    return take(X, fixed_sample(X.shape[0], MAX_TARGET_ROWS))


def _sample_source(source: Domain) -> Domain:
    """Return a sample with rows of every class, weighted to the proportions of the whole source."""
    each = [np.flatnonzero(source.y == c) for c in range(source.y.max() + 1)]
    limit = max(2, MAX_SOURCE_ROWS // len(each))
    rows = source.take(np.sort(np.concatenate([i[fixed_sample(len(i), limit)] for i in each])))
    if len(rows) == len(source):
        return source
    ratios = np.bincount(source.y, source.weight) / np.bincount(rows.y, rows.weight)
    return replace(rows, weight=ratios[rows.y] * (1.0 if rows.weight is None else rows.weight))


@dataclass(kw_only=True, eq=False, repr=False)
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

    def _prepare(self, data: Domains, rng: np.random.Generator) -> tuple[Domains, int]:
        self._source_shares_ = shares_of(data.y, len(self.classes_), data.source.weight)
        # Signals, images and tokens are taken to form clusters.
        self._costs_, self._shift_ = data.costs, ShiftEstimate()

        if self._has_vectors:
            source = self._source_as_vectors(data.source)
            X = None if data.target is None else self._as_vectors(sample_target(data.target.X))
            trust, confidence = probe_clusters(source, X, rng.spawn(1)[0])
            self._shift_ = ShiftEstimate(trust, confidence, SourceClasses.fit(source, X))
        return data, len(self.classes_)

    def _fingerprint(self, data: Domains) -> str:
        """Return what identifies a fit in a checkpoint.

        It includes the activation, which the weights do not show.
        """
        return super()._fingerprint(data) + (self._used_["activation"] if self._has_vectors else "")

    def _train(self, data: Domains, run: Run) -> None:
        super()._train(data, run)
        self._shift_ = self._with_features(data.source)

    def _with_features(self, source: Domain, net: Any = None) -> ShiftEstimate:
        """Return the summary of the source's classes.

        Rows that are no vectors are described by this network's features.
        """
        if self._has_vectors:
            return self._shift_
        return replace(self._shift_, source=SourceClasses.fit(self._source_as_vectors(source, net)))

    def _as_vectors(self, X: Matrix, net: Any = None) -> Matrix:
        """Return the rows that the model of the shift reads.

        Vectors are read as they are, since an offset would saturate a network's features.
        """
        if self._has_vectors:
            return clip(X if holds_vectors(X) else X[:], self.scaler_.bounds_)
        return self._run(X, lambda network, batch: network.features(batch).float(), net)

    def _source_as_vectors(self, source: Domain, net: Any = None) -> Domain:
        if self._has_vectors and holds_vectors(source.X):
            return replace(source, X=lazily(self._as_vectors, source.X))
        rows = _sample_source(source)
        return replace(rows, X=self._as_vectors(rows.X, net))

    def _logits(self, X: Matrix, net: Any = None) -> Array:
        """Return logits of shape (n_samples, n_classes), with the log class weights removed."""
        logits = self._run(X, lambda network, batch: network(batch).double(), net)
        return logits if self._costs_ is None else logits - np.log(self._costs_)

    def _add_offsets(self, offsets: Array | float) -> None:
        """Move the logits, and note by how much, so that another target can start afresh."""
        self.net_.module_.add_to_logits(offsets)
        self._shift_ = replace(self._shift_, offsets=self._shift_.offsets + offsets)

    def _calibrate(self, sample: Matrix, plan: Plan, confidence: float) -> None:
        """Flatten the probabilities to this mean confidence, and match any known shares."""
        if confidence == 1 and not plan.known:
            return
        logits, head = self._logits(sample), self.net_.module_.head
        factor = match_confidence(logits, confidence)
        with torch.no_grad():
            head.weight *= factor
            head.bias *= factor
        self._shift_ = replace(self._shift_, offsets=factor * self._shift_.offsets)
        if plan.known:
            offsets = offsets_for_shares(factor * logits, plan.shares, plan.shares + 1e-30)
            offsets += 0.0 if self._costs_ is None else (1 - factor) * np.log(self._costs_)
            self._add_offsets(offsets.clip(_ABSENT))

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
        the unadapted network where adapting is unsafe.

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
            X = self.validate_rows(X_target)
        self._check_units_of(X, column_names(X_target))
        if X.shape[0] < (least := np.clip(2 * len(self.classes_), GROUP_SIZE, _MIN_ROWS_TO_ADAPT)):
            raise ValueError(f"X_target has {X.shape[0]} row(s); adapting takes at least {least}.")
        device, seed = prediction_device(self.device), draw_seed(make_rng(self.random_state))
        with own_defaults(device), seeded(seed, device):
            adapted = changed(self, net_=copy.deepcopy(self.net_), history_=History(), n_steps_=0)
            adapted._adapt(X, target_shares, device, seed)
        adapted._used_ = self._used_
        warn_of_fallback(adapted)
        return adapted

    def _adapt(self, X: Matrix, target_shares: Any, device: torch.device, seed: int) -> None:
        self._add_offsets(-self._shift_.offsets)
        sample = sample_target(X)
        before = self._logits(sample)
        plan = make_plan(
            self._shift_,
            self._source_shares_,
            partial(self._as_vectors, sample),
            lambda: before,
            target_shares,
            self.classes_,
            falls_back=bool(self.fallback),
        )
        self.prior_estimator_ = plan.prior_estimator
        self._add_offsets(plan.offsets)
        self.target_shares_, self.adaptation_ = plan.shares, plan.adaptation
        unadapted, corrected = self.net_.module_, before + plan.offsets
        if plan.adaptation:
            self._self_train(X, plan.shares, device, seed)
            loses = partial(plan.loses, partial(self._logits, sample), lambda: corrected)
            self.adaptation_ = fall_back(self.net_.module_, unadapted, plan.adaptation, loses)
        # Training for sure predictions makes every one sure, right or not.
        self._calibrate(sample, plan, softmax(corrected, axis=1).max(axis=1).mean())

    def _self_train(self, X: Matrix, shares: Array, device: torch.device, seed: int) -> None:
        settings = resolve_settings(
            self, self._row_shape_, X.shape[0], self._has_ids, has_source=False
        )
        settings = replace(
            settings,
            max_steps=max(2, round(_ADAPT_STEPS * settings.max_steps)),
            lr=_ADAPT_RATE * settings.lr,
        )
        aim = softmax(logarithm(shares * (1.0 if self._costs_ is None else self._costs_)))
        rows = TrainingRows([X], np.empty(0, int), np.empty(0), None, self._reader_, device)
        network, generator = copy.deepcopy(self.net_.module_), torch.Generator().manual_seed(seed)
        network.head.requires_grad_(False)
        self.net_, self.history_ = train(
            self, network, SourceFreeObjective(aim), rows, settings, generator
        )
        self.net_.module_.head.requires_grad_(True)
        self.n_steps_ = self.history_[-1]["step"]
