"""Accuracy of every method on Office-Caltech, or on your own pair of feature files."""

import argparse
from typing import Any

import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import skda
from skda.datasets import load_features
from skda.model_selection import compare_domains

from ..helpers.common import (
    SourceFree,
    arrow,
    office_caltech_domains,
    protocol,
    show,
    show_comparison,
)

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
DEEP = {
    "source only": skda.SourceOnlyClassifier(),
    "DSAN": skda.DSANClassifier(),
    "DTN": skda.DTNClassifier(),
    "source only, then adapt": SourceFree(),
    "MCC": skda.MCCClassifier(),
    "MDD": skda.MDDClassifier(),
    "mean teacher": skda.MeanTeacherClassifier(),
    "M3SDA": skda.M3SDAClassifier(),
    "DTN, lam=0, mu=0": skda.DTNClassifier(lam=0, mu=0),
    "paper DTN": skda.DTNClassifier(preset="paper"),
    "paper DTN, lam=0, mu=0": skda.DTNClassifier(preset="paper", lam=0, mu=0),
    "paper DSAN": skda.DSANClassifier(preset="paper"),
    "paper DSAN, lam=0": skda.DSANClassifier(preset="paper", lam=0),
}


def own_domain(path: str) -> tuple[Any, Any]:
    X, y = load_features(path)
    if y is None:
        raise ValueError(
            f"{path} has no labels. Accuracy needs them; skda.model_selection.compare ranks "
            "methods without the target's."
        )
    return X, y


TOY = "--methods TCA ARRLS --tasks rest"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", choices=["surf", "decaf6"], default="surf")
    parser.add_argument("--source", help="your labelled source, a .mat or .npz file")
    parser.add_argument("--target", help="your target; its labels only score the finished models")
    parser.add_argument("--tasks", choices=["pairs", "rest"], default="pairs")
    parser.add_argument("--raw", action="store_true", help="skip the usual preprocessing")
    parser.add_argument("--methods", nargs="+", choices=[*SHALLOW, *DEEP], metavar="NAME")
    parser.add_argument("--seeds", type=int, default=3, help="seeds of each deep model")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cache", help="a folder that lets an interrupted run resume")
    parser.add_argument("--offline", action="store_true", help="use cached files only")
    args = parser.parse_args()
    if bool(args.source) != bool(args.target):
        parser.error("--source and --target go together")
    if args.seeds < 1:
        parser.error("--seeds must be at least 1")

    build = skda.make_pipeline if args.raw else protocol
    groups = [(SHALLOW, 1), ({name: [model] for name, model in DEEP.items()}, args.seeds)]
    results = []
    try:
        if args.source:
            domains = {"source": own_domain(args.source), "target": own_domain(args.target)}
        else:
            domains = office_caltech_domains(args.features, not args.offline)
        for group, seeds in groups:
            models = {
                k: build(*steps) for k, steps in group.items() if k in (args.methods or group)
            }
            options = {"tasks": args.tasks, "n_jobs": args.jobs, "cache": args.cache}
            if models:
                results.append(compare_domains(models, domains, seeds=seeds, **options))
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")

    table = show_comparison(
        pd.concat(results).drop_duplicates(["estimator", "source", "target", "seed"])
    )
    if table.shape[1] == 12 and args.features == "surf" and not args.raw:
        published = {
            k: list(map(float, v.split())) for k, v in PUBLISHED.items() if k in table.index
        }
        columns = [*(arrow(*task) for task in table), "mean"]
        show("The DTN paper", pd.DataFrame.from_dict(published, "index", columns=columns))
