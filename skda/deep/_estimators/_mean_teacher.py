"""Self-ensembling with a mean teacher."""

from ..._core.params import FRACTION, NON_NEGATIVE
from ..objectives import MeanTeacherObjective, Objective
from ._adapting import BaseAdaptingClassifier
from ._prefixed import with_parameters


@with_parameters
class MeanTeacherClassifier(BaseAdaptingClassifier):
    """Self-ensembling: agree on the target with a teacher, the running average of the weights.

    The network and the teacher see each target row with different noise. Where the teacher is
    confident, the squared gap between their probabilities is added to the cross-entropy. So the
    method is as good as its noise is like the shift. The fitted model is the network itself.

    Parameters
    ----------
    lam : float, default=3.0
        The full weight of the gap, which is summed over the classes. It is phased in as in
        ``DANClassifier``.
    decay : float, default=0.95
        The part of its weights that the teacher keeps in each step.
    threshold : float, default=0.9
        The probability from which the teacher counts as confident.
    balance : float, default=1.0
        The weight, beside that gap, of the one between the domains' mean probabilities.
    {target_shares}
    {parameters}

    Attributes
    ----------
    {attributes}
    {adaptation}
    history_ : skorch.history.History
        One dict a round, with the means of ``train_loss``, ``cross_entropy``, ``consistency`` and
        ``confident``, the part of the rows of which the teacher is sure.

    See Also
    --------
    skda.DTNClassifier : Matches means, and trains on pseudo-labels.
    skda.SourceOnlyClassifier : The same network with no adaptation.

    References
    ----------
    French, Mackiewicz, Fisher. Self-ensembling for visual domain adaptation. 2018.

    Examples
    --------
    >>> from skda import MeanTeacherClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.5, random_state=0)
    >>> model = MeanTeacherClassifier(max_steps=100, random_state=0)
    >>> model.fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.8
    True
    """

    lam: float = 3.0
    decay: float = 0.95
    threshold: float = 0.9
    balance: float = 1.0

    _rules = {
        "lam": NON_NEGATIVE,
        "decay": FRACTION,
        "threshold": FRACTION,
        "balance": NON_NEGATIVE,
    }

    def _objective(self) -> Objective:
        return MeanTeacherObjective(self.lam, self.decay, self.threshold, self.balance)
