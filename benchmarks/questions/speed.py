"""skda against skada, a hand-written loop and the machine's limit. Needs the benchmark extra.

Each measurement has a process of its own, with the same data and threads. Run nothing else.
A time is the shortest of REPEATS runs, except at 10,000 rows.
"""

import argparse
import copy
import sys
import time
import warnings
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from torch import nn

import skda
from skda.deep.losses import dtn_loss

from ..helpers import peer
from ..helpers.common import (
    PAPER_SIZE,
    Task,
    accuracy,
    mixed_decaf,
    office_caltech,
    office_caltech_domains,
    preprocessed,
    show,
    usps_to_mnist,
)
from ..helpers.measure import fastest, isolated
from ..helpers.options import sized

#: A multiple of the 11 steps of skada's epoch on this task.
STEPS = sized(330, 22)
REPEATS = 5
#: The bare network, as the peer and the hand-written loop train it.
BARE = {"input_dropout": 0, "standardize": False, "precision": "float32", "activation": "tanh"}
LARGE = (4096, 2000, 1000, 500)
LINEAR = LogisticRegression(C=0.1, max_iter=1000, tol=1e-3)


def caltech_to_amazon() -> Task:
    domains = office_caltech_domains()
    return preprocessed(Task("C>A", *domains["caltech"], *domains["amazon"]), np.float32)


def deep(
    method: str, task: Task, params: dict[str, Any], n_steps: int = STEPS, repeats: int = REPEATS
) -> dict[str, float]:
    model = getattr(skda, f"{method}Classifier")(random_state=0, **params)
    accuracy(model.set_params(max_steps=22), task)
    model.set_params(max_steps=n_steps)
    result = fastest(lambda: model.fit(task.X, task.y, X_target=task.X_target), repeats)
    return result | {"steps": model.n_steps_, "accuracy": 100 * model.score(*task[3:5])}


def hand_written(
    task: Task, device: str, n_steps: int = STEPS, repeats: int = REPEATS
) -> dict[str, float]:
    """DTN with nothing but torch: resident rows, one pass, a fused optimiser, no history."""
    X = torch.from_numpy(np.concatenate([task.X, task.X_target])).to(device)
    n = len(task.X)
    n_target = len(task.X_target)

    def train(n_steps: int) -> float:
        torch.manual_seed(0)
        hidden = nn.Sequential(nn.Linear(X.shape[1], 500), nn.Tanh())
        network = nn.Sequential(hidden, nn.Linear(500, 10)).to(device)
        optimizer = torch.optim.AdamW(network.parameters(), fused=True)
        labels = torch.from_numpy(np.r_[task.y, np.full(n_target, -1)]).to(device)
        draws = torch.randint(n, (n_steps, 100)), n + torch.randint(n_target, (n_steps, 100))
        warmup = n_steps // 5
        relabel = set(np.linspace(warmup, n_steps, 21).round().astype(int).tolist())
        for step, rows in enumerate(torch.hstack(draws).to(device), start=1):
            rows = rows[:100] if step <= warmup else rows
            features = hidden(X.index_select(0, rows))
            logits = network[1](features)
            if step <= warmup:
                loss = nn.functional.cross_entropy(logits, labels[rows])
            else:
                loss = dtn_loss(features, logits, labels[rows], 100) / 100
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step in relabel:
                with torch.no_grad():
                    labels[n:] = network(X[n:]).argmax(1)
        return 100 * float(np.mean(labels[n:].cpu().numpy() == task.y_target))

    train(22)
    result = fastest(lambda: train(n_steps), repeats)
    return result | {"steps": n_steps, "accuracy": train(n_steps)}


def steps_table(device: str, prefix: str) -> None:
    task = caltech_to_amazon()
    rows = {}
    names = {"DAN": "DAN", "DANN": "DANN", "DeepCORAL": "DeepCoral", "DeepJDOT": "DeepJDOT"}
    for method in [*names, "DSAN", "DTN"]:
        if not method.startswith(prefix):
            continue
        if method == "DTN":
            other = isolated(hand_written, task, device)
        else:
            other = isolated(peer.deep, names.get(method, "DAN"), task, STEPS, device, REPEATS)
        rival = {"DSAN": "skada's DAN", "DTN": "hand-written"}.get(method, "skada")
        rows[method, rival] = other
        for name, params in ("skda, float32", BARE), ("skda, defaults", {}):
            rows[method, name] = isolated(deep, method, task, params | {"device": device})
    table = pd.DataFrame(rows).T
    table["ms a step"] = 1000 * table["seconds"] / table["steps"]
    table["times faster"] = table.groupby(level=0)["ms a step"].transform(lambda t: t.iloc[0] / t)
    columns = ["ms a step", "times faster", "added MB", "accuracy"]
    show(
        f"Whole fits of {STEPS} steps, 800 > 500 > 10, 100 + 100 rows, on {device}", table[columns]
    )


