"""The types of column. A model stores them, and reads every later table by them."""

from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct

from ogive.errors import InputError, listing, suggestion
from ogive.tables.cells import MISSING_BOOLEANS, MISSING_LEVELS, distinct
from ogive.tables.levels import level_key
from ogive.tables.quantities import Quantities, read_dates, read_numbers
from ogive.tables.table import Codes, Floats, Table, count

MISSING = -1  # The code of an empty cell, in a category with no level for those.
UNSEEN = -2  # The code of a level that the training rows did not have.


class Number(Struct, frozen=True, tag="number"):
    """A column of numbers, with the decimal mark and the unit that it had in training."""

    name: str
    decimal: Literal[".", ","] | None = None
    unit: str = ""

    def read(self, table: Table) -> Floats:
        """Return the column's values, with NaN for the missing."""
        found = read_numbers(table, self.name, self.unit, self.decimal)
        kind = f"a number in {self.unit}" if self.unit else "a plain, finite number"
        return refuse_strays(table, self.name, found, kind)


class Date(Struct, frozen=True, tag="date"):
    """A column of dates or times, taken as days since 1970-01-01 UTC."""

    name: str
    order: Literal["day-first", "month-first"] | None = None

    def read(self, table: Table) -> Floats:
        """Return the column's values, with NaN for the missing."""
        found = read_dates(table, self.name, self.order)
        order = f" {found.convention}" if found.convention else ""
        return refuse_strays(table, self.name, found, f"a{order} date")


class Category(Struct, frozen=True, dict=True, tag="category"):
    """A column of levels.

    Attributes
    ----------
    levels : list of str
        In natural order. A cell matches the level with the same `level_key`.
    missing : int or None
        The index of the level that missing cells take.
    boolean : bool
        Whether true, yes, y, t and 1 are one level, and their opposites another.
    spellings : list of str
        Other forms of the levels in training, beyond plain spaces and the case of A to Z. An export
        cannot work out every such form, so it is told these.
    """

    name: str
    levels: list[str]
    missing: int | None = None
    boolean: bool = False
    spellings: list[str] = []

    @cached_property
    def _codes(self) -> dict[str, int]:
        absent = MISSING_BOOLEANS if self.boolean else MISSING_LEVELS
        codes = dict.fromkeys(absent, MISSING if self.missing is None else self.missing)
        keys = [level_key(level, self.boolean) for level in self.levels]
        # Spreadsheets and data frames turn the code 007 into 7.
        codes |= {key.lstrip("0") or "0": at for at, key in enumerate(keys) if key.isdigit()}
        return codes | {key: at for at, key in enumerate(keys)}

    def code(self, text: str) -> int:
        """Return the index of a text's level, or `MISSING` or `UNSEEN`."""
        return self._codes.get(level_key(text, self.boolean), UNSEEN)

    def find(self, level: object) -> int:
        """Return the index of a level that the user named, or suggest the nearest."""
        if (code := self.code(str(level))) < 0:
            hint = suggestion(level, self.levels) or f" It has {listing(self.levels)}."
            raise InputError(f"Column {self.name!r} has no value {str(level)!r}.{hint}")
        return code

    def read(self, table: Table, notes: list[str] | None = None) -> Codes:
        """Return each row's code, and add to `notes` the spellings that were taken for a level."""
        texts, rows = distinct(table[self.name])
        codes = [self.code(text) for text in texts]
        if notes is not None:
            respelt = [
                (text, self.levels[code])
                for text, code in zip(texts, codes, strict=True)
                if code >= 0 and code != self.missing and text != self.levels[code]
            ]
            if respelt:
                notes.append(f"In column {self.name!r}, {describe_merges(respelt)}.")
        return np.array(codes, dtype=np.int32)[rows]


Column = Number | Date | Category


def describe_merges(pairs: list[tuple[str, str]]) -> str:
    """Say which spellings were taken for which levels."""
    text, level = pairs[0]
    others = f" (and {count(len(pairs) - 1, 'other spelling')} likewise)" if pairs[1:] else ""
    return f"{text!r} is read as {level!r}{others}"


def refuse_strays(table: Table, name: str, found: Quantities, kind: str, hint: str = "") -> Floats:
    """Return a column's values, or name the first cell that is not of its kind."""
    if len(strays := found.strays):
        others = f" (the first of {len(strays):,})" if len(strays) > 1 else ""
        raise InputError(
            f"{table.cell(name, strays[0])}, which is not {kind}{others}. "
            f"Correct it or leave it empty{hint}."
        )
    return found.values
