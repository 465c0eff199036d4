"""The Deep Transfer Network."""

from dataclasses import replace
from typing import Any

from ..._core.params import AUTO, NON_NEGATIVE, integer, one_of
from .._training._settings import Settings
from ..objectives import Objective
from ..objectives._dtn import DTNObjective
from ._adapting import BaseAdaptingClassifier
from ._prefixed import with_parameters
from ._settings import PRESET, is_published


@with_parameters
class DTNClassifier(BaseAdaptingClassifier):
    """Deep Transfer Network: match the domains' mean features and mean predictions.

    A fifth of the steps train on the source alone. The rest are divided into rounds that train
    on ``skda.deep.losses.dtn_loss`` and then relabel the target.

    Parameters
    ----------
    lam : float, default=10.0
        The weight of the gap between the domains' mean features.
    mu : float, default=10.0
        The weight of the gap between their mean class probabilities. Both weights are relative
        to a log-likelihood that is summed over the batch. With the paper's preset they are relative
        to its mean, and the first gap is a mean over the features; and weights over 10 shorten the
        steps in proportion.
    max_rounds : int or "auto", default="auto"
        The rounds of relabelling; "auto" is 20. The fit ends early once every target row is
        admitted and no pseudo-label changes.
    pseudo_labels : {"auto", "gradual", "all"}, default="auto"
        "gradual", which is "auto", admits the most confident r / T of each predicted class to the
        likelihood in round r of T. "all" admits every row at once.
    preset : {"default", "paper"}, default="default"
        "paper" follows the authors' code. It takes the mean likelihood and all pseudo-labels at
        once, with no dropout, noise, warps or fallback, and ``target_shares=None`` means "source".
        Images are scaled, and get tanh convolutions without padding, Glorot's weights, a last layer
        of zeros, and 3,000 steps of 300 rows by plain SGD at 0.1. Vectors get one round, and 0.8 of
        the default steps by SGD with momentum at 0.02.
    {target_shares}
    {parameters}

    Attributes
    ----------
    {attributes}
    {adaptation}
    history_ : skorch.history.History
        One dict a round, the source-only round first. It has the means of the unweighted terms
        ``likelihood``, ``marginal`` and ``conditional``; ``train_loss``, the objective for each
        source row of a batch; ``n_admitted``, the pseudo-labels trained on; and ``n_changed``,
        those that the round changed (in the first round, all).

    See Also
    --------
    skda.DSANClassifier : Matches the features within each class.
    skda.SourceOnlyClassifier : The same network with no adaptation.

    References
    ----------
    Zhang, Yu, Chang, Wang. Deep transfer network: unsupervised domain adaptation. 2015.

    Examples
    --------
    >>> from skda import DTNClassifier
    >>> from skda.datasets import load_shifted_digits
    >>> Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    >>> DTNClassifier(random_state=0).fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.85
    True
    """

    lam: float = 10.0
    mu: float = 10.0
    max_rounds: int | str = "auto"
    pseudo_labels: str = "auto"
    preset: str = "default"

    _rules = {
        "lam": NON_NEGATIVE,
        "mu": NON_NEGATIVE,
        "max_rounds": integer(1) | AUTO,
        "pseudo_labels": one_of("auto", "gradual", "all"),
        "preset": PRESET,
    }

    def _objective(self) -> Objective:
        rounds = self._used_["max_rounds"]
        gradual = self._used_["pseudo_labels"] == "gradual"
        return DTNObjective(self.lam, self.mu, rounds, gradual, is_published(self))

    def _automatic(self) -> dict[str, Any]:
        if not is_published(self):
            return super()._automatic() | {"pseudo_labels": "gradual", "max_rounds": 20}
        published: dict[str, Any] = {"pseudo_labels": "all"}
        if hasattr(self, "_row_shape_"):
            published["max_rounds"] = 1 if len(self._row_shape_) == 1 else 20
        return super()._automatic() | published

    def _published(self, plain: Settings, shape: tuple[int, ...]) -> Settings:
        """Return the settings of ``preset="paper"``.

        The paper gives no count of steps. Each round is to fit its labels before the next.
        """
        if len(shape) == 3:
            return replace(
                plain,
                optimizer="plain_sgd",
                standardize=True,
                batch_size=300,
                max_steps=3000,
                dtn_network=True,
            )
        # The authors' code is for images alone.
        return replace(plain, lr=0.02, max_steps=round(0.8 * plain.max_steps))
