"""Where a fit starts. A poor start costs passes, and never changes the answer."""

import numpy as np

from ogive.design import Array, DenseDesign
from ogive.glm.conditioning import LEAST_SHARE, ROWS_PER_COLUMN, Anchor
from ogive.glm.least_squares import least_squares
from ogive.glm.losses import Squared
from ogive.glm.objective import ModelPoint, Objective
from ogive.glm.result import Settings
from ogive.glm.smooth import descend, final_coefficients, report
from ogive.glm.span import Span
from ogive.optimize import Outcome

# Below this many rows, a pass costs less than the calls that make it.
FEWEST_ROWS = 2_000
# A sample pays only if it is at most this share of the rows.
LARGEST_SHARE = 1 / 5
# With this many sampled rows a column, the sample's Hessian serves the whole table too.
ROWS_TO_INHERIT = 100
ROUGH_ITERATIONS = 15
# Up to this many rows, a wide table is first solved in the span of its rows.
SPAN_ROWS = 600


def first_point(
    objective: Objective, settings: Settings, given: tuple[Array, Array] | None = None
) -> ModelPoint:
    """Evaluate the objective at the best start that is cheap to find."""
    problem = objective.problem
    if given is not None:
        coef = problem.from_user(*given)
        return objective.at(coef - coef.mean(axis=0) if problem.coupled else coef)
    if settings.solver == "auto" and problem.dense:
        point = _from_span(objective) if problem.rows < problem.width else _from_sample(objective)
        if point is not None:
            return point
    return objective.at(problem.null_start())


def _from_sample(objective: Objective) -> ModelPoint | None:
    """Start from a loose fit to a sample, which itself starts from a smaller sample."""
    problem = objective.problem
    rows = int(max(LEAST_SHARE * problem.rows, ROWS_PER_COLUMN * problem.width, FEWEST_ROWS))
    rows = max(rows, 3 * problem.width * problem.outputs)
    if rows > LARGEST_SHARE * problem.rows:
        return None
    sample = Objective(problem.sample(rows), objective.ridge)
    start = _from_sample(sample) or sample.at(sample.problem.null_start())
    if not np.isfinite(start.value):
        return None
    # The sample's own optimum misses the table's by about this gap, so no more is worth having.
    outcome = descend(start, Settings(tol=start.x.size / rows / 2, max_iter=ROUGH_ITERATIONS))
    point = ModelPoint(objective, final_coefficients(outcome).ravel(), None)
    if not point.value < 1.5 * start.value + problem.rows * (problem.width / rows):
        return None
    if rows >= ROWS_TO_INHERIT * problem.width:
        _inherit(point, outcome)
    return point


def _inherit(point: ModelPoint, outcome: Outcome[ModelPoint]) -> None:
    conditioner, sample = point.objective.conditioner, outcome.point
    if conditioner.kind is not sample.objective.conditioner.kind or conditioner.sample == np.inf:
        return
    anchor: Anchor = sample.anchor._replace(coef=point.coef, loss_gradient=point.loss_gradient)
    if anchor.curvature and (adopted := conditioner.adopt(anchor)):
        point.anchor = adopted


def _from_span(objective: Objective) -> ModelPoint | None:
    """Solve a wide table in the span of its rows, where the ridge keeps the optimum."""
    problem, ridge = objective.problem, objective.ridge[objective.problem.intercept :]
    batch, linear = problem.source.pilot, isinstance(problem.loss, Squared)
    if batch.design.shape[0] != problem.rows or not isinstance(batch.design, DenseDesign):
        return None
    if not (ridge.all() and problem.rows <= SPAN_ROWS) and not (linear and not ridge.any()):
        return None
    span = Span(problem, objective.ridge)
    if linear:
        fit = least_squares(span.problem, span.ridge, 0.0)
    else:
        start = Objective(span.problem, span.ridge).at(span.problem.null_start())
        fit = report(descend(start, Settings(tol=1e-12)))
    return objective.at(span.expand(fit.coef, fit.intercept))
