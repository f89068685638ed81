"""What the engine asks of the data as a whole. Only totals leave a pass over it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from ogive.design import Array, Design

Item = TypeVar("Item")
Item_co = TypeVar("Item_co", covariant=True)
Kept = TypeVar("Kept")
Total = TypeVar("Total")
# From targets to a group for each row, or to None if there are no groups.
Strata: TypeAlias = Callable[[Array], Array | None]
# From a design and the numbers of some rows to a design of those rows.
Copy: TypeAlias = Callable[[Design, Array], Design]


class Batch(NamedTuple):
    """Some rows. Target, weight and offset have the rows on their last axis."""

    design: Design
    target: Array
    weight: Array | None = None
    offset: Array | None = None

    def take(self, rows: Any, copy: Copy | None = None) -> Batch:
        """Return some of these rows."""
        design, target, weight, offset = self
        return Batch(
            design.take(rows) if copy is None else copy(design, rows),
            target[..., rows],
            None if weight is None else weight[rows],
            None if offset is None else offset[..., rows],
        )

    def reweighted(self, factor: Array) -> Batch:
        """Return these rows with their weights multiplied by `factor`."""
        return self._replace(weight=factor if self.weight is None else factor * self.weight)

    def scores(self, coef: Array) -> Array:
        """Return the linear predictor, offset included."""
        scores = self.design.apply(coef)
        if self.offset is not None:
            scores += self.offset
        return scores


class Blocks(Protocol[Item_co]):
    """One item for each block of rows, wherever those are kept."""

    def sweep(self, visit: Callable[[Item_co], Total]) -> Total:
        """Visit each block, and `add` the results in a fixed order."""

    def map(self, change: Callable[[Item_co], Kept]) -> Blocks[Kept]:
        """Return the changed blocks, which may be stored or worked out at each sweep."""

    def scan(self, visit: Callable[[Item_co], tuple[Total, Kept]]) -> tuple[Total, Blocks[Kept]]:
        """Sweep and map in one pass. `visit` returns a term of the total, and the new block."""

    def grouped(self, count: int) -> Blocks[Any]:
        """Return lists of at most `count` blocks that are at hand together."""


class Source(Protocol):
    """All the rows of a problem."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""

    @property
    def held(self) -> Batch:
        """The rows in this process's memory: all of them if `in_memory`, and else a sample.

        What is read from a sample may change how long a fit takes, and never its answer.
        """

    @property
    def in_memory(self) -> bool:
        """Whether all the rows are held."""

    @property
    def on_host(self) -> bool:
        """Whether the rows that are held are in the processor's own memory."""

    @property
    def threads(self) -> int | None:
        """The most threads to use, or None for as many as BLAS may."""

    def blocks(self, outputs: int, prepare: Callable[[Batch], Batch]) -> Blocks[Batch]:
        """Cut the rows into blocks that suit so many outputs, and prepare each."""

    def map(self, change: Callable[[Batch], Batch]) -> Source:
        """Return the same rows with other columns, targets, weights or offsets."""

    def sample(self, rows: int, strata: Strata | None, copy: Copy | None = None) -> Source:
        """Return a `MemorySource` of at most about so many rows, weighted to stand for all.

        Rare `strata` of the target are oversampled where possible. The design is made by `copy`, if
        that is given.
        """


def add(total: Any, part: Any) -> Any:
    """Add numbers or arrays, join lists, and do either to each member of a tuple."""
    if isinstance(total, tuple):
        return tuple(map(add, total, part))
    return part if total is None else total + part
