"""fit, predict and evaluate, as a user runs them."""

import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ogive import load
from ogive.cli import messages
from tests.tables.loans import PENGUINS, loans

FRAME = loans()


@pytest.fixture
def fitted(ogive):
    FRAME.write_csv("loans.csv")
    assert ogive("fit", "loans.csv", "-t", "status", "--lambda", 1, "-o", "model.json").status == 0
    return load("model.json")


def test_fit_tells_what_it_did(ogive):
    status, out, err = ogive("fit", PENGUINS, "--target", "sex", "--columns")
    assert (status, err) == (0, "note: Left out 11 rows with no 'sex'.\n")
    for words in (
        "P(sex = female)",
        "333 of 344",
        "effective df",
        "converged",
        "Adelie, Chinstrap",
    ):
        assert words in out
    assert out.index("AUC") < out.index("Terms") < out.index("Columns")
    out = ogive("fit", PENGUINS, "--target", "sex", "--linear").out
    assert "λ =" in out and out.index("AUC") < out.index("Largest effects")


def test_the_options_that_shape_a_model(ogive):
    options = [
        "--decreasing",
        "body_mass_g",
        "--pairs",
        "species:bill_depth_mm",
        "--group",
        "island",
    ]
    facts = json.loads(
        ogive("fit", PENGUINS, "-t", "sex", *options, "--missing", "year=2007", "--json").out
    )
    slopes = {each["term"]: each["estimate"] for each in facts["coefficients"]}
    assert facts["lam"] is None and "species:bill_depth_mm" in facts["freedom"]
    assert "year[2007]" in slopes and "unseen groups" in facts["held_out"]["method"]
    own = [slope for term, slope in slopes.items() if term.startswith("body_mass_g")]
    assert min(own) < 0 and max(own) <= 0


@pytest.mark.parametrize(
    ("arguments", "title"),
    [
        (["-t", "species"], "Multinomial logistic model of species"),
        (["-t", "species", "--multi-class", "ovr"], "One-vs-all"),
        (["body_mass_g ~ species * sex"], "Linear model of body_mass_g"),
        (["--formula", "sex ~ 1"], "P(sex = female)"),
        (["-t", "bill_depth_mm", "--ignore", "sex,year", "--degree", 2, "--columns"], "ignored"),
        (["C(flipper_length_mm) ~ body_mass_g", "--lambda", 5], "more"),
    ],
)
def test_each_kind_of_model_is_shown_saved_and_evaluated(ogive, arguments, title):
    assert title in ogive("fit", PENGUINS, *arguments, "-o", "model.json").out
    assert "no predictors" in ogive("evaluate", "model.json", PENGUINS).out
    assert len(ogive("predict", "model.json", PENGUINS).out.splitlines()) == 345


def test_predict_writes_a_row_for_each_row(ogive, fitted):
    FRAME.with_columns(pl.col("loan_id").cast(str).str.zfill(4)).write_csv("new.csv")
    out = ogive("predict", "model.json", "new.csv", "--keep", "loan_id,city").out
    assert out.startswith("loan_id,city,prediction,p_bad,p_good\n0001,")
    scored = pl.read_csv(io.StringIO(out))
    np.testing.assert_array_equal(scored["p_bad", "p_good"], fitted.predict_proba(FRAME))
    np.testing.assert_array_equal(scored["prediction"], fitted.predict(FRAME))
    ogive("predict", "model.json", "new.csv", "--keep", "loan_id", "--keep", "city", "-o", "s.csv")
    assert Path("s.csv").read_text(encoding="utf-8") == out


def test_predict_notes_spellings_and_counts_unseen_levels(ogive, fitted):
    FRAME.head(3).with_columns(member=pl.lit("YES "), city=pl.lit("Oslo")).write_csv("new.csv")
    err = ogive("predict", "model.json", "new.csv").err
    assert "'YES ' is read as 'yes'" in err
    assert "never saw in 3 rows ('Oslo')" in err


