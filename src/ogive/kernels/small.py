"""The operations of Newton's method on a small table, so that a whole fit is one call.

The table is copied twice, centred and a column at a time: exactly for the last passes, and roughly,
which is nearly always in single precision, for the first ones and for the Hessians.
"""

from collections.abc import Callable
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numba import boolean, float64, types
from numpy.typing import DTypeLike

from ogive.kernels.grams import COLUMN_TILE, adder
from ogive.kernels.jit import aligned, array, entry, inlined, piece, type_of
from ogive.kernels.lanes import strip, total, zeros
from ogive.kernels.passes import MOST_LANES, by_row, fused, pieces
from ogive.kernels.rowwise import Array, Rule

# The least share of a column that must be its own for a Hessian to be of use, in units of rounding.
HEALTHY = 30
# So many rows stay in the cache while they are turned into columns.
TURNED_ROWS = 256
# The rows of `Table.vectors`.
COEF, ORIGIN, STEP, LOSS_GRADIENT, GRADIENT = range(5)

_compiled: dict[Any, Any] = {}


class Table(NamedTuple):
    """All that the operations work on.

    Attributes
    ----------
    pieces : tuple
        A pass and its ways for each of the two copies, and the `adder`.
    run, period : int
        Passes and Hessians take a run of rows out of every period.
    exact, rough : ndarray
        The columns, and below them some scratch space.
    vectors : ndarray of shape (5, outputs, width)
    matrices : ndarray
        The Hessian of each independent problem, and then its factor.
    """

    pieces: Any
    rows: tuple[Array, Array, Array]
    ridge: Array
    coupled: bool
    run: int
    period: int
    exact: Array
    rough: Array
    kept: Array
    sums: Array
    vectors: Array
    matrices: Array
    grams: Array


