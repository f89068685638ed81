"""How the training rows were spread over each column and the score: shares, and never rows."""

from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.special import expit

from ogive.model.record import Record, Spread
from ogive.sources.sampling import scattered
from ogive.tables import Table
from ogive.tables.columns import MISSING, Category, Column, Date
from ogive.tables.edges import round_edges
from ogive.tables.expressions import Values
from ogive.tables.table import Floats

SCORE = "(score)"
# So many rows put chance's part in a stability index near 0.001.
MOST_ROWS = 10_000
BINS, MOST_LEVELS = 10, 20
_FEWEST_OF_A_LEVEL = 5


def with_profile(
    record: Record, table: Table, values: Values, scores: Floats, weight: Floats | None
) -> Record:
    """Add the spread of a table's values, and of some `scores` that have their own `weight`.

    Scores are best held out, since a model is surer of its own rows than of new ones.
    """
    some = _scattered(len(table))
    own = row_weights(record, table)[some]
    spreads = [
        _spread(name, column, comparable(values[name][some]), own)
        for name, column in record.encoder.by_name.items()
    ]
    some = _scattered(scores.shape[1])
    own = np.ones(len(some)) if weight is None or record.outcome.trials else weight[some]
    spreads.append(_spread(SCORE, None, shown_score(record, scores[:, some]), own))
    return replace(record, profile=spreads)


def _scattered(rows: int) -> NDArray[np.intp]:
    return np.arange(rows) if rows <= MOST_ROWS else scattered(rows, MOST_ROWS)


def row_weights(record: Record, table: Table) -> Floats:
    """Return the model's weights if a table has them, and otherwise ones."""
    weights = record.outcome.weights
    if weights is None or table.names.get(weights.name) is None:
        return np.ones(len(table))
    return np.nan_to_num(weights.read(table)).clip(0)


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
    return scores[0] if record.outcome.positive is None else expit(scores[0])


def _spread(name: str, column: Column | None, values: NDArray[Any], weight: Floats) -> Spread:
    if values.dtype.kind == "f":
        numbers, dated = values[np.isfinite(values)], isinstance(column, Date)
        edges = round_edges(numbers, BINS, dated).tolist()
        # The day after the last has an edge, so that later rows show as later.
        spread = Spread(name, edges=edges + [float(numbers.max(initial=0) // 1 + 1)] * dated)
    else:
        counts = np.bincount(values[values >= 0])
        if isinstance(column, Category) and column.missing is not None:
            counts[column.missing :][:1] = 0
        commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        spread = Spread(
            name, levels=sorted(commonest[counts[commonest] >= _FEWEST_OF_A_LEVEL].tolist())
        )
    shares = totals(spread, column, values, weight) / weight.sum()
    rows = float(weight.sum() ** 2 / (weight @ weight))  # Kish's effective number.
    return replace(spread, shares=shares.round(6).tolist(), rows=rows)


def totals(spread: Spread, column: Column | None, values: NDArray[Any], weight: Floats) -> Floats:
    """Return the weight in each bin, or at each level and then all others; and last the missing."""
    if spread.levels is None:
        size = len(spread.edges) + 2
        bins = np.where(np.isnan(values), size - 1, np.searchsorted(spread.edges, values, "right"))
    else:
        size, gap = len(spread.levels) + 2, getattr(column, "missing", None)
        places = np.full(max(values.max(initial=0), *spread.levels, gap or 0) + 3, size - 2)
        places[spread.levels] = np.arange(size - 2)
        places[[MISSING, MISSING if gap is None else gap]] = size - 1
        bins = places[values]
    return np.bincount(bins, weight, size).astype(float)
