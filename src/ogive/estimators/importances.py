"""Selecting among a frame's columns when a category has a coefficient for each level."""

import inspect

import numpy as np

from ogive.design import Array
from ogive.errors import InputError
from ogive.estimators.frames import FrameLayout


def column_importances(coef: Array, layout: FrameLayout | None) -> Array:
    """Return |coef| for a numeric column and its range for a factor, summed over outputs."""
    if layout is None:
        return np.abs(coef).sum(axis=0)
    columns = np.split(coef, np.cumsum(layout.widths())[:-1], axis=1)
    sizes = (
        np.abs(column) if levels is None else np.ptp(column, axis=1)
        for column, levels in zip(columns, layout.levels, strict=True)
    )
    return np.array([size.sum() for size in sizes])


def check_selector(layout: FrameLayout) -> None:
    """Stop a `SelectFromModel` that is about to take each coefficient for a column.

    It would fail later with a bare IndexError. It reads `coef_` without asking the estimator
    anything, so the only sign of it is that it is among the callers of `fit`.
    """
    caller = inspect.currentframe() if max(layout.widths()) > 1 else None
    while caller is not None:
        if caller.f_globals.get("__name__") == "sklearn.feature_selection._from_model":
            if getattr(caller.f_locals.get("self"), "importance_getter", None) == "auto":
                raise InputError(
                    "SelectFromModel expects one coefficient for each column, but this frame's "
                    "categorical columns have one for each level. Give it "
                    "importance_getter='column_importances_', or encode the categories first."
                )
            return
        caller = caller.f_back
