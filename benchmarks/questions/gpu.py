"""Check a GPU, and time skda on it beside the CPU, skada and a hand-written loop.

It checks that replayed steps agree with called ones and with the CPU, and exits with an error if
they do not. It downloads SURF, DeCAF and the digits once. With --toy it runs on tiny, made-up data.
"""

import argparse
import importlib.util
import pickle
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import skda
from skda.datasets import load_shifted_digits, make_shift

from ..helpers import peer
from ..helpers.common import PAPER_SIZE, Task, accuracy, mixed_decaf, show, usps_to_mnist
from ..helpers.measure import isolated
from ..helpers.options import is_toy
from . import images, speed

#: After a short float32 fit, this part of the probability may differ, on average over the rows.
TOLERANCES = {"called": 0.002, "CPU": 0.02}
METHODS = ["SourceOnly", "DTN", "DSAN", "DAN", "JAN", "DeepCORAL", "DANN", "CDAN", "MCC", "MDD"]
METHODS += ["MeanTeacher", "M3SDA"]
#: What an H100 is meant to reach, in seconds.
AIMS = {"DTN, SURF C>A": 0.25, "DTN, USPS>MNIST": 3.0, "DTN, the paper's size": 1.5}


def made_up(n_rows: int, *shape: int) -> Task:
    sizes = {"n_source": n_rows, "n_target": n_rows, "n_features": int(np.prod(shape))}
    X, y, X_target, y_target = make_shift(**sizes, n_classes=10, random_state=0)
    X, X_target = (rows.astype(np.float32).reshape(-1, *shape) for rows in (X, X_target))
    return Task("made up", X, y, X_target, y_target)


def check(args: argparse.Namespace) -> bool:
    """Return whether short fits give the same probabilities replayed, called and on the CPU."""
    n_rows = 100 if args.toy else 500
    cases = [(name, "vectors", made_up(n_rows, 100)) for name in METHODS[: 3 if args.toy else None]]
    images = Task("digits", *load_shifted_digits(as_images=True, return_X_y=True))
    for name in "DTN", "DSAN":
        cases += [(name, "signals", made_up(n_rows, 4, 32)), (name, "images", images)]
    rows = {}
    for name, kind, task in cases:
        model = getattr(skda, f"{name}Classifier")(max_steps=20, batch_size=64, random_state=0)
        model.set_params(precision="float32", fallback=False)
        if hasattr(model, "max_rounds"):
            # Relabelling would turn a difference in rounding into one of labels.
            model.set_params(max_rounds=1, pseudo_labels="all", target_shares="source")
        fits = {way: clone(model).set_params(**params) for way, params in ways(args).items()}
        for fit in fits.values():
            fit.fit(task.X, task.y, X_target=task.X_target)
        P = {
            way: pickle.loads(pickle.dumps(f)).predict_proba(task.X_target)
            for way, f in fits.items()
        }
        gaps = {way: np.abs(P[way] - P["replayed"]).sum(axis=1).mean() / 2 for way in TOLERANCES}
        rows[name, kind] = gaps | {"was replayed": float(fits["replayed"].params_["cuda_graph"])}
    table = pd.DataFrame(rows).T
    show("The part of the probability that differs from a replayed fit's", table, 5)
    agree = all((table[way] < tolerance).all() for way, tolerance in TOLERANCES.items())
    return agree and (args.device == "cpu" or bool(table["was replayed"].all()))


