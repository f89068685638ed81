"""Proximal Newton, for costs with an L1 penalty."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ogive.design import Array
from ogive.glm.plans import Effort
from ogive.glm.partial_hessians import HeavyAndLight
from ogive.glm.faces import Proposal, Quadratic, minimise_on_faces
from ogive.glm.objective import ModelPoint, Objective
from ogive.glm.preconditioners import (
    ByOutput,
    Cholesky,
    Preconditioner,
    WholeSoftmax,
    plus_ridge,
)
from ogive.glm.problem import Problem
from ogive.optimize import Operator, Stalled, Vector, lazy, solve_linear
from ogive.optimize.line_search import COST_NOISE, MOST_TRIALS, SUFFICIENT_DECREASE

# The share of the gradient that a solve by products with the Hessian may leave behind.
LEFTOVER = 0.05


def lasso_objective(problem: Problem, ridge: Array) -> Objective:
    """Return the smooth part of a cost that also has an L1 penalty."""
    return Objective(problem, ridge, Effort.BY_FACE)


class LassoPoint:
    """A smooth point with Σ lasso·|x| added to its cost."""

    def __init__(self, smooth: ModelPoint, lasso: Vector, tol: float) -> None:
        self.smooth, self.lasso, self.tol = smooth, lasso, tol
        self.x = smooth.x
        self.value = smooth.value + float(lasso @ np.abs(smooth.x))

    def at(self, x: Vector) -> LassoPoint:
        """Evaluate the same cost somewhere else."""
        return LassoPoint(self.smooth.at(x), self.lasso, self.tol)

    @lazy
    def proposal(self) -> Proposal:
        """The minimum of the quadratic model here, with the penalty kept exact."""
        model, direct = _quadratic(self.smooth)
        enough = max(self.tol, 1e-15) * self._scale / 100
        leftover = 1e-6 if direct else 0.1
        return minimise_on_faces(model, self.x, self.smooth.gradient, self.lasso, leftover, enough)

    @lazy
    def gap(self) -> float:
        """The duality gap over the cost, to second order.

        The residuals after the proposed step, as the model predicts them, satisfy the dual's
        constraints. The gap between the cost here and the dual there is the model's gain.
        """
        return self.smooth.preconditioner.slack * self.proposal.gain / self._scale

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
            trial = point.at(point.x + step * move if halvings else target)
            if trial.value <= point.value * (1 + COST_NOISE) + SUFFICIENT_DECREASE * step * slope:
                break
        else:
            raise Stalled
        point = trial


def _quadratic(point: ModelPoint) -> tuple[Quadratic, bool]:
    """Return the Hessian of the smooth cost, and whether it is solved without passes."""
    objective, hessian = point.objective, point.anchor.hessian
    ridge, (outputs, width) = objective.ridge, objective.shape
    kind = objective.conditioner.kind
    if kind is HeavyAndLight:
        diagonal = hessian.diagonal.mean(axis=0) + ridge
        damped_by = np.broadcast_to(diagonal, objective.shape).ravel()

        def inverse(face: Vector, damping: float) -> Operator:
            whole = HeavyAndLight(hessian, ridge + damping * diagonal, 0.0)
            whole.outputs = outputs
            return lambda vector: whole(vector) * face

    else:
        if kind is WholeSoftmax:
            whole = hessian.transpose(0, 2, 1, 3).reshape(outputs * width, -1)
            blocks = [plus_ridge(whole, np.tile(ridge, outputs))]
        else:
            blocks = [plus_ridge(gram, ridge) for gram in hessian] * (outputs // len(hessian))
        damped_by = np.concatenate([block.diagonal() for block in blocks])

        def inverse(face: Vector, damping: float) -> Operator:
            return _block_inverse(blocks, face, damping)

        if kind is not ByOutput or not objective.problem.coupled:

            def times(vector: Vector) -> Vector:
                parts = vector.reshape(len(blocks), -1)
                return np.concatenate([b @ part for b, part in zip(blocks, parts, strict=True)])

            return Quadratic(
                times, lambda face, damping, right: inverse(face, damping)(right)
            ), True

    def solve(face: Vector, damping: float, right: Vector) -> Vector:
        def on_face(vector: Vector) -> Vector:
            return (point.hessian_times(vector) + damping * damped_by * vector) * face

        return solve_linear(on_face, right, inverse(face, damping), LEFTOVER)

    return Quadratic(point.hessian_times, solve), False


def _block_inverse(blocks: list[Array], face: Vector, damping: float) -> Operator:
    """Invert a block-diagonal matrix on a face."""
    chosen = [np.flatnonzero(part) for part in face.reshape(len(blocks), -1)]
    factors = [
        Cholesky(block.take(kept, axis=0).take(kept, axis=1), damping)
        for block, kept in zip(blocks, chosen, strict=True)
    ]

    def solve(vector: Vector) -> Vector:
        step = np.zeros((len(blocks), len(blocks[0])))
        for out, part, kept, factor in zip(
            step, vector.reshape(step.shape), chosen, factors, strict=True
        ):
            out[kept] = factor.solve(part[kept])
        return step.ravel()

    return solve
