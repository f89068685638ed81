"""The step of proximal Newton on a packed table.

Coordinate descent finds which coefficients sit at kinks (Friedman, Hastie and Tibshirani 2010), and
a Cholesky factor of that face settles the rest, however correlated their columns are.
"""

from math import copysign, sqrt

import numpy as np

from ogive.kernels.jit import inlined
from ogive.kernels.rowwise import Array
from ogive.kernels.steps import (
    COEF,
    GRADIENT,
    LASSO,
    LOWER,
    ORIGIN,
    STEP,
    UPPER,
    Table,
    factorise,
    shift_of_slope,
    solve,
)

# A round is a few sweeps and a face.
MOST_ROUNDS, SWEEPS = 12, 2
# A face may be singular, so its diagonal is raised by this many units of rounding.
DAMPING = 10
# A slope within this share of the lasso's weight is a tie, as between identical columns.
TIE = 1e-10


def direct_within_kinks(table: Table) -> tuple[float, float]:
    """Find the step. Return its gain, and about the gap that the penalty alone would prove."""
    vectors, kinks, hessian = table.vectors, table.kinks, table.matrices[0]
    size, width = len(hessian), vectors.shape[2]
    room = table.exact[width]
    x, slope, spare = room[:size], room[size : 2 * size], room[2 * size : 4 * size]
    for row in range(size):
        x[row] = vectors[COEF, row // width, row % width]
        slope[row] = vectors[GRADIENT, row // width, row % width]
        for column in range(row):
            hessian[column, row] = hessian[row, column]
    damping = DAMPING * np.finfo(table.rough.dtype).eps
    for turn in range(MOST_ROUNDS):
        if turn and not _wants_to_leave(kinks, x, slope):
            break
        for _ in range(SWEEPS):
            _sweep(hessian, kinks, x, slope)
        if not _cross_face(hessian, kinks, x, slope, spare, table.matrices[1], damping):
            damping *= DAMPING
    gain, bound, cost = 0.0, 0.0, table.sums[0, 0]
    for row in range(size):
        k, j = row // width, row % width
        here, pull = vectors[COEF, k, j], vectors[GRADIENT, k, j]
        vectors[ORIGIN, k, j], vectors[STEP, k, j] = here, here - x[row]
        gain += (x[row] - here) * (slope[row] - pull) / 2
        if kinks[LASSO, j] or table.ridge[j]:
            left = abs(_unbalanced(kinks, j, here, pull))
            left += shift_of_slope(table, k, j) if left else 0.0
            by_lasso = left * (abs(here) + cost / (kinks[LASSO, j] + 1e-200))
            bound += left * left / (2 * table.ridge[j]) if table.ridge[j] else by_lasso
    return abs(gain), bound  # Rounding on a singular face can make it negative.


@inlined
def _unbalanced(kinks: Array, j: int, x: float, slope: float) -> float:
    """Return the least of the slopes that a column's kinks allow at x."""
    rightward = slope + (kinks[LASSO, j] if x >= 0 else -kinks[LASSO, j])
    leftward = slope + (kinks[LASSO, j] if x > 0 else -kinks[LASSO, j])
    if rightward < 0 and x < kinks[UPPER, j]:
        return rightward
    return leftward if leftward > 0 and x > kinks[LOWER, j] else 0.0


@inlined
def _is_stuck(kinks: Array, j: int, x: float) -> bool:
    return (x == 0 and kinks[LASSO, j] > 0) or not kinks[LOWER, j] < x < kinks[UPPER, j]


@inlined
def _shift(hessian: Array, row: int, to: float, x: Array, slope: Array) -> None:
    change, x[row] = to - x[row], to
    for column in range(len(x)):
        slope[column] += change * hessian[row, column]


@inlined
def _wants_to_leave(kinks: Array, x: Array, slope: Array) -> bool:
    """Say whether any coefficient would gain by leaving its kink."""
    for row in range(len(x)):
        j = row % kinks.shape[1]
        if _is_stuck(kinks, j, x[row]) and not _is_held(kinks, j, x[row], slope[row]):
            return True
    return False


@inlined
def _is_held(kinks: Array, j: int, x: float, slope: float) -> bool:
    return abs(_unbalanced(kinks, j, x, slope)) <= TIE * kinks[LASSO, j]


@inlined
def _sweep(hessian: Array, kinks: Array, x: Array, slope: Array) -> None:
    """Move each coefficient in turn to its best place."""
    for row in range(len(x)):
        j = row % kinks.shape[1]
        if not _is_held(kinks, j, x[row], slope[row]):
            aim = x[row] * hessian[row, row] - slope[row]
            shrunk = copysign(max(abs(aim) - kinks[LASSO, j], 0.0), aim) / hessian[row, row]
            _shift(hessian, row, min(max(shrunk, kinks[LOWER, j]), kinks[UPPER, j]), x, slope)


@inlined
def _cross_face(
    hessian: Array, kinks: Array, x: Array, slope: Array, room: Array, factor: Array, damping: float
) -> bool:
    """Go to the least point of the face, or of what is left of it after each kink that is met.

    Say whether the face had a factor.
    """
    face, move, width, count = room[: len(x)], room[len(x) :], kinks.shape[1], 0
    for row in range(len(x)):
        if not _is_stuck(kinks, row % width, x[row]):
            face[count] = row
            for place in range(count + 1):
                factor[count, place] = hessian[row, int(face[place])]
            factor[count, count], count = factor[count, count] * (1 + damping) + 1e-290, count + 1
    if not factorise(factor[:count, :count], 0.0):
        return False
    while count:
        for place in range(count):
            row = int(face[place])
            move[place] = -_unbalanced(kinks, row % width, x[row], slope[row])
        solve(factor[:count, :count], move)
        share, first, edge = 1.0, -1, 0.0
        for place in range(count):
            row, step = int(face[place]), move[place]
            wall = kinks[UPPER if step > 0 else LOWER, row % width]
            if kinks[LASSO, row % width] and x[row] * step < 0 and abs(x[row]) < abs(wall - x[row]):
                wall = 0.0
            if abs(wall - x[row]) < share * abs(step):
                share, first, edge = (wall - x[row]) / step, place, wall
        for place in range(count):
            row = int(face[place])
            _shift(hessian, row, edge if place == first else x[row] + share * move[place], x, slope)
        if first < 0:
            break
        count -= 1
        _leave_out(factor, face, first, count)
    return True


@inlined
def _leave_out(factor: Array, face: Array, first: int, count: int) -> None:
    """Delete a coefficient from a Cholesky factor, by rotations (Golub and Van Loan 2013)."""
    for row in range(first, count):
        face[row] = face[row + 1]
        for column in range(row + 2):
            factor[row, column] = factor[row + 1, column]
    for column in range(first, count):
        length = sqrt(factor[column, column] ** 2 + factor[column, column + 1] ** 2)
        cosine, sine = factor[column, column] / length, factor[column, column + 1] / length
        for row in range(column, count):
            left, right = factor[row, column], factor[row, column + 1]
            factor[row, column] = cosine * left + sine * right
            factor[row, column + 1] = cosine * right - sine * left
