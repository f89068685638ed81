"""Learning a column's type from its training cells."""

import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive.errors import InputError
from ogive.tables.cells import date_readings, distinct, glimpse, numeral
from ogive.tables.columns import Category, Column, Date, Number, describe_merges, refuse_strays
from ogive.tables.levels import ascii_key, find_levels
from ogive.tables.quantities import Quantities, read_dates, read_numbers
from ogive.tables.table import Floats, Table, count

MOST_LEVELS = 1_000_000

_STRAY_SHARE = 0.05  # Words in fewer cells than this are slips; more make a column of labels.
_MANY_VALUES = 20  # More distinct numbers than this are measurements, not labels.
_DISTINCT_SHARE = 0.9  # Text that repeats less than this names rows, and cannot generalise.
_FEWEST_FOR_A_RUN = 20  # Fewer consecutive numbers are as likely a dose or a grid.
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(row_?(names?|num(ber)?)?|index|unnamed.*)$)|[a-z](Id|ID)$"
)
_TIME_NAME = re.compile(r"(?i)(^|[\W_])(year|yr|age|month|week|day|time|period)s?($|[\W_])")
_PLAIN_NUMBERS = re.compile(r"(-?(0|[1-9]\d*)(\.\d+)?(\0|$))*+")  # Spares a look at each in turn.
_ZERO_PADDED = re.compile(r"\s*0\d+\s*")


class Detected(NamedTuple):
    """A column's type, its training values, and what to tell the user about it."""

    column: Column
    values: NDArray[Any]
    remarks: tuple[str, ...] = ()
    useless: str | None = None  # "identifier", "constant" or "empty"


def detect(
    table: Table,
    name: str,
    *,
    categorical: bool = False,
    wanted: bool = False,
    alone: bool = False,
    fill: bool = True,
) -> Detected:
    """Learn a column's type.

    A `wanted` column is never taken for an identifier. Nor is a run of numbers that is the one
    predictor, `alone`, unless it is named like one. With `fill`, a category's missing cells get a
    level of their own.
    """
    found = None if categorical else _quantity(table, name, wanted)
    if found is None:
        return _category(table, name, wanted or categorical, fill)
    column, values = found
    present = values[~gaps] if (gaps := np.isnan(values)).any() else values
    if not len(present):
        return Detected(column, values, useless="empty")
    if present.min() == present.max() and not (fill and len(present) < len(values)):
        return Detected(column, values, useless="constant")
    if isinstance(column, Number) and not wanted:
        named = bool(_ID_NAME.search(name))
        if (named or not alone) and _numbers_rows(name, present, named, table):
            return Detected(column, values, useless="identifier")
        if named and fill and (present == np.round(present)).all():
            return _category(table, name, wanted, fill)
    return Detected(column, values)


def _quantity(table: Table, name: str, wanted: bool) -> tuple[Number | Date, Floats] | None:
    """Read a column as numbers or dates, unless it holds labels."""
    cells = table[name]
    if cells.dtype in (pl.Boolean, pl.Categorical, pl.Enum):
        return None
    dated = cells.dtype.is_temporal()
    if cells.dtype == pl.String and not _PLAIN_NUMBERS.fullmatch(
        "\0".join(texts := glimpse(cells))
    ):
        dated = 2 * sum(bool(date_readings(text)) for text in texts) > len(texts)
        if not dated and not _look_numeric(texts, wanted):
            return None
    found = read_dates(table, name) if dated else read_numbers(table, name)
    if len(found.strays) and cells.dtype == pl.String and _are_labels(cells, found):
        return None
    hint = "" if wanted else f", or pass --categorical or --ignore with {name!r}"
    values = refuse_strays(table, name, found, "a date" if dated else "a finite number", hint)
    convention: Any = found.convention
    return Date(name, convention) if dated else Number(name, convention, found.unit), values


def _look_numeric(texts: list[str], wanted: bool) -> bool:
    """Say whether most of some cells are numbers, rather than codes such as 007 or 4WD."""
    if not wanted and any(map(_ZERO_PADDED.fullmatch, texts)) and "." not in "".join(texts):
        return False
    varied = len(set(texts)) > _MANY_VALUES // 2
    numerals = filter(None, map(numeral, texts))
    return 2 * sum(varied or not each.unit.isalpha() for each in numerals) >= len(texts)


def _are_labels(cells: pl.Series, found: Quantities) -> bool:
    """Say whether the words among a column's numbers are too many to be slips, as in 1, 2, 3+."""
    read = found.values[np.isfinite(found.values)]
    if len(read) > 1 and len(found.strays) <= max(1, _STRAY_SHARE * len(read)):
        return False
    numbers, words = len(np.unique(read)), cells.gather(found.strays).n_unique()
    return numbers <= _MANY_VALUES or words > max(3, numbers / 10)


def _numbers_rows(name: str, values: Floats, named: bool, table: Table) -> bool:
    """Say whether whole numbers only tell the rows apart."""
    rows = len(values) * table.all_rows // len(table)
    run = (
        len(values) >= _FEWEST_FOR_A_RUN
        and values.max() < values.min() + 2 * rows
        and not _TIME_NAME.search(name)
    )
    if not (named or run) or (values[:1000] != np.round(values[:1000])).any():
        return False
    if not named and values.max() < values.min() + rows - 1:
        return False  # Too narrow a range for all to differ.
    return pl.Series(values).n_unique() >= len(values) * (_DISTINCT_SHARE if named else 1)


def _category(table: Table, name: str, wanted: bool, fill: bool) -> Detected:
    """Learn a column's levels."""
    cells = table[name]
    if not wanted and _names_rows(cells):
        return Detected(Category(name, []), np.empty(0, np.int32), useless="identifier")
    texts, rows = distinct(cells)
    if len(texts) > MOST_LEVELS:
        raise InputError(
            f"Column {name!r} has {count(len(texts), 'level')}, and the limit is {MOST_LEVELS:,}. "
            "Leave it out with --ignore."
        )
    levels, missing, boolean, merged = find_levels(texts, np.bincount(rows).tolist())
    if isinstance(cells.dtype, pl.Enum):
        rank = {text.strip(): at for at, text in enumerate(cells.dtype.categories)}
        levels.sort(key=lambda level: rank.get(level, len(rank)))
    plain = {"", *map(ascii_key, levels)}
    rare = sorted({ascii_key(text) for text in set(texts).difference(levels)} - plain)
    column = Category(name, levels, None, boolean, rare)
    if fill and missing is not None:
        column = Category(name, [*levels, missing], len(levels), boolean, rare)
    codes = np.array([column.code(text) for text in texts], dtype=np.int32)[rows]
    useless = "empty" if not levels else "constant" if len(column.levels) == 1 else None
    return Detected(column, codes, (describe_merges(merged),) if merged else (), useless)


def _names_rows(cells: pl.Series) -> bool:
    """Say whether nearly every cell is different."""
    present = cells.drop_nulls()
    # The head of a column answers for most columns, at a fraction of the cost.
    return len(present) > 2 and all(
        part.n_unique() > _DISTINCT_SHARE * len(part) for part in (present.head(1000), present)
    )
