"""Logistic regression: binary, softmax and one-vs-all."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, issparse
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ogive.design import Array
from ogive.errors import InputError, OgiveWarning, check_choice
from ogive.estimators.base import LinearModel
from ogive.estimators.dataset import Dataset
from ogive.estimators.labels import are_shares, unboxed
from ogive.estimators.penalties import strength_of
from ogive.glm import ABSENT_INTERCEPT, Binomial, Multinomial, OneVsAll, Problem, solve

PENALTIES = ("auto", "deprecated", "l2", "l1", "elasticnet", None)
_BINARY = Binomial()


class Classifier(ClassifierMixin, LinearModel):
    """What the logistic estimators share: labels in, and predictions out."""

    classes_: Array
    class_weight: Any
    multi_class: str
    penalty: str | None
    _takes_labels = True

    def decision_function(self, X: Any, *, offset: ArrayLike | None = None) -> Array:
        """Score each row.

        Parameters
        ----------
        X, offset
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The log odds of the second class, or with more classes one score for each.
        """
        return self._score(X, offset, lambda scores: scores[0] if len(scores) == 1 else scores.T)

    def predict(self, X: Any, *, offset: ArrayLike | None = None) -> Array:
        """Predict the likeliest class of each row.

        Parameters
        ----------
        X, offset
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._score(X, offset, _likeliest, getattr(self, "classes_", None))

    def predict_proba(self, X: Any, *, offset: ArrayLike | None = None) -> Array:
        """Predict each row's probability of each class.

        Parameters
        ----------
        X, offset
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`. After a fit with `class_weight`, even "balanced", they
            describe the reweighted classes, and overstate how often the favoured ones occur.
        """
        return self._score(X, offset, lambda s: self._family(len(s)).probabilities(s))

    def predict_log_proba(self, X: Any, *, offset: ArrayLike | None = None) -> Array:
        """Predict the logarithms of the probabilities, which are finite however extreme.

        Parameters
        ----------
        X, offset
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._score(X, offset, lambda s: self._family(len(s)).log_probabilities(s))

    def score(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None, *, offset: Any = None
    ) -> float:
        """Measure the accuracy.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `fit`.

        Returns
        -------
        float
            The weighted share of the rows, or of the trials behind shares, that is predicted right.
        """
        return self._measure(_accuracy, X, y, sample_weight, offset)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self, "coef_")
        self.coef_ = csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array."""
        check_is_fitted(self, "coef_")
        self.coef_ = self.coef_.toarray() if issparse(self.coef_) else self.coef_  # type: ignore[attr-defined]
        return self

    def _family(self, outputs: int) -> Binomial | OneVsAll | Multinomial:
        if outputs == 1:
            return _BINARY
        return OneVsAll(outputs) if self.multi_class == "ovr" else Multinomial(outputs)

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> tuple[Dataset, Problem]:
        check_choice("multi_class", self.multi_class, ("multinomial", "ovr", "auto"))
        check_choice("penalty", self.penalty, PENALTIES)
        return super()._read(X, y, sample_weight, offset)

    def _l1_ratio(self, given: float | None) -> float:
        """Reconcile `penalty` with an l1_ratio. A named penalty wins."""
        if self.penalty == "elasticnet" and given is None:
            raise InputError("l1_ratio must be specified when penalty is elasticnet.")
        implied = {"l1": 1.0, "l2": 0.0, None: 0.0}.get(self.penalty, given or 0.0)
        if given and given != implied:
            message = (
                f"Inconsistent values: penalty={self.penalty} with l1_ratio={given}. "
                "The l1_ratio is ignored."
            )
            warnings.warn(message, OgiveWarning, stacklevel=3)
        return implied


def _accuracy(y: Any, predicted: Any, sample_weight: Any) -> float:
    from sklearn.metrics import accuracy_score

    y = unboxed(np.asarray(y))
    if not are_shares(y):
        return accuracy_score(y, predicted, sample_weight=sample_weight)
    right = np.where(np.asarray(predicted) == 1, y.ravel(), 1 - y.ravel())
    return float(np.average(right, weights=sample_weight))


