"""Fit and judge the report's estimate without labels, with each data set left out in turn.

It prints the coefficients that belong in ``skda/service/_estimate.py``. The vote's cases come from
the cache of ``wide.py``. The single models are logistic regression and boosting, or for numbers
ridge regression and boosting, which ``skda.adapt`` gets with a third of the source as reference.
"""

import warnings
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import optimize, stats
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skda
from skda.service import _estimate
from skda.service._report import DROP

from ..helpers import wide_tasks
from ..helpers.common import show
from ..helpers.options import data_folder
from ..helpers.table_tasks import TableTask
from ..helpers.wide_tasks import UNSHIFTED
from . import wide

#: The penalty on the squared coefficients, beside a loss in the score's own units.
PENALTY = 0.006
#: The vote allows for other class proportions, so these say nothing of its error.
UNUSED = {("vote", "other predictions")}


def describe(model: Any, task: TableTask, mix: str) -> dict[str, Any]:
    """Return what a model in service knows without labels, and the truth."""
    held = model._service_.reference.held_out
    batch = model._service_.batch
    report = model.report_
    row = {"data": task.data, "mix": mix, "warns": bool(report.warnings)} | batch.features
    if hasattr(model, "classes_"):
        low, high = report.accuracy_interval
        truth = model.score(task.X_target, task.y_target)
        row |= {"start": held.score, "error": _estimate.accuracy_error(held, batch.n_rows)}
        row["others"] = any(not text.startswith("The accuracy") for text in report.warnings)
    else:
        low, high = np.log(report.rmse_interval)
        truth = np.log(root_mean_squared_error(task.y_target, model.predict(task.X_target)))
        row |= {"start": np.log(held.score), "error": _estimate.log_rmse_error(held, batch.n_rows)}
    return row | {"truth": truth, "low": low, "high": high}


def single_models(task: TableTask, mix: str, regresses: bool) -> list[dict[str, Any]]:
    X, X_target = wide_tasks.vectors(task)
    train = np.random.default_rng(0).random(len(X)) < 2 / 3
    held = ~train & (regresses or np.isin(task.y, task.y[train]))
    linear = (
        RidgeCV(np.logspace(-2, 3, 6)) if regresses else LogisticRegression(C=0.3, max_iter=200)
    )
    models = [make_pipeline(StandardScaler(), linear)]
    if X.shape[1] < 200 and (regresses or len(np.unique(task.y)) < 12):
        kind = HistGradientBoostingRegressor if regresses else HistGradientBoostingClassifier
        models.append(kind(max_iter=50, max_depth=4, early_stopping=False))
    rows = []
    task = task._replace(X_target=X_target)
    for model in models:
        frozen = FrozenEstimator(model.fit(X[train], task.y[train]))
        adapted = skda.adapt(frozen, X_target, X_source=X[held], y_source=task.y[held])
        rows.append(describe(adapted, task, mix) | {"kind": "single"})
    return rows


def classification_case(path: Any) -> list[dict[str, Any]]:
    warnings.simplefilter("ignore")
    model, task = joblib.load(path.with_suffix(".model"))
    mix = joblib.load(path)[0].mix
    return [describe(model, task, mix) | {"kind": "vote"}, *single_models(task, mix, False)]


def regression_case(task: TableTask, mix: str) -> list[dict[str, Any]]:
    warnings.simplefilter("ignore")
    model = skda.AutoAdaptRegressor(random_state=0)
    model.fit(task.X, task.y, X_target=task.X_target, source_domain=task.sites)
    return [describe(model, task, mix) | {"kind": "vote"}, *single_models(task, mix, True)]


def _loss(residuals: np.ndarray, level: float) -> np.ndarray:
    """Return the pinball loss, rounded a little so that it has a gradient everywhere."""
    return (np.sqrt(residuals**2 + 1e-5) + (2 * level - 1) * residuals) / 2


def _minimum(loss: Any, size: int, bounds: Any = None) -> np.ndarray:
    def penalised(theta: np.ndarray) -> float:
        return loss(theta) + PENALTY * theta @ theta

    return optimize.minimize(penalised, np.full(size, 0.1), bounds=bounds).x


def fit_middle(rows: pd.DataFrame, names: list[str]) -> np.ndarray:
    """Fit a median regression of the change in score."""
    F = rows[names].to_numpy()
    change = (rows["truth"] - rows["start"]).to_numpy()
    return _minimum(
        lambda b: np.average(_loss(change - F @ b, 0.5), weights=rows["weight"]), len(names)
    )


