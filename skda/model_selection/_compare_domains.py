"""Several estimators on every task that a set of labelled domains gives."""

import os
import pickle
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, permutations, product, starmap
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._core.domains import Domain, sample_domain
from .._core.estimators import steps_of
from .._core.metric import check_metric, positive_label
from .._core.params import FLAG, integer, one_of
from .._core.routing import fit_arguments
from .._core.task import Regression, predicts_numbers
from .._core.typing import Data
from .._core.validation import check_like_source, indexable, n_rows, naming, stack
from ._candidates import (
    BASELINE,
    MAX_VALIDATION_ROWS,
    Predicted,
    fit_copy,
    guarded,
    seed_names,
    task_of_all,
    with_baseline,
)
from ._identity import identity
from ._record import record_of
from ._refit import is_same
from ._twins import as_chosen, has_search, unadapted_twin

if TYPE_CHECKING:
    import pandas as pd

_REST = "rest"
_COLUMNS = ["estimator", "source", "target", "seed", "score", "seconds", "error", "model"]
_COLUMNS += ["twin", "twin_score", "params_", "adaptation_", "target_shares_", "versions"]


def _check_domains(
    domains: Mapping[Any, Any], task: Any
) -> tuple[dict[Any, Domain], dict[Any, Domain]]:
    """Return each domain's rows, and those that score it as a target: its test split, if any."""
    rows: dict[Any, Domain] = {}
    scored: dict[Any, Domain] = {}

    def checked(X: Data, y: Data, suffix: str = "") -> Domain:
        X = indexable(X)
        return Domain(X, task.check(y, f"y{suffix}", n_rows(X), f"X{suffix}"))

    for name, parts in domains.items():
        with naming(f"domains[{name!r}]"):
            if not isinstance(parts, tuple | list) or len(parts) not in (2, 4):
                raise ValueError(
                    f"it must be a pair (X, y), or (X, y, X_test, y_test); got a "
                    f"{type(parts).__name__}."
                )
            X, y, *test = parts
            rows[name] = Domain(indexable(X)) if test and y is None else checked(X, y)
            scored[name] = checked(*test, suffix="_test") if test else rows[name]  # type: ignore[misc]
            check_like_source(rows[name].X, scored[name].X, "X_test")
            if np.shape(rows[name].X)[1:] != np.shape(scored[name].X)[1:]:
                raise ValueError("the rows of its X_test have another shape than those of its X.")
    return rows, scored


def _check_alike(domains: dict[Any, Domain], first_name: Any, name: Any, task: Any) -> None:
    first = domains[first_name]
    other = domains[name]
    with naming(f"domains[{name!r}]"):
        check_like_source(first.X, other.X, "this domain")
        other_width, first_width = (np.shape(rows)[1:] for rows in (other.X, first.X))
        if other_width != first_width:
            raise ValueError(
                f"its rows have shape {other_width}, and those of {first_name!r} {first_width}."
            )
        are_numbers = {domain.y.dtype.kind in "biuf" for domain in (first, other)}
        if task is not Regression and len(are_numbers) > 1:
            raise ValueError(
                f"one of its y and that of {first_name!r} is text, and one is numbers."
            )


def _named(domains: Any, tasks: Any) -> tuple[Mapping[Any, Any], Any]:
    """Return the domains by name, and the tasks as "rest" or as pairs of names."""
    if isinstance(domains, list | tuple) and domains:
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in domains):
            raise ValueError("domains, as a list, must hold pairs ((X, y), (X_target, y_target)).")
        if tasks != "pairs":
            raise ValueError("tasks needs domains to be a dict, as a list is its own tasks.")
        tasks = [(f"source {i}", f"target {i}") for i in range(1, len(domains) + 1)]
        return dict(zip(chain(*tasks), chain(*domains), strict=True)), tasks
    if not isinstance(domains, Mapping) or len(domains) < 2:
        raise ValueError(
            "domains must be a dict of two or more names to (X, y), or a list of pairs."
        )
    if not isinstance(tasks, list | tuple):
        one_of("pairs", _REST).check("tasks", tasks)
        return domains, tasks if tasks == _REST else list(permutations(domains, 2))
    for pair in tasks or [tasks]:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and set(pair) <= set(domains)):
            raise ValueError(
                f"tasks must hold pairs (source, target) of {list(domains)[:10]}; got {pair!r}."
            )
    return domains, list(dict.fromkeys(map(tuple, tasks)))


