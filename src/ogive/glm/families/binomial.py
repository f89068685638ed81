"""Logistic regression."""

import numpy as np

from ogive.design import Array
from ogive.glm.curvature import Independent, weighted
from ogive.glm.families.family import Evaluation, Family, row_sums

# A product of this many factors, each at most the number of classes, cannot overflow.
FACTORS_PER_LOG = 32
# Below this mean, 1 + x has lost digits of x that the cost needs.
TINY_MEAN_LOSS = 1e-3


class Binomial(Family):
    """Log loss of a target between 0 and 1."""

    classifies = True

    def evaluate(self, score: Array, target: Array, weight: Array | None) -> Evaluation:
        # With e = exp(−|z|) and miss = [z ≥ 0] − y, the loss is log(1 + e) + miss · z: two terms
        # that are never negative, so nothing cancels however sure the prediction is.
        miss = np.subtract(~np.signbit(score), target).astype(score.dtype, copy=False)
        odds = np.abs(score)
        if odds.dtype == np.float32:  # Beyond this lie subnormal numbers, which are very slow.
            np.minimum(odds, 30, out=odds)
        np.exp(np.negative(odds, out=odds), out=odds)
        total = odds + 1
        loss = sum_log1p(odds, total, weight)
        loss += np.vecdot(miss if weight is None else miss * weight, score)
        lesser = np.divide(odds, total, out=odds)  # The smaller of p and 1 − p.
        miss -= np.copysign(lesser, score, out=score)
        curvature = weighted(np.divide(lesser, total, out=total), weight)
        return Evaluation(loss, weighted(miss, weight), Independent(curvature))

    def mean(self, score: Array) -> Array:
        return self.probabilities(score.reshape(1, -1))[:, 1].reshape(score.shape)

    def link(self, mean: Array) -> Array:
        mean = np.minimum(np.maximum(mean, 1e-15, dtype=float), 1 - 1e-15)
        return np.log(mean / (1 - mean))

    def held_out_losses(self, score: Array, target: Array) -> Array:
        miss = np.subtract(score[0] > 0, target, dtype=np.float64)
        return np.log1p(np.exp(-np.abs(score[0]))) + miss * score[0]

    def saturated(self, target: Array, weight: Array | None) -> float:
        if target.dtype.kind != "f":
            return 0.0
        rows = np.flatnonzero((target > 0) & (target < 1))
        share = target[rows]
        entropy = -share * np.log(share) - (1 - share) * np.log1p(-share)
        return float(entropy.sum() if weight is None else entropy @ weight[rows])

    def strata(self, target: Array) -> Array:
        return (target > 0.5).view(np.uint8)

    def probabilities(self, score: Array) -> Array:
        """Return the probabilities of (no, yes), one row for each score."""
        probabilities = np.empty((score.shape[1], 2))
        odds = np.minimum(score[0], 709.0)
        np.exp(odds, out=odds)
        total = odds + 1
        np.divide(1, total, out=probabilities[:, 0])
        np.divide(odds, total, out=probabilities[:, 1])
        return probabilities

    def log_probabilities(self, score: Array) -> Array:
        """Return their logarithms, which stay finite."""
        return -np.logaddexp(0, score.T * [1, -1])


def sum_log1p(values: Array, plus_one: Array, weight: Array | None) -> Array:
    """Return the weighted sum of log(1 + values) along each row.

    Logarithms would be half the cost of a loss, so they are taken of products where possible.
    """
    rows = values.shape[1]
    if values.dtype == np.float32:
        return row_sums(np.log(plus_one), weight)
    if rows < 64 * FACTORS_PER_LOG:
        return row_sums(np.log1p(values), weight)
    if weight is None:
        whole = rows - rows % FACTORS_PER_LOG
        products = plus_one[:, :whole].reshape(len(values), FACTORS_PER_LOG, -1).prod(axis=1)
        plus_one = np.concatenate([products, plus_one[:, whole:]], axis=1)
    sums = row_sums(np.log(plus_one), weight)
    if min(sums.tolist()) > TINY_MEAN_LOSS * (rows if weight is None else weight.sum()):
        return sums
    return row_sums(np.log1p(values), weight)