def ways(args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    return {
        "CPU": {"device": "cpu"},
        "called": {"device": args.device, "cuda_graph": False},
        "replayed": {"device": args.device},
    }


def seconds_of(work: Callable[[], Any], repeats: int) -> float:
    """Return the shortest time. A fit ends by copying its weights to the host, so it has waited."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def whole_fit(model: Any, task: Task, args: argparse.Namespace, is_small: bool) -> dict[str, float]:
    """Time a fit in each way. Only a small one is repeated, and also run on the CPU."""
    row = {}
    model = clone(model).set_params(random_state=0, **{"max_steps": 6} if args.toy else {})
    for way, params in ways(args).items():
        if is_small or way != "CPU":
            fit = clone(model).set_params(**params)
            repeats = 3 if is_small and not args.toy else 1
            row[way] = seconds_of(lambda f=fit: f.fit(task.X, task.y, task.X_target), repeats)
            row[f"accuracy, {way}"] = 100 * fit.score(task.X_target, task.y_target)
    return row | {"of that, rounds": sum(fit.history_[:, "dur"])}


def show_fits(title: str, rows: dict[str, dict[str, float]]) -> None:
    columns = ["CPU", "called", "replayed", "of that, rounds", "aim"]
    columns += ["accuracy, called", "accuracy, replayed"]
    table = pd.DataFrame(rows).T.assign(aim=pd.Series(AIMS)).reindex(columns=columns)
    show(f"{title}: seconds of a whole fit", table.dropna(axis=1, how="all"))


def surf(args: argparse.Namespace) -> None:
    task = made_up(220, 20) if args.toy else speed.caltech_to_amazon()
    rows = {
        f"{name}, SURF C>A": whole_fit(getattr(skda, f"{name}Classifier")(), task, args, True)
        for name in ("SourceOnly", "DTN", "DSAN")
    }
    rows["GridSearchCV of 13 DTNs"] = {}
    for way in "called", "replayed":
        model = skda.DTNClassifier(max_steps=6 if args.toy else "auto", **ways(args)[way])
        search = GridSearchCV(model, {"lam": [1, 10], "mu": [1, 10]}, cv=3)
        seconds = seconds_of(lambda s=search: s.fit(task.X, task.y, X_target=task.X_target), 1)
        rows["GridSearchCV of 13 DTNs"][way] = seconds
    show_fits("SURF", rows)

    n_steps = 22 if args.toy else speed.STEPS
    repeats = 1 if args.toy else 3
    rivals = {"DTN, hand-written": speed.hand_written(task, args.device, n_steps, repeats)}
    if importlib.util.find_spec("skada"):
        rivals["DAN, skada"] = isolated(peer.deep, "DAN", task, n_steps, args.device, repeats)
    else:
        print("\nskada is not installed, and is left out.")
    for name in "DTN", "DAN", "DSAN":
        params = {"device": args.device}
        rivals[f"{name}, skda"] = speed.deep(name, task, params, n_steps, repeats)
    table = pd.DataFrame(rivals).T[["steps", "seconds", "accuracy"]]
    show("Whole fits on SURF with 100 + 100 rows a step", table.sort_index())


def digits(args: argparse.Namespace) -> None:
    task = made_up(100, 1, 8, 8) if args.toy else usps_to_mnist(as_images=True)
    models = {
        "DTN, USPS>MNIST": skda.DTNClassifier(),
        'DTN, preset="paper"': skda.DTNClassifier(preset="paper"),
        "DSAN": skda.DSANClassifier(),
        "SourceOnly": skda.SourceOnlyClassifier(),
    }
    show_fits("Digits", {name: whole_fit(m, task, args, False) for name, m in models.items()})


def random_pictures(folder: Path) -> Task:
    """Return random pictures, which serve only to time."""
    from PIL import Image

    side = images.SIDE
    rng = np.random.default_rng(0)
    paths = np.array([str(folder / f"{i}.jpg") for i in range(128)], dtype=object)
    for path in paths:
        Image.fromarray(rng.integers(256, size=(side, side, 3), dtype=np.uint8)).save(path)
    return Task("random", paths[:64], np.arange(64) % 4, paths[64:], np.arange(64) % 4)


def backbone(args: argparse.Namespace) -> None:
    if not (importlib.util.find_spec("transformers") and importlib.util.find_spec("PIL")):
        return print("\nThe image extra is not installed, so no backbone is timed.")
    row = {}
    with tempfile.TemporaryDirectory() as folder:
        images.save_random_resnet(Path(folder))
        task = random_pictures(Path(folder))
        # Random weights take no rate, and the time does not depend on it.
        module = skda.PretrainedBackbone(folder, lr_factor=0)
        n_steps = 20 if args.toy else 100
        for way in "called", "replayed":
            model = skda.DSANClassifier(module=module, max_steps=n_steps, **ways(args)[way])
            history = model.set_params(fallback=False).fit(*task[1:4]).history_
            row[way] = 1000 * np.median(history[:, "dur"]) * len(history) / n_steps
    show("DSAN on ResNet-50 with 32 + 32 pictures", pd.DataFrame({"ms a step": row}).T, 1)


def office31(args: argparse.Namespace) -> None:
    folders = images.office31_folders()
    module = skda.PretrainedBackbone(args.model)
    rows: dict[str, dict[str, float]] = {}
    for task in images.folder_tasks(folders):
        rows[task.name] = row = {}
        for name in "SourceOnly", "DSAN":
            model = getattr(skda, f"{name}Classifier")(module=module, device=args.device)
            start = time.perf_counter()
            row[name] = accuracy(model.set_params(random_state=0), task)
            row[f"{name}, seconds"] = time.perf_counter() - start
    table = pd.DataFrame(rows)
    show(f"Office-31, fine-tuning {args.model}", table.assign(mean=table.mean(axis=1)), 1)


def paper(args: argparse.Namespace) -> None:
    """The DTN paper's largest experiment, on DeCAF rows that are mixed up to its size."""
    task = made_up(300, 64) if args.toy else mixed_decaf(*PAPER_SIZE)
    network = {"hidden_layer_sizes": (2000, 1000, 500), "batch_size": 2000}
    if args.toy:
        network = {"hidden_layer_sizes": (20, 10, 5), "batch_size": 20}
    show("Predicting", pd.DataFrame(speed.predictions(task, args.device)).T)
    models = {
        "DTN, the paper's size": skda.DTNClassifier(lam=10, mu=10, **network),
        "SourceOnly": skda.SourceOnlyClassifier(**network),
    }
    rows = {name: whole_fit(model, task, args, False) for name, model in models.items()}
    others = {
        "ARRLS": skda.ARRLSClassifier(),
        "RLS": skda.RLSClassifier(),
        "logistic regression": skda.make_pipeline(LogisticRegression(C=0.01, tol=1e-3)),
    }
    for name, model in others.items():
        seconds = seconds_of(lambda m=model: m.fit(task.X, task.y, X_target=task.X_target), 1)
        rows[name] = {"CPU": seconds, "accuracy, called": 100 * model.score(*task[3:5])}
    show_fits("{:,} + {:,} rows of {:,}".format(len(task.X), *task.X_target.shape), rows)


TOY = "--device cpu"


def main() -> None:
    parts = {"surf": surf, "digits": digits, "backbone": backbone, "paper": paper}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--parts", nargs="*", choices=["check", *parts], default=["check", *parts])
    parser.add_argument("--office31", action="store_true", help="also fine-tune on its six tasks")
    parser.add_argument("--model", default="timm/resnet50.tv_in1k", help="the backbone for those")
    args = parser.parse_args()
    args.toy = is_toy()
    if args.device != "cpu" and not torch.cuda.is_available():
        parser.exit(
            1, "error: torch finds no CUDA GPU. To try the script, pass --device cpu --toy.\n"
        )
    for category in skda.FallbackWarning, ConvergenceWarning:
        warnings.simplefilter("ignore", category)
    name = "no GPU" if args.device == "cpu" else torch.cuda.get_device_name(args.device)
    print(f"skda {skda.__version__}, torch {torch.__version__}, {name}, ", end="")
    print(f"{torch.get_num_threads()} CPU threads")

    failures = []
    if "check" in args.parts and not check(args):
        failures.append(f"a fit was not replayed, or differs by over {TOLERANCES}")
    if args.office31:
        office31(args)
    for name in filter(args.parts.__contains__, parts):
        try:
            parts[name](args)
        except OSError as error:
            failures.append(f'"{name}" could not read its data: {error}')
    if failures:
        sys.exit("FAILED: " + "; ".join(failures))
