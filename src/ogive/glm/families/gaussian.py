"""Least squares."""

import numpy as np

from ogive.design import Array
from ogive.glm.curvature import Independent
from ogive.glm.families.family import NEGLIGIBLE_DEVIANCE, Evaluation, Family, row_sums


class Gaussian(Family):
    """Half the squared error, for one target or several."""

    concordance = 0.0

    def evaluate(self, score: Array, target: Array, weight: Array | None) -> Evaluation:
        score -= target
        residual = score if weight is None else score * weight
        curvature = np.ones(score.shape[1]) if weight is None else weight
        return Evaluation(np.vecdot(residual, score) / 2, residual, Independent(curvature[None]))

    def mean(self, score: Array) -> Array:
        return score

    def link(self, mean: Array) -> Array:
        return mean

    def negligible(self, target: Array, weight: Array | None) -> Array:
        target = np.atleast_2d(target)
        spread = target - np.average(target, 1, weight, keepdims=True)
        # Even a constant target is predicted only to within the rounding of its own size.
        return NEGLIGIBLE_DEVIANCE * row_sums(spread**2 + 1e-12 * target**2, weight)

    def held_out_losses(self, score: Array, target: Array) -> Array:
        return np.square(score - target).mean(axis=0)
