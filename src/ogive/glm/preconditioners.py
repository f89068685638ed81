"""Ways to apply the inverse of a whole Hessian, or of each output's own."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy.linalg import lapack

from ogive.design import Array
from ogive.optimize import Vector

# The least damping that can matter, and a floor for a column that has no curvature at all.
LEAST_DAMPING, LEAST_CURVATURE = 1e-14, 1e-290
# Single precision halves the time of a factorisation only from about this size.
SINGLE_FROM = 200


class Cholesky:
    """The factor of a symmetric matrix plus a ridge, damped as little more as lets it exist."""

    def __init__(self, matrix: Array, damping: float = 0.0, ridge: Array | None = None) -> None:
        single = matrix.dtype == np.float32 and len(matrix) >= SINGLE_FROM
        factorise, self._solve = (
            (lapack.spotrf, lapack.spotrs) if single else (lapack.dpotrf, lapack.dpotrs)
        )
        self._failures = 0
        while True:
            whole = np.array(matrix, matrix.dtype if single else np.float64, order="C")
            diagonal = whole.reshape(-1)[:: len(whole) + 1]
            if ridge is not None:  # In another basis, the ridge is a whole matrix.
                penalised = diagonal if ridge.ndim == 1 else whole
                penalised += ridge
            if self._failures:
                diagonal[~(diagonal > LEAST_CURVATURE)] = 1
            self._diagonal = np.multiply(diagonal, 1 + damping, out=diagonal).copy()
            self.factor, failed = factorise(whole.T, 1, 0, 1)  # Lower, uncleaned, in place.
            if not failed or damping > 1:
                return
            damping = max(100 * damping, 1e-6 if single else LEAST_DAMPING)
            self._failures += 1

    @property
    def health(self) -> float:
        """The least share of a column that earlier ones leave unexplained; zero after a failure."""
        shares = np.square(self.factor.diagonal()) / self._diagonal
        return 0.0 if self._failures else float(np.minimum.reduce(shares, initial=1.0))

    def solve(self, rows: Array) -> Array:
        """Return rows · matrix⁻¹."""
        if not rows.size:
            return rows
        return self._solve(self.factor, rows.T, 1)[0].T.astype(np.float64, copy=False)


def plus_ridge(matrix: Array, ridge: Array) -> Array:
    """Return a copy of a matrix with `ridge` added to its diagonal."""
    matrix = matrix.copy()
    matrix.reshape(-1)[:: len(matrix) + 1] += ridge
    return matrix


class Preconditioner:
    """Maps a gradient to a step. Subclasses solve for an (outputs, width) matrix.

    Attributes
    ----------
    exact : bool
        Whether this inverts the Hessian of all the rows, with nothing left out.
    slack : float
        How many times too small gᵀ M⁻¹ g may be.
    is_partial, is_safe : bool
        Whether `cautious` differs from the usual step, and whether it needs no further check.
    basis : ndarray or None
        Rows that replace the columns, when those are too alike to be told apart.
    balanced : bool
        Whether steps are to sum to zero over the classes. Softmax ignores a shift common to all
        classes and a ridge is least without one, so this can only help.
    """

    exact, balanced, slack, outputs = False, False, 1.0, 1
    is_partial = is_safe = False
    basis: Array | None = None
    factors: list[Cholesky] = []  # noqa: RUF012 (replaced, never changed)

    def __call__(self, gradient: Vector) -> Vector:
        rows, basis = gradient.reshape(self.outputs, -1), self.basis
        step = self.solve(rows) if basis is None else self.solve(rows @ basis.T) @ basis
        return (step - np.add.reduce(step) / self.outputs if self.balanced else step).ravel()

    @property
    def health(self) -> float:
        """The health of the least healthy factor."""
        return min((factor.health for factor in self.factors), default=1.0)

    def solve(self, rows: Array) -> Array:
        """Return M⁻¹ rows."""
        raise NotImplementedError

    def cautious(self, gradient: Vector) -> Vector:
        """Return a step that allows for what this leaves out of the Hessian."""
        return self(gradient)

    def _solve_each(self, rows: Array) -> Array:
        if len(self.factors) == 1:
            return self.factors[0].solve(rows)
        return np.array([f.solve(row) for f, row in zip(self.factors, rows, strict=True)])


class ByOutput(Preconditioner):
    """A Cholesky factor for each output, or one that all share."""

    solve = Preconditioner._solve_each

    def __init__(self, grams: Array, ridge: Array, damping: float) -> None:
        self.factors = [Cholesky(gram, damping, ridge) for gram in grams]


class WholeSoftmax(Preconditioner):
    """The Cholesky factor of the softmax Hessian, with its most curved class held at zero."""

    balanced = True

    def __init__(self, hessian: Array, ridge: Array, damping: float) -> None:
        classes, _, width, _ = hessian.shape
        self.free, spread = _without(classes, int(hessian[:, :, 0, 0].diagonal().argmax()))
        # The ridge acts on the balanced coefficients, which couples the free classes.
        blocks = hessian[self.free[:, None], self.free]
        blocks += spread * (ridge if ridge.ndim == 2 else np.diag(ridge))
        size = (classes - 1) * width
        self.factor = Cholesky(blocks.transpose(0, 2, 1, 3).reshape(size, size), damping)
        self.factors = [self.factor]

    def solve(self, rows: Array) -> Array:
        step = np.zeros(rows.shape)
        step[self.free] = self.factor.solve(rows[self.free].ravel()).reshape(len(self.free), -1)
        return step


@cache
def _without(classes: int, held: int) -> tuple[Array, Array]:
    """Return the other classes, and their part of the matrix that centres over all."""
    spread = np.eye(classes - 1) - 1 / classes
    return np.delete(np.arange(classes), held), spread[:, :, None, None]
