"""Metrics and decisions, against scikit-learn and against trying every threshold."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics

from skda._core.metric import METRICS, Decision, best_decision, expected_score, measure
from skda._stats.cross_validation import folds, near_duplicates

SEEDS = st.integers(0, 10**6)


def draw(seed, n_classes, n=60):
    rng = np.random.default_rng(seed)
    P = softmax((1.5 * rng.standard_normal((n, n_classes))).round() - np.arange(n_classes), axis=1)
    return P, np.r_[np.arange(n_classes), rng.integers(n_classes, size=n - n_classes)], rng


@pytest.mark.parametrize("metric", METRICS)
@given(SEEDS)
def test_each_metric_is_scikit_learns_also_with_ties_and_weights(metric, seed):
    many = metric in ("accuracy", "balanced_accuracy", "f1_macro", "neg_log_loss")
    P, y, rng = draw(seed, 4 if many else 2)
    weight, predicted = rng.uniform(0.1, 2, len(y)), P.argmax(axis=1)
    if metric == "neg_log_loss":
        expected = -metrics.log_loss(y, P, sample_weight=weight)
    elif metric == "f1_macro":
        expected = metrics.f1_score(y, predicted, average="macro", sample_weight=weight)
    else:
        given = P[:, 1] if metric in ("roc_auc", "average_precision") else predicted
        expected = getattr(metrics, f"{metric}_score")(y, given, sample_weight=weight)
    found = measure(metric, np.arange(P.shape[1]), y, predicted, P, weight)
    assert found == pytest.approx(expected)


def test_a_label_that_the_model_lacks_is_an_error():
    y, predicted = np.array(["a", "z", "b", "b"]), np.array(["a", "a", "b", "a"])
    assert measure("balanced_accuracy", np.array(["a", "b"]), y, predicted) == 0.5


@pytest.mark.parametrize("metric", ["balanced_accuracy", "f1", "f1_macro"])
@given(SEEDS)
def test_no_threshold_beats_the_decision(metric, seed):
    risk = np.random.default_rng(seed).beta(0.5, 4, 200)
    P = np.c_[1 - risk, risk]
    best = max(expected_score(metric, P / 200, 1 * (risk >= t)) for t in risk)
    decided = best_decision(metric, P, P.mean(axis=0))(P)
    assert expected_score(metric, P / 200, decided) > best - 0.005


def test_recall_flags_more_than_f1_and_precision_less_but_neither_all_or_none():
    risk = np.random.default_rng(0).beta(0.5, 3, 500)
    P = np.c_[1 - risk, risk]
    flagged = [best_decision(m, P, P.mean(axis=0))(P).mean() for m in ("precision", "f1", "recall")]
    assert 0.05 < flagged[0] < flagged[1] < flagged[2] < 0.7
    assert best_decision("roc_auc", P, P.mean(axis=0)) == Decision()


@given(SEEDS, st.integers(2, 8))
def test_the_rows_of_one_person_share_a_fold(seed, repeats):
    rng = np.random.default_rng(seed)
    person = rng.permutation(np.repeat(np.arange(40), repeats))
    X = rng.standard_normal((40, 50))[person] + 0.1 * rng.standard_normal((len(person), 50))
    tested = []
    for train, test in folds(person % 2, 3, rng, near_duplicates(X)):
        assert not set(person[train]) & set(person[test])
        tested += test.tolist()
    assert sorted(tested) == list(range(len(X)))


def test_ordinary_rows_have_no_duplicates():
    assert near_duplicates(np.random.default_rng(0).standard_normal((300, 12))).max() > 290


def test_a_small_cluster_far_out_is_no_group_of_duplicates():
    X = np.random.default_rng(0).standard_normal((1000, 5))
    X[:20, 0] += 1000
    assert len(set(near_duplicates(X)[:20])) > 10
