"""Rows in this process's memory, swept by threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from math import ceil
from typing import Any, TypeVar

import numpy as np

from ogive.design import Array, Design
from ogive.sources.protocol import Batch, Blocks, Kept, Total, add
from ogive.sources.sampling import stratified_sample
from ogive.sources.threads import in_parallel, thread_count

Item = TypeVar("Item")

# A block of this many entries is still in cache when the gradient reads it a second time, and
# is large enough that threads seldom wait for the GIL.
BLOCK_ENTRIES = 1 << 20
# Sparse products wait on scattered coefficients, not on the rows, so their blocks are longer.
SPARSE_BLOCKS = 4
# The arithmetic on one score costs about as much as reading this many entries.
SCORE_ENTRIES = 12
# Every block returns a gradient, which must stay small beside the block itself.
ENTRIES_PER_COLUMN = 32
# Fewer rows than this would leave matrix products short of their speed, however many outputs.
FEWEST_ROWS = 256

# Until it has seen a large array freed, glibc hands every block's scratch space back to the
# system, and faulting it in again doubles the time of a mid-sized fit. This array is never touched.
np.empty(30 << 20, np.uint8)


class MemoryBlocks(Blocks[Item]):
    """A list of blocks, shared out among threads."""

    def __init__(self, items: list[Item], threads: int) -> None:
        self.items = items
        self.threads = threads

    def sweep(self, visit: Callable[[Item], Total]) -> Total:
        if len(self.items) == 1:
            return visit(self.items[0])
        return self.scan(lambda item: (visit(item), None))[0]

    def map(self, change: Callable[[Item], Kept]) -> MemoryBlocks[Kept]:
        return self.scan(lambda item: (None, change(item)))[1]

    def scan(self, visit: Callable[[Item], tuple[Total, Kept]]) -> tuple[Total, MemoryBlocks[Kept]]:
        if len(self.items) == 1:
            total, only = visit(self.items[0])
            return total, MemoryBlocks([only], self.threads)
        kept: dict[int, Kept] = {}

        def work(indices: Iterator[int]) -> Any:
            total = None
            for index in indices:
                part, kept[index] = visit(self.items[index])
                total = add(total, part)
            return total

        indices = range(len(self.items))
        total = reduce(add, in_parallel(work, indices, self.threads))
        return total, MemoryBlocks([kept[index] for index in indices], self.threads)

    def grouped(self, count: int) -> MemoryBlocks[Any]:
        runs = min(_round_up(len(self.items) / count, self.threads), len(self.items))
        return MemoryBlocks([self.items[first::runs] for first in range(runs)], self.threads)


class MemorySource:
    """A batch in memory, or the chosen `rows` of it, each standing for `boost` rows."""

    def __init__(
        self,
        batch: Batch,
        threads: int | None = None,
        rows: Array | None = None,
        boost: Array | None = None,
    ) -> None:
        self.pilot = batch
        self.threads = threads
        self.rows = rows
        self.boost = boost
        self.shape = batch.design.shape if rows is None else (len(rows), batch.design.shape[1])

    def blocks(self, outputs: int, prepare: Callable[[Batch], Batch]) -> MemoryBlocks[Batch]:
        slices = block_slices(self.pilot.design, outputs, self.shape[0], self.threads)
        return slices.map(lambda part: prepare(self.take(part)))

    def take(self, part: slice) -> Batch:
        """Return a run of this source's rows."""
        if self.rows is None and part == slice(0, self.shape[0]):
            return self.pilot
        batch = self.pilot.take(part if self.rows is None else self.rows[part])
        return batch if self.boost is None else batch.reweighted(self.boost[part])

    def select(self, columns: Array) -> MemorySource:
        batch = self.pilot._replace(design=self.pilot.design.select(columns))
        return MemorySource(batch, self.threads, self.rows, self.boost)

    def sample(self, rows: int, strata: Callable[[Array], Array] | None) -> MemorySource:
        target = self.pilot.target if self.rows is None else self.pilot.target[..., self.rows]
        chosen, boost = stratified_sample(self.shape[0], rows, strata(target) if strata else None)
        if self.boost is not None:
            boost *= self.boost[chosen]
        chosen = chosen if self.rows is None else self.rows[chosen]
        return MemorySource(self.pilot, self.threads, chosen, boost)


def block_slices(
    design: Design, outputs: int, rows: int, threads: int | None
) -> MemoryBlocks[slice]:
    """Cut so many rows of a design into runs of equal length, as many for each thread."""
    row_entries = design.size / max(design.shape[0], 1) + SCORE_ENTRIES * outputs
    block_entries = max(BLOCK_ENTRIES, ENTRIES_PER_COLUMN * design.shape[1])
    count = min(
        rows * row_entries / block_entries,
        rows / FEWEST_ROWS * row_entries / SCORE_ENTRIES / outputs,
    )
    if count <= 1:
        return MemoryBlocks([slice(0, rows)], 1)
    threads = thread_count(threads)
    count = count if design.dense else min(count, max(count / SPARSE_BLOCKS, threads))
    length = ceil(rows / _round_up(count, min(threads, ceil(count))))
    return MemoryBlocks([slice(i, min(i + length, rows)) for i in range(0, rows, length)], threads)


def _round_up(number: float, multiple: int) -> int:
    return ceil(number / multiple) * multiple
