"""Minimising a cost in coordinates where its Hessian is nearly the identity, with some held fixed.

Inference makes many small fits close to one whose Hessian it knows. There a solver needs few steps,
and half the squared gradient is the gap, in units of log-likelihood.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ogive.design import Array
from ogive.glm import Problem
from ogive.glm.curvature import Curved
from ogive.glm.information import invert, whole_hessian
from ogive.optimize import Vector, drive, lbfgs
from ogive.sources import Blocks

# From coefficients to a cost and its gradient.
Cost: TypeAlias = Callable[[Array], tuple[float, Array]]
# From a stack of directions to how far each moves the quantities that must stay as they are.
Fixed: TypeAlias = Callable[[Array], Array]

# After so many steps the coordinates are stale, and after so many changes of them only rounding
# is left to chase.
STEPS_A_ROUND, MOST_ROUNDS = 8, 40
# The least curvature that a direction is given, as a share of the most.
DAMPING = 1e-13


class Frame(NamedTuple):
    """A cost as a function of x, at origin + x · root."""

    cost: Cost
    origin: Array
    root: Array


class WhitenedPoint:
    """A frame's cost seen from one place, by default its origin."""

    def __init__(
        self, frame: Frame, x: Vector | None = None, known: tuple[float, Array] | None = None
    ) -> None:
        self.frame, self.x = frame, np.zeros(len(frame.root)) if x is None else x
        self.coef: Array = frame.origin + np.tensordot(self.x, frame.root, 1)
        self.value, self.slope = known or frame.cost(self.coef)
        self.gradient: Vector = np.tensordot(frame.root, self.slope)
        self.descent, self.preconditioner = -self.gradient, np.copy
        self.gap = float(self.gradient @ self.gradient) / 2

    def at(self, x: Vector) -> WhitenedPoint:
        return WhitenedPoint(self.frame, x)


def likelihood(problem: Problem) -> Cost:
    """Return a problem's loss, which is minus its log-likelihood."""

    def cost(coef: Array) -> tuple[float, Array]:
        value, gradient, _ = problem.evaluate(coef)
        return float(value[0]), gradient

    return cost


def holding(root: Array, fixed: Fixed | None) -> Array:
    """Return fewer directions, which span all that leave the fixed quantities as they are."""
    if fixed is None:
        return root
    moves = fixed(root)
    return np.tensordot(np.linalg.qr(moves, "complete").Q[:, moves.shape[1] :].T, root, 1)


def refit(
    problem: Problem,
    cost: Cost | None,
    coef: Array,
    root: Array | None,
    tol: float,
    fixed: Fixed | None = None,
) -> WhitenedPoint:
    """Do as `settle` does, but first try the coordinates of a fit nearby, if there is one."""
    if root is not None:
        frame = Frame(cost or likelihood(problem), coef, holding(root, fixed))
        point = _descend(WhitenedPoint(frame), tol)
        if point.gap <= tol or not np.isfinite(point.value):
            return point
        coef = point.coef
    # Firth's cost is finite only where the Hessian is whole, so it needs no damping.
    return settle(problem, cost, coef, tol, fixed, None if cost else root)


def settle(
    problem: Problem,
    cost: Cost | None,
    coef: Array,
    tol: float,
    fixed: Fixed | None = None,
    base: Array | None = None,
) -> WhitenedPoint:
    """Minimise a cost, by default the problem's, in coordinates that follow the problem's Hessian.

    Separated rows lose their curvature on the way. Given `base`, the root of a place where they
    have some, no direction is given up for that.
    """
    last, base = None, None if base is None else holding(base, fixed)
    for _ in range(MOST_ROUNDS):
        value, gradient, rows = problem.evaluate(coef)
        if base is None:
            root = holding(invert(problem, rows).root, fixed)
        else:
            root = _damped_root(problem, rows, base)
        known = None if cost else (float(value[0]), gradient)
        point = WhitenedPoint(Frame(cost or likelihood(problem), coef, root), known=known)
        if point.gap <= tol or (last and last.value <= point.value and last.gap <= 2 * point.gap):
            break
        last, coef = point, _descend(point, tol / 100).coef
    return point


def _damped_root(problem: Problem, rows: Blocks[Curved], base: Array) -> Array:
    moving = base[:, int(problem.coupled) :]
    flat = moving.reshape(len(base), moving.shape[1] * problem.width)
    values, vectors = np.linalg.eigh(flat @ whole_hessian(problem, rows) @ flat.T)
    values = np.abs(values) + DAMPING * values.max(initial=DAMPING)
    return np.tensordot((vectors / np.sqrt(values)).T, base, 1)


def _descend(start: Any, tol: float) -> WhitenedPoint:
    return drive(lbfgs, start, tol, STEPS_A_ROUND).point
