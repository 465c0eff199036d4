"""The deep estimators for a user's own objective."""

import copy
from dataclasses import field
from typing import Any

import joblib
from torch import nn

from ..._core.params import NONE, Rule
from ..._core.task import predicts_numbers
from ...base import Domains
from ..objectives import Objective
from ._adapting import BaseAdaptingClassifier
from ._base import BaseDeep
from ._prefixed import with_parameters
from ._prepared import Prepared
from ._regressor import BaseDeepRegressor

_OBJECTIVE = Rule("an instance of skda.deep.Objective", lambda v: isinstance(v, Objective))


@with_parameters
class BaseCustom(BaseDeep):
    """Adds ``objective`` to the shared parameters."""

    objective: Objective | None = field(default=None, kw_only=False)

    _rules = {"objective": _OBJECTIVE | NONE}

    def _objective(self) -> Objective:
        if self.objective is None:
            return super()._objective()
        if self.objective.needs_classes and predicts_numbers(self):
            raise ValueError(f"objective={self.objective!r} needs classes; this is a regressor.")
        return copy.deepcopy(self.objective)

    def _fingerprint(self, data: Domains) -> str:
        objective = self._objective()
        settings = {k: v for k, v in vars(objective).items() if isinstance(v, str | int | float)}
        settings |= {k: repr(v) for k, v in objective.get_params().items() if "__" in k}
        layers = "None" if self.objective is None else nn.Module.__repr__(objective)
        return str(joblib.hash((super()._fingerprint(data), layers, settings)))

    def _finish(self, prepared: Prepared) -> None:
        super()._finish(prepared)
        # A later set_params changes the objective in place, and must not change the record.
        self._use(objective=copy.deepcopy(self.objective))


@with_parameters
class DeepAdaptClassifier(BaseAdaptingClassifier, BaseCustom):
    """The deep methods' network and training loop, on a loss of your own.

    Parameters
    ----------
    objective : skda.deep.Objective, default=None
        A copy is trained. With None, or with no ``X_target``, the loss is the cross-entropy.
    {target_shares}
    {parameters}

    Attributes
    ----------
    {attributes}
    {adaptation}
    history_ : skorch.history.History
        One dict a round, with the means of ``train_loss`` and of the objective's other terms.

    See Also
    --------
    skda.deep.Objective : The loss of a deep method.
    skda.SourceOnlyClassifier : The same network with no adaptation.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> from skda.deep import DeepAdaptClassifier, Objective
    >>> from skda.deep.losses import mmd_loss
    >>> class Matching(Objective):
    ...     def forward(self, out, batch):
    ...         return self.supervised_loss(out, batch) + mmd_loss(*batch.split(out.features))
    >>> Xs, ys, Xt, yt = make_shift(random_state=0)
    >>> model = DeepAdaptClassifier(Matching(), random_state=0).fit(Xs, ys, X_target=Xt)
    >>> model.score(Xt, yt) > 0.85
    True
    """

    def _automatic(self) -> dict[str, Any]:
        return super()._automatic() | {"fallback": False}


@with_parameters
class DeepAdaptRegressor(BaseDeepRegressor, BaseCustom):
    """The deep regressors' network and training loop, on a loss of your own.

    Parameters
    ----------
    objective : skda.deep.Objective, default=None
        A copy is trained. With None, or with no ``X_target``, the loss is the squared error.
    {regressor_parameters}

    Attributes
    ----------
    {regressor_attributes}

    See Also
    --------
    skda.deep.Objective : The loss of a deep method.
    skda.SourceOnlyRegressor : The same network with no adaptation.

    Examples
    --------
    >>> from skda.datasets import make_shift
    >>> from skda.deep import DeepAdaptRegressor, Objective
    >>> from skda.deep.losses import mmd_loss
    >>> class Matching(Objective):
    ...     def forward(self, out, batch):
    ...         return self.supervised_loss(out, batch) + mmd_loss(*batch.split(out.features))
    >>> Xs, ys, Xt, yt = make_shift(task="regression", random_state=0)
    >>> DeepAdaptRegressor(Matching(), max_steps=20).fit(Xs, ys, X_target=Xt).predict(Xt).shape
    (300,)
    """
