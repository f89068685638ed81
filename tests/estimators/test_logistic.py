"""`LogisticRegression` against an independent optimum."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from benchmarks import real_tables
from ogive import InputError, LogisticRegression, OgiveWarning
from ogive.optimize import METHODS
from tests.oracle import gap, logistic_cost, logistic_optimum, table

REAL_TABLES = real_tables.TUNED_ON + real_tables.UNSEEN


@pytest.mark.parametrize("spec", REAL_TABLES, ids=lambda spec: spec[0])
def test_every_solver_reaches_the_optimum_of_a_raw_real_table(spec):
    X, y = real_tables.load(*spec)
    least = logistic_optimum(X, y)[0]
    for solver in ("auto", *METHODS):
        model = LogisticRegression(solver=solver).fit(X, y)
        assert model.converged_, solver
        assert logistic_cost(X, y, model.coef_, model.intercept_) / least - 1 <= 1e-8, solver


@pytest.mark.parametrize("solver", ["auto", *METHODS, "liblinear", "saga", "newton-cholesky"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("lam", "intercept"), [(0, True), (0.01, False), (1e6, True)])
def test_weights_offsets_and_factors(solver, classes, lam, intercept):
    X, y = table(classes=classes)
    rng = np.random.default_rng(1)
    weight, factors = rng.integers(0, 4, len(y)) / 2, np.array([0, 1, 2, 0.5, 1])
    offset = rng.normal(size=(len(y), 1 if classes == 2 else classes))
    model = LogisticRegression(
        C=1 / lam if lam else np.inf, solver=solver, fit_intercept=intercept, penalty_factor=factors
    )
    model.fit(X, y, weight, offset=offset)
    assert gap(model, X, y, lam, weight=weight, offset=offset, factors=factors) <= 1e-8
    cost = logistic_cost(X, y, model.coef_, model.intercept_, lam, weight, offset, factors)
    assert model.history_[-1] == pytest.approx(cost / len(y), rel=1e-9)
    logs = model.predict_log_proba(X, offset=offset)[np.arange(len(y)), y]
    assert -logs @ weight + lam / 2 * np.sum(factors * model.coef_**2) == pytest.approx(cost)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_small_fit_finishes_at_rounding_level(classes):
    X, y = table(classes=classes)
    assert_allclose(LogisticRegression().fit(X, y).coef_, logistic_optimum(X, y)[1], rtol=1e-6)


@pytest.mark.parametrize("solver", ["auto", *METHODS])
def test_one_vs_all_is_a_binary_fit_for_each_class(solver):
    X, y = table(classes=4)
    weight = np.random.default_rng(0).random(len(y))
    model = LogisticRegression(multi_class="ovr", solver=solver, class_weight={0: 3}).fit(
        X, y, weight
    )
    weight = weight * np.where(y == 0, 3, 1)
    for label, (coef, intercept) in enumerate(zip(model.coef_, model.intercept_, strict=True)):
        events = (y == label).astype(int)
        least = logistic_optimum(X, events, weight=weight)[0]
        assert logistic_cost(X, events, coef, intercept, weight=weight) / least - 1 <= 1e-8
    each = expit(model.decision_function(X))
    assert_allclose(model.predict_proba(X), each / each.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "labels", [["b", "a", "c"], [7, -1, 300], [True, False, True], [2.0, 1.0, 5.0]]
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
def test_attributes_are_scikit_learns(classes, labels, dtype):
    X, y = table(classes=classes, wild=False)
    X, y = (3 * X).astype(dtype), np.array(labels)[y]
    ours = pickle.loads(pickle.dumps(LogisticRegression(class_weight="balanced").fit(X, y)))
    options = {"class_weight": "balanced", "solver": "newton-cholesky"}
    theirs = linear_model.LogisticRegression(**options).fit(X, y)
    exact = linear_model.LogisticRegression(tol=1e-12, **options).fit(X.astype(float), y)
    for name in ("coef_", "intercept_", "classes_", "n_iter_"):
        assert getattr(ours, name).shape == getattr(theirs, name).shape
        assert getattr(ours, name).dtype == getattr(theirs, name).dtype
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        assert getattr(ours, method)(X).dtype == getattr(theirs, method)(X).dtype
        assert_allclose(getattr(ours, method)(X), getattr(exact, method)(X), atol=2e-6)
    assert_array_equal(ours.predict(X), exact.predict(X))


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"solver": "gd", "learning_rate": 0.5}])
def test_verbose_prints_each_iteration(options, capsys):
    model = LogisticRegression(verbose=1, tol=1e-4, **options).fit(*table(wild=False))
    printed = capsys.readouterr()
    assert len((printed.out + printed.err).splitlines()) >= model.n_iter_[0] > 1


def test_nan_is_named_under_a_fixed_learning_rate():
    X, y = table()
    X[3, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in column 'b'"):
        LogisticRegression(solver="gd", learning_rate=0.1).fit(
            pd.DataFrame(X, columns=[*"abcde"]), y
        )


def test_a_fixed_learning_rate_is_the_textbooks_update():
    X, y = table(wild=False)
    ones, theta = np.column_stack([np.ones(len(y)), X]), np.zeros(6)
    for _ in range(7):
        theta -= 0.3 * ((expit(ones @ theta) - y) @ ones + 2 * np.r_[0, theta[1:]]) / len(y)
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        model = LogisticRegression(C=0.5, solver="gd", learning_rate=0.3, max_iter=7).fit(X, y)
    assert_allclose(np.r_[model.intercept_, model.coef_[0]], theta, rtol=1e-12)
    assert not model.converged_ and len(model.history_) == 8


def test_a_warm_start_begins_where_the_last_fit_ended():
    X, y = table(classes=3)
    model = LogisticRegression(warm_start=True, solver="lbfgs").fit(X, y)
    cold = model.history_[-1]
    assert model.fit(X, y).history_[0] == pytest.approx(cold, rel=1e-12)


def test_many_rows_are_predicted_as_single_ones_are():
    X, y = table(100_000, 20, 3)
    model = LogisticRegression().fit(X[:500], y[:500])
    assert_allclose(
        model.predict_proba(X)[::9973], [model.predict_proba(x[None])[0] for x in X[::9973]]
    )


def test_a_named_penalty_overrules_a_ratio():
    X, y = table()
    with pytest.warns(OgiveWarning, match="ignored"):
        assert gap(LogisticRegression("l2", l1_ratio=0.5).fit(X, y), X, y) <= 1e-8


@pytest.mark.parametrize("solver", ["auto", *METHODS])
@pytest.mark.parametrize("rows", [300, 60_000])
@pytest.mark.parametrize("size", [1e6, 1e10])
def test_an_outlier_that_lends_its_column_curvature(solver, rows, size):
    X, y = table(rows, 14, wild=False)
    column = np.abs(LogisticRegression().fit(X, y).coef_[0]).argmax()
    before = LogisticRegression().fit(X[1:], y[1:])
    X[0, column] = size * np.sign(before.coef_[0, column]) * (2 * y[0] - 1)
    model = LogisticRegression(solver=solver).fit(X, y)
    least = logistic_cost(X[1:], y[1:], before.coef_, before.intercept_)
    assert logistic_cost(X[1:], y[1:], model.coef_, model.intercept_) / least - 1 <= 1e-8


def test_a_value_too_large_to_square_is_named():
    X, y = table()
    X[7, 2] = 1e200
    with pytest.raises(InputError, match=r"beyond.*'x2'"):
        LogisticRegression().fit(X, y)


@pytest.mark.parametrize("rows", [50, 100_000])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1.0}, {"penalty": None}, {"solver": "cg"}])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_value_is_named_by_its_column(rows, options, value, cause):
    X, y = table(rows, 15)
    X[rows // 3, 2] = value
    with pytest.raises(InputError, match=f"{cause}.*'x2'"):
        LogisticRegression(**options).fit(X, y)


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ({}, {"y": np.zeros(7)}, "inconsistent numbers"),
        ({}, {"X": np.empty((0, 5)), "y": []}, "0 sample"),
        ({}, {"y": np.r_[np.nan, np.ones(299)]}, "NaN"),
        ({}, {"y": np.array(["a", None] * 150)}, "no label"),
        ({}, {"y": np.linspace(0, 2, 300)}, "continuous"),
        ({}, {"offset": np.ones((300, 2))}, "offset has 2 columns"),
        ({"solver": "newtn"}, {}, "Did you mean 'newton'"),
        ({"solver": "normal"}, {}, "linear models only"),
        ({"C": -1}, {}, "C must be"),
        ({"l1_ratio": 2}, {}, "l1_ratio"),
        ({"penalty": "l3"}, {}, "penalty must be"),
        ({"multi_class": "ovo"}, {}, "multi_class"),
        ({"penalty_factor": [1, 2]}, {}, "each of the 5 columns"),
        ({"learning_rate": 0.1}, {}, "step of 'gd'"),
    ],
)
def test_bad_input_names_its_cause(options, change, cause):
    X, y = table()
    with pytest.raises(ValueError, match=cause):
        LogisticRegression(**options).fit(**{"X": X, "y": y, **change})
