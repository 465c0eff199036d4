"""Check a GPU against the CPU, and print the speed of both. It needs no download."""

import argparse
import pickle
import sys
import time
from typing import Any

import numpy as np
import pandas as pd
import torch
from common import show
from sklearn.base import clone

import skda
from skda.datasets import load_shifted_digits, make_shift

#: Probabilities after a short float32 fit may differ by this much, on average.
TOLERANCE = 0.01


def cases() -> dict[str, tuple[dict[str, Any], Any]]:
    def vectors(width: int) -> Any:
        return make_shift(
            n_source=2000, n_target=2000, n_features=width, n_classes=10, random_state=0
        )

    X, y, X_target, y_target = vectors(8 * 64)
    return {
        "800 > 500, batch 200": ({}, vectors(800)),
        "4,096 > 2,000 > 1,000 > 500, batch 2,000": (
            {"hidden_layer_sizes": (2000, 1000, 500), "batch_size": 2000},
            vectors(4096),
        ),
        "signals, 8 x 64": ({}, (X.reshape(-1, 8, 64), y, X_target.reshape(-1, 8, 64), y_target)),
        "images, 8 x 8": ({}, load_shifted_digits(as_images=True, return_X_y=True)),
    }


def measure(model: Any, task: Any, device: str, steps: int) -> dict[str, float]:
    X, y, X_target, _ = task
    row, probabilities = {}, []
    for name, where in ("CPU", "cpu"), ("GPU", device):
        short = clone(model).set_params(device=where, max_steps=5, precision="float32")
        saved = pickle.dumps(short.fit(X, y, X_target=X_target))
        probabilities.append(pickle.loads(saved).predict_proba(X_target))
        timed, start = clone(model).set_params(device=where, max_steps=steps), time.perf_counter()
        timed.fit(X, y, X_target=X_target)
        row[f"{name}, ms a step"] = 1000 * (time.perf_counter() - start) / timed.n_steps_
    row["times faster"] = row["CPU, ms a step"] / row["GPU, ms a step"]
    return row | {"gap": float(np.abs(probabilities[0] - probabilities[1]).sum(axis=1).mean() / 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=200)
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(1, "error: torch finds no CUDA GPU.\n")
    rows = {
        (case, method): measure(
            getattr(skda, f"{method}Classifier")(random_state=0, **params),
            task,
            args.device,
            args.steps,
        )
        for case, (params, task) in cases().items()
        for method in ("DTN", "DSAN")
    }
    table = pd.DataFrame(rows).T
    title = (
        f"{torch.cuda.get_device_name(args.device)} against {torch.get_num_threads()} CPU threads"
    )
    show(f"{title}, torch {torch.__version__}; whole fits of {args.steps} steps", table, 4)
    if not (table["gap"] < TOLERANCE).all():
        sys.exit(f"FAILED: the GPU's probabilities differ from the CPU's by over {TOLERANCE}.")
    print("The GPU agrees with the CPU.")


if __name__ == "__main__":
    main()
