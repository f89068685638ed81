"""Minimising a quadratic plus an L1 penalty, by Newton steps on one face at a time.

A face is a choice of which coefficients are zero and of the signs of the rest. On it the penalty
is linear, so a step is one linear solve, however badly the columns are scaled or correlated.
"""

from typing import NamedTuple

import numpy as np

from ogive.design import Array
from ogive.glm.quadratics import Quadratic
from ogive.optimize import Vector

# With more coefficients than rows a face is singular, so there is always a trace of damping.
LEAST_DAMPING, FIRST_DAMPING = 1e-12, 1e-3
# How often a step is solved again without the coefficients that it would take past zero.
MOST_RETRIES = 3


class Proposal(NamedTuple):
    """Where the model is least, and a bound on how far it falls there from where it began."""

    x: Vector
    gain: float


def minimise_on_faces(
    model: Quadratic, x: Vector, slope: Vector, lasso: Vector, shiftable: Array, enough: float
) -> Proposal:
    """Minimise slope·(z − x) + (z − x)ᵀ H (z − x) / 2 + Σ lasso·|z| over z.

    Stop when what is left to gain is small beside the gain so far, or less than `enough`.
    In the `shiftable` columns, adding one number to every class changes nothing but the penalty.
    """
    gain, damping, free = 0.0, LEAST_DAMPING, lasso == 0
    for _ in range(model.most_rounds):
        face = (x != 0) | (np.abs(slope) > lasso) | free
        if shiftable.any():
            x, saved = _shift_to_median(x, slope, lasso, face, shiftable)
            gain += saved
        signs = np.where(x != 0, np.sign(x), -np.sign(slope)) * ~free
        pull = np.where(face, slope + lasso * signs, 0)
        left = model.bound(face, pull)
        if left <= max(model.leftover * gain, enough):
            return Proposal(x, gain + left)
        step = model.solve(face, damping, -pull)
        promise = -float(pull @ step) / 2
        if promise <= max(model.leftover * gain, enough) and damping == LEAST_DAMPING:
            return Proposal(np.where((x + step) * signs < 0, 0.0, x + step), gain + max(promise, 0))
        for retry in range(MOST_RETRIES + 1):
            crossing = (x + step) * signs < 0
            move = np.where(crossing, -x, step)
            change = model.times(move)
            fall = -float(pull @ move + move @ change / 2)
            if fall > model.good_share * promise or retry == MOST_RETRIES or not crossing.any():
                break
            face = face & ~crossing
            step = move + model.solve(face, damping, -(pull + change) * face)
        if fall > 0:
            x, slope, gain = x + move, slope + change, gain + fall
            settled = retry == 0 and not crossing.any() and damping == LEAST_DAMPING
            if settled and model.direct and not np.any((x == 0) & (np.abs(slope) > lasso)):
                return Proposal(x, gain)
        if fall > 0 or promise <= enough:
            damping = damping / 10 if damping > FIRST_DAMPING / 100 else LEAST_DAMPING
        else:  # Enough damping makes this a proximal gradient step, which always gains.
            damping = max(10 * damping, FIRST_DAMPING)
    return Proposal(x, gain + min(left, 100 * promise))


def _shift_to_median(
    x: Vector, slope: Vector, lasso: Vector, face: Array, shiftable: Array
) -> tuple[Vector, float]:
    """Hold one class at zero in each column where all would move, as the optimum allows.

    Otherwise the face would be singular. `face` is changed in place.
    """
    width = len(shiftable)
    full = np.flatnonzero(shiftable & face.reshape(-1, width).all(axis=0))
    if not len(full):
        return x, 0.0
    coef, classes = x.reshape(-1, width).copy(), len(x) // width
    middle = np.sort(coef[:, full], axis=0)[[(classes - 1) // 2, classes // 2]]
    coef[:, full] -= np.where(np.abs(middle[0]) < np.abs(middle[1]), middle[0], middle[1])
    urge = np.where(coef[:, full] == 0, np.abs(slope.reshape(-1, width)[:, full]), np.inf)
    on_face = face.reshape(-1, width)
    on_face[:, full] = (coef[:, full] != 0) | (urge > lasso[full])
    on_face[urge.argmin(axis=0), full] = False
    return coef.ravel(), float(lasso @ (np.abs(x) - np.abs(coef.ravel())))
