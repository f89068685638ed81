"""Rows in a device's memory, swept in blocks of a size that suits it."""

from __future__ import annotations

from collections.abc import Callable

from ogive.design import Array
from ogive.design.device import DeviceDesign
from ogive.sources.memory import MemoryBlocks, MemorySource, block_slices
from ogive.sources.protocol import Batch

# Each block costs a GPU a few launches and waits, so it must be long. A block's copy in double
# precision, 256 MB, must still fit beside X.
DEVICE_ENTRIES = 1 << 25


def device_slices(
    design: DeviceDesign, outputs: int, rows: int, threads: int | None
) -> MemoryBlocks[slice]:
    """Cut so many rows into blocks: for the cache on a CPU, and otherwise long, on one thread."""
    if design.on_host:
        return block_slices(design, outputs, rows, threads)
    length = max(DEVICE_ENTRIES // (design.shape[1] + outputs), 1)
    return MemoryBlocks([slice(at, min(at + length, rows)) for at in range(0, rows, length)], 1)


class DeviceSource(MemorySource):
    """A batch whose design is a `DeviceDesign`."""

    def blocks(self, outputs: int, prepare: Callable[[Batch], Batch]) -> MemoryBlocks[Batch]:
        design = self.pilot.design
        assert isinstance(design, DeviceDesign)
        slices = device_slices(design, outputs, self.shape[0], self.threads)
        return slices.map(lambda part: prepare(self.take(part)))

    def select(self, columns: Array) -> DeviceSource:
        return self._like(super().select(columns))

    def sample(self, rows: int, strata: Callable[[Array], Array] | None) -> DeviceSource:
        return self._like(super().sample(rows, strata))

    def _like(self, other: MemorySource) -> DeviceSource:
        return DeviceSource(other.pilot, other.threads, other.rows, other.boost)
