"""A user's own module and data, in the forms that skorch's users know."""

import pickle
import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.utils.data import StackDataset, TensorDataset
from transformers import BatchEncoding

import skda
from skda.model_selection import TargetGridSearchCV, compare, compare_domains
from tests.support import TINY, blobs

Xs, ys, Xt, yt = blobs()
Xs, Xt = Xs.astype("f"), Xt.astype("f")
QUICK = {name: value for name, value in TINY.items() if name != "hidden_layer_sizes"}


class Whole(nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.layer = nn.Linear(6, width)

    def forward(self, X):
        return self.layer(X).relu()


class Halves(Whole):
    def forward(self, left, right):
        return super().forward(torch.cat([left, right], 1))


class Words(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(8, 8)

    def forward(self, input_ids, attention_mask):
        mask = attention_mask[..., None]
        return (self.table(input_ids) * mask).sum(1) / mask.sum(1)


def halves(X):
    return {"right": X[:, 2:], "left": X[:, :2]}


def dsan(module, **params):
    return skda.DSANClassifier(module=module, **QUICK | params)


FORMS = {
    "arrays": halves,
    "tensors": lambda X: halves(torch.tensor(X)),
    "dataset": lambda X: StackDataset(**halves(torch.tensor(X))),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_dict_reaches_the_module_by_keywords(form):
    shared = {"fallback": False, "input_dropout": 0, "input_noise": 0, "standardize": False}
    expected = dsan(Whole, **shared).fit(Xs, ys, Xt).predict_proba(Xt)
    model = dsan(Halves, **shared).fit(FORMS[form](Xs), ys, FORMS[form](Xt))
    model = pickle.loads(pickle.dumps(model))
    for rows in FORMS.values():
        assert_allclose(model.predict_proba(rows(Xt)), expected, atol=1e-4)


def test_a_dict_may_carry_its_labels_and_go_through_a_search():
    source = StackDataset(**halves(torch.tensor(Xs)), labels=torch.tensor(ys))
    assert dsan(Halves).fit(source, None, halves(Xt)).score(halves(Xt), yt) > 0.9
    search = TargetGridSearchCV(dsan(Halves), {"module__width": [8, 16]})
    assert search.fit(halves(Xs), ys, halves(Xt)).score(halves(Xt), yt) > 0.9


def test_dicts_are_compared_beside_a_plain_model():
    models = {"DSAN": dsan(Halves)}
    table = compare(models, halves(Xs), ys, halves(Xt), y_target=yt)
    results = compare_domains(models, {"a": (halves(Xs), ys), "b": (halves(Xt), yt)}, seeds=1)
    assert list(table["target_accuracy"]) == [1, 1] and list(results["score"]) == [1] * 4


def test_an_input_of_several_parts_is_refused_with_the_cause():
    parts = TensorDataset(torch.tensor(Xs[:, :2]), torch.tensor(Xs[:, 2:]))
    with pytest.raises(ValueError, match="tuple of several"):
        dsan(Halves).fit(StackDataset(parts, ys), None, Xt)


def test_a_tokenizers_outputs_may_be_padded_to_different_lengths():
    def tokenized(y, length):
        mask = np.arange(length) < 2 + np.arange(len(y))[:, None] % 3
        ids = mask * (1 + y[:, None])
        return BatchEncoding({"input_ids": ids.tolist(), "attention_mask": (1 * mask).tolist()})

    model = dsan(Words).fit(tokenized(ys, 4), ys, tokenized(yt, 6))
    assert model.score(tokenized(yt, 6), yt) == 1
    assert_allclose(*(model.predict_proba(tokenized(yt, n)) for n in (4, 9)), atol=1e-6)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"left": Xt[:, :2]}, r"X_target.*entries \['left'\]"),
        ({"left": Xt[:, :2], "right": Xt[1:, 2:]}, "X_target.*an entry for each row"),
        ({"left": Xt[:, :2], "right": Xt[:, 3:]}, "X_target.*'right' has rows of shape"),
        ({"left": [[1], [1, 2]], "right": Xt[:2, 2:]}, "X_target.*padding=True"),
        (Xt, "X_target.*must be a dict"),
    ],
)
def test_a_wrong_dict_is_refused_with_the_cause(target, message):
    with pytest.raises(ValueError, match=message):
        dsan(Halves).fit(halves(Xs), ys, target)


@pytest.mark.parametrize("y", [None, ys], ids=["no y", "y"])
def test_items_of_three_parts_are_refused_with_the_cause(y):
    flags = torch.arange(len(ys)) % 2
    with pytest.raises(ValueError, match="3 parts"):
        dsan(Whole).fit(TensorDataset(torch.tensor(Xs), flags, torch.tensor(ys)), y, Xt)


def test_a_class_is_built_with_its_prefixed_arguments_and_the_seed():
    model = dsan(Whole, module__width=5)
    assert clone(model).fit(Xs, ys, Xt).transform(Xt).shape[1] == 5
    assert_array_equal(*(clone(model).fit(Xs, ys, Xt).predict_proba(Xt) for _ in range(2)))
    search = GridSearchCV(model, {"module__width": [1, 12]}, cv=2).fit(Xs, ys, X_target=Xt)
    assert search.best_estimator_.transform(Xt).shape[1] == 12
    assert "module__width=12" in repr(search.best_estimator_)


def test_the_optimizer_gets_its_prefixed_arguments():
    def norm(decay):
        model = dsan(Whole, optimizer=torch.optim.SGD).set_params(optimizer__weight_decay=decay)
        return model.fit(Xs, ys, Xt).net_.module_.head.weight.norm()

    assert norm(2.0) < 0.7 * norm(0.0)


def old_weight_norm(layer):
    with warnings.catch_warnings(action="ignore"):
        return nn.utils.weight_norm(layer)


LAYERS = {
    "hooked weight_norm": lambda: old_weight_norm(nn.Linear(6, 12)),
    "weight_norm": lambda: parametrizations.weight_norm(nn.Linear(6, 12)),
    "spectral_norm": lambda: parametrizations.spectral_norm(nn.Linear(6, 12)),
    "orthogonal": lambda: parametrizations.orthogonal(nn.Linear(6, 12)),
    "pruned": lambda: prune.l1_unstructured(nn.Linear(6, 12), "weight", 0.2),
    "lazy": lambda: nn.Sequential(nn.LazyLinear(12), nn.LazyBatchNorm1d()),
}


@pytest.mark.parametrize("kind", LAYERS)
def test_unusual_layers_fit_clone_and_pickle(kind):
    torch.manual_seed(0)
    model = dsan(nn.Sequential(LAYERS[kind](), nn.ReLU()))
    expected = clone(model).fit(Xs, ys, Xt).predict_proba(Xt)
    fitted = pickle.loads(pickle.dumps(model)).fit(Xs, ys, Xt)
    assert fitted.score(Xt, yt) > 0.9
    for other in pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(Xs, ys, Xt):
        assert_allclose(other.predict_proba(Xt), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("prepare", "is_frozen"),
    [
        (lambda module: module[1].requires_grad_(False), True),
        (lambda module: module[1].eval(), True),
        # Pretrained models are loaded in this mode, which is no wish to freeze them.
        (lambda module: module.eval(), False),
        (lambda module: module, False),
    ],
)
def test_only_frozen_batch_normalisation_keeps_its_statistics(prepare, is_frozen):
    module = nn.Sequential(nn.Linear(6, 12), nn.BatchNorm1d(12))
    prepare(module)
    fitted = dsan(module).fit(Xs, ys, Xt).net_.module_.features
    assert torch.equal(fitted[1].running_var, module[1].running_var) == is_frozen
