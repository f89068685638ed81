"""The cached Hessian of a fit: its refresh policy, and escalation up the `ladder`."""

from dataclasses import replace
from math import inf, log

import numpy as np

from ogive.glm.hessian.structure import (
    SOUND_PIVOT_DOUBLE,
    SOUND_PIVOT_SINGLE,
    Hessian,
    HessianRequest,
)
from ogive.glm.ladder import Plan, ladder
from ogive.glm.objective import Point
from ogive.glm.sampling import total_curvature

# A fit escalates once it has spent PATIENCE passes plus the price of HESSIANS_WORTH of the next
# rung's Hessians. So it never costs more than a few times what the better choice would have.
PATIENCE, HESSIANS_WORTH = 12, 3
# The relative gap that a fit is assumed to need, in predicting the passes that remain.
AIM = 1e-10
# A start's sample serves for the first Hessian if it has this many rows for each coefficient.
INHERITED_ROWS = 100


class HessianCache:
    """Supplies the points of one problem with Hessians. It moves up the ladder, never down.

    Parameters
    ----------
    solver : str
        Newton's method begins at the top of the ladder. The methods that learn curvature for
        themselves get a new Hessian seldom, as a change of coordinates.
    sampled : Point, optional
        The warm start's point on a sample, whose rows may give the first Hessian.
    """

    def __init__(self, point: Point, solver: str, sampled: Point | None = None) -> None:
        self.problem = point.problem
        self._ladder = ladder(point, exact=solver == "newton")
        self._keeps_longer = solver not in ("auto", "newton", "newton-cg") and point.penalty.smooth
        if self._keeps_longer and self.plan.fresh:
            self._ladder.insert(0, self.plan._replace(fresh=False))
        self._hessian: Hessian | None = None
        self._coef, self._gradient, self._curvature = point.coef, point.loss_gradient, 1.0
        self._measured_after = self.problem.passes
        self.restart()
        plan, enough = self.plan, INHERITED_ROWS * point.x.size
        if sampled and plan.complete and not plan.fresh and sampled.problem.rows >= enough:
            hessian = plan.structure.measure(HessianRequest(point, sampled.rows, inf, np.float32))
            if hessian.least_pivot > SOUND_PIVOT_SINGLE:
                self._hessian, self._coef = hessian, point.coef.copy()  # So `is_exact` is false.
                self._curvature = float(total_curvature(sampled.rows).sum())

    @property
    def plan(self) -> Plan:
        """The present rung."""
        return self._ladder[0]

    def restart(self) -> None:
        """Begin to count the work of another fit."""
        self._started_after, self._recent_gaps = self.problem.passes, [(inf, 0.0)]

    def escalate(self) -> bool:
        """Move up the ladder, and say whether there was a rung left."""
        if len(self._ladder) == 1:
            return False
        del self._ladder[0]
        self._hessian = None
        return True

    def is_exact(self, point: Point) -> bool:
        """Say whether the Hessian in hand is that of all the rows, at this very point."""
        plan, current = self.plan, self._coef is point.coef or not self.problem.family.concordance
        return plan.complete and plan.sampled == inf and plan.precision == np.float64 and current

    def hessian_at(self, point: Point, escalates: bool = True) -> Hessian:
        """Return the Hessian for a step from a point: the cached one, unless it is stale."""
        while escalates and self.passes_left() < 0:
            self.escalate()
        if self._hessian is not None and not self._is_well_conditioned(self._hessian):
            self.escalate()  # The active-set method's factors are made, and fail, only in use.
        if self._hessian is None or self._is_stale(self._hessian, point):
            self._hessian = self._measure(point)
        elif self._hessian.penalty is not point.penalty:
            self._hessian = replace(self._hessian, penalty=point.penalty)
            if not self._is_well_conditioned(self._hessian):
                self._hessian = self._measure(point)
        return self._hessian

    def passes_left(self) -> float:
        """Return how many more passes the fit may take before it escalates."""
        plan = self.plan
        dearer = (rung for rung in self._ladder if rung._replace(precision=plan.precision) != plan)
        if (rung := next(dearer, None)) is None:
            return inf
        budget = PATIENCE + HESSIANS_WORTH * rung.price
        # Wait longer before refreshing at every step, or overriding a solver that was named, and
        # longest before a rung that is still incomplete and may do no better.
        budget *= (4 if rung.fresh or self._keeps_longer else 1) * (1 if rung.complete else 10)
        return budget - (self.problem.passes - self._started_after)

    def _is_stale(self, hessian: Hessian, point: Point) -> bool:
        """Say whether a new Hessian would save more passes than it costs.

        A row's curvature changes by at most a factor of exp(|Δz|) (Bach 2010), so the main sign is
        how far the scores z have moved since the Hessian was computed.
        """
        if not hessian.serves(point):
            return True
        if self._coef is point.coef or not self.problem.family.concordance:
            return False
        if self.plan.fresh:
            return True
        spent, price = self.problem.passes - self._measured_after, self.plan.price
        watched = getattr(point, "hessian", None) is hessian and not self._keeps_longer
        left = self._passes_to_go(point.gap, spent) if watched and point.penalty.smooth else None
        if left is not None and left < price:
            return False
        # Δwᵀ Δg ≈ Σ h·Δz², so `drift` is the root mean square of Δz, weighted by curvature.
        moved = np.vdot(point.coef - self._coef, point.loss_gradient - self._gradient)
        drift = abs(moved / self._curvature) ** 0.5
        tolerance = 1.0 if self._keeps_longer else min(0.15 + 0.15 * price, 0.7)
        # Tolerate less drift once the Hessian has served many passes for its price.
        if drift * max(spent / (3 + price) / (1 + 4 * self._keeps_longer), 1) ** 3 > tolerance:
            return True
        if not (watched and self.plan.complete and self.plan.sampled == inf and point.gap > AIM):
            return False
        # One row can change the Hessian with little mean drift, so also refresh on slow progress.
        left = self._passes_to_go(point.gap, spent) if not point.penalty.smooth else left
        return left is not None and left > 3 + 2 * price

    def _passes_to_go(self, gap: float, spent: float) -> float | None:
        """Record a gap, and extrapolate its linear rate to the passes that AIM will take."""
        (earlier, before), (last, _) = self._recent_gaps[0], self._recent_gaps[-1]
        self._recent_gaps = [self._recent_gaps[-1], (gap, spent)]
        if gap > last or earlier == inf or not gap > 0:
            return inf if gap > last else None
        return log(gap / AIM) / log(max(earlier / gap, 1.01)) * max(spent - before, 1)

    def _measure(self, point: Point) -> Hessian:
        problem, last = self.problem, self._hessian
        while True:
            structure, _, _, count, precision, *_ = self.plan
            survey = HessianRequest(point, point.rows, count, precision, last)
            if count < inf and not problem.in_memory:
                rows = problem.sample(count).evaluate(point.coef)[2]
                survey = survey._replace(rows=rows, sampled=inf)
            hessian = structure.measure(survey)
            if self._is_well_conditioned(hessian) or not self.escalate():
                break
            last = None
        self._coef, self._gradient = point.coef, point.loss_gradient
        self._measured_after, self._recent_gaps = problem.passes, [(inf, 0.0)]
        if not self.plan.fresh:
            self._curvature = float(total_curvature(survey.rows).sum())
        return hessian

    def _is_well_conditioned(self, hessian: Hessian) -> bool:
        """Say whether the pivots are large enough, or more rows or precision cannot help."""
        if self.plan.precision == np.float32:
            return hessian.least_pivot > SOUND_PIVOT_SINGLE
        return self.plan.sampled == inf or hessian.least_pivot > SOUND_PIVOT_DOUBLE
