"""The binned design gives the products of the hat functions that it stands for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax

from ogive.design import BinnedDesign, Grid, Nodes, WithIntercept
from ogive.glm import Multinomial

pytestmark = pytest.mark.usefixtures("both_paths")

rng = np.random.default_rng(0)
ROWS = 1_100
POSITIONS = np.vstack([rng.uniform(0, [[4], [2]], (2, ROWS)), rng.integers(-1, 3, ROWS)])
POSITIONS[:2, :2] = [[0, 4], [0, 2]]  # At either end.
GRIDS = [Grid((2,), (3,), True), Grid((0,), (5,)), Grid((0, 1), (5, 3))]


def hats(positions, size):
    return np.maximum(1 - np.abs(positions[:, None] - np.arange(size)), 0)


@pytest.fixture(params=["alone", "beside"])
def pair(request):
    first, second = hats(POSITIONS[0], 5), hats(POSITIONS[1], 3)
    blocks = [hats(POSITIONS[2], 3), first, (first[:, :, None] * second[:, None]).reshape(ROWS, -1)]
    before = after = None
    if request.param == "beside":
        before, after = (
            rng.normal(size=(ROWS, 2)),
            sparse.random_array((ROWS, 6), density=0.2).tocsr(),
        )
        blocks = [before, *blocks, after.toarray()]
    basis = sparse.block_diag([rng.normal(size=(each.shape[1], 2)) for each in blocks], "csc")
    design = BinnedDesign(Nodes(POSITIONS, GRIDS, before, after), sparse.csc_array(basis))
    return design, np.hstack(blocks) @ basis


def test_products_and_parts(pair):
    design, X = pair
    coef, weights = rng.normal(size=(3, X.shape[1])), rng.random((3, ROWS))
    grams, some = (X.T * weights[:, None]) @ X, np.array([0, 3, 5])
    assert_allclose(design.apply(coef), coef @ X.T, atol=1e-12)
    assert_allclose(design.adjoint(weights), weights @ X, atol=1e-10)
    assert_allclose(design.gram(weights, some), grams[:, some], atol=1e-10)
    assert_allclose(design.gram(None)[0], X.T @ X, atol=1e-10)
    assert_allclose(design.gram_diagonal(weights), weights @ X**2)
    assert_allclose(design.take(slice(7, 90)).select(some).to_dense(), X[7:90, some], atol=1e-13)
    assert_allclose(design.take(some).to_sparse().toarray(), X[some], atol=1e-13)


def test_a_pass(pair):
    design, X = WithIntercept(pair[0], None), np.c_[np.ones(ROWS), pair[1]]
    coef, target = rng.normal(size=(3, X.shape[1])), rng.integers(0, 3, ROWS)
    for rows in (slice(None), slice(300, 900)):
        given = target[rows], None, None
        found = design.take(rows).evaluate(Multinomial(3).rule, coef, given, np.zeros(3))
        residual = softmax(coef @ X[rows].T, axis=0) - np.eye(3)[:, target[rows]]
        assert_allclose(found.gradient, residual @ X[rows], atol=1e-9)
