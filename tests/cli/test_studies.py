"""The manual's studies, on the command line."""

import json
from pathlib import Path

import pytest

import ogive as library
from tests.inference.births import close

EXAMPLES = Path(__file__).parents[2] / "examples"
LOANS = EXAMPLES / "loans.csv"


def test_a_survey_from_a_stata_file(ogive):
    design = (
        "--strata",
        "stratum",
        "--cluster",
        "psu",
        "--weights",
        "weight",
        "--subset",
        "age >= 20",
    )
    asked = (
        "--at",
        "age=30,60",
        "--at",
        "sex",
        "--contrast",
        "sex=male vs female",
        "--scale",
        "risk-ratio",
    )
    file, formula = EXAMPLES / "health.dta", "diabetes ~ age * sex"
    run = ogive(
        "infer", file, formula, *design, *asked, "--type", 2, "--json", "--plot", "risk.png"
    )
    found = json.loads(run.out)
    known = library.infer(
        file, formula, strata="stratum", cluster="psu", weights="weight", subset="age >= 20"
    )
    assert found["margins"] == known.margins({"age": [30, 60], "sex": None}).to_dicts()
    assert found["tests"] == known.tests(2).to_dicts() and found["statistics"]["design_df"] == 40
    ratio = known.contrast({"sex": "male"}, {"sex": "female"}, "risk ratio")["estimate"]
    close(found["contrasts"][0]["estimate"], ratio)
    assert Path("risk.png").read_bytes().startswith(b"\x89PNG")


def test_a_matched_study_to_its_table_and_report(ogive):
    file = EXAMPLES / "case_control.csv"
    formulas = "case ~ smoking", "case ~ smoking + bmi"
    run = ogive(
        "table", file, *formulas, "--matched", "set", "--names", "Crude,Adjusted", "-o", "t.tex"
    )
    known = library.table(
        [library.infer(file, f, matched="set") for f in formulas], ["Crude", "Adjusted"]
    )
    assert run.out == known.to_text() and Path("t.tex").read_text() == known.to_latex()
    assert "Adjusted: Left out 12 rows" in run.err
    assert not ogive("infer", file, formulas[1], "--matched", "set", "--report", "r.html").status
    assert "Conditional logistic" in Path("r.html").read_text()


def test_an_ordinal_outcome(ogive):
    order = "--order", "none,mild,moderate,severe"
    run = ogive("infer", EXAMPLES / "pain.csv", "pain ~ age + sex", *order, "--proportional-odds")
    assert "none|mild" in run.out and "(all)" in run.out
    run = ogive(
        "fit", EXAMPLES / "pain.csv", "-t", "pain", *order, "--linear", "--report", "r.html"
    )
    assert "Ordinal model of pain" in run.out and "odds ratio" in run.out


def test_a_rival_takes_only_the_references_that_it_has(ogive):
    models = "sex ~ species + body_mass_g", "--against", "sex ~ body_mass_g"
    options = "--positive", "male", "--reference", "species=Gentoo", "--json"
    found = json.loads(ogive("infer", EXAMPLES / "penguins.csv", *models, *options).out)
    assert found["auc"][0]["estimate"] > 0


def test_measures_of_prediction(ogive):
    asked = (
        "--against",
        "status ~ income",
        "--hosmer-lemeshow",
        "--subset",
        "id <= 200 & income > 0",
    )
    found = json.loads(
        ogive("infer", LOANS, "status ~ credit_score", "--positive", "bad", *asked, "--json").out
    )
    assert found["auc"][0]["estimate"] > 0 and found["hosmer_lemeshow"][0]["df"] == 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["infer", LOANS, "income ~ amount", "--contrast", "amount=1"], "is written as"),
        (["infer", "-", "status ~ amount", "--against", "status ~ income"], "read once"),
        (["table", LOANS, "income ~ amount", "--labels", "amount"], "NAME=TEXT"),
        (["infer", LOANS, "income ~ amount", "--scale", "difference"], "there is none"),
        (["infer", LOANS, "income ~ amount", "--validate"], "two classes"),
        (["infer", LOANS, "income ~ amount", "income ~ id"], "use ogive table"),
        (["table", LOANS], "a formula for each"),
    ],
)
def test_mistakes(ogive, arguments, message):
    run = ogive(*arguments)
    assert run.status == 1 and message in run.err and not run.out


def test_a_reference_of_the_adjusted_model_alone(ogive):
    formulas = "income ~ amount", "income ~ amount + purpose"
    run = ogive("table", LOANS, *formulas, "--reference", "purpose=car", "--json")
    assert ["purpose", "car", "", "Reference"] in json.loads(run.out)["rows"]


def test_levels_that_are_intervals(ogive, tmp_path):
    rows = "".join(f'"{band}",{y}\n' for band in ("(0,19]", "(19,39]") for y in (1.5, 2.5, 4.25))
    (path := tmp_path / "bands.csv").write_text(f"band,y\n{rows}")
    found = json.loads(
        ogive("infer", path, "y ~ band", "--at", "band=(19,39],(0,19]", "--json").out
    )
    assert [row["band"] for row in found["margins"]] == ["(19,39]", "(0,19]"]
