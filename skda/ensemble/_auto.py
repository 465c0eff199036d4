"""The classifier and the regressor that need no tuning."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone

from .._core.domains import Domain, Domains
from .._core.metric import METRIC, check_metric, positive_label
from .._core.numeric.blocks import column_moments
from .._core.params import N_JOBS, NONE, NUMBER, Rule, one_of
from .._core.task import Classification, label_kind
from .._core.typing import Array
from .._stats.label_shift import SHARES, shares_of
from .._stats.scaling import has_few_values, holds_counts, measured_rows
from ..service import (
    ClassifierService,
    Decider,
    LogitDescriber,
    RegressorService,
    Service,
    ValueDescriber,
)
from . import _recipes as recipes
from ._base_auto import BaseAutoAdapt
from ._served import ServedPipeline
from ._voting import AdaptiveVotingClassifier, AdaptiveVotingRegressor

_MIN_ROWS = 4


def _is_label(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Real) and float(value).is_integer())


def _named(estimators: Any) -> dict[str, Any]:
    """Return the user's members by name, from a dict, a list of pairs, or a list of estimators."""
    items = estimators.items() if isinstance(estimators, Mapping) else estimators or ()
    named = {}
    for i, item in enumerate(items, start=1):
        is_pair = isinstance(item, tuple | list) and len(item) == 2
        name, estimator = item if is_pair else (f"{type(item).__name__} {i}", item)
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            raise TypeError(f"estimators must hold classifier instances; got {estimator!r}.")
        named[str(name)] = clone(estimator)
    return named


