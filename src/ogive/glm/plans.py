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
# No Hessian of more entries is stored.
MOST_ENTRIES = 1 << 25
# What a Hessian is worth in passes, beside the next best thing for dense and for sparse rows.
DENSE_WORTH, SPARSE_WORTH = 15, 40
# A subspace of this many directions holds most of what columns have in common.
SUBSPACE_SIZE = 128
# Beside a factor with many levels, this many other columns can be kept exact.
MOST_BESIDE_FACTOR = 600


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
    rows, width, entries = problem.rows, problem.width, problem.row_entries
    outputs = 1 if isinstance(problem.loss, Squared) else problem.outputs
    entry_cost = 0.6 + 0.1 * problem.outputs if problem.dense else 1.2 + 0.7 * problem.outputs
    one_pass = 30_000 + rows * (entry_cost * entries + 10 * problem.outputs) + 30 * width * problem.outputs
    budget = (DENSE_WORTH if problem.dense else SPARSE_WORTH) * one_pass
    # Without a ridge nothing but a whole Hessian can vouch for the optimum.
    if effort is Effort.EXACT or not (penalised or effort is Effort.BY_FACE):
        budget = inf

    def plan(kind: Any, grams: float, size: float, sample: float, factorising: float) -> Plan:
        samples = problem.dense and effort is not Effort.EXACT and size > 12
        sample = max(sample, FEWEST_SAMPLED, LEAST_SHARE * rows) if outputs == 1 or kind is WholeSoftmax else sample
        sample = sample if samples and (3 * sample < rows or (outputs > 1 and kind is not WholeSoftmax and size > 24)) else inf
        row_cost = size**2 * (0.012 if problem.dense else 0.8) + size
        cost = grams * min(sample, rows) * row_cost + factorising
        return Plan(kind, sample, cost, cost / one_pass)

    if problem.coupled and (width * outputs) ** 2 <= MOST_ENTRIES:
        pairs, size = outputs * (outputs - 1) / 2, width * outputs
        whole = plan(WholeSoftmax, pairs, entries, 10 * ROWS_PER_COLUMN * size, size**3 / 100)
        if whole.cost <= budget / (1.5 if problem.dense else 3):
            return whole
    if not problem.dense and width > 500 and (outputs == 1 or effort is not Effort.BY_FACE):
        first, last = problem.exclusive_columns
        beside = width - (last - first)
        if beside <= MOST_BESIDE_FACTOR and outputs * beside * width <= MOST_ENTRIES and effort is not Effort.BY_FACE:
            return plan(Eliminated, outputs, entries, inf, outputs * width * beside**2 / 30)
    whole = plan(ByOutput, outputs, entries, ROWS_PER_COLUMN * width, outputs * width**3 / 150)
    if (whole.cost <= budget or width <= SUBSPACE_SIZE) and outputs * width**2 <= MOST_ENTRIES:
        return whole
    if problem.dense and effort is not Effort.BY_FACE and outputs * SUBSPACE_SIZE**2 <= MOST_ENTRIES and rows > 4 * SUBSPACE_SIZE and width < 2 * rows:
        return plan(Subspace, outputs, SUBSPACE_SIZE, ROWS_PER_COLUMN * SUBSPACE_SIZE, 2 * one_pass)
    return Plan(HeavyAndLight, inf, 3 * one_pass, 3)
