"""L1 fits on the few columns that matter, checked against all the rest."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ogive.design import Array
from ogive.glm.penalty import Penalty
from ogive.glm.problem import Problem
from ogive.glm.proximal import LassoPoint, lasso_objective, proximal_newton
from ogive.glm.result import Fit, Settings
from ogive.optimize import Status, drive
from ogive.sources import Batch

# A table with no more columns than this is its own working set.
FEW_COLUMNS = 100
# One working set serves, and one pass checks, all strengths down to this share of the first.
STRETCH = 0.75
# Columns join when their gradient is within this share of what would move them from zero.
NEARLY = 0.85
# While columns are still being left out for want of room, a rough solve is enough.
ROUGH_TOL = 1e-3


def follow_lasso(
    problem: Problem, penalties: Sequence[Penalty], settings: Settings, coef: Array
) -> Iterator[Fit]:
    """Fit each of some ever weaker penalties, each from the one before and the first from `coef`."""
    if problem.width <= FEW_COLUMNS:
        yield from _follow(problem, penalties, np.arange(problem.width), settings, coef)
        return
    pull = _pulls(problem, np.arange(problem.width), coef[None])[0]
    if not np.isfinite(pull).all():
        problem.refuse_values()
    joined = np.zeros(problem.width, bool)
    earlier: list[float] = []
    while penalties:
        stretch = [p for p in penalties if p.strength >= STRETCH * penalties[0].strength]
        lassos = [p.lasso(problem.columns, problem.intercept) for p in stretch]
        columns, complete = _choose(pull, lassos[-1], joined | coef.any(axis=0))
        tol = settings.tol if complete else max(settings.tol, ROUGH_TOL)
        limits = Settings(
            tol=tol, max_iter=settings.limit - len(earlier), progress=settings.progress
        )
        narrow = problem if len(columns) == problem.width else problem.select(columns)
        fits = list(
            _follow(narrow, stretch if complete else stretch[:1], columns, limits, coef, problem)
        )
        coefs = np.array([problem.from_user(fit.coef, fit.intercept) for fit in fits])
        pulls = (
            _pulls(problem, columns, coefs)
            if narrow is not problem
            else np.zeros((len(fits), problem.width))
        )
        for fit, coef, pull, lasso in zip(fits, coefs, pulls, lassos, strict=False):  # noqa: B007
            left_out = pull > lasso
            left_out[columns] = False
            fit.history = np.concatenate([earlier, fit.history])
            if (left_out.any() or not complete) and fit.iterations < settings.limit:
                # Columns that were ever tried stay in, so the search cannot go round in circles.
                joined |= left_out & complete
                joined[columns] |= complete
                earlier = list(fit.history[:-1]) or [fit.cost]
                break
            if left_out.any() or not complete:
                fit.converged, fit.gap, fit.message = False, np.inf, Status.EXHAUSTED.value
            penalties, earlier = penalties[1:], []
            joined[:] = False
            yield fit


def _choose(pull: Array, lasso: Array, kept: Array) -> tuple[Array, bool]:
    """Return the working set, and whether it has room for every column that wants to move."""
    kept = kept | (lasso == 0)
    urge = np.where(kept, 0, pull / lasso)
    room = max(np.count_nonzero(kept), FEW_COLUMNS)
    joining = np.flatnonzero(urge > NEARLY)
    if len(joining) > room:
        joining = joining[np.argpartition(-urge[joining], room)[:room]]
    kept[joining] = True
    if np.count_nonzero(kept) > 0.8 * len(kept):
        return np.arange(len(kept)), True
    kept[urge.argmax()] = True  # Never an empty set.
    return np.flatnonzero(kept), np.count_nonzero(urge > 1) <= 4 * room


def _follow(
    narrow: Problem,
    penalties: Sequence[Penalty],
    columns: Array,
    settings: Settings,
    coef: Array,
    whole: Problem | None = None,
) -> Iterator[Fit]:
    """Solve on a working set, and give the fits in terms of all the columns."""
    whole = whole or narrow
    progress = settings.progress
    watch = None if progress is None else lambda step, point: progress(step, point.gap)
    smooth: Any = None
    for penalty in penalties:
        ridge = penalty.ridge(whole.columns, whole.intercept)[columns]
        lasso = np.tile(penalty.lasso(whole.columns, whole.intercept)[columns], whole.outputs)
        if smooth is None:
            smooth = lasso_objective(narrow, ridge).at(coef[:, columns])
        else:
            smooth = smooth.under(smooth.objective.with_ridge(ridge))
        start = LassoPoint(smooth, lasso, settings.tol)
        point, status, history = drive(proximal_newton, start, settings.tol, settings.limit, watch)
        smooth, converged = point.smooth, status is Status.CONVERGED
        coef = np.zeros(coef.shape)
        coef[:, columns] = (point.proposal.x if converged else point.x).reshape(len(coef), -1)
        slopes, intercept = whole.to_user(coef)
        intercept -= intercept.mean() * whole.coupled
        costs = np.array(history) / whole.rows
        yield Fit(slopes, intercept, costs, point.gap, converged, status.value)


def _pulls(problem: Problem, columns: Array, coefs: Array) -> Array:
    """Return, for each set of coefficients, each column's largest gradient. One pass serves all."""
    loss, stacked = problem.loss, coefs[:, :, columns].reshape(-1, len(columns))

    def visit(batch: Batch) -> Array:
        design = batch.design if len(columns) == problem_width else batch.design.select(columns)
        scores = design.apply(stacked).reshape(len(coefs), loss.outputs, -1)
        if batch.offset is not None:
            scores += batch.offset
        residuals = [loss.evaluate(s, batch.target, batch.weight).residual for s in scores]
        return batch.design.adjoint(np.concatenate(residuals))

    problem_width = problem.width
    return np.abs(problem.blocks.sweep(visit)).reshape(coefs.shape).max(axis=1)
