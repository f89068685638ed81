"""Splits of a problem's rows into some to fit and some to hold out."""

import numpy as np

from ogive.design import Array
from ogive.glm.problem import Problem
from ogive.glm.result import Fit
from ogive.optimize import lazy
from ogive.sources import Batch

FOLDS = 5
# A fold holds out at least two rows.
FEWEST_ROWS = 2 * FOLDS
# From this many rows, one fold alone holds out enough.
ROWS_FOR_ONE_FOLD = 50_000


def all_rows(problem: Problem) -> Batch:
    """Return the rows of a problem that is in memory."""
    assert problem.in_memory
    return problem.source.held


class Fold:
    """A problem without some of its rows. It shares the table, and only weighs it differently."""

    def __init__(self, problem: Problem, train: Array, test: Array) -> None:
        self.rows, self._whole = test, all_rows(problem)
        counts = np.bincount(train, minlength=problem.rows).astype(np.float64)
        self.problem = problem.on(problem.source.map(lambda batch: batch.reweighted(counts)))

    @lazy
    def held_out(self) -> Batch:
        """The rows that are left out."""
        return self._whole.take(self.rows)


def stratified_folds(problem: Problem) -> list[Fold]:
    """Deal shuffled rows into folds, class by class so that each fold has its share of each."""
    if problem.rows < FEWEST_ROWS:
        return []
    order = np.random.default_rng(0).permutation(problem.rows)
    if (strata := problem.family.strata(all_rows(problem).target)) is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    labels = np.empty(problem.rows, np.intp)
    labels[order] = np.arange(problem.rows) % FOLDS
    return [
        Fold(problem, np.flatnonzero(labels != label), np.flatnonzero(labels == label))
        for label in range(FOLDS if problem.rows < ROWS_FOR_ONE_FOLD else 1)
    ]


def fit_scores(batch: Batch, fit: Fit) -> Array:
    """Return the scores that a fit gives to rows in the user's units."""
    return batch.scores(fit.coef) + fit.intercept[:, None]
