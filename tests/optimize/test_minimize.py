"""Every method on every problem, against SciPy and known minima."""

import numpy as np
import pytest
from scipy import optimize

from ogive import InputError, check_gradient, minimize
from ogive.optimize import METHODS

every_method = pytest.mark.parametrize("method", METHODS)


def rosenbrock(x):
    return optimize.rosen(x), optimize.rosen_der(x)


def bowl(x):
    return np.sum((x - 5) ** 2), 2 * (x - 5)


def log_sum_exp(x, A=np.random.default_rng(0).normal(size=(400, 120))):  # noqa: B008
    shares = np.exp(A[:, : x.size] @ x)
    return np.log(shares.sum()) + x @ x / 20, shares @ A[:, : x.size] / shares.sum() + x / 10


def barrier(x):
    return np.sum(x - np.log(x)), 1 - 1 / x


@every_method
def test_rosenbrock(method):
    result = minimize(rosenbrock, [-1.2, 1.0], method, max_iter=50_000)
    assert isinstance(result, optimize.OptimizeResult) and result.success
    np.testing.assert_allclose(result.x, 1, atol=1e-8)
    assert len(result.history) == result.nit + 1
    assert np.all(np.diff(result.history) <= 1e-12 * result.history[:-1])


@every_method
@pytest.mark.parametrize("size", [8, 120])
def test_agrees_with_scipy(method, size):
    theirs = optimize.minimize(log_sum_exp, np.ones(size), jac=True, method="BFGS", tol=1e-10)
    ours = minimize(log_sum_exp, np.ones(size), method)
    assert ours.success and ours.fun == pytest.approx(theirs.fun, rel=1e-11)


@every_method
def test_backs_away_from_where_the_cost_is_nan(method):
    result = minimize(barrier, [30.0, 0.01], method)
    assert result.success
    np.testing.assert_allclose(result.x, 1, atol=1e-5)


@every_method
def test_bad_scaling_cannot_pass_for_convergence(method):
    scales = np.array([1e6, 1e-6])
    result = minimize(
        lambda x: (1 + np.sum((scales * x - 1) ** 2), 2 * scales * (scales * x - 1)),
        [1e-7, 1e5],
        method,
        max_iter=200,
    )
    assert result.success == (result.fun < 1 + 1e-10)


@every_method
def test_no_minimum_is_no_success(method):
    assert not minimize(lambda x: (x.sum(), np.ones(2)), [0.0, 0.0], method, max_iter=20).success


def test_a_saddle_is_no_success():
    assert not minimize(lambda x: (x[0] ** 2 - x[1] ** 2, 2 * x * [1, -1]), [0.0, 0.0]).success


def test_limits_and_callbacks_are_reported():
    result = minimize(rosenbrock, [-1.2, 1.0], max_iter=3)
    assert (result.success, result.status, result.nit) == (False, 1, 3)

    def stop(x):
        raise StopIteration

    assert minimize(rosenbrock, [-1.2, 1.0], callback=stop).status == 4


def test_a_fixed_step_is_exactly_the_textbooks():
    result = minimize(bowl, [0.0], "gd", learning_rate=0.1, max_iter=3)
    assert result.x == pytest.approx(5 * (1 - 0.8**3), rel=1e-15)
    wild = minimize(bowl, [0.0], "gd", learning_rate=2.0)
    assert not wild.success and "diverged" in wild.message and np.isfinite(wild.x).all()


@pytest.mark.parametrize("args", [(3.0,), 3.0, [3.0, 3.0]])
def test_args_are_passed_as_scipy_does(args):
    def cost(x, centre):
        return np.sum((x - centre) ** 2), 2 * (x - centre)

    assert minimize(cost, [0.0, 1.0], args=args).x == pytest.approx([3, 3])
    assert check_gradient(cost, [0.0, 1.0], args=args)


def test_a_huge_first_cost_does_not_excuse_the_gap():
    result = minimize(lambda x: (np.sum(np.exp(x) - x), np.exp(x) - 1), [100.0])
    assert result.success and result.fun == pytest.approx(1, rel=1e-11)


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_check_gradient_measures_the_scale_at_zero(unit):
    def cost(x, error):
        return np.exp(x[0] / unit), error * np.exp(x / unit) / unit

    assert check_gradient(cost, [0.0], args=1) and not check_gradient(cost, [0.0], args=1.001)


def test_shape_is_kept():
    assert minimize(bowl, np.zeros((2, 3))).x == pytest.approx(np.full((2, 3), 5.0))


def test_a_wrong_gradient_is_no_success():
    result = minimize(lambda x: (bowl(x)[0], -bowl(x)[1]), [0.0])
    assert not result.success and "check_gradient" in result.message


@pytest.mark.parametrize(
    ("function", "x0", "options", "cause"),
    [
        (lambda x: (np.nan, x), [1.0], {}, "cost is NaN"),
        (lambda x: (1.0, x * np.inf), [1.0], {}, "gradient has infinity"),
        (lambda x: 1.0, [1.0], {}, "two things"),
        (lambda x: (x, x), [1.0, 2.0], {}, "one number"),
        (lambda x: (1.0, x[:1]), [1.0, 2.0], {}, "gradient has shape"),
        (bowl, [np.nan], {}, "finite"),
        (bowl, [1.0], {"method": "lbgfs"}, "Did you mean 'lbfgs'"),
        (bowl, [1.0], {"learning_rate": 0.1}, "step of 'gd'"),
        (bowl, [1.0], {"tol": -1}, "tol"),
    ],
)
def test_bad_input_names_its_cause(function, x0, options, cause):
    with pytest.raises(InputError, match=cause):
        minimize(function, x0, **options)


def test_check_gradient_names_the_wrong_entries():
    x = np.array([0.3, -2.0, 40.0, 1e-3])
    assert check_gradient(rosenbrock, x)
    check = check_gradient(
        lambda x: (optimize.rosen(x), optimize.rosen_der(x) * [1, 1.001, 1, -1]), x
    )
    assert not check and check.wrong.tolist() == [1, 3] and "[3]" in str(check)


def test_check_gradient_copes_with_any_scale():
    assert check_gradient(
        lambda x: (np.sin(1e7 * x[0]) + x[1] / 1e7, [1e7 * np.cos(1e7 * x[0]), 1e-7]), [1e-7, 3.0]
    )