def fit(rows: pd.DataFrame, names: list[str]) -> dict[str, tuple[float, ...]]:
    """Fit the estimate, and then its interval to the residuals of data sets that were left out."""
    F = rows[names].to_numpy()
    residuals = (rows["truth"] - rows["start"]).to_numpy(copy=True)
    folds = pd.factorize(rows["data"])[0] % 6
    for k in np.unique(folds):
        residuals[folds == k] -= F[folds == k] @ fit_middle(rows[folds != k], names)
    sampling = stats.norm.ppf(0.95) * rows["error"].to_numpy()
    weight = rows["weight"].to_numpy()

    def reach(sign: int) -> np.ndarray:
        def loss(theta: np.ndarray) -> float:
            beyond = sign * residuals - np.hypot(sampling, F @ theta)
            return 5 * np.average(_loss(beyond, 0.95), weights=weight)

        return _minimum(loss, len(names), [(0, None)] * len(names))

    columns = np.round([fit_middle(rows, names), reach(-1), reach(1)], 2)
    return dict(zip(names, map(tuple, columns.T.tolist()), strict=True))


def left_out(rows: pd.DataFrame, names: list[str], data: str) -> pd.DataFrame:
    own = rows[rows["data"] == data]
    coefficients = fit(rows[rows["data"] != data], names)
    found = [_estimate.interval(r["start"], r["error"], r, coefficients) for _, r in own.iterrows()]
    return own.assign(**dict(zip(("middle", "low", "high"), np.transpose(found), strict=True)))


def judged(rows: pd.DataFrame, unit: float) -> pd.Series:
    """Return how often the interval holds, its width, and its score: that plus 20 times a miss."""
    miss = (rows["low"] - rows["truth"]).clip(0) + (rows["truth"] - rows["high"]).clip(0)
    width = rows["high"] - rows["low"]
    fall = rows["start"] - rows["truth"]
    is_shifted = rows["mix"] != UNSHIFTED
    figures = {}
    for name, chosen in ("unshifted", ~is_shifted), ("shifted", is_shifted):
        figures[f"{name}: holds"] = 100 * (miss[chosen] == 0).mean()
        figures[f"{name}: width"] = unit * width[chosen].mean()
    figures["shifted: score"] = unit * (width + 20 * miss)[is_shifted].mean()
    if "others" in rows:
        groups = {"unshifted": ~is_shifted, "fell over 10": is_shifted & (fall > 0.1)}
        groups["fell under 3"] = is_shifted & (fall < 0.03)
        figures |= {f"warns, {k}": 100 * rows["warns"][v].mean() for k, v in groups.items()}
    return pd.Series(figures)


def report(title: str, rows: pd.DataFrame, features: list[str], jobs: int) -> None:
    table = {}
    is_classes = "others" in rows
    for kind, own in rows.groupby("kind"):
        names = [name for name in features if (kind, name) not in UNUSED]
        own = own.assign(weight=1 / own.groupby("data")["mix"].transform("size") ** 0.5)
        each = (joblib.delayed(left_out)(own, names, data) for data in own["data"].unique())
        honest = pd.concat(joblib.Parallel(jobs)(each))
        if is_classes:
            honest[["low", "high"]] = honest[["low", "high"]].clip(0, 1)
            honest["warns"] = honest["others"] | (honest["middle"] < honest["start"] - DROP)
        table[f"{kind}, as shipped"] = judged(own, 100 if is_classes else 1)
        table[f"{kind}, left out"] = judged(honest, 100 if is_classes else 1)
        print(f"{title}, {kind}: {fit(own, names)}")
    show(title, pd.DataFrame(table))


TOY = "--cache {scratch} --jobs 1"


def main() -> None:
    parser = wide.parser_with_cache(__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=["accuracy", "rmse"], default=["accuracy", "rmse"]
    )
    arguments = parser.parse_args()
    parallel = joblib.Parallel(arguments.jobs)
    for part in arguments.parts:
        if part == "accuracy":
            paths = wide.fitted(data_folder(), arguments.cache, 0, arguments.jobs)
            jobs = [
                joblib.delayed(classification_case)(path) for path in paths[: wide_tasks.N_CASES]
            ]
        else:
            tasks = list(wide_tasks.regressions(data_folder()))
            firsts = {task.data: task for task in reversed(tasks)}.values()
            orders = (np.random.default_rng(0).permutation(len(task.y)) for task in firsts)
            held_out = map(wide_tasks.unshifted, firsts, orders)
            jobs = [joblib.delayed(regression_case)(task, "as it is") for task in tasks]
            jobs += [joblib.delayed(regression_case)(task, UNSHIFTED) for task in held_out]
        rows = pd.DataFrame([row for rows in parallel(jobs) for row in rows])
        rows.to_pickle(arguments.cache / f"{part}.pkl")
        features = list(rows.columns[3 : rows.columns.get_loc("start")])
        report(part, rows, features, arguments.jobs)
