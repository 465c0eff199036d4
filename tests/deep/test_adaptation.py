"""With default settings, the methods beat their own baselines."""

import numpy as np
import pytest

from skda import (
    ARRLSClassifier,
    CDANClassifier,
    DANClassifier,
    DANNClassifier,
    DeepCORALClassifier,
    DSANClassifier,
    DTNClassifier,
    RLSClassifier,
    SourceOnlyClassifier,
)
from skda.datasets import load_shifted_digits, make_shift
from skda.metrics import mmd

TASKS = {
    "digits": lambda seed: load_shifted_digits(return_X_y=True),
    "moons": lambda seed: make_shift("moons", random_state=seed),
    "means": lambda seed: make_shift("mean", random_state=seed),
}


def mean_accuracy(model, task):
    scores = []
    for seed in range(1 if task == "digits" else 3):
        Xs, ys, Xt, yt = TASKS[task](seed)
        scores.append(model.set_params(random_state=seed).fit(Xs, ys, X_target=Xt).score(Xt, yt))
    return np.mean(scores)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["digits", "moons"])
def test_defaults_adapt(task):
    baseline = mean_accuracy(SourceOnlyClassifier(), task)
    assert mean_accuracy(DTNClassifier(), task) > baseline + 0.03
    assert mean_accuracy(DSANClassifier(), task) > baseline + 0.03
    assert mean_accuracy(ARRLSClassifier(), task) > mean_accuracy(RLSClassifier(), task) + 0.03


@pytest.mark.slow
@pytest.mark.parametrize(
    "model, switched_off",
    [(DTNClassifier(), DTNClassifier(lam=0, mu=0)), (DSANClassifier(), DSANClassifier(lam=0))],
    ids=["DTN", "DSAN"],
)
def test_the_terms_matter_on_a_shift_of_the_means(model, switched_off):
    assert mean_accuracy(model, "means") > mean_accuracy(switched_off, "means") + 0.03


@pytest.mark.slow
@pytest.mark.parametrize("weight, term", [("lam", "marginal"), ("mu", "conditional")])
def test_each_dtn_weight_shrinks_its_own_term(weight, term):
    Xs, ys, Xt, _ = TASKS["means"](0)
    off = DTNClassifier(lam=0, mu=0, random_state=0).fit(Xs, ys, X_target=Xt)
    on = DTNClassifier(**{"lam": 0, "mu": 0, weight: 100}, random_state=0).fit(Xs, ys, X_target=Xt)
    assert on.history_[-1, term] < off.history_[-1, term] / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", [DANClassifier, DeepCORALClassifier, DANNClassifier, CDANClassifier]
)
def test_each_baseline_brings_the_domains_together(method):
    Xs, ys, Xt, _ = make_shift("scale" if method is DeepCORALClassifier else "mean", random_state=0)

    def gap(lam):
        model = method(lam=lam, max_steps=200, hidden_layer_sizes=32, lr=0.01, random_state=0)
        source, target = model.fit_transform(Xs, ys, X_target=Xt), model.transform(Xt)
        if method is DeepCORALClassifier:
            return np.sum((np.cov(source.T) - np.cov(target.T)) ** 2)
        return mmd(source, target)

    # CDAN matches the product of features and predictions, and only just halves the features' gap.
    assert gap(lam=1) < (0.6 if method is CDANClassifier else 0.5) * gap(lam=0)
