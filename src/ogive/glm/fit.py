"""The entry to the engine: a path of fits, where a single fit is a path of one.

Every fit goes through the same checks for absent classes, aliases and separation, and ends with a
bound on the gap of the numbers that it returns.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, groupby, repeat
from math import inf
from operator import attrgetter
from typing import TypeAlias

import numpy as np

from ogive.design import Array, BinnedDesign
from ogive.errors import InputError
from ogive.glm.cache import HessianCache
from ogive.glm.costs import FILLING, Costs, factorising
from ogive.glm.descent import minimise
from ogive.glm.hessian.cholesky import MOST_ENTRIES
from ogive.glm.hessian.row_space import Span
from ogive.glm.least_squares.dual import by_dual, suits_dual
from ogive.glm.least_squares.normal_equation import Moments, least_squares, measure_moments
from ogive.glm.objective import Point
from ogive.glm.penalty import Penalty, Terms
from ogive.glm.presolve import (
    ABSENT_INTERCEPT,
    FEW_COLUMNS,
    needed_columns,
    present_classes,
    with_absent,
    without_absent,
)
from ogive.glm.problem import Problem
from ogive.glm.repacking import repacked
from ogive.glm.result import Fit, Settings, Solution
from ogive.glm.rounding import as_returned
from ogive.glm.separation import ADVICE, FIRST_LOOK, separated_columns
from ogive.glm.small import spares_blas
from ogive.glm.starts import find_start, if_proved
from ogive.glm.working_sets import WorkingSets
from ogive.kernels import compiled
from ogive.optimize import Status
from ogive.sources import serial_blas

# Slopes and intercepts, in the user's units.
Start: TypeAlias = tuple[Array, Array] | None

# Sparse rows with a ridge take the normal equation if it costs at most this many passes.
NORMAL_WORTH = 100
# A wide table is first solved in the span of its rows, if that costs at most this many passes. It
# is solved there to about rounding level, so that the wide fit has only to confirm it.
SPAN_WORTH, SPAN_SETTINGS = 60, Settings(tol=1e-18, max_iter=1_000)


@contextmanager
def numerics() -> Iterator[None]:
    """Limit BLAS to one thread, and silence overflow, from which a line search backs off."""
    with serial_blas, np.errstate(all="ignore"):
        yield


def solve(
    problem: Problem,
    penalty: Penalty,
    settings: Settings = Settings(),  # noqa: B008 (it is frozen)
    start: Start = None,
) -> Fit:
    """Minimise the problem's loss plus the penalty."""
    return next(fit_path(problem, penalty, [penalty.strength], settings, [start]))


def fit_path(
    problem: Problem,
    penalty: Penalty,
    lambdas: Sequence[float] | Array,
    settings: Settings,
    starts: Iterable[Start] = (),
) -> Iterator[Fit]:
    """Yield a fit for each of some decreasing strengths, each warm-started from the last.

    `starts` may give a warm start for each fit. It is read lazily, so a start may depend on the
    fits so far. With a lasso or bounds, only the first is used.
    """
    compiled.consider(len(lambdas) * Costs(problem).compiled_saving())
    penalties = [penalty.terms(problem.columns, problem.intercept, float(each)) for each in lambdas]
    fits = _with_every_class(problem, penalties, settings, chain(starts, repeat(None)))
    for each in penalties:
        # Setting the limit on BLAS threads takes as long as a small fit, so skip it if possible.
        with np.errstate(all="ignore") if spares_blas(problem, each) else numerics():
            fit = next(fits)
        yield fit


def _with_every_class(
    problem: Problem, penalties: Sequence[Terms], settings: Settings, starts: Iterator[Start]
) -> Iterator[Fit]:
    """Fit the classes that have weight. Any others get a probability of nil."""
    if (present := present_classes(problem)) is None:
        # Which columns are free is the same all along a path, except at a strength of zero.
        for _, alike in groupby(penalties, lambda penalty: penalty.absent):
            yield from _checked_path(problem, list(alike), settings, starts)
        return
    flat = penalties[0].clip(np.zeros(problem.width))[1:]
    if present.sum() > 1:
        starts = (each and (each[0][present], each[1][present]) for each in starts)
        fits = _with_every_class(without_absent(problem, present), penalties, settings, starts)
    else:
        lowest = problem.source.held.design.apply(flat[None]).min(initial=0)
        certain = Fit(
            flat[None], np.array([-ABSENT_INTERCEPT - lowest]), np.zeros(1), 0.0, True, ""
        )
        fits = (certain for _ in penalties)
    yield from (with_absent(fit, problem, present, flat) for fit in fits)


