"""Losses, row by row, as functions of the scores. Each overwrites the scores that it is given."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from ogive.design import Array
from ogive.glm.curvature import Coupled, Curvature, Independent, weighted

# A product of this many factors, each at most the number of classes, cannot overflow.
FACTORS_PER_LOG = 32
# Below this mean, 1 + x has lost digits of x that the cost needs.
TINY_MEAN_LOSS = 1e-3


class Evaluation(NamedTuple):
    """A weighted loss and its derivatives. `loss` has an entry for each independent problem."""

    loss: Array
    residual: Array
    curvature: Curvature


@dataclass(frozen=True)
class Squared:
    """Half the squared error, for one target or several."""

    outputs: int = 1
    strata: ClassVar[None] = None

    def evaluate(self, score: Array, target: Array, weight: Array | None) -> Evaluation:
        score -= target
        residual = score if weight is None else score * weight
        curvature = np.ones(score.shape[1]) if weight is None else weight
        return Evaluation(np.vecdot(residual, score) / 2, residual, Independent(curvature[None]))

    def totals(self, target: Array, weight: Array | None) -> Array:
        """Return the weighted sum of what each output is to predict."""
        return _row_sums(np.atleast_2d(target), weight)

    def link(self, mean: Array) -> Array:
        """Return the scores that predict these means."""
        return mean


@dataclass(frozen=True)
class Logistic:
    """Log loss of a target between 0 and 1."""

    outputs: ClassVar[int] = 1

    def evaluate(self, score: Array, target: Array, weight: Array | None) -> Evaluation:
        # With e = exp(−|z|) and miss = [z ≥ 0] − y, the loss is log(1 + e) + miss · z: two terms
        # that are never negative, so nothing cancels however sure the prediction is.
        miss = np.subtract(~np.signbit(score), target).astype(score.dtype, copy=False)
        odds = np.abs(score)
        if odds.dtype == np.float32:  # Beyond this lie subnormal numbers, which are very slow.
            np.minimum(odds, 30, out=odds)
        np.exp(np.negative(odds, out=odds), out=odds)
        total = odds + 1
        loss = _sum_log1p(odds, total, weight)
        loss += np.vecdot(miss if weight is None else miss * weight, score)
        doubt = np.divide(odds, total, out=odds)
        miss -= np.copysign(doubt, score, out=score)
        curvature = weighted(np.divide(doubt, total, out=total), weight)
        return Evaluation(loss, weighted(miss, weight), Independent(curvature))

    def totals(self, target: Array, weight: Array | None) -> Array:
        """Return the weight of the events."""
        return _row_sums(target[None], weight)

    def link(self, mean: Array) -> Array:
        """Return the scores that predict these means."""
        mean = np.minimum(np.maximum(mean, 1e-15, dtype=float), 1 - 1e-15)
        return np.log(mean / (1 - mean))

    def strata(self, target: Array) -> Array:
        """Return each row's class."""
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


@dataclass(frozen=True)
class _Classes:
    """What the two multiclass losses share. Their targets are class numbers."""

    outputs: int

    def totals(self, target: Array, weight: Array | None) -> Array:
        """Return the weight of each class."""
        return np.bincount(target, weight, self.outputs)

    def strata(self, target: Array) -> Array:
        """Return each row's class."""
        return target

    def probabilities(self, score: Array) -> Array:
        """Return each class's probability, one row for each row of data."""
        shares = np.exp(self._log_shares(score))
        return np.divide(shares.T, shares.sum(axis=0)[:, None], order="C")

    def log_probabilities(self, score: Array) -> Array:
        """Return their logarithms, which stay finite."""
        shares = self._log_shares(score)
        return np.subtract(shares.T, np.log(np.exp(shares).sum(axis=0))[:, None], order="C")

    def _log_shares(self, score: Array) -> Array:
        return score - score.max(axis=0)


@dataclass(frozen=True)
class OneVsAll(_Classes):
    """One logistic loss for each class against the rest. Probabilities are normalised."""

    def evaluate(self, score: Array, target: Array, weight: Array | None) -> Evaluation:
        events = target == np.arange(self.outputs)[:, None]
        return Logistic().evaluate(score, events.view(np.int8), weight)

    def link(self, mean: Array) -> Array:
        """Return the scores that predict these means."""
        return Logistic().link(mean)

    def _log_shares(self, score: Array) -> Array:
        return super()._log_shares(-np.logaddexp(0, -score))


@dataclass(frozen=True)
class Softmax(_Classes):
    """Multinomial log loss."""

    def evaluate(self, score: Array, target: Array, weight: Array | None) -> Evaluation:
        # The row's own class is kept apart from the rest, so that nothing cancels when it is sure.
        own = np.multiply(target, len(target), dtype=np.intp) + np.arange(len(target))
        score = np.ascontiguousarray(score)
        score -= score.max(axis=0)
        shortfall = score.take(own)
        if score.dtype == np.float32:
            np.maximum(score, -20, out=score)
        shares = np.exp(score, out=score)
        own_share = shares.take(own)
        shares.put(own, 0)
        rest = shares.sum(axis=0)
        total = own_share + rest
        loss = _sum_log1p((rest + (own_share - 1))[None], total[None], weight)
        loss -= _row_sums(shortfall[None], weight)
        residual = np.divide(shares, total, out=shares)
        probability = residual.copy()
        probability.put(own, own_share / total)
        residual.put(own, -rest / total)
        return Evaluation(loss, weighted(residual, weight), Coupled(probability, weight))

    def link(self, mean: Array) -> Array:
        """Return the scores that predict these means."""
        scores = np.log(mean.clip(1e-15))
        return scores - scores.sum() / len(scores)


Loss: TypeAlias = Squared | Logistic | OneVsAll | Softmax


def _row_sums(values: Array, weight: Array | None) -> Array:
    return np.add.reduce(values, axis=1) if weight is None else values @ weight


def _sum_log1p(values: Array, plus_one: Array, weight: Array | None) -> Array:
    """Return the weighted sum of log(1 + values) along each row.

    Logarithms would be half the cost of a loss, so they are taken of products where possible.
    """
    rows = values.shape[1]
    if values.dtype == np.float32:
        return _row_sums(np.log(plus_one), weight)
    if rows < 16 * FACTORS_PER_LOG:
        return _row_sums(np.log1p(values), weight)
    if weight is None:
        whole = rows - rows % FACTORS_PER_LOG
        products = plus_one[:, :whole].reshape(len(values), FACTORS_PER_LOG, -1).prod(axis=1)
        plus_one = np.concatenate([products, plus_one[:, whole:]], axis=1)
    sums = _row_sums(np.log(plus_one), weight)
    if min(sums.tolist()) > TINY_MEAN_LOSS * (rows if weight is None else weight.sum()):
        return sums
    return _row_sums(np.log1p(values), weight)
