"""A Hessian that can be solved on any subset of the coefficients: held whole, or by products."""

from __future__ import annotations

from math import inf
from typing import Any, TypeAlias

import numpy as np

from ogive.design import Array
from ogive.glm.curvature import Curved
from ogive.glm.objective import ModelPoint
from ogive.glm.partial_hessians import HeavyAndLight
from ogive.glm.preconditioners import Cholesky, WholeSoftmax, plus_ridge
from ogive.optimize import Operator, Vector, solve_linear

# A solve by products leaves this share of the gradient behind, and takes at most so many.
LEFTOVER, MOST_PRODUCTS = 0.07, 40
# A preconditioned gradient is taken to understate what is left to gain by at most this much, and
# by as much again if it ignores how classes compete.
SLACK = 10.0
# A dense working set of up to this many entries is copied to single precision for products.
MOST_COPIED = 1 << 24


class Blocks:
    """A block-diagonal Hessian, held whole. `solve` inverts H + damping · diag(H) on a face."""

    direct, most_rounds, leftover, good_share = True, 60, 1e-4, 0.5

    def __init__(self, blocks: list[Array]) -> None:
        self.blocks = blocks
        self.diagonal = np.concatenate([block.diagonal() for block in blocks])

    def times(self, vector: Vector) -> Vector:
        parts = vector.reshape(len(self.blocks), -1)
        return np.concatenate([b @ part for b, part in zip(self.blocks, parts, strict=True)])

    def bound(self, face: Array, pull: Vector) -> float:
        return inf

    def solve(self, face: Array, damping: float, right: Vector) -> Vector:
        return self.inverse(face, damping)(right)

    def inverse(self, face: Array, damping: float) -> Operator:
        chosen = [np.flatnonzero(part) for part in face.reshape(len(self.blocks), -1)]
        factors = [
            Cholesky(block.take(kept, axis=0).take(kept, axis=1), damping)
            for block, kept in zip(self.blocks, chosen, strict=True)
        ]

        def solve(vector: Vector) -> Vector:
            parts = vector.reshape(len(factors), -1)
            step = np.zeros(parts.shape)
            for out, part, kept, factor in zip(step, parts, chosen, factors, strict=True):
                out[kept] = factor.solve(part[kept])
            return step.ravel()

        return solve


class Diagonal:
    """The diagonal of columns centred by their curvature, as a preconditioner for any face."""

    def __init__(self, point: ModelPoint) -> None:
        border, ridge = point.anchor.hessian, point.objective.ridge
        self._whole = HeavyAndLight(border, ridge, 0.0)
        self._whole.outputs = len(point.coef)
        self.diagonal = np.broadcast_to(self._whole.left + ridge, point.coef.shape).ravel()

    def inverse(self, face: Array, damping: float) -> Operator:
        return lambda vector: self._whole(vector) * face


class Products:
    """A Hessian known by its products, and solved by conjugate gradients."""

    direct, most_rounds, leftover, good_share = False, 6, 0.03, 0.2

    def __init__(self, point: ModelPoint, near: Blocks | Diagonal) -> None:
        self.slack = SLACK * (SLACK if point.objective.problem.coupled else 1)
        self.near, self.diagonal, self.times = near, near.diagonal, _multiplier(point)

    def bound(self, face: Array, pull: Vector) -> float:
        """Return the most that a step on this face is likely to gain."""
        return self.slack * float(pull @ self.near.inverse(face, 1e-6)(pull)) / 2

    def solve(self, face: Array, damping: float, right: Vector) -> Vector:
        extra = damping * self.diagonal

        def on_face(vector: Vector) -> Vector:
            return (self.times(vector) + extra * vector) * face

        inverse = self.near.inverse(face, max(damping, 1e-6))
        return solve_linear(on_face, right, inverse, LEFTOVER, MOST_PRODUCTS)


Quadratic: TypeAlias = Blocks | Products


def quadratic_at(point: ModelPoint, hessian: Any, floor: Array) -> Quadratic:
    """Return the Hessian of the smooth cost, in the form that the point's plan has measured.

    Where it is held whole, its diagonal is raised to `floor`.
    """
    objective = point.objective
    kind, ridge, (outputs, width) = objective.conditioner.kind, objective.ridge, objective.shape
    if kind is HeavyAndLight:
        return Products(point, Diagonal(point))
    if kind is WholeSoftmax:
        whole = hessian.transpose(0, 2, 1, 3).reshape(outputs * width, -1)
        return Blocks([_raised(whole, np.tile(ridge, outputs), floor.ravel())])
    grams = np.broadcast_to(hessian, (outputs, width, width))
    blocks = Blocks([_raised(gram, ridge, least) for gram, least in zip(grams, floor, strict=True)])
    return Products(point, blocks) if objective.problem.coupled else blocks


def _raised(matrix: Array, ridge: Array, floor: Array) -> Array:
    return plus_ridge(matrix, np.maximum(ridge, floor - matrix.diagonal()))


def _multiplier(point: ModelPoint) -> Operator:
    problem, ridge = point.objective.problem, point.objective.ridge
    if not problem.dense or problem.rows * problem.width > MOST_COPIED:
        return point.hessian_times
    rows = problem.in_single_precision
    curvature = problem.loss.evaluate(rows.scores(point.coef), rows.target, rows.weight).curvature
    curved = Curved(rows.design, curvature)

    def times(vector: Vector) -> Vector:
        coef = vector.reshape(point.coef.shape)
        return (curved.hessian_times(coef) + ridge * coef).ravel()

    return times
