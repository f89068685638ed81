"""Hunt for cliffs: vary one thing at a time on real data, beside scikit-learn's best solver.

    python -m benchmarks.sweep [rows] [columns] [density] [classes] [C] [l1_ratio]

The sizes lie on either side of the engine's thresholds. A peer gets the loosest tolerance that
reaches a gap of 1e-6, and is dropped once it has taken ten times as long as ogive.
"""

import signal
import sys
import warnings
from functools import cache, partial

import numpy as np
from scipy import sparse
from sklearn import linear_model
from threadpoolctl import threadpool_limits

import ogive
from benchmarks import workloads
from benchmarks.costs import costs
from benchmarks.worker import PEER_GAP, SMALL_JOB, in_child, timed

PATIENCE, SECONDS = 10, 0.15


@cache
def images():
    return workloads.fashion()


def pixels(rows, columns, classes=2, density=None):
    """Some pixels of some classes of Fashion-MNIST, or only the brightest as a sparse matrix."""
    X, y = images()
    chosen = np.arange(rows) if classes == 2 else np.flatnonzero(y < classes)[:rows]
    X = X[np.ix_(chosen, np.random.default_rng(0).permutation(784)[:columns])]
    if density:
        X = sparse.csr_matrix(X * (np.quantile(X, 1 - density) < X))
    return X, (y[chosen] % 2 if classes == 2 else y[chosen])


def table(name):
    return workloads.WORKLOADS[name].load()


def cases():
    """Yield the axis, a description, the data, C and l1_ratio."""
    for rows in (40, 400, 4_400, 4_600, 20_000, 49_000, 51_000):
        yield "rows", f"{rows:,} × 20 pixels", partial(pixels, rows, 20), 1, 0
    for columns in (2, 31, 99, 101, 159, 161, 400):
        yield "columns", f"3,000 × {columns} pixels", partial(pixels, 3_000, columns), 1, 0
    for rows in (100, 390, 395):
        yield "columns", f"{rows} × 784 pixels", partial(pixels, rows, 784), 1, 0
    for density in (0.002, 0.02, 0.1, 0.3):
        load = partial(pixels, 10_000, 400, density=density)
        yield "density", f"10,000 × 400 pixels, {density:.1%} stored", load, 1, 0
    for classes in (3, 6, 7, 10):
        yield (
            "classes",
            f"3,000 × 30 pixels, {classes} classes",
            partial(pixels, 3_000, 30, classes),
            1,
            0,
        )
    for name in ("modeldata/credit_data", "carData/Chile"):
        for C in (1e-4, 1e4, np.inf):
            yield "C", f"{name}, C = {C:g}", partial(table, name), C, 0
    for C in (0.01, 100):
        yield "C", f"10,000 × 200 pixels, C = {C:g}", partial(pixels, 10_000, 200), C, 0
    for C in (0.05, 5):
        yield (
            "l1_ratio",
            f"modeldata/credit_data, lasso, C = {C}",
            partial(table, "modeldata/credit_data"),
            C,
            1,
        )
        for rows, columns in ((3_000, 100), (3_000, 300), (200, 784)):
            about = f"{rows:,} × {columns} pixels, lasso, C = {C}"
            yield "l1_ratio", about, partial(pixels, rows, columns), C, 1
    yield "l1_ratio", "3,000 × 100 pixels, l1_ratio = 0.5", partial(pixels, 3_000, 100), 1, 0.5


def cost(X, y, model, C, ratio):
    loss = costs("logistic", X, y, model, (1 - ratio) / C or 1e-300)[0]
    return loss + ratio / C * np.abs(model.coef_).sum()


def fastest(fit):
    times = [timed(fit)[0]]
    while sum(times) < SECONDS:
        times.append(timed(fit)[0])
    return min(times)


def peer_time(solver, X, y, C, ratio, least, patience):
    """Return a solver's time to reach the gap. An alarm ends the process if that is too long."""
    for tol in (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8, 1e-10):
        options = {"intercept_scaling": 100} if solver == "liblinear" else {}
        model = linear_model.LogisticRegression(
            C=C, l1_ratio=ratio, solver=solver, tol=tol, max_iter=100_000, **options
        )
        signal.setitimer(signal.ITIMER_REAL, patience)
        model.fit(X, y)
        signal.setitimer(signal.ITIMER_REAL, 0)
        if cost(X, y, model, C, ratio) <= least * (1 + PEER_GAP):
            return fastest(partial(model.fit, X, y))
    return None


def race(X, y, C, ratio):
    """Return ogive's time, and the best peer's with its name, or a lower bound with none."""
    model = ogive.LogisticRegression(C=C, l1_ratio=ratio).fit(X, y)
    ours, least = fastest(partial(model.fit, X, y)), cost(X, y, model, C, ratio)
    best = max(PATIENCE * ours, 0.02), "none"
    solvers = {0: ["newton-cholesky", "lbfgs", "newton-cg"], 1: ["liblinear"]}.get(ratio, ["saga"])
    for solver in solvers:
        with threadpool_limits(1 if X.size < SMALL_JOB else None):
            if seconds := in_child(partial(peer_time, solver, X, y, C, ratio, least, 2 * best[0])):
                best = min(best, (seconds, solver))
    return ours, *best


def main(axes):
    warnings.simplefilter("ignore")
    ratios = {}
    for axis, about, load, C, ratio in cases():
        if axis in axes or not axes:
            ours, theirs, solver = race(*load(), C, ratio)
            ratios[about] = theirs / ours
            print(f"{about:48}{ours * 1e3:8.1f} ms {ratios[about]:6.1f}×  {solver}", flush=True)
    worst = min(ratios, key=ratios.get)
    print(f"\nOf {len(ratios)}, the worst is {ratios[worst]:.1f}×: {worst}")


if __name__ == "__main__":
    main(sys.argv[1:])
