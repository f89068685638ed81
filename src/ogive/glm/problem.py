"""Data and a loss, laid out for the solvers.

Solvers work on the matrix [1, X − centre], so their first coefficient is the score at the centre.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ogive.design import Array, CodedDesign, DenseDesign, Design, SparseDesign, WithIntercept
from ogive.errors import InputError
from ogive.glm.curvature import Curved, Independent
from ogive.glm.losses import Loss, Softmax
from ogive.optimize import lazy
from ogive.sources import Batch, Blocks, Source

# A table of up to this many entries is copied into the layout that suits the solvers best.
SMALL_ENTRIES = 1 << 20
# Up to this many columns, a small coded table is fitted sooner as a matrix than Numba loads.
SMALL_CODED_COLUMNS = 128
# Squares of anything larger overflow.
LARGEST_VALUE = 1e150


class Problem:
    """What is to be fitted, apart from the penalty.

    Attributes
    ----------
    rows, width, outputs : int
        The coefficients are an (outputs, width) matrix, whose width includes the intercept.
    """

    def __init__(
        self,
        source: Source,
        loss: Loss,
        intercept: bool = True,
        name_column: Callable[[int], str] | None = None,
    ) -> None:
        self.source, self.loss, self.intercept = source, loss, bool(intercept)
        self.rows, self.columns = source.shape
        self.width, self.outputs = self.columns + self.intercept, loss.outputs
        self.coupled = isinstance(loss, Softmax)
        self.name_column = name_column
        if self.rows == 0 or self.width == 0:
            raise InputError(f"There are no {'columns' if self.rows else 'rows'} to fit.")
        design = source.pilot.design
        self.small = self.rows * self.width <= SMALL_ENTRIES
        self._expand = (
            self.small and isinstance(design, CodedDesign) and self.width <= SMALL_CODED_COLUMNS
        )
        self.dense = design.dense or self._expand
        self.row_entries = self.width if self.dense else design.size / design.shape[0] + 1

    @lazy
    def centre(self) -> Array:
        """What is subtracted from each column."""
        return self.source.pilot.design.centre() if self.intercept else np.zeros(self.columns)

    @lazy
    def blocks(self) -> Blocks[Batch]:
        """The rows, in the solvers' coordinates."""
        return self.source.blocks(self.outputs, self._layout().prepare)

    def _layout(self) -> _Layout:
        """Return what travels with the rows, without this object and its source."""
        return _Layout(self.centre, self.intercept, self._expand, self.small)

    def evaluate(self, coef: Array) -> tuple[Array, Array, Blocks[Curved]]:
        """Return the loss, its gradient and every row's curvature, from one reading of X."""
        loss = self.loss

        def visit(batch: Batch) -> tuple[tuple[Array, Array], Curved]:
            value, residual, curvature = loss.evaluate(
                batch.scores(coef), batch.target, batch.weight
            )
            return (value, batch.design.adjoint(residual)), Curved(batch.design, curvature)

        totals, curved = self.blocks.scan(visit)
        return (*totals, curved)

    def weighted_rows(self) -> Blocks[Curved]:
        """Return the rows with their weights as their curvature, as least squares has them."""

        def weigh(batch: Batch) -> Curved:
            weight = np.ones(batch.design.shape[0]) if batch.weight is None else batch.weight
            return Curved(batch.design, Independent(weight[None]))

        return self.blocks.map(weigh)

    def null_start(self, rows: Batch | None = None) -> Array:
        """Return coefficients that predict each output's mean, over all the rows or over these."""
        coef, loss = np.zeros((self.outputs, self.width)), self.loss

        def visit(batch: Batch) -> tuple[Array, float]:
            weight = batch.design.shape[0] if batch.weight is None else batch.weight.sum()
            return loss.totals(batch.target, batch.weight), weight

        if self.intercept:
            totals, weight = self.blocks.sweep(visit) if rows is None else visit(rows)
            coef[:, 0] = loss.link(totals / weight)
        return coef

    @lazy
    def in_single_precision(self) -> Batch:
        """All the rows together, dense, in the solvers' coordinates."""
        layout = self._layout()

        def convert(batch: Batch) -> Batch:
            return batch._replace(design=batch.design.centred(None, np.float32))

        if self.small:
            blocks = self.blocks.map(convert)
        else:  # Each block is converted as it is cut, so no copy in double precision is kept.
            blocks = self.source.blocks(self.outputs, lambda batch: convert(layout.prepare(batch)))
        parts = blocks.sweep(lambda batch: [(batch.design.to_dense().T, *batch[1:])])
        values, *others = map(_join_single, zip(*parts, strict=True))
        return Batch(DenseDesign(values.T, np.float32), *others)

    @lazy
    def exclusive_columns(self) -> tuple[int, int]:
        """The longest run of columns, from first to past the last, of which no row has two."""
        design = self.source.pilot.design
        first, last = (
            design.exclusive_columns() if isinstance(design, SparseDesign | CodedDesign) else (0, 0)
        )
        if self.centre[first:last].any():
            return 0, 0
        return first + self.intercept, last + self.intercept

    def on(self, source: Source) -> Problem:
        """Return the same problem, in the same coordinates, on other rows."""
        other = Problem(source, self.loss, self.intercept, self.name_column)
        other.centre, other.small = self.centre, other.small and self.small
        return other

    def select(self, columns: Array) -> Problem:
        """Return the problem on some of the solvers' columns, led by the intercept if any."""
        slopes = columns[self.intercept :] - self.intercept
        narrow = Problem(self.source.select(slopes), self.loss, self.intercept)
        narrow.centre = self.centre[slopes]
        return narrow

    def to_user(self, coef: Array) -> tuple[Array, Array]:
        """Return the slopes and intercepts of the columns as they were given."""
        if not self.intercept:
            return coef, np.zeros(coef.shape[:-1])
        return coef[..., 1:], coef[..., 0] - coef[..., 1:] @ self.centre

    def from_user(self, slopes: Array, intercept: Array) -> Array:
        """Undo `to_user`."""
        slopes = np.array(slopes, np.float64)
        if not self.intercept:
            return slopes
        return np.column_stack([intercept + slopes @ self.centre, slopes])

    def refuse_values(self) -> NoReturn:
        """Name the values that made the arithmetic fail.

        Bad values always show in the first gradient, so clean data pays for no search.
        """

        try:
            self.source.blocks(1, lambda batch: batch).sweep(lambda b: refuse_columns(b.design))
        except UnusableColumn as error:
            raise (error if self.name_column is None else error.named(self.name_column)) from None
        raise InputError("The cost overflows. Rescale the largest columns, target or weights.")


