"""Files and Dask frames as tables in parts, for data that is not to be read all at once."""

from __future__ import annotations

import gzip
import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, BinaryIO

import polars as pl

from ogive.errors import InputError
from ogive.sources.dask import Cluster, Partitions, is_dask
from ogive.sources.parts import Parts
from ogive.sources.stream import Meter, Stream
from ogive.tables import delimited
from ogive.tables.dialect import Dialect, ReadOptions
from ogive.tables.frames import from_memory
from ogive.tables.reading import assemble, blaming, expand, is_whole_format, read, with_options
from ogive.tables.records import Run, runs, transcoded
from ogive.tables.resources import Resources
from ogive.tables.table import Table
from ogive.tables.totals import without_final_total, without_totals

Maker = Callable[[], Table]

# Each file's rows are numbered from a multiple of this, so that none waits for another's count.
_ROWS_A_FILE = 1 << 40
# Reading and fitting in memory peaks at about this many times a file's text, or its cells as
# 8-byte numbers. Text is taken to be so many times the size of its gzip.
_MEMORY_FACTOR, _GZIP_FACTOR = 6, 4
_BYTES_UNCHECKED = 1 << 26  # Any machine has this much room, so none is asked.
_HEAD_BYTES = 1 << 17  # Enough to settle a dialect.
_WORKER_CHUNK_BYTES = 1 << 25  # Dask's own cost for a task is small beside this much work.
_GZIP, _PARQUET = b"\x1f\x8b", b"PAR1"


def read_parts(
    data: Any, options: ReadOptions, expected: Collection[str], resources: Resources
) -> Parts[Table] | None:
    """Return data in parts if it is Dask's, is for a cluster, or is too large; otherwise None."""
    meter = Meter(resources.progress)
    if is_dask(data):
        return _frame_parts(Cluster(resources.scheduler), data, options, meter)
    paths = [] if isinstance(data, Table) else expand(data)
    files = [_File(path, at * _ROWS_A_FILE, options, expected) for at, path in enumerate(paths)]
    if resources.scheduler is not None:
        if not paths or not all(map(os.path.isfile, paths)):
            raise InputError("With a scheduler, the data must be files or a Dask frame.")
        return _worker_parts(Cluster(resources.scheduler), files, meter)
    sizes = [file.size() for file in files]
    if not files or not _too_large(files, sizes, resources):
        return None

    def makers() -> Iterator[tuple[Maker, float]]:
        done, total = 0, max(sum(sizes), 1)
        for file, size in zip(files, sizes, strict=True):
            for make, share in file.chunks(resources.chunk_bytes):
                yield make, (done + share * size) / total
            done += size

    return Stream(makers, resources.readers, meter)


def _too_large(files: list[_File], sizes: list[int], resources: Resources) -> bool:
    if any(not os.path.isfile(file.path) for file in files):
        return resources.memory is not None  # A pipe's size is not known.
    needed = _MEMORY_FACTOR * sum(sizes)
    unchecked = resources.memory is None and needed <= _BYTES_UNCHECKED
    return not unchecked and needed > resources.budget and all(map(_File.divisible, files))


def _frame_parts(cluster: Cluster, frame: Any, options: ReadOptions, meter: Meter) -> Parts[Table]:
    if not hasattr(frame, "columns"):
        raise InputError("Give a Dask frame. Dask arrays go to ogive.LogisticRegression and such.")

    def make(at: int, partition: Any) -> Table:
        table, before = from_memory(partition), at * _ROWS_A_FILE
        files = ((f"partition {at}", before),)
        return with_options(replace(table, rows=table.rows + before + 1, files=files), options)

    return Partitions(cluster, list(enumerate(frame.to_delayed())), make, meter)


def _worker_parts(cluster: Cluster, files: list[_File], meter: Meter) -> Parts[Table]:
    """Have the workers find where each file's chunks lie, so that any of them can read one."""
    files = [replace(file, path=os.path.abspath(file.path)) for file in files]
    plans = cluster.compute([cluster.call(_File.plan, file, _WORKER_CHUNK_BYTES) for file in files])
    pieces = [[make] for plan in plans for make in plan]
    return Partitions(cluster, pieces, lambda make: make(), meter)


