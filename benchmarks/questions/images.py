"""Accuracy between folders of pictures, each with one subfolder a class.

By default the folders are those of Office-31. Every ordered pair of them is a task.
The target's labels only score finished models.
"""

import argparse
import tempfile
import time
import warnings
from collections import defaultdict
from itertools import permutations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import Normalizer

import skda
from skda.image import ImageFeatures, PretrainedBackbone, load_image_folder

from ..helpers.common import Task, accuracy, arrow, show
from ..helpers.measure import fastest
from ..helpers.options import data_folder, is_toy, sized, trimmed

SIDE = sized(224, 32)
FROZEN = ["RLS", "ARRLS", "SPL", "SourceOnly", "DTN", "DSAN"]


def save_random_resnet(folder: Path) -> str:
    """Save a ResNet-50 with random weights, or a tiny ResNet at a toy size, and return its path."""
    import transformers

    transformers.utils.logging.disable_progress_bar()
    small: dict[str, Any] = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
    transformers.ResNetModel(transformers.ResNetConfig(**sized({}, small))).save_pretrained(folder)
    transformers.ConvNextImageProcessorPil(size={"shortest_edge": SIDE}).save_pretrained(folder)
    return str(folder)


def folder_domains(folders: list[str], model: str | None = None) -> dict[str, tuple[Any, Any]]:
    """With ``model``, the domains hold its frozen features; otherwise paths."""
    domains = {
        Path(folder).absolute().name: trimmed(*load_image_folder(folder)) for folder in folders
    }
    if len(domains) < len(folders):
        raise SystemExit("The folders need distinct names.")
    if model:
        domains = {k: (ImageFeatures(model).fit_transform(X), y) for k, (X, y) in domains.items()}
    return domains


def folder_tasks(folders: list[str], model: str | None = None) -> list[Task]:
    domains = folder_domains(folders, model)
    return [Task(arrow(s, t), *domains[s], *domains[t]) for s, t in permutations(domains, 2)]


def office31_folders() -> list[str]:
    return [str(data_folder() / "office31" / name) for name in ("amazon", "dslr", "webcam")]


def office31_tasks() -> list[Task]:
    return folder_tasks(office31_folders(), "facebook/dinov2-small")


def with_half_of_the_classes(task: Task, seed: int) -> Task:
    classes = np.random.default_rng(seed).permutation(np.unique(task.y))
    is_kept = np.isin(task.y_target, classes[: len(classes) // 2])
    return task._replace(X_target=task.X_target[is_kept], y_target=task.y_target[is_kept])


def frozen(args: argparse.Namespace) -> None:
    warnings.simplefilter("ignore", skda.FallbackWarning)
    models = {"logistic regression": skda.make_pipeline(Normalizer(), LogisticRegression(C=10))}
    models |= {name: getattr(skda, f"{name}Classifier")() for name in args.methods or FROZEN}
    scores: dict[tuple[str, str], list[float]] = defaultdict(list)
    for task, name, seed in product(chosen_tasks(args, args.model), models, range(args.seeds)):
        model = clone(models[name])
        if hasattr(model, "max_steps"):
            model.set_params(random_state=seed)
        elif seed and not args.half:
            continue
        rows = with_half_of_the_classes(task, seed) if args.half else task
        scores[name, task.name].append(accuracy(model, rows))
    table = pd.Series({key: np.mean(each) for key, each in scores.items()}).unstack(sort=False)
    title = f"Accuracy (%) on the frozen features of {args.model}"
    show(title, table.assign(mean=table.mean(axis=1)), 1)


def chosen_tasks(args: argparse.Namespace, model: str | None = None) -> list[Task]:
    return [t for t in folder_tasks(args.folders, model) if t.name in (args.tasks or [t.name])]


def fine_tuned(args: argparse.Namespace) -> None:
    backbone = PretrainedBackbone(args.model, freeze=args.freeze)
    params = {"module": backbone, "max_steps": args.steps or "auto", "verbose": args.verbose}
    for task, name in product(chosen_tasks(args), args.methods or ["SourceOnly", "DSAN"]):
        rows = {}
        for seed in range(args.seeds):
            model = getattr(skda, f"{name}Classifier")(random_state=seed, **params)
            start = time.perf_counter()
            rows[f"seed {seed}"] = {
                "accuracy (%)": accuracy(model, task),
                "seconds": time.perf_counter() - start,
                "steps": model.n_steps_,
                "adaptation_": getattr(model, "adaptation_", np.nan),
            }
        show(f"{name}, fine-tuning {args.model} on {task.name}", pd.DataFrame(rows).T)


def batches(args: argparse.Namespace) -> None:
    """The time to prepare a training batch, beside that to decode its pictures."""
    reader = PretrainedBackbone(args.model)._reader
    each = [load_image_folder(folder)[0] for folder in args.folders[:2]]
    paths = np.concatenate([np.random.default_rng(0).choice(X, 32) for X in each])
    pictures = torch.from_numpy(reader.decode(paths))
    index = torch.randperm(len(paths))
    draws = 2 * torch.rand(len(paths), reader.n_draws) - 1
    works = {
        "from the files": lambda: reader.inputs(torch.from_numpy(reader.decode(paths)), draws),
        "from decoded pictures": lambda: reader.inputs(pictures.index_select(0, index), draws),
    }
    times = pd.Series({name: 1000 * fastest(work, 20)["seconds"] for name, work in works.items()})
    show("A batch of 64", pd.DataFrame({"ms": times, "times faster": times.iloc[0] / times}), 1)


TOY = "--methods RLS DTN --seeds 1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", default=office31_folders())
    parser.add_argument("--model", default="facebook/dinov2-small")
    parser.add_argument("--methods", nargs="+", choices=FROZEN)
    parser.add_argument("--tasks", nargs="+", help='only these, by their initials, such as "A>W"')
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--half", action="store_true", help="leave half of a target's classes out")
    parser.add_argument("--batches", action="store_true", help="only time the making of a batch")
    parser.add_argument("--fine-tune", action="store_true")
    parser.add_argument("--steps", type=int, help="steps of fine-tuning")
    parser.add_argument("--freeze", nargs="*", default=[], metavar="LAYER")
    parser.add_argument("--verbose", action="store_true")
    args = parser.parse_args()
    if len(args.folders) < 2:
        parser.error("give at least two folders")
    with tempfile.TemporaryDirectory() as scratch:
        if is_toy():
            args.model = save_random_resnet(Path(scratch))
            args.tasks = ["D>W"]
        (batches if args.batches else fine_tuned if args.fine_tune else frozen)(args)
