"""Real shifts between hospitals, regions, years and instruments, read from a folder of tables.

docs/datasets.md lists the files and credits their makers.
"""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.io import loadmat
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .options import few, sized

SOURCE_ROWS = sized(3000, 300)
TARGET_ROWS = sized(1500, 150)


class TableTask(NamedTuple):
    data: str
    name: str
    X: pd.DataFrame
    y: np.ndarray
    sites: Any
    X_target: pd.DataFrame
    y_target: np.ndarray


class Table(NamedTuple):
    data: str
    X: pd.DataFrame
    y: Any
    sites: Any = None

    def task(self, name: str, target: Any, source: Any = None, hide: Any = ()) -> TableTask:
        """By default the source is all other rows. ``hide`` names the split's own column."""
        rng = np.random.default_rng(0)
        in_target = np.asarray(target)
        ours = rng.permutation(np.flatnonzero(~in_target if source is None else source))[
            :SOURCE_ROWS
        ]
        theirs = rng.permutation(np.flatnonzero(in_target))[:TARGET_ROWS]
        X = self.X.drop(columns=list(hide))
        y = np.asarray(self.y)
        sites = None if self.sites is None else np.asarray(self.sites)[ours]
        return TableTask(self.data, name, X.iloc[ours], y[ours], sites, X.iloc[theirs], y[theirs])

    def each_site(self, *names: Any, source: Any = None) -> Iterator[TableTask]:
        return (self.task(str(name), self.sites == name, source) for name in names)

    def period(self, count: int) -> np.ndarray:
        """Which of ``count`` equal stretches of the file each row is in."""
        return np.arange(len(self.X)) * count // len(self.X)


def encoder() -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def encoded(task: TableTask) -> TableTask:
    fitted = encoder().fit(task.X)
    return task._replace(X=fitted.transform(task.X), X_target=fitted.transform(task.X_target))


def _joined(frames: dict[Any, pd.DataFrame]) -> tuple[pd.DataFrame, np.ndarray]:
    sites = np.repeat(list(frames), [len(frame) for frame in frames.values()])
    return pd.concat(frames.values(), ignore_index=True), sites


def _heart(folder: Path) -> Iterator[TableTask]:
    columns = ["age", "sex", "cp", "bp", "chol", "fbs", "ecg", "rate", "angina", "oldpeak"]
    columns += ["slope", "ca", "thal", "disease"]
    options = {"sep": "[ ,]", "engine": "python", "names": columns, "na_values": ["?", -9]}
    hospitals = "cleveland", "hungarian", "switzerland", "va"
    X, sites = _joined(
        {h: pd.read_csv(folder / f"heart/processed.{h}.data", **options) for h in hospitals}
    )
    return Table("heart", X, X.pop("disease") > 0, sites).each_site(*hospitals)


def _adult(folder: Path) -> Iterator[TableTask]:
    columns = ["age", "work", "weight", "school", "years", "marital", "job", "role", "race", "sex"]
    columns += ["gain", "loss", "hours", "born", "income"]
    X = pd.read_csv(folder / "adult-train.csv", names=columns, skipinitialspace=True, na_values="?")
    table = Table("adult", X, X.pop("income"))
    for name, sex in ("women", "Female"), ("men", "Male"):
        yield table.task(name, X["sex"] == sex, hide=["sex"])
    yield table.task("over 40", X["age"] > 40)
    yield table.task("born abroad", X["born"] != "United-States", hide=["born"])


def _bank(folder: Path) -> Iterator[TableTask]:
    inner = zipfile.Path(folder / "bank-additional.zip", "bank-additional/bank-additional-full.csv")
    X = pd.read_csv(inner.open("rb"), sep=";")
    table = Table("bank", X, X.pop("y"))
    yield table.task("third quarter", table.period(4) == 2, table.period(4) < 2)
    yield table.task("last quarter", table.period(4) == 3)
    yield table.task("over 50", X["age"] > 50)


def _defects(folder: Path) -> Iterator[TableTask]:
    X, sites = _joined(
        {p.stem: pd.read_csv(p).iloc[:, 3:] for p in sorted(folder.glob("defects/*.csv"))}
    )
    return Table("defects", X, X.pop("bug") > 0, sites).each_site(
        "ant-1.7", "lucene-2.4", "poi-3.0", "tomcat"
    )


def _rain(folder: Path) -> Iterator[TableTask]:
    X = (
        pd.read_csv(folder / "weatherAUS.csv.zip")
        .dropna(subset="RainTomorrow")
        .drop(columns=["Date", "RISK_MM"])
    )
    table = Table("rain", X, X.pop("RainTomorrow"), X.pop("Location"))
    south = table.sites.isin(["Adelaide", "Canberra", "Melbourne", "Sydney"])
    return table.each_site("Darwin", "AliceSprings", "Hobart", source=south)


