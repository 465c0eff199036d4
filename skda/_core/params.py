"""Rules for constructor arguments, checked at ``fit``."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted


@dataclass(frozen=True)
class Rule:
    """The values that an argument accepts, and how to say so. Combine rules with ``|``."""

    text: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.text} or {other.text}", lambda v: self.accepts(v) or other.accepts(v))

    def check(self, name: str, value: object) -> None:
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.text}; got {value!r}.")


def _number(value: Any, kind: type = Real) -> bool:
    return not isinstance(value, bool) and isinstance(value, kind) and math.isfinite(value)  # type: ignore[arg-type]


def integer(low: int) -> Rule:
    return Rule(f"an integer >= {low}", lambda v: _number(v, Integral) and v >= low)


def one_of(*options: str | None) -> Rule:
    return Rule(
        " or ".join(map(repr, options)), lambda v: isinstance(v, str | None) and v in options
    )


AUTO = one_of("auto")
NONE = one_of(None)
FLAG = Rule("True or False", lambda v: isinstance(v, bool | np.bool_))
NUMBER = Rule("a number", _number)
POSITIVE = Rule("a number > 0", lambda v: _number(v) and v > 0)
NON_NEGATIVE = Rule("a number >= 0", lambda v: _number(v) and v >= 0)
FRACTION = Rule("a number in [0, 1)", lambda v: _number(v) and 0 <= v < 1)
SEED = NONE | integer(0) | Rule("a RandomState", lambda v: isinstance(v, np.random.RandomState))
N_JOBS = Rule("an integer other than 0", lambda v: _number(v, Integral) and v != 0) | NONE
MODEL = Rule("a name or a path", lambda v: isinstance(v, str | os.PathLike))
TRANSFORMER = Rule("a transformer", lambda v: hasattr(v, "transform") and not isinstance(v, type))
PREDICTOR = Rule(
    "an instance of a classifier or regressor",
    lambda v: hasattr(v, "fit") and hasattr(v, "predict") and not isinstance(v, type),
)
#: For code that does not import torch.
DEVICE_NAME = Rule(
    '"auto", "cpu" or "cuda[:n]"', lambda v: bool(re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(v)))
)


def check_params(estimator: object) -> None:
    """Apply the ``_rules`` of the estimator's class and of all its bases."""
    rules: dict[str, Rule] = {}
    for cls in reversed(type(estimator).__mro__):
        declared: Mapping[str, Rule] = vars(cls).get("_rules", {})
        rules.update(declared)
    for name, rule in rules.items():
        rule.check(name, getattr(estimator, name))


def make_rng(random_state: Any) -> np.random.Generator:
    """Return a generator of our own, so that not even ``None`` advances NumPy's global state."""
    SEED.check("random_state", random_state)
    if random_state is None:
        return np.random.default_rng()
    return np.random.default_rng(check_random_state(random_state).randint(2**31))


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def resolved_params(estimator: Any, deep: bool = True) -> dict[str, Any]:
    """Return the estimator's parameters, with the value of each "auto" that does not depend on the
    data.
    """
    params = estimator.get_params(deep=deep)
    for prefix, owner in [("", estimator), *((f"{k}__", v) for k, v in params.items())]:
        automatic = owner._automatic() if hasattr(type(owner), "_automatic") else {}
        for name, value in automatic.items():
            if AUTO.accepts(params.get(prefix + name)):
                params[prefix + name] = value
    return params


class ParamsMixin:
    """Gives an estimator ``params_``. Its ``fit`` tells ``_use`` what each "auto" became."""

    get_params: Any
    _used_: Mapping[str, Any] = {}

    @property
    def params_(self) -> dict[str, Any]:
        """The parameters that the fit used, so that ``type(self)(**params_)`` repeats it.

        An "auto" stays only where no other value would give the same fit.
        """
        check_is_fitted(self)
        return {**self.get_params(deep=False), **self._used_}

    def _use(self, **values: Any) -> None:
        self._used_ = {**self._used_, **values}

    def _rng(self) -> np.random.Generator:
        """Return the generator of this fit, and note a seed that gives it again."""
        seed = self._used_.get("random_state", getattr(self, "random_state", None))
        if not isinstance(seed, Integral):
            self._use(random_state=(seed := draw_seed(make_rng(seed))))
        return make_rng(seed)
