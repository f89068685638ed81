"""Inference on streamed files and on a cluster, against inference in memory."""

import json

import pytest
from polars.testing import assert_frame_equal

import ogive
from ogive.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")

CASES = {
    "clustered": (
        "status ~ log(amount) + C(code)",
        {"cluster": "age", "weights": "weight", "frequency": True},
    ),
    "separated": ("status ~ age + region + flag", {}),
    "firth": ("status ~ age + C(code)", {"firth": True, "intervals": "wald"}),
    "multinomial": ("grade ~ age + C(code)", {"reference": "grade=b,code=012"}),
    "linear": ("spend ~ poly(age, 2) * C(code) + day", {"robust": "HC3"}),
}


@pytest.mark.parametrize(
    ("name", "where"),
    [*((name, "stream") for name in CASES), ("clustered", "cluster"), ("separated", "cluster")],
)
def test_estimates_errors_and_effects_are_those_in_memory(name, where, folder, request):
    files, (formula, options) = folder / "*.csv", CASES[name]
    options = options | ({"positive": "bad"} if formula.startswith("status") else {})
    place = {"memory": "3MB"}
    if where == "cluster":
        place = {"scheduler": request.getfixturevalue("cluster").scheduler_address}
    heard = []
    found = ogive.infer(files, formula, progress=heard.append, **options, **place)
    expected = ogive.infer(files, formula, **options)
    assert heard
    assert (found.notes, found.separated) == (expected.notes, expected.separated)
    assert found.model.summary.rows == expected.model.summary.rows
    for table in (lambda result: result.table, lambda result: result.effects()):
        assert_frame_equal(table(found), table(expected), rel_tol=1e-6, abs_tol=1e-9)


def test_the_command_takes_memory(folder, capsys):
    results = []
    for options in ([], ["--memory", "3MB"]):
        with pytest.raises(SystemExit, match="0"):
            main(["infer", f"{folder}/*.parquet", "spend ~ age", "--tests", "--json", *options])
        results.append(json.loads(capsys.readouterr().out)["statistics"]["deviance"])
    assert results[1] == pytest.approx(results[0], rel=1e-9)
