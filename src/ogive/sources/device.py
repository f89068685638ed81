"""Rows in a device's memory, swept in blocks of a size that suits it."""

from __future__ import annotations

from ogive.design import Design
from ogive.sources.memory import MemoryBlocks, MemorySource

# Blocks are long, since each costs a few kernel launches and synchronisations. The limit is that a
# block's float64 copy, 256 MB, must fit beside X.
DEVICE_ENTRIES = 1 << 25


def device_slices(design: Design, outputs: int, rows: int, *_: object) -> MemoryBlocks[slice]:
    """Cut so many rows into long blocks, for one thread."""
    length = max(DEVICE_ENTRIES // (design.shape[1] + outputs), 1)
    return MemoryBlocks([slice(at, min(at + length, rows)) for at in range(0, rows, length)], 1)


class DeviceSource(MemorySource):
    """A batch whose design is a `DeviceDesign`."""

    on_host = False

    def _slices(self, outputs: int) -> MemoryBlocks[slice]:
        return device_slices(self.held.design, outputs, self.shape[0])
