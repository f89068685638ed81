"""Low rank plus diagonal: exact along the directions in which the columns vary most."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import NamedTuple, Self

import numpy as np

from ogive.design import Array
from ogive.glm.curvature import Curved
from ogive.glm.hessian.cholesky import Cholesky, reciprocal, solve_each
from ogive.glm.hessian.grams import output_grams, thinned_grams
from ogive.glm.hessian.structure import Hessian, Survey, shared_fields
from ogive.glm.sampling import pooled, total_curvature
from ogive.optimize import lazy

# So many directions hold most of what columns have in common. They are found from this many rows
# for each of them.
RANK, ROWS_PER_DIRECTION = 128, 12


class Directions(NamedTuple):
    """The leading directions, once each column is scaled by its own curvature.

    Attributes
    ----------
    scales : ndarray of shape (width,)
    leading : ndarray of shape (directions, width)
        Orthonormal in the scaled columns.
    rest : ndarray of shape (width,)
        What they leave of each column's mean square.
    """

    scales: Array
    leading: Array
    rest: Array


@dataclass(frozen=True, eq=False)
class LowRank(Hessian):
    """Each output's own Hessian along the leading directions, and a diagonal across them."""

    directions: Directions
    grams: Array
    totals: Array

    @classmethod
    def measure(cls, survey: Survey) -> Self:
        point, rows, count, precision, last = survey
        totals = total_curvature(rows)
        directions = getattr(last, "directions", None) or _find_directions(survey, totals)
        basis = directions.leading / directions.scales
        if count == inf:
            grams = output_grams(rows, precision, basis)
        else:
            grams = thinned_grams(survey.drawn(len(totals)), count, precision, basis)
        return cls(*shared_fields(point), directions, grams, totals)

    @property
    def compacts(self) -> bool:
        return len(self.grams) > 1 and self.grams.dtype == np.float32

    @lazy
    def _parts(self) -> tuple[list[Cholesky], Array]:
        scales, leading, rest = self.directions
        ridge = self.penalty.diagonal / scales**2
        along = (leading * ridge) @ leading.T
        across = self.totals[:, None] * rest / scales**2 + ridge
        return [Cholesky(gram, along, 1e-6) for gram in self.grams], reciprocal(across)

    def solve(self, gradient: Array) -> Array:
        (scales, leading, _), (factors, inverse) = self.directions, self._parts
        gradient = gradient / scales
        along = gradient @ leading.T
        across = (gradient - along @ leading) * inverse
        return (across + (solve_each(factors, along) - across @ leading.T) @ leading) / scales


def _find_directions(survey: Survey, totals: Array) -> Directions:
    """Take one step of subspace iteration on a sample (Halko, Martinsson and Tropp 2011)."""
    problem, ridge = survey.point.problem, survey.point.penalty.diagonal
    diagonal = pooled(survey.rows).sweep(Curved.hessian_diagonal)[0]
    # Curvature falls about tenfold on the way to the optimum, and the scales are for there.
    scales = np.sqrt(survey._replace(precision=np.float64).checked(diagonal) / 10 + ridge)
    scales[scales == 0] = 1
    few = problem.on(problem.source.sample(ROWS_PER_DIRECTION * RANK, None))
    values = np.concatenate(
        few.blocks.sweep(lambda b: [(b.design.to_dense() / scales).astype("f")])
    )
    seeds = values[:: max(len(values) // RANK, 1)][:RANK]
    leading = np.linalg.qr(values.T @ (values @ seeds.T))[0].T
    whole = np.square(values).sum(axis=0)
    left = np.square(values - values @ leading.T @ leading).sum(axis=0)
    # A column that the sample barely saw is taken to be all its own.
    share = np.divide(left, whole, out=np.ones(len(whole)), where=whole > 0)
    rest = np.maximum(share, 1e-4) * diagonal / totals.mean()
    return Directions(scales, leading.astype(np.float64), rest)
