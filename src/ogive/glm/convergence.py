"""The verdict on every fit: a duality gap, which bounds how far its cost is above the least.

Give each row a number u. By the Fenchel–Young inequality, whatever those numbers are,

    J − J* ≤ Σ over rows of [loss(z) + loss*(u) − u·z] + Σ over columns of [Ω(w) + Ω*(−v) + v·w]

where z is the row's score, v = Xᵀu, Ω is the penalty, and a star marks a convex conjugate (Boyd and
Vandenberghe 2004, sections 3.3 and 5.5). No term is negative, so nothing cancels.

The numbers used are the residuals that some step would give to first order. For Newton's step the
bound is about the gap itself. For any other step it is looser, and still true. So nothing here
depends on where the step came from, and nothing here changes any state.
"""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from ogive.design import Array
from ogive.glm.curvature import Curved
from ogive.glm.objective import Point
from ogive.glm.penalty import Terms
from ogive.sources import Batch, Blocks

# A row follows the step only this far, in units of 1 / concordance. At one, its residual would
# vanish. Stopping short leaves more of it than rounding could, so that it cannot vouch for a column
# with a curvature that it is about to lose.
REACH = 1 - 1e-8
# The relative error that rounding may leave in a sum of products, at about fifty units in the last
# place. A slope within it counts as balanced; what that could hide is of the order of its square.
ROUNDING = 1e-14


class DualPoint(NamedTuple):
    """All that the gap needs of the numbers u.

    Attributes
    ----------
    divergence : ndarray
        A bound on the sum over rows, for each independent problem.
    slope : ndarray
        v, in the shape of the coefficients.
    step : ndarray
        The one that they came from.
    """

    divergence: Array
    slope: Array
    step: Array


def dual_point(point: Point, steps: Sequence[Array], rows: Blocks[Curved]) -> DualPoint:
    """Let some `rows` follow a step to first order. Any others keep their own residuals.

    The step is given as a sum, so that a small correction is not lost in the rounding of the rest.
    If a row of curvature h moves by t, its term is at most h t² / (2 − κ|t|), where κ is the
    family's concordance. That follows from Bach's lower bound on the loss (2010, proposition 1).
    For softmax each class has such a term, and one whose probability rises needs only h t² / 2.
    """
    concordance, problems = point.problem.family.concordance, len(point.loss)

    def visit(block: Curved) -> tuple[Array, Array]:
        (design, curvature), move = block, _followed(block, steps, concordance)
        change = curvature.scale(move.copy())
        move /= 2 - concordance * curvature.fall(move)
        terms = np.vecdot(change.reshape(problems, -1), move.reshape(problems, -1))
        return terms, design.adjoint(change)

    (divergence, change), step = rows.sweep(visit), sum(steps[1:], steps[0])
    if point.penalty.blocks:  # A block is a sum of squares, so it acts as further rows.
        bend = point.penalty.blocks_times(step)
        divergence = divergence + point.by_problem(bend, step) / 2
        change = change + bend + point.penalty.blocks_times(point.coef)
    return DualPoint(divergence, point.loss_gradient + change, step)


def dual_point_of_intercepts(point: Point) -> DualPoint:
    """Return `dual_point` for Newton's step in the intercepts alone, which moves all rows alike."""
    problem, slope, step = point.problem, point.loss_gradient, np.zeros(point.coef.shape)
    if not problem.intercept:
        return DualPoint(np.zeros(len(point.loss)), slope, step)
    columns, pull = point.rows.sweep(Curved.intercept_columns), -slope[:, 0]
    if problem.coupled:  # The most curved class stands still.
        own = columns[:, :, 0].copy()
        own.flat[own.argmax()] *= 2
        move, failed = dposv(own, pull)[1:]
        slope, gain, fall = slope + move @ columns, move @ pull[:, None], np.ptp(move) + failed
    else:
        move = pull / columns[:, 0]
        slope, gain, fall = slope + move[:, None] * columns, move * pull, np.abs(move)
    slope[:, 0], step[:, 0], fall = 0, move, fall * problem.family.concordance
    return DualPoint(np.where(fall < REACH, gain / (2 - fall), inf), slope, step)


def _followed(block: Curved, steps: Sequence[Array], concordance: float) -> Array:
    """Return how far each row's scores go with a step."""
    design, curvature = block
    move = curvature.relative(design.scores(steps[0]))
    for step in steps[1:]:
        move += curvature.relative(design.scores(step))
    return curvature.limited(move, REACH / concordance) if concordance else move


