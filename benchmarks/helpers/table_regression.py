"""The tables that have a number to predict. Errors are set against those of plain boosting."""

import copy
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import StandardScaler

import skda
from skda.model_selection import make_target_scorer

from .common import show
from .options import sized
from .table_tasks import TableTask, encoded
from .wide_tasks import rows_of

LABELS = (10, 20, 50)
DRAWS = sized(10, 1)
Figures = dict[tuple[str, str], list[float]]


def boosting(task: TableTask, seed: int) -> np.ndarray:
    numbers = encoded(task) if isinstance(task.X, pd.DataFrame) else task
    model = HistGradientBoostingRegressor(random_state=seed)
    return model.fit(numbers.X, task.y).predict(numbers.X_target)


def run_auto(task: TableTask, seed: int) -> Figures:
    warnings.simplefilter("ignore")
    found: Figures = defaultdict(list)
    base = boosting(task, seed)
    truth = task.y_target
    rng = np.random.default_rng(seed)

    def record(
        name: str, predicted: np.ndarray, rows: Any = slice(None), model: Any = None
    ) -> None:
        error = rmse(truth[rows], predicted[rows])
        found[name, "RMSE"].append(error)
        found[name, "ratio"].append(error / rmse(truth[rows], base[rows]))
        if model is not None:
            low, high = model.predict_interval(task.X_target)[rows].T
            found[name, "90% intervals hold"].append(
                np.mean((low <= truth[rows]) & (truth[rows] <= high))
            )
            low, high = model.report_.rmse_interval
            found[name, "rmse_interval holds"].append(low <= error <= high)

    model, told = (
        skda.AutoAdaptRegressor(target_mean=mean, random_state=seed).fit(
            task.X, task.y, X_target=task.X_target, source_domain=task.sites
        )
        for mean in (None, truth.mean())
    )
    vote = model.estimator_[-1]
    rows = model.estimator_[:-1].transform(task.X_target)
    as_is = np.average(
        vote.predict_members(rows)[:, 0], 1, (vote.weights_ + 1e-300) * ~vote.aligns_
    )
    record("its members that do not align", as_is)
    record("no labels", model.predict(task.X_target), model=model)
    record("mean given", told.predict(task.X_target), model=told)
    record("boosting, mean given", base + truth.mean() - base.mean())
    for count in np.repeat([n for n in LABELS if n <= len(truth) / 2], DRAWS):
        known, rest = np.split(rng.permutation(len(truth)), [count])
        taught = copy.copy(model).update(rows_of(task.X_target, known), truth[known])
        record(f"{count} labels", taught.predict(task.X_target), rest, taught)
        record(f"boosting, offset by {count}", base + np.mean((truth - base)[known]), rest)
    return found


def run_others(task: TableTask, seed: int) -> Figures:
    warnings.simplefilter("ignore")
    trees = HistGradientBoostingRegressor(random_state=seed)
    wide = task.data == "corn"
    numbers = encoded(task)
    base = rmse(task.y_target, boosting(task, seed))
    steps = {
        "ridge": [RidgeCV(np.logspace(-3, 3, 13))],
        "random forest": [RandomForestRegressor(max_features=0.5, random_state=seed)],
        "DomainScaler, boosting": [skda.DomainScaler(), trees],
        "importance weights, boosting": [
            skda.ImportanceWeightedRegressor(trees, random_state=seed)
        ],
        "linear transport, boosting": [skda.OptimalTransport(), trees],
        "entropic transport, boosting": [skda.OptimalTransport("entropic"), trees],
        **{
            k: [getattr(skda, f"{k}Regressor")(random_state=seed)]
            for k in ("SourceOnly", "DANN", "DeepCORAL")
        },
    }
    runs = [(name, chain, numbers) for name, chain in steps.items()]
    if wide:
        runs += [
            ("PLS", [PLSRegression(10)], task),
            ("PLS, centred domains", [skda.DIPLSRegressor(lam=0)], task),
            ("di-PLS", [skda.DIPLSRegressor()], task),
        ]
    found: Figures = {}
    for name, chain, rows in runs:
        model = clone(skda.make_pipeline(*chain)).fit(rows.X, rows.y, X_target=rows.X_target)
        error = rmse(task.y_target, model.predict(rows.X_target))
        found |= {(name, "RMSE"): [error], (name, "ratio"): [error / base]}
    return found


def run_tuning(task: TableTask, seed: int) -> Figures:
    """A search over whether to scale each domain, and over the learner."""
    warnings.simplefilter("ignore")
    numbers = encoded(task)
    base = rmse(task.y_target, boosting(task, seed))
    trees = [
        HistGradientBoostingRegressor(max_depth=depth, random_state=seed) for depth in (None, 3)
    ]
    grid = {
        "scale": [StandardScaler(), skda.DomainScaler()],
        "last": [*trees, Ridge(0.1), Ridge(100), PLSRegression(8)],
    }
    scorers = {
        method: make_target_scorer(numbers.X_target, method) for method in ("committee", "source")
    }
    model = skda.Pipeline([("scale", StandardScaler()), ("last", trees[0])])
    search = GridSearchCV(
        model, grid, scoring=scorers, cv=KFold(2, shuffle=True, random_state=seed), refit=False
    )
    results = search.fit(numbers.X, task.y, X_target=numbers.X_target).cv_results_
    found: Figures = {}
    for method in scorers:
        best = clone(model.set_params(**results["params"][results[f"rank_test_{method}"].argmin()]))
        predicted = best.fit(numbers.X, task.y, X_target=numbers.X_target).predict(numbers.X_target)
        error = rmse(task.y_target, predicted)
        found |= {
            (f"chosen by {method}", "RMSE"): [error],
            (f"chosen by {method}", "ratio"): [error / base],
        }
    return found


def part(run: Callable[[TableTask, int], Figures]) -> Callable[[list[TableTask], int, int], None]:
    def report(tasks: list[TableTask], seeds: int, jobs: int) -> None:
        runs = Parallel(jobs)(delayed(run)(task, seed) for task in tasks for seed in range(seeds))
        rows = [pd.Series({key: np.mean(values) for key, values in run.items()}) for run in runs]
        names = np.repeat([f"{task.data} {task.name}" for task in tasks], seeds)
        each = pd.DataFrame(rows).groupby(names, sort=False).mean()
        ratios = each.xs("ratio", axis=1, level=1)
        show(f"RMSE over that of boosting, over {seeds} seed(s)", ratios.T)
        show("RMSE on corn", each.xs("RMSE", axis=1, level=1).filter(like="corn", axis=0).T, 3)
        means = each.mean().unstack().drop(columns=["RMSE", "ratio"])
        means["geometric mean"] = ratios.apply(lambda column: gmean(column.dropna()))
        show("Means", means.assign(worst=ratios.max(), tasks=ratios.count()), 3)

    return report


regression, regressors, tuning = map(part, (run_auto, run_others, run_tuning))
