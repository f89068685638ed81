"""Defaults and inputs that could put a wrong number in a paper."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline
from scipy.linalg import null_space

import ogive
from tests.inference.births import births

DATA = births()


def logit(formula, data=DATA, **options):
    return smf.logit(formula, data, **options).fit(disp=0)


@pytest.mark.parametrize("memory", [None, "100KB"])
def test_keys_that_differ_in_case_are_different_clusters(tmp_path, memory):
    keys = [f"ward{'abcdefghijklmnopqrstuvwxyz'[n // 2]}" for n in DATA.clinic]
    data = DATA.assign(
        key=[key.upper() if n % 2 else key for key, n in zip(keys, DATA.clinic, strict=True)]
    )
    data.to_csv(path := tmp_path / "a.csv", index=False)
    found, known = (
        ogive.infer(path, "low ~ age", cluster=c, memory=memory) for c in ("key", "clinic")
    )
    assert_allclose(found.covariance, known.covariance)


def test_the_effect_of_a_step_is_its_jump():
    old = DATA.age >= 27
    found = ogive.infer(DATA, "low ~ I(age >= 27)").effects()
    assert found["contrast"].to_list() == ["across 27"]
    assert_allclose(found["estimate"], DATA.low[old].mean() - DATA.low[~old].mean())
    both = ogive.infer(DATA, "weight ~ age + I(age > 27)")
    assert_allclose(both.effects()["estimate"], both.table["estimate"][1:])
    unclear = ogive.infer(DATA, "low ~ I(log(age) > 3.3)").effects()
    assert unclear.select("estimate", "note").row(0) == (None, "has a step")


def test_factor_applies_where_it_is_written():
    found = ogive.infer(DATA, "low ~ factor(copies) + smoke + smoke:copies", reference="copies=2")
    known = logit("low ~ C(copies, Treatment(2)) + smoke + smoke:copies")
    assert_allclose(found.table["estimate"], known.params)
    assert found.effects()["contrast"][0] == "1 vs 2"


@pytest.mark.parametrize("shares", [[0.4, 0.2, 0.1], [0.1, 0.5, 0.1]])
def test_a_spline_with_tied_knots_spans_what_its_b_splines_do(shares):
    rng = np.random.default_rng(0)
    x = rng.choice(9, 900, p=[*shares, *[0.05] * 6])
    y = np.sin(x) + rng.normal(size=900)
    inner = np.quantile(x, [0.25, 0.5, 0.75])
    knots = np.r_[[0] * 4, inner[inner > 0], [8] * 4]
    basis = BSpline(knots, np.eye(len(knots) - 4), 3)
    natural = basis(x) @ null_space(basis([0, 8], 2))
    found = ogive.infer({"x": x, "y": y}, "y ~ ns(x, 4)")
    assert_allclose(found.log_likelihood, sm.OLS(y, natural).fit().llf)


def test_fit_quotes_odds_ratios_against_a_reference():
    found = ogive.fit(DATA, formula="low ~ race + age", lam=1e-9).coefficients
    assert_allclose(
        found["odds_ratio"],
        np.exp(np.insert(logit("low ~ race + age").params.values, 1, 0)),
        rtol=1e-5,
    )
    crossed = ogive.fit(DATA, formula="low ~ race * smoke + age", lam=1).coefficients
    assert crossed.drop_nulls("odds_ratio")["term"].to_list() == ["(intercept)", "age"]


@pytest.mark.filterwarnings("ignore::ogive.errors.AliasWarning")
@pytest.mark.parametrize("reference", ["p", "q", "r"])
def test_nothing_is_estimated_through_an_empty_cell(reference):
    data = DATA.assign(ward=np.array(list("pqr"))[DATA.clinic % 3])
    data = data.query("race != 'white' or ward != 'r'")
    result = ogive.infer(data, "low ~ race * ward", reference={"ward": reference})
    effects = result.effects().filter(pl.col("note").is_null())
    assert effects["contrast"].to_list() == [
        "other vs black",
        *{"p": ["q vs p"], "q": ["p vs q"], "r": []}[reference],
    ]
    with pytest.warns(ogive.OgiveWarning, match="No prediction for 1 row"):
        found = result.predict({"race": ["white", "white"], "ward": ["r", "q"]})["estimate"]
    assert found[0] is None
    assert_allclose(found[1], data.query("race == 'white' and ward == 'q'").low.mean())


@pytest.mark.filterwarnings("ignore::ogive.errors.AliasWarning")
@pytest.mark.parametrize("options", [{}, {"robust": "HC0"}, {"firth": True}])
def test_tests_of_nested_factors_do_not_depend_on_their_order(options):
    data = DATA.assign(
        city=[f"c{n % 4}" for n in DATA.clinic], land=[f"l{n % 2}" for n in DATA.clinic]
    )
    one, other = (
        ogive.infer(data, f"low ~ {terms}", **options).tests().sort("term")
        for terms in ("land + city", "city + land")
    )
    assert one["df"].to_list() == other["df"].to_list() == [2, 0]
    assert_allclose(one["statistic"][0], other["statistic"][0], rtol=1e-6)
    if not options:
        known = 2 * (logit("low ~ city", data).llf - logit("low ~ land", data).llf)
        assert_allclose(one["statistic"][0], known)


def test_pandas_objects_in_another_order():
    X, y = DATA[["age"]], DATA.low.sort_values()
    with pytest.raises(ogive.InputError, match="index"):
        ogive.infer(X, y)
    with pytest.raises(ogive.InputError, match="index"):
        ogive.fit({"age": DATA.age, "low": y}, "low")
    with pytest.warns(ogive.OgiveWarning, match="another order"):
        ogive.LogisticRegression().fit(X, y)
    assert ogive.LogisticRegression().fit(X, y.reset_index(drop=True)).converged_


def test_the_baseline_keeps_the_offset():
    data = DATA.assign(known=(DATA.low - 0.5) + DATA.age / 30)
    model = ogive.fit(data, formula="low ~ smoke", offset="known", lam=1)
    known = -logit("low ~ 1", data, offset=data.known).llf / len(data)
    for quality in (model.summary.held_out, model.evaluate(data)):
        assert_allclose(quality.baseline["log_loss"], known)


@pytest.mark.parametrize("unit", ["datetime64[D]", "timedelta64[s]"])
def test_the_estimators_refuse_times_in_an_array(unit):
    with pytest.raises(ogive.InputError, match="datetime"):
        ogive.LogisticRegression().fit(np.arange(6).astype(unit)[:, None], [0, 1] * 3)
