"""Keeping a fit supplied with a sound preconditioner, and no more of them than pay."""

from __future__ import annotations

from copy import copy
from math import inf, log
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ogive.design import Array
from ogive.glm import hessians, partial_hessians
from ogive.glm.curvature import Curved
from ogive.glm.losses import Squared
from ogive.glm.partial_hessians import Directions, Eliminated, HeavyAndLight, Subspace
from ogive.glm.plans import SUBSPACE_SIZE, Effort, make_plan
from ogive.glm.preconditioners import ByOutput, Preconditioner, WholeSoftmax
from ogive.glm.problem import LARGEST_VALUE, Problem
from ogive.glm.rank import Basis, find_basis
from ogive.sources import Blocks

if TYPE_CHECKING:
    from ogive.glm.objective import ModelPoint

# The most that a sampled Hessian, or one without its blocks between classes, is taken to
# overstate the curvature by.
SAMPLE_SLACK, BLOCK_SLACK = 5.0, 10.0
# The least share of a column that must be its own for a factor to be trusted.
HEALTHY_SINGLE, HEALTHY_DOUBLE = 1e-4, 1e-9
# In nanoseconds: a Hessian too cheap to economise on, and one worth taking in single precision.
TRIFLING, COSTLY = 5e4, 1e6
# Below this many rows the calls cost more than any but a costly Hessian.
FEW_ROWS = 400
# So many products on compact rows cost about as much as a pass.
PRODUCTS_PER_PASS = 4
# The gap that a fit is presumed to be heading for, in judging whether it is slow.
AIM = 1e-9


class Anchor(NamedTuple):
    """A Hessian of the loss: where it was taken, the total curvature there, and from what rows."""

    hessian: Any
    coef: Array
    reviewed_at: Array  # Drift is judged from here, with the gradient that the loss has here.
    loss_gradient: Array
    curvature: float
    rows: float
    single: bool = True
    preconditioner: Preconditioner = Preconditioner()
    gaps: tuple[float, ...] = ()  # What it promised at each point that has used it.


