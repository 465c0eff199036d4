"""The deep baselines that fool a domain classifier: DANN and CDAN."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ._batches import Batch
from ._objective import Objective, Outputs, PenalizedObjective, Problem
from ._penalized import BasePenalizedClassifier

_DISCRIMINATOR_UNITS = 128
#: Beyond this, CDAN's outer product is replaced by a random sketch of it, as in its paper.
_MAX_OUTER_WIDTH = 4096
_SKETCH_WIDTH = 1024


def reverse_gradient(X: Tensor) -> Tensor:
    """``X`` going forward, with the sign of the gradient flipped going back."""
    return 2 * X.detach() - X


class DANNObjective(PenalizedObjective):
    """A discriminator learns to tell the domains apart; the features learn to stop it."""

    terms = ("cross_entropy", "domain_loss")

    def __init__(self, lam: float, layers: list[str], width: int) -> None:
        super().__init__(lam, layers)
        self.discriminator = nn.Sequential(
            nn.Linear(width, _DISCRIMINATOR_UNITS), nn.ReLU(), nn.Linear(_DISCRIMINATOR_UNITS, 1)
        )

    def evidence(self, features: Tensor, logits: Tensor) -> Tensor:
        return features

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        features = torch.cat([layer.flatten(1) for layer in out.layers], dim=1)
        guesses = self.discriminator(self.evidence(reverse_gradient(features), out.logits))[:, 0]
        is_target = torch.arange(len(guesses), device=guesses.device) >= batch.n_source
        loss = F.binary_cross_entropy_with_logits(guesses.float(), is_target.float())
        return loss, loss


class CDANObjective(DANNObjective):
    """DANN on the outer product of the features and the class probabilities."""

    feature_sketch: Tensor
    class_sketch: Tensor

    def __init__(self, lam: float, layers: list[str], width: int, problem: Problem) -> None:
        outer_width = width * problem.n_classes
        sketched = outer_width > _MAX_OUTER_WIDTH
        super().__init__(lam, layers, _SKETCH_WIDTH if sketched else outer_width)
        self.sketched = sketched
        for name, size in ("feature_sketch", width), ("class_sketch", problem.n_classes):
            sketch = torch.randn(size, _SKETCH_WIDTH * sketched, generator=problem.generator)
            self.register_buffer(name, sketch)

    def evidence(self, features: Tensor, logits: Tensor) -> Tensor:
        p = logits.detach().softmax(1)
        if self.sketched:
            return (features @ self.feature_sketch) * (p @ self.class_sketch) / _SKETCH_WIDTH**0.5
        return (p.to(features.dtype)[:, :, None] * features[:, None]).flatten(1)


class DANNClassifier(BasePenalizedClassifier):
    """Domain-adversarial network: features from which no classifier can tell the domain.

    A discriminator with 128 hidden units sits behind a gradient reversal. It is dropped after
    the fit.

    Parameters
    ----------
    lam, adapt_layers
        As in ``DANClassifier``. One discriminator sees all adapted layers side by side.
    {parameters}

    Attributes
    ----------
    {attributes}
    history_ : skorch.history.History
        One dict a round, with the means of ``train_loss``, ``cross_entropy`` and
        ``domain_loss``, which is 0.69 when the discriminator can only guess.

    References
    ----------
    Ganin, Lempitsky. Unsupervised domain adaptation by backpropagation. 2015.

    Examples
    --------
    >>> from skda import DANNClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.5, random_state=0)
    >>> DANNClassifier(max_steps=100, random_state=0).fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.8
    True
    """

    def _objective(self, problem: Problem) -> Objective:
        return DANNObjective(self.lam, self._layers, problem.width_of(self._layers))


class CDANClassifier(BasePenalizedClassifier):
    """Conditional domain-adversarial network: DANN whose discriminator also sees the class.

    The discriminator's input is the outer product of features and class probabilities, or a
    random sketch of it beyond 4,096 entries.

    Parameters
    ----------
    lam, adapt_layers
        As in ``DANNClassifier``.
    {parameters}

    Attributes
    ----------
    {attributes}
    history_ : skorch.history.History
        As in ``DANNClassifier``.

    References
    ----------
    Long, Cao, Wang, Jordan. Conditional adversarial domain adaptation. 2018.

    Examples
    --------
    >>> from skda import CDANClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.5, random_state=0)
    >>> CDANClassifier(max_steps=100, random_state=0).fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.8
    True
    """

    def _objective(self, problem: Problem) -> Objective:
        return CDANObjective(self.lam, self._layers, problem.width_of(self._layers), problem)
