"""The family, the classes and the weights."""

import pytest

from ogive import InputError
from ogive.tables import Request, prepare


def sample(y, request=None, **columns):
    data = {"y": y, "x": [at % 7 / 2 for at in range(len(y))], **columns}
    return prepare(data, request or Request("y"))


@pytest.mark.parametrize(
    ("y", "described"),
    [
        ([1, 1, 0], "P(y = 1)"),
        ([1.0, 1.0, -1.0], "P(y = 1)"),
        ([True, True, False], "P(y = True)"),
        (["Yes", "Yes", "No"], "P(y = Yes)"),
        (["Y", "Y", "N"], "P(y = Y)"),
        (["good", "good", "bad"], "P(y = bad)"),
        (["alive", "alive", "dead"], "P(y = dead)"),
    ],
)
def test_the_modelled_class(y, described):
    found = sample(y * 4)
    assert found.outcome.describe() == described
    assert (
        found.target.tolist() == [str(each).removesuffix(".0") in described[6:-1] for each in y] * 4
    )


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([3, 10, 2] * 4, [2, 3, 10]),
        (["None", "Apnea", "Insomnia", "NA"] * 4, ["Apnea", "Insomnia", "None"]),
        (["yes", "no", "-"] * 4, ["no", "yes"]),
        (["+", "-"] * 4, ["+", "-"]),
        (["NA", "US", "DE"] * 4, ["DE", "NA", "US"]),
        ([0.5, 1.5, 2.0] * 4, []),
        (list(range(30)) * 4, []),
    ],
)
def test_the_family(y, classes):
    assert sample(y).outcome.classes == classes


def test_rows_with_no_outcome_or_weight_are_counted_out():
    found = sample([0, 1, None, 1, 0, 1], Request("y", weights="w"), w=[1, 2, 3, None, 0, 1])
    assert found.lost == {"y": 1, "w": 1}
    assert found.weight.tolist() == [1, 2, 1]
    assert found.table.notes[-1] == "Left out 1 row of zero weight."


def test_successes_out_of_trials():
    found = sample([1, 3, 0], Request("y", trials="n"), n=[4, 3, 5])
    assert (found.target.tolist(), found.weight.tolist()) == ([0.25, 1, 0], [4, 3, 5])


def test_an_outcome_may_be_arithmetic():
    assert sample([1, 10, 100], Request(formula="log10(y) ~ x")).target.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("y", "choices", "message"),
    [
        (["a", "a"], {}, "always 'a'"),
        ([None, None], {}, "no values"),
        (["good", "bad"], {"positive": "bda"}, "Did you mean 'bad'"),
        (["good", "bad"], {"asks": True}, "--positive"),
        ([1, 2], {"asks": True}, "--positive"),
        (["good", "bad", "godo", "good", "bad"], {}, "'godo' in row 2 .* Did you mean 'good'"),
        (["a", "b", "c"], {"positive": "a"}, "needs two classes"),
        (["a", "b"], {"family": "linear"}, "must hold numbers"),
        ([0, 1], {"family": "logit"}, "Did you mean 'logistic'"),
        ([f"K{at}" for at in range(50)], {}, "50 classes in 50 rows"),
        ([5, 1], {"trials": "n"}, "'5' in row 0 .* from 0 to its 'n'"),
        ([0, 1], {"weights": "w"}, "'-1' in row 0 .* negative"),
        ([0, 1], {"ignore": "y"}, "cannot also be ignored"),
    ],
)
def test_bad_outcomes(y, choices, message):
    with pytest.raises(InputError, match=message):
        sample(y, Request("y", **choices), n=[3] * len(y), w=[-1] * len(y))
