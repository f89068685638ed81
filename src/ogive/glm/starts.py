"""Where a fit starts: at the solution of an easier problem. A poor start costs only passes."""

from contextlib import suppress
from math import exp, inf
from typing import NamedTuple

import numpy as np

from ogive.design import Array
from ogive.errors import InputError
from ogive.glm.descent import POLISHED_ENTRIES, approach
from ogive.glm.hessian.full import full_structure
from ogive.glm.hessian.structure import HEALTHY_DOUBLE, HEALTHY_SINGLE, Hessian, Survey
from ogive.glm.ladder import ROWS_PER_COLUMN
from ogive.glm.objective import Point
from ogive.glm.penalty import Terms
from ogive.glm.problem import SMALL_ENTRIES, Problem
from ogive.glm.result import LEAST_TOL, Settings

# A long table starts from this share of its rows, and at least this many for each column. Each
# pass then gains about three digits, so that three or four reach the optimum.
SAMPLED_SHARE, SAMPLED_PER_COLUMN = 1 / 20, 300
# A sample is worth fitting if it has this many rows, and is at most this share of them all.
FEWEST_SAMPLED, GREATEST_SHARE = 3_000, 1 / 6
# A fit that only finds a start takes at most this many steps.
MOST_STEPS = 30
# In a sample's own terms: enough that a level seen only in one class starts within about ±2.
LEVEL_RIDGE = 0.3
# Up to this many coefficients, a small table's Hessian costs too little to plan around.
FEW_COEFFICIENTS = 128
# From this many products in a Hessian, single precision pays for itself.
SINGLE_FROM = 200_000
# A step is shortened unless it gains this share of what it promised.
ENOUGH_GAIN = 0.6
# The gap that single precision aims for, and that below which a Hessian serves further steps.
SINGLE_TOL, KEPT_HESSIAN = 1e-10, 1e-4


class Beginning(NamedTuple):
    """A first point, with the last Hessian and the costs of any steps that led to it."""

    point: Point
    hessian: Hessian | None = None
    history: tuple[float, ...] = ()


class _Guess(NamedTuple):
    """Coefficients, and what they seemed to cost on the easier problem."""

    coef: Array
    cost: float
    hessian: Hessian | None = None
    history: tuple[float, ...] = ()


def first_point(problem: Problem, penalty: Terms, shortcuts: bool = True) -> Point:
    """Evaluate the cost at the best start that is cheap to find."""
    return find_start(problem, penalty, Settings() if shortcuts else None).point


def find_start(problem: Problem, penalty: Terms, settings: Settings | None) -> Beginning:
    """Find that start, within the limit on iterations. With no settings, take no shortcut."""
    guess = None
    with suppress(InputError):  # Single precision overflows sooner. A bad value is named below.
        guess = _from_sample(problem, penalty) if settings else None
        if settings and _suits_newton(problem, penalty):
            polished = problem.rows * problem.width <= POLISHED_ENTRIES
            rough = problem if polished else problem.in_single_precision()
            tol = LEAST_TOL / 3 if polished else SINGLE_TOL
            guess = _by_newton(rough, penalty, guess and guess.coef, tol, settings)
    if guess is not None:
        point = Point(problem, penalty, guess.coef)
        # A sample may miss a wild cell, or separate the classes where the whole does not.
        if point.is_finite() and point.value < guess.cost + abs(guess.cost) / 2:
            return Beginning(point, guess.hessian, guess.history)
    return Beginning(Point(problem, penalty, penalty.clip(problem.null_start())).checked())


def _suits_newton(problem: Problem, penalty: Terms) -> bool:
    size = problem.width * (problem.outputs - problem.coupled)
    smooth = penalty.smooth and problem.family.concordance > 0
    small = problem.in_memory and problem.dense and problem.rows * problem.width <= SMALL_ENTRIES
    return smooth and small and size <= min(FEW_COEFFICIENTS, problem.rows)


def _by_newton(
    problem: Problem, penalty: Terms, coef: Array | None, tol: float, settings: Settings
) -> _Guess:
    """Take bare Newton steps, since on a small table the safeguards cost more than the passes."""
    large = problem.rows * (problem.width * problem.outputs) ** 2 > SINGLE_FROM
    precision = np.float32 if large else problem.precision
    point = Point(problem, penalty, problem.null_start() if coef is None else coef)
    # Curvature falls on the way, so that steps stop short, unless a class is rare and it rises.
    boldness = 3 * exp(-np.abs(point.coef[:, 0]).max()) * (coef is None)
    structure, history, gap, last = full_structure(problem.coupled), [point.value], inf, inf
    while len(history) < min(settings.limit, MOST_STEPS):
        if fresh := gap > min(KEPT_HESSIAN, last / 100):
            hessian = structure.along(Survey(point, point.rows, inf, precision), None)
            if hessian.health < (HEALTHY_SINGLE if precision == np.float32 else HEALTHY_DOUBLE):
                if precision == problem.precision:
                    break
                precision = problem.precision
                continue
        step, size = hessian.inverse()(point.gradient), abs(point.value) + 1e-300
        last, gap = gap, float(step.dot(point.gradient)) / 2 / size
        step = step.reshape(point.coef.shape)
        if settings.progress is not None:
            settings.progress(len(history), gap)
        # A step multiplies the gap by about what that was where its Hessian was measured.
        if gap <= tol or gap * (3 * gap if fresh else gap / last) <= tol:
            return _Guess(point.coef - step, point.value, hessian, tuple(history))
        for share in (1 + min(gap, 0.5) * boldness, 0.4, 0.15, 0.03):
            trial = Point(problem, penalty, point.coef - share * step)
            if (point.value - trial.value) / size > ENOUGH_GAIN * min(share, 1) * gap - 1e-6:
                break
        else:
            break
        point = trial
        history.append(point.value)
    return _Guess(point.coef, point.value, None, tuple(history[:-1]))


def _from_sample(problem: Problem, penalty: Terms) -> _Guess | None:
    """Fit a sample, in single precision if it is dense, as closely as its noise warrants."""
    if (rows := _sample_rows(problem)) is None:
        return None
    sample = problem.sample(rows)
    if problem.dense:
        sample, ridge = sample.in_single_precision(), penalty.ridge
    else:
        ridge = np.maximum(penalty.ridge, LEVEL_RIDGE * problem.rows / sample.rows)
        ridge[: problem.intercept] = 0
    steadied = Terms(ridge, penalty.lasso, penalty.bounds, penalty.blocks)
    noise = min(problem.width * problem.outputs / sample.rows / 8, 0.003)
    if _suits_newton(sample, steadied):
        return _Guess(*_by_newton(sample, steadied, None, noise / 30, Settings())[:2])
    near = approach(first_point(sample, steadied), Settings(tol=noise, max_iter=MOST_STEPS))
    coef = near.proposal.reshape(near.coef.shape) if near.gap < 0.01 else near.coef
    return _Guess(penalty.clip(coef), near.value)


def _sample_rows(problem: Problem) -> float | None:
    """Return how many rows to start from, if any sample would pay."""
    if not problem.in_memory:
        return problem.rows
    rows = max(SAMPLED_SHARE * problem.rows, SAMPLED_PER_COLUMN * problem.width, FEWEST_SAMPLED)
    rows = min(rows, GREATEST_SHARE * problem.rows)
    enough = rows >= max(FEWEST_SAMPLED, ROWS_PER_COLUMN * problem.width * problem.curvatures)
    return rows if problem.dense and enough and problem.family.concordance else None
