"""Choosing λ by the loss on rows that a fit has not seen."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ogive.design import Array
from ogive.glm.leave_one_out import sweep_left_out
from ogive.glm.losses import Loss, OneVsAll, Squared
from ogive.glm.path import follow_path, strength_range
from ogive.glm.penalty import Penalty
from ogive.glm.problem import Problem
from ogive.glm.result import Fit, Settings
from ogive.glm.solve import numerics, solve
from ogive.optimize import lazy
from ogive.sources import Batch, MemorySource

FOLDS = 5
FEWEST_ROWS = 2 * FOLDS
# From this many rows, one fold alone holds out enough.
ROWS_FOR_ONE_FOLD = 50_000
# The best λ is a fact about the coefficients, not about the number of rows, so a long table is
# tuned on a sample of this many rows, or of this many a column.
TUNING_ROWS, TUNING_ROWS_PER_COLUMN = 100_000, 200
# Leave-one-out beats folds while a Hessian's size is at most this.
LEAVE_ONE_OUT_SIZE = 100
# The walk takes this many steps for each factor of ten, and goes at most this many factors.
RIDGE_STEPS, LASSO_STEPS, DECADES = 2, 6, 10
# It ends after a factor of ten that gains less than this share of the loss.
WORTHWHILE = 1e-5
# Held-out losses need no more than this of the fits behind them.
TUNING_TOL = 1e-5


class HeldOut(NamedTuple):
    """Scores, as (outputs, rows), that each come from a fit without that row."""

    score: Array
    target: Array
    weight: Array | None
    method: str


@dataclass
class Tuning:
    """The strengths tried, the mean held-out loss of each, the best, and its fit to all rows."""

    lambdas: Array
    losses: Array
    strength: float
    fit: Fit
    held_out: HeldOut | None


class Fold:
    """A problem without some of its rows. It shares the table, and only weighs it differently."""

    def __init__(self, problem: Problem, train: Array, test: Array) -> None:
        source = problem.source
        assert isinstance(source, MemorySource)
        counts = np.bincount(train, minlength=problem.rows).astype(np.float64)
        self.problem = problem.on(MemorySource(source.pilot.reweighted(counts), source.threads))
        self.rows, self._whole = test, source.pilot

    @lazy
    def held_out(self) -> Batch:
        """The rows that are left out."""
        return self._whole.take(self.rows)


def fit_scores(batch: Batch, fit: Fit) -> Array:
    """Return the scores that a fit gives to rows in the user's units."""
    return batch.scores(fit.coef) + fit.intercept[:, None]


def total_loss(loss: Loss, batch: Batch, scores: Array) -> Array:
    """Return the weighted log loss or squared error of some scores, and the total weight."""
    weight = np.ones(scores.shape[1]) if batch.weight is None else batch.weight
    if isinstance(loss, OneVsAll):
        value = -weight @ loss.log_probabilities(scores)[np.arange(len(weight)), batch.target]
    else:
        value = loss.evaluate(scores, batch.target, batch.weight).loss.sum()
    return np.array([2 * value if isinstance(loss, Squared) else value, weight.sum()])


def fold_losses(fold: Fold, fits: list[Fit]) -> Array:
    """Return `total_loss` on the held-out rows for each of a fold's fits, from one product."""
    batch, loss = fold.held_out, fold.problem.loss
    scores = batch.design.apply(np.concatenate([fit.coef for fit in fits]))
    scores = scores.reshape(len(fits), loss.outputs, -1) + [fit.intercept[:, None] for fit in fits]
    if batch.offset is not None:
        scores += batch.offset
    return np.array([total_loss(loss, batch, each) for each in scores])


def left_out_loss(problem: Problem, penalty: Penalty, fit: Fit) -> float:
    """Return the mean loss of the rows, each left out of the fit in turn."""
    total, weight = sweep_left_out(problem, penalty, fit, partial(total_loss, problem.loss))
    return float(total / weight)


