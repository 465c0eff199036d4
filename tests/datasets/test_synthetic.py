import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

from skda.datasets import make_shift


@pytest.mark.parametrize("kind", ["mean", "scale", "moons"])
def test_strength_sets_how_much_a_source_model_loses(kind):
    def accuracy(strength):
        Xs, ys, Xt, yt = make_shift(kind, strength=strength, random_state=0)
        return SVC().fit(Xs, ys).score(Xt, yt)

    assert accuracy(0) > 0.95 and accuracy(1.5) < 0.85


def test_shares():
    yt = make_shift("shares", n_classes=2, n_target=6000, random_state=0)[3]
    assert_allclose(np.bincount(yt) / 6000, [1 / 6, 5 / 6], atol=0.02)


def test_bad_arguments():
    with pytest.raises(ValueError, match="kind must be"):
        make_shift("spin")
    with pytest.raises(ValueError, match="n_classes must be 2"):
        make_shift("moons", n_classes=3)
