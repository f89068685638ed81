"""Least squares, with and without a ridge."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from ogive.design import Array
from ogive.errors import InputError
from ogive.estimators.base import LinearModel
from ogive.estimators.dataset import Dataset
from ogive.estimators.penalties import read_alphas
from ogive.glm import Fit, Gaussian, Problem, Settings, numerics, solve
from ogive.glm.selection import all_rows

# Up to this many columns, singular values cost little even beside a fit to sparse rows.
CHEAP_RANK_COLUMNS = 128


class Regressor(MultiOutputMixin, RegressorMixin, LinearModel):
    """What the linear estimators share: one target or several in, and predictions out."""

    def predict(self, X: Any, *, offset: ArrayLike | None = None) -> Array:
        """Predict the target, or targets, of each row.

        Parameters
        ----------
        X, offset
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        return self._score(X, offset, lambda s: s[0] if np.ndim(self.coef_) == 1 else s.T)

    def score(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None, *, offset: Any = None
    ) -> float:
        """Measure the share of the variance that the predictions explain.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `fit`.

        Returns
        -------
        float
            R².
        """
        from sklearn.metrics import r2_score

        return self._measure(r2_score, X, y, sample_weight, offset)

    def _family(self, outputs: int) -> Gaussian:
        return Gaussian(outputs)

    def _solve_each(
        self, data: Dataset, problem: Problem, strengths: Array, l1_ratio: float, settings: Settings
    ) -> Fit:
        """Fit all the targets together if they share a strength, and otherwise one by one."""
        if len(strengths) not in (1, problem.outputs):
            raise InputError(
                "Number of targets and number of penalties do not correspond: "
                f"{len(strengths)} != {problem.outputs}"
            )
        penalties = [self._penalty(strength, l1_ratio) for strength in strengths.tolist()]
        if len(penalties) == 1:
            return solve(problem, penalties[0], settings)
        if data.batch is None:
            raise InputError("On Dask arrays, all the targets share one alpha.")
        fits = [solve(problem.output(i), each, settings) for i, each in enumerate(penalties)]
        return replace(
            max(fits, key=lambda fit: (not fit.converged, fit.gap)),
            coef=np.concatenate([fit.coef for fit in fits]),
            intercept=np.concatenate([fit.intercept for fit in fits]),
        )

    def _reshape(self, data: Dataset, flat: bool) -> None:
        """Give a kept fit scikit-learn's shapes, with a `flat` row of coefficients if asked."""
        self.coef_ = self.coef_[0] if flat else self.coef_
        if not self.fit_intercept:
            self.intercept_ = 0.0
        elif not data.target_shape:
            self.intercept_ = self.intercept_[0]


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
        Allow no negative coefficient, which is a lower bound of zero.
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
        """Fit one target, or a column of `y` for each of several.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            Added to the scores, with no coefficient of its own.

        Returns
        -------
        self
        """
        data, problem = self._read(X, y, sample_weight, offset)
        settings = self._settings(data.single)
        with numerics():
            fit = solve(problem, self._penalty(0.0), settings)
            known = fit.gram is not None or problem.rows < problem.columns
            if known and (data.dense or problem.columns <= CHEAP_RANK_COLUMNS):
                self._describe_rank(data, problem, fit)
        self._keep(fit)
        self._reshape(data, flat=not data.target_shape)
        self.n_iter_ = min(fit.iterations, settings.limit)
        return self

    def _describe_rank(self, data: Dataset, problem: Problem, fit: Fit) -> None:
        self.rank_, gram = problem.columns - len(fit.aliased), fit.gram
        if gram is None:  # A wide table has the same singular values as its rows' Gram matrix.
            design, _, weight, _ = all_rows(data.in_memory(problem)[1])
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
    lower_bounds, upper_bounds : float or array-like of shape (n_features,), optional
        Limits on the coefficients, never on the intercept. Use -np.inf or np.inf for none.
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
        lower_bounds: ArrayLike | None = None,
        upper_bounds: ArrayLike | None = None,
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
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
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
        """Fit one target, or a column of `y` for each of several.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            Added to the scores, with no coefficient of its own.

        Returns
        -------
        self
        """
        data, problem = self._read(X, y, sample_weight, offset)
        settings, strengths = self._settings(data.single), read_alphas("alpha", self.alpha)
        fit = self._solve_each(data, problem, strengths, self.l1_ratio, settings)
        self._keep(fit)
        self._reshape(data, flat=problem.outputs == 1)
        self.n_iter_ = np.full(problem.outputs, min(fit.iterations, settings.limit), np.int32)
        self.solver_ = self.solver
        return self
