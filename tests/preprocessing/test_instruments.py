import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer

import skda
from skda import PiecewiseDirectStandardization
from tests.support import spectra

X, y = spectra(n=80, width=120)[:2]


def second_instrument(X, width=120):
    """It has another gain and baseline, and its wavelengths are a little off."""
    band, rng = np.linspace(0, 1, width), np.random.default_rng(1)
    moved = np.array([np.interp(band + 0.01, np.linspace(0, 1, 120), row) for row in X])
    return (1 + 0.3 * band) * moved + np.sin(5 * band) + 0.002 * rng.normal(size=moved.shape)


def standards(X_target):
    return {"X_standards": X[:12], "X_target_standards": X_target[:12]}


def test_without_a_penalty_it_is_chemotools_with_all_components():
    peer = pytest.importorskip("chemotools.adaptation").PiecewiseDirectStandardization
    rng = np.random.default_rng(0)
    source, target, new = rng.normal(size=(3, 20, 12))
    # The peer's windows shrink at the ends, so it gets two columns and all of their components.
    ours = PiecewiseDirectStandardization(1, alpha=1e-12)
    pair = {"X_standards": source[:, :2], "X_target_standards": target[:, :2]}
    expected = peer(1, 2).fit(target[:, :2], X_source=source[:, :2]).transform(new[:, :2])
    assert_allclose(ours.fit(source[:, :2], **pair).transform(new[:, :2]), expected, atol=1e-8)
    # They regularise differently, and both remove 98% of the instruments' difference.
    X_target = second_instrument(X)
    theirs = peer(2, 2).fit(X_target[:12], X_source=X[:12]).transform(X_target)
    found = PiecewiseDirectStandardization().fit(X, **standards(X_target)).transform(X_target)
    assert max(np.std(found - X), np.std(theirs - X)) < 0.02 * np.std(X_target - X)


def test_each_column_is_a_regression_on_its_window():
    source, target, new = np.random.default_rng(0).normal(size=(3, 20, 12))
    step = PiecewiseDirectStandardization(2, alpha=1e-12)
    found = step.fit(source, X_standards=source, X_target_standards=target).transform(new)
    coef = np.linalg.lstsq(np.c_[target[:, 4:9], np.ones(20)], source[:, 6])[0]
    assert_allclose(found[:, 6], new[:, 4:9] @ coef[:5] + coef[5], atol=1e-8)


@pytest.mark.parametrize("width", [120, 75, 200])
def test_a_pipeline_transforms_the_standards_and_takes_another_width(width):
    X_target = second_instrument(X, width)
    steps = FunctionTransformer(np.negative), PiecewiseDirectStandardization(), PLSRegression(6)
    model = skda.make_pipeline(*steps[width != 120 :])
    model.fit(X, y, X_target=X_target, **standards(X_target))
    # The penalty, which real spectra need, leaves a bias on these noiseless ones: R2 is 0.945.
    assert model.score(X_target[12:], y[12:]) > 0.93
    assert skda.as_source(model).score(X, y) > 0.95


@pytest.mark.parametrize("search", [GridSearchCV, skda.model_selection.TargetGridSearchCV])
def test_a_search_does_not_slice_the_standards(search):
    X_target = second_instrument(X)
    model = skda.make_pipeline(PiecewiseDirectStandardization(), PLSRegression(6))
    grid = {"piecewisedirectstandardization__half_window": [1, 3]}
    found = search(model, grid).fit(X, y, X_target=X_target, **standards(X_target))
    # The penalty leaves the same bias as in the test above.
    assert found.score(X_target[12:], y[12:]) > 0.93


def test_two_instruments_that_agree_are_left_alone():
    noisy = X + 0.002 * np.random.default_rng(1).normal(size=X.shape)
    found = PiecewiseDirectStandardization().fit(X, **standards(noisy)).transform(noisy)
    assert np.std(found - X) < 0.0025


def test_frames_come_out_with_the_sources_columns():
    source = pd.DataFrame(X).add_prefix("a")
    target = pd.DataFrame(second_instrument(X, 75)).add_prefix("b")
    step = PiecewiseDirectStandardization().set_output(transform="pandas")
    step.fit(source, X_standards=source[:12], X_target_standards=target[:12])
    assert list(step.transform(target)) == list(source)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"X_standards": X[:5]}, "given together"),
        ({"X_standards": X[:5], "X_target_standards": X[:6]}, "5 and 6 rows"),
        ({"X_standards": X[:5, :9], "X_target_standards": X[:5]}, "X_standards has 9"),
    ],
)
def test_standards_that_do_not_match_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        PiecewiseDirectStandardization().fit(X, **given)


@pytest.mark.parametrize(
    "gain", [1e-3, 100, -1, np.geomspace(1, 50, 200)], ids=lambda g: str(np.max(g))
)
def test_the_gain_of_the_second_instrument_does_not_matter(gain):
    X = np.random.default_rng(0).normal(size=(50, 200)).cumsum(axis=1)
    step = skda.PiecewiseDirectStandardization()
    step.fit(X, X_standards=X[:10], X_target_standards=gain * X[:10] + 3)
    assert np.std(step.transform(gain * X + 3) - X) < (
        1e-9 if np.isscalar(gain) else 0.02 * X.std()
    )
