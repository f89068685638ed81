"""Least squares against NumPy's, and leave-one-out against really leaving each row out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import KFold

import ogive
from ogive import LinearRegression, Ridge, RidgeCV
from ogive.glm import SOLVERS
from tests.oracle import table

ALPHAS = [0.01, 300.0, 3.0]


def stacked_solution(X, Y, lam, weight):
    ones = np.column_stack([np.ones(len(X)), X])
    rows = np.vstack([ones * np.sqrt(weight)[:, None], np.sqrt(lam) * np.eye(ones.shape[1])[1:]])
    sizes = np.linalg.norm(rows, axis=0)
    right = np.vstack([Y * np.sqrt(weight)[:, None], np.zeros((X.shape[1], Y.shape[1]))])
    return np.linalg.lstsq(rows / sizes, right)[0].T / sizes


@pytest.mark.parametrize("solver", [*SOLVERS, "svd", "lsqr"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("lam", [0, 5.0])
def test_every_solver_with_weights_offsets_and_two_targets(solver, form, lam):
    X, y = table(classes=0)
    rng = np.random.default_rng(0)
    Y, weight, offset = np.column_stack([y, 1e4 + y**2]), rng.random(300), rng.normal(size=300)
    model = (Ridge(lam, solver=solver) if lam else LinearRegression(solver=solver)).fit(
        form(X), Y, weight, offset=offset
    )
    expected = stacked_solution(X, Y - offset[:, None], lam, weight)
    assert_allclose(np.column_stack([model.intercept_, model.coef_]), expected, rtol=1e-8)
    assert_allclose(
        model.predict(X, offset=offset), X @ model.coef_.T + model.intercept_ + offset[:, None]
    )


@pytest.mark.filterwarnings("ignore::ogive.AliasWarning")
@pytest.mark.parametrize("shape", [(), (1,), (3,)])
@pytest.mark.parametrize("columns", [6, 130])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "options"),
    [("LinearRegression", {}), ("Ridge", {}), ("Ridge", {"positive": True}), ("RidgeCV", {})],
)
def test_shapes_and_values_are_scikit_learns(shape, columns, intercept, name, options):
    X, _ = table(50, columns, wild=False)
    y = np.random.default_rng(0).normal(size=(50, *shape))
    tight = {"tol": 1e-14} if options else {}
    ours = getattr(ogive, name)(fit_intercept=intercept, **options).fit(X, y)
    theirs = getattr(linear_model, name)(fit_intercept=intercept, **options, **tight).fit(X, y)
    tolerance = 1e-5 if options else 1e-9  # Their constrained fit is iterative.
    for attribute in ("coef_", "intercept_"):
        assert_allclose(
            getattr(ours, attribute), getattr(theirs, attribute), atol=tolerance, strict=True
        )
    assert_allclose(ours.predict(X), theirs.predict(X), atol=10 * tolerance, strict=True)
    if name == "LinearRegression":
        assert ours.rank_ == theirs.rank_
        assert_allclose(ours.singular_, theirs.singular_, atol=1e-7 * theirs.singular_[0])


def test_a_strength_for_each_target():
    X, y = table(classes=0)
    model = Ridge([1.0, 1e4]).fit(X, np.column_stack([y, y]))
    assert_allclose(model.coef_, [Ridge(lam).fit(X, y).coef_ for lam in (1.0, 1e4)])


def test_wide_sparse_ridge_is_at_the_optimum():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((400, 3000), density=0.02, rng=rng).tocsr(), rng.normal(size=400)

    def cost(model):
        return np.sum((model.predict(X) - y) ** 2) + model.coef_ @ model.coef_

    assert cost(Ridge().fit(X, y)) / cost(linear_model.Ridge().fit(X.toarray(), y)) - 1 <= 1e-8


@pytest.mark.parametrize(("columns", "wild"), [(4, True), (60, False)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.filterwarnings("ignore:The best of the")
def test_leave_one_out_is_exact(columns, wild, form):
    X, y = table(25, columns, classes=0, wild=wild)
    weight = np.random.default_rng(0).uniform(0.5, 2, 25)
    model = RidgeCV(ALPHAS, store_cv_results=True).fit(form(X), y, weight)
    errors = np.array(
        [
            [
                stacked_solution(X, y[:, None], lam, weight * (np.arange(25) != i))[0]
                @ np.r_[1, X[i]]
                - y[i]
                for lam in ALPHAS
            ]
            for i in range(25)
        ]
    )
    assert_allclose(model.cv_results_, weight[:, None] * errors**2, rtol=1e-7)
    assert model.alpha_ == ALPHAS[np.argmin(weight @ errors**2)]


@pytest.mark.parametrize(
    "options",
    [
        {"cv": KFold(4)},
        {"cv": 3, "scoring": "neg_mean_absolute_error"},
        {"scoring": "r2"},
        {"alpha_per_target": True},
    ],
)
@pytest.mark.filterwarnings("ignore:The best of the")
def test_splitters_and_scorers_are_scikit_learns(options):
    X, y = table(80, 10, classes=0, wild=False)
    Y = np.column_stack([y, X[:, 0]])
    ours, theirs = (kind(ALPHAS, **options).fit(X, Y) for kind in (RidgeCV, linear_model.RidgeCV))
    assert_allclose(ours.alpha_, theirs.alpha_)
    assert_allclose(ours.best_score_, theirs.best_score_, rtol=1e-7)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-10)


def test_an_exact_fit_is_converged():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 6000)), rng.normal(size=200)
    model = LinearRegression().fit(X, y)
    assert model.converged_ and model.rank_ == 199
    assert_allclose(model.coef_, np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0], atol=1e-12)
    flat = Ridge(l1_ratio=1.0).fit(X[:, :5], np.full(200, 3.0))
    assert flat.converged_ and flat.intercept_ == pytest.approx(3) and not flat.coef_.any()


def test_a_refit_does_not_keep_the_rank_of_an_earlier_table():
    X, y = table(classes=0)
    model = LinearRegression().fit(X, y)
    assert model.rank_ == X.shape[1]
    model.set_params(solver="lbfgs").fit(X[:, :2], y)
    assert not hasattr(model, "rank_") and not hasattr(model, "singular_")
