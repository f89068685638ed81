"""Array code and compiled passes both give what the textbook's formulas do, on any storage."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, log_expit, log_softmax, softmax

from ogive.design import CodedDesign, DenseDesign, SparseDesign, WithIntercept
from ogive.glm import Binomial, Gaussian, Multinomial, OneVsAll
from ogive.glm.curvature import Curved

pytestmark = pytest.mark.usefixtures("both_paths")

FAMILIES = [
    Binomial(),
    Binomial(6),
    Gaussian(),
    Gaussian(2),
    Multinomial(3),
    Multinomial(11),
    OneVsAll(4),
]
# No size is a whole number of registers or tiles, and the first is less than one of either.
SHAPES = [(3, 1), (301, 7), (530, 70)]


def read_only(X):
    X.flags.writeable = False
    return DenseDesign(X)


def stored(name, rows, columns, rng):
    """Return a design, and the matrix that it stands for."""
    X = rng.normal(size=(rows, columns)).astype(np.float32) * (rng.random((rows, columns)) < 0.7)
    X = X.astype(np.float64)
    if name == "coded":
        codes = rng.integers(-1, [3, 9], (rows, 2))
        levels = [codes[:, :1] == np.arange(3), codes[:, 1:] == np.arange(9)]
        return CodedDesign(X, codes, (3, 9)), np.column_stack([X, *levels])
    return {
        "rows": lambda: read_only(X.copy()),
        "columns": lambda: DenseDesign(np.asfortranarray(np.vstack([X, X]))[:rows]),
        "strided": lambda: DenseDesign(X.repeat(2, axis=1)[:, ::2]),
        "backwards": lambda: DenseDesign(X[::-1].copy()[::-1]),
        "single": lambda: DenseDesign(X.astype(np.float32)),
        "sparse": lambda: SparseDesign(sparse.csr_array(np.vstack([X, X]))).take(slice(rows, None)),
    }[name](), X


STORAGES = ["rows", "columns", "strided", "backwards", "single", "sparse", "coded"]


def textbook(family, score, target):
    """Return each row's losses, its residuals, and the change in those for a move in its scores."""
    if isinstance(family, Gaussian):
        return (score - target) ** 2 / 2, score - target, lambda move: move
    events = target if isinstance(family, Binomial) else target == np.arange(len(score))[:, None]
    events = events * 1.0
    if isinstance(family, Multinomial):
        loss, p = -(events * log_softmax(score, 0)).sum(0, keepdims=True), softmax(score, 0)
        return loss, p - events, lambda move: p * (move - (p * move).sum(0))
    loss = -events * log_expit(score) - (1 - events) * log_expit(-score)
    return loss, expit(score) - events, lambda move: expit(score) * expit(-score) * move


def targets(family, rows, rng):
    if isinstance(family, Gaussian):
        return rng.normal(size=(family.outputs, rows))
    if isinstance(family, Binomial):
        return rng.integers(0, 2, rows, np.int8) if family.outputs == 1 else rng.random(rows)
    return rng.integers(0, family.outputs, rows)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
@pytest.mark.parametrize("storage", STORAGES)
def test_the_loss_its_gradient_and_products_with_its_hessian(storage, family):
    rng, outputs = np.random.default_rng(0), family.outputs
    for plain, (rows, columns) in enumerate(SHAPES * 2):
        design, X = stored(storage, rows, columns, rng)
        weight, offset = (
            rng.exponential(size=rows),
            rng.normal(size=(outputs, rows) if rows % 2 else rows),
        )
        if plain % 2:
            weight = offset = None
        else:
            shift = np.r_[rng.normal(size=columns), np.zeros(X.shape[1] - columns)]
            design, X = WithIntercept(design, shift), np.column_stack([np.ones(rows), X - shift])
        coef, vector = rng.normal(size=(2, outputs, X.shape[1]))
        target, bias = targets(family, rows, rng), rng.normal(size=outputs)
        found = design.evaluate(family.rule, coef, (target, weight, offset), bias)
        score = coef @ X.T + bias[:, None] + (0 if offset is None else offset)
        loss, residual, change = textbook(family, score, target)
        share = np.ones(rows) if weight is None else weight
        assert_allclose(found.loss, loss @ share, rtol=1e-13)
        assert_allclose(found.totals, residual @ share, atol=1e-11)
        assert_allclose(found.gradient, residual * share @ X, atol=1e-10)
        product = Curved(design, family.curvature(found.kept, weight)).hessian_times(vector)
        assert_allclose(product, change(vector @ X.T) * share @ X, atol=1e-10)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_gram_matrices_centre_before_they_round(rows, columns, order):
    rng = np.random.default_rng(0)
    near, weights = rng.normal(size=(rows, columns)).round(3), rng.random((3, rows))
    shift, target = np.full(columns, 2.0**20), rng.normal(size=(2, rows))
    design = WithIntercept(DenseDesign(np.asarray(near + shift, order=order)), shift)
    X = np.column_stack([np.ones(rows), near + shift - shift])
    grams, some = (X.T * weights[:, None]) @ X, np.arange(rows)[::-2]
    assert_allclose(design.gram(weights), grams, atol=1e-11)
    assert_allclose(design.rounded_gram(weights, np.float32), grams, atol=1e-6 * rows)
    assert_allclose(design.gram_diagonal(weights), weights @ X**2, atol=1e-11)
    assert_allclose(design.copied(some, np.float32).to_dense(), X[some], rtol=1e-7)
    expected = grams[0], target * weights[0] @ X, target**2 @ weights[0]
    for found, moment in zip(design.moments(weights[0], target), expected, strict=True):
        assert_allclose(found, moment, atol=1e-11)


def one_row_each(family, score, target, precision=np.float64):
    """Evaluate each score as an output of its own, so that no sum hides an error."""
    design = DenseDesign(np.zeros((1, 1), precision), precision)
    rows = np.array([target], np.int8), None, None
    return design.evaluate(family.rule, np.zeros((len(score), 1)), rows, score)


@pytest.mark.parametrize(
    ("precision", "far", "error"), [(np.float64, 700, 1e-15), (np.float32, 25, 1e-6)]
)
def test_every_loss_and_curvature_is_right_to_the_last_few_bits(precision, far, error):
    sizes = np.r_[0, np.geomspace(1e-20, far, 999), np.linspace(0, 3, 999)]
    score = np.r_[sizes, -sizes].astype(precision).astype(np.float64)
    found = one_row_each(Binomial(len(score)), score, 1, precision)
    assert_allclose(found.loss, -log_expit(score), rtol=error)
    assert_allclose(found.totals, -expit(-score), rtol=error)
    assert_allclose(found.kept[:, 0], expit(score) * expit(-score), rtol=error)


def test_a_certain_row_costs_exactly_nothing_and_nan_is_never_lost():
    with np.errstate(all="ignore"):
        found = one_row_each(Binomial(4), np.array([1e30, 800, -1e30, np.nan]), 1)
        assert np.isnan(one_row_each(Multinomial(3), np.array([0, np.nan, 1]), 0).loss).all()
    np.testing.assert_array_equal(found.loss, [0, 0, 1e30, np.nan])
    np.testing.assert_array_equal(found.totals, [0, 0, -1, np.nan])


def test_a_sure_class_keeps_the_digits_of_its_doubt():
    found = one_row_each(Multinomial(3), np.array([100.0, 0, 1]), 0)
    doubt = np.exp(-100) + np.exp(-99)
    assert_allclose([found.loss[0], -found.totals[0]], doubt, rtol=1e-14)
