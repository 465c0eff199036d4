"""Imports point one way."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import skda

ROOT = Path(skda.__file__).parent
#: From the top down. The other private modules at the root are below ``base``.
LAYERS = [
    "__main__",
    "__init__",
    "inspection",
    "ensemble",
    "model_selection",
    "pipeline",
    "deep",
    "kernel",
    "subspace",
    "reweighting",
    "image",
    "preprocessing",
    "metrics",
    "datasets",
    "_held_out",
    "base",
]


def imports():
    for path in ROOT.rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        package = ".".join(["skda", *parts[:-1]])
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts[0], alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((parts[0], f"{module}.{alias.name}") for alias in node.names)


def depth(layer):
    assert layer in LAYERS or layer.startswith("_"), f"{layer} has no place in LAYERS"
    return LAYERS.index(layer) if layer in LAYERS else len(LAYERS)


def test_imports_point_down():
    inner = {(layer, name.split(".")[1]) for layer, name in imports() if name.startswith("skda.")}
    assert ("ensemble", "kernel") in inner
    assert [(layer, used) for layer, used in inner if depth(used) < depth(layer)] == []


def test_only_the_networks_import_torch():
    users = {layer for layer, name in imports() if name.split(".")[0] in ("torch", "skorch")}
    assert users == {"deep", "image", "_hardware"}
