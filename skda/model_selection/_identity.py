"""What tells one estimator from another, for the key of a cache."""

from typing import Any

from sklearn.frozen import FrozenEstimator

from .._core.validation import from_tensor


def identity(value: Any) -> Any:
    """Return a value that tells an estimator from others.

    A pickle would not do, since that of a torch module differs each time.
    """
    if isinstance(value, list | tuple):
        return [identity(item) for item in value]
    if isinstance(value, type):
        return value
    if hasattr(value, "state_dict"):
        settings = [{k: v for k, v in vars(m).items() if k[0] != "_"} for m in value.modules()]
        weights = {name: from_tensor(tensor) for name, tensor in value.state_dict().items()}
        return repr(value), identity([list(setting.items()) for setting in settings]), weights
    if isinstance(value, FrozenEstimator):
        return value  # It is never refitted, so its fitted state is what counts.
    if hasattr(value, "get_params"):
        return type(value), identity(sorted(value.get_params(deep=False).items()))
    return from_tensor(value)
