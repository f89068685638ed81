"""The normal equation, solved stably: one pass, and refinement if the columns call for it."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ogive.design import Array, DenseDesign, WithIntercept
from ogive.design.dense import CENTRE_ROWS
from ogive.errors import InputError
from ogive.glm.compensated import precise_gradient
from ogive.glm.conditioning import HEALTHY_DOUBLE
from ogive.glm.objective import NEGLIGIBLE_COST
from ogive.glm.plans import MOST_ENTRIES
from ogive.glm.preconditioners import Cholesky
from ogive.glm.problem import LARGEST_VALUE, Problem
from ogive.glm.rank import Basis, find_basis
from ogive.glm.result import Fit
from ogive.optimize import Status
from ogive.sources import Batch

# The Gram matrix loses about as many digits as its health has leading zeros. Past the first of
# these the solution is refined, and past the second with compensated arithmetic.
REFINE_BELOW, COMPENSATE_BELOW = 1e-3, 1e-5
MOST_REFINEMENTS = 6
# Columns within this many standard deviations of zero lose little over a digit to their offset.
NEAR_ZERO = 5


class Moments(NamedTuple):
    """All that least squares needs of the rows: XᵀWX, YᵀWX and the diagonal of YᵀWY.

    Y is the target less its offset and less `level`, a typical value of it.
    """

    gram: Array
    cross: Array
    squares: Array
    level: Array

    def about_means(self, intercept: bool) -> tuple[Array, Array]:
        """Return `gram` and `cross` for the slopes alone, with any intercept at its best."""
        if not intercept:
            return self.gram, self.cross
        means = self.gram[:1, 1:] / self.gram[0, 0]
        return self.gram[1:, 1:] - self.gram[1:, :1] * means, self.cross[:, 1:] - self.cross[
            :, :1
        ] * means


def measure_moments(problem: Problem) -> Moments:
    """Take the moments in one pass."""
    if problem.width**2 > MOST_ENTRIES:
        raise InputError(
            f"The normal equation takes at most {int(MOST_ENTRIES**0.5):,} columns, "
            f"not {problem.width:,}. Use solver='auto'."
        )
    level = np.atleast_2d(problem.source.pilot.target)[:, :1] * float(problem.intercept)

    afterwards = _centres_afterwards(problem)

    def visit(batch: Batch) -> tuple[Array, Array, Array]:
        design, target, weight, offset = batch
        if afterwards and isinstance(design, WithIntercept):
            design = WithIntercept(DenseDesign(design.inner.to_dense()), None)
        else:
            design = design.centred(None, np.float64)
        target = target - (level if offset is None else level + offset)
        weighted = target if weight is None else target * weight
        gram = design.gram(None if weight is None else weight[None])[0]
        return gram, design.adjoint(weighted), np.vecdot(weighted, target)

    gram, cross, squares = problem.blocks.sweep(visit)
    if not gram.trace() + squares.sum() < LARGEST_VALUE**2:
        problem.refuse_values()
    if afterwards:
        for moments in (gram, gram.T, cross):
            moments[:, 1:] -= moments[:, :1] * problem.centre
    return Moments(gram, cross, squares, level[:, 0])


def _centres_afterwards(problem: Problem) -> bool:
    """Say whether the columns lie so near zero that a centred copy of the rows is not worth it."""
    design = problem.source.pilot.design
    if problem.small or not (problem.intercept and isinstance(design, DenseDesign)):
        return False
    few = design.take(slice(None, None, design.shape[0] // CENTRE_ROWS + 1)).to_dense()
    return bool(np.all(np.abs(problem.centre) <= NEAR_ZERO * few.std(axis=0)))


def least_squares(
    problem: Problem, ridge: Array, tol: float, moments: Moments | None = None
) -> Fit:
    """Minimise the squared error plus a ridge. Of equally good fits, return the shortest."""
    gram, cross, squares, level = moments or measure_moments(problem)
    factor = Cholesky(gram, ridge=ridge)
    solve, health = factor.solve, factor.health and _reciprocal_condition(factor, gram, ridge)
    basis: Basis | None = None
    if health < HEALTHY_DOUBLE:
        basis = find_basis(problem, problem.weighted_rows(), ridge, gram)
        kept = basis.kept
        solve, health = (
            lambda rows: rows @ kept.T @ kept,
            0.0 if basis.delicate else COMPENSATE_BELOW,
        )
    coef = solve(cross)
    costs = np.maximum(squares - np.vecdot(coef, cross), 0) / 2
    coef[:, 0] += level
    if basis is not None and len(basis.null):
        coef = basis.shortest(coef, problem.intercept)
    gap, (slopes, intercept) = 0.0, problem.to_user(coef)
    if health < REFINE_BELOW:
        floor = NEGLIGIBLE_COST * (squares + level**2 * gram[0, 0]) + np.finfo(float).tiny
        last = np.inf
        for _ in range(MOST_REFINEMENTS):
            gradient = _gradient(problem, slopes, intercept, ridge, health < COMPENSATE_BELOW)
            step = solve(gradient)
            gap = float(np.max(np.vecdot(gradient, step) / 2 / (costs + floor)))
            if basis is not None and len(basis.null):
                step = basis.shortest(step, problem.intercept)
            slope_step, intercept_step = problem.to_user(step)
            slopes, intercept = slopes - slope_step, intercept - intercept_step
            if gap > last / 4 or (health >= COMPENSATE_BELOW and gap <= tol):
                break
            last = gap
    status = Status.CONVERGED if gap <= max(tol, 1e-14) else Status.STALLED
    history = np.array([squares.sum() / 2, costs.sum()]) / problem.rows
    fit = Fit(slopes, intercept, history, gap, status is Status.CONVERGED, status.value)
    if basis is not None:
        fit.aliased = basis.aliased() - problem.intercept
    return fit


def _reciprocal_condition(factor: Cholesky, gram: Array, ridge: Array) -> float:
    """Estimate the least eigenvalue of the Hessian, scaled to have a diagonal of ones."""
    scaled = factor.factor / np.sqrt(gram.diagonal() + ridge)[:, None]
    return lapack.dpocon(scaled, 1.0, uplo="L")[0]


def _gradient(
    problem: Problem, slopes: Array, intercept: Array, ridge: Array, precise: bool
) -> Array:
    """Return the gradient in the solvers' coordinates, at coefficients in the user's."""
    coef, has_intercept = problem.from_user(slopes, intercept), problem.intercept
    if not (precise and problem.dense):
        return problem.evaluate(coef)[1] + ridge * coef
    given = np.column_stack([intercept, slopes]) if has_intercept else slopes
    blocks = problem.source.blocks(problem.outputs, lambda batch: batch)
    gradient = blocks.sweep(lambda batch: precise_gradient(batch, given, has_intercept))
    gradient[:, has_intercept:] -= gradient[:, :1] * problem.centre
    return gradient + ridge * coef
