"""The one Hessian that a fit holds, when it is refreshed, and when a better kind takes over."""

from dataclasses import replace
from math import inf, log

import numpy as np

from ogive.glm.hessian.structure import HEALTHY_DOUBLE, HEALTHY_SINGLE, Hessian, Survey
from ogive.glm.ladder import Plan, ladder
from ogive.glm.objective import Point
from ogive.glm.sampling import total_curvature

# A fit leaves a rung once it has spent there this many passes, and the price of this many of the
# next rung's Hessians. So it never costs more than a few times what the better choice would have.
PATIENCE, HESSIANS_WORTH = 12, 3
# The gap that a fit is presumed to be heading for, in judging whether it is slow.
AIM = 1e-10
# A start's sample serves for the first Hessian if it has this many rows for each coefficient.
INHERITED_ROWS = 100


class Cache:
    """Supplies the points of one problem with Hessians, and climbs the ladder but never descends.

    Parameters
    ----------
    solver : str
        Newton's method begins at the top of the ladder. The methods that learn curvature for
        themselves get a new Hessian seldom, as a change of coordinates.
    sampled : Point, optional
        Nearly the same place on a sample of the rows, which may serve for the first Hessian.
    """

    def __init__(self, point: Point, solver: str, sampled: Point | None = None) -> None:
        self.problem = point.problem
        self._ladder = ladder(point, exact=solver == "newton")
        self._seldom = solver not in ("auto", "newton", "newton-cg") and point.penalty.smooth
        if self._seldom and self.plan.fresh:
            self._ladder.insert(0, self.plan._replace(fresh=False))
        self._hessian: Hessian | None = None
        self._coef, self._gradient, self._curvature = point.coef, point.loss_gradient, 1.0
        self._measured_after = self.problem.passes
        self.restart()
        plan, enough = self.plan, INHERITED_ROWS * point.x.size
        if sampled and plan.complete and not plan.fresh and sampled.problem.rows >= enough:
            hessian = plan.structure.measure(Survey(point, sampled.rows, inf, np.float32))
            if hessian.health > HEALTHY_SINGLE:
                self._hessian, self._coef = hessian, point.coef.copy()  # Near it, and not at it.
                self._curvature = float(total_curvature(sampled.rows).sum())

    @property
    def plan(self) -> Plan:
        """The present rung."""
        return self._ladder[0]

    def restart(self) -> None:
        """Begin to count the work of another fit."""
        self._climbed_after, self._trail = self.problem.passes, [(inf, 0.0)]

    def climb(self) -> bool:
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

    def review(self, point: Point, escalates: bool = True) -> Hessian:
        """Return the Hessian to step from a point with."""
        while escalates and self.passes_left() < 0:
            self.climb()
        if self._hessian is not None and not self._is_healthy(self._hessian):
            self.climb()  # A Hessian that is factorised a face at a time shows this only in use.
        if self._hessian is None or self._is_stale(self._hessian, point):
            self._hessian = self._measure(point)
        elif self._hessian.penalty is not point.penalty:
            self._hessian = replace(self._hessian, penalty=point.penalty)
            if not self._is_healthy(self._hessian):
                self._hessian = self._measure(point)
        return self._hessian

    def passes_left(self) -> float:
        """Return how many more passes the present rung deserves."""
        plan = self.plan
        dearer = (rung for rung in self._ladder if rung._replace(precision=plan.precision) != plan)
        if (rung := next(dearer, None)) is None:
            return inf
        deserved = PATIENCE + HESSIANS_WORTH * rung.price
        # Ever fresher Hessians of one kind are a last resort, and so is helping a method that was
        # asked for by name. A structure that is still incomplete may well do no better.
        deserved *= (4 if rung.fresh or self._seldom else 1) * (1 if rung.complete else 10)
        return deserved - (self.problem.passes - self._climbed_after)

    def _is_stale(self, hessian: Hessian, point: Point) -> bool:
        """A row's curvature changes by at most a factor of exp(|Δz|), so watch the scores move."""
        if not hessian.serves(point):
            return True
        if self._coef is point.coef or not self.problem.family.concordance:
            return False
        if self.plan.fresh:
            return True
        spent, price = self.problem.passes - self._measured_after, self.plan.price
        watched = getattr(point, "hessian", None) is hessian and not self._seldom
        left = self._passes_to_go(point.gap, spent) if watched and point.penalty.smooth else None
        if left is not None and left < price:
            return False
        # The move times the change in gradient is about the sum of curvature × (change in score)².
        moved = np.vdot(point.coef - self._coef, point.loss_gradient - self._gradient)
        drift = abs(moved / self._curvature) ** 0.5
        tolerance = 1.0 if self._seldom else min(0.15 + 0.15 * price, 0.7)
        # The more passes a Hessian has served for its price, the less drift is put up with.
        if drift * max(spent / (3 + price) / (1 + 4 * self._seldom), 1) ** 3 > tolerance:
            return True
        if not (watched and self.plan.complete and self.plan.sampled == inf and point.gap > AIM):
            return False
        # A single row can change a Hessian wholly, with hardly a trace in the average drift.
        left = self._passes_to_go(point.gap, spent) if not point.penalty.smooth else left
        return left is not None and left > 3 + 2 * price

    def _passes_to_go(self, gap: float, spent: float) -> float | None:
        """Say how many more passes the fit would take at its present rate, if that is known."""
        (earlier, before), (last, _) = self._trail[0], self._trail[-1]
        self._trail = [self._trail[-1], (gap, spent)]
        if gap > last or earlier == inf or not gap > 0:
            return inf if gap > last else None
        return log(gap / AIM) / log(max(earlier / gap, 1.01)) * max(spent - before, 1)

    def _measure(self, point: Point) -> Hessian:
        problem, last = self.problem, self._hessian
        while True:
            structure, _, _, count, precision, *_ = self.plan
            survey = Survey(point, point.rows, count, precision, last)
            if count < inf and not problem.in_memory:
                rows = problem.sample(count).evaluate(point.coef)[2]
                survey = survey._replace(rows=rows, sampled=inf)
            hessian = structure.measure(survey)
            if self._is_healthy(hessian) or not self.climb():
                break
            last = None
        self._coef, self._gradient = point.coef, point.loss_gradient
        self._measured_after, self._trail = problem.passes, [(inf, 0.0)]
        if not self.plan.fresh:
            self._curvature = float(total_curvature(survey.rows).sum())
        return hessian

    def _is_healthy(self, hessian: Hessian) -> bool:
        """Say whether more precision or more rows could not make this Hessian any sounder."""
        if self.plan.precision == np.float32:
            return hessian.health > HEALTHY_SINGLE
        return self.plan.sampled == inf or hessian.health > HEALTHY_DOUBLE
