"""A model in service: the user's metric, the user's own model, and streams of batches.

Rows that were labelled for a model are not scored.
"""

import argparse
import copy
import io
import subprocess
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import _safe_indexing as take

import skda

from ..helpers import shift_tasks
from ..helpers.common import Task, show
from ..helpers.options import data_folder
from ..helpers.table_tasks import TableTask, classification, encoder
from . import label_shift
from .tables import auto, plain

N_LABELS = 20
PARTS = ["intervals", "balanced", "streams", "boosting", "torch", "cbpe"]


def judged(truth: float, estimate: float, interval: tuple[float, float]) -> dict[str, float]:
    low, high = interval
    figures = {"score": truth, "holds": low <= truth <= high, "width": high - low}
    return {k: 100.0 * v for k, v in (figures | {"error": abs(estimate - truth)}).items()}


def judged_model(model: Any, task: Any, labeled: Any = ()) -> dict[str, float]:
    rest = np.setdiff1d(np.arange(len(task.y_target)), labeled)
    report = model.report_
    truth = model.score(take(task.X_target, rest), task.y_target[rest])
    return judged(truth, report.estimated_score, report.score_interval)


def with_labels(model: Any, task: Any, seed: int) -> tuple[Any, np.ndarray]:
    n = min(N_LABELS, len(task.y_target) // 2)
    rows = model.suggest_labels(task.X_target, n, random_state=seed)
    return copy.copy(model).update(take(task.X_target, rows), task.y_target[rows]), rows


def intervals(group: str, task: TableTask, args: argparse.Namespace) -> list[dict[str, Any]]:
    """A stream's batches have the source's model adapted to them, and no earlier labels."""
    warnings.simplefilter("ignore")
    rows = []
    options = {"preset": "fast"} if group == "label shift" else {}
    for metric in ["accuracy"] + ["balanced_accuracy"] * (group != "label shift" or args.all):
        first = task._replace(X_target=task.X) if group == "streams" else task
        model = args.fit(first, 0, metric=metric, **options)
        model = model.adapt(task.X_target) if group == "streams" else model
        keys = {"data": group, "metric": metric}
        rows.append(keys | {"labels": 0} | judged_model(model, task))
        for seed in range(args.draws):
            updated, labeled = with_labels(model, task, seed)
            rows.append(keys | {"labels": N_LABELS} | judged_model(updated, task, labeled))
    return rows


def interval_tasks(args: argparse.Namespace) -> Iterator[tuple[str, TableTask]]:
    yield from (("sites", task) for task in shift_tasks.sites(data_folder()))
    yield from (("tables", task) for task in classification(data_folder()))
    yield from (("streams", t) for stream in shift_tasks.streams(data_folder()) for t in stream)
    for data in args.data:
        for task in map(label_shift.as_vectors, label_shift.load(data, data_folder())):
            for t in shift_tasks.partial(task), shift_tasks.skewed(task):
                yield "label shift", TableTask(data, t.name, t.X, t.y, None, t.X_target, t.y_target)


def balanced(task: TableTask, args: argparse.Namespace) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    baseline = plain(0).fit(task.X, task.y)
    shares = np.unique(task.y, return_counts=True)[1]
    divided = baseline.classes_[(baseline.predict_proba(task.X_target) / shares).argmax(axis=1)]
    predictions = {"plain, over the source's shares": divided} | {
        f"metric={metric}": args.fit(task, 0, metric=metric).predict(task.X_target)
        for metric in ("accuracy", "balanced_accuracy")
    }
    scores = {k: 100 * balanced_accuracy_score(task.y_target, v) for k, v in predictions.items()}
    return {"data": task.data} | scores


def stream(tasks: list[TableTask], seed: int) -> list[dict[str, Any]]:
    """Each batch is adapted to and scored, and then some of its rows are labelled."""
    warnings.simplefilter("ignore")
    baseline = plain(seed).fit(tasks[0].X, tasks[0].y)
    start = time.perf_counter()
    model = frozen = auto(tasks[0], seed)
    fit_time = time.perf_counter() - start
    rows = []
    for task in tasks:
        start = time.perf_counter()
        model = model.adapt(task.X_target)
        row = {"data": task.data, "adapt / fit": (time.perf_counter() - start) / fit_time}
        others = {"plain": baseline, "frozen": frozen}
        row |= {k: 100 * other.score(task.X_target, task.y_target) for k, other in others.items()}
        rows.append(row | judged_model(model, task))
        model = with_labels(model, task, seed)[0]
    return rows


def boosting(task: TableTask, args: argparse.Namespace) -> list[dict[str, Any]]:
    warnings.simplefilter("ignore")
    own = make_pipeline(encoder(), HistGradientBoostingClassifier(random_state=0))
    model = skda.adapt(own.fit(task.X, task.y), task.X_target)
    rows = [{"labels": 0} | judged_model(model, task)]
    for seed in range(args.draws):
        updated, labeled = with_labels(model, task, seed)
        rows.append({"labels": N_LABELS} | judged_model(updated, task, labeled))
    return rows


def network(task: Task, seed: int) -> list[dict[str, Any]]:
    """A plain convolutional network, in a plain training loop."""
    import torch
    from torch import nn

    warnings.simplefilter("ignore")
    torch.manual_seed(seed)
    blocks = [(nn.Conv1d(n, 32, 5, 2, 2), nn.BatchNorm1d(32), nn.ReLU()) for n in (8, 32)]
    last = nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(32, 7)
    net, X, y = nn.Sequential(*blocks[0], *blocks[1], *last), *map(torch.tensor, (task.X, task.y))
    optimizer = torch.optim.Adam(net.parameters(), 2e-3)
    for rows in torch.randint(len(X), (1000, 64)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(X[rows]), y[rows]).backward()
        optimizer.step()
    results = []
    for name, cut in label_shift.TARGETS.items():
        target = cut(task)
        with torch.no_grad():
            outputs = {
                "as it is": net.eval()(torch.tensor(target.X_target)),
                "AdaBN": copy.deepcopy(net).train()(torch.tensor(target.X_target)),
            }
        row = {k: 100 * np.mean(v.argmax(1).numpy() == target.y_target) for k, v in outputs.items()}
        row |= judged_model(skda.adapt(net, target.X_target), target)
        results.append({"target": name, "gain": row["score"] - row["as it is"]} | row)
    return results


def cbpe(tasks: list[TableTask], python: str) -> list[dict[str, Any]]:
    """Both estimate the accuracy of one ensemble, which has not seen a third of the source."""
    warnings.simplefilter("ignore")
    first = tasks[0]
    held = np.arange(len(tasks[0].y)) % 3 == 0
    model = auto(first._replace(X=first.X[~held], y=first.y[~held], X_target=first.X[~held]), 0)

    def outputs(model: Any, X: Any, y: Any, batch: int) -> pd.DataFrame:
        risk = model.predict_proba(X)[:, 1]
        columns = {"risk": risk, "predicted": 1 * (risk > 0.5), "y": 1 * (y == model.classes_[1])}
        return pd.DataFrame(columns).assign(batch=batch)

    models = [model.adapt(task.X_target) for task in tasks]
    frames = [outputs(model, first.X[held], first.y[held], -1)]
    frames += [
        outputs(m, t.X_target, t.y_target, i)
        for i, (m, t) in enumerate(zip(models, tasks, strict=True))
    ]
    script = Path(shift_tasks.__file__).with_name("peer_cbpe.py")
    done = subprocess.run(
        [python, script],
        input=pd.concat(frames).to_csv(),
        capture_output=True,
        text=True,
        check=True,
    )
    rows = []
    theirs = pd.read_csv(io.StringIO(done.stdout)).itertuples(index=False)
    for task, adapted, (estimate, *interval) in zip(tasks, models, theirs, strict=True):
        ours = judged_model(adapted, task)
        rows += [
            {"data": task.data, "method": "skda"} | ours,
            {"data": task.data, "method": "CBPE"} | judged(ours["score"] / 100, estimate, interval),  # type: ignore[arg-type]
        ]
    return rows


TOY = "--parts streams boosting balanced intervals --data --draws 1 --seeds 1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS[:-1])
    parser.add_argument("--data", nargs="*", choices=label_shift.DATA, default=label_shift.DATA)
    parser.add_argument(
        "--all", action="store_true", help="balanced accuracy under label shift too"
    )
    parser.add_argument("--nannyml", metavar="PYTHON", help="an interpreter that has it, for cbpe")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", help="a folder that keeps the ensembles' fits between runs")
    args = parser.parse_args()
    if "cbpe" in args.parts and not args.nannyml:
        parser.error("cbpe needs --nannyml")
    args.fit = Memory(args.cache, verbose=0).cache(auto)

    def collect(function: Any, jobs: Any) -> pd.DataFrame:
        runs = Parallel(args.jobs)(delayed(function)(*job) for job in jobs)
        return pd.DataFrame(
            [row for rows in runs for row in ([rows] if isinstance(rows, dict) else rows)]
        )

    def by_data(title: str, results: pd.DataFrame) -> None:
        overall = results.drop(columns="data").agg(["mean"])
        show(title, pd.concat([results.groupby("data").mean(), overall]))

    streams = list(shift_tasks.streams(data_folder()))
    if "streams" in args.parts:
        results = collect(stream, ((s, seed) for s in streams for seed in range(args.seeds)))
        by_data("Streams, with the labels of earlier batches (%)", results)
        print(f"The slowest adapt takes {results['adapt / fit'].max():.2f} of a fit's time.")
    if "boosting" in args.parts:
        results = collect(boosting, ((t, args) for t in classification(data_folder())))
        show("skda.adapt of boosting, 24 tables (%)", results.groupby("labels").mean())
    if "torch" in args.parts:
        tasks = shift_tasks.muscles(data_folder(), everyone=True)
        results = collect(network, ((task, seed) for task in tasks for seed in range(args.seeds)))
        groups = results.groupby("target", sort=False)
        show("skda.adapt of a network (%)", groups.mean().assign(worst=groups["gain"].min()))
    if "cbpe" in args.parts:
        results = collect(cbpe, ((s, args.nannyml) for s in streams))
        show("Label-free estimates (%)", results.groupby(["method", "data"]).mean())
        show("On all streams", results.drop(columns="data").groupby("method").mean())
    if "balanced" in args.parts:
        tasks = shift_tasks.sites(data_folder())
        by_data("Balanced accuracy (%)", collect(balanced, ((task, args) for task in tasks)))
    if "intervals" in args.parts:
        results = collect(intervals, ((*pair, args) for pair in interval_tasks(args)))
        show("The 90% interval (%)", results.groupby(["metric", "labels", "data"]).mean())
