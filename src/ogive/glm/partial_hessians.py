"""Hessians too large to hold whole: exact in a small part, and diagonal in the rest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ogive.design import Array
from ogive.glm.curvature import Curved
from ogive.glm.preconditioners import LEAST_CURVATURE, Cholesky, Preconditioner
from ogive.glm.problem import LARGEST_VALUE, Problem
from ogive.optimize import Vector
from ogive.sources import Blocks

# A diagonal cannot see that columns repeat one another. For the gap, each is assumed to keep
# only this share of its curvature once the others are accounted for. With a penalty of any
# weight that makes the estimate the duality gap.
SURE_CURVATURE = 1e-3
MOST_HEAVY, MOST_BORDER_ENTRIES = 256, 1 << 22
# The leading directions are found from this many rows for each of them.
ROWS_PER_DIRECTION = 12


class Border(NamedTuple):
    """Each output's diagonal, and its whole rows for the heavy columns."""

    heavy: Array
    rows: Array
    diagonal: Array


def measure_diagonal(problem: Problem, rows: Blocks[Curved]) -> Array:
    """Return the diagonal of each output's Hessian."""
    diagonal = rows.sweep(lambda block: block.design.gram_diagonal(block.curvature.diagonal))
    if not diagonal.max() < LARGEST_VALUE**2:
        problem.refuse_values()
    return diagonal


def measure_border(rows: Blocks[Curved], heavy: Array, diagonal: Array) -> Border:
    """Measure the rows of the Hessian that belong to the heavy columns."""
    return Border(heavy, rows.sweep(lambda b: b.design.gram(b.curvature.diagonal, heavy)), diagonal)


