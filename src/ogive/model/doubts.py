"""What a model could not fully use in the rows that it scored, told once for all chunks."""

from __future__ import annotations

import warnings
from collections import Counter
from dataclasses import dataclass, field

from ogive.errors import OgiveWarning, listing
from ogive.tables.table import count, loss_notes

_MOST_NOTES = 100  # Each chunk may word its own.


@dataclass(frozen=True)
class Doubts:
    """Counts and names, which add up with +.

    Attributes
    ----------
    unseen, levels : dict
        By column, the rows with a level that training did not have, and those levels.
    incomplete, lacking
        The rows with no score, and the columns that they lack.
    lost : dict
        By column, the rows that could not be measured for want of it.
    """

    unseen: Counter[str] = field(default_factory=Counter)
    levels: dict[str, list[str]] = field(default_factory=dict)
    incomplete: int = 0
    lacking: list[str] = field(default_factory=list)
    lost: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def __add__(self, other: Doubts) -> Doubts:
        more = {name: _union(self.levels.get(name, []), new) for name, new in other.levels.items()}
        return Doubts(
            self.unseen + other.unseen,
            self.levels | more,
            self.incomplete + other.incomplete,
            _union(self.lacking, other.lacking),
            self.lost + other.lost,
            _union(self.notes, other.notes)[:_MOST_NOTES],
        )

    def tell(self, notes: list[str] | None) -> None:
        """Warn of what affects the scores, and add the rest to `notes`."""
        for name, rows in self.unseen.items():
            warn_of_unseen(name, self.levels[name], rows)
        if self.incomplete:
            rows_named = f"{count(self.incomplete, 'row')} with a missing value"
            message = f"No prediction for {rows_named} in {listing(self.lacking)}."
            warnings.warn(message, OgiveWarning, stacklevel=5)
        if notes is not None:
            notes[:] = _union(notes, [*self.notes, *loss_notes(self.lost)])


def warn_of_unseen(name: str, levels: list[str], rows: int) -> None:
    """Count the rows whose level the model never saw."""
    warnings.warn(
        f"Column {name!r} has a value that the model never saw in {count(rows, 'row')} "
        f"({listing(levels, most=5)}). Such a value gets the average effect.",
        OgiveWarning,
        stacklevel=5,
    )


def _union(first: list[str], second: list[str]) -> list[str]:
    return list(dict.fromkeys(first + second))
