"""Gradient descent, with the textbook's fixed step and with a searched one."""

from collections.abc import Iterator

import numpy as np

from ogive.optimize.line_search import initial_step, wolfe_search
from ogive.optimize.point import Diverged, Operator, Point

# A cost this many times its starting value has diverged, and is still far from overflow.
RUNAWAY = 1e12


def fixed_step_descent(
    point: Point, rate: float, metric: Operator = np.positive
) -> Iterator[Point]:
    """Yield the iterates of x ← x − rate · metric(gradient)."""
    ceiling = RUNAWAY * (abs(point.value) or 1.0)
    while point.value <= ceiling:
        yield point
        point = point.at(point.x - rate * metric(point.gradient))
    raise Diverged


def gradient_descent(point: Point) -> Iterator[Point]:
    """Yield the iterates of steepest descent, trying the step of Barzilai and Borwein (1988)."""
    yield point
    step = initial_step(point, point.descent)
    while True:
        previous, point = point, wolfe_search(point, point.descent, step)
        yield point
        move, change = point.x - previous.x, point.gradient - previous.gradient
        if point.preconditioner == previous.preconditioner and move @ change > 0:
            step = float(move @ change / (change @ (previous.descent - point.descent)))
        else:
            step = initial_step(point, point.descent)
