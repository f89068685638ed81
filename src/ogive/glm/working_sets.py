"""Fits on the few columns that matter, with a proof that the rest do not.

See Johnson and Guestrin (2015) for working sets, and Fercoq, Gramfort and Salmon (2015) for the
test that leaves a column out.
"""

from dataclasses import replace
from math import ceil, inf, log
from operator import attrgetter

import numpy as np

from ogive.design import Array
from ogive.glm.cache import Cache
from ogive.glm.costs import Costs
from ogive.glm.descent import approach, minimise
from ogive.glm.information import column_squares
from ogive.glm.objective import Point
from ogive.glm.penalty import Terms
from ogive.glm.problem import Problem
from ogive.glm.proximal.direct import NEARLY
from ogive.glm.proximal.interior import interior_point
from ogive.glm.result import Settings, Solution
from ogive.glm.small import ANY_GAP, MOST_STEPS, by_newton, runs_compiled
from ogive.glm.starts import first_point, in_one_kernel
from ogive.optimize import Status, lazy
from ogive.sources import serial_blas

# A table with no more columns than this, or with this many rows a column, is its own working set.
FEW_COLUMNS, TALL = 128, 200
# Frequent words hold most of the entries. A working set with over this share of them saves nothing.
MOST_SPARSE_SHARE = 1 / 4
# A fit needs no stronger penalties on its way if fewer columns than this want to leave zero.
FEW_ENTRANTS = 10
# Otherwise each of those waypoints is at least STRIDE times the last, and is solved only roughly.
STRIDE, ROUGH_TOL, MOST_WAYPOINTS = 0.2, 1e-3, 12
# A model with at most this many coefficients is solved sooner with no waypoints, unless it would
# have many, and could fit every row exactly.
SMALL_FACE, FEW_WAYPOINTS = 128, 4
# Going from face to face is given this share of the work that an interior-point fit would take.
FACES_SHARE = 1 / 2


class _Spent(Exception):
    """The allowance of work has run out."""


