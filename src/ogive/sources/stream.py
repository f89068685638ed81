"""Parts that pass through memory a few at a time, and the temporary file that keeps them."""

from __future__ import annotations

import mmap
import pickle
import tempfile
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ogive.errors import InputError
from ogive.sources.parts import Parts
from ogive.sources.protocol import Item, Kept, Total, add
from ogive.sources.threads import serial_blas

# Arrays in the spill begin at a multiple of this, a cache line.
ALIGNMENT = 64


class Meter:
    """Counts the passes over some data, and tells how far the present one has come."""

    def __init__(self, report: Callable[[str], None] | None = None) -> None:
        self.report, self.passes, self._began = report, 0, 0.0

    def begin(self) -> None:
        """Start a pass."""
        self.passes, self._began = self.passes + 1, time.monotonic()
        self.reach(0.0)

    def reach(self, share: float) -> None:
        """Tell the share of the pass that is done, or zero if that is not known."""
        if self.report is None:
            return
        words = f"Pass {self.passes} over the data"
        if share:
            left = round((time.monotonic() - self._began) * (1 - share) / share)
            words += f": {share:.0%}, {left // 60}:{left % 60:02} left"
        self.report(words)


class Stream(Parts[Item]):
    """Parts that are made on threads, in order, and dropped as soon as they have been visited.

    Parameters
    ----------
    makers : callable
        Starts a pass. For each part it yields the function that makes it, and the fraction of the
        pass that is complete after it.
    """

    def __init__(
        self,
        makers: Callable[[], Iterable[tuple[Callable[[], Item], float]]],
        threads: int,
        meter: Meter,
    ) -> None:
        self.makers, self.threads, self.meter = makers, threads, meter

    def __iter__(self) -> Iterator[Item]:
        self.meter.begin()
        pool = ThreadPoolExecutor(self.threads, "ogive-stream")
        ahead: deque[tuple[Future[Item], float]] = deque()

        def finish() -> Item:
            future, share = ahead.popleft()
            item = future.result()
            self.meter.reach(share)
            return item

        try:
            for make, share in self.makers():
                ahead.append((pool.submit(run_part, make), share))
                if len(ahead) > self.threads:
                    yield finish()
            while ahead:
                yield finish()
        finally:
            pool.shutdown(cancel_futures=True)

    def sweep(self, visit: Callable[[Item], Total]) -> Total:
        return reduce(add_parts, self.map(visit))

    def map(self, change: Callable[[Item], Kept]) -> Stream[Kept]:
        return self.split(1, lambda item, _: change(item))

    def scan(self, visit: Callable[[Item], tuple[Total, Kept]]) -> tuple[Total, Stream[Kept]]:
        spill = Spill()
        total, places = self.sweep(spill.keeping(visit))
        return total, spill.stream(places, self.threads, self.meter)

    def split(self, count: int, take: Callable[[Item, int], Kept]) -> Stream[Kept]:
        def piece(make: Callable[[], Item], at: int) -> Kept:
            return take(make(), at)

        def makers() -> Iterator[tuple[Callable[[], Kept], float]]:
            for make, share in self.makers():
                yield from ((partial(piece, make, at), share) for at in range(count))

        return Stream(makers, self.threads, self.meter)


def run_part(make: Callable[..., Item], *pieces: Any) -> Item:
    """Call `make` as a worker should: with one BLAS thread, and no floating-point warnings."""
    with serial_blas, np.errstate(all="ignore"):
        return make(*pieces)


def add_parts(total: Any, part: Any) -> Any:
    """`add` what two parts gave, where an empty part gives None and a named tuple stays one."""
    if not isinstance(total, tuple) or part is None:
        return total if part is None else add(total, part)
    return getattr(type(total), "_make", tuple)(map(add_parts, total, part))


class Place(NamedTuple):
    """Where something lies in a spill: its start, and the spans of its pickle and its arrays."""

    start: int
    spans: list[slice]


class Spill:
    """A temporary file with no name, which the system removes however the process ends.

    Arrays are mapped from it, not copied, and count as memory only while they are in use.
    """

    def __init__(self) -> None:
        self._lock, self._end = threading.Lock(), 0
        self._file = tempfile.TemporaryFile(buffering=0, prefix="ogive-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def keeping(
        self, visit: Callable[[Item], tuple[Total, Any]]
    ) -> Callable[[Item], tuple[Total, list[Place]]]:
        """Wrap a scan's `visit`, so that it stores what it keeps here and returns the place."""

        def stored(item: Item) -> tuple[Total, list[Place]]:
            total, kept = visit(item)
            return total, [self.put(kept)]

        return stored

    def stream(self, places: list[Place], threads: int, meter: Meter) -> Stream[Any]:
        """Return what was stored at some places, as parts."""
        makers = [(partial(self.get, at), (n + 1) / len(places)) for n, at in enumerate(places)]
        return Stream(lambda: makers, threads, meter)

    def put(self, value: object) -> Place:
        """Store a value."""
        arrays: list[pickle.PickleBuffer] = []
        pieces = [memoryview(pickle.dumps(value, 5, buffer_callback=arrays.append))]
        pieces += [array.raw() for array in arrays]
        spans, size = [], 0
        for piece in pieces:
            size += -size % ALIGNMENT
            spans.append(slice(size, size := size + len(piece)))
        with self._lock:
            start = self._end
            self._end += size + -size % mmap.ALLOCATIONGRANULARITY
            for piece, span in zip(pieces, spans, strict=True):
                self._write(piece, start + span.start)
        return Place(start, spans)

    def get(self, place: Place) -> Any:
        """Return a stored value."""
        start, spans = place
        size = max(span.stop for span in spans if span.stop > span.start)
        view = memoryview(
            mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_COPY, offset=start)
        )
        return pickle.loads(view[spans[0]], buffers=[view[span] for span in spans[1:]])

    def _write(self, piece: memoryview, position: int) -> None:
        try:
            self._file.seek(position)
            while len(piece):
                piece = piece[self._file.write(piece) :]
        except OSError as error:
            raise InputError(
                f"Cannot keep a temporary copy of the data in {tempfile.gettempdir()}, after "
                f"{position / 1e6:,.0f} MB: {error.strerror or error}. Free some space there, or "
                "set TMPDIR to a folder on a larger disk."
            ) from None
