"""What all the estimators share: reading X, keeping a fit, and scoring new rows."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from ogive.design import Array, DenseDesign, Design, SparseDesign
from ogive.design.device import DeviceDesign, is_device_array, to_host
from ogive.errors import AliasWarning, InputError, check_choice, listing
from ogive.estimators.elsewhere import reroute
from ogive.estimators.frames import FrameLayout, frame_library, read_frame
from ogive.estimators.inputs import read_offset
from ogive.glm import SOLVERS, Fit, Loss, Penalty, Problem, Settings
from ogive.glm.problem import UnusableColumn
from ogive.glm.scoring import score_rows
from ogive.sources import Batch, MemorySource
from ogive.sources.device import DeviceSource

# scikit-learn's other solvers, and the nearest method here.
SOLVER_ALIASES = {
    "newton-cholesky": "newton",
    "liblinear": "newton-cg",
    "sag": "auto",
    "saga": "auto",
    "cholesky": "normal",
    "svd": "normal",
    "lsqr": "newton-cg",
    "sparse_cg": "newton-cg",
}
# In single precision, an intercept this many times the spread of the scores would cost the optimum.
LARGEST_SINGLE_INTERCEPT = 1e3


class LinearModel(BaseEstimator):
    """A model whose scores are X · coef_ᵀ + intercept_."""

    coef_: Array
    intercept_: Any
    fit_intercept: bool
    n_jobs: int | None
    penalty_factor: Any = None
    _layout: FrameLayout | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        reroute(cls)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def get_coef_names(self) -> Array:
        """Return a name for each column of `coef_`: "column=level" for a frame's categories."""
        check_is_fitted(self, "n_features_in_")
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        return np.array(names, object) if self._layout is None else self._layout.names(list(names))

    def _read(self, X: Any, fitting: bool) -> Design:
        """Return X as a design. Its values are checked by the first pass that reads them."""
        state = self.__dict__
        if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
            if fitting:
                self.n_features_in_, self._layout = X.shape[1], None
                state.pop("feature_names_in_", None)
            if (
                X.shape[1] == state.get("n_features_in_")
                and "feature_names_in_" not in state
                and self._layout is None
            ):
                return DenseDesign(X)
        if frame_library(X) and min(X.shape) and not hasattr(X, "sparse"):
            validate_data(self, X, reset=fitting, skip_check_array=True)
            design, layout = read_frame(X, None if fitting else self._layout, fitting)
            if fitting:
                self._layout = layout
            return design
        if fitting:
            self._layout = None
        elif self._layout is not None:
            raise InputError("This model was fitted on a frame with categories, so it needs one.")
        X = DeviceDesign.of(X) if is_device_array(X) else X
        if isinstance(X, DeviceDesign):
            validate_data(self, np.empty((0, X.shape[1])), reset=fitting, skip_check_array=True)
            return X
        X = validate_data(self, X, reset=fitting, accept_sparse=True, ensure_all_finite=False)
        if issparse(X):
            return SparseDesign(X)
        return DenseDesign(X if X.dtype.kind in "biuf" else X.astype(np.float64))

    def _problem(
        self, design: Design, loss: Loss, target: Array, weight: Array | None, offset: Any
    ) -> Problem:
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        if not (self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs)):
            raise InputError(f"n_jobs must be None or a whole number but 0, not {self.n_jobs!r}.")
        batch = Batch(design, target, weight, read_offset(offset, design.shape[0], loss.outputs))
        source = DeviceSource if isinstance(design, DeviceDesign) else MemorySource
        return Problem(source(batch, self.n_jobs), loss, self.fit_intercept, self._name_column)

    def _penalty(self, strength: float, l1_ratio: float = 0.0) -> Penalty:
        if self.penalty_factor is None:
            return Penalty(strength, l1_ratio)
        factors = np.asarray(self.penalty_factor, np.float64)
        if self._layout is not None and factors.shape == (self.n_features_in_,):
            factors = np.repeat(factors, self._layout.widths())[self._layout.order()]
        return Penalty(strength, l1_ratio, factors)

    def _settings(self) -> Settings:
        solver: str = self.solver
        if solver not in SOLVERS:
            check_choice("solver", solver, [*SOLVERS, *SOLVER_ALIASES])
        report = _print_progress if getattr(self, "verbose", 0) else None
        rate = getattr(self, "learning_rate", None)
        return Settings(SOLVER_ALIASES.get(solver, solver), self.tol, self.max_iter, rate, report)

    def _keep(self, fit: Fit, problem: Problem, spread: Callable[[], float] = lambda: 1.0) -> None:
        """Store a fit in the precision of X, where that loses nothing, and report its faults."""
        coef, intercept = fit.coef, fit.intercept
        if (
            _is_single(problem.source.pilot.design)
            and np.abs(intercept).max() <= LARGEST_SINGLE_INTERCEPT * spread()
        ):
            coef = fit.coef.astype(np.float32)
            intercept = (intercept + (fit.coef - coef) @ problem.centre).astype(np.float32)
        self.coef_, self.intercept_ = self._in_frame_order(coef), intercept
        self.converged_, self.gap_, self.history_ = fit.converged, fit.gap, fit.history
        self.aliased_, self.separated_ = map(self._name_columns, (fit.aliased, fit.separated))
        if self.aliased_:
            warnings.warn(
                f"These columns are combinations of earlier ones: {listing(self.aliased_)}. "
                "Predictions are unaffected, but of the many coefficients that fit equally well "
                "these are merely the smallest.",
                AliasWarning,
                stacklevel=3,
            )
        if not fit.converged:
            named = f" The columns: {listing(self.separated_)}." if self.separated_ else ""
            warnings.warn(
                f"{type(self).__name__} failed to converge. {fit.message}{named}",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _in_frame_order(self, coef: Array) -> Array:
        if self._layout is None:
            return np.ascontiguousarray(coef)
        return coef[..., np.argsort(self._layout.order())]

    def _in_design_order(self) -> Array:
        coef = self.coef_
        if type(coef) is not np.ndarray:
            coef = coef.toarray() if issparse(coef) else np.asarray(coef)  # type: ignore[attr-defined]
        coef = coef if coef.ndim == 2 else coef[None]
        return coef if self._layout is None else coef[:, self._layout.order()]

    def _name_column(self, column: int) -> str:
        return self._name_columns(np.array([column]))[0]

    def _name_columns(self, columns: Array) -> list[str]:
        if not len(columns):
            return []
        places = columns if self._layout is None else self._layout.order()[columns]
        return self.get_coef_names()[places].tolist()

    def _score(self, X: Any, offset: Any, finish: Callable[[Array], Array]) -> Array:
        """Score rows in double precision, and return `finish` of that in the precision of X."""
        if "coef_" not in self.__dict__:
            check_is_fitted(self, "coef_")
        design, coef = self._read(X, fitting=False), self._in_design_order()
        offset = read_offset(offset, design.shape[0], len(coef))
        intercept = np.asarray(self.intercept_).reshape(-1, 1)
        try:
            result = score_rows(design, coef, intercept, offset, finish, self.n_jobs)
        except UnusableColumn as error:
            raise error.named(self._name_column) from None
        if coef.dtype == np.float32 and result.dtype == np.float64 and _is_single(design):
            return result.astype(np.float32)
        return result

    def _measure(
        self, metric: Callable[..., float], X: Any, y: Any, weight: Any, offset: Any
    ) -> float:
        """Give a metric NumPy arrays. Predictions for a device's design come back on the host."""
        X = DeviceDesign.of(X) if is_device_array(X) else X
        predictions = self.predict(X) if offset is None else self.predict(X, offset=to_host(offset))
        return metric(to_host(y), predictions, sample_weight=to_host(weight))


def _is_single(design: Design) -> bool:
    return getattr(design, "dtype", None) == np.float32


def _print_progress(iteration: int, gap: float) -> None:
    print(f"iteration {iteration}: relative gap {gap:.2e}")
