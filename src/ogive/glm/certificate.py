"""Checking a small gap before it is believed.

Half of gᵀH⁻¹g is the gap only if H does not overstate the curvature between here and the optimum.
It may in three ways, and a few rows are enough for each: a sample can count a rare row many
times, a Hessian from elsewhere can recall rows that have since become certain, and an outlier can
lend a column a curvature that vanishes within the next step.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import exp, inf
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ogive.design import Array
from ogive.glm.conditioning import Anchor
from ogive.glm.curvature import Coupled, Curved
from ogive.glm.losses import Squared
from ogive.glm.plans import Effort
from ogive.sources import Blocks

if TYPE_CHECKING:
    from ogive.glm.objective import ModelPoint

# A row's curvature changes by at most a factor of e for each unit that its score moves.
STEADY_MOVE = 0.5
# If the bound from a sample is this many times looser than its size explains, it has missed rows.
MISSING_ROWS = 20
FEWEST_ROWS, ROWS_PER_COEFFICIENT = 2_000, 20
# One outlier can hide another, each a thousand times smaller.
MOST_OUTLIER_ROUNDS = 6
# Above this gap a long step is no sign of an outlier, and the solver had better just take it.
OUTLIER_GAP = 1e-8
# A step or two makes up for a Hessian that overstates the curvature by no more than this.
MILD_STALENESS = 30


Estimate: TypeAlias = Callable[[Anchor], tuple[float, Array]]


def certify(point: ModelPoint, gap: float, step: Array, tol: float, estimate: Estimate) -> float:
    """Return a gap that can be relied on, given one from the point's own Hessian and its `step`.

    `estimate` gives the gap and step under another Hessian. The point may be given a better one.
    """
    problem, conditioner = point.objective.problem, point.objective.conditioner
    if not point.objective.certifies:
        return gap
    if point.anchor.rows < problem.rows:
        if (bound := _from_sample(point, gap, tol, estimate)) is not None:
            return bound
        conditioner.sample = inf
    elif isinstance(problem.loss, Squared):
        return gap
    elif gap * (factor := _change(point, point.coef - point.anchor.coef)) <= tol:
        # An old Hessian understates the step by as much as it may the gap.
        return _look_ahead(point, gap * factor, step * factor, tol, estimate)
    elif factor < MILD_STALENESS and conditioner.plan.price > 2 and conditioner.tolerance:
        return gap * factor  # One more step is cheaper than a new Hessian.
    point.rely_on(conditioner.take(point))
    return _look_ahead(point, *estimate(point.anchor), tol, estimate)


def _from_sample(point: ModelPoint, gap: float, tol: float, estimate: Estimate) -> float | None:
    """Bound the gap by a new sample's rows, each counted once. Give up if it misses too much."""
    problem, conditioner = point.objective.problem, point.objective.conditioner
    if gap * conditioner.caution > tol:
        return gap * conditioner.caution
    # The smaller the gap, the fewer rows it takes to prove it small.
    usual = point.anchor.rows
    few = max(problem.rows * gap / (tol or 1), ROWS_PER_COEFFICIENT * point.x.size, FEWEST_ROWS)
    for count in (few, usual) if 2 * few < usual else (usual,):
        bound = estimate(floor)[0] if (floor := conditioner.lower_bound(point, count)) else inf
        if bound <= tol:
            break
    if bound > max(tol, MISSING_ROWS * gap * problem.rows / usual):
        return None
    conditioner.caution = bound / gap if bound > tol else 1.0
    return bound


def _look_ahead(
    point: ModelPoint, gap: float, step: Array, tol: float, estimate: Estimate
) -> float:
    """Accept a gap if its step is short for every row, and else leave the other rows out."""
    rows, conditioner = point.curved, point.objective.conditioner
    for _ in range(MOST_OUTLIER_ROUNDS):
        if gap > tol or _change(point, step, rows) <= exp(STEADY_MOVE):
            return gap
        if gap > OUTLIER_GAP:
            return inf
        rows = rows.map(partial(_steady, step.reshape(point.coef.shape)))
        anchor = conditioner.take(point, rows)
        gap, step = estimate(anchor)
        # Its longer step leaves an outlier behind, but overshoots one that holds the optimum in
        # place, so it is tried only a few times. Without a ridge it might never end.
        if conditioner.effort is not Effort.BY_FACE and conditioner.leaps < MOST_OUTLIER_ROUNDS:
            conditioner.leaps += 1
            anchor.preconditioner.exact = False
            point.rely_on(anchor)
    return inf


def _change(point: ModelPoint, move: Array, rows: Blocks[Curved] | None = None) -> float:
    """Return the most that a move can multiply any row's curvature by."""
    if isinstance(point.objective.problem.loss, Squared) or not np.count_nonzero(move):
        return 1.0
    move, screened = move.reshape(point.coef.shape), rows not in (None, point.curved)

    def furthest(block: Curved) -> list[float]:
        moves = _moves(move, block)
        return [
            np.maximum.reduce(moves * block.curvature.diagonal.any(axis=0) if screened else moves)
        ]

    return exp(min(max((rows or point.curved).sweep(furthest)), 700))


def _moves(move: Array, block: Curved) -> Array:
    """Return how far each row's scores move, or for softmax their differences."""
    scores = block.design.apply(move)
    if isinstance(block.curvature, Coupled):
        return np.maximum.reduce(scores) - np.minimum.reduce(scores)
    return np.abs(scores[0]) if len(scores) == 1 else np.abs(scores).max(axis=0)


def _steady(step: Array, block: Curved) -> Curved:
    """Take the curvature from the rows whose scores the step moves far."""
    steady = _moves(step, block) <= STEADY_MOVE
    return Curved(block.design, block.curvature.take(np.arange(len(steady)), steady, np.float64))
