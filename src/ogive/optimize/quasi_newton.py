"""BFGS and its limited-memory form, which learn the Hessian from changes in the gradient."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from ogive.optimize.line_search import initial_step, wolfe_search
from ogive.optimize.point import Point, Vector


class _Secant(NamedTuple):
    """A step s, the change y in the gradient, and sᵀy."""

    move: Vector
    change: Vector
    curvature: float


def lbfgs(point: Point, memory: int | None = 10) -> Iterator[Point]:
    """Yield the iterates of L-BFGS (Nocedal 1980), which keeps the last `memory` steps."""
    secants: deque[_Secant] = deque(maxlen=memory)
    scale = 1.0
    yield point
    while True:
        direction = _direction(point, secants, scale) if secants else point.descent
        step = 1.0 if secants else initial_step(point, direction)
        previous, point = point, wolfe_search(point, direction, step)
        yield point
        if point.preconditioner != previous.preconditioner:
            secants.clear()
            continue
        move, change = point.x - previous.x, point.gradient - previous.gradient
        curvature = float(move @ change)
        if curvature > 0:  # Rounding can break what the Wolfe conditions promise.
            secants.append(_Secant(move, change, curvature))
            if memory is not None or len(secants) == 1:
                scale = curvature / float(change @ (previous.descent - point.descent))


def bfgs(point: Point) -> Iterator[Point]:
    """Yield the iterates of BFGS.

    Its inverse Hessian is kept as the product of all its updates, which gives the same iterates
    as the usual square matrix in less room.
    """
    return lbfgs(point, memory=None)


def _direction(point: Point, secants: deque[_Secant], scale: float) -> Vector:
    """Return −H⁻¹ gradient by the two-loop recursion."""
    vector, alphas = np.negative(point.gradient), []
    for move, change, curvature in reversed(secants):
        alphas.append(move @ vector / curvature)
        vector = daxpy(change, vector, a=-alphas[-1])
    vector = point.preconditioner(vector)
    vector *= scale
    for move, change, curvature in secants:
        vector = daxpy(move, vector, a=alphas.pop() - change @ vector / curvature)
    return vector
