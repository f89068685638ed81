"""From a path, a glob, standard input or a frame to a table."""

import csv
import glob
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import InputError, listing, suggestion
from ogive.tables import delimited, workbooks
from ogive.tables.dialect import Layout, ReadOptions
from ogive.tables.frames import from_memory, named
from ogive.tables.table import Table, count
from ogive.tables.totals import without_totals

SVMLIGHT_TARGET = "label"

_SVMLIGHT = re.compile(
    rb"(#.*\n|[-+.\d]*[ \t\r]*\n)*[-+.\deE]+([ \t]+qid:\d+)?([ \t]+\d+:[-+.\deE]+)+[ \t\r]*(#|\n|$)"
)


def read(data: Any, options: ReadOptions | None = None, expected: Collection[str] = ()) -> Table:
    """Read a table without yet deciding what its cells mean.

    Parameters
    ----------
    data : path, list of paths, data frame, dict, list of dicts or 2-D array
        A path may be a glob, or ``-`` for standard input. A `Table` is returned as it is.
    options : ReadOptions, optional
        What the user says about the file.
    expected : collection of str
        Names that the table should have. They help to find the header.
    """
    if isinstance(data, Table):
        return data
    options = options or ReadOptions()
    if paths := expand(data):
        table = stack([_read_file(path, options, expected) for path in paths])
    else:
        table = from_memory(data)
    return with_options(table, options)


def with_options(table: Table, options: ReadOptions) -> Table:
    """Return a table with the decimal mark and the order of dates that the user gave."""
    return replace(
        table,
        decimal=options.decimal or table.decimal,
        decimal_given=options.decimal is not None,
        dates=options.dates,
    )


def expand(data: Any) -> list[str]:
    """Return the files that `data` names, or nothing if it is not a path or a list of them."""
    given = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(each, str | os.PathLike) for each in given):
        return []
    paths = []
    for path in (os.path.expanduser(each) for each in given):
        found = [path] if path == "-" or os.path.exists(path) else glob.glob(path, recursive=True)
        if not found:
            folder = os.path.dirname(path)
            near = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
            raise InputError(f"There is no file {path!r}.{suggestion(Path(path).name, near)}")
        paths += sorted(found)
    return paths


def _read_file(path: str, options: ReadOptions, expected: Collection[str]) -> Table:
    """Read one file, in the format that its first bytes show."""
    name = "standard input" if path == "-" else path
    with blaming(name):
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
            table = _parquet(data)
        elif data.startswith(workbooks.SIGNATURES):
            table = _excel(data, options, expected)
        else:
            table = _text(delimited.as_utf8(data, options.encoding), options, expected)
    return without_totals(replace(table, files=((name, 0),)))


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading into a message that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
    except (InputError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        raise InputError(f"Cannot read {name}. {str(error).splitlines()[0]}") from None
    except pl.exceptions.PanicException:
        raise InputError(f"Cannot read {name}. The file is damaged.") from None


def is_whole_format(head: bytes, options: ReadOptions) -> bool:
    """Say whether a file that begins so is Excel's or svmlight's, which are read all at once."""
    return head.startswith(workbooks.SIGNATURES) or _is_svmlight(head, options)


def _is_svmlight(data: bytes, options: ReadOptions) -> bool:
    head = data[: delimited.after_lines(data, 100)]
    return options.separator is None and bool(_SVMLIGHT.match(head))


def _parquet(data: bytes) -> Table:
    table = from_memory(pl.read_parquet(io.BytesIO(data)))
    return replace(table, rows=table.rows + 1)


def _text(data: bytes, options: ReadOptions, expected: Collection[str]) -> Table:
    if _is_svmlight(data, options):
        return _svmlight(data)
    dialect = delimited.sniff(data, options, expected)
    columns = delimited.parse(data, dialect, dialect.lines, dialect.layout.start)
    return replace(assemble(columns, dialect.layout), separator=dialect.separator)


def _excel(data: bytes, options: ReadOptions, expected: Collection[str]) -> Table:
    columns, layout, notes = workbooks.read_sheet(data, options, expected)
    return assemble(columns, layout).noting(*notes)


def _svmlight(data: bytes) -> Table:
    from scipy.sparse import csr_array
    from sklearn.datasets import load_svmlight_file

    try:
        matrix, labels = load_svmlight_file(io.BytesIO(data), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(f"It begins as an svmlight file, but: {error}") from None
    if not np.isfinite(matrix.data).all():
        raise InputError("It has a value that is not a finite number.")
    rows = np.arange(1, len(labels) + 1)
    return Table({SVMLIGHT_TARGET: pl.Series(labels)}, rows, sparse=csr_array(matrix))


def assemble(columns: Sequence[pl.Series], layout: Layout, rows_before: int = 0) -> Table:
    """Name parsed columns, number their rows, and drop the blank rows."""
    size = len(columns[0]) if columns else 0
    blank = np.arange(size)
    for cells in columns:
        part = cells if len(blank) == size else cells.gather(blank)
        if part.dtype == pl.String:
            blank = blank[(part.str.strip_chars() == "").fill_null(True).to_numpy()]
        else:
            blank = blank[part.is_null().to_numpy()]
        if not len(blank):
            break
    keep = np.ones(size, dtype=bool)
    keep[blank] = False
    if len(columns) == 1 and keep.any():  # There, a blank line is how a missing value looks.
        keep[: np.flatnonzero(keep)[-1]] = True
    rows = np.arange(1, size + 1) + layout.start + rows_before
    cells_by_name = named(list(zip(layout.names, columns, strict=False)))
    notes = (f"Skipped {count(layout.titles, 'row')} above the table.",) if layout.titles else ()
    return Table(cells_by_name, rows, decimal=layout.decimal, notes=notes).filter(keep)


def stack(tables: list[Table]) -> Table:
    """Put several files' rows together, matching their columns by name."""
    first = tables[0]
    if len(tables) == 1:
        return first
    for table in tables[1:]:
        odd = [name for name in first.columns if table.names.get(name) is None]
        odd += [name for name in table.columns if first.names.get(name) is None]
        if odd:
            raise InputError(
                f"{first.files[0][0]} and {table.files[0][0]} do not both have {listing(odd)}."
            )
    marks = {table.decimal for table in tables} - {None}
    if len(marks) > 1:
        raise InputError("Some of the files have decimal points and others decimal commas.")
    before = np.cumsum([0] + [table.rows.max(initial=0) for table in tables[:-1]]).tolist()
    return replace(
        first,
        columns={name: _join([table[name] for table in tables]) for name in first.columns},
        rows=np.concatenate([table.rows + n for table, n in zip(tables, before, strict=True)]),
        files=tuple((table.files[0][0], n) for table, n in zip(tables, before, strict=True)),
        decimal=next(iter(marks), None),
        sparse=None if first.sparse is None else _stack_sparse([each.sparse for each in tables]),
        notes=tuple(dict.fromkeys(note for table in tables for note in table.notes)),
    )


def _join(parts: list[pl.Series]) -> pl.Series:
    """Join the parts of a column, which may differ in kind from file to file."""
    if len({part.dtype for part in parts}) > 1:
        kind = pl.Float64 if all(part.dtype.is_numeric() for part in parts) else pl.String
        parts = [part.cast(kind) for part in parts]
    return pl.concat(parts)


def _stack_sparse(parts: list[Any]) -> Any:
    from scipy.sparse import vstack

    if any(part is None for part in parts):
        raise InputError("svmlight files cannot be read together with other files.")
    width = max(part.shape[1] for part in parts)
    for part in parts:
        part.resize(part.shape[0], width)
    return vstack(parts, format="csr")
