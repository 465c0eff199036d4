"""``sample_weight`` and ``class_weight``, in every classifier."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression

import skda
from skda.datasets import make_shift
from tests.support import ALL, each, label, output

pytestmark = pytest.mark.usefixtures("few_trees")

_estimator = each([e for e in ALL if is_classifier(e) and "class_weight" in e.get_params()])
EXACT = [
    skda.DomainScaler(),
    skda.SPLClassifier(),
    skda.RLSClassifier(),
    skda.ARRLSClassifier(),
    skda.ARRLSClassifier(kernel="linear"),
    skda.MEDAClassifier(),
    skda.make_pipeline(skda.CORAL(), skda.RLSClassifier()),
]


def overlapping(n, share, seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < share).astype(int)
    return rng.standard_normal((n, 4)) + 0.7 * y[:, None], y


@pytest.mark.parametrize("width", [5, 24])
@pytest.mark.parametrize("model", EXACT, ids=label)
def test_a_weight_equals_repeated_rows(model, width):
    X, y, X_target, _ = make_shift(n_source=90, n_target=70, n_features=width, random_state=0)
    counts = np.random.default_rng(0).integers(4, size=90)
    weighted = clone(model).fit(X, y, X_target=X_target, sample_weight=counts)
    repeated = clone(model).fit(X.repeat(counts, 0), y.repeat(counts), X_target=X_target)
    assert_allclose(output(weighted, X_target), output(repeated, X_target), atol=1e-5)


def test_light_rows_are_outvoted(estimator):
    X, y, X_target, truth = make_shift(n_classes=2, n_source=100, strength=0, random_state=0)
    X, y, weight = np.tile(X, (3, 1)), np.r_[y, 1 - y, 1 - y], np.repeat([1, 0.01, 0.01], 100)
    assert (
        estimator.fit(X, y, X_target=X_target, sample_weight=weight).score(X_target, truth) > 0.85
    )


@pytest.mark.slow
def test_a_costly_class_is_flagged_more(estimator):
    (X, y), (X_target, _) = overlapping(400, 0.14, 0), overlapping(300, 0.14, 1)
    plain, balanced, costly = (
        clone(estimator)
        .set_params(class_weight=costs)
        .fit(X, y, X_target=X_target)
        .predict(X_target)
        .mean()
        for costs in (None, "balanced", {1: 30})
    )
    assert plain + 0.05 < balanced < costly


@pytest.mark.parametrize("shares", [None, [0.7, 0.3]])
@pytest.mark.parametrize("where", ["outside", "inside"])
def test_a_correction_of_shares_keeps_the_costs(where, shares):
    (X, y), (X_target, _) = overlapping(20_000, 0.5, 0), overlapping(20_000, 0.3, 1)
    costs = {"outside": None, "inside": None, where: {1: 4}}
    model = skda.LabelShiftClassifier(
        LogisticRegression(class_weight=costs["inside"]),
        target_shares=shares,
        class_weight=costs["outside"],
    ).fit(X, y, X_target=X_target)
    bayes = 0.7 * X_target.sum(axis=1) - 2 * 0.7**2 + np.log(0.3 / 0.7 * 4) > 0
    assert np.mean(model.predict(X_target) == bayes) > 0.95
    assert model.target_shares_[1] == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize(
    "params, weight, message",
    [
        ({}, [1, 2], "sample_weight.*2 weights for the 40 rows"),
        ({}, -np.ones(40), "sample_weight.*negative"),
        ({}, np.full(40, np.nan), "sample_weight.*NaN"),
        ({"class_weight": {"1": 2}}, None, r"class_weight names \['1'\]"),
        ({"class_weight": {1: -2}}, None, r"class_weight\[1\] must be"),
    ],
)
def test_bad_weights(estimator, params, weight, message):
    X, y = overlapping(40, 0.5, 0)
    with pytest.raises(ValueError, match=message):
        estimator.set_params(**params).fit(X, y, X_target=X, sample_weight=weight)
