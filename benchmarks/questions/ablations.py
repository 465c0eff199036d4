"""What each optional part of the service earns: a figure with the part, and one without it.

Rows that were labelled for a model are not scored.
"""

import argparse
import copy
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import root_mean_squared_error as rmse

import skda

from ..helpers import shift_tasks, wide_tasks
from ..helpers.common import show
from ..helpers.options import data_folder, few
from ..helpers.table_tasks import TableTask, classification
from ..helpers.wide_tasks import rows_of
from . import service
from .tables import auto

N_DRAWS = 5
Figures = dict[str, float]


def with_and_without(target: str, stand_in: Any, measure: Callable[[], float]) -> Figures:
    """Measure once as the code is, and once with ``stand_in`` in the place of ``target``."""
    figures = {}
    for name, context in ("with", nullcontext()), ("without", patch(target, stand_in)):
        with context:
            figures[name] = measure()
    return figures


def earlier_labels(tasks: list[TableTask]) -> Figures:
    first = auto(tasks[0], 0)

    def accuracy() -> float:
        scores = []
        for seed in range(2):
            model = first
            for task in tasks:
                model = model.adapt(task.X_target)
                scores.append(model.score(task.X_target, task.y_target))
                model = service.with_labels(model, task, seed)[0]
        return 100 * float(np.mean(scores))

    return with_and_without("skda.service._labels.EarlierLabels.after", lambda *_: None, accuracy)


def strata(task: TableTask) -> Figures:
    is_known = np.isin(task.y_target, task.y)
    task = task._replace(X_target=task.X_target[is_known], y_target=task.y_target[is_known])
    model = auto(task, 0, metric="balanced_accuracy")

    def balanced_accuracy() -> float:
        draws = (service.with_labels(model, task, seed) for seed in range(N_DRAWS))
        return float(np.mean([service.judged_model(m, task, rows)["score"] for m, rows in draws]))

    target = "skda.service._findings.weighs_rare_classes"
    return with_and_without(target, lambda _: False, balanced_accuracy)


def controls(task: TableTask) -> Figures:
    """Twenty rows of the target's commonest class are labelled."""
    model = auto(task, 0, preset="fast")
    rows = np.flatnonzero(task.y_target == pd.Series(task.y_target).mode()[0])[:20]

    def accuracy() -> float:
        taught = copy.copy(model).update(rows_of(task.X_target, rows), task.y_target[rows])
        return service.judged_model(taught, task, rows)["score"]

    return with_and_without("skda.service._update.look_random", lambda *_: True, accuracy)


def second_reading(task: TableTask) -> Figures:
    """The numeric column that the model relies on most has -9999 in a third of the target."""
    model = auto(task, 0)
    numeric = task.X.select_dtypes("number").columns
    column = model.report_.columns.loc[numeric, "reliance"].idxmax()
    X = task.X_target.astype({column: float})
    X.loc[X.index[::3], column] = -9999

    def is_flagged() -> float:
        return 100.0 * any("may be mistaken" in text for text in model.adapt(X).report_.warnings)

    return with_and_without("skda.service._follow._sensitivity", lambda *_: (0, False), is_flagged)


def last_layer(task: Any) -> Figures:
    def accuracy() -> float:
        return float(np.mean([row["score"] for row in service.network(task, 0)]))

    return with_and_without(
        "skda.deep._own_model._module.best_partition", lambda *_: None, accuracy
    )


def _regressor_without(target: str, task: TableTask) -> Figures:
    def log_error() -> float:
        model = skda.AutoAdaptRegressor(random_state=0)
        model.fit(task.X, task.y, X_target=task.X_target, source_domain=task.sites)
        return 100 * np.log(rmse(task.y_target, model.predict(task.X_target)))

    figures = with_and_without(target, lambda *_: 0.0, log_error)
    return {name: value - figures["with"] for name, value in figures.items()}


def instrument_drift(task: TableTask) -> Figures:
    return _regressor_without("skda.ensemble._gate.PrincipalAxes.evidence_of_drift", task)


def gain_of_sites(task: TableTask) -> Figures:
    return _regressor_without("skda.ensemble._voting.gain_from_aligning", task)


def _drifted() -> list[TableTask]:
    cases = wide_tasks.cases(data_folder())
    names = ("cells", "gas", "rna", "surf")
    return [task for mix, task in cases if mix == "as it is" and task.data in names]


def _with_numbers() -> list[TableTask]:
    return [task for task in classification(data_folder()) if task.data != "mushrooms"][::2]


def _regressions() -> list[TableTask]:
    return list(wide_tasks.regressions(data_folder()))


#: Each part has what is measured, and its tasks.
PARTS: dict[Any, tuple[str, Callable[[], Any]]] = {
    earlier_labels: ("accuracy", lambda: shift_tasks.streams(data_folder())),
    strata: ("balanced accuracy", lambda: shift_tasks.sites(data_folder())),
    controls: ("accuracy", _drifted),
    second_reading: ("% warned", _with_numbers),
    last_layer: ("accuracy", lambda: shift_tasks.muscles(data_folder())),
    instrument_drift: ("% more error", _regressions),
    gain_of_sites: ("% more error", lambda: [t for t in _regressions() if t.sites is not None]),
}
TOY = "--parts earlier_labels strata controls second_reading instrument_drift --jobs 1"


def quietly(part: Callable[[Any], Figures], task: Any) -> Figures:
    warnings.simplefilter("ignore")
    return part(task)


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    rows = {}
    for name in arguments.parts:
        measured, load = PARTS[parts[name]]
        runs = Parallel(arguments.jobs)(delayed(quietly)(parts[name], task) for task in few(load()))
        rows[name, measured, f"{len(runs)} tasks"] = pd.DataFrame(runs).mean()
    show("Means over the tasks", pd.DataFrame(rows).T)
