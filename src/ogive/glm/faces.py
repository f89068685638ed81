"""Minimising a quadratic plus an L1 penalty, by Newton steps on one face at a time.

A face is a choice of which coefficients are zero and of the signs of the rest. On it the penalty
is linear, so a step is one linear solve, however badly the columns are scaled or correlated.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ogive.optimize import Operator, Vector

# With more coefficients than rows a face is singular, so there is always a trace of damping.
LEAST_DAMPING, FIRST_DAMPING = 1e-12, 1e-3
MOST_ROUNDS = 100
# How often a step is solved again without the coefficients that it would take past zero.
MOST_RETRIES = 4


class Quadratic(NamedTuple):
    """A Hessian H. `solve(face, damping, right)` inverts H + damping · diag(H) on a face."""

    times: Operator
    solve: Callable[[Vector, float, Vector], Vector]


class Proposal(NamedTuple):
    """Where the model is least, and a bound on how far it falls there from where it began."""

    x: Vector
    gain: float


def minimise_on_faces(
    model: Quadratic, x: Vector, slope: Vector, lasso: Vector, leftover: float, enough: float
) -> Proposal:
    """Minimise slope·(z − x) + (z − x)ᵀ H (z − x) / 2 + Σ lasso·|z| over z.

    Stop when a step promises less than `leftover` of the gain so far, or less than `enough`.
    """
    gain, damping, free = 0.0, LEAST_DAMPING, lasso == 0
    for _ in range(MOST_ROUNDS):
        face = (x != 0) | (np.abs(slope) > lasso) | free
        signs = np.where(x != 0, np.sign(x), -np.sign(slope)) * ~free
        pull = np.where(face, slope + lasso * signs, 0)
        step = model.solve(face, damping, -pull)
        promise = -float(pull @ step) / 2
        if promise <= max(leftover * gain, enough) and damping == LEAST_DAMPING:
            return Proposal(_stop_at_zero(x + step, signs), gain + max(promise, 0))
        for retry in range(MOST_RETRIES + 1):
            crossing = (x + step) * signs < 0
            move = np.where(crossing, -x, step)
            change = model.times(move)
            fall = -float(pull @ move + move @ change / 2)
            if fall > promise / 2 or retry == MOST_RETRIES or not crossing.any():
                break
            face = face & ~crossing
            step = move + model.solve(face, damping, -(pull + change) * face)
        if fall > 0:
            x, slope, gain = x + move, slope + change, gain + fall
            whole_step = retry == 0 and not crossing.any() and damping == LEAST_DAMPING
            if whole_step and not np.any((x == 0) & (np.abs(slope) > lasso)):
                return Proposal(x, gain)
        if fall > 0 or promise <= enough:
            damping = damping / 10 if damping > 1e-6 else LEAST_DAMPING
        else:  # Enough damping makes this a proximal gradient step, which always gains.
            damping = max(10 * damping, FIRST_DAMPING)
    return Proposal(x, np.inf)


def _stop_at_zero(x: Vector, signs: Vector) -> Vector:
    return np.where(x * signs < 0, 0.0, x)
