"""The search for a dual point that makes the duality gap tight. Any step gives a true bound.

A slope g that the step leaves unbalanced adds g² / (2·ridge) to the gap, or about g / lasso of the
cost under a pure lasso, and makes it infinite on a column with no penalty. So Newton's equations
are solved just accurately enough for those terms to be small.
"""

from __future__ import annotations

from functools import partial
from itertools import islice
from math import inf
from typing import NamedTuple

import numpy as np

from ogive.design import Array
from ogive.glm.cache import HessianCache
from ogive.glm.convergence import (
    REACH,
    DualPoint,
    dual_point,
    dual_point_of_intercepts,
    duality_gap,
    measured_rounding,
    relative_gap,
    rounding_of_slopes,
)
from ogive.glm.curvature import MOST_PAIRED, Curved
from ogive.glm.families import Family
from ogive.glm.hessian.full import Full, full_structure
from ogive.glm.hessian.structure import SOUND_PIVOT_DOUBLE, HessianRequest
from ogive.glm.objective import Point
from ogive.glm.penalty import Terms
from ogive.glm.problem import INFINITE_OFFSET
from ogive.glm.sampling import sample
from ogive.optimize import Vector, lazy
from ogive.optimize.newton import conjugate_iterates
from ogive.sources import Batch, Blocks

# A step is corrected at most this often for the rows that could not follow all of it.
ROUNDS = 8
# Conjugate gradients get a Hessian-vector product for each pass left on the rung, within limits.
FEWEST_PRODUCTS, MOST_PRODUCTS = 10, 2_000
# Up to this many unpenalised columns are balanced directly, with their own exact Hessian.
FEW_FREE = 32
# If only a share s of the rows follow the step, the bound is about 1/s times the true gap. The
# sample is SAMPLE_MARGIN times as large as that requires, with a minimum in all and for each
# coefficient.
SAMPLE_MARGIN, FEWEST_SAMPLED, SAMPLED_PER_COEFFICIENT = 2, 2_000, 8
# Beyond USUAL_SHARE of the rows, it is quicker to take another step and use a smaller sample.
# Beyond GREATEST_SHARE, it is quicker to use them all.
USUAL_SHARE, GREATEST_SHARE = 1 / 10, 1 / 6
# A rounding of the slopes beyond this share of the deviance is measured and not estimated.
HARMLESS_SLOPE = 1e-7


class GapBound(NamedTuple):
    """A true bound on the relative gap, and any `better` coefficients found on the way."""

    gap: float
    better: Vector | None = None


def proof_margin(point: Point, cache: HessianCache) -> float:
    """Return the factor by which a cheap proof is expected to exceed the estimated gap."""
    problem = point.problem
    if (fewest := _sample_size(point, cache, 0.0)) is None:
        return 1.0 if cache.plan.complete else 2.0
    worth = max(fewest, min(problem.source.held.design.shape[0], USUAL_SHARE * problem.rows))
    return SAMPLE_MARGIN * problem.rows / worth


def prove_by_penalty(point: Point, tol: float) -> float:
    """Bound the relative gap by a step in the intercepts alone, which needs no Hessian.

    The penalty must absorb all the other slopes, so the bound is loose. Return infinity at once if
    it cannot be within `tol`.
    """
    problem, penalty = point.problem, point.penalty
    if penalty.blocks or (problem.coupled and problem.outputs > MOST_PAIRED):
        return inf
    if penalty.smooth and not penalty.ridge_gap(point.gradient) <= tol * point.value:
        return inf
    return relative_gap(point, duality_gap(point, dual_point_of_intercepts(point)))


def prove(point: Point, cache: HessianCache, tol: float) -> GapBound:
    """Bound a point's relative gap, working only as hard as it takes to bring that within `tol`."""
    if (trivial := relative_gap(point, point.deviance)) <= tol:
        return GapBound(trivial)
    if (count := _sample_size(point, cache, point.gap / tol)) is not None:
        problem = point.problem
        rows = point.rows if problem.in_memory else problem.held.evaluate(point.coef)[2]
        rows = sample(rows, count, np.float64, boosted=False)
        hessian = cache.plan.structure.measure(HessianRequest(point, rows))
        if hessian.least_pivot > SOUND_PIVOT_DOUBLE or not point.penalty.smooth:
            gap = _DualSearch(point.using(hessian), rows, tol, 0).run().gap
            if gap <= tol:
                return GapBound(gap)
    if point.penalty.smooth and (gap := prove_by_penalty(point, tol)) <= tol:
        return GapBound(gap)
    if cache.plan.iterative:  # Its proposal has been solved for finely already.
        return _DualSearch(point, point.rows, tol, FEWEST_PRODUCTS).run()
    products = int(min(max(cache.passes_left(), FEWEST_PRODUCTS), MOST_PRODUCTS))
    products *= not cache.is_exact(point)
    attempt = _DualSearch(point, point.rows, tol, products)
    bound = attempt.run()
    if bound.gap > tol and bound.better is None and point.problem.family.concordance:
        gap, better = _without_sure_rows(attempt, cache, products)
        bound = GapBound(min(gap, bound.gap), better)
    if bound.gap > tol and bound.better is None and point.penalty.lasso.any():
        return GapBound(min(_without_lasso(point, tol), bound.gap))
    return bound


