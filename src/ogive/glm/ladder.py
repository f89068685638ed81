"""The ladder of Hessians that a fit may climb, by a rough model of costs in nanoseconds.

A fit begins on the rung that is likely to be quickest. Each later one is dearer and surer: double
precision, then all the rows and a fuller structure, and at last a fresh Hessian at every step.
"""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ogive.glm.hessian import low_rank
from ogive.glm.hessian.cholesky import MOST_ENTRIES
from ogive.glm.hessian.full import AllClasses, PerOutput
from ogive.glm.hessian.low_rank import LowRank
from ogive.glm.hessian.row_space import RowSpace
from ogive.glm.hessian.schur import EliminatedFactor, HeavyColumns
from ogive.glm.hessian.structure import Hessian
from ogive.glm.objective import Point
from ogive.glm.penalty import Terms
from ogive.glm.problem import Problem
from ogive.glm.proximal.direct import Direct, SquareRoot, candidates
from ogive.glm.proximal.iterative import ByColumn, Iterative

# A sample of this many rows a column gives a Hessian within about a third of the true one.
ROWS_PER_COLUMN = 10
# For narrow tables a far better one costs little: this many rows, or this share of them.
FEWEST_SAMPLED, LEAST_SHARE = 12_000, 1 / 16
# Up to this many columns, a row's part of the Hessian costs no more than drawing it would.
NARROW = 12
# How many passes a Hessian is worth, beside the next best thing, for dense and for sparse rows.
DENSE_WORTH, SPARSE_WORTH = 15, 40
# A Hessian too cheap to economise on, and one worth taking in single precision.
TRIFLING, COSTLY = 1e5, 1e6
# A factor's levels are eliminated if at most this many columns remain.
MOST_BESIDE_FACTOR = 600
# An interior-point fit takes about this many steps.
INTERIOR_STEPS = 25


class Plan(NamedTuple):
    """One rung of the ladder.

    Attributes
    ----------
    complete : bool
        Whether the structure leaves out nothing that links the coefficients.
    price : float
        What one such Hessian costs, in passes.
    sampled : float
        How many rows it is measured on, or infinity for all.
    fresh : bool
        Whether it is measured anew at every step.
    """

    structure: type[Hessian]
    complete: bool
    price: float
    sampled: float = inf
    precision: DTypeLike = np.float64
    fresh: bool = False

    @property
    def iterative(self) -> bool:
        """Whether the structure solves for its step by products with the true Hessian."""
        return issubclass(self.structure, Iterative)


def ladder(point: Point, exact: bool) -> list[Plan]:
    """Return the rungs for a fit from a point. An `exact` one has only the last."""
    problem = point.problem
    costs = Costs(problem)
    options = costs.smooth(point) if point.penalty.smooth else costs.proximal(point)
    worth = DENSE_WORTH if problem.dense else SPARSE_WORTH
    # Without a ridge, only a complete Hessian proves anything soon.
    needs_all = exact or (len(point.penalty.free) > low_rank.RANK and problem.rows > problem.width)
    rungs: list[Plan] = []
    for plan in options:
        whole = costs.on_all_rows(plan)
        allowed = worth * (0.5 if plan.structure is AllClasses else 1)
        # A start in the span of the rows leaves that Hessian nothing to do, so it is never first.
        begins = plan.structure is not RowSpace and (needs_all or plan.price <= allowed)
        if not rungs or whole.price < rungs[0].price / 2:
            rungs.insert(0, whole)
        if begins:
            break
    if rungs[0].structure is not plan.structure:
        rungs.insert(0, whole)
    fullest = rungs.pop() if rungs[-1].fresh else rungs[-1]
    top = [fullest._replace(fresh=True), *costs.square_root(point, fullest)]
    quick = top[0].complete and top[0].price * costs.one_pass < TRIFLING
    if problem.precision == np.float32:
        return [(top[0] if quick else plan)._replace(precision=np.float32), *top]
    if exact or quick:
        return top
    single = problem.dense and (plan.price * costs.one_pass > COSTLY or not plan.complete)
    single &= not plan.fresh
    rough = [plan._replace(precision=np.float32)] if single else []
    return [*rough, *([plan] if plan.sampled < inf else []), *rungs, *top]


