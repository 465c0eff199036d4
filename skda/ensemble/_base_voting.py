"""What the two votes share: fitting the members, judging them, and averaging them."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import Bunch, Tags, get_tags
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._core.domains import sample_domain
from .._core.estimators import changed, clone_unchecked, fill_in, source_view
from .._core.mixins import atomic_fit
from .._core.numeric.blocks import map_rows, sample_rows, stored_width
from .._core.params import FLAG, N_JOBS, NONE, SEED, Rule, draw_seed, integer
from .._core.routing import fit_on, taken_by
from .._core.task import task_of
from .._core.typing import Array, Data, Matrix
from .._core.validation import (
    check_any_rows,
    check_rows,
    holds_vectors,
    naming,
    take,
    warn,
)
from .._stats.cross_validation import folds, near_duplicates
from .._stats.held_out import HeldOut
from .._stats.scaling import MIN_ROWS_TO_ALIGN
from ..base import BaseAdapter, Domain, Domains
from ._gate import adapts, aligns

#: The members are judged on a sample of the source, and a target is described from one.
_MAX_VALIDATION_ROWS = 20_000
MAX_SAMPLE_ROWS = 5000


def _is_named(estimators: Any) -> bool:
    return (
        isinstance(estimators, list | tuple)
        and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in estimators)
        and all(isinstance(name, str) and "__" not in name for name, _ in estimators)
        and len({name for name, _ in estimators}) == len(estimators) > 0
    )


class BaseAdaptiveVoting(MetaEstimatorMixin, BaseAdapter):
    """A weighted mean of estimators that each get the target. Subclasses add the task."""

    __metadata_request__fit = {"X_target_labeled": True, "y_target_labeled": True}

    _rules = {
        "estimators": Rule("a list of (name, estimator) with distinct names", _is_named),
        "weights": Rule("a list or a dict", lambda v: hasattr(v, "__len__") and np.ndim(v) < 2)
        | NONE,
        "gate": FLAG,
        "drop_failures": FLAG,
        "n_jobs": N_JOBS,
        "random_state": SEED,
        "verbose": FLAG | integer(0),
    }
    #: The gate's coefficients; and how many rows it takes to judge the members, if there are.
    _coefficients: ClassVar[Mapping[str, float]]
    _least_held_out: ClassVar[int] = 1

    estimators: Any
    weights: Any
    gate: bool
    drop_failures: bool
    n_jobs: int | None
    verbose: bool
    #: The offset moves the logits or values to what is known of the target.
    _offset_: Array | float
    #: These calibrate the members of a classifier.
    _exponents_: Array | None

    def _members(self) -> dict[str, Any]:
        pairs = self.estimators if _is_named(self.estimators) else ()
        return {name: member for name, member in pairs if hasattr(member, "get_params")}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. With ``deep``, each member and its own are among them, by name."""
        params = super().get_params(deep=False)
        for name, member in self._members().items() if deep else ():
            params |= {name: member} | {f"{name}__{k}": v for k, v in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A member's name replaces that member, or with "drop" leaves it out."""
        self.estimators = params.pop("estimators", self.estimators)
        if _is_named(self.estimators) and any(name in params for name, _ in self.estimators):
            self.estimators = [(name, params.pop(name, old)) for name, old in self.estimators]
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        members = self._members().values()
        inner = [get_tags(m).input_tags for m in members if hasattr(m, "__sklearn_tags__")]
        tags.input_tags.sparse = all(member_tags.sparse for member_tags in inner)
        tags.input_tags.allow_nan = not self.gate and all(
            member_tags.allow_nan for member_tags in inner
        )
        return tags

    def _check_rows(self, X: Data, name: str) -> Matrix:
        """Leave frames and texts to the members. The gate needs numbers to measure the shift."""
        rows = check_any_rows(X, name)
        # No member could take numbers without columns, so those get the usual error.
        is_numeric = isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf"
        lacks_columns = is_numeric and rows.shape[1:] in ((), (0,))
        return check_rows(X, name) if self.gate or lacks_columns else rows

    def _check_units(self, data: Domains, names: Data) -> None:
        """Leave the units to the members, some of which may scale each domain by itself."""

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data,
        X_target: Data = None,
        *,
        sample_weight: Data = None,
        source_domain: Data = None,
        X_target_labeled: Data = None,
        y_target_labeled: Data = None,
    ) -> Self:
        """Fit a copy of each member, and hand it those of these arguments that it takes."""
        data = self.validate_domains(
            X,
            y,
            X_target,
            sample_weight=sample_weight,
            source_domain=source_domain,
            X_target_labeled=X_target_labeled,
            y_target_labeled=y_target_labeled,
        )
        data = replace(data, source=self._weighted(data.source))
        rng = self._rng()
        priors = self._prior_weights()
        templates = {}
        for name, member in self.estimators:
            if isinstance(member, str) and member == "drop":
                continue
            if isinstance(member, type) or not hasattr(member, "fit"):
                raise TypeError(f"estimators must hold instances; {name!r} is {member!r}.")
            # Without a target, an adapting member would repeat this estimator's warning.
            checks = self._checks_units and data.target is not None
            template = clone(member) if checks else clone_unchecked(member)
            templates[name] = fill_in(template, "random_state", draw_seed(rng))
        if data.labeled and not any("X_target_labeled" in taken_by(m) for m in templates.values()):
            warn("No member's fit takes X_target_labeled, so the vote does not learn from it.")
        sample = None
        if data.target is not None and data.has_measurable_target:
            sample = take(data.X_target, sample_rows(len(data.target), MAX_SAMPLE_ROWS, rng))

        self._fit_known(data.source, sample)
        fits = self._fit_each(templates, data, self._known_of_target())
        self.failures_ = [fit for fit in fits.values() if isinstance(fit, str)]
        fitted = {name: fit for name, fit in fits.items() if not isinstance(fit, str)}
        if not fitted:
            raise ValueError(f"Every member failed or was dropped. {' '.join(self.failures_[:1])}")
        for failure in self.failures_:
            warn(failure, FitFailedWarning)
        self.named_estimators_ = Bunch(**fitted)
        self._priors_ = np.array([priors[name] for name in fitted], dtype=float)
        if not self._priors_.any():
            raise ValueError("weights is 0 for every member.")
        self.adapts_ = np.array([adapts(member) for member in fitted.values()])
        self.aligns_ = np.array([aligns(member) for member in fitted.values()])
        self._offset_ = 0.0
        self._exponents_ = self.held_out_ = None
        if self.gate:
            held, outputs = self._hold_out(templates, data.source, rng)
            self._fit_gate(data.source, held, outputs)
            self._weigh(None)
            self.held_out_ = self._summary(held, self._calibrated(outputs)) if len(held) else None
        self._weigh(sample)
        self._meet_known(sample)
        return self

    @property
    def estimators_(self) -> list[Any]:
        return list(self.named_estimators_.values())

    def _prior_weights(self) -> dict[str, float]:
        names = [name for name, _ in self.estimators]
        weights = self.weights
        if weights is None or isinstance(weights, Mapping):
            if unknown := set(weights or ()) - set(names):
                raise ValueError(f"weights names {sorted(unknown)}, but the members are {names}.")
            weights = [(weights or {}).get(name, 1.0) for name in names]
        is_valid = all(isinstance(w, Real) and 0 <= float(w) < np.inf for w in weights)
        if len(weights) != len(names) or not is_valid:
            raise ValueError(
                f"weights must be a number >= 0 for each of the {len(names)} members; got "
                f"{self.weights!r}."
            )
        return dict(zip(names, weights, strict=True))

    def _fit_each(
        self, templates: dict[str, Any], data: Domains, known: dict[str, Any]
    ) -> dict[str, Any]:
        """Return a fitted copy of each member, or a sentence on why it has none."""
        members = {name: clone(member) for name, member in templates.items()}
        for member, (key, value) in ((m, pair) for m in members.values() for pair in known.items()):
            fill_in(member, key, value)
        jobs = (delayed(self._fit_one)(*pair, data) for pair in members.items())
        progress = tqdm(jobs, total=len(members), unit="fit", disable=not self.verbose)
        return dict(zip(members, Parallel(self.n_jobs)(progress), strict=True))

    def _fit_one(self, name: str, member: Any, data: Domains) -> Any:
        decode = task_of(self).decode
        known = data.labeled
        source = replace(data.source, y=decode(data.y))
        labeled = None if known is None else replace(known, y=decode(known.y))
        # With no target, the source stands in, so that each member need not warn of that.
        rows = source.X if data.X_target is None else data.X_target
        try:
            fitted = fit_on(member, source, rows, labeled)
            if (
                self.drop_failures
                and not np.isfinite(self._output(fitted, take(rows, np.arange(1)))).all()
            ):
                raise ValueError("its predictions are not finite.")
        except Exception as error:
            if not self.drop_failures:
                raise
            return f"Member {name!r} failed and was dropped: {type(error).__name__}: {error}"
        return fitted

    def _hold_out(
        self, templates: dict[str, Any], source: Domain, rng: np.random.Generator
    ) -> tuple[Domain, Array]:
        """Return a third of the source or more, and the outputs of members fitted without it.

        The held-out rows are those members' target, so this is the vote on a task with no shift.
        """
        task = task_of(self)
        templates = {name: templates[name] for name in self.named_estimators_}
        source = sample_domain(source, _MAX_VALIDATION_ROWS, rng, task.groups(source.y))
        source = replace(source, site=None)
        tested = np.zeros(0, int)
        outputs = []
        for train, test in folds(task.groups(source.y), 3, rng, near_duplicates(source.X)):
            if len(tested) >= self._least_held_out:
                break
            rows = source.X[test]
            unshifted = {"target_shares": "source"}
            fits = self._fit_each(
                templates, Domains(source.take(train), Domain(rows)), unshifted
            ).values()
            if not any(isinstance(fit, str) for fit in fits):
                outputs.append(np.stack([self._held_out_output(fit, rows) for fit in fits], axis=2))
                tested = np.r_[tested, test]
        return source.take(tested), np.concatenate(outputs) if outputs else np.zeros(0)

    def _validated(self, source: Domain) -> HeldOut | None:
        """Return how a vote with no gate does on held-out rows of its numeric source."""
        members = {name: clone_unchecked(member) for name, member in self.estimators}
        held, outputs = self._hold_out(members, source, self._rng())
        return self._summary(held, outputs) if len(held) else None

    def _summary(self, held: Domain, outputs: Array) -> HeldOut:
        summarise = HeldOut.of_classes if hasattr(self, "classes_") else HeldOut.of_values
        P = changed(self, _offset_=0.0).combine(outputs)
        return summarise(P, held)

    def _weigh(self, sample: Data) -> None:
        """Set the weights for a sample of one target or for none."""
        import pandas as pd

        logits = np.log(self._priors_.clip(1e-300))
        if self.gate:
            features = self._gate_features(sample)
            self.gate_features_ = pd.DataFrame(features, list(self.named_estimators_))
            logits += sum(self._coefficients[name] * values for name, values in features.items())
        self.weights_ = softmax(logits)
        self._offset_ = 0.0

    def _adapted(self, X_target: Data, known: Any) -> Self:
        with naming("X_target"):
            X_target = self._validate_as_given(X_target)
        sample = take(
            X_target, sample_rows(X_target.shape[0], MAX_SAMPLE_ROWS, np.random.default_rng(0))
        )
        vote = changed(self)
        # A few rows say less about the proportions and the weights than the last target did.
        is_small = sample.shape[0] < MIN_ROWS_TO_ALIGN
        vote._follow_known(None if is_small and known is None else sample, known)
        members = {n: vote._follow_member(m, sample) for n, m in self.named_estimators_.items()}
        vote.named_estimators_ = Bunch(**members)
        vote._offset_ = 0.0
        if not is_small:
            vote._weigh(sample)
        vote._meet_known(sample)
        return vote

    def as_source(self) -> Self:
        """Return a view that takes source rows: it does not align them, or move its predictions."""
        members = {name: source_view(member) for name, member in self.named_estimators_.items()}
        return changed(self, named_estimators_=Bunch(**members), _offset_=0.0)

    def predict_members(self, X: Data) -> Array:
        """Return each member's probabilities or values, of shape (n_rows, n_outputs, n_members)."""
        X = self._validate_as_given(X)

        def outputs(rows: Data) -> Array:
            each = [self._output(member, rows) for member in self.estimators_]
            return self._calibrated(np.stack(each, axis=2))

        if not holds_vectors(X):
            return outputs(X)
        return map_rows(outputs, X, 4 * max(stored_width(X), len(getattr(self, "classes_", ()))))

    def combine(self, outputs: Array) -> Array:
        """Return the vote, of shape (n_rows, n_outputs), from what ``predict_members`` returned."""
        task = task_of(self)
        return task.inverse_link(task.link(outputs @ self.weights_) + self._offset_)

    def _vote(self, X: Data) -> Array:
        X = self._validate_as_given(X)
        if not holds_vectors(X):
            return self.combine(self.predict_members(X))
        view = changed(self, _column_names_=None)
        n_outputs = len(getattr(self, "classes_", "y"))
        if hasattr(view, "feature_names_in_"):
            del view.feature_names_in_
        width = max(stored_width(X), n_outputs * len(self.weights_))
        return map_rows(lambda rows: view.combine(view.predict_members(rows)), X, 4 * width)

    # What follows differs between the tasks.

    def _output(self, member: Any, X: Data) -> Array:
        """Return one member's probabilities, or its values as one column."""
        raise NotImplementedError

    def _held_out_output(self, member: Any, X: Data) -> Array:
        return self._output(member, X)

    def _calibrated(self, outputs: Array) -> Array:
        return outputs

    def _weighted(self, source: Domain) -> Domain:
        return source

    def _fit_known(self, source: Domain, sample: Data) -> None:
        """Find the target's class proportions or mean, as given or estimated."""
        raise NotImplementedError

    def _follow_known(self, sample: Data, known: Any) -> None:
        raise NotImplementedError

    def _known_of_target(self) -> dict[str, Any]:
        """Return the values for those of the members' parameters that were left at None."""
        return {}

    def _meet_known(self, sample: Data) -> None:
        """Move the predictions for the sample to any given class proportions or mean."""
        raise NotImplementedError

    def _follow_member(self, member: Any, sample: Data) -> Any:
        return member.adapt(sample) if hasattr(member, "adapt") else member

    def _fit_gate(self, source: Domain, held: Domain, outputs: Array) -> None:
        raise NotImplementedError

    def _gate_features(self, sample: Data) -> dict[str, Array]:
        """Return a value for each member, for each of the gate's coefficients."""
        raise NotImplementedError
