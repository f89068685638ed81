"""Ordered outcomes and counts, against statsmodels and against their definitions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import ogive
from tests.inference.births import births, close

GRADES = ["poor", "fair", "good", "fine"]
DATA = births()
DATA["rank"] = np.digitize(DATA.weight, np.quantile(DATA.weight, [0.2, 0.5, 0.9]))
DATA["grade"] = np.array(GRADES)[DATA["rank"]]
DATA["visits"] = np.random.default_rng(1).poisson(DATA.copies * np.exp(DATA.smoke / 2))
X = DATA[["age", "smoke"]].to_numpy()


def log_chances(theta):
    edges, score, y = np.r_[-np.inf, theta[:3], np.inf], X @ theta[3:], DATA["rank"].to_numpy()
    return np.log(expit(edges[y + 1] - score) - expit(edges[y] - score))


def test_ordinal_by_its_definition():
    result = ogive.infer(DATA, "grade ~ age + smoke", order=GRADES)
    theta = result.table["estimate"].to_numpy()
    assert result.table["term"].to_list() == ["poor|fair", "fair|good", "good|fine", "age", "smoke"]
    close(result.log_likelihood, log_chances(theta).sum(), 1e-12)
    scores = approx_fprime(theta, log_chances, centered=True)
    close(scores.sum(axis=0), np.zeros(5), atol=1e-5)
    bread = np.linalg.inv(-approx_hess(theta, lambda t: log_chances(t).sum()))
    close(result.table["std_error"], np.sqrt(bread.diagonal()), 1e-4)
    robust = ogive.infer(DATA, "grade ~ age + smoke", order=GRADES, robust="HC0")
    close(robust.covariance, result.covariance @ scores.T @ scores @ result.covariance, 1e-5)
    said = result.predict(DATA)["estimate"].to_numpy().reshape(-1, 4)
    close(np.log(said[np.arange(len(DATA)), DATA["rank"]]), log_chances(theta))
    close(result.model.predict_proba(DATA), said)
    close(result.contrast({"smoke": 1}, {"smoke": 0})["estimate"], np.exp(theta[4]))


def test_the_order_reverses_the_signs_and_may_be_declared():
    known = ogive.infer(DATA, "rank ~ age + race", family="ordinal").table["estimate"].to_numpy()
    declared = DATA.assign(grade=pd.Categorical(DATA.grade, GRADES, ordered=True))
    listed = 'ordered(grade, levels = c("poor", "fair", "good", "fine")) ~ age + race'
    for result in (
        ogive.infer(declared, "grade ~ age + race", family="ordinal"),
        ogive.infer(DATA, listed),
    ):
        close(result.table["estimate"], known)
    backwards = ogive.infer(DATA, "rank ~ age + race", order="3,2,1,0").table["estimate"]
    close(backwards, -known[[2, 1, 0, 3, 4, 5]])
    with pytest.raises(ogive.InputError, match="marked as ordered"):
        ogive.infer(declared, "grade ~ age")
    assert ogive.infer(DATA, "low ~ age", order=[1, 0]).model.positive == 0


def test_many_cuts_and_a_sparse_matrix():
    from scipy.sparse import csr_array

    fine = np.digitize(DATA.weight, np.quantile(DATA.weight, np.arange(1, 20) / 20))
    wide = np.eye(140)[np.arange(400) % 140, 1:]
    dense, sparse = (
        ogive.infer(kind(wide), fine, family="ordinal") for kind in (np.array, csr_array)
    )
    close(sparse.table["std_error"], dense.table["std_error"])
    flat = ogive.infer({"y": fine}, "y ~ 1", family="ordinal").table
    shares = np.arange(1, 20) / 20
    close(expit(flat["estimate"].to_numpy()), shares)
    close(flat["std_error"], (400 * shares * (1 - shares)) ** -0.5)


def test_proportional_odds_of_one_category_against_the_saturated_model():
    result = ogive.infer(DATA, "grade ~ race", order=GRADES)
    saturated = ogive.infer(DATA, "grade ~ race")
    close(
        result.proportional_odds().row(0)[1:3],
        [4, 2 * (saturated.log_likelihood - result.log_likelihood)],
    )
    hollow = DATA[(DATA.race != "other") | (DATA.grade != "fair")]
    assert (
        ogive.infer(hollow, "grade ~ race", order=GRADES).proportional_odds()["note"][0]
        == "the cuts cross"
    )


def test_ordinal_profiles_and_tests_agree_with_refits():
    result = ogive.infer(DATA, "grade ~ age + smoke", order=GRADES, intervals="profile")
    for end in result.table.select("conf_low", "conf_high").row(4):
        held = ogive.infer(DATA, "grade ~ age", order=GRADES, offset=end * DATA.smoke)
        close(2 * (result.log_likelihood - held.log_likelihood), 3.841458820694124, 1e-6)
    assert (result.table["conf_low"] < result.table["estimate"]).all()
    close(result.tests()["p_value"], result.table["lr_p_value"][3:], 1e-6)


@pytest.mark.parametrize(
    ("outcome", "options", "rows"),
    [
        ("grade", {"order": GRADES}, "grade == 'fine'"),
        ("visits", {"family": "poisson"}, "visits == 0"),
    ],
)
def test_separation_and_aliasing(outcome, options, rows):
    data = DATA.assign(rare=DATA.eval(rows) & (DATA.clinic < 15), twice=2 * DATA.age)
    with pytest.warns(ogive.OgiveWarning, match="separation|combinations|overdispersed"):
        result = ogive.infer(data, f"{outcome} ~ age + twice + rare", **options)
        rest = ogive.infer(data[~data.rare], f"{outcome} ~ age", **options)
    assert (result.aliased, result.separated) == (["twice"], ["rare[true]"])
    close(
        result.table[:-2].select("estimate", "std_error"),
        rest.table.select("estimate", "std_error"),
    )
    assert result.margins("rare")["note"][:2].to_list() == [None, "separated"]


def test_ordered_classes_that_one_column_sorts():
    with pytest.warns(ogive.OgiveWarning, match="Complete separation.*'weight' alone"):
        result = ogive.infer(DATA, "grade ~ weight + age", order=GRADES)
    assert (result.model.predict(DATA) == DATA.grade).all()


def test_poisson_as_statsmodels():
    formula, logs = "visits ~ race + age + smoke", np.log(DATA.copies).rename("logs")
    peer = smf.glm(formula, DATA, offset=logs, family=sm.families.Poisson())
    known, result = peer.fit(tol=1e-14), ogive.infer(DATA, formula, family="poisson", offset=logs)
    close(result.table["rate_ratio"], np.exp(known.params))
    close(result.covariance, known.cov_params(), 1e-7)
    close(
        [result.log_likelihood, result.deviance, result.null_deviance],
        [known.llf, known.deviance, known.null_deviance],
    )
    close(result.dispersion, known.pearson_chi2 / known.df_resid)
    quasi = ogive.infer(DATA, formula, family="quasipoisson", offset=logs)
    close(quasi.table["p_value"], peer.fit(tol=1e-14, scale="X2", use_t=True).pvalues, 1e-6)
    said = result.predict(DATA.assign(logs=logs))
    close(
        said.select("conf_low", "conf_high"),
        known.get_prediction(DATA, offset=logs).conf_int(),
        1e-7,
    )


def test_overdispersion_is_a_warning_until_the_errors_allow_for_it():
    data = DATA.assign(visits=3 * DATA.visits)
    with pytest.warns(ogive.OgiveWarning, match="overdispersed"):
        ogive.infer(data, "visits ~ smoke", family="poisson")
    assert not ogive.infer(data, "visits ~ smoke", family="poisson", robust=True).warnings


def test_risk_ratios_of_a_worded_outcome(tmp_path):
    data = DATA.assign(size=np.where(DATA.low, "small", "usual"))
    result = ogive.infer(data, "size ~ smoke", family="poisson", positive="small")
    risks, rows = DATA.groupby("smoke").low.mean(), DATA.groupby("smoke").size()
    error = np.sqrt(((1 - risks) / risks / rows).sum())  # Katz's.
    close(result.table.select("risk_ratio", "std_error").row(1), [risks[1] / risks[0], error])
    result.model.save(tmp_path / "model.json")
    close(
        ogive.load(tmp_path / "model.json").evaluate(data)["deviance"], result.deviance / len(data)
    )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("grade ~ age + race", {"order": GRADES, "cluster": ["clinic", "copies"]}),
        ("visits ~ age + race", {"family": "poisson", "cluster": "clinic", "weights": "income"}),
        ("cbind(visits, smoke) ~ cut(age, 3)", {}),
    ],
)
@pytest.mark.filterwarnings("ignore:The two-way")
def test_a_stream_gives_what_memory_does(formula, options, tmp_path):
    pl.from_pandas(pd.concat([DATA] * 8)).write_csv(file := tmp_path / "long.csv")
    whole, parted = (ogive.infer(file, formula, memory=m, **options) for m in (None, "1MB"))
    assert not parted.analysis.study.problem.in_memory
    close(
        parted.table.select("estimate", "conf_low"),
        whole.table.select("estimate", "conf_low"),
        1e-7,
    )
    close(parted.margins({"age": 30})["std_error"], whole.margins({"age": 30})["std_error"], 1e-7)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("grade ~ age", {"family": "ordinal"}, "from low to high"),
        ("grade ~ age", {"order": GRADES[:3]}, "name each class"),
        ("grade ~ age", {"order": GRADES, "family": "poisson"}, "order is for the ordinal"),
        ("grade ~ age", {"order": GRADES, "firth": True}, "not for the ordinal"),
        ("grade ~ age", {"order": GRADES, "positive": "fine"}, "no positive class"),
        ("grade ~ age - 1", {"order": GRADES}, "cuts are its intercepts"),
        ("grade ~ age", {"family": "binomial"}, "three or more classes"),
        ("I(visits - 1) ~ age", {"family": "poisson"}, "negative"),
        ("visits ~ age", {"family": "poisson", "trials": "copies"}, "trials goes with"),
        ("visits ~ age", {"family": "quasipoisson", "robust": True}, "quasi family"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.infer(DATA, formula, **options)
