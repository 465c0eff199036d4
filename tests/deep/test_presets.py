"""``preset="paper"``, against the papers' formulas."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from skorch.callbacks import Callback

import skda
from skda.datasets import load_shifted_digits, make_shift
from skda.deep import Batch, Outputs, Problem
from skda.deep.objectives._dsan import DSANObjective
from skda.deep.objectives._dtn import DTNObjective

XS, YS, XT, _ = make_shift(n_source=100, n_target=100, random_state=0)


class Spy(Callback):
    def on_batch_begin(self, net, batch=None, **_):
        self.batch, self.settings, self.optimizer = batch, net.recipe.settings, net.optimizer_


@pytest.mark.parametrize(
    "kind, rows, width", [(skda.DTNClassifier, 200, 500), (skda.DSANClassifier, 64, 256)]
)
def test_it_has_the_published_settings_and_none_of_ours(kind, rows, width):
    model = kind(preset="paper", max_steps=10, callbacks=[spy := Spy()]).fit(XS, YS, X_target=XT)
    settings, group = spy.settings, spy.optimizer.param_groups[0]
    assert (len(spy.batch.X), model.transform(XT).shape[1], model.adaptation_) == (rows, width, 1)
    assert settings.input_dropout == settings.input_noise == settings.hidden_dropout == 0
    sgd = (0.02 if kind is skda.DTNClassifier else 0.01, 0.9, 5e-4)
    assert (group["initial_lr"], group["momentum"], group["weight_decay"]) == sgd
    assert np.allclose(spy.batch.X.cpu(), np.r_[XS, XT][spy.batch.rows.cpu()], atol=1e-6)


def test_dtn_trains_on_its_whole_loss_and_a_given_value_stands():
    with_terms, without = (
        skda.DTNClassifier(preset="paper", lam=v, mu=v, max_steps=100, random_state=0).fit(
            XS, YS, XT
        )
        for v in (10, 0)
    )
    assert [(row["step"], row["n_admitted"]) for row in with_terms.history_] == [
        (20, 0),
        (100, 100),
    ]
    assert with_terms.history_[-1]["marginal"] < 0.8 * without.history_[-1]["marginal"]
    assert with_terms.set_params(hidden_layer_sizes=7).fit(XS, YS, XT).transform(XT).shape[1] == 7


def test_dsans_loss_and_gradient_are_the_authors():
    generator = torch.Generator().manual_seed(0)
    Z, logits = (torch.randn(12, k, generator=generator).double() for k in (5, 2))
    y, objective = torch.arange(6) % 2, DSANObjective(0.5, as_published=True)
    objective.setup(Problem(5, [5], 2, 6, 6, 0.0, generator))
    batch = Batch(Z.requires_grad_(), y, torch.ones(6), torch.arange(12), 6, 6, 1.0)
    found = objective.distance(Outputs(Z, [Z], logits), batch)[0]

    squares = (Z[:, None] - Z).square().sum(2)
    K = sum((-squares / (squares.sum().item() / 132 * 2.0**k)).exp() for k in range(-2, 3))
    P = logits[6:].softmax(1)
    V = torch.cat([torch.eye(2)[y].double() / 3, -P / P.sum(0)])
    expected = (V.T @ K @ V).trace() / 2
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, Z)[0] for loss in (found, expected)))


@pytest.mark.slow
def test_on_images_dtns_first_round_is_enough_to_learn_the_source():
    X, y, X_target, _ = load_shifted_digits(as_images=True, return_X_y=True)

    class FirstRound(Callback):
        def on_epoch_end(self, net, **_):
            raise StopIteration(net.history[-1, "train_loss"])

    model = skda.DTNClassifier(preset="paper", batch_size=100, callbacks=[FirstRound()])
    with pytest.raises(StopIteration) as stopped:
        model.set_params(random_state=0).fit(X / X.max(), y, X_target=X_target / X.max())
    assert stopped.value.value < 1  # The mean over the round, which starts from log 10.


@pytest.mark.parametrize("weight", [3, 100])
def test_dtns_preset_takes_the_means_of_the_authors_code(weight):
    rng = np.random.default_rng(0)
    H, logits, y = rng.normal(size=(10, 7)), rng.normal(size=(10, 3)), rng.integers(3, size=10)
    objective = DTNObjective(weight, weight, 1, False, as_published=True)
    objective.setup(Problem(7, [7], 3, 6, 4, 0.0, torch.Generator()))
    objective.labels[6:] = torch.tensor(y[6:])
    batch = Batch(torch.tensor(H), torch.tensor(y[:6]), torch.ones(6), torch.arange(10), 6, 6, 0.5)
    loss = objective(Outputs(torch.tensor(H), [], torch.tensor(logits)), batch)["loss"]
    P = softmax(logits, axis=1)
    marginal, conditional = ((A[:6].mean(axis=0) - A[6:].mean(axis=0)) ** 2 for A in (H, P))
    expected = -np.log(P[range(10), y]).mean() + weight * (marginal.mean() + conditional.sum())
    assert loss.item() == pytest.approx(expected / max(1, weight / 10), rel=1e-5)


def test_dtns_preset_has_the_authors_200_outputs_of_the_convolutions():
    X = np.random.default_rng(0).random((20, 1, 16, 16))
    model = skda.DTNClassifier(preset="paper", max_steps=2, batch_size=8).fit(X, [0, 1] * 10, X)
    assert model.net_.module_.features.hidden1[0].in_features == 200
