"""From a solution to the coefficients that a user gets, with a gap that holds for those.

The proof of a solution is a lower bound on J*. So after any rounding or change of units, the new
gap follows from the rise in cost.
"""

from math import inf

import numpy as np

from ogive.design import Array
from ogive.glm.objective import Point
from ogive.glm.penalty import Terms
from ogive.glm.presolve import Columns
from ogive.glm.problem import Problem
from ogive.glm.result import Fit, Settings, Solution
from ogive.optimize import Status
from ogive.optimize.line_search import COST_NOISE

ROUNDED_AWAY = (
    "The optimum was found, but double precision cannot express it in the units of these columns. "
    "Subtract a typical value from any column that is far from zero."
)
# An error in the intercept whose square is this share of the mean cost is not worth a pass.
HARMLESS = 1e-20


def as_returned(
    problem: Problem, penalty: Terms, solution: Solution, columns: Columns, settings: Settings
) -> Fit:
    """Return a solution on every column, in the user's units, and in float32 if that will do."""
    fit = _widened(problem, penalty, solution, columns, settings)
    if columns.basis is not None and fit.gap > max(2 * solution.gap, settings.accepted):
        # Shared among aliases of very different sizes, the coefficients lost their digits.
        return _widened(problem, penalty, solution, columns._replace(basis=None), settings)
    return fit


def _widened(
    problem: Problem, penalty: Terms, solution: Solution, columns: Columns, settings: Settings
) -> Fit:
    coef = columns.widen(solution.coef, penalty, problem.intercept)
    slopes, intercept = problem.to_user(coef)
    if solution.given is not None and coef is solution.coef:
        slopes, intercept = solution.given
    if problem.coupled and not penalty.smooth and problem.intercept:
        # A common shift changes nothing, if the rounding that it brings is judged too.
        shift = np.c_[np.full(len(coef), intercept.mean()), np.zeros(slopes.shape)]
        solution = solution._replace(coef=(coef := coef - shift))
        intercept = intercept - intercept.mean()
    gap, status = solution.gap, solution.status

    def rise_of(slopes: Array, intercept: Array) -> float:
        point = Point(problem, penalty, problem.from_user(slopes, intercept))
        # Large coefficients of aliased columns cancel, so a pass cannot measure their rounding
        # error in the scores. Bound it instead.
        hidden: Array | float = 0.0
        if columns.basis is not None:
            error = np.linalg.norm(2**-52 * np.abs(coef[:, columns.free]) @ columns.basis.sizes)
            hidden = error * (error + np.sqrt(point.deviance / problem.rows))
        return _rise(point, solution._replace(coef=coef), hidden)

    changed = columns.basis is not None
    if problem.intercept and not changed and (solution.given is None or coef is not solution.coef):
        changed = not _is_harmless(problem, solution, intercept)
    if changed and gap < inf:
        gap += rise_of(slopes, intercept) * (1 + gap)
    if settings.precision == np.float32:
        single = _in_single_precision(problem, penalty, slopes, intercept)
        rise = rise_of(*single)
        # If the fit has not converged, rounding may at most double its gap.
        room = settings.accepted - gap if status is Status.CONVERGED else min(gap, 1.0)
        if rise * (1 + min(gap, 1.0)) <= room:
            (slopes, intercept), gap = single, gap + (rise and rise * (1 + gap))
    converged = status is Status.CONVERGED and gap <= settings.accepted
    message = ROUNDED_AWAY if status is Status.CONVERGED and not converged else status.value
    history = np.array(solution.history) / problem.rows
    return Fit(slopes, intercept, history, gap, converged, message)


def _is_harmless(problem: Problem, solution: Solution, intercept: Array) -> bool:
    """Say whether rounding the intercepts to double precision is sure to cost next to nothing."""
    weight, error = problem.source.held.weight, 2**-53 * max(map(abs, intercept.tolist()))
    total = problem.rows * (1.0 if weight is None else float(weight.mean()))
    return bool(error * error * total <= HARMLESS * min(map(abs, solution.costs.tolist())))


def _rise(point: Point, solution: Solution, hidden: Array | float) -> float:
    """Return the relative rise in cost from a solution to `point`, plus a `hidden` part."""
    if not point.is_finite():
        return inf
    problem, penalty = point.problem, point.penalty
    # Two costs may differ by less than their rounding. By convexity the rise is at most the slope
    # times the move, and from an optimum it is about half of that.
    slope = point.gradient.reshape(point.coef.shape) + penalty.lasso * np.sign(point.coef)
    most = point.by_problem(slope, point.coef - solution.coef)
    measured, noise = point.costs - solution.costs, COST_NOISE * np.abs(solution.costs)
    rise = np.maximum(np.clip(measured, most / 2, most), 2 * (measured - noise))
    least = np.maximum(solution.costs - problem.saturated, 0) + problem.negligible
    return float(((np.maximum(rise, 0) + hidden) / least).max())


def _in_single_precision(
    problem: Problem, penalty: Terms, slopes: Array, intercept: Array
) -> tuple[Array, Array]:
    """Round the slopes, never past a bound, and let the intercepts make up for it."""
    single = slopes.astype(np.float32)
    lower, upper = penalty.bounds[:, problem.intercept :]
    single = np.where(single < lower, np.nextafter(single, np.float32(inf)), single)
    single = np.where(single > upper, np.nextafter(single, np.float32(-inf)), single)
    if np.any(single < lower):  # No such number lies between the bounds.
        return slopes, intercept
    return single, (intercept + (slopes - single) @ problem.centre).astype(np.float32)
