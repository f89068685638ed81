"""Data that is already in memory, taken as a table."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import InputError, listing
from ogive.tables.cells import SECONDS_A_DAY
from ogive.tables.table import Table


def from_memory(data: Any) -> Table:
    """Take a pandas, polars or Arrow frame, a dict, a list of dicts or a 2-D array."""
    pairs = [(str(name).strip(), plain(cells)) for name, cells in _columns(data)]
    lengths = {len(cells) for _, cells in pairs}
    if len(lengths) > 1:
        raise InputError(f"The columns differ in length: {listing(sorted(lengths))}.")
    return Table(named(pairs), np.arange(max(lengths, default=0)))


def named(pairs: Sequence[tuple[str, pl.Series]]) -> dict[str, pl.Series]:
    """Key columns by name. One with no name is numbered, or dropped if it is empty too."""
    twice = [name for name, times in Counter(name for name, _ in pairs).items() if times > 1]
    if any(twice):
        raise InputError(f"More than one column is named {listing(filter(None, twice))}.")
    return {
        name or f"unnamed_{at + 1}": cells.alias("")
        for at, (name, cells) in enumerate(pairs)
        if name or cells.null_count() < len(cells)
    }


def is_one_row(data: Mapping[Any, Any]) -> bool:
    """Say whether a dict holds single values rather than columns."""
    return not any(hasattr(each, "__len__") and not isinstance(each, str) for each in data.values())


def _columns(data: Any) -> Iterable[tuple[object, pl.Series]]:
    """Yield the name and the cells of each column."""
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return zip(data.columns, data.get_columns(), strict=True)
    if hasattr(data, "iloc"):
        if data.ndim == 1:
            return _columns(data.to_dict())
        return ((name, _from_pandas(cells)) for name, cells in data.items())
    if isinstance(data, Mapping):
        single = is_one_row(data)
        return ((name, _series([each] if single else each)) for name, each in data.items())
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return ((at + 1, _series(cells)) for at, cells in enumerate(data.T))
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return ((name, _series([row.get(name) for row in data])) for name in names)
    if hasattr(data, "__arrow_c_stream__"):
        return _columns(pl.DataFrame(data))
    raise InputError(
        "data must be a path, a data frame, a dict, a list of dicts or a 2-D array, "
        f"not {type(data).__name__}."
    )


def _from_pandas(cells: Any) -> pl.Series:
    """Convert a pandas column, with or without pyarrow."""
    if cells.dtype == "category" and cells.cat.ordered:
        order = pl.Enum([str(level) for level in cells.cat.categories])
        return order.categories.gather(
            pl.Series(cells.cat.codes.to_numpy()).replace(-1, None)
        ).cast(order)
    try:
        converted = pl.Series(cells.rename(""))
    except (ImportError, TypeError, ValueError, NotImplementedError, pl.exceptions.PolarsError):
        converted = None
    if converted is None or not _is_plain(converted):
        converted = _series(cells.astype(object).where(cells.notna(), None).tolist())
    return (
        converted.cast(pl.String).cast(pl.Categorical) if cells.dtype == "category" else converted
    )


def _series(values: Any) -> pl.Series:
    """Make a column of values, as text if they are of several kinds."""
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise InputError("A dict must hold one value for every column, or a list for every column.")
    if hasattr(values, "iloc"):
        return _from_pandas(values)
    try:
        cells = pl.Series(values)
        if _is_plain(cells):
            return cells
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        pass
    return _as_text(values)


def _as_text(values: Iterable[object]) -> pl.Series:
    """Write any values as text."""
    return pl.Series([None if each is None else str(each) for each in values], dtype=pl.String)


def plain(cells: pl.Series) -> pl.Series:
    """Bring a column to one of the kinds that the column types read."""
    cells = cells.alias("")
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / (1e6 * SECONDS_A_DAY)
    if cells.dtype in (pl.Time, pl.Null):
        return cells.cast(pl.String)
    return cells if _is_plain(cells) else _as_text(cells.to_list())


def _is_plain(cells: pl.Series) -> bool:
    """Say whether a column holds numbers, times, booleans or text."""
    labels = (pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Null)
    return cells.dtype.is_numeric() or cells.dtype.is_temporal() or cells.dtype in labels
