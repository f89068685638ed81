"""Scores for new rows, block by block."""

from collections.abc import Callable
from math import isfinite
from typing import Any

import numpy as np

from ogive.design import Array, Design
from ogive.design.device import DeviceDesign
from ogive.glm.fit import numerics
from ogive.glm.problem import refuse_columns
from ogive.sources import block_slices
from ogive.sources.device import device_slices

# Fewer entries than this are scored before a second thread could start.
INSTANT_ENTRIES = 1 << 14


def score_rows(
    design: Design,
    coef: Array,
    intercept: Array,
    offset: Array | None,
    finish: Callable[[Array], Array],
    threads: int | None = None,
) -> Array:
    """Return `finish(scores)`, which turns (outputs, rows) into an array with the rows first."""

    def score(design: Design, offset: Array | None) -> Array:
        scores = design.apply(coef)
        scores += intercept if offset is None else intercept + offset
        if not isfinite(scores.item() if scores.size == 1 else scores.sum()):
            refuse_columns(design)
        return finish(scores)

    if design.size <= INSTANT_ENTRIES:
        with np.errstate(invalid="ignore"):
            return score(design, offset)

    def write(rows: slice) -> None:
        out[rows] = score(design.take(rows), None if offset is None else offset[:, rows])

    sample = finish(np.zeros((len(coef), 1)))
    out = np.empty((design.shape[0], *sample.shape[1:]), sample.dtype)
    cut: Any = device_slices if isinstance(design, DeviceDesign) else block_slices
    with numerics():
        cut(design, len(coef), design.shape[0], threads).sweep(write)
    return out
