"""Writing results: whole or not at all, and with text that stays text in a spreadsheet."""

import gzip
import io
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from ogive.errors import InputError

PathLike = str | os.PathLike[str]

_ROWS_A_WRITE = 100_000
_FORMULA = r"^(\s*[=+\-@].|[\t\r])"
_SIGNED_NUMBER = r"^\s*[-+][$€£¥]?[\d.,\s]*([eE][-+]?\d+)?%?\s*$"


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or is also an input."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {str(target.parent)!r}.")
    if target.is_file() and any(os.path.exists(each) and target.samefile(each) for each in inputs):
        raise InputError(f"{path} is also an input, and would be lost. Choose another name.")


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete."""
    check_output(path)
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():  # A device or a pipe cannot be replaced.
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    draft = target.with_name(f".ogive-{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)


def write_table(frames: pl.DataFrame | Iterable[pl.DataFrame], path: PathLike) -> None:
    """Write Parquet, JSON, TSV or CSV (the last two gzipped too), by the name's end.

    `frames` is one frame, or the parts of one, which are written as they come.
    """
    name, parts = os.fspath(path).lower(), [frames] if isinstance(frames, pl.DataFrame) else frames
    if name.endswith((".xlsx", ".xls")):
        raise InputError(f"Cannot write {path}: write a .csv file, which Excel opens.")
    separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    with replacing(path) as file:
        if name.endswith(".parquet"):
            _write_parquet(iter(parts), file)
        elif name.endswith(".json"):
            file.writelines(json_parts(parts))
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 3, file) as packed:
                packed.writelines(csv_parts(parts, separator))
        else:
            file.writelines(csv_parts(parts, separator))


def _write_parquet(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    first, second = next(frames), next(frames, None)
    if second is None:
        first.write_parquet(file)
        return
    failures: list[Exception] = []

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            for frame in chain([first, second], frames):
                if frame.schema != first.schema:
                    raise InputError("The kept columns differ in type between the files.")
                yield frame
        except Exception as error:  # polars would wrap it in an error of its own.
            failures.append(error)

    register_io_source(source, schema=first.schema).sink_parquet(file)
    if failures:
        raise failures[0]


def json_parts(frames: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """Yield the rows of some frames as one JSON array."""
    before = b"["
    for frame in filter(len, frames):
        yield before + frame.write_json()[1:-1].encode()
        before = b","
    yield b"[]\n" if before == b"[" else b"]\n"


def csv_parts(frames: Iterable[pl.DataFrame], separator: str = ",") -> Iterator[bytes]:
    """Yield the rows of some frames as CSV, under one header."""
    for at, frame in enumerate(frames):
        yield from csv_chunks(frame, separator, header=not at)


def csv_chunks(frame: pl.DataFrame, separator: str = ",", header: bool = True) -> Iterator[bytes]:
    """Yield a frame as CSV, with an apostrophe before text that a spreadsheet would run."""
    names = _disarm(pl.Series(frame.columns)).to_list()
    columns = [_disarm(cells.alias("")) for cells in frame.get_columns()]
    safe = pl.DataFrame(dict(zip(names, columns, strict=True)))
    for start in range(0, max(safe.height, 1), _ROWS_A_WRITE):
        text = io.BytesIO()
        part = safe.slice(start, _ROWS_A_WRITE)
        part.write_csv(text, separator=separator, include_header=header and not start)
        yield text.getvalue()


def _disarm(cells: pl.Series) -> pl.Series:
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    cells = cells.cast(pl.String)
    if not (risky := cells.str.contains(_FORMULA)).any():
        return cells
    risky &= ~cells.str.contains(_SIGNED_NUMBER)
    return ("'" + cells).zip_with(risky.fill_null(False), cells)
