"""Minimising a cost in coordinates where its Hessian is nearly the identity, with some held fixed.

Inference makes many small fits close to one whose Hessian it knows. There a solver needs few steps,
and half the squared gradient is the gap, in units of log-likelihood.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import orth

from ogive.design import Array
from ogive.glm import Problem
from ogive.glm.information import Inverse, invert
from ogive.optimize import Vector, drive, lbfgs

# From coefficients to a cost and its gradient.
Cost: TypeAlias = Callable[[Array], tuple[float, Array]]
# From a stack of directions to how far each moves the quantities that must stay as they are.
Fixed: TypeAlias = Callable[[Array], Array]

# After so many steps the coordinates are stale, and after so many changes of them only rounding
# is left to chase.
STEPS_A_ROUND, MOST_ROUNDS = 25, 12


class Frame(NamedTuple):
    """A cost as a function of x, at origin + x · root, where x stays orthogonal to `held`."""

    cost: Cost
    origin: Array
    root: Array
    held: Array


class WhitenedPoint:
    """A frame's cost seen from one place."""

    def __init__(self, frame: Frame, x: Vector, known: tuple[float, Array] | None = None) -> None:
        self.frame, self.x = frame, x
        self.coef: Array = frame.origin + np.tensordot(x, frame.root, 1)
        self.value, self.slope = known or frame.cost(self.coef)
        gradient = np.tensordot(frame.root, self.slope)
        self.gradient: Vector = gradient - frame.held @ (gradient @ frame.held)
        self.descent, self.preconditioner = -self.gradient, np.copy
        self.gap = float(self.gradient @ self.gradient) / 2

    def at(self, x: Vector) -> WhitenedPoint:
        return WhitenedPoint(self.frame, x)


def likelihood(problem: Problem) -> Cost:
    """Return a problem's loss, which is minus its log-likelihood."""
    return lambda coef: _cost(*problem.evaluate(coef))


def minimise(cost: Cost, coef: Array, root: Array, fixed: Fixed, tol: float) -> WhitenedPoint:
    """Descend from `coef` in the given coordinates, for one round."""
    return _descend(_start(cost, coef, root, fixed), tol)


def settle(
    problem: Problem, cost: Cost | None, coef: Array, tol: float, fixed: Fixed | None = None
) -> tuple[WhitenedPoint, Inverse]:
    """Minimise a cost, by default the problem's, and invert the problem's Hessian where it ends."""
    point = None
    for _ in range(MOST_ROUNDS):
        value, gradient, rows = problem.evaluate(coef)
        known = None if cost else _cost(value, gradient, rows)
        inverse, last = invert(problem, rows), point
        point = _start(cost or likelihood(problem), coef, inverse.root, fixed, known)
        if point.gap <= tol or (last and last.value <= point.value and last.gap <= 2 * point.gap):
            break
        coef = _descend(point, tol / 100).coef
    assert point is not None
    return point, inverse


def _cost(value: Array, gradient: Array, _: object) -> tuple[float, Array]:
    return float(value[0]), gradient


def _start(
    cost: Cost,
    coef: Array,
    root: Array,
    fixed: Fixed | None,
    known: tuple[float, Array] | None = None,
) -> WhitenedPoint:
    held = np.empty((len(root), 0))
    if fixed is not None and len(root):
        moves = fixed(root)
        held = orth(moves / np.linalg.norm(moves, axis=0).clip(np.finfo(float).tiny))
    return WhitenedPoint(Frame(cost, coef, root, held), np.zeros(len(root)), known)


def _descend(start: Any, tol: float) -> WhitenedPoint:
    return drive(lbfgs, start, tol, STEPS_A_ROUND).point
