"""The cost that a fit promises to minimise, worked out with no help from ogive.

A point is an array with a row for each column of X, then a row of intercepts, and a column for
each output. Costs are m·J, measured from the saturated model.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, softmax, xlogy

DENSE_CELLS = 200_000  # Below this size a sparse matrix is quicker to work on as a dense one.


@dataclass(frozen=True)
class Objective:
    """One convex problem. Every weight is positive."""

    loss: str  # "linear", "binary" or "softmax"
    X: np.ndarray | sp.csr_array
    target: np.ndarray  # Rows by outputs: numbers, shares, or an indicator of each class.
    weight: np.ndarray
    offset: np.ndarray  # Shaped like the target.
    l1: np.ndarray  # This and the next three have an entry for each row of a point.
    l2: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    intercept: bool

    @cached_property
    def centre(self):
        """A middle value of each column. Unlike a mean, it is not moved by a wild cell."""
        rows, columns = self.X.shape
        centre = np.zeros(columns)
        if self.intercept:
            filled = np.flatnonzero((self.X != 0).sum(axis=0) > rows / 2)
            some = self.X[:: max(1, rows // 1000)][:, filled]
            centre[filled] = np.sort(dense(some), axis=0)[some.shape[0] // 2]
        return centre

    @cached_property
    def precise_design(self):
        """The centred columns, and one for the intercept, in extended precision."""
        rows, columns = self.X.shape
        ones = np.full((rows, 1), self.intercept, dtype=np.longdouble)
        if sp.issparse(self.X) and rows * columns > DENSE_CELLS:
            shift = sp.csr_array(ones) @ sp.csr_array(self.centre[None])
            return sp.hstack([self.X.astype(np.longdouble) - shift, sp.csr_array(ones)], "csc")
        return np.hstack([dense(self.X).astype(np.longdouble) - self.centre, ones])

    @cached_property
    def design(self):
        return self.precise_design.astype(float)

    def centred(self, point):
        """The same model, as coefficients of the centred columns."""
        point = point.astype(np.longdouble)
        point[-1] += self.centre @ point[:-1]
        return point

    def uncentred(self, point):
        point = point.astype(np.longdouble)
        point[-1] -= self.centre @ point[:-1]
        return point.astype(float)

    def scores(self, point):
        return self.precise_design @ self.centred(point) + self.offset

    def cost(self, point):
        """The cost in extended precision."""
        return self.misfit(self.scores(point)) + self.penalty(point.astype(np.longdouble))

    def penalty(self, point):
        return (self.l1 @ np.abs(point) + self.l2 @ point**2 / 2).sum()

    def misfit(self, scores):
        """Half the weighted deviance, in the precision of the scores."""
        target = self.target
        if self.loss == "linear":
            losses = (scores - target) ** 2 / 2
        elif self.loss == "binary":
            losses = np.log1p(np.exp(-np.abs(scores))) - self.saturated_losses
            losses += np.where(scores > 0, (1 - target) * scores, -target * scores)
        else:
            # The largest score is left out of the sum, so that a tiny loss keeps its digits.
            behind = scores - scores.max(axis=1, keepdims=True)
            odds = np.exp(behind)
            odds[np.arange(len(odds)), behind.argmax(axis=1)] = 0
            losses = np.log1p(odds.sum(axis=1)) - (behind * target).sum(axis=1)
        return (self.weight @ losses).sum()

    @cached_property
    def saturated_losses(self):
        return -xlogy(self.target, self.target) - xlogy(1 - self.target, 1 - self.target)

    def residuals(self, scores):
        """The slope of each row's unweighted loss in its scores."""
        target = self.target
        if self.loss == "linear":
            return scores - target
        if self.loss == "binary":
            return (1 - target) * expit(scores) - target * expit(-scores)
        wrong = softmax(scores, axis=1) * (1 - target)
        return wrong - target * wrong.sum(axis=1, keepdims=True)

    def curvature_roots(self, scores):
        """For each row a matrix B, such that BᵀB is the Hessian of its weighted loss.

        A row that is confidently wrong has a slope and no curvature, which would make Newton's
        step endless. It is given a trace of curvature, too little to matter anywhere else.
        """
        root_weight = np.sqrt(self.weight)[:, None, None]
        if self.loss == "linear":
            return root_weight
        trace = 1e-6 * np.abs(self.residuals(scores))
        if self.loss == "binary":
            curvature = expit(scores) * expit(-scores) + trace / (1 + np.abs(scores))
            return root_weight * np.sqrt(curvature)[:, :, None]
        behind = scores.max(axis=1, keepdims=True) - scores
        chances = softmax(scores, axis=1) + self.target * trace / (1 + behind)
        chances /= chances.sum(axis=1, keepdims=True)
        same = np.eye(scores.shape[1])
        others = chances @ (1 - same)  # 1 − p, without the cancellation.
        spread = np.where(same, others[:, None, :], -chances[:, None, :])
        return root_weight * np.sqrt(chances)[:, :, None] * spread

    def origin(self):
        """The feasible point nearest to zero, with intercepts that fit the mean of the target."""
        point = np.zeros((len(self.l1), self.target.shape[1]))
        point[-1] = self.null_intercepts()
        return self.uncentred(self.clip(point))

    def null_intercepts(self):
        if not self.intercept:
            return 0.0
        if self.loss == "linear":
            return np.average(self.target - self.offset, axis=0, weights=self.weight)
        mean = np.average(self.target, axis=0, weights=self.weight).clip(1e-300, 1 - 1e-16)
        return np.log(mean / (1 - mean) if self.loss == "binary" else mean)

    @cached_property
    def null_cost(self):
        return float(self.misfit(self.offset + self.null_intercepts()))

    def clip(self, point):
        return np.clip(point, self.lower[:, None], self.upper[:, None])

    def rounding(self, point):
        """How much of a cost near this point is rounding, and so nobody's fault.

        It is 1e-15 of the null cost, plus the rise from moving each coefficient by half a unit in
        the last place of a double, plus the error in `cost` itself.
        """
        scores = self.scores(point).astype(float)
        shake = (abs(self.X) @ np.abs(point[:-1]) + np.abs(point[-1])) * np.finfo(float).eps / 2
        curvature = (self.curvature_roots(scores) ** 2).sum(axis=1)
        error = abs(self.design) @ np.abs(self.centred(point)).astype(float)
        error *= float(np.finfo(np.longdouble).eps) * np.abs(self.residuals(scores))
        return (
            1e-15 * self.null_cost + (curvature * shake**2).sum() / 2 + (self.weight @ error).sum()
        )


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix
