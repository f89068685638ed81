"""Warm starts from an easier problem. A poor start costs only passes."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ogive.design import Array
from ogive.errors import InputError
from ogive.glm.cache import HessianCache
from ogive.glm.descent import POLISHED_ENTRIES, approach, minimise
from ogive.glm.ladder import ROWS_PER_COLUMN
from ogive.glm.objective import Point
from ogive.glm.penalty import Terms
from ogive.glm.problem import Problem
from ogive.glm.proof import prove_by_penalty
from ogive.glm.result import LEAST_TOL, Settings, Solution
from ogive.glm.small import (
    ANY_GAP,
    MOST_STEPS,
    ROUGH_GAP,
    WarmStart,
    by_newton,
    is_small,
    runs_compiled,
)
from ogive.optimize import Status
from ogive.sources import serial_blas

# A long table starts from this share of its rows, and at least this many for each column. Each
# pass then gains about three digits, so that three reach the optimum.
SAMPLED_SHARE, SAMPLED_PER_COLUMN = 1 / 50, 2_500
# A sample is worth fitting if it has this many rows, and is at most this share of them all.
FEWEST_SAMPLED, GREATEST_SHARE = 3_000, 1 / 7
# A table that is polished goes on to this gap, where its coefficients have about nine digits.
POLISHED_GAP = 1e-18
# The least ridge on a sparse sample. It keeps a level seen in only one class within about ±2.
LEVEL_RIDGE = 0.3


def first_point(problem: Problem, penalty: Terms, shortcuts: bool = True) -> Point:
    """Evaluate the cost at the best start that is cheap to find."""
    return find_start(problem, penalty, Settings() if shortcuts else None).point


def near_optimum(problem: Problem, penalty: Terms, settings: Settings) -> Point:
    """Return a point that seems to be within the tolerance, by the quickest way. No proof."""
    point, _, sampled, reached = find_start(
        problem, penalty, Settings() if settings.shortcuts else None
    )
    if reached and settings.tol >= Settings.tol:
        return point
    cache = HessianCache(point, settings.solver, sampled)
    del sampled  # It holds a copy of its rows.
    return approach(point, settings, cache)


def find_start(
    problem: Problem, penalty: Terms, settings: Settings | None, known: Point | None = None
) -> WarmStart:
    """Find a warm start from a sample or by plain Newton steps, or improve a `known` one.

    With `settings` of None, return the `known` point or else the model with no slopes.
    """
    near = None
    if known is None and settings and not runs_compiled(problem, penalty):
        with suppress(InputError):  # Single precision overflows sooner. A bad value is named below.
            if guess := _from_sample(problem, penalty):
                coef, near = guess
                known = Point(problem, penalty, coef)
                # A sample may miss a wild cell, or separate the classes where the whole does not.
                if not (known.is_finite() and known.value < near.value + abs(near.value) / 2):
                    known = near = None
    if settings and (is_small(problem, penalty) or runs_compiled(problem, penalty)):
        start = None if known is None else known.coef
        found = by_newton(problem, penalty, start, _aim(problem, settings), settings)
        if found.reached or (penalty.smooth and found.point.is_finite()):
            return found
    point = known or Point(problem, penalty, penalty.clip(problem.null_start())).checked()
    return WarmStart(point, (), near)


def in_one_kernel(
    problem: Problem,
    penalty: Terms,
    coef: Array | None,
    settings: Settings,
    earlier: Sequence[float] = (),
) -> tuple[Point, Solution] | None:
    """Fit a small problem with kinks in one kernel. Return None if it needs the full solver."""
    if not (settings.shortcuts and runs_compiled(problem, penalty)):
        return None
    point, history, _, reached = by_newton(
        problem, penalty, coef, _aim(problem, settings), settings
    )
    if not reached:
        return None
    costs = [*earlier, *history]
    if solution := if_proved(point, costs, settings):
        return point, solution
    with serial_blas:
        point, solution = minimise(point, HessianCache(point, "auto"), settings, costs)
    return None if solution.status is Status.STALLED else (point, solution)


def if_proved(point: Point, history: Sequence[float], settings: Settings) -> Solution | None:
    """Return a start as the solution, if the penalty alone proves that it is one."""
    if (gap := prove_by_penalty(point, settings.tol)) <= settings.tol:
        return Solution(point.coef, point.costs, gap, Status.CONVERGED, [*history, point.value])
    return None


def _aim(problem: Problem, settings: Settings) -> float:
    """Return the gap that the plain Newton steps on a small table are to reach."""
    polished = problem.rows * problem.width <= POLISHED_ENTRIES
    return POLISHED_GAP if polished else min(ROUGH_GAP, max(settings.tol / 4, LEAST_TOL))


def _from_sample(problem: Problem, penalty: Terms) -> tuple[Array, Point] | None:
    """Fit a sample as closely as its noise warrants, and return a start and the last point."""
    if (rows := _sample_rows(problem)) is None:
        return None
    if problem.dense:
        sample, ridge = problem.rough_sample(rows), penalty.ridge
    else:
        sample = problem.sample(rows)
        ridge = np.maximum(penalty.ridge, LEVEL_RIDGE * problem.rows / sample.rows)
        ridge[: problem.intercept] = 0
    steadied = Terms(ridge, penalty.lasso, penalty.bounds, penalty.blocks)
    noise = min(problem.width * problem.outputs / sample.rows / 2, 0.05)
    if is_small(sample, steadied):
        near = by_newton(sample, steadied, None, noise / 30, ANY_GAP).point
        return near.coef, near
    near = approach(first_point(sample, steadied), Settings(tol=noise, max_iter=MOST_STEPS))
    coef = near.proposal.reshape(near.coef.shape) if near.gap < 0.01 else near.coef
    return penalty.clip(coef), near


def _sample_rows(problem: Problem) -> float | None:
    """Return how many rows to start from, if any sample would pay."""
    if not problem.in_memory:
        return problem.rows
    rows = max(SAMPLED_SHARE * problem.rows, SAMPLED_PER_COLUMN * problem.width, FEWEST_SAMPLED)
    rows = min(rows, GREATEST_SHARE * problem.rows)
    enough = rows >= max(FEWEST_SAMPLED, ROWS_PER_COLUMN * problem.width * problem.curvatures)
    return rows if problem.dense and enough and problem.family.concordance else None
