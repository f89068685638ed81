"""A scorecard from the command line: its card, reasons, query and drift."""

import json
import sqlite3

import polars as pl

from tests.workflows.test_scorecard import applicants


def test_the_credit_job(ogive, tmp_path):
    old, new, card = (tmp_path / name for name in ("old.csv", "new.csv", "card.json"))
    applicants(1500).to_csv(old, index=False)
    (rows := applicants(800, 1).drop(columns="status")).to_csv(new, index_label="id")
    scale = "--points", "700", "--odds", "30", "--double", "40"
    run = ogive("scorecard", old, "-t", "status", "--missing", "age=999", *scale, "-o", card)
    assert "700 at odds of 30 to 1" in run.out and "Cut-offs" in run.out and "Gini" in run.out
    facts = json.loads(ogive("scorecard", old, "status ~ income", "--json").out)
    assert {row["column"] for row in facts["points"]} == {"income"} and facts["cutoffs"]

    asked = "--keep", "id", "--reasons", "2", "--reasons-for", "bad"
    scored = pl.read_csv(ogive("predict", card, new, *asked).out.encode())
    rows.to_sql("data", database := sqlite3.connect(":memory:"), index_label="id")
    in_sql = pl.read_database(ogive("export", card, *asked).out, database)
    names = "id", "points", "reason_1", "reason_2"
    assert in_sql.select(names).equals(scored.select(names)) and scored["contribution_2"].min() > 0

    assert (run := ogive("drift", card, new)).status == 0 and "No drift" in run.out
    rows.assign(income=rows.income / 2).to_csv(new)
    run = ogive("drift", card, new, "--json", "--plot", tmp_path / "drift.png")
    assert run.status == 3 and json.loads(run.out)["drifted"] == ["(score)", "income"]
    assert (tmp_path / "drift.png").read_bytes().startswith(b"\x89PNG")
    assert ogive("predict", card, new, "--reasons-for", "bad").status == 1
