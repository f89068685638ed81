"""Fits that look for separation, stop when they find it, and name the columns."""

from collections.abc import Callable
from dataclasses import replace
from math import inf

import numpy as np
from scipy.linalg import qr

from ogive.design import Array
from ogive.glm.information import column_basis, column_sizes, column_squares
from ogive.glm.losses import Logistic, OneVsAll
from ogive.glm.problem import Problem
from ogive.glm.result import Fit, Settings
from ogive.glm.separation.contests import altered, tally
from ogive.glm.separation.overlap import overlaps_plainly
from ogive.glm.separation.program import CLEAR_MARGIN, find_separation, separates_completely
from ogive.optimize import Status
from ogive.sources import Batch

ADVICE = (
    "The classes are separated, so the likelihood rises without end and some coefficients have no "
    "finite estimate. Use a penalty, or Firth's estimator: ogive.infer(..., firth=True)."
)
# A fit that has an optimum seldom needs more iterations than this.
FIRST_LOOK = 30
# Past this many coefficients the exact decision, which is cubic in them, would dwarf the fit.
MOST_COEFFICIENTS = 2_000
# A column's share of a direction of unit length, below which it takes no part in it.
NO_PART = 1e-6

Start = tuple[Array, Array] | None


def guard_fit(
    run: Callable[[Settings, Start], Fit],
    problem: Problem,
    free: Array,
    settings: Settings,
    start: Start,
) -> Fit:
    """Run a logistic fit unless its `free` columns, which have no penalty, separate the classes."""
    whole = len(free) == problem.width
    narrow = problem if whole else problem.select(free)
    exact = narrow.width * (narrow.outputs if narrow.coupled else 1) <= MOST_COEFFICIENTS
    stretch = settings.limit if settings.learning_rate else FIRST_LOOK
    earlier = np.empty(0)
    while True:
        fit = run(replace(settings, max_iter=min(stretch, settings.limit - len(earlier))), start)
        fit.history = np.concatenate([earlier, fit.history])
        if fit.message == Status.DIVERGED.value:
            return fit
        if not (exact and len(earlier)):
            coef = problem.from_user(fit.coef, fit.intercept)[:, free]
            found = _separated(narrow, coef if whole or not exact else narrow.null_start(), exact)
            if found is not None:
                slopes = free[found] - problem.intercept
                fit.separated = slopes[slopes >= 0]
                fit.aliased = np.setdiff1d(fit.aliased, fit.separated)
                return replace(fit, converged=False, gap=inf, message=ADVICE)
        if fit.message != Status.EXHAUSTED.value or fit.iterations >= settings.limit:
            return fit
        start, earlier = (fit.coef, fit.intercept), fit.history[:-1]
        stretch = settings.limit if exact else len(earlier)


def _separated(problem: Problem, coef: Array, exact: bool) -> Array | None:
    """Say which of the solvers' columns have no finite coefficient, or None if all have."""
    if isinstance(problem.loss, OneVsAll):
        each = (_separated(_one_class(problem, k), row[None], exact) for k, row in enumerate(coef))
        found = [columns for columns in each if columns is not None]
        return np.any(found, axis=0) if found else None
    if exact and problem.rows > problem.width and overlaps_plainly(problem, coef):
        return None
    separation = (find_separation if exact else separates_completely)(problem, coef)
    if separation is None:
        return None if exact else _lone_columns(problem)
    if separation.free is None:
        return column_squares(problem) > 0
    return _moving_columns(problem, coef, separation.free)


def _one_class(problem: Problem, label: int) -> Problem:
    """Return the binary problem of one class against the rest."""

    def change(batch: Batch) -> Batch:
        offset = batch.offset
        if offset is not None and offset.ndim == 2 and len(offset) > 1:
            offset = offset[label]
        return batch._replace(target=(batch.target == label) * 1.0, offset=offset)

    binary = altered(problem, change)
    binary.loss, binary.outputs = Logistic(), 1
    return binary


def _moving_columns(problem: Problem, coef: Array, directions: Array) -> Array:
    """Find the columns that take part in some directions, other than by being aliased."""
    sizes, aliases = column_sizes(problem), column_basis(problem).null
    if len(aliases):
        # Of columns that repeat each other, hold still those that the data pin down best.
        rows = problem.evaluate(coef)[2]
        curvature = rows.sweep(lambda block: block.design.gram_diagonal(block.curvature.diagonal))
        merit = np.sqrt(curvature.min(axis=0) / problem.rows) + NO_PART * sizes
        merit[: problem.intercept] = 0
        held = qr(aliases * merit, mode="r", pivoting=True)[1][: len(aliases)]
        directions = directions - directions[..., held] @ np.linalg.solve(aliases[:, held], aliases)
    return np.abs(directions * sizes).max(axis=(0, 1)) > NO_PART


def _lone_columns(problem: Problem) -> Array | None:
    """Find columns that are zero throughout one class, and check that together they separate."""
    classes = np.arange(max(problem.outputs, 2))[:, None]

    def visit(batch: Batch) -> tuple[Array, Array]:
        target = batch.target
        within = target == classes if problem.coupled else np.stack([target < 1, target > 0])
        within = within * (1.0 if batch.weight is None else batch.weight)
        return batch.design.gram_diagonal(within), batch.design.adjoint(within).sum(axis=0)

    squares, sums = problem.source.blocks(problem.outputs, lambda batch: batch).sweep(visit)
    slopes = -np.sign(sums) * (squares == 0)
    slopes = slopes if problem.coupled else slopes[1:] - slopes[:1]
    direction = problem.from_user(slopes, np.zeros(len(slopes)))
    won, lost, _ = tally(problem, direction, CLEAR_MARGIN)
    return np.count_nonzero(direction, axis=0) > 0 if won and not lost else None
