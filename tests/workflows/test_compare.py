"""The solvers' race, held to the lecture notes' own functions."""

import numpy as np
import pytest

import ogive
from ogive import textbook
from ogive.errors import InputError
from tests.tables.loans import PENGUINS, loans

EXAMS = PENGUINS.with_name("exams.csv")


@pytest.mark.parametrize(("standardize", "rate"), [(True, 0.5), (False, 1e-4)])
def test_gradient_descent_is_the_textbooks(standardize, rate):
    *marks, y = np.loadtxt(EXAMS, delimiter=",", skiprows=1).T
    marks = np.transpose(marks)
    X = textbook.map_features((marks - marks.mean(0)) / marks.std(0) if standardize else marks, 1)

    def cost(theta):
        return textbook.logistic_cost(theta, X, y, lam=2)

    race = ogive.compare(
        EXAMS, "admitted", learning_rate=rate, lam=2, max_iter=50, standardize=standardize
    )
    expected = textbook.gradient_descent(cost, np.zeros(3), rate, 50)[1]
    np.testing.assert_allclose(race.runs[0].history, [np.log(2), *expected], rtol=1e-10)
    assert race.optimum == pytest.approx(ogive.minimize(cost, np.zeros(3)).fun, rel=1e-9)
    assert race.runs[0].evaluations.tolist() == list(range(1, 52))


@pytest.mark.parametrize("target", ["status", "city", "amount"])
def test_every_searching_method_reaches_the_optimum_of_fit(target):
    race = ogive.compare(loans(), target, learning_rate=0.01)
    table = race.table[1:]
    assert table["solver"].to_list() == ["conjugate gradient", "BFGS", "L-BFGS", "Newton"]
    assert set(table["result"]) == {"converged"}
    assert table["iterations"][-1] < table["iterations"][:-1].min()
    best = ogive.fit(loans(), target, lam=1).summary.history[-1]
    np.testing.assert_allclose(table["cost"], best, rtol=2e-8)


def test_each_fate_of_a_learning_rate_is_told_apart():
    race = ogive.compare(EXAMS, "admitted", learning_rate=[0.01, 3, 18, 300])
    assert race.table["result"][:4].to_list() == [
        "unfinished",
        "converged",
        "oscillating",
        "diverged",
    ]
    names = [text.get_text() for text in race.plot().legends[0].get_texts()]
    assert [name for name in names if "diverged" in name] == ["gradient descent, α = 300: diverged"]


def test_mistakes_are_named():
    with pytest.raises(InputError, match="learning_rate must be a positive"):
        ogive.compare(EXAMS, "admitted", learning_rate=[0.1, 0])
    with pytest.raises(InputError, match="no optimum"):
        ogive.compare({"x": [1.5, 2, 3, 4], "y": [0, 0, 1, 1]}, "y", lam=0)


def test_the_course_data_reaches_its_published_cost(reference):
    race = ogive.compare(reference / "course" / "ex2data1.txt", 3, lam=0)
    assert race.optimum == pytest.approx(0.203, abs=5e-4)
