"""Minimum class confusion."""

from dataclasses import dataclass

from torch import Tensor

from .._core.params import NON_NEGATIVE, POSITIVE
from ._adapting import BaseAdaptingClassifier
from ._objective import Batch, Objective, Outputs


class MCCObjective(Objective):
    def __init__(self, lam: float, temperature: float) -> None:
        super().__init__()
        self.lam, self.temperature = lam, temperature

    def forward(self, out: Outputs, batch: Batch) -> dict[str, Tensor]:
        log_p = (batch.split(out.scores)[1] / self.temperature).log_softmax(1)
        p = log_p.exp()
        certainty = 1 + (p * log_p).sum(1, keepdim=True).detach().exp()
        # The diagonal and the row sums of the confusion matrix p' diag(certainty) p.
        kept = (certainty * p * p).sum(0) / (certainty * p).sum(0).clamp_min(1e-12)
        cross_entropy, confusion = self.supervised_loss(out, batch), 1 - kept.mean()
        loss = cross_entropy + self.lam * min(1.0, 5 * batch.progress) * confusion
        return {"loss": loss, "cross_entropy": cross_entropy, "confusion": confusion}


@dataclass(kw_only=True, eq=False, repr=False)
class MCCClassifier(BaseAdaptingClassifier):
    """Minimum class confusion: no target row should hesitate between two classes.

    It does not compare the domains, and its loss assumes that every class occurs in the target.

    Parameters
    ----------
    lam : float, default=1.0
        The weight of the confusion, which is phased in over the first fifth of the steps.
    temperature : float, default=2.5
        The logits are divided by it, so that confusion shows in confident predictions too.
    {target_shares}
    {parameters}

    Attributes
    ----------
    {attributes}
    {adaptation}
    history_ : skorch.history.History
        One dict a round, with the means of ``train_loss``, ``cross_entropy`` and ``confusion``.

    See Also
    --------
    skda.DTNClassifier : Matches means, and trains on pseudo-labels.
    skda.SourceOnlyClassifier : The same network with no adaptation.

    References
    ----------
    Jin, Wang, Long, Wang. Minimum class confusion for versatile domain adaptation. 2020.

    Examples
    --------
    >>> from skda import MCCClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.5, random_state=0)
    >>> MCCClassifier(max_steps=100, random_state=0).fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.8
    True
    """

    lam: float = 1.0
    temperature: float = 2.5

    _rules = {"lam": NON_NEGATIVE, "temperature": POSITIVE}

    def _objective(self) -> Objective:
        return MCCObjective(self.lam, self.temperature)
