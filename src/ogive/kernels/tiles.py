"""Products of matrices that are small enough to stay in the cache.

Each holds a block of its result in registers while it runs along the factors (Goto and van de Geijn
2008). BLAS first repacks its factors, which for a few outputs costs more than the product does.
The rows of `right` must be contiguous, and the arithmetic is in the type of `left`.
"""

from collections.abc import Callable

from numba import intp

from ogive.kernels.jit import inlined
from ogive.kernels.lanes import double_zeros, totals, zeros
from ogive.kernels.rowwise import Array, Stack, Values
from ogive.kernels.strips import accumulators, address, prefetch, strip

# A range of columns, and an address to prefetch with the bytes to add to it at each turn.
Span = tuple[int, int]
Fetch = tuple[int, int]


def _dots(height: int) -> Callable[..., None]:
    """Make the code for a block of `add_dots`: so many rows of `left`, and four of `right`."""
    size = 4 * height

    @inlined
    def add(sums: Stack, left: Stack, right: Stack, row: int, column: int, ahead: int) -> None:
        for n in range(4):
            # Past the last row, that one is repeated, and its results are dropped.
            other = min(column + n, len(right) - 1)
            if height == 1:
                prefetch(address(right, other) + ahead)
            values = right[other]
            for m in range(height):
                sums[4 * m + n] += left[row + m] * values

    @inlined
    def block(left: Array, right: Array, row: int, column: int, ahead: int, out: Array) -> None:
        zero = zeros(left, 1)
        sums, lanes = accumulators(size, zero), len(zero)
        rest = right.shape[1] % lanes
        whole = right.shape[1] - rest
        for at in range(0, whole, lanes):
            lefts, rights = strip(left, at, lanes, zero), strip(right, at, lanes, zero)
            add(sums, lefts, rights, row, column, ahead)
        if rest:
            lefts, rights = strip(left, whole, rest, zero), strip(right, whole, rest, zero)
            add(sums, lefts, rights, row, column, ahead)
        for m in range(height):
            four = totals(sums[4 * m], sums[4 * m + 1], sums[4 * m + 2], sums[4 * m + 3])
            strip(out, column, len(right) - column, double_zeros(four))[row + m] += four

    return block


def _sums(height: int, registers: int, chains: int) -> Callable[..., int]:
    """Make the code for so many rows of `add_product`, so many registers at a time.

    An addition must wait for the last one to the same register, so a small block adds up several
    `chains` side by side.
    """
    size = height * chains

    @inlined
    def block(left: Array, right: Stack, row: int, zero: Values, fetch: Fetch, out: Stack) -> None:
        sums, depth = accumulators(size, zero), len(right)
        for inner in range(0, depth - depth % chains, chains):
            if height > 1:
                prefetch(fetch[0] + inner * fetch[1])
            for chain in range(chains):
                values = right[inner + chain]
                for m in range(height):
                    sums[height * chain + m] += left[row + m, inner + chain] * values
        for inner in range(depth - depth % chains, depth):
            for m in range(height):
                sums[m] += left[row + m, inner] * right[inner]
        for m in range(height):
            for chain in range(1, chains):
                sums[m] += sums[height * chain + m]
            out[row + m] += sums[m]

    @inlined
    def rows(left: Array, right: Array, row: int, span: Span, fetch: Fetch, out: Array) -> int:
        zero, (at, last), (place, step) = zeros(left, registers), span, fetch
        lanes = len(zero)
        while at + lanes <= last:
            rights, outs = strip(right, at, lanes, zero), strip(out, at, lanes, zero)
            block(left, rights, row, zero, (place, step), outs)
            at, place = at + lanes, place + step * len(right)
        if registers <= 2 and at < last:  # Longer blocks leave the rest to shorter ones.
            rights, outs = strip(right, at, last - at, zero), strip(out, at, last - at, zero)
            block(left, rights, row, zero, (place, step), outs)
        return at

    return rows


_three_dots, _one_dot = _dots(3), _dots(1)
_five_rows, _four_rows = _sums(5, 2, 1), _sums(4, 2, 1)
_long_row, _short_row = _sums(1, 8, 1), _sums(1, 2, 4)


@inlined
def add_dots(left: Array, right: Array, lower: bool, ahead: int, out: Array) -> None:
    """Add left · rightᵀ to `out`. With `lower`, skip the blocks above the diagonal.

    Memory `ahead` bytes past each row of `right` is prefetched.
    """
    for column in range(0, len(right), 4):
        row = column if lower else 0
        while row + 3 <= len(left):
            _three_dots(left, right, row, column, ahead, out)
            row += 3
        while row < len(left):
            _one_dot(left, right, row, column, ahead, out)
            row += 1


@inlined
def add_product(left: Array, right: Array, upcoming: Array, out: Array) -> None:
    """Add left · right to `out`, and meanwhile prefetch the `upcoming` rows."""
    lanes, length = len(zeros(left, 2)), right.shape[1]
    row = first = intp(0)  # Not a literal, for which Numba would compile everything again.
    iterations = -(-length // lanes) * len(right)
    place, step = _plan_prefetch(upcoming, len(left) // 5 * iterations)
    while row + 5 <= len(left):
        _five_rows(left, right, row, (first, length), (place, step), out)
        row, place = row + 5, place + step * iterations
    while row < len(left):
        rest = _long_row(left, right, row, (first, length), (first, first), out)
        _short_row(left, right, row, (rest, length), (first, first), out)
        row += 1


@inlined
def add_lower_product(left: Array, right: Array, upcoming: Array, out: Array) -> None:
    """Run `add_product` on the lower triangle's blocks. Sizes must be padded to whole blocks."""
    lanes, first = len(zeros(left, 2)), intp(0)
    place, step = _plan_prefetch(
        upcoming, len(left) // 4 * (len(left) // lanes + 1) * len(right) // 2
    )
    for row in range(0, len(left), 4):
        blocks = row // lanes + 1
        _four_rows(left, right, row, (first, blocks * lanes), (place, step), out)
        place += step * blocks * len(right)


@inlined
def _plan_prefetch(upcoming: Array, iterations: int) -> Fetch:
    """Return the address and stride that spread the prefetch of some rows over a loop."""
    start = address(strip(upcoming, 0, 0, zeros(upcoming, 1)), 0)
    return start, min(len(upcoming) * upcoming.strides[0] // max(iterations, 1) + 1, 64)
