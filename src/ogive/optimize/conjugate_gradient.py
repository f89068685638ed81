"""Nonlinear conjugate gradient."""

from collections.abc import Iterator

from ogive.optimize.line_search import initial_step, wolfe_search
from ogive.optimize.point import Point

# The Wolfe curvature constant c₂. Directions stay conjugate only if line searches are accurate.
FLATNESS = 0.1


def conjugate_gradient(point: Point) -> Iterator[Point]:
    """Yield the iterates of Polak and Ribière (1969), restarted where they would go uphill."""
    yield point
    direction = point.descent
    step = initial_step(point, direction)
    while True:
        previous, point = point, wolfe_search(point, direction, step, FLATNESS)
        yield point
        change = point.gradient - previous.gradient
        beta = max(float(change @ point.descent / (previous.gradient @ previous.descent)), 0)
        direction = point.descent + beta * direction
        same_metric = point.preconditioner == previous.preconditioner
        if not (same_metric and point.gradient @ direction < 0):
            direction = point.descent
        last_gain = float(previous.gradient @ (point.x - previous.x))
        step = last_gain / float(point.gradient @ direction or -1.0) if same_metric else 1.0
