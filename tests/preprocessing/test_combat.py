import numpy as np
import pandas as pd
import pytest
import sklearn.pipeline
from numpy.testing import assert_allclose
from packaging.version import Version
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import skda


def batches(seed=0, n=60, width=25):
    """The first column is an age, which differs between the batches and moves the others."""
    rng = np.random.default_rng(seed)
    slopes, offsets, gains = (
        rng.normal(size=width),
        rng.normal(1, 1, width),
        rng.uniform(1, 2, width),
    )
    ages = rng.normal([[40], [50]], 5, (2, n))[..., None]
    noise = rng.normal(size=(2, n, width))
    source, target = 0.1 * ages * slopes + [noise[0], offsets + gains * noise[1]]
    return np.c_[ages[0], source], np.c_[ages[1], target]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("empirical_bayes", [True, False])
def test_it_agrees_with_neurocombat(empirical_bayes, monkeypatch):
    peer = pytest.importorskip("neuroCombat")
    # Its code for a reference batch uses a name that NumPy no longer has.
    monkeypatch.setattr(np, "int", int, raising=False)
    X, X_target = batches()
    rows = np.r_[X, X_target]
    design = pd.DataFrame({"batch": np.repeat([0, 1], 60), "age": rows[:, 0]})
    expected = peer.neuroCombat(
        rows[:, 1:].T, design, "batch", continuous_cols=["age"], eb=empirical_bayes, ref_batch=0
    )["data"].T
    step = skda.ComBat([0], empirical_bayes=empirical_bayes, clip=False)
    assert_allclose(step.fit_transform(X, X_target=X_target), X)
    assert_allclose(step.transform(X_target), np.c_[X_target[:, 0], expected[60:]], atol=2e-3)


def test_covariates_are_found_by_name():
    frames = [pd.DataFrame(rows).add_prefix("c") for rows in batches()]
    found, expected = (
        skda.ComBat([key]).fit(frames[0], X_target=frames[1]).transform(frames[1])
        for key in ("c0", 0)
    )
    assert_allclose(found, expected)
    with pytest.raises(ValueError, match="covariates has 'age'"):
        skda.ComBat(["age"]).fit(frames[0], X_target=frames[1])


def test_controls_keep_an_illness_that_most_of_the_new_site_has():
    rng = np.random.default_rng(0)
    effect, drift = rng.normal(0, 0.8, 30), rng.normal(0, 1.5, 30)
    y, truth = np.arange(400) % 2, 1 * (np.arange(400) >= 60)
    X, X_target = (np.outer(c, effect) + rng.normal(size=(400, 30)) for c in (y, truth))
    X_target += drift
    model = skda.make_pipeline(skda.ComBat(), LogisticRegression())
    blind = model.fit(X, y, X_target=X_target).score(X_target[30:], truth[30:])
    controls = {"X_target_labeled": X_target[:30], "y_target_labeled": truth[:30]}
    guided = model.fit(X, y, X_target=X_target, **controls).score(X_target[30:], truth[30:])
    # Blind centring puts the boundary inside the ill majority, which leaves 70% right.
    assert guided > 0.85 and blind < 0.71


def test_the_sources_batches_are_brought_together():
    X, X_target = (rows[:, 1:] for rows in batches())
    site = np.arange(60) % 2
    step = skda.ComBat(empirical_bayes=False)
    found = step.fit_transform(X + 5 * site[:, None], X_target=X_target, source_domain=site)
    assert_allclose(found[::2].mean(axis=0), found[1::2].mean(axis=0))
    assert_allclose(step.transform(X_target).mean(axis=0), found.mean(axis=0))


def test_with_no_batch_effect_the_rows_hardly_move():
    X, X_target = np.random.default_rng(0).normal(size=(2, 200, 50))
    assert np.std(skda.ComBat().fit(X, X_target=X_target).transform(X_target) - X_target) < 0.1


