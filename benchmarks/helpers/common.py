"""The tasks and the table printing that the benchmarks share."""

import time
import warnings
from collections.abc import Iterator
from itertools import permutations, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.preprocessing import Normalizer
from sklearn.utils.validation import has_fit_parameter

import skda
from skda import datasets
from skda.inspection import ComparisonDisplay

from .options import few, shortened, trimmed

#: The source's rows, the target's rows and the features of the DTN paper's CIFAR > VOC task.
PAPER_SIZE = (15_000, 2720, 4096)


class Task(NamedTuple):
    name: str
    X: Any
    y: Any
    X_target: Any
    y_target: Any
    sites: Any = None


def arrow(source: str, target: str) -> str:
    return f"{source[0]}>{target[0]}".upper()


class SourceFree(ClassifierMixin, BaseEstimator):
    """A network that is fitted with no target, and then adapted with no source."""

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any, X_target: Any) -> "SourceFree":
        self.model_ = (
            skda.SourceOnlyClassifier(random_state=self.random_state).fit(X, y).adapt(X_target)
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.model_.predict(X)


def office_caltech_domains(features: str = "surf", download: bool = True) -> dict[str, Any]:
    """Those whose files can be read."""
    domains = {}
    for name in ("amazon", "webcam", "dslr", "caltech"):
        try:
            X, y, *_ = datasets.fetch_office_caltech(
                name, name, features=features, download_if_missing=download, return_X_y=True
            )
            domains[name] = trimmed(X, y)
        except OSError as error:
            print(f"Leaving out {name}: {error}")
    if len(domains) < 2:
        raise OSError("Fewer than two domains of Office-Caltech could be read.")
    return domains


def office_caltech() -> Iterator[Task]:
    domains = office_caltech_domains()
    for source, target in few(permutations(domains, 2)):
        yield Task(arrow(source, target), *domains[source], *domains[target])


def mixed_decaf(n_source: int, n_target: int, width: int = 4096) -> Task:
    """Return DeCAF's webcam > dslr at any size. Each row is a random mix of two of one class."""
    rng = np.random.default_rng(0)

    def mixed(X: np.ndarray, y: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        X = X[:, :width].astype(np.float32)
        first = rng.integers(len(y), size=n_rows)
        second = np.empty_like(first)
        for label in np.unique(y):
            is_drawn = y[first] == label
            second[is_drawn] = rng.choice(np.flatnonzero(y == label), is_drawn.sum())
        part = rng.random((n_rows, 1), np.float32)
        return part * X[first] + (1 - part) * X[second], y[first]

    X, y, X_target, y_target = datasets.fetch_office_caltech(
        "webcam", "dslr", features="decaf6", return_X_y=True
    )
    return Task("W>D", *mixed(X, y, n_source), *mixed(X_target, y_target, n_target))


def reviews() -> Iterator[Task]:
    for pair in few(permutations(["books", "dvd", "electronics", "kitchen"], 2)):
        X, y, X_target, y_target = datasets.fetch_amazon_reviews(*pair, return_X_y=True)
        yield Task(arrow(*pair), *trimmed(X, y), *trimmed(X_target, y_target))


def usps_to_mnist(as_images: bool = False) -> Task:
    options = {"size": 16, "as_images": as_images, "return_X_y": True}
    X, y = datasets.fetch_mnist(subset="train", **options)
    return Task(
        "USPS>MNIST", *trimmed(*datasets.fetch_usps(**options)), *trimmed(X[:50_000], y[:50_000])
    )


def protocol(*steps: Any) -> skda.Pipeline:
    """Divide each row by its sum, standardise each domain by itself, then run ``steps``."""
    return skda.make_pipeline(Normalizer("l1"), skda.DomainScaler(), *steps)


def preprocessed(task: Task, dtype: Any = np.float64) -> Task:
    """The task after ``protocol``, as dense arrays, with labels counted from 0."""
    X, X_target = (A.toarray() if sparse.issparse(A) else A for A in (task.X, task.X_target))
    steps = protocol()
    classes = np.unique(task.y)
    X = steps.fit_transform(X, X_target=X_target).astype(dtype)
    y, y_target = (np.searchsorted(classes, labels) for labels in (task.y, task.y_target))
    return Task(task.name, X, y, steps.transform(X_target).astype(dtype), y_target)


def accuracy(model: Any, task: Task) -> float:
    """Fit without the target's labels, then score with them, in percent."""
    shortened(model).fit(task.X, task.y, X_target=task.X_target)
    return 100 * float((model.predict(task.X_target) == task.y_target).mean())


def show(title: str, table: pd.DataFrame, decimals: int = 2) -> None:
    text = table.to_string(float_format=f"{{:.{decimals}f}}".format, na_rep="")
    print(f"\n{title}\n{text}", flush=True)


def show_comparison(results: pd.DataFrame, baseline: str = "no adaptation") -> pd.DataFrame:
    """Print what ``compare_domains`` returned, in per cent, and return the table of tasks."""
    percent = results.assign(**{name: 100 * results[name] for name in ("score", "twin_score")})
    display = ComparisonDisplay(percent, baseline=baseline)
    show("Target accuracy (%) on each task", display.table)
    show("Against the unadapted models", display.summary)
    for error in results["error"].unique():
        print(error, end="\n" if error else "")
    return display.table


def emg(folder: str | Path, window: int = 52) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each person's signals as (windows, 8 channels, time), with their gestures."""
    people = {}
    for person in sorted(Path(folder).glob("*/")):
        windows = []
        gestures = []
        paths = {int(p.stem.removeprefix("classe_")): p for p in person.glob("classe_*.dat")}
        for number, path in sorted(paths.items()):
            readings = np.fromfile(path, "<i2").reshape(-1, 8)
            cut = readings[: len(readings) // window * window].reshape(-1, window, 8)
            windows.append(cut.transpose(0, 2, 1))
            gestures += [number % 7] * len(cut)
        people[person.name] = np.concatenate(windows).astype(np.float32), np.array(gestures)
    if len(people) < 2:
        raise OSError(f"{folder} must hold a folder for each of two or more people.")
    return people


def _scored(model: Any, task: Task, seed: int) -> tuple[float, float]:
    warnings.simplefilter("ignore")
    model = shortened(clone(model))
    model.set_params(**{k: seed for k in model.get_params() if k.endswith("random_state")})
    given = {"X_target": task.X_target, "source_domain": task.sites}
    start = time.perf_counter()
    model.fit(task.X, task.y, **{k: v for k, v in given.items() if has_fit_parameter(model, k)})
    seconds = time.perf_counter() - start
    return 100 * model.score(task.X_target, task.y_target), seconds


def against_plain(
    title: str, models: dict[str, Any], tasks: list[Task], seeds: int, jobs: int
) -> None:
    """Each model's accuracy and time on each task, and its worst gain over the first model."""
    keys = list(product(tasks, models, range(seeds)))
    runs = Parallel(jobs)(delayed(_scored)(models[name], task, seed) for task, name, seed in keys)
    index = pd.MultiIndex.from_tuples([(task.name, name) for task, name, _ in keys])
    means = pd.DataFrame(runs, index).groupby(level=[0, 1], sort=False).mean()
    scores, seconds = (means[column].unstack(sort=False) for column in (0, 1))
    worst = scores.sub(scores.iloc[:, 0], axis=0).min().to_frame("worst gain").T
    show(f"{title}: accuracy (%)", pd.concat([scores, scores.agg(["mean"]), worst]), 1)
    show(f"{title}: seconds of a fit", seconds, 1)


def show_skada_coral(task: Task, features: np.ndarray, estimator: Any, **params: Any) -> None:
    """``features`` are those of the source's rows, and then of the target's."""
    import skada

    classes, codes = np.unique(task.y, return_inverse=True)
    y = np.r_[codes, np.full(len(task.X_target), -1)]
    domain = np.where(y < 0, -1, 1)
    model = skada.CORAL(estimator, **params).fit(features, y, sample_domain=domain)
    hits = classes[model.predict(features[y < 0], sample_domain=domain[y < 0])] == task.y_target
    print(f"skada's CORAL on {task.name}: {100 * hits.mean():.1f}")
