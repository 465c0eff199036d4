import numpy as np
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.linear_model import Ridge

from skda import SelfTrainingRidgeClassifier
from skda.datasets import make_shift

Xs, ys, Xt, yt = make_shift(strength=0.8, random_state=0)


def test_without_rounds_it_is_ridge_regression():
    model = SelfTrainingRidgeClassifier(2, kernel="linear", max_rounds=0, standardize=False)
    expected = softmax(8 * Ridge(2).fit(Xs, np.eye(3)[ys]).predict(Xt), axis=1)
    assert_allclose(model.fit(Xs, ys, X_target=Xt).predict_proba(Xt), expected)


def test_self_training_gains_on_clusters_that_moved():
    plain, adapted = (
        SelfTrainingRidgeClassifier(max_rounds=n, random_state=0).fit(Xs, ys, Xt).score(Xt, yt)
        for n in (0, 4)
    )
    assert adapted > plain + 0.03
