"""Totals of what the model predicts for the fitted rows, with some of their columns set by hand."""

from collections.abc import Collection, Mapping
from functools import partial
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ogive.design import Array, DenseDesign, Design
from ogive.errors import InputError, listing, suggestion
from ogive.glm.separation import NO_PART
from ogive.inference.analysis import Analysis
from ogive.inference.derivatives import derivative
from ogive.inference.estimable import in_empty_cell, off_the_span
from ogive.inference.study import Rows, Study, with_ones
from ogive.sources import Blocks
from ogive.tables import Encoder, Table
from ogive.tables.columns import Category, Date, as_factor, as_times
from ogive.tables.expressions import Values, leaves
from ogive.tables.frames import from_memory
from ogive.tables.table import Names

# A number's default grid has this many points, and any grid at most that many.
GRID_POINTS, MOST_POINTS = 21, 10_000

# Why the fitted rows may not determine a supposed one.
DOUBTS = ("separated", "empty cell", "aliased")

# For each of some columns, a number or a category's code.
Setting = Mapping[str, float]


class Average(NamedTuple):
    """Weighted totals over the rows, for each class.

    Attributes
    ----------
    gradient : ndarray of shape (classes, outputs, reported columns)
    unknown : ndarray
        How many rows have each of the `DOUBTS`.
    """

    value: Array
    gradient: Array
    unknown: Array

    def less(self, other: "Average") -> "Average":
        """Return the change from other totals to these."""
        return Average(
            self.value - other.value, self.gradient - other.gradient, self.unknown + other.unknown
        )


class Scored(NamedTuple):
    """A block of rows, with what all suppositions share. Its weights are shares of the whole.

    For one supposition, `seen` may hold the design of its terms and the offset, as they really are.
    """

    rows: Rows
    design: Design
    weight: Array
    scores: Array
    seen: tuple[Design, Any] | None = None


def scored_rows(analysis: Analysis) -> Blocks[Scored]:
    """Return the fitted rows with their scores."""
    study, coef, dense = analysis.study, analysis.fit.finite, analysis.study.problem.dense
    total = study.rows.sweep(lambda rows: float(_weights(rows).sum()))

    def score(rows: Rows) -> Scored:
        batch = rows.batch._replace(design=with_ones(rows.batch.design, dense))
        return Scored(rows, batch.design, _weights(rows) / total, batch.scores(coef))

    return study.rows.map(score)


def _weights(rows: Rows) -> Array:
    return np.ones(len(rows.batch.target)) if rows.batch.weight is None else rows.batch.weight


