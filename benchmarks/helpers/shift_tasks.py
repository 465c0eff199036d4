"""Tasks of several classes, signals and text, and targets whose classes differ from the source's.

docs/datasets.md lists the files and credits their makers.
"""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import welch

from .common import Task, emg
from .options import few, sized
from .table_tasks import Table, TableTask

SITES = {
    "forest": [f"Wilderness_Area{area}" for area in range(1, 5)],
    "facies": ["CROSS H CATTLE", "SHRIMPLIN", "ALEXANDER D", "NEWBY"],
    "jobs": ["J", "N", "O"],
    "posture": ["d1", "d2"],
    "thyroid": ["SVI", "other"],
    "crashes": ["frontal", "other"],
}
PEOPLE = {"speech": ["george", "lucas", "nicolas"], "eeg": ["subjecta", "subjectb"]}
#: The sensor's end of the motor and the load, of the source and the target.
BEARINGS = [
    (("drive", 0), ("drive", 3)),
    (("drive", 3), ("fan", 2)),
    (("drive", 0), ("fan", 1)),
    (("fan", 2), ("drive", 0)),
]


def sites(folder: Path) -> Iterator[TableTask]:
    """17 tables, with several classes or a rare one."""
    for name, targets in few(SITES.items()):
        X = pd.read_csv(folder / "tables" / "sites" / f"{name}.csv.gz")
        y = X.pop("label")
        site = X.pop("site")
        yield from Table(name, X, y, site).each_site(*few(targets))


def bearings(folder: Path) -> Iterator[Task]:
    with np.load(folder / "signals" / "bearings.npz") as file:
        X = file["X"].astype(np.float32)
        y = file["y"]
        domain = file["domain"]
    for pair in BEARINGS:
        source, target = (domain == f"{end} end, load {load}" for end, load in pair)
        name = ">".join(f"{end} {load}" for end, load in pair)
        yield Task(name, X[source], y[source], X[target], y[target])


def muscles(folder: Path, everyone: bool = False) -> Iterator[Task]:
    """Three people, or all eight, each as the target of the other seven."""
    people = emg(folder / "emg")
    for name in people if everyone else ("Female0", "Male1", "Male3"):
        others = [rows for person, rows in people.items() if person != name]
        person = np.repeat(np.arange(len(others)), [len(y) for _, y in others])
        yield Task(name, *map(np.concatenate, zip(*others, strict=True)), *people[name], person)


def signals(folder: Path) -> Iterator[Task]:
    """12 tasks: machines, speakers, brain signals and muscles."""
    yield from (task._replace(name=f"bearings {task.name}") for task in bearings(folder))
    for data, names in PEOPLE.items():
        with np.load(folder / "signals" / f"{data}.npz") as file:
            X = file["X"].astype(np.float32)
            y = file["y"]
            person = file["domain"]
        for name in names:
            own = person == name
            yield Task(f"{data} {name}", X[~own], y[~own], X[own], y[own], person[~own])
    yield from (task._replace(name=f"emg {task.name}") for task in muscles(folder))


def texts(folder: Path) -> Iterator[Task]:
    """12 tasks: the first three domains of each corpus, each as the target of the next."""
    corpora = {
        n: pd.read_csv(folder / "text" / f"{n}.csv.gz") for n in ("comments", "crises", "products")
    }
    sentences = []
    for path in sorted((folder / "sentences").glob("*.txt")):
        cells = [line.rpartition("\t") for line in path.read_text("utf-8").split("\n")]
        sentences += [(path.name.split("_")[0], text, y) for text, tab, y in cells if tab]
    corpora["sentences"] = pd.DataFrame(sentences, columns=["domain", "text", "label"])
    for corpus, table in corpora.items():
        domains = [
            (name, rows.text.to_numpy(object), rows.label.to_numpy())
            for name, rows in table.groupby("domain")
        ]
        for i, (name, *target) in enumerate(domains[:3]):
            yield Task(f"{corpus} {name}", *domains[(i + 1) % len(domains)][1:], *target)


def band_powers(X: np.ndarray) -> np.ndarray:
    """For each channel: up to 24 log band powers, the log deviation, and the mean."""
    power = welch(X, nperseg=min(256, X.shape[2]))[1][..., 1:]
    bands = [band.mean(axis=2) for band in np.array_split(power, min(24, power.shape[2]), axis=2)]
    logs = np.log(np.dstack([*bands, X.std(axis=2)]) + 1e-12)
    return np.dstack([logs, X.mean(axis=2)]).reshape(len(X), -1)


def _keep(task: Task, rows: Any) -> Task:
    return task._replace(X_target=task.X_target[rows], y_target=task.y_target[rows])


def partial(task: Task) -> Task:
    """The target keeps every third class."""
    return _keep(task, np.isin(task.y_target, np.unique(task.y)[::3]))


def skewed(task: Task) -> Task:
    """The first class is four fifths of the target."""
    kept = task.y_target == np.unique(task.y_target)[0]
    kept[np.random.default_rng(0).permutation(np.flatnonzero(~kept))[: kept.sum() // 4]] = True
    return _keep(task, kept)


def long_tailed(task: Task) -> Task:
    """The classes, in a random order, keep from all to a twentieth of their rows."""
    rng = np.random.default_rng(1)
    _, codes = np.unique(task.y_target, return_inverse=True)
    chances = rng.permutation(np.geomspace(1, 0.05, codes.max() + 1))
    return _keep(task, rng.random(len(codes)) < chances[codes])


def open_set(task: Task) -> Task:
    """The source lacks every fourth class."""
    known = ~np.isin(task.y, np.unique(task.y)[3::4])
    return task._replace(X=task.X[known], y=task.y[known], sites=None)


def streams(folder: Path) -> Iterator[list[TableTask]]:
    """Three tables in time order. The first quarter is the source of 12 later batches."""
    with zipfile.ZipFile(folder / "tables" / "bank-additional.zip") as archive:
        bank = pd.read_csv(archive.open("bank-additional/bank-additional-full.csv"), sep=";")
    tables = {
        "bank": (bank.drop(columns="month"), "y"),
        "electricity": (pd.read_csv(folder / "tables" / "elec.csv"), "class"),
        "weather": (pd.read_csv(folder / "tables" / "noaa.csv.gz"), "label"),
    }
    for name, (X, label) in few(tables.items()):
        y = X.pop(label).to_numpy()
        rng = np.random.default_rng(0)
        start = len(X) // 4
        source = np.sort(rng.permutation(start)[: sized(6000, 300)])
        periods = np.array_split(np.arange(start, len(y)), 12)
        batches = [np.sort(rng.permutation(rows)[:1000]) for rows in few(periods, 2)]
        yield [
            TableTask(name, f"batch {i}", X.iloc[source], y[source], None, X.iloc[rows], y[rows])
            for i, rows in enumerate(batches)
        ]
