"""Finding out which of the target arguments an arbitrary estimator takes."""

from typing import Any

from sklearn.utils.metadata_routing import get_routing_for_object

from ._typing import Data

TARGET_ARGUMENTS = ("X_target", "X_target_labeled", "y_target_labeled")


def target_arguments(estimator: Any) -> set[str]:
    """The target arguments that ``fit`` takes, itself or for an estimator nested in it."""
    try:
        routing = get_routing_for_object(estimator)
    except NotImplementedError:  # AdaBoost routes nothing, and says so this way.
        return set()
    return set(routing.consumes("fit", TARGET_ARGUMENTS))


def fit_with_target(estimator: Any, X: Data, y: Data, X_target: Data) -> Any:
    """Fit any classifier, handing it the target if it takes one."""
    params = {"X_target": X_target} if "X_target" in target_arguments(estimator) else {}
    return estimator.fit(X, y, **params)
