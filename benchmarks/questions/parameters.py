"""Draw the manual's pictures of what each parameter does, on the shifted digits."""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.base import clone, is_classifier
from sklearn.neighbors import KNeighborsClassifier

import skda

from ..helpers.options import few, shortened

WEIGHTS = [0, 1, 10, 100, 1000]
SIZES = [2, 5, 10, 20, 30]
DTN = skda.DTNClassifier(fallback=False, target_shares="source")
DSAN = skda.DSANClassifier(fallback=False, target_shares="source")
ARRLS = skda.ARRLSClassifier(target_shares="source")
NEAREST = KNeighborsClassifier(1)
NETWORK = skda.SourceOnlyClassifier()
RLS = skda.RLSClassifier()
#: Each panel has an estimator, its unadapted baseline, a parameter and its values.
PICTURES: dict[str, list[tuple[Any, Any, str, list[Any]]]] = {
    "dtn": [
        (DTN, NETWORK, "lam", WEIGHTS),
        (DTN, NETWORK, "mu", WEIGHTS),
        (DTN, NETWORK, "max_rounds", [1, 2, 5, 20]),
        (DTN, NETWORK, "pseudo_labels", ["all", "gradual"]),
    ],
    "dsan": [
        (DSAN, NETWORK, "lam", [0, 0.1, 1, 10]),
        (DSAN, NETWORK, "batch_size", [20, 60, 200]),
        (DSAN, NETWORK, "input_dropout", [0, 0.2, 0.5, 0.8]),
    ],
    "shallow": [
        (skda.TCA(), NEAREST, "n_components", SIZES),
        (skda.TCA(), NEAREST, "lam", [0.01, 1, 100, 10_000]),
        (skda.GFK(), NEAREST, "n_components", SIZES),
        (ARRLS, RLS, "lam", WEIGHTS),
        (ARRLS, RLS, "gamma", [0, 0.1, 0.3, 1, 10]),
        (ARRLS, RLS, "sigma", [0.001, 0.01, 0.1, 1, 10]),
    ],
}


def accuracy(estimator: Any, params: dict[str, Any], seeds: int) -> float:
    warnings.simplefilter("ignore")
    X, y, X_target, y_target = skda.datasets.load_shifted_digits(return_X_y=True)
    model = shortened(clone(estimator)).set_params(**params)
    scores = []
    for seed in range(seeds if hasattr(model, "module") else 1):
        model.set_params(**{"random_state": seed} if hasattr(model, "module") else {})
        pipeline = skda.make_pipeline(*[model] if is_classifier(model) else [model, NEAREST])
        scores.append(clone(pipeline).fit(X, y, X_target=X_target).score(X_target, y_target))
    return 100 * float(np.mean(scores))


def draw(name: str, folder: Path, seeds: int, jobs: int) -> None:
    panels = PICTURES[name]
    n_rows = 1 + (len(panels) > 4)
    figure = Figure((9, 2.6 * n_rows), layout="constrained")
    grid = figure.subplots(n_rows, len(panels) // n_rows, sharey=True).ravel()
    for axes, (estimator, baseline, parameter, values) in zip(grid, panels, strict=True):
        fits = [(baseline, {})] + [(estimator, {parameter: value}) for value in values]
        plain, *scores = Parallel(jobs)(delayed(accuracy)(*fit, seeds) for fit in fits)
        method = type(estimator).__name__.removesuffix("Classifier")
        print(method, parameter, values, np.round(scores, 1), f"against {plain:.1f}", flush=True)
        axes.plot(list(map(str, values)), scores, "o-", label="adapted")
        axes.axhline(plain, color="grey", linestyle=":", label="not adapted")
        axes.set(xlabel=f"{parameter} of {method}")
    figure.supylabel("target accuracy (%)", fontsize="medium")
    grid[0].legend(frameon=False)
    figure.savefig(folder / f"{name}.png", dpi=90)


TOY = "--output {scratch} --seeds 1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output", type=Path, default=Path("docs/figures"), help="where the pictures go"
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    for name in few(PICTURES):
        draw(name, arguments.output, arguments.seeds, arguments.jobs)
