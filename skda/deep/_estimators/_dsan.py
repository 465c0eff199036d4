"""The Deep Subdomain Adaptation Network."""

from dataclasses import replace
from typing import Any

from ..._core.params import AUTO, NON_NEGATIVE
from .._training._settings import Settings
from ..objectives import Objective
from ..objectives._dsan import DSANObjective
from ._adapting import BaseAdaptingClassifier
from ._penalized import BasePenalized
from ._prefixed import with_parameters
from ._settings import PRESET, is_published


@with_parameters
class DSANClassifier(BaseAdaptingClassifier, BasePenalized):
    """Deep Subdomain Adaptation Network: match the domains within each class.

    It adds ``skda.deep.losses.lmmd_loss`` to the cross-entropy. Target rows count towards each
    class by their predicted probability. Under dropout those probabilities are averaged over a
    row's recent steps and sharpened; with none they are the paper's.

    Parameters
    ----------
    lam : float or "auto", default="auto"
        The full weight of LMMD; "auto" is 1. At progress p the weight is
        ``lam (2 / (1 + exp(-10 p)) - 1)``, times the batch's mean target confidence, from 0 at
        chance to 1.
    preset : {"default", "paper"}, default="default"
        "paper" makes each "auto" the published setting: ``lam=0.5``, SGD on 32 + 32 rows, 256 ReLU
        units on vectors, and no dropout, noise or fallback. Only image arrays are scaled. They
        also get six times the default steps, and our warps, which the paper does not have.
        LMMD is not weighed by confidence, no gradient passes through its bandwidths, and
        ``target_shares=None`` means "source".
    adapt_layers : str or list of str, default=None
        Layers whose outputs are matched, as ``named_modules()`` of the extractor names them;
        "" and None are its output. The built-in ones are "conv1", "conv2", "hidden1", ...
    {target_shares}
    {parameters}

    Attributes
    ----------
    {attributes}
    {adaptation}
    history_ : skorch.history.History
        One dict a round, with the means of ``train_loss``, ``cross_entropy`` and ``lmmd``.

    See Also
    --------
    skda.DTNClassifier : Matches means, and trains on pseudo-labels.
    skda.SourceOnlyClassifier : The same network with no adaptation.

    References
    ----------
    Zhu, Zhuang, Wang, Ke, Chen, Bian, Xiong, He. Deep subdomain adaptation network for image
    classification. 2020.

    Examples
    --------
    >>> from skda import DSANClassifier
    >>> from skda.datasets import load_shifted_digits
    >>> Xs, ys, Xt, yt = load_shifted_digits(return_X_y=True)
    >>> DSANClassifier(random_state=0).fit(Xs, ys, X_target=Xt).score(Xt, yt) > 0.8
    True
    """

    lam: Any = "auto"
    preset: str = "default"

    _rules = {"lam": NON_NEGATIVE | AUTO, "preset": PRESET}

    def _objective(self) -> Objective:
        return DSANObjective(self._used_["lam"], self._layers, is_published(self))

    def _automatic(self) -> dict[str, Any]:
        return super()._automatic() | {"lam": 0.5 if is_published(self) else 1.0}

    def _published(self, plain: Settings, shape: tuple[int, ...]) -> Settings:
        """Return the settings of ``preset="paper"``.

        The authors' settings are for pretrained features. On raw pixels, LMMD collapses them.
        """
        is_image = len(shape) == 3
        plain = replace(plain, standardize=is_image, input_warp=0.25 * is_image)
        sizes = (500 if is_image else 256,)
        steps = plain.max_steps * (6 if is_image else 2 if shape else 1)
        return replace(
            plain, hidden_layer_sizes=sizes, activation="relu", batch_size=64, max_steps=steps
        )
