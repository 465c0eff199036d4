"""The classifier that needs no tuning."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import make_pipeline

from .._core.calibration import match_confidence
from .._core.clusters import relevance_for_classes
from .._core.cross_validation import held_out_probabilities, near_duplicates
from .._core.domains import Domain, Domains
from .._core.label_shift import (
    SHARES,
    check_shares,
    resample,
    shares_of,
)
from .._core.metric import METRIC, check_metric, shares_if_weighed
from .._core.numeric.blocks import stack_rows
from .._core.params import DEVICE_NAME, FLAG, NONE, SEED, Rule, draw_seed, integer, one_of
from .._core.routing import fit_any
from .._core.scaling import MIN_ROWS_TO_ALIGN
from .._core.shift_model import Shift, estimate_shift
from .._core.task import Classification, label_kind
from .._core.typing import Array, Data, Matrix
from .._core.validation import warn
from ..metrics import proxy_a_distance
from ..reweighting import ClassPriorEstimator
from . import _defaults as defaults
from ._adapting import BASELINE, MemberFitter, baseline, own_estimators, suitable_methods
from ._base import BaseAutoAdapt, Fitted
from ._classification_state import ClassificationState
from ._data import TrainingData
from ._drift import GaussianSummary
from ._encoders import ENCODER
from ._learners import CLASSIFIERS, base_member, model_of_words, permutation_importance
from ._members import Ensemble, Member, View
from ._multi_source import reweighted
from ._open_set import find_new_classes
from ._report import AdaptationReport
from ._serving import Sample, ServingClassifier
from ._texts import text_members
from ._views import Imputed, Leaves, RobustlyScaled, Standardized, UnitRows
from ._weighting import Calibration, Evidence, divide_vote, gather_evidence

_N_EMBEDDING_TREES = 20


def _is_label(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Real) and float(value).is_integer())


class AutoAdaptClassifier(ServingClassifier, BaseAutoAdapt):
    """A classifier for tables, signals, texts and pictures, which adapts as far as is safe.

    Pass frames as they are: with text, categories, dates and missing values. A linear model,
    boosted trees and forests predict the target as it is, and with its columns aligned. Where
    the classes form clusters, as in pixels, words, embeddings and many sensors, methods that
    learn from the target take over. ``report_`` says what moved, and how far to trust the result.

    Parameters
    ----------
    preset : {"best", "fast", None}, default="best"
        The adapting members. "fast" has SPL, ARRLS and MEDA, and neither imports torch nor
        downloads. "best" adds a small DTN, and a pretrained model for texts and pictures. None
        fits only ``estimators``. Members that do not suit the data are left out, with a note.
    metric : str, default="accuracy"
        What ``predict`` aims at, ``score`` measures and ``report_`` estimates: "accuracy",
        "balanced_accuracy", "f1_macro" or "neg_log_loss"; or with two classes, of which the second
        is the positive one, "f1", "precision", "recall", "average_precision" or "roc_auc". Recall
        and precision alone would have useless decisions, and get those of F2 and F0.5.
    encoder : str, path or transformer, default=None
        For texts and pictures, a Hugging Face model's name or a folder, in place of the default of
        ``TextFeatures`` or ``ImageFeatures``. It also reads a table's text columns. A transformer
        of your own is fitted on the source, and gets the rows as they are.
    estimators : dict, list of (name, classifier), or list of classifiers, default=None
        Further members, adapting or not. They get the rows encoded, filled and clipped to robust
        bounds, as an array or sparse matrix. Each counts a third as much as the built-in ones
        together.
    target_shares : dict, Series, array-like or "source", default=None
        The target's class proportions or counts: by label, or in the order of ``classes_``. With
        two classes, this is the most useful thing to know. With None they are estimated, and
        "source" assumes no label shift.
    unknown_label : label, default=None
        What ``predict`` gives for a row of no known class. It is not among ``classes_``. With
        None, every row gets a known class.
    class_weight : dict or "balanced", default=None
        What an error on a row of each class costs. The costs multiply the probabilities, so
        leave it at None if you need those as risks. They then decide, and ``metric`` does not.
    device : str or torch.device, default="auto"
        Where any networks train. "auto" is the GPU if there is one.
    n_jobs : int, default=None
        Adapting members fitted at once, through joblib.
    random_state : int, RandomState or None, default=None
        An int makes a CPU fit repeatable.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The source's labels, and any that ``update`` added.
    target_shares_ : ndarray of shape (n_classes,)
        The target's class proportions, as given or estimated.
    prior_estimator_ : ClassPriorEstimator
        The model of the shift. It reads the rows after they are encoded as numbers.
    report_ : skda.ensemble.AdaptationReport
        What was found, in words and a table. If it has warnings, ``fit`` emits them too.

    See Also
    --------
    skda.AutoAdaptRegressor : An ensemble for numbers that needs no tuning.
    skda.ensemble.AdaptationReport : The classifier's report.
    skda.model_selection.compare : Ranks estimators for a target without its labels.

    Examples
    --------
    >>> from skda import AutoAdaptClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.7, random_state=0)
    >>> model = AutoAdaptClassifier(preset="fast", random_state=0).fit(Xs, ys, X_target=Xt)
    >>> model.score(Xt, yt) > 0.95, model.report_.warnings
    (True, [])
    """

    _report_type = AdaptationReport
    _rules = {
        "preset": one_of("best", "fast", None),
        "metric": METRIC,
        "encoder": ENCODER,
        "estimators": Rule("a dict or a list", lambda v: isinstance(v, Mapping | list | tuple))
        | NONE,
        "target_shares": SHARES,
        "unknown_label": Rule("a string or a whole number", _is_label) | NONE,
        "device": DEVICE_NAME,
        "n_jobs": Rule("an integer other than 0", lambda v: integer(-(2**31)).accepts(v) and v != 0)
        | NONE,
        "random_state": SEED,
        "verbose": FLAG | integer(0),
    }

    def __init__(
        self,
        *,
        preset: str | None = "best",
        metric: str = "accuracy",
        encoder: Any = None,
        estimators: Any = None,
        target_shares: Any = None,
        unknown_label: Any = None,
        class_weight: Any = None,
        device: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.preset = preset
        self.metric = metric
        self.encoder = encoder
        self.estimators = estimators
        self.target_shares = target_shares
        self.unknown_label = unknown_label
        self.class_weight = class_weight
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_setup(self) -> None:
        check_metric(self.metric, len(self.classes_))
        if self.preset is None and not self.estimators:
            raise ValueError("With preset=None, estimators must hold at least one classifier.")
        if str(self.device).startswith("cuda"):
            from .._core.hardware import resolve_device

            resolve_device(self.device)
        labels = self.classes_.tolist()
        if (unknown := self.unknown_label) is not None and (
            unknown in labels or label_kind(unknown) != label_kind(labels[0])
        ):
            raise ValueError(
                f"unknown_label must be a {label_kind(labels[0])} and no class, as y has "
                f"{labels[:5]}; got {unknown!r}."
            )

    def _fit_members(self, data: TrainingData, costs: Array | None) -> Fitted:
        self._check_setup()
        # Where texts have an embedding, it alone serves to measure the shift.
        data.encoder.n_dense = data.width_of_embedding or 0
        source, target = data.sample_source(data.source.y), data.sample_target()
        imputed_source, imputed_target = data.imputed(source), data.imputed(target).X
        before = _unadapted(imputed_source, imputed_target, data.rng)
        shift, known = self._estimate_shift(data, imputed_target)
        self.target_shares_ = shift.shares if known is None else known
        self.prior_estimator_ = ClassPriorEstimator._holding(
            shift, self.target_shares, self.classes_
        )
        self._costs_ = np.ones(len(self.classes_)) if costs is None else costs

        seed, evidence = draw_seed(data.rng) // 2, Evidence()
        if self.preset is not None and data.width_of_embedding is not None:
            evidence = Evidence(1.0, of_texts=True)
        elif self.preset is not None:
            relevance = relevance_for_classes(data.imputed_source)
            evidence = gather_evidence(data, target.X, relevance, known is not None, seed)
        ensemble = self._fit_ensemble(data, evidence, known, before.distance, seed)
        outputs = ensemble.member_outputs(target.X)
        calibration = Calibration(
            evidence.adapting,
            evidence.two_overlap(len(self.classes_)),
            evidence.inverse_temperature,
        )
        if evidence.of_texts:
            # These members were fitted to their own pseudo-labels, and are too sure of them.
            accuracy = np.nan_to_num(before.source_accuracy, nan=1)
            factor = match_confidence(ensemble.decision(outputs), accuracy)
            calibration = replace(calibration, factor=factor)
        calibration.apply(ensemble, outputs if data.target else None, before.distance, shift, known)
        self._calibration_, self._source_classes_ = calibration, shift.source
        self._baseline_ = before.model
        ensemble.doubted_shares = shares_if_weighed(self.metric, outputs @ ensemble.weights)

        landmarks, unfamiliar = find_new_classes(
            shift, imputed_source, imputed_target, ensemble.combine(outputs), evidence.adapting > 0
        )
        groups, unadapted = _member_groups(ensemble.members), before.model.predict(imputed_target)
        seen = ClassificationState.observe(
            ensemble, groups, target.X, outputs, unadapted, landmarks, data.rng
        )
        relevance = relevance_for_classes(imputed_source)
        gaussian = GaussianSummary.fit(imputed_source.X, relevance)
        if evidence.of_texts:
            seen["agreement"] = defaults.USUAL_AGREEMENT
        state = ClassificationState(
            **seen,
            groups=groups,
            resolution=defaults.LOGIT_RESOLUTION,
            seed=seed,
            location=gaussian.locate(imputed_target)[0],
            weights=ensemble.weights,
            n_target=data.n_target,
            adapting=evidence.adapting,
            known_shares=known,
            source_shares=shift.source.shares,
            task=data.task,
            costs=self._costs_,
            rejects=self.unknown_label is not None,
            metric=self.metric,
        ).decided()
        reliance = before.reliance
        if evidence.scaler is not None:
            base = [
                member for member in ensemble.members if isinstance(member.view[0], RobustlyScaled)
            ]
            rows = stack_rows([source.X, target.X])
            own = permutation_importance(base, evidence.scaler, rows, data.encoder.owner, data.rng)
            reliance = evidence.adapting * reliance + (1 - evidence.adapting) * own
        members = {
            "member": [m.name for m in ensemble.members],
            "weight": ensemble.weights.tolist(),
        }
        findings = {
            "distance": before.distance,
            "source_accuracy": before.source_accuracy,
            "adapting": evidence.adapting,
            "_members": members,
        }
        return Fitted(
            ensemble, state, source, target, unfamiliar, reliance, relevance, findings, gaussian
        )

    def _estimate_shift(self, data: TrainingData, sample: Matrix) -> tuple[Shift, Array | None]:
        """The shift, and the target's class proportions if the user gave them."""
        domains = Domains(data.imputed_source, Domain(sample))
        given = self.target_shares is not None and not isinstance(self.target_shares, str)
        if len(data.target or ()) >= MIN_ROWS_TO_ALIGN:
            shift = estimate_shift(domains, self.target_shares, self.classes_)
            return shift, shift.shares if given else None
        known = check_shares(self.target_shares, self.classes_) if given else None
        return estimate_shift(domains, "source", self.classes_), known

    def _fit_ensemble(
        self,
        data: TrainingData,
        evidence: Evidence,
        known: Array | None,
        distance: float,
        seed: int,
    ) -> Ensemble:
        """The base learners, the adapting members and the user's own, each with its weight."""
        ensemble, domains = Ensemble(data.task, data.encoder, []), evidence.domains
        labeled = replace(data.imputed_source, y=self.classes_[data.source.y])
        words = None if self.preset is None or evidence.of_texts else model_of_words(labeled)
        as_given = (Imputed(data.encoder),)
        if (scaler := evidence.scaler) is not None:
            source = reweighted(data.source, domains.factor)
            ensemble.members += CLASSIFIERS.members(
                source, scaler, evidence.learners, seed, domains.aligned, domains.scales_each_domain
            )
            if words is not None:
                ensemble.members.append(base_member("words", words, as_given, 1.0, False))
            forests = [
                m.estimator for m in ensemble.members if m.method == "forest" and not m.aligned
            ]
            forest = (
                forests[0]
                if forests
                else CLASSIFIERS.fit(
                    "forest", replace(source, X=scaler.transform(source.X)), seed, 1 / 3
                )
            )
            ensemble.embedding = (
                RobustlyScaled(scaler),
                Leaves(forest.estimators_[:_N_EMBEDDING_TREES]),
            )

        two_overlap = evidence.two_overlap(len(self.classes_))
        methods: list[str] = []
        own = own_estimators(self.estimators)
        if evidence.of_texts:
            # The estimate is too rough for two classes, and the other member hedges.
            trusted = known is not None or not two_overlap
            shares = self.target_shares_ if trusted else shares_of(data.source.y, 2)
            ensemble.members += text_members(data, shares, known is not None)
            ensemble.embedding = (*as_given, UnitRows()) if data.width_of_embedding else ()
        elif self.preset is not None and evidence.adapting:
            sizes = len(data.source), len(data.target or ()), data.source.X.shape[1]
            methods, notes = suitable_methods(self.preset, *sizes, two_overlap)
            data.notes += notes
            if words is not None:
                methods.remove(BASELINE)
                ensemble.members.append(Member("words", "adapting", BASELINE, words, as_given))
        if methods or own:
            fitter = self._fitter(data, evidence, seed)
            members, failures = fitter.fit(methods, own, self.n_jobs, self.verbose)
            if not (members or ensemble.members):
                raise ValueError(f"Every member failed. {failures[0]}")
            for failure in failures:
                warn(failure, FitFailedWarning)
            ensemble.members += members
            ensemble.embedding = ensemble.embedding or _principal_embedding(members)
            data.notes += failures
        evidence.adapting *= any(member.role == "adapting" for member in ensemble.members)

        unadapted = float(np.interp(distance, defaults.DISTANCES, defaults.UNADAPTED))
        if words is not None or (two_overlap and known is None):
            unadapted = max(unadapted, defaults.LEAST_UNADAPTED)
        divide_vote(ensemble.members, evidence.adapting, unadapted)
        return ensemble

    def _fitter(self, data: TrainingData, evidence: Evidence, seed: int) -> MemberFitter:
        """Members that adapt learn from a source with the target's class proportions."""
        source = reweighted(data.imputed_source, evidence.domains.factor)
        target, rows = data.target and data.imputed(data.target).X, np.arange(len(source))
        before = shares_of(source.y, len(self.classes_), data.source.weight)
        if target is not None and not np.allclose(self.target_shares_, before):
            rows = resample(source.y, self.target_shares_, data.rng, source.weight)
        source = replace(source, y=self.classes_[source.y])
        return MemberFitter(
            Imputed(data.encoder),
            source,
            target,
            rows,
            evidence.domains.scales_each_domain,
            seed,
            self.device,
        )

    def _follow_members(
        self, sample: Sample, target_shares: Any
    ) -> tuple[ClassificationState, dict[str, Any]]:
        state, calibration = self._target_, self._calibration_
        X, classes = self._ensemble_.filled(sample.X), state.task.classes[: state.P.shape[1]]
        given = not (target_shares is None or isinstance(target_shares, str))
        enough = X.shape[0] >= MIN_ROWS_TO_ALIGN
        # An estimate of the shares is used only where there are clusters, as in fit.
        is_rough = calibration.two_overlap and self._extractor_.width_of_embedding is not None
        if enough and (given or (calibration.adapting and not is_rough)):
            shift = Shift.fit(self._source_classes_, X, target_shares, classes)
        else:
            shift = Shift.taken_as_given(self._source_classes_, target_shares, classes)
        known = shift.shares if given else None
        if enough:
            self._ensemble_ = self._ensemble_.for_target(sample.X, shift.shares)
        outputs = self._ensemble_.member_outputs(sample.X)
        calibration.apply(self._ensemble_, outputs, sample.location.a_distance, shift, known)
        self.target_shares_ = shift.shares
        self.prior_estimator_ = ClassPriorEstimator._holding(shift, target_shares, classes)
        # Members for texts are too alike for their agreement to say much.
        fields = (
            {} if self._extractor_.width_of_embedding is None else {"agreement": state.agreement}
        )
        return self._follow_sample(sample, outputs, self._baseline_.predict(X), known, **fields), {}

    def score_samples(self, X: Data) -> Array:
        """How familiar each target row is. Under 1, it is taken to be of no known class.

        It judges by the row's neighbourhood in ``X_target``, so a row that is far from all of
        those rows is unfamiliar too.
        """
        return self._map(X, lambda encoded: self._target_.familiarity(self._positions(encoded)))

    def predict(self, X: Data) -> Array:
        """The class of each target row that is best for ``metric``, or for any ``class_weight``.

        An unfamiliar row gets any ``unknown_label``.
        """
        best = self._predict(X, self._decide)
        if self.unknown_label is None or self._ensemble_.is_source:
            return self.classes_[best]
        return np.append(self.classes_, self.unknown_label)[
            np.where(self.score_samples(X) < 1, -1, best)
        ]


