"""Every design gives the products of the plain matrix that it stands for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from ogive.design import CodedDesign, DenseDesign, SparseDesign, WithIntercept

pytestmark = pytest.mark.usefixtures("both_paths")

rng = np.random.default_rng(0)
NUMBERS, CODES = rng.normal(3, 1, (60, 2)), rng.integers(-1, [3, 30], (60, 2))
MATRIX = np.column_stack([NUMBERS, CODES[:, :1] == np.arange(3), CODES[:, 1:] == np.arange(30)])
SHIFT = np.r_[3.0, 2.5, np.zeros(33)]


def long_indices():
    matrix = sparse.csr_array(MATRIX)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def repeated_entries():
    half = sparse.csr_array(MATRIX / 2)
    return sparse.csr_array(
        (half.data.repeat(2), half.indices.repeat(2), half.indptr * 2), half.shape
    )


DESIGNS = {
    "rows": lambda: DenseDesign(np.ascontiguousarray(MATRIX)),
    "columns": lambda: DenseDesign(np.asfortranarray(MATRIX)),
    "strided": lambda: DenseDesign(MATRIX.repeat(2, axis=1)[:, ::2]),
    "csc": lambda: SparseDesign(sparse.csc_matrix(MATRIX)),
    "coo": lambda: SparseDesign(sparse.coo_array(MATRIX)),
    "long indices": lambda: SparseDesign(long_indices()),
    "repeated entries": lambda: SparseDesign(repeated_entries()),
    "coded": lambda: CodedDesign(NUMBERS, CODES, (3, 30)),
}


@pytest.fixture(params=[(name, view) for name in DESIGNS for view in (False, True)], ids=str)
def pair(request):
    name, view = request.param
    if view:
        return WithIntercept(DESIGNS[name](), SHIFT), np.column_stack([np.ones(60), MATRIX - SHIFT])
    return DESIGNS[name](), MATRIX


@pytest.mark.parametrize("outputs", [1, 3])
def test_products(pair, outputs):
    design, X = pair
    coef, weights = rng.normal(size=(outputs, X.shape[1])), rng.random((outputs, 60))
    grams, some = (X.T * weights[:, None]) @ X, np.array([0, 2, 4, 9])
    assert_allclose(design.apply(coef), coef @ X.T, atol=1e-12)
    assert_allclose(design.adjoint(weights), weights @ X, atol=1e-12)
    assert_allclose(design.gram(weights), grams, atol=1e-11)
    assert_allclose(design.gram(weights, some), grams[:, some], atol=1e-11)
    assert_allclose(design.gram(None)[0], X.T @ X, atol=1e-11)
    assert_allclose(design.gram_diagonal(weights), weights @ X**2, atol=1e-11)


def test_parts(pair):
    design, X = pair
    rows, columns = np.array([7, 7, 1, 30]), np.array([0, 3, 4, 20])
    assert_allclose(design.take(slice(10, 50)).take(slice(5, 9)).to_dense(), X[15:19])
    assert_allclose(design.take(slice(10, 50)).take(rows).to_dense(), X[10:50][rows])
    assert_allclose(design.take(slice(3, 40)).select(columns).to_dense(), X[3:40, columns])
    assert_allclose(design.take(slice(10, 50)).to_sparse().toarray(), X[10:50])
    assert_allclose(design.centred(design.centre(), np.float64).to_dense(), X - design.centre())


@pytest.mark.parametrize("name", ["csc", "coded"])
def test_the_widest_factor_is_found(name):
    assert DESIGNS[name]().exclusive_columns() == (5, 35)
