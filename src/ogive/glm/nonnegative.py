"""Least squares with no negative slope."""

import numpy as np

from ogive.design import Array
from ogive.glm.least_squares import measure_moments
from ogive.glm.preconditioners import plus_ridge
from ogive.glm.problem import Problem
from ogive.glm.result import Fit
from ogive.optimize import Status


def nonnegative_least_squares(problem: Problem, ridge: Array) -> Fit:
    """Run Lawson and Hanson's method on a square root of the centred, scaled Gram matrix."""
    from scipy.optimize import nnls

    moments = measure_moments(problem)
    gram, cross = moments.about_means(problem.intercept)
    gram = plus_ridge(gram, ridge[problem.intercept :])
    sizes = np.sqrt(gram.diagonal().clip(np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(gram / sizes / sizes[:, None])
    roots = np.sqrt(values.clip(1e-15))
    targets = cross / sizes @ vectors / roots
    coef = np.array([nnls(roots[:, None] * vectors.T, target)[0] for target in targets]) / sizes
    if problem.intercept:
        first = (moments.cross[:, 0] - coef @ moments.gram[0, 1:]) / moments.gram[0, 0]
        coef = np.column_stack([first, coef])
    # At the optimum the gradient is zero wherever the coefficient is not.
    history = np.array(
        [moments.squares.sum(), moments.squares.sum() - np.vdot(coef, moments.cross)]
    )
    coef[:, 0] += moments.level
    slopes, intercept = problem.to_user(coef)
    return Fit(slopes, intercept, history / 2 / problem.rows, 0.0, True, Status.CONVERGED.value)