@dataclass(frozen=True)
class _File:
    """One file, and the number that its rows are counted from."""

    path: str
    before: int
    options: ReadOptions
    expected: Collection[str]

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    @contextmanager
    def opened(self) -> Iterator[tuple[BinaryIO, Any]]:
        """Yield the file, and its content: the same, unless it is gzipped."""
        with blaming(self.name), ExitStack() as stack:
            raw: Any = sys.stdin.buffer
            if self.path != "-":
                raw = stack.enter_context(open(self.path, "rb"))
            yield raw, gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw

    def size(self) -> int:
        """Return the bytes of its text or of its cells, as far as is known without reading it."""
        if not os.path.isfile(self.path):
            return 0
        with self.opened() as (raw, content):
            if content is raw and raw.read(4) == _PARQUET:
                rows, columns = self._parquet_shape()
                return 8 * rows * columns
            return os.path.getsize(self.path) * (1 if content is raw else _GZIP_FACTOR)

    def divisible(self) -> bool:
        """Say whether its format can be read in chunks."""
        with self.opened() as (_, content):
            return not is_whole_format(content.read(_HEAD_BYTES), self.options)

    def chunks(self, size: int) -> Iterator[tuple[Maker, float]]:
        """Yield what makes each chunk, and the share of the file that is read by then."""
        with self.opened() as (raw, content):
            head, on_disk = content.read(_HEAD_BYTES), os.path.isfile(self.path)
            if head.startswith(_PARQUET) and content is raw and on_disk:
                yield from self._parquet_chunks(size)
            elif head.startswith(_PARQUET) or is_whole_format(head, self.options):
                raise InputError(
                    "Only text tables and plain Parquet files can be read in chunks. "
                    "Leave out --memory and --scheduler."
                )
            else:
                dialect, _, found = self._runs(head, content, size)
                for run in found:
                    share = raw.tell() / max(os.path.getsize(self.path), 1) if on_disk else 0.0
                    yield partial(self._parse, dialect, run), share

    def plan(self, size: int) -> list[Maker]:
        """Return what makes each chunk anywhere, from the path alone."""
        with self.opened() as (raw, content):
            head = content.read(_HEAD_BYTES)
            if head.startswith(_PARQUET) or is_whole_format(head, self.options):
                return [make for make, _ in self.chunks(size)]
            if content is not raw or self.options.encoding:  # Only plain text can be entered.
                return [self._whole]
            dialect, start, found = self._runs(head, content, size)
            makers: list[Maker] = []
            for data, rows_before, last in found:
                makers.append(partial(self._reread, dialect, start, len(data), rows_before, last))
                start += len(data)
            return makers

    def _runs(self, head: bytes, content: BinaryIO, size: int) -> tuple[Dialect, int, Any]:
        """Return the dialect, where the rows begin, and the runs of them in UTF-8."""
        more: Callable[[int], bytes] = content.read
        if self.options.encoding is not None:
            more = transcoded(head, more, self.options.encoding)
            head = more(_HEAD_BYTES)
        while head.count(b"\n") + head.count(b"\r") < 40 and (further := more(len(head) + 1)):
            head += further
        text = delimited.as_utf8(head, None)
        dialect = delimited.sniff(text, self.options, self.expected)
        start = delimited.after_lines(text, dialect.lines) + len(head) - len(text)
        return dialect, start, runs(head[start:], more, size, dialect.separator)

    def _reread(self, dialect: Dialect, start: int, length: int, before: int, last: bool) -> Table:
        with self.opened() as (raw, _):
            raw.seek(start)
            data = raw.read(length)
        return self._parse(dialect, Run(data, before, last))

    def _parse(self, dialect: Dialect, run: Run) -> Table:
        with blaming(self.name):
            data = delimited.as_utf8(run.data, None)
            columns = delimited.parse(data, dialect, 0, dialect.layout.start + run.rows_before)
            table = assemble(columns, dialect.layout, run.rows_before)
        return self._placed(
            replace(table, separator=dialect.separator), not run.rows_before, run.last
        )

    def _whole(self) -> Table:
        return self._placed(read(self.path, self.options, self.expected), False, False)

    def _parquet_shape(self) -> tuple[int, int]:
        frame = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
        return frame.select(pl.len()).collect().item(), len(frame.collect_schema())

    def _parquet_chunks(self, size: int) -> Iterator[tuple[Maker, float]]:
        rows, columns = self._parquet_shape()
        # Typed cells take a fraction of the room that text does on its way to a design.
        length = max(2 * size // (8 * max(columns, 1)), 1)
        for first in range(0, max(rows, 1), length):
            share = min((first + length) / max(rows, 1), 1.0)
            yield partial(self._parquet, first, length, share == 1), share

    def _parquet(self, first: int, length: int, last: bool) -> Table:
        with blaming(self.name):
            frame = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
            table = from_memory(frame.slice(first, length).collect())
        return self._placed(replace(table, rows=table.rows + first + 1), not first, last)

    def _placed(self, table: Table, first: bool, last: bool) -> Table:
        """Number the rows of a chunk, which may be the first or the last of its file."""
        table = replace(table, rows=table.rows + self.before, files=((self.name, self.before),))
        if last:
            table = without_totals(table) if first else without_final_total(table)
        return with_options(table, self.options)
