"""Parsing delimited text whose dialect is settled."""

import csv
import re
from collections.abc import Collection

import polars as pl

from ogive.errors import InputError
from ogive.tables.dialect import HEAD_ROWS, WHITESPACE, Dialect, ReadOptions, settle, split
from ogive.tables.table import count

_HEAD_BYTES = 1 << 16
_LONE_RETURN = re.compile(rb"\r(?!\n)")

csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))  # Its default refuses a long document.


def as_utf8(data: bytes, encoding: str | None) -> bytes:
    """Return a text file's bytes as UTF-8, with no byte-order mark and no lone carriage return."""
    if encoding is not None:
        data = _decode(data, encoding).encode()
    data = data.removeprefix(b"\xef\xbb\xbf")
    return _LONE_RETURN.sub(b"\n", data) if b"\r" in data else data


def _decode(data: bytes, encoding: str = "utf-8", lines_before: int = 0) -> str:
    """Decode bytes, or name the option that would."""
    try:
        return data.decode(encoding)
    except LookupError:
        raise InputError(f"{encoding!r} is not the name of a text encoding.") from None
    except UnicodeError as error:
        line = lines_before + data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"Line {line:,} is not {encoding} text. Name the file's encoding, "
            "as in --encoding cp1252 or --encoding utf-16."
        ) from None


def sniff(data: bytes, options: ReadOptions, expected: Collection[str] = ()) -> Dialect:
    """Settle the dialect from the start of a file's UTF-8 bytes."""
    end = after_lines(data, 20)
    end = max(end, data.rfind(b"\n", 0, min(after_lines(data, 2 * HEAD_ROWS), _HEAD_BYTES)) + 1)
    return settle(_decode(data[:end]), options, expected)


def after_lines(data: bytes, lines: int) -> int:
    """Return the position that follows so many lines."""
    position = 0
    for _ in range(lines):
        position = data.find(b"\n", position) + 1
        if not position:
            return len(data)
    return position


def parse(data: bytes, dialect: Dialect, skip: int = 0, rows_before: int = 0) -> list[pl.Series]:
    """Parse whole lines into columns of text, with a row for each record, even a blank one.

    `skip` lines at the start are passed over. `rows_before` only numbers the rows in messages.
    """
    if dialect.separator != WHITESPACE and not dialect.padded:
        columns = _parse_regular(data, dialect, skip)
        if columns is not None:
            return columns
    text = _decode(data[after_lines(data, skip) :], lines_before=rows_before)
    return _parse_carefully(text, dialect, rows_before)


def _parse_regular(data: bytes, dialect: Dialect, skip: int) -> list[pl.Series] | None:
    """Parse at full speed, unless the quotes or the lengths of the rows are irregular."""
    width = len(dialect.layout.names)
    try:
        frame = pl.read_csv(
            data, has_header=False, separator=dialect.separator, skip_lines=skip, infer_schema=False
        )
    except (pl.exceptions.PolarsError, OSError):
        return None
    if frame.width != width:
        return None
    columns = frame.get_columns()
    if columns[-1].has_nulls():  # A short row is padded in silence, so count the separators.
        found = data.count(dialect.separator.encode(), after_lines(data, skip))
        if b'"' in data:
            inside = pl.all().str.count_matches(dialect.separator, literal=True).sum()
            found -= sum(frame.select(inside).row(0))
        blank = frame.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
        if found not in ((width - 1) * frame.height, (width - 1) * (frame.height - blank)):
            return None
    return columns


def _parse_carefully(text: str, dialect: Dialect, rows_before: int) -> list[pl.Series]:
    """Parse as a spreadsheet would, and name the row that does not fit."""
    width = len(dialect.layout.names)
    rows = [row for row, _ in split(text + "\n\n", dialect.separator)]
    if rows[-1] and any(rows[-1]):  # The blank lines just added were swallowed by a quote.
        raise InputError(f"A quote opens in row {rows_before + len(rows):,} and never closes.")
    while rows and (not any(rows[-1]) or (len(rows[-1]) == 1 and _is_footnote(rows[-1][0], width))):
        rows.pop()
    for at, row in enumerate(rows):
        if any(row[width:]) or (len(row) < width and any(row)):
            raise InputError(
                f"Row {rows_before + at + 1:,} has {count(len(row), 'cell')}, but the table has "
                f"{count(width, 'column')}. Mend the row, or pass --separator if cells are not "
                f"separated by {dialect.separator!r}."
            )
    return [
        pl.Series([(row[at] or None) if at < len(row) else None for row in rows], dtype=pl.String)
        for at in range(width)
    ]


def _is_footnote(text: str, width: int) -> bool:
    """Say whether a last line with no separator is prose, not a row that was cut short."""
    return width > 1 and (" " in text or not any(map(str.isalnum, text)))
