"""Time options that the main workloads leave at their defaults, and ten times the rows.

python -m benchmarks.options
"""

import tracemalloc
import warnings
from functools import partial

import numpy as np
from sklearn import linear_model
from sklearn.metrics import log_loss

import ogive
from benchmarks.__main__ import duration
from benchmarks.worker import PEER_GAP, TOLERANCES, best_time, timed
from benchmarks.workloads import levels, normals, zipf_words
from ogive.optimize import METHODS

OPTIONS = [
    {"C": 1e-6},
    {"C": 1e6},
    {"C": np.inf},
    {"class_weight": "balanced"},
    {"fit_intercept": False},
    *({"solver": solver} for solver in METHODS),
]
GROWING = {
    "dense, 50 columns": (300_000, partial(normals, columns=50, correlated=True, seed=21)),
    "5 classes, 40 columns": (50_000, partial(normals, columns=40, classes=5, seed=22)),
    "text, 30,000 words": (30_000, partial(zipf_words, columns=30_000, length=50, seed=23)),
    "three categories": (200_000, partial(levels, counts=(5, 40, 3_000), seed=24)),
}


def seconds(call):
    return best_time(call, timed(call)[0])


def against_newton_cholesky(X, y, options):
    """Return ogive's time, and that of scikit-learn's best solver for raw, narrow tables."""
    ours = ogive.LogisticRegression(**options)
    weight = 1 / (2 * np.bincount(y)[y] / len(y)) if "class_weight" in options else None

    def cost(model):
        loss = log_loss(y, model.fit(X, y).predict_proba(X), sample_weight=weight, normalize=False)
        return loss + np.sum(model.coef_**2) / 2 / model.C

    least = cost(ours)
    for tol in TOLERANCES:
        peer = linear_model.LogisticRegression(**{**options, "solver": "newton-cholesky"}, tol=tol)
        if cost(peer) / least - 1 <= PEER_GAP:
            break
    return seconds(lambda: ours.fit(X, y)), seconds(lambda: peer.fit(X, y))


def time_and_memory(X, y):
    fit = partial(ogive.LogisticRegression().fit, X, y)
    taken = seconds(fit)
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{duration(taken)} | {peak / 1e6:.0f}"


def main():
    warnings.simplefilter("ignore")
    tables = [
        normals(*shape, correlated=True, bias=-1, seed=20) for shape in ((4_000, 15), (100_000, 40))
    ]
    print("| option | 4,000 × 15 | ratio | 100,000 × 40 | ratio |\n" + "| --- " * 5 + "|")
    for options in OPTIONS:
        times = [against_newton_cholesky(X, y, options) for X, y in tables]
        name = ", ".join(f"`{key}={value!r}`" for key, value in options.items())
        print(
            f"| {name} | " + " | ".join(f"{duration(a)} | {b / a:.1f}" for a, b in times) + " |",
            flush=True,
        )
    print("\n| table | rows | time | MB | ten times the rows | MB |\n" + "| --- " * 6 + "|")
    for name, (rows, make) in GROWING.items():
        cells = " | ".join(time_and_memory(*make(count)) for count in (rows, 10 * rows))
        print(f"| {name} | {rows:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
