"""Softmax regression."""

import numpy as np

from ogive.design import Array
from ogive.glm.curvature import Coupled, weighted
from ogive.glm.families.binomial import sum_log1p
from ogive.glm.families.classes import Classes
from ogive.glm.families.family import Evaluation, row_sums


class Multinomial(Classes):
    """Log loss of probabilities in proportion to exp(score)."""

    coupled = True

    def evaluate(self, score: Array, target: Array, weight: Array | None) -> Evaluation:
        # The row's own class is kept apart from the rest, so that nothing cancels when it is sure.
        own = np.multiply(target, len(target), dtype=np.intp) + np.arange(len(target))
        score = np.ascontiguousarray(score)
        score -= score.max(axis=0)
        shortfall = score.take(own)
        if score.dtype == np.float32:  # Beyond this lie subnormal numbers, which are very slow.
            np.maximum(score, -20, out=score)
        shares = np.exp(score, out=score)
        own_share = shares.take(own)
        shares.put(own, 0)
        rest = shares.sum(axis=0)
        total = own_share + rest
        loss = sum_log1p((rest + (own_share - 1))[None], total[None], weight)
        loss -= row_sums(shortfall[None], weight)
        residual = np.divide(shares, total, out=shares)
        probability = residual.copy()
        probability.put(own, own_share / total)
        residual.put(own, -rest / total)
        return Evaluation(loss, weighted(residual, weight), Coupled(probability, weight))

    def link(self, mean: Array) -> Array:
        scores = np.log(mean.clip(1e-15))
        return scores - scores.sum() / len(scores)
