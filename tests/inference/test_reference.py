"""R's answers and NIST's, to eight digits."""

import json
import re

import numpy as np
import polars as pl
import pytest

import ogive
from tests.inference.births import close

BINARY = ["swisslabor", "wells", "cowles", "birthwt", "ohio", "menarche", "esoph", "infert"]
OPTIONS = {"menarche": {"trials": "Total"}, "esoph": {"weights": "count", "frequency": False}}
NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{number}" for number in range(1, 6)]


@pytest.fixture
def case(reference):
    def load(name):
        known = json.loads((reference / "r" / f"{name}.json").read_text())
        formula = re.sub(r"cbind\((\w+).*?\)", r"\1", known["formula"])

        def run(formula=formula, **options):
            options = OPTIONS.get(name, {}) | options
            return ogive.infer(reference / "r" / known["data"], formula, **options)

        return known, run

    return load


def ends(table):
    return table.select("conf_low", "conf_high").to_numpy()


@pytest.mark.parametrize("name", BINARY)
def test_as_glm(case, name, reference):
    known, run = case(name)
    result = run(robust=False)
    table = result.table
    spelt = [re.sub(r"[][]", "", term).lower() for term in table["term"]]
    assert spelt == [term.lower() for term in known["terms"]]
    for ours, theirs in {"estimate": "coef", "std_error": "se", "statistic": "z"}.items():
        close(table[ours], known[theirs])
    close(table["p_value"], known["p"])
    close(result.covariance, known["cov"])
    close(ends(table), known["wald_ci95"])
    close(result.log_likelihood, known["loglik"])
    for figure in ("deviance", "null_deviance", "df_residual", "aic", "bic"):
        close(getattr(result, figure), known[figure])
    close(ends(run(intervals="profile", robust=False).table), known["profile_ci95"], rtol=1e-6)
    for kind in ("hc0", "hc1", "hc3"):
        close(run(robust=kind).table["std_error"], known[f"se_{kind}"])
    tests, dropped = result.tests(), known["drop1"]
    assert (tests["term"].to_list(), tests["df"].to_list()) == (dropped["term"], dropped["df"])
    close(tests["statistic"], dropped["lr"])
    close(tests["p_value"], dropped["p"])
    close(result.predict(reference / "r" / known["data"])["estimate"][:10], known["fitted_head"])


def test_frequency_weights_are_repeated_rows(case):
    known, run = case("esoph")
    result, expanded = run(frequency=True), known["expanded"]
    close(result.table["std_error"], expanded["se"])
    close([result.observations, result.df_residual], [expanded["n_rows"], expanded["df_residual"]])
    close([result.log_likelihood, result.bic], [expanded["loglik"], expanded["bic"]])
    for kind in ("hc0", "hc1", "hc3"):
        close(run(frequency=True, robust=kind).table["std_error"], expanded[f"se_{kind}"])


def test_clusters(case):
    known, run = case("ohio")
    result, groups = run(cluster="id"), known["n_clusters"]
    assert result.clusters == groups
    close(result.table["std_error"], known["se_cluster"])
    close(result.table["std_error"] * np.sqrt(1 - 1 / groups), known["se_cluster_raw"])
    close(run(cluster="id", robust="HC1").table["std_error"], known["se_cluster_hc1"])


def test_aliased(case):
    known, run = case("infert")
    with pytest.warns(ogive.AliasWarning, match="'total'"):
        result = run(known["full_formula"])
    assert (result.aliased, result.parameters) == (known["aliased"], known["rank"])
    close(result.table["p_value"].drop_nulls(), known["p"])


def test_marginal_effects(case):
    known, run = case("wells")
    for discrete, kind in {False: "derivative", True: "dummy_as_0_to_1"}.items():
        effects = run().effects(discrete)
        close(effects["estimate"], known["ame"][kind]["effect"])
        close(effects["std_error"], known["ame"][kind]["se"])


def test_separation_and_firth(case):
    known, run = case("endometrial")
    with pytest.warns(ogive.OgiveWarning, match="'NV'.*firth"):
        result = run()
    assert result.separated == known["infinite_terms"]
    assert result.table["estimate"][1] == np.inf
    close(result.table.filter(pl.col("note").is_null())["estimate"], known["ml_limit"]["coef"])
    close(result.deviance, known["ml_limit"]["deviance"])
    firth = run(firth=True)
    for ours, theirs in {"estimate": "coef", "std_error": "se", "p_value": "p"}.items():
        close(firth.table[ours], known[theirs])
    close(firth.log_likelihood, known["loglik"])
    close(firth.penalised_log_likelihood, known["penalised_loglik"])
    assert firth.table["conf_low"][1] > 0 > run(firth=True, intervals="wald").table["conf_low"][1]


def test_multinomial(case, reference):
    known, run = case("womenlf")
    result = run()
    assert result.table["class"].unique(maintain_order=True).to_list() == known["classes"][1:]
    for ours, theirs in {"estimate": "coef", "std_error": "se", "p_value": "p"}.items():
        close(result.table[ours], known[theirs])
    close([result.log_likelihood, result.aic], [known["loglik"], known["aic"]])
    close([result.null_log_likelihood, result.bic], [known["null_loglik"], known["bic"]])
    close(result.predict(reference / "r" / known["data"])["estimate"][:30], known["fitted_head"])
    effects = result.effects(discrete=False)
    close(effects["estimate"], known["ame"]["derivative"]["effect"])
    close(effects["std_error"], known["ame"]["derivative"]["se"])


@pytest.mark.parametrize("name", NIST)
def test_nist(reference, name):
    known = json.loads((reference / "nist" / "certified.json").read_text())[name]
    terms = " + ".join(f"I(x^{k})" for k in range(1, (known["degree"] or 0) + 1)) or "."
    formula = f"y ~ {terms}" + " - 1" * (not known["intercept"])
    if name == "Longley":
        formula = "y ~ x1 + x2 + x3 + x4 + x5 + x6"
    result = ogive.infer(reference / "nist" / known["file"], formula, family="linear")
    # Rounding Filip's powers to double precision already leaves only seven digits.
    rtol, exact = 1e-7 if name == "Filip" else 1e-9, known["residual_sd"] == 0
    close(result.table["estimate"], known["coef"], rtol)
    close(result.table["std_error"], known["se"], rtol, atol=1e-9 * exact)
    close(result.sigma, known["residual_sd"], rtol, atol=1e-9 * exact)
    close(result.r_squared, known["r_squared"], rtol)
    if not exact:
        close(result.statistic, known["f_statistic"], rtol)
