"""The estimators on Dask arrays, against the same estimators in memory."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

import ogive
from ogive import InputError, LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV
from ogive.sources.stream import Meter
from tests.scale.arrays import MODELS, assert_same_fit, make_arrays

UNEVEN = (0, 1, 7_000, 0, 999, 4_000, 0)


def cut(values):
    return da.from_array(values, chunks=(UNEVEN, *values.shape[1:]))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("where", ["local", "client"])
def test_sorted_rows_in_uneven_partitions_give_the_fit_in_memory(name, where, request):
    if where == "client":
        request.getfixturevalue("client")
    classes, model = MODELS[name]
    X, y = make_arrays(classes)
    assert_same_fit(model().fit(cut(X), cut(y)), model().fit(X, y), X, y)


def test_weights_offsets_and_text_labels_need_not_be_cut_as_x_is():
    X, y = make_arrays(2)
    rng = np.random.default_rng(0)
    weight, offset, labels = rng.random(len(y)), rng.random(len(y)), np.array(["b", "a"])[y]
    weight[:7_001] *= y[:7_001]  # Whole partitions weigh nothing.
    weight[-1], labels[-1] = 5.0, "b"
    model = LogisticRegression(class_weight="balanced")
    expected = LogisticRegression(class_weight="balanced").fit(X, labels, weight, offset=offset)
    model.fit(da.from_array(X, (5_000, 2)), labels, da.from_array(weight, 700), offset=cut(offset))
    assert model.classes_.tolist() == ["a", "b"]
    balance = np.where(labels == "a", *(1 / weight[labels == k].sum() for k in "ab"))
    assert_same_fit(model, expected, X, labels, weight * balance * weight.sum() / 2, offset)


def test_sparse_blocks_and_several_targets():
    X, y = make_arrays(0)
    X, y = X * (X.mean(axis=0) < X), np.column_stack([y, y**2])
    found = Ridge().fit(da.from_array(X, (5_000, -1)).map_blocks(csr_matrix), cut(y))
    np.testing.assert_allclose(found.coef_, Ridge().fit(X, y).coef_, rtol=1e-7)


def test_frames_of_numbers_keep_their_names():
    X, y = make_arrays(2)
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcdef")).assign(y=y), npartitions=3)
    model = LogisticRegression().fit(frame.drop(columns="y"), frame["y"])
    assert model.feature_names_in_.tolist() == list("abcdef")
    assert_same_fit(model, LogisticRegression().fit(X, y), X, y)
    assert (model.predict(frame.drop(columns="y")).compute() == y).mean() > 0.7
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("bacdef")])
    with pytest.raises(InputError, match=r"'b' are not\. Use ogive\.fit"):
        LogisticRegression().fit(frame.astype({"b": str}), frame["y"])


@pytest.mark.parametrize("classes", [2, 4])
def test_predictions_are_lazy(classes):
    X, y = make_arrays(classes)
    model, offset, made = LogisticRegression().fit(X, y), np.linspace(0, 1, len(y)), []
    watched = cut(X).map_blocks(lambda block: made.append(1) or block, meta=X[:0])
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        made.clear()
        lazy = getattr(model, method)(watched, offset=offset)
        expected = getattr(model, method)(X, offset=offset)
        assert not made
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(lazy.compute(), expected, atol=1e-12)
    assert model.score(cut(X), cut(y)) == model.score(X, y)


def test_a_tuned_penalty_is_fitted_to_all_the_rows():
    X, y = make_arrays(2)
    tuned = LogisticRegressionCV(Cs=4, cv=3).fit(cut(X), cut(y))
    expected = LogisticRegression(C=float(np.ravel(tuned.C_)[0])).fit(X, y)
    tuned.C = expected.C
    assert_same_fit(tuned, expected, X, y)
    X, y = make_arrays(0)
    tuned = RidgeCV().fit(cut(X), cut(y))
    np.testing.assert_allclose(tuned.coef_, Ridge(tuned.alpha_).fit(X, y).coef_, rtol=1e-7)


def test_a_long_wide_array_takes_few_passes(monkeypatch):
    monkeypatch.undo()
    X, y = make_arrays(2, rows=250_000, columns=40)
    passes, begin = [], Meter.begin
    monkeypatch.setattr(Meter, "begin", lambda meter: passes.append(begin(meter)))
    found = LogisticRegression().fit(da.from_array(X, (60_000, -1), name=False), y)
    assert len(passes) <= 8
    assert_same_fit(found, LogisticRegression().fit(X, y), X, y)


def test_a_path():
    X, y = make_arrays(2)
    found, expected = (ogive.path(*data, n_lambdas=4) for data in ((cut(X), cut(y)), (X, y)))
    np.testing.assert_allclose(found.cost, expected.cost, rtol=1e-8)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (np.where(X[9_000, 2] == X, np.nan, X), y, None), "NaN in column 'x2'"),
        (lambda X, y: (X, 0 * y, None), "only one class"),
        (lambda X, y: (X, y[1:], None), "inconsistent numbers"),
        (lambda X, y: (X, y, 1.0 * y), "class 0 add up to zero"),
        (lambda X, y: (X, y, 1 - 2.0 * (np.arange(len(y)) == 9_000)), "row 9000 has -1"),
        (lambda X, y: (X, np.where(np.arange(len(y)) == 0, np.nan, y), None), "NaN"),
    ],
)
def test_bad_input_is_named(spoil, message):
    X, y, weight = spoil(*make_arrays(2))
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(cut(X), y, weight)


def test_a_killed_worker_changes_no_bit_of_the_answer(client, monkeypatch):
    X, y = make_arrays(2)
    expected = LogisticRegression().fit(cut(X), cut(y))
    workers, begin, killed = client.run(os.getpid), Meter.begin, []

    def kill_between_passes(meter):
        begin(meter)
        if meter.passes == 2:
            holder = max(workers, key=lambda address: len(client.has_what()[address]))
            os.kill(workers[holder], signal.SIGKILL)
            killed.append(holder)

    monkeypatch.setattr(Meter, "begin", kill_between_passes)
    found = LogisticRegression().fit(cut(X), cut(y))
    assert killed
    assert np.array_equal(found.coef_, expected.coef_)
    assert np.array_equal(found.intercept_, expected.intercept_)
