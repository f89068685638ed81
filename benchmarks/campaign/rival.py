"""The judge's own solver, which looks for a point cheaper than ogive's.

It is Newton's method on an active set. Each step keeps every coefficient on its side of zero, where
the L1 penalty is linear, so the penalty and the bounds together are just a box. Nothing here has to
be right for a verdict to be fair: a point counts only by its cost in `Objective.cost`.
"""

import time
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.linalg import LinAlgError, cholesky, solve_triangular
from scipy.optimize import brentq
from scipy.sparse.linalg import LinearOperator, cg

from benchmarks.campaign.objective import dense

QR_WORK = 1e8  # Up to this many operations, factorise the rows and not their Gram matrix.
MOST_FACTORISED = 3000  # With more coefficients in a step, use conjugate gradients.
MOST_FACTORISED_SPARSE = 1000  # On sparse columns with no L1 part, they do well sooner.
NEGLIGIBLE = 1e-13  # A relative gain that is not worth another step.
# Added to a Hessian with a unit diagonal. The first keeps a step from chasing the rounding errors
# that tell collinear columns apart. The others are tried in turn when a step fails.
DAMPINGS = (1e-20, 1e-12, 1e-6, 1.0)


def descend(objective, start, seconds):
    """Return the best point found from `start`, and whether the search ended before its time."""
    deadline = time.process_time() + seconds
    rows, columns = objective.X.shape
    ridge_only = not objective.l1.any() and np.all(objective.l2[:-1] == objective.l2[0])
    unbounded = np.isinf(objective.lower).all() and np.isinf(objective.upper).all()
    if not (ridge_only and unbounded and rows < columns and not sp.issparse(objective.X)):
        return newton(objective, start, deadline)

    # The optimum of a plain ridge lies in the span of the rows, which is a smaller problem.
    centred = objective.design[:, :-1]
    basis = np.linalg.svd(centred, full_matrices=False)[2].T
    last = {name: getattr(objective, name)[-rows - 1 :] for name in ("l1", "l2", "lower", "upper")}
    start = objective.centred(start).astype(float)
    start = np.vstack([basis.T @ start[:-1], start[-1]])
    found, finished = newton(replace(objective, X=centred @ basis, **last), start, deadline)
    return objective.uncentred(np.vstack([basis @ found[:-1], found[-1]])), finished


def newton(objective, start, deadline):
    point = objective.centred(objective.clip(start)).astype(float)
    squares = objective.design**2
    iterates_well = sp.issparse(objective.design) and not objective.l1.any()
    most_factorised = MOST_FACTORISED_SPARSE if iterates_well else MOST_FACTORISED
    failures = idle = 0
    while time.process_time() < deadline:
        point = balance(objective, point)
        scores = (objective.precise_design @ point + objective.offset).astype(float)
        cost = objective.misfit(scores) + objective.penalty(point)
        roots = objective.curvature_roots(scores)
        # The L1 penalty has a slope and no curvature. A trace of it keeps the step finite.
        ridge = 1e-7 * objective.l1[:, None] / np.where(point != 0, np.abs(point), np.inf)
        ridge += objective.l2[:, None]
        diagonal = squares.T @ (roots**2).sum(axis=1) + ridge
        scale = np.sqrt(np.maximum(diagonal, 1e-200))
        gradient, lower, upper = orthant(objective, point, scores)
        active = active_set(point, gradient / scale, lower, upper) & (diagonal > 1e-200)
        if not active.any() or cost < 1e-18 * objective.null_cost:
            return objective.uncentred(point), True

        step, slope = np.zeros_like(point), (gradient / scale)[active]
        ridge = ridge[active] / diagonal[active] + DAMPINGS[failures]
        if active.sum() > most_factorised:
            step[active] = iterated_step(objective, roots, active, scale, ridge, slope)
        else:
            factor = factorise(objective, roots, active, scale, ridge)
            room = [((edge - point) * scale)[active] for edge in (lower, upper)]
            step[active] = step_in_box(factor, slope, *room, deadline)
        step = balance(objective, step / scale)
        point, moved, new_cost = line_search(objective, point, scores, step, lower, upper, cost)

        # A row with a wild cell can hide a large gain behind many steps that gain next to
        # nothing, so the search goes on while any score is still moving. Even then it takes two
        # more steps: the near duplicate of an active column shows only in a very exact gradient.
        if objective.loss == "softmax":
            scores, moved = (each - each.max(axis=1, keepdims=True) for each in (scores, moved))
        moving = np.max(np.abs(moved - scores) / (1 + np.abs(scores))) > 1e-3
        if cost - new_cost > NEGLIGIBLE * cost:
            failures = idle = 0
        elif idle < (20 if moving and objective.loss != "linear" else 2):
            idle += 1
        elif slope @ slope > NEGLIGIBLE * cost and failures + 1 < len(DAMPINGS):
            failures += 1
        else:
            return objective.uncentred(point), True
    return objective.uncentred(point), False


def balance(objective, point):
    """Softmax ignores a shift common to the classes, so take the shift that a ridge likes best."""
    if objective.loss != "softmax":
        return point
    smooth = (objective.l1 == 0) & np.isinf(objective.lower) & np.isinf(objective.upper)
    return point - smooth[:, None] * point.mean(axis=1, keepdims=True)


def smooth_gradient(objective, point, scores):
    weighted = objective.weight[:, None] * objective.residuals(scores)
    return objective.design.T @ weighted + objective.l2[:, None] * point


