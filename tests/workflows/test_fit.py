"""`ogive.fit` against scikit-learn and statsmodels on designs that are built here by hand."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression, Ridge

import ogive
from ogive import InputError, OgiveWarning
from tests.tables.loans import PENGUINS, loans, saved

FRAME = loans(300)
BAD = (FRAME["status"] == "bad").to_numpy()


def by_hand(standardize=True):
    """The loans' design as the documentation describes it."""
    age = FRAME["age"]
    columns = [
        FRAME["opened"].cast(int),
        FRAME["amount"],
        FRAME["rate"],
        age.fill_null(age.median()),
    ]
    numbers = np.column_stack(columns).astype(float)
    numbers = (numbers - numbers.mean(axis=0)) / (numbers.std(axis=0) if standardize else 1)
    return np.column_stack([numbers, age.is_null(), FRAME["city", "member"].to_dummies()])


def oracle(lam, X, y):
    return LogisticRegression(C=1 / lam, solver="newton-cholesky", tol=1e-12).fit(X, y)


@pytest.mark.parametrize("standardize", [True, False])
def test_binary_fit_is_the_optimum_of_the_documented_objective(standardize):
    model = ogive.fit(FRAME, "status", positive="bad", lam=3, standardize=standardize)
    X = by_hand(standardize)
    assert model.classes.tolist() == ["bad", "good"]
    expected = oracle(3, X, FRAME["status"]).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(FRAME), expected, atol=1e-6)


def test_coefficients_are_in_the_users_units_and_for_the_printed_class():
    model = ogive.fit(FRAME, formula="status ~ amount + rate", positive="bad", lam=0)
    expected = sm.Logit(BAD, sm.add_constant(FRAME["amount", "rate"].to_numpy())).fit(disp=0).params
    assert "P(status = bad)" in repr(model)
    assert model.coefficients["term"].to_list() == ["(intercept)", "amount", "rate"]
    np.testing.assert_allclose(model.coefficients["estimate"], expected, rtol=1e-6)
    np.testing.assert_allclose(model.coefficients["odds_ratio"], np.exp(expected), rtol=1e-6)


@pytest.mark.parametrize("multi_class", ["multinomial", "ovr"])
def test_multiclass(multi_class):
    frame = pl.read_csv(PENGUINS, null_values="NA").drop_nulls()
    X, y = frame["bill_length_mm", "body_mass_g"].to_numpy(), frame["species"].to_numpy()
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    formula = "species ~ bill_length_mm + body_mass_g"
    model = ogive.fit(frame, formula=formula, lam=2, multi_class=multi_class)
    expected = oracle(2, X, y).predict_proba(X)
    if multi_class == "ovr":
        each = np.column_stack([oracle(2, X, y == k).predict_proba(X)[:, 1] for k in model.classes])
        expected = each / each.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(frame), expected, atol=1e-6)
    np.testing.assert_array_equal(model.predict(frame), model.classes[expected.argmax(axis=1)])


def test_linear():
    model = ogive.fit(FRAME, formula="rate ~ amount + member", lam=5)
    amount = FRAME["amount"].to_numpy()
    X = np.column_stack([amount / amount.std(), FRAME["member"].to_dummies()])
    np.testing.assert_allclose(model.predict(FRAME), Ridge(5).fit(X, FRAME["rate"]).predict(X))
    assert model.family == "linear"
    with pytest.raises(InputError, match="no probabilities"):
        model.predict_proba(FRAME)


def test_weights_count_as_repeated_rows():
    frame = FRAME.drop("age", "loan_id").with_columns(w=pl.int_range(300) % 3)
    repeated = frame[np.repeat(np.arange(300), frame["w"])].drop("w")
    weighted = ogive.fit(frame, "status", positive="bad", weights="w", lam=2)
    plain = ogive.fit(repeated, "status", positive="bad", lam=2)
    np.testing.assert_allclose(weighted.predict_proba(frame), plain.predict_proba(frame), atol=1e-6)
    assert weighted.evaluate(frame).metrics == pytest.approx(plain.evaluate(repeated).metrics)


