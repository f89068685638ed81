"""Telling a frequency table from weighted cases.

The estimates are the same either way. But a row of a frequency table stands for many cases, which
must be held out one at a time, and a survey's row is one case however large its weight.
"""

import numpy as np
import polars as pl

from ogive.tables.sample import Sample

# No row of a frequency table repeats, though chance would repeat this many, or one in so few.
CLEAR_REPEATS, ROWS_PER_REPEAT = 5, 8
# Every larger double is a whole number, whatever it measures.
MOST_CASES = 2**53


def counted_cases(sample: Sample) -> int | None:
    """Return the sum of the weights, if they count the cases of each combination of the columns.

    Columns that the model leaves out are part of a combination too, unless they hardly repeat, as
    a row's number or a percentage would not.
    """
    table, outcome, weight = sample.table, sample.outcome, sample.weight
    if outcome.weights is None or outcome.proportion or weight is None:
        return None
    if (weight % 1).any() or weight.sum() > MOST_CASES:
        return None
    roles, hashes = {outcome.column.name, outcome.weights.name}, np.zeros(len(table), np.uint64)
    for at, (name, cells) in enumerate(table.columns.items()):
        if name in roles or cells.dtype.is_nested() or cells.dtype == pl.Object:
            continue
        if name in sample.encoder.by_name or 2 * cells.n_unique() <= len(table):
            hashes += cells.hash(at).to_numpy()
    _, patterns, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    _, targets, totals = np.unique(sample.target, return_inverse=True, return_counts=True)
    if len(np.unique(patterns * len(totals) + targets)) < len(table):
        return None
    # Each pair of rows with one pattern would repeat each other if their outcomes agreed.
    by_chance = sizes @ (sizes - 1) / 2 * np.square(totals / len(table)).sum()
    clear = by_chance >= min(CLEAR_REPEATS, len(table) / ROWS_PER_REPEAT)
    return int(weight.sum()) if clear else None