def _without_lasso(point: Point, tol: float) -> float:
    """Prove the gap without the lasso, if that is so weak that its weights are lost in rounding.

    No penalty is negative, so leaving it out can only lower J*, and the bound stays true.
    """
    penalty = point.penalty
    lesser = point.under(Terms(penalty.ridge, None, penalty.bounds, penalty.blocks))
    if not (lost := _lost(point, lesser)) < tol / 2:
        return inf
    cache = HessianCache(lesser, "newton")
    gap = prove(lesser.using(cache.hessian_at(lesser)), cache, tol / 2).gap
    return gap + lost + gap * lost if gap < inf else inf


def _lost(point: Point, lesser: Point) -> float:
    """Return the relative cost of the terms that the `lesser` problem leaves out."""
    return relative_gap(point, np.maximum(point.costs - lesser.costs, 0))


def _without_sure_rows(attempt: _DualSearch, cache: HessianCache, products: int) -> GapBound:
    """Prove the gap without the nearly certain rows that the step would move too far.

    Such a row can dominate a column's curvature, though that vanishes within a few steps. No loss
    is negative, so leaving it out can only lower J*, and the bound stays true.
    """
    point, tol, bound = attempt.point, attempt.tol, GapBound(inf)
    for _ in range(ROUNDS):
        last = attempt.point
        step = np.sum(attempt.steps, axis=0)
        problem = last.problem.altered(partial(_set_aside, last.problem.family, last.coef, step))
        lesser = Point(problem, point.penalty, point.coef)
        unchanged = np.array_equal(lesser.gradient, last.gradient)
        if unchanged or np.any(lesser.deviance > 2 * point.deviance):
            break
        lesser = lesser.using(cache.plan.structure.measure(HessianRequest(lesser, lesser.rows)))
        attempt = _DualSearch(lesser, lesser.rows, tol, 0 if cache.plan.complete else products)
        gap, better = attempt.run()
        lost = _lost(point, lesser)
        gap = gap + lost + gap * lost if max(gap, lost) < inf else inf
        bound = GapBound(gap, lesser.proposal if better is None else better)
        if gap <= tol or max(lost, lesser.gap) > tol or better is not None:
            break
    return bound


def _set_aside(family: Family, coef: Array, step: Array, batch: Batch) -> Batch:
    """Give an infinite offset to rows in the tail of the loss that a step moves beyond REACH."""
    _, residual, curvature = family.evaluate(batch.scores(coef), batch.target, batch.weight)
    side = np.sign(np.maximum(residual, 0) if family.coupled else residual)
    # In an exponential tail, and nowhere else, a loss has the same slope and curvature.
    in_tail = np.abs(np.abs(residual) - curvature.diagonal) < 0.01 * curvature.diagonal
    far = curvature.fall(curvature.relative(batch.design.apply(step))) > REACH
    offset = -INFINITE_OFFSET * side * (in_tail & far)
    return batch._replace(offset=offset if batch.offset is None else offset + batch.offset)


def _sample_size(point: Point, cache: HessianCache, share: float) -> float | None:
    """Return how many rows could carry a proof of a gap that is this share of the tolerance."""
    problem = point.problem
    if not (problem.dense and problem.source.on_host and cache.plan.complete) or cache.plan.fresh:
        return None
    fewest = max(FEWEST_SAMPLED, SAMPLED_PER_COEFFICIENT * point.x.size)
    count = max(SAMPLE_MARGIN * share * problem.rows, fewest)
    most = min(GREATEST_SHARE * problem.rows, problem.source.held.design.shape[0])
    return count if count <= 1.001 * most else None


