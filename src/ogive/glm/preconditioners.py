"""Ways to apply the inverse of a Hessian, or of something close to it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack

from ogive.design import Array
from ogive.optimize import Vector

# A diagonal cannot see that columns repeat one another. For the gap, each is assumed to keep
# only this share of its curvature once the others are accounted for. With a penalty of any
# weight that makes the estimate the duality gap.
SURE_CURVATURE = 1e-3
# The least damping that can matter, and a floor for a column that has no curvature at all.
LEAST_DAMPING, LEAST_CURVATURE = 1e-14, 1e-290


class Cholesky:
    """A symmetric matrix's factor, damped as little as lets it exist.

    `health` is the least share of a column that those before it do not explain. It is zero if
    any damping had to be added.
    """

    def __init__(self, matrix: Array, damping: float = 0.0) -> None:
        single = matrix.dtype == np.float32
        factorise, self._solve = (
            (lapack.spotrf, lapack.spotrs) if single else (lapack.dpotrf, lapack.dpotrs)
        )
        diagonal, failures = matrix.diagonal(), 0
        while True:
            self.factor, failed = factorise(_damped(matrix, damping).T, lower=True, clean=False)
            if not failed or damping > 1:
                break
            damping, failures = max(100 * damping, 1e-6 if single else LEAST_DAMPING), failures + 1
        shares = self.factor.diagonal() ** 2 / diagonal
        self.health = 0.0 if failures else float(shares.min(initial=1.0))

    def solve(self, rows: Array) -> Array:
        """Return rows · matrix⁻¹."""
        if not rows.size:
            return rows
        solution = self._solve(self.factor, rows.T, lower=True)[0].T
        return solution.astype(np.float64, copy=False)


def _damped(matrix: Array, damping: float) -> Array:
    if not damping:
        return matrix
    diagonal = matrix.diagonal()
    return plus_ridge(matrix, np.where(diagonal > LEAST_CURVATURE, damping * diagonal, 1.0))


def plus_ridge(matrix: Array, ridge: Array) -> Array:
    """Return a copy of a matrix with a ridge added: a diagonal, or in some basis a matrix."""
    if ridge.ndim == 2:
        return matrix + ridge
    matrix = matrix.copy()
    matrix.reshape(-1)[:: len(matrix) + 1] += ridge
    return matrix


class Preconditioner:
    """Maps a gradient to a step. Subclasses solve for an (outputs, width) matrix.

    Attributes
    ----------
    exact : bool
        Whether this inverts the very Hessian of the place where it was made.
    slack : float
        How many times too small gᵀ M⁻¹ g may be.
    basis : ndarray or None
        Rows that replace the columns, when those are too alike to be told apart.
    balanced : bool
        Whether steps are to sum to zero over the classes. Softmax ignores a shift common to all
        classes and a ridge is least without one, so this can only help.
    """

    exact, fallible, balanced = False, True, False
    health, slack = 1.0, 1.0
    basis: Array | None = None
    outputs = 1

    def __call__(self, gradient: Vector) -> Vector:
        rows = gradient.reshape(self.outputs, -1)
        step = (
            self.solve(rows) if self.basis is None else self.solve(rows @ self.basis.T) @ self.basis
        )
        return (step - step.sum(axis=0) / self.outputs if self.balanced else step).ravel()

    def solve(self, rows: Array) -> Array:
        """Return M⁻¹ rows."""
        raise NotImplementedError

    def cautious(self, gradient: Vector, descent: Vector) -> Vector:
        """Return a step whose product with the gradient is at least gᵀ H⁻¹ g."""
        return -self.slack * descent


class ByOutput(Preconditioner):
    """A Cholesky factor for each output, or one that all share."""

    def __init__(self, grams: Array, ridge: Array, damping: float) -> None:
        self.factors = [Cholesky(plus_ridge(gram, ridge), damping) for gram in grams]
        self.health = min(factor.health for factor in self.factors)

    def solve(self, rows: Array) -> Array:
        if len(self.factors) == 1:
            return self.factors[0].solve(rows)
        return np.array([f.solve(row) for f, row in zip(self.factors, rows, strict=True)])


class WholeSoftmax(Preconditioner):
    """The Cholesky factor of the softmax Hessian, with its most curved class held at zero."""

    def __init__(self, hessian: Array, ridge: Array, damping: float) -> None:
        classes, _, width, _ = hessian.shape
        self.free = np.argsort(hessian[:, :, 0, 0].diagonal())[:-1]
        # The ridge acts on the balanced coefficients, which couples the free classes.
        spread = np.eye(classes - 1) - 1 / classes
        ridge = ridge if ridge.ndim == 2 else np.diag(ridge)
        blocks = hessian[self.free[:, None], self.free] + spread[:, :, None, None] * ridge
        size = (classes - 1) * width
        self.factor = Cholesky(blocks.transpose(0, 2, 1, 3).reshape(size, size), damping)
        self.health = self.factor.health

    def solve(self, rows: Array) -> Array:
        step = np.zeros(rows.shape)
        step[self.free] = self.factor.solve(rows[self.free].ravel()).reshape(len(self.free), -1)
        return step


class SharedShape(Preconditioner):
    """One Gram matrix for all outputs, each with a multiple of its own: a Kronecker product."""

    def __init__(self, hessian: tuple[Array, Array], ridge: Array, damping: float) -> None:
        gram, multiples = hessian
        whole = plus_ridge(gram.astype(np.float64), ridge)
        self.health = Cholesky(whole).health
        ridge = ridge if ridge.ndim == 2 else np.diag(ridge)
        shares, self.vectors = eigh(ridge, _damped(whole, max(damping, 1e-6 * (self.health == 0))))
        shares = shares.clip(0, 1)
        self.values = np.maximum(multiples[:, None] * (1 - shares) + shares, LEAST_DAMPING)

    def solve(self, rows: Array) -> Array:
        return (rows @ self.vectors / self.values) @ self.vectors.T


class Border(NamedTuple):
    """Each output's diagonal, and its whole rows for the heavy columns."""

    heavy: Array
    rows: Array
    diagonal: Array


