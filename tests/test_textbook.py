"""The lecture notes' functions, against the course's own figures and against the formulas."""

import json
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from ogive import (
    AliasWarning,
    InputError,
    LogisticRegression,
    OgiveWarning,
    check_gradient,
    minimize,
)
from ogive import textbook as book
from tests.oracle import logistic_optimum, table


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


@pytest.fixture
def course(reference):
    def load(name):
        case = json.loads((reference / "course" / "expected.json").read_text())[name]
        if not case["data"] or case["data"].endswith("npz"):
            return case, case["data"] and np.load(reference / "course" / case["data"]), None
        data = np.loadtxt(reference / "course" / case["data"], delimiter=",")
        return case, with_ones(data[:, :-1]), data[:, -1]

    return load


def check_cost(function, at, X, y):
    cost, gradient = function(at["theta"], X, y, at["lam"])
    assert cost == pytest.approx(at["cost"], rel=1e-13)
    assert_allclose(gradient, at["gradient"], rtol=1e-11)


def test_course_linear_regression(course):
    case, X, y = course("ex1")
    assert book.linear_cost([0, 0], X, y)[0] == pytest.approx(case["cost_at_zero"], rel=1e-13)
    assert book.linear_cost([-1, 2], X, y)[0] == pytest.approx(case["cost_at_minus1_2"], rel=1e-13)
    theta, history = book.gradient_descent(partial(book.linear_cost, X=X, y=y), [0, 0], 0.01, 1500)
    assert_allclose(
        [*theta, history[-1]],
        [*case["gradient_descent_1500"]["theta"], case["gradient_descent_1500"]["cost"]],
        rtol=1e-12,
    )
    best, theta = case["optimum"], book.normal_equation(X, y)
    assert_allclose(
        [*theta, book.linear_cost(theta, X, y)[0]], [*best["theta"], best["cost"]], rtol=1e-12
    )
    assert_allclose(
        [[1, 3.5], [1, 7]] @ theta, [best["predict_3_5"], best["predict_7"]], rtol=1e-12
    )
    case, X, y = course("ex1_multi")
    best, theta = case["optimum"], book.normal_equation(X, y)
    found = [*theta, book.linear_cost(theta, X, y)[0], theta @ [1, 1650, 3]]
    assert_allclose(found, [*best["theta"], best["cost"], best["predict_1650_3"]], rtol=1e-12)


@pytest.mark.parametrize("gradient", ["on", "off"])
def test_course_admissions(course, gradient):
    case, X, y = course("ex2")
    for at in ("at_zero", "at_test"):
        check_cost(book.logistic_cost, case[at], X, y)
    options, best = book.optimset("GradObj", gradient, "MaxIter", 400), case["optimum"]
    theta, cost, flag = book.fminunc(partial(book.logistic_cost, X=X, y=y), np.zeros(3), options)
    assert flag == 1 and cost == pytest.approx(best["cost"], rel=1e-11)
    assert_allclose(theta, best["theta"], rtol=1e-5)
    assert book.hypothesis(theta, [1, 45, 85]) == pytest.approx(best["proba_45_85"], rel=1e-5)
    assert np.mean(book.predict(theta, X) == y) == best["accuracy"]


def test_course_microchips(course):
    case, X, y = course("ex2_reg")
    X = book.map_features(X[:, 1:], 6)
    for at in ("at_zero", "at_test"):
        check_cost(book.logistic_cost, case[at], X, y)
    for best in case["optimum"]:
        model = LogisticRegression(C=1 / best["lam"] if best["lam"] else np.inf).fit(X[:, 1:], y)
        assert_allclose(np.r_[model.intercept_, model.coef_[0]], best["theta"], rtol=1e-6)
        assert model.score(X[:, 1:], y) == best["accuracy"]
        result = minimize(
            partial(book.logistic_cost, X=X, y=y, lam=best["lam"]), np.zeros(28), "bfgs"
        )
        assert result.success and result.fun == pytest.approx(best["cost"], rel=1e-10)


def test_course_digits(course):
    at = course("ex3")[0]["at_test"]
    check_cost(book.logistic_cost, at, with_ones(at["X"]), at["y"])
    case, data, _ = course("ex3_standin")
    X, y, best = with_ones(data["pixels"] / 255), data["y"], case["optimum"]
    thetas = book.one_vs_all(X, y, best["lam"])
    costs = [book.logistic_cost(theta, X, y == k, best["lam"])[0] for k, theta in enumerate(thetas)]
    assert_allclose(costs, best["cost"], rtol=1e-8)
    assert np.mean(book.predict_one_vs_all(thetas, X) == y) == best["accuracy"]


