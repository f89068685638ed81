"""Drift is found where it is planted, and nowhere else."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from msgspec.structs import replace

import ogive
from tests.workflows.test_scorecard import DATA, LATER, applicants, card

NEW = LATER.drop(columns="status")[:3000]


@cache
def model(kind):
    if kind == "inferred":
        return ogive.infer(DATA, "status ~ age + income + job", positive="bad").model
    target = {"additive": "status", "classes": "job", "number": "noise"}.get(kind)
    return ogive.fit(DATA, target, missing=999) if target else card()


def drifted(found):
    return set(found.filter("drifted")["column"])


@pytest.mark.parametrize("kind", ["scorecard", "additive", "classes", "number"])
@pytest.mark.parametrize("rows", [1, 30, 300, 20_000])
def test_a_fresh_sample_has_not_drifted(kind, rows):
    for seed in range(2, 12 if rows < 1000 else 3):
        fresh = applicants(rows, seed)
        fresh = fresh.dropna(subset="job") if kind == "classes" and rows > 1 else fresh
        found = model(kind).drift(fresh)
        assert not drifted(found) and len(found) == 1 + len(model(kind).columns)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"income": NEW.income * 0.75}, "lower; under"),
        ({"income": NEW.income * 100}, "higher"),
        ({"income": NEW.income.mask(NEW.index % 4 == 0)}, "missing: from 3% to 28%"),
        ({"job": NEW.job.mask(NEW.index % 10 == 0, "gig")}, "new: 'gig'"),
        ({"job": NEW.job.replace("a", "c")}, "c: from 20% to 48%"),
    ],
)
def test_planted_drift_is_named(change, words):
    found = card().drift(NEW.assign(**change))
    assert drifted(found) - {"(score)"} == set(change) == {found["column"][1]}
    assert words in found["change"][1]


def test_the_index_is_the_textbooks():
    moved = NEW.assign(income=NEW.income * 0.8)
    edges = [-np.inf, *card().record.profile[1].edges, np.inf]
    old, new = (
        pd.cut(each.income, edges, right=False).value_counts(True, False, dropna=False)
        for each in (DATA, moved)
    )
    expected = ((new - old) * np.log(new / old)).sum()
    assert card().drift(moved).filter(column="income")["psi"][0] == pytest.approx(
        expected, rel=0.01
    )


def test_outcomes_that_have_moved_show_on_the_score():
    worse = LATER.assign(status=LATER.status.mask(LATER.index % 8 == 0, "bad"))
    found = card().drift(worse)
    assert drifted(found) == {"(score)"} and "is observed" in found["change"][0]
    assert found["observed"][0] == pytest.approx((worse.status == "bad").mean())
    assert found["predicted"][0] == pytest.approx(card().predict_proba(worse)[:, 0].mean())
    assert "observed" not in card().drift(NEW).columns
    assert "observed" not in card().drift(NEW.assign(status=None)).columns


def test_later_dates_are_no_alarm_and_texts_go_by_their_length():
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(DATA.index % 900, "D")
    notes = np.array(["paid on time", "late again this month", "no word from them"])[DATA.index % 3]
    fitted = ogive.fit(DATA.assign(day=days, note=notes), "status", text="note", missing=999)
    found = fitted.drift(DATA.assign(day=days + pd.Timedelta(days=900), note="ok"))
    assert drifted(found) == {"note"} and "later dates" in found.filter(column="day")["change"][0]
    gappy = pd.Series(days + pd.Timedelta(days=900)).mask(DATA.index % 3 == 0)
    assert "day" in drifted(fitted.drift(DATA.assign(day=gappy, note=notes)))


def test_a_stream_gives_the_same(tmp_path):
    LATER.assign(income=LATER.income * 0.7).to_csv(path := tmp_path / "later.csv", index=False)
    whole, parted = card().drift(path), card().drift(path, memory="1MB")
    assert whole.select("column", "drifted", "change").equals(
        parted.select("column", "drifted", "change")
    )
    np.testing.assert_allclose(parted["psi"], whole["psi"], rtol=1e-12)


def test_the_file_holds_round_summaries_and_is_checked(tmp_path):
    model("additive").save(path := tmp_path / "model.json")
    saved = json.loads(path.read_text())
    edges = {each["name"]: each.get("edges") for each in saved["profile"]}
    assert not set(edges["noise"]) & set(DATA.noise) and len(json.dumps(saved["profile"])) < 1500
    assert ogive.load(path).drift(NEW).equals(model("additive").drift(NEW))
    saved["profile"][0]["shares"].pop()
    path.write_text(json.dumps(saved))
    with pytest.raises(ogive.InputError, match="profile does not match"):
        ogive.load(path)
    with pytest.raises(ogive.InputError, match="Fit it again"):
        ogive.Model(replace(card().record, profile=[])).drift(NEW)


def test_a_model_of_infer_is_compared_on_complete_rows():
    assert not drifted(model("inferred").drift(LATER))
    assert "income" in drifted(model("inferred").drift(NEW.assign(income=NEW.income * 2)))


def test_the_picture():
    axes = ogive.plot.drift(card(), LATER.assign(income=LATER.income * 0.7), figure=Figure())
    titles = [ax.get_title("left") for ax in axes]
    assert titles[:3] == ["Stability", "(score)", "income"] and titles[-1] == "Calibration"


def test_a_rare_flag_a_code_and_many_new_levels():
    def table(rows, flags=25, codes=50, shops=0):
        at = np.random.default_rng(len(rows)).permutation(len(rows))
        shop = np.where(at % 2, at % 300, at % 300 + shops).astype(str)
        ages = rows.age.mask(at % codes == 0, 999)
        return rows.assign(flag=1 * (at % flags == 0), age=ages, shop=np.char.add("s", shop))

    fitted = ogive.fit(table(DATA), "status", missing=999, pairs=0)
    assert not drifted(fitted.drift(table(NEW)))
    found = fitted.drift(table(NEW, 3, 4, 1000))
    assert drifted(found) - {"(score)"} == {"flag", "age", "shop"}
    assert found.filter(column="age")["change"][0].startswith("code 999")


@pytest.mark.parametrize("options", [{}, {"linear": True}, {"time": "noise", "ignore": "noise"}])
def test_a_score_of_few_values_has_not_drifted(options):
    columns = ["job", "status", *["noise"] * ("time" in options)]
    fitted = ogive.fit(DATA[columns][:600], "status", **options)
    assert fitted.drift(DATA[:600])["psi"].max() < 1e-9 and not drifted(fitted.drift(NEW))
