"""What reported scores predict, with the derivatives that the delta method needs.

Scores are (outputs, rows), means are (classes, rows), and slopes ∂mean/∂score are (classes,
outputs, rows). An ordinal model has an output for each cut: the log odds of being above it.
"""

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp, softmax

from ogive.design import Array
from ogive.glm import Family
from ogive.glm.curvature import Curvature


class Response:
    """The identity link, by which the mean is the score. The other responses build on this one."""

    def __init__(self, family: Family) -> None:
        self.family = family

    def at(self, scores: Array) -> tuple[Array, Array]:
        """Return the means, and their slopes."""
        return scores, np.ones((1, *scores.shape))

    def second_derivative(self, scores: Array, rate: Array) -> Array:
        """Return the derivative of the slopes, as the scores move in the direction `rate`."""
        return np.zeros((1, *scores.shape))

    def link(self, mean: Array) -> tuple[Array, Array]:
        """Return g(mean) for the link g on which intervals are built, and 1 / g′(mean)."""
        return mean, np.ones(mean.shape)

    def linked(self, scores: Array, place: int) -> tuple[Array, Array]:
        """Return g of one class's mean and its slopes, from the scores so as to lose no digits."""
        return scores[0], np.ones(scores.shape)

    def inverse_link(self, linked: Array) -> Array:
        """Undo `link`."""
        return linked

    def residuals(
        self, scores: Array, target: Array, weight: Array | None
    ) -> tuple[Array, Curvature | None]:
        """Return the slope of each row's loss, and its curvature if that gives a leverage."""
        return self.family.evaluate(scores, target, weight)[1:]


class Rate(Response):
    """A mean count."""

    def at(self, scores: Array) -> tuple[Array, Array]:
        return (mean := np.exp(scores)), mean[None]

    def second_derivative(self, scores: Array, rate: Array) -> Array:
        return (np.exp(scores) * rate)[None]

    def link(self, mean: Array) -> tuple[Array, Array]:
        return np.log(mean), mean

    def inverse_link(self, linked: Array) -> Array:
        return np.exp(linked)


class Probability(Response):
    """The probability of the positive class, or of each of several."""

    def at(self, scores: Array) -> tuple[Array, Array]:
        mean = np.ascontiguousarray(self.family.mean(scores))
        return mean, mean[:, None] * (np.eye(len(mean))[:, :, None] - mean)

    def second_derivative(self, scores: Array, rate: Array) -> Array:
        mean, slopes = self.at(scores)
        lead = rate - (mean * rate).sum(axis=0)
        return slopes * lead[:, None] - mean[:, None] * (mean * lead)

    def link(self, mean: Array) -> tuple[Array, Array]:
        return logit(mean), mean * (1 - mean)

    def linked(self, scores: Array, place: int) -> tuple[Array, Array]:
        if len(scores) == 1:
            return super().linked(scores, place)
        rivals = scores.copy()
        rivals[place] = -np.inf
        slopes = -softmax(rivals, axis=0)
        slopes[place] = 1
        return scores[place] - logsumexp(rivals, axis=0), slopes

    def inverse_link(self, linked: Array) -> Array:
        return expit(linked)


class OrderedProbability(Probability):
    """The probability of each class, as that of passing the cut below it and not the one above."""

    def at(self, scores: Array) -> tuple[Array, Array]:
        return np.exp(self._logs(scores)[0]), _between_cuts(expit(scores) * expit(-scores))

    def second_derivative(self, scores: Array, rate: Array) -> Array:
        return _between_cuts(-expit(scores) * expit(-scores) * np.tanh(scores / 2) * rate)

    def linked(self, scores: Array, place: int) -> tuple[Array, Array]:
        logs, by_lower, by_upper = self._logs(scores)
        odds, slopes = super().linked(logs, place)
        return odds, (slopes * by_lower)[1:] + (slopes * by_upper)[:-1]

    def residuals(self, scores: Array, target: Array, weight: Array | None) -> tuple[Array, None]:
        _, by_lower, by_upper = self._logs(scores)
        own = (target == np.arange(len(by_lower))[:, None]) * (-1.0 if weight is None else -weight)
        return (own * by_lower)[1:] + (own * by_upper)[:-1], None

    def _logs(self, scores: Array) -> tuple[Array, Array, Array]:
        """Return each class's log probability, and its slopes in the outputs below and above it."""
        endless = np.full((1, scores.shape[1]), np.inf)
        lower, upper = np.vstack([endless, scores]), np.vstack([scores, -endless])
        odds = 1 / np.expm1(lower - upper)
        logs = log_expit(lower) + log_expit(-upper) - np.log1p(odds)
        return logs, expit(-lower) + odds, -expit(upper) - odds


def _between_cuts(by_cut: Array) -> Array:
    """Credit what each cut gains to the class above it, and debit the class below."""
    cuts = len(by_cut)
    return (np.eye(cuts + 1, cuts, -1) - np.eye(cuts + 1, cuts))[:, :, None] * by_cut


def response_of(family: Family) -> Response:
    """Return the response of a family, by its traits."""
    if family.classifies:
        return (OrderedProbability if family.cuts else Probability)(family)
    return (Rate if family.concordance else Response)(family)
