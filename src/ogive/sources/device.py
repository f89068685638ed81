"""Rows in a device's memory, swept in blocks of a size that suits it."""

from __future__ import annotations

from ogive.design import Design
from ogive.sources.memory import MemoryBlocks, MemorySource

# Each block costs a GPU a few launches and waits, so it must be long. A block's copy in double
# precision, 256 MB, must still fit beside X.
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