def test_course_bias_and_variance(course):
    case, data, _ = course("ex5")
    X, y = with_ones(data["X"]), data["y"]
    check_cost(book.linear_cost, case["at_test"], X, y)
    theta = book.normal_equation(X, y)
    assert_allclose(
        [*theta, book.linear_cost(theta, X, y)[0]],
        [*case["optimum"]["theta"], case["optimum"]["cost"]],
        rtol=1e-12,
    )
    powers = {part: book.map_features(data["X" + part], 8)[:, 1:] for part in ("", "val", "test")}
    scaled = {
        part: with_ones((P - powers[""].mean(axis=0)) / powers[""].std(axis=0, ddof=1))
        for part, P in powers.items()
    }
    for best in case["poly8"]:
        theta = book.normal_equation(scaled[""], y, best["lam"])
        errors = [book.linear_cost(theta, P, data["y" + part])[0] for part, P in scaled.items()]
        assert_allclose(
            [*theta, *errors],
            [*best["theta"], best["error_train"], best["error_val"], best["error_test"]],
            rtol=1e-9,
        )


def test_sigmoid_and_the_half_rule():
    z = np.array([[-800, -40, 0], [1e-9, 3, 800]])
    assert_allclose(book.sigmoid(z), expit(z), rtol=1e-15, atol=1e-300)
    assert book.sigmoid(0) == 0.5
    assert book.predict([0, 1], [[1, -1e-300], [1, 0], [1, 2]]).tolist() == [0, 1, 1]


@pytest.mark.parametrize("function", [book.logistic_cost, book.linear_cost])
def test_costs_spare_the_first_theta_and_have_the_right_gradient(function):
    X, y = table(wild=False)
    X, theta = with_ones(X), np.arange(1.0, 7) / 5
    extra = function(theta, X, y, 3)[0] - function(theta, X, y)[0]
    assert extra == pytest.approx(3 / 600 * np.sum(theta[1:] ** 2))
    assert check_gradient(partial(function, X=X, y=y, lam=3), theta)
    assert function(theta[:, None], X, y[:, None])[1].shape == (6, 1)


@pytest.mark.parametrize("first", [1.0, 2.0])
def test_the_normal_equation(first):
    X, y = table(classes=0, wild=False)
    X = with_ones(X) * [first, 1, 1, 1, 1, 1]
    expected = np.linalg.solve(X.T @ X + 4 * np.diag([0, 1, 1, 1, 1, 1]), X.T @ y)
    assert_allclose(book.normal_equation(X, y, 4), expected)
    with pytest.warns(AliasWarning, match="6"):
        theta = book.normal_equation(np.column_stack([X, X[:, 1]]), y)
    assert theta[1] == pytest.approx(theta[6])


def test_map_features():
    assert_array_equal(book.map_features([[2, 3]], 3), [[1, 2, 3, 4, 6, 9, 8, 12, 18, 27]])
    with pytest.raises(InputError, match="more than"):
        book.map_features(np.ones((2, 100)), 9)


def test_one_vs_all():
    X, y = table(classes=3)
    thetas = book.one_vs_all(with_ones(X), y + 1, 2.0)
    assert_allclose(
        thetas[:, 1:], [logistic_optimum(X, 1 * (y == k), 2.0)[1][0] for k in range(3)], rtol=1e-6
    )
    assert_array_equal(
        book.predict_one_vs_all(thetas, with_ones(X)), (with_ones(X) @ thetas.T).argmax(axis=1)
    )


def test_fminunc_as_in_the_notes():
    def cost(theta):
        return np.sum((theta - 5) ** 2), 2 * (theta - 5)

    theta, value, flag = book.fminunc(
        cost, np.zeros((2, 1)), book.optimset("gradobj", "on", MaxIter=100)
    )
    assert flag == 1 and value < 1e-20 and theta == pytest.approx(np.full((2, 1), 5.0))
    quartic = partial(book.fminunc, lambda t: np.sum((t - [1, 20]) ** 4) + 1, [0, 0])
    assert [
        quartic(book.optimset(*o))[2]
        for o in ((), ("MaxIter", 1), ("TolX", 0.5), ("MaxFunEvals", 3))
    ] == [1, 0, 2, 0]
    with pytest.raises(InputError, match="Did you mean 'MaxIter'"):
        book.optimset("MaxIters", 3)


def test_gradient_descent_says_when_it_diverges():
    X, y = table(classes=0)
    with pytest.warns(OgiveWarning, match="diverged"):
        theta, history = book.gradient_descent(
            partial(book.linear_cost, X=with_ones(X), y=y), np.zeros(6), 1, 500
        )
    assert np.isfinite(theta).all() and np.isfinite(history).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([0, 0, 0], np.ones((4, 2)), np.ones(4)), "column of ones"),
        (([0, 0], np.ones((4, 2)), np.ones(3)), "4 rows"),
        (([0, 0], np.ones((4, 2)), np.arange(4)), "zeros and ones"),
        (([0, 0], np.full((4, 2), np.nan), np.ones(4)), "NaN"),
        (([0, 0], np.ones((4, 2)), np.ones(4), -1), "λ"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        book.logistic_cost(*arguments)
