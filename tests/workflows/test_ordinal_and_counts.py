"""Ordinal and Poisson models in `fit`, from the fit to its exports."""

import duckdb
import numpy as np
import onnxruntime
import polars as pl
import pytest
from sklearn.metrics import mean_poisson_deviance

import ogive
from tests.inference.births import close

ORDER = ["small", "medium", "large", "huge"]
OPTIONS = {
    "size": {"order": ORDER, "ignore": ["claims", "log_years"]},
    "claims": {"family": "poisson", "offset": "log_years", "ignore": "size"},
}


def table(rows, seed):
    rng = np.random.default_rng(seed)
    x, g, years = rng.uniform(0, 6, rows), rng.choice(list("abc"), rows), rng.uniform(1, 40, rows)
    score = 2 * np.sin(x) + (g == "b")
    sizes = np.array(ORDER)[np.digitize(score + rng.logistic(size=rows), [-1, 0.5, 2])]
    claims = rng.poisson(years * np.exp(score / 2 - 2))
    return pl.DataFrame(
        {"x": x, "g": g, "log_years": np.log(years), "size": sizes, "claims": claims}
    )


DATA, NEW = table(800, 0), table(3000, 1)


@pytest.mark.parametrize("target", OPTIONS)
def test_curves_beat_lines_and_are_judged_on_held_out_rows(target):
    curved, straight = (
        ogive.fit(DATA, target, linear=each, **OPTIONS[target]) for each in (None, True)
    )
    loss = "log_loss" if target == "size" else "deviance"
    assert curved.summary.converged and straight.summary.converged
    assert curved.evaluate(NEW)[loss] < 0.97 * straight.evaluate(NEW)[loss]
    assert 1 < curved.summary.held_out[loss] / curved.evaluate(DATA)[loss] < 1.05
    shape = curved.shape("x")
    assert np.corrcoef(shape["effect"], np.sin(shape["x"]))[0, 1] > 0.97
    if target == "claims":
        close(curved.evaluate(NEW)[loss], mean_poisson_deviance(NEW[target], curved.predict(NEW)))


@pytest.mark.parametrize("target", OPTIONS)
def test_no_penalty_is_the_maximum_likelihood(target):
    options = {"formula": f"{target} ~ x + I(x^2)", **OPTIONS[target]}
    model, known = (
        ogive.fit(DATA, lam=0, **options),
        ogive.infer(DATA, robust="HC0", **options).table,
    )
    assert model.coefficients["term"].to_list() == known["term"].to_list()
    close(
        (model.coefficients["estimate"] - known["estimate"]) / known["std_error"],
        0 * known["estimate"],
        atol=0.01,
    )


@pytest.mark.parametrize("target", OPTIONS)
def test_the_file_the_exports_and_the_report(target, tmp_path):
    ogive.fit(DATA, target, increasing="x" * (target == "size") or (), **OPTIONS[target]).save(
        tmp_path / "m.json"
    )
    model = ogive.load(tmp_path / "m.json")
    said, in_sql = model.predict_table(NEW), duckdb.sql(model.to_sql("duckdb", "NEW")).pl()
    close(in_sql[:, -1], said[:, -1])
    inputs = {name: NEW[name].to_numpy() for name in model.columns}
    outputs = onnxruntime.InferenceSession(model.to_onnx().SerializeToString()).run(None, inputs)
    if target == "size":
        assert model.classes.tolist() == ORDER
        assert outputs[0].tolist() == in_sql["prediction"].to_list() == said["prediction"].to_list()
    close(outputs[-1], said[:, int(target == "size") :])
    close(model.explain(NEW)["(score)"], model.decision_function(NEW))
    assert model.family in model._repr_html_().lower()
