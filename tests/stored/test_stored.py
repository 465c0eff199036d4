"""What users wrote and saved with an earlier release keeps working."""

import copy
import io
import json
import os
import pickle
import subprocess
import sys
from importlib.metadata import version
from inspect import getmodule

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from packaging.version import Version
from sklearn.base import clone, is_classifier
from sklearn.utils import estimator_html_repr
from skorch.history import History

import skda
from skda._core import saving
from skda._core.routing import fit_any
from skda._core.validation import take
from skda.model_selection import make_target_scorer
from tests.pictures import save_tiny_model
from tests.stored.surface import (
    FOLDER,
    LIBRARIES,
    SIGNATURES,
    as_dict,
    behaviour,
    inputs,
    public_signatures,
)
from tests.support import output
from tests.texts import save_tiny_text_model

MODELS = sorted(FOLDER.rglob("*.pkl"))


pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


UNCHANGED = "score", "refit", "source", "columns"


def is_current(request):
    return request.node.callspec.params["record"].parent.name == f"format{saving.FORMAT}"


def require_libraries_of(record):
    # Only the release counts: 2.13.0 would sort below the same release's 2.13.0+cpu.
    saved = {k: Version(v).release for k, v in record["versions"].items()}
    if older := [k for k in LIBRARIES if Version(version(k)).release < saved[k]]:
        stop = pytest.skip if os.environ.get("SKDA_LOWEST") else pytest.fail
        stop(f"it was saved with a later {', '.join(older)}; upgrade, or set SKDA_LOWEST=1")


