"""skda on 40 tasks from real tables, against the plain models that a user would try."""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline

import skda

from ..helpers import peer, table_regression, wide_tasks
from ..helpers.common import Task, show
from ..helpers.measure import fastest, isolated
from ..helpers.options import data_folder
from ..helpers.table_tasks import TableTask, classification, encoded, encoder, regression


def plain(seed: int) -> Any:
    members = [
        ("logistic", LogisticRegression()),
        ("boosting", HistGradientBoostingClassifier(random_state=seed)),
        ("forest", RandomForestClassifier(random_state=seed)),
    ]
    return make_pipeline(encoder(), VotingClassifier(members, voting="soft"))


def auto(task: TableTask, seed: int, **params: Any) -> skda.AutoAdaptClassifier:
    model = skda.AutoAdaptClassifier(random_state=seed, **params)
    return model.fit(task.X, task.y, X_target=task.X_target, source_domain=task.sites)


def scores(task: TableTask, P: np.ndarray) -> dict[str, float]:
    truth = task.y_target == np.unique(task.y)[1]
    risk = P[:, 1]
    return {
        "accuracy": 100 * np.mean((risk > 0.5) == truth),
        "AUC": 100 * roc_auc_score(truth, risk),
        "Brier": 100 * brier_score_loss(truth, risk),
        "log loss": log_loss(truth, risk.clip(1e-6, 1 - 1e-6)),
    }


def plain_members(model: skda.AutoAdaptClassifier, task: TableTask) -> np.ndarray:
    """Return the vote of those members that do not learn from the target."""
    vote = model.estimator_[-1]
    rows = model.estimator_[:-1].transform(task.X_target)
    return np.average(vote.predict_members(rows), 2, vote.weights_ * ~vote.adapts_)


def run(task: TableTask, seed: int) -> list[dict[str, Any]]:
    warnings.simplefilter("ignore")
    baseline = plain(seed).fit(task.X, task.y)
    model = auto(task, seed)
    numbers = encoded(task)
    shares = pd.Series(task.y_target).value_counts()
    rows = baseline[0].transform(task.X_target)
    each = {
        name: member.predict_proba(rows) for name, member in baseline[1].named_estimators_.items()
    }
    each |= {
        "plain": baseline.predict_proba(task.X_target),
        "auto's plain members": plain_members(model, task),
        "auto": model.predict_proba(task.X_target),
        "auto, no sites": auto(task._replace(sites=None), seed).predict_proba(task.X_target)
        if task.sites is not None
        else model.predict_proba(task.X_target),
        "auto, encoded": auto(numbers, seed).predict_proba(numbers.X_target),
        "auto, shares given": auto(task, seed, target_shares=shares).predict_proba(task.X_target),
    }
    keys = {"data": task.data, "task": task.name}
    return [keys | {"model": str(name)} | scores(task, P) for name, P in each.items()]


def accuracy_tables(tasks: list[TableTask], seeds: int, jobs: int) -> None:
    runs = Parallel(jobs)(delayed(run)(task, seed) for task in tasks for seed in range(seeds))
    results = pd.DataFrame([row for rows in runs for row in rows])
    means = results.groupby(["data", "task", "model"], sort=False).mean()
    accuracy = means["accuracy"].unstack(sort=False)
    each = accuracy[["plain", "auto", "auto, shares given"]].join(
        means["log loss"].unstack()[["auto", "auto, shares given"]].add_prefix("log loss: ")
    )
    show(f"Each task, over {seeds} seed(s)", each)
    table = means.groupby("model").mean().reindex(accuracy.columns).assign(accuracy=accuracy.mean())
    gains = accuracy.sub(accuracy["plain"], axis=0)
    show("Means", table.assign(worst=gains.min(), below=(gains < 0).sum()), 3)


def run_networks(task: TableTask, seed: int) -> dict[str, dict[str, float]]:
    warnings.simplefilter("ignore")
    shares = pd.Series(task.y_target).value_counts()
    models = {
        "source only": skda.SourceOnlyClassifier(),
        "DTN": skda.DTNClassifier(),
        "DSAN": skda.DSANClassifier(),
        "DTN, shares given": skda.DTNClassifier(target_shares=shares),
    }
    for model in models.values():
        model.set_params(random_state=seed).fit(task.X, task.y, X_target=task.X_target)
    models["source only, then adapt"] = models["source only"].adapt(task.X_target)
    return {
        name: scores(task, model.predict_proba(task.X_target)) for name, model in models.items()
    }


