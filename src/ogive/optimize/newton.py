"""Newton's method, with its equations solved exactly or by conjugate gradients."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.blas import daxpy

from ogive.optimize.line_search import wolfe_search
from ogive.optimize.point import CurvedPoint, Operator, Point, Vector

MOST_PRODUCTS = 250
# The share of the gradient that one step may leave behind: much at first, when the quadratic
# model is poor, and never so little that a new Hessian would have served better.
LOOSEST, TIGHTEST = 0.3, 0.03


def newton(point: CurvedPoint) -> Iterator[Point]:
    """Yield the iterates of Newton's method, with a search that keeps it from overshooting."""
    while True:
        yield point
        point = wolfe_search(point, point.newton_step())


def newton_cg(point: CurvedPoint, tol: float = 0.0) -> Iterator[Point]:
    """Yield the iterates of truncated Newton, which needs only products with the Hessian.

    No step is worked out more finely than it takes to bring the gap well within `tol`.
    """
    while True:
        yield point
        promise = -float(point.gradient @ point.descent) / (abs(point.value) or 1.0)
        needed = (tol / point.gap / 10) ** 0.5 if tol else 0.0
        leftover = min(max(abs(promise) ** 0.25, needed, TIGHTEST), LOOSEST)
        step = solve_linear(point.hessian_times, -point.gradient, point.preconditioner, leftover)
        point = wolfe_search(point, step)


def solve_linear(
    times: Operator,
    right: Vector,
    precondition: Operator,
    leftover: float,
    most_products: int = MOST_PRODUCTS,
) -> Vector:
    """Solve H x = right by conjugate gradients, until the residual shrinks to `leftover`."""
    solution, residual = np.zeros_like(right), right.copy()
    direction = precondition(residual)
    size = first_size = residual @ direction
    for product in range(most_products):
        image = times(direction)
        curvature = direction @ image
        if not curvature > 0:  # The model has no minimum this way, but all so far is downhill.
            return solution if product else direction
        solution = daxpy(direction, solution, a=size / curvature)
        residual = daxpy(image, residual, a=-size / curvature)
        preconditioned = precondition(residual)
        last_size, size = size, residual @ preconditioned
        if size <= leftover**2 * first_size:
            break
        direction = daxpy(direction, preconditioned, a=size / last_size)
    return solution
