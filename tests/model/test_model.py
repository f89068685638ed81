"""Scoring new rows."""

import pickle
import warnings

import numpy as np
import polars as pl
import pytest

import ogive
from ogive import InputError, OgiveWarning
from ogive.model import Model, Record, Summary
from ogive.model.record import column_moments
from ogive.tables import Request, prepare
from tests.tables.loans import loans

FRAME = loans()
FORMULA = "status ~ opened + spline(age, 3) + rate * city + city * member + offset(log(amount))"


@pytest.fixture(scope="module")
def model():
    return ogive.fit(FRAME, "status", lam=1)


def test_columns_are_matched_by_name(model):
    shuffled = FRAME.select(FRAME.columns[::-1]).drop("status", "loan_id").with_columns(extra=1)
    np.testing.assert_array_equal(model.predict_proba(shuffled), model.predict_proba(FRAME))
    with pytest.raises(InputError, match=r"no column 'amount'\. Did you mean 'amont'"):
        model.predict(FRAME.rename({"amount": "amont"}))
    with pytest.raises(InputError, match="needs the columns 'rate', 'age'"):
        model.predict(FRAME.drop("rate", "age"))


def test_an_unseen_level_gets_the_average_effect_and_is_counted(model):
    row = FRAME.row(0, named=True)
    average = np.mean([model.decision_function(row | {"city": city}) for city in FRAME["city"]])
    with pytest.warns(OgiveWarning, match=r"'city' .* in 2 rows \('Oslo'\)"):
        scores = model.decision_function([row | {"city": "Oslo"}] * 2)
    np.testing.assert_allclose(scores, average)


def test_the_stored_means_give_the_average_score(model):
    average = model.scorer.coef @ model.record.means + model.scorer.intercept
    assert model.decision_function(FRAME).mean() == pytest.approx(average[0])


@pytest.mark.parametrize("formula", [FORMULA, "city ~ . + I(rate > 3)", "amount ~ ."])
def test_one_dict_scores_as_a_table_does(formula):
    model = ogive.fit(FRAME, formula=formula, lam=1)
    rows = FRAME.head(15).to_dicts()
    odd = [
        {"city": "Oslo"},
        {"city": " PARIS"},
        {"member": True},
        {"member": None},
        {"rate": "1.5"},
    ]
    rows += [rows[0] | change for change in (*odd, {"opened": "2024-03-01"}, {"age": np.nan})]
    for row in rows:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            np.testing.assert_allclose(model.decision_function(row), model.decision_function([row]))
        assert [str(each.message) for each in caught[:1]] == [str(w.message) for w in caught[1:]]
    assert model.predict(rows[0]).shape == (1,)


def test_bad_rows_are_named(model):
    row = FRAME.row(0, named=True)
    for value in ("lots", np.inf):
        with pytest.raises(InputError, match=f"'amount' has '{value}'"):
            model.predict(row | {"amount": value})


def test_no_rows_give_no_predictions(model):
    assert model.predict_proba(FRAME.head(0)).shape == (0, 2)
    assert model.predict_table(FRAME.head(0)).columns == ["prediction", "p_bad", "p_good"]


def test_extreme_scores_stay_probabilities(model):
    rows = FRAME.head(2).with_columns(amount=pl.Series([-1e300, 1e300]))
    assert np.isfinite(model.evaluate(rows.with_columns(pl.col("amount") / 1e290))["log_loss"])
    np.testing.assert_allclose(model.predict_proba(rows), [[0, 1], [1, 0]], atol=1e-300)


def test_a_model_that_fills_nothing_leaves_incomplete_rows_unscored(tmp_path):
    sample = prepare(FRAME, Request(formula="status ~ age + city", fill=False, references={}))
    means, deviations = column_moments(sample.encoded, None)
    record = Record(
        outcome=sample.outcome,
        encoder=sample.encoder,
        coef=[[0.5, 100, 200]],
        intercept=[1],
        means=means.tolist(),
        deviations=deviations.tolist(),
        summary=Summary.of(sample, converged=True),
    )
    Model(record).save(tmp_path / "model.json")
    model = ogive.load(tmp_path / "model.json")
    rows = {"age": [2, 2, None, 2], "city": ["New York", "Zürich", "Paris", None]}
    with pytest.warns(OgiveWarning, match="No prediction for 2 rows"):
        np.testing.assert_array_equal(model.decision_function(rows), [2, 202, np.nan, np.nan])
        assert model.predict(rows).tolist()[2:] == [None, None]
        assert model.predict_table(rows).null_count().row(0) == (2, 2, 2)
    assert model.decision_function({"age": 2, "city": "New York"}) == 2


def test_pickling(model):
    assert pickle.loads(pickle.dumps(model)).record == model.record
