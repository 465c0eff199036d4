"""Margin disparity discrepancy."""

from ..._core.params import NON_NEGATIVE, POSITIVE
from ..objectives import Objective
from ..objectives._mdd import MDDObjective
from ._adapting import BaseAdaptingClassifier
from ._prefixed import with_parameters


@with_parameters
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