class Costs:
    """What passes, Gram matrices and factorisations cost on one core."""

    def __init__(self, problem: Problem) -> None:
        self.problem, outputs = problem, problem.outputs
        entry = 0.6 + 0.1 * outputs if problem.dense else 1.2 + 0.7 * outputs
        by_row = entry * problem.row_entries + 10 * outputs
        self.one_pass = 30_000 + problem.rows * by_row + problem.width * 30 * outputs
        self._for_all: dict[type[Hessian], float] = {}

    def so_far(self) -> float:
        """Return the cost of the passes and faces so far. A face costs about three factors."""
        return self.problem.passes * self.one_pass + 3 * cube(1) * self.problem.factorised

    def smooth(self, point: Point) -> Iterator[Plan]:
        """Yield the structures that fit in memory, from the fullest to the cheapest."""
        problem = self.problem
        rows, width, entries = problem.rows, problem.width, problem.row_entries
        grams, coupled = problem.curvatures, problem.coupled
        size = width * (problem.outputs - 1)
        if coupled and size**2 <= MOST_ENTRIES:
            sample = self._long_sample(10 * ROWS_PER_COLUMN * size)
            yield self._plan(AllClasses, True, grams * (grams - 1) / 2, entries, sample, cube(size))
        if not problem.dense and width > MOST_BESIDE_FACTOR / 2:
            first, last = problem.exclusive_columns
            beside = width - (last - first)
            if beside <= MOST_BESIDE_FACTOR and grams * beside * width <= MOST_ENTRIES:
                border = grams * width * beside * (30 + beside / 30)
                yield self._plan(EliminatedFactor, not coupled, grams, entries, inf, border)
        spanned = self.row_space(point)
        if coupled and spanned is not None:
            yield spanned
        if grams * width**2 <= MOST_ENTRIES and not (coupled and spanned):
            sample = self._sample_by_output(entries)
            own = self._plan(PerOutput, not coupled, grams, entries, sample, grams * cube(width))
            yield own
            if width <= low_rank.RANK:
                return
        if not coupled and spanned is not None:
            yield spanned
        rank = low_rank.RANK
        if problem.dense and rows > max(width / 2, 4 * rank) and grams * rank**2 <= MOST_ENTRIES:
            sample = ROWS_PER_COLUMN * rank if problem.in_memory else inf
            yield self._plan(LowRank, False, grams, rank, sample, 2 * self.one_pass)
        else:
            self._for_all[HeavyColumns] = 3
            yield Plan(HeavyColumns, False, 3)

    def row_space(self, point: Point) -> Plan | None:
        """Plan for the span of the rows, if that is much smaller than that of the columns."""
        problem = self.problem
        size = problem.rows * max(problem.outputs - 1, 1) if problem.coupled else problem.rows
        if size**2 > MOST_ENTRIES or (price := self.span_price(point.penalty)) == inf:
            return None
        whole = problem.curvatures * problem.rows * problem.rows**2 * 0.012
        price += (
            whole * (problem.outputs / 2 if problem.coupled else 1) + cube(size)
        ) / self.one_pass
        self._for_all[RowSpace] = price
        return Plan(RowSpace, False, price)

    def span_price(self, penalty: Terms) -> float:
        """Return the passes that it takes to rewrite a wide table in the span of its rows."""
        problem = self.problem
        rows, free = problem.rows, len(penalty.free)
        if not problem.in_memory or problem.width <= 2 * rows + 1 or rows**2 > MOST_ENTRIES:
            return inf
        if penalty.blocks or not penalty.smooth or rows < free < problem.width:
            return inf
        kernel = rows**2 * (0.012 * problem.width if problem.dense else 10)
        return (kernel + 3 * cube(rows)) / self.one_pass

    def proximal(self, point: Point) -> Iterator[Plan]:
        """Yield the structures for a penalty with kinks, likewise."""
        problem = self.problem
        size = int(np.count_nonzero(candidates(point)))
        by_column = problem.in_memory and not point.penalty.blocks
        if size**2 <= MOST_ENTRIES:
            entries = problem.row_entries * (
                size / problem.width if problem.dense else problem.outputs
            )
            sample = self._long_sample(ROWS_PER_COLUMN * size * (10 if problem.coupled else 1))
            direct = self._plan(Direct, True, 1, entries, sample, 4 * cube(size))
            yield direct
            if problem.dense or not by_column:
                return
        structure = ByColumn if by_column and not problem.dense else Iterative
        self._for_all[structure] = 10
        yield Plan(structure, False, 10, fresh=True)

    def interior(self, penalty: Terms) -> float:
        """Return the cost of an interior-point fit, or infinity if there can be none."""
        problem = self.problem
        entries = problem.outputs * problem.rows**2
        if problem.dense or not problem.in_memory or penalty.blocks or entries > MOST_ENTRIES:
            return inf
        factors = 3 * problem.outputs + 1 if problem.coupled else 1
        return INTERIOR_STEPS * (factors * cube(problem.rows) + 10 * entries + 10 * self.one_pass)

    def square_root(self, point: Point, fullest: Plan) -> list[Plan]:
        """Plan for a QR factorisation, where the fullest structure has no remedy of its own."""
        if fullest.structure not in (AllClasses, Direct):
            return []
        return [Plan(SquareRoot, True, 10 * self.problem.outputs * (fullest.price + 1), fresh=True)]

    def on_all_rows(self, plan: Plan) -> Plan:
        """Return a plan's structure without any sample."""
        return plan._replace(price=self._for_all[plan.structure], sampled=inf)

    def _sample_by_output(self, entries: float) -> float:
        """Return the rows for each output's Gram matrix. Each class has curvature in few rows."""
        problem, rows = self.problem, ROWS_PER_COLUMN * entries
        by_class = problem.curvatures * problem.rows * entries**2 * 0.012 > COSTLY / 3
        if problem.curvatures > 1 and by_class and problem.dense and problem.in_memory:
            return max(rows, 500)
        return self._long_sample(rows)

    def _long_sample(self, rows: float) -> float:
        problem = self.problem
        if not problem.in_memory:  # The rows that are held cost no pass.
            held = problem.source.held.design.shape[0]
            return held if problem.dense and rows < held < problem.rows else inf
        rows = max(rows, FEWEST_SAMPLED, LEAST_SHARE * problem.rows)
        pays = problem.dense and problem.row_entries > NARROW and 3 * rows < problem.rows
        return rows if pays else inf

    def _plan(
        self,
        structure: type[Hessian],
        complete: bool,
        grams: float,
        entries: float,
        sample: float,
        factorising: float,
    ) -> Plan:
        problem = self.problem
        by_row = grams * (entries**2 * (0.012 if problem.dense else 0.8) + entries)
        self._for_all[structure] = (problem.rows * by_row + factorising) / self.one_pass
        drawing = 8 * problem.rows + 3 * sample * problem.width if sample < inf else 0
        price = (min(sample, problem.rows) * by_row + drawing + factorising) / self.one_pass
        return Plan(structure, complete, price, sample)


def cube(size: int) -> float:
    """Return the cost of a Cholesky factor."""
    return size**3 / 150
