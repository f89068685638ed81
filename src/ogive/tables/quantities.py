"""Whole columns read as numbers or dates, with the cells that would not be read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive.errors import InputError
from ogive.tables.cells import (
    CURRENCIES,
    SECONDS_A_DAY,
    Numeral,
    date_readings,
    distinct,
    is_missing,
    numeral,
)
from ogive.tables.table import Codes, Floats, Table

_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.fZ")


class Quantities(NamedTuple):
    """A column's values (NaN where missing), its unreadable rows, and how it was written."""

    values: Floats
    strays: NDArray[np.intp]
    convention: str | None = None  # The decimal mark, or the order of day and month.
    unit: str = ""


def proven(readings: Iterable[dict[str, float]]) -> str | None:
    """Return the convention shown by most of the values that can be read in only one way."""
    votes = Counter(next(iter(each)) for each in readings if len(each) == 1)
    return votes.most_common(1)[0][0] if votes else None


def read_numbers(
    table: Table, name: str, unit: str | None = None, usual: str | None = None
) -> Quantities:
    """Read a column as numbers.

    `unit` is the one that may stand beside them (by default, the column's commonest), and `usual`
    is the decimal mark to assume if neither the column nor its file shows one.
    """
    cells = table[name]
    if cells.dtype.is_temporal():
        return Quantities(np.full(len(cells), np.nan), np.flatnonzero(cells.is_not_null()))
    plain = (
        cells.cast(pl.Float64) if cells.dtype != pl.String else plain_numbers(cells, table.decimal)
    )
    if plain is not None:
        values = plain.to_numpy()
        return Quantities(values, np.flatnonzero(np.isinf(values)), table.decimal)
    texts, codes = distinct(cells)
    numerals = [numeral(text) for text in texts]
    if unit is None:
        unit = _commonest_unit(numerals, codes)
    # A currency sign is only formatting, where % or kg may mean another scale than in training.
    units = ("", unit) if unit else ("", *CURRENCIES)
    readings = [each.values if each and each.unit in units else {} for each in numerals]
    mark = table.decimal if table.decimal_given else proven(readings) or table.decimal
    mark = mark or _assumed_mark(table, name, texts, readings, codes, usual)
    return _spread(texts, readings, codes, mark or ".")._replace(convention=mark, unit=unit)


def plain_numbers(cells: pl.Series, mark: str | None) -> pl.Series | None:
    """Read numbers at full speed if that is all there is to it."""
    if mark != ".":
        if cells.str.contains(".", literal=True).any():
            return None
        if mark == ",":
            cells = cells.str.replace(",", ".", literal=True)
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count():
        return numbers
    if all(map(is_missing, cells.filter(numbers.is_null()).drop_nulls().unique())):
        return numbers
    trimmed = cells.str.strip_chars()
    return None if trimmed.equals(cells) else plain_numbers(trimmed, ".")


def _commonest_unit(numerals: Sequence[Numeral | None], codes: Codes) -> str:
    """Return the unit, or lack of one, that most rows have."""
    rows: Counter[str] = Counter()
    for each, times in zip(numerals, np.bincount(codes).tolist(), strict=True):
        if each:
            rows[each.unit] += times
    return rows.most_common(1)[0][0] if rows else ""


def _assumed_mark(
    table: Table,
    name: str,
    texts: list[str],
    readings: list[dict[str, float]],
    codes: Codes,
    usual: str | None,
) -> str | None:
    """Choose the decimal mark where no cell proves it, or ask if both are plausible."""
    if (doubt := _first_doubt(readings)) is None:
        return None
    dotted = "." in texts[doubt]
    if usual and not (dotted and table.separator == ","):
        return usual
    hundreds = any(100 <= abs(each.get(".", 0)) == abs(each.get(",", 1)) for each in readings)
    if dotted and table.separator != ";" and not hundreds:
        return "."
    point, comma = (f"{readings[doubt][mark]:.10g}" for mark in ".,")
    raise InputError(
        f"{table.cell(name, int(np.argmax(codes == doubt)))}, which could be {point} or {comma}. "
        f"Pass --decimal . for {point}, or --decimal , for {comma}."
    )


def read_dates(table: Table, name: str, usual: str | None = None) -> Quantities:
    """Read a column as days since 1970. `usual` is the order of day and month, if it is known."""
    cells = table[name]
    times = cells if cells.dtype.is_temporal() else _iso(cells.cast(pl.String))
    if times is not None:
        days = times.dt.epoch("us").to_numpy() / (1e6 * SECONDS_A_DAY)
        return Quantities(days, np.empty(0, np.intp))
    texts, codes = distinct(cells)
    readings = [date_readings(text) for text in texts]
    order = table.dates or usual or proven(readings)
    if order is None and (doubt := _first_doubt(readings)) is not None:
        raise InputError(
            f"{table.cell(name, int(np.argmax(codes == doubt)))}, where the day or the month could "
            "come first. Pass --dates day-first or --dates month-first."
        )
    return _spread(texts, readings, codes, order or "day-first")._replace(convention=order)


def _iso(cells: pl.Series) -> pl.Series | None:
    """Read ISO 8601 dates at full speed if the whole column has one form of them."""
    first = cells.drop_nulls().head(1)
    if not first.str.contains(r"^\d{4}-").all():
        return None
    for form in _ISO_FORMATS:
        if not first.str.to_datetime(form, strict=False).has_nulls():
            times = cells.str.to_datetime(form, strict=False)
            return times if times.null_count() == cells.null_count() else None
    return None


def _first_doubt(readings: list[dict[str, float]]) -> int | None:
    """Find the first value whose readings differ."""
    return next((at for at, each in enumerate(readings) if len(set(each.values())) > 1), None)


def _spread(
    texts: list[str], readings: list[dict[str, float]], codes: Codes, convention: str
) -> Quantities:
    """Give each row the reading of its text."""
    values = np.array([each.get(convention, np.nan) for each in readings], dtype=np.float64)
    unread = ~np.isfinite(values)
    unread[unread] = [not is_missing(texts[at]) for at in np.flatnonzero(unread)]
    return Quantities(values[codes], np.flatnonzero(unread[codes]))
