"""Contributions, held to the score that they must add up to and to Shapley's definition."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest

import ogive
from ogive.errors import InputError, OgiveWarning
from tests.tables.loans import PENGUINS, loans


@pytest.mark.parametrize(
    "options",
    [
        {"target": "status"},
        {"target": "status", "degree": 3, "l1_ratio": 0.5},
        {"formula": "status ~ spline(rate, 3) * member + city * member + I(amount / age)"},
        {"formula": "status ~ amount:rate + offset(rate / 10)"},
        {"formula": "amount ~ rate * age * city + opened"},
    ],
)
def test_contributions_add_up_to_the_score(options):
    model, new = ogive.fit(loans(), lam=1, **options), loans(40, seed=1)
    table = model.explain(new)
    assert table.columns == ["(average)", *model.columns, "(score)"]
    np.testing.assert_allclose(table["(score)"], model.decision_function(new), rtol=1e-9)
    np.testing.assert_allclose(table.drop("(score)").sum_horizontal(), table["(score)"])


def test_a_plain_column_gives_its_slope_times_its_distance_from_the_mean():
    data = loans()
    model = ogive.fit(data, "status", lam=1)
    table = model.explain(data)
    slope = model.coefficients.filter(term="rate")["estimate"][0]
    np.testing.assert_allclose(table["rate"], slope * (data["rate"] - data["rate"].mean()))
    np.testing.assert_allclose(table.select(model.columns).mean(), 0, atol=1e-10)
    assert table["(average)"][0] == pytest.approx(model.decision_function(data).mean())


def test_a_product_is_shared_by_shapley_values():
    rng = np.random.default_rng(0)
    names = ["year", "dose", "size"]
    data = pl.DataFrame(rng.normal([2010, 5, -3], [4, 2, 1], (200, 3)), names)
    data = data.with_columns(y=(pl.col("year") - 2010) * pl.col("dose") * pl.col("size"))
    model = ogive.fit(data, formula="y ~ year * dose * size", lam=1e-6)
    row, expected = data.row(0, named=True), dict.fromkeys(names, 0.0)
    for order in permutations(names):
        known = data.mean().row(0, named=True)
        for name in order:
            before, known = model.predict(known)[0], known | {name: row[name]}
            expected[name] += (model.predict(known)[0] - before) / 6
    assert model.explain(row).select(names).row(0, named=True) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("options", [{"multi_class": "ovr"}, {"l1_ratio": 0.5}])
def test_several_classes_explain_the_predicted_one_or_the_one_named(options):
    model = ogive.fit(PENGUINS, "species", lam=1, **options)
    scores = model.decision_function(PENGUINS)
    if "l1_ratio" in options:
        scores -= scores.mean(axis=1, keepdims=True)
    table = model.explain(PENGUINS)
    assert table["(class)"].to_list() == model.predict(PENGUINS).tolist()
    np.testing.assert_allclose(table["(score)"], scores.max(axis=1))
    np.testing.assert_allclose(model.explain(PENGUINS, of="Gentoo")["(score)"], scores[:, 2])


def test_an_unseen_level_adds_nothing_and_an_unscored_row_has_no_reasons():
    model = ogive.fit(loans(), formula="status ~ city + offset(rate)", lam=1)
    rows = {"city": ["Oslo", "Paris"], "rate": [2.0, None]}
    with pytest.warns(OgiveWarning):
        table, reasons = model.explain(rows), model.predict_table(rows, reasons=2)
    assert table.select("city", "rate").rows() == [(0.0, 2.0), (None, None)]
    assert reasons.select("reason_1", "reason_2").rows() == [("rate", None), (None, None)]


def test_reasons_are_the_largest_contributions():
    model, new = ogive.fit(loans(), "status", lam=1), loans(30, seed=2)
    table = model.predict_table(new, reasons=99)
    assert table.columns[-1] == f"contribution_{len(model.columns)}"
    for parts, row in zip(
        model.explain(new).select(model.columns).to_dicts(), table.to_dicts(), strict=True
    ):
        ranked = sorted(parts.items(), key=lambda pair: -abs(pair[1]))
        assert [(row[f"reason_{n}"], row[f"contribution_{n}"]) for n in (1, 2, 3)] == ranked[:3]


def test_sparse_features_are_explained_by_index(tmp_path):
    (file := tmp_path / "a.svm").write_text("1 1:1 3:2\n0 2:1\n1 1:2\n0 2:2 3:1\n")
    model = ogive.fit(file, lam=1)
    np.testing.assert_allclose(model.explain(file)["(score)"], model.decision_function(file))


def test_mistakes_are_named():
    model = ogive.fit(loans(), "status", lam=1)
    with pytest.raises(InputError, match="three or more classes"):
        model.explain(loans(), of="bad")
    with pytest.raises(InputError, match="reasons must be"):
        model.predict_table(loans(), reasons=-1)
