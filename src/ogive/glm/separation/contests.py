"""Margins, and problems in which some contests are taken as won."""

from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np

from ogive.design import Array
from ogive.glm.problem import Problem
from ogive.sources import Batch

# A margin so large that the contest adds exactly nothing to the loss or its derivatives.
WON = 1e100


class Separation(NamedTuple):
    """A direction that wins every contest that can be won, in the solvers' coordinates.

    Attributes
    ----------
    direction : ndarray of shape (outputs, width)
    tie : float
        The margin along it up to which a contest counts as tied.
    free : ndarray or None
        A stack of all the directions that move no tied contest. None if no contest is tied, which
        is complete separation.
    """

    direction: Array
    tie: float
    free: Array | None

    def won(self, batch: Batch) -> Array:
        """Say which contests of some rows are won."""
        return margins(batch, batch.design.apply(self.direction)) > self.tie

    def limit(self, problem: Problem) -> Problem:
        """Return the problem that is left infinitely far along the direction."""
        return altered(problem, lambda batch: concede(batch, self.won(batch)))


def sides(batch: Batch, outputs: int) -> Array:
    """Return how each score adds to its contest's margin: 1, −1, or 0 where it has no contest.

    A row of no weight has none. Nor has a row of both successes and failures, which is always tied.
    """
    target = batch.target
    if outputs == 1:
        signs = np.subtract(target == 1, target == 0, dtype=np.float64)[None]
    else:
        signs = (target == np.arange(outputs)[:, None]) - 1.0
    return signs if batch.weight is None else signs * (batch.weight > 0)


def margins(batch: Batch, scores: Array) -> Array:
    """Turn scores of shape (..., outputs, rows) into margins, zero where there is no contest."""
    outputs, rows = scores.shape[-2:]
    if outputs > 1:
        scores = scores - scores[..., None, batch.target, np.arange(rows)]
    return scores * sides(batch, outputs)


def concede(batch: Batch, contests: Array) -> Batch:
    """Return the rows with some of their contests won outright."""
    offset = WON * sides(batch, len(contests)) * contests
    return batch._replace(offset=offset if batch.offset is None else offset + batch.offset)


def altered(problem: Problem, change: Callable[[Batch], Batch]) -> Problem:
    """Return a problem whose blocks are changed. Its source is not, so it must not be sampled."""
    other = copy(problem)
    other.blocks = problem.blocks.map(change)
    return other


def tally(problem: Problem, direction: Array, tie: float) -> tuple[int, int, int]:
    """Count the contests that a direction wins, those that it loses, and all that there are."""

    def visit(batch: Batch) -> tuple[int, int, int]:
        found = margins(batch, batch.design.apply(direction))
        rows = len(batch.target) if batch.weight is None else np.count_nonzero(batch.weight)
        return (found > tie).sum(), (found < -tie).sum(), int(rows) * max(len(direction) - 1, 1)

    return problem.blocks.sweep(visit)
