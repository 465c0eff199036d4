"""The deep baselines that fool a domain classifier: DANN and CDAN."""

from ..objectives import Objective
from ..objectives._adversarial import CDANObjective, DANNObjective
from ._adapting import BaseAdaptingClassifier
from ._penalized import BasePenalized
from ._prefixed import with_parameters
from ._regressor import BaseDeepRegressor


@with_parameters
class DANNClassifier(BaseAdaptingClassifier, BasePenalized):
    """Domain-adversarial network: features from which no classifier can tell the domain.

    A discriminator with 128 hidden units sits behind a gradient reversal. It is dropped after
    the fit.

    Parameters
    ----------
    lam, adapt_layers
        As in ``DANClassifier``. One discriminator sees all adapted layers side by side.
    {target_shares}
    {parameters}

    Attributes
    ----------
    {attributes}
    {adaptation}
    history_ : skorch.history.History
        One dict a round, with the means of ``train_loss``, ``cross_entropy`` and
        ``domain_loss``, which is 0.69 when the discriminator can only guess.

    See Also
    --------
    skda.CDANClassifier : Conditions the adversary on the predictions.
    skda.SourceOnlyClassifier : The same network with no adaptation.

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

    def _objective(self) -> Objective:
        return DANNObjective(self.lam, self._layers)


@with_parameters
class CDANClassifier(BaseAdaptingClassifier, BasePenalized):
    """Conditional domain-adversarial network: DANN whose discriminator also sees the class.

    The discriminator's input is the outer product of features and class probabilities, or a
    random sketch of it beyond 4,096 entries.

    Parameters
    ----------
    lam, adapt_layers
        As in ``DANNClassifier``.
    {target_shares}
    {parameters}

    Attributes
    ----------
    {attributes}
    {adaptation}
    history_ : skorch.history.History
        As in ``DANNClassifier``.

    See Also
    --------
    skda.DANNClassifier : Trains against a domain classifier.
    skda.SourceOnlyClassifier : The same network with no adaptation.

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

    def _objective(self) -> Objective:
        return CDANObjective(self.lam, self._layers)


@with_parameters
class DANNRegressor(BaseDeepRegressor, BasePenalized):
    """``DANNClassifier``'s method, for one number or several.

    Features that hide the domain also hide a real change of the mean, so it suits a drifting
    instrument and not another population.

    Parameters
    ----------
    lam : float, default=0.1
        The full weight of the penalty, beside the squared error of standardised values.
    adapt_layers : str or list of str, default=None
        As in ``DSANClassifier``.
    {regressor_parameters}

    Attributes
    ----------
    {regressor_attributes}

    See Also
    --------
    skda.SourceOnlyRegressor : The same network with no adaptation.
    skda.AutoAdaptRegressor : An ensemble for numbers that needs no tuning.

    Examples
    --------
    >>> from skda import DANNRegressor
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(task="regression", strength=0.2, random_state=0)
    >>> DANNRegressor(max_steps=100, random_state=0).fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.6
    True
    """

    lam: float = 0.1

    def _objective(self) -> Objective:
        return DANNObjective(self.lam, self._layers)
