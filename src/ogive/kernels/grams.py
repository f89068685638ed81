"""Gram matrices of narrow dense rows, centred, weighted and rounded a tile at a time."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ogive.kernels.jit import Piece, array, entry, inlined, piece, type_of
from ogive.kernels.lanes import doubled, prefetch, strip, zeros
from ogive.kernels.passes import ABSENT
from ogive.kernels.rowwise import Array
from ogive.kernels.tiles import add_dots, add_product

# Rows in a tile, when columns are contiguous and when rows are. Tiles are padded to whole strips.
COLUMN_TILE, ROW_TILE, PADDING = 256, 64, 32


def run(
    values: Array, by_column: bool, shift: Array, weights: Array | None, precision: DTypeLike
) -> Array:
    """Return the Gram matrices of X − shift, after a column of ones if `shift` has room for one."""
    width = len(shift)
    padded = width + -width % PADDING
    out = np.zeros((1 if weights is None else len(weights), width, padded))
    tile = (width, COLUMN_TILE) if by_column else (ROW_TILE, padded)
    weights = ABSENT if weights is None else np.ascontiguousarray(weights, np.float64)
    tiles = np.zeros((2, *tile), precision)
    loop, add = _compiled(by_column, values.dtype, tiles.dtype)
    loop(add, values, shift[None], weights, tiles, out)
    return out[:, :, :width]


@cache
def _compiled(by_column: bool, given: Any, precision: Any) -> tuple[Callable[..., None], Piece]:
    add, double = adder(precision, by_column), array(np.float64)
    kinds = type_of(add), array(given), double, double, array(precision, 3), array(np.float64, 3)
    return entry(_by_column if by_column else _by_row, *kinds), add


def adder(precision: DTypeLike, by_column: bool = True) -> Piece:
    """Return the loop that adds the Gram matrix of a tile to a lower triangle.

    It takes the tile, weights on their first row if they have any, a spare tile, and the triangle.
    """
    tile, double = array(precision), array(np.float64)
    return piece(_add_columns if by_column else _add_rows, tile, double, tile, double)


def _add_columns(plain: Array, weights: Array, spare: Array, out: Array) -> None:
    zero, count = zeros(plain, 4), plain.shape[1]
    for at in range(0, count if len(weights) else 0, len(zero)):
        weight, source = strip(weights, at, count - at, zero)[0], strip(plain, at, count - at, zero)
        for column in range(len(plain)):
            strip(spare, at, len(zero), zero)[column] = weight * source[column]
    add_dots(spare[:, :count] if len(weights) else plain, plain, True, 0, out)


def _add_rows(plain: Array, weights: Array, spare: Array, out: Array) -> None:
    zero, width = zeros(plain, 1), len(out)
    for row in range(len(plain) if len(weights) else 0):
        for at in range(0, width, len(zero)):
            scaled = weights[0, row] * strip(plain, at, len(zero), zero)[row]
            strip(spare, at, len(zero), zero)[row] = scaled
    add_product((spare if len(weights) else plain)[: len(plain), :width].T, plain, True, out)


def _by_column(
    add: Any, columns: Array, shift: Array, weights: Array, tiles: Array, out: Array
) -> None:
    zero, rows = zeros(tiles, 1), columns.shape[1]
    lanes, ones, wide = len(zero), shift.size - len(columns), doubled(zero)
    for first in range(0, rows, COLUMN_TILE):
        count = min(COLUMN_TILE, rows - first)
        plain = tiles[0, :, :count]
        for at in range(0, count, lanes):
            source, target = (
                strip(columns, first + at, count - at, wide),
                strip(plain, at, lanes, zero),
            )
            target[0] = 1.0
            for column in range(len(columns)):
                prefetch(source, column, COLUMN_TILE * columns.strides[1])
                target[ones + column] = source[column] - shift[0, ones + column]
        for each in range(len(out)):
            add(plain, weights[each:, first:], tiles[1], out[each])
    _mirror(out)


def _by_row(
    add: Any, values: Array, shift: Array, weights: Array, tiles: Array, out: Array
) -> None:
    zero, (rows, columns) = zeros(tiles, 1), values.shape
    lanes, ones, wide = len(zero), shift.size - columns, doubled(zero)
    for first in range(0, rows, ROW_TILE):
        count = min(ROW_TILE, rows - first)
        plain = tiles[0, :count]
        for row in range(count):
            plain[row, 0] = 1
            for at in range(0, columns, lanes):
                source = strip(values, at, columns - at, wide)
                prefetch(source, first + row, ROW_TILE * values.strides[0])
                centre = strip(shift, ones + at, columns - at, wide)[0]
                strip(plain, ones + at, plain.shape[1] - ones - at, zero)[row] = (
                    source[first + row] - centre
                )
        for each in range(len(out)):
            add(plain, weights[each:, first:], tiles[1], out[each])
    _mirror(out)


@inlined
def _mirror(out: Array) -> None:
    """Copy each lower triangle onto the upper one."""
    for each in range(len(out)):
        for row in range(out.shape[1]):
            for column in range(row):
                out[each, column, row] = out[each, row, column]
