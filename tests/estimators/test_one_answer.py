"""The form in which data arrives never changes the answer."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from ogive import InputError, LogisticRegression, OgiveWarning, Ridge
from tests.oracle import table


def mixed(seed, classes, rows=150):
    """A frame whose numbers single precision can hold, and its one-hot matrix."""
    numbers, y = table(rows, 3, classes, seed)
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(numbers.astype(np.float32).astype(float), columns=["a", "b", "c"])
    frame.insert(1, "colour", rng.choice(["red", "green", "blue"], rows))
    frame["shop"] = [f"s{i:02}" for i in rng.integers(0, 12, rows)]
    parts = [pd.get_dummies(frame[[name]], dtype=float) for name in frame]
    return frame, pd.concat(parts, axis=1).to_numpy(), y


@contextmanager
def as_if_large():
    with (
        patch("ogive.glm.problem.SMALL_ENTRIES", 0),
        patch("ogive.sources.memory.BLOCK_ENTRIES", 500),
        patch("ogive.sources.memory.FEWEST_ROWS", 1),
    ):
        yield


@pytest.mark.usefixtures("both_paths")
@given(
    seed=st.integers(0, 10_000),
    kind=st.sampled_from(["linear", "binary", "multinomial", "ovr"]),
    lam=st.sampled_from([0.03, 1.0, 30.0]),
    ratio=st.sampled_from([0.0, 0.5]),
    threads=st.integers(1, 5),
)
def test_one_answer(seed, kind, lam, ratio, threads):
    frame, X, y = mixed(seed, {"linear": 0, "binary": 2}.get(kind, 3))
    shared = {"l1_ratio": ratio, "n_jobs": threads, "tol": 1e-14}

    def scores(X_form, rows=slice(None)):
        if kind == "linear":
            model = Ridge(lam, **shared)
        else:
            model = LogisticRegression(
                C=1 / lam, multi_class=kind.replace("binary", "ovr"), **shared
            )
        model.fit(X_form, y[rows])
        return X @ model.coef_.T + model.intercept_

    expected = scores(X)
    shuffled, by_class = np.random.default_rng(seed).permutation(len(y)), np.argsort(y)
    forms = [
        np.asfortranarray(X),
        sparse.csr_array(X),
        sparse.coo_matrix(X),
        frame,
        pl.from_pandas(frame),
    ]
    found = [scores(form) for form in forms] + [
        scores(X[rows], rows) for rows in (shuffled, by_class)
    ]
    with as_if_large():
        found += [scores(form) for form in [X, *forms]]
        single = scores(X.astype(np.float32))
    for each in found:
        assert_allclose(each, expected, atol=1e-5)
    assert_allclose(single, expected, atol=2e-5)


FRAMES = {
    "pandas text": lambda frame: frame,
    "pandas objects": lambda frame: frame.astype({"colour": object}),
    "pandas categories": lambda frame: frame.astype({"colour": "category"}),
    "polars text": pl.from_pandas,
    "polars categories": lambda frame: pl.from_pandas(frame).cast({"colour": pl.Categorical}),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "arrow dictionary": lambda frame: pa.Table.from_pandas(
        frame.astype({"colour": "category"}), preserve_index=False
    ),
}


@pytest.mark.parametrize("fit_form", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize("new_form", FRAMES.values(), ids=FRAMES)
def test_levels_are_matched_by_label_in_any_library(fit_form, new_form):
    frame, X, y = mixed(0, 2)
    model = LogisticRegression(penalty_factor=[1, 5, 1, 1, 2]).fit(fit_form(frame), y)
    plain = LogisticRegression(penalty_factor=np.repeat([1, 5, 1, 1, 2], [1, 3, 1, 1, 12])).fit(
        X, y
    )
    assert model.get_coef_names()[:4].tolist() == ["a", "colour=blue", "colour=green", "colour=red"]
    assert_allclose(model.coef_, plain.coef_, rtol=1e-6)
    red = (frame["colour"] == "red").to_numpy()
    assert_allclose(
        model.predict_proba(new_form(frame[red])), plain.predict_proba(X[red]), rtol=1e-6
    )
    X[:, 1:4] = 0
    with pytest.warns(OgiveWarning, match="'colour'.*'mauve'"):
        unseen = model.predict_proba(new_form(frame.assign(colour="mauve")))
    assert_allclose(unseen, plain.predict_proba(X), rtol=1e-6)


def test_a_missing_category_is_a_level_and_a_missing_number_is_named():
    frame, _, y = mixed(0, 2)
    frame.loc[y == 1, "colour"] = None
    model = LogisticRegression().fit(frame, y)
    assert "colour=None" in model.get_coef_names() and model.score(frame, y) == 1
    frame.loc[3, "c"] = np.nan
    for call in (lambda: model.predict(frame), lambda: LogisticRegression().fit(frame, y)):
        with pytest.raises(InputError, match="NaN in column 'c'"):
            call()


def test_a_stray_word_does_not_turn_numbers_into_categories():
    frame, _, y = mixed(0, 2)
    as_text = frame.astype({"a": str})
    assert_allclose(
        LogisticRegression().fit(as_text, y).coef_, LogisticRegression().fit(frame, y).coef_
    )
    as_text.loc[5, "a"] = "n/a"
    with pytest.raises(InputError, match=r"'a'.*'n/a'"):
        LogisticRegression().fit(as_text, y)


def test_dates_are_refused_by_name():
    frame, _, y = mixed(0, 2)
    with pytest.raises(InputError, match="'when'"):
        LogisticRegression().fit(frame.assign(when=pd.Timestamp("2020-01-01")), y)