class _Unadapted(NamedTuple):
    """The domains and a logistic regression, before any adaptation."""

    distance: float
    source_accuracy: float
    #: It predicts codes for imputed target rows.
    model: Any
    #: Each column's part of its coefficients.
    reliance: Array


def _unadapted(source: Domain, target: Matrix, rng: np.random.Generator) -> _Unadapted:
    """Both are samples already, with no missing values."""
    seed, model = draw_seed(rng), baseline(target.shape[1])
    distance = proxy_a_distance(source.X, target, random_state=seed) if target.shape[0] > 1 else 0.0
    scale = Standardized.fit(source.X, target)
    source = Domain(scale(source.X, is_source=True), source.y, source.weight)
    P, held = held_out_probabilities(
        model, source, np.unique(source.y), None, 3, rng, groups=near_duplicates(source.X)
    )
    rows = source.take(held)
    accuracy = (
        Classification.measure(rows.y, P.argmax(axis=1), rows.weight) if len(held) else np.nan
    )
    fit_any(model, source.X, source.y, weight=source.weight)
    sizes = np.linalg.norm(model[-1].coef_, axis=0)
    whole = make_pipeline(scale.target, model)
    return _Unadapted(distance, accuracy, whole, sizes / (sizes.sum() or 1.0))


def _principal_embedding(members: list[Member]) -> View:
    """The kernel members' principal components, if there are any."""
    kernels: list[Any] = [member for member in members if member.method == "ARRLS"]
    best = max(kernels, key=lambda member: (member.view[1].root, member.aligned), default=None)
    return () if best is None else (*best.view, UnitRows())


def _member_groups(members: list[Member]) -> Array:
    """A column of weights for each group of members: by method, by alignment, and if linear."""
    groups: dict[Any, Array] = defaultdict(lambda: np.zeros(len(members)))
    for i, member in enumerate(members):
        keys: list[Any] = [] if member.role == "base" else [member.method]
        keys += [] if member.role == "own" else [(member.role, member.aligned)]
        keys += ["linear"] * hasattr(member.estimator, "coef_")
        for key in keys:
            groups[key][i] = member.weight + 1e-12
    return np.column_stack([group / group.sum() for group in groups.values()])