def _checked_path(
    problem: Problem, penalties: Sequence[Terms], settings: Settings, starts: Iterator[Start]
) -> Iterator[Fit]:
    """Look for separation and aliases, fit what is left, and report it in the user's terms."""
    first = penalties[0]
    moments = measure_moments(problem) if _solves_directly(problem, first, settings) else None
    columns = needed_columns(problem, first, moments and moments.gram)
    if settings.learning_rate is not None:  # Fixed steps are defined on every column.
        columns = columns._replace(kept=np.arange(problem.width), basis=None)
    narrow, own = problem.select(columns.kept), list(map(columns.penalty, penalties))
    separated, near = separated_columns(narrow, own[0])
    if separated is not None and narrow is not problem:  # Name them among all the columns.
        named = separated_columns(problem, first)[0]
        kept = columns.kept[problem.intercept :] - problem.intercept
        separated = kept[separated] if named is None else named
    if separated is not None and settings.learning_rate is None:
        settings = replace(settings, max_iter=min(settings.limit, FIRST_LOOK))
    near = near if settings.shortcuts else None
    guesses = (
        columns.narrow(problem.from_user(*start)) if start and columns.basis is None else near
        for start in starts
    )
    gram = moments and moments.about_means(problem.intercept)
    aliased = columns.aliased - problem.intercept
    solutions = _solutions(narrow, own, settings, guesses, moments and moments.select(columns.kept))
    for penalty, solution in zip(penalties, solutions, strict=True):
        fit = as_returned(problem, penalty, solution, columns, settings)
        fit.aliased, fit.gram = aliased, gram
        if separated is not None and solution.status is not Status.DIVERGED:
            fit.separated, fit.aliased = separated, np.setdiff1d(fit.aliased, separated)
            fit.converged, fit.gap, fit.message = False, inf, ADVICE
        yield fit


def _solves_directly(problem: Problem, penalty: Terms, settings: Settings) -> bool:
    """Say whether the normal equation is what was asked for, or the fastest way."""
    if not penalty.smooth:
        fixed = settings.learning_rate is not None
        if penalty.lasso.any() and (fixed or settings.solver == "normal"):
            raise InputError(
                "An L1 penalty has no gradient at zero, so neither a fixed learning rate nor "
                "the normal equation can fit it. Use solver='auto'."
            )
        if fixed:
            raise InputError("A fixed learning rate cannot keep to bounds. Use solver='auto'.")
    if problem.family.concordance and settings.solver == "normal":
        raise InputError("The normal equation solves linear models only. Use solver='auto'.")
    if problem.family.concordance or not penalty.smooth:
        return False
    if settings.solver != "auto":
        return settings.solver == "normal"
    if isinstance(problem.source.held.design, BinnedDesign):
        return False  # Its passes cost far less than a Gram matrix, for which it must be expanded.
    wide = problem.width > 2 * problem.rows + 1 or suits_dual(problem, penalty)
    if wide and problem.dense and problem.width > FEW_COLUMNS:
        return False
    if problem.dense or not penalty.ridge.any():
        return problem.width**2 <= MOST_ENTRIES
    costs = Costs(problem)
    cost = costs.gram(problem.rows, problem.row_entries) + 3 * factorising(problem.width)
    cost += FILLING * problem.width**2
    return problem.width**2 <= MOST_ENTRIES and cost <= NORMAL_WORTH * costs.one_pass


