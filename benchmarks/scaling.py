"""Measure fits beyond one process's memory: a streamed file, a Dask cluster and a device.

    python benchmarks/scaling.py file --gigabytes 4 --memory 500MB
    python benchmarks/scaling.py passes
    python benchmarks/scaling.py cluster      # beside dask-glm, if it is installed
    python benchmarks/scaling.py device       # needs PyTorch; add --device cuda for a GPU

Data is made in the temporary folder, and removed afterwards.
"""

import argparse
import json
import pickle
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import ogive

NUMBERS, BLOCK_ROWS = 20, 200_000


def timed(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def make_arrays(seed, rows, columns, raw):
    """Return X and its scores: independent normals or, if raw, correlated, shifted and scaled."""
    X = np.random.default_rng([1, seed]).standard_normal((rows, columns))
    for column in range(1, columns if raw else 0):
        X[:, column] = 0.9 * X[:, column - 1] + 0.19**0.5 * X[:, column]
    scores = X @ np.random.default_rng(0).standard_normal(columns) / columns**0.5
    scores += np.random.default_rng([2, seed]).logistic(size=rows)
    return ((X + 1) * np.geomspace(0.1, 1000, columns) if raw else X), scores


def make_block(seed):
    """Return rows of 20 raw numbers, two categories, and three outcomes."""
    X, scores = make_arrays(seed, BLOCK_ROWS, NUMBERS, raw=True)
    rng = np.random.default_rng([3, seed])
    region, shop = rng.integers(0, 12, BLOCK_ROWS), rng.zipf(1.5, BLOCK_ROWS) % 200
    scores += np.sin(region) / 2 + np.cos(shop) / 2
    return pl.DataFrame(X.round(4)).with_columns(
        region="region " + pl.Series(region).cast(pl.String),
        shop="shop " + pl.Series(shop).cast(pl.String),
        bought=(scores > 1).astype(int),
        grade=np.digitize(scores, [-1, 1]),
        spend=scores.round(4),
    )


def fit_counting(path, **options):
    """Fit a file, and return the model and the passes that it took."""
    heard = []
    model = ogive.fit(path, progress=heard.append, **options)
    return model, sum(words.endswith("over the data") for words in heard)


def job(name, path, memory):
    """Do one thing with a file, and print its time and this process's peak memory."""
    facts = {}
    began = time.perf_counter()
    if name == "bytes":
        with open(path, "rb") as file:
            while file.read(1 << 24):
                pass
    elif name == "parse":
        pl.scan_csv(path).select(pl.all().max()).collect(engine="streaming")
    else:
        model, passes = fit_counting(path, target="bought", lam=1.0, memory=memory)
        facts = {"rows": model.summary.rows, "passes": passes, "gap": model.summary.gap}
    seconds = round(time.perf_counter() - began, 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # As Linux counts it.
    print(json.dumps({"job": name, "seconds": seconds, "peak MB": round(peak / 1e6), **facts}))


def write_file(path, gigabytes):
    with open(path, "wb") as file:
        seed = 0
        while file.tell() < gigabytes * 1e9:
            make_block(seed).drop("grade", "spend").write_csv(file, include_header=not seed)
            seed += 1


def on_file(options, folder):
    """Time a streamed fit, and merely reading the same file, each in a process of its own."""
    path = options.file or folder / "large.csv"
    if not path.exists():
        write_file(path, options.gigabytes)
    print(f"{path.stat().st_size / 1e9:.2f} GB", flush=True)
    for name in ("bytes", "parse", "fit"):
        command = [sys.executable, __file__, "job", name, "--file", path]
        subprocess.run([*command, "--memory", options.memory], check=True)


def on_passes(options, folder):
    """Count the passes of several models of a file of two million rows."""
    pl.concat(map(make_block, range(10))).write_parquet(path := folder / "rows.parquet")
    outcomes = ["bought", "grade", "spend"]
    for name, target, settings in [
        ("binary, λ = 1", "bought", {"lam": 1.0}),
        ("binary, λ tuned", "bought", {}),
        ("binary, lasso", "bought", {"lam": 100.0, "l1_ratio": 1.0}),
        ("three classes", "grade", {"lam": 1.0}),
        ("linear", "spend", {"lam": 1.0}),
    ]:
        others = [each for each in outcomes if each != target]
        counts = [
            fit_counting(path, target=target, ignore=others + more, memory="500MB", **settings)[1]
            for more in (["region", "shop"], [])
        ]
        print(f"{name}: {counts[0]} passes with numbers only, {counts[1]} with categories too")


def gap_of(X, y, coef, intercept, best=None):
    """Return J for C = 1, or its relative gap to `best`."""
    scores = X @ coef + intercept
    cost = float((np.logaddexp(0, scores) - y * scores).sum()) + coef @ coef / 2
    return cost if best is None else (cost - best) / best


def on_cluster(options, folder):
    """Time ogive and each of dask-glm's solvers on arrays that are already on the workers."""
    import dask
    import dask.array as da
    from distributed import Client

    rows, columns, parts = options.rows // 8, 50, 8
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with Client(n_workers=2, threads_per_worker=1, **settings) as client:
        for raw in (False, True):
            made = [dask.delayed(make_arrays)(seed, rows, columns, raw) for seed in range(parts)]
            X = da.concatenate([da.from_delayed(m[0], (rows, columns), float) for m in made])
            y = da.concatenate([da.from_delayed(m[1], (rows,), float) for m in made]) > 0
            X, y = client.persist([X, y.astype(float)])
            ogive.LogisticRegression().fit(X, y)
            fits = (timed(lambda X=X, y=y: ogive.LogisticRegression().fit(X, y)) for _ in range(3))
            seconds, model = min(fits, key=lambda pair: pair[0])
            exact = ogive.LogisticRegression(solver="newton", tol=1e-14).fit(X, y)
            best = gap_of(X, y, exact.coef_[0], exact.intercept_[0])
            gap = gap_of(X, y, model.coef_[0], model.intercept_[0], best)
            print(f"{X.shape}, {'raw' if raw else 'normal'}: ogive {seconds:.2f} s, gap {gap:.0e}")
            print(traffic(client, X, y))
            beside_dask_glm(X, y, best, seconds, options)


def traffic(client, X, y):
    """Count a fit's passes, and the bytes that go out to the workers and come back in each."""
    from ogive.sources.dask import Partitions

    sweep, sizes = Partitions.sweep, []

    def counted(parts, visit):
        from cloudpickle import dumps

        total = sweep(parts, visit)
        sizes.append((len(dumps(parts.map(visit).make)), len(pickle.dumps(total))))
        return total

    def moved():
        return sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )

    Partitions.sweep, before = counted, moved()
    ogive.LogisticRegression().fit(X, y)
    Partitions.sweep = sweep
    sent = f"{(moved() - before) / 1e6:.0f} MB left the workers in all"
    return f"  {len(sizes)} passes, bytes (out, back) {sizes}; {sent}, of {X.nbytes / 1e6:.0f} MB"


def beside_dask_glm(X, y, best, ours, options):
    """Give each solver of dask-glm the fewest iterations, of a rising series, that reach 1e-8."""
    try:
        from dask_glm import algorithms, regularizers, utils
    except ImportError:
        return

    class Ridge(regularizers.L2):
        """dask-glm penalises its intercept. This is the same penalty without that."""

        def f(self, beta):
            return super().f(beta[:-1])

        def gradient(self, beta):
            return np.append(beta[:-1], 0)

        def proximal_operator(self, beta, t):
            return np.append(super().proximal_operator(beta[:-1], t), beta[-1])

    with_ones = utils.add_intercept(X).rechunk({1: -1}).persist()
    with_ones.sum().compute()
    solvers = {
        "newton": {"tol": 0},
        "newton-unscaled": {"tol": 0, "normalize": False},
        "lbfgs": {"regularizer": Ridge(), "lamduh": 1.0, "tol": 1e-12},
        "admm": {"regularizer": Ridge(), "lamduh": 1.0, "abstol": 0, "reltol": 0},
    }
    for name in options.solvers or solvers:
        solve, settings = getattr(algorithms, name.split("-")[0]), solvers[name]
        for limit in (3, 4, 5, 6, 8, 16, 32, 64):
            seconds, beta = timed(lambda: solve(with_ones, y, max_iter=limit, **settings))  # noqa: B023
            gap = gap_of(X, y, beta[:-1], beta[-1], best)
            if gap <= 1e-8 or seconds > options.patience:
                break
        verdict = f"{seconds / ours:.1f}×" if gap <= 1e-8 else "not reached"
        print(f"  dask-glm {name}: {seconds:.2f} s, gap {gap:.0e}, {verdict}", flush=True)


def on_device(options, folder):
    """Time ogive on a PyTorch tensor, beside scikit-learn's array-API path and PyTorch's L-BFGS."""
    import os

    os.environ["SCIPY_ARRAY_API"] = "1"
    import sklearn.linear_model
    import torch

    X, scores = make_arrays(0, 500_000, 50, raw=False)
    y = 1.0 * (scores > 0)
    tensors = [torch.asarray(each, device=options.device) for each in (X, y)]

    def with_ogive(X, y):
        model = ogive.LogisticRegression().fit(X, y)
        return model.coef_[0], model.intercept_[0]

    def with_scikit_learn(X, y):
        with sklearn.config_context(array_api_dispatch=True):
            model = sklearn.linear_model.LogisticRegression(tol=1e-4).fit(X, y)
        return model.coef_[0].cpu().numpy(), float(model.intercept_[0])

    def with_torch(X, y):
        beta = torch.zeros(X.shape[1] + 1, dtype=X.dtype, device=X.device, requires_grad=True)
        solver = torch.optim.LBFGS([beta], max_iter=500, line_search_fn="strong_wolfe")

        def cost():
            solver.zero_grad()
            loss = torch.nn.functional.binary_cross_entropy_with_logits(X @ beta[1:] + beta[0], y)
            (total := loss + beta[1:] @ beta[1:] / 2 / len(y)).backward()
            return total

        solver.step(cost)
        return beta[1:].detach().cpu().numpy(), beta[0].item()

    exact = ogive.LogisticRegression(solver="newton", tol=1e-14).fit(X, y)
    best = gap_of(X, y, exact.coef_[0], exact.intercept_[0])
    for name, fit, data in [
        ("ogive, NumPy", with_ogive, (X, y)),
        ("ogive, tensor", with_ogive, tensors),
        ("scikit-learn, tensor", with_scikit_learn, tensors),
        ("PyTorch L-BFGS", with_torch, tensors),
    ]:
        seconds, found = min((timed(lambda: fit(*data)) for _ in range(3)), key=lambda p: p[0])  # noqa: B023
        print(f"{name}: {seconds:.3f} s, gap {gap_of(X, y, *found, best):.0e}")


def main():
    runs = {"file": on_file, "passes": on_passes, "cluster": on_cluster, "device": on_device}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=[*runs, "job"])
    parser.add_argument("name", nargs="?", help=argparse.SUPPRESS)
    parser.add_argument("--gigabytes", type=float, default=4.0)
    parser.add_argument("--memory", default="500MB")
    parser.add_argument("--file", type=Path, help="make the file here, or reuse it, and keep it")
    parser.add_argument("--patience", type=float, default=2, help="seconds to allow a peer's fit")
    parser.add_argument("--rows", type=int, default=1_000_000, help="on the cluster")
    parser.add_argument("--solvers", nargs="+", help="those of dask-glm to time")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    if options.what == "job":
        return job(options.name, options.file, options.memory)
    with tempfile.TemporaryDirectory() as folder:
        return runs[options.what](options, Path(folder))


if __name__ == "__main__":
    main()
