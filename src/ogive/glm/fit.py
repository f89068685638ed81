"""The one way into the engine: a path of fits, of which a single fit is the shortest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ogive.design import Array
from ogive.glm.absent_classes import ABSENT_INTERCEPT, PresentClasses
from ogive.glm.least_squares import least_squares, measure_moments
from ogive.glm.losses import Squared
from ogive.glm.nonnegative import nonnegative_least_squares
from ogive.glm.path import follow_path, strength_range
from ogive.glm.penalty import Penalty
from ogive.glm.problem import Problem
from ogive.glm.result import Fit, Settings
from ogive.glm.solve import numerics, solves_directly
from ogive.glm.solve import solve as solve_unbounded

__all__ = ["ABSENT_INTERCEPT", "fit_path", "numerics", "solve", "strength_range"]

Start = tuple[Array, Array] | None


def fit_path(
    problem: Problem,
    penalty: Penalty,
    lambdas: Sequence[float] | Array,
    settings: Settings,
    start: Start = None,
) -> Iterator[Fit]:
    """Yield a fit for each of some decreasing strengths."""
    fits = _fits(problem, penalty, lambdas, settings, start)
    while True:
        with numerics():
            fit = next(fits, None)
        if fit is None:
            return
        yield _rounded(fit, problem, settings)


def solve(
    problem: Problem,
    penalty: Penalty,
    settings: Settings = Settings(),  # noqa: B008 (it is frozen)
    start: Start = None,
) -> Fit:
    """Minimise the problem's loss plus the penalty, from (slopes, intercepts) if given."""
    if problem.source.pilot.weight is None or problem.loss.strata is None:
        return _rounded(_one(problem, penalty, settings, start), problem, settings)
    return next(fit_path(problem, penalty, [penalty.strength], settings, start))


def _fits(
    problem: Problem,
    penalty: Penalty,
    lambdas: Sequence[float] | Array,
    settings: Settings,
    start: Start,
) -> Iterator[Fit]:
    present = PresentClasses(problem)
    if start is not None and not present.mask.all():
        start = (start[0][present.mask], start[1][present.mask]) if problem.outputs > 1 else None
    plain = penalty.lower is None and penalty.upper is None
    plain = plain and (penalty.factors is None or bool(penalty.factors.all()))
    fits: Iterator[Fit]
    if present.mask.sum() < 2:
        fits = present.follow(penalty, np.asarray(lambdas), settings)
    elif plain and len(lambdas) > 1:
        fits = map(present.widen, follow_path(present.problem, penalty, lambdas, settings, start))
    else:
        each = (replace(penalty, strength=float(value)) for value in lambdas)
        fits = (present.widen(_one(present.problem, one, settings, start)) for one in each)
    for fit in fits:
        fit.present = None if present.mask.all() else present.mask
        yield fit


def _one(problem: Problem, penalty: Penalty, settings: Settings, start: Start) -> Fit:
    linear = isinstance(problem.loss, Squared)
    if penalty.lower is not None or penalty.upper is not None:
        positive = penalty.upper is None and penalty.lower is not None and not penalty.lower.any()
        if penalty.has_l1 or not (positive and linear):
            raise NotImplementedError("Only least squares with lower bounds of zero is solved.")
        with numerics():
            ridge = penalty.ridge(problem.columns, problem.intercept)
            return nonnegative_least_squares(problem, ridge)
    if linear and not penalty.strength:
        ridge = penalty.ridge(problem.columns, problem.intercept)
        if solves_directly(problem, ridge, settings):
            with numerics():
                moments = measure_moments(problem)
                fit = least_squares(problem, ridge, settings.tol, moments)
                fit.gram = moments.about_means(problem.intercept)[0]
            return fit
    return solve_unbounded(problem, penalty, settings, start)


def _rounded(fit: Fit, problem: Problem, settings: Settings) -> Fit:
    if settings.precision != np.float32:
        return fit
    spread = problem.source.pilot.target.std() if problem.loss.strata is None else 1.0
    if np.abs(fit.intercept).max() > 1e3 * spread:
        return fit
    coef = fit.coef.astype(np.float32)
    intercept = fit.intercept + (fit.coef - coef) @ problem.centre
    return replace(fit, coef=coef, intercept=intercept.astype(np.float32))
