"""Noticing that one of scikit-learn's own searches is about to rank candidates on source rows."""

import inspect
from typing import Any

from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from .estimators import steps_of
from .validation import warn


def _ranks_on_source(search: Any) -> bool:
    """A splitter that is not plain folds may hold out labelled target rows."""
    in_folds = search.cv is None or isinstance(search.cv, int) or hasattr(search.cv, "n_splits")
    return in_folds and isinstance(search.scoring, str | None)


def warn_of_source_ranking(estimator: Any) -> None:
    """Call it when an estimator is cloned. A search clones the user's own object just once."""
    frame = inspect.currentframe()
    while frame := frame.f_back if frame else None:
        search = frame.f_locals.get("self") if frame.f_code.co_name == "fit" else None
        if isinstance(search, GridSearchCV | RandomizedSearchCV):
            adapting = [s for s in steps_of(search.estimator) if getattr(s, "_adapts", False)]
            is_stock = not hasattr(search, "metric")
            if is_stock and adapting and adapting[-1] is estimator and _ranks_on_source(search):
                warn(
                    f"{type(search).__name__} ranks the candidates on held-out source rows, which "
                    f"says little of the target. Use skda.model_selection.Target"
                    f"{'Grid' if isinstance(search, GridSearchCV) else 'Randomized'}SearchCV."
                )
            return
