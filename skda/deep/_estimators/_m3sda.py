"""Moment matching for several sources."""

from ..objectives import M3SDAObjective, Objective
from ._adapting import BaseAdaptingClassifier
from ._penalized import BasePenalized
from ._prefixed import with_parameters


@with_parameters
class M3SDAClassifier(BaseAdaptingClassifier, BasePenalized):
    """Moment matching for multi-source domain adaptation (M3SDA).

    It matches the features' first two moments between each source and the target, and between the
    sources. Name each row's source with ``fit(..., source_domain=)``. The sources share one last
    layer, where the paper has one for each, and the features are standardised for the distance.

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
        One dict a round, with the means of ``train_loss``, ``cross_entropy`` and ``moments``.

    See Also
    --------
    skda.DeepCORALClassifier : Matches the covariances of a network's features.
    skda.SourceOnlyClassifier : The same network with no adaptation.

    References
    ----------
    Peng, Bai, Xia, Huang, Saenko, Wang. Moment matching for multi-source domain adaptation. 2019.

    Examples
    --------
    >>> import numpy as np
    >>> from skda import M3SDAClassifier
    >>> from skda.datasets import make_shift
    >>> Xs, ys, Xt, yt = make_shift(strength=0.5, random_state=0)
    >>> sites = np.arange(len(ys)) % 2
    >>> model = M3SDAClassifier(max_steps=100, random_state=0)
    >>> model.fit(Xs, ys, X_target=Xt, source_domain=sites).score(Xt, yt) > 0.8
    True
    """

    def _objective(self) -> Objective:
        return M3SDAObjective(self.lam, self._layers)
