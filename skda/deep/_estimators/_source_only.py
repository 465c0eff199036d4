"""The baselines of the deep methods."""

from ._classifier import BaseDeepClassifier
from ._regressor import BaseDeepRegressor


class SourceOnlyClassifier(BaseDeepClassifier):
    """The deep methods' network and training loop, with no adaptation.

    Given the same arguments as an adapting estimator, it has the same initial weights,
    standardisation and number of steps. Pass it ``X_target`` too: those last two depend on it.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    history_ : skorch.history.History
        One dict a round, with the mean ``train_loss`` and ``cross_entropy``.

    See Also
    --------
    skda.DTNClassifier : Matches means, and trains on pseudo-labels.
    skda.DSANClassifier : Matches the features within each class.

    Examples
    --------
    >>> from skda import SourceOnlyClassifier
    >>> from skda.datasets import load_shifted_digits
    >>> Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    >>> SourceOnlyClassifier(random_state=0).fit(Xs, ys, X_target=Xt).score(Xs, ys) > 0.95
    True
    """

    _adapts = False


class SourceOnlyRegressor(BaseDeepRegressor):
    """The deep regressors' network and training loop, with no adaptation.

    Parameters
    ----------
    {regressor_parameters}

    Attributes
    ----------
    {regressor_attributes}

    See Also
    --------
    skda.DANNRegressor : Trains against a domain classifier, for numbers.
    skda.DeepCORALRegressor : Matches the covariances of a network's features, for numbers.

    Examples
    --------
    >>> from skda import SourceOnlyRegressor
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, _ = make_shift(task="regression", random_state=0)
    >>> SourceOnlyRegressor(max_steps=100, random_state=0).fit(Xs, ys, Xt).score(Xs, ys) > 0.9
    True
    """

    _adapts = False
