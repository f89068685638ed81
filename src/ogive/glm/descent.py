"""Running a solver until its point is proved to be the optimum."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ogive.glm.cache import HessianCache
from ogive.glm.objective import Point
from ogive.glm.proof import GapBound, proof_margin, prove
from ogive.glm.proximal.newton import proximal_newton
from ogive.glm.result import LEAST_TOL, Settings, Solution
from ogive.optimize import METHODS, Stalled, Status, Vector, drive, fixed_step_descent, newton_cg
from ogive.optimize.line_search import COST_NOISE

Method = Callable[[Any], Iterator[Any]]

# Sparse rows take Newton-CG if they have fewer entries than the first, or once the fit has taken
# more passes than the second.
SHORT_ROW, FEW_PASSES = 24, 6
# After this many steps that lower neither the cost nor the guess at the gap, a method has stalled.
IDLE_STEPS = 8
# After this many failed proofs at points that seemed optimal, escalate to a better Hessian.
FAILED_PROOFS = 3
# The most trials in backtracking from a better point that a failed proof has found.
BACKTRACKS = 12
# A table of up to this many entries takes one step more than it must, since that costs next to
# nothing and doubles the digits of its coefficients.
POLISHED_ENTRIES = 1 << 15


class Iterate(NamedTuple):
    """A point as the driver sees it. Its `gap` is within the tolerance only if that is proved."""

    point: Point
    value: float
    gap: float


def minimise(
    point: Point, cache: HessianCache, settings: Settings, earlier: Sequence[float] = ()
) -> tuple[Point, Solution]:
    """Run the solver until the gap is proved, and return the last point and its solution.

    `earlier` holds the costs of any steps that this fit has taken already. They count towards its
    limit on iterations.
    """
    last, status, history = _drive(point, cache, settings, True, len(earlier))
    point, gap = last.point, last.gap
    if status is Status.DIVERGED:
        gap = inf
    elif status is not Status.CONVERGED:  # Still report a true bound.
        gap = prove(point, cache, max(settings.accepted, 4 * point.gap)).gap
        status = Status.CONVERGED if gap <= settings.accepted else status
    return point, Solution(point.coef, point.costs, gap, status, [*earlier, *history])


def approach(point: Point, settings: Settings, cache: HessianCache | None = None) -> Point:
    """Run the solver until its estimate of the gap is within the tolerance, with no proof."""
    cache = cache or HessianCache(point, settings.solver)
    return _drive(point, cache, settings, proves=False)[0].point


def _drive(
    point: Point, cache: HessianCache, settings: Settings, proves: bool, taken: int = 0
) -> tuple[Iterate, Status, list[float]]:
    def watch(step: int, iterate: Iterate) -> None:
        if settings.progress is not None:
            settings.progress(taken + step, iterate.gap if iterate.gap < inf else iterate.point.gap)

    cache.restart()
    iterates = _iterates(point, cache, settings, proves)
    start = Iterate(point, point.value, inf)
    return drive(lambda _: iterates, start, settings.tol, max(settings.limit - taken, 0), watch)


def _iterates(
    point: Point, cache: HessianCache, settings: Settings, proves: bool
) -> Iterator[Iterate]:
    """Yield the solver's points, restarting it whenever the cached Hessian changes.

    A proof is tried when the estimated gap is small enough, or the solver has stalled. If it fails,
    move to any better point that it found; after a stall or repeated failures, escalate.
    """
    problem, tol = point.problem, settings.tol
    adaptive = settings.learning_rate is None  # A fixed step gets a proof, but no escalation.
    escalates = adaptive and (proves or not cache.plan.iterative)
    polishes = proves and adaptive and problem.rows * problem.width <= POLISHED_ENTRIES
    point = point.using(cache.hessian_at(point))
    fixed = None if adaptive else _fixed_steps(point, settings)
    steps: Iterator[Point] | None = None
    progress, stalled, failures = _Progress(), False, 0
    while True:
        guess = point.gap * proof_margin(point, cache) if proves else point.gap
        bound = GapBound(max(guess, np.nextafter(tol, inf)) if proves else guess)
        due = proves and (guess <= tol or stalled)
        if due and polishes and guess > LEAST_TOL and not stalled:
            polishes = due = False
        if due:
            bound = prove(point, cache, max(tol, 1e-30))
        yield Iterate(point, point.value, bound.gap)
        failed = due and adaptive and not cache.plan.iterative
        if adaptive and bound.better is not None and (trial := _towards(point, bound.better)):
            point, steps, stalled = trial, None, False
        elif stalled:
            if bound.gap <= LEAST_TOL or not (adaptive and cache.escalate()):
                raise Stalled
            progress, stalled = _Progress(), False
        elif (failures := failures + failed) >= FAILED_PROOFS and cache.escalate():
            failures = 0
        else:
            if steps is None:
                steps = (fixed or _method(point, cache, settings))(point)
                next(steps)
            try:
                stalled = adaptive and progress.is_idle(point)
                point = next(steps)
            except Stalled:
                stalled = True
        if (hessian := cache.hessian_at(point, escalates)) is not point.hessian:
            point, steps = point.using(hessian), None


def _towards(point: Point, target: Vector) -> Point | None:
    """Backtrack from `target` towards `point`, and return the first clearly lower point."""
    for share in 0.125 ** np.arange(BACKTRACKS):
        there = (target + (1 - share) * (point.x - target)).reshape(point.coef.shape)
        trial = point.at(point.penalty.clip(there).ravel())
        if abs(rise := trial.value - point.value) <= COST_NOISE * abs(point.value):
            break
        if rise < 0:
            return trial
    return None


class _Progress:
    """Detects a stall: steps that neither lower the cost nor halve the estimated gap."""

    def __init__(self) -> None:
        self._value, self._gap, self._idle = inf, inf, 0

    def is_idle(self, point: Point) -> bool:
        if point.value < self._value - COST_NOISE * abs(point.value):
            self._value, self._gap, self._idle = point.value, point.gap, 0
        elif point.gap < self._gap / 2:
            self._gap, self._idle = point.gap, 0
        self._idle += 1
        return self._idle > IDLE_STEPS


def _method(point: Point, cache: HessianCache, settings: Settings) -> Method:
    """Return the method that was named, or else the one that is quickest with this Hessian."""
    name, problem, plan = settings.solver, point.problem, cache.plan
    if not point.penalty.smooth:
        return proximal_newton
    if name in ("auto", "normal"):
        # A Hessian-vector product skips the loss's exp and log, which dominate a pass over short
        # rows, so Newton-CG wins there. On long rows L-BFGS wins if it needs few passes.
        light = problem.row_entries < SHORT_ROW or problem.rows < problem.width / 2
        light = not problem.dense and (light or problem.passes > FEW_PASSES)
        light |= problem.dense and problem.small
        cheap_products = point.hessian.compacts or light or not problem.family.concordance
        name = "newton-cg" if (cheap_products or plan.fresh) and not plan.complete else "lbfgs"
    if name == "newton" and plan.complete:
        name = "lbfgs"  # With the exact Hessian as its preconditioner, its first step is Newton's.
    if name == "newton-cg":
        return partial(newton_cg, tol=settings.tol, quadratic=not problem.family.concordance)
    return METHODS[name]


def _fixed_steps(start: Point, settings: Settings) -> Method:
    """Return gradient descent with a fixed step on the uncentred columns. It never restarts."""
    assert settings.learning_rate is not None
    problem = start.problem

    def uncentred(gradient: Vector) -> Vector:
        """Turn the gradient into the user's coordinates, and the step that it gives back again."""
        step = gradient.reshape(start.coef.shape).copy()
        if problem.intercept:
            step[:, 1:] += step[:, :1] * problem.centre
            step[:, 0] += step[:, 1:] @ problem.centre
        return step.ravel()

    steps = fixed_step_descent(start, settings.learning_rate / problem.rows, uncentred)
    next(steps)
    return lambda point: chain([point], steps)
