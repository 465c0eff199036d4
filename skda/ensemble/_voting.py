"""A weighted vote of any estimators, each of which is handed the target."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin

from .._core.estimators import changed, class_probabilities, source_view
from .._core.numeric.blocks import spaced_rows
from .._core.numeric.classes import logarithm
from .._core.params import FLAG, NONE, NUMBER, Rule
from .._core.typing import Array, Data
from .._stats.calibration import calibrate_by_shares, centered_logits
from .._stats.clusters import ramp, relevance_of_columns
from .._stats.gaussian import MAX_COLUMNS, GaussianSummary
from .._stats.label_shift import SHARES, check_shares, offsets_for_shares, shares_of
from .._stats.robust_regression import weighted, weights_of_values
from ..base import Domain
from ..preprocessing import ArcsinhScaler, MomentAligner
from ..reweighting import ClassPriorEstimator
from ._base_voting import BaseAdaptiveVoting
from ._gate import (
    CLASSIFIER_COEFFICIENTS,
    REGRESSOR_COEFFICIENTS,
    PrincipalAxes,
    gain_from_aligning,
)
from ._regressors import PLSRegressorCV

#: A member's held-out accuracy is shrunk towards the best one's, as if so many rows had tied.
_TIED_ROWS = 50
#: The preferred member starts to take over where its held-out log RMSE is this far above that of
#: the vote, and has all of the vote from the second number.
_AS_GOOD = (0.05, 0.02)

_SHARED = """estimators : list of (str, estimator)
        The members: any {kind}s or pipelines, adapting or not. Each gets those of ``X_target``,
        ``sample_weight`` and ``source_domain`` that it takes. ``set_params`` reaches them by name,
        and "drop" leaves one out.
    weights : list or dict, default=None
        The weight of each member, in order or by name. By default each has 1."""
_RUNNING = """drop_failures : bool, default=False
        Leave out a member whose fit fails, with a warning. By default its error is raised.
    n_jobs : int, default=None
        How many members are fitted at once, through joblib.
    random_state : int, RandomState or None, default=None
        It seeds the held-out rows, and each member whose own ``random_state`` is None.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    estimators_, named_estimators_ : list, Bunch
        The fitted members.
    weights_ : ndarray of shape (n_members,)
        Their weights for this target, which sum to one.
    adapts_, aligns_ : boolean ndarray of shape (n_members,)
        Which of them learn from the target, and which map its rows unlike the source's.
    gate_features_ : DataFrame
        With ``gate``, what the weights were computed from, with a row for each member.
    held_out_ : object or None
        With ``gate``, how the vote did on held-out source rows: its ``score``, and their number.
    failures_ : list of str
        Why members were dropped."""


def _documented(kind: str) -> Any:
    def decorate(cls: type) -> type:
        shared = _SHARED.format(kind=kind)
        cls.__doc__ = (cls.__doc__ or "").replace("[shared]", shared).replace("[running]", _RUNNING)
        return cls

    return decorate


@_documented("classifier")
class AdaptiveVotingClassifier(ClassifierMixin, BaseAdaptiveVoting):
    """The weighted mean of the probabilities of several classifiers, which each get the target.

    A member without ``predict_proba`` gives the softmax of its decision values.

    Parameters
    ----------
    [shared]
    gate : bool, default=False
        Let a small fitted model multiply the weights. It favours members that are accurate on a
        held-out third of the source, adapting ones as far as the domains differ, and aligning ones
        under a plain drift. Each member's temperature is calibrated on those rows. The target's
        class proportions are estimated once, for all members whose ``target_shares`` is None. It
        takes numeric rows, and about 1.7 times as long.
    target_shares : dict, Series, array-like or "source", default=None
        The target's class proportions, if they are known. They go to each member whose own
        ``target_shares`` is None, and the vote's mean probabilities are moved to them.
    [running]
    classes_ : ndarray of shape (n_classes,)
    target_shares_ : ndarray of shape (n_classes,)
        The proportions as given or estimated, or else the source's.
    prior_estimator_ : ClassPriorEstimator or None
        With ``gate``, the model of the shift.

    See Also
    --------
    skda.AutoAdaptClassifier : A vote whose members are chosen for you.
    skda.AdaptiveVotingRegressor : The same for numbers.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skda import SPLClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.7, random_state=0)
    >>> members = [("plain", LogisticRegression()), ("spl", SPLClassifier())]
    >>> vote = AdaptiveVotingClassifier(members, weights=[1, 3]).fit(Xs, ys, X_target=Xt)
    >>> vote.weights_.round(2).tolist(), vote.score(Xt, yt) > 0.9
    ([0.25, 0.75], True)
    """

    _rules = {"target_shares": SHARES}
    _coefficients = CLASSIFIER_COEFFICIENTS

    def __init__(
        self,
        estimators: Any,
        *,
        weights: Any = None,
        gate: bool = False,
        target_shares: Any = None,
        drop_failures: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.gate = gate
        self.target_shares = target_shares
        self.drop_failures = drop_failures
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _output(self, member: Any, X: Data) -> Array:
        return class_probabilities(member, X, self.classes_)

    def _calibrated(self, outputs: Array) -> Array:
        if self._exponents_ is None:
            return outputs
        logits = centered_logits(outputs.swapaxes(1, 2), self._source_shares_ / 10).swapaxes(1, 2)
        return softmax(
            self._exponents_[0] * logits
            + np.outer(np.log(self._source_shares_), self._exponents_[1]),
            axis=1,
        )

    def _fit_known(self, source: Domain, sample: Data) -> None:
        self._source_shares_ = shares_of(source.y, len(self.classes_), source.weight)
        self.prior_estimator_ = None
        if self.gate:
            shares = self._checked(self.target_shares)
            priors = ClassPriorEstimator(target_shares=shares, standardize=False)
            priors._checks_units = False
            X_target = source.X if sample is None else sample
            y = self.classes_[source.y]
            self.prior_estimator_ = priors.fit(source.X, y, X_target, sample_weight=source.weight)
        self._set_shares(self.target_shares)

    def _follow_known(self, sample: Data, known: Any) -> None:
        if self.prior_estimator_ is not None and sample is not None:
            shares = self._checked(known)
            self.prior_estimator_ = self.prior_estimator_.adapt(sample, target_shares=shares)
        self._set_shares(known)

    def _checked(self, shares: Any) -> Any:
        """Return given proportions without zeros, of which each member would warn again."""
        if shares is None or isinstance(shares, str):
            return shares
        return check_shares(shares, self.classes_, quiet=True).clip(1e-9)

    def _set_shares(self, given: Any) -> None:
        self._given_ = given
        self.target_shares_ = self._source_shares_
        if not (given is None or isinstance(given, str)):
            self._given_ = self.target_shares_ = check_shares(given, self.classes_)
        elif self.prior_estimator_ is not None:
            self.target_shares_ = self.prior_estimator_.target_shares_

    def _known_of_target(self) -> dict[str, Any]:
        if self._given_ is None and self.prior_estimator_ is None:
            return {}
        is_source = isinstance(self._given_, str)
        return {"target_shares": "source" if is_source else self.target_shares_.clip(1e-9)}

    def _meet_known(self, sample: Data) -> None:
        if isinstance(self._given_, np.ndarray):
            logits = None if sample is None else logarithm(self._vote(sample))
            self._offset_ = offsets_for_shares(logits, self._given_, self._source_shares_)

    def _follow_member(self, member: Any, sample: Data) -> Any:
        steps = getattr(member, "steps", ())
        aligners = [i for i, (_, step) in enumerate(steps) if isinstance(step, MomentAligner)]
        if not aligners:
            return super()._follow_member(member, sample)
        name, aligner = steps[aligners[0]]
        steps = list(steps)
        rows = member[: aligners[0]].transform(sample) if aligners[0] else sample
        steps[aligners[0]] = name, aligner.adapt(rows, **self._known_of_target())
        return changed(member, steps=steps)

    def _fit_gate(self, source: Domain, held: Domain, outputs: Array) -> None:
        self._gaussian_ = GaussianSummary.fit(source.X, relevance_of_columns(source, True))
        self._shortfalls_ = np.zeros(len(self._priors_))
        if not len(held):
            return
        logits = centered_logits(outputs.transpose(2, 0, 1), self._source_shares_ / 10)
        self._exponents_ = np.transpose(
            [
                calibrate_by_shares(member_logits, held.y, self._source_shares_, held.weight)
                for member_logits in logits
            ]
        )
        is_right = self._calibrated(outputs).argmax(axis=1) == held.y[:, None]
        hits = np.average(is_right, axis=0, weights=held.weight)
        self._shortfalls_ = (hits - hits.max()) * len(held) / (len(held) + _TIED_ROWS)

    def _gate_features(self, sample: Data) -> dict[str, Array]:
        distance = 0.0 if sample is None else self._gaussian_.locate(sample)[0].a_distance
        priors: Any = self.prior_estimator_
        separation = priors.separation_
        unchanged = priors.probability_unchanged_
        # Alignment is safe if its members agree, and twice as safe if the proportions are known.
        is_known = 1.0 if self._given_ is not None else np.nan_to_num(unchanged, nan=1)
        drift = distance and distance * separation * self._agreement(sample) ** 4
        drift *= (1 + is_known) / 2
        return {
            "held-out accuracy": self._shortfalls_,
            "adapts, by distance": self.adapts_ * (distance - 1),
            "adapts, with two classes": self.adapts_ * float(len(self.classes_) == 2),
            "aligns, by a plain drift": self.aligns_ * drift,
        }

    def _agreement(self, sample: Data) -> float:
        """Return the part of the sample on which all the aligning members predict the same."""
        rows = sample[spaced_rows(sample.shape[0], 1000)]
        outputs = self._calibrated(np.dstack([self._output(m, rows) for m in self.estimators_]))
        votes = outputs[..., self.aligns_].argmax(axis=1)
        return float(np.mean(np.ptp(votes, axis=1) == 0)) if self.aligns_.any() else 0.0

    def adapt(self, X_target: Data, *, target_shares: Any = None) -> Self:
        """Return a copy for a new target, with its class proportions if they are known.

        It needs no source rows. Each member that has ``adapt`` gets that, and any gate weighs the
        members again. Proportions that were given for an earlier target are not kept.
        """
        SHARES.check("target_shares", target_shares)
        return self._adapted(X_target, target_shares)

    def predict_proba(self, X: Data) -> Array:
        """Return the class probabilities of target rows."""
        return self._vote(X)

    def predict(self, X: Data) -> Array:
        """Return the likeliest class of each target row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


