"""The language of formulas that are written once, and run both as array code and compiled.

A formula uses arithmetic, comparisons, `abs` and the functions below. As array code its values are
arrays with an entry for each row. Compiled, they are the few rows that fit in a vector register.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A number for each of some rows, and a stack of those that is indexed by output.
Values: TypeAlias = Any
Stack: TypeAlias = Any
Formula = TypeVar("Formula", bound=Callable[..., Any])

# In float32, `exp_minus` is floored at exp(−this), or its products would be subnormal and slow.
SINGLE_EXPONENT = 25


def formula(function: Formula) -> Formula:
    """Mark a function as one that rules may call.

    It must be in the same folder as the rule, or a change to it will not refresh Numba's cache.
    """
    function.is_formula = True  # type: ignore[attr-defined]
    return function


class Rule(NamedTuple):
    """What a pass does to each row, between finding its scores and multiplying by X again.

    Attributes
    ----------
    each_row : formula
        Takes (score, given, weight, kept, loss), of which all but the weight are stacks. `given` is
        the row's input, usually its target. It writes to `kept` what is wanted after the pass, such
        as curvatures, adds to `loss`, and last of all overwrites `score` with the residuals.
    kept, losses : int
        The lengths of the `kept` and `loss` stacks.
    """

    each_row: Callable[[Stack, Stack, Values, Stack, Stack], None]
    kept: int = 0
    losses: int = 0

    def on_arrays(self, score: Array, given: Array, weight: Array | None) -> tuple[Array, Array]:
        """Turn scores into residuals in place, and return the losses and what is kept."""
        rows = score.shape[1]
        kept, loss = (np.zeros_like(score, shape=(count, rows)) for count in self[1:])
        given = given if given.ndim == 2 else given.reshape(1, rows)
        self.each_row(score, given, 1.0 if weight is None else weight, kept, loss)
        return np.add.reduce(loss, axis=1).astype(np.float64, copy=False), kept


def exp_minus(x: Values) -> Values:
    """Return exp(−x), for x ≥ 0."""
    return np.exp(-(np.minimum(x, SINGLE_EXPONENT) if x.dtype == np.float32 else x))


def log1p(x: Values) -> Values:
    """Return log(1 + x), for x ≥ 0."""
    return np.log1p(x)


def maximum(left: Values, right: Values) -> Values:
    """Return the greater of two values."""
    return np.maximum(left, right)


def copysign(size: Values, sign: Values) -> Values:
    """Return one value with the sign of another."""
    return np.copysign(size, sign)


def where(condition: Values, then: Values, otherwise: Values) -> Values:
    """Choose between two values by a comparison."""
    return np.where(condition, then, otherwise)
