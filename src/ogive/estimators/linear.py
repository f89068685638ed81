"""Least squares, with and without a ridge."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from ogive.design import Array
from ogive.errors import InputError
from ogive.estimators.base import LinearModel
from ogive.estimators.inputs import read_numbers, read_weights
from ogive.glm import Fit, Penalty, Problem, Settings, Squared, numerics, solve
from ogive.glm.least_squares import least_squares, measure_moments
from ogive.glm.nonnegative import nonnegative_least_squares
from ogive.glm.solve import solves_directly
from ogive.sources import MemorySource


class Regressor(MultiOutputMixin, RegressorMixin, LinearModel):
    """What the linear estimators share: one target or several in, and predictions out."""

    positive = False

    def predict(self, X: Any, *, offset: ArrayLike | None = None) -> Array:
        """Return the predicted target, or targets, of each row."""
        return self._score(X, offset, lambda s: s[0] if np.ndim(self.coef_) == 1 else s.T)

    def score(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None, *, offset: Any = None
    ) -> float:
        """Return R², the share of the variance that the predictions explain."""
        from sklearn.metrics import r2_score

        return self._measure(r2_score, X, y, sample_weight, offset)

    def _regression(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Problem:
        design = self._read(X, fitting=True)
        target = np.ascontiguousarray(read_numbers("y", y, design.shape[0]).T)
        weight = read_weights(sample_weight, design.shape[0])
        loss = Squared(len(target) if target.ndim == 2 else 1)
        return self._problem(design, loss, target, weight, offset)

    def _solve(self, problem: Problem, penalty: Penalty, settings: Settings) -> Fit:
        if not self.positive:
            return solve(problem, penalty, settings)
        if penalty.has_l1:
            raise InputError("positive=True cannot be combined with an l1_ratio.")
        with numerics():
            return nonnegative_least_squares(
                problem, penalty.ridge(problem.columns, problem.intercept)
            )

    def _solve_each(
        self, problem: Problem, strengths: Array, l1_ratio: float, settings: Settings
    ) -> Fit:
        """Fit all the targets together if they share a strength, and otherwise one by one."""
        if len(strengths) not in (1, problem.outputs):
            raise InputError(
                "Number of targets and number of penalties do not correspond: "
                f"{len(strengths)} != {problem.outputs}"
            )
        penalties = [self._penalty(strength, l1_ratio) for strength in strengths.tolist()]
        if len(penalties) == 1:
            return self._solve(problem, penalties[0], settings)
        fits = [self._solve(_one_target(problem, i), p, settings) for i, p in enumerate(penalties)]
        worst = max(fits, key=lambda fit: (not fit.converged, fit.gap))
        worst.coef = np.concatenate([fit.coef for fit in fits])
        worst.intercept = np.concatenate([fit.intercept for fit in fits])
        return worst

    def _keep_regression(self, fit: Fit, problem: Problem, flat: bool) -> None:
        """Store a fit, with a `flat` row of coefficients if asked, in scikit-learn's shapes."""
        target = problem.source.pilot.target
        self._keep(fit, problem, lambda: float(target.std()))
        self.coef_ = self.coef_[0] if flat else self.coef_
        if not self.fit_intercept:
            self.intercept_ = 0.0
        elif target.ndim == 1:
            self.intercept_ = self.intercept_[0]


def _one_target(problem: Problem, index: int) -> Problem:
    batch = problem.source.pilot
    offset = None if batch.offset is None else batch.offset[index % len(batch.offset), None]
    batch = batch._replace(target=batch.target[index], offset=offset)
    assert isinstance(problem.source, MemorySource)
    return Problem(MemorySource(batch, problem.source.threads), Squared(), problem.intercept)


