"""Classes that have no weight, as when a fold or a bootstrap sample lacks a rare one.

The best intercept of such a class is −∞, which no solver reaches. So it is left out of the fit,
and put back afterwards with a probability of nil.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ogive.design import Array
from ogive.glm.losses import OneVsAll, Softmax
from ogive.glm.path import follow_path
from ogive.glm.penalty import Penalty
from ogive.glm.problem import Problem
from ogive.glm.result import Fit, Settings
from ogive.glm.solve import solve
from ogive.sources import MemorySource

# Stands for −∞: its probability is below 1e-200, yet sums and single precision stay finite.
ABSENT_INTERCEPT = -500.0


class PresentClasses:
    """A classification problem narrowed to the classes that have weight.

    Attributes
    ----------
    mask : ndarray of bool
        Whether each class is kept.
    problem : Problem
        The narrowed problem. It has nothing to teach if fewer than two classes are kept.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self._outputs, source = problem, problem.outputs, problem.source
        self.mask = np.ones(max(problem.outputs, 2), bool)
        _, target, weight, offset = source.pilot
        if problem.loss.strata is None:
            return
        if weight is None or not problem.intercept or not isinstance(source, MemorySource):
            return
        # Only a class number can be absent: a fraction of successes stands for both classes.
        if not weight.all() and target.dtype.kind in "iu":
            self.mask = np.bincount(target, weight, len(self.mask)) > 0
        if 1 < (kept := int(self.mask.sum())) < len(self.mask):
            target = (np.cumsum(self.mask) - 1).clip(0)[target]
            offset = offset if offset is None or len(offset) == 1 else offset[self.mask]
            batch = source.pilot._replace(target=target, offset=offset)
            narrow = type(source)(batch, source.threads)
            loss = Softmax(kept) if problem.coupled else OneVsAll(kept)
            self.problem = Problem(narrow, loss, True, problem.name_column)

    def solve(self, penalty: Penalty, settings: Settings, start: tuple[Array, Array] | None) -> Fit:
        """Return one fit, with a row for every class."""
        if start is not None and not self.mask.all():
            start = (start[0][self.mask], start[1][self.mask])
        return self.widen(solve(self.problem, penalty, settings, start))

    def follow(self, penalty: Penalty, lambdas: Array, settings: Settings) -> Iterator[Fit]:
        """Yield a fit for each of some decreasing strengths, likewise."""
        if self.mask.sum() > 1:
            return map(self.widen, follow_path(self.problem, penalty, lambdas, settings))
        flat, certain = np.zeros((1, self.problem.columns)), np.array([-ABSENT_INTERCEPT])
        return (self.widen(Fit(flat, certain, np.zeros(1), 0.0, True, "")) for _ in lambdas)

    def widen(self, fit: Fit) -> Fit:
        """Put the absent classes back into a fit of the narrowed problem."""
        if self.mask.all():
            return fit
        coef = np.zeros((len(self.mask), fit.coef.shape[1]))
        intercept = np.full(len(self.mask), ABSENT_INTERCEPT)
        coef[self.mask], intercept[self.mask] = fit.coef, fit.intercept
        return replace(fit, coef=coef[-self._outputs :], intercept=intercept[-self._outputs :])