class _DualSearch:
    """One search for a dual point, in which only the given `rows` follow the step.

    It may take so many Hessian-vector `products`. Zero means that the point's own Hessian is exact.
    """

    def __init__(self, point: Point, rows: Blocks[Curved], tol: float, products: int) -> None:
        self.point, self.rows, self.tol, self.products = point, rows, tol, products
        self.exact = not products
        self.allowed = tol * point.gap_scale
        penalty = point.penalty
        few = len(penalty.free) <= FEW_FREE
        self.free = penalty.free if few else np.arange(int(point.problem.intercept))
        # Only the free columns are sure to need their rounding error. For the rest it takes a pass.
        self.rounding = np.zeros(point.coef.shape)
        self._rounding_known = self.exact or not few
        if self._rounding_known:
            self.rounding = rounding_of_slopes(point, rows)
        elif len(self.free):
            self.rounding[:, self.free] = rounding_of_slopes(self._narrow, self._narrow.rows)
        self.steps: list[Array] = []
        self.moving: Array | None = None
        if not penalty.smooth:  # The step stays on the face that the proposal found.
            self.moving = ~penalty.at_kink(point.proposal.reshape(point.coef.shape)).ravel()

    def run(self) -> GapBound:
        """Take Newton's step, and refine it while that shrinks the slopes that it leaves."""
        point, penalty = self.point, self.point.penalty
        shape, step, left = point.coef.shape, point.descent, inf
        if penalty.smooth and not self.exact:
            step = self._correction(point.gradient)
            if np.any(-point.by_problem(point.gradient, step) / 2 > self.allowed):
                return GapBound(inf, point.x + step)
        steps = self.steps = [step.reshape(shape)]
        balanced = False
        for attempt in range(ROUNDS):
            dual = dual_point(point, steps, self.rows)
            point.problem.passes += self.rows is point.rows
            gap = self._gap_of(dual)
            hopeful = np.all(dual.divergence < self.allowed) and attempt < ROUNDS - 1
            if gap <= self.tol or not hopeful:
                break
            slope = dual.slope + penalty.ridge * (point.coef + sum(steps))
            if self.moving is not None:
                slope += penalty.lasso * np.sign(point.proposal).reshape(shape)
                slope *= self.moving.reshape(shape)
            last, left = left, float(np.max(np.abs(slope) / (self.rounding + 1e-300)))
            if 1 < left < last / 4:
                steps.append(self._correction(slope.ravel()).reshape(shape))
            elif self.exact and len(self.free) and left > 1 and not balanced:
                # The whole Hessian has run out of digits, but that of the free columns may not.
                balanced = True
                steps.append(self._balance(np.zeros(slope.size), -slope.ravel()).reshape(shape))
            else:
                break
        return GapBound(gap)

    def _gap_of(self, dual: DualPoint) -> float:
        """Return the relative gap, refining the estimate of rounding if the result rests on it."""
        point = self.point
        gap = relative_gap(point, duality_gap(point, dual, self.rounding))
        if gap > self.tol and not self._rounding_known:
            self.rounding, self._rounding_known = rounding_of_slopes(point, self.rows), True
            return self._gap_of(dual)
        harmless = HARMLESS_SLOPE * float(point.gap_scale.min())
        if gap <= self.tol < inf and self.rounding.max() > harmless:
            measured = np.maximum(measured_rounding(point, self.steps), harmless)
            self.rounding = np.minimum(self.rounding, measured)
            gap = relative_gap(point, duality_gap(point, dual, self.rounding))
        return gap

    def _correction(self, slope: Vector) -> Vector:
        """Solve H·step = −slope: by conjugate gradients, then exactly on the free columns."""
        point, free = self.point, self.free
        if self.exact:
            return point.hessian.inverse(self.moving)(-slope)
        step, left = np.zeros(slope.shape), -slope
        if len(free) < point.problem.width and self.products:
            iterates = conjugate_iterates(self._times, left, point.hessian.inverse(self.moving))
            least, weights = inf, self._residual_weights
            for solution, residual, size in islice(iterates, self.products + 1):
                if size > 1e4 * (least := min(least, size)):  # Rounding has taken over.
                    break
                step, left = solution.copy(), residual.copy()
                weighted = left * weights
                if max(point.by_problem(weighted, weighted).tolist()) <= 1:
                    break
                self.products = max(self.products - 1, 1)
        return self._balance(step, left) if len(free) else step

    def _balance(self, step: Vector, left: Vector) -> Vector:
        """Add the Newton step, in the free columns alone, that cancels the residual `left`."""
        shape, free = self.point.coef.shape, self.free
        balance = self._free_hessian.inverse()(left.reshape(shape)[:, free].ravel())
        step.reshape(shape)[:, free] += balance.reshape(shape[0], -1)
        return step

    def _times(self, vector: Vector) -> Vector:
        product = self.point.hessian_times(vector, self.rows)
        return product if self.moving is None else product * self.moving

    @property
    def _residual_weights(self) -> Vector:
        """Weights under which a residual of norm one would use a fair part of the tolerance."""
        penalty = self.point.penalty
        by_ridge = self.allowed[:, None] * penalty.ridge / 2
        by_lasso = (self.tol * penalty.lasso / 2) ** 2
        weights = 1 / np.sqrt(by_ridge + by_lasso + self.rounding**2 + 1e-300)
        weights[:, self.free] = 0
        return weights.ravel()

    @lazy
    def _narrow(self) -> Point:
        """The point restricted to the free columns."""
        point, free, rows = self.point, self.free, self.rows
        if len(free) < point.problem.width:
            rows = rows.map(lambda block: Curved(block.design.select(free), block.curvature))
        known = point.costs, point.loss_gradient[:, free], rows
        return Point(point.problem, Terms(np.zeros(len(free))), point.coef[:, free], known)

    @lazy
    def _free_hessian(self) -> Full:
        survey = HessianRequest(self._narrow, self._narrow.rows)
        return full_structure(self.point.problem.coupled).along(survey, None)
