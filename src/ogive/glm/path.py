"""A run of fits under ever weaker penalties, each starting where the last one ended."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ogive.design import Array
from ogive.glm.curvature import Curved
from ogive.glm.least_squares import least_squares, measure_moments
from ogive.glm.penalty import Penalty
from ogive.glm.problem import Problem
from ogive.glm.result import Fit, Settings
from ogive.glm.smooth import descend, make_objective, report
from ogive.glm.solve import solve, solves_directly
from ogive.glm.starts import first_point
from ogive.glm.working_sets import follow_lasso
from ogive.sources import Blocks

# This many times a column's curvature, a ridge has flattened its coefficient.
OVERWHELMING = 10.0


def follow_path(
    problem: Problem,
    penalty: Penalty,
    lambdas: Sequence[float] | Array,
    settings: Settings,
    start: tuple[Array, Array] | None = None,
) -> Iterator[Fit]:
    """Yield a fit for each of some decreasing strengths. Run this inside `numerics()`."""
    penalties = [replace(penalty, strength=float(value)) for value in lambdas if value > 0]
    ridges = [each.ridge(problem.columns, problem.intercept) for each in penalties[:1]]
    if not penalties:
        pass
    elif penalty.l1_ratio > 0:
        coef = problem.null_start() if start is None else problem.from_user(*start)
        yield from follow_lasso(problem, penalties, settings, coef)
    elif solves_directly(problem, ridges[0], settings):
        moments = measure_moments(problem)
        for each in penalties:
            ridge = each.ridge(problem.columns, problem.intercept)
            yield least_squares(problem, ridge, settings.tol, moments)
    else:
        point = first_point(make_objective(problem, ridges[0], settings), settings, start)
        for each in penalties:
            if each is not penalties[0]:
                ridge = each.ridge(problem.columns, problem.intercept)
                point = point.under(point.objective.with_ridge(ridge))
            outcome = descend(point, settings)
            point = outcome.point
            yield report(outcome)
    for _ in range(len(lambdas) - len(penalties)):
        yield solve(problem, Penalty(), settings)


def strength_range(problem: Problem, penalty: Penalty) -> tuple[float, float]:
    """Return the λ at which a path begins, and one that leaves even the faintest column free.

    With an L1 part this is the least λ that keeps every penalised coefficient at zero. A ridge
    has no such point, so there it is one that overwhelms a typical column.
    """
    unit = replace(penalty, strength=1.0)
    weights = (unit.lasso if unit.has_l1 else unit.ridge)(problem.columns, problem.intercept)
    penalised = weights > 0
    coef = np.zeros((problem.outputs, problem.width))
    if not penalised.all():
        free = np.flatnonzero(~penalised)
        if len(free) == problem.intercept and problem.source.pilot.offset is None:
            coef = problem.null_start()
        else:
            narrow = problem.select(free)
            fit = solve(narrow, Penalty())
            coef[:, free] = narrow.from_user(fit.coef, fit.intercept)
    _, gradient, curved = problem.evaluate(coef)
    if not np.isfinite(gradient).all():
        problem.refuse_values()
    if unit.has_l1:
        # A hair above, so that rounding cannot let the first column in.
        sizes = np.abs(gradient).max(axis=0)[penalised] / weights[penalised]
        top = float(sizes.max(initial=0)) * (1 + 1e-12) or 1.0
        return top, float(sizes[sizes > 1e-12 * top].min(initial=top)) / OVERWHELMING
    sizes = _spreads(problem, curved)[penalised] / weights[penalised]
    sizes = sizes[sizes > 0] if sizes.any() else np.ones(1)
    # Weighing by size keeps a crowd of rare levels from hiding the columns that matter.
    top = OVERWHELMING * float(np.average(sizes, weights=np.log1p(sizes)))
    return top, max(float(sizes.min()) / OVERWHELMING**2, 1e-20 * top)


def _spreads(problem: Problem, curved: Blocks[Curved]) -> Array:
    """Return each column's curvature about its own mean, averaged over the outputs."""

    def visit(block: Curved) -> tuple[Array, Array]:
        weight = block.curvature.diagonal
        return block.design.gram_diagonal(weight), block.design.adjoint(weight)

    squares, sums = curved.sweep(visit)
    spreads = squares - sums**2 / sums[:, :1] if problem.intercept else squares
    return np.where(spreads > 1e-12 * squares, spreads, 0).mean(axis=0)
