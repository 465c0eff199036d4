"""Methods written on the public fields of ``Objective`` alone."""

import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.nn import functional as F

from skda import (
    DANClassifier,
    DeepAdaptClassifier,
    MCCClassifier,
    MDDClassifier,
    SourceOnlyClassifier,
)
from skda.datasets import make_shift
from skda.deep import Batch, Objective, Outputs
from skda.deep.losses import mmd_loss, reverse_gradient
from skda.deep.objectives._mcc import MCCObjective
from tests.support import TINY

Xs, ys, Xt, yt = make_shift(random_state=0)


AS_PUBLISHED = {"random_state": 0, "target_shares": "source"}


def fit(objective, **params):
    return DeepAdaptClassifier(objective, **AS_PUBLISHED | params).fit(Xs, ys, X_target=Xt)


class MarginDisparity(Objective):
    """Zhang, Liu, Long and Jordan (2019)."""

    def setup(self, problem):
        hidden = nn.Linear(problem.n_features, 128)
        self.rival = nn.Sequential(hidden, nn.ReLU(), nn.Linear(128, problem.n_outputs))

    def forward(self, out, batch):
        features = out.features.detach().lerp(reverse_gradient(out.features), batch.progress)
        log_p = self.rival(features).log_softmax(1)
        source, target = batch.split(log_p.gather(1, out.scores.argmax(1, keepdim=True)))
        disparity = -4 * source.mean() - (1 - target.exp()).clamp_min(1e-6).log().mean()
        loss = self.supervised_loss(out, batch) + disparity
        return {"loss": loss, "disparity": disparity}


class SquaredError(Objective):
    def forward(self, out, batch):
        goal = F.one_hot(batch.y, out.scores.shape[1])
        errors = (out.scores[: batch.n_labeled] - goal).square().sum(1)
        return (batch.cost * errors).mean() + mmd_loss(*batch.split(out.features))


@pytest.mark.parametrize("objective", [MarginDisparity(), SquaredError()], ids=repr)
def test_new_methods_adapt(objective):
    baseline = SourceOnlyClassifier(random_state=0).fit(Xs, ys, X_target=Xt)
    assert fit(objective).score(Xt, yt) > baseline.score(Xt, yt) + 0.03
    assert not list(objective.parameters())


def test_a_built_in_method_needs_nothing_more():
    class DAN(Objective):
        layers = ["hidden1"]

        def forward(self, out, batch):
            weight = 2 / (1 + torch.e ** (-10 * batch.progress)) - 1
            mmd = mmd_loss(*batch.split(out.layers[0]))
            return {"loss": self.supervised_loss(out, batch) + weight * mmd, "mmd": mmd}

    ours, theirs = fit(DAN(), **TINY), DANClassifier(**AS_PUBLISHED | TINY).fit(Xs, ys, X_target=Xt)
    assert_allclose(ours.predict_proba(Xt), theirs.predict_proba(Xt), atol=1e-4)
    assert ours.history_[-1, "mmd"] == pytest.approx(theirs.history_[-1, "mmd"], rel=1e-3)


@pytest.mark.parametrize("result", [lambda s: s, lambda s: {"total": s.sum()}, lambda s: 1.0])
def test_a_result_that_is_no_loss_is_named(result):
    class Wrong(Objective):
        def forward(self, out, batch):
            return result(out.scores)

    with pytest.raises(ValueError, match="objective must return a scalar tensor"):
        fit(Wrong(), **TINY)


def test_class_confusion_equals_the_papers_matrix():
    scores = 4 * torch.randn(12, 3, generator=torch.Generator().manual_seed(0))
    batch = Batch(scores, torch.zeros(4, dtype=int), torch.ones(4), torch.arange(12), 4, 4, 1.0)
    p = (scores[4:] / 2.5).softmax(1)
    weights = 1 + torch.exp(-torch.special.entr(p).sum(1))
    confusion = p.T @ torch.diag(8 * weights / weights.sum()) @ p
    confusion /= confusion.sum(1, keepdim=True)
    found = MCCObjective(1.0, 2.5)(Outputs(scores, [scores], scores), batch)["confusion"]
    assert float(found) == pytest.approx(float(confusion.sum() - confusion.trace()) / 3, abs=1e-6)


@pytest.mark.parametrize("method", [MCCClassifier, MDDClassifier])
def test_mcc_and_mdd_adapt(method):
    baseline = SourceOnlyClassifier(random_state=0).fit(Xs, ys, X_target=Xt)
    assert (
        method(**AS_PUBLISHED).fit(Xs, ys, X_target=Xt).score(Xt, yt)
        > baseline.score(Xt, yt) + 0.03
    )
