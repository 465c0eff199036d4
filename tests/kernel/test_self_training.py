import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.linear_model import Ridge, RidgeCV

from skda import SelfTrainingRidgeClassifier
from skda.datasets import make_shift
from skda.kernel._self_training import _ALPHAS, best_alpha

Xs, ys, Xt, yt = make_shift(strength=0.8, random_state=0)


def test_without_rounds_it_is_ridge_regression():
    model = SelfTrainingRidgeClassifier(2, kernel="linear", max_rounds=0, standardize=False)
    expected = softmax(8 * Ridge(2).fit(Xs, np.eye(3)[ys]).predict(Xt), axis=1)
    assert_allclose(model.fit(Xs, ys, X_target=Xt).predict_proba(Xt), expected)


@pytest.mark.parametrize("scale", [0.01, 0.03, 0.1])
def test_the_penalty_is_that_of_scikit_learns_leave_one_out(scale):
    expected = RidgeCV(_ALPHAS).fit(scale * Xs, np.eye(3)[ys]).alpha_
    assert best_alpha(scale * Xs, ys, np.ones(len(ys))) == expected


def test_self_training_gains_on_clusters_that_moved():
    plain, adapted = (
        SelfTrainingRidgeClassifier(max_rounds=n, random_state=0).fit(Xs, ys, Xt).score(Xt, yt)
        for n in (0, 4)
    )
    assert adapted > plain + 0.03
