"""Where a fit starts. A poor start costs passes, and never changes the answer."""

from ogive.design import Array, DenseDesign
from ogive.glm.conditioning import Anchor
from ogive.glm.far_starts import affords_hessian, after_newton_step, fit_held
from ogive.glm.least_squares import least_squares
from ogive.glm.losses import Squared
from ogive.glm.objective import ModelPoint, Objective
from ogive.glm.plans import ROWS_PER_COLUMN
from ogive.glm.preconditioners import ByOutput, WholeSoftmax
from ogive.glm.result import Settings
from ogive.glm.sketch import Sketch, noise_gap
from ogive.glm.smooth import descend, report
from ogive.glm.span import Span
from ogive.sources.parts import PartedSource

# A long table is sketched by this share of its rows, and at least this many in all and for each
# column. Each pass then gains about three digits, so that three or four reach the optimum.
SAMPLED_SHARE, FEWEST_SAMPLED, SAMPLED_PER_COLUMN = 1 / 20, 16_000, 300
# A sketch of all the rows aims to leave the solver nothing to do but confirm it.
WHOLE_SKETCH_GAP = 2e-9
# With this many sampled rows a column, the sample's Hessian serves the whole table too.
ROWS_TO_INHERIT = 100
# A sketch is dense, so sparse rows get one only if it is not far longer than they are.
MOST_FILL_IN = 6
# Up to this many rows, a wide table is first solved in the span of its rows.
SPAN_ROWS = 600


def first_point(
    objective: Objective, settings: Settings, given: tuple[Array, Array] | None = None
) -> ModelPoint:
    """Evaluate the objective at the best start that is cheap to find."""
    problem = objective.problem
    free = settings.solver in ("auto", "newton") and settings.limit >= 10
    far = free and isinstance(problem.source, PartedSource)
    begin = after_newton_step if far and affords_hessian(objective) else Objective.at
    if given is not None:
        coef = problem.from_user(*given)
        return begin(objective, coef - coef.mean(axis=0) if problem.coupled else coef)
    if far and (begin is after_newton_step or not problem.dense):
        return begin(objective, fit_held(objective, first_point))
    point = None
    if free:
        point = _from_span(objective) if problem.rows < problem.width else from_sketch(objective)
    return point or objective.at(problem.null_start())


def from_sketch(objective: Objective) -> ModelPoint | None:
    """Start from a fit in single precision: to all of a small table, or a sample of a large one."""
    problem, plan = objective.problem, objective.conditioner.plan
    if plan.kind is not (WholeSoftmax if problem.coupled else ByOutput):
        return None
    rows = int(
        max(SAMPLED_SHARE * problem.rows, FEWEST_SAMPLED, SAMPLED_PER_COLUMN * problem.width)
    )
    rows = max(min(rows, problem.rows // 6), ROWS_PER_COLUMN * problem.width)
    if problem.small and problem.dense:
        sample, tol = problem, WHOLE_SKETCH_GAP
    elif rows <= problem.rows / 4 and problem.width <= MOST_FILL_IN * problem.row_entries:
        sample = problem.on(problem.source.sample(rows, problem.loss.strata))
        tol = noise_gap(problem.width * problem.outputs, sample.rows)
    else:
        return None
    sketch = Sketch(sample.in_single_precision, problem.loss, objective.ridge, tol)
    start = sketch.solve(problem.null_start(sketch.rows))
    if start is None:
        return None
    point = ModelPoint(objective, start.coef.ravel(), None)
    if not (point.value < start.ceiling and point.is_finite()):
        return None
    if objective.conditioner.tolerance and (
        sample is problem or sample.rows >= ROWS_TO_INHERIT * problem.width
    ):
        anchor = Anchor(
            start.hessian,
            start.measured_at,
            point.coef,
            point.loss_gradient,
            start.curvature,
            sample.rows,
        )
        objective.conditioner.offer(anchor, point)
    return point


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
        fit = report(descend(start, Settings()))
    return objective.at(span.expand(fit.coef, fit.intercept))
