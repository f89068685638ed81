"""Running a solver on a smooth objective."""

from functools import partial

import numpy as np

from ogive.design import Array
from ogive.glm.conditioning import FEW_ROWS
from ogive.glm.objective import ModelPoint, Objective
from ogive.glm.partial_hessians import HeavyAndLight
from ogive.glm.plans import Effort
from ogive.glm.preconditioners import WholeSoftmax
from ogive.glm.problem import Problem
from ogive.glm.result import Fit, Settings
from ogive.optimize import METHODS, Outcome, Status, drive, newton_cg

# In sparse rows with fewer entries than this, the loss costs more than reading them does.
SHORT_ROW = 16
_EFFORTS = {"auto": Effort.FASTEST, "newton": Effort.EXACT, "newton-cg": Effort.FASTEST}


def make_objective(problem: Problem, ridge: Array, settings: Settings) -> Objective:
    """Return the objective, with as much preconditioning as suits the solver."""
    return Objective(
        problem,
        ridge,
        _EFFORTS.get(settings.solver, Effort.SELDOM),
        settings.tol,
        settings.certified,
    )


def descend(point: ModelPoint, settings: Settings) -> Outcome[ModelPoint]:
    """Run the named solver, or the fastest, from a point."""
    method = settings.solver
    if method == "auto":
        method = "newton-cg" if _products_are_cheap(point.objective) else "lbfgs"
    solver = partial(newton_cg, tol=settings.tol) if method == "newton-cg" else METHODS[method]
    return drive(solver, point, settings.tol, settings.limit, settings.watch)


def _products_are_cheap(objective: Objective) -> bool:
    """Say whether a product with the Hessian costs well under a step of L-BFGS."""
    conditioner = objective.conditioner
    if conditioner.kind is HeavyAndLight:
        return objective.problem.row_entries < SHORT_ROW
    return conditioner.compacts and conditioner.kind is not WholeSoftmax


def finish(outcome: Outcome[ModelPoint]) -> Outcome[ModelPoint]:
    """On a table so small that it costs nothing, take one more step, to reach rounding level."""
    point, status, history = outcome
    exact = status is Status.CONVERGED and point.preconditioner.exact
    if not (exact and point.objective.problem.rows < FEW_ROWS and 1e-14 < point.gap <= 1e-8):
        return outcome
    closer = point.at(point.x + point.descent)
    return Outcome(closer, status, [*history, closer.value]) if closer.gap < point.gap else outcome


def final_coefficients(outcome: Outcome[ModelPoint]) -> Array:
    """Return the last point, after the Newton step that its test for convergence has paid for."""
    point = outcome.point
    if outcome.status is Status.CONVERGED and point.preconditioner.exact and point.gap < 1e-2:
        return point.coef + point.descent.reshape(point.coef.shape)
    return point.coef


def report(outcome: Outcome[ModelPoint], polish: bool = True) -> Fit:
    """Put an outcome in the user's terms."""
    point, status, history = outcome
    problem = point.objective.problem
    coef = final_coefficients(outcome) if polish else point.coef
    polished = coef is not point.coef
    gap = np.inf if status is Status.DIVERGED else point.gap
    basis = point.objective.conditioner.basis
    if basis is not None and len(basis.null) and polish:
        coef = basis.shortest(coef, problem.intercept)
    slopes, intercept = problem.to_user(coef)
    if polished:
        history = [*history, point.value + point.gradient.dot(point.descent) / 2]
    costs = np.array(history) / problem.rows
    fit = Fit(slopes, intercept, costs, gap, status is Status.CONVERGED, status.value)
    if basis is not None:
        fit.aliased = basis.aliased() - problem.intercept
    return fit