@_documented("regressor")
class AdaptiveVotingRegressor(RegressorMixin, BaseAdaptiveVoting):
    """The weighted mean of the predictions of several regressors, which each get the target.

    Parameters
    ----------
    [shared]
    gate : bool, default=False
        Let a small model multiply the weights. It favours members with a low error on held-out
        source rows. It favours those that align the target if the target has moved along most of
        the source's principal axes, as after a change of instrument. It takes numeric rows.
    preferred : str, default=None
        With ``gate``, the name of a member that takes over the vote as far as the others add
        nothing to it. Name a linear model, which alone can follow a target beyond the source.
    robust : bool, default=False
        Give little weight to rows whose ``y`` is wild, unless their features explain it.
    target_mean : float, default=None
        The mean of ``y`` in the target, if it is known. The vote's mean is moved to it.
    [running]

    See Also
    --------
    skda.AutoAdaptRegressor : A vote whose members are chosen for you.
    skda.AdaptiveVotingClassifier : The same for classes.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skda import DIPLSRegressor
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(task="regression", random_state=0)
    >>> members = [("plain", Ridge()), ("dipls", DIPLSRegressor())]
    >>> vote = AdaptiveVotingRegressor(members, target_mean=2).fit(Xs, ys, X_target=Xt)
    >>> round(float(vote.predict(Xt).mean()), 6)
    2.0
    """

    _has_one_output = True
    _rules = {
        "preferred": Rule("a member's name", lambda v: isinstance(v, str)) | NONE,
        "robust": FLAG,
        "target_mean": NUMBER | NONE,
    }
    _coefficients = REGRESSOR_COEFFICIENTS
    _least_held_out = 200

    def __init__(
        self,
        estimators: Any,
        *,
        weights: Any = None,
        gate: bool = False,
        preferred: str | None = None,
        robust: bool = False,
        target_mean: float | None = None,
        drop_failures: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.gate = gate
        self.preferred = preferred
        self.robust = robust
        self.target_mean = target_mean
        self.drop_failures = drop_failures
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _output(self, member: Any, X: Data) -> Array:
        return np.asarray(member.predict(X), dtype=np.float64).reshape(-1, 1)

    def _held_out_output(self, member: Any, X: Data) -> Array:
        # Aligning a few rows moves them by chance, and that would swamp a small error.
        return self._output(source_view(member), X)

    def _weighted(self, source: Domain) -> Domain:
        return weighted(source, weights_of_values(source.X, source.y)) if self.robust else source

    def _fit_known(self, source: Domain, sample: Data) -> None:
        if self.preferred not in (None, *(name for name, _ in self.estimators)):
            raise ValueError(f"preferred must name a member; got {self.preferred!r}.")
        self._given_ = self.target_mean
        self._source_mean_ = float(np.average(source.y, weights=source.weight))

    def _follow_known(self, sample: Data, known: Any) -> None:
        self._given_ = known

    def _meet_known(self, sample: Data) -> None:
        if self._given_ is not None:
            mean = self._source_mean_ if sample is None else self._vote(sample).mean()
            self._offset_ = self._given_ - mean

    def _fit_gate(self, source: Domain, held: Domain, outputs: Array) -> None:
        def log_rmse(values: Array) -> Array:
            squares = np.average((values - held.y[:, None]) ** 2, axis=0, weights=held.weight)
            return np.log(squares + 1e-300) / 2

        columns = np.argsort(-relevance_of_columns(source, False))[:MAX_COLUMNS]
        self._site_gain_ = gain_from_aligning(source, columns)
        self._errors_ = np.zeros(len(self._priors_))
        if len(held):
            self._errors_ = (errors := log_rmse(outputs[:, 0])) - errors.min()
        self._weigh(None)
        is_preferred = np.array([name == self.preferred for name in self.named_estimators_])
        if len(held) and is_preferred.any():
            preference = ramp(
                errors[is_preferred][0] - log_rmse(self.combine(outputs))[0], _AS_GOOD
            )
            odds = preference / (1 - preference + 1e-3) / self.weights_[is_preferred].clip(1e-12)
            self._priors_[is_preferred] *= 1 + odds
            self._weigh(None)
        # An instrument's drift shows in the axes of the raw columns if they are a spectrum.
        is_raw = any(isinstance(member, PLSRegressorCV) for member in self.estimators_)
        self._axes_ = PrincipalAxes.fit(source.X, None if is_raw else ArcsinhScaler().fit(source.X))

    def _gate_features(self, sample: Data) -> dict[str, Array]:
        has_target = sample is not None
        return {
            "held-out error": self._errors_,
            "aligns, by drift": self.aligns_
            * (has_target and self._axes_.evidence_of_drift(sample)),
            "aligns, by the sites' gain": self.aligns_ * self._site_gain_ * has_target,
        }

    def adapt(self, X_target: Data, *, target_mean: float | None = None) -> Self:
        """Return a copy for a new target, with the mean of its ``y`` if that is known.

        It needs no source rows. Each member that has ``adapt`` gets that, and any gate weighs the
        members again. A mean that was given for an earlier target is not kept.
        """
        (NUMBER | NONE).check("target_mean", target_mean)
        return self._adapted(X_target, target_mean)

    def predict(self, X: Data) -> Array:
        """Return the value of each target row."""
        return self._vote(X)[:, 0]
