"""Minimising a quadratic plus kinks exactly, by an active-set method.

A face is a choice of the coefficients that sit at a kink, and of the side of it for the rest. On a
face the penalty is linear, so its least point is one linear solve away, however badly the columns
are scaled or correlated. Each round frees the coefficients that want to leave their kinks, and
walks towards that point, fixing each coefficient that meets a kink on the way. The cost falls in
every round, so no face comes twice (Nocedal and Wright 2006, section 16.5).
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dtrsv, strsv

from ogive.design import Array
from ogive.glm.hessian.cholesky import Cholesky
from ogive.glm.penalty import Terms
from ogive.optimize import Operator, Vector

MOST_ROUNDS = 100
# A slope within this share of the lasso's weight is a tie, as between identical columns.
TIE = 1e-12
# A round frees at most this many coefficients, or half as many as are free already.
FEWEST_FREED = 30
# A long walk on a singular face may go astray by rounding. It is then tried with each of these.
DAMPINGS = (1e-15, 1e-12, 1e-9, 1e-6)


def choose_face(penalty: Terms, x: Vector, pull: Vector, diagonal: Vector, most: float) -> Array:
    """Return the coefficients that are off their kinks, and the `most` that are keenest to be."""
    stuck = penalty.at_kink(x)
    keen = np.flatnonzero(stuck & (np.abs(pull) > TIE * penalty.lasso))
    if len(keen) > most:
        keen = keen[np.argpartition(-(pull[keen] ** 2) / diagonal[keen], int(most))[: int(most)]]
    stuck[keen] = False
    return np.flatnonzero(~stuck)


def minimise_model(
    times: Operator,
    diagonal: Vector,
    factorise: Callable[[Array, float], Cholesky],
    penalty: Terms,
    x: Vector,
    slope: Vector,
    rough_above: float,
) -> Vector:
    """Minimise slope·(z − x) + (z − x)ᵀ H (z − x) / 2 + the penalty's kinks, over z.

    `factorise` is given a face, and a share of the diagonal to add to its Hessian.
    Once more than `rough_above` is gained, stop at a round that adds little to it.
    """
    gained, settled, dampings = 0.0, -1, iter(DAMPINGS)
    damping = 0.0
    for _ in range(MOST_ROUNDS):
        pull = penalty.subgradient(x, slope)
        most = max(FEWEST_FREED, np.count_nonzero(~penalty.at_kink(x)) / 2)
        face = choose_face(penalty, x, pull, diagonal, most)
        if len(face) in (0, settled):
            break
        low, high = (edge[face] for edge in penalty.reach(x, -pull))
        # The slope follows the move itself. Rounding x could change it by more than a weak lasso.
        move, target = np.zeros(len(x)), x.copy()
        down, up = low - x[face], high - x[face]
        move[face] = walked = _walk(factorise(face, damping), pull[face], down, up)
        inside = np.clip(x[face] + walked, low, high)
        target[face] = np.where(walked == down, low, np.where(walked == up, high, inside))
        change = times(move)
        if not (gain := -float(pull @ move + move @ change / 2)) > 0:
            if gain > -1e-8 * rough_above or not (damping := next(dampings, 0.0)):
                break
            continue
        x, slope, gained = target, slope + change, gained + gain
        settled = int(np.count_nonzero(~penalty.at_kink(x)))
        if gained > rough_above and gain < 1e-3 * gained:
            break
    return x


def _walk(factor: Cholesky, pull: Vector, low: Vector, high: Vector) -> Vector:
    """Return the move to the least point of a face, or of what each kink that is met leaves of it.

    In coordinates where the Hessian is the identity, fixing a coefficient is an orthogonal
    projection. So one factor serves the whole walk, and stays accurate on a singular face.
    """
    root, size, x = factor.factor, len(pull), np.zeros(len(pull))
    solve = strsv if root.dtype == np.float32 else dtrsv
    ahead = solve(root, -pull, lower=True)
    normals, fixed, count = np.empty((min(size, 16), size), root.dtype), np.zeros(size, bool), 0
    while True:
        step = solve(root, ahead, lower=True, trans=1).astype(np.float64, copy=False)
        step[fixed] = 0
        edge = np.where(step > 0, high, low)
        shares = np.divide(edge - x, step, out=np.ones(size), where=step != 0)
        share = float(shares.min())
        if not share < 1:
            return np.clip(x + step, low, high)
        met = np.flatnonzero(shares <= share)
        x = np.clip(x + share * step, low, high)
        x[met], fixed[met] = edge[met], True
        ahead *= 1 - share
        if count + len(met) > len(normals):
            normals = np.resize(normals, (min(2 * (count + len(met)), size), size))
        for place in met.tolist():
            normal = np.zeros(size)
            normal[place] = 1
            normal = solve(root, normal, lower=True, overwrite_x=True)
            for _ in range(2):  # Gram–Schmidt is accurate only the second time.
                normal -= normals[:count] @ normal @ normals[:count]
            normal /= np.sqrt(normal @ normal)
            ahead -= (ahead @ normal) * normal
            normals[count], count = normal, count + 1
