"""Fits with a class or all columns missing, and fits that are cut short."""

import dask.array
import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from ogive import LinearRegression, LogisticRegression, LogisticRegressionCV, OgiveWarning, Ridge
from ogive.glm import problem


def with_a_lone_row():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = np.digitize(x + rng.normal(size=300) / 3, [-0.5, 0.5])
    y[0] = 3
    return x[:, None], y


@pytest.mark.parametrize("multi_class", ["multinomial", "ovr"])
@pytest.mark.parametrize("options", [{"l1_ratio": 1}, {"upper_bounds": 0}, {"lower_bounds": 1}])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_class_of_no_weight_is_never_predicted_however_remote_the_columns(
    sign, options, multi_class
):
    x, y = with_a_lone_row()
    model = LogisticRegression(multi_class=multi_class, **options)
    with pytest.warns(OgiveWarning, match="add up to zero"):
        model.fit(30_000 + sign * x, y, sample_weight=1.0 * (y < 3))
    assert model.predict_proba(30_000 + sign * x)[:, 3].max() < 1e-100


def test_a_fold_that_lacks_a_class_scores_the_same_on_shifted_columns():
    x, y = with_a_lone_row()
    model = LogisticRegressionCV(Cs=[1e-4, 0.1, 10], cv=3, l1_ratios=[1])
    with pytest.warns(UserWarning):
        chosen = [np.ravel(model.fit(x + shift, y).C_)[0] for shift in (0, 30_000)]
    assert chosen == [10, 10]


@pytest.mark.filterwarnings("ignore:.*failed to converge")
@pytest.mark.parametrize("limit", range(5))
def test_a_lasso_that_is_cut_short_does_not_understate_its_gap(limit):
    rng = np.random.default_rng(0)
    shared, signal = rng.normal(size=(2, 50))
    signal -= np.polyval(np.polyfit(shared, signal, 1), shared)
    # The second column is of no use until the first is in the model.
    X = np.c_[10 * shared + signal, 10 * shared, rng.normal(size=(50, 200)) / 1e4]
    least = Ridge(0.1, l1_ratio=1).fit(X, signal).history_[-1]
    model = Ridge(0.1, l1_ratio=1, max_iter=limit).fit(X, signal)
    # Lest an exact fit divide by zero, gaps are relative to J* plus 2e-8 of the flat model's cost.
    assert model.history_[-1] - least <= model.gap_ * (least + 1.01e-8 * signal.var()) + 1e-16


def test_the_limit_on_iterations_holds_for_a_sample_too(monkeypatch):
    passes, evaluate = [], problem.Problem.evaluate
    monkeypatch.setattr(problem.Problem, "evaluate", lambda *a: passes.append(1) or evaluate(*a))
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = LogisticRegression(l1_ratio=1, penalty_factor=[0, 1, 1], max_iter=10)
    with pytest.warns(ConvergenceWarning, match="separated"):
        model.fit(dask.array.from_array(X, (20, 3)), X[:, 0] > 0)
    assert len(passes) < 500


@pytest.mark.parametrize("estimator", [Ridge, LogisticRegression])
def test_a_wide_table_of_zeros_with_no_intercept(estimator):
    model = estimator(fit_intercept=False).fit(np.zeros((12, 200)), np.arange(12) % 2)
    assert model.converged_ and not model.coef_.any()


def test_a_fit_that_stops_short_is_not_ruined_by_rounding():
    rng = np.random.default_rng(0)
    x, noise = 1e3 * rng.normal(size=400), rng.normal(size=400)
    X = np.c_[x, x + noise / 1e3].astype(np.float32)
    X[0] = 1e9, 1e9
    raw, y = X.astype(float), (noise + rng.logistic(size=400) > 0) * 1
    with pytest.warns(ConvergenceWarning):
        single, double = (LogisticRegression(C=1e12, max_iter=3).fit(each, y) for each in (X, raw))
    costs = (np.logaddexp(0, (1 - 2 * y) * m.decision_function(raw)) for m in (single, double))
    assert next(costs).sum() <= 2 * next(costs).sum()


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("solver", ["auto", "normal"])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("columns", [12, 21, 22, 100, 101, 300])
def test_an_exact_wide_fit_is_the_shortest(columns, intercept, solver, form):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10, columns)) + 1, rng.normal(size=10)
    shortest = np.linalg.pinv(X - intercept * X.mean(axis=0), 1e-12) @ (y - intercept * y.mean())
    model = LinearRegression(fit_intercept=intercept, solver=solver).fit(form(X), y)
    np.testing.assert_allclose(model.coef_, shortest, atol=1e-9)


def test_coefficients_that_are_all_pinned():
    X = sparse.random_array((20, 300), density=0.1, rng=np.random.default_rng(0))
    model = LogisticRegression(l1_ratio=1, tol=0, lower_bounds=0.1, upper_bounds=0.1)
    assert np.all(model.fit(X, np.arange(20) % 3).coef_ == 0.1) and model.converged_
