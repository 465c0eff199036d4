"""Margin disparity discrepancy."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .._core.params import NON_NEGATIVE, POSITIVE
from ._adapting import BaseAdaptingClassifier
from ._modules import initialize
from ._objective import Batch, Objective, Outputs, Problem
from .losses import reverse_gradient

_RIVAL_UNITS = 128


class MDDObjective(Objective):
    def __init__(self, lam: float, margin: float) -> None:
        super().__init__()
        self.lam, self.margin = lam, margin

    def setup(self, problem: Problem) -> None:
        self.rival = nn.Sequential(
            nn.Linear(problem.n_features, _RIVAL_UNITS),
            nn.ReLU(),
            nn.Linear(_RIVAL_UNITS, problem.n_outputs),
        )
        initialize(self.rival.float(), problem.generator)

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        # The rival learns at the full rate; only the gradient that reaches the features is weighed.
        weight = self.lam * math.tanh(5 * batch.progress)
        features = torch.lerp(out.features.detach(), reverse_gradient(out.features), weight)
        log_p = self.rival(features).float().log_softmax(1)
        guess = out.scores.argmax(1, keepdim=True)
        agrees = batch.split(log_p.gather(1, guess))[0]
        differs = batch.split(log_p.scatter(1, guess, -torch.inf).logsumexp(1))[1]
        cross_entropy = self.supervised_loss(out, batch)
        disparity = -self.margin * agrees.mean() - differs.mean()
        return {
            "loss": cross_entropy + disparity,
            "cross_entropy": cross_entropy,
            "disparity": disparity,
        }


@dataclass(kw_only=True, eq=False, repr=False)
class MDDClassifier(BaseAdaptingClassifier):
    """Margin disparity discrepancy: no rival may agree on the source and differ on the target.

    A second classifier with 128 hidden units tries just that, behind a gradient reversal. It is
    dropped after the fit.

    Parameters
    ----------
    lam : float, default=0.1
        The full weight of the reversed gradient, phased in as in ``DSANClassifier``.
    margin : float, default=4.0
        How much more agreeing on the source counts than differing on the target.
    {target_shares}
    {parameters}

    Attributes
    ----------
    {attributes}
    {adaptation}
    history_ : skorch.history.History
        One dict a round, with the means of ``train_loss``, ``cross_entropy`` and ``disparity``.

    See Also
    --------
    skda.DANNClassifier : Trains against a domain classifier.
    skda.SourceOnlyClassifier : The same network with no adaptation.

    References
    ----------
    Zhang, Liu, Long, Jordan. Bridging theory and algorithm for domain adaptation. 2019.

    Examples
    --------
    >>> from skda import MDDClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.5, random_state=0)
    >>> MDDClassifier(max_steps=100, random_state=0).fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.8
    True
    """

    lam: float = 0.1
    margin: float = 4.0

    _rules = {"lam": NON_NEGATIVE, "margin": POSITIVE}

    def _objective(self) -> Objective:
        return MDDObjective(self.lam, self.margin)
