"""The independent units of a table, which are what tuning must count and hold out.

Usually they are its rows. But a row of a frequency table is many cases, and copies of a row are
one. The estimates under a given penalty are the same either way. The penalty that is chosen is
not: holding out whole cells flattens a model, and holding out a row whose copy stays overfits it.
"""

from collections.abc import Iterable
from math import log
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive.tables.sample import Sample
from ogive.tables.table import Floats

Indices = NDArray[np.intp]

# In a frequency table, rows that agree in their other columns differ in their outcomes. That is
# beyond chance if the pairs that agree in both, times this and plus that, are fewer than expected.
REPEAT_FACTOR, REPEAT_MARGIN = 2.5, 4
# A very small table passes with no such pair, if one is expected for so many rows.
ROWS_PER_REPEAT = 8
# A frequency table that has lost a column has repeats too. It is then told from a survey only by
# having whole weights, and at most this many rows.
FEW_ROWS = 100
# Every larger double is a whole number, whatever it measures.
MOST_CASES = 2**53
# Copies count if they are this share of the rows, and if at most that share of the rows that
# repeat another's columns have another outcome.
LEAST_COPIES, MOST_CONFLICTS = 0.1, 0.02


class Units(NamedTuple):
    """What stands for a sample's rows, in tuning and in the held-out quality.

    Attributes
    ----------
    rows : ndarray of int
        The sample's row whose columns each has.
    target, weight : ndarray
    counted : bool
        Whether each is as many independent cases as its weight, and not one.
    groups : ndarray of int, optional
        Numbers from zero for those that must be held out together.
    """

    rows: Indices
    target: NDArray[Any]
    weight: Floats
    counted: bool
    groups: Indices | None = None


def find_units(sample: Sample) -> Units | None:
    """Return the independent units, or None if they are the rows."""
    if sample.table.sparse is not None:
        return None
    if sample.outcome.proportion:
        return _trials(sample)
    return _cells(sample) or _originals(sample)


def _cells(sample: Sample) -> Units | None:
    """Recognise a frequency table: a weighted row for each outcome of each combination of columns.

    Columns that the model leaves out may be part of a combination too, if they repeat.
    """
    table, outcome, weight = sample.table, sample.outcome, sample.weight
    if outcome.weights is None or weight is None:
        return None
    used = set(sample.encoder.by_name)
    repeating = _unused_factors(sample, outcome.weights.name)
    _, targets, totals = np.unique(sample.target, return_inverse=True, return_counts=True)
    counted = _are_counts(weight)  # Percentages say nothing of how many cases there are.
    margin = min(REPEAT_MARGIN, len(table) / ROWS_PER_REPEAT)
    for names in (used, used | repeating) if repeating else (used,):
        patterns = _patterns(sample, names)
        expected = _pairs(patterns) * np.square(totals / len(table)).sum()
        repeats = _pairs(patterns * len(totals) + targets)
        short = counted and len(table) <= FEW_ROWS and expected >= len(table) / 2
        if short or REPEAT_FACTOR * repeats + margin <= expected:
            rows = np.arange(len(table))
            return Units(rows, sample.target, weight, counted, None if counted else patterns)
    return None


def _trials(sample: Sample) -> Units | None:
    """Split rows into successes and failures, if they are the cells of a table of factors.

    Replicates, and rows with measurements of their own, may be overdispersed, so they stay whole.
    """
    weight, columns = sample.weight, sample.encoder.by_name
    if sample.outcome.trials is None or weight is None:
        return None
    counts = np.column_stack([weight * sample.target, weight * (1 - sample.target)]).round(6)
    numbers = (name for name in columns if sample.values[name].dtype.kind == "f")
    if not _are_counts(counts) or not all(_repeats(sample.table.columns[n]) for n in numbers):
        return None
    if _pairs(_patterns(sample, columns)):
        every = {*columns, *_unused_factors(sample, sample.outcome.trials.name)}
        if _pairs(_patterns(sample, every)):
            return None
    rows, failed = counts.nonzero()
    return Units(rows, 1.0 - failed, counts[rows, failed], True)


def _originals(sample: Sample) -> Units | None:
    """Merge copies of a row, such as oversampling or a careless join leaves, into its weight."""
    count, names = len(sample.table), list(sample.encoder.by_name)
    most_distinct = (1 - LEAST_COPIES) * count
    # Every fit comes here, so rows are counted by their hashes, and sorted only if they are copies.
    # Most tables are cleared by their first few columns.
    for width in sorted({min(each, len(names)) for each in (2, 8, len(names))}):
        hashes = pl.Series(_hashes(sample, names[:width]))
        if (patterns := hashes.n_unique()) > most_distinct:
            return None
    cells = hashes + pl.Series(sample.target).hash(len(names))
    distinct = cells.n_unique()
    if distinct > most_distinct or distinct - patterns > MOST_CONFLICTS * (count - distinct):
        return None
    shares = (sample.table.columns[name].unique_counts().to_numpy() / count for name in names)
    # If the columns were independent, would some two rows be equal by chance?
    if sum(log(each @ each) for each in shares) + 2 * log(count) > 0:
        return None
    targets = np.unique(sample.target, return_inverse=True)[1]
    labels = _patterns(sample, names) * count + targets
    _, rows, places = np.unique(labels, return_index=True, return_inverse=True)
    return Units(rows, sample.target[rows], np.bincount(places, sample.weight).astype(float), False)


def _unused_factors(sample: Sample, counts: str) -> set[str]:
    """Return the columns that repeat and that the model leaves out, but for that of the counts."""
    taken = {*sample.encoder.by_name, sample.outcome.column.name, counts}
    return {n for n, cells in sample.table.columns.items() if n not in taken and _repeats(cells)}


def _patterns(sample: Sample, names: Iterable[str]) -> Indices:
    """Number the combinations of some columns from zero, in the order in which they come."""
    _, firsts, labels = np.unique(_hashes(sample, names), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[labels]  # Not by their hashes, which differ by format.


def _hashes(sample: Sample, names: Iterable[str]) -> NDArray[np.uint64]:
    hashes = np.zeros(len(sample.table), np.uint64)
    for at, name in enumerate(sorted(names)):
        hashes += sample.table.columns[name].hash(at).to_numpy()
    return hashes


def _pairs(labels: Indices) -> float:
    """Count the pairs of rows that share a label."""
    sizes = np.unique(labels, return_counts=True)[1]
    return float(sizes @ (sizes - 1) / 2)


def _repeats(cells: pl.Series) -> bool:
    """Say whether a column could be a factor, as a row's number or a measurement could not."""
    plain = not (cells.dtype.is_nested() or cells.dtype == pl.Object)
    return plain and cells.n_unique() <= max(len(cells) / 2, 2)


def _are_counts(weights: Floats) -> bool:
    return not (weights % 1).any() and bool(weights.sum() <= MOST_CASES)
