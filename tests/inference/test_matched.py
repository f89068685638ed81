"""Conditional logistic regression, against sums over all subsets and the usual recursion."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax

import ogive
from tests.inference.births import close


def sets(sizes, seed=0, strength=1.0):
    rng = np.random.default_rng(seed)
    label = np.repeat(np.arange(len(sizes)), sizes)
    x, shift = rng.normal(size=(len(label), 2)), rng.normal(size=len(label)) / 3
    y = (
        strength * x @ [1, -0.5] + rng.normal(size=len(sizes))[label] + rng.logistic(size=len(x))
        > 0
    )
    data = pd.DataFrame(
        {"a": x[:, 0], "b": x[:, 1] + 2000, "shift": shift, "y": y * 1, "set": label}
    )
    return data.sample(frac=1, random_state=0, ignore_index=True)


def by_subsets(data, coef):
    """Return the log-likelihood, each set's gradient, and the information."""
    likelihood, gradients, information = 0.0, [], 0.0
    for _, rows in data.groupby("set"):
        x, cases = rows[["a", "b", "shift"]].to_numpy() - [0, 2000, 0], rows.y.to_numpy() > 0
        totals = np.array(
            [x[list(s)].sum(axis=0) for s in combinations(range(len(x)), cases.sum())]
        )
        scores = totals @ [*coef, 1]
        likelihood += x[cases].sum(axis=0) @ [*coef, 1] - logsumexp(scores)
        apart = totals[:, :2] - softmax(scores) @ totals[:, :2]
        gradients.append(x[cases, :2].sum(axis=0) - softmax(scores) @ totals[:, :2])
        information += apart.T * softmax(scores) @ apart
    return likelihood, np.array(gradients), information


