"""From a problem and a penalty to a fit: the choice of method, and the account of the result."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from ogive.design import Array
from ogive.errors import InputError
from ogive.glm.least_squares import least_squares
from ogive.glm.losses import Squared
from ogive.glm.penalty import Penalty
from ogive.glm.plans import MOST_ENTRIES
from ogive.glm.problem import Problem
from ogive.glm.result import Fit, Settings
from ogive.glm.separation import guard_fit
from ogive.glm.smooth import descend, finish, make_objective, report
from ogive.glm.starts import first_point
from ogive.glm.working_sets import follow_lasso
from ogive.optimize import drive, fixed_step_descent
from ogive.sources import serial_blas

# Beyond this many columns, passes over sparse rows beat factorising their Gram matrix.
SPARSE_NORMAL_COLUMNS = 1_500


@contextmanager
def numerics() -> Iterator[None]:
    """Hold BLAS to one thread, and let a trial step overflow quietly: its search backs off."""
    with serial_blas, np.errstate(all="ignore"):
        yield


def solve(
    problem: Problem,
    penalty: Penalty,
    settings: Settings = Settings(),  # noqa: B008 (it is frozen)
    start: tuple[Array, Array] | None = None,
) -> Fit:
    """Minimise the problem's loss plus the penalty, from (slopes, intercepts) if given."""
    with numerics():
        all_penalised = penalty.strength > 0 and penalty.factors is None
        if not (all_penalised or isinstance(problem.loss, Squared)):
            shape = (problem.columns, problem.intercept)
            free = np.flatnonzero(penalty.ridge(*shape) + penalty.lasso(*shape) == 0)
            if len(free) > problem.intercept:
                run = partial(_minimise, problem, penalty)
                return guard_fit(run, problem, free, settings, start)
        return _minimise(problem, penalty, settings, start)


def _minimise(
    problem: Problem, penalty: Penalty, settings: Settings, start: tuple[Array, Array] | None
) -> Fit:
    ridge = penalty.ridge(problem.columns, problem.intercept)
    if penalty.has_l1:
        if settings.learning_rate is not None or settings.solver == "normal":
            raise InputError(
                "An L1 penalty has no gradient at zero, so neither a fixed learning rate nor "
                "the normal equation can fit it. Use solver='auto'."
            )
        coef = problem.null_start() if start is None else problem.from_user(*start)
        return next(follow_lasso(problem, [penalty], settings, coef))
    if solves_directly(problem, ridge, settings):
        return least_squares(problem, ridge, settings.tol)
    if settings.learning_rate is not None:
        return _textbook_descent(problem, ridge, settings, start)
    objective = make_objective(problem, ridge, settings)
    point = first_point(objective, settings, start)
    return report(finish(descend(point, settings)))


def solves_directly(problem: Problem, ridge: Array, settings: Settings) -> bool:
    """Say whether the normal equation is what was asked for, or the fastest way."""
    if not isinstance(problem.loss, Squared):
        if settings.solver == "normal":
            raise InputError("The normal equation solves linear models only. Use solver='auto'.")
        return False
    if settings.solver != "auto":
        return settings.solver == "normal"
    if problem.width > max(problem.rows, 100) and problem.dense:
        return False
    if problem.dense or not ridge.any():
        return problem.width**2 <= MOST_ENTRIES
    return problem.width <= SPARSE_NORMAL_COLUMNS


def _textbook_descent(
    problem: Problem, ridge: Array, settings: Settings, start: tuple[Array, Array] | None
) -> Fit:
    """Take fixed steps from zero, on the columns exactly as they were given."""
    assert settings.learning_rate is not None
    problem = Problem(problem.source, problem.loss, problem.intercept)
    problem.centre = np.zeros(problem.columns)
    objective = make_objective(problem, ridge, settings)
    point = objective.at(problem.from_user(*start) if start else np.zeros(objective.shape))
    solver = partial(fixed_step_descent, rate=settings.learning_rate / problem.rows)
    return report(drive(solver, point, settings.tol, settings.limit), polish=False)
