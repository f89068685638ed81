"""Logistic regression that chooses its own penalty."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ogive.design import Array
from ogive.errors import InputError
from ogive.estimators.logistic import Classifier, LogisticRegression, strength_of
from ogive.estimators.search import Metadata, Searcher, knowing_classes, with_offset
from ogive.glm import Fit, Penalty, Problem, Settings, numerics
from ogive.glm.absent_classes import ABSENT_INTERCEPT, PresentClasses
from ogive.glm.path import follow_path, strength_range
from ogive.glm.tuning import WORTHWHILE, Fold, fold_losses, left_out_loss

# A grid first spans this many factors of ten for the lasso, and this many times the number of
# rows for a ridge, whose useful strengths run from the total curvature down to one row's.
LASSO_DECADES, RIDGE_SPAN_PER_ROW = 4, 100
# It grows at an edge by this many values at a time, at most this many times.
WIDENING, MOST_WIDENINGS = 2, 6
# Fits that are only scored may stop this many times further from the optimum, up to this gap.
FOLD_SLACK, LOOSEST_FOLD_TOL = 100, 1e-6

# Follows a path under a penalty, strengths and settings, and returns the fits and their scores.
Run = Callable[[Penalty, Array, Settings], tuple[list[Fit], Any]]


class _Trials(NamedTuple):
    """Scores as (folds, strengths, ratios), and the fits behind them."""

    scores: Array
    coefs: Array
    iterations: Array
    gaps: Array
    converged: Array

    def take(self, strengths: Array) -> _Trials:
        """Return the trials of some strengths, given by their places."""
        return _Trials(*(part[:, strengths] for part in self))


class LogisticRegressionCV(Searcher, Classifier):
    """Logistic regression with the penalty chosen by held-out log loss.

    Parameters
    ----------
    Cs : int or array-like
        The values of C to try. A whole number asks for that many, spread over a range taken
        from the data; more are added if the best is at either end.
    l1_ratios : array-like, optional
        The values of `l1_ratio` to try. By default, a ridge alone.
    cv : int, splitter, iterable of splits, or "loo"
        Five stratified folds by default. "loo" approximates leave-one-out from one fit for each C.
    scoring : str or callable, optional
        Any scikit-learn scorer. The default is minus the log loss, weighted as the fit is.
    refit : bool
        Fit all the rows at the best penalty. Otherwise average each fold's best coefficients.
    use_legacy_attributes : bool
        Whether `scores_` and `coefs_paths_` are dicts by class, as in scikit-learn before 1.10.
    penalty, tol, fit_intercept, class_weight, solver, max_iter, verbose, n_jobs
        As for `LogisticRegression`.
    multi_class, penalty_factor, dual, intercept_scaling, random_state
        Likewise.

    Attributes
    ----------
    C_, l1_ratio_ : ndarray, or float without legacy attributes
        The chosen penalty.
    Cs_, l1_ratios_ : ndarray
        All that were tried.
    scores_, coefs_paths_, n_iter_
        Each fold's results, in scikit-learn's shapes.
    classes_, coef_, intercept_, converged_, gap_, history_
        As for `LogisticRegression`.
    """

    # Their types depend on `use_legacy_attributes`.
    C_: Any
    l1_ratio_: Any
    scores_: Any
    coefs_paths_: Any

    def __init__(
        self,
        *,
        Cs: int | ArrayLike = 10,
        l1_ratios: ArrayLike | None = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str | None = "auto",
        scoring: Any = None,
        solver: str = "auto",
        tol: float = 1e-8,
        max_iter: int = 10_000,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = True,
        multi_class: str = "multinomial",
        penalty_factor: ArrayLike | None = None,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.multi_class = multi_class
        self.penalty_factor = penalty_factor

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Choose the penalty and fit. `params` go to the splitter and scorer, as `groups` does."""
        settings, metadata = self._settings(), self._route("fit", sample_weight, params)
        problem = self._classification(X, y, sample_weight, offset)
        present, ratios = PresentClasses(problem), self._ratios()
        penalties = [self._penalty(1.0, ratio) for ratio in ratios]
        slack = max(settings.tol, min(FOLD_SLACK * settings.tol, LOOSEST_FOLD_TOL))
        in_folds = replace(settings, tol=slack, certified=False) if self.refit else settings
        runs: list[Run]
        if self._leaves_one_out():
            runs = [partial(_leave_one_out, present)]
        else:
            labels = self.classes_[problem.source.pilot.target]
            folds = self._folds(self.cv, problem, X, labels, metadata)
            runs = [partial(self._hold_out, fold, X, labels, metadata) for fold in folds]
        with numerics():
            attempt = partial(_attempt, runs, penalties, in_folds)
            lambdas = self._grid(present.problem, penalties)
            lambdas, trials = _search(attempt, lambdas, widen=isinstance(self.Cs, Integral))
            strength, ratio, fit = self._choose(lambdas, ratios, trials)
            if self.refit:
                start = None if _lacking(trials).all() else (fit.coef, fit.intercept)
                fit = present.solve(self._penalty(strength, ratio), settings, start)
        self._warn_of_folds(trials.converged)
        self._keep(fit, problem)
        self._describe(lambdas, ratios, trials, strength, ratio)
        return self

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        offset: Any = None,
        **params: Any,
    ) -> float:
        """Return the accuracy, or the value of `scoring` if one was given."""
        if self.scoring is None and not params:
            return super().score(X, y, sample_weight, offset=offset)
        metadata = self._route("score", sample_weight, params)
        return self._scorer()(with_offset(self, offset), X, y, **metadata.score)

    def _leaves_one_out(self) -> bool:
        if isinstance(self.cv, str) and self.cv == "loo":
            if self.scoring not in (None, "neg_log_loss"):
                raise InputError("cv='loo' is scored by log loss. Leave scoring at its default.")
            return True
        return False

    def _ratios(self) -> list[float]:
        if self.penalty is None:
            raise InputError("LogisticRegressionCV chooses a penalty, so penalty cannot be None.")
        given = [None] if self.l1_ratios is None else np.ravel(self.l1_ratios).tolist()
        if not given:
            raise InputError("l1_ratios must hold at least one number between 0 and 1.")
        return list(dict.fromkeys(self._l1_ratio(ratio) for ratio in given))

    def _grid(self, problem: Problem, penalties: list[Penalty]) -> Array:
        """Return the strengths to try, strongest first."""
        if not isinstance(self.Cs, Integral):
            return np.unique([strength_of(C) for C in np.ravel(self.Cs).tolist() or [None]])[::-1]
        if self.Cs < 1:
            raise InputError(f"Cs must be at least 1, not {self.Cs}.")
        weight = problem.source.pilot.weight
        ridge_span = RIDGE_SPAN_PER_ROW * (problem.rows if weight is None else max(weight.sum(), 1))
        tops, bottoms = zip(
            *(strength_range(problem, penalty) for penalty in penalties), strict=True
        )
        spans = [10**LASSO_DECADES if penalty.l1_ratio else ridge_span for penalty in penalties]
        return np.geomspace(max(tops), min(*np.divide(tops, spans), *bottoms), int(self.Cs))

    def _hold_out(
        self, fold: Fold, X: Any, labels: Array, metadata: Metadata, *path: Any
    ) -> tuple[list[Fit], Any]:
        """Follow a path on a fold's training rows, and score each fit on the others."""
        present = PresentClasses(fold.problem)
        fits = list(present.follow(*path))
        if self.scoring is not None:
            scorer = knowing_classes(self._scorer(), self.classes_)
            stand_in = LogisticRegression(multi_class=self.multi_class)
            return fits, self._judge(scorer, stand_in, fits, fold, X, labels, metadata)
        if not present.mask.all():
            # A class that was never seen has an endless loss at every strength, and a class
            # that was alone has none, so neither helps to choose.
            telling = present.mask[fold.held_out.target] & (present.mask.sum() > 1)
            fold = copy(fold)
            fold.held_out = fold.held_out.reweighted(telling.astype(np.float64))
        return fits, -np.divide(*fold_losses(fold, fits).T)

    def _choose(
        self, lambdas: Array, ratios: list[float], trials: _Trials
    ) -> tuple[float, float, Fit]:
        """Return the best strength and ratio, and the mean of the folds' fits there."""
        mean = _mean_scores(trials.scores)
        lacking = _lacking(trials)  # The intercept of an absent class would swamp the mean.
        folds = np.flatnonzero(lacking == lacking.min())
        scores = mean[None] if self.refit else np.nan_to_num(trials.scores[folds], nan=-np.inf)
        at, by = np.unravel_index(scores.reshape(len(scores), -1).argmax(axis=1), mean.shape)
        _, coefs, _, gaps, converged = (part[folds, at, by] for part in trials)
        strength, ratio = float(1 / np.mean(1 / lambdas[at])), float(np.mean(np.take(ratios, by)))
        coef, message = coefs.mean(axis=0), "Some of the fits that it averages fell short."
        unknown_cost, settled = np.full(1, np.nan), bool(converged.all())
        fit = Fit(coef[:, :-1], coef[:, -1], unknown_cost, float(gaps.max()), settled, message)
        return strength, ratio, fit

    def _describe(
        self, lambdas: Array, ratios: list[float], trials: _Trials, strength: float, ratio: float
    ) -> None:
        """Store the search in scikit-learn's shapes."""
        with np.errstate(divide="ignore"):
            self.Cs_, C = 1 / lambdas, float(np.divide(1, strength))
        if not isinstance(self.Cs, Integral):  # Results follow the order of the user's own list.
            self.Cs_ = np.ravel(self.Cs).astype(np.float64)
            places = np.searchsorted(-lambdas, -1 / self.Cs_)
            trials = trials.take(places)
            C = self.Cs_[np.isclose(self.Cs_, C, rtol=1e-12, atol=0).argmax()] if self.refit else C
        self.l1_ratios_ = np.array(ratios)
        coefs = self._in_frame_order(trials.coefs[..., :-1])
        if self.fit_intercept:
            coefs = np.concatenate([coefs, trials.coefs[..., -1:]], axis=-1)
        if not self.use_legacy_attributes:
            self.C_, self.l1_ratio_ = float(C), ratio
            self.scores_, self.coefs_paths_, self.n_iter_ = (
                part.swapaxes(1, 2) for part in (trials.scores, coefs, trials.iterations)
            )
            return
        labels = self.classes_[-len(self.coef_) :].tolist()
        by_ratio = 0 if self.l1_ratios is None else slice(None)
        self.C_, self.l1_ratio_ = np.full(len(labels), C), np.full(len(labels), ratio)
        self.scores_ = dict.fromkeys(labels, trials.scores[:, :, by_ratio])
        self.coefs_paths_ = {label: coefs[:, :, by_ratio, i] for i, label in enumerate(labels)}
        self.n_iter_ = trials.iterations[None, :, :, by_ratio]


