"""L1 fits on the few columns that matter, checked against all the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ogive.design import Array
from ogive.glm.far_starts import SAMPLE_ITERATIONS, held_problem
from ogive.glm.objective import ModelPoint, Objective
from ogive.glm.penalty import Penalty
from ogive.glm.plans import Effort
from ogive.glm.problem import Problem
from ogive.glm.proximal import LassoPoint, proximal_newton
from ogive.glm.result import Fit, Settings
from ogive.glm.starts import from_sketch
from ogive.optimize import Status, drive
from ogive.sources import Batch
from ogive.sources.parts import PartedSource

# A table with no more columns than this, or with this many rows a column, is its own working set.
FEW_COLUMNS, TALL = 100, 200
# One working set serves, and one pass checks, all strengths down to this share of the first.
STRETCH = 0.65
# Columns join when their gradient is within this share of what would move them from zero.
NEARLY = 0.85
# While columns are still being left out for want of room, a rough solve is enough.
ROUGH_TOL = 1e-2


def follow_lasso(
    problem: Problem, penalties: Sequence[Penalty], settings: Settings, coef: Array
) -> Iterator[Fit]:
    """Fit ever weaker penalties in turn, each from the one before and the first from `coef`."""
    if isinstance(problem.source, PartedSource) and len(penalties) == 1:  # Passes are dear.
        rough = Settings(tol=ROUGH_TOL / 100, max_iter=SAMPLE_ITERATIONS)
        near = next(follow_lasso(held_problem(problem), penalties, rough, coef))
        coef = problem.from_user(near.coef, near.intercept) if near.converged else coef
    trail = _Trail(problem, coef)
    if problem.width <= FEW_COLUMNS or (problem.dense and problem.rows > TALL * problem.width):
        yield from trail.follow(np.arange(problem.width), penalties, settings)
        return
    pull = _pulls(problem, coef[None])[0]
    if not np.isfinite(pull).all():
        problem.refuse_values()
    tried, earlier = np.zeros(problem.width, bool), np.empty(0)
    while penalties:
        stretch = [p for p in penalties if p.strength >= STRETCH * penalties[0].strength]
        lassos = [p.lasso(problem.columns, problem.intercept) for p in stretch]
        columns, roomy = _choose(pull, lassos[0], lassos[-1], trail.coef, tried)
        tol = settings.tol if roomy else max(settings.tol, ROUGH_TOL)
        limits = replace(settings, tol=tol, max_iter=settings.limit - len(earlier))
        fits = list(trail.follow(columns, stretch if roomy else stretch[:1], limits))
        coefs = np.array([problem.from_user(fit.coef, fit.intercept) for fit in fits])
        pulls = _pulls(problem, coefs) if len(columns) < problem.width else 0 * coefs[:, 0]
        for fit, coef, pull, lasso in zip(fits, coefs, pulls, lassos, strict=False):
            left_out = pull > lasso
            left_out[columns] = False
            fit.history = np.concatenate([earlier, fit.history])
            if (left_out.any() or not roomy) and fit.iterations < settings.limit:
                # What a full solve has tried stays in, so the search cannot go round in circles.
                tried[columns] |= roomy
                earlier = fit.history[: max(fit.iterations, len(earlier) + 1)]
                trail.go_back(coef)
                break
            if left_out.any() or not roomy:
                fit.converged, fit.gap, fit.message = False, np.inf, Status.EXHAUSTED.value
            penalties, earlier, tried[:] = penalties[1:], np.empty(0), False
            yield fit


def _choose(
    pull: Array, first: Array, last: Array, coef: Array, tried: Array
) -> tuple[Array, bool]:
    """Return the working set, and whether it has room for every column that wants to move."""
    active = coef.any(axis=0)
    kept = active | tried | (last == 0)
    urge = np.where(kept, 0, pull / last)
    wanting = int(np.count_nonzero((pull > first) & ~kept))
    count = int(np.count_nonzero(active))
    room = max(min(wanting, 2 * count) + count // 2, FEW_COLUMNS, int(len(pull) ** 0.6))
    joining = np.flatnonzero(urge > NEARLY)
    if len(joining) > room:
        joining = joining[np.argpartition(-urge[joining], room)[:room]]
    kept[joining] = kept[urge.argmax()] = True  # Never an empty set.
    if np.count_nonzero(kept) > 0.8 * len(kept):
        return np.arange(len(kept)), True
    return np.flatnonzero(kept), wanting <= room


class _Trail:
    """The last two solutions, from which the next is guessed."""

    def __init__(self, problem: Problem, coef: Array) -> None:
        self.problem, self.coef = problem, coef
        self._solved: list[tuple[float, Array]] = []

    def go_back(self, coef: Array) -> None:
        """Resume from a solution that left a column out."""
        self.coef, self._solved = coef, []

    def follow(
        self, columns: Array, penalties: Sequence[Penalty], settings: Settings
    ) -> Iterator[Fit]:
        """Solve on a working set, and give the fits in terms of all the columns."""
        whole = self.problem
        narrow = whole if len(columns) == whole.width else whole.select(columns)
        smooth = None
        for penalty in penalties:
            ridge = penalty.ridge(whole.columns, whole.intercept)[columns]
            lasso = penalty.lasso(whole.columns, whole.intercept)[columns]
            guess = self._guess(penalty.strength)[:, columns]
            if smooth is None:
                objective = Objective(
                    narrow, ridge, Effort.BY_FACE, settings.tol, settings.certified
                )
                smooth = _warm(objective, lasso, guess) or objective.at(guess)
            else:
                smooth = smooth.under(smooth.objective.with_ridge(ridge))
                # A Hessian that is held whole predicts the path better, and with no pass.
                smooth = smooth if smooth.preconditioner.exact else smooth.at(guess.ravel())
            start = LassoPoint(smooth, np.tile(lasso, whole.outputs), settings.tol)
            point, status, history = drive(
                proximal_newton, start, settings.tol, settings.limit, settings.watch
            )
            smooth, converged = point.smooth, status is Status.CONVERGED
            self.coef = np.zeros(self.coef.shape)
            self.coef[:, columns] = (point.proposal.x if converged else point.x).reshape(
                guess.shape
            )
            self._solved = [*self._solved[-1:], (np.log(penalty.strength), self.coef)]
            slopes, intercept = whole.to_user(self.coef)
            intercept -= intercept.mean() * whole.coupled
            costs = np.array(history) / whole.rows
            yield Fit(slopes, intercept, costs, point.gap, converged, status.value)

    def _guess(self, strength: float) -> Array:
        """Carry on in a straight line against log λ, but not past zero, nor in a long leap."""
        if len(self._solved) < 2:
            return self.coef
        (before, old), (last, new) = self._solved
        if not 0 < last - np.log(strength) <= 1.5 * (before - last) < 1:
            return self.coef
        guess = new + (new - old) * (last - np.log(strength)) / (before - last)
        return np.where(guess * new > 0, guess, 0.0)


def _warm(objective: Objective, lasso: Array, coef: Array) -> ModelPoint | None:
    """If rows abound and the penalty is light, start from a sample's smooth optimum."""
    problem = objective.problem
    if (
        coef[:, problem.intercept :].any()
        or problem.small
        or lasso.max() > 0.01 * problem.rows**0.5
    ):
        return None
    return from_sketch(objective)


def _pulls(problem: Problem, coefs: Array) -> Array:
    """Return each column's largest gradient at each set of coefficients, all from one pass."""
    loss, stacked = problem.loss, coefs.reshape(-1, problem.width)

    def visit(batch: Batch) -> Array:
        scores = batch.design.apply(stacked).reshape(len(coefs), loss.outputs, -1)
        if batch.offset is not None:
            scores += batch.offset
        residuals = [loss.evaluate(s, batch.target, batch.weight).residual for s in scores]
        return batch.design.adjoint(np.concatenate(residuals))

    return np.abs(problem.blocks.sweep(visit)).reshape(coefs.shape).max(axis=1)
