"""Comments, tweets, reviews and sentences, each from another video, disaster, product or site."""

import argparse
import time
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skda

from ..helpers import shift_tasks
from ..helpers.common import Task, against_plain, show_skada_coral
from ..helpers.options import data_folder, few


def skada_coral(task: Task) -> None:
    """skada takes dense vectors, so it gets the sentence embedding."""
    X = skda.TextFeatures(words=False).fit_transform(np.r_[task.X, task.X_target]).astype(float)
    show_skada_coral(task, X, LogisticRegression(C=10, max_iter=1000), reg=0.1)


def speed(task: Task) -> None:
    """A fit against one embedding of its texts, and against a fit on a tenth of them."""

    def seconds(work: Any) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def fit(step: int) -> None:
        skda.AutoAdaptClassifier().fit(
            task.X[::step], task.y[::step], X_target=task.X_target[::step]
        )

    fit(10)
    once = seconds(
        lambda: skda.TextFeatures(words=False).fit_transform(np.r_[task.X, task.X_target])
    )
    whole = seconds(lambda: fit(1))
    tenth = seconds(lambda: fit(10))
    print(f"{task.name}: {whole / once:.2f} embeddings; {whole / tenth:.1f} times a tenth's time")


TOY = "--models plain fast --parts skewed"


def main() -> None:
    linear = LogisticRegression(C=10, max_iter=1000)
    models = {
        "plain": make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), linear),
        "TextFeatures, logistic": make_pipeline(skda.TextFeatures(), linear),
        "fast": skda.AutoAdaptClassifier(preset="fast"),
        "AutoAdapt": skda.AutoAdaptClassifier(),
    }
    parts = ["as it is", "skewed", "speed", "skada"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts[:3])
    parser.add_argument("--models", nargs="+", choices=models, default=list(models))
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    tasks = few(shift_tasks.texts(data_folder()))
    models = {k: models[k] for k in args.models}
    if "as it is" in args.parts:
        against_plain("Texts", models, tasks, 1, args.jobs)
    if "skewed" in args.parts:
        against_plain("Skewed", models, list(map(shift_tasks.skewed, tasks)), 1, args.jobs)
    for task in tasks[::3] if "speed" in args.parts else ():
        speed(task)
    if "skada" in args.parts:
        skada_coral(tasks[0])