class AutoAdaptClassifier(ClassifierService, BaseAutoAdapt):
    """A classifier for tables, signals, texts and pictures, which adapts as far as is safe.

    Pass frames as they are: with text, categories, dates and missing values. It fits a pipeline
    that ends in an ``AdaptiveVotingClassifier``. A linear model, a forest and boosted trees take
    the target as it is, and three members learn from it. ``estimator_`` is that pipeline, and
    ``report_`` says what moved and how far to trust the result.

    Parameters
    ----------
    preset : {"best", "fast", None}, default="best"
        "best" uses a pretrained model for texts and pictures. "fast" neither imports torch nor
        downloads; on other rows the two are the same. None takes the plain mean of ``estimators``.
    metric : str, default="accuracy"
        What ``predict`` aims at, ``score`` measures and ``report_`` estimates: "accuracy",
        "balanced_accuracy", "f1_macro" or "neg_log_loss"; or with two classes "f1", "precision",
        "recall", "average_precision" or "roc_auc". Recall and precision alone would have useless
        decisions, and get those of F2 and F0.5.
    pos_label : label, default=None
        The class that a metric such as "f1" is about. By default it is 1 or True among the labels
        0 and 1, -1 and 1, or booleans, and otherwise the class that is rarer in the source.
    encoder : str, path or transformer, default=None
        For texts and pictures, a Hugging Face model's name or a folder, in place of the default of
        ``TextFeatures`` or ``ImageFeatures``. It also reads a table's text columns. A transformer
        of your own is fitted on the source, and gets the rows as they are.
    estimators : dict, list of (name, classifier), or list of classifiers, default=None
        Further members, adapting or not, which get what the ``TableEncoder`` returns. Each has a
        third of the built-in members' prior weight.
    target_shares : dict, Series, array-like or "source", default=None
        The target's class proportions or counts: by label, or in the order of ``classes_``. With
        two classes, this is the most useful thing to know. With None they are estimated, and
        "source" assumes no label shift.
    unknown_label : label, default=None
        What ``predict`` gives for a row of no known class. It is never among ``classes_``, and
        ``update`` skips the rows that have it. With None, every row gets a known class.
    class_weight : dict or "balanced", default=None
        What an error on a row of each class costs. The costs multiply the probabilities, so
        leave it at None if you need those as risks. They then decide, and ``metric`` does not.
    device : str or torch.device, default="auto"
        Where a pretrained model runs. "auto" is the GPU if there is one.
    n_jobs : int, default=None
        How many members are fitted at once, through joblib.
    random_state : int, RandomState or None, default=None
        An int makes a CPU fit repeatable.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    estimator_ : skda.Pipeline
        The fitted steps: any "features", then "encode" and "vote". Its probabilities are this
        estimator's before any labels or costs. Clone it to change a member.
    classes_ : ndarray of shape (n_classes,)
        The source's labels, and any that ``update`` added.
    target_shares_ : ndarray of shape (n_classes,)
        The target's class proportions, as given or estimated.
    prior_estimator_ : ClassPriorEstimator or None
        The vote's model of the shift. It reads the rows after they are encoded as numbers.
    pos_label_ : label or None
        The class that ``metric`` is about, if it is about one.
    report_ : skda.service.AdaptationReport
        What was found, in words and a table. If it has warnings, ``fit`` emits them too.

    See Also
    --------
    skda.AdaptiveVotingClassifier : A vote of members that you choose.
    skda.AutoAdaptRegressor : An ensemble for numbers that needs no tuning.
    skda.model_selection.compare : Ranks estimators for a target without its labels.

    Examples
    --------
    >>> from skda import AutoAdaptClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.7, random_state=0)
    >>> model = AutoAdaptClassifier(random_state=0).fit(Xs, ys, X_target=Xt)
    >>> model.score(Xt, yt) > 0.95, list(model.estimator_.named_steps)
    (True, ['encode', 'vote'])
    """

    _rules = {
        "preset": one_of("best", "fast", None),
        "metric": METRIC,
        "estimators": Rule("a dict or a list", lambda v: isinstance(v, Mapping | list | tuple))
        | NONE,
        "target_shares": SHARES,
        "unknown_label": Rule("a string or a whole number", _is_label) | NONE,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        *,
        preset: str | None = "best",
        metric: str = "accuracy",
        pos_label: Any = None,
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
        self.pos_label = pos_label
        self.encoder = encoder
        self.estimators = estimators
        self.target_shares = target_shares
        self.unknown_label = unknown_label
        self.class_weight = class_weight
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def prior_estimator_(self) -> Any:
        return self.estimator_[-1].prior_estimator_

    def _check_task(self, data: Domains) -> None:
        labels = self.classes_.tolist()
        check_metric(self.metric, len(labels))
        if self.preset is None and not self.estimators:
            raise ValueError("With preset=None, estimators must hold at least one classifier.")
        if str(self.device).startswith("cuda"):
            from .._core.hardware import resolve_device

            resolve_device(self.device)
        if (unknown := self.unknown_label) is not None and (
            unknown in labels or label_kind(unknown) != label_kind(labels[0])
        ):
            raise ValueError(
                f"unknown_label must be a {label_kind(labels[0])} and no class, as y has "
                f"{labels[:5]}; got {unknown!r}."
            )
        shares = shares_of(data.y, len(labels), data.source.weight)
        self.pos_label_ = positive_label(self.metric, self.classes_, shares, self.pos_label)

    def _make_vote(
        self, source: Domain, has_words: bool, n_embedding: int
    ) -> AdaptiveVotingClassifier:
        members: dict[str, Any] = {}
        if self.preset is not None and n_embedding:
            members = recipes.classifiers_for_embedded_texts(n_embedding, self.target_shares)
        elif self.preset is not None and has_words:
            members = recipes.classifiers_for_words(self.target_shares)
        elif self.preset is not None:
            is_counts = holds_counts(source.X)
            recipe = (
                recipes.classifiers_for_counts if is_counts else recipes.classifiers_for_vectors
            )
            members = recipe(len(source), source.X.shape[1], len(self.classes_))
        weights = {name: recipes.PRIOR_WEIGHTS[name] for name in members}
        users = {f"own {n}" if n in members else n: m for n, m in _named(self.estimators).items()}
        weights |= dict.fromkeys(users, round(sum(weights.values()) / 3, 2) or 1.0)
        return AdaptiveVotingClassifier(
            list((members | users).items()),
            weights=weights,
            gate=self.preset is not None,
            target_shares=self.target_shares,
            drop_failures=bool(users),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

    def _make_service(self, model: ServedPipeline, data: Domains) -> tuple[Service, Any]:
        n_members = len(model.members.names)
        groups = np.eye(n_members) if n_members > 1 else np.zeros((1, 0))
        decider = Decider(
            task=Classification(self.classes_),
            costs=np.ones(len(self.classes_)) if data.costs is None else data.costs,
            metric=self.metric,
            pos_label=self.pos_label_,
            rejects=self.unknown_label is not None,
        )
        service = Service(model=model, describer=LogitDescriber(groups), decider=decider)
        return service, self.target_shares


class AutoAdaptRegressor(RegressorService, BaseAutoAdapt):
    """A regressor for any rows, which aligns the target only if an instrument moved it.

    Pass frames as they are: with text, categories, dates and missing values. It fits a pipeline
    that ends in an ``AdaptiveVotingRegressor``. The members are linear models, boosted trees, a
    forest, and PLS where there are 32 quantities or more; some have a twin that sees the target
    aligned. If a straight line in the columns predicts held-out rows as well as the others do, it
    takes their place, since it alone can follow a target beyond the source.

    Parameters
    ----------
    preset : {"best", "fast"}, default="best"
        "best" downloads a pretrained model for texts and pictures. On other rows they are the same.
    encoder : str, path or transformer, default=None
        For texts and pictures, a Hugging Face model's name or a folder, in place of the default of
        ``TextFeatures`` or ``ImageFeatures``. It also reads a table's text columns. A transformer
        of your own is fitted on the source, and gets the rows as they are.
    target_mean : float, default=None
        The mean of ``y`` in the target, if known. It is the most useful thing to know.
    device : str or torch.device, default="auto"
        Where a pretrained model runs. "auto" is the GPU if there is one.
    random_state : int, RandomState or None, default=None
        An int makes a fit repeatable.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    estimator_ : skda.Pipeline
        The fitted steps: any "features", then "encode" and "vote". It predicts as this estimator
        does before any labels. Clone it to change a member.
    report_ : skda.service.RegressionReport
        What was found, in words and a table. If it has warnings, ``fit`` emits them too.

    See Also
    --------
    skda.AdaptiveVotingRegressor : A vote of members that you choose.
    skda.AutoAdaptClassifier : An ensemble that needs no tuning.
    skda.DIPLSRegressor : Domain-invariant PLS, for spectra.

    Examples
    --------
    >>> from skda import AutoAdaptRegressor
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(task="regression", random_state=0)
    >>> model = AutoAdaptRegressor(random_state=0).fit(Xs, ys, X_target=Xt)
    >>> model.update(Xt[:10], yt[:10]).score(Xt[10:], yt[10:]) > 0.8
    True
    """

    _rules = {"preset": one_of("best", "fast"), "target_mean": NUMBER | NONE}

    def __init__(
        self,
        *,
        preset: str = "best",
        encoder: Any = None,
        target_mean: float | None = None,
        device: Any = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.preset = preset
        self.encoder = encoder
        self.target_mean = target_mean
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _check_task(self, data: Domains) -> None:
        if len(data.source) < _MIN_ROWS:
            raise ValueError(
                f"Invalid X: it has {len(data.source)} sample(s); {_MIN_ROWS} are needed."
            )

    def _make_vote(
        self, source: Domain, has_words: bool, n_embedding: int
    ) -> AdaptiveVotingRegressor:
        if has_words:
            members = recipes.regressors_for_words()
        else:
            n_quantities = int(np.sum(~has_few_values(measured_rows(source.X))))
            members = recipes.regressors_for_vectors(len(source), source.X.shape[1], n_quantities)
        return AdaptiveVotingRegressor(
            list(members.items()),
            weights={name: recipes.REGRESSOR_WEIGHTS.get(name, 1.0) for name in members},
            gate=True,
            preferred="line" if "line" in members else None,
            target_mean=self.target_mean,
            verbose=self.verbose,
        )

    def _make_service(self, model: ServedPipeline, data: Domains) -> tuple[Service, Any]:
        (level,), (variance,) = column_moments([data.y[:, None]], data.source.weight)
        groups = contrasts(model.members.weights, model.members.aligns)
        describer = ValueDescriber(groups, float(level), float(np.sqrt(variance)) or 1.0)
        return Service(model=model, describer=describer), self.target_mean


def contrasts(weights: Array, aligns: Array) -> Array:
    """Return columns of weights: for what alignment does, and for each member's gap to the vote."""
    aligned, others = ((weights + 1e-300) * chosen for chosen in (aligns, ~aligns))
    step = aligned / aligned.sum() - others / others.sum() if aligns.any() else 0 * weights
    return np.column_stack([step, np.sqrt(weights) * (np.eye(len(weights)) - weights[:, None])])
