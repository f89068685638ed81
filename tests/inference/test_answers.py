"""Margins, contrasts, type II tests, measures of prediction, and tables for papers."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import chi2
from sklearn.metrics import roc_auc_score

import ogive
from benchmarks.studies import intervals
from tests.inference.births import births, close

DATA = births().assign(visits=lambda d: d.clinic % 3 + d.low)
MODELS = {
    "low": {},
    "weight": {},
    "birth": {"family": "ordinal", "order": ["early", "term", "late"]},
    "visits": {"family": "poisson"},
}


def predictions(result, values, data):
    """Average what the ordinary model predicts, with other values in its table of coefficients."""
    record, cuts = result.model.record, len(result.cuts)
    coef = np.empty(len(record.means))
    coef[record.encoder.order] = values[cuts or 1 :]
    levels = {"cuts": list(values[:cuts])} if cuts else {"intercept": [values[0]]}
    model = ogive.Model(replace(record, coef=[list(coef)], **levels))
    said = (
        model.predict_proba(data)[:, 0 if cuts else 1 :]
        if result.classes
        else model.predict(data)[:, None]
    )
    return np.average(said, 0, data.copies)


def by_differences(result, function):
    values, root = result.table["estimate"].to_numpy(), np.linalg.cholesky(result.covariance)
    moves = [function(values + step) - function(values - step) for step in 1e-4 * root.T]
    return np.array([function(values), np.linalg.norm(moves, axis=0) / 2e-4]).T


@pytest.mark.parametrize("outcome", MODELS)
def test_margins_contrasts_and_effects_by_differences(outcome):
    formula = f"{outcome} ~ rcs(age, 3) * smoke + race"
    result = ogive.infer(DATA, formula, weights="copies", frequency=True, **MODELS[outcome])

    def at(values, **setting):
        return predictions(result, values, DATA.assign(**setting))

    def same(frame, function, change=lambda x: x):
        found = frame.select(change(frame["estimate"]), "std_error")
        close(found, by_differences(result, function), 1e-5)

    a, b = {"age": 30, "race": "white"}, {"smoke": 0}
    same(result.margins(a), lambda v: at(v, **a))
    scale = {"low": "risk ", "birth": "risk ", "visits": "rate "}.get(outcome, "")
    same(result.contrast(a, b, f"{scale}difference"), lambda v: at(v, **a) - at(v, **b))
    if scale:
        same(
            result.contrast(a, b, f"{scale}ratio"),
            lambda v: np.log(at(v, **a) / at(v, **b)),
            np.log,
        )
    if outcome == "low":
        same(result.contrast(a, b), lambda v: logit(at(v, **a)) - logit(at(v, **b)), np.log)
    slopes = result.effects(at={"smoke": 1}).filter(term="age")
    same(
        slopes,
        lambda v: (
            (at(v, smoke=1, age=DATA.age + 1e-3) - at(v, smoke=1, age=DATA.age - 1e-3)) / 2e-3
        ),
    )


def test_grids():
    result = ogive.infer(DATA, "birth ~ age + race", reference="race=white")
    found = result.margins({"age": None, "race": None})
    assert len(found) == 3 * 21 * 3 and found["race"][0] == "white"
    close([found["age"].min(), found["age"].max()], [DATA.age.min(), DATA.age.max()])
    close(result.margins()["estimate"], DATA.birth.value_counts(normalize=True).sort_index())
    for at, message in [
        ("aeg", "Did you mean 'age'"),
        ({"race": "red"}, "no value 'red'"),
        ({"age": "old"}, "not a"),
    ]:
        with pytest.raises(ogive.InputError, match=message):
            result.margins(at)
    with pytest.raises(ogive.InputError, match="scale must be"):
        result.contrast({"age": 1}, {"age": 2}, "rate ratio")
    with pytest.raises(ogive.InputError, match="one value for each"):
        result.contrast({"age": [1, 2]}, {"age": 2})


@pytest.mark.filterwarnings("ignore::ogive.AliasWarning")
@pytest.mark.parametrize("terms", ["race * birth", "interaction(race, birth)"])
def test_an_empty_cell_has_no_margin(terms):
    data = DATA[(DATA.race != "white") | (DATA.birth != "term")]
    found = ogive.infer(data, f"low ~ {terms}").margins(["race", "birth"])
    assert found["note"].to_list() == [None] * 8 + ["empty cell"]
    close(found["estimate"][:8], data.groupby(["race", "birth"]).low.mean())


def test_type_two_tests():
    known = sm.stats.anova_lm(smf.ols("weight ~ race * age + smoke", DATA).fit(), typ=2)
    found = ogive.infer(DATA, "weight ~ race * age + smoke").tests(type=2)
    close(found.select("df", "statistic"), known.loc[found["term"].to_list(), ["df", "F"]])
    found = ogive.infer(DATA, "low ~ race * age + smoke").tests(type=2)
    close(
        found["statistic"][:2],
        ogive.infer(DATA, "low ~ race + age + smoke").tests()["statistic"][:2],
    )


def test_auc_by_all_pairs():
    one, other = (ogive.infer(DATA, f"low ~ {terms}") for terms in ("age + race", "smoke + race"))

    def wins(result):
        risk = result.model.predict_proba(DATA)[:, 1].round(12)
        return (1 + np.sign(risk[DATA.low == 1, None] - risk[DATA.low == 0])) / 2

    def delong(pairs):
        return pairs.mean(), np.sqrt(
            sum(np.var(m := pairs.mean(axis=k), ddof=1) / len(m) for k in (0, 1))
        )

    close(one.auc().row(0)[:2], delong(wins(one)))
    close(one.auc(other).select("estimate", "std_error"), delong(wins(one) - wins(other)))
    with pytest.raises(ogive.InputError, match="same rows"):
        one.auc(ogive.infer(DATA, "low ~ age", subset="age > 20"))


def test_hosmer_lemeshow_by_deciles_and_with_counts():
    result = ogive.infer(DATA, "low ~ age + race", weights="copies", frequency=True)
    rows = DATA.loc[DATA.index.repeat(DATA.copies)]
    risk = result.model.predict_proba(rows)[:, 1]
    groups = (
        pd.DataFrame({"seen": rows.low, "said": risk, "n": 1})
        .groupby(pd.qcut(risk, 10), observed=True)
        .sum()
    )
    statistic = (
        (groups.seen - groups.said) ** 2 / (groups.said * (1 - groups.said / groups.n))
    ).sum()
    close(result.hosmer_lemeshow().row(0), [statistic, 8, chi2.sf(statistic, 8)])
    close(result.auc(), ogive.infer(rows, "low ~ age + race").auc())


def test_validation_foresees_the_quality_on_new_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_200, 12))
    y = rng.random(len(X)) < expit(X[:, 0])
    result = ogive.infer(X[:200], y[:200])
    found = result.validate(100)
    apparent, corrected = found["apparent"], found["corrected"]
    coef = result.table["estimate"].to_numpy()
    close(apparent[0], roc_auc_score(y[:200], X[:200] @ coef[1:]))
    assert (
        abs(corrected[0] - roc_auc_score(y[200:], X[200:] @ coef[1:]))
        < 0.03
        < apparent[0] - corrected[0]
    )
    assert 0.6 < corrected[2] < 0.85 and corrected[1] > apparent[1]
    assert found.equals(result.validate(100)) and not found.equals(result.validate(100, seed=1))
    # Copies of a row are no new evidence, if they are drawn together.
    copied = ogive.infer(
        np.tile(X[:200], (3, 1)), np.tile(y[:200], 3), cluster=np.arange(600) % 200
    )
    close(copied.validate(100)["corrected"], corrected, atol=0.01)


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
def test_each_kind_of_interval_is_near_its_truth():
    for name, found, truth in intervals(np.random.default_rng(0)):
        reach = (found["conf_high"] - found["conf_low"]).to_numpy()
        assert np.all(np.abs(found["estimate"].to_numpy() - truth) < reach), name


def test_a_table_for_a_paper():
    data = DATA.assign(income=1000 * DATA.income)
    models = [
        ogive.infer(data, f, reference="race=white") for f in ("low ~ race", "low ~ race + income")
    ]
    rows = ogive.table(models, ["Crude", "Adjusted"], labels={"race": "Race"}).frame.rows()
    ratios = models[1].table.select("odds_ratio", "odds_ratio_low", "odds_ratio_high").to_numpy()
    assert rows[0] == ("", "", "OR (95% CI)", "OR (95% CI)")
    assert rows[1] == ("Race", "white", "Reference", "Reference")
    assert rows[2][1::2] == ("black", "{:.2f} ({:.2f}, {:.2f})".format(*ratios[1]))
    assert rows[4] == (
        "income",
        "per 10,000",
        "",
        "{:.2f} ({:.2f}, {:.2f})".format(*ratios[3] ** 10_000),
    )
    assert rows[5:] == [("N", "", "400", "400"), ("Events", "", *[str(DATA.low.sum())] * 2)]
    mixed = ogive.table(
        {"a": ogive.infer(DATA, "birth ~ age"), "b": ogive.infer(DATA, "weight ~ age")},
        p_values=True,
    )
    assert mixed.frame.columns[2::2] == ["a: late vs early", "a: term vs early", "b"]
    with pytest.raises(ogive.InputError, match="2 different headings"):
        ogive.table(models, ["Same", "Same"])


def test_text_stays_text_in_a_paper_and_a_figure():
    levels = {"black": "=1+1", "other": "<b>|\\input{x}", "white": "$50_% & *up*"}
    result = ogive.infer(DATA.assign(race=DATA.race.map(levels)), "low ~ race + age")
    table = ogive.table([result], ["<i>#1"])
    assert "<b>" not in table.to_html() and "&lt;i&gt;#1" in table.to_html()
    assert r"\input" not in table.to_latex() and r"\$50\_\% \&" in table.to_latex()
    assert r"\<b\>\|\\input{x}" in table.to_markdown() and r"\*up\*" in table.to_markdown()
    assert "'=1+1" in [row[1] for row in csv.reader(io.StringIO(table.to_csv()))]
    for at in ("race", ["age", "race"]):
        ax = ogive.plot.margins(result, at, ax=(figure := Figure()).subplots())
        figure.savefig(io.BytesIO())
        texts = ax.get_legend().get_texts() if ax.get_legend() else ax.get_xticklabels()
        assert len(texts) == 3 and not any(text.get_parse_math() for text in texts)
    close(ax.lines[0].get_ydata(), result.margins(at)["estimate"][::3])


def test_firths_interval_takes_the_highest_of_several_maxima():
    rng = np.random.default_rng(14)
    rows, columns = rng.integers(15, 45), rng.integers(2, 6)
    x = rng.normal(size=(rows, columns))
    x[:, 0] = x[:, 0] > 0.3
    y = x @ rng.normal(size=columns) * rng.choice([2, 6, 50]) + rng.logistic(size=rows) > 0
    result, X = ogive.infer(x, y, firth=True), sm.add_constant(x)

    def cost(coef):
        bend = expit(X @ coef) * expit(-X @ coef)
        loss = np.logaddexp(0, X @ coef).sum() - y @ X @ coef
        return loss - max(np.linalg.slogdet(X.T * bend @ X)[1], -1e3) / 2

    coef, end = (
        result.table["estimate"].to_numpy(),
        result.table["conf_low" if result.table["estimate"][-1] < 0 else "conf_high"][-1],
    )
    starts = coef[:-1] * rng.uniform(0, 4, (12, 1)) + 6 * rng.normal(size=(12, columns))
    least = min(minimize(lambda own: cost(np.append(own, end)), start).fun for start in starts)
    close(2 * (least - cost(coef)), 3.841458820694124, 1e-5)
