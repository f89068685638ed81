"""Scoring one dict without building a table, which would cost many times the arithmetic."""

import math
import sys
from collections import Counter
from collections.abc import Mapping
from datetime import date
from operator import sub
from typing import Any

import numpy as np

from ogive.model.diagnostics import Diagnostics
from ogive.model.scoring import Scorer
from ogive.tables.cells import date_readings
from ogive.tables.columns import UNSEEN, Category, Column, Date, Text
from ogive.tables.encoded import NO_CELL
from ogive.tables.table import Floats

_NUMBERS = (float, int, np.floating, np.integer)


class RowScorer:
    """A fast path for a dict of simple values. Any other row is left to `Scorer`."""

    def __init__(self, scorer: Scorer) -> None:
        encoder = self.encoder = scorer.encoder
        self.expressions = [feature.expression for feature in encoder.features]
        self.exact = {
            each.name: each.exact for each in encoder.columns if isinstance(each, Category)
        }
        # One matrix holds a row for each feature, the intercept, the offset and every code.
        blocks = [scorer.coef[:, : len(self.expressions)], scorer.intercept[:, None]]
        if encoder.offset:
            blocks.insert(1, np.ones_like(blocks[1]))
            self.expressions.append(encoder.offset)
        self.leading = list(range(len(self.expressions) + 1))
        # Interpolating at an axis's last node reads past it with a weight of zero, so pad the end.
        padding = np.zeros((len(scorer.coef), 1 + max((a.size for a in encoder.axes), default=0)))
        self.weights = np.hstack([*blocks, *scorer.effects, *scorer.surfaces, padding]).T.copy()
        self.factors = []
        start = len(self.leading)
        for factor in encoder.factors:
            cells = {cell: start + at for at, cell in enumerate(zip(*factor.levels, strict=True))}
            start += len(factor.levels[0]) + 2
            self.factors.append((factor.columns, cells, start))
        self.ones = [1.0] * (len(self.factors) + 1)
        self.placers = [axis.place_one for axis in encoder.axes]
        self.curves, self.pairs = [], []
        for axes, shape, _ in encoder.grids:
            if axes[1:]:
                self.pairs.append((*axes, start, shape[1]))
            else:
                self.curves.append((*axes, start))
            start += math.prod(shape)

    def score(self, row: Mapping[str, Any]) -> Floats | None:
        """Return a row's scores, of shape (outputs, 1), or None if it needs `Scorer`."""
        values, unseen, filled = {}, [], []
        for name, column in self.encoder.by_name.items():
            if name not in row or (value := self._read(column, row[name])) is None:
                return None
            if not self.encoder.fills and (value != value or (name in self.exact and value < 0)):
                return None
            if name in self.exact and value < 0:
                unseen.append(name)
            elif value != value and name in self.encoder.never_missing:
                filled.append(name)
            values[name] = value
        if not values:
            return None
        with np.errstate(all="ignore"):
            numbers = [expression.evaluate(values) for expression in self.expressions]
            positions = [place(values) for place in self.placers]
        if not all(map(math.isfinite, numbers)):
            return None
        rows = self.leading.copy()
        for names, cells, end in self.factors:
            cell = tuple([values[name] for name in names])
            rows.append(cells.get(cell) or end + (UNSEEN if min(cell) < 0 else NO_CELL))
        if unseen or filled:
            levels = {name: ["" if row[name] is None else str(row[name])] for name in unseen}
            Diagnostics(Counter(unseen), levels, Counter(filled)).tell()
        numbers += self.ones
        if positions:
            self._add_corners(positions, rows, numbers)
        return np.dot(numbers, self.weights.take(rows, axis=0))[:, None]

    def _add_corners(self, positions: list[float], rows: list[int], shares: list[float]) -> None:
        """Add the nodes around the row on each grid, as `Grid.corners` finds them for many."""
        nodes = list(map(int, positions))
        parts = list(map(sub, positions, nodes))
        for axis, start in self.curves:
            at, part = start + nodes[axis], parts[axis]
            rows += at, at + 1
            shares += 1 - part, part
        for first, second, start, stride in self.pairs:
            at = start + nodes[first] * stride + nodes[second]
            down, across = parts[first], parts[second]
            rows += at, at + 1, at + stride, at + stride + 1
            both = down * across
            shares += 1 - down - across + both, across - both, down - both, both

    def _read(self, column: Column, cell: object) -> float | None:
        if isinstance(column, Category):
            if isinstance(cell, str):
                if (code := column.exact.get(cell)) is not None:
                    return code
                # Another spelling of a level is left to `Scorer`, which adds a note about it.
                code = column.code(cell)
                return code if code < 0 else None
            if cell is None or isinstance(cell, int):
                return column.code("" if cell is None else str(cell))
        elif isinstance(column, Text):
            return None
        elif cell is None:
            return math.nan
        elif isinstance(column, Date):
            found = date_readings(str(cell), column.century) if isinstance(cell, str | date) else {}
            if column.order or len(set(found.values())) != 1:
                return found.get(column.order or "")
            return next(iter(found.values()))
        elif isinstance(cell, _NUMBERS) and not (column.values or column.unit == "%"):
            number: Any = cell
            if column.blanks and number in column.blanks:
                return math.nan
            return None if abs(number) > sys.float_info.max else float(number)
        return None
