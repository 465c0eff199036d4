"""What the deep classifiers add: classes, their shares, and adapting with no source."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from .._core.calibration import logarithm, match_confidence
from .._core.domains import sample_domain
from .._core.estimators import changed
from .._core.hardware import own_defaults, prediction_device, seeded
from .._core.label_shift import (
    SHARES,
    check_shares,
    offsets_for_shares,
    shares_of,
    weights_for_shares,
)
from .._core.numeric.blocks import sample_rows
from .._core.outliers import inliers
from .._core.params import draw_seed, make_rng, one_of
from .._core.typing import Array, Data, Matrix
from .._core.validation import holds_vectors, naming, take
from ..base import Domain, Domains
from ._base import BaseDeep
from ._batches import TrainingRows
from ._settings import resolve_settings
from ._shift import ShiftEstimate, estimate_shift
from ._source_free import SourceFreeObjective
from ._training import train

_MAX_READ_ROWS = 2000
#: The logit of a class that is said to be absent. It is finite, so that training can go on.
_ABSENT = -100.0
#: The steps and the rate of ``adapt``, as parts of a fit's. With no source to hold it, it drifts.
_ADAPT_STEPS, _ADAPT_RATE = 0.3, 0.5


@dataclass(kw_only=True, eq=False, repr=False)
class BaseDeepClassifier(ClassifierMixin, BaseDeep):
    """A deep estimator of classes."""

    class_weight: Any = None

    def _prepare(self, data: Domains, rng: np.random.Generator) -> tuple[Domains, int]:
        self._source_shares_ = shares_of(data.y, len(self.classes_), data.source.weight)
        self._costs_, self._shift_ = data.costs, self._estimate_shift(data, rng.spawn(1)[0])
        return data, len(self.classes_)

    def _estimate_shift(self, data: Domains, rng: np.random.Generator) -> ShiftEstimate:
        """``adapt`` needs to know whether the classes form clusters."""
        return self._shift_of_vectors(replace(data, target=None), rng)

    def _shift_of_vectors(self, data: Domains, rng: np.random.Generator) -> ShiftEstimate:
        """Signals, images and tokens are taken to form clusters."""
        if self._has_ids or len(self._row_shape_) != 1:
            return ShiftEstimate()

        def in_memory(rows: Domain) -> Domain:
            if holds_vectors(rows.X):
                return rows
            sample = sample_domain(rows, _MAX_READ_ROWS, rng.spawn(1)[0], rows.y)
            return replace(sample, X=sample.X[:])

        target = None if data.target is None else in_memory(data.target).X
        return estimate_shift(in_memory(data.source), target, rng)

    def _logits(self, X: Matrix) -> Array:
        """For a sample of the rows, and without the costs."""
        rows = take(X, sample_rows(X.shape[0], _MAX_READ_ROWS, np.random.default_rng(0)))
        logits = self._run(rows, lambda network, batch: network(batch).double())
        return logits if self._costs_ is None else logits - np.log(self._costs_)

    def _calibrate(self, X_target: Matrix, known_shares: Array | None, confidence: float) -> None:
        """Flatten the probabilities to this mean confidence, and match any known shares."""
        if confidence == 1 and known_shares is None:
            return
        logits, head = self._logits(X_target), self.net_.module_.head
        factor, offsets = match_confidence(logits, confidence), np.zeros(len(self.classes_))
        if known_shares is not None:
            offsets = offsets_for_shares(factor * logits, known_shares, known_shares + 1e-30)
            offsets += 0.0 if self._costs_ is None else (1 - factor) * np.log(self._costs_)
        with torch.no_grad():
            head.weight *= factor
            head.bias.mul_(factor).add_(torch.from_numpy(offsets.clip(_ABSENT)))

    def predict_proba(self, X: Data) -> Array:
        """Class probabilities of target rows, of shape (n_rows, n_classes)."""
        return self._infer(X, lambda network, batch: network(batch).double().softmax(1))

    def predict(self, X: Data) -> Array:
        """The class of each target row."""
        best = self._infer(X, lambda network, batch: network(batch).argmax(1))
        return self.classes_[best]

    def adapt(self, X_target: Data, *, target_shares: Any = None) -> Self:
        """Return a copy that is adapted to a new target. It needs no source rows.

        The last layer stays as it is. The others learn to make each prediction sure, while the
        mean prediction keeps to the class shares. Callbacks take no part.

        Parameters
        ----------
        X_target : array-like
            Unlabelled rows, of the kind that ``fit`` had.
        target_shares : dict, Series or array-like of shape (n_classes,), default=None
            Their class shares, if known. Otherwise the source's are assumed as far as its classes
            formed clusters; where they overlapped, the model's own predictions stand.

        Returns
        -------
        adapted : estimator
            Its ``history_`` and ``n_steps_`` are those of this call.
        """
        check_is_fitted(self)
        with naming("X_target"):
            X = self._check_new_rows(X_target)
        X = X if self._has_ids else inliers(X)
        known = None if target_shares is None else check_shares(target_shares, self.classes_)
        if X.shape[0] < 2 * len(self.classes_):
            raise ValueError(
                f"X_target has {X.shape[0]} row(s); adapting takes at least two for each class."
            )
        device, seed = prediction_device(self.device), draw_seed(make_rng(self.random_state))
        settings = resolve_settings(
            self, self._row_shape_, X.shape[0], self._has_ids, has_source=False
        )
        settings = replace(
            settings,
            max_steps=max(2, round(_ADAPT_STEPS * settings.max_steps)),
            lr=_ADAPT_RATE * self._shift_.loss_weight * settings.lr,
        )
        with own_defaults(device), seeded(seed, device):
            before = softmax(self._logits(X), axis=1)
            objective = SourceFreeObjective(self._aim(before, known))
            rows = TrainingRows([X], np.empty(0, int), np.empty(0), None, self._reader_, device)
            network = copy.deepcopy(self.net_.module_)
            network.head.requires_grad_(False)
            net, history = train(
                self, network, objective, rows, settings, torch.Generator().manual_seed(seed)
            )
            net.module_.head.requires_grad_(True)
            adapted = changed(self, net_=net, history_=history, n_steps_=history[-1]["step"])
            # Training for sure predictions makes every one sure, right or not.
            uncertainty = (1 - before.max(axis=1).mean()) * (1 - self._shift_.trust / 2)
            adapted._calibrate(X, known, 1 - uncertainty)
        return adapted

    def _aim(self, P: Array, known_shares: Array | None) -> Array:
        """The shares that ``adapt`` holds the mean prediction to, costs included."""
        shares, trust = known_shares, self._shift_.trust
        if shares is None:
            shares = trust * self._source_shares_ + (1 - trust) * P.mean(axis=0)
        return softmax(logarithm(shares * (1.0 if self._costs_ is None else self._costs_)))


@dataclass(kw_only=True, eq=False, repr=False)
class BaseShareAwareClassifier(BaseDeepClassifier):
    """A method that trains on pseudo-labels, and so must get the class proportions right."""

    target_shares: Any = None

    _rules = {"target_shares": SHARES | one_of("source")}

    def _known_shares(self) -> Array | None:
        if self.target_shares is None or isinstance(self.target_shares, str):
            return None
        return check_shares(self.target_shares, self.classes_)

    def _estimate_shift(self, data: Domains, rng: np.random.Generator) -> ShiftEstimate:
        if isinstance(self.target_shares, str):
            one_of("source").check("target_shares, if a string,", self.target_shares)
            return ShiftEstimate()
        shift, known = self._shift_of_vectors(data, rng), self._known_shares()
        return shift if known is None else replace(shift, shares=known)

    def _prepare(self, data: Domains, rng: np.random.Generator) -> tuple[Domains, int]:
        """The source is drawn with the target's shares, so that matching the domains is right."""
        data, n_classes = super()._prepare(data, rng)
        if (shares := self._shift_.shares) is not None:
            weight = weights_for_shares(shares, self._source_shares_)[data.y]
            given = 1.0 if data.source.weight is None else data.source.weight
            if np.ptp(weight) > 1e-9:
                data = replace(data, source=replace(data.source, weight=weight * given))
        return data, n_classes

    def _finish(self, data: Domains) -> None:
        if data.X_target is not None:
            known = self._shift_.shares if self.target_shares is not None else None
            self._calibrate(data.X_target, known, self._shift_.confidence)

    def _fingerprint(self, data: Domains) -> str:
        known = self._known_shares()
        return super()._fingerprint(data) + ("" if known is None else str(known.round(6).tolist()))
