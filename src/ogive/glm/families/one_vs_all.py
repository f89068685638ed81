"""One logistic regression for each class against the rest."""

import numpy as np

from ogive.design import Array
from ogive.glm.families.binomial import Binomial
from ogive.glm.families.classes import Classes
from ogive.glm.families.family import Evaluation


class OneVsAll(Classes):
    """Independent log losses that share their passes. Probabilities are normalised."""

    def evaluate(self, score: Array, target: Array, weight: Array | None) -> Evaluation:
        events = target == np.arange(self.outputs)[:, None]
        return Binomial().evaluate(score, events.view(np.int8), weight)

    def link(self, mean: Array) -> Array:
        return Binomial().link(mean)

    def alone(self) -> Binomial:
        return Binomial()

    def target_of(self, output: int, target: Array) -> Array:
        return (target == output).view(np.int8)

    def _log_shares(self, score: Array) -> Array:
        return super()._log_shares(-np.logaddexp(0, -score))
