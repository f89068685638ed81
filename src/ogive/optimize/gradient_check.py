"""Checking a hand-written gradient against finite differences."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ogive.optimize.differences import FIRST_STEP, TARGETS, central_difference, search_step
from ogive.optimize.function import CostFunction, FunctionPoint, evaluate, with_args
from ogive.optimize.point import Vector

# Multiples of the step that the curvature suggests. The slope is read where it changes least.
STEP_MULTIPLES = 10.0 ** np.arange(3, -6, -1)


@dataclass(frozen=True, repr=False)
class GradientCheck:
    """The verdict of `check_gradient`. It is true if the gradient is right.

    Attributes
    ----------
    wrong : ndarray of int
        The entries that disagree, as positions in the flattened gradient.
    given : ndarray
        The function's own gradient, flattened.
    numerical : ndarray
        The gradient from central differences, flattened.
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


def check_gradient(
    fun: CostFunction, x: ArrayLike, rtol: float = 1e-5, *, args: object = ()
) -> GradientCheck:
    """Name the entries of a hand-written gradient that are wrong.

    Parameters
    ----------
    fun : callable
        Takes x and returns (value, gradient).
    x : array-like
        Where to check. Zero hides mistakes in a penalty, so prefer somewhere else.
    rtol : float
        The relative disagreement to allow, beyond the error of the differences themselves.
    args : tuple, optional
        More arguments for `fun`, after x. As in SciPy, anything but a tuple is one argument.

    Returns
    -------
    GradientCheck
        True if every entry agrees. Print it to see those that do not.

    Raises
    ------
    InputError
        If `x`, or the cost or gradient there, is not finite, or `fun` returns the wrong shapes.

    Examples
    --------
    >>> check_gradient(lambda x: (x @ x, 2 * x), [1.0, 2.0])
    The gradient agrees with finite differences.
    """
    fun = with_args(fun, args)
    point = FunctionPoint.start(fun, x)

    def cost(place: Vector) -> float:
        return evaluate(fun, place.reshape(point.run.shape))[0]

    with np.errstate(all="ignore"):
        numerical, errors = np.transpose([_slope(cost, point, i) for i in range(point.x.size)])
    agrees = np.abs(point.gradient - numerical) <= rtol * np.abs(numerical) + 10 * errors
    return GradientCheck(np.flatnonzero(~agrees), point.gradient, numerical)


def _slope(
    cost: Callable[[Vector], float], point: FunctionPoint, entry: int
) -> tuple[float, float]:
    """Return one entry of the gradient by central differences, and a measure of its error."""
    axis = 1.0 * (np.arange(point.x.size) == entry)
    measure = partial(central_difference, cost, point.x, point.value, axis)
    guess = FIRST_STEP * (abs(point.x[entry]) or 1.0)
    middle = search_step(measure, guess, TARGETS[0] * (abs(point.value) or 1.0)).step
    # Each step is rounded to one that x can take exactly.
    steps = (point.x[entry] + middle * STEP_MULTIPLES) - point.x[entry]
    slopes = np.array([measure(step).first for step in steps]) / steps
    rounding = 4e-16 * abs(point.value) / steps[1:]
    errors = np.abs(np.diff(slopes)) + rounding
    best = np.where(np.isnan(errors), np.inf, errors).argmin()
    return slopes[1 + best], errors[best]
