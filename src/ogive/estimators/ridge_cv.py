"""Ridge regression that chooses its own strength."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold

from ogive.design import Array
from ogive.errors import InputError
from ogive.estimators.linear import Regressor, Ridge, read_alphas
from ogive.estimators.search import Metadata, Searcher
from ogive.glm import Problem, Settings, numerics
from ogive.glm.curvature import weighted
from ogive.glm.leave_one_out import ridge_errors
from ogive.glm.path import follow_path
from ogive.glm.plans import MOST_ENTRIES
from ogive.glm.tuning import FOLDS
from ogive.sources import MemorySource


class RidgeCV(Searcher, Regressor):
    """Ridge regression with `alpha` chosen by exact leave-one-out, or by any splitter.

    Parameters
    ----------
    alphas : array-like
        The strengths to try. For leave-one-out, each must be above zero.
    scoring : str or callable, optional
        Any scikit-learn scorer. The default is minus the squared error for leave-one-out, and R²
        otherwise.
    cv : int, splitter or iterable of splits, optional
        By default leave-one-out, which costs about as much as a few fits whatever the `alphas`.
        With more than 5,792 of both rows and columns, five shuffled folds take its place.
    store_cv_results : bool
        Keep each row's leave-one-out squared error, or with `scoring` its prediction.
    alpha_per_target : bool
        Choose a strength for each target, by leave-one-out.
    fit_intercept, penalty_factor, n_jobs
        As for `Ridge`.
    gcv_mode
        Accepted, as scikit-learn has it, and without effect.

    Attributes
    ----------
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
    coef_, intercept_, converged_, gap_
        As for `Ridge`.
    """

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        penalty_factor: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.penalty_factor = penalty_factor
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Choose `alpha` and fit. `params` go to the splitter and scorer, as `groups` does."""
        metadata = self._route("fit", sample_weight, params)
        alphas = read_alphas("alphas", self.alphas, zero=self.cv is not None)
        problem = self._regression(X, y, sample_weight, offset)
        with numerics():
            if self._leaves_one_out(problem):
                scores = self._leave_one_out(problem, alphas, metadata)
            else:
                scores = self._cross_validate(problem, alphas, X, metadata)
        scores = np.nan_to_num(scores, nan=-np.inf)
        best, best_scores = alphas[scores.argmax(axis=1)], scores.max(axis=1)
        self._keep_regression(
            self._solve_each(problem, best, 0.0, Settings()), problem, problem.outputs == 1
        )
        self.alpha_, self.best_score_ = (
            (best, best_scores) if len(best) > 1 else (best[0], best_scores[0])
        )
        return self

    def _leaves_one_out(self, problem: Problem) -> bool:
        """Say whether to use leave-one-out, which needs a square matrix of X's shorter side."""
        affordable = min(problem.rows, problem.width) ** 2 <= MOST_ENTRIES
        return self.cv is None and (affordable or self.store_cv_results or self.alpha_per_target)

    def _leave_one_out(self, problem: Problem, alphas: Array, metadata: Metadata) -> Array:
        """Return the scores of the strengths: one row of them, or a row for each target."""
        unit = self._penalty(1.0).ridge(problem.columns, problem.intercept)
        by_row = self.store_cv_results or self.scoring is not None
        squares, errors = ridge_errors(_less_offset(problem), unit, alphas, by_row)
        _, target, weight, _ = problem.source.pilot
        if self.scoring is None or errors is None:
            if errors is not None:
                self._store(weighted(errors**2, weight), target)
            scores = -squares / problem.rows
            return scores if self.alpha_per_target else scores.mean(axis=0, keepdims=True)
        predictions = errors + np.atleast_2d(target)[:, None]
        self._store(predictions, target)
        scorer, together = self._scorer(), target.ndim == 2 and not self.alpha_per_target
        groups = (
            [(predictions.transpose(1, 2, 0), target.T)]
            if together
            else zip(predictions, np.atleast_2d(target), strict=True)
        )
        return np.array(
            [
                [scorer(_Echo(), each, truth, **metadata.score) for each in tried]
                for tried, truth in groups
            ]
        )

    def _store(self, results: Array, target: Array) -> None:
        if self.store_cv_results:
            self.cv_results_ = results[0].T if target.ndim == 1 else results.transpose(2, 0, 1)

    def _cross_validate(self, problem: Problem, alphas: Array, X: Any, metadata: Metadata) -> Array:
        for option in ("store_cv_results", "alpha_per_target"):
            if getattr(self, option):
                raise InputError(f"cv!=None and {option}=True are incompatible")
        y, order = problem.source.pilot.target.T, np.argsort(-alphas)
        cv, scorer = self.cv, self._scorer()
        if cv is None:
            cv = KFold(FOLDS, shuffle=True, random_state=0)
            scorer = scorer if self.scoring else get_scorer("neg_mean_squared_error")
        scores, converged = [], []
        for fold in self._folds(cv, problem, X, y, metadata):
            fits = list(follow_path(fold.problem, self._penalty(1.0), alphas[order], Settings()))
            scores.append(self._judge(scorer, Ridge(), fits, fold, X, y, metadata))
            converged.append([fit.converged for fit in fits])
        self._warn_of_folds(np.array(converged))
        return np.mean(scores, axis=0, keepdims=True)[:, np.argsort(order)]


def _less_offset(problem: Problem) -> Problem:
    """Return the same least squares with the offset taken from the target."""
    batch = problem.source.pilot
    if batch.offset is None:
        return problem
    target = (batch.target - batch.offset).reshape(batch.target.shape)
    return problem.on(MemorySource(batch._replace(target=target, offset=None)))


class _Echo(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made."""

    def predict(self, X: Array) -> Array:
        return X
