"""The Deep Subdomain Adaptation Network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from .._core.params import AUTO, NON_NEGATIVE
from ._adapting import BaseAdaptingClassifier
from ._objective import Batch, Objective, Outputs, Problem
from ._penalized import BasePenalized, PenalizedObjective
from ._settings import PRESET, Settings, is_published
from .losses import _class_weights, _gaussian_form


class DSANObjective(PenalizedObjective):
    """Cross-entropy plus the LMMD of each adapted layer."""

    term = "lmmd"

    votes: Tensor

    def __init__(self, lam: float, layers: Sequence[str] = (), as_published: bool = False) -> None:
        super().__init__(lam, layers)
        self.as_published = as_published

    def setup(self, problem: Problem) -> None:
        self.n_labeled = problem.n_labeled
        self.dropout = max(problem.input_dropout, problem.hidden_dropout)
        n_rows = problem.n_unlabeled if self.dropout else 0
        self.register_buffer("votes", torch.zeros(n_rows, problem.n_outputs))

    def _target_probabilities(self, logits: Tensor, batch: Batch) -> Tensor:
        probabilities = logits[batch.n_labeled :].softmax(1)
        if self.dropout:
            # One pass under dropout is a noisy, flat guess at a row's class. Average it
            # with the row's earlier ones and sharpen it, the more so the more was dropped.
            rows = batch.rows[batch.n_labeled :] - self.n_labeled
            self.votes[rows] *= self.dropout
            votes = self.votes.index_add_(0, rows, probabilities)[rows]
            probabilities = F.normalize(votes ** (1 + 2.5 * self.dropout), p=1)
        known = batch.y[batch.n_source : batch.n_labeled, None]
        classes = torch.arange(logits.shape[1], device=logits.device)
        return torch.cat([(known == classes).float(), probabilities])

    def distance(self, out: Outputs, batch: Batch) -> tuple[Tensor, Tensor]:
        probabilities = self._target_probabilities(out.scores.detach(), batch)
        V = _class_weights(batch.y[: batch.n_source], probabilities)
        each = [_gaussian_form(Z, V, not self.as_published) for Z in out.layers]
        lmmd = sum(each[1:], each[0])
        if self.as_published:
            return lmmd, lmmd
        # While the guesses are flat, LMMD draws every class to the whole target, and a network
        # that has learned nothing yet never recovers. So it counts as far as they beat chance.
        n_classes = probabilities.shape[1]
        confidence = (n_classes * probabilities.amax(1).mean() - 1) / (n_classes - 1)
        return confidence * lmmd, lmmd


@dataclass(kw_only=True, eq=False, repr=False)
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
