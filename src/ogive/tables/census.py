"""Learning types, levels and medians from data in parts, as they would be learnt in memory.

One pass packs the chunks and draws an even sample, which shows each column's type. A second
counts what a sample could only estimate, and picks out a witness: a row for each level, extreme
and gap that the sample might lack. `prepare` then learns from the sample and the witnesses, and
asks the census for any count.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive.errors import InputError
from ogive.sources.dask import Partitions
from ogive.sources.parts import Parts
from ogive.tables.cells import distinct, is_missing
from ogive.tables.columns import Category, Column, Date, Number
from ogive.tables.detection import MOST_LEVELS, detect
from ogive.tables.encoder import finite, lacking
from ogive.tables.expressions import Variable
from ogive.tables.formula import Atom, Formula, mentioned
from ogive.tables.gathering import Bracket, Counts, Middle, Reservoir, Witnesses
from ogive.tables.outcome import MOST_CLASSES
from ogive.tables.packing import Packed, join, pack
from ogive.tables.resources import Resources
from ogive.tables.sample import Request, Sample, detect_all, prepare, resolve, without_useless
from ogive.tables.table import Floats, Table, count, name_key

Mask = NDArray[np.bool_]

# Text that hardly repeats in a sample of this many rows has some 500,000 levels or more.
SAMPLE_ROWS, FEWEST_SAMPLE_ROWS = 100_000, 1_000
_CELL_BYTES = 16
_WEIGHTLESS = ""  # Stands among the names of the columns that rows were lost to.


@dataclass(frozen=True)
class Sieve:
    """Leaves out the rows with no outcome or weight, and then those that lack a `needed` value."""

    outcome: Column
    amounts: list[Number]
    needed: list[Column]

    @property
    def names(self) -> list[str]:
        """All that a row can be lost to, in the order of the notes."""
        first = [column.name for column in (self.outcome, *self.amounts)]
        return list(dict.fromkeys([*first, _WEIGHTLESS, *(column.name for column in self.needed)]))

    def __call__(self, table: Table) -> tuple[Table, Counter[str]]:
        """Return the usable rows, and how many were lost to each column."""
        amounts = {column.name: column.read(table) for column in self.amounts}
        gaps = {self.outcome.name: lacking(self.outcome.read(table))}
        gaps |= {name: np.isnan(values) for name, values in amounts.items()}
        if amounts:
            gaps[_WEIGHTLESS] = np.prod(list(amounts.values()), axis=0) == 0
        table, lost = _without(table, gaps)
        table, more = _without(table, {c.name: lacking(c.read(table)) for c in self.needed})
        return table, lost + more


def _without(table: Table, gaps: dict[str, Mask]) -> tuple[Table, Counter[str]]:
    lost = Counter({name: int(np.count_nonzero(gap)) for name, gap in gaps.items()})
    return table.filter(~np.any(list(gaps.values()), axis=0)) if +lost else table, lost


class _Count(NamedTuple):
    """What the second pass adds up. `parts` has each part's first row number and usable rows."""

    parts: list[tuple[int, int]]
    lost: Counter[str]
    witnesses: Witnesses
    classes: Counts
    levels: tuple[Counts, ...]
    middles: tuple[Middle, ...]


