"""Accuracy of every method on Office-Caltech, or on your own pair of feature files."""

import argparse
from collections.abc import Callable
from typing import Any

import pandas as pd
from common import Task, accuracy, office_caltech, protocol, show
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import skda
from skda.datasets import load_features

#: The DTN paper's SURF table: A>W A>D A>C W>A W>D W>C D>A D>W D>C C>A C>W C>D, and its mean.
PUBLISHED = {
    "1-NN": "29.83 25.48 26.00 22.96 59.24 19.86 28.50 63.39 26.27 23.70 25.76 25.48 31.37",
    "FSSL": "34.35 26.37 33.91 29.53 76.79 25.85 30.61 74.99 27.89 35.88 32.32 37.53 38.84",
    "TCA": "35.25 34.39 40.07 28.81 85.99 29.92 31.42 86.44 32.06 45.82 30.51 35.67 43.03",
    "GFK": "41.69 37.58 37.58 27.77 82.17 30.10 33.61 79.66 30.45 41.54 35.93 43.31 43.45",
    "TJM": "42.03 45.22 39.45 29.96 89.17 30.19 32.78 85.42 31.43 46.76 38.98 44.59 46.33",
    "RLS": "38.98 38.85 42.20 38.62 78.34 34.46 34.13 79.66 33.21 53.86 49.49 44.59 47.20",
    "ARRLS": "38.98 38.85 42.48 39.87 78.34 34.73 37.16 82.71 32.24 54.91 50.51 44.59 47.95",
    "source only": "36.80 46.00 41.45 33.26 70.00 32.91 31.37 74.40 29.64 51.05 48.80 45.33 45.08",
    "DTN": "43.00 56.00 42.90 36.89 84.00 34.18 34.89 87.50 32.27 54.00 58.50 56.00 51.68",
}

NEAREST = KNeighborsClassifier(1)
#: A small C suits 800 standardised features; it is about C = 0.1 on rows of unit length.
SVM = LinearSVC(C=1e-4)
SHALLOW = {
    "1-NN": [NEAREST],
    **{name: [getattr(skda, name)(), NEAREST] for name in ("FSSL", "TCA", "GFK", "TJM", "JDA")},
    "linear SVM": [SVM],
    "CORAL": [skda.CORAL(), SVM],
    **{name: [getattr(skda, f"{name}Classifier")()] for name in ("RLS", "ARRLS", "MEDA", "SPL")},
}
PLAIN = {"input_dropout": 0, "input_noise": 0}
DEEP = {
    "source only": skda.SourceOnlyClassifier(),
    "DSAN": skda.DSANClassifier(),
    "DTN": skda.DTNClassifier(),
    "DTN, lam=0, mu=0": skda.DTNClassifier(lam=0, mu=0),
    "source only, no dropout": skda.SourceOnlyClassifier(**PLAIN),
    "DTN, Algorithm 1": skda.DTNClassifier(pseudo_labels="all", **PLAIN),
}


def own_task(source: str, target: str) -> Task:
    task = Task("yours", *load_features(source), *load_features(target))
    for path, labels in (source, task.y), (target, task.y_target):
        if labels is None:
            raise ValueError(
                f"{path} has no labels. Accuracy needs them; skda.model_selection.compare "
                "ranks methods without the target's."
            )
    return task


def row(steps: list[Any], build: Callable[..., Any], tasks: list[Task], seeds: int) -> list[float]:
    """The accuracy on each task, averaged over the seeds of a deep model."""
    models = [clone(build(*steps)) for _ in range(seeds)]
    if hasattr(steps[-1], "max_steps"):
        for seed, model in enumerate(models):
            model[-1].set_params(random_state=seed)
    return [sum(accuracy(model, task) for model in models) / seeds for task in tasks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", choices=["surf", "decaf6"], default="surf")
    parser.add_argument("--source", help="your labelled source, a .mat or .npz file")
    parser.add_argument("--target", help="your target; its labels only score the finished models")
    parser.add_argument("--raw", action="store_true", help="skip the usual preprocessing")
    parser.add_argument("--methods", nargs="+", choices=[*SHALLOW, *DEEP], metavar="NAME")
    parser.add_argument("--seeds", type=int, default=3, help="seeds of each deep model")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--offline", action="store_true", help="use cached files only")
    args = parser.parse_args()
    if bool(args.source) != bool(args.target):
        parser.error("--source and --target go together")
    if args.seeds < 1:
        parser.error("--seeds must be at least 1")

    build = skda.make_pipeline if args.raw else protocol
    methods = {name: (steps, 1) for name, steps in SHALLOW.items()}
    methods |= {name: ([model], args.seeds) for name, model in DEEP.items()}
    names = args.methods or list(methods)
    try:
        if args.source:
            tasks = [own_task(args.source, args.target)]
        else:
            tasks = list(office_caltech(args.features, not args.offline))
        rows = Parallel(args.jobs)(
            delayed(row)(methods[name][0], build, tasks, methods[name][1]) for name in names
        )
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")

    table = {}
    for name, values in zip(names, rows, strict=True):
        table[name] = [*values, sum(values) / len(values)]
        if name in PUBLISHED and len(tasks) == 12 and args.features == "surf" and not args.raw:
            table[f"{name} (DTN paper)"] = list(map(float, PUBLISHED[name].split()))
    columns = [*(task.name for task in tasks), "mean"]
    title = f"Target accuracy (%); deep models over {args.seeds} seed(s)"
    show(title, pd.DataFrame.from_dict(table, orient="index", columns=columns))


if __name__ == "__main__":
    main()
