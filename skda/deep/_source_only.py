"""The baseline of the deep methods."""

from ._base import BaseDeepClassifier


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

    Examples
    --------
    >>> from skda import SourceOnlyClassifier
    >>> from skda.datasets import load_shifted_digits
    >>> Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    >>> SourceOnlyClassifier(random_state=0).fit(Xs, ys, X_target=Xt).score(Xs, ys) > 0.95
    True
    """

    _adapts = False
