"""What twenty random labels do where nothing, or little, is wrong: unshifted targets, and wages.

The ensembles come from the cache of ``wide.py``. The wrapped model is gradient boosting, or
logistic regression where there are many columns or classes. Labelled rows are not scored.
"""

import copy
import warnings
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skda

from ..helpers import wide_tasks
from ..helpers.common import show
from ..helpers.options import data_folder
from ..helpers.wide_tasks import UNSHIFTED, rows_of
from . import wide

N_LABELS = 20
N_DRAWS = 8


def gains(model: Any, X: Any, y: np.ndarray) -> list[float]:
    """Return the points of accuracy that each draw of the labels gains."""
    before = model.predict(X) == y
    found = []
    for seed in range(N_DRAWS):
        rows, rest = np.split(np.random.default_rng(seed).permutation(len(y)), [N_LABELS])
        after = copy.copy(model).update(rows_of(X, rows), y[rows]).predict(X) == y
        found.append(100 * (after[rest].mean() - before[rest].mean()))
    return found


def models_of(path: Path) -> dict[str, tuple[Any, Any, np.ndarray]]:
    ensemble, task = joblib.load(path.with_suffix(".model"))
    X, X_target = wide_tasks.vectors(task)
    own = make_pipeline(StandardScaler(), LogisticRegression(C=0.3, max_iter=200))
    if X.shape[1] < 200 and len(np.unique(task.y)) < 12:
        own = HistGradientBoostingClassifier(random_state=0)
    wrapped = skda.adapt(own.fit(X, task.y), X_target)
    return {
        "ensemble": (ensemble, task.X_target, task.y_target),
        "wrapped": (wrapped, X_target, task.y_target),
    }


def run(path: Path) -> list[dict[str, Any]]:
    warnings.simplefilter("ignore")
    case = joblib.load(path)[0]
    if case.mix != UNSHIFTED and (case.data, case.mix) != ("wages", "as it is"):
        return []
    keys = {"target": UNSHIFTED if case.mix == UNSHIFTED else "wages", "task": path.stem}
    return [
        keys | {"model": name, "gain": gain}
        for name, arguments in models_of(path).items()
        for gain in gains(*arguments)
    ]


TOY = "--cache {scratch} --jobs 1"


def main() -> None:
    arguments = wide.parser_with_cache(__doc__).parse_args()
    paths = wide.fitted(data_folder(), arguments.cache, 0, arguments.jobs)
    runs = joblib.Parallel(arguments.jobs)(map(joblib.delayed(run), paths))
    tasks = pd.DataFrame(sum(runs, [])).groupby(["target", "model", "task"])["gain"].mean()
    table = tasks.groupby(["target", "model"]).agg(["size", "mean", "min"])
    show(f"Points that {N_LABELS} labels gain: tasks, their mean, and the worst one's", table)
