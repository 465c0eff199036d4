"""What a comparison records, and the statistics of its display."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import Normalizer

import skda
from skda.datasets import make_shift
from skda.inspection import ComparisonDisplay
from skda.inspection._ranks import alike_runs, holm
from skda.model_selection import compare, compare_domains
from tests.support import TINY, blobs

XS, YS, XT, YT = make_shift(n_source=120, n_target=120, random_state=0)
TASK = [((XS, YS), (XT, YT))]


def scaled(*steps):
    return skda.make_pipeline(Normalizer(), skda.DomainScaler(), *steps)


def test_each_fit_is_recorded_beside_its_own_twin():
    nearest = KNeighborsClassifier(1)
    models = {
        "dtn": scaled(skda.DTNClassifier(**TINY)),
        "arrls": scaled(skda.ARRLSClassifier(sigma=5)),
        "tca": scaled(skda.TCA(), nearest),
        "scaled": scaled(nearest),
    }
    twins = {
        "dtn": scaled(skda.SourceOnlyClassifier(**TINY)).fit(XS, YS, X_target=XT),
        "arrls": scaled(skda.RLSClassifier(sigma=5)).fit(XS, YS, X_target=XT),
        "tca": scaled(nearest).fit(XS, YS, X_target=XT),
    }
    results = compare_domains(models, TASK, return_estimator=True)
    rows, summary = results.set_index("estimator"), ComparisonDisplay(results).summary
    assert set(rows.error) == {""}
    for name, twin in twins.items():
        assert rows.twin_score[name] == twin.score(XT, YT)
        assert summary.gain[name] == pytest.approx(rows.score[name] - twin.score(XT, YT))
    assert summary.against["dtn"] == "Normalizer + DomainScaler + SourceOnlyClassifier"
    assert "DomainScaler without target" in rows.twin["scaled"]
    assert rows.model["no adaptation"].startswith("Normalizer + ")
    assert "Scaler" not in rows.model["no adaptation"]

    dtn, network = rows.loc["dtn"], rows.fitted["dtn"][-1]
    assert dtn.params_["dtnclassifier__max_rounds"] == 20
    assert (dtn.adaptation_, dtn.versions["sklearn"]) == (network.adaptation_, sklearn.__version__)
    assert_allclose(dtn.target_shares_, network.target_shares_)


def test_a_users_own_baseline_leaves_the_twins():
    models = {"no adaptation": LogisticRegression(), "arrls": skda.ARRLSClassifier()}
    results = compare_domains(models, TASK)
    assert list(results.twin_score.isna()) == [True, False] and "fitted" not in results
    assert ComparisonDisplay(results).summary.against["arrls"] == "RLSClassifier"


def test_a_target_of_one_class_can_be_predicted_as_one():
    X, y, Xt, yt = blobs(90, 150)
    models = {"right": LogisticRegression(), "centred": scaled(LogisticRegression())}
    table = compare(models, X, y, Xt[yt == 0], y_target=yt[yt == 0], cv=2)
    assert table.target_accuracy["right"] == 1 and table.index[-1] == "centred"


def frame(scores):
    rows = [
        (name, "source", f"target {task}", seed, score + noise * seed, 1.0)
        for name, (each, noise) in scores.items()
        for task, score in enumerate(each)
        for seed in (0, 1)
    ]
    return pd.DataFrame(rows, columns=["estimator", "source", "target", "seed", "score", "seconds"])


def test_ranks_intervals_and_tests():
    base, steps = np.linspace(0.5, 0.6, 8), np.arange(1, 9) / 100
    mixed = steps * [1, -1, -1, 1, 1, -1, -1, 1] / 10
    scores = {"no adaptation": (base, 0), "good": (base + steps, 0), "same": (base + mixed, 0)}
    display = ComparisonDisplay(frame(scores))
    assert display.ranks.to_dict() == {"good": 1, "no adaptation": 2.5, "same": 2.5}
    good = display.summary.loc["good"]
    # At Holm's level of 0.025, tables give the third of the 36 Walsh averages from each end.
    assert_allclose([good.low, good.high], [0.02, 0.07])
    # Eight wins of eight have an exact p-value of 2 / 256. There are two gains, and three pairs.
    assert good.p_value == pytest.approx(2 * 2 / 256)
    assert display.p_values.loc["good", "same"] == pytest.approx(3 * 2 / 256)
    assert display.p_values.loc["no adaptation", "same"] == 1
    bars = [line for line in display.plot_critical_difference().ax_.lines if line.get_lw() == 3]
    assert len(bars) == 1 and np.mean(bars[0].get_xdata()) == pytest.approx(2.5)


def test_holms_steps_and_the_runs_of_the_diagram():
    assert_allclose(
        holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005])), [0.03, 0.06, np.nan, 0.06, 0.02]
    )
    assert alike_runs(np.abs(np.subtract.outer([0, 1, 2, 9], [0, 1, 2, 9])) > 1) == [(0, 1), (1, 2)]


def test_a_model_whose_seeds_agree_has_no_deviation():
    display = ComparisonDisplay(frame({"no adaptation": ([0.5], 0), "seeded": ([0.6], 0.02)}))
    plain, seeded = display.to_markdown().splitlines()[2:]
    assert "±" not in plain and "± 1.4" in seeded
