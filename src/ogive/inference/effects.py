"""Average marginal effects, through every term that reads a column, with delta-method errors."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ogive.design import Array, DenseDesign, Design
from ogive.errors import InputError
from ogive.glm import Family
from ogive.inference.derivatives import derivative, steps
from ogive.inference.estimable import in_empty_cell, off_the_span
from ogive.inference.estimate import Estimate
from ogive.inference.study import Rows, Study, with_ones
from ogive.inference.wald import Uncertainty, frame
from ogive.tables import Encoder, Table
from ogive.tables.columns import as_factor
from ogive.tables.expressions import Values, leaves


class Average(NamedTuple):
    """Weighted totals over the rows, for each class.

    Attributes
    ----------
    gradient : ndarray of shape (classes, outputs, reported columns)
    touched : ndarray
        For each column of the variable's terms, a total that is not zero if the change moves it.
    unknown : ndarray
        How many rows it takes into an empty cell, and how many off the span of the fitted rows.
    """

    value: Array
    gradient: Array
    touched: Array
    unknown: Array

    def less(self, other: "Average") -> "Average":
        """Return the change from other totals to these."""
        changes = map(np.subtract, self[:3], other[:3])
        return Average._make([*changes, self.unknown + other.unknown])


class Scored(NamedTuple):
    """A block of rows, with what the effects of all the variables share."""

    rows: Rows
    design: Design
    weight: Array
    scores: Array


class Variable:
    """One of the table's columns, and the part of the model that reads it."""

    def __init__(self, study: Study, fit: Estimate, name: str) -> None:
        whole = study.encoder
        pairs = [
            (t, s) for t, s in zip(whole.terms, whole.spans, strict=True) if name in t.variables
        ]
        needed = {each for term, _ in pairs for each in term.variables}
        needed |= {leaf.column for leaf in leaves(whole.offset)} if whole.offset else set()
        columns = [whole.by_name[each] for each in needed]
        self.encoder = Encoder(columns, [term for term, _ in pairs], whole.offset, fills=False)
        self.places = 1 + np.sort(np.r_[tuple(span for _, span in pairs)])
        self.name, self.coef = name, fit.finite[:, self.places]
        self.loss, self.dense = fit.problem.family, fit.problem.dense
        self.references, self.aliases = study.references, fit.aliases[:, self.places]

    def at(self, level: float, block: Scored) -> Average:
        """Total the predictions with the variable set to one value in every row."""
        (seen, seen_offset, _), (design, offset, empty) = (
            self._encode(block, each) for each in (None, level)
        )
        change = design.apply(self.coef) - seen.apply(self.coef) + (offset - seen_offset)
        mean, slopes = response(self.loss, block.scores + change)
        pulls = (slopes * block.weight).reshape(-1, len(block.weight))
        gradient = block.design.adjoint(pulls)
        gradient[:, self.places] = design.adjoint(pulls)
        squares = design.gram_diagonal(block.weight[None])[0]
        unknown = np.array([empty, off_the_span(self.aliases, design, seen).sum()])
        return Average(
            mean @ block.weight, gradient.reshape(*slopes.shape[:2], -1), squares, unknown
        )

    def slope(self, levels: tuple[float, float] | None, block: Scored) -> Average:
        """Total the derivatives of the predictions: in a number, or from one level to another."""
        rates, offset_rate, empty = (
            self._rates(block) if levels is None else self._step(block, *levels)
        )
        rate = rates.apply(self.coef) + offset_rate
        mean, slopes = response(self.loss, block.scores)
        effect = np.einsum("mkn,kn->mn", slopes, rate)
        shape, pulls = (*slopes.shape[:2], -1), (slopes * block.weight).reshape(-1, rate.shape[1])
        gradient = np.zeros((len(pulls), block.design.shape[1]))
        if self.loss.classifies:
            lead = rate - (mean * rate).sum(axis=0)
            bends = (slopes * lead[:, None] - mean[:, None] * effect) * block.weight
            gradient = block.design.adjoint(bends.reshape(pulls.shape))
        gradient[:, self.places] += rates.adjoint(pulls)
        squares = rates.gram_diagonal(block.weight[None])[0]
        unknown = np.array([empty, off_the_span(self.aliases, rates).sum()])
        return Average(effect @ block.weight, gradient.reshape(shape), squares, unknown)

    def _values(self, block: Scored) -> Values:
        return {name: block.rows.values(name) for name in self.encoder.by_name}

    def _encode(self, block: Scored, level: float | None) -> tuple[Design, Any, int]:
        values, rows = dict(self._values(block)), len(block.weight)
        if level is not None:
            values[self.name] = np.full(rows, level, values[self.name].dtype)
        cells = {name: pl.Series(each) for name, each in values.items()}
        encoded = self.encoder.encode(Table(cells, np.arange(rows)), values)
        design = DenseDesign(encoded.design().to_dense()) if self.dense else encoded.design()
        empty = int(in_empty_cell(self.references, self.encoder, values, encoded).sum())
        return design, 0.0 if encoded.offset is None else encoded.offset, empty

    def _rates(self, block: Scored) -> tuple[Design, Any, int]:
        values, offset = self._values(block), self.encoder.offset
        rates = np.empty((len(block.weight), len(self.places)), order="F")
        for column, feature in zip(rates.T, self.encoder.features, strict=True):
            column[:] = derivative(feature.expression, self.name, values)
        return DenseDesign(rates), derivative(offset, self.name, values) if offset else 0.0, 0

    def _step(self, block: Scored, start: float, end: float) -> tuple[Design, Any, int]:
        (before, was, empty), (after, now, more) = (
            self._encode(block, start),
            self._encode(block, end),
        )
        return DenseDesign(after.to_dense() - before.to_dense()), now - was, empty + more


