"""Subclasses, labels and levels as other libraries hand them over."""

import inspect

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectFromModel

from ogive import (
    InputError,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    OgiveWarning,
    Ridge,
    RidgeCV,
)
from tests.oracle import table

LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]


@pytest.mark.parametrize("form", [np.asarray, da.from_array])
@pytest.mark.parametrize(
    "parent", [LogisticRegression, LogisticRegressionCV, LinearRegression, Ridge, RidgeCV]
)
def test_a_subclass_keeps_its_own_methods(parent, form):
    calls = []

    class Doubled(parent):
        def fit(self, *, rows, answers):
            calls.append(rows)
            return super().fit(2 * rows, answers)

        def predict(self, rows, times=2):
            calls.append(rows)
            return super().predict(times * rows)

    X, y = table(wild=False)
    given = form(X)
    found = Doubled().fit(rows=given, answers=y).predict(rows=given, times=1)
    assert [each is given for each in calls] == [True, True]
    assert not hasattr(Doubled.fit, "__wrapped__")
    assert list(inspect.signature(Doubled.fit).parameters) == ["self", "rows", "answers"]
    assert_allclose(np.asarray(found), parent().fit(2 * X, y).predict(X), atol=1e-8)


@pytest.mark.parametrize("labels", [[0, 1], [False, True], [-1.0, 1.0], [3, 5, 8]])
@pytest.mark.parametrize("box", [np.array, pd.Series])
def test_numbers_held_as_objects_are_labels(labels, box):
    X, codes = table(classes=len(labels))
    y = np.array(labels)[codes]
    boxed = box(y.tolist(), dtype=object)
    model, expected = LogisticRegression().fit(X, boxed), LogisticRegression().fit(X, y)
    assert model.classes_.tolist() == labels and np.array_equal(model.coef_, expected.coef_)
    assert model.score(X, boxed) == expected.score(X, y)


def effects(levels):
    """A model that predicts 10, 20, 30 and so on for these levels."""
    frame = pd.DataFrame({"kind": pd.Categorical(levels, levels)})
    return Ridge(1e-6).fit(frame, 10.0 * np.arange(1, len(levels) + 1))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("levels", "arriving"),
    [
        (["7", "12", "many"], [7.0, 12.0]),
        (["0.50", "1e3", "other"], [0.5, 1000.0]),
        (["007", "012", "n/a"], [7, 12]),
        (["1", "2", "01"], [1.0, 2.0]),
        (["TRUE", "FALSE", "unsure"], [True, False]),
        ([4, 9, 11], [4.0, 9.0]),
        ([4.0, 9.0, 11.5], [4, 9]),
        ([4.0, 9.0, 11.5], ["4", "9"]),
        ([True, False], [True, False]),
    ],
)
def test_a_level_is_found_in_another_type(library, levels, arriving):
    assert_allclose(effects(levels).predict(library({"kind": arriving})), [10, 20], atol=1e-3)


@pytest.mark.parametrize("library", LIBRARIES)
def test_nan_among_floats_is_the_missing_level(library):
    model = Ridge(1e-6).fit(pd.DataFrame({"kind": ["1", "many", None]}), [10, 20, 30])
    assert_allclose(model.predict(library({"kind": [1.0, np.nan]})), [10, 30], atol=1e-3)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("arriving", "named"),
    [(["a", "z", "z"], "'z'"), (["a", None, None], "None"), (["a", "1", "1"], "'1'")],
)
def test_an_unseen_level_is_named(library, arriving, named):
    with pytest.warns(OgiveWarning, match=f"'kind'.*2 of 3 rows: {named}") as caught:
        found = effects(["a", "b", "01"]).predict(library({"kind": arriving}))
    assert_allclose(found, [10, 20, 20], atol=1e-3)
    assert caught[0].filename == __file__


def test_a_level_that_was_declared_but_had_no_rows_is_unseen():
    frame = pd.DataFrame({"kind": pd.Categorical(list("abab") + list("c"))})
    model = Ridge().fit(frame[:4], [1, 2, 1, 2])
    model.predict(frame[:4])
    with pytest.warns(OgiveWarning, match="1 of 5 rows: 'c'"):
        model.predict(frame)


def frame_with_categories():
    rng = np.random.default_rng(0)
    town, shade = rng.choice(list("abcd"), 400), rng.choice(["dark", "light"], 400)
    frame = pd.DataFrame({"town": town, "noise": rng.normal(size=400), "shade": shade})
    frame["x"] = rng.normal(size=400)
    return frame, 2 * frame["x"] + 3 * (town == "b") + rng.logistic(size=400) > 1


@pytest.mark.parametrize("model", [LogisticRegression(), Ridge()])
def test_selecting_among_categories(model):
    frame, y = frame_with_categories()
    with pytest.raises(InputError, match=r"one for each level.*column_importances_"):
        SelectFromModel(model).fit(frame, y)
    selector = SelectFromModel(model, importance_getter="column_importances_").fit(frame, y)
    assert selector.get_feature_names_out().tolist() == ["town", "x"]
    assert selector.transform(frame).shape == (400, 2)


def test_a_factor_for_each_coefficient_follows_their_names():
    frame, y = frame_with_categories()
    model = Ridge(penalty_factor=[1e12] + [1] * 7).fit(frame, y)
    assert model.get_coef_names()[np.abs(model.coef_) < 1e-9].tolist() == ["town=a"]


def test_nan_is_named_with_a_strength_for_each_target():
    frame, y = frame_with_categories()
    frame.loc[3, "x"] = np.nan
    with pytest.raises(InputError, match="NaN in column 'x'"):
        Ridge([1, 2]).fit(frame, np.c_[y, y])
