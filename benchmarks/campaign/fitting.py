"""Hands a problem to ogive through its public names, and collects what it claims."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import array_api_strict
import dask
import dask.array
import numpy as np
import pandas as pd
import scipy.sparse as sp

import ogive
from benchmarks.campaign.objective import dense
from ogive.design.device import DeviceDesign


@dataclass(frozen=True)
class Answer:
    """What ogive returned for one strength of the penalty."""

    lam: float
    point: np.ndarray  # A row for each column of X, then the intercepts.
    converged: bool
    gap: float


def as_frame(problem):
    numbers = problem.X.shape[1] - problem.levels
    X = dense(problem.X)
    frame = pd.DataFrame(X[:, :numbers]).add_prefix("x")
    if problem.levels:  # The names sort in the order of X's columns.
        names = [f"level{level:04}" for level in range(problem.levels)]
        frame["factor"] = pd.Categorical.from_codes(X[:, numbers:].argmax(axis=1), names)
    return frame


def as_dask(problem):
    X = sp.csr_matrix(problem.X) if sp.issparse(problem.X) else problem.X.copy()
    return dask.array.from_array(X, (X.shape[0] // 4 + 1, -1), asarray=False, name=False)


def on_device(problem):
    return array_api_strict.asarray(dense(problem.X), device=array_api_strict.Device("device1"))


STORAGES = {
    "plain": lambda problem: problem.X.copy(),
    "Fortran order": lambda problem: np.array(dense(problem.X), order="F"),
    "float32": lambda problem: problem.X.astype(np.float32),
    "integers": lambda problem: problem.X.astype(np.int64),
    "CSR": lambda problem: sp.csr_matrix(problem.X, copy=True),
    "CSC": lambda problem: sp.csc_array(problem.X),
    "frame": as_frame,
    "device": on_device,
    "Dask": as_dask,
    "Dask on threads": as_dask,
}


def prepare(problem):
    """Return an estimator, X, y and keywords, for `estimator.fit(X, y, **keywords)`."""
    lam, options = problem.lam, dict(problem.options)
    if problem.loss == "ovr":
        options["multi_class"] = "ovr"
    if problem.loss == "linear" and (lam or options.keys() - {"fit_intercept", "solver"}):
        estimator = ogive.Ridge(lam, l1_ratio=problem.l1_ratio, **options)
    elif problem.loss == "linear":
        estimator = ogive.LinearRegression(**options)
    elif lam:
        estimator = ogive.LogisticRegression(C=1 / lam, l1_ratio=problem.l1_ratio, **options)
    else:
        estimator = ogive.LogisticRegression(penalty=None, **options)
    keywords = {"sample_weight": problem.weight, "offset": problem.offset}
    keywords = {name: value.copy() for name, value in keywords.items() if value is not None}
    return estimator, STORAGES[problem.storage](problem), problem.y.copy(), keywords


def fit(problem):
    """Return ogive's answers, of which only a path has several, and the seconds that they took."""
    if problem.route == "file":
        return fit_file(problem)
    estimator, X, y, keywords = prepare(problem)
    scheduler = "threads" if problem.storage == "Dask on threads" else "synchronous"
    as_if_a_gpu = patch.object(DeviceDesign, "on_host", False)
    with dask.config.set(scheduler=scheduler), as_if_a_gpu:
        if problem.route == "warm start":
            # Start from another optimum: of another strength, or of the rows in another order.
            estimator.set_params(warm_start=True)
            if problem.lam:
                other = 100 if len(y) % 2 else 0.01
                estimator.set_params(C=other / problem.lam).fit(X, y, **keywords)
                estimator.set_params(C=1 / problem.lam)
            else:
                estimator.fit(X, y[::-1])
        start = time.perf_counter()
        if problem.route == "path":
            answers = fit_path(problem, X, y, keywords)
        else:
            estimator.fit(X, y, **keywords)
            point = as_point(estimator.coef_, estimator.intercept_)
            converged, gap = bool(np.all(estimator.converged_)), float(np.max(estimator.gap_))
            answers = [Answer(problem.lam, point, converged, gap)]
    return answers, time.perf_counter() - start


def fit_path(problem, X, y, keywords):
    path = ogive.path(
        X,
        y,
        l1_ratio=problem.l1_ratio,
        lambdas=problem.lam * np.array([100.0, 10.0, 3.0, 1.0]),
        family="linear" if problem.loss == "linear" else "logistic",
        multi_class="ovr" if problem.loss == "ovr" else "multinomial",
        **problem.options,
        **keywords,
    )
    points = zip(path.lambdas, path.coef, path.intercept, path.converged, path.gap, strict=True)
    return [
        Answer(float(lam), as_point(coef, intercept), bool(converged), float(gap))
        for lam, coef, intercept, converged, gap in points
    ]


def fit_file(problem):
    """Stream the rows from a Parquet file that is larger than the memory allowed."""
    frame = as_frame(problem)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "rows.parquet"
        frame.assign(y=problem.y).to_parquet(file)
        start = time.perf_counter()
        model = ogive.fit(
            str(file),
            "y",
            family="linear" if problem.loss == "linear" else "logistic",
            positive=1 if problem.loss == "binary" else None,
            lam=problem.lam,
            l1_ratio=problem.l1_ratio,
            standardize=False,
            memory="1MB",
        )
    seconds, table = time.perf_counter() - start, model.coefficients
    terms = [table.filter(table["term"] == name) for name in [*frame.columns, "(intercept)"]]
    point = np.array([term["estimate"].to_list() for term in terms])
    return [Answer(problem.lam, point, model.summary.converged, model.summary.gap)], seconds


def as_point(coef, intercept):
    coef = np.atleast_2d(coef).astype(float)
    return np.vstack([coef.T, np.broadcast_to(intercept, len(coef))])
