"""What the engine asks of a matrix X.

Coefficients are (outputs, columns) and anything by row is (outputs, rows), so that the long axis
is the contiguous one.
"""

from typing import Any, Protocol, TypeAlias

from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = slice | Array


class Design(Protocol):
    """A (rows, columns) matrix, seen only through its products."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""

    @property
    def size(self) -> int:
        """The number of stored entries."""

    @property
    def dense(self) -> bool:
        """Whether products run as dense linear algebra."""

    def apply(self, coef: Array) -> Array:
        """Return the scores B Xᵀ."""

    def adjoint(self, rows: Array) -> Array:
        """Return R X."""

    def gram(self, weights: Array | None, columns: Array | None = None) -> Array:
        """Return Xᵀ diag(w) X for each row w ≥ 0 of `weights`, or the rows of it in `columns`.

        No weights means one row of ones.
        """

    def gram_diagonal(self, weights: Array) -> Array:
        """Return the diagonal of Xᵀ diag(w) X for each row w of `weights`."""

    def take(self, rows: Rows) -> "Design":
        """Return some rows."""

    def select(self, columns: Array) -> "Design":
        """Return some columns, given in increasing order."""

    def centre(self) -> Array:
        """Return a typical value for each column that is worth centring, and else zero."""

    def centred(self, centre: Array | None, precision: DTypeLike) -> "Design":
        """Return X − centre written out, in that precision if the storage gains by it."""

    def to_dense(self) -> Array:
        """Return X as a NumPy array."""
