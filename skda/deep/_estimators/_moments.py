"""The deep baselines that match statistics of the features: DAN and Deep CORAL."""

from ..objectives import Objective
from ..objectives._moments import CORALObjective, DANObjective
from ._adapting import BaseAdaptingClassifier
from ._penalized import BasePenalized
from ._prefixed import with_parameters
from ._regressor import BaseDeepRegressor


@with_parameters
class DANClassifier(BaseAdaptingClassifier, BasePenalized):
    """Deep Adaptation Network: match the domains' features by a multi-kernel MMD.

    It adds ``skda.deep.losses.mmd_loss`` to the cross-entropy.

    Parameters
    ----------
    lam, adapt_layers
        As in ``DSANClassifier``, for the MMD, and without the factor for confidence.
    {target_shares}
    {parameters}

    Attributes
    ----------
    {attributes}
    {adaptation}
    history_ : skorch.history.History
        One dict a round, with the means of ``train_loss``, ``cross_entropy`` and ``mmd``.

    See Also
    --------
    skda.DSANClassifier : Matches the features within each class.
    skda.SourceOnlyClassifier : The same network with no adaptation.

    References
    ----------
    Long, Cao, Wang, Jordan. Learning transferable features with deep adaptation networks. 2015.

    Examples
    --------
    >>> from skda import DANClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(random_state=0)
    >>> DANClassifier(random_state=0).fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.85
    True
    """

    def _objective(self) -> Objective:
        return DANObjective(self.lam, self._layers)


@with_parameters
class DeepCORALClassifier(BaseAdaptingClassifier, BasePenalized):
    """Deep CORAL: match the covariances of the domains' features.

    The penalty is ``skda.deep.losses.coral_loss`` relative to the size of the two covariances,
    ``|Cs - Ct|^2 / (|Cs|^2 + |Ct|^2)``. The plain loss varies over orders of magnitude with the
    network, so that no one ``lam`` would suit it.

    Parameters
    ----------
    lam, adapt_layers
        As in ``DANClassifier``.
    {target_shares}
    {parameters}

    Attributes
    ----------
    {attributes}
    {adaptation}
    history_ : skorch.history.History
        One dict a round, with the means of ``train_loss``, ``cross_entropy`` and ``coral``, the
        plain loss.

    See Also
    --------
    skda.CORAL : Matches the domains' covariances.
    skda.SourceOnlyClassifier : The same network with no adaptation.

    References
    ----------
    Sun, Saenko. Deep CORAL: correlation alignment for deep domain adaptation. 2016.

    Examples
    --------
    >>> from skda import DeepCORALClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.5, random_state=0)
    >>> model = DeepCORALClassifier(max_steps=100, random_state=0)
    >>> model.fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.8
    True
    """

    def _objective(self) -> Objective:
        return CORALObjective(self.lam, self._layers)


@with_parameters
class DeepCORALRegressor(BaseDeepRegressor, BasePenalized):
    """``DeepCORALClassifier``'s method, for one number or several.

    It matches the covariances of the features and leaves their means alone.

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
    >>> from skda import DeepCORALRegressor
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(task="regression", strength=0.2, random_state=0)
    >>> model = DeepCORALRegressor(max_steps=100, random_state=0)
    >>> model.fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.6
    True
    """

    lam: float = 0.1

    def _objective(self) -> Objective:
        return CORALObjective(self.lam, self._layers)