@dataclass(frozen=True)
class _Plan:
    """What to count, by what the sample shows of each column."""

    sieve: Sieve
    target: Atom
    categories: list[str]
    crossings: list[list[str]]
    quantities: list[tuple[Number | Date, Bracket]]
    blanks: list[str]  # Columns with no value in the sample. Every row that has one is a witness.

    def count(self, packed: Packed) -> _Count:
        """Count one chunk."""
        table, lost = self.sieve(packed.unpack())
        values = [column.read(table) for column, _ in self.quantities]
        classes = self._classes(table)
        return _Count(
            [(int(table.rows[0]), len(table))] if len(table) else [],
            lost,
            Witnesses([table.filter(self.choose(table, values))], self.choose),
            _counts(classes, MOST_CLASSES),
            tuple(_counts(table[name], MOST_LEVELS) for name in self.categories),
            tuple(map(Middle.of, values, (bracket for _, bracket in self.quantities))),
        )

    def choose(self, table: Table, values: list[Floats] | None = None) -> Mask:
        """Pick the witnesses among some usable rows."""
        chosen = np.zeros(len(table), bool)
        if not len(table):
            return chosen
        classes = self._classes(table)
        chosen[classes.arg_unique().head(MOST_CLASSES + 1).to_numpy()] = True
        values = values or [column.read(table) for column, _ in self.quantities]
        for each in [*values, *([classes.to_numpy()] if classes.dtype.is_float() else [])]:
            gaps = np.isnan(each)
            if not gaps.all():
                chosen[[np.nanargmin(each), np.nanargmax(each)]] = True
            chosen[gaps.argmax()] |= gaps.any()
        for names in chain(([name] for name in self.categories), self.crossings):
            cells = pl.DataFrame({str(at): table[name] for at, name in enumerate(names)})
            firsts = cells.to_struct() if len(names) > 1 else cells.to_series()
            chosen[firsts.arg_unique().head(MOST_LEVELS + 1).to_numpy()] = True
        for name in self.blanks:
            texts, rows = distinct(table[name])
            chosen |= ~np.array([is_missing(text) for text in texts])[rows]
        return chosen

    def _classes(self, table: Table) -> pl.Series:
        """Return the outcome as text, if it is a category, and otherwise as what is modelled."""
        column, expression = self.sieve.outcome, self.target.expression
        if isinstance(column, Category):
            return table[column.name]
        values = column.read(table)
        if not isinstance(expression, Variable):
            excused = np.zeros(len(table), bool)
            values = finite(self.target.name, expression, {column.name: values}, table, excused)
        return pl.Series(values)


def _counts(cells: pl.Series, most: int) -> Counts:
    found = cells.alias("value").value_counts().head(most + 1)
    return Counts(Counter(dict(zip(*found.to_dict(as_series=False).values(), strict=True))), most)


class Census:
    """Exact facts about all the usable rows, of which a table has only some.

    Attributes
    ----------
    rows : int
    parts : Parts
        The usable rows of each chunk, after the count of those before them.
    """

    def __init__(self, packed: Parts[Packed], plan: _Plan, found: _Count, room: int) -> None:
        ends = np.cumsum([0] + [rows for _, rows in found.parts]).tolist()
        firsts, sieve = dict(zip(dict(found.parts), ends, strict=False)), plan.sieve

        def usable(chunk: Packed) -> tuple[int, Table]:
            table = sieve(chunk.unpack())[0]
            return firsts[int(table.rows[0])] if len(table) else 0, table

        self.rows: int = ends[-1]
        self.parts, self._room, self._classes = packed.map(usable), room, found.classes.counter
        self._levels = dict(zip(plan.categories, found.levels, strict=True))
        middles = list(zip(plan.quantities, found.middles, strict=True))
        self._present = {column.name: middle.present for (column, _), middle in middles}
        self.medians = {
            column.name: middle.median(bracket)
            for (column, bracket), middle in middles
            if middle.present
        }

    def gaps(self, name: str, values: Floats) -> int:
        """Count the rows that lack a number, given the table's own values."""
        return self.rows - self._present.get(name, int(np.count_nonzero(~np.isnan(values))))

    def level_counts(self, column: Category, codes: NDArray[Any]) -> NDArray[Any]:
        """Count the rows of each level, given the table's own codes."""
        if column.name in self._levels:
            return _by_level(column, self._levels[column.name].counter)
        counts = np.bincount(codes, minlength=len(column.levels))
        counts[column.missing or 0] += self.rows - len(codes)
        return counts

    def class_counts(self, column: Column, seen: NDArray[Any]) -> NDArray[Any]:
        """Count the rows with each of a few values, or codes, of the outcome."""
        if isinstance(column, Category):
            return _by_level(column, self._classes)[seen]
        return np.array([self._classes[value] for value in seen.tolist()])

    def gather(self, read: Callable[[Table], Floats]) -> Floats:
        """Read a number from every row or, past what memory holds, from evenly spaced rows."""
        stride = 8 * self.rows // self._room + 1
        return np.concatenate(self.parts.sweep(lambda part: [read(part[1])[::stride].copy()]))


def _by_level(column: Category, counter: Counter[Any]) -> NDArray[Any]:
    cells = pl.Series(list(counter), strict=False)
    codes = column.read(Table({column.name: cells}, np.arange(len(cells))))
    return np.bincount(codes, list(counter.values()), len(column.levels)).astype(np.int64)