class WorkingSets:
    """Solves one problem under one penalty with kinks after another, each from the last."""

    def __init__(self, problem: Problem, settings: Settings, start: Array | None) -> None:
        self.problem, self.settings, self._start = problem, settings, start
        tall = problem.dense and problem.rows > TALL * problem.width
        self._whole = problem.width <= FEW_COLUMNS or tall
        self._interpolates = problem.rows < problem.width
        self._columns = np.arange(problem.width)
        self._cache: Cache | None = None
        self._point: Point | None = None  # On the working set.
        self._trail: list[tuple[float, Array]] = []  # The last two strengths and their fits.

    @lazy
    def _everywhere(self) -> Point:
        """The last point, on all the columns."""
        if self._start is not None:
            return Point(self.problem, self._penalty, self._penalty.clip(self._start)).checked()
        tried = runs_compiled(self.problem, self._penalty)
        return first_point(
            self.problem, self._penalty, self.settings.shortcuts and self._whole and not tried
        )

    def solve(self, penalty: Terms) -> Solution:
        """Return the fit under the next penalty."""
        self._penalty = penalty
        direct = self._whole and not (self._interpolates and self._waypoints(penalty))
        if not (direct and (solution := self._at_once(penalty))):
            with serial_blas:
                solution = self._by_faces(penalty)
        self._trail = [*self._trail[-1:], (self._strength, solution.coef)]
        return solution

    def _at_once(self, penalty: Terms) -> Solution | None:
        """Return the fit of a small table, unless it turns out to need the safeguards."""
        if (coef := self._extended()) is None:
            coef = self._trail[-1][1] if self._trail else self._start
        known = coef if coef is None else penalty.clip(coef)
        if (found := in_one_kernel(self.problem, penalty, known, self.settings)) is None:
            return None
        self._everywhere, self._point = found[0], None
        return found[1]

    @property
    def _strength(self) -> float:
        return float(np.maximum.reduce(self._penalty.lasso))

    def _by_faces(self, penalty: Terms) -> Solution:
        if self.settings.shortcuts and not self.problem.in_memory:
            guess = Point(self.problem, penalty, self._on_sample.solve(penalty).coef).checked()
            last = self._everywhere.under(penalty) if self._trail else guess
            self._restart(min(guess, last, key=attrgetter("value")))
        price = Costs(self.problem).interior(penalty) if self.settings.shortcuts else inf
        self._allowance = FACES_SHARE * price
        try:
            for waypoint in self._waypoints(penalty):
                before = np.count_nonzero(self._everywhere.coef)
                self._roughly(*self._narrow(waypoint)[:2])
                if np.count_nonzero(self._everywhere.coef) <= min(1.2 * before, SMALL_FACE):
                    break  # A small face that has ceased to grow needs no more of them.
            return self._settle(penalty)
        except _Spent:
            self._allowance, last = inf, self._everywhere.under(penalty)
            self._restart(min(interior_point(last), last, key=attrgetter("value")))
            return self._settle(penalty)

    def _restart(self, point: Point) -> None:
        self._everywhere, self._point, self._trail = point, None, []

    @lazy
    def _on_sample(self) -> "WorkingSets":
        """The same on the rows that are in memory, where passes are cheap."""
        sample = self.problem.sample(self.problem.rows)
        tol = ROUGH_TOL if sample.rows < self.problem.rows else self.settings.tol
        return WorkingSets(sample, Settings(tol=tol, max_iter=self.settings.max_iter), self._start)

    def _settle(self, penalty: Terms) -> Solution:
        """Solve on working sets that grow until no other column could add to the gap."""
        history: list[float] = []
        doubtful = np.zeros(self.problem.width, bool)
        near = self.problem.dense  # Sparse rows choose their Hessians once the face is near.
        while True:
            point, cache, complete = self._narrow(penalty, doubtful)
            point = point if history else self._ahead(point)
            # While more columns are waiting to join, there is no use in trying hard.
            gaining = point.value < min(history, default=inf)
            if not (complete and near) and gaining and len(history) + 1 < self.settings.limit:
                near = True
                history.append(point.value)
                self._roughly(point, cache)
                continue
            found = None
            if not self._whole:
                found = in_one_kernel(
                    point.problem, point.penalty, point.coef, self.settings, history
                )
            point, solution = found or minimise(
                point, cache, self._charging(cache, self.settings), history
            )
            history, everywhere = solution.history, self._widen(point)
            outside = self._doubtful(point, everywhere, solution.gap)
            if outside.any() and solution.gap > self.settings.accepted:
                # So loose a gap casts doubt on most columns. Only those that are pulled join.
                outside = self._doubtful(point, everywhere, 0.0)
                solution = solution._replace(gap=inf)
            if not outside.any():
                return solution._replace(coef=everywhere.coef)
            if len(history) > self.settings.limit:
                return Solution(everywhere.coef, point.costs, inf, Status.EXHAUSTED, history)
            # What has been tried stays in, so the search cannot go round in circles.
            doubtful |= outside
            doubtful[self._columns] = True

    def _charging(self, cache: Cache, settings: Settings) -> Settings:
        """Return settings under which each iteration is paid for out of the allowance."""
        if self._allowance == inf:
            return settings
        costs = Costs(cache.problem)
        counted = costs.so_far()

        def progress(step: int, gap: float) -> None:
            nonlocal counted
            self._allowance -= costs.so_far() - counted
            counted = costs.so_far()
            if self._allowance < 0 and gap > settings.tol:
                raise _Spent
            if settings.progress is not None:
                settings.progress(step, gap)

        return replace(settings, progress=progress)

    def _ahead(self, point: Point) -> Point:
        """Extend the line through a path's last two fits, if that leads to a lower point."""
        if (coef := self._extended()) is None:
            return point
        coef = point.penalty.clip(coef[:, self._columns])
        return min(point, Point(point.problem, point.penalty, coef), key=attrgetter("value"))

    def _extended(self) -> Array | None:
        strengths = [*(strength for strength, _ in self._trail), self._strength]
        if len(strengths) < 3 or not strengths[0] > strengths[1] > strengths[2] > strengths[0] / 2:
            return None
        (_, before), (_, last) = self._trail
        share = log(strengths[2] / strengths[1]) / log(strengths[1] / strengths[0])
        coef = last + share * (last - before)
        return np.where(coef * last > 0, coef, 0)

    def _roughly(self, point: Point, cache: Cache) -> None:
        """Take at least a step."""
        if self.settings.shortcuts and runs_compiled(point.problem, point.penalty):
            found = by_newton(point.problem, point.penalty, point.coef, ROUGH_TOL, ANY_GAP)
            if found.reached:  # Its last pass was in single precision.
                self._widen(Point(point.problem, point.penalty, found.point.coef))
                return
        point = point.using(cache.review(point))
        tol = min(ROUGH_TOL, point.gap / 2)
        settings = self._charging(cache, Settings(tol=tol, max_iter=MOST_STEPS))
        self._widen(approach(point, settings, cache))

    def _waypoints(self, penalty: Terms) -> list[Terms]:
        """Return stronger penalties to pass through, which keep the faces small and well posed."""
        problem, lasso = self.problem, penalty.lasso
        small = problem.width * problem.outputs <= SMALL_FACE
        tall = self._whole and problem.rows > 20 * problem.width
        if (small and not self._interpolates) or tall or not self.settings.shortcuts:
            return []
        slope = np.abs(self._everywhere.loss_gradient).max(axis=0)
        urges = np.r_[np.ones(FEW_ENTRANTS), slope[lasso > 0] / lasso[lasso > 0]]
        top = float(np.partition(urges, -FEW_ENTRANTS)[-FEW_ENTRANTS])
        count = min(ceil(log(top) / -log(STRIDE)), MOST_WAYPOINTS)
        if small and count <= FEW_WAYPOINTS:
            return []
        return [penalty.scaled(top ** (at / count)) for at in range(count - 1, 0, -1)]

    def _narrow(self, penalty: Terms, wanted: Array | None = None) -> tuple[Point, Cache, bool]:
        """Return the last point on a working set, and whether that has all that want to move."""
        everywhere, complete = self._everywhere.under(penalty), True
        if self._whole:
            point = everywhere
        else:
            moving = self._pulled(everywhere, 0.0) | everywhere.coef.any(axis=0)
            moving |= False if wanted is None else wanted
            if self._point is None or np.count_nonzero(moving[self._columns]) < moving.sum():
                self._columns, complete = _choose(everywhere, moving, wanted)
                narrow, self._cache = self.problem.select(self._columns), None
                if (
                    not narrow.dense
                    and narrow.row_entries > MOST_SPARSE_SHARE * self.problem.row_entries
                ):
                    self._whole, self._columns = True, np.arange(self.problem.width)
                    return self._narrow(penalty)
                coef = everywhere.coef[:, self._columns]
                point = Point(narrow, penalty.select(self._columns), coef)
            else:
                point = self._point.under(penalty.select(self._columns))
        if self._cache is None or not point.problem.dense:
            self._cache = Cache(point, "auto")
        return point, self._cache, complete

    def _widen(self, point: Point) -> Point:
        """Keep a point of the working set, and return it on all the columns."""
        self._point = self._everywhere = point
        if point.problem is not self.problem:
            coef = np.zeros((self.problem.outputs, self.problem.width))
            coef[:, self._columns] = point.coef
            self._everywhere = Point(self.problem, self._penalty, coef)
        return self._everywhere

    def _doubtful(self, point: Point, everywhere: Point, gap: float) -> Array:
        """Return the columns outside the working set that might add to its duality gap.

        The dual point changes the residuals by a vector whose square is at most 2·gap times the
        largest curvature, which for softmax is at most twice the largest on its diagonal. By Cauchy
        and Schwarz it changes a column's slope by at most that norm times the column's own.
        """
        if point.problem is self.problem:
            return np.zeros(self.problem.width, bool)
        largest = max(point.rows.sweep(lambda block: [block.curvature.diagonal.max(initial=0)]))
        absolute = min(gap, 1.0) * float((point.deviance + point.problem.negligible).sum())
        doubtful = self._pulled(everywhere, self._norms * (4 * largest * absolute) ** 0.5)
        doubtful[self._columns] = False
        return doubtful

    @staticmethod
    def _pulled(point: Point, margin: Array | float) -> Array:
        """Say which columns would move if their slopes were off by up to a margin."""
        slope, kinks = point.gradient.reshape(point.coef.shape), point.penalty.subgradient
        pulled = (kinks(point.coef, slope + margin) != 0) | (kinks(point.coef, slope - margin) != 0)
        return pulled.any(axis=0) | ~point.penalty.at_kink(point.coef[0])

    @lazy
    def _norms(self) -> Array:
        return np.sqrt(column_squares(self.problem))


def _choose(point: Point, moving: Array, wanted: Array | None) -> tuple[Array, bool]:
    """Return a working set, and whether it has room for all the `moving` columns."""
    penalty = point.penalty
    kept = point.coef.any(axis=0) | ~penalty.at_kink(point.coef[0])
    count = int(np.count_nonzero(kept))
    kept |= False if wanted is None else wanted
    slope = np.abs(point.gradient.reshape(point.coef.shape)).max(axis=0)
    urge = np.where(
        kept, 0, np.where(penalty.lasso > 0, slope / penalty.lasso, moving * (1 + slope))
    )
    wanting = int(np.count_nonzero(moving & ~kept))
    room = max(min(wanting, 2 * count) + count // 2, FEW_COLUMNS, int(len(urge) ** 0.6))
    joining = np.flatnonzero(urge > NEARLY)
    if len(joining) > room:
        joining = joining[np.argpartition(-urge[joining], room)[:room]]
    kept[joining] = kept[urge.argmax()] = True  # Never an empty set.
    if np.count_nonzero(kept) > 0.8 * len(kept):
        return np.arange(len(kept)), True
    return np.flatnonzero(kept), not np.any(moving & ~kept)
