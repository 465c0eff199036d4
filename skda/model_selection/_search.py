"""Searches that score each candidate on the target."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import (
    GridSearchCV,
    ParameterGrid,
    ParameterSampler,
    RandomizedSearchCV,
)
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from .._core.datasets import labels_in
from .._core.domains import check_weights
from .._core.metric import METRIC, scorer_for
from .._core.mixins import atomic_fit
from .._core.params import FLAG, SEED, draw_seed, integer, make_rng, resolved_params
from .._core.routing import OWN_ARGUMENTS, fit_arguments
from .._core.saving import Saved
from .._core.task import predicts_numbers, task_type
from .._core.typing import Array, Data
from .._core.validation import check_like_source, indexable, n_rows, naming, own_copy, stack, warn
from .._stats.cross_validation import MARGIN
from ._candidates import Predicted, check_target_labels, fit_copy, seed_names
from ._defaults import is_tuned_default
from ._refit import is_default
from ._scorers import TargetScorer, target_scorer

#: The judge is wrong about many rows, and most often about those on which two candidates differ.
#: So a candidate must beat the default on this part of them more than it loses.
_DOUBT = 0.25
#: So many labels halve that doubt.
_HALVING_LABELS = 5


@dataclass(frozen=True)
class _Job:
    """Fits and scores candidates."""

    X: Data
    y: Array
    X_target: Data
    arguments: dict[str, Any]
    scorer: TargetScorer
    #: Whether to predict the whole target too, for labels that no worker sees.
    predicts_all: bool = False

    def fit(self, model: Any, **labels: Any) -> Any:
        return fit_copy(model, self.X, self.y, self.X_target, **self.arguments | labels)

    def _one(self, model: Any) -> dict[str, Any]:
        start = time.perf_counter()
        fitted = self.fit(model)
        middle = time.perf_counter()
        score = float(self.scorer(fitted, self.X, self.y, self.arguments.get("sample_weight")))
        predicted = np.asarray(fitted.predict(own_copy(self.scorer.X_target)))
        times = {"fit_time": middle - start, "score_time": time.perf_counter() - middle}
        result = {"score": score, "predicted": predicted, "fitted": fitted, **times}
        if self.predicts_all:
            result["on_target"] = Predicted.by(fitted, self.X_target, self.scorer.metric)
        return result

    def run(self, models: list[Any], kept: int, raises: bool, verbose: Any) -> list[dict[str, Any]]:
        """Fit and score the models.

        Only the best so far, and the one at position ``kept``, stay fitted.
        """
        results: list[dict[str, Any]] = []
        for model in tqdm(models, unit="fit", disable=not verbose):
            try:
                results.append(self._one(model))
            except Exception as error:
                if raises:
                    raise
                results.append({"error": f"{type(error).__name__}: {error}"})
            best = np.argmax([result.get("score", -np.inf) for result in results])
            for i in set(range(len(results))) - {int(best), kept}:
                results[i].pop("fitted", None)
        return results


def margins(predicted: list[Array | None], default: int, n_labels: int, classifies: bool) -> Array:
    """Return the lead over the default candidate that each other one must have.

    The default is at position ``default``, or there is none if that is negative. A candidate
    replaces it only if its score is higher by ``max(0.01, d / 4 * 5 / (5 + n_labels))``, where
    ``d`` is the part of the rows on which two classifiers differ.
    """
    if default < 0 or (of_default := predicted[default]) is None:
        return np.zeros(len(predicted))
    differ = np.array(
        [classifies and p is not None and np.mean(p != of_default) for p in predicted]
    )
    doubt = _DOUBT * _HALVING_LABELS / (_HALVING_LABELS + n_labels)
    return np.maximum(MARGIN, doubt * differ) * (np.arange(len(predicted)) != default)


class BaseTargetSearch(Saved):
    estimator: Any
    metric: str
    pos_label: Any
    include_default: bool
    n_jobs: int | None
    refit: bool
    verbose: Any
    error_score: Any
    random_state: Any

    #: scikit-learn's own search has these parameters, and its methods read them.
    scoring = cv = None
    _rules = {
        "metric": METRIC,
        "include_default": FLAG,
        "refit": FLAG,
        "verbose": FLAG | integer(0),
        "random_state": SEED,
    }

    def _settings(self) -> Iterable[dict[str, Any]]:
        raise NotImplementedError

    def get_metadata_routing(self) -> MetadataRequest:
        """Request the target, any labelled target rows, the weights and the source domains."""
        request = MetadataRequest(owner=type(self).__name__)
        for name in *OWN_ARGUMENTS, "y_target":
            request.fit.add_request(param=name, alias=True)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _candidates(self) -> tuple[list[dict[str, Any]], list[Any], int]:
        """Return the settings, the estimators, and the position of the estimator's own setting, or
        -1.
        """
        starting = self.estimator.get_params()
        settings = list(self._settings())
        meant = resolved_params(self.estimator)
        is_own = [
            all(is_default({k: v}, starting) or is_default({k: v}, meant) for k, v in s.items())
            for s in settings
        ]
        if self.include_default and not any(is_own):
            settings.append(
                {name: starting[name] for s in settings for name in s if name in starting}
            )
        models = []
        seed = draw_seed(make_rng(self.random_state))
        for setting in settings:
            model = clone(self.estimator).set_params(**clone(setting, safe=False))
            # With one seed for all, none wins by luck.
            free = [name for name in seed_names(model) if model.get_params()[name] is None]
            models.append(model.set_params(**dict.fromkeys(free, seed)))
        return settings, models, [*is_own, True].index(True) if self.include_default else -1

    @atomic_fit
    def fit(
        self,
        X: Data,
        y: Data,
        X_target: Data = None,
        *,
        y_target: Data = None,
        X_target_labeled: Data = None,
        y_target_labeled: Data = None,
        sample_weight: Data = None,
        source_domain: Data = None,
        X_standards: Data = None,
        X_target_standards: Data = None,
    ) -> Self:
        """Fit each candidate once, on the whole source and the whole target, and choose one.

        Parameters
        ----------
        X, y : array-like
            The labelled source. As in a network's ``fit``, it may be a torch ``Dataset`` or a dict.
        X_target : array-like
            The unlabelled target.
        y_target : array-like of shape (n_target,), default=None
            If given, it scores each candidate's finished predictions, in a column such as
            ``cv_results_["target_accuracy"]`` or ``["target_rmse"]``. No estimator or worker
            receives it, and it does not affect the choice.
        X_target_labeled, y_target_labeled : array-like, default=None
            Random target rows with their labels. They judge the candidates, and then the chosen
            one is refitted with them: as labelled target rows if it takes those, and as more
            source rows if it takes no target at all.
        sample_weight, source_domain : array-like of shape (n_source,), default=None
            They go to each fit.
        X_standards, X_target_standards : array-like, default=None
            They go to each fit too. The judge needs both domains to have the same columns.
        """
        if X_target is None:
            raise ValueError("X_target is missing, and the candidates are scored on it.")
        check_like_source(X, X_target, "X_target")
        X = indexable(X)
        X_target = indexable(X_target)
        labeled = (X_target_labeled, y_target_labeled)
        task = task_type(self.estimator)
        with naming("X"):
            y = labels_in(X) if y is None else y
        y = task.check(y, "y", n_rows(X), "X")
        if y_target is not None:
            y_target = check_target_labels(y_target, X_target, y, task)
        settings, models, default = self._candidates()
        scorer = target_scorer(
            X_target,
            "committee",
            labeled,
            self.metric,
            random_state=self.random_state,
            pool=models,
            pos_label=self.pos_label,
        )
        if objection := scorer.objection(self.estimator, y):
            raise ValueError(objection)
        classifies = not predicts_numbers(self.estimator)
        self._pos_label_ = scorer.pos_label = scorer.positive_among(y) if classifies else None
        given = {
            "sample_weight": check_weights(sample_weight, len(y)),
            "source_domain": source_domain,
            "X_standards": X_standards,
            "X_target_standards": X_target_standards,
        }
        arguments = {name: value for name, value in given.items() if value is not None}
        job = _Job(X, y, X_target, arguments, scorer, predicts_all=y_target is not None)

        parts = np.array_split(
            np.arange(len(models)), min(len(models), effective_n_jobs(self.n_jobs))
        )
        raises = isinstance(self.error_score, str)
        runs = Parallel(self.n_jobs)(
            delayed(job.run)([models[i] for i in piece], default - piece[0], raises, self.verbose)
            for piece in parts
        )
        results = [result for run in runs for result in run]
        predicted = [result.get("predicted") for result in results]
        n_labels = 0 if scorer.labeled is None else len(scorer.labeled.y)
        searched = {name for setting in settings for name in setting}
        guarded = default if is_tuned_default(self.estimator, searched) else -1
        self._record(settings, results, margins(predicted, guarded, n_labels, classifies))
        if y_target is not None:
            true_scores = [
                result["on_target"].score(task, self.metric, y_target, self._pos_label_)
                if "on_target" in result
                else np.nan
                for result in results
            ]
            name = self.metric if classifies else task.metric
            self.cv_results_[f"target_{name}"] = np.array(true_scores)
        first = np.flatnonzero(self.cv_results_["rank_test_score"] == 1)
        self.best_index_ = best = default if default in first else int(first[0])
        self.best_params_ = settings[best]
        self.best_score_ = results[best]["score"]
        self._labels_ = np.unique(y if classifies else [])
        if self.refit:
            self._refit(job, models[best], results[best].get("fitted"))
        return self

    def _record(
        self, settings: list[dict[str, Any]], results: list[dict[str, Any]], margin: Array
    ) -> None:
        errors = [result["error"] for result in results if "error" in result]
        if len(errors) == len(results):
            raise ValueError(f"Every candidate failed. {errors[0]}")
        if errors:
            warn(
                f"{len(errors)} of {len(results)} candidates failed. {errors[0]}", FitFailedWarning
            )
        table: dict[str, Any] = {"params": settings}
        for name in dict.fromkeys(name for setting in settings for name in setting):
            values = np.fromiter((setting.get(name) for setting in settings), object)
            table[f"param_{name}"] = np.ma.array(values, mask=[name not in s for s in settings])
        for name, key in ("fit_time",) * 2, ("score_time",) * 2, ("test_score", "score"):
            table[f"mean_{name}"] = np.array([result.get(key, np.nan) for result in results])
            table[f"std_{name}"] = np.zeros(len(results))
        scores = table["mean_test_score"]
        table["margin"] = margin
        handicapped = np.nan_to_num(scores - margin, nan=-np.inf)
        table["rank_test_score"] = rankdata(-handicapped, "min").astype(int)
        if errors:
            table["mean_test_score"] = np.where(np.isnan(scores), self.error_score, scores)
        self.cv_results_ = table | {"split0_test_score": table["mean_test_score"]}
        self.n_splits_ = 1
        self.multimetric_ = False

    def _refit(self, job: _Job, model: Any, fitted: Any) -> None:
        start = time.perf_counter()
        labeled = job.scorer.labeled
        taken = fit_arguments(model, ["X_target", "X_target_labeled"])
        if labeled is not None and "X_target_labeled" in taken:
            fitted = job.fit(model, X_target_labeled=labeled.X, y_target_labeled=labeled.y)
        elif labeled is not None and not taken:
            if (weight := job.arguments.get("sample_weight")) is not None:
                weight = np.r_[weight, np.full(len(labeled.y), weight.mean())]
            X = stack([job.X, labeled.X])
            y = np.concatenate([job.y, labeled.y])
            fitted = fit_copy(model, X, y, None, sample_weight=weight)
        self.best_estimator_ = job.fit(model) if fitted is None else fitted
        self.refit_time_ = time.perf_counter() - start
        if hasattr(self.best_estimator_, "feature_names_in_"):
            self.feature_names_in_ = self.best_estimator_.feature_names_in_

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the chosen model's ``metric`` on labelled target rows,
        or a regressor's own score.
        """
        check_is_fitted(self, "best_estimator_", msg="Fit this %(name)s first, with refit=True.")
        return float(self.scorer_(self.best_estimator_, X, y, sample_weight=sample_weight))

    @property
    def scorer_(self) -> Any:
        """The scorer that ``score`` uses. That of the candidates held rows, and is not kept."""
        check_is_fitted(self)
        if predicts_numbers(self.estimator):
            return check_scoring(self.estimator)
        return scorer_for(self.metric, self._labels_, self._pos_label_)


