"""`fminunc` with no gradient: the minimum in any units, and no success that is false."""

import numpy as np
import pytest
from scipy.optimize import rosen
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from ogive import InputError
from ogive.textbook import fminunc


def log_loss(theta, X, y):
    return np.logaddexp(0, np.where(y, -1, 1) * (X @ theta)).mean()


@pytest.mark.parametrize("seed", range(30))
def test_columns_of_any_scale_origin_and_skew(seed):
    random = np.random.default_rng(seed)
    n = random.integers(1, 7)
    Z = random.normal(size=(300, n))
    Z = np.exp(2 * Z) if seed % 3 == 0 else Z
    y = random.random(300) < expit(np.tanh(Z) @ random.normal(size=n))
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(Z, y)
    least = log_loss(np.r_[peer.intercept_, peer.coef_[0]], np.c_[np.ones(300), Z], y)
    origins, units = 10.0 ** random.integers(-2, 6, n), 10.0 ** random.integers(-9, 10, n)
    X = np.c_[np.ones(300), (Z + origins) * units]
    X = np.c_[X, 3 * X[:, -1]] if seed % 5 == 0 else X
    _, cost, flag = fminunc(log_loss, np.zeros(X.shape[1]), args=(X, y))
    assert flag == 1 and cost == pytest.approx(least, rel=1e-10)


SMOOTH = {
    "units far apart": (lambda x: rosen(x * [1e30, 1e-30]), [0, 0], 0),
    "a tiny cost": (lambda x: 1e-30 * (1 + rosen(x)), [-1.2, 1], 1e-30),
    "a large constant": (lambda x: 1e8 + rosen(x), [-1.2, 1], 1e8),
    "far from the origin": (lambda x: 1 + rosen(x - 1e6), [1e6, 1e6], 1),
    "a huge first cost": (lambda x: np.sum(np.exp(x) - x), [100, -50], 2),
    "a first cost of zero": (lambda x: np.sum(x * (x - 2)), [0, 0], -2),
    "the edge of the domain": (lambda x: np.sum(x - np.log(x)), [30, 1e-9], 2),
    "cancellation": (lambda x: np.log(np.cosh(x - 1)).sum(), [3, 0], 0),
    "no curvature at the minimum": (lambda x: np.sum(x**4), [1, 2], 0),
    "a wall far away": (lambda x: 1e10 if x[1] < -3 else 1 + (x[0] - 2) ** 2, [0, 0], 1),
    "a start on the edge": (lambda x: 1 + x[0] ** 2 + (np.sqrt(x[1]) - 1) ** 2, [1, 0], 1),
    "a start by the edge": (lambda x: 1 + x[0] ** 2 + (np.sqrt(x[1]) - 1) ** 2, [1, 1e-30], 1),
    "a start that is nearly zero": (lambda x: 1 + rosen(x), [1e-200, 1e-90], 1),
    "an unused unknown": (lambda x: 1 + (x[0] - 2) ** 2, [0, 0], 1),
    "a start at a saddle": (lambda x: x[0] * x[1] + np.sum(x**4), [0, 0], -1 / 8),
    "a start at the minimum": (lambda x: x @ x, [0, 0], 0),
}
AWKWARD = {
    "a wall": (lambda x: 1e10 if x[1] < -1e-12 else 1 + x[0] ** 2 + (x[1] - 1) ** 2, [1, 0], 1),
    "a slope": (lambda x: x.sum(), [0, 0], -np.inf),
    "an inflection": (lambda x: 1 + x[0] ** 3, [0], -np.inf),
    "a plateau": (lambda x: -np.exp(-x @ x), [100, 100], -1),
    "a curved kink": (lambda x: 1 + 100 * abs(x[1] - x[0] ** 2) + abs(1 - x[0]), [-1, 1], 1),
    "single precision": (lambda x: 1 + rosen(x.astype(np.float32)), [-1.2, 1], 1),
    "noise": (lambda x: 1 + (x[0] - 3) ** 2 + 1e-6 * np.sin(1e17 * x[0]), [1], 1 - 1e-6),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_reaches_the_minimum(name):
    function, start, least = SMOOTH[name]
    x, cost, flag = fminunc(function, start)
    assert flag == 1 and cost == function(x)
    assert cost == pytest.approx(least, rel=1e-11, abs=0 if least else 1e-25)


@pytest.mark.parametrize("tol", [1e-12, 1e-6])
@pytest.mark.parametrize("name", AWKWARD)
def test_success_is_never_false(name, tol):
    function, start, least = AWKWARD[name]
    _, cost, flag = fminunc(function, start, {"TolFun": tol})
    assert flag <= 0 or cost == pytest.approx(least, rel=10 * tol)


@pytest.mark.parametrize("gradient", ["on", "off"])
def test_args_and_shape(gradient):
    def cost(theta, centre):
        return np.sum((theta - centre) ** 2), 2 * (theta - centre)

    theta, _, flag = fminunc(cost, np.zeros((2, 1)), {"GradObj": gradient}, args=4.0)
    assert flag == 1 and theta == pytest.approx(np.full((2, 1), 4.0))


@pytest.mark.parametrize(
    ("function", "start", "options", "cause"),
    [
        (lambda x: np.nan, [1.0], {}, "cost is NaN"),
        (lambda x: x, [1.0, 2.0], {}, "one number"),
        (np.sum, [np.inf], {}, "finite"),
        (np.sum, [1.0], {"TolFun": -1}, "tol"),
    ],
)
def test_bad_input_names_its_cause(function, start, options, cause):
    with pytest.raises(InputError, match=cause):
        fminunc(function, start, options)