@pytest.mark.parametrize("factors", [(1, 100), (1e-4, 1)], ids=["other units", "silent source"])
def test_one_odd_column_does_not_flatten_the_others(factors):
    X, X_target = np.random.default_rng(0).normal(size=(2, 200, 20))
    X[:, 0] *= factors[0]
    X_target[:, 0] *= factors[1]
    corrected = skda.ComBat().fit(X, X_target=X_target).transform(X_target)
    assert_allclose(corrected.std(axis=0), X.std(axis=0), rtol=0.2)


def test_a_covariate_that_is_confounded_with_the_batch_is_refused():
    X, X_target = batches()
    X[:, 1], X_target[:, 1] = X[:, 0] + 0.1, X_target[:, 0] + 1.7
    with pytest.raises(ValueError, match=r"covariates=\[0, 1\] is confounded"):
        skda.ComBat([0, 1]).fit(X, X_target=X_target)
    X[:, 1], X_target[:, 1] = 2 * X[:, 0], 2 * X_target[:, 0]
    twice = skda.ComBat([0, 1]).fit(X, X_target=X_target).transform(X_target)
    once = skda.ComBat([0]).fit(X[:, np.r_[0, 2:26]], X_target=X_target[:, np.r_[0, 2:26]])
    assert_allclose(twice[:, 2:], once.transform(X_target[:, np.r_[0, 2:26]])[:, 1:])


def four_sites(n=480):
    rng = np.random.default_rng(0)
    site, y = np.arange(n) % 4, rng.integers(2, size=n)
    X = (
        rng.normal(size=(n, 30))
        + rng.normal(0, 1.5, (4, 30))[site]
        + np.outer(y, np.arange(30) < 10)
    )
    return X, y, np.array(list("abcd"))[site]


@pytest.mark.filterwarnings("ignore::skda.NoTargetWarning")
def test_new_rows_of_known_sites_are_corrected_as_those_of_fit():
    X, _, site = four_sites()
    step = skda.ComBat()
    expected = step.fit_transform(X, source_domain=site)
    assert_allclose(step.transform(X[::-3], source_domain=site[::-3]), expected[::-3])
    with pytest.raises(ValueError, match="source_domain has 'e'"):
        step.transform(X[:1], source_domain=["e"])


@pytest.mark.filterwarnings("ignore::skda.NoTargetWarning")
@pytest.mark.parametrize("make_pipeline", [skda.make_pipeline, sklearn.pipeline.make_pipeline])
@pytest.mark.skipif(
    Version(sklearn.__version__) < Version("1.9"), reason="its scorer routes nothing"
)
def test_cross_validation_hands_the_sites_to_transform(make_pipeline):
    X, y, site = four_sites()
    model = make_pipeline(skda.ComBat(), LogisticRegression())
    with sklearn.config_context(enable_metadata_routing=True):
        score = cross_val_score(model, X, y, params={"source_domain": site}).mean()
    assert score > cross_val_score(LogisticRegression(), X, y).mean() - 0.02


@pytest.mark.filterwarnings("ignore::skda.NoTargetWarning")
def test_our_pipeline_takes_the_sites_with_routing_off():
    X, y, site = four_sites()
    model = skda.make_pipeline(skda.ComBat(), LogisticRegression()).fit(X, y, source_domain=site)
    expected = model[1].predict(model[0].transform(X, source_domain=site))
    assert (model.predict(X, source_domain=site) == expected).all()
    assert model.score(X, y, source_domain=site) == np.mean(expected == y)


def test_a_batch_of_three_rows_loses_its_offset_and_is_named():
    X, X_target = np.random.default_rng(0).normal(size=(2, 103, 30))
    site = np.repeat(["large", "small"], [100, 3])
    X[100:] += np.linspace(-8, 8, 30)
    with pytest.warns(UserWarning, match=r"under 5 rows of \['small'\]"):
        corrected = skda.ComBat().fit_transform(X, X_target=X_target, source_domain=site)
    assert np.abs(corrected[100:].mean(axis=0) - corrected[:100].mean(axis=0)).max() < 0.5