class Conditioner:
    """Makes a fit's preconditioners, growing more careful whenever one proves unsound."""

    def __init__(self, problem: Problem, ridge: Array, effort: Effort) -> None:
        self.problem, self.ridge, self.effort = problem, ridge, effort
        self.plan = plan = make_plan(problem, effort, bool(ridge[-1] or ridge.any()))
        self.kind, self.sample = plan.kind, plan.sample
        self.products = 0  # With the Hessian, since the last was taken.
        self.leaps = 0  # Steps that were taken as if some outliers were not there.
        self.caution = 1.0  # How far the last certified gap exceeded its estimate.
        self.basis: Basis | None = None
        self._directions: Directions | None = None
        relaxed = effort in (Effort.FASTEST, Effort.SELDOM)
        self.single = relaxed and problem.dense and (plan.cost > COSTLY or not self.solves_newton)
        # How far scores may move, in root mean square, before the Hessian is out of date.
        self.tolerance = 1.0 if effort is Effort.SELDOM else min(0.15 + 0.15 * plan.price, 0.7)
        if effort is Effort.BY_FACE and self.solves_newton:
            self.tolerance /= 2
        trifling = plan.cost < (COSTLY if problem.rows < FEW_ROWS else TRIFLING)
        if effort is Effort.EXACT or (trifling and effort is not Effort.SELDOM):
            self.tolerance = 0.0

    @property
    def solves_newton(self) -> bool:
        """Whether the preconditioner leaves out nothing that links the coefficients."""
        whole = self.kind in (ByOutput, Eliminated) and not self.problem.coupled
        return whole or self.kind is WholeSoftmax

    @property
    def compacts(self) -> bool:
        """Whether Hessian products may use a thinned copy of the rows in single precision."""
        return self.single and self.problem.outputs > 1

    def with_ridge(self, ridge: Array) -> Conditioner:
        """Return a conditioner for the same problem under another ridge."""
        other = copy(self)
        other.ridge = ridge
        return other

    def review(self, anchor: Anchor | None, point: ModelPoint) -> Anchor:
        """Keep a Hessian while the scores have moved little and progress is quick."""
        if anchor is None:
            return self.take(point)
        drift = 0.0
        if not isinstance(self.problem.loss, Squared):
            if not self.tolerance and anchor.coef is not point.coef:
                return self.take(point)
            # The move times the change in gradient is the sum of curvature × (change in score)².
            moved = np.vdot(
                point.coef - anchor.reviewed_at, point.loss_gradient - anchor.loss_gradient
            )
            drift = abs(moved / anchor.curvature) ** 0.5
        sampled = anchor.rows < self.problem.rows
        # Once the products have cost what a new Hessian would, a smaller drift is enough.
        worn = self.compacts and self.products > PRODUCTS_PER_PASS * self.plan.price
        if drift > (self.tolerance / 5 if worn else self.tolerance):
            return self.take(point)
        if not (self._is_slow(anchor.gaps) and (drift or sampled)):
            return anchor
        if sampled and drift < self.tolerance / 3:  # Then the sample is to blame.
            self.sample = 4 * anchor.rows if 8 * anchor.rows < self.problem.rows else inf
        return self.take(point)

    def offer(self, anchor: Anchor, point: ModelPoint) -> None:
        """Let a point use a Hessian that was made elsewhere, if it is sound under this ridge."""
        preconditioner = self._invert(anchor.hessian, anchor.rows)
        if self.basis or _is_sound(preconditioner, anchor.single):
            point.inherited = anchor._replace(preconditioner=preconditioner, gaps=())

    def _is_slow(self, gaps: tuple[float, ...]) -> bool:
        """Say whether, at the last step's rate, a new Hessian would save more than it costs."""
        if self.effort is Effort.SELDOM:
            return len(gaps) > max(20, self.plan.price)
        if len(gaps) < 2 or not self.solves_newton or not gaps[-1] > AIM:
            return False
        rate = max((gaps[0] / gaps[-1]) ** (1 / (len(gaps) - 1)), 1.01)
        growth = min(self.sample, self.problem.rows) / min(self.plan.sample, self.problem.rows)
        return log(gaps[-1] / AIM) / log(rate) > 3 + 2 * self.plan.price * growth

    def take(self, point: ModelPoint, rows: Blocks[Curved] | None = None) -> Anchor:
        """Take a new Hessian at a point, of its own rows unless others are given."""
        rows, problem, self.products = rows or point.curved, self.problem, 0
        needs_totals = self.tolerance or self.sample < inf or self.kind is Subspace
        totals = hessians.total_curvature(rows) if needs_totals else np.ones(1)
        while True:
            used = min(self.sample, problem.rows - (self.sample < inf))
            hessian = self._measure(rows, totals, self.sample)
            preconditioner = self._invert(hessian, used)
            if _is_sound(preconditioner, self.single):
                break
            if self.single:
                self.single = False
            elif self.basis is None:
                self.basis = find_basis(problem, problem.weighted_rows(), self.ridge)
            elif self.sample < inf:
                self.sample = inf
            else:
                break
        place = point.coef, point.loss_gradient, sum(totals.tolist())
        return Anchor(hessian, point.coef, *place, used, self.single, preconditioner)

    def lower_bound(self, point: ModelPoint, count: float) -> Anchor | None:
        """Return the Hessian of a sample's rows, each counted once: surely less than the whole."""
        totals = np.full(1, point.anchor.curvature)  # It only sets the sample's size.
        if self.problem.outputs > 1 or not self.tolerance:
            totals = hessians.total_curvature(point.curved)
        single = self.problem.dense and self.effort is not Effort.EXACT and point.anchor.single
        hessian = self._measure(point.curved, totals, count, single, boosted=False)
        preconditioner = self._invert(hessian, self.problem.rows)
        if not _is_sound(preconditioner, single):
            return None
        return point.anchor._replace(hessian=hessian, preconditioner=preconditioner)

    def _measure(
        self,
        rows: Blocks[Curved],
        totals: Array,
        count: float,
        single: bool | None = None,
        boosted: bool = True,
    ) -> Any:
        """Measure this plan's kind of Hessian on about `count` rows."""
        if self.kind in (HeavyAndLight, Eliminated):
            diagonal = partial_hessians.measure_diagonal(self.problem, rows)
            return partial_hessians.measure_border(rows, self._heavy(diagonal), diagonal)
        basis, outputs = self.basis, self.problem.outputs
        rotation = basis.kept if basis is not None and basis.delicate else None
        precision = np.float32 if (self.single if single is None else single) else np.float64
        sample = hessians.Sample(count / totals, precision, boosted)
        if self.kind is Subspace:
            directions = self._directions = self._directions or self._find_directions(rows, totals)
            rotation = directions.leading / directions.scales
        if self.kind is WholeSoftmax and count < inf:
            sample = sample._replace(rates=sample.rates / outputs)
            grams = hessians.sampled_softmax_hessian(rows, sample, rotation)
        elif self.kind is WholeSoftmax:
            grams = hessians.softmax_hessian(rows, outputs, rotation, precision)
        elif count < inf:
            grams = hessians.sampled_grams(rows, sample, rotation)
        else:
            grams = hessians.output_grams(rows, precision, rotation)
        if precision is np.float64 and not np.maximum.reduce(grams, None) < LARGEST_VALUE**2:
            self.problem.refuse_values()
        if self.kind is Subspace:
            return directions, grams, totals
        return grams if basis is None or basis.delicate else basis.kept @ grams @ basis.kept.T

    def _heavy(self, diagonal: Array) -> Array:
        problem = self.problem
        if self.kind is Eliminated:
            first, last = problem.exclusive_columns
            return np.r_[:first, last : problem.width]
        if self.effort is Effort.BY_FACE:
            return np.arange(int(problem.intercept))
        return partial_hessians.heavy_columns(problem, diagonal, self.ridge)

    def _find_directions(self, rows: Blocks[Curved], totals: Array) -> Directions:
        diagonal = partial_hessians.measure_diagonal(self.problem, hessians.pooled(rows))[0]
        # Curvature falls about tenfold on the way to the optimum, and the scales are for there.
        scales = np.sqrt(diagonal / 10 + self.ridge)
        scales[scales == 0] = 1
        return partial_hessians.find_directions(
            self.problem, diagonal / totals.mean(), scales, SUBSPACE_SIZE
        )

    def _invert(self, hessian: Any, rows: float) -> Preconditioner:
        problem, ridge = self.problem, self.ridge
        basis = None if self.basis is None else self.basis.kept
        if self.effort is Effort.BY_FACE:
            inverse = Preconditioner()
        else:
            inverse = self.kind(hessian, ridge if basis is None else (basis * ridge) @ basis.T, 0.0)
        inverse.outputs, inverse.balanced, inverse.basis = problem.outputs, problem.coupled, basis
        inverse.exact = self.solves_newton and rows >= problem.rows
        if self.kind is HeavyAndLight:
            inverse.slack = 1.0
        elif self.solves_newton:
            inverse.slack = min(problem.rows / rows, SAMPLE_SLACK)
        else:
            inverse.slack = BLOCK_SLACK
        return inverse


def _is_sound(preconditioner: Preconditioner, single: bool) -> bool:
    return preconditioner.health > (HEALTHY_SINGLE if single else HEALTHY_DOUBLE)
