"""Array-API input, on a device of array-api-strict from which NumPy refuses to read."""

import array_api_strict as xp
import numpy as np
import pytest

from ogive import InputError, LogisticRegression, LogisticRegressionCV, RidgeCV
from ogive.design import DenseDesign
from ogive.design.device import DeviceDesign
from ogive.design.transfer import to_host
from tests.scale.arrays import MODELS, assert_same_fit, make_arrays

DEVICE = xp.Device("device1")


def away(values):
    return xp.asarray(values, device=DEVICE)


@pytest.fixture(autouse=True)
def as_if_a_gpu(monkeypatch):
    monkeypatch.setattr(DeviceDesign, "on_host", False)
    monkeypatch.setattr("ogive.sources.device.DEVICE_ENTRIES", 40_000)


def test_products_are_those_of_the_dense_design():
    rng = np.random.default_rng(0)
    X, some = rng.integers(0, 9, (50, 4)), np.array([0, 3])
    coef, weights = rng.random((2, 4)), rng.random((2, 50))
    for product in (
        lambda design: design.apply(coef),
        lambda design: design.adjoint(weights),
        lambda design: design.gram(None),
        lambda design: design.gram(weights, some),
        lambda design: design.gram_diagonal(weights),
        lambda design: design.take(some).select(some).to_dense(),
        lambda design: design.centred(design.centre(), np.float32).take(slice(9, 99)).to_dense(),
    ):
        np.testing.assert_allclose(product(DeviceDesign(away(X))), product(DenseDesign(X)))


@pytest.mark.parametrize("name", MODELS)
def test_fits_are_those_in_memory(name):
    classes, model = MODELS[name]
    X, y = make_arrays(classes)
    weight = np.linspace(0.5, 2, len(y))
    found = model().fit(away(X), away(y), away(weight))
    assert_same_fit(found, model().fit(X, y, weight), X, y, weight)


@pytest.mark.parametrize(
    ("classes", "options"),
    [(2, {}), (4, {}), (4, {"multi_class": "ovr"}), (2, {"l1_ratio": 1}), (3, {"C": 1e9})],
)
def test_only_coefficient_sized_arrays_come_back(monkeypatch, classes, options):
    X, y = make_arrays(classes, rows=40_000)
    fetched, from_dlpack = [], np.from_dlpack

    def fetch(values, **how):
        fetched.append(values.size)
        return from_dlpack(values, **how)

    monkeypatch.setattr(np, "from_dlpack", fetch)
    model = LogisticRegression(**options).fit(away(X), y, np.linspace(0.5, 2, len(y)))
    # The largest are the few rows that give a centre, and the Hessians.
    assert model.converged_ and max(fetched) <= max(32, classes**2 * X.shape[1]) * (X.shape[1] + 1)


def test_an_array_on_the_cpu_is_fitted_as_numpys(monkeypatch):
    monkeypatch.setattr(DeviceDesign, "on_host", True)
    X, y = make_arrays(2, rows=500)
    model = LogisticRegression().fit(xp.asarray(X), xp.asarray(y))
    np.testing.assert_array_equal(model.coef_, LogisticRegression().fit(X, y).coef_)
    assert isinstance(model.predict_proba(xp.asarray(X)), type(xp.asarray(X)))


def test_predictions_come_back_beside_x_and_in_its_precision():
    X, y = make_arrays(4)
    X = X.astype(np.float32)
    model = LogisticRegression().fit(away(X), y)
    for method in (model.predict, model.predict_proba):
        found, expected = method(away(X)), method(X)
        assert (found.device, to_host(found).dtype) == (DEVICE, expected.dtype)
        np.testing.assert_allclose(to_host(found), expected, atol=1e-6)
    assert model.score(away(X), away(y)) == model.score(X, y)
    named = LogisticRegression().fit(away(X), np.array(list("abcd"))[y])
    assert set(named.predict(away(X))) == set("abcd")


def test_searches_choose_as_in_memory():
    X, y = make_arrays(2, rows=600)
    for model in (LogisticRegressionCV(Cs=3, cv=3), RidgeCV()):
        expected = model.fit(X, y).coef_
        np.testing.assert_allclose(model.fit(away(X), away(y)).coef_, expected, rtol=1e-3)


def test_bad_input_is_named():
    X, y = make_arrays(2, rows=100)
    with pytest.raises(InputError, match="2-D array of real numbers"):
        LogisticRegression().fit(away(X[:, 0]), y)
    X[5, 1] = np.nan
    with pytest.raises(InputError, match="NaN in column 'x1'"):
        LogisticRegression().fit(away(X), y)
