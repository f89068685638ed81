"""A table as it was read: named columns of untyped cells that remember where they came from."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive.errors import InputError, listing, suggestion

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]


def name_key(name: str) -> str:
    """Return what is left of a column's name without letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


class Names:
    """The columns' names, looked up as forgivingly as is safe."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = dict.fromkeys(names)
        self._by_key: dict[str, list[str]] = {}
        for name in names:
            self._by_key.setdefault(name_key(name), []).append(name)

    def get(self, name: str) -> str | None:
        """Return the one column that a name can mean, if there is one."""
        if name in self._names:
            return name
        matches = self._by_key.get(name_key(name), [])
        return matches[0] if len(matches) == 1 else None

    def find(self, name: object) -> str:
        """Return the column that a name means, or suggest the nearest."""
        if (found := self.get(str(name))) is not None:
            return found
        hint = suggestion(name, self._names) or f" The columns are {listing(self._names)}."
        if next(iter(self._names), None) == "1" and not str(name).isdigit():
            hint += " If the first row holds the names, pass --header."
        raise InputError(f"There is no column {str(name)!r}.{hint}")


@dataclass(frozen=True)
class Table:
    """Columns of cells. Those of a text file are all strings until a column's type reads them.

    Attributes
    ----------
    columns : dict of str to polars.Series
        The series are unnamed, because polars takes a name such as ``^a$`` for a pattern.
    rows : ndarray
        Each row's number, as a spreadsheet would show it, running on from file to file.
    files : tuple of (str, int)
        Each file's name and the count of rows before it. Empty for a data frame.
    decimal : {".", ","} or None
        The decimal mark, if an option or the cells themselves settled it.
    decimal_given : bool
        Whether it was an option, which no column may then overrule.
    separator : str or None
        What separated the cells of a text file.
    dates : {"day-first", "month-first"} or None
        The order of dates, if the user gave it.
    sparse : scipy.sparse.csr_array or None
        The features of an svmlight file.
    notes : tuple of str
        What was skipped in reading.
    census : Census or None
        If these are only some rows of data that is in parts, the facts about all of them.
    """

    columns: dict[str, pl.Series]
    rows: NDArray[np.int64]
    files: tuple[tuple[str, int], ...] = ()
    decimal: str | None = None
    decimal_given: bool = False
    separator: str | None = None
    dates: str | None = None
    sparse: Any = None
    notes: tuple[str, ...] = ()
    census: Any = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> pl.Series:
        return self.columns[self.names.find(name)]

    @cached_property
    def names(self) -> Names:
        """The look-up for column names."""
        return Names(self.columns)

    @property
    def all_rows(self) -> int:
        """The number of rows that these stand for."""
        return len(self) if self.census is None else self.census.rows

    def filter(self, keep: NDArray[np.bool_]) -> "Table":
        """Return the rows where `keep` is true."""
        if keep.all():
            return self
        mask = pl.Series(keep)
        return replace(
            self,
            columns={name: cells.filter(mask) for name, cells in self.columns.items()},
            rows=self.rows[keep],
            sparse=None if self.sparse is None else self.sparse[keep],
        )

    def complete(self, gaps: Mapping[str, NDArray[np.bool_]]) -> "Table":
        """Leave out the rows with a gap, and note how many each column costs."""
        if not (notes := loss_notes(count_gaps(gaps))):
            return self
        if not len(table := self.filter(~np.any(list(gaps.values()), axis=0))):
            raise InputError(f"No row is left to fit. {' '.join(notes)}")
        return table.noting(*notes)

    def noting(self, *notes: str) -> "Table":
        """Return the table with more notes."""
        return replace(self, notes=self.notes + notes)

    def where(self, index: int) -> str:
        """Name a row so that the user can find it."""
        row = int(self.rows[index])
        if not self.files:
            return f"row {row:,} (counting from 0)"
        name, before = self.files[bisect_left(self.files, row, key=lambda file: file[1]) - 1]
        return f"row {row - before:,} of {name}"

    def cell(self, name: str, index: int) -> str:
        """Begin a sentence about one cell."""
        value = self[name][int(index)]
        shown = "nothing" if value is None else repr(str(value)[:60])
        return f"Column {name!r} has {shown} in {self.where(index)}"


def count(number: int, noun: str) -> str:
    """Write a number with its noun, as in "1 row" and "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def loss_notes(lost: Mapping[str, int]) -> list[str]:
    """Say how many rows were left out for want of each column, or under "" for zero weight."""
    return [
        f"Left out {count(rows, 'row')} {f'with no {name!r}' if name else 'of zero weight'}."
        for name, rows in lost.items()
    ]


def count_gaps(gaps: Mapping[str, NDArray[np.bool_]]) -> dict[str, int]:
    """Count the rows that lack each column, for the columns that any lacks."""
    return {name: int(gap.sum()) for name, gap in gaps.items() if gap.any()}
