"""The normal equation: one pass and a proof from the Gram matrix, or refinement on the rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive.design import Array, WithIntercept
from ogive.design.dense import CENTRE_ROWS, FUSED_COLUMNS
from ogive.errors import InputError
from ogive.glm.cache import HessianCache
from ogive.glm.convergence import ROUNDING
from ogive.glm.descent import minimise
from ogive.glm.hessian.cholesky import MOST_ENTRIES, Cholesky, plus_ridge
from ogive.glm.least_squares.compensated import precise_gradient
from ogive.glm.objective import Point
from ogive.glm.penalty import Terms
from ogive.glm.problem import LARGEST_VALUE, Problem
from ogive.glm.proof import prove
from ogive.glm.result import Settings, Solution
from ogive.kernels import compiled
from ogive.optimize import Status
from ogive.sources import Batch

# The Gram matrix loses about as many digits as its least scaled eigenvalue has leading zeros. Past
# the first of these the solution is refined, and past the second with compensated arithmetic.
REFINE_BELOW, COMPENSATE_BELOW = 1e-3, 1e-5
MOST_REFINEMENTS = 6
# Columns within this many standard deviations of zero can be centred after the Gram matrix is
# taken, for the loss of little over a digit.
NEAR_ZERO = 5


class Moments(NamedTuple):
    """All that least squares needs of the rows: XᵀWX, YᵀWX and the diagonal of YᵀWY.

    Y is the target less its offset and less `level`, a typical value of it.
    """

    gram: Array
    cross: Array
    squares: Array
    level: Array

    def select(self, columns: Array) -> "Moments":
        """Return the moments of some columns."""
        if len(columns) == len(self.gram):
            return self
        return self._replace(gram=self.gram[np.ix_(columns, columns)], cross=self.cross[:, columns])

    def about_means(self, intercept: bool) -> Array:
        """Return `gram` for the slopes alone, with any intercept at its best."""
        if not intercept:
            return self.gram
        return self.gram[1:, 1:] - self.gram[1:, :1] * (self.gram[:1, 1:] / self.gram[0, 0])


def measure_moments(problem: Problem) -> Moments:
    """Take the moments in one pass."""
    if problem.width**2 > MOST_ENTRIES:
        raise InputError(
            f"The normal equation takes at most {int(MOST_ENTRIES**0.5):,} columns, "
            f"not {problem.width:,}. Use solver='auto'."
        )
    level = np.atleast_2d(problem.source.held.target)[:, :1] * float(problem.intercept)
    afterwards = _centres_afterwards(problem)

    def visit(batch: Batch) -> tuple[Array, Array, Array]:
        design, target, weight, offset = batch
        if afterwards and isinstance(design, WithIntercept):
            design = WithIntercept(design.inner, None)
        target = target - (level if offset is None else level + offset)
        return design.moments(weight, target)

    gram, cross, squares = problem.blocks.sweep(visit)
    if not gram.trace() + squares.sum() < LARGEST_VALUE**2:
        problem.refuse_values()
    if afterwards:
        for moments in (gram, gram.T, cross):
            moments[:, 1:] -= moments[:, :1] * problem.centre
    return Moments(gram, cross, squares, level[:, 0])


def _centres_afterwards(problem: Problem) -> bool:
    """Say whether the columns lie so near zero that a centred copy of the rows is not worth it."""
    design = problem.source.held.design
    if problem.small or (compiled.on and problem.width < FUSED_COLUMNS):
        return False
    if not (problem.intercept and design.dense):
        return False
    few = design.take(slice(None, None, design.shape[0] // CENTRE_ROWS + 1)).to_dense()
    return bool(np.all(np.abs(problem.centre) <= NEAR_ZERO * few.std(axis=0)))


def least_squares(
    problem: Problem, penalty: Terms, settings: Settings, moments: Moments
) -> Solution:
    """Minimise the squared error plus a quadratic penalty."""
    gram, cross, squares, level = moments
    whole = plus_ridge(gram, penalty.quadratic)
    factor, sizes = Cholesky(whole), np.sqrt(whole.diagonal())
    coef = factor.solve(cross) * bool(factor.least_pivot)
    costs = np.maximum(squares - np.vecdot(coef, cross), 0) / 2
    # One over the trace of the scaled inverse is at most the least eigenvalue.
    least = factor.least_pivot and 1 / np.square(factor.inverse_root() * sizes).sum()
    # The gap of a quadratic is gᵀH⁻¹g / 2. Rounding in the moments may hide this much of g, in
    # scaled columns, and of the cost.
    extent = np.sqrt(squares) + np.abs(coef) @ sizes
    hidden = ROUNDING * NEAR_ZERO**2 * extent
    slope = np.linalg.norm((coef @ whole - cross) / sizes, axis=1) + hidden * len(sizes) ** 0.5
    gap = float(np.max(slope**2 / least / np.maximum(costs - hidden * extent, 0)))
    eigenvalue = least * len(sizes) ** 0.5  # Midway between the bounds on that eigenvalue.
    coef[:, 0] += level
    history = [float(squares.sum() / 2), float(costs.sum())]
    # The cost of a nearly exact fit is a difference of near equals, so then a pass measures it.
    known = np.all(hidden * extent <= Settings.tol * costs)
    if eigenvalue > REFINE_BELOW and gap <= settings.accepted and known:
        return Solution(coef, costs, gap, Status.CONVERGED, history)
    point = Point(problem, penalty, coef)
    cache = HessianCache(point, "newton")
    given = _refined(point.using(cache.hessian_at(point)), eigenvalue < COMPENSATE_BELOW)
    point = Point(problem, penalty, problem.from_user(*given))
    gap = prove(point.using(cache.hessian_at(point)), cache, settings.accepted).gap
    if gap <= settings.accepted:
        history[1] = point.value
        return Solution(point.coef, point.costs, gap, Status.CONVERGED, history, given)
    solution = minimise(point, cache, replace(settings, solver="newton", progress=None))[1]
    return solution._replace(history=history[:1] + solution.history)


def _refined(point: Point, compensated: bool) -> tuple[Array, Array]:
    """Return slopes and intercepts after iterative refinement (Björck 1967) in the user's units."""
    problem, penalty, last = point.problem, point.penalty, np.inf
    slopes, intercept = problem.to_user(point.coef)
    for _ in range(MOST_REFINEMENTS):
        coef = problem.from_user(slopes, intercept)
        if compensated and problem.dense:
            given = np.column_stack([intercept, slopes]) if problem.intercept else slopes
            gradient = _precise_gradient(problem, given)
        else:
            gradient = problem.evaluate(coef)[1]
        gradient = (gradient + penalty.times(coef)).ravel()
        step = point.preconditioner(gradient)
        slope_step, intercept_step = problem.to_user(step.reshape(coef.shape))
        slopes, intercept = slopes - slope_step, intercept - intercept_step
        if not (compensated and (gain := gradient @ step) < last / 4):
            break
        last = gain
    return slopes, intercept


def _precise_gradient(problem: Problem, given: Array) -> Array:
    """Return the loss's gradient in the solvers' coordinates, at coefficients in the user's."""
    intercept = problem.intercept
    blocks = problem.source.blocks(problem.outputs, lambda batch: batch)
    gradient = blocks.sweep(lambda batch: precise_gradient(batch, given, intercept))
    gradient[:, intercept:] -= gradient[:, :1] * problem.centre
    return gradient