def orthant(objective, point, scores):
    """The gradient on the side of zero that each coefficient is on or heads for, and that box."""
    gradient = smooth_gradient(objective, point, scores)
    l1, lower, upper = objective.l1[:, None], objective.lower[:, None], objective.upper[:, None]
    sign = np.where(point != 0, np.sign(point), np.where(gradient > 0, -1, 1)) * (l1 > 0)
    lower = np.where(sign > 0, np.maximum(lower, 0), lower)
    upper = np.where(sign < 0, np.minimum(upper, 0), upper)
    return gradient + l1 * sign, lower, upper


def active_set(point, slope, lower, upper):
    """The coefficients inside the box, and those on its faces that most want to come in."""
    active = (lower < point) & (point < upper)
    urge = np.abs(slope) * ~active * np.where(slope < 0, point < upper, point > lower)
    keenest = np.argsort(-urge, axis=None)[: max(20, active.sum() // 3)]
    active.flat[keenest[urge.flat[keenest] > 0]] = True
    return active


def factorise(objective, roots, active, scale, ridge):
    """An upper triangle R, such that RᵀR is the scaled Hessian of the active coefficients."""
    columns, outputs = np.nonzero(active)
    design, scale, size = objective.design[:, columns], scale[active], len(columns)
    if (roots[:, 0].size + size) * size**2 < QR_WORK:
        rows = roots[:, :, outputs] * (dense(design) / scale)[:, None, :]
        return np.linalg.qr(np.vstack([rows.reshape(-1, size), np.diag(np.sqrt(ridge))]), "r")

    hessian = np.zeros((size, size))
    groups = [np.flatnonzero(outputs == output) for output in range(active.shape[1])]
    blocks = [design[:, group] for group in groups]
    for first in range(len(groups)):
        for second in range(first + 1):
            curvature = (roots[:, :, first] * roots[:, :, second]).sum(axis=1)
            block = dense(blocks[first].T @ (sp.diags_array(curvature) @ blocks[second]))
            hessian[np.ix_(groups[first], groups[second])] = block
            hessian[np.ix_(groups[second], groups[first])] = block.T
    hessian /= np.outer(scale, scale)
    for jitter in (1e-14, 1e-12, 1e-9):
        try:
            return cholesky(hessian + np.diag(ridge + jitter), check_finite=False)
        except LinAlgError:
            continue
    return np.eye(size)


def step_in_box(factor, slope, below, above, deadline):
    """Walk along Newton's step. At each face of the box, hold that coefficient and turn.

    In the coordinates R·step the quadratic model is a round bowl. Holding a coefficient removes one
    direction from what is left of the walk, so a single factorisation serves every turn.
    """
    factor, size = np.asfortranarray(factor), len(slope)
    step, held = np.zeros(size), np.zeros(size, dtype=bool)
    removed = np.empty((size, size))
    left = -solve_triangular(factor, slope, trans="T", check_finite=False)
    for count in range(size):
        direction = solve_triangular(factor, left, check_finite=False) * ~held
        face = np.where(direction > 0, above, below)
        reach = np.divide(face - step, direction, out=np.full(size, np.inf), where=direction != 0)
        first = reach.argmin()
        length = np.clip(reach[first], 0, 1)
        step += length * direction
        if length == 1 or time.process_time() > deadline:
            break
        # Aim a hair past the face, so that clipping lands exactly on it.
        step[first], held[first] = face[first] * (1 + 1e-14), True
        normal = solve_triangular(factor, np.eye(1, size, first)[0], trans="T", check_finite=False)
        for _ in range(2):  # Gram-Schmidt needs a second round to be accurate.
            normal -= (removed[:count] @ normal) @ removed[:count]
        removed[count] = normal = normal / np.linalg.norm(normal)
        left = (1 - length) * (left - normal * (normal @ left))
    return step


def iterated_step(objective, roots, active, scale, ridge, slope):
    """Newton's step by conjugate gradients. The line search clips it to the box."""
    used = active.any(axis=1)
    design = objective.design[:, used]
    active, scale, transposed = active[used], scale[used][active[used]], design.T
    curvature = roots.transpose(0, 2, 1) @ roots

    def product(vector):
        step = np.zeros(active.shape)
        step[active] = vector / scale
        change = np.einsum("ikl,il->ik", curvature, design @ step)
        return (transposed @ change)[active] / scale + (ridge + 1e-14) * vector

    hessian = LinearOperator((len(slope), len(slope)), product, dtype=float)
    return cg(hessian, -slope, rtol=1e-3, maxiter=500)[0]


def line_search(objective, point, scores, step, lower, upper, cost):
    """Return the point, scores and cost after a good multiple of the step."""

    def move(length):
        trial = np.clip(point + length * step, lower, upper)
        moved = scores + objective.design @ (trial - point)
        return trial, moved, objective.misfit(moved) + objective.penalty(trial)

    def slope(length):
        trial, moved, _ = move(length)
        gradient = smooth_gradient(objective, trial, moved) + objective.l1[:, None] * np.sign(trial)
        return (gradient * step)[(lower < trial) & (trial < upper)].sum()

    allowed = cost * (1 + 2e-15)  # A smaller rise may be rounding.
    length, best = 1.0, move(1.0)
    while not best[2] <= allowed:
        length /= 4
        if length < 1e-24:
            return point, scores, cost
        best = move(length)
    if length == 1:
        while length < 1e6 and (longer := move(2 * length))[2] < best[2] * (1 - NEGLIGIBLE):
            length, best = 2 * length, longer
    elif slope(length) < 0 < slope(4 * length):
        # A wild cell makes a wall in the cost. The next step can see it only from close by.
        exact = move(brentq(slope, length, 4 * length, xtol=1e-300, disp=False))
        best = exact if exact[2] <= allowed else best
    return best