class Counterfactual:
    """Some of the table's columns, and the part of the model that reads them."""

    def __init__(self, analysis: Analysis, names: Collection[str]) -> None:
        study, fit, whole = analysis.study, analysis.fit, analysis.study.encoder
        pairs = zip(whole.terms, whole.spans, strict=True)
        own = [(term, span) for term, span in pairs if set(names).intersection(term.variables)]
        needed = {each for term, _ in own for each in term.variables}
        needed |= {leaf.column for leaf in leaves(whole.offset)} if whole.offset else set()
        columns = [whole.by_name[each] for each in needed]
        self.encoder = Encoder(columns, [term for term, _ in own], whole.offset, fills=False)
        self.places = 1 + np.sort(np.r_[slice(0), *(span for _, span in own)]).astype(np.intp)
        self.coef, self.loose = fit.finite[:, self.places], fit.loose
        self.response, self.dense = analysis.response, study.problem.dense
        self.references, self.aliases = study.references, fit.aliases[:, self.places]

    def prepared(self, block: Scored) -> Scored:
        """Return a block that is ready for many settings."""
        return block._replace(seen=self._encode({}, block)[:2])

    def doubt(self, found: Average) -> str | None:
        """Say why the rows cannot estimate a total, if they cannot."""
        return next((word for word, n in zip(DOUBTS, found.unknown, strict=True) if n), None)

    def mean(self, setting: Setting, block: Scored) -> Average:
        """Total the predictions under a setting."""
        scores, design, unknown = self._moved(setting, block)
        mean, slopes = self.response.at(scores)
        return Average(mean @ block.weight, self._pull(slopes, design, block), unknown)

    def slope(
        self, setting: Setting, name: str, levels: tuple[float, float] | None, block: Scored
    ) -> Average:
        """Total the derivatives of the predictions: in a number, or from one level to another."""
        scores, design, unknown = (
            self._moved(setting, block) if setting else (block.scores, None, 0)
        )
        if levels is None:
            rates, offset_rate, empty = self._rates(setting, name, block)
        else:
            start, end = ({**setting, name: each} for each in levels)
            rates, offset_rate, empty = self._step(start, end, block)
        rate, slopes = rates.apply(self.coef) + offset_rate, self.response.at(scores)[1]
        gradient = self._pull(self.response.bends(scores, rate), design, block)
        pulls = (slopes * block.weight).reshape(-1, len(block.weight))
        gradient[..., self.places] += rates.adjoint(pulls).reshape(*slopes.shape[:2], -1)
        effect = np.einsum("mkn,kn->mn", slopes, rate) @ block.weight
        return Average(effect, gradient, unknown + self._doubts(rates, empty))

    def change(self, start: Setting, end: Setting, block: Scored) -> Average:
        """Total the change in the first score from one setting to another."""
        step, offset_step, empty = self._step(start, end, block)
        gradient = np.zeros((1, len(self.coef), block.design.shape[1]))
        gradient[0, 0, self.places] = step.adjoint(block.weight[None])[0]
        value = (step.apply(self.coef[:1]) + offset_step) @ block.weight
        return Average(value, gradient, self._doubts(step, empty))

    def _doubts(self, change: Design, empty: int) -> Array:
        """Count the rows with each doubt, given a change in their design."""
        relations = self.loose[:, self.places], self.aliases
        separated, aliased = (off_the_span(each, change).sum() for each in relations)
        return np.array([separated, empty, aliased])

    def _pull(self, slopes: Array, design: Design | None, block: Scored) -> Array:
        """Chain slopes in the scores with the rows, whose own terms may have another `design`."""
        pulls = (slopes * block.weight).reshape(-1, len(block.weight))
        gradient = block.design.adjoint(pulls)
        if design is not None:
            gradient[:, self.places] = design.adjoint(pulls)
        return gradient.reshape(*slopes.shape[:2], -1)

    def _moved(self, setting: Setting, block: Scored) -> tuple[Array, Design, Array]:
        """Return the scores under a setting, the design of its terms, and the rows unknown."""
        seen, was = block.seen or self._encode({}, block)[:2]
        design, now, empty = self._encode(setting, block)
        change = design.apply(self.coef) - seen.apply(self.coef) + (now - was)
        # A row that is moved along a separation is unknown, unless that brings it out of there.
        separated = off_the_span(own := self.loose[:, self.places], design, seen)
        if separated.any():
            along = block.design.apply(self.loose) + design.apply(own) - seen.apply(own)
            separated &= np.abs(along).max(axis=0) > NO_PART
        aliased = off_the_span(self.aliases, design, seen)
        return block.scores + change, design, np.array([separated.sum(), empty, aliased.sum()])

    def _values(self, setting: Setting, block: Scored) -> Values:
        values = {name: block.rows.values(name) for name in self.encoder.by_name}
        kinds = {name: np.int32 if isinstance(setting[name], int) else float for name in setting}
        return values | {
            name: np.full(len(block.weight), setting[name], kinds[name]) for name in setting
        }

    def _encode(self, setting: Setting, block: Scored) -> tuple[Design, Any, int]:
        values = self._values(setting, block)
        cells = {name: pl.Series(each) for name, each in values.items()}
        encoded = self.encoder.encode(Table(cells, np.arange(len(block.weight))), values)
        design = DenseDesign(encoded.design().to_dense()) if self.dense else encoded.design()
        empty = int(in_empty_cell(self.references, self.encoder, values, encoded).sum())
        return design, 0.0 if encoded.offset is None else encoded.offset, empty

    def _rates(self, setting: Setting, name: str, block: Scored) -> tuple[Design, Any, int]:
        values, offset = self._values(setting, block), self.encoder.offset
        rates = np.zeros((len(block.weight), len(self.places)), order="F")
        for column, feature in zip(rates.T, self.encoder.features, strict=False):
            column[:] = derivative(feature.expression, name, values)
        return DenseDesign(rates), derivative(offset, name, values) if offset else 0.0, 0

    def _step(self, start: Setting, end: Setting, block: Scored) -> tuple[Design, Any, int]:
        (before, was, empty), (after, now, more) = (self._encode(s, block) for s in (start, end))
        return DenseDesign(after.to_dense() - before.to_dense()), now - was, empty + more