@pytest.fixture(params=MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def record(request):
    record = pickle.loads(request.param.read_bytes())
    require_libraries_of(record)
    return record


def test_a_stored_model_predicts_as_it_did_and_still_works(record, tmp_path, monkeypatch, request):
    model, rows = pickle.loads(record["model"]), inputs(record["input"], tmp_path)
    saved_again = pickle.loads(pickle.dumps(model))
    for loaded in model, saved_again:
        assert_allclose(output(loaded, rows[2]), record["expected"], atol=1e-4)
    check_that_it_learns_reports_and_scores(saved_again, record, rows, request)
    request.getfixturevalue("few_trees")
    check_that_it_prints_clones_and_refits(model, record, rows, tmp_path, monkeypatch)


def check_that_it_learns_reports_and_scores(model, record, rows, request):
    if expected := record.get("behaviour"):
        X, y, X_target = rows
        found = behaviour(model, X, y, X_target)
        if "score" in expected and model.scoring.method == "committee":
            # A scorer fits an ensemble anew, so it must equal today's scorer of the same rows.
            labels = {"X_target_labeled": X_target[:6], "y_target_labeled": y[:6]}
            scorer = make_target_scorer(X_target, **labels)
            expected["score"] = scorer(model.best_estimator_, X, y)
        if not is_current(request):
            # An older model must predict the same, and learns and reports by today's rules.
            assert all(np.isfinite(found[name]).all() for name in expected.keys() - {"columns"})
            expected = {k: v for k, v in expected.items() if k in UNCHANGED}
        for name in expected:
            assert_allclose(found[name], expected[name], atol=2e-3, err_msg=name)


@pytest.mark.parametrize("path", sorted(FOLDER.rglob("parts.pickle")), ids=lambda p: p.parent.name)
def test_modules_results_and_reports_open_by_themselves(path):
    parts, rows = pickle.loads(path.read_bytes()), inputs("dense", None)[2]
    found = parts["module"](torch.tensor(rows, dtype=torch.float32)).detach()
    assert_allclose(found[:, 0], parts["expected"], atol=1e-4)
    assert 0 < parts["test"].pvalue <= 1
    assert all(f"estimated target {name}" in str(parts[name]) for name in ("accuracy", "RMSE"))
    if "named" in parts:
        model, module, expected = parts["named"]
        logits = module(as_dict(torch.tensor(rows, dtype=torch.float32))).detach()
        assert_allclose(logits.softmax(1), expected, atol=1e-4)
        assert_allclose(model.predict_proba(as_dict(rows)), expected, atol=1e-4)
    for model, expected in parts.get("own", ()):
        require_libraries_of(pickle.loads(min(path.parent.glob("*.pkl")).read_bytes()))
        assert_allclose(output(model, rows), expected, atol=1e-4)
        assert model.adapt(rows).report_.earlier_labels == 6


def check_that_it_prints_clones_and_refits(model, record, rows, tmp_path, monkeypatch):
    X, y, X_target = rows
    assert repr(model) == repr(clone(model)) and type(model).__name__ in estimator_html_repr(model)
    assert len(output(skda.as_source(model), X)) == len(y)
    if hasattr(model, "report_"):
        assert ("Class proportions" if is_classifier(model) else "RMSE") in str(model.report_)
        assert model.adapt(X_target).report_.n_target == len(X_target)
        for taught in copy.copy(model), model.adapt(X_target):
            chosen = taught.suggest_labels(X_target, 6)
            assert taught.update(take(X_target, chosen), y[chosen]).report_.n_labels >= 6
            assert "label(s)" in str(taught.report_) or not taught.report_.labels_look_random
    if hasattr(model, "to_torch") and hasattr(model, "adapt"):
        assert model.to_torch().head.out_features == len(model.classes_)
        assert np.isfinite(model.adapt(X_target).predict_proba(X_target)).all()
    if hasattr(model, "report_") and record["input"] not in ("dense", "texts"):
        return  # A refit starts afresh, so one ensemble of each format shows as much.
    if isinstance(model, skda.ImageFeatures):
        monkeypatch.chdir(tmp_path)
        save_tiny_model(tmp_path / model.model)
    if record["input"] == "texts":
        monkeypatch.chdir(tmp_path)
        save_tiny_text_model(tmp_path / "words")
    fit_any(model.set_params(**{"max_steps": 2} if hasattr(model, "net_") else {}), X, y, X_target)
    # A refit forgets any class that labels had added.
    expected = np.asarray(record["expected"])
    expected = (
        expected[:, : len(set(y))] if isinstance(model, skda.AutoAdaptClassifier) else expected
    )
    # A refit of SignalFeatures may also choose features that its release did not have.
    shape = np.shape(output(model, X_target))
    assert shape == expected.shape or (isinstance(model, skda.SignalFeatures) and model.n_samples_)


def test_the_format_is_stamped_and_a_later_one_is_refused(monkeypatch):
    monkeypatch.setattr("skda._core.saving.FORMAT", 99)
    saved = [
        pickle.dumps(model)
        for model in (skda.TCA(), skda.make_pipeline(None), skda.ImageFeatures())
    ]
    monkeypatch.undo()
    for model in saved:
        with pytest.raises(ValueError, match="format 99 by a later release"):
            pickle.loads(model)


def test_no_constant_of_the_code_sways_a_saved_model(record, tmp_path, monkeypatch):
    def scaled(value):
        return (
            tuple(map(scaled, value))
            if type(value) is tuple
            else 1.3 * value
            if type(value) is float
            else value
        )

    for module in [module for name, module in sys.modules.items() if name.startswith("skda.")]:
        for name in [name for name in vars(module) if name.isupper()]:
            monkeypatch.setattr(module, name, scaled(getattr(module, name)))
    X_target = inputs(record["input"], tmp_path)[2]
    assert_allclose(output(pickle.loads(record["model"]), X_target), record["expected"], atol=1e-4)


def test_every_saved_class_is_stored_and_none_is_named_by_its_path():
    paths, names = set(), set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            paths.add((module, name))
            found = super().find_class(module, name)
            return (lambda *key: names.add(key[1]) or found(*key)) if name == "restore" else found

    folder = FOLDER / f"format{saving.FORMAT}"
    require_libraries_of(pickle.loads(min(folder.glob("*.pkl")).read_bytes()))
    for path in folder.glob("*.pkl"):
        Spy(io.BytesIO(pickle.loads(path.read_bytes())["model"])).load()
    Spy(io.BytesIO((folder / "parts.pickle").read_bytes())).load()
    named = {path for path in paths if path[0].startswith("skda")}
    # A named tuple has no other way to be pickled.
    assert named == {
        ("skda._core.saving", "restore"),
        ("skda.deep._networks._copying", "restore_parametrized"),
        ("skda.metrics._mmd", "MMDTestResult"),
    }

    def is_ours(cls):
        # A class from a docstring's example names the module too, but is not in it.
        return cls.__module__.startswith("skda.") and hasattr(getmodule(cls), cls.__name__)

    def leaves(cls):
        heirs = list(filter(is_ours, cls.__subclasses__()))
        return set().union(*map(leaves, heirs)) if heirs else {cls}

    live = [cls.__name__ for cls in leaves(saving.Saved) if "_migrations" not in cls.__module__]
    # These are made for the length of a call, and no model keeps them.
    transient = {"OneOutputRegression", "SourceFreeObjective"}
    assert len(set(live)) == len(live) and set(live) - names == transient


def test_every_estimator_has_a_stored_model():
    estimators = {name for name in skda.__all__ if hasattr(getattr(skda, name), "fit")}
    assert estimators <= {path.stem.split("-")[0] for path in MODELS}


def breaks(pinned, current, changelog):
    """The names that differ from what is pinned, unless the changelog's breaks name them."""
    section = changelog.partition("### Breaking changes")[2].partition("\n#")[0]
    differ = {name for name in pinned | current if pinned.get(name) != current.get(name)}
    return {name for name in differ if name not in pinned or f"`{name}`" not in section}


def test_public_names_and_signatures_are_as_pinned():
    changelog = (FOLDER.parents[1] / "CHANGELOG.md").read_text("utf-8")
    assert breaks(json.loads(SIGNATURES.read_text()), public_signatures(), changelog) == set()


def test_a_break_passes_only_if_the_changelog_names_it():
    pinned, changelog = (
        {"skda.a": {}, "skda.b": {}},
        "### Breaking changes\n`skda.a`\n### Other\n`skda.b`",
    )
    assert breaks(pinned, {}, changelog) == {"skda.b"}


def test_a_checkpoint_of_format_2_keeps_its_fingerprint():
    history = History([{"fingerprint": "abc", "batches": []}])
    saving.migrate(history)
    assert history[-1]["batches"] == [{"event_fingerprint": "abc"}]


def test_a_moved_class_is_found_before_skda_is_imported():
    code = "import pickle; print(pickle.loads(b'cskda._numeric.maps\\nScaling\\n.').__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "Scaling"
