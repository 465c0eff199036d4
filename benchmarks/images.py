"""Accuracy between folders of pictures, each with one subfolder a class.

Every ordered pair of the folders is a task. The target's labels only score finished models.
"""

import argparse
import time
from itertools import permutations
from pathlib import Path
from typing import Any

import pandas as pd
from common import Task, accuracy, arrow, show, show_comparison
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import Normalizer

import skda
from skda.image import ImageFeatures, PretrainedBackbone, load_image_folder
from skda.model_selection import compare_domains


def folder_domains(folders: list[str], model: str | None = None) -> dict[str, tuple[Any, Any]]:
    """With ``model``, the domains hold its frozen features; otherwise paths."""
    domains = {Path(folder).absolute().name: load_image_folder(folder) for folder in folders}
    if len(domains) < len(folders):
        raise SystemExit("The folders need distinct names.")
    if model:
        domains = {k: (ImageFeatures(model).fit_transform(X), y) for k, (X, y) in domains.items()}
    return domains


def folder_tasks(folders: list[str], model: str | None = None) -> list[Task]:
    domains = folder_domains(folders, model)
    return [Task(arrow(s, t), *domains[s], *domains[t]) for s, t in permutations(domains, 2)]


def frozen(args: argparse.Namespace) -> None:
    models = {"no adaptation": skda.make_pipeline(Normalizer(), LogisticRegression(C=10))}
    for name in "SPL", "RLS", "ARRLS", "SourceOnly", "DTN", "DSAN":
        models[name] = getattr(skda, f"{name}Classifier")()
    domains = folder_domains(args.folders, args.model)
    show_comparison(compare_domains(models, domains, seeds=args.seeds, verbose=args.verbose))


def fine_tuned(args: argparse.Namespace) -> None:
    backbone = PretrainedBackbone(args.model, freeze=args.freeze)
    schedule = {"module": backbone, "max_steps": args.steps or "auto", "verbose": args.verbose}
    pairs = zip(folder_tasks(args.folders), folder_tasks(args.folders, args.model), strict=True)
    for paths, features in list(pairs)[: 1 if args.first else None]:
        rows = {}
        for kind, task, params in ("frozen", features, {}), ("fine-tuned", paths, schedule):
            for name in ("SourceOnly", "DSAN"):
                start, cls = time.perf_counter(), getattr(skda, f"{name}Classifier")
                scores = [accuracy(cls(random_state=s, **params), task) for s in range(args.seeds)]
                seconds = (time.perf_counter() - start) / args.seeds
                rows[f"{name}, {kind}"] = sum(scores) / args.seeds, seconds
        table = pd.DataFrame.from_dict(rows, "index", columns=["accuracy (%)", "seconds"])
        show(f"{paths.name}, {args.model}, {args.seeds} seed(s)", table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--model", default="facebook/dinov2-small")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--fine-tune", action="store_true")
    parser.add_argument("--first", action="store_true", help="fine-tune the first pair only")
    parser.add_argument("--steps", type=int, help="steps of fine-tuning")
    parser.add_argument("--freeze", nargs="*", default=[], metavar="LAYER")
    parser.add_argument("--verbose", action="store_true")
    args = parser.parse_args()
    if len(args.folders) < 2:
        parser.error("give at least two folders")
    (fine_tuned if args.fine_tune else frozen)(args)


if __name__ == "__main__":
    main()
