"""Bounds on the coefficients, against SciPy's bounded solvers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import lsq_linear, minimize
from scipy.special import logsumexp, softmax
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import cross_val_score

import ogive
from ogive import InputError, LogisticRegression, LogisticRegressionCV, Ridge
from tests.oracle import logistic_cost, table

LOWER = np.array([0, -np.inf, 0.05, -0.1, -np.inf])
UPPER = np.array([np.inf, 0, 0.2, -0.1, np.inf])


def bounded_ridge(X, y, lam, lower, upper):
    """The slopes, with those whose bounds meet taken out first."""
    X, y, free = X - X.mean(axis=0), y - y.mean(), lower < upper
    coef = np.where(free, 0.0, lower)
    rows = np.vstack([X[:, free], np.sqrt(lam) * np.eye(free.sum())])
    right = np.r_[y - X @ coef, np.zeros(free.sum())]
    coef[free] = lsq_linear(rows, right, (lower[free], upper[free]), "bvls", tol=1e-14).x
    return coef


def least_logistic_cost(X, y, lam, l1_ratio):
    """L-BFGS-B on the positive and negative parts of the slopes, where the cost is smooth."""
    outputs = y.max() + 1 if y.max() > 1 else 1

    def cost(theta):
        up, down, intercept = np.split(theta.reshape(outputs, -1), [5, 10], axis=1)
        scores = X @ (up - down).T + intercept.T
        scores = np.c_[0 * scores, scores] if outputs == 1 else scores
        residual = (softmax(scores, axis=1) - np.eye(y.max() + 1)[y])[:, -outputs:]
        slope = residual.T @ X + lam * (1 - l1_ratio) * (up - down)
        value = (logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]).sum()
        value += lam * (l1_ratio * (up + down) + (1 - l1_ratio) / 2 * (up - down) ** 2).sum()
        pull = lam * l1_ratio
        return value, np.c_[pull + slope, pull - slope, residual.sum(axis=0)].ravel()

    low = np.tile(np.r_[LOWER.clip(0), (-UPPER).clip(0), -np.inf], outputs)
    high = np.tile(np.r_[UPPER.clip(0), (-LOWER).clip(0), np.inf], outputs)
    options = {"ftol": 1e-15, "gtol": 1e-10}
    return minimize(cost, low.clip(0), jac=True, bounds=np.c_[low, high], options=options).fun


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("lam", [0.0, 7.0])
def test_ridge(form, lam):
    X, y = table(classes=0, wild=False)
    model = Ridge(lam, lower_bounds=LOWER, upper_bounds=UPPER, tol=1e-14).fit(form(X), y)
    assert model.converged_
    assert_allclose(model.coef_, bounded_ridge(X, y, lam, LOWER, UPPER), atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_logistic(classes, l1_ratio):
    X, y = table(classes=classes, wild=False)
    model = LogisticRegression(C=0.5, l1_ratio=l1_ratio, lower_bounds=LOWER, upper_bounds=UPPER)
    coef = model.fit(X, y).coef_
    assert model.converged_ and (coef >= LOWER).all() and (coef <= UPPER).all()
    cost = logistic_cost(X, y, coef, model.intercept_, 2 * (1 - l1_ratio))
    cost += 2 * l1_ratio * np.abs(coef).sum()
    assert cost / least_logistic_cost(X, y, 2, l1_ratio) - 1 <= 1e-8


def test_single_precision_coefficients_keep_within_their_bounds():
    X, y = table(wild=False)
    model = LogisticRegression(lower_bounds=LOWER, upper_bounds=UPPER).fit(X.astype("f"), y)
    assert (model.coef_ >= LOWER).all() and (model.coef_ <= UPPER).all()


def test_positive_goes_with_an_l1_ratio():
    X, y = table(classes=0, wild=False)
    expected = ElasticNet(9 / len(y), l1_ratio=0.5, positive=True, tol=1e-14).fit(X, y).coef_
    model = Ridge(9, l1_ratio=0.5, positive=True, tol=1e-14).fit(X, y)
    assert_allclose(model.coef_, expected, atol=1e-6)


def test_every_fold_and_the_last_fit_are_bounded():
    X, y = table(wild=False)
    options = {"lower_bounds": LOWER, "upper_bounds": UPPER, "tol": 1e-14}
    model = LogisticRegressionCV(Cs=[0.3], cv=3, **options).fit(X, y)
    plain = LogisticRegression(C=0.3, **options)
    expected = cross_val_score(plain, X, y, cv=3, scoring="neg_log_loss")
    assert_allclose(model.scores_[1][:, 0], expected, rtol=1e-6)
    assert_allclose(model.coef_, plain.fit(X, y).coef_, atol=1e-6)


def test_a_path():
    X, y = table(classes=0, wild=False)
    path = ogive.path(X, y, 0.0, 4, lower_bounds=LOWER, upper_bounds=UPPER, tol=1e-14)
    expected = [bounded_ridge(X, y, lam, LOWER, UPPER) for lam in path.lambdas]
    assert_allclose(path.coef, expected, atol=1e-6)


@pytest.mark.parametrize("lower", [[0.2, -np.inf], [0.2, 0.2, 0.2, -np.inf]])
def test_a_frame_takes_a_bound_for_each_column_or_each_coefficient(lower):
    X, y = table(classes=0, wild=False)
    frame = pd.DataFrame({"kind": pd.cut(X[:, 1], 3, labels=list("abc")), "x": X[:, 0]})
    dummies = np.c_[pd.get_dummies(frame["kind"]), frame["x"]]
    expected = bounded_ridge(dummies, y, 1, np.r_[[0.2] * 3, -np.inf], np.full(4, np.inf))
    assert_allclose(Ridge(lower_bounds=lower, tol=1e-14).fit(frame, y).coef_, expected, atol=1e-6)


def test_a_number_bounds_every_column_and_infinity_none():
    X, y = table(classes=0, wild=False)
    expected = bounded_ridge(X, y, 1, np.zeros(5), np.full(5, np.inf))
    assert_allclose(Ridge(lower_bounds=0, tol=1e-14).fit(X, y).coef_, expected, atol=1e-6)
    assert np.array_equal(Ridge(upper_bounds=np.inf).fit(X, y).coef_, Ridge().fit(X, y).coef_)


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y, **bounds: LogisticRegression(**bounds).fit(X, y),
        lambda X, y, **bounds: LogisticRegressionCV(**bounds).fit(X, y),
        lambda X, y, **bounds: Ridge(**bounds).fit(X, y),
        ogive.path,
    ],
)
@pytest.mark.parametrize(
    ("bounds", "cause"),
    [
        ({"lower_bounds": [0, np.nan, 0, 0, 0]}, "lower_bounds is NaN for 'x1'.*use -inf"),
        ({"upper_bounds": [0, 0, None, 0, 0]}, "upper_bounds is NaN for 'x2'.*use inf"),
        ({"lower_bounds": np.inf}, "lower_bounds is inf"),
        ({"lower_bounds": [0, 0, 0, 2, 0], "upper_bounds": 1}, "above upper_bounds for 'x3'"),
        ({"upper_bounds": [1, 2]}, "upper_bounds needs one value for each of the 5 columns"),
        ({"lower_bounds": "none"}, "lower_bounds must be a number"),
    ],
)
def test_bad_bounds_are_named(fit, bounds, cause):
    with pytest.raises(InputError, match=cause):
        fit(*table(), **bounds)
