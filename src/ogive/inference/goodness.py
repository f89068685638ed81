"""Figures of the model as a whole, by R's conventions."""

from functools import partial
from math import expm1, log, pi

import numpy as np
from msgspec import Struct
from scipy.special import gammaln, xlogy

from ogive.errors import InputError
from ogive.glm import Problem
from ogive.inference.estimate import Estimate, lowest_loss
from ogive.inference.study import Rows, Study
from ogive.tables import Outcome


class Statistics(Struct, frozen=True, kw_only=True):
    """How well a model fits. What does not apply to it is None.

    Attributes
    ----------
    rows, observations
        The rows that were used, and the sum of their frequency weights.
    parameters, df_residual
        The coefficients that are not aliased, and the observations less those.
    log_likelihood, deviance, aic, bic
        With trials, the likelihood has its binomial coefficients. A linear model's deviance is its
        residual sum of squares, and its AIC and BIC count the variance as a parameter.
    null_log_likelihood, null_deviance
        Of the model with only the intercept and the offset.
    mcfadden_r2, nagelkerke_r2, penalised_log_likelihood
        For logistic models; the last for Firth's.
    r_squared, adjusted_r_squared, sigma
        For linear models. With no intercept, R² is not centred.
    statistic, df, p_value
        The test that all the slopes are zero, as `Inference.tests` would make it.
    clusters
        How many there are, if errors are clustered.
    """

    rows: int
    observations: float
    parameters: int
    df_residual: float
    log_likelihood: float
    null_log_likelihood: float
    deviance: float
    null_deviance: float
    aic: float
    bic: float
    mcfadden_r2: float | None = None
    nagelkerke_r2: float | None = None
    penalised_log_likelihood: float | None = None
    r_squared: float | None = None
    adjusted_r_squared: float | None = None
    sigma: float | None = None
    statistic: float | None = None
    df: int = 0
    p_value: float | None = None
    clusters: int | None = None


def measure_fit(study: Study, fit: Estimate) -> Statistics:
    """Return all but the model's test and its clusters."""
    problem, rank = fit.problem, int(fit.fitted.sum())
    size, weight, saturated, constant = float(problem.rows), float(problem.rows), 0.0, 0.0
    if problem.source.held.weight is not None or study.outcome.proportion:
        size, weight, saturated, constant = map(
            float, study.rows.sweep(partial(_totals, study.outcome))
        )
    null = _null_loss(problem, weight)
    losses = np.array([fit.loss, null])
    if not null > 0:
        raise InputError(
            f"The outcome {study.outcome.name!r} never varies: there is nothing to explain."
        )
    unexplained = float(losses[0] / losses[1])
    if study.linear:
        likelihoods = constant - size / 2 * (np.log(4 * pi * losses / size) + 1)
        spare = np.float64(size - rank or np.nan)
        own = {
            "r_squared": 1 - unexplained,
            "adjusted_r_squared": float(1 - unexplained * (size - problem.intercept) / spare),
            "sigma": float(np.sqrt(2 * fit.loss / spare)),
        }
    else:
        likelihoods = constant - losses
        own = {
            "mcfadden_r2": 1 - unexplained,
            "nagelkerke_r2": expm1(2 * (fit.loss - null) / weight) / expm1(-2 * null / weight),
        }
    if fit.firth:
        own["penalised_log_likelihood"] = constant - fit.value
    likelihood, counted = float(likelihoods[0]), rank + study.linear
    return Statistics(
        rows=problem.rows,
        observations=size,
        parameters=rank,
        df_residual=size - rank,
        log_likelihood=likelihood,
        null_log_likelihood=float(likelihoods[1]),
        deviance=max(2 * (float(fit.loss) - saturated), 0.0),
        null_deviance=2 * (null - saturated),
        aic=2 * counted - 2 * likelihood,
        bic=log(size) * counted - 2 * likelihood,
        **own,  # type: ignore[arg-type]
    )


def _null_loss(problem: Problem, weight: float) -> float:
    """Return the loss with no slopes. For classes with no offset, that is their entropy."""
    loss = problem.family
    if not loss.classifies or not problem.intercept or problem.source.held.offset is not None:
        return lowest_loss(problem, np.arange(int(problem.intercept)))
    totals = problem.blocks.sweep(lambda batch: loss.totals(batch.target, batch.weight))
    totals = totals if problem.coupled else np.append(totals, weight - totals)
    return -float(xlogy(totals, totals / weight).sum())


def _totals(outcome: Outcome, rows: Rows) -> tuple[float, float, float, float]:
    """Return the observations, their weight, their least loss, and the likelihood's constant."""
    share, ones = rows.batch.target, np.ones(len(rows.batch.target))
    weight = ones if rows.batch.weight is None else rows.batch.weight
    copies = ones if rows.copies is None else rows.copies
    each, saturated, constant = weight / copies, 0.0, 0.0
    if outcome.family == "linear":
        constant = float(copies @ np.log(each)) / 2
    elif outcome.proportion:
        saturated = -weight @ (xlogy(share, share) + xlogy(1 - share, 1 - share))
        ways = gammaln(each + 1) - gammaln(each * share + 1) - gammaln(each * (1 - share) + 1)
        constant = 0.0 if rows.batch.weight is None else copies @ ways
    return copies.sum(), weight.sum(), saturated, constant