def test_trials_and_offset():
    rng = np.random.default_rng(0)
    x, shift, n = rng.normal(size=40), rng.normal(size=40), rng.integers(1, 20, 40)
    data = {"x": x, "shift": shift, "n": n, "k": rng.binomial(n, 1 / (1 + np.exp(-x - shift)))}
    model = ogive.fit(data, "k", trials="n", offset="shift", lam=0)
    counts = np.column_stack([data["k"], n - data["k"]])
    expected = sm.GLM(counts, sm.add_constant(x), sm.families.Binomial(), offset=shift).fit()
    np.testing.assert_allclose(model.predict_proba(data)[:, 1], expected.fittedvalues, atol=1e-7)


def test_held_out_quality_is_not_training_quality():
    noise = np.random.default_rng(0).normal(size=(80, 61))
    noise[:, -1] = noise[:, -1] > 0
    model = ogive.fit(noise, 61, lam=0.1)
    assert model.evaluate(noise)["auc"] > 0.99
    assert model.summary.held_out["auc"] < 0.7


def test_tuning_is_repeatable_and_keeps_its_curve():
    model, again = (ogive.fit(FRAME, "status", linear=True) for _ in range(2))
    assert model.record == again.record
    assert ogive.fit(FRAME, "status").record == ogive.fit(FRAME, "status").record
    summary = model.summary
    assert summary.lam == summary.lambdas[np.argmin(summary.losses)]
    assert summary.converged
    assert summary.held_out["log_loss"] < summary.held_out.baseline["log_loss"]


def test_the_lasso_zeroes_coefficients():
    estimates = ogive.fit(FRAME, "status", l1_ratio=1, lam=20).coefficients
    assert estimates.filter(pl.col("estimate") != 0)["term"].to_list()[1:3] == ["amount", "rate"]


def test_svmlight_gives_the_dense_tables_predictions(tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 4)).clip(0).round(3) * (1 + BAD[:, None])
    cells = [" ".join(f"{at + 1}:{x}" for at, x in enumerate(row) if x) for row in X]
    path = saved(tmp_path, "".join(f"{y:d} {row}\n" for y, row in zip(BAD, cells, strict=True)))
    ogive.fit(path, lam=1).save(tmp_path / "model.json")
    expected = ogive.fit(np.column_stack([X, BAD]), 5, lam=1).predict_proba(X)
    found = ogive.load(tmp_path / "model.json").predict_proba(path)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_costs_set_the_threshold():
    model = ogive.fit(FRAME, "status", positive="bad", cost="fn=3,fp=1", lam=1)
    assert model.threshold == 0.25
    risk = model.predict_proba(FRAME)[:, 0]
    np.testing.assert_array_equal(model.predict(FRAME) == "bad", risk >= 0.25)
    assert model.with_threshold(cost={"fp": 4}).threshold == 0.8


def test_a_fit_that_stops_short_says_so():
    with pytest.warns(OgiveWarning, match="did not converge"):
        assert not ogive.fit(FRAME, "status", lam=1, solver="gd", max_iter=1).summary.converged


def test_a_tiny_table_claims_no_held_out_quality():
    assert ogive.fit({"x": [1.5, 2, 3, 4], "y": [0, 1, 0, 1]}, "y").summary.held_out is None


def test_the_courses_headerless_files(reference):
    model = ogive.fit(reference / "course" / "ex2data2.txt", 3, degree=6, lam=1, standardize=False)
    assert len(model.coefficients) == 28
    assert model.evaluate(reference / "course" / "ex2data2.txt")["accuracy"] == pytest.approx(
        0.831, abs=5e-4
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": None}, "Name the outcome"),
        ({"formula": "status ~ ."}, "not both"),
        ({"lam": -1}, "zero or more"),
        ({"l1_ratio": 2}, "between 0 and 1"),
        ({"solver": "newtn"}, "Did you mean 'newton'"),
        ({"degree": 0}, "degree"),
        ({"ignore": "amont"}, "Did you mean 'amount'"),
        ({"cost": "fn=0"}, "positive costs"),
        ({"cost": "fn=2", "threshold": 0.3}, "not both"),
        ({"threshold": 30}, "from 0 to 1"),
        ({"target": "rate", "threshold": 0.3}, "two classes"),
        ({"ignore": FRAME.columns[1:-1]}, "No column is left"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        ogive.fit(FRAME, **{"target": "status"} | options)
