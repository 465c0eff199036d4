"""The public signatures as they are now, and the inputs of the stored models."""

import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse

import skda

FOLDER = Path(__file__).parent
SIGNATURES = FOLDER / "signatures.json"
#: Those whose objects a saved model holds.
LIBRARIES = ("numpy", "scipy", "scikit-learn", "torch", "skorch", "transformers")
SHAPES = {
    "wide": (104, 16),
    "images": (30, 16),
    "paths": (12, 48),
    "many paths": (48, 48),
    "spectra": (60, 40),
    "instrument": (80, 40),
    "long signals": (48, 260),
    "texts": (48, 6),
    "far": (120, 6),
    "other units": (120, 6),
    "other units, signals": (120, 6),
    "sites": (240, 3),
    "embeddings": (72, 140),
}


def public_objects():
    root = Path(skda.__file__).parent
    paths = [p.parent if p.stem == "__init__" else p.with_suffix("") for p in root.rglob("*.py")]
    for parts in sorted(path.relative_to(root.parent).parts for path in paths):
        if not any(part.startswith("_") for part in parts):
            module = importlib.import_module(".".join(parts))
            for name in module.__all__:
                if not inspect.ismodule(value := getattr(module, name)):
                    yield f"{module.__name__}.{name}", value


def _parameters(function):
    """Each parameter's position, or "keyword", and its default if it has one."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return {
        p.name: [i if p.kind == p.POSITIONAL_OR_KEYWORD else p.kind.name.lower()]
        + ([] if p.default is p.empty else [re.sub(r" at 0x\w+", "", repr(p.default))])
        for i, p in enumerate(parameters)
    }


def public_signatures():
    found, first_names = {}, {}
    for name, value in public_objects():
        found[name] = {}
        if first_names.setdefault(value, name) != name or name.endswith("Warning"):
            continue
        # A report is only ever read, so its fields are public and its constructor is not.
        if name.endswith("Report"):
            found |= {f"{name}.{field}": {} for field in value.__annotations__ if field[0] != "_"}
        else:
            found[name] = _parameters(value)
        for owner in reversed(getattr(value, "__mro__", ())):
            for method in vars(owner) if owner.__module__.startswith("skda.") else ():
                is_parameter = method in found[name] and hasattr(value, "get_params")
                if not (method.startswith(("_", "set_")) or is_parameter):
                    member = getattr(value, method)
                    found[f"{name}.{method}"] = _parameters(member) if callable(member) else {}
    return found


def inputs(kind, scratch):
    """``X, y, X_target`` by formula, since generators may change. Never alter an existing kind."""
    n, width = SHAPES.get(kind, (50, 6))
    i, j = np.arange(n)[:, None], np.arange(width)
    y = np.arange(n) % 3
    X = np.sin(i * i * 0.7 + j * j * 1.3 + i * j) + 3 * (j % 3 == y[:, None])
    X[n // 2 :] += 0.3
    if kind == "sparse":
        X = sparse.csr_matrix(X * (X > 0))
    elif kind == "table":
        X = pd.DataFrame({"size": np.where(i[:, 0] % 7, X[:, 0], np.nan), "flag": X[:, 1] > 1})
        X["kind"], X["code"] = np.array(["a", "b", None])[y], [f"row{k}" for k in range(n)]
        X["note"] = [f"case {k} is {'big' if k % 3 else 'small'}" for k in range(n)]
        X["seen"] = pd.date_range("2020", periods=n, freq="50h")
    elif kind == "times":
        X = pd.DataFrame({"size": X[:, 0], "at": [f"{k % 24:02}:{k:02}:00" for k in range(n)]})
    elif kind == "instrument":
        X = 0.02 * X + np.sin(i * i * 0.9) * np.cos(j / 5) + (i >= n // 2) * np.sin(j * j)
        y = 2 * np.sin(i[:, 0] ** 2 * 0.9)
    elif kind.startswith("other units"):
        X[:, 0] = (X[:, 0] + 5) * np.where(i[:, 0] < n // 2, 1, 20)
        X[:, 1] = i[:, 0]
        X = (
            np.tile(X[:, ::2, None], 8) + np.sin(i * np.arange(8))[:, None] * X[:, ::2, None]
            if kind.endswith("signals")
            else X
        )
    elif kind == "far":
        X[n // 2 :] += 1.5
    elif kind == "sites":
        y = np.arange(n) % 2
        X = 1.5 * np.sin(i * i * 0.7 + j * j * 1.3 + i * j) + (j == 0) * (
            2 * y[:, None] + i // 40 * 3
        )
    elif kind == "signals":
        X = X.reshape(n, 2, 3)
    elif kind == "long signals":
        X = X[:, None]
    elif kind == "texts":
        words = np.array(["good", "bad", "dull", "book", "very", "fine", "story"])
        X = [" ".join(row) for row in words[np.round(X).astype(int) + 1]]
    elif kind == "channels last":
        X = np.tile(X[:, :, None, None], (1, 1, 5, 1))
    elif kind == "one line":
        X = X.reshape(n, 2, 1, 3)
    elif kind == "tokens":
        X = (3 * X + 4).astype(int)
    elif kind == "images":
        X = X.reshape(n, 1, 4, 4)
    elif kind.endswith("paths"):
        pictures, X = np.uint8(40 * X + 60), [str(scratch / f"{k}.png") for k in range(n)]
        for path, pixels in zip(X, pictures, strict=True):
            Image.fromarray(pixels.reshape(4, 4, 3)).save(path, compress_level=0)
    return X[: n // 2], y[: n // 2], X[n // 2 :]


def as_dict(X):
    return {"input1": X[:, :2], "input2": X[:, 2:]}


def fit_arguments(kind):
    return {"source_domain": np.arange(SHAPES[kind][0] // 2) // 40} if kind == "sites" else {}


def behaviour(model, X, y, X_target):
    """What else a user can get from a saved model, as numbers. It may change the model."""
    found = {}
    if getattr(model, "scoring", None) is not None:
        found["score"] = model.scorer_(model.best_estimator_, X, y)
        if callable(model.refit):
            found["refit"] = model.refit(model.cv_results_)
    if hasattr(model, "report_"):
        method = "predict_proba" if hasattr(model, "classes_") else "predict"
        found["source"] = getattr(skda.as_source(model), method)(X)
        found["suggested"] = model.suggest_labels(X_target, 5)
        found["updated"] = getattr(model.update(X_target[4:16], y[4:16]), method)(X_target)
        report = model.report_
        found["columns"] = report.columns[["shift", "reliance"]]
        found["members"] = report.members
        if hasattr(model, "classes_"):
            found["sets"], found["interval"] = model.predict_set(X_target), report.accuracy_interval
            found["table"] = report.table
        else:
            found["bounds"], found["interval"] = (
                model.predict_interval(X_target),
                report.rmse_interval,
            )
    return {name: np.asarray(value, dtype=float).tolist() for name, value in found.items()}
