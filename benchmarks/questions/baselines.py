"""Each adapting classifier against its baselines, on the wide benchmark's rows as numbers.

The baselines are the same estimator with no target, and the twin that ``compare_domains`` gives it.
On an unshifted target there is nothing to gain, so the question is how much a method can lose.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import skda
from skda.model_selection._twins import unadapted_twin

from ..helpers import wide_tasks
from ..helpers.common import show
from ..helpers.options import data_folder
from ..helpers.table_tasks import TableTask

METHODS = ["DTN", "DSAN", "ARRLS", "MEDA", "SPL"]


def scores(task: TableTask, methods: list[str], seed: int) -> pd.DataFrame:
    warnings.simplefilter("ignore")
    X, X_target = wide_tasks.vectors(task)
    plain = 100 * np.mean(wide_tasks.plain(task) == task.y_target)
    found = {}
    for name in methods:
        model = getattr(skda, f"{name}Classifier")()
        model.set_params(**{"random_state": seed} if hasattr(model, "random_state") else {})
        own, adapted = (
            100 * model.fit(X, task.y, X_target=rows).score(X_target, task.y_target)
            for rows in (None, X_target)
        )
        twin = unadapted_twin(model).fit(X, task.y).predict(X_target) == task.y_target
        found[name] = {
            "plain": plain,
            "twin": 100 * twin.mean(),
            "no target": own,
            "adapted": adapted,
        }
    return pd.DataFrame(found).T


def report(title: str, tasks: list[TableTask], args: argparse.Namespace) -> None:
    keys = [(task, seed) for task in tasks for seed in range(args.seeds)]
    runs = Parallel(args.jobs)(delayed(scores)(task, args.methods, seed) for task, seed in keys)
    table = pd.concat(runs, keys=[task.data for task, _ in keys]).groupby(level=[0, 1]).mean()
    gains = table[["twin", "no target"]].rsub(table["adapted"], axis=0)
    show(f"{title}: gain over the unadapted twin", gains["twin"].unstack(), 1)
    worst = gains.groupby(level=1).min().add_prefix("worst gain over ")
    show(f"{title}: means", table.groupby(level=1).mean().join(worst), 1)


TOY = "--parts unshifted --methods ARRLS --jobs 1"


def main() -> None:
    parts = {
        "unshifted": lambda mix, task: mix == wide_tasks.UNSHIFTED,
        "fields": lambda mix, task: mix == "as it is" and task.data in wide_tasks.PAIRS,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    cases = list(wide_tasks.cases(data_folder()))
    for part in args.parts:
        report(part, [task for mix, task in cases if parts[part](mix, task)], args)