def _leave_one_out(
    present: PresentClasses, penalty: Penalty, lambdas: Array, settings: Settings
) -> tuple[list[Fit], Any]:
    """Follow a path on all the rows, and score each fit as if each row were left out in turn."""
    fits = list(follow_path(present.problem, penalty, lambdas, settings))
    scores = [
        -left_out_loss(present.problem, replace(penalty, strength=strength), fit)
        for strength, fit in zip(lambdas, fits, strict=True)
    ]
    return [present.widen(fit) for fit in fits], scores


def _attempt(
    runs: list[Run], penalties: list[Penalty], settings: Settings, lambdas: Array
) -> _Trials:
    """Try every strength of every penalty, in every fold."""
    trials = []
    for run, penalty in product(runs, penalties):
        for fit, score in zip(*run(penalty, lambdas, settings), strict=True):
            coef = np.column_stack([fit.coef, fit.intercept])
            steps = np.int32(min(fit.iterations, settings.limit))
            trials.append((score, coef, steps, fit.gap, fit.converged))
    parts, shape = map(np.array, zip(*trials, strict=True)), (len(runs), len(penalties), -1)
    return _Trials(*(part.reshape(*shape, *part.shape[1:]).swapaxes(1, 2) for part in parts))


def _search(
    attempt: Callable[[Array], _Trials], lambdas: Array, widen: bool
) -> tuple[Array, _Trials]:
    """Try some strengths and, if asked to `widen` them, more while the best is at an edge."""
    trials = attempt(lambdas)
    for _ in range(MOST_WIDENINGS if widen else 0):
        if (more := _beyond_edge(lambdas, trials.scores)) is None:
            break
        joined = (np.concatenate(pair, axis=1) for pair in zip(trials, attempt(more), strict=True))
        negated, order = np.unique(-np.r_[lambdas, more], return_index=True)
        lambdas, trials = -negated, _Trials(*joined).take(order)
    return lambdas, trials


def _lacking(trials: _Trials) -> Array:
    """Count the classes that each fold's training rows lack."""
    return (np.abs(trials.coefs[:, 0, 0, :, -1]) == -ABSENT_INTERCEPT).sum(axis=1)


def _mean_scores(scores: Array) -> Array:
    """Average over the folds that could be scored at all."""
    scored = scores[~np.isnan(scores).all(axis=(1, 2))]
    if not len(scored):
        raise InputError("No fold could be scored. Check that each has rows of every class.")
    return np.nan_to_num(scored.mean(axis=0), nan=-np.inf)


def _beyond_edge(lambdas: Array, scores: Array) -> Array | None:
    """Return further strengths if the best is at an edge of the grid and still improving."""
    best = _mean_scores(scores).max(axis=1)
    if len(lambdas) > 1:
        for edge, inner in ((-1, -2), (0, 1)):
            if best[edge] == best.max() and best[edge] - best[inner] > WORTHWHILE * abs(best[edge]):
                steps = (lambdas[edge] / lambdas[inner]) ** np.arange(1, WIDENING + 1)
                return np.sort(lambdas[edge] * steps)[::-1]
    return None
