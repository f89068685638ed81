"""Which kind of Hessian a problem can afford, by a rough model of costs in nanoseconds.

No choice here changes the optimum. They trade the cost of Hessians against the number of passes.
"""

from enum import Enum
from math import inf
from typing import Any, NamedTuple

from ogive.glm.losses import Squared
from ogive.glm.partial_hessians import Eliminated, HeavyAndLight, Subspace
from ogive.glm.preconditioners import ByOutput, WholeSoftmax
from ogive.glm.problem import Problem

# A sample of this many rows a column gives a Hessian within about a third of the true one.
ROWS_PER_COLUMN = 10
# For narrow tables a far better one costs little: this many rows, or this share of them.
FEWEST_SAMPLED, LEAST_SHARE = 12_000, 1 / 16
# Past this many multiplications for all the classes, each has a sample of its own.
BY_CLASS_PRODUCTS, FEWEST_BY_CLASS = 3e7, 500
# Up to this many columns, a row's part of the Hessian costs no more than drawing it would.
NARROW = 12
# No Hessian of more entries is stored.
MOST_ENTRIES = 1 << 25
# What a Hessian is worth in passes, beside the next best thing for dense and for sparse rows.
DENSE_WORTH, SPARSE_WORTH = 15, 40
# Up to this many softmax coefficients, an L1 fit is far surer with their whole Hessian.
SMALL_FACE = 700
# A subspace of this many directions holds most of what columns have in common.
SUBSPACE_SIZE = 128
# In a table wider than the first, a factor's levels are eliminated if at most the second remain.
FEWEST_BESIDE_FACTOR, MOST_BESIDE_FACTOR = 300, 600


class Effort(Enum):
    """How closely the preconditioner follows the Hessian."""

    EXACT = "the Hessian itself at every step, if it fits in memory"
    FASTEST = "whatever reaches the optimum soonest"
    SELDOM = "a change of coordinates now and then, leaving the work to the method"
    BY_FACE = "one that can be factorised anew for each set of nonzero coefficients"


class Plan(NamedTuple):
    """A kind of preconditioner, the rows that it samples, and its cost in time and in passes."""

    kind: Any
    sample: float
    cost: float
    price: float


def make_plan(problem: Problem, effort: Effort, penalised: bool) -> Plan:
    """Return the best kind of preconditioner that is worth its cost."""
    costs, width = _Costs(problem, effort), problem.width
    outputs, by_face = costs.outputs, effort is Effort.BY_FACE
    worth: float = DENSE_WORTH if problem.dense else SPARSE_WORTH
    # Without a penalty only a whole Hessian can vouch for the optimum, unless the table is so
    # wide that it is fitted without error.
    if effort is Effort.EXACT or not (penalised or by_face or problem.rows < width):
        worth = inf
    if problem.coupled and (width * outputs) ** 2 <= MOST_ENTRIES:
        whole = costs.whole_softmax()
        # Blocks by class are a close second, except on a face, where they must be iterated.
        share = 3 if by_face else 0.7 if problem.dense else 0.3
        if whole.price <= share * worth or (by_face and width * outputs <= SMALL_FACE):
            return whole
    if not (problem.dense or by_face) and width > FEWEST_BESIDE_FACTOR:
        first, last = problem.exclusive_columns
        beside = width - (last - first)
        if beside <= MOST_BESIDE_FACTOR and outputs * beside * width <= MOST_ENTRIES:
            border = width * beside * (30 + beside / 30)
            if (exact := costs.by_output(Eliminated, problem.row_entries, border)).price <= worth:
                return exact
    own = costs.by_output(ByOutput, problem.row_entries, costs.factorising(width))
    if (own.price <= worth or width <= SUBSPACE_SIZE) and outputs * width**2 <= MOST_ENTRIES:
        return own
    tall = problem.rows > max(width / 2, 4 * SUBSPACE_SIZE)
    if problem.dense and tall and not by_face and outputs * SUBSPACE_SIZE**2 <= MOST_ENTRIES:
        return costs.by_output(Subspace, SUBSPACE_SIZE, 2 * costs.one_pass / outputs)
    return Plan(HeavyAndLight, inf, 3 * costs.one_pass, 3)


class _Costs:
    """What passes, Gram matrices and factorisations cost on one core."""

    def __init__(self, problem: Problem, effort: Effort) -> None:
        self.rows, self.width, self.dense = problem.rows, problem.width, problem.dense
        self.entries, self.effort = problem.row_entries, effort
        # Several linear targets share one Hessian.
        self.outputs = 1 if isinstance(problem.loss, Squared) else problem.outputs
        entry = 0.6 + 0.1 * problem.outputs if self.dense else 1.2 + 0.7 * problem.outputs
        by_row, by_column = entry * self.entries + 10 * problem.outputs, 30 * problem.outputs
        self.one_pass = 30_000 + self.rows * by_row + self.width * by_column

    def factorising(self, size: int) -> float:
        """Return the cost of a Cholesky factor, or of one for each face that a step tries."""
        return size**3 / 150 if self.effort is not Effort.BY_FACE else size**3 / 40 + 10 * size**2

    def whole_softmax(self) -> Plan:
        """Plan for a Gram matrix for each pair of classes."""
        size = self.width * self.outputs
        sample = self._long_sample(10 * ROWS_PER_COLUMN * size)
        pairs = self.outputs * (self.outputs - 1) / 2
        return self._plan(WholeSoftmax, pairs, self.entries, sample, self.factorising(size))

    def by_output(self, kind: Any, entries: float, factorising: float) -> Plan:
        """Plan for a Gram matrix for each output."""
        sample = ROWS_PER_COLUMN * entries
        if kind is not Subspace:
            # Each of several classes has curvature in few of the rows.
            by_class = (
                self.outputs > 1 and self.outputs * self.rows * entries**2 > BY_CLASS_PRODUCTS
            )
            sample = max(sample, FEWEST_BY_CLASS) if by_class else self._long_sample(sample)
            sample = sample if self._may_sample() else inf
        return self._plan(kind, self.outputs, entries, sample, self.outputs * factorising)

    def _long_sample(self, rows: float) -> float:
        rows = max(rows, FEWEST_SAMPLED, LEAST_SHARE * self.rows)
        return rows if self._may_sample() and 3 * rows < self.rows else inf

    def _may_sample(self) -> bool:
        separate = self.effort is Effort.BY_FACE and self.outputs > 1 and self.rows < FEWEST_SAMPLED
        return (
            self.dense
            and self.effort is not Effort.EXACT
            and self.entries > NARROW
            and not separate
        )

    def _plan(
        self, kind: Any, grams: float, entries: float, sample: float, factorising: float
    ) -> Plan:
        by_row = entries**2 * (0.012 if self.dense else 0.8) + entries
        cost = grams * min(sample, self.rows) * by_row + factorising
        return Plan(kind, sample, cost, cost / self.one_pass)
