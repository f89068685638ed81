"""Where a fit starts: at the solution of an easier problem. A poor start costs only passes."""

import numpy as np

from ogive.errors import InputError
from ogive.glm.descent import approach
from ogive.glm.ladder import ROWS_PER_COLUMN
from ogive.glm.objective import Point
from ogive.glm.penalty import Terms
from ogive.glm.problem import Problem
from ogive.glm.result import Settings

# A long table starts from this share of its rows, and at least this many for each column. Each
# pass then gains about three digits, so that three or four reach the optimum.
SAMPLED_SHARE, SAMPLED_PER_COLUMN = 1 / 20, 300
# A sample is worth fitting if it has this many rows, and is at most this share of them all.
FEWEST_SAMPLED, GREATEST_SHARE = 1_500, 1 / 6
# A fit that only finds a start takes at most this many steps.
MOST_STEPS = 30
# In a sample's own terms: enough that a level seen only in one class starts within about ±2.
LEVEL_RIDGE = 0.3


def first_point(problem: Problem, penalty: Terms, shortcuts: bool = True) -> Point:
    """Evaluate the cost at the best start that is cheap to find."""
    if shortcuts and (point := _from_sample(problem, penalty)) is not None:
        return point
    return Point(problem, penalty, penalty.clip(problem.null_start())).checked()


def _from_sample(problem: Problem, penalty: Terms) -> Point | None:
    """Fit a sample, in single precision if it is dense, as closely as its noise warrants."""
    if (rows := _sample_rows(problem)) is None:
        return None
    sample = problem.sample(rows)
    if problem.dense:
        sample.precision = np.float32
        ridge = penalty.ridge
    else:
        ridge = np.maximum(penalty.ridge, LEVEL_RIDGE * problem.rows / sample.rows)
        ridge[: problem.intercept] = 0
    steadied = Terms(ridge, penalty.lasso, penalty.bounds, penalty.blocks)
    noise = min(problem.width * problem.outputs / sample.rows / 8, 0.003)
    try:
        start = first_point(sample, steadied)
        near = approach(start, Settings(tol=noise, max_iter=MOST_STEPS))
    except InputError:  # Single precision overflows sooner. The problem itself names a bad value.
        return None
    coef = penalty.clip(near.proposal.reshape(near.coef.shape) if near.gap < 0.01 else near.coef)
    point = Point(problem, penalty, coef)
    # A sample may miss a wild cell, or separate the classes where the whole does not.
    return point if point.is_finite() and point.value < 1.5 * near.value else None


def _sample_rows(problem: Problem) -> float | None:
    """Return how many rows to start from, if any sample would pay."""
    if not problem.in_memory:
        return problem.rows
    rows = max(SAMPLED_SHARE * problem.rows, SAMPLED_PER_COLUMN * problem.width, FEWEST_SAMPLED)
    rows = min(rows, GREATEST_SHARE * problem.rows)
    enough = rows >= max(FEWEST_SAMPLED, ROWS_PER_COLUMN * problem.width * problem.curvatures)
    return rows if problem.dense and enough and problem.family.concordance else None
