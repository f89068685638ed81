"""Time figures, explanations, reports and exports on a million rows.

python benchmarks/figures.py [ROWS]
"""

import io
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import polars as pl
from matplotlib.figure import Figure

import ogive
from ogive import plot


def table(rows):
    """Ten numbers and two categories, of 5 and 50 levels."""
    rng = np.random.default_rng(0)
    numbers, kind, shop = rng.normal(size=(rows, 10)), *rng.integers(0, [[5], [50]], (2, rows))
    score = numbers @ np.linspace(-0.6, 0.6, 10) + kind / 4 + np.sin(shop) - 1.5
    return pl.DataFrame(numbers, [f"x{at}" for at in range(10)]).with_columns(
        kind=pl.Series([f"kind {at}" for at in range(5)]).gather(kind),
        shop=pl.Series([f"shop {at}" for at in range(50)]).gather(shop),
        y=(rng.logistic(size=rows) < score).astype(int),
    )


def render(draw, *arguments, **options):
    figure = Figure((6, 4.2), layout="constrained")
    draw(*arguments, ax=figure.subplots(), **options)
    figure.savefig(io.BytesIO(), format="png")


def jobs(data, folder):
    model, X, y = ogive.fit(data, "y", linear=True), data[:, :10].to_numpy(), data["y"].to_numpy()
    estimator = ogive.LogisticRegression().fit(X, y)
    for kind, given, pair in (
        ("Model", (model, data), ("x0", "x9")),
        ("estimator", (estimator, X, y), (0, 9)),
    ):
        yield f"boundary, {kind}", partial(render, plot.boundary, *given, features=pair)
        for name in (
            "roc",
            "calibration",
            "residuals",
            "learning_curve",
            "validation_curve",
            "path",
        ):
            yield f"{name}, {kind}", partial(render, getattr(plot, name), *given)
    yield "predict_proba", partial(model.predict_proba, data)
    yield "explain", partial(model.explain, data)
    yield "predict_table, 3 reasons", partial(model.predict_table, data, reasons=3)
    yield "report of the fit", partial(model.report, folder / "fit.html")
    yield "report on all the rows", partial(model.report, folder / "rows.html", data)
    yield (
        "SQL in DuckDB",
        lambda: duckdb.from_arrow(data).query("data", model.to_sql("duckdb")).pl(),
    )
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    yield (
        "ONNX",
        partial(session.run, None, {name: data[name].to_numpy() for name in model.columns}),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for _, job in jobs(table(500), Path(name)):  # Load the libraries and fonts.
            job()
        for title, job in jobs(table(int(sys.argv[1]) if sys.argv[1:] else 10**6), Path(name)):
            start = time.perf_counter()
            job()
            print(f"{title:32}{time.perf_counter() - start:6.2f} s", flush=True)
