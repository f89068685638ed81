"""Recognising the rows of a table that only summarise the others."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive.tables.cells import numeral
from ogive.tables.quantities import read_numbers
from ogive.tables.table import Floats, Table, count

_SUMS = r"(?:grand |sub-?)?(?:total(?:s|e|es)?|sum|summe|gesamt|totaal|合計|合计|总计|합계|итого)"
_MEANS = ("average", "mean", "avg")
_LABEL = rf"(?i)\b({_SUMS}|{'|'.join(_MEANS)})\b"
_ENDS = 3  # A label is looked for in this many rows at each end, and then all down its column.
_FEWEST_ADDENDS = 5  # With fewer, an unlabelled row equals the sum of the others by chance.
_ROUNDING = 1e-3

Mask = NDArray[np.bool_]


@np.errstate(over="ignore", invalid="ignore")
def without_totals(table: Table) -> Table:
    """Leave out, with a note, rows of totals, subtotals and averages.

    A label is not enough, as a firm may be called Total: the numbers must add up.
    """
    if len(table) < _ENDS or table.sparse is not None:
        return table
    totals = np.zeros(len(table), dtype=bool)
    for words in _label_columns(table):
        labelled = words.is_not_null().to_numpy()
        for word in words.drop_nulls().unique():
            rows = (words == word).fill_null(False).to_numpy()
            if _are_summaries(table, rows, labelled, word in _MEANS):
                totals |= rows
    if not totals.any() and not _ends_in_bare_totals(table):
        return table
    totals[-1] |= not totals.any()
    first, found = table.where(int(totals.argmax())), count(int(totals.sum()), "row")
    return table.filter(~totals).noting(f"Left out {found} of totals, from {first}.")


@np.errstate(over="ignore", invalid="ignore")
def without_final_total(table: Table) -> Table:
    """Do the same for the last chunk of a long file, whose sums are not at hand.

    Its last row goes if that alone has a label, and has a number beyond the sum of the rest.
    """
    if len(table) <= _FEWEST_ADDENDS:
        return table
    labels = (words.is_not_null().to_numpy() for words in _label_columns(table))
    if not any(labelled[-1] and labelled.sum() == 1 for labelled in labels):
        return table
    if not any(abs(v[-1]) > np.nansum(np.abs(v[:-1])) > 0 for v in _numeric_columns(table, -1)):
        return table
    note = f"Left out 1 row of totals, from {table.where(-1)}."
    return table.filter(np.arange(len(table)) < len(table) - 1).noting(note)


def _label_columns(table: Table) -> Iterator[pl.Series]:
    """Yield each row's summary word, if any, for the columns that have one near an end."""
    texts = [cells for cells in table.columns.values() if cells.dtype == pl.String]
    ends = [" ".join(cells[at] or "" for at in range(-_ENDS, _ENDS)) for cells in texts]
    for at in pl.Series(ends, dtype=pl.String).str.contains(_LABEL).arg_true():
        yield texts[at].str.extract(_LABEL).str.to_lowercase()


def _numeric_columns(table: Table, row: int) -> Iterator[Floats]:
    """Yield the values of each column that has a number in this row."""
    for name, cells in table.columns.items():
        if (cells.dtype == pl.String or cells.dtype.is_numeric()) and numeral(str(cells[row])):
            yield read_numbers(table, name, usual=".").values


def _are_summaries(table: Table, rows: Mask, labelled: Mask, means: bool) -> bool:
    """Say whether, in some column, all these rows sum up the table or the run above them."""
    if 2 * labelled.sum() > len(table) or (means and (rows.sum() > 1 or rows[_ENDS:-_ENDS].any())):
        return False
    for values in _numeric_columns(table, int(rows.argmax())):
        data = np.where(labelled | ~np.isfinite(values), 0, values)
        present = values[~labelled & np.isfinite(values)]
        if np.count_nonzero(data) < 2 or present.min() == present.max():
            continue
        runs = np.diff(data.cumsum()[labelled], prepend=0)[rows[labelled]]
        options = [present.mean()] if means else [data.sum(), runs]
        if values[rows].any() and any(_close(values[rows], each) for each in options):
            return True
    return False


def _ends_in_bare_totals(table: Table) -> bool:
    """Say whether every number in the last row is its column's sum, and that is no accident."""
    sums = 0
    for values in _numeric_columns(table, -1):
        above = values[:-1][np.isfinite(values[:-1])]
        if np.count_nonzero(above) < _FEWEST_ADDENDS or not _close(values[-1:], above.sum()):
            return False
        sums += bool(values[-1])
    return sums > (0 if any(cells[-1] is None for cells in table.columns.values()) else 1)


def _close(stated: Floats, computed: Floats | float) -> bool:
    return bool(np.allclose(stated, computed, rtol=_ROUNDING, atol=0))
