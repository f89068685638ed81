"""Encoding rows as a design, by what was learnt in training. Nothing here learns."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ogive.errors import InputError, listing
from ogive.tables.columns import MISSING, UNSEEN, Category, Column
from ogive.tables.expressions import Expression, IsMissing, Values, evaluate_sharing, leaves
from ogive.tables.table import Codes, Floats, Table

if TYPE_CHECKING:
    from ogive.design import Design

NO_CELL = -1  # A factor's code for a reference level, or a combination that has no coefficient.


class Feature(Struct, frozen=True):
    """One numeric column of the design."""

    name: str
    expression: Expression


class Factor(Struct, frozen=True):
    """Indicator columns of the design, one for each cell, of which a row is in at most one.

    Cell j is where each category ``columns[k]`` has the level with index ``levels[k][j]``.
    """

    columns: list[str]
    levels: list[list[int]]


class Term(Struct, frozen=True, omit_defaults=True):
    """One term of the formula: the `variables` that it reads, and its features or its factor."""

    name: str
    variables: list[str]
    features: list[Feature] = []
    factor: Factor | None = None

    @property
    def size(self) -> int:
        """The number of design columns."""
        return len(self.factor.levels[0]) if self.factor else len(self.features)


class Encoded(NamedTuple):
    """Rows of a design: the features, then each factor's cells.

    Attributes
    ----------
    numbers : ndarray of shape (rows, features), or a sparse array
    codes : ndarray of shape (rows, factors)
        A cell's index, `NO_CELL`, or `UNSEEN` for a level that training did not have.
    sizes : tuple of int
        Each factor's number of cells.
    incomplete : ndarray of bool
        The rows with a missing value that nothing fills. Their numbers mean nothing.
    """

    numbers: Any
    codes: Codes
    sizes: tuple[int, ...]
    offset: Floats | None
    incomplete: NDArray[np.bool_]

    def design(self) -> "Design":
        """Return the rows as the solvers take them."""
        from ogive.design import CodedDesign, DenseDesign, SparseDesign

        if not isinstance(self.numbers, np.ndarray):
            return SparseDesign(self.numbers)
        if not self.sizes:
            return DenseDesign(self.numbers)
        return CodedDesign(self.numbers, np.maximum(self.codes, NO_CELL), self.sizes)


class Encoder(Struct, frozen=True, dict=True):
    """How a table becomes a design: `read` its columns by their types, then `encode` the values.

    Attributes
    ----------
    columns : list of Number, Date or Category
        The columns that a table must have.
    terms : list of Term
        In the formula's order. The design has all their features first, then their factors.
    offset : Expression or None
        What is added to every score, with no coefficient.
    fills : bool
        Whether missing values are filled. If not, a row with one has no score.
    sparse : list of int or None
        For svmlight data, which has no terms: the feature index of each design column.
    """

    columns: list[Column]
    terms: list[Term]
    offset: Expression | None = None
    fills: bool = True
    sparse: list[int] | None = None

    @cached_property
    def by_name(self) -> dict[str, Column]:
        """The columns, by name."""
        return {column.name: column for column in self.columns}

    @cached_property
    def features(self) -> list[Feature]:
        """The numeric design columns."""
        return [feature for term in self.terms for feature in term.features]

    @cached_property
    def factors(self) -> list[Factor]:
        """The factors, in the order of their codes."""
        return [term.factor for term in self.terms if term.factor]

    @cached_property
    def never_missing(self) -> set[str]:
        """The columns of numbers whose gaps are filled, though training had none to learn from."""
        nodes = [leaf for feature in self.features for leaf in leaves(feature.expression)]
        filled = {leaf.column for leaf in nodes if getattr(leaf, "fill", None) is not None}
        return filled - {leaf.column for leaf in nodes if isinstance(leaf, IsMissing)}

    @cached_property
    def spans(self) -> list[slice]:
        """Each term's design columns."""
        ends, spans = [0, len(self.features)], []
        for term in self.terms:
            block = term.factor is not None
            spans.append(slice(ends[block], ends[block] + term.size))
            ends[block] += term.size
        return spans

    @cached_property
    def order(self) -> list[int]:
        """The design columns in the formula's order, for display."""
        if self.sparse is not None:
            return list(range(len(self.sparse)))
        return [at for span in self.spans for at in range(span.start, span.stop)]

    @cached_property
    def names(self) -> list[str]:
        """The name of each design column, such as ``age`` or ``race[black]``."""
        if self.sparse is not None:
            return [str(index) for index in self.sparse]
        cells = (name for factor in self.factors for name in self._cell_names(factor))
        return [*(feature.name for feature in self.features), *cells]

    def category(self, name: str) -> Category:
        """Return a column that must be a category."""
        if not isinstance(column := self.by_name.get(name), Category):
            raise InputError(f"Column {name!r} is not a category of the model.")
        return column

    def _cell_names(self, factor: Factor) -> Iterator[str]:
        categories = [self.category(name) for name in factor.columns]
        for cell in zip(*factor.levels, strict=True):
            pairs = zip(categories, cell, strict=True)
            yield ":".join(f"{each.name}[{each.levels[level]}]" for each, level in pairs)

    def read(self, table: Table, notes: list[str] | None = None) -> dict[str, Any]:
        """Read the model's columns from a table, by name and by their stored types."""
        absent = [name for name in self.by_name if table.names.get(name) is None]
        if len(absent) > 1:
            raise InputError(
                f"The model needs the columns {listing(absent)}. "
                f"The data has {listing(table.columns) or 'none'}."
            )
        return {name: column.read(table, notes) for name, column in self.by_name.items()}

    def encode(self, table: Table, values: Values | None = None) -> Encoded:
        """Encode a table's rows. `values` is what `read` returned, perhaps with changes."""
        if self.sparse is not None:
            codes = np.empty((len(table), 0), np.int32)
            return Encoded(self._sparse(table), codes, (), None, np.zeros(len(table), bool))
        values = self.read(table) if values is None else values
        incomplete = self._incomplete(values, len(table))
        numbers = np.empty((len(table), len(self.features)), order="F")
        shared: dict[Expression, Any] = {}
        for at, each in enumerate(self.features):
            numbers[:, at] = finite(each.name, each.expression, values, table, incomplete, shared)
        codes = np.empty((len(table), len(self.factors)), np.int32, order="F")
        for at, factor in enumerate(self.factors):
            codes[:, at] = self._cells(factor, values)
        offset = None
        if self.offset:
            offset = finite("The offset", self.offset, values, table, incomplete)
        sizes = tuple(len(factor.levels[0]) for factor in self.factors)
        return Encoded(numbers, codes, sizes, offset, incomplete)

    def _incomplete(self, values: Values, rows: int) -> NDArray[np.bool_]:
        """Find the rows that lack a value which nothing fills."""
        unfilled = {leaf.column for leaf in leaves(self.offset)} if self.offset else set()
        incomplete = np.zeros(rows, dtype=bool)
        for name in unfilled if self.fills else self.by_name:
            incomplete |= lacking(values[name])
        return incomplete

    def _cells(self, factor: Factor, values: Values) -> NDArray[Any]:
        """Find each row's cell of a factor."""
        shape = [len(self.category(name).levels) for name in factor.columns]
        codes = [values[name] for name in factor.columns]
        if len(codes) == 1:
            lookup = np.full(shape[0] + 2, NO_CELL, dtype=np.int32)
            lookup[factor.levels[0]] = np.arange(len(factor.levels[0]))
            lookup[[MISSING, UNSEEN]] = UNSEEN
            return lookup[codes[0]]
        known = np.ravel_multi_index(tuple(factor.levels), shape)
        cells = positions(np.ravel_multi_index(tuple(codes), shape, mode="clip"), known)
        return np.where(np.min(codes, axis=0) < 0, UNSEEN, cells)

    def _sparse(self, table: Table) -> Any:
        """Keep the svmlight features that training had, without a pass over all indices."""
        if (matrix := table.sparse) is None:
            raise InputError("The model was fitted to an svmlight file, and scores only those.")
        known = np.array(self.sparse)
        columns = positions(matrix.indices, known)
        keep = columns != NO_CELL
        starts = np.append(0, np.cumsum(keep))[matrix.indptr]
        parts = (matrix.data[keep], columns[keep], starts)
        return type(matrix)(parts, shape=(len(table), len(known)))


def positions(keys: NDArray[Any], known: NDArray[Any]) -> NDArray[np.intp]:
    """Return each key's index in `known`, or `NO_CELL`."""
    order = np.argsort(known)
    nearest = order[np.searchsorted(known[order], keys).clip(max=len(known) - 1)]
    return np.where(known[nearest] == keys, nearest, NO_CELL)


def lacking(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Find the missing among a column's values or codes."""
    return np.isnan(values) if values.dtype.kind == "f" else values == MISSING


def finite(
    name: str,
    expression: Expression,
    values: Values,
    table: Table,
    excused: NDArray[np.bool_],
    factors: dict[Expression, Any] | None = None,
) -> Floats:
    """Evaluate an expression, and name the first row not `excused` where it has no value."""
    with np.errstate(all="ignore"):
        result = evaluate_sharing(expression, values, {} if factors is None else factors)
    if not (good := np.isfinite(result)).all() and (bad := ~(good | excused)).any():
        row = int(bad.argmax())
        columns = dict.fromkeys(leaf.column for leaf in leaves(expression))
        cells = ", ".join(f"{column} is {table[column][row]}" for column in columns)
        raise InputError(f"{name} has no finite value in {table.where(row)}, where {cells}.")
    return result
