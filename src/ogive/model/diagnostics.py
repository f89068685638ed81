"""What a model could not fully use in the rows that it scored, told once for all chunks."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ogive.errors import OgiveWarning, listing, tell
from ogive.tables.table import Floats, count, loss_notes

_MOST_NOTES = 100  # Each chunk may word its own.
# A column may have another unit if this share of its values, and so many, have an unusual size.
_UNUSUAL, _FEWEST_UNUSUAL, _SIZES_LOOKED_AT = 0.25, 5, 1_000


@dataclass(frozen=True)
class Diagnostics:
    """Counts and names, which add up with +.

    Attributes
    ----------
    unseen, levels : dict
        By column, the rows with a level that training did not have, and those levels.
    filled : dict
        By column, the rows that lack a number which training always had.
    incomplete, lacking
        The rows with no score, and the columns that they lack.
    lost : dict
        By column, the rows that could not be measured for want of it.
    sizes : dict
        By column and "all", "larger" or "smaller", some of its values other than zero, and those
        among them that are beyond the usual sizes. By "rows" and "beyond", likewise for a curve.
    """

    unseen: Counter[str] = field(default_factory=Counter)
    levels: dict[str, list[str]] = field(default_factory=dict)
    filled: Counter[str] = field(default_factory=Counter)
    incomplete: int = 0
    lacking: list[str] = field(default_factory=list)
    lost: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    sizes: Counter[tuple[str, str]] = field(default_factory=Counter)

    def __add__(self, other: Diagnostics) -> Diagnostics:
        more = {name: _union(self.levels.get(name, []), new) for name, new in other.levels.items()}
        return Diagnostics(
            self.unseen + other.unseen,
            self.levels | more,
            self.filled + other.filled,
            self.incomplete + other.incomplete,
            _union(self.lacking, other.lacking),
            self.lost + other.lost,
            _union(self.notes, other.notes)[:_MOST_NOTES],
            self.sizes + other.sizes,
        )

    def count_unusual(self, name: str, values: Floats, usual: tuple[float, float]) -> None:
        """Count some of a column's values by their size."""
        if len(values) >= _FEWEST_UNUSUAL:
            step = len(values) // _SIZES_LOOKED_AT + 1
            sizes = np.abs(values[::step])
            counted = sizes > 0, sizes > usual[1], (sizes > 0) & (sizes < usual[0])
            for kind, rows in zip(("all", "larger", "smaller"), counted, strict=True):
                self.sizes[name, kind] += step * int(np.count_nonzero(rows))

    def count_beyond(self, name: str, values: Floats, ends: tuple[float, float]) -> None:
        """Count the rows for which a curve is held at one of its ends."""
        self.sizes[name, "rows"] += len(values)
        self.sizes[name, "beyond"] += int(np.count_nonzero((values < ends[0]) | (values > ends[1])))

    def _mostly(self, kind: str, among: str) -> list[str]:
        """Return the columns with many values of a kind."""
        return [
            name
            for (name, own), rows in self.sizes.items()
            if own == kind and rows >= max(_UNUSUAL * self.sizes[name, among], _FEWEST_UNUSUAL)
        ]

    def changes(self) -> list[str]:
        """Say what was done to the rows."""
        return [*self.notes, *loss_notes(self.lost)]

    def cautions(self) -> Iterator[str]:
        """Say what makes some scores less than they seem."""
        for name, rows in self.unseen.items():
            yield (
                f"Column {name!r} has a value that the model never saw in {count(rows, 'row')} "
                f"({listing(self.levels[name], most=5)}). Such a value gets the average effect."
            )
        for name, rows in self.filled.items():
            yield (
                f"Column {name!r} is missing in {count(rows, 'row')}, and never was in training. "
                "It gets the median there."
            )
        rescaled = {way: self._mostly(way, "all") for way in ("larger", "smaller")}
        for way, names in rescaled.items():
            if names:
                yield (
                    f"Many values of {listing(names)} are far {way} than those in training. "
                    "Has the unit changed?"
                )
        named = {name for names in rescaled.values() for name in names}
        if names := [name for name in self._mostly("beyond", "rows") if name not in named]:
            yield (
                f"Many values of {listing(names)} are beyond those in training, so they get the "
                "effect of the nearest. A model with linear=True would extend its lines."
            )
        if self.incomplete:
            rows_named = f"{count(self.incomplete, 'row')} with a missing value"
            yield f"No prediction for {rows_named} in {listing(self.lacking)}."

    def tell(self) -> None:
        """Warn of both."""
        tell(self.changes(), stacklevel=5)
        for caution in self.cautions():
            warnings.warn(caution, OgiveWarning, stacklevel=5)


def _union(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys(first + second))
