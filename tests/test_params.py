"""``params_`` says what ran, and repeats it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import skda
from tests.support import ALL, REGRESSORS, blobs, each, fresh, output, tones

estimator = each(ALL + REGRESSORS)


def left_open(model):
    return {
        name for name, value in model.params_.items() if isinstance(value, str) and value == "auto"
    }


@pytest.mark.usefixtures("few_trees")
def test_it_repeats_even_an_unseeded_fit(estimator):
    X, y, X_target, _ = blobs(n_features=40)
    model = fresh(estimator, random_state=None).fit(X, y, X_target=X_target)
    again = type(model)(**model.params_).fit(X, y, X_target=X_target)
    assert_allclose(output(again, X_target), output(model, X_target), atol=1e-9)
    # The ensembles need not import torch, and one "auto" may have several values in a fit.
    allowed = {"AutoAdaptClassifier": {"device"}, "AutoAdaptRegressor": {"device"}}
    allowed |= {"DIPLSRegressor": {"lam"}, "FSSL": {"normalize"}}
    allowed |= {"TCA": {"normalize"}} if getattr(model, "kernel", "") == "rbf" else {}
    assert left_open(model) <= allowed.get(type(model).__name__, set())


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n_rows", [800, 950])
def test_the_solver_on_either_side_of_its_limit(kernel, n_rows):
    X, y, X_target, _ = blobs(n_rows, n_rows)
    model = skda.RLSClassifier(kernel=kernel).fit(np.r_[X, X + 0.1], np.r_[y, y], X_target)
    again = skda.RLSClassifier(**model.params_).fit(np.r_[X, X + 0.1], np.r_[y, y], X_target)
    assert not left_open(model)
    assert_array_equal(again.decision_function(X_target), model.decision_function(X_target))


@pytest.mark.parametrize("kind", [skda.DTNClassifier, skda.DSANClassifier])
@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("shape", [(400,), (4, 100), (1, 20, 20)])
def test_networks_on_each_kind_of_row(kind, preset, shape):
    X, y, X_target, _ = blobs(n_features=400)
    X, X_target = X.reshape(-1, *shape), X_target.reshape(-1, *shape)
    model = kind(preset=preset, max_steps=6, batch_size=16).fit(X, y, X_target)
    assert not left_open(model)
    again = kind(**model.params_).fit(X, y, X_target)
    assert_array_equal(again.predict_proba(X_target), model.predict_proba(X_target))


def test_the_values_are_those_of_the_fit():
    X, y, X_target, _ = blobs()
    model = skda.ARRLSClassifier(lam=3)
    with pytest.raises(NotFittedError):
        _ = model.params_
    model.fit(X, y, X_target).set_params(lam=4)
    assert (model.params_["lam"], model.params_["standardize"]) == (3, "clip")
    units = [1000, 1, 1, 1, 1, 1]
    assert clone(model).fit(X * units, y, X_target * units).params_["standardize"] is True
    assert skda.SignalFeatures().fit(*tones()).params_ == {
        "n_bands": 24,
        "n_stages": 1,
        "n_samples": 0,
    }