def rounding_of_slopes(point: Point, rows: Blocks[Curved]) -> Array:
    """Return the slope, for each coefficient, that cannot be told from zero.

    It is ROUNDING times about √Σ (x·u)², the size of the terms that were added to find it, with
    each u taken in proportion to its row's curvature.
    """

    def visit(block: Curved) -> tuple[Array, Array]:
        curvature = block.curvature.diagonal
        return block.design.gram_diagonal(np.square(curvature)), np.add.reduce(curvature, axis=1)

    squares, totals = rows.sweep(visit)
    totals = totals.sum(keepdims=True) if point.problem.coupled else totals
    deviance = (point.deviance + point.problem.negligible)[:, None]
    rounding = ROUNDING * np.sqrt(squares / (totals[:, None] + 1e-300) + point.penalty.diagonal)
    rounding = rounding * np.sqrt(deviance)
    if point.problem.coupled:  # The slopes of all classes add up to zero, but for rounding.
        error = np.abs(np.add.reduce(point.loss_gradient))
        rounding += np.minimum(2 * error, len(rounding) ** 0.5 * rounding)
        rounding[squares.argmax(axis=0), np.arange(len(error))] += 2 * error
    return rounding


def measured_rounding(point: Point, steps: Sequence[Array]) -> Array:
    """Return the same from the terms themselves, which takes a dearer pass.

    A row with a wild cell has a far smaller u than its curvature suggests.
    """
    family, coef = point.problem.family, point.coef  # A point itself cannot go to a worker.

    def visit(batch: Batch) -> Array:
        design, target, weight, _ = batch
        _, residual, curvature = family.evaluate(batch.scores(coef), target, weight)
        change = curvature.scale(_followed(Curved(design, curvature), steps, family.concordance))
        return design.gram_diagonal(np.square(residual) + np.square(change))

    rounding = ROUNDING * np.sqrt(point.problem.blocks.sweep(visit))
    return rounding + ROUNDING * np.abs(point.penalty.times(point.coef))


def duality_gap(point: Point, dual: DualPoint, rounding: Array | None = None) -> Array:
    """Bound each independent problem's cost at a point, less the least cost that it can have."""
    penalty, coef = point.penalty, point.coef
    # How far each slope is from one that the penalty balances, beyond rounding.
    excess = penalty.subgradient(coef, dual.slope + penalty.ridge * coef)
    divergence = dual.divergence
    forgiven: Array | float = 0.0
    if rounding is not None:
        forgiven = np.minimum(np.maximum(excess, -rounding), rounding)
        # What is forgiven is still charged for along the step, which leaves only its square unpaid.
        divergence = divergence + point.by_problem(np.abs(forgiven), np.abs(dual.step))
    if penalty.smooth:
        excess = excess if rounding is None else excess - forgiven
        gap = divergence + point.by_problem(excess, excess * penalty.inverse_ridge) / 2
        return np.fmin(gap, point.deviance)
    # Where nothing else stops a coefficient, its slope must be within the lasso's weight. Shrinking
    # every u alike sees to that, and by convexity mixes the rows' terms with their deviance.
    balanced = excess == forgiven
    pull = -(dual.slope - forgiven)
    lower, upper = penalty.bounds
    endless = (penalty.ridge == 0) & np.isinf(np.where(pull > 0, upper, lower))
    outside = endless & ~balanced & (np.abs(pull) > penalty.lasso)
    shrink = _over(penalty.lasso + 0 * pull, np.abs(pull))[outside].min(initial=1.0)
    terms = _penalty_terms(penalty, coef, shrink * pull, endless)
    of_columns = terms.sum() if shrink < 1 else terms[~balanced].sum()
    if rounding is not None:
        # Rounding in one column's slope may hide the pull of a weak lasso on others that cancel
        # it, and so as much as the lasso costs in all.
        hidden = np.any((rounding > penalty.lasso) & (penalty.lasso > 0))
        unseen = np.where(rounding > penalty.lasso, rounding * hidden, np.abs(forgiven))
        of_columns += min(np.vdot(unseen, np.abs(coef)), (np.abs(coef) @ penalty.lasso).sum())
    gap = shrink * divergence + (1 - shrink) * point.deviance + of_columns
    return np.fmin(gap, point.deviance)


def relative_gap(point: Point, gap: Array) -> float:
    """Turn bounds on J − J* into one on the largest (J − J*) / J*."""
    least = np.maximum(point.deviance - gap, 0) + point.problem.negligible
    worst = max((gap / least).tolist())
    return worst if worst < 1e100 else inf


def _penalty_terms(penalty: Terms, coef: Array, pull: Array, endless: Array) -> Array:
    """Return Ω(w) + Ω*(pull) − pull·w, as the most that pull·b − Ω(b) gains from b = w."""
    beyond = np.where(endless, 0, np.sign(pull) * np.maximum(np.abs(pull) - penalty.lasso, 0))
    best = penalty.clip(_over(beyond, penalty.ridge))
    smooth = (best - coef) * (pull - penalty.ridge * (best + coef) / 2)
    return np.maximum(smooth - penalty.lasso * (np.abs(best) - np.abs(coef)), 0)


def _over(values: Array, divisor: Array) -> Array:
    """Divide, taking 0 / 0 as zero."""
    return np.divide(values, divisor, out=np.zeros(values.shape), where=values != 0)