def _tasks(domains: dict[Any, Domain], tasks: Any) -> Iterator[tuple[Any, Any, Domain]]:
    """Yield the names of the source and the target, and the source's rows."""
    for name in domains if tasks == _REST else (source for source, _ in tasks):
        if domains[name].y is None:
            raise ValueError(f"domains[{name!r}] is a source, so its y cannot be None.")
    if tasks != _REST:
        yield from ((source, target, domains[source]) for source, target in tasks)
        return
    for target in domains:
        rest = [domain for name, domain in domains.items() if name != target]
        site = np.repeat(np.arange(len(rest)), [len(domain.y) for domain in rest])
        X = stack([d.X for d in rest])
        y = np.concatenate([d.y for d in rest])
        yield _REST, target, Domain(X, y, site=site)


def _fit(estimator: Any, source: Domain, X_target: Data, seed: int) -> Any:
    model = clone(estimator)
    if names := seed_names(estimator):
        model.set_params(**dict.fromkeys(names, seed))
    takes_sites = source.site is not None and fit_arguments(model, ["source_domain"])
    sites = {"source_domain": source.site} if takes_sites else {}
    return fit_copy(model, source.X, source.y, X_target, **sites)


def _predict(
    key: str,
    estimator: Any,
    source: Domain,
    X_target: Data,
    X_test: Data,
    seed: int,
    metric: str,
    keep: bool,
) -> dict[str, Any]:
    """Fit one model, and return its predictions and its record.

    In a cache, ``key`` stands for the estimator. The target's labels never come here.
    """
    start = time.perf_counter()
    model = _fit(estimator, source, X_target, seed)
    seconds = time.perf_counter() - start
    result = {"predicted": tuple(Predicted.by(model, X_test, metric)), "seconds": seconds}
    # Only now is it known what a search has chosen, and so what its twin is.
    if has_search(estimator) and (twin := unadapted_twin(as_chosen(model))) is not None:
        arguments = twin, source, X_target, X_test, seed, metric, False
        result["own_twin"] = guarded(_predict, key, *arguments)
    return result | record_of(model) | ({"fitted": model} if keep else {})


def _plain_losses(key: str, estimator: Any, source: Domain, X_target: Data) -> dict[str, Any]:
    """Return the cross-validated loss of each plain model on a sample of one source."""
    groups = None if predicts_numbers(estimator) else source.y
    sample = sample_domain(source, MAX_VALIDATION_ROWS, np.random.default_rng(0), groups)
    return {"losses": _fit(estimator, sample, X_target, 0)[-1].losses_}


def _choose_plain(baseline: Any, results: list[dict[str, Any]]) -> None:
    """Make the baseline one model for all tasks: that of the best mean rank over the sources."""
    losses = [result["losses"] for result in results if "losses" in result]
    choice = int(rankdata(losses, axis=1).mean(axis=0).argmin()) if losses else 0
    baseline[-1].set_params(choice=choice)


def _key(name: str, estimator: Any) -> str:
    try:
        return str(joblib.hash(identity(estimator)))
    except pickle.PicklingError as error:
        raise ValueError(
            f"cache needs estimators that can be pickled, and {name!r} cannot, as with a lambda."
        ) from error


