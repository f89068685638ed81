"""Leave-one-out scores without refitting: exact for least squares, one Newton step otherwise."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.linalg import eigh, solve_triangular

from ogive.design import Array
from ogive.errors import InputError
from ogive.glm.absent_classes import ABSENT_INTERCEPT, PresentClasses
from ogive.glm.curvature import Coupled, weighted
from ogive.glm.hessians import output_grams, softmax_hessian
from ogive.glm.least_squares import measure_moments
from ogive.glm.penalty import Penalty
from ogive.glm.plans import MOST_ENTRIES
from ogive.glm.preconditioners import LEAST_CURVATURE, Cholesky, WholeSoftmax, plus_ridge
from ogive.glm.problem import Problem
from ogive.glm.result import Fit
from ogive.glm.span import Span
from ogive.sources import Batch, MemoryBlocks

Total = TypeVar("Total")
# A row that alone decides its own fit has a leverage of one, give or take rounding.
LEAST_FREEDOM = 1e-12


def sweep_left_out(
    problem: Problem, penalty: Penalty, fit: Fit, visit: Callable[[Batch, Array], Total]
) -> Total:
    """Visit each block with the scores that its rows would get, each from a fit without it.

    Under an L1 penalty the step is taken on the coefficients that are not zero.
    """
    if fit.present is not None:
        kept, outputs = fit.present, problem.outputs
        narrow = replace(fit, coef=fit.coef[kept], intercept=fit.intercept[kept], present=None)

        def widened(batch: Batch, scores: Array) -> Total:
            wide = np.full((outputs, scores.shape[1]), ABSENT_INTERCEPT)
            wide[kept] = scores
            return visit(batch._replace(target=np.flatnonzero(kept)[batch.target]), wide)

        return sweep_left_out(PresentClasses(problem).problem, penalty, narrow, widened)
    coef, loss = problem.from_user(fit.coef, fit.intercept), problem.loss
    ridge = penalty.ridge(problem.columns, problem.intercept)
    if penalty.has_l1 and problem.coupled:
        raise InputError(
            "Leave-one-out cannot judge softmax with an L1 penalty. Use folds, such as cv=5."
        )
    if penalty.has_l1:
        columns = np.flatnonzero(
            coef.any(axis=0) | (np.arange(problem.width) < max(problem.intercept, 1))
        )
        problem, coef, ridge = problem.select(columns), coef[:, columns], ridge[columns]
    _check_size(problem.width * (problem.outputs if problem.coupled else 1))
    curved = problem.evaluate(coef)[2]
    if problem.coupled:
        whole = WholeSoftmax(softmax_hessian(curved, problem.outputs), ridge, 0.0)
        roots, free = [_inverse_root(whole.factor)], whole.free
    else:
        # An endless ridge holds each output's own zeros where they are.
        held = np.where((coef == 0) & penalty.has_l1, 1e100, ridge)
        roots = [
            _inverse_root(Cholesky(g, ridge=r))
            for g, r in zip(output_grams(curved), held, strict=False)
        ]

    def left_out(batch: Batch) -> Total:
        scores = batch.scores(coef)
        _, residual, curvature = loss.evaluate(scores.copy(), batch.target, batch.weight)
        if isinstance(curvature, Coupled):
            scores[free] += _coupled_shift(batch, roots[0], free, residual, curvature)
        else:
            whitened = (batch.design.apply(root) for root in roots)
            reach = np.array([np.einsum("jn,jn->n", rows, rows) for rows in whitened])
            scores += residual * reach / np.maximum(1 - curvature.diagonal * reach, LEAST_FREEDOM)
        return visit(batch, scores)

    return problem.blocks.sweep(left_out)


def _inverse_root(factor: Cholesky) -> Array:
    return solve_triangular(factor.factor, np.eye(len(factor.factor)), lower=True)


def _coupled_shift(
    batch: Batch, root: Array, free: Array, residual: Array, curvature: Coupled
) -> Array:
    """Return Q (I − C Q)⁻¹ r for each row, with Q its reach and C its curvature, both by class."""
    whitened = np.array([batch.design.apply(part) for part in np.hsplit(root, len(free))])
    reach = np.einsum("kjn,ljn->nkl", whitened, whitened)
    p = curvature.probability[free].T[:, :, None]
    bend = p * (reach - p.mT @ reach)
    if curvature.weight is not None:
        bend *= curvature.weight[:, None, None]
    freedom = (1 + LEAST_FREEDOM) * np.eye(len(free)) - bend
    return (reach @ np.linalg.solve(freedom, residual[free].T[:, :, None]))[:, :, 0].T


def ridge_errors(
    problem: Problem, unit: Array, lambdas: Array, by_row: bool
) -> tuple[Array, Array | None]:
    """Return least squares' exact leave-one-out errors under each ridge λ · `unit`.

    One eigendecomposition makes the Hessian diagonal under all of them at once.

    Returns
    -------
    squares : ndarray of shape (targets, strengths)
        The weighted sums of squared errors.
    errors : ndarray of shape (targets, strengths, rows), if asked for `by_row`
    """
    if problem.rows < problem.width and unit[problem.intercept :].all():
        _check_size(problem.rows)
        span = Span(problem, unit)
        problem, unit = span.problem, span.ridge
    _check_size(problem.width)
    gram, cross, _, level = measure_moments(problem)
    middle = np.sqrt(lambdas.min() * lambdas.max())
    whole = plus_ridge(gram, middle * unit)
    if Cholesky(whole).health == 0:
        whole = plus_ridge(whole, 1e-13 * whole.diagonal() + LEAST_CURVATURE)
    shares, vectors = eigh(np.diag(unit), whole)
    inverses = 1 / np.maximum(1 + np.outer(lambdas - middle, shares), LEAST_FREEDOM)
    coefs = ((cross @ vectors)[:, None] * inverses).reshape(-1, len(unit))

    def visit(batch: Batch) -> tuple[Array, Array | None]:
        rotated = batch.design.apply(vectors.T)
        errors = (coefs @ rotated).reshape(len(cross), len(lambdas), -1)
        errors -= (np.atleast_2d(batch.target) - level[:, None])[:, None]
        leverage = weighted(inverses @ np.square(rotated, out=rotated), batch.weight)
        errors /= np.subtract(1, leverage, out=leverage)
        squares = np.vecdot(errors, errors if batch.weight is None else errors * batch.weight)
        return squares, errors if by_row else None

    squares, kept = problem.blocks.scan(visit)
    assert isinstance(kept, MemoryBlocks)
    return squares, np.concatenate(kept.items, axis=2) if by_row else None


def _check_size(size: int) -> None:
    if size**2 > MOST_ENTRIES:
        raise InputError(
            f"Leave-one-out takes at most {int(MOST_ENTRIES**0.5):,} coefficients, not {size:,}. "
            "Use folds instead, such as cv=5."
        )