class LinearRegression(Regressor):
    """Ordinary least squares, accurate however the columns are scaled or correlated.

    Parameters
    ----------
    fit_intercept : bool
    tol : float
        The bound on the relative gap (J − J*) / J*.
    n_jobs : int, optional
        How many threads to use. By default, as many as BLAS is allowed.
    positive : bool
        Allow no negative coefficient.
    solver : {"auto", "normal", "gd", "cg", "bfgs", "lbfgs", "newton", "newton-cg"}
    max_iter : int, optional
    learning_rate : float, optional
        With `solver="gd"`, take the textbook's fixed steps from zero, on the raw columns.
    copy_X : bool
        Without effect: X is never changed.

    Attributes
    ----------
    coef_ : ndarray of shape (n_coefs,) or (n_targets, n_coefs)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of the centred X. Only for dense X and the normal equation.
    singular_ : ndarray
        Its singular values, each to within 1e-8 of the largest. Likewise.
    aliased_ : list of str
        Columns that are combinations of earlier ones.
    converged_, gap_, history_
        As for `LogisticRegression`.
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-8,
        n_jobs: int | None = None,
        positive: bool = False,
        solver: str = "auto",
        max_iter: int | None = None,
        learning_rate: float | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.solver = solver
        self.max_iter = max_iter
        self.learning_rate = learning_rate

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit one target, or a column of `y` for each of several."""
        settings, problem = self._settings(), self._regression(X, y, sample_weight, offset)
        ridge = np.zeros(problem.width)
        with numerics():
            if solves_directly(problem, ridge, settings) and not self.positive:
                moments = measure_moments(problem)
                fit = least_squares(problem, ridge, settings.tol, moments)
                gram = moments.about_means(problem.intercept)[0]
            else:
                fit, gram = self._solve(problem, Penalty(), settings), None
            if problem.dense and (gram is not None or problem.rows < problem.columns):
                self._describe_rank(problem, fit, gram)
        self._keep_regression(fit, problem, flat=problem.source.pilot.target.ndim == 1)
        self.n_iter_ = min(fit.iterations, settings.limit)
        return self

    def _describe_rank(self, problem: Problem, fit: Fit, gram: Array | None) -> None:
        self.rank_ = problem.columns - len(fit.aliased)
        if gram is None:  # A wide table has the same singular values as its rows' Gram matrix.
            design, _, weight, _ = problem.source.pilot
            rows = design.to_dense()
            rows = rows - np.average(rows, 0, weight) if problem.intercept else rows
            rows = rows if weight is None else rows * np.sqrt(weight)[:, None]
            gram = rows @ rows.T
            self.rank_ = int(np.linalg.matrix_rank(gram, hermitian=True))
        self.singular_ = np.sqrt(np.linalg.eigvalsh(gram)[::-1].clip(0))[: problem.rows]


class Ridge(Regressor):
    """Least squares with a ridge, or with `l1_ratio` the lasso or an elastic net.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,)
        The penalty's strength λ, against half the sum of squared errors.
    l1_ratio : float
        From 0 for a ridge to 1 for the lasso.
    penalty_factor : array-like of shape (n_features,), optional
        Multiplies each column's penalty. Zero leaves a column unpenalised.
    fit_intercept, tol, max_iter, solver, positive, n_jobs, learning_rate
        As for `LinearRegression`. scikit-learn's solver names choose the nearest method.
    copy_X, random_state
        Accepted, as scikit-learn has them, and without effect.

    Attributes
    ----------
    coef_ : ndarray of shape (n_coefs,) or (n_targets, n_coefs)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,)
    solver_ : str
    converged_, gap_, history_
        As for `LogisticRegression`.
    """

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-8,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        l1_ratio: float = 0.0,
        penalty_factor: ArrayLike | None = None,
        learning_rate: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.learning_rate = learning_rate
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit one target, or a column of `y` for each of several."""
        settings, problem = self._settings(), self._regression(X, y, sample_weight, offset)
        fit = self._solve_each(problem, read_alphas("alpha", self.alpha), self.l1_ratio, settings)
        self._keep_regression(fit, problem, flat=problem.outputs == 1)
        self.n_iter_ = np.full(problem.outputs, min(fit.iterations, settings.limit), np.int32)
        self.solver_ = self.solver
        return self


def read_alphas(name: str, alphas: Any, zero: bool = True) -> Array:
    """Return one or more finite strengths, each above zero or, if that is allowed, `zero`."""
    values = np.ravel(alphas)
    if not (values.size and values.dtype.kind in "iuf"):
        raise InputError(f"{name} must be finite numbers of zero or more, not {alphas!r}.")
    for place, value in enumerate(values.tolist()):
        if not (0 < value < np.inf or (zero and value == 0)):
            which = f"{name}[{place}]" if np.ndim(alphas) else name
            raise InputError(f"{which} == {value}, must be {'>=' if zero else '>'} 0.0 and finite.")
    return values.astype(np.float64)
