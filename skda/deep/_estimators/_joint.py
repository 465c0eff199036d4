"""The deep methods that match features and predictions jointly: JAN and DeepJDOT."""

from ..._core.params import NON_NEGATIVE
from ..objectives import Objective
from ..objectives._joint import DeepJDOTObjective, JANObjective
from ._adapting import BaseAdaptingClassifier
from ._penalized import BasePenalized
from ._prefixed import with_parameters


@with_parameters
class JANClassifier(BaseAdaptingClassifier, BasePenalized):
    """Joint Adaptation Network: match the joint distribution of the features and the predictions.

    It adds ``skda.deep.losses.jmmd_loss`` to the cross-entropy.

    Parameters
    ----------
    lam, adapt_layers
        As in ``DANClassifier``. The class probabilities are always the last of the layers.
    {target_shares}
    {parameters}

    Attributes
    ----------
    {attributes}
    {adaptation}
    history_ : skorch.history.History
        One dict a round, with the means of ``train_loss``, ``cross_entropy`` and ``jmmd``.

    See Also
    --------
    skda.DSANClassifier : Matches the features within each class.
    skda.SourceOnlyClassifier : The same network with no adaptation.

    References
    ----------
    Long, Zhu, Wang, Jordan. Deep transfer learning with joint adaptation networks. 2017.

    Examples
    --------
    >>> from skda import JANClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.5, random_state=0)
    >>> JANClassifier(max_steps=100, random_state=0).fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.85
    True
    """

    def _objective(self) -> Objective:
        return JANObjective(self.lam, self._layers)


@with_parameters
class DeepJDOTClassifier(BaseAdaptingClassifier, BasePenalized):
    """DeepJDOT: match each batch's source and target rows by optimal transport.

    It adds ``skda.deep.losses.jdot_loss`` to the cross-entropy, so each target row is drawn towards
    the features and the label of its match. Needs the ``transport`` extra.

    Parameters
    ----------
    lam : float, default=0.3
        The full weight of the transport's cost, which is phased in as in ``DANClassifier``.
    alpha : float, default=3.0
        The weight in that cost of the features' squared distance over its mean, beside the
        cross-entropy.
    adapt_layers : str or list of str, default=None
        As in ``DSANClassifier``. Each layer has a plan of its own.
    {target_shares}
    {parameters}

    Attributes
    ----------
    {attributes}
    {adaptation}
    history_ : skorch.history.History
        One dict a round, with the means of ``train_loss``, ``cross_entropy`` and ``transport``.

    See Also
    --------
    skda.JDOTClassifier : The same on fixed features.
    skda.SourceOnlyClassifier : The same network with no adaptation.

    References
    ----------
    Damodaran, Kellenberger, Flamary, Tuia, Courty. DeepJDOT: deep joint distribution optimal
    transport for unsupervised domain adaptation. 2018.

    Examples
    --------
    >>> from skda import DeepJDOTClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.5, random_state=0)
    >>> model = DeepJDOTClassifier(max_steps=100, random_state=0)
    >>> model.fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.85
    True
    """

    lam: float = 0.3
    alpha: float = 3.0

    _rules = {"alpha": NON_NEGATIVE}

    def _objective(self) -> Objective:
        return DeepJDOTObjective(self.lam, self.alpha, self._layers)