def heavy_columns(problem: Problem, diagonal: Array, ridge: Array) -> Array:
    """Return the columns whose curvature most outweighs their ridge."""
    weight = diagonal.mean(axis=0)
    # A heavy column costs a pass over its rows, so the longer those are the more it must weigh.
    heavy = np.flatnonzero(weight > min(30 * problem.row_entries, 1e4) * ridge)
    most = min(MOST_HEAVY, max(MOST_BORDER_ENTRIES // diagonal.size, 4))
    if len(heavy) <= most:
        return heavy
    merit = weight[heavy] / (ridge[heavy] + 1e-100)
    merit[heavy < problem.intercept] = np.inf
    return np.sort(heavy[np.argsort(-merit)[:most]])


class HeavyAndLight(Preconditioner):
    """Exact for a few heavy columns, and diagonal for what they leave unexplained of the rest.

    With only the intercept heavy, this is the diagonal of columns centred by their curvature.
    """

    health, is_partial = 1.0, True

    def __init__(self, hessian: Border, ridge: Array, damping: float) -> None:
        self.heavy = heavy = hessian.heavy
        self.is_safe = len(heavy) <= 1 and bool(ridge[1:].all()) and not heavy.any()
        self.factors = [Cholesky(rows[:, heavy], 1e-13, ridge[heavy]) for rows in hessian.rows]
        self.loadings = np.empty(hessian.rows.shape)
        for factor, rows, loadings in zip(self.factors, hessian.rows, self.loadings, strict=True):
            np.dot(factor.solve(np.eye(len(heavy))), rows, out=loadings)
        self.loadings[:, :, heavy] = 0
        explained = np.einsum("khj,khj->kj", self.loadings, hessian.rows)
        self.left, self.ridge = (
            np.maximum(hessian.diagonal - explained, 1e-10 * hessian.diagonal),
            ridge,
        )
        self.inverse = _reciprocal(self.left + ridge)

    def solve(self, rows: Array, inverse: Array | None = None) -> Array:
        heavy = rows[:, self.heavy]
        step = _each(-heavy, self.loadings)
        step += rows
        step *= self.inverse if inverse is None else inverse
        step[:, self.heavy] = self._solve_each(heavy) - _each(step, self.loadings.mT)
        return step

    def cautious(self, gradient: Vector) -> Vector:
        inverse = _reciprocal(SURE_CURVATURE * self.left + self.ridge)
        return self.solve(gradient.reshape(self.outputs, -1), inverse).ravel()


class Eliminated(Preconditioner):
    """Exact, when no row has two of the light columns: their block is diagonal, and drops out."""

    health = 1.0

    def __init__(self, hessian: Border, ridge: Array, damping: float) -> None:
        self.heavy, self.border = heavy, border = hessian.heavy, hessian.rows
        self.inverse = _reciprocal(hessian.diagonal + ridge)
        self.inverse[:, heavy] = 0
        self.factors = []
        for rows, root in zip(border, np.sqrt(self.inverse), strict=True):
            scaled, own = rows * root, rows[:, heavy]
            # What elimination leaves of a column is known only to rounding in the whole of it.
            floor = 1e-13 * own.diagonal()
            self.factors.append(Cholesky(own - scaled @ scaled.T, 0.0, ridge[heavy] + floor))

    def solve(self, rows: Array) -> Array:
        heavy = self._solve_each(rows[:, self.heavy] - _each(rows * self.inverse, self.border.mT))
        step = (rows - _each(heavy, self.border)) * self.inverse
        step[:, self.heavy] = heavy
        return step


class Directions(NamedTuple):
    """The directions in which the columns vary most, once each is scaled by its own curvature.

    Attributes
    ----------
    scales : ndarray of shape (width,)
    leading : ndarray of shape (directions, width)
        Orthonormal in the scaled columns.
    rest : ndarray of shape (width,)
        What they leave of each column's mean square.
    """

    scales: Array
    leading: Array
    rest: Array


def find_directions(problem: Problem, squares: Array, scales: Array, count: int) -> Directions:
    """Take one step of subspace iteration on a sample. `squares` are the columns' mean squares."""
    sample = problem.on(problem.source.sample(ROWS_PER_DIRECTION * count, None))
    values = np.concatenate(
        sample.blocks.sweep(lambda b: [(b.design.to_dense() / scales).astype("f")])
    )
    leading = np.linalg.qr(values.T @ (values @ values[:: len(values) // count][:count].T))[0].T
    whole = np.square(values).sum(axis=0)
    left = np.square(values - values @ leading.T @ leading).sum(axis=0)
    # A column that the sample barely saw is taken to be all its own.
    share = np.divide(left, whole, out=np.ones(len(whole)), where=whole > 0)
    return Directions(scales, leading.astype(np.float64), np.maximum(share, 1e-4) * squares)


class Subspace(Preconditioner):
    """Each output's own Hessian along the leading directions, and a diagonal across them."""

    health, is_partial = 1.0, True

    def __init__(
        self, hessian: tuple[Directions, Array, Array], ridge: Array, damping: float
    ) -> None:
        (self.scales, self.leading, rest), grams, totals = hessian
        self.ridge, self.rest = ridge / self.scales**2, totals[:, None] * rest / self.scales**2
        inside = (self.leading * self.ridge) @ self.leading.T
        self.factors = [Cholesky(gram, 1e-6, inside) for gram in grams]
        self.inverse = _reciprocal(self.rest + self.ridge)

    def solve(self, rows: Array, inverse: Array | None = None) -> Array:
        rows = rows / self.scales
        inside = rows @ self.leading.T
        across = (rows - inside @ self.leading) * (self.inverse if inverse is None else inverse)
        return (
            across + (self._solve_each(inside) - across @ self.leading.T) @ self.leading
        ) / self.scales

    def cautious(self, gradient: Vector) -> Vector:
        inverse = _reciprocal(SURE_CURVATURE * self.rest + self.ridge)
        return self.solve(gradient.reshape(self.outputs, -1), inverse).ravel()


def _each(rows: Array, matrices: Array) -> Array:
    """Multiply each row by its own matrix, or all by the only one."""
    if len(matrices) == 1:
        return rows * matrices[0] if rows.shape[1] == 1 else rows @ matrices[0]
    return rows * matrices[:, 0] if rows.shape[1] == 1 else (rows[:, None] @ matrices)[:, 0]


def _reciprocal(values: Array) -> Array:
    """Return 1 / values, with zero for a column that has no curvature and so must not move."""
    return np.divide(1, values, out=np.zeros(values.shape), where=values > LEAST_CURVATURE)
