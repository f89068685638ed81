"""Which Hessian a fit uses, and when it takes a new one.

None of these choices changes the optimum. They trade the cost of Hessians against the number
of passes, by a rough model of both in nanoseconds.
"""

from __future__ import annotations

from copy import copy
from enum import Enum
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ogive.design import Array
from ogive.glm import hessians
from ogive.glm.curvature import Curved
from ogive.glm.losses import Squared
from ogive.glm.preconditioners import (
    Border,
    ByOutput,
    HeavyAndLight,
    Preconditioner,
    SharedShape,
    WholeSoftmax,
)
from ogive.glm.problem import LARGEST_VALUE, Problem
from ogive.glm.rank import Basis, find_basis
from ogive.sources import Blocks

if TYPE_CHECKING:
    from ogive.glm.objective import ModelPoint

# A sample of this many rows a column gives a Hessian within about a third of the true one.
ROWS_PER_COLUMN = 10
# For narrow tables a far better one costs little: this many rows, or this share of them.
FEWEST_SAMPLED, LEAST_SHARE = 8_000, 1 / 16
# The most that a sampled Hessian, or one without its blocks between classes, is taken to
# overstate the curvature by.
SAMPLE_SLACK, BLOCK_SLACK = 10.0, 10.0
# The least share of a column that must be its own for a factor to be trusted.
HEALTHY_SINGLE, HEALTHY_DOUBLE = 1e-4, 1e-9
# No Hessian of more entries is stored.
MOST_ENTRIES = 1 << 25
# A diagonal needs some hundred passes more than a Hessian, which is taken several times.
PASSES_SAVED = 40
MOST_HEAVY = 256


class Effort(Enum):
    """How closely the preconditioner follows the Hessian."""

    EXACT = "the Hessian itself at every step, if it fits in memory"
    FASTEST = "whatever reaches the optimum soonest"
    SELDOM = "a change of coordinates now and then, leaving the work to the method"


class Anchor(NamedTuple):
    """A Hessian of the loss, its inverse with the ridge, and the place where it was taken."""

    hessian: Any
    preconditioner: Preconditioner
    coef: Array
    loss_gradient: Array
    curvature: float
    age: int = 0


