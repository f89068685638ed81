"""Whichever Hessian a shape leads to, and whatever a sample misses, the answer is the optimum."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

from ogive import LogisticRegression
from ogive.glm import conditioning, plans
from ogive.glm.partial_hessians import Eliminated, HeavyAndLight, Subspace
from ogive.glm.preconditioners import ByOutput
from tests.oracle import gap, table


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("kind", "sample"), [(ByOutput, 300), (Subspace, 400), (HeavyAndLight, np.inf)]
)
@pytest.mark.parametrize("lam", [1e-3, 1.0])
def test_every_kind_of_hessian(monkeypatch, kind, sample, classes, lam):
    monkeypatch.setattr(conditioning, "make_plan", lambda *_: plans.Plan(kind, sample, 1e7, 5))
    monkeypatch.setattr(conditioning, "SUBSPACE_SIZE", 8)
    X, y = table(2000, 24, classes)
    model = LogisticRegression(C=1 / lam).fit(X, y)
    assert model.converged_ and gap(model, X, y, lam) <= 1e-8


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("as_frame", [False, True])
def test_a_wide_factor_is_eliminated(monkeypatch, classes, as_frame):
    kinds, original = [], conditioning.make_plan
    monkeypatch.setattr(
        conditioning, "make_plan", lambda *a: kinds.append(original(*a)) or kinds[-1]
    )
    numbers, y = table(1500, 2, classes)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(numbers, columns=["a", "b"])
    frame["shop"] = pd.Categorical((rng.integers(0, 400, 1500) + y * 3) % 400)
    frame["town"] = pd.Categorical(frame["shop"].astype(int) // 50)
    X = pd.get_dummies(frame).to_numpy(float)
    model = LogisticRegression().fit(frame if as_frame else sparse.csr_array(X), y)
    assert kinds[0].kind is Eliminated
    assert gap(model, X, y) <= 1e-8


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("order", ["shuffled", "sorted", "periodic"])
def test_rare_columns_and_outliers_that_a_sample_misses(seed, order):
    rng = np.random.default_rng(seed)
    rows = 120_000
    rare = rng.random((rows, 10)) < np.geomspace(2, 200, 10) / rows
    X = np.column_stack([rng.normal(size=(rows, 5)), rng.standard_cauchy(rows), rare * 10.0**seed])
    y = (rng.random(rows) < expit(X[:, 0] - 1 + rare @ rng.normal(0, 2, 10))).astype(int)
    if order != "shuffled":
        places = np.argsort(y)
        places = places.reshape(12, -1).T.ravel() if order == "periodic" else places
        X, y = X[places], y[places]
    model = LogisticRegression().fit(X, y)
    assert model.converged_ and gap(model, X, y) <= 1e-8


def test_two_timestamps_among_many_sparse_columns():
    rng = np.random.default_rng(0)
    words = sparse.random_array((1500, 700), density=0.1, rng=rng)
    start, hours = rng.uniform(1.6e9, 1.7e9, 1500), rng.exponential(1, 1500)
    X = sparse.hstack([words, np.column_stack([start, start + 3600 * hours])]).tocsr()
    y = (rng.random(1500) < expit(hours - 1)).astype(int)
    assert gap(LogisticRegression().fit(X, y), X.toarray(), y) <= 1e-8


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("wild", [False, True])
def test_more_columns_than_rows(classes, wild):
    X, y = table(40, 150, classes, wild=wild)
    model = LogisticRegression().fit(X, y)
    assert model.converged_ and gap(model, X, y) <= 1e-8


def peak_bytes(fit):
    fit()
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_binary_fit_adds_a_quarter_of_x_at_most(dtype):
    X, y = table(400_000, 50, wild=False)
    X = X.astype(dtype)
    assert peak_bytes(lambda: LogisticRegression(n_jobs=2).fit(X, y)) <= X.nbytes / 4 + 4 * 8 * len(
        y
    )


def test_a_million_levels_need_no_one_hot_matrix():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 1_000_000, 300_000)
    frame = pd.DataFrame(
        {"id": pd.Categorical.from_codes(codes, range(1_000_000)), "x": rng.normal(size=len(codes))}
    )
    y = rng.random(len(codes)) < expit(frame["x"] + (codes % 2))
    model = LogisticRegression().fit(frame, y)
    residual = model.predict_proba(frame)[:, 1] - y
    np.testing.assert_allclose(
        np.bincount(codes, residual, 1_000_000), -model.coef_[0, :-1], atol=1e-4
    )
