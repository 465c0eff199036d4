"""Minimum class confusion."""

from ..._core.params import NON_NEGATIVE, POSITIVE
from ..objectives import Objective
from ..objectives._mcc import MCCObjective
from ._adapting import BaseAdaptingClassifier
from ._prefixed import with_parameters


@with_parameters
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