class TargetGridSearchCV(BaseTargetSearch, GridSearchCV):
    """A ``GridSearchCV`` that tunes for the target, with no target labels or a few.

    Each candidate is fitted once and scored by ``make_target_scorer``. The fitted search holds no
    rows.

    Parameters
    ----------
    estimator : estimator
        Any classifier, regressor or pipeline, adapting or not.
    param_grid : dict or list of dict
        As in ``GridSearchCV``.
    metric : str, default="accuracy"
        As in ``AutoAdaptClassifier``. Regressors are ranked by their RMSE.
    pos_label : label, default=None
        The class that a metric such as "f1" is about, as in ``AutoAdaptClassifier``.
    include_default : bool, default=True
        Whether the estimator's own setting is a candidate too. If that is skda's default, it is
        kept unless another is clearly better: a score without labels is noisy, so the best of a
        grid is often worse than a default that was tuned on many data sets. Values that you set,
        and your own objective, get no such margin.
    n_jobs : int, default=None
        Parallel fits, through joblib.
    refit : bool, default=True
        Whether to keep ``best_estimator_``.
    verbose : bool, default=False
        Show a progress bar.
    error_score : "raise" or float, default=np.nan
        What ``cv_results_`` shows for a candidate that failed. It is never chosen.
    random_state : int, RandomState or None, default=0
        Seeds the judge, and gives one seed to all candidates that have none.

    Attributes
    ----------
    best_estimator_, best_params_, best_index_, best_score_, cv_results_
        As in ``GridSearchCV``, with one split. Candidates are ranked by their score less
        ``cv_results_["margin"]``, the lead over the default that each must have. Scores rank
        candidates, and do not estimate their accuracy.
    scorer_ : callable
        What ``score`` computes, on labelled target rows.

    See Also
    --------
    skda.model_selection.TargetRandomizedSearchCV : The same on random settings.
    skda.model_selection.make_target_scorer : Scores a search for the target.

    Examples
    --------
    >>> from skda import ARRLSClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(random_state=0)
    >>> search = TargetGridSearchCV(ARRLSClassifier(), {"lam": [0, 1]})
    >>> search.fit(Xs, ys, X_target=Xt).best_params_
    {'lam': 10.0}
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        metric: str = "accuracy",
        pos_label: Any = None,
        include_default: bool = True,
        n_jobs: int | None = None,
        refit: bool = True,
        verbose: bool = False,
        error_score: Any = np.nan,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.metric = metric
        self.pos_label = pos_label
        self.include_default = include_default
        self.n_jobs = n_jobs
        self.refit = refit
        self.verbose = verbose
        self.error_score = error_score
        self.random_state = random_state

    def _settings(self) -> Iterable[dict[str, Any]]:
        return ParameterGrid(self.param_grid)


class TargetRandomizedSearchCV(BaseTargetSearch, RandomizedSearchCV):
    """``TargetGridSearchCV`` on ``n_iter`` random settings, and the estimator's own.

    Parameters
    ----------
    estimator, metric, pos_label, include_default, n_jobs, refit, verbose, error_score, random_state
        As in ``TargetGridSearchCV``. ``random_state`` also draws the settings.
    param_distributions : dict or list of dict
        As in ``RandomizedSearchCV``.
    n_iter : int, default=10

    See Also
    --------
    skda.model_selection.TargetGridSearchCV : Tunes for the target.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from skda import ARRLSClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(random_state=0)
    >>> search = TargetRandomizedSearchCV(ARRLSClassifier(), {"lam": loguniform(1, 100)}, n_iter=2)
    >>> len(search.fit(Xs, ys, X_target=Xt).cv_results_["params"])
    3
    """

    _rules = {"n_iter": integer(1)}

    def __init__(
        self,
        estimator: Any,
        param_distributions: Mapping[str, Any] | list[Mapping[str, Any]],
        *,
        n_iter: int = 10,
        metric: str = "accuracy",
        pos_label: Any = None,
        include_default: bool = True,
        n_jobs: int | None = None,
        refit: bool = True,
        verbose: bool = False,
        error_score: Any = np.nan,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.param_distributions = param_distributions
        self.n_iter = n_iter
        self.metric = metric
        self.pos_label = pos_label
        self.include_default = include_default
        self.n_jobs = n_jobs
        self.refit = refit
        self.verbose = verbose
        self.error_score = error_score
        self.random_state = random_state

    def _settings(self) -> Iterable[dict[str, Any]]:
        seed = draw_seed(make_rng(self.random_state))
        return ParameterSampler(self.param_distributions, self.n_iter, random_state=seed)
