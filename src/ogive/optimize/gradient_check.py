"""Gradients by finite differences, to stand in for a hand-written one or to check it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ogive.optimize.function import DIFFERENCE_STEP, CostFunction, FunctionPoint, evaluate
from ogive.optimize.point import Vector


@dataclass(frozen=True, repr=False)
class GradientCheck:
    """The verdict of `check_gradient`. It is true if the gradient is right.

    Attributes
    ----------
    wrong : ndarray of int
        The entries that disagree, as positions in the flattened gradient.
    given, numerical : ndarray
        The function's own gradient, and the one from differences.
    """

    wrong: NDArray[np.intp]
    given: Vector
    numerical: Vector

    def __bool__(self) -> bool:
        return not self.wrong.size

    def __repr__(self) -> str:
        if self:
            return "The gradient agrees with finite differences."
        lines = [f"{self.wrong.size} of {self.given.size} entries of the gradient are wrong:"]
        lines += [
            f"  [{i}] is {self.given[i]:.8g}, but should be {self.numerical[i]:.8g}"
            for i in self.wrong[:20]
        ]
        return "\n".join(lines)


def check_gradient(fun: CostFunction, x: ArrayLike, rtol: float = 1e-5) -> GradientCheck:
    """Name the entries of a hand-written gradient that are wrong.

    Parameters
    ----------
    fun : callable
        Takes x and returns (value, gradient).
    x : array-like
        Where to check. Zero hides mistakes in a penalty, so prefer somewhere else.
    rtol : float
        The relative disagreement to allow, beyond the error of the differences themselves.

    Returns
    -------
    GradientCheck
        True if all is well. Print it to see which entries are not.
    """
    point = FunctionPoint.start(fun, x)
    place = point.x.reshape(point.run.shape)
    # No one step suits every scale, so each entry takes the step at which its estimate settles.
    steps = 10.0 ** -np.arange(2, 14)
    with np.errstate(all="ignore"):
        ladder = np.array(
            [numerical_gradient(lambda v: evaluate(fun, v)[0], place, s).ravel() for s in steps]
        )
    rounding = 4e-16 * abs(point.value) / np.outer(steps[1:], np.maximum(np.abs(point.x), 1))
    errors = np.nan_to_num(np.abs(np.diff(ladder, axis=0)) + rounding, nan=np.inf)
    best = errors.argmin(axis=0), np.arange(point.x.size)
    numerical = ladder[1:][best]
    agrees = np.abs(point.gradient - numerical) <= rtol * np.abs(numerical) + 10 * errors[best]
    return GradientCheck(np.flatnonzero(~agrees), point.gradient, numerical)


def numerical_gradient(
    value: Callable[[Vector], float], x: Vector, step: float = DIFFERENCE_STEP
) -> Vector:
    """Return the gradient of `value` at x by central differences."""
    gradient, steps = np.empty(x.shape), step * np.maximum(np.abs(x), 1)
    for index in np.ndindex(x.shape):
        ahead, behind = x.copy(), x.copy()
        ahead[index] += steps[index]
        behind[index] -= steps[index]
        gradient[index] = (value(ahead) - value(behind)) / (ahead[index] - behind[index])
    return gradient