def _likeliest(scores: Array) -> Array:
    return (scores[0] > 0).view(np.uint8) if len(scores) == 1 else scores.argmax(axis=0)


class LogisticRegression(Classifier):
    """Logistic regression that reaches the optimum on raw columns, or says that it has not.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet", None}
        By default `l1_ratio` and `C` decide.
    C : float
        The inverse of the penalty's strength λ. `np.inf` means no penalty.
    l1_ratio : float
        From 0 for a ridge to 1 for the lasso.
    tol : float
        The bound on the relative gap (J − J*) / J*.
    fit_intercept : bool
        The intercept is never penalised.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. This distorts the probabilities: "balanced"
        predicts as if all classes were equally common. To catch more of a rare class and keep
        true probabilities, leave it out and lower the threshold on `predict_proba`.
    solver : {"auto", "gd", "cg", "bfgs", "lbfgs", "newton", "newton-cg"}
        scikit-learn's other names choose the nearest of these. With an L1 part in the penalty,
        every name runs proximal Newton.
    max_iter : int
    verbose : int
        If not zero, print the gap at each iteration.
    warm_start : bool
        Start from the last fit's coefficients.
    n_jobs : int, optional
        How many threads to use. By default, as many as BLAS is allowed.
    multi_class : {"multinomial", "ovr"}
        Softmax, or one binary model for each class against the rest.
    learning_rate : float, optional
        With `solver="gd"`, take the textbook's fixed steps from zero, on the raw columns.
    penalty_factor : array-like of shape (n_features,), optional
        Multiplies each column's penalty. Zero leaves a column unpenalised.
    lower_bounds, upper_bounds : float or array-like of shape (n_features,), optional
        Limits on the coefficients, never on the intercept. Use -np.inf or np.inf for none.
    dual, intercept_scaling, random_state
        Accepted, as scikit-learn has them, and without effect.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, or [0, 1] for shares.
    coef_ : ndarray of shape (1, n_coefs) or (n_classes, n_coefs)
        A frame's categorical column has one for each level; see `get_coef_names`.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    converged_ : bool
        Whether the optimum was reached.
    gap_ : float
        An upper bound on the relative gap.
    history_ : ndarray
        The cost J at the start and after each iteration.
    n_iter_ : ndarray of shape (1,)
    aliased_, separated_ : list of str
        Unpenalised columns that repeat earlier ones, and those with no finite coefficient.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> LogisticRegression().fit(X, y).converged_
    True
    """

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-8,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 10_000,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        multi_class: str = "multinomial",
        learning_rate: float | None = None,
        penalty_factor: ArrayLike | None = None,
        lower_bounds: ArrayLike | None = None,
        upper_bounds: ArrayLike | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.multi_class = multi_class
        self.learning_rate = learning_rate
        self.penalty_factor = penalty_factor
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Classes, or shares of successes from 0 to 1 with their trials as `sample_weight`.
        sample_weight : array-like of shape (n_samples,), optional
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
            Added to the scores, with no coefficient of its own.

        Returns
        -------
        self
        """
        data, problem = self._read(X, y, sample_weight, offset)
        settings, strength = self._settings(data.single), strength_of(self.C)
        if self.penalty is None and strength not in (0, 1):
            message = f"Setting penalty=None will ignore the C of {self.C}."
            warnings.warn(message, OgiveWarning, stacklevel=2)
        penalty = self._penalty(strength if self.penalty else 0.0, self._l1_ratio(self.l1_ratio))
        start = self._last_fit(problem) if self.warm_start else None
        fit = solve(problem, penalty, settings, start)
        self._keep(fit)
        self.n_iter_ = np.array([min(fit.iterations, settings.limit)], np.int32)
        return self

    def _last_fit(self, problem: Problem) -> tuple[Array, Array] | None:
        """Return the last fit's slopes and intercepts, if they are a start for this problem."""
        fits = np.shape(getattr(self, "coef_", ())) == (problem.outputs, problem.columns)
        if not fits or np.any(self.intercept_ <= ABSENT_INTERCEPT):
            return None
        return self._in_design_order(), self.intercept_