def short_fit(task: Task) -> dict[str, float]:
    """A fit of two steps, which is nearly all that is not a step."""
    warnings.simplefilter("ignore")
    model = skda.DTNClassifier(max_steps=2, random_state=0)
    return fastest(lambda: model.fit(task.X, task.y, X_target=task.X_target), 2 * REPEATS)


def fixed_table(other: str | None) -> None:
    tasks = {
        "SURF C>A": caltech_to_amazon(),
        "6,000 + 2,000 x 2,048": mixed_decaf(6000, 2000, 2048),
    }
    rows = {name: {"seconds": isolated(short_fit, task)["seconds"]} for name, task in tasks.items()}
    if other:
        # A new process inherits this path, and so imports the other release.
        sys.path.insert(0, other)
        for name, task in tasks.items():
            rows[name]["the other's"] = seconds = isolated(short_fit, task)["seconds"]
            rows[name]["times faster"] = seconds / rows[name]["seconds"]
        sys.path.remove(other)
    show("DTN with max_steps=2", pd.DataFrame(rows).T, 3)


def predictions(task: Task, device: str) -> dict[str, dict[str, float]]:
    """The time of ``predict`` on the DTN paper's three layers, beside the bare float32 module's."""
    warnings.simplefilter("ignore")
    model = skda.SourceOnlyClassifier(hidden_layer_sizes=LARGE[1:], max_steps=2, device=device)
    module = copy.deepcopy(model.fit(task.X, task.y).net_.module_).to(device)

    def bare(X: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return module(torch.from_numpy(X).to(device)).argmax(1).cpu().numpy()

    rows = {}
    for X, repeats in (task.X[:1], 100), (task.X, REPEATS):
        ours, theirs = (fastest(partial(f, X), repeats)["seconds"] for f in (model.predict, bare))
        row = {"predict, ms": 1000 * ours, "bare module, ms": 1000 * theirs, "ratio": ours / theirs}
        rows[f"{len(X):,} row(s)"] = row
    return rows


def large_step(precision: str, device: str) -> dict[str, float]:
    """The rate of DTN's adapting steps, and that of a bare square product."""
    from skorch.callbacks import Callback

    def now() -> float:
        if device != "cpu":
            torch.cuda.synchronize()
        return time.perf_counter()

    class Clock(Callback):
        def on_batch_end(self, net: Any, **kwargs: Any) -> None:
            ticks.append(now())

    ticks: list[float] = []
    X = np.random.default_rng(0).standard_normal((4000, LARGE[0]), dtype=np.float32)
    skda.DTNClassifier(
        hidden_layer_sizes=LARGE[1:],
        batch_size=2000,
        max_steps=12,
        max_rounds=1,
        precision=precision,
        device=device,
        callbacks=[Clock()],
    ).fit(X[:2000], np.arange(2000) % 10, X_target=X[2000:])
    products = np.multiply(LARGE, (*LARGE[1:], 10))
    # Forward, and the two gradients; the inputs need none.
    rate = 2 * 2000 * (3 * products.sum() - products[0]) / np.median(np.diff(ticks[-9:]))
    A = torch.randn(2048, 2048, dtype=getattr(torch, precision), device=device)
    times = []
    for _ in range(9):
        start = now()
        _ = A @ A
        times.append(now() - start)
    limit = 2 * 2048**3 / np.median(times)
    return {"step GFLOP/s": rate / 1e9, "product GFLOP/s": limit / 1e9, "%": 100 * rate / limit}


def large_table(device: str) -> None:
    capable = device != "cpu" or torch.cpu.get_capabilities().get("avx512_bf16")
    precisions = ["float32", "bfloat16"] if capable else ["float32"]
    rows = {precision: isolated(large_step, precision, device) for precision in precisions}
    show("A DTN step at 4,096 > 2,000 > 1,000 > 500, batch 2,000", pd.DataFrame(rows).T, 1)


def tca(params: dict[str, Any], tasks: list[Task], repeats: int) -> dict[str, float]:
    model = skda.make_pipeline(skda.TCA(30, **params), KNeighborsClassifier(1))
    scores: list[float] = []
    result = fastest(lambda: scores.extend(accuracy(model, task) for task in tasks), repeats)
    return result | {"accuracy": float(np.mean(scores))}


def tca_table(title: str, tasks: list[Task], repeats: int) -> None:
    params = {"kernel": "linear", "n_components": 30}
    method = "TransferComponentAnalysis"
    nearest = KNeighborsClassifier(1)
    rows = {
        "skada, linear": isolated(peer.shallow, method, params, nearest, tasks, repeats),
        "skda, defaults (linear)": isolated(tca, {}, tasks, repeats),
        "skda, RBF": isolated(tca, {"kernel": "rbf"}, tasks, 1),
    }
    table = pd.DataFrame(rows).T
    table["times faster"] = table["seconds"].iloc[0] / table["seconds"]
    show(f"TCA with 30 components, then 1-NN: {title}", table)


def digits_of_10000_rows() -> list[Task]:
    name, *arrays = usps_to_mnist()[:5]
    X, y, X_target, y_target = (array[:5000] for array in arrays)
    return [Task(name, X.astype(float), y, X_target.astype(float), y_target)]


@cache
def digits_of(n_rows: int, regresses: bool) -> Task:
    """Return so many rows of MNIST, half as they are and half moved by a pixel."""
    name, _, _, X, y = usps_to_mnist()[:5]
    X = X[:n_rows].astype(float)
    y = y[:n_rows] * (1.0 if regresses else 1)
    half = n_rows // 2
    return Task(name, X[:half], y[:half], np.roll(X[half:], 1, axis=1), y[half:])


def one_method(model: Any, task: Task) -> dict[str, float]:
    warnings.simplefilter("ignore")
    given = {"X_target": task.X_target}
    if hasattr(model, "n_estimators"):
        given = {"X_target_labeled": task.X_target[:50], "y_target_labeled": task.y_target[:50]}
    if hasattr(model, "half_window"):
        given |= {"X_standards": task.X[:15], "X_target_standards": np.roll(task.X[:15], 1, axis=1)}
    model = skda.make_pipeline(*[model] + [LINEAR] * hasattr(model, "transform"))
    scores = []
    import ot  # noqa: F401 (Importing skada imports POT too, before its clock starts.)

    def work() -> None:
        scores.append(model.fit(task.X, task.y, **given).score(task.X_target, task.y_target))

    return fastest(work, 1) | {"accuracy": 100 * scores[0]}


def methods_table(prefix: str) -> None:
    weighted = partial(skda.ImportanceWeightedClassifier, LINEAR)
    methods = {
        "SubspaceAlignment": (skda.SubspaceAlignment(), {"n_components": 30}),
        "KMMReweight": (weighted(method="kmm"), {}),
        "KLIEPReweight": (weighted(method="kliep"), {"gamma": 0.05}),
        "JDOTClassifier": (skda.JDOTClassifier(LINEAR), {"n_iter_max": 10}),
        "JDOTRegressor": (skda.JDOTRegressor(Ridge()), {"n_iter_max": 10}),
        "uLSIF": (weighted(method="ulsif"), None),
        "TrAdaBoost": (skda.TrAdaBoostClassifier(LINEAR), None),
        "ComBat": (skda.ComBat(), None),
        "piecewise standardisation": (skda.PiecewiseDirectStandardization(), None),
    }
    rows = {}
    for name, (model, params) in methods.items():
        if not name.startswith(prefix):
            continue
        small, large = (digits_of(n, name == "JDOTRegressor") for n in (5000, 50_000))
        ours, grown = (pd.Series(isolated(one_method, model, task)) for task in (small, large))
        rows[name] = row = {"seconds": ours["seconds"], "score": ours["accuracy"]}
        row |= (grown / ours)[["seconds", "added MB"]].add_prefix("growth of ").to_dict()
        if params is not None:
            last = Ridge() if name == "JDOTRegressor" else LINEAR
            theirs = isolated(peer.shallow, name, params, last, [small])
            row |= {
                "skada's": theirs["accuracy"],
                "times faster": theirs["seconds"] / row["seconds"],
            }
    show("Fitting and scoring 5,000 rows, and the growth to 50,000", pd.DataFrame(rows).T)


TOY = "--parts steps tca --only DSAN"


def main() -> None:
    parts = ["steps", "fixed", "predict", "large", "tca", "tca-10000", "methods"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--only", default="", help="the start of the names of some methods")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--against", help='for "fixed": a checkout of another release of skda')
    args = parser.parse_args()
    print(f"{torch.get_num_threads()} thread(s)")
    if "steps" in args.parts:
        steps_table(args.device, args.only)
    if "fixed" in args.parts:
        fixed_table(args.against)
    if "predict" in args.parts:
        rows = isolated(predictions, mixed_decaf(*PAPER_SIZE), args.device)
        show("Predicting with 4,096 > 2,000 > 1,000 > 500", pd.DataFrame(rows).T)
    if "large" in args.parts:
        large_table(args.device)
    if "methods" in args.parts:
        methods_table(args.only)
    if "tca" in args.parts:
        tca_table("the 12 SURF tasks", [preprocessed(task) for task in office_caltech()], REPEATS)
    if "tca-10000" in args.parts:
        tca_table("5,000 + 5,000 rows of USPS > MNIST", digits_of_10000_rows(), 1)