class Conditioner:
    """Makes a fit's preconditioners, growing more careful whenever one proves unsound."""

    smooth = True

    def __init__(self, problem: Problem, ridge: Array, effort: Effort) -> None:
        self.problem, self.ridge, self.effort = problem, ridge, effort
        self.basis: Basis | None = None
        self.sample = inf
        if problem.dense and effort is not Effort.EXACT:
            wanted = max(
                ROWS_PER_COLUMN * problem.width, FEWEST_SAMPLED, LEAST_SHARE * problem.rows
            )
            self.sample = wanted if 2 * wanted < problem.rows or problem.outputs > 1 else inf
        self.kind, cost = self._choose()
        self.price = cost / self._pass_cost()
        self.single = (
            self.smooth
            and problem.dense
            and (
                problem.rough
                or (effort is not Effort.EXACT and self.kind is not WholeSoftmax and cost > 1e6)
            )
        )
        self.tolerance = 0.3 if self.price > 3 or self.sample < problem.rows else 0.03
        self.patience = max(self.price, 3)
        if effort is Effort.SELDOM:
            self.tolerance, self.patience = 1.0, max(self.price, 20)
        elif effort is Effort.EXACT or cost < 1e5:
            self.tolerance = -1.0
        if self.kind is HeavyAndLight:
            self.patience = inf

    @property
    def compacts(self) -> bool:
        """Whether Hessian products may use a thinned copy of the rows in single precision."""
        return self.single and self.problem.outputs > 1

    @property
    def solves_newton(self) -> bool:
        """Whether the preconditioner leaves out nothing that links the coefficients."""
        return self.kind is WholeSoftmax or (self.kind is ByOutput and not self.problem.coupled)

    def with_ridge(self, ridge: Array) -> Conditioner:
        """Return a conditioner for the same problem under another ridge."""
        other = copy(self)
        other.ridge = ridge
        return other

    def review(self, anchor: Anchor | None, point: ModelPoint) -> Anchor:
        """Keep a Hessian while the scores have moved little and progress is quick."""
        if anchor is None:
            return self._take(point)
        if isinstance(self.problem.loss, Squared):
            if anchor.age < self.patience or self.sample >= self.problem.rows:
                return anchor._replace(age=anchor.age + 1)
        elif self.tolerance < 0 or (
            np.vdot(point.coef - anchor.coef, point.loss_gradient - anchor.loss_gradient)
            > self.tolerance**2 * anchor.curvature
        ):
            return self._take(point)
        elif anchor.age < self.patience:
            return anchor._replace(age=anchor.age + 1)
        self.sample *= 3
        return self._take(point)

    def adopt(self, anchor: Anchor) -> Anchor | None:
        """Reuse a Hessian that was taken under another ridge, if it is sound under this one."""
        preconditioner = self._invert(anchor.hessian)
        preconditioner.exact = preconditioner.exact and anchor.preconditioner.exact
        sound = self._is_sound(preconditioner) or self.basis is not None
        return (
            anchor._replace(preconditioner=preconditioner, age=min(anchor.age, 1) - 1)
            if sound
            else None
        )

    def _take(self, point: ModelPoint) -> Anchor:
        rows, problem = point.curved, self.problem
        needs_totals = self.tolerance >= 0 or self.sample < problem.rows or self.kind is SharedShape
        totals = hessians.total_curvature(rows) if needs_totals else np.zeros(1)
        while True:
            hessian = self._measure(rows, totals)
            preconditioner = self._invert(hessian)
            if problem.rough or self._is_sound(preconditioner):
                break
            if self.single:
                self.single = False
            elif self.basis is None:
                self.basis = find_basis(problem, hessians.pooled(rows), self.ridge)
            elif self.sample < inf:
                self.sample = inf
            else:
                break
        return Anchor(hessian, preconditioner, point.coef, point.loss_gradient, totals.sum())

    def _is_sound(self, preconditioner: Preconditioner) -> bool:
        return preconditioner.health > (HEALTHY_SINGLE if self.single else HEALTHY_DOUBLE)

    def _measure(self, rows: Blocks[Curved], totals: Array) -> Any:
        if self.kind is HeavyAndLight:
            return self._border(rows)
        basis = self.basis
        rotation = basis.kept if basis is not None and basis.delicate else None
        precision = np.float32 if self.single else np.float64
        multiples = totals / totals.mean() if self.kind is SharedShape else None
        if multiples is not None:
            rows, totals = hessians.pooled(rows), totals.mean(keepdims=True)
        if self.kind is WholeSoftmax:
            grams = hessians.softmax_hessian(rows, self.problem.outputs, rotation)
        elif self.sample < inf:
            grams = hessians.sampled_grams(rows, self.sample / totals, precision, rotation)
        else:
            grams = hessians.output_grams(rows, precision, rotation)
        if not (self.single or grams.max() < LARGEST_VALUE**2):
            self.problem.refuse_values()
        if basis is not None and rotation is None:
            grams = basis.kept @ grams @ basis.kept.T
        return grams if multiples is None else (grams[0], multiples)

    def _border(self, rows: Blocks[Curved]) -> Border:
        """Measure the diagonal, and the whole rows of the columns that most outweigh the ridge."""
        problem = self.problem
        diagonal = rows.sweep(lambda block: block.design.gram_diagonal(block.curvature.diagonal))
        weight = diagonal.mean(axis=0)
        if not weight.max() < LARGEST_VALUE**2:
            problem.refuse_values()
        # A heavy column costs a pass over its rows, so the longer those are the more it must weigh.
        heavy = np.flatnonzero(weight > min(30 * problem.row_entries, 1e4) * self.ridge)
        if not self.smooth:
            heavy = np.arange(int(problem.intercept))
        most = min(MOST_HEAVY, max(MOST_ENTRIES // 8 // diagonal.size, 4))
        if len(heavy) > most:
            merit = weight[heavy] / (self.ridge[heavy] + 1e-100)
            merit[heavy < problem.intercept] = inf
            heavy = np.sort(heavy[np.argsort(-merit)[:most]])
        border = rows.sweep(lambda block: block.design.gram(block.curvature.diagonal, heavy))
        return Border(heavy, border, diagonal)

    def _invert(self, hessian: Any) -> Preconditioner:
        problem, ridge = self.problem, self.ridge
        basis = None if self.basis is None else self.basis.kept
        if basis is not None:
            ridge = (basis * ridge) @ basis.T
        inverse = self.kind(hessian, ridge, 1e-5 if problem.rough else 0.0)
        inverse.outputs, inverse.balanced, inverse.basis = problem.outputs, problem.coupled, basis
        inverse.exact = self.solves_newton and (
            problem.rough or (self.sample == inf and not self.single)
        )
        inverse.fallible = self.kind is not HeavyAndLight
        if self.kind is HeavyAndLight or problem.rough:
            inverse.slack = 1.0
        elif not self.solves_newton:
            inverse.slack = BLOCK_SLACK
        elif not inverse.exact:
            inverse.slack = min(max(problem.rows / self.sample, 2.0), SAMPLE_SLACK)
        return inverse

    def _choose(self) -> tuple[Any, float]:
        """Return the best kind of preconditioner that is worth its cost, and that cost."""
        problem = self.problem
        rows, width, outputs = problem.rows, problem.width, problem.outputs
        if isinstance(problem.loss, Squared):
            outputs = 1
        row_cost = problem.row_entries**2 * (0.02 if problem.dense else 0.8) + problem.row_entries
        budget = PASSES_SAVED * self._pass_cost()
        # Without a ridge nothing but a whole Hessian can vouch for the optimum.
        if not self.smooth:
            budget /= 2
        elif self.effort is Effort.EXACT or not self.ridge.any():
            budget = inf
        if problem.coupled and (width * outputs) ** 2 <= MOST_ENTRIES:
            cost = rows * row_cost * outputs * (outputs - 1) / 2 + (width * outputs) ** 3 / 100
            if cost <= budget / 3:
                self.sample = inf
                return WholeSoftmax, cost
        one = min(self.sample, rows) * row_cost / 2 + width**3 / 150
        if outputs * one <= budget and outputs * width**2 <= MOST_ENTRIES:
            return ByOutput, outputs * one
        if (
            self.smooth
            and outputs > 1
            and one + width**3 / 4 <= 3 * budget
            and width**2 <= MOST_ENTRIES
        ):
            return SharedShape, one + width**3 / 4
        return HeavyAndLight, 4 * self._pass_cost()

    def _pass_cost(self) -> float:
        problem = self.problem
        entry = (0.6 + 0.1 * problem.outputs) if problem.dense else (1.0 + 0.7 * problem.outputs)
        row = entry * problem.row_entries + 10 * problem.outputs
        return 30_000 + problem.rows * row + 30 * problem.width * problem.outputs
