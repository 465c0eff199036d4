"""The cases of the wide benchmark, and the plain models that they are scored against.

It has every data set of classes that the other benchmarks use, and nine more fields. Each task is
sampled down, so that the whole runs in minutes. docs/datasets.md lists the files.
"""

import zlib
from collections.abc import Iterable, Iterator
from itertools import permutations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import loadmat
from scipy.signal import welch
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skda.datasets import make_shift

from . import shift_tasks, table_tasks
from .options import few, is_toy, sized
from .table_tasks import Table, TableTask

SOURCE_ROWS = sized(1200, 300)
TARGET_ROWS = sized(800, 150)
FEWEST_TARGET_ROWS = 40
UNSHIFTED = "unshifted"
SYNTHETIC = "synthetic"
N_CASES = sized(245, 8)
N_SYNTHETIC = sized(18, 1)


def _people(first: int, last: int) -> list[str]:
    return [f"person {i}" for i in range(first, last + 1)]


#: The source and the target of each task. Either may be several domains.
PAIRS: dict[str, list[tuple[Any, Any]]] = {
    "cells": [("half", "jurkat"), ("half", "t293")],
    "crops": list(permutations(["2014", "2015"])),
    "gas": [("batch 1", f"batch {k}") for k in (2, 4, 6, 8)],
    "imagery": [(f"subject{a}", f"subject{b}") for a, b in ("13", "32", "21")],
    "outdoor": [("early", "middle"), ("early", "late")],
    "phones": [
        (_people(1, 2), _people(11, 20)),
        (_people(1, 8), _people(9, 10)),
        (_people(1, 8), _people(14, 16)),
    ],
    "rna": list(permutations(["RNAmix_celseq2", "RNAmix_sortseq"])),
    "wifi": [("phone13", "later"), ("phone14", "phone13"), ("later", "phone7")],
}
FIELDS = [*PAIRS, "wages"]
#: In these data sets the source is every domain but the target.
TARGETS = {
    "ecg": ["200", "119", "106", "104", "116"],
    "molecules": [f"series {k}" for k in range(1, 5)],
}
BATTERIES = [
    ("TJU_NCA_45C", "TJU_NCM_45C"),
    ("XJTU_2C", "XJTU_3C"),
    ("MIT_2017-05-12", "MIT_2018-04-12"),
]


