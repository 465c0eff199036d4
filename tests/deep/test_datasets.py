"""A user's torch Dataset as input."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.utils.data import TensorDataset

from skda import DTNClassifier
from tests.support import TINY, blobs

Xs, ys, Xt, yt = map(torch.tensor, blobs())


@pytest.mark.parametrize("shape", [(-1, 6), (-1, 1, 2, 3)])
def test_a_dataset_equals_its_array_and_target_labels_are_ignored(shape):
    source, target = Xs.reshape(shape), Xt.reshape(shape)
    expected = DTNClassifier(**TINY).fit(source, ys, X_target=target).predict_proba(target)
    target = TensorDataset(target, yt.flip(0))
    model = DTNClassifier(**TINY).fit(TensorDataset(source, ys), None, X_target=target)
    assert_array_equal(model.predict_proba(target), expected)


class Noisy(TensorDataset):
    def __getitem__(self, i):
        return self.tensors[0][i] + 0.1 * torch.randn(6)


def test_random_transforms_are_seeded():
    state = torch.get_rng_state()
    first, second = (DTNClassifier(**TINY).fit(Noisy(Xs), ys, Noisy(Xt)) for _ in range(2))
    assert torch.equal(torch.get_rng_state(), state)
    assert_array_equal(first.predict_proba(Xt), second.predict_proba(Xt))


@pytest.mark.parametrize(
    "y, target, message",
    [
        (None, Xt, "not .input, label. pairs"),
        (ys, TensorDataset(Xt[:0]), "X_target is an empty"),
        (ys, TensorDataset(Xt * np.nan), "X_target.*NaN"),
    ],
)
def test_bad_datasets(y, target, message):
    with pytest.raises(ValueError, match=message):
        DTNClassifier(**TINY).fit(TensorDataset(Xs), y, X_target=target)
