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
# A move that gains less than this share of what its step promised calls for damping.
POOR_SHARE = 1e-4
# A ridge below this share of a column's curvature does little to pin its common shift down.
FAINT_RIDGE = 1e-5


class Proposal(NamedTuple):
    """Where the model is least, and a bound on how far it falls there from where it began."""

    x: Vector
    gain: float


def minimise_on_faces(
    model: Quadratic, x: Vector, slope: Vector, lasso: Vector, ridge: Array | None, enough: float
) -> Proposal:
    """Minimise slope·(z − x) + (z − x)ᵀ H (z − x) / 2 + Σ lasso·|z| over z.

    Stop when what is left to gain is small beside the gain so far, or less than `enough`.
    Softmax, and only softmax, gives the `ridge` of each column that is included in H.
    """
    gain, damping, free = 0.0, LEAST_DAMPING, lasso == 0
    for _ in range(model.most_rounds):
        if ridge is None:
            face = (x != 0) | (np.abs(slope) > lasso) | free
        else:
            x, slope, saved = _shift_classes(x, slope, lasso, ridge, enough)
            face, gain = _softmax_face(x, slope, lasso, ridge, model.diagonal), gain + saved
        signs = np.where(x != 0, np.sign(x), -np.sign(slope)) * ~free
        pull = np.where(face, slope + lasso * signs, 0)
        left = model.bound(face, pull)
        if left <= max(model.leftover * gain, enough):
            return Proposal(x, gain + left)
        step = model.solve(face, damping, -pull)
        promise = -float(pull @ step) / 2
        done = promise <= max(model.leftover * gain, enough) and damping == LEAST_DAMPING
        if done and not np.any((x + step) * signs < 0):
            return Proposal(x + step, gain + max(promise, 0))
        move, change, fall = _keep_signs(model, x, step, signs, face, pull, damping)
        if fall > 0:
            x, slope = x + move, slope + change
        if done:
            return Proposal(x, gain + max(promise, fall, 0))
        gain += max(fall, 0)
        if fall > POOR_SHARE * promise or promise <= enough:
            damping = damping / 10 if damping > FIRST_DAMPING / 100 else LEAST_DAMPING
        else:  # Enough damping makes this a proximal gradient step, which always gains.
            damping = max(10 * damping, FIRST_DAMPING)
    return Proposal(x, gain + left)


def _keep_signs(
    model: Quadratic,
    x: Vector,
    step: Vector,
    signs: Vector,
    face: Array,
    pull: Vector,
    damping: float,
) -> tuple[Vector, Vector, float]:
    """Return a move that changes no sign, the change in slope that it makes, and its gain."""
    first, promise = step, -float(pull @ step) / 2
    for retry in range(MOST_RETRIES + 1):
        crossing = (x + step) * signs < 0
        move = np.where(crossing, -x, step)
        change = model.times(move)
        fall = -float(pull @ move + move @ change / 2)
        if fall > model.good_share * promise or retry == MOST_RETRIES or not crossing.any():
            break
        face = face & ~crossing
        step = move + model.solve(face, damping, -(pull + change) * face)
    if fall > 0 or not model.direct:
        return move, change, fall
    return _to_first_zero(model, x, first, signs, (pull != 0) | (first != 0), pull, damping)


def _to_first_zero(
    model: Quadratic,
    x: Vector,
    step: Vector,
    signs: Vector,
    face: Array,
    pull: Vector,
    damping: float,
) -> tuple[Vector, Vector, float]:
    """Follow a step only until a coefficient reaches zero, which is slow but always gains."""
    while (backwards := (x == 0) & (step * signs < 0)).any():
        face = face & ~backwards
        step = model.solve(face, damping, -pull * face)
    shares = np.where((x + step) * signs < 0, -x / step, 1.0)
    move = np.where((shares == shares.min()) & (shares < 1), -x, shares.min() * step)
    change = model.times(move)
    return move, change, -float(pull @ move + move @ change / 2)


def _shift_classes(
    x: Vector, slope: Vector, lasso: Vector, ridge: Array, enough: float
) -> tuple[Vector, Vector, float]:
    """Add to all classes, in each column, the number that makes the penalty least.

    The loss ignores such a shift. Li and Osher's median formula gives the best one exactly.
    """
    coef, lasso = x.reshape(-1, len(ridge)), lasso[: len(ridge)]
    balance = np.linspace(1, -1, len(coef) + 1)[:, None]
    turns = np.where(balance == 0, 0, balance * (lasso / ridge)) + coef.mean(axis=0) * (ridge > 0)
    shift = np.where(lasso > 0, np.sort(np.concatenate([coef, turns]), axis=0)[len(coef)], 0)
    saved = np.sum(
        lasso * (np.abs(coef) - np.abs(coef - shift)) + ridge * shift * (coef - shift / 2), axis=0
    )
    shift[saved <= enough / len(ridge) / 100] = 0  # Such a shift would only spoil exact zeros.
    slope = (slope.reshape(coef.shape) - ridge * shift).ravel()
    return (coef - shift).ravel(), slope, float(saved[shift != 0].sum())


def _softmax_face(x: Vector, slope: Vector, lasso: Vector, ridge: Array, diagonal: Vector) -> Array:
    """Return the face, less one class in each column that a common shift would leave singular."""
    coef, excess, diagonal = (
        v.reshape(-1, len(ridge)) for v in (x, np.abs(slope) - lasso, diagonal)
    )
    face = (coef != 0) | (excess > 0) | (lasso[: len(ridge)] == 0)
    full = np.flatnonzero(face.all(axis=0) & (ridge <= FAINT_RIDGE * diagonal.max(axis=0)))
    # The class to hold is the zero that least wants to move, or else the most curved.
    zero = (coef[:, full] == 0) & (lasso[full] > 0)
    merit = np.where(zero.any(axis=0), np.where(zero, -excess[:, full], -np.inf), diagonal[:, full])
    face[merit.argmax(axis=0), full] = False
    return face.ravel()