class HeavyAndLight(Preconditioner):
    """Exact for a few heavy columns, and diagonal for what they leave unexplained of the rest.

    With only the intercept heavy, this is the diagonal of columns centred by their curvature.
    """

    def __init__(self, hessian: Border, ridge: Array, damping: float) -> None:
        self.heavy = heavy = hessian.heavy
        self.factors = [
            Cholesky(plus_ridge(r[:, heavy], ridge[heavy]), 1e-13) for r in hessian.rows
        ]
        self.loadings = np.array(
            [factor.solve(r.T).T for factor, r in zip(self.factors, hessian.rows, strict=True)]
        )
        self.loadings[:, :, heavy] = 0
        explained = np.einsum("khj,khj->kj", self.loadings, hessian.rows)
        left = np.maximum(hessian.diagonal - explained, 1e-10 * hessian.diagonal)
        self.inverse = _reciprocal(left + ridge)
        self.sure_inverse = _reciprocal(SURE_CURVATURE * left + ridge)

    def solve(self, rows: Array, sure: bool = False) -> Array:
        heavy = rows[:, self.heavy]
        step = rows - (heavy[:, None] @ self.loadings)[:, 0]
        step *= self.sure_inverse if sure else self.inverse
        factors = self.factors * (len(rows) // len(self.factors))
        own = np.array([factor.solve(row) for factor, row in zip(factors, heavy, strict=True)])
        step[:, self.heavy] = own - (self.loadings @ step[:, :, None])[:, :, 0]
        return step

    def cautious(self, gradient: Vector, descent: Vector) -> Vector:
        return self.slack * self.solve(gradient.reshape(self.outputs, -1), sure=True).ravel()


def _reciprocal(values: Array) -> Array:
    """Return 1 / values, with zero for a column that has no curvature and so must not move."""
    return np.divide(1, values, out=np.zeros(values.shape), where=values > LEAST_CURVATURE)
