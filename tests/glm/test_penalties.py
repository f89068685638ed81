"""Penalty blocks, and columns that are merged or dropped before a fit."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import lsq_linear

from benchmarks.campaign.problem import Problem as Stated
from ogive import LogisticRegression
from ogive.design import DenseDesign, SparseDesign
from ogive.glm import Binomial, Block, Gaussian, Multinomial, Penalty, Problem, solve
from ogive.sources import Batch, MemorySource
from tests.glm.judged import assert_optimal
from tests.oracle import logistic_cost, logistic_optimum, table

# Second differences, as a smooth curve has, with a little ridge to make them definite.
BENDS = np.diff(np.eye(6), 2, axis=0)
BLOCK = Block(np.arange(1, 7), BENDS.T @ BENDS + 0.01 * np.eye(6))
OUTSIDE = np.array([1.0, 0, 0, 0, 0, 0, 0, 1])


def whole_root():
    """R, such that the whole penalty at a strength of one is |R w|² / 2."""
    matrix = np.diag(OUTSIDE)
    matrix[1:7, 1:7] = BLOCK.matrix
    return np.linalg.cholesky(matrix).T


@pytest.mark.parametrize("storage", [DenseDesign, lambda X: SparseDesign(sparse.csr_array(X))])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_block_is_a_ridge_in_other_coordinates(classes, storage):
    (X, y), root = table(400, 8, classes, wild=False), whole_root()
    family, target = (Binomial(), y * 1.0) if classes == 2 else (Multinomial(3), y)
    problem = Problem(MemorySource(Batch(storage(X), target)), family)
    fit = solve(problem, Penalty(30, factors=OUTSIDE, blocks=(BLOCK,)))
    turned = X @ np.linalg.inv(root)
    cost = logistic_cost(turned, y, fit.coef @ root.T, fit.intercept, 30)
    assert fit.converged
    assert cost / logistic_optimum(turned, y, 30)[0] - 1 <= fit.gap + 1e-13 <= 1.1e-8


@pytest.mark.parametrize("lower", [-np.inf, 0.0])
def test_a_block_within_bounds_is_bounded_least_squares(lower):
    X, y = table(200, 8, 0, wild=False)
    problem = Problem(MemorySource(Batch(DenseDesign(X), y)), Gaussian(), intercept=False)
    fit = solve(problem, Penalty(30, factors=OUTSIDE, lower=np.full(8, lower), blocks=(BLOCK,)))
    stacked = np.vstack([X, 30**0.5 * whole_root()]), np.r_[y, np.zeros(8)]
    assert fit.converged
    assert_allclose(fit.coef[0], lsq_linear(*stacked, (lower, np.inf), "bvls").x, atol=1e-9)


def with_copies(storage):
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((150, 140)) < 0.06)
    y = (X[:, :10].sum(axis=1) + rng.logistic(size=150) / 3 > 0.6) * 1
    return storage(np.c_[X, X[:, :20], X[:, :5]]), y


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("ratio", [0.5, 1.0])
def test_identical_columns(ratio, storage):
    X, y = with_copies(storage)
    coef = assert_optimal(Stated("", X, y, "binary", 0.05, ratio))[:-1, 0]
    assert coef[:10].any()
    assert_allclose(coef[140:160], coef[:20] if ratio < 1 else 0)


def test_copies_with_unequal_penalties_stay_apart():
    X, y = with_copies(sparse.csr_array)
    options = {"penalty_factor": np.r_[np.ones(140), np.full(25, 0.5)]}
    coef = assert_optimal(Stated("", X, y, "binary", 0.05, 1.0, options=options))[:-1, 0]
    assert coef[140:].any() and not coef[:20].any()


def test_columns_that_differ_only_beside_a_wild_cell_are_no_copies():
    X, y = with_copies(np.array)
    X[0, [0, 1]] = 1e30 * (2 * y[0] - 1)
    model = LogisticRegression(C=20, l1_ratio=1).fit(sparse.csr_array(X), y)
    assert model.coef_[0, [0, 140, 160]].any() and model.coef_[0, [1, 141, 161]].any()
    assert model.coef_[0, 0] != model.coef_[0, 1]


def test_a_warm_start_survives_the_merging():
    X, y = with_copies(sparse.csr_array)
    model = LogisticRegression(C=20, l1_ratio=0.5, warm_start=True).fit(X, y)
    first = model.coef_.copy()
    assert model.fit(X, y).n_iter_[0] <= 2
    assert_allclose(model.coef_, first, atol=1e-4)


def test_empty_columns_cost_no_more_than_their_coefficients():
    rng = np.random.default_rng(0)
    used = sparse.random_array((1000, 2000), density=0.005, format="csr", rng=rng)
    places = np.sort(rng.choice(2**20, 2000, replace=False))
    X = sparse.csr_array((used.data, places[used.indices], used.indptr), (1000, 2**20))
    y = rng.integers(0, 5, 1000)
    expected = LogisticRegression(C=10).fit(used, y)
    tracemalloc.start()
    model = LogisticRegression(C=10).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4.5 * model.coef_.nbytes
    assert_allclose(model.coef_[:, places], expected.coef_, atol=1e-3)
