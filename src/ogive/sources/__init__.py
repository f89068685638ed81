"""Where the rows live, and how a pass over them is run."""

from ogive.sources.memory import MemoryBlocks, MemorySource, block_slices
from ogive.sources.protocol import Batch, Blocks, Source, add
from ogive.sources.sampling import thin
from ogive.sources.threads import in_parallel, serial_blas, thread_count

__all__ = [
    "Batch",
    "Blocks",
    "MemoryBlocks",
    "MemorySource",
    "Source",
    "add",
    "block_slices",
    "in_parallel",
    "serial_blas",
    "thin",
    "thread_count",
]
