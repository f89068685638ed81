"""Recognising a row of totals below a table."""

import re

import numpy as np
import polars as pl

from ogive.tables.cells import numeral
from ogive.tables.quantities import read_numbers
from ogive.tables.table import Table

_LABEL = re.compile(
    r"(grand |sub-?)?(total(s|e|es)?|sum|summe|gesamt|totaal|合計|合计|总计|합계|итого)\b:?", re.I
)
_FEWEST_ADDENDS = 5  # With fewer, a row equals the sum of the others by chance.


def without_totals(table: Table) -> Table:
    """Leave out the last row, with a note, if it adds up the others."""
    if len(table) < 3 or table.sparse is not None:
        return table
    last = {name: cells[-1] for name, cells in table.columns.items()}
    texts = {name: cell.strip() for name, cell in last.items() if isinstance(cell, str)}
    numbers = [name for name, cell in last.items() if cell is not None and numeral(str(cell))]
    labels = [name for name, text in texts.items() if _LABEL.match(text)]
    blank = any(cell is None for cell in last.values())
    if any((table[name] == last[name]).sum() == 1 for name in labels):
        alone = blank and all(_LABEL.fullmatch(texts[name]) for name in labels)
        is_total = alone or any(_adds_up(table, name, 2) for name in numbers)
    else:
        enough = len(numbers) > (0 if blank else 1)
        is_total = enough and all(_adds_up(table, name, _FEWEST_ADDENDS) for name in numbers)
    if not is_total:
        return table
    note = f"Left out {table.where(-1)}, which holds totals."
    return table.filter(np.arange(len(table)) < len(table) - 1).noting(note)


def _adds_up(table: Table, name: str, fewest: int) -> bool:
    """Say whether a column's last number is the sum of the others, to within its rounding."""
    if table[name].dtype != pl.String and not table[name].dtype.is_numeric():
        return False
    values = read_numbers(table, name, usual=".").values
    with np.errstate(all="ignore"):
        above = np.nan_to_num(values[:-1])
        close = np.isclose(above.sum(), values[-1], rtol=1e-4, atol=0)
    return bool(close and values[-1] and np.count_nonzero(above) >= fewest)