def _with_twins(candidates: Mapping[str, Any]) -> tuple[list[tuple[str, Any]], dict[str, int]]:
    """Return all the models to fit by name, and the position among them of each candidate's
    unadapted twin.
    """
    models = list(candidates.items())
    twins = {}
    for name, estimator in candidates.items():
        if (
            name != BASELINE
            and not has_search(estimator)
            and (twin := unadapted_twin(estimator)) is not None
        ):
            known = (
                m for m, (_, model) in enumerate(models) if is_same(steps_of(model), steps_of(twin))
            )
            twins[name] = next(known, len(models))
            if twins[name] == len(models):
                models.append((name, twin))
    return models, twins


def compare_domains(
    estimators: Mapping[str, Any],
    domains: Mapping[Any, tuple[Data, Data]] | Sequence[Any],
    *,
    tasks: str | Sequence[tuple[Any, Any]] = "pairs",
    metric: str = "accuracy",
    pos_label: Any = None,
    seeds: int | Sequence[int] = 1,
    n_jobs: int | None = None,
    cache: str | os.PathLike[str] | None = None,
    verbose: bool = False,
    return_estimator: bool = False,
) -> "pd.DataFrame":
    """Benchmark estimators on every task that some labelled domains give.

    A target's labels only score the finished predictions; no estimator or worker receives them
    for that task. ``skda.inspection.ComparisonDisplay`` summarises the result.

    Parameters
    ----------
    estimators : dict of str to estimator
        As in ``compare``, which also adds "no adaptation" unless you supply one of that name.
        That is one plain model for all tasks. Each adapting candidate also gets a twin: the same
        pipeline, in which the last adapting step does not adapt. A search's twin is that of the
        estimator that it chose. Candidates with the same twin share its fits.
    domains : dict of name to (X, y), or list of (source, target)
        Two or more. A list gives the tasks themselves, each as ``((X, y), (X_target, y_target))``.
        A domain may be ``(X, y, X_test, y_test)``. As a target, models then adapt to ``X`` and are
        scored on the test split; its ``y`` may be None if it is never a source.
    tasks : {"pairs", "rest"} or list of (source, target), default="pairs"
        Every ordered pair; each domain as the target of all the others, which are passed as
        ``source_domain`` to estimators that take it; or these pairs of names.
    metric : str, default="accuracy"
        As in ``AutoAdaptClassifier``. Predictions are judged as they are, so give the same
        ``metric`` to an estimator that takes one.
    pos_label : label, default=None
        The class that a metric such as "f1" is about, as in ``AutoAdaptClassifier``.
    seeds : int or list of int, default=1
        How many seeds from 0, or which. Each replaces every ``random_state`` in an estimator. One
        that has none is fitted once, and its result stands for each seed.
    n_jobs : int, default=None
        Parallel fits, through joblib.
    cache : path, default=None
        A folder that keeps each finished fit's predictions, so that the same call resumes after an
        interruption. Other data or parameters are noticed, but not a change to a class's code.
        Failed fits are tried again. A cluster's workers must all see the folder.
    verbose : bool, default=False
        Show a progress bar.
    return_estimator : bool, default=False
        Keep each fitted model in the column ``fitted``, and in any cache.

    Returns
    -------
    results : pandas.DataFrame
        One row for each ``estimator``, ``source``, ``target`` and ``seed``. ``score`` is the
        metric, or for regressors the negative RMSE, and ``seconds`` is the fit's time. Where a
        fit failed, both are NaN and ``error`` says why; otherwise that is empty. ``model`` names
        the fitted steps, ``twin`` those of any twin, and ``twin_score`` is its score. ``params_``,
        ``adaptation_`` and ``target_shares_`` are the model's, where it has them, and
        ``versions`` are those of Python and of the libraries that the fit had loaded.

    See Also
    --------
    skda.model_selection.compare : Ranks estimators for a target without its labels.
    skda.inspection.ComparisonDisplay : Shows a comparison.

    Examples
    --------
    >>> from skda import ARRLSClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(random_state=0)
    >>> results = compare_domains({"arrls": ARRLSClassifier()}, {"a": (Xs, ys), "b": (Xt, yt)})
    >>> results.groupby("estimator")["score"].mean().idxmax()
    'arrls'
    """
    import pandas as pd

    task = task_of_all(estimators)
    FLAG.check("return_estimator", return_estimator)
    domains, tasks = _named(domains, tasks)
    if not isinstance(seeds, Sequence | np.ndarray):
        integer(1).check("seeds", seeds)
        seeds = range(seeds)
    if not len(seeds) or not all(map(integer(0).accepts, seeds)):
        raise ValueError(f"seeds must be a count, or a list of integers >= 0; got {seeds!r}.")
    checked, scored = _check_domains(domains, task)
    for source, target in product(list(checked)[:1], checked) if tasks == _REST else tasks:
        _check_alike(scored, source, target, task)
    pairs = list(_tasks(checked, tasks))
    for _, _, source in pairs:
        check_metric(metric, None if task is Regression else len(np.unique(source.y)))
    if task is not Regression:
        # One class is the positive one in all tasks, so that their scores can be averaged.
        labels = np.concatenate([source.y for _, _, source in pairs])
        pos_label = positive_label(metric, *np.unique(labels, return_counts=True), pos_label)
    candidates = with_baseline(estimators, *(domain.X for domain in checked.values()))
    memory = joblib.Memory(None if cache is None else os.fspath(cache), verbose=0)

    def key_of(name: str, model: Any) -> str:
        return "" if cache is None else _key(name, model)

    def cached(job: Any) -> Any:
        return job if cache is None else memory.cache(job, ignore=["estimator"])

    if BASELINE not in estimators:
        plain = candidates[BASELINE]
        # Every task of "rest" has a source of its own.
        sources = {id(rows): (rows, checked[target].X) for _, target, rows in pairs}
        trials = (
            delayed(guarded)(cached(_plain_losses), key_of(BASELINE, plain), plain, *rows)
            for rows in sources.values()
        )
        _choose_plain(plain, Parallel(n_jobs)(trials))
    models, twins = _with_twins(candidates)
    keys = [key_of(name, model) for name, model in models]

    def cell(m: int, p: int, seed: int) -> tuple[int, int, int]:
        """Return the fit of model ``m`` on pair ``p`` that stands for this seed."""
        return m, p, seed if seed_names(models[m][1]) else seeds[0]

    cells = list(
        dict.fromkeys(starmap(cell, product(range(len(models)), range(len(pairs)), seeds)))
    )
    jobs = (
        delayed(guarded)(
            cached(_predict),
            keys[m],
            models[m][1],
            pairs[p][2],
            checked[pairs[p][1]].X,
            scored[pairs[p][1]].X,
            seed,
            metric,
            return_estimator,
        )
        for m, p, seed in cells
    )
    results = Parallel(n_jobs, return_as="generator")(jobs)
    fits = {}
    sign = -1 if task is Regression else 1
    for (m, p, seed), result in zip(
        cells, tqdm(results, total=len(cells), unit="fit", disable=not verbose), strict=True
    ):
        for fit in result, result.get("own_twin", {}):
            if "predicted" in fit:
                predicted = Predicted(*fit.pop("predicted"))
                fit["score"] = sign * predicted.score(
                    task, metric, scored[pairs[p][1]].y, pos_label
                )
        fits[m, p, seed] = {"error": ""} | result

    rows = []
    for (m, name), p, seed in product(enumerate(candidates), range(len(pairs)), seeds):
        row = {"estimator": name, "source": pairs[p][0], "target": pairs[p][1], "seed": seed}
        fit = fits[cell(m, p, seed)]
        twin = fits[cell(twins[name], p, seed)] if name in twins else fit.get("own_twin", {})
        row |= {"twin": twin.get("model", ""), "twin_score": twin.get("score", np.nan)}
        rows.append(row | fit)
    return pd.DataFrame(rows, columns=_COLUMNS + ["fitted"] * return_estimator)
