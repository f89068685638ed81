"""How the training rows were spread over each column and the score: shares, and never rows."""

from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.special import expit

from ogive.model.record import Record, Spread
from ogive.model.scoring import Scorer
from ogive.sources.sampling import scattered
from ogive.tables import Table
from ogive.tables.columns import MISSING, UNSEEN, Category, Column, Date
from ogive.tables.edges import round_edges
from ogive.tables.expressions import Values, leaves
from ogive.tables.features import level_counts
from ogive.tables.table import Floats

SCORE = "(score)"
# So many rows put chance's part in a stability index near 0.001.
MOST_ROWS = 10_000
BINS, MOST_LEVELS = 10, 20
_FEWEST_OF_A_LEVEL = 5
# Scores that agree to so many decimals tie, and ties are few if no score has over this share.
_DIGITS, _TIED = 10, 0.02


def with_profile(
    record: Record, table: Table, values: Values | None = None, held_out: Floats | None = None
) -> Record:
    """Add the spread of a table's values, and of its scores.

    A model is surer of its own rows than of new ones, so `held_out` scores are the fairer standard.
    But they blur ties, and serve only if there are few.
    """
    values = record.encoder.read(table) if values is None else values
    some = _scattered(len(table))
    weight, own = (
        row_weights(record, table)[some],
        {name: values[name][some] for name in record.encoder.by_name},
    )
    spreads = []
    for name, column in record.encoder.by_name.items():
        spread = _spread(
            Spread(name, codes=_codes(record, name)), column, comparable(own[name]), weight
        )
        spreads.append(
            _expecting_new(spread, column, table, values)
            if isinstance(column, Category)
            else spread
        )
    rows = (
        table.filter(np.isin(np.arange(len(table)), some))
        if table.sparse is not None
        else Table({}, some)
    )
    scores = Scorer(record).apply(record.encoder.encode(rows, own))
    commonest = np.unique(scores[0].round(_DIGITS), return_counts=True)[1].max()
    if held_out is not None and commonest <= max(_TIED * len(some), 1):
        scores = held_out[:, _scattered(held_out.shape[1])]
        weight = np.ones(scores.shape[1])
    spreads.append(_spread(Spread(SCORE), None, shown_score(record, scores), weight))
    return replace(record, profile=spreads)


def _codes(record: Record, name: str) -> list[float]:
    """Return the values of a column that stand for no quantity."""
    encoder = record.encoder
    nodes: list[Any] = [axis for axis in encoder.axes if axis.name == name]
    if name in encoder.straight:
        own = (f for term in encoder.terms if name in term.variables for f in term.features)
        nodes += [leaf for each in own for leaf in leaves(each.expression) if leaf.column == name]
    return sorted({code for node in nodes for code in getattr(node, "codes", ())})


def _expecting_new(spread: Spread, column: Category, table: Table, values: Values) -> Spread:
    """Expect new levels in as many rows as have a level to themselves (Good 1953)."""
    alone = np.count_nonzero(level_counts(table, column, values[column.name]) == 1) / table.all_rows
    *common, others, _, gaps = spread.shares
    new = round(min(float(alone), others), 6)
    return replace(spread, shares=[*common, round(others - new, 6), new, gaps])


def _scattered(rows: int) -> NDArray[np.intp]:
    return np.arange(rows) if rows <= MOST_ROWS else np.unique(scattered(rows, MOST_ROWS))


def row_weights(record: Record, table: Table) -> Floats:
    """Return the product of the model's weights and trials, as far as a table has them."""
    outcome, weight = record.outcome, np.ones(len(table))
    for column in (outcome.weights, None if outcome.failures else outcome.trials):
        if column and table.names.get(column.name):
            weight *= np.nan_to_num(column.read(table)).clip(0)
    return weight


def comparable(values: NDArray[Any]) -> NDArray[Any]:
    """Return a column's numbers or codes. A text stands as its length."""
    if values.dtype != object:
        return values
    return np.array([len(text) or np.nan for text in values], float)


def shown_score(record: Record, scores: Floats) -> NDArray[Any]:
    """Return a scorecard's points, a probability, the likeliest class, or else the one score."""
    if len(scores) > 1:
        return np.where(np.isnan(scores[0]), MISSING, scores.argmax(axis=0))
    if record.card:
        return record.card.score(scores[0])
    tied = scores[0].round(_DIGITS)
    return tied if record.outcome.positive is None else expit(tied)


def _spread(spread: Spread, column: Column | None, values: NDArray[Any], weight: Floats) -> Spread:
    """Choose a spread's bins, and fill in its shares."""
    if values.dtype.kind == "f":
        numbers = values[np.isfinite(values) & ~np.isin(values, spread.codes)]
        edges = round_edges(numbers, BINS, dated := isinstance(column, Date)).tolist()
        # The day after the last has an edge, so that later rows show as later.
        spread = replace(spread, edges=edges + [float(numbers.max(initial=0) // 1 + 1)] * dated)
    else:
        counts = np.bincount(values[(values >= 0) & (values != getattr(column, "missing", None))])
        commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        levels = commonest[counts[commonest] >= _FEWEST_OF_A_LEVEL]
        spread = replace(spread, levels=sorted(levels.tolist()))
    shares = totals(spread, column, values, weight) / weight.sum()
    rows = float(weight.sum() ** 2 / (weight @ weight))  # Kish's effective number.
    return replace(spread, shares=shares.round(6).tolist(), rows=rows)


def totals(spread: Spread, column: Column | None, values: NDArray[Any], weight: Floats) -> Floats:
    """Return the weight in each of a spread's bins."""
    if spread.levels is None:
        size, bins = (
            len(spread.edges + spread.codes) + 2,
            np.searchsorted(spread.edges, values, "right"),
        )
        for at, code in enumerate(spread.codes, len(spread.edges) + 1):
            bins[values == code] = at
        bins[np.isnan(values)] = size - 1
    else:
        size, gap = len(spread.levels) + 3, getattr(column, "missing", None)
        places = np.full(max(values.max(initial=0), *spread.levels, gap or 0) + 3, size - 3)
        places[spread.levels] = np.arange(size - 3)
        places[[UNSEEN, MISSING, MISSING if gap is None else gap]] = size - 2, size - 1, size - 1
        bins = places[values]
    return np.bincount(bins, weight, size).astype(float)
