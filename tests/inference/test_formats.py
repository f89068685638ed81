"""Results as text, in which a user's text stays text."""

import io
import pickle
from xml.etree import ElementTree

import polars as pl

import ogive
from tests.inference.births import births, close

HOSTILE = "=<b>|50%_\\x$\x1b"
DATA = births().replace({"race": {"white": HOSTILE}})
RESULT = ogive.infer(DATA, "low ~ age + race", reference={"race": "black"})
ROW = RESULT.table["term"].to_list().index(f"race[{HOSTILE}]")


def test_the_summary_has_the_facts_and_the_figures():
    text = RESULT.summary(tests=True, effects=True)
    age = RESULT.table.row(1, named=True)
    for part in ("P(low = 1)", "race = black", f"AIC {RESULT.aic:.2f}", f"{age['estimate']:.4g}"):
        assert part in text
    assert "Average marginal effects" in text and "\x1b" not in text
    assert repr(text) == text and repr(RESULT) == RESULT.summary()


def test_html_is_well_formed():
    rows = ElementTree.fromstring(RESULT.to_html()).findall("tbody/tr")
    assert rows[ROW][0].text == "race[=<b>|50%_\\x$\\x1b]" and len(rows) == 4
    assert "<b>" not in RESULT._repr_html_() and "<table>" in RESULT.summary()._repr_html_()


def test_markdown_and_latex_escape_their_marks():
    assert r"race[=\<b\>\|50%\_\\x\$\\x1b]" in RESULT.to_markdown().splitlines()[2 + ROW]
    lines = RESULT.to_latex().splitlines()
    assert lines[0] == r"\begin{tabular}{lrrrrrrrrr}"
    assert r"\textbar{}50\%\_\textbackslash{}x\$" in lines[4 + ROW]
    assert r"$\chi$" in RESULT.to_latex(RESULT.tests())


def test_csv_keeps_every_digit_and_runs_nothing():
    table = pl.read_csv(io.StringIO(RESULT.to_csv()))
    close(table["std_error"], RESULT.table["std_error"], rtol=0)
    assert "'=<b>" in RESULT.to_csv(RESULT.effects())


def test_a_result_can_be_pickled():
    assert pickle.loads(pickle.dumps(RESULT)).effects().equals(RESULT.effects())