def test_json(ogive, fitted):
    facts = json.loads(ogive("fit", "loans.csv", "-t", "status", "--lambda", 1, "--json").out)
    assert facts["coefficients"] == fitted.coefficients.to_dicts()
    rows = json.loads(ogive("predict", "model.json", "loans.csv", "--json").out)
    assert rows == fitted.predict_table(FRAME).to_dicts()
    found = json.loads(ogive("evaluate", "model.json", "loans.csv", "--cost", "fn=4", "--json").out)
    assert found["metrics"] == fitted.with_threshold(0.2).evaluate(FRAME).metrics


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit loans.csv -t statsu", "Did you mean 'status'"),
        ("fit loans.csv", "--target"),
        ("fit lons.csv -t status", "Did you mean 'loans.csv'"),
        ("fit . -t status", "folder with no Parquet file"),
        ("infer loans.csv -t status --weights city --weights age", "--weights takes one value"),
        ("predict model.json loans.csv -o out.dta", "not written as .dta"),
        ("predict model.json loans.csv --json -o out.csv", "not written as .csv"),
        ("fit loans.csv -t status -o model.pkl", "not written as .pkl"),
        ("fit loans.csv -t status --report report.pdf", "not written as .pdf"),
        ("fit loans.csv -t status -o ./loans.csv", "also an input"),
        ("fit loans.csv -t status -o no/model.json", "no folder"),
        ("fit loans.csv -t status --positive ugly -o model.json", "no value 'ugly'"),
        ("fit loans.csv -t status --encoding klingon", "not the name of a text encoding"),
        ("fit loans.csv -t status --threads 0", "at least 1"),
        ("predict model.json *.csv -o loans.csv", "also an input"),
        ("predict model.json loans.csv -o model.json", "also an input"),
        ("predict loans.csv model.json", "not an ogive model"),
        ("predict model.json loans.csv --keep id", "no column 'id'"),
        ("evaluate none.json loans.csv", "Cannot read the model"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(ogive, fitted, command, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = ogive(*command.split())
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_users_text_stays_text(ogive):
    hostile = {"city": "[bold]x[/bold] :smile: \x1b[31m"}
    FRAME.rename(hostile).with_columns(pl.col("status").replace("bad", "=1+1")).write_csv("a.csv")
    out = ogive("fit", "a.csv", "-t", "status", "-o", "model.json").out
    assert "[bold]x[/bold] :smile: \\x1b[31m" in out
    assert "\x1b" not in out
    assert "\n'=1+1," in ogive("predict", "model.json", "a.csv").out


@pytest.mark.parametrize("command", ["fit", "predict", "evaluate"])
def test_help_has_examples(ogive, command):
    assert f"    ogive {command} " in ogive(command, "--help").out


def test_long_work_shows_progress_on_a_terminal(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(messages, "_PROGRESS_DELAY", 0)
    monkeypatch.setenv("TERM", "xterm")
    with messages.progress("Reading") as report:
        report("Fitting [red]")
        while not terminal.getvalue():
            time.sleep(0.01)
    assert "Fitting [red]" in terminal.getvalue()


def python(*arguments, **options):
    source = str(Path(messages.__file__).parents[2])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([source, *sys.path])}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True, **options)


def test_a_closed_pipe_is_quiet(fitted):
    reader, writer = os.pipe()
    os.close(reader)
    assert python("-m", "ogive", "predict", "model.json", "loans.csv", stdout=writer).stderr == ""
    os.close(writer)


@pytest.mark.parametrize("command", ["fit loans.csv -t status", "predict model.json loans.csv"])
def test_small_files_load_no_slow_library(fitted, command, monkeypatch):
    monkeypatch.delenv("OGIVE_COMPILE")
    run = python("-X", "importtime", "-m", "ogive", *command.split(), stdout=subprocess.DEVNULL)
    loaded = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert run.returncode == 0
    assert not loaded & {"sklearn", "numba", "pandas", "pyarrow", "matplotlib", "scipy.stats"}


@pytest.mark.parametrize("command", ["fit", "predict", "evaluate", "export", "infer", "compare"])
def test_help_shows_no_python_types(ogive, command):
    status, out, _ = ogive(command, "--help")
    assert status == 0 and "Arguments:" in out
    assert not {"<", "{"} & set(out)