def read_field(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a field's rows, labels and domains."""
    with np.load(folder / "fields" / f"{name}.npz") as file:
        return file["X"].astype(np.float32), file["y"], file["domain"]


def _pairs(data: str, X: Any, y: Any, domain: Any, pairs: Iterable[Any]) -> Iterator[TableTask]:
    for pair in pairs:
        ours, theirs = (np.isin(domain, side) for side in pair)
        names = [s if isinstance(s, str) else f"{s[0]} and {len(s) - 1} more" for s in pair]
        yield TableTask(
            data, " to ".join(names), X[ours], y[ours], domain[ours], X[theirs], y[theirs]
        )


def wages(folder: Path) -> Iterator[TableTask]:
    X = pd.read_csv(folder / "fields" / "wages.csv.gz")
    y = X.pop("label")
    region = X.pop("site")
    pairs = [("northeast", other) for other in ("south", "midwest", "west")]
    for source, target in [*pairs, ("south", "northeast")]:
        yield Table("wages", X, y).task(f"{source} to {target}", region == target, region == source)


def fields(folder: Path) -> Iterator[TableTask]:
    """25 tasks from laboratories, sensors, satellites and a survey."""
    for data, pairs in PAIRS.items():
        yield from _pairs(data, *read_field(folder, data), pairs)
    yield from wages(folder)


def patients_and_molecules(folder: Path) -> Iterator[TableTask]:
    """Nine tasks, in each of which one domain is the target of all the others."""
    for data, targets in TARGETS.items():
        X, y, domain = read_field(folder, data)
        pairs = [(list(np.setdiff1d(domain, [target])), target) for target in targets]
        yield from _pairs(data, X, y, domain, pairs)


def tablets(folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the spectra of 655 tablets on each of two instruments, and their mg of drug."""
    X, y, instrument = read_field(folder, "tablets")
    first = instrument == "instrument1"
    return X[first], X[~first], y[first]


def regressions(folder: Path) -> Iterator[TableTask]:
    """The 16 tables, three tasks of battery capacity, and other tablets on another instrument."""
    yield from table_tasks.regression(folder)
    if is_toy():
        return
    yield from _pairs("batteries", *read_field(folder, "batteries"), BATTERIES)
    first, second, y = tablets(folder)
    ours, theirs = np.array_split(np.random.default_rng(0).permutation(len(y)), 2)
    yield TableTask(
        "tablets", "second instrument", first[ours], y[ours], None, second[theirs], y[theirs]
    )


def surf(folder: Path) -> Iterator[TableTask]:
    names = "amazon", "webcam", "dslr", "Caltech10"
    files = [loadmat(folder / "office_caltech" / f"{name}_SURF_L10.mat") for name in names]
    X = np.vstack([file["fts"] for file in files]).astype(np.float32)
    y = np.concatenate([file["labels"][:, 0] for file in files])
    domain = np.repeat(names, [len(file["fts"]) for file in files])
    return _pairs("surf", X, y, domain, permutations(names, 2))


def signals_and_texts(folder: Path) -> Iterator[TableTask]:
    for task in *shift_tasks.signals(folder), *shift_tasks.texts(folder):
        data, name = task.name.split(" ", 1)
        if data == "bearings":
            name = "{} end, load {}".format(*name.partition(">")[2].split())
        yield TableTask(data, name, task.X, task.y, task.sites, task.X_target, task.y_target)


def tasks(folder: Path) -> Iterator[TableTask]:
    """Frames, vectors, windows of signals and strings, as a user would pass them."""
    yield from table_tasks.classification(folder)
    readers = [shift_tasks.sites, signals_and_texts, surf, fields, patients_and_molecules]
    for read in sized(readers, [surf]):
        yield from few(read(folder))


def rows_of(X: Any, rows: np.ndarray) -> Any:
    return None if X is None else getattr(X, "iloc", X)[rows]


def _part(task: TableTask, source: np.ndarray, X: Any, y: Any, target: np.ndarray) -> TableTask:
    """Return the task with these rows of its source, and these of ``X, y`` as its target."""
    ours = (rows_of(values, source) for values in (task.X, task.y, task.sites))
    return TableTask(task.data, task.name, *ours, rows_of(X, target), y[target])


def _mixes(rows: np.ndarray, y: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    """Return the rows of half of the classes, and rows whose classes have a long tail."""
    n = len(classes)
    parts = np.geomspace(1, 0.05 if n > 3 else 0.25 ** (n - 1), n)
    each = [rows[y == label] for label in classes]
    tail = [own[: max(1, int(part * len(own)))] for own, part in zip(each, parts, strict=True)]
    half = {"half": rows[np.isin(y, classes[: n // 2])]} if n > 3 else {}
    return half | {"long tail": np.concatenate(tail)}


def cases(folder: Path) -> Iterator[tuple[str, TableTask]]:
    """Yield 245 cases, each a mix of classes and a task.

    Each target comes as it is and, unless it is a table, with other class proportions. For each
    data set there is also one case whose target is held-out rows of its source.
    """
    has_unshifted = set()
    for task in tasks(folder):
        rng = np.random.default_rng(zlib.crc32(f"{task.data} {task.name}".encode()))
        source = rng.permutation(len(task.y))[:SOURCE_ROWS]
        known = np.flatnonzero(np.isin(task.y_target, task.y[source]))
        target = rng.permutation(known)[:TARGET_ROWS]
        classes = rng.permutation(np.unique(task.y_target[target]))
        mixes = {"as it is": target}
        if len(classes) > 1 and not isinstance(task.X, pd.DataFrame):
            mixes |= _mixes(target, task.y_target[target], classes)
        for mix, rows in mixes.items():
            if len(rows) >= FEWEST_TARGET_ROWS:
                yield mix, _part(task, source, task.X_target, task.y_target, rows)
        if task.data not in has_unshifted and len(source) >= 250:
            has_unshifted.add(task.data)
            yield UNSHIFTED, unshifted(task, source)


def synthetic() -> Iterator[tuple[str, TableTask]]:
    """Yield 18 drifts of Gaussian classes. They help to fit the gate, and are never scored.

    Few real tasks have a drift so plain that alignment is surely right. Of these, a third have a
    long tail of classes.
    """
    for k, (strength, n_classes, width) in enumerate(
        few(product([0.7, 1, 1.5], [2, 3, 5], [8, 20]))
    ):
        X, y, X_target, truth = make_shift(
            strength=strength, n_classes=n_classes, n_features=width, random_state=k
        )
        rows = np.arange(len(truth))
        rows = _mixes(rows, truth, np.unique(y))["long tail"] if (k + k // 6) % 3 == 0 else rows
        yield "as it is", TableTask(SYNTHETIC, str(k), X, y, None, X_target[rows], truth[rows])


def unshifted(task: TableTask, rows: np.ndarray) -> TableTask:
    """Return a task whose target is the last third of these source rows."""
    kept, held = np.split(rows, [2 * len(rows) // 3])
    if task.y.dtype.kind != "f":
        held = held[np.isin(task.y[held], task.y[kept])]
    return _part(task, kept, task.X, task.y, held)


def label_shifts(task: TableTask) -> Iterator[tuple[str, TableTask]]:
    """Yield an unshifted task with other class proportions in its target, and so with no drift."""
    classes = np.random.default_rng(0).permutation(np.unique(task.y_target))
    source = np.arange(len(task.y))
    for order in classes, classes[::-1]:
        rows = _mixes(np.arange(len(task.y_target)), task.y_target, order)["long tail"]
        if len(rows) >= FEWEST_TARGET_ROWS:
            yield "label shift alone", _part(task, source, task.X_target, task.y_target, rows)


def _band_powers(X: np.ndarray) -> np.ndarray:
    power = welch(X, nperseg=min(256, X.shape[2]))[1]
    n_bins = power.shape[2]
    starts = np.linspace(0, n_bins, min(24, n_bins // 4) + 1).astype(int)[:-1]
    bands = np.log(np.add.reduceat(power, starts, axis=2) + 1e-9).reshape(len(X), -1)
    return np.hstack([bands, np.log(X.std(axis=2) + 1e-6), X.mean(axis=2)])


def vectors(task: TableTask) -> list[np.ndarray]:
    """Return both domains as numbers, made in the way that a user would try first."""
    parts = [task.X, task.X_target]
    if isinstance(task.X, pd.DataFrame):
        parts = [X.astype(dict.fromkeys(X.select_dtypes(bool), float)) for X in parts]
        encoder = make_column_transformer(
            (
                make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
                make_column_selector(dtype_include="number"),
            ),
            remainder=OneHotEncoder(
                handle_unknown="ignore", sparse_output=False, max_categories=20
            ),
        ).fit(parts[0])
        return [encoder.transform(X).astype(float) for X in parts]
    if task.X.dtype == object:
        words = TfidfVectorizer(sublinear_tf=True, min_df=2, max_features=1500).fit(task.X)
        return [words.transform(X).toarray() for X in parts]
    return [_band_powers(X) if X.ndim == 3 else X for X in parts]


def plain(task: TableTask) -> np.ndarray:
    """Predict by the mean of logistic regression, a forest and, where it is quick, boosting."""
    X, X_target = vectors(task)
    classes = np.unique(task.y)
    is_narrow = X.shape[1] < 200
    linear = LogisticRegression(C=1 if is_narrow else 0.05, max_iter=200)
    models = [make_pipeline(StandardScaler(), linear), RandomForestClassifier(60, random_state=0)]
    if is_narrow and len(classes) < 12:
        models += [HistGradientBoostingClassifier(max_iter=50, max_depth=4, early_stopping=False)]
    return classes[sum(m.fit(X, task.y).predict_proba(X_target) for m in models).argmax(axis=1)]


def summary(results: pd.DataFrame) -> pd.Series:
    """Sum up a frame of ``data``, ``mix`` and ``gain``. Each data set has the same weight."""
    results = results[results["data"] != SYNTHETIC]
    is_shifted = results["mix"] != UNSHIFTED
    gains = results["gain"][is_shifted]
    means = gains.groupby(results["data"]).mean()
    is_field = means.index.isin(FIELDS)
    is_later = means.index.isin(TARGETS)
    return pd.Series(
        {
            "mean gain": means.mean(),
            "first 32": means[~is_later].mean(),
            "9 fields": means[is_field].mean(),
            "2 later": means[is_later].mean(),
            "% losing over 5": 100 * (gains < -5).mean(),
            "losers of the 32": (gains[~results["data"].isin(TARGETS)] < -5).sum(),
            "worst": gains.min(),
            "unshifted": results["gain"][~is_shifted].mean(),
        }
    )
