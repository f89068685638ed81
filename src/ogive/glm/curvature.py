"""The second derivative of a loss in the scores, row by row."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ogive.design import Array, Design


class Independent(NamedTuple):
    """Outputs that do not interact. A single row of `diagonal` may serve them all."""

    diagonal: Array

    def total(self) -> Array:
        """Return each output's curvature, summed over the rows."""
        return np.add.reduce(self.diagonal, axis=1)

    def times(self, change: Array) -> Array:
        """Overwrite a change in the scores with the change that it makes in the residuals."""
        change *= self.diagonal
        return change

    def take(self, rows: Array, boost: Array, precision: DTypeLike) -> Independent:
        """Return some rows, each counted `boost` times."""
        return Independent((self.diagonal[:, rows] * boost).astype(precision, order="C"))


class Coupled(NamedTuple):
    """Classes that compete: weight · (diag(p) − p pᵀ) in each row."""

    probability: Array
    weight: Array | None

    @property
    def diagonal(self) -> Array:
        """weight · p · (1 − p)."""
        diagonal = 1 - self.probability
        diagonal *= self.probability
        return weighted(diagonal, self.weight)

    def total(self) -> Array:
        """Return each class's curvature, summed over the rows."""
        return np.add.reduce(self.diagonal, axis=1) + 1e-100

    def pairs(self, first: Array, second: Array) -> Array:
        """Return how strongly each pair of classes competes for each row."""
        return weighted(self.probability[first] * self.probability[second], self.weight)

    def times(self, change: Array) -> Array:
        """Overwrite a change in the scores with the change that it makes in the residuals."""
        change -= np.einsum("kn,kn->n", self.probability, change)
        change *= self.probability
        return weighted(change, self.weight)

    def take(self, rows: Array, boost: Array, precision: DTypeLike) -> Coupled:
        """Return some rows, each counted `boost` times."""
        weight = boost if self.weight is None else boost * self.weight[rows]
        # The floor keeps single precision out of its very slow subnormal range.
        probability = np.maximum(self.probability.take(rows, axis=1), 1e-15, dtype=precision)
        return Coupled(probability, weight.astype(precision))


Curvature: TypeAlias = Independent | Coupled


class Curved(NamedTuple):
    """A block of rows with its curvature: all that is needed of it for a Hessian."""

    design: Design
    curvature: Curvature

    def hessian_times(self, coef: Array) -> Array:
        """Multiply coefficients by these rows' Hessian."""
        return self.design.adjoint(self.curvature.times(self.design.apply(coef)))


def weighted(values: Array, weight: Array | None) -> Array:
    """Multiply by the row weights, if there are any, in place."""
    if weight is not None:
        values *= weight
    return values
