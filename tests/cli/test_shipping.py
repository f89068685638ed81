"""``compare``, ``export``, ``--report`` and ``--reasons`` on the command line."""

import io
import json
import sqlite3
from pathlib import Path

import onnxruntime
import polars as pl
import pytest

from tests.tables.loans import PENGUINS, loans

EXAMS = PENGUINS.with_name("exams.csv")


@pytest.fixture
def saved(ogive):
    loans().write_csv("loans.csv")
    assert ogive("fit", "loans.csv", "-t", "status", "-o", "model.json").status == 0


def test_compare_takes_several_rates_and_draws(ogive):
    run = ogive("compare", EXAMS, "--learning-rate", 0.1, 300, "-t", "admitted", "--plot", "a.png")
    assert ["diverged" in line for line in run.out.splitlines() if "α" in line] == [False, True]
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    facts = json.loads(
        ogive("compare", EXAMS, "admitted ~ .", "--learning-rate", "1,2", "--json").out
    )
    assert [run["learning_rate"] for run in facts["runs"]] == [1, 2, None, None, None, None]


def test_exported_sql_gives_what_predict_does(ogive, saved):
    query = ogive(
        "export", "model.json", "--table", "t", "--keep", "loan_id,city", "--cost", "fn=9"
    ).out
    database = sqlite3.connect(":memory:")
    pl.read_csv("loans.csv").to_pandas().to_sql("t", database)
    scored = ogive("predict", "model.json", "loans.csv", "--keep", "loan_id,city", "--cost", "fn=9")
    for found, expected in zip(
        database.execute(query), pl.read_csv(io.StringIO(scored.out)).rows(), strict=True
    ):
        assert found == pytest.approx(expected)


def test_onnx_is_chosen_by_the_files_name_and_tells_of_dates(ogive, saved):
    assert "'opened' as days since" in ogive("export", "model.json", "-o", "m.onnx").err
    outputs = onnxruntime.InferenceSession("m.onnx").get_outputs()
    assert [each.name for each in outputs] == ["prediction", "probabilities"]


def test_reports_and_reasons(ogive, saved):
    ogive("fit", "loans.csv", "-t", "status", "--report", "fit.html")
    ogive("evaluate", "model.json", "loans.csv", "--threshold", 0.25, "--report", "test.html")
    assert "approximate leave-one-out" in Path("fit.html").read_text(encoding="utf-8")
    assert "from a probability of 0.25" in Path("test.html").read_text(encoding="utf-8")
    ogive("infer", "loans.csv", "status ~ rate", "--positive", "bad", "--vif", "--report", "i.html")
    assert "Variance inflation" in Path("i.html").read_text(encoding="utf-8")
    header = ogive("predict", "model.json", "loans.csv", "--reasons", 1).out.splitlines()[0]
    assert header == "prediction,p_bad,p_good,reason_1,contribution_1"


def test_users_text_stays_text_in_the_terminal(ogive):
    name = "[bold]<script>$'北京 서울\";--"
    pl.read_csv(EXAMS).rename({"admitted": name, "exam_1": f"={name}"}).write_csv("odd.csv")
    assert f"P({name} = 1)" in ogive("compare", "odd.csv", "-t", name).out
    ogive("fit", "odd.csv", "-t", name, "-o", "model.json")
    scored = pl.read_csv(io.StringIO(ogive("predict", "model.json", "odd.csv", "--reasons", 1).out))
    assert set(scored["reason_1"]) == {f"'={name}", "exam_2"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("export model.json --to pmml", "--to must be one of"),
        ("export model.json --to onnx", "-o model.onnx"),
        ("export model.json -o m.onnx --dialect duckdb", "go with --to sql"),
        ("export model.json -o model.json", "also an input"),
        ("compare loans.csv -t status --learning-rate fast", "not 'fast'"),
        ("compare loans.csv -t status --plot a.gif", "must end in .png"),
        ("fit loans.csv -t status --report loans.csv", "also an input"),
        ("fit loans.csv -t status -o same --report same", "also another file"),
        ("evaluate model.json loans.csv --report model.json", "also another file"),
        ("predict model.json loans.csv --reasons -1", "reasons must be"),
    ],
)
def test_a_mistake_is_one_message(ogive, saved, arguments, message):
    run = ogive(*arguments.split())
    assert (run.status, run.out, run.err.count("\n")) == (1, "", 1)
    assert message in run.err
