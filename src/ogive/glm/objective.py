"""The smooth part of a model's cost, as the `Point` that solvers move.

Costs here are sums over rows. Dividing by their number changes no step and no relative gap.
"""

from __future__ import annotations

from copy import copy
from math import isfinite

import numpy as np

from ogive.design import Array
from ogive.glm.conditioning import Anchor, Conditioner, Effort
from ogive.glm.curvature import Curved
from ogive.glm.hessians import compact_rows
from ogive.glm.losses import Squared
from ogive.glm.preconditioners import Preconditioner
from ogive.glm.problem import Problem
from ogive.optimize import Vector, lazy, solve_linear
from ogive.sources import Blocks

# An exact linear fit has a cost of zero, so gaps are measured against at least this share of
# the cost at the start. Anything less is rounding.
NEGLIGIBLE_COST = 1e-16


class Objective:
    """A problem's loss plus Σⱼ ridgeⱼ wⱼ² / 2."""

    def __init__(
        self,
        problem: Problem,
        ridge: Array,
        effort: Effort = Effort.FASTEST,
        conditioner: type[Conditioner] = Conditioner,
    ) -> None:
        self.problem, self.ridge = problem, ridge
        self.shape = (problem.outputs, problem.width)
        self.conditioner = conditioner(problem, ridge, effort)
        self.floor: Array | float = np.finfo(float).tiny
        if isinstance(problem.loss, Squared):
            loss = problem.loss
            squares = problem.blocks.sweep(lambda b: loss.totals(np.square(b.target), b.weight))
            self.floor += NEGLIGIBLE_COST * squares

    def at(self, coef: Array, anchor: Anchor | None = None) -> ModelPoint:
        """Evaluate at a starting point, where all must be finite."""
        point = ModelPoint(self, coef.ravel(), anchor)
        if not isfinite(point.value + point.gradient.sum()) and not self.problem.rough:
            self.problem.refuse_values()
        return point

    def with_ridge(self, ridge: Array) -> Objective:
        """Return the same loss under another penalty."""
        other = copy(self)
        other.ridge, other.conditioner = ridge, self.conditioner.with_ridge(ridge)
        return other


class ModelPoint:
    """An objective seen from one set of coefficients, at the price of one pass over the rows."""

    def __init__(self, objective: Objective, x: Vector, anchor: Anchor | None) -> None:
        self.x, self.coef = x, x.reshape(objective.shape)
        self.loss, self.loss_gradient, self.curved = objective.problem.evaluate(self.coef)
        self._inherited = anchor
        self._last: tuple[Vector, Vector] | None = None
        self._add_penalty(objective)

    def _add_penalty(self, objective: Objective) -> None:
        self.objective = objective
        pull = objective.ridge * self.coef
        self.gradient: Vector = (self.loss_gradient + pull).ravel()
        self.costs = self.loss + self.by_problem(pull, self.coef) / 2
        self.value = float(self.costs[0] if len(self.costs) == 1 else self.costs.sum())

    def at(self, x: Vector) -> ModelPoint:
        point = ModelPoint(self.objective, x, self.__dict__.get("anchor", self._inherited))
        point._last = (self.x, self.gradient)
        return point

    def under(self, objective: Objective) -> ModelPoint:
        """Return this place under another ridge, which takes no pass over the rows."""
        point = object.__new__(ModelPoint)
        point.x, point.coef, point._last = self.x, self.coef, None
        point.loss, point.loss_gradient, point.curved = self.loss, self.loss_gradient, self.curved
        point._inherited = objective.conditioner.adopt(self.anchor)
        point._add_penalty(objective)
        return point

    @lazy
    def anchor(self) -> Anchor:
        """The Hessian in use here, and where it was taken."""
        return self.objective.conditioner.review(self._inherited, self)

    @property
    def preconditioner(self) -> Preconditioner:
        return self.anchor.preconditioner

    @lazy
    def descent(self) -> Vector:
        return -self.preconditioner(self.gradient)

    @lazy
    def gap(self) -> float:
        """Half of gᵀ H⁻¹ g over the cost, for the worst of the independent problems."""
        preconditioner = self.preconditioner
        promise = self.by_problem(
            self.gradient, preconditioner.cautious(self.gradient, self.descent)
        )
        gap = float((promise / (self.costs + self.objective.floor)).max()) / 2
        if self._last is None or (preconditioner.exact and self.anchor.age == 0):
            return abs(gap)
        # If the last move met less curvature than the preconditioner claims, so may the next.
        move, change = self.x - self._last[0], self.gradient - self._last[1]
        claimed = change @ preconditioner(change) if preconditioner.fallible else 0.0
        return abs(gap) * (max(float(move @ change / claimed), 1.0) if claimed > 0 else 1.0)

    def hessian_times(self, vector: Vector) -> Vector:
        return self._product(self._product_rows, vector)

    def newton_step(self) -> Vector:
        if self.preconditioner.exact:
            return self.descent
        return solve_linear(
            lambda v: self._product(self.curved, v), -self.gradient, self.preconditioner, 1e-6
        )

    @lazy
    def _product_rows(self) -> Blocks[Curved]:
        if not self.objective.conditioner.compacts:
            return self.curved
        return compact_rows(self.curved, self.objective.problem.rows)

    def _product(self, rows: Blocks[Curved], vector: Vector) -> Vector:
        coef = vector.reshape(self.objective.shape)
        product = rows.sweep(lambda block: block.hessian_times(coef))
        return (product + self.objective.ridge * coef).ravel()

    def by_problem(self, left: Array, right: Array) -> Array:
        """Return the inner product within each independent problem."""
        return np.vecdot(left.reshape(len(self.loss), -1), right.reshape(len(self.loss), -1))