class UnusableColumn(InputError):
    """A column holds NaN, or a value too large to square. The arguments are (column, is NaN)."""

    def __str__(self) -> str:
        column, missing = self.args
        if missing:
            return (
                f"Input X contains NaN in column {column!r}. Fill or drop the missing values, "
                "or use ogive.fit, which handles them."
            )
        return (
            f"Input X contains infinity or a value beyond {LARGEST_VALUE:g} in column {column!r}."
        )

    def named(self, name_column: Callable[[int], str]) -> UnusableColumn:
        """Return the same error with the column's name in place of its number."""
        return UnusableColumn(name_column(self.args[0]), self.args[1])


def refuse_columns(design: Design) -> None:
    """Raise an error for the first column, if any, with a value that cannot be used."""
    with np.errstate(all="ignore"):
        squares = design.gram_diagonal(np.ones((1, design.shape[0])))[0]
    for column in np.flatnonzero(~(squares < LARGEST_VALUE**2)):
        raise UnusableColumn(int(column), bool(np.isnan(squares[column])))


def _join_single(parts: tuple[Any, ...]) -> Any:
    """Join what blocks have for each row, if anything, with fractions in single precision."""
    if parts[0] is None:
        return None
    joined = np.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]
    return joined.astype(np.float32, copy=False) if joined.dtype.kind == "f" else joined


class _Layout:
    """How each batch is brought into the solvers' coordinates."""

    def __init__(self, centre: Array, intercept: bool, expand: bool, small: bool) -> None:
        self.shift = centre if np.count_nonzero(centre) else None
        self.intercept, self.expand, self.small = intercept, expand, small

    def prepare(self, batch: Batch) -> Batch:
        design: Design = DenseDesign(batch.design.to_dense()) if self.expand else batch.design
        if self.intercept:
            design = WithIntercept(design, self.shift)
        return Batch(design.centred(None, np.float64) if self.small else design, *batch[1:])