def tune(
    problem: Problem,
    penalty: Penalty,
    settings: Settings = Settings(),  # noqa: B008 (it is frozen)
    lambdas: Sequence[float] | None = None,
) -> Tuning:
    """Choose the penalty's strength, repeatably, and fit all the rows with it.

    Without `lambdas`, strengths are tried from one that flattens the model downwards, until the
    held-out loss stops falling.
    """
    with numerics():
        sample = _tuning_sample(problem)
        folds = _make_folds(sample)
        rough = Settings(tol=TUNING_TOL, progress=settings.progress, certified=False)
        grid = _grid(sample, penalty) if lambdas is None else np.sort(lambdas)[::-1]
        losses, best, start = np.full(1, np.nan), 0, None
        if len(grid) > 1:
            by_row = sample.width * sample.outputs <= LEAVE_ONE_OUT_SIZE and not penalty.l1_ratio
            trials = (
                _leave_one_out(sample, penalty, grid, rough)
                if by_row or not folds
                else _cross_validate(folds, penalty, grid, rough)
            )
            losses, best, start = _walk(trials, grid, stops_early=lambdas is None)
        penalty = replace(penalty, strength=float(grid[best]))
        fit = solve(problem, penalty, settings, None if settings.learning_rate else start)
        held_out = _hold_out(sample, folds, penalty, rough) if folds else None
        if len(grid) == 1 and held_out is not None:
            rows = Batch(sample.source.pilot.design, held_out.target, held_out.weight)
            losses[0] = np.divide(*total_loss(problem.loss, rows, held_out.score.copy()))
    return Tuning(grid[: len(losses)], losses, penalty.strength, fit, held_out)


def _tuning_sample(problem: Problem) -> Problem:
    """Return the problem, or as much of it as tuning needs, in memory."""
    source, rows = problem.source, max(TUNING_ROWS, TUNING_ROWS_PER_COLUMN * problem.width)
    if isinstance(source, MemorySource) and problem.rows <= 2 * rows:
        return problem
    sample = source.sample(rows, None)
    assert isinstance(sample, MemorySource)
    batch = MemorySource(sample.pilot, rows=sample.rows).take(slice(0, sample.shape[0]))
    return problem.on(MemorySource(batch, sample.threads))


def _make_folds(problem: Problem) -> list[Fold]:
    """Deal shuffled rows into folds, class by class so that each fold has its share of each."""
    if problem.rows < FEWEST_ROWS:
        return []
    order, strata = np.random.default_rng(0).permutation(problem.rows), problem.loss.strata
    if strata is not None:
        order = order[np.argsort(strata(problem.source.pilot.target)[order], kind="stable")]
    labels = np.empty(problem.rows, np.intp)
    labels[order] = np.arange(problem.rows) % FOLDS
    return [
        Fold(problem, np.flatnonzero(labels != label), np.flatnonzero(labels == label))
        for label in range(FOLDS if problem.rows < ROWS_FOR_ONE_FOLD else 1)
    ]


def _grid(problem: Problem, penalty: Penalty) -> Array:
    steps = LASSO_STEPS if penalty.l1_ratio else RIDGE_STEPS
    return strength_range(problem, penalty)[0] * np.logspace(0, -DECADES, DECADES * steps + 1)


def _leave_one_out(
    problem: Problem, penalty: Penalty, grid: Array, settings: Settings
) -> Iterator[tuple[float, Fit]]:
    for strength, fit in zip(grid, follow_path(problem, penalty, grid, settings), strict=True):
        yield left_out_loss(problem, replace(penalty, strength=strength), fit), fit


def _cross_validate(
    folds: list[Fold], penalty: Penalty, grid: Array, settings: Settings
) -> Iterator[tuple[float, Fit]]:
    for fits in zip(*(follow_path(f.problem, penalty, grid, settings) for f in folds), strict=True):
        total, weight = np.sum(
            [fold_losses(a, [b])[0] for a, b in zip(folds, fits, strict=True)], axis=0
        )
        yield total / weight, fits[0]


def _walk(
    trials: Iterable[tuple[float, Fit]], grid: Array, stops_early: bool
) -> tuple[Array, int, tuple[Array, Array] | None]:
    """Return the losses met, the place of the least, and its coefficients."""
    losses: list[float] = []
    best, gained, start = 0, 0, None
    for index, (loss, fit) in enumerate(trials):
        losses.append(loss)
        if index == 0 or loss < losses[best]:
            gained = index if loss < (1 - WORTHWHILE) * losses[best] else gained
            best, start = index, (fit.coef, fit.intercept)
        # The first strengths may all be too strong to show a gain.
        if stops_early and grid[index] <= 0.101 * min(grid[gained], grid[0] / 100):
            break
    return np.array(losses), best, start


def _hold_out(problem: Problem, folds: list[Fold], penalty: Penalty, settings: Settings) -> HeldOut:
    """Score each fold's rows by a fit that never saw them, not even for a place to start."""
    scores = [fit_scores(f.held_out, solve(f.problem, penalty, settings)) for f in folds]
    rows = np.concatenate([fold.rows for fold in folds])
    _, target, weight, _ = problem.source.pilot
    method = f"{FOLDS}-fold cross-validation" if len(folds) > 1 else f"{len(rows):,} held-out rows"
    return HeldOut(
        np.hstack(scores), target[..., rows], None if weight is None else weight[rows], method
    )
