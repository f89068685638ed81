"""The verdict on one of ogive's answers.

ok      It is within the promised gap, or it rightly says that there is no optimum, or none that
        double precision can express. The summary counts each such reason.
false   It says "converged", but a cheaper point or a separation exists, or it understates its gap;
        or its coefficients break their bounds.
stuck   It says "not converged", though an optimum exists; or it is far too slow.
error   It raised an exception.
"""

from dataclasses import dataclass

import numpy as np

from benchmarks.campaign.rival import descend
from benchmarks.campaign.separation import separated

PROMISED_GAP = 1e-8
GAP_SLACK = 1e-12  # `gap_` is itself a rounded number, and may be this far below the true gap.
# docs/limits.md: columns that cancel to this share of their length are past double precision.
ALIASED = 1e-12
SECONDS_FROM_ANSWER = 10.0  # The rival's processor time, from each of its two starts.
SECONDS_FROM_SCRATCH = 1.0
VERDICTS = ("ok", "stuck", "false", "error")  # From best to worst.


@dataclass(frozen=True)
class Ruling:
    verdict: str
    reason: str = ""  # For "ok", empty unless the answer could not be checked in full.
    least: float = np.nan  # The least cost found, as m·J.


@dataclass(frozen=True)
class Contest:
    """An answer's cost against the least that the rival found."""

    excess: float  # The difference, less what rounding explains.
    least: float
    finished: bool
    aliased: bool = False  # Whether a gain was ignored, since it came from aliased columns.
    expressible: bool = True  # Whether doubles can hold the rival's point to the promised gap.

    @property
    def gap(self):
        return self.excess / max(self.least, 1e-300)


def judge(problem, answer):
    objectives = problem.objectives(answer.lam)
    if not np.isfinite(answer.point).all():
        return Ruling("false" if answer.converged else "stuck", "coefficients are not finite")
    if (objectives[0].clip(answer.point) != answer.point).any():
        return Ruling("false", "a coefficient is outside its bounds")
    if not objectives[0].intercept and answer.point[-1].any():
        return Ruling("false", "an intercept was fitted unasked")

    separations = [separated(objective) for objective in objectives]
    if any(separations):
        if answer.converged:
            return Ruling("false", "converged on separated classes")
        return Ruling("ok", "separated")
    if None in separations and not answer.converged:
        return Ruling("ok", "unconverged, and too nearly separated to judge")

    points = np.split(answer.point, len(objectives), axis=1)
    contests = [contest(*pair) for pair in zip(objectives, points, strict=True)]
    least = sum(each.least for each in contests)
    if problem.loss == "linear":  # Several targets share one cost.
        gap = Contest(sum(each.excess for each in contests), least, True).gap
    else:
        gap = max(each.gap for each in contests)
    gaps = f"true gap {gap:.1e}, reported {answer.gap:.1e}"
    if not answer.converged:
        if least < 1e-12 * objectives[0].null_cost and problem.loss != "linear" and not answer.lam:
            return Ruling("ok", "separated")  # By margins too thin for the linear program.
        if not all(each.expressible for each in contests):
            return Ruling("ok", "unconverged, and past double precision")
        return Ruling("stuck", f"unconverged: {gaps}", least)
    if gap > PROMISED_GAP:
        return Ruling("false", f"not the optimum: {gaps}", least)
    if not gap <= answer.gap * 1.001 + GAP_SLACK:
        return Ruling("false", f"gap understated: {gaps}", least)
    if any(each.aliased for each in contests):
        return Ruling("ok", "only aliased columns could gain", least)
    finished = all(each.finished for each in contests)
    return Ruling("ok", "" if finished else "the rival ran out of time", least)


def contest(objective, point):
    """Search from the answer, and from scratch in case the answer is a trap for Newton's method."""
    with np.errstate(all="ignore"):
        polished, finished = descend(objective, point, SECONDS_FROM_ANSWER)
        fresh, _ = descend(objective, objective.origin(), SECONDS_FROM_SCRATCH)
        least = cost = objective.cost(point)
        excess, aliased, expressible = 0.0, False, True
        for rival in map(objective.clip, (polished, fresh)):
            if (cheaper := objective.cost(rival)) < cost:
                # Rounding is measured at the rival, so needlessly huge coefficients earn no pardon.
                gain = cost - cheaper - objective.rounding(rival)
                cancelling = gain > GAP_SLACK * cheaper and cancels(objective, rival - point)
                if cancelling and not (objective.l1 + objective.l2).any():
                    aliased = True
                    continue
                lost = objective.rounding(rival) - 1e-15 * objective.null_cost
                expressible &= not cancelling and lost <= PROMISED_GAP * cheaper
                excess, least = max(excess, gain), min(least, cheaper)
    return Contest(float(excess), float(least), finished, aliased, expressible)


def cancels(objective, move):
    """Whether a move of the coefficients all but cancels in the scores."""
    design, move = objective.design, objective.centred(move).astype(float)
    terms = np.sqrt((design**2).sum(axis=0))[:, None] * move
    return np.linalg.norm(design @ move) <= ALIASED * np.linalg.norm(terms)
