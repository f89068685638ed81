"""The axes of curves and pairs. Each gives every row a position among its nodes."""

from bisect import bisect_right
from functools import cached_property
from itertools import pairwise
from math import isfinite
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from ogive.tables.expressions import Expression, Values, columns_in
from ogive.tables.table import Floats

Cycle = Literal["hour", "weekday", "month"]


class Scale(Struct, frozen=True, dict=True, tag="scale", omit_defaults=True):
    """An axis for a number, with a node at each knot, then for each code, then for a gap.

    A value between two knots lies between their nodes, and one beyond an end is at that end.

    Attributes
    ----------
    codes : tuple of float
        Values that stand for no quantity, such as 999 for "refused".
    fill : float or None
        What a missing value is taken to be. If None, it has the last node to itself.
    cycle : {"hour", "weekday", "month"} or None
        The part of a date that the number is. The axis then wraps from its last knot to its first.
    steps : bool
        Whether a value is rounded down to a knot, as in a scorecard's bins.
    """

    name: str
    argument: Expression
    knots: tuple[float, ...]
    codes: tuple[float, ...] = ()
    fill: float | None = None
    cycle: Cycle | None = None
    steps: bool = False

    def __post_init__(self) -> None:
        if not self.knots or any(not low < high for low, high in pairwise(self.knots)):
            raise ValueError("the knots do not increase")

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.knots) + len(self.codes) + (self.fill is None)

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return columns_in(self.argument)

    def place(self, values: Values) -> Floats:
        """Return each row's position."""
        with np.errstate(all="ignore"):
            numbers = self.argument.evaluate(values)
        if self.steps:
            positions = np.searchsorted(self.knots[1:], numbers, "right").astype(float)
        else:
            positions = np.interp(numbers, self.knots, np.arange(len(self.knots)))
        for node, code in enumerate(self.codes, len(self.knots)):
            positions[numbers == code] = node
        if not (known := np.isfinite(numbers)).all():
            positions[~known] = self.gap
        return positions

    def place_one(self, values: Values) -> float:
        """Return the position of one row, without the cost of an array."""
        return self._position(self.argument.evaluate(values))

    @cached_property
    def gap(self) -> float:
        """The position of a missing value."""
        return self.size - 1 if self.fill is None else self._position(self.fill)

    def _position(self, number: float) -> float:
        knots = self.knots
        if not isfinite(number):
            return self.gap
        if number in self.codes:
            return len(knots) + self.codes.index(number)
        if not 0 <= (at := bisect_right(knots, number) - 1) < len(knots) - 1 or self.steps:
            return max(at, 0)
        return at + (number - knots[at]) / (knots[at + 1] - knots[at])


class Levels(Struct, frozen=True, dict=True, tag="levels", omit_defaults=True):
    """An axis for a category, with a node for each of some `levels`, and one for all others.

    Where several levels share a node, as in a scorecard's bins, `nodes` lists each level's.
    """

    name: str
    levels: tuple[int, ...]
    nodes: tuple[int, ...] = ()

    @cached_property
    def node_of(self) -> dict[int, int]:
        """The node of each of the `levels`."""
        return dict(zip(self.levels, self.nodes or range(len(self.levels)), strict=True))

    @cached_property
    def size(self) -> int:
        """The number of nodes."""
        return max(self.node_of.values(), default=-1) + 2

    @property
    def columns(self) -> list[str]:
        """The column that it reads."""
        return [self.name]

    def place(self, values: Values) -> Any:
        """Return each row's node."""
        # Shifted by one, with a spare entry at each end, to which all other codes are clipped.
        nodes = np.full(max(self.levels, default=0) + 3, self.size - 1.0)
        nodes[np.add(self.levels, 1)] = list(self.node_of.values())
        return nodes.take(values[self.name] + 1, mode="clip")

    def place_one(self, values: Values) -> float:
        """Return the node of one row."""
        return self.node_of.get(values[self.name], self.size - 1)


Axis = Scale | Levels
