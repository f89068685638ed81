"""One pool of threads for the process, and the hold on BLAS that makes it pay."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


class _SerialBlas:
    """Hold BLAS to one thread, since its pools spin against ours and against each other.

    The limit belongs to the whole process, so the first fit to arrive sets it and the last to
    leave restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limits: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limits = _blas_limits()
                _limit_blas([1] * len(self._limits))
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders <= 0:
                self._holders = 0
                _limit_blas(self._limits)

    def allowed(self) -> int:
        """Return how many threads BLAS may use when no fit holds it."""
        with self._lock:
            limits = self._limits if self._holders else _blas_limits()
        return min(limits, default=os.cpu_count() or 1)

    def after_fork(self) -> None:
        """Forget the fits of other threads, which a child process does not have."""
        if self._holders:
            _limit_blas(self._limits)
        self._lock, self._holders = threading.Lock(), 0


serial_blas = _SerialBlas()


def thread_count(requested: int | None) -> int:
    """Return the threads to use: by default as many as BLAS may, which outer limits control.

    A negative request counts back from that number, as scikit-learn's `n_jobs` does.
    """
    if requested is not None and requested > 0:
        return requested
    return max(serial_blas.allowed() + 1 + (requested or -1), 1)


def in_parallel(
    work: Callable[[Iterator[Item]], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """Deal the items to the threads like cards, and return what `work` makes of each hand."""
    threads = min(threads, len(items))
    if threads <= 1:
        return [work(iter(items))]
    abandoned = False

    def hand(first: int) -> Iterator[Item]:
        return (item for item in items[first::threads] if not abandoned)

    others = [_pool().submit(copy_context().run, work, hand(i)) for i in range(1, threads)]
    try:
        results = [work(hand(0))]
        # A hand that no thread has picked up is played here, so a busy pool never blocks a fit.
        for first, other in enumerate(others, 1):
            results.append(work(hand(first)) if other.cancel() else other.result())
        return results
    finally:
        abandoned = True


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "ogive")


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _blas_limits() -> list[int]:
    return [library.get_num_threads() or 1 for library in _blas_libraries()]


def _limit_blas(limits: list[int]) -> None:
    for library, limit in zip(_blas_libraries(), limits, strict=False):
        library.set_num_threads(limit)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=serial_blas.after_fork)