def prepare_parts(parts: Parts[Table], request: Request, resources: Resources) -> Sample:
    """Learn what `prepare` does. The sample has some of the rows, and its table has a `Census`."""
    room = resources.sample_bytes
    drawn, packed = _pack_and_draw(parts, request, room)
    table = drawn.tables[0]
    if not drawn.rows:
        raise InputError("The data has no rows.")
    formula, named = resolve(table, request)
    plan, table = _plan(table, formula, named, drawn.rows / len(table), room)
    found = packed.sweep(plan.count)
    losses = [(name, found.lost[name]) for name in plan.sieve.names if found.lost[name]]
    notes = [
        f"Left out {count(rows, 'row')} {f'with no {name!r}' if name else 'of zero weight'}."
        for name, rows in losses
    ]
    if not found.parts:
        raise InputError(f"No row is left to fit. {' '.join(notes)}")
    witnesses = found.witnesses.table()
    table = join([table, witnesses.filter(~np.isin(witnesses.rows, table.rows))])
    table = replace(table.noting(*notes), census=Census(packed, plan, found, room))
    # With a witness for each of its levels, a category would look like an identifier.
    sample = prepare(table, replace(request, categorical=[*named.categorical, *plan.categories]))
    lost = {name: rows for name, rows in losses if name != _WEIGHTLESS}
    return replace(sample, rows_read=drawn.rows, lost=lost)


def _pack_and_draw(parts: Parts[Table], request: Request, room: int) -> tuple[Any, Parts[Packed]]:
    """Make the first pass."""
    given = [request.categorical] if isinstance(request.categorical, str) else request.categorical
    names = [part for name in map(str, given) for part in (name, *name.split(","))]
    names += mentioned(request.formula) if "C(" in (request.formula or "") else []  # type: ignore[arg-type]
    labels, most = {name_key(name) for name in names}, SAMPLE_ROWS
    # A partition sends off only a few times its share of the sample.
    share = min(8 / len(parts.pieces), 1) if isinstance(parts, Partitions) else 1

    def visit(table: Table) -> tuple[Reservoir, Packed]:
        packed = pack(table, labels)
        size = min(max(room // (_CELL_BYTES * len(table.columns) + 1), FEWEST_SAMPLE_ROWS), most)
        drawn = Reservoir([packed.unpack()], len(table), size)
        return drawn if share == 1 else drawn.cut(int(max(share * size, size / 100))), packed

    drawn, packed = parts.scan(visit)
    return drawn.cut(drawn.size), packed


def _plan(
    table: Table, formula: Formula, request: Request, rows_each: float, room: int
) -> tuple[_Plan, Table]:
    """Type the columns by a sample, and return what to count and the sample's usable rows."""
    name, as_levels = formula.target.columns[0], formula.target.kind == "C"
    outcome = detect(table, name, categorical=as_levels, wanted=True, fill=False).column
    sieve = Sieve(outcome, [Number(name) for name in (request.weights, request.trials) if name], [])
    usable = sieve(table)[0]
    found = detect_all(usable if len(usable) else table, formula, request)
    kept = {
        name: each
        for name, each in found.items()
        if each.useless != "identifier" or name in formula.named
    }
    varied = {
        name: each._replace(useless=None) if name in kept else each for name, each in found.items()
    }
    terms = without_useless(formula, varied).terms
    blanks = [name for name, each in kept.items() if each.useless == "empty"]
    needed = {name for atom in formula.offsets for name in atom.columns}
    if not request.fill:
        needed |= {name for name in kept if name in formula.named or not kept[name].useless}
    sieve = replace(sieve, needed=[each.column for name, each in kept.items() if name in needed])
    known = {name: each for name, each in kept.items() if name not in blanks}
    categories = [name for name, each in known.items() if isinstance(each.column, Category)]
    crossed = ([name for atom in term for name in atom.columns] for term in terms)
    crossings = [names for names in crossed if len(names) > 1 and set(names) <= set(categories)]
    most = max(room // (4 * max(len(known), 1)), 1)
    quantities = [
        (each.column, Bracket.around(each.values, rows_each, most))
        for each in known.values()
        if not isinstance(each.column, Category)
    ]
    plan = _Plan(sieve, formula.target, categories, crossings, quantities, blanks)
    return plan, sieve(table)[0]
