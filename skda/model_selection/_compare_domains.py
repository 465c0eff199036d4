"""Several estimators on every task that a set of labelled domains gives."""

import os
import pickle
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations, product
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from .._core.domains import Domain
from .._core.params import integer, one_of
from .._core.routing import fit_any, fit_arguments
from .._core.task import Regression
from .._core.typing import Array, Data
from .._core.validation import check_like_source, from_tensor, indexable, n_rows, naming, stack
from ._candidates import guarded, task_of_all, with_baseline

if TYPE_CHECKING:
    import pandas as pd

_REST = "rest"


def _check_domains(domains: Any, task: Any) -> dict[Any, Domain]:
    if not isinstance(domains, Mapping) or len(domains) < 2:
        raise ValueError("domains must be a dict of two or more names to (X, y).")
    checked: dict[Any, Domain] = {}
    for name, pair in domains.items():
        with naming(f"domains[{name!r}]"):
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ValueError(f"it must be a pair (X, y); got a {type(pair).__name__}.")
            X = indexable(pair[0])
            checked[name] = Domain(X, task.check(pair[1], "y", n_rows(X), "X"))
            first_name, first = next(iter(checked.items()))
            check_like_source(first.X, X, "this domain")
            ours, theirs = (np.shape(rows)[1:] for rows in (X, first.X))
            if ours != theirs:
                raise ValueError(
                    f"its rows have shape {ours}, and those of {first_name!r} {theirs}."
                )
            y = checked[name].y
            if task is not Regression and (y.dtype.kind in "biuf") != (
                first.y.dtype.kind in "biuf"
            ):
                raise ValueError(
                    f"one of its y and that of {first_name!r} is text, and one is numbers."
                )
    return checked


def _tasks(domains: dict[Any, Domain], tasks: str) -> Iterator[tuple[Any, Any, Domain]]:
    """The names of the source and the target, and the source's rows."""
    if tasks == "pairs":
        yield from (
            (source, target, domains[source]) for source, target in permutations(domains, 2)
        )
        return
    for target in domains:
        rest = [domain for name, domain in domains.items() if name != target]
        site = np.repeat(np.arange(len(rest)), [len(domain.y) for domain in rest])
        yield (
            _REST,
            target,
            Domain(stack([d.X for d in rest]), np.concatenate([d.y for d in rest]), site=site),
        )


def _seed_names(estimator: Any) -> list[str]:
    names = estimator.get_params() if hasattr(estimator, "get_params") else ()
    return [name for name in names if name.rpartition("__")[2] == "random_state"]


def _predict(
    key: str, estimator: Any, source: Domain, X_target: Data, seed: int
) -> tuple[Array, float]:
    """In a cache, ``key`` stands for the estimator. The target's labels never come here."""
    model = clone(estimator)
    if names := _seed_names(estimator):
        model.set_params(**dict.fromkeys(names, seed))
    start = time.perf_counter()
    if source.site is not None and fit_arguments(model, ["source_domain"]):
        model.fit(source.X, source.y, X_target=X_target, source_domain=source.site)
    else:
        fit_any(model, source.X, source.y, X_target)
    seconds = time.perf_counter() - start
    return model.predict(X_target), seconds


def _identity(value: Any) -> Any:
    """What tells an estimator from others. The pickle of a torch module differs each time."""
    if isinstance(value, list | tuple):
        return [_identity(item) for item in value]
    if isinstance(value, type):
        return value
    if hasattr(value, "state_dict"):
        settings = [{k: v for k, v in vars(m).items() if k[0] != "_"} for m in value.modules()]
        weights = {name: from_tensor(tensor) for name, tensor in value.state_dict().items()}
        return repr(value), _identity([list(own.items()) for own in settings]), weights
    if isinstance(value, FrozenEstimator):
        return value  # It is never refitted, so its fitted state is what counts.
    if hasattr(value, "get_params"):
        return type(value), _identity(sorted(value.get_params(deep=False).items()))
    return from_tensor(value)


def _key(name: str, estimator: Any) -> str:
    try:
        return str(joblib.hash(_identity(estimator)))
    except pickle.PicklingError as error:
        raise ValueError(
            f"cache needs estimators that can be pickled, and {name!r} cannot, as with a lambda."
        ) from error


def _cell(run: Any, *arguments: Any) -> dict[str, Any]:
    return dict(zip(("predicted", "seconds"), run(*arguments), strict=True))


def compare_domains(
    estimators: Mapping[str, Any],
    domains: Mapping[Any, tuple[Data, Data]],
    *,
    tasks: str = "pairs",
    seeds: int | Sequence[int] = 1,
    n_jobs: int | None = None,
    cache: str | os.PathLike[str] | None = None,
    verbose: bool = False,
) -> "pd.DataFrame":
    """Benchmark estimators on every task that some labelled domains give.

    A target's labels only score the finished predictions; no estimator or worker receives them
    for that task. ``skda.inspection.ComparisonDisplay`` summarises the result.

    Parameters
    ----------
    estimators : dict of str to estimator
        As in ``compare``, which also adds "no adaptation" unless you supply one of that name.
    domains : dict of name to (X, y)
        Two or more, with the same columns.
    tasks : {"pairs", "rest"}, default="pairs"
        Every ordered pair; or each domain as the target of all the others, which are passed as
        ``source_domain`` to estimators that take it.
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

    Returns
    -------
    results : pandas.DataFrame
        One row for each ``estimator``, ``source``, ``target`` and ``seed``. ``score`` is the
        accuracy, or for regressors the negative RMSE, and ``seconds`` is the fit's time. Where a
        fit failed, both are NaN and ``error`` says why; otherwise that is empty.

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
    one_of("pairs", _REST).check("tasks", tasks)
    if not isinstance(seeds, Sequence | np.ndarray):
        integer(1).check("seeds", seeds)
        seeds = range(seeds)
    if not len(seeds) or not all(map(integer(0).accepts, seeds)):
        raise ValueError(f"seeds must be a count, or a list of integers >= 0; got {seeds!r}.")
    checked = _check_domains(domains, task)
    candidates = with_baseline(estimators, *(domain.X for domain in checked.values()))
    own_seeds = {
        name: list(seeds) if _seed_names(e) else [seeds[0]] for name, e in candidates.items()
    }
    run = (
        _predict
        if cache is None
        else joblib.Memory(os.fspath(cache), verbose=0).cache(_predict, ignore=["estimator"])
    )

    keys = {name: "" if cache is None else _key(name, e) for name, e in candidates.items()}
    pairs = list(_tasks(checked, tasks))
    cells = [
        (name, source_name, target, seed, source)
        for name, (source_name, target, source) in product(candidates, pairs)
        for seed in own_seeds[name]
    ]
    jobs = (
        delayed(guarded)(_cell, run, keys[name], candidates[name], source, checked[target].X, seed)
        for name, _, target, seed, source in cells
    )
    results = Parallel(n_jobs, return_as="generator")(jobs)
    rows, sign = [], -1 if task is Regression else 1
    for result, (name, source_name, target, seed, _) in zip(
        tqdm(results, total=len(cells), unit="fit", disable=not verbose), cells, strict=True
    ):
        score = (
            np.nan
            if "error" in result
            else sign * task.measure(checked[target].y, result["predicted"])
        )
        outcome = score, result.get("seconds", np.nan), result.get("error", "")
        for each in [seed] if len(own_seeds[name]) == len(seeds) else seeds:
            rows.append((name, source_name, target, each, *outcome))
    return pd.DataFrame(
        rows, columns=["estimator", "source", "target", "seed", "score", "seconds", "error"]
    )