def _shoppers(folder: Path) -> Iterator[TableTask]:
    X = pd.read_csv(folder / "online_shoppers_intention.csv", sep=";")
    table = Table("shoppers", X, X.pop("Revenue"), X.pop("Month"))
    return table.each_site("Nov", "Dec", source=~table.sites.isin(["Nov", "Dec"]))


def _electricity(folder: Path) -> Iterator[TableTask]:
    X = pd.read_csv(folder / "elec.csv")
    table = Table("electricity", X, X.pop("class"))
    for name, k in ("third fifth", 2), ("last fifth", 4):
        yield table.task(name, table.period(5) == k, table.period(5) < k)


def _mushrooms(folder: Path) -> Iterator[TableTask]:
    X = pd.read_csv(folder / "mushrooms.csv", na_values="?")
    table = Table("mushrooms", X, X.pop("type"))
    for name in "tapering", "enlarging":
        yield table.task(name, X["stalk_shape"] == name[0], hide=["stalk_shape"])


def classification(folder: str | Path) -> list[TableTask]:
    """The 24 tasks, each with two classes."""
    readers = _heart, _adult, _bank, _defects, _rain, _shoppers, _electricity, _mushrooms
    return [task for read in few(readers, 2) for task in few(read(Path(folder) / "tables"))]


def _wine(folder: Path) -> Iterator[TableTask]:
    paths = {color: folder / f"wine/winequality-{color}.csv" for color in ("red", "white")}
    X, color = _joined({k: pd.read_csv(p, header=None).add_prefix("x") for k, p in paths.items()})
    table = Table("wine", X, X.pop("x11"))
    yield from (table.task(name, color == name) for name in paths)
    yield table.task("strong", X["x10"] > 11.5)


def _bike(folder: Path) -> Iterator[TableTask]:
    X = pd.read_csv(folder / "bike_hour.csv").drop(
        columns=["instant", "dteday", "casual", "registered"]
    )
    table = Table("bike", X, np.log(X.pop("cnt")))
    year = X.pop("yr")
    yield table.task("second year", year == 1)
    yield table.task("winter", X["season"] == 1, hide=["season", "mnth"])
    yield table.task("hot hours", X["temp"] > 0.7)


def _california(folder: Path) -> Iterator[TableTask]:
    X = pd.read_csv(folder / "california_housing.csv")
    table = Table("california", X, np.log(X.pop("median_house_value")))
    yield table.task("north", X["latitude"] > 36)
    yield table.task("inland", X["ocean_proximity"] == "INLAND", hide=["ocean_proximity"])
    yield table.task("high income", X["median_income"] > 5)


def _turbine(folder: Path) -> Iterator[TableTask]:
    columns = ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP", "CO", "NOX"]
    X, year = _joined(
        {k: pd.read_csv(folder / f"turbine/gt_{k}.csv", names=columns) for k in range(2011, 2016)}
    )
    gases = {"CO": np.log1p(X.pop("CO")), "NOX": X.pop("NOX")}
    for gas, y in gases.items():
        yield Table("turbine", X, y, year).task(f"{gas} 2015", year == 2015, year < 2014)
    yield Table("turbine", X, gases["CO"]).task("CO at high load", X["TEY"] > 145)


def _beijing(folder: Path) -> Iterator[TableTask]:
    X, sites = _joined(
        {
            p.stem: pd.read_csv(p).dropna(subset="PM2.5")
            for p in sorted(folder.glob("beijing/*.csv"))
        }
    )
    X = X.drop(columns=["No", "year", "day", "PM10", "station"])
    return Table("beijing", X, np.log(X.pop("PM2.5")), sites).each_site("Dongsi", "Dingling")


def _corn(folder: Path) -> Iterator[TableTask]:
    """Every second sample is read on another spectrometer, so no row has a twin."""
    corn = loadmat(str(folder / "corn.mat"), simplify_cells=True)
    for name, instrument, column in ("protein", "mp5", 2), ("moisture", "mp6", 0):
        spectra = corn["m5spec"]["data"].copy()
        spectra[1::2] = corn[f"{instrument}spec"]["data"][1::2]
        X = pd.DataFrame(spectra).add_prefix("band ")
        y = corn["propvals"]["data"][:, column]
        yield Table("corn", X, y).task(f"{name} {instrument}", np.arange(len(X)) % 2 == 1)


def regression(folder: str | Path) -> list[TableTask]:
    """The 16 tasks, each with one number to predict."""
    readers = _wine, _bike, _california, _turbine, _beijing, _corn
    return [task for read in few(readers, 3) for task in few(read(Path(folder) / "tables"))]
