"""Imports point one way."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import skda

ROOT = Path(skda.__file__).parent
#: From the top down.
LAYERS = [
    "__main__",
    "__init__",
    "_migrations",
    "inspection",
    "model_selection",
    "ensemble",
    "service",
    "pipeline",
    "deep",
    "kernel",
    "subspace",
    "transport",
    "reweighting",
    "preprocessing",
    "image",
    "text",
    "signal",
    "metrics",
    "datasets",
    "base",
    "_tables",
    "_stats",
    "_core",
]
SHARED = LAYERS[-3:]


def imports():
    """The parts of each file's path, with each dotted name that it imports."""
    for path in ROOT.rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        package = ".".join(["skda", *parts[:-1]])
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((parts, [*module.split("."), alias.name]) for alias in node.names)


INNER = [(file[0], name[1:]) for file, name in imports() if name[0] == "skda" and name[1:]]


def test_the_root_holds_only_the_layers():
    found = {path.relative_to(ROOT).with_suffix("").parts[0] for path in ROOT.rglob("*.py")}
    assert found == set(LAYERS)


def test_imports_point_down():
    assert ("ensemble", ["subspace", "SPLClassifier"]) in INNER
    assert [(a, b) for a, b in INNER if LAYERS.index(b[0]) < LAYERS.index(a)] == []


def test_only_the_shared_layers_are_imported_privately_across_subpackages():
    crossing = [(layer, name) for layer, name in INNER if name[0] not in (layer, *SHARED)]
    # What was saved is private state, of any subpackage.
    crossing = [(layer, name) for layer, name in crossing if "_migrations" not in (layer, name[0])]
    assert [pair for pair in crossing if any(part[0] == "_" for part in pair[1])] == []


def test_only_the_networks_import_torch():
    users = {file for file, name in imports() if name[0] in ("torch", "skorch")}
    assert {file for file in users if file[0] not in ("deep", "image")} == {
        ("_core", "hardware"),
        ("_migrations", "_sentences"),
        ("text", "_sentences"),
    }


def live_source():
    paths = [path for path in ROOT.rglob("*.py") if path.parent.name != "_migrations"]
    return {path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in paths}


def files_with(pattern):
    return {name for name, text in live_source().items() if re.search(pattern, text)}


def test_only_the_migrations_know_an_old_format():
    assert files_with(r"(?i)formats? [1-9]|earlier release|_upgrade\b") == set()
    assert files_with(r"\bFORMAT\b") == {"_core/saving.py"}
    # The net only turns off skorch's own way of pickling.
    assert files_with("__setstate__") == {"_core/saving.py", "deep/_training/_net.py"}


def test_the_core_fits_no_model_and_holds_no_tuned_constant():
    models = ("cluster", "ensemble", "linear_model", "neighbors", "optimize", "preprocessing")
    assert [
        name for file, name in imports() if file[0] == "_core" and set(name[1:2]) & set(models)
    ] == []
    # Its named numbers are whole: limits on size, and counts of a solver's steps.
    fractions = r"(?m)^_?[A-Z][A-Z_, ]* = [-\d, ()]*\d\.\d"
    assert "_stats/robust.py" in files_with(fractions)
    assert not any(name.startswith("_core") for name in files_with(fractions))
    assert not re.search("import.*_migrations", live_source()["_core/saving.py"])


def test_no_hidden_state():
    assert files_with(r"threading\.local|lru_cache|\bglobal \w+\n") == set()
    assert files_with("ContextVar|f_locals") == set()
    assert files_with(r"stacklevel|warnings\.warn\(") == {"_core/validation.py"}
