"""Where a fit starts when its rows are on a disk or a cluster, and a pass costs more than sums.

The rows held in memory are fitted first. Each pass then takes both the gradient and the Hessian for
a Newton step, and the solver begins where those should end, with the last Hessian in hand.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ogive.design import Array, CodedDesign
from ogive.glm.conditioning import Anchor
from ogive.glm.hessians import from_pairs, pair_grams
from ogive.glm.losses import Loss
from ogive.glm.objective import ModelPoint, Objective
from ogive.glm.preconditioners import ByOutput, WholeSoftmax
from ogive.glm.problem import Problem
from ogive.glm.result import Settings
from ogive.glm.sketch import noise_gap
from ogive.glm.smooth import descend
from ogive.sources import Batch, thin

# Past this many dense columns, a Hessian of all the rows costs more than the passes that it saves.
MOST_DENSE_COLUMNS = 128
# Past this many, it costs several passes, and a share of the rows gives it to within 3%.
NARROW, LEAST_SHARE, ROWS_PER_COEFFICIENT = 32, 1 / 8, 3_000
# A Newton step leaves about the square of the gap, so a few reach the optimum.
MOST_STEPS = 3
SAMPLE_ITERATIONS = 50
# In the sample's own terms: enough that a level seen only in one class starts within about ±2.
LEVEL_RIDGE = 0.3


def held_problem(problem: Problem) -> Problem:
    """Return the problem on the rows that its source holds in memory."""
    return problem.on(problem.source.sample(problem.rows, problem.loss.strata))


def fit_held(
    objective: Objective, first_point: Callable[[Objective, Settings], ModelPoint]
) -> Array:
    """Return coefficients that fit the held rows about as well as those stand for all."""
    problem, ridge = objective.problem, objective.ridge.copy()
    held, design = held_problem(problem), problem.source.pilot.design
    if isinstance(design, CodedDesign):
        # A level with few rows in the sample would otherwise start far too sure of itself.
        levels = ridge[problem.intercept + design.numbers.shape[1] :]
        np.maximum(levels, LEVEL_RIDGE * problem.rows / held.rows, out=levels)
    tol = noise_gap(problem.width * problem.outputs, held.rows) / 10
    settings = Settings(tol=tol, max_iter=SAMPLE_ITERATIONS)
    return descend(first_point(Objective(held, ridge, tol=tol), settings), settings).point.coef


def affords_hessian(objective: Objective) -> bool:
    """Say whether the fit is to have a whole Hessian."""
    problem, conditioner = objective.problem, objective.conditioner
    whole = conditioner.kind is (WholeSoftmax if problem.coupled else ByOutput)
    return whole and (not problem.dense or problem.width * problem.outputs <= MOST_DENSE_COLUMNS)


def after_newton_step(objective: Objective, coef: Array) -> ModelPoint:
    """Evaluate the objective a Newton step or a few from `coef`, or where they stopped paying."""
    problem, ridge = objective.problem, objective.ridge
    share, size = 1.0, problem.width * problem.outputs
    if problem.dense and size > NARROW:
        share = min(max(LEAST_SHARE, ROWS_PER_COEFFICIENT * size / problem.rows), 1.0)
    anchor, cost = None, np.inf
    for _ in range(MOST_STEPS if share == 1 else 1):
        visit = partial(_expand, problem.loss, problem.coupled, share, coef)
        loss, gradient, grams, curvature = problem.blocks.sweep(visit)
        value = loss + np.vdot(ridge * coef, coef) / 2
        if not (value < cost and np.isfinite(grams).all()):
            return objective.at(coef if anchor is None else anchor.coef)
        hessian = from_pairs(grams, problem.outputs) if problem.coupled else grams
        anchor = Anchor(hessian, coef, coef, gradient, curvature, share * problem.rows, False)
        inverse = objective.conditioner.kind(hessian, ridge, 0.0)
        inverse.outputs, inverse.balanced = problem.outputs, problem.coupled
        step = inverse(slope := (gradient + ridge * coef).ravel())
        coef, cost = coef - step.reshape(coef.shape), value
        if not (slope @ step / 2 / value) ** 2 > objective.tol:
            break
    assert anchor is not None
    point = ModelPoint(objective, coef.ravel(), None)
    if not point.value <= cost * (1 + 1e-12):
        point = objective.at(anchor.coef)
    objective.conditioner.offer(anchor, point)
    return point


def _expand(
    loss: Loss, coupled: bool, share: float, coef: Array, batch: Batch
) -> tuple[float, Array, Array, float]:
    """Return a block's loss and gradient, Gram matrices from a share of it, and its curvature."""
    design = batch.design
    value, residual, curvature = loss.evaluate(batch.scores(coef), batch.target, batch.weight)
    gradient, total = design.adjoint(residual), float(curvature.total().sum())
    if share < 1:
        rows = thin(np.broadcast_to(np.float32(share), design.shape[0]))
        boost = np.full(len(rows), design.shape[0] / max(len(rows), 1))
        design, curvature = design.take(rows), curvature.take(rows, boost, np.float64)
    grams = pair_grams(design, curvature) if coupled else design.gram(curvature.diagonal)
    return float(value.sum()), gradient, grams, total
