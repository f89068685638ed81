"""The smooth part of a model's cost, as the `Point` that solvers move.

Costs here are sums over rows. Dividing by their number changes no step and no relative gap.
"""

from __future__ import annotations

from copy import copy
from math import isfinite

import numpy as np

from ogive.design import Array
from ogive.glm.certificate import certify
from ogive.glm.conditioning import Anchor, Conditioner
from ogive.glm.curvature import Curved
from ogive.glm.hessians import compact_rows
from ogive.glm.losses import Squared
from ogive.glm.plans import Effort
from ogive.glm.preconditioners import Preconditioner
from ogive.glm.problem import Problem
from ogive.optimize import Vector, lazy, solve_linear
from ogive.sources import Blocks

# An exact linear fit has a cost of zero, so gaps are measured against at least this share of
# the cost at the start. Anything less is rounding.
NEGLIGIBLE_COST = 1e-16
# This share of that in turn leaves residuals of a millionth of a millionth of the target.
EXACT_FIT = 1e-8


class Objective:
    """A problem's loss plus Σⱼ ridgeⱼ wⱼ² / 2. Gaps above `tol` are estimated only roughly."""

    def __init__(
        self,
        problem: Problem,
        ridge: Array,
        effort: Effort = Effort.FASTEST,
        tol: float = 1e-8,
        certifies: bool = True,
    ) -> None:
        self.problem, self.ridge, self.tol = problem, ridge, tol
        self.certifies = certifies
        self.shape = (problem.outputs, problem.width)
        self.conditioner = Conditioner(problem, ridge, effort)
        self.floor: Array | float = 1e-300
        if isinstance(problem.loss, Squared):
            rows = problem.source.pilot
            squares = problem.loss.totals(np.square(rows.target), rows.weight)
            self.floor += NEGLIGIBLE_COST * squares * problem.rows / rows.design.shape[0]

    def at(self, coef: Array) -> ModelPoint:
        """Evaluate at a starting point, where all must be finite."""
        point = ModelPoint(self, coef.ravel(), None)
        if not point.is_finite():
            self.problem.refuse_values()
        return point

    def with_ridge(self, ridge: Array) -> Objective:
        """Return the same loss under another penalty."""
        other = copy(self)
        other.ridge, other.conditioner = ridge, self.conditioner.with_ridge(ridge)
        return other


class ModelPoint:
    """An objective seen from one set of coefficients, at the price of one pass over the rows."""

    def __init__(self, objective: Objective, x: Vector, inherited: Anchor | None) -> None:
        self.x, self.coef = x, x.reshape(objective.shape)
        self.loss, self.loss_gradient, self.curved = objective.problem.evaluate(self.coef)
        self._add_penalty(objective, inherited)

    def _add_penalty(self, objective: Objective, inherited: Anchor | None) -> None:
        self.objective, self.inherited = objective, inherited
        self._last: tuple[Vector, Vector] | None = None
        pull = objective.ridge * self.coef
        self.gradient: Vector = (self.loss_gradient + pull).ravel()
        self.costs = self.loss + self.by_problem(pull, self.coef) / 2
        self.value: float = sum(self.costs.tolist())

    def is_finite(self) -> bool:
        """Say whether the cost and the square of its gradient are numbers."""
        return isfinite(self.value + self.gradient.dot(self.gradient))

    def at(self, x: Vector) -> ModelPoint:
        self.__dict__.pop("_product_rows", None)  # Its step is found, and the copy is large.
        anchor = self.__dict__.get("anchor", self.inherited)
        if anchor is not None and "gap" in self.__dict__:
            anchor = anchor._replace(gaps=(*anchor.gaps, self.gap))
        point = ModelPoint(self.objective, x, anchor)
        point._last = (self.x, self.gradient)
        return point

    def under(self, objective: Objective) -> ModelPoint:
        """Return this place under another ridge, which takes no pass over the rows."""
        point = object.__new__(ModelPoint)
        point.x, point.coef = self.x, self.coef
        point.loss, point.loss_gradient, point.curved = self.loss, self.loss_gradient, self.curved
        point._add_penalty(objective, None)
        objective.conditioner.offer(self.anchor, point)
        return point

    @lazy
    def anchor(self) -> Anchor:
        """The Hessian in use here, and where it was taken."""
        return self.objective.conditioner.review(self.inherited, self)

    @property
    def preconditioner(self) -> Preconditioner:
        return self.anchor.preconditioner

    @lazy
    def descent(self) -> Vector:
        step = self.anchor.preconditioner(self.gradient)
        return np.negative(step, out=step)

    @lazy
    def gap(self) -> float:
        """Half of gᵀ H⁻¹ g over the cost, for the worst of the independent problems."""
        objective = self.objective
        if self.is_exact_fit(self.value):
            return 0.0
        trusting = not objective.certifies and objective.conditioner.solves_newton
        gap = self._share(self.descent) * (1.0 if trusting else self.preconditioner.slack)
        tol = objective.tol
        if gap > tol:
            return gap
        if self.preconditioner.is_partial:
            gap = self._estimate(self.anchor)[0]
        if gap > tol or self.preconditioner.is_safe:
            return gap
        return certify(self, gap, self.descent, tol, self._estimate)

    def is_exact_fit(self, cost: float) -> bool:
        """Say whether a cost is rounding alone. No cost is below zero, so it bounds its own gap."""
        floor = self.objective.floor
        return cost <= EXACT_FIT * (floor if isinstance(floor, float) else floor.min())

    def rely_on(self, anchor: Anchor) -> None:
        """Use another Hessian from here on."""
        self.anchor = anchor
        self.__dict__.pop("descent", None)

    def _estimate(self, anchor: Anchor) -> tuple[float, Vector]:
        inverse, conditioner = anchor.preconditioner, self.objective.conditioner
        step = inverse.cautious(self.gradient)
        gap = inverse.slack * self._share(step)
        if self._last is None or conditioner.solves_newton or not conditioner.problem.coupled:
            return gap, step
        # If the last move met less curvature than the preconditioner claims, so may the next.
        move, change = self.x - self._last[0], self.gradient - self._last[1]
        claimed = change @ inverse(change)
        return gap * (max(float(move @ change / claimed), 1.0) if claimed > 0 else 1.0), step

    def _share(self, step: Vector) -> float:
        promise = self.by_problem(self.gradient, step) / (self.costs + self.objective.floor)
        return (abs(promise.item()) if len(promise) == 1 else float(np.abs(promise).max())) / 2

    def hessian_times(self, vector: Vector) -> Vector:
        self.objective.conditioner.products += 1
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
        return compact_rows(self.curved, self.objective.problem.rows, self.x.size)

    def _product(self, rows: Blocks[Curved], vector: Vector) -> Vector:
        coef = vector.reshape(self.objective.shape)
        product = rows.sweep(lambda block: block.hessian_times(coef))
        return (product + self.objective.ridge * coef).ravel()

    def by_problem(self, left: Array, right: Array) -> Array:
        """Return the inner product within each independent problem."""
        return np.vecdot(left.reshape(len(self.loss), -1), right.reshape(len(self.loss), -1))
