"""What the engine asks of a matrix X.

Coefficients are (outputs, columns) and anything by row is (outputs, rows), so that the long axis
is the contiguous one.
"""

from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ogive.kernels.rowwise import Array, Rule

__all__ = ["Array", "ByRow", "Design", "Pass", "Rows"]

Rows: TypeAlias = slice | Array
# The rows' input to a rule (usually their targets), their weights, and their offsets.
ByRow: TypeAlias = tuple[Array, Array | None, Array | None]


class Pass(NamedTuple):
    """A rule's residuals times X, its losses, the residuals' totals, and what it kept."""

    gradient: Array
    loss: Array
    totals: Array
    kept: Array


class Design(Protocol):
    """A (rows, columns) matrix, seen only through its products.

    Attributes
    ----------
    size : int
        The number of stored entries.
    dense : bool
        Whether products run as dense linear algebra.
    """

    shape: tuple[int, int]
    size: int
    dense: bool

    def apply(self, coef: Array) -> Array:
        """Return the scores B Xᵀ."""

    def scores(self, coef: Array) -> Array:
        """Return `apply`'s result, but left on the design's device if it has one."""
        return self.apply(coef)

    def adjoint(self, rows: Array) -> Array:
        """Return R X, for a matrix R of shape (outputs, rows)."""

    def evaluate(self, rule: Rule, coef: Array, rows: ByRow, bias: Array) -> Pass:
        """Run a rule on the scores B Xᵀ + bias. A compiled design fuses these three steps."""
        given, weight, offset = rows
        score = self.scores(coef)
        score += bias[:, None] if offset is None else bias[:, None] + offset
        loss, kept = rule.on_arrays(score, given, weight)
        return Pass(self.adjoint(score), loss, np.add.reduce(score, axis=1), kept)

    def gram(self, weights: Array | None, columns: Array | None = None) -> Array:
        """Return Xᵀ diag(w) X for each row w ≥ 0 of `weights`, or the rows of it in `columns`.

        No weights means one row of ones.
        """

    def rounded_gram(self, weights: Array | None, precision: DTypeLike) -> Array:
        """Return `gram`, computed in `precision` if that is faster."""
        return self.centred(None, precision).gram(weights)

    def moments(self, weight: Array | None, target: Array) -> tuple[Array, Array, Array]:
        """Return XᵀWX, YWX and the diagonal of YWYᵀ."""
        weighted = target if weight is None else target * weight
        gram = self.gram(None if weight is None else weight[None])[0]
        return gram, self.adjoint(weighted), np.vecdot(weighted, target)

    def gram_diagonal(self, weights: Array) -> Array:
        """Return the diagonal of Xᵀ diag(w) X for each row w of `weights`."""

    def take(self, rows: Rows) -> "Design":
        """Return some rows."""

    def copied(self, rows: Array, precision: DTypeLike) -> "Design":
        """Return a copy of some rows, in `precision` if that makes products faster."""
        return self.take(rows).centred(None, precision)

    def select(self, columns: Array) -> "Design":
        """Return some columns, given in increasing order."""

    def centre(self) -> Array:
        """Return a typical value for each column that is worth centring, and else zero."""

    def centred(self, centre: Array | None, precision: DTypeLike) -> "Design":
        """Return X − centre as stored values, in `precision` if that makes products faster."""

    def to_dense(self) -> Array:
        """Return X as a NumPy array."""

    def to_sparse(self) -> Any:
        """Return X as a SciPy CSR array."""
        from scipy.sparse import csr_array

        return csr_array(self.to_dense())

    def exclusive_columns(self) -> tuple[int, int]:
        """Return a range of columns of which no row uses two, as in one-hot codes, or (0, 0)."""
        return 0, 0
