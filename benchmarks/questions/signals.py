"""Signals of machines, speakers, brains and muscles, each from another place or other people."""

import argparse

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skda
from skda.model_selection import compare_domains

from ..helpers import shift_tasks
from ..helpers.common import SourceFree, Task, against_plain, emg, show_comparison, show_skada_coral
from ..helpers.options import data_folder, few


def skada_coral(task: Task) -> None:
    """skada takes vectors, so it gets our features."""
    features = make_pipeline(skda.SignalFeatures(), StandardScaler()).fit(task.X, task.y)
    X = features.transform(np.concatenate([task.X, task.X_target]))
    show_skada_coral(task, X, LogisticRegression(max_iter=1000))


def muscles(args: argparse.Namespace) -> None:
    amplitudes = FunctionTransformer(lambda X: abs(X).mean(axis=2) ** 0.5)
    models = {
        "no adaptation": skda.SourceOnlyClassifier(),
        "logistic on amplitudes": skda.make_pipeline(amplitudes, LogisticRegression(max_iter=1000)),
        "DTN": skda.DTNClassifier(),
        "DSAN": skda.DSANClassifier(),
        "source only, then adapt": SourceFree(),
    }
    options = {"tasks": "rest", "seeds": args.seeds, "n_jobs": args.jobs}
    show_comparison(compare_domains(models, emg(data_folder() / "emg"), **options))


TOY = "--models plain AutoAdapt"


def main() -> None:
    bands = FunctionTransformer(shift_tasks.band_powers)
    forest = RandomForestClassifier()
    models = {
        "plain": make_pipeline(bands, forest),
        "SignalFeatures, forest": make_pipeline(skda.SignalFeatures(), forest),
        "AutoAdapt": skda.AutoAdaptClassifier(),
        "SourceOnly": skda.SourceOnlyClassifier(),
        "DTN": skda.DTNClassifier(),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts",
        nargs="+",
        default=["as it is", "skewed"],
        choices=["as it is", "skewed", "muscles", "skada"],
    )
    parser.add_argument("--models", nargs="+", choices=models, default=list(models))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    tasks = few(shift_tasks.signals(data_folder()))
    models = {k: models[k] for k in args.models}
    if "as it is" in args.parts:
        against_plain("Signals", models, tasks, args.seeds, args.jobs)
    if "skewed" in args.parts:
        against_plain("Skewed", models, list(map(shift_tasks.skewed, tasks)), args.seeds, args.jobs)
    if "muscles" in args.parts:
        muscles(args)
    if "skada" in args.parts:
        skada_coral(tasks[0])
