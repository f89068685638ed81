"""The ladder of Hessians through which a fit escalates.

A fit begins on the rung that is likely to be quickest. Each later one costs more and is more
reliable: double precision, then all the rows and a fuller structure, and at last a new Hessian at
every step.
"""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ogive.glm.costs import DENSE_PRODUCT, FILLING, Costs, factorising
from ogive.glm.hessian import low_rank
from ogive.glm.hessian.cholesky import MOST_ENTRIES
from ogive.glm.hessian.full import AllClasses, PerOutput
from ogive.glm.hessian.low_rank import LowRank
from ogive.glm.hessian.row_space import RowSpace
from ogive.glm.hessian.schur import EliminatedFactor, HeavyColumns
from ogive.glm.hessian.structure import Hessian
from ogive.glm.objective import Point
from ogive.glm.proximal.direct import BareRoot, Direct, SquareRoot, candidates
from ogive.glm.proximal.iterative import ByColumn, Iterative

# A sample of this many rows a column gives a Hessian within about a third of the true one.
ROWS_PER_COLUMN = 10
# For narrow tables a far better one costs little: this many rows, or this share of them.
FEWEST_SAMPLED, LEAST_SHARE = 8_000, 1 / 16
# Up to this many columns, a row's part of the Hessian costs no more than drawing it would.
NARROW = 12
# The most passes that a Hessian may cost before a cheaper structure is preferred: for dense rows,
# for sparse rows, and for sparse rows with kinks, where coordinate descent is the alternative.
DENSE_WORTH, SPARSE_WORTH, FACE_WORTH = 15, 40, 6
# In nanoseconds: a Hessian cheap enough to take at every step, and one worth single precision.
CHEAP, COSTLY = 1e5, 1e6
# A factor's levels are eliminated if at most this many columns remain.
MOST_BESIDE_FACTOR = 600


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
    whole_price : float or None
        The price on all the rows, if it is measured on a sample.
    """

    structure: type[Hessian]
    complete: bool
    price: float
    sampled: float = inf
    precision: DTypeLike = np.float64
    fresh: bool = False
    whole_price: float | None = None

    @property
    def iterative(self) -> bool:
        """Whether the structure solves for its step by products with the true Hessian."""
        return issubclass(self.structure, Iterative)

    def on_all_rows(self) -> "Plan":
        """Return the same structure without any sample."""
        return self._replace(price=self.whole_price or self.price, sampled=inf, whole_price=None)


def ladder(point: Point, exact: bool) -> list[Plan]:
    """Return the rungs for a fit from a point: if `exact`, only those that refresh every step."""
    problem, planner = point.problem, _Planner(point)
    first, rungs = planner.structures(exact)
    fullest = rungs.pop() if rungs[-1].fresh else rungs[-1]
    top = [fullest._replace(fresh=True)]
    if fullest.structure in (AllClasses, Direct):  # The others cope with ill-conditioning.
        price = 10 * problem.outputs * (fullest.price + 1)
        top += [Plan(root, True, price, fresh=True) for root in (SquareRoot, BareRoot)]
    cheap = fullest.complete and fullest.price * planner.one_pass < CHEAP
    if problem.precision == np.float32:
        return [(top[0] if cheap else first)._replace(precision=np.float32), *top]
    if exact or cheap:
        return top
    if first.sampled < inf:
        rungs.insert(0, first)
    costly = first.price * planner.one_pass > COSTLY or not first.complete
    if problem.dense and costly and not first.fresh:
        rungs.insert(0, first._replace(precision=np.float32))
    return rungs + top


class _Planner(Costs):
    """Prices the structures that could serve a fit from a point."""

    def __init__(self, point: Point) -> None:
        super().__init__(point.problem)
        self.point = point
        self._can_sample = point.problem.in_memory and point.problem.source.on_host

    def structures(self, exact: bool) -> tuple[Plan, list[Plan]]:
        """Return the first plan, and the rungs on all the rows from its structure upwards."""
        problem, penalty = self.problem, self.point.penalty
        worth = DENSE_WORTH if problem.dense else SPARSE_WORTH if penalty.smooth else FACE_WORTH
        # Without a ridge, only a complete Hessian proves anything soon.
        needs_all = exact or (len(penalty.free) > low_rank.RANK and problem.rows > problem.width)
        rungs: list[Plan] = []
        for plan in self._smooth() if penalty.smooth else self._proximal():
            whole = plan.on_all_rows()
            if not rungs or whole.price < rungs[0].price / 2:
                rungs.insert(0, whole)
            affordable = plan.price <= (worth / 2 if plan.structure is AllClasses else worth)
            if affordable or (needs_all and plan.structure is not RowSpace):
                break
        return plan, rungs if rungs[0] is whole else [whole, *rungs]

    def _smooth(self) -> Iterator[Plan]:
        """Yield the structures that fit in memory, from the fullest to the cheapest."""
        problem, rank = self.problem, low_rank.RANK
        rows, width, entries = problem.rows, problem.width, problem.row_entries
        grams, coupled, spanned = problem.curvatures, problem.coupled, self._row_space()
        if coupled and (size := width * (problem.outputs - 1)) ** 2 <= MOST_ENTRIES:
            pairs, sample = grams * (grams - 1) / 2, self._sample(10 * ROWS_PER_COLUMN * size)
            yield self._plan(AllClasses, True, pairs, entries, sample, factorising(size))
        if not problem.dense and width > MOST_BESIDE_FACTOR / 2:
            first, last = problem.exclusive_columns
            beside = width - (last - first)
            if beside <= MOST_BESIDE_FACTOR and grams * beside * width <= MOST_ENTRIES:
                border = grams * width * beside * (30 + beside / 30)
                yield self._plan(EliminatedFactor, not coupled, grams, entries, inf, border)
        if grams * width**2 <= MOST_ENTRIES and not (coupled and spanned):
            sample = self._sample_by_output()
            own = 1 if problem.family.alike and sample < inf else grams
            solving = factorising(width) + (0 if problem.dense else FILLING * width**2)
            yield self._plan(PerOutput, not coupled, own, entries, sample, own * solving)
            if width <= rank:
                return
        if spanned:
            yield spanned
        if problem.dense and rows > max(width / 2, 4 * rank) and grams * rank**2 <= MOST_ENTRIES:
            sample = ROWS_PER_COLUMN * rank if self._can_sample else inf
            yield self._plan(LowRank, False, grams, rank, sample, 2 * self.one_pass)
        else:
            yield Plan(HeavyColumns, False, 3)

    def _row_space(self) -> Plan | None:
        """Plan for the span of the rows, if that is much smaller than that of the columns."""
        problem = self.problem
        size = problem.rows * (problem.outputs - 1 if problem.coupled else 1)
        if size**2 > MOST_ENTRIES or (span := self.span(self.point.penalty)) == inf:
            return None
        grams = problem.curvatures * (problem.outputs / 2 if problem.coupled else 1)
        cost = span + grams * problem.rows**3 * DENSE_PRODUCT + factorising(size)
        return Plan(RowSpace, False, cost / self.one_pass)

    def _proximal(self) -> Iterator[Plan]:
        """Yield the structures for a penalty with kinks, from the fullest to the cheapest."""
        problem, size = self.problem, int(np.count_nonzero(candidates(self.point)))
        by_column = problem.in_memory and not (problem.dense or self.point.penalty.blocks)
        if size**2 <= MOST_ENTRIES:
            share = size / problem.width if problem.dense else problem.outputs
            sample = self._sample(ROWS_PER_COLUMN * size * (10 if problem.coupled else 1))
            yield self._plan(
                Direct, True, 1, share * problem.row_entries, sample, 4 * factorising(size)
            )
            if not by_column:
                return
        yield Plan(ByColumn if by_column else Iterative, False, 10, fresh=True)

    def _sample_by_output(self) -> float:
        """Return the rows for each output's Gram matrix. Each class has curvature in few rows."""
        problem = self.problem
        rows = ROWS_PER_COLUMN * problem.row_entries
        dear = problem.curvatures * problem.rows * problem.width**2 * DENSE_PRODUCT > COSTLY / 3
        if (
            problem.curvatures > 1
            and not problem.family.alike
            and dear
            and problem.dense
            and self._can_sample
        ):
            return max(rows, 500)
        return self._sample(rows)

    def _sample(self, needed: float) -> float:
        """Return how many rows to measure on, when so many are needed, or infinity for all."""
        problem = self.problem
        if not problem.source.on_host:  # Drawing rows would cost a device more than it saves.
            return inf
        if not problem.in_memory:  # The rows that are held cost no pass.
            held = problem.source.held.design.shape[0]
            return held if problem.dense and needed < held < problem.rows else inf
        rows = max(needed, FEWEST_SAMPLED, LEAST_SHARE * problem.rows)
        pays = problem.dense and problem.row_entries > NARROW and 3 * rows < problem.rows
        return rows if pays else inf

    def _plan(
        self,
        structure: type[Hessian],
        complete: bool,
        grams: float,
        entries: float,
        sample: float,
        solving: float,
    ) -> Plan:
        """Price so many Gram matrices, of rows with so many entries, and then `solving`."""
        whole = (grams * self.gram(self.problem.rows, entries) + solving) / self.one_pass
        if sample == inf:
            return Plan(structure, complete, whole)
        cost = grams * self.gram(min(sample, self.problem.rows), entries) + self.drawing(sample)
        return Plan(
            structure, complete, (cost + solving) / self.one_pass, sample, whole_price=whole
        )
