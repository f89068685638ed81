"""Proximal Newton, for costs with an L1 penalty."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ogive.glm.certificate import certify
from ogive.glm.conditioning import Anchor
from ogive.glm.faces import Proposal, minimise_on_faces
from ogive.glm.objective import ModelPoint
from ogive.glm.quadratics import quadratic_at
from ogive.optimize import Stalled, Vector, lazy
from ogive.optimize.line_search import COST_NOISE, MOST_TRIALS, SUFFICIENT_DECREASE

MOST_CAUTION = 1e14


class LassoPoint:
    """A smooth point with Σ lasso·|x| added to its cost."""

    def __init__(self, smooth: ModelPoint, lasso: Vector, tol: float, caution: float = 1.0) -> None:
        self.smooth, self.lasso, self.tol, self.caution = smooth, lasso, tol, caution
        self.x = smooth.x
        self.value = smooth.value + float(lasso @ np.abs(smooth.x))

    def at(self, x: Vector, step: float) -> LassoPoint:
        """Evaluate the cost after a share `step` of the proposal. A short one calls for caution."""
        caution = (
            max(self.caution / 4, 1.0) if step == 1 else min(self.caution / step, MOST_CAUTION)
        )
        return LassoPoint(self.smooth.at(x), self.lasso, self.tol, caution)

    @lazy
    def proposal(self) -> Proposal:
        """The minimum of the quadratic model here, with the penalty kept exact."""
        return self._propose(self.smooth.anchor, self.caution)

    @lazy
    def gap(self) -> float:
        """The duality gap over the cost, to second order.

        The residuals after the proposed step, as the model predicts them, satisfy the dual's
        constraints. The gap between the cost here and the dual there is the model's gain.
        """
        smooth, anchor = self.smooth, self.smooth.anchor
        if smooth.is_exact_fit(self.value):
            self.proposal = Proposal(self.x, 0.0)
            return 0.0
        gap, step = self.proposal.gain / self._scale, self.proposal.x - self.x
        if gap <= self.tol and self.caution > 1:
            gap, step = self._estimate(anchor)
        if gap <= self.tol and smooth.objective.conditioner.solves_newton:
            gap = certify(smooth, gap, step, self.tol, self._estimate)
            if smooth.anchor is not anchor:
                del self.proposal
        smooth.gap = gap  # Its Hessian is judged by this.
        return gap

    def _estimate(self, anchor: Anchor) -> tuple[float, Vector]:
        x, gain = self._propose(anchor)
        return gain / self._scale, x - self.x

    def _propose(self, anchor: Anchor, caution: float = 1.0) -> Proposal:
        smooth, objective = self.smooth, self.smooth.objective
        # No coefficient can gain more than the whole cost, which bounds its curvature from below
        # where a sample or a saturated row has left it none.
        held_back = np.maximum(np.abs(smooth.gradient) - self.lasso, 0)
        pull = np.where(self.x, smooth.gradient + self.lasso * np.sign(self.x), held_back)
        floor = (caution * pull**2 / self.value + 1e-300).reshape(objective.shape)
        model = quadratic_at(smooth, anchor.hessian, floor)
        enough = max(self.tol, 1e-15) * self._scale / (100 if model.direct else 4)
        ridge = objective.ridge if objective.problem.coupled else None
        return minimise_on_faces(model, self.x, smooth.gradient, self.lasso, ridge, enough)

    @property
    def _scale(self) -> float:
        smooth = self.smooth
        costs = smooth.costs + smooth.by_problem(self.lasso, np.abs(self.x))
        return float((costs + smooth.objective.floor).min())


def proximal_newton(point: LassoPoint) -> Iterator[LassoPoint]:
    """Yield the iterates of proximal Newton, halving any step that does not lower the cost."""
    while True:
        yield point
        target = point.proposal.x
        move = target - point.x
        slope = point.smooth.gradient @ move + point.lasso @ (np.abs(target) - np.abs(point.x))
        if not slope < 0:
            raise Stalled
        for halvings in range(MOST_TRIALS):
            step = 0.5**halvings
            trial = point.at(point.x + step * move if halvings else target, step)
            if trial.value <= point.value * (1 + COST_NOISE) + SUFFICIENT_DECREASE * step * slope:
                break
        else:
            raise Stalled
        point = trial
