"""The cells of an Excel sheet."""

import io
import logging
import re
import zipfile
from collections import defaultdict
from collections.abc import Collection
from functools import reduce
from typing import Any, NamedTuple
from xml.etree import ElementTree

import polars as pl

from ogive.errors import InputError, listing
from ogive.tables.dialect import HEAD_ROWS, Layout, ReadOptions, find_layout
from ogive.tables.frames import plain
from ogive.tables.table import name_key

_XLSX, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
SIGNATURES = (_XLSX, _XLS)

_ERROR_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]* t="e"[^>]*>.*?<v>([^<]*)', re.DOTALL)


class Sheet(NamedTuple):
    """A sheet's columns below its header, and what to say about the choice of it."""

    columns: list[pl.Series]
    layout: Layout
    notes: list[str]


def read_sheet(data: bytes, options: ReadOptions, expected: Collection[str]) -> Sheet:
    """Read the sheet that the user named, or else the one that has the expected names."""
    import fastexcel

    logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)  # It frets at empty columns.
    try:
        book = fastexcel.read_excel(data)
        name = options.sheet or _likeliest_sheet(book, expected)
        if name not in book.sheet_names:
            raise InputError(f"There is no sheet {name!r}. It has {listing(book.sheet_names)}.")
        layout = find_layout(_sheet_head(book, name), options, expected)
        columns = _columns(book, name, layout.start, _errors(data, name))
    except (fastexcel.FastExcelError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise InputError(f"It is not a workbook that can be opened: {error}") from None
    chosen = options.sheet is None and len(book.sheet_names) > 1
    return Sheet(columns, layout, [f"Read the sheet {name!r}; --sheet chooses another."] * chosen)


def _columns(
    book: Any, name: str, start: int, errors: dict[int, dict[int, str]]
) -> list[pl.Series]:
    """Read the rows from `start` on, with each error as the text that a CSV file would have."""
    found = book.load_sheet(name, header_row=None, n_rows=0, dtypes="string").selected_columns
    cells = [errors[each.absolute_index] for each in found]
    # fastexcel finds no type for a column with this error. It rounds numbers that it reads as text.
    untyped = {each.name: "string" for each in found if "#NAME?" in cells[each.index].values()}
    body = book.load_sheet(
        name, header_row=None, skip_rows=start, schema_sample_rows=None, dtypes=untyped or None
    )
    columns = [plain(each) for each in body.to_polars()]
    for at, texts in enumerate(cells):
        if below := {row - start: text for row, text in texts.items() if row >= start}:
            columns[at] = columns[at].cast(pl.String).scatter(list(below), list(below.values()))
    return columns


def _errors(data: bytes, name: str) -> dict[int, dict[int, str]]:
    """Find cells such as #DIV/0!, which fastexcel takes for empty, by column and row from 0."""
    errors: dict[int, dict[int, str]] = defaultdict(dict)
    cells = _sheet_xml(data, name)
    for letters, row, text in _ERROR_CELL.findall(cells) if b't="e"' in cells else ():
        if text != b"#N/A":  # That one does mean "missing".
            column = reduce(lambda number, letter: 26 * number + letter - ord("@"), letters, 0)
            errors[column - 1][int(row) - 1] = text.decode()
    return errors


def _sheet_xml(data: bytes, name: str) -> bytes:
    """Return the source of a sheet of an .xlsx file. Binary formats have none."""
    if not data.startswith(_XLSX):
        return b""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        try:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            sheets = {each.get("name"): each.attrib for each in book.iterfind(".//{*}sheet")}
            link = next(value for key, value in sheets[name].items() if key.endswith("}id"))
            target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
            return archive.read("xl/" + target.removeprefix("/xl/"))
        except KeyError:
            return b""


def _sheet_head(book: Any, sheet: str) -> list[list[str]]:
    top = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
    return [[(cell or "").strip() for cell in row] for row in top.to_polars().rows()]


def _likeliest_sheet(book: Any, expected: Collection[str]) -> str:
    """Pass over cover sheets to the first that has one of the expected names."""
    wanted = {name_key(name) for name in expected if not name.isdigit()}
    for sheet in book.sheet_names if wanted and len(book.sheet_names) > 1 else ():
        if any(wanted.intersection(map(name_key, row)) for row in _sheet_head(book, sheet)):
            return sheet
    return next(iter(book.sheet_names), "")