def response(loss: Family, scores: Array) -> tuple[Array, Array]:
    """Return what the scores predict, and its derivatives in them as (classes, outputs, rows)."""
    if not loss.classifies:
        return scores, np.ones((1, *scores.shape))
    mean = np.ascontiguousarray(loss.mean(scores))
    return mean, mean[:, None] * (np.eye(len(mean))[:, :, None] - mean)


def marginal_effects(
    study: Study, fit: Estimate, spread: Uncertainty, discrete: bool
) -> pl.DataFrame:
    """Return a row for each number, and for each level of a category but its reference."""
    names = list(dict.fromkeys(name for term in study.encoder.terms for name in term.variables))
    if not names:
        raise InputError("The model has no named columns to take the effects of.")
    weight, blocks = study.rows.scan(partial(_score, fit.finite, fit.problem.dense))
    infinite: Any = fit.infinite.any(axis=0)
    labels, estimates, errors, notes = [], [], [], []
    for name in names:
        variable = Variable(study, fit, name)
        for contrast, totals in _contrasts(study, variable, blocks, discrete):
            total, gradient, touched, (empty, aliased) = totals
            doubts = {
                "separated": infinite[variable.places[touched != 0]].any(),
                "empty cell": empty,
                "aliased": aliased,
                "has a step": contrast == "slope" and None in steps(variable.encoder, name)[0],
            }
            note = next((word for word, holds in doubts.items() if holds), None)
            share = np.nan if note else 1 / weight
            notes.append(note)
            labels.append((study.labels.get(name, name), contrast))
            estimates.append(total * share)
            errors.append(
                np.linalg.norm(np.tensordot(gradient, spread.root, ([1, 2], [1, 2])), axis=1)
                * share
            )
    classes = fit.problem.outputs
    columns: dict[str, Any] = (
        {"class": np.repeat(study.outcome.classes, len(labels))} if classes > 1 else {}
    )
    columns["term"], columns["contrast"] = map(list, zip(*labels * classes, strict=True))
    columns |= spread.columns(np.ravel(estimates, "F"), np.ravel(errors, "F"))
    return frame(columns | {"note": pl.Series(notes * classes, dtype=pl.String)})


def _score(coef: Array, dense: bool, rows: Rows) -> tuple[float, Scored]:
    batch = rows.batch._replace(design=with_ones(rows.batch.design, dense))
    weight = np.ones(len(batch.target)) if batch.weight is None else batch.weight
    return float(weight.sum()), Scored(rows, batch.design, weight, batch.scores(coef))


def _contrasts(
    study: Study, variable: Variable, blocks: Any, discrete: bool
) -> Iterator[tuple[str, Any]]:
    """Yield each change that is reported for a variable, with its totals."""
    name, column = variable.name, study.encoder.by_name[variable.name]
    cuts, smooth = steps(variable.encoder, name)
    if factor := as_factor(column):
        levels, values = factor.levels, getattr(column, "values", range(len(factor.levels)))
    elif (discrete or cuts) and not blocks.sweep(lambda block: _others(block.rows.values(name))):
        levels, values = ["0", "1"], [0, 1]
    else:
        if smooth or None in cuts:
            yield "slope", blocks.sweep(partial(variable.slope, None))
        for cut, exact in sorted(filter(None, cuts)):
            below, above = np.nextafter(cut, -np.inf), cut if exact else np.nextafter(cut, np.inf)
            change = _at(variable, blocks, above).less(_at(variable, blocks, below))
            yield f"{'at' if exact else 'across'} {cut:.15g}", change
        return
    reference = study.references.get(name, 0)
    base = _at(variable, blocks, values[reference]) if discrete else None
    for at, level in enumerate(levels):
        if at != reference:
            yield (
                f"{level} vs {levels[reference]}",
                _at(variable, blocks, values[at]).less(base)
                if base
                else blocks.sweep(partial(variable.slope, (values[reference], values[at]))),
            )


def _at(variable: Variable, blocks: Any, value: float) -> Average:
    return Average(*blocks.sweep(partial(variable.at, value)))


def _others(values: Array) -> int:
    """Count the values that are neither 0 nor 1."""
    return int(np.count_nonzero((values != 0) & (values != 1)))
