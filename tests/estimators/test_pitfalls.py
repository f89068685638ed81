"""Inputs on which the usual tools give a wrong answer, often without a word."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from ogive import AliasWarning, InputError, LinearRegression, LogisticRegression, Ridge
from ogive.optimize import METHODS
from tests.oracle import gap, table

NIST = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{i}" for i in range(1, 6)),
]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rows", [400, 250_000])
@pytest.mark.parametrize(
    ("scale", "shift"), [(3e6, 1.7e9), (1e3, 1.7e9), (1e8, 0), (1e-8, 0), (1e25, 0)]
)
def test_a_columns_units_change_nothing(form, rows, scale, shift):
    X, y = table(rows, wild=False)
    raw = X * [scale, 1, 1, 1, 1] + [shift, 0, 0, 0, 0]
    plain = LogisticRegression(penalty=None, tol=1e-14).fit(X, y).predict_proba(X)
    assert_allclose(
        LogisticRegression(penalty=None, tol=1e-14).fit(form(raw), y).predict_proba(raw),
        plain,
        atol=1e-6,
    )
    assert gap(LogisticRegression().fit(form(raw), y), raw, y) <= 1e-8
    plain = LinearRegression().fit(X, y).predict(X)
    assert_allclose(LinearRegression().fit(form(raw), y).predict(raw), plain, atol=1e-8)


@pytest.mark.parametrize("name", NIST)
def test_nist(reference, name):
    case = json.loads((reference / "nist" / "certified.json").read_text())[name]
    data = np.loadtxt(reference / "nist" / case["file"], delimiter=",", skiprows=1)
    X = data[:, 1:] if name == "Longley" else data[:, 1:] ** np.arange(1, case["degree"] + 1)
    model = LinearRegression(fit_intercept=case["intercept"]).fit(X, data[:, 0])
    coef = np.r_[model.intercept_, model.coef_][not case["intercept"] :]
    assert_allclose(coef, case["coef"], rtol=1e-7 if name == "Filip" else 1e-9)


def test_a_polynomial_with_a_large_residual_is_recovered_exactly():
    x = np.arange(25.0)
    # Eighth differences are orthogonal to every polynomial of lower degree.
    noise = 1e6 * np.pad([1, -8, 28, -56, 70, -56, 28, -8, 1], 8)
    X = x[:, None] ** np.arange(1, 8)
    model = LinearRegression().fit(X, 1 + X.sum(axis=1) + noise)
    assert_allclose(np.r_[model.intercept_, model.coef_], 1, rtol=1e-8)


def test_raw_powers_of_a_year():
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2025, 2000).astype(float)
    age = (year - 2007) / 10
    y = (rng.random(2000) < expit(age**3 - age**2)).astype(int)
    raw, tame = (values[:, None] ** [1, 2, 3] for values in (year, age))
    fitted = [LogisticRegression(penalty=None).fit(X, y).predict_proba(X) for X in (raw, tame)]
    assert_allclose(*fitted, atol=1e-5)


def test_single_precision_with_a_year_column():
    X, y = table(2000, wild=False)
    X = (X * [5, 1, 1, 1, 1] + [2010, 0, 0, 0, 0]).astype(np.float32)
    model = LogisticRegression().fit(X, y)
    assert model.coef_.dtype == np.float32 and gap(model, X, y) <= 1e-8


def test_one_positive_in_a_hundred_thousand():
    X = np.random.default_rng(0).normal(size=(300_000, 4))
    y = np.isin(np.arange(len(X)), np.argsort(X[:, 0])[[-40, -900, -3000]]).astype(int)
    model = LogisticRegression().fit(X, y)
    assert model.coef_[0, 0] > 1 and gap(model, X, y) <= 1e-8


@pytest.mark.parametrize("solver", ["auto", *METHODS])
def test_a_table_on_which_plain_newton_overshoots(solver):
    X = np.array([[0.0], [0.0], [0.001], [100.0], [-1.0], [-1.0]])
    y, weight = np.array([0, 1, 0, 0, 0, 1]), np.array([50, 1, 50, 1, 5, 10.0])
    ones, theta = np.column_stack([np.ones(6), X]), np.zeros(2)
    for _ in range(30):
        p = expit(ones @ theta)
        theta -= np.linalg.pinv((ones.T * weight * p * (1 - p)) @ ones, 1e-300) @ (
            ones.T @ (weight * (p - y))
        )
    assert np.abs(theta).max() > 100
    model = LogisticRegression(penalty=None, solver=solver).fit(X, y, weight)
    assert model.converged_ and gap(model, X, y, 0, weight=weight) <= 1e-8


@pytest.mark.parametrize("rows", [300, 150_000])
@pytest.mark.parametrize(
    ("estimator", "classes"),
    [(LinearRegression, 0), (LogisticRegression, 2), (LogisticRegression, 3)],
)
def test_duplicate_constant_and_collinear_columns(rows, estimator, classes):
    X, y = table(rows, classes=classes)
    more = np.column_stack([X, X[:, 1], np.full(rows, 0.1), 3 * X[:, 0] - X[:, 4] + 7])
    options = {"penalty": None, "tol": 1e-14} if classes else {}
    with pytest.warns(AliasWarning, match="'x5', 'x6', 'x7'"):
        model = estimator(**options).fit(more, y)
    method = "predict_proba" if classes else "predict"
    assert_allclose(
        getattr(model, method)(more), getattr(estimator(**options).fit(X, y), method)(X), atol=1e-6
    )
    assert model.converged_
    assert_allclose(model.coef_[..., 1], model.coef_[..., 5], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ({}, {"sample_weight": np.r_[1, -2, np.ones(298)]}, "Negative.*row 1"),
        ({"class_weight": {1: 0}}, {}, "class 1 add up to zero"),
        ({"class_weight": {1: -1}}, {}, "not negative"),
        ({}, {"y": np.ones(300, int)}, "only one class"),
    ],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_weights_and_classes_that_cannot_be_fitted(options, change, cause, classes):
    X, y = table(classes=classes)
    with pytest.raises(InputError, match=cause):
        LogisticRegression(**options).fit(**{"X": X, "y": y, **change})


@pytest.mark.parametrize(
    ("classes", "multi_class"), [(2, "multinomial"), (3, "multinomial"), (3, "ovr")]
)
def test_extreme_scores_have_finite_log_probabilities(classes, multi_class):
    X, y = table(classes=classes, wild=False)
    model = LogisticRegression(multi_class=multi_class).fit(X, y)
    logs = model.predict_log_proba(1e4 * X)
    assert np.isfinite(logs).all() and logs.min() < -1000
    assert_allclose(model.predict_proba(1e4 * X), np.exp(logs), atol=1e-300)


@pytest.mark.parametrize(("estimator", "classes"), [(Ridge, 0), (LogisticRegression, 2)])
def test_too_large_a_learning_rate(estimator, classes):
    with pytest.warns(ConvergenceWarning, match="diverged.*Lower the learning rate"):
        model = estimator(solver="gd", learning_rate=1.0, max_iter=200).fit(*table(classes=classes))
    assert not model.converged_ and np.isfinite(model.coef_).all()
