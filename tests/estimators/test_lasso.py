"""L1 and elastic-net fits, against glmnet and against the conditions for an optimum."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax, xlogy
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from ogive import InputError, LogisticRegression, Ridge, path
from tests.oracle import gap, logistic_cost, table


def violation(X, residual, coef, lam, ratio):
    """How far the gradient is from what the penalty can balance, as a share of λ."""
    gradient = residual.T @ (X - X.mean(axis=0)) + lam * (1 - ratio) * coef
    excess = np.where(
        coef, np.abs(gradient + lam * ratio * np.sign(coef)), np.abs(gradient) - lam * ratio
    )
    return max(excess.max(), np.abs(residual.sum(axis=0)).max()) / lam


@pytest.mark.parametrize("index", [0, 1])
def test_glmnets_paths(reference, index):
    case = json.loads((reference / "r" / "pima.json").read_text())["paths"][index]
    frame = pd.read_csv(reference / "r" / "pima.csv")
    y = frame.pop("type")
    found = path(frame, y, case["alpha"], 20, case["lambda"][-1] / case["lambda"][0])
    assert_allclose(found.lambdas / len(y), case["lambda"], rtol=1e-10)
    assert_allclose(
        np.column_stack([found.intercept, found.coef]), case["coef"], rtol=1e-6, atol=1e-8
    )
    assert_array_equal(found.coef == 0, np.abs(case["coef"])[:, 1:] < 1e-14)
    assert_allclose(found.cost, case["objective"], rtol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("rows", "columns", "wild"), [(200, 8, True), (60, 300, False)])
@pytest.mark.parametrize("ratio", [1.0, 0.4])
@pytest.mark.parametrize("kind", ["binary", "multinomial", "ovr", "linear"])
def test_fits_are_optimal_with_exact_zeros(form, rows, columns, wild, ratio, kind):
    X, y = table(rows, columns, {"binary": 2, "linear": 0}.get(kind, 4), wild=wild)
    options, lam = {"l1_ratio": ratio, "multi_class": kind if kind == "ovr" else "multinomial"}, 3.0

    def fit(tol):
        if kind == "linear":
            return Ridge(lam, l1_ratio=ratio, tol=tol).fit(form(X), y)
        return LogisticRegression(C=1 / lam, tol=tol, **options).fit(form(X), y)

    def cost_and_residual(model):
        coef = np.atleast_2d(model.coef_)
        scores = X @ coef.T + model.intercept_
        penalty = lam * (ratio * np.abs(coef).sum() + (1 - ratio) / 2 * np.sum(coef**2))
        if kind == "linear":
            return np.sum((scores.T - y) ** 2) / 2 + penalty, scores - y[:, None]
        events = y[:, None] == (1 if kind == "binary" else np.arange(4))
        p = softmax(scores, axis=1) if kind == "multinomial" else expit(scores)
        rest = 0 if kind == "multinomial" else xlogy(~events, 1 - p)
        return penalty - np.sum(xlogy(events, p) + rest), p - events

    default, tight = fit(1e-8), fit(1e-20 if wild else 1e-15)
    least, residual = cost_and_residual(tight)
    assert violation(X, residual, np.atleast_2d(tight.coef_), lam, ratio) < 1e-4
    assert cost_and_residual(default)[0] / least - 1 <= 1e-8
    assert wild or np.mean(default.coef_ == 0) > 0.5


def test_the_lasso_is_scikit_learns():
    X, y = table(100, 20, classes=0, wild=False)
    theirs = linear_model.ElasticNet(0.1, l1_ratio=0.7, tol=1e-14, max_iter=10**5).fit(X, y)
    assert_allclose(Ridge(10.0, l1_ratio=0.7).fit(X, y).coef_, theirs.coef_, atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_screened_path_leaves_no_column_out(form):
    X, y = table(250, 1500, wild=False)
    found = path(form(X), y, n_lambdas=30, tol=1e-13)
    assert found.converged.all() and not found.coef[0].any() and found.coef[1].any()
    for lam, coef, intercept in zip(found.lambdas, found.coef, found.intercept, strict=True):
        assert violation(X, (expit(X @ coef + intercept) - y)[:, None], coef[None], lam, 1.0) < 1e-4


def test_a_path_starts_where_the_first_penalised_column_enters():
    X, y = table(wild=False)
    found = path(X, y, n_lambdas=2, min_ratio=0.999, penalty_factor=[0, 1, 1, 2, 1])
    assert np.count_nonzero(found.coef, axis=1).tolist() == [1, 2]


def test_a_ridge_path_is_a_run_of_ridge_fits():
    X, y = table(classes=3)
    found = path(X, y, 0.0, 5)
    for lam, coef, intercept in zip(found.lambdas, found.coef, found.intercept, strict=True):
        model = LogisticRegression(C=1 / lam).fit(X, y)
        assert gap(model, X, y, lam) <= 1e-8
        least = logistic_cost(X, y, model.coef_, model.intercept_, lam)
        assert logistic_cost(X, y, coef, intercept, lam) == pytest.approx(least, rel=1e-8)


def test_a_fraction_makes_the_path_linear():
    X, y = table(classes=0)
    found = path(X, y, lambdas=[1.0, 50.0])
    assert found.classes is None
    assert_allclose(found.coef[0], Ridge(50.0, l1_ratio=1.0).fit(X, y).coef_)


def test_running_out_of_iterations_is_reported():
    with pytest.warns(ConvergenceWarning):
        assert (
            not LogisticRegression("l1", C=50, max_iter=2)
            .fit(*table(60, 300, wild=False))
            .converged_
        )


def test_a_fixed_step_cannot_fit_a_lasso():
    with pytest.raises(InputError, match="no gradient at zero"):
        LogisticRegression("l1", solver="gd", learning_rate=0.1).fit(*table())
