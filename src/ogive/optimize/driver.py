"""The one loop that runs every solver: it stops, keeps the history and reports progress."""

from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from ogive.optimize.point import Diverged, Stalled


class Measured(Protocol):
    """All that the driver needs of an iterate."""

    @property
    def value(self) -> float:
        """The cost."""

    @property
    def gap(self) -> Any:
        """A cautious estimate of (value − minimum) / value."""


Iterate = TypeVar("Iterate", bound=Measured)


class Status(Enum):
    """Why a solver stopped, and how to say so."""

    CONVERGED = "The optimum was reached."
    EXHAUSTED = "The iteration limit was reached before the optimum. Raise max_iter."
    STALLED = "No step could lower the cost, although the optimum was not confirmed."
    DIVERGED = (
        "Gradient descent diverged: the cost rose instead of falling. "
        "Lower the learning rate, or scale the features."
    )
    STOPPED = "The callback stopped the search before the optimum."


class Outcome(NamedTuple, Generic[Iterate]):
    """The last point, the reason for stopping there, and the cost at each point from the first."""

    point: Iterate
    status: Status
    history: list[float]


def drive(
    solver: Callable[[Iterate], Iterator[Any]],
    start: Iterate,
    tol: float | None,
    max_iter: int,
    watch: Callable[[int, Iterate], object] | None = None,
) -> Outcome[Iterate]:
    """Run a solver until its gap is within `tol`, or for all `max_iter` steps if that is None.

    `watch` sees each iterate after the start, and may raise StopIteration to end there.
    """
    point, status = start, Status.EXHAUSTED
    history: list[float] = []
    try:
        for point in solver(start):
            if watch is not None and history:
                watch(len(history), point)
            history.append(point.value)
            if tol is not None and point.gap <= tol:
                return Outcome(point, Status.CONVERGED, history)
            if len(history) > max_iter:
                break
    except Stalled:
        status = Status.STALLED
    except Diverged:
        status = Status.DIVERGED
    except StopIteration:
        status, history = Status.STOPPED, [*history, point.value]
    # With a bounded gradient, too large a fixed step oscillates without ever overflowing.
    if status is Status.EXHAUSTED and max(history[-2:]) > history[0] + 1e-9 * abs(history[0]):
        status = Status.DIVERGED
    return Outcome(point, status, history)
