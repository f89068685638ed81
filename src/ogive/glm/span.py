"""A wide table rewritten in the span of its rows, where a ridge keeps the optimum."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ogive.design import Array, DenseDesign, SparseDesign
from ogive.glm.problem import Problem
from ogive.sources import MemorySource, block_slices


class Span:
    """The same problem with at most as many columns as rows, and a ridge of one on each.

    The ridge must be on every column, or on none; then the reduced problem has none either.
    """

    def __init__(self, problem: Problem, ridge: Array) -> None:
        batch, ridge = problem.source.pilot, ridge[problem.intercept :]
        self._inverse = 1 / ridge if ridge.all() else np.ones(len(ridge))
        self._design, self._centre = batch.design, problem.centre
        self._has_intercept = problem.intercept
        kernel = self._kernel(getattr(problem.source, "threads", 1))
        if not np.isfinite(kernel.trace()):
            problem.refuse_values()
        factor, order, rank, _ = lapack.dpstrf(kernel, lower=True)
        self._factor, self._order = np.tril(factor[:, :rank]), order - 1
        design = DenseDesign(self._factor[np.argsort(order)])
        source = MemorySource(batch._replace(design=design))
        self.problem = Problem(source, problem.loss, problem.intercept)
        self.ridge = np.r_[np.zeros(int(problem.intercept)), np.full(rank, float(ridge.all()))]

    def expand(self, slopes: Array, intercept: Array) -> Array:
        """Return a reduced fit as coefficients in the wide problem's own coordinates."""
        rank = self._factor.shape[1]
        duals = np.zeros((len(slopes), len(self._order)))
        duals[:, self._order[:rank]] = solve_triangular(
            self._factor[:rank], slopes.T, lower=True, trans="T"
        ).T
        slopes = self._design.adjoint(duals) - duals.sum(axis=1, keepdims=True) * self._centre
        slopes *= self._inverse
        return np.column_stack([intercept, slopes]) if self._has_intercept else slopes

    def _kernel(self, threads: int | None) -> Array:
        """Return the centred rows' products with each other, with each column over its ridge."""
        if isinstance(self._design, SparseDesign):
            matrix = self._design.centred(self._centre, np.float64).matrix
            return (matrix.multiply(self._inverse) @ matrix.T).toarray()
        values = self._design.to_dense()

        def product(columns: slice) -> Array:
            scaled = values[:, columns] - self._centre[columns]
            scaled *= np.sqrt(self._inverse[columns])
            return scaled.dot(scaled.T)

        return block_slices(DenseDesign(values.T), 1, values.shape[1], threads).sweep(product)
