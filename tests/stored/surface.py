"""The public signatures as they are now, and the inputs of the stored models."""

import importlib
import inspect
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
        + ([] if p.default is p.empty else [repr(p.default)])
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
    n, width = {"wide": (104, 16), "images": (30, 16), "paths": (12, 48), "spectra": (60, 40)}.get(
        kind, (50, 6)
    )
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
    elif kind == "signals":
        X = X.reshape(n, 2, 3)
    elif kind == "tokens":
        X = (3 * X + 4).astype(int)
    elif kind == "images":
        X = X.reshape(n, 1, 4, 4)
    elif kind == "paths":
        pictures, X = np.uint8(40 * X + 60), [str(scratch / f"{k}.png") for k in range(n)]
        for path, pixels in zip(X, pictures, strict=True):
            Image.fromarray(pixels.reshape(4, 4, 3)).save(path)
    return X[: n // 2], y[: n // 2], X[n // 2 :]
