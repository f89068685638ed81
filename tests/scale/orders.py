"""A table that is awkward to learn in chunks, and the comparison of two models of it."""

import numpy as np
import polars as pl
import pytest

ROWS = 9_000


def make_orders():
    """Sorted by class. One level, one gap and one flag first appear in the last few rows."""
    rng = np.random.default_rng(1)
    amount, age = rng.lognormal(4, 1, ROWS).round(2), rng.integers(18, 90, ROWS)
    region = rng.choice(["north", "south", "east, far", "two\nlines"], ROWS)
    score = np.log(amount) - 4 + (age - 50) / 30 + (region == "south") + rng.logistic(size=ROWS)
    frame = pl.DataFrame(
        {
            "amount": pl.Series(amount).set(pl.Series(rng.random(ROWS) < 0.05), None),
            "age": age,
            "region": region,
            "code": rng.choice(["007", "012", "130"], ROWS),
            "day": np.datetime64("2020-01-01") + rng.integers(0, 900, ROWS),
            "weight": rng.integers(0, 40, ROWS),
            "status": np.where(score > np.quantile(score, 0.5005), "bad", "good"),
            "grade": np.array(list("abc"))[np.digitize(score, [-1, 1])],
            "spend": (10 * score).round(3),
        }
    ).sort("status", "grade")
    at = pl.int_range(ROWS)
    return frame.with_columns(
        region=pl.when(at >= ROWS - 3).then(pl.lit("west")).otherwise("region"),
        age=pl.when(at != ROWS - 5).then("age"),
        status=pl.when(at != 4_000).then("status"),
        flag=(at == ROWS - 7).cast(pl.Int8),
        remark=pl.when(at.is_in([ROWS - 9, ROWS - 8])).then(pl.lit("late")),
        line=at + 1,
    )


REQUESTS = {
    "binary": {"target": "status", "ignore": "grade,spend", "weights": "weight", "lam": 1.0},
    "multiclass": {"target": "grade", "ignore": "status,spend", "lam": 3.0},
    "linear": {"target": "spend", "ignore": "status,grade", "lam": 2.0},
    "lasso": {"target": "status", "ignore": "grade,spend", "lam": 20.0, "l1_ratio": 1.0},
    "formula": {
        "formula": "status ~ spline(age, 3) + region * C(code) + scale(amount)",
        "lam": 1.0,
    },
    "degree": {"target": "status", "ignore": "grade,spend,flag,day", "degree": 5, "lam": 1.0},
}


def cost(model, table, request):
    """J, from the public predictions and coefficients alone."""
    outcome = request.get("target", "status")
    table = table.drop_nulls(outcome)
    weight = table["weight"].to_numpy() if "weights" in request else np.ones(len(table))
    table, weight = table.filter(weight > 0), weight[weight > 0]
    truth = table[outcome].to_numpy()
    if model.family == "linear":
        losses = (model.predict(table) - truth) ** 2 / 2
    else:
        own = np.searchsorted(model.classes, truth)
        losses = -np.log(model.predict_proba(table)[np.arange(len(table)), own])
    terms = model.coefficients.filter(pl.col("term") != "(intercept)")
    indicator = pl.col("term").str.contains(r"^(region|code|C\(|remark|missing)")
    sizes = terms.select(pl.when(indicator).then("estimate").otherwise("per_sd")).to_numpy()
    ratio = model.summary.l1_ratio
    penalty = ratio * np.abs(sizes).sum() + (1 - ratio) / 2 * (sizes**2).sum()
    return weight @ losses + model.summary.lam * penalty


def assert_same_model(found, expected, table, request):
    assert found.summary.converged
    assert found.record.outcome == expected.record.outcome
    assert found.record.encoder.terms == expected.record.encoder.terms
    for fact in ("rows", "rows_read", "class_rows", "columns", "notes"):
        assert getattr(found.summary, fact) == getattr(expected.summary, fact)
    assert found.record.deviations == pytest.approx(expected.record.deviations, rel=1e-9)
    assert cost(found, table, request) == pytest.approx(cost(expected, table, request), rel=1e-8)
