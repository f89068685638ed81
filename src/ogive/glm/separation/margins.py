"""Margins, and problems in which some of them are taken as infinite.

A pair is a row with a class that is not its own. Its margin is the score of the row's own class
less that of the other. A direction wins a pair if it raises that margin, and ties it if it leaves
it alone. The classes are separated if some direction wins a pair and loses none.
"""

from typing import NamedTuple

import numpy as np

from ogive.design import Array
from ogive.glm.problem import INFINITE_OFFSET, Problem
from ogive.sources import Batch

# Along a direction of unit length in standardised columns, a smaller margin is rounding.
TIE = 1e-9
# A fit's own margins are in log odds, where this is far above rounding.
CLEAR_MARGIN = 1e-6
# A column's share of a direction of unit length, below which it takes no part in it.
NO_PART = 1e-6


class Separation(NamedTuple):
    """A direction that wins every pair that can be won, in the solvers' coordinates.

    Attributes
    ----------
    direction : ndarray of shape (outputs, width)
    sizes : ndarray or None
        The columns' sizes, by which `tie_level` judges its margins. None if all are positive.
    free : ndarray or None
        A stack of all the directions that move no tied pair. None if no pair is tied, which
        is complete separation.
    """

    direction: Array
    sizes: Array | None
    free: Array | None

    def won(self, batch: Batch) -> Array:
        """Say which pairs of some rows are won."""
        return margins(batch, batch.design.apply(self.direction)) > tie_level(batch, self.sizes)

    def limit(self, problem: Problem) -> Problem:
        """Return the problem that is left infinitely far along the direction."""
        return problem.altered(lambda batch: with_infinite_margins(batch, self.won(batch)))


def orthonormal(directions: Array, sizes: Array) -> Array:
    """Return directions with the same span that are orthonormal in standardised columns."""
    unit = np.linalg.qr((directions * sizes).reshape(len(directions), -1).T)[0].T
    unit[:, np.linalg.norm(unit, axis=0) < NO_PART] = 0
    return unit.reshape(directions.shape) / sizes


def tie_level(batch: Batch, sizes: Array | None) -> Array | float:
    """Return, by row, the margin that rounding explains along a direction of unit length.

    It grows with the row's own length, which a few random directions measure well enough.
    """
    if sizes is None:
        return 0.0
    probes = np.random.default_rng(0).standard_normal((4, len(sizes))) / (sizes * len(sizes) ** 0.5)
    return TIE * np.maximum(np.abs(batch.design.apply(probes)).max(axis=0) / 10, 1)


def sides(batch: Batch, outputs: int) -> Array:
    """Return how each score adds to its pair's margin: 1, −1, or 0 where it has no pair.

    A row of no weight has none. Nor has a row of both successes and failures, which is always tied.
    """
    target = batch.target
    if outputs == 1:
        signs = np.subtract(target == 1, target == 0, dtype=np.float64)[None]
    else:
        signs = (target == np.arange(outputs)[:, None]) - 1.0
    return signs if batch.weight is None else signs * (batch.weight > 0)


def margins(batch: Batch, scores: Array) -> Array:
    """Turn scores of shape (..., outputs, rows) into margins, zero where there is no pair."""
    outputs, rows = scores.shape[-2:]
    if outputs > 1:
        scores = scores - scores[..., None, batch.target, np.arange(rows)]
    return scores * sides(batch, outputs)


def with_infinite_margins(batch: Batch, pairs: Array) -> Batch:
    """Return the rows with the margins of some pairs made infinite, which drops their loss."""
    offset = INFINITE_OFFSET * sides(batch, len(pairs)) * pairs
    return batch._replace(offset=offset if batch.offset is None else offset + batch.offset)


def count_pairs(
    problem: Problem, direction: Array, sizes: Array | None = None
) -> tuple[int, int, int]:
    """Count the pairs that a direction wins, those that it loses, and all that there are."""

    def visit(batch: Batch) -> tuple[int, int, int]:
        found = margins(batch, batch.design.apply(direction))
        tie = CLEAR_MARGIN if sizes is None else tie_level(batch, sizes)
        rows = len(batch.target) if batch.weight is None else np.count_nonzero(batch.weight)
        return (found > tie).sum(), (found < -tie).sum(), int(rows) * max(len(direction) - 1, 1)

    return problem.blocks.sweep(visit)