class Fitter:
    """A packed table of (target, weight, offset) `rows`, on which a policy for steps can be run."""

    def __init__(
        self,
        given: tuple[Array, Array],
        rows: tuple[Array, Array | None, Array | None],
        rule: Rule,
        ridge: Array,
        precision: DTypeLike,
    ) -> None:
        (values, centre), width, outputs = given, len(ridge), rule.kept
        count, coupled = len(values), rule.losses < outputs
        size = outputs * width // rule.losses
        # Rows of this length begin in different sets of the cache.
        length = (max(count, COLUMN_TILE) // MOST_LANES + 1 | 1) * MOST_LANES
        both = aligned((width + outputs) * (2 if precision is np.float32 else 3), length)
        exact, rough = both[: width + outputs], both[width + outputs :]
        rough = rough.view(precision).reshape(-1, length)
        self._work = (
            exact,
            rough,
            np.empty((outputs, count)),
            np.empty((outputs, 2 * MOST_LANES)),
            np.zeros((5, outputs, width)),
            np.empty((rule.losses, size, size)),
            np.empty((outputs * (outputs - 1) // 2 if coupled else outputs, width, width)),
        )
        self._data = by_row((rows[0].astype(np.float64, copy=False), *rows[1:])), ridge, coupled
        if (found := _compiled.get(key := (rule.each_row, values.dtype, precision))) is None:
            found = _compiled[key] = self._compile(rule, values)
        pack, self._pieces, self._operations, self._kinds = found
        pack(values, centre, exact[:width], rough)
        self.columns, self._losses = exact[:width, :count], rule.losses

    def run(
        self, policy: Any, start: Array, stride: int, goal: Any, trail: Array
    ) -> tuple[int, Array]:
        """Step from a start, on one run of rows in every `stride`. Return the steps and the end."""
        vectors = self._work[4]
        vectors[ORIGIN], vectors[STEP] = start, 0
        run = COLUMN_TILE if stride == 1 else MOST_LANES
        table = Table(self._pieces, *self._data, run, run * stride, *self._work)
        if (loop := _compiled.get(key := (policy, self._operations))) is None:
            kinds = *self._kinds, type_of(goal), type_of(trail)
            loop = _compiled[key] = entry(policy, *kinds)
        return loop(table, *self._operations, goal, trail), vectors[COEF]

    def last_pass(self) -> tuple[Array, Array, Array]:
        """Return the loss at the end, its gradient, and whatever the rule kept."""
        _, _, kept, sums, vectors, *_ = self._work
        return sums[: self._losses, 0], vectors[LOSS_GRADIENT], kept

    def _compile(self, rule: Rule, values: Array) -> tuple[Callable[..., None], Any, Any, Any]:
        (exact, rough, kept, sums, *_), (rows, ridge, _), passes = self._work, self._data, []
        for columns in (exact, rough):
            own = (columns,), columns, ridge, rows, 0, columns, (kept, sums, exact)
            ways = pieces("columns", rule, own)
            passes.append((piece(fused, *map(type_of, (ways, *own))), ways))
        parts = *passes, adder(rough.dtype)
        table = type_of(Table(parts, *self._data, 0, 0, *self._work))
        operations = (
            piece(_move, table, float64, boolean, returns=float64),
            piece(_refresh, table, returns=boolean),
            piece(_direct, table, returns=types.UniTuple(float64, 2)),
        )
        pack = entry(_pack, array(values.dtype), *map(type_of, (ridge, exact, rough)))
        return pack, parts, operations, (table, *map(type_of, operations))


def _pack(values: Array, centre: Array, exact: Array, rough: Array) -> None:
    """Write out the transpose of X − centre twice, below a row of ones if there is room for one."""
    ones, zero = len(exact) - len(centre), zeros(rough, 1)
    for first in range(0, len(values), TURNED_ROWS):
        source = values[first : first + TURNED_ROWS]
        for row in range(len(source)):
            exact[0, first + row] = 1
        for column in range(len(centre)):
            target, shift = exact[ones + column, first:], centre[column]
            for row in range(len(source)):
                target[row] = source[row, column] - shift
        for at in range(0, len(source), len(zero)):
            turned = strip(exact, first + at, len(source) - at, zero)
            for column in range(len(exact)):
                strip(rough, first + at, len(zero), zero)[column] = turned[column]


def _move(table: Table, share: float, exact: bool) -> float:
    vectors, ridge, boost = table.vectors, table.ridge, table.period / table.run
    _, outputs, width = vectors.shape
    rounded, gradient = table.rough[width + outputs :], vectors[LOSS_GRADIENT]
    for k in range(outputs):
        for j in range(width):
            vectors[COEF, k, j] = vectors[ORIGIN, k, j] - share * vectors[STEP, k, j]
            rounded[k, j], gradient[k, j] = vectors[COEF, k, j], 0
    rows, period, out = table.rows, table.period, (table.kept, table.sums, gradient)
    if exact and boost == 1:
        (one_pass, ways), columns = table.pieces[0], table.exact
        scratch = columns[width : width + outputs, : table.run]
        one_pass(ways, (columns[:width],), vectors[COEF], ridge[:0], rows, period, scratch, out)
    else:
        (quick_pass, its_ways), copies = table.pieces[1], table.rough
        spare, coef = copies[width : width + outputs, : table.run], rounded[:outputs, :width]
        quick_pass(its_ways, (copies[:width],), coef, ridge[:0], rows, period, spare, out)
    cost = 0.0
    for k in range(outputs):
        cost += boost * table.sums[k, 0]
        for j in range(width):
            pull = ridge[j] * vectors[COEF, k, j]
            vectors[GRADIENT, k, j] = boost * gradient[k, j] + pull
            cost += pull * vectors[COEF, k, j] / 2
    return cost


def _refresh(table: Table) -> bool:
    (_, outputs, width), matrices, grams = table.vectors.shape, table.matrices, table.grams
    _measure(table)
    _clear(matrices)
    pair, boost = 0, table.period / table.run
    for k in range(outputs):
        if table.coupled:  # As in `by_pairs`, and for the lower triangle alone.
            for other in range(k):
                for j in range(width):
                    for i in range(width):
                        value = boost * grams[pair, max(i, j), min(i, j)]
                        matrices[0, k * width + j, k * width + i] += value
                        matrices[0, other * width + j, other * width + i] += value
                        matrices[0, k * width + j, other * width + i] = -value
                pair += 1
        else:
            for j in range(width):
                for i in range(j + 1):
                    matrices[k, j, i] = boost * grams[k, j, i]
    for matrix in matrices:
        for j in range(width):
            # A shift common to all classes has no slope, so it may be given any curvature.
            shift = matrix[j, j] * table.coupled
            for row in range(j, len(matrix), width):
                matrix[row, row] += table.ridge[j]
                for column in range(j, row + 1, width):
                    matrix[row, column] += shift
        if not _factorise(matrix, HEALTHY * np.finfo(table.rough.dtype).eps):
            return False
    return True


@inlined
def _measure(table: Table) -> None:
    """Take the lower triangle of a Gram matrix for each output, or for each pair of classes."""
    zero, weight, rows = zeros(table.kept, 2), table.rows[1], table.kept.shape[1]
    width, add = table.grams.shape[1], table.pieces[2]
    weights, spare = table.exact[width:], table.rough[width : 2 * width]
    _clear(table.grams)
    for first in range(0, rows, table.period):
        count, pair = min(table.run, rows - first), 0
        for k in range(len(table.kept)):
            for other in range(k if table.coupled else 1):
                for at in range(0, count, len(zero)):
                    kept = strip(table.kept, first + at, count - at, zero)
                    value = kept[k] * kept[other] if table.coupled else kept[k]
                    if table.coupled and len(weight):
                        value *= strip(weight, first + at, count - at, zero)[0]
                    strip(weights, at, len(zero), zero)[0] = value
                add(table.rough[:width, first : first + count], weights, spare, table.grams[pair])
                pair += 1


def _direct(table: Table) -> tuple[float, float]:
    vectors, size, gain, bound = table.vectors, table.matrices.shape[1], 0.0, 0.0
    _, outputs, width = vectors.shape
    for problem in range(len(table.matrices)):
        factor, solved = table.matrices[problem], table.exact[width]
        for row in range(size):
            left = vectors[GRADIENT, problem + row // width, row % width]
            for column in range(row):
                left -= factor[row, column] * solved[column]
            solved[row] = left / factor[row, row]
            gain += solved[row] * solved[row] / 2
        for row in range(size - 1, -1, -1):
            value = vectors[STEP, problem + row // width, row % width] = (
                solved[row] / factor[row, row]
            )
            for column in range(row):
                solved[column] -= factor[row, column] * value
    for k in range(outputs):
        for j in range(width):
            slope, vectors[ORIGIN, k, j] = abs(vectors[GRADIENT, k, j]), vectors[COEF, k, j]
            if not table.ridge[0]:  # Balancing the intercept shifts each slope by its column's mean.
                slope += abs(vectors[GRADIENT, k, 0] * table.grams[0, j, 0] / table.grams[0, 0, 0])
            if j or table.ridge[0]:
                bound += slope * slope / (2 * table.ridge[j] + 1e-200)
    return gain, bound


@inlined
def _factorise(matrix: Array, least_share: float) -> bool:
    """Overwrite a lower triangle with its Cholesky factor, and say whether that is healthy."""
    zero = zeros(matrix, 1)
    for row in range(len(matrix)):
        for column in range(row + 1):
            products = zero
            for at in range(0, column, len(zero)):
                earlier = strip(matrix, at, column - at, zero)
                products += earlier[row] * earlier[column]
            left = matrix[row, column] - total(products)
            if column < row:
                matrix[row, column] = left / matrix[column, column]
            elif left > least_share * matrix[row, row]:
                matrix[row, row] = sqrt(left)
            else:
                return False
    return True


@inlined
def _clear(matrices: Array) -> None:
    for each in range(len(matrices)):
        for row in range(matrices.shape[1]):
            for column in range(matrices.shape[2]):
                matrices[each, row, column] = 0
