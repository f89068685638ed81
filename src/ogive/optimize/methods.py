"""The solvers by name, and `minimize`, which runs them on any function."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import inf
from numbers import Integral, Real
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ogive.errors import InputError, check_choice
from ogive.optimize.conjugate_gradient import conjugate_gradient
from ogive.optimize.driver import Status, drive
from ogive.optimize.function import CostFunction, FunctionPoint, with_args
from ogive.optimize.gradient_descent import fixed_step_descent, gradient_descent
from ogive.optimize.newton import newton, newton_cg
from ogive.optimize.point import Solver, Vector
from ogive.optimize.quasi_newton import bfgs, lbfgs

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

METHODS: dict[str, Solver] = {
    "gd": gradient_descent,
    "cg": conjugate_gradient,
    "bfgs": bfgs,
    "lbfgs": lbfgs,
    "newton": newton,
    "newton-cg": newton_cg,
}


def check_limits(method: str, tol: float, max_iter: int | None, rate: float | None) -> None:
    """Refuse a tolerance, iteration limit or learning rate that makes no sense."""
    if not (isinstance(tol, float | Real) and tol >= 0):
        raise InputError(f"tol must be a number of zero or more, not {tol!r}.")
    if not (max_iter is None or (isinstance(max_iter, Integral) and max_iter >= 0)):
        raise InputError(f"max_iter must be a whole number of zero or more, not {max_iter!r}.")
    if rate is not None and method != "gd":
        raise InputError(f"learning_rate is the step of 'gd'; {method!r} finds its own steps.")
    if rate is not None and not (isinstance(rate, Real) and 0 < rate < inf):
        raise InputError(f"learning_rate must be a positive number, not {rate!r}.")


def minimize(
    fun: CostFunction,
    x0: ArrayLike,
    method: str = "lbfgs",
    *,
    args: object = (),
    tol: float = 1e-12,
    max_iter: int = 10_000,
    learning_rate: float | None = None,
    callback: Callable[[Vector], object] | None = None,
) -> OptimizeResult:
    """Minimise a smooth function of one's own.

    Parameters
    ----------
    fun : callable
        Takes an array shaped like `x0` and returns (value, gradient).
    x0 : array-like
        Where to start.
    method : {"lbfgs", "bfgs", "cg", "gd", "newton", "newton-cg"}
        The two Newton methods take second derivatives from differences of the gradient.
    args : tuple, optional
        More arguments for `fun`, after x. As in SciPy, anything but a tuple is one argument.
    tol : float
        Stop once a Newton step would remove less than this share of the cost.
    max_iter : int
        The most steps to take.
    learning_rate : float, optional
        With "gd", a fixed step in place of a searched one.
    callback : callable, optional
        Called with x after each step. It may raise StopIteration to end the search.

    Returns
    -------
    scipy.optimize.OptimizeResult
        With `x`, `fun`, `jac`, `nit`, `nfev`, `success`, `status` and `message`, and also `gap`,
        the estimated relative gap, and `history`, the cost at the start and after each step.
        `status` is 0 at the optimum, 1 at the iteration limit, 2 if no step helps, 3 on
        divergence and 4 if the callback stopped the search. Nothing is warned: check `success`.

    Raises
    ------
    InputError
        If an option is invalid, if `x0` or the cost or gradient there is not finite, or if `fun`
        returns the wrong shapes.

    Examples
    --------
    >>> minimize(lambda x: (1 + (x - 3) @ (x - 3), 2 * (x - 3)), [0.0, 0.0]).x.round(6)
    array([3., 3.])
    """
    from scipy.optimize import OptimizeResult

    check_choice("method", method, METHODS)
    check_limits(method, tol, max_iter, learning_rate)
    solver = partial(fixed_step_descent, rate=learning_rate) if learning_rate else METHODS[method]

    def watch(_: int, point: FunctionPoint) -> None:
        if callback is not None:
            callback(point.x.reshape(point.run.shape).copy())

    with np.errstate(all="ignore"):  # A trial step may overflow; the search then backs off.
        start = FunctionPoint.start(with_args(fun, args), x0, tol)
        point, status, history = drive(solver, start, tol, max_iter, watch)
        gap = inf if status is Status.DIVERGED else point.measured_gap
    status = Status.CONVERGED if gap <= tol else status
    advice = " Check that the cost is never NaN, and the gradient with ogive.check_gradient."
    return OptimizeResult(
        x=point.x.reshape(start.run.shape),
        fun=point.value,
        jac=point.gradient.reshape(start.run.shape),
        nit=len(history) - 1,
        nfev=start.run.evaluations,
        success=status is Status.CONVERGED,
        status=list(Status).index(status),
        message=status.value + (advice if status is Status.STALLED else ""),
        gap=gap,
        history=np.array(history),
    )