def test_small_sets_with_any_number_of_cases():
    data = sets(np.tile([1, 2, 3, 5, 8, 11], 6))
    result = ogive.infer(data, "y ~ a + b + offset(shift) + strata(set)")
    likelihood, gradients, information = by_subsets(data, result.table["estimate"])
    close(result.log_likelihood, likelihood, 1e-12)
    close(gradients.sum(axis=0), [0, 0], atol=1e-9)
    close(result.covariance, bread := np.linalg.inv(information), 1e-9)
    close(result.null_log_likelihood, by_subsets(data, [0, 0])[0], 1e-12)
    assert result.informative_sets == (data.groupby("set").y.nunique() == 2).sum() < result.sets
    options = {"matched": "set", "offset": "shift"}
    robust = ogive.infer(data, "y ~ a + b", robust="HC0", **options)
    close(robust.covariance, bread @ gradients.T @ gradients @ bread)
    clustered = ogive.infer(data, "y ~ a + b", cluster=data.set // 6, **options)
    totals = gradients.reshape(6, 6, 2).sum(axis=1)
    close(clustered.covariance, bread @ totals.T @ totals @ bread * 6 / 5)
    profile = ogive.infer(data, "y ~ a", intervals="profile", **options)
    for end in profile.table.select("conf_low", "conf_high").row(0):
        close(2 * (profile.log_likelihood - by_subsets(data, [end, 0])[0]), 3.841458820694124, 1e-6)


def by_recursion(data, coef):
    likelihood = 0.0
    for _, rows in data.groupby("set"):
        scores, cases = (rows[["a", "b"]].to_numpy() - [0, 2000]) @ coef, rows.y.to_numpy() > 0
        logs = np.append(0, np.full(cases.sum(), -np.inf))
        for score in scores:
            logs[1:] = np.logaddexp(logs[1:], logs[:-1] + score)
        likelihood += scores[cases].sum() - logs[-1]
    return likelihood


@pytest.mark.parametrize("strength", [1, 40])
def test_large_sets_where_products_overflow(strength):
    data = sets([1500, 120, 60, 4], strength=strength)
    result = ogive.infer(data, "y ~ a + b", matched="set")
    coef, root = result.table["estimate"].to_numpy(), np.linalg.cholesky(result.covariance)
    close(result.log_likelihood, here := by_recursion(data, coef), 1e-11)
    for step in 0.01 * root.T:
        ahead, behind = by_recursion(data, coef + step), by_recursion(data, coef - step)
        assert abs(ahead - behind) < 1e-6
        close(2 * here - ahead - behind, 1e-4, 1e-3)


def test_pairs_give_the_ratio_of_the_discordant():
    exposed = [1, 0] * 30 + [0, 1] * 12 + [1, 1] * 9
    data = {"case": [1, 0] * 51, "exposed": exposed, "pair": [f"p{k // 2}" for k in range(102)]}
    result = ogive.infer(data, "case ~ exposed", matched="pair")
    close(result.table.select("odds_ratio", "std_error").row(0), [2.5, (1 / 30 + 1 / 12) ** 0.5])
    close(result.contrast({"exposed": 0}, {"exposed": 1})["estimate"], 0.4)
    close(result.score_statistic, (30 - 12) ** 2 / 42)  # McNemar's.


def test_what_the_sets_share_has_no_estimate_but_its_interactions_have():
    data = sets([4] * 60).assign(age=lambda d: 40.1 + d.set % 7)
    with pytest.warns(ogive.AliasWarning, match="throughout each matched set.*'age'"):
        result = ogive.infer(data, "y ~ a * age", matched="set")
    close(
        result.table["estimate"][[0, 2]],
        ogive.infer(data, "y ~ a + a:age", matched="set").table["estimate"],
    )
    assert result.contrast({"age": 41}, {"age": 42})["note"][0] == "aliased"
    ratio = result.contrast({"a": 1, "age": 45}, {"a": 0, "age": 45})["estimate"]
    close(ratio, np.exp(result.table["estimate"][0] + 45 * result.table["estimate"][2]))


@pytest.mark.parametrize("size", [3, 30])
def test_separation_leaves_the_others_at_their_limit(size):
    data = sets([size] * 20)
    data["rare"] = ((data.y == 1) & (data.index % 7 == 0)) * 1
    with pytest.warns(ogive.OgiveWarning, match="Quasi-complete.*'rare'"):
        result = ogive.infer(data, "y ~ a + rare", matched="set", intervals="profile")
    rest = ogive.infer(data[data.rare == 0], "y ~ a", matched="set")
    close(result.table.select("estimate", "std_error").row(0), rest.table.row(0)[1:3])
    assert result.table["estimate"][1] == np.inf and np.isfinite(result.table["conf_low"][1])
    assert result.contrast({"rare": 1}, {"rare": 0})["note"][0] == "separated"
    with pytest.warns(ogive.OgiveWarning, match="Complete separation.*'score' alone"):
        ogive.infer(data.assign(score=data.y + data.set), "y ~ a + score", matched="set")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a", {"matched": "set", "weights": "b"}, "matched cannot go with weights"),
        ("y ~ a", {"matched": "set", "firth": True}, "not for a matched study"),
        ("y ~ a", {"matched": "set", "robust": "HC3"}, "leverage"),
        ("y ~ a", {"matched": "set", "cluster": "a"}, "must lie within one 'a'"),
        ("y ~ a", {"matched": "set", "memory": "1GB"}, "matched needs the table in memory"),
        ("y ~ a", {"matched": "b"}, "No set of 'b' has both"),
        ("y ~ a", {"strata": "set"}, "matched="),
        ("a ~ b + strata(set)", {}, "a case or a control"),
        ("y ~ a + strata(set)", {"matched": "b"}, "Give matched once"),
        ("y ~ a:strata(set)", {}, "strata cannot be part of an interaction"),
        ("y ~ I(2 * set) + strata(set)", {}, "No term varies"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.infer(sets([4] * 10), formula, **options)


def test_no_risks_without_intercepts():
    result = ogive.infer(data := sets([4] * 20), "y ~ a", matched="set")
    risk = lambda: result.contrast({"a": 1}, {"a": 0}, "risk ratio")  # noqa: E731
    for ask in (result.margins, result.effects, result.auc, lambda: result.predict(data), risk):
        with pytest.raises(ogive.InputError, match="only odds ratios within its sets"):
            ask()