def averaged(blocks: Blocks[Scored], total: Any, *arguments: Any) -> Average:
    """Add up one of a supposition's totals over all the rows."""
    return Average(*blocks.sweep(partial(total, *arguments)))


class Grid(NamedTuple):
    """Every combination of some columns' values, as `settings` and as the user would write them."""

    names: list[str]
    settings: list[Setting]
    shown: dict[str, pl.Series]


def read_grid(study: Study, at: Any) -> Grid:
    """Read columns with a value or a list for each. One with none gets its levels, or its range."""
    at = {} if at is None else {at: None} if isinstance(at, str) else at
    if isinstance(at, list | tuple) and all(isinstance(each, str) for each in at):
        at = dict.fromkeys(at)
    if not isinstance(at, Mapping):
        raise InputError(
            "at is a column's name, a list of names, or a dict of each one's values, as in "
            f"{{'age': [20, 40]}}. It is a {type(at).__name__} here."
        )
    axes = {(name := _column(study, key)): _axis(study, name, given) for key, given in at.items()}
    if (size := prod(map(len, axes.values()))) > MOST_POINTS:
        raise InputError(f"The grid has {size:,} points, and the limit is {MOST_POINTS:,}.")
    settings: list[Setting] = [dict(zip(axes, p, strict=True)) for p in product(*axes.values())]
    shown = {
        study.labels.get(name, name): _shown(study, name, [each[name] for each in settings])
        for name in axes
    }
    return Grid(list(axes), settings, shown)


def _column(study: Study, key: object) -> str:
    known = {study.labels.get(name, name): name for name in study.encoder.by_name}
    if (found := Names(known).get(str(key))) is None:
        hint = suggestion(key, known) or f" It has {listing(known) or 'none'}."
        raise InputError(f"The model has no column {str(key)!r}.{hint}")
    return known[found]


def _axis(study: Study, name: str, given: Any) -> list[Any]:
    column = study.encoder.by_name[name]
    if given is None:
        if factor := as_factor(column):
            levels = list(getattr(column, "values", range(len(factor.levels))))
            return [levels.pop(study.references.get(name, 0)), *levels]
        seen = np.unique(study.rows.sweep(lambda rows: _few(rows.values(name))))
        return list(
            np.linspace(seen[0], seen[-1], GRID_POINTS) if len(seen) > GRID_POINTS else seen
        )
    values = [given] if isinstance(given, str) or not np.ndim(given) else list(given)
    if isinstance(column, Category):
        found: list[Any] = list(map(column.find, values))
    else:
        found = column.read(from_memory({name: values})).tolist()
    if not found or np.isnan(found).any():
        raise InputError(f"Give {name!r} one value or more, with none missing.")
    return found


def _few(values: Array) -> list[float]:
    """Return the distinct values if they are few, and else enough to show that and their range."""
    seen = np.unique(values).astype(float)
    return [*seen[:GRID_POINTS], seen[-1]]


def _shown(study: Study, name: str, values: list[Any]) -> pl.Series:
    if isinstance(column := study.encoder.by_name[name], Category):
        return pl.Series(column.levels).gather(values)
    numbers = pl.Series(values, dtype=pl.Float64)
    return as_times(numbers) if isinstance(column, Date) else numbers