def _solutions(
    problem: Problem,
    penalties: Sequence[Terms],
    settings: Settings,
    starts: Iterator[Array | None],
    moments: Moments | None,
) -> Iterator[Solution]:
    """Choose the method for a path."""
    if moments is not None:
        return (least_squares(problem, each, settings, moments) for each in penalties)
    if penalties[0].smooth and settings.shortcuts and (packed := repacked(problem, penalties[0])):
        guesses = (start if start is None else packed.narrow(start) for start in starts)
        found = _smooth(packed.problem, list(map(packed.penalty, penalties)), settings, guesses)
        return (each._replace(coef=packed.widen(each.coef)) for each in found)
    if penalties[0].smooth:
        return _smooth(problem, penalties, settings, starts)
    start = next(starts)
    if problem.outputs == 1 or problem.coupled:
        return map(WorkingSets(problem, settings, start).solve, penalties)
    paths = (  # Each independent output has a working set of its own.
        map(
            WorkingSets(problem.output(k), settings, start if start is None else start[[k]]).solve,
            penalties,
        )
        for k in range(problem.outputs)
    )
    return map(_joined, zip(*paths, strict=True))


def _smooth(
    problem: Problem, penalties: Sequence[Terms], settings: Settings, starts: Iterator[Array | None]
) -> Iterator[Solution]:
    """Follow a path with no lasso or bounds, reusing each fit's point and cached Hessian."""
    shortcuts = settings if settings.shortcuts else None
    duals = by_dual(problem, penalties) if shortcuts and suits_dual(problem, penalties[0]) else None
    spanned = _in_row_space(problem, penalties) if shortcuts and not duals else None
    point, cache = None, None
    for at, (penalty, coef) in enumerate(zip(penalties, duals or spanned or starts, strict=False)):
        if point is None and coef is None and settings.learning_rate is not None:
            coef = np.zeros((problem.outputs, problem.width))
        given = point is None and shortcuts and not (duals or spanned)
        known = [] if point is None or duals else [point.under(penalty)]
        if coef is not None:
            balanced = coef - coef.mean(axis=0) if problem.coupled else coef
            known.append(Point(problem, penalty, balanced).checked())
        best = min(known, key=attrgetter("value"), default=None)
        if given and best and (proved := if_proved(best, (), settings)):
            point = best
            yield proved
            continue
        point, history, sampled, _ = find_start(problem, penalty, shortcuts, best)
        if (history or duals or spanned) and (proved := if_proved(point, history, settings)):
            yield proved
            continue
        if duals and (spanned := _in_row_space(problem, penalties[at : at + 1])):
            point = Point(problem, penalty, next(spanned))  # More accurate than the dual.
        with serial_blas:
            cache = cache or HessianCache(point, settings.solver, sampled)
            del sampled  # It holds a copy of its rows.
            point, solution = minimise(point, cache, settings, history)
            if solution.status is Status.STALLED and len(point.costs) > 1:
                solution = _one_by_one(point, settings, solution.history[:-1])
        yield solution


def _one_by_one(point: Point, settings: Settings, history: list[float]) -> Solution:
    """Finish each independent output alone, since a tiny cost is lost in the sum of all."""
    parts = []
    for k in range(point.problem.outputs):
        own = Point(point.problem.output(k), point.penalty, point.coef[[k]])
        parts.append(minimise(own, HessianCache(own, settings.solver), settings)[1])
    joined = _joined(tuple(parts))
    return joined._replace(history=history + joined.history)


def _in_row_space(problem: Problem, penalties: Sequence[Terms]) -> Iterator[Array] | None:
    """Return a wide table's optima, found in the span of its rows, if that pays."""
    if problem.width <= problem.rows or not problem.dense:
        return None
    # With no ridge, only this finds the shortest of the many exact fits.
    shortest = not (penalties[0].ridge.any() or problem.family.concordance)
    costs = Costs(problem)
    if not costs.span(penalties[0]) < (inf if shortest else SPAN_WORTH * costs.one_pass):
        return None
    span = Span(problem, penalties[0])
    reduced = list(map(span.penalty, penalties))
    fits = _checked_path(span.problem, reduced, SPAN_SETTINGS, repeat(None))
    return (span.expand(span.problem.from_user(fit.coef, fit.intercept)) for fit in fits)


def _joined(parts: tuple[Solution, ...]) -> Solution:
    """Return the solutions of independent outputs as one, which is as good as the worst."""
    steps = max(len(part.history) for part in parts)
    history = sum(np.pad(p.history, (0, steps - len(p.history)), "edge") for p in parts)
    return max(parts, key=lambda part: part.gap)._replace(
        coef=np.concatenate([part.coef for part in parts]),
        costs=np.concatenate([part.costs for part in parts]),
        history=np.asarray(history).tolist(),
    )
