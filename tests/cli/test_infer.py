"""``ogive infer``."""

import json

import pytest

from ogive import infer, load
from tests.inference.births import births, close

FORMULA = "low ~ age + race * smoke"


@pytest.fixture
def data(tmp_path):
    frame = births().assign(rare=lambda d: ((d.index < 40) & (d.low == 1)) * 1)
    frame.to_csv(tmp_path / "births.csv", index=False)
    return frame


def test_json_is_what_python_gives(ogive, data):
    options = ("--reference", "race=white", "--cluster", "clinic", "--tests", "--effects", "--vif")
    found = json.loads(ogive("infer", "births.csv", FORMULA, *options, "--json").out)
    known = infer(data, FORMULA, reference={"race": "white"}, cluster="clinic")
    for name, table in known.tables(tests=True, effects=True).items():
        close([row["p_value"] for row in found[name]], table["p_value"])
    assert found["statistics"]["clusters"] == 40 and len(found["vif"]) == 4


def test_separation_is_a_warning_and_firth_the_cure(ogive, data):
    run = ogive("infer", "births.csv", "low ~ age + rare")
    assert run.status == 0 and run.out.splitlines()[-1].split() == [
        "rare",
        "inf",
        "inf",
        "separated",
    ]
    assert run.err.count("warning:") == 1 and "--firth" in run.err
    found = json.loads(ogive("infer", "births.csv", "low ~ age + rare", "--json").out)
    assert found["table"][2]["estimate"] == "Infinity" and found["separated"] == ["rare"]
    run = ogive("infer", "births.csv", "low ~ age + rare", "--firth")
    assert "penalised profile" in run.out and not run.err


def test_saves_tables_and_models(ogive, data, tmp_path):
    for name, start in {
        "t.tex": "\\begin",
        "t.md": "| term",
        "t.html": "<table",
        "t.csv": "term,",
    }.items():
        assert ogive("infer", "births.csv", FORMULA, "-o", name).status == 0
        assert (tmp_path / name).read_text().startswith(start)
    ogive("infer", "births.csv", FORMULA, "-o", "model.json")
    close(load("model.json").predict_proba(data), infer(data, FORMULA).model.predict_proba(data))
    assert ogive("infer", "births.csv", FORMULA, "--tests", "--format", "csv").out.startswith(
        "term,df"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "births.csv"], "also an input"),
        (["-o", "table.doc"], "must end in"),
        (["--format", "latx"], "Did you mean 'latex'"),
        (["--format", "csv", "--tests", "--vif"], "one table"),
        (["--json", "--format", "csv"], "Choose one"),
    ],
)
def test_mistakes_are_one_message(ogive, data, options, message):
    run = ogive("infer", "births.csv", FORMULA, *options)
    assert (run.status, run.out, run.err.count("\n")) == (1, "", 1) and message in run.err
