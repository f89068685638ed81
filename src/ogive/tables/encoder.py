"""Encoding rows as a design, by what was learnt in training. Nothing here learns."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, product
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ogive.design import Grid
from ogive.errors import InputError, listing
from ogive.tables.axes import Axis, Levels, Scale
from ogive.tables.columns import MISSING, UNSEEN, Category, Column, Date, show_value
from ogive.tables.edges import bin_names
from ogive.tables.encoded import NO_CELL, Encoded
from ogive.tables.expressions import (
    Expression,
    IsMissing,
    Values,
    columns_in,
    evaluate_sharing,
    leaves,
)
from ogive.tables.table import Floats, Table, in_threads
from ogive.tables.words import Words


class Feature(Struct, frozen=True):
    """One numeric column of the design."""

    name: str
    expression: Expression


class Factor(Struct, frozen=True, omit_defaults=True):
    """Indicator columns of the design, one for each cell, of which a row is in at most one.

    Cell j is where each category ``columns[k]`` has the level with index ``levels[k][j]``. If
    the cells are the levels of one category, as in ``interaction(a, b)``, `base` is its reference.
    """

    columns: list[str]
    levels: list[list[int]]
    base: list[int] = []


class Term(Struct, frozen=True, omit_defaults=True):
    """One term of the formula: the `variables` that it reads, and one of four kinds of column.

    A curve has one of `axes` and a pair has two, with a design column for each node of their grid.
    A category that leaves out one level has the name of that as its `reference`.
    """

    name: str
    variables: list[str]
    features: list[Feature] = []
    factor: Factor | None = None
    axes: list[Axis] = []
    words: Words | None = None
    reference: str | None = None

    @property
    def size(self) -> int:
        """The number of design columns."""
        if self.axes:
            return math.prod(axis.size for axis in self.axes)
        if self.words:
            return len(self.words.words)
        return len(self.factor.levels[0]) if self.factor else len(self.features)

    @property
    def block(self) -> int:
        """Where its columns stand in the design: among the features, cells, nodes or words."""
        return 3 if self.words else 2 if self.axes else 1 if self.factor else 0


class Encoder(Struct, frozen=True, dict=True):
    """How a table becomes a design: `read` its columns by their types, then `encode` the values.

    Attributes
    ----------
    columns : list of Number, Date, Category or Text
        The columns that a table must have.
    terms : list of Term
        In the formula's order. The design has them by `Term.block`.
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
    def axes(self) -> list[Axis]:
        """The axes of the curves and pairs, each once."""
        return list(dict.fromkeys(axis for term in self.terms for axis in term.axes))

    @cached_property
    def grids(self) -> tuple[Grid, ...]:
        """The grid of each curve and pair."""
        places = {axis: at for at, axis in enumerate(self.axes)}
        return tuple(
            Grid(tuple(places[axis] for axis in term.axes), tuple(axis.size for axis in term.axes))
            for term in self.terms
            if term.axes
        )

    @cached_property
    def texts(self) -> list[Words]:
        """The words of each column of text."""
        return [term.words for term in self.terms if term.words]

    @cached_property
    def straight(self) -> set[str]:
        """The columns that some feature reads."""
        return {name for term in self.terms if term.features for name in term.variables}

    @cached_property
    def never_missing(self) -> set[str]:
        """The columns of numbers whose gaps are filled, though training had none to learn from."""
        nodes = [leaf for feature in self.features for leaf in leaves(feature.expression)]
        filled = {leaf.column for leaf in nodes if getattr(leaf, "fill", None) is not None}
        scales = (axis for axis in self.axes if isinstance(axis, Scale) and axis.fill is not None)
        filled |= {name for axis in scales for name in axis.columns}
        return filled - {leaf.column for leaf in nodes if isinstance(leaf, IsMissing)}

    @cached_property
    def spans(self) -> list[slice]:
        """Each term's design columns."""
        sizes = (sum(term.size for term in self.terms if term.block == k) for k in range(3))
        ends, spans = [0, *accumulate(sizes)], []
        for term in self.terms:
            spans.append(slice(ends[term.block], ends[term.block] + term.size))
            ends[term.block] += term.size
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
        nodes = (
            ":".join(f"{axis.name}[{label}]" for axis, label in zip(term.axes, labels, strict=True))
            for term in self.terms
            if term.axes
            for labels in product(*map(self.labels, term.axes))
        )
        words = (f"{text.column}[{word}]" for text in self.texts for word in text.words)
        return [*(feature.name for feature in self.features), *cells, *nodes, *words]

    def labels(self, axis: Axis) -> list[str]:
        """Return what each node of an axis stands for."""
        if isinstance(axis, Levels):
            levels = self.category(axis.name).levels
            groups: list[list[str]] = [[] for _ in range(axis.size - 1)]
            for level, node in axis.node_of.items():
                groups[node].append(levels[level])
            return [*map(" | ".join, groups), "(other)"]
        dated = isinstance(self.by_name.get(axis.name), Date)
        knots = [show_value(knot, dated) for knot in axis.knots]
        knots = bin_names(axis.knots[1:], dated) if axis.steps else knots
        return [*knots, *(f"{code:.15g}" for code in axis.codes), "(missing)"][: axis.size]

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
        beside = len(self.factors) if self.axes else 0
        placed, words = place(self.axes, values, len(table), beside), None
        placed[len(self.axes) :] = codes.T[:beside]
        if self.texts:
            from scipy.sparse import hstack

            words = hstack([text.encode(values[text.column]) for text in self.texts], "csr")
        return Encoded(numbers, codes, sizes, offset, incomplete, placed, self.grids, words)

    def _incomplete(self, values: Values, rows: int) -> NDArray[np.bool_]:
        """Find the rows that lack a value which nothing fills."""
        unfilled = columns_in(self.offset) if self.offset else []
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
        """Keep the svmlight features that training had, with no array as long as the top index."""
        if (matrix := table.sparse) is None:
            raise InputError("The model was fitted to an svmlight file, and scores only those.")
        known = np.array(self.sparse)
        columns = positions(matrix.indices, known)
        keep = columns != NO_CELL
        starts = np.append(0, np.cumsum(keep))[matrix.indptr]
        parts = (matrix.data[keep], columns[keep], starts)
        return type(matrix)(parts, shape=(len(table), len(known)))


def place(axes: list[Axis], values: Values, rows: int, spare: int = 0) -> Floats:
    """Return each row's position along each axis, with room for some `spare` ones after them."""
    found = np.empty((len(axes) + spare, rows))
    in_threads(lambda at: np.copyto(found[at], axes[at].place(values)), range(len(axes)), rows)
    return found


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
        cells = ", ".join(f"{each} is {table[each][row]}" for each in columns_in(expression))
        raise InputError(f"{name} has no finite value in {table.where(row)}, where {cells}.")
    return result