def networks(tasks: list[TableTask], seeds: int, jobs: int) -> None:
    keys = list(product(range(len(tasks)), range(seeds)))
    runs = Parallel(jobs)(delayed(run_networks)(encoded(tasks[i]), seed) for i, seed in keys)
    results = pd.concat({key: pd.DataFrame(run).T for key, run in zip(keys, runs, strict=True)})
    accuracy = results["accuracy"].unstack().groupby(level=0).mean()
    worst = accuracy.sub(accuracy["source only"], axis=0).min()
    show(f"Networks, over {seeds} seed(s)", results.groupby(level=2).mean().assign(worst=worst), 3)


class Opaque(ClassifierMixin, BaseEstimator):
    """Plain's classifier as a single estimator: skada cannot route weights into an ensemble."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Opaque":
        with (
            config_context(enable_metadata_routing=False),
            warnings.catch_warnings(action="ignore"),
        ):
            self.model_ = plain(0)[-1].fit(X, y, sample_weight=sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.model_.predict(X)


def against_skada(tasks: list[TableTask]) -> None:
    rows = {}
    for task in map(encoded, tasks):
        classes = np.unique(task.y)
        last = Opaque()
        y, y_target = (np.searchsorted(classes, labels) for labels in (task.y, task.y_target))
        one = [Task(task.name, task.X, y, task.X_target, y_target)]
        with warnings.catch_warnings(action="ignore"):
            rows[task.data, task.name] = {
                "plain": 100 * last.fit(task.X, y).score(task.X_target, y_target)
            }
        rows[task.data, task.name] |= {
            name: peer.shallow(adapter, {}, Opaque(), one)["accuracy"]
            for name, adapter in [("reweighting", "DiscriminatorReweight"), ("CORAL", "CORAL")]
        }
    table = pd.DataFrame(rows).T
    worst = table.sub(table["plain"], axis=0).min()
    show("skada's methods around plain", pd.DataFrame({"accuracy": table.mean(), "worst": worst}))


def fit_reading(task: TableTask) -> dict[str, float]:
    warnings.simplefilter("ignore")
    return fastest(lambda: auto(task, 0), 1)


def speed(tasks: list[TableTask], folder: Path) -> None:
    warnings.simplefilter("ignore")
    rows = {}
    for task in tasks:
        seconds = []
        for fit in lambda t: plain(0).fit(t.X, t.y), lambda t: auto(t, 0):
            start = time.perf_counter()
            model = fit(task)
            row = task.X_target[:1]
            took = time.perf_counter() - start
            seconds.append(
                [took, fastest(lambda m=model, r=row: m.predict_proba(r), 20)["seconds"]]
            )
        rows[task.data, task.name] = np.divide(seconds[1], seconds[0])
    ratios = pd.DataFrame(rows, index=["fit", "predict one row"]).T
    show("Time, as a multiple of plain's", ratios.agg(["median", "max"]))

    rain = (
        pd.read_csv(f"{folder}/tables/weatherAUS.csv.zip")
        .dropna(subset="RainTomorrow")
        .drop(columns="RISK_MM")
    )
    y = rain.pop("RainTomorrow").to_numpy()
    readings = []
    for step in 30, 3:
        task = TableTask(
            "", "", rain[:90_000:step], y[:90_000:step], None, rain[90_000:135_000:step], y[:0]
        )
        readings.append(pd.Series(isolated(fit_reading, task)))
    show(
        "Growth from 3,000 to 30,000 source rows",
        (readings[1] / readings[0])[["seconds", "added MB"]].to_frame("").T,
    )


TOY = "--parts accuracy regression --seeds 1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=[
            "accuracy",
            "regression",
            "fields",
            "regressors",
            "tuning",
            "networks",
            "skada",
            "speed",
        ],
        default=["accuracy", "regression"],
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    tasks = classification(data_folder())
    if "accuracy" in args.parts:
        accuracy_tables(tasks, args.seeds, args.jobs)
    for part in {"regression", "regressors", "tuning"} & set(args.parts):
        getattr(table_regression, part)(regression(data_folder()), args.seeds, args.jobs)
    if "fields" in args.parts:
        fields = list(wide_tasks.regressions(data_folder()))[-4:]
        table_regression.regression(fields, args.seeds, args.jobs)
    if "networks" in args.parts:
        networks(tasks, args.seeds, args.jobs)
    if "skada" in args.parts:
        isolated(against_skada, tasks)
    if "speed" in args.parts:
        speed(tasks, data_folder())
