"""Time one library, in its own Python. Each line in names a job's folder; a line of JSON answers.

Each contender runs in a forked child, so that a hopeless one can be cut short and its peak
memory is its own.
"""

import importlib
import json
import os
import resource
import signal
import sys
import time
import warnings
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks import contenders
from benchmarks.costs import costs, gap

PEER_GAP = 1e-6
TOLERANCES = [float(f"1e-{digits}") for digits in range(2, 13)]
# Calls are repeated for this long, or this many times, and the best time counts.
SECONDS, FEWEST_CALLS, LONGEST_REPEATED = 0.3, 2, 2.0
WARM_UP_ROWS, WARM_UP_SECONDS, SMALL_JOB = 3_000, 30, 5_000_000


def best_time(call, first, longest=LONGEST_REPEATED):
    times = [first]
    while first < longest and (len(times) < FEWEST_CALLS or sum(times[1:]) < SECONDS):
        times.append(timed(call)[0])
    return min(times)


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def measure(job, fit, X, matrix, y, threads, tolerances, patience):
    """Return the timing at the loosest tolerance that is good enough, if that comes in time."""
    kind, predicting = job["kind"], job["kind"].startswith("proba")
    rows = np.random.default_rng(0).permutation(len(y))[:WARM_UP_ROWS]
    if kind != "path" and len(np.unique(y[rows])) > 1:
        signal.setitimer(signal.ITIMER_REAL, patience + WARM_UP_SECONDS)
        fit(X.iloc[rows] if hasattr(X, "iloc") else X[rows], y[rows], tolerances[0], threads)
    skip_above = 1.0
    for tol in tolerances:
        if tol is not None and tol > skip_above:
            continue
        call = fit(X, y, tol, threads) if predicting else lambda: fit(X, y, tol, threads)  # noqa: B023
        signal.setitimer(signal.ITIMER_REAL, patience)
        before = peak_megabytes()
        first, model = timed(call)
        memory = peak_megabytes() - before
        signal.setitimer(signal.ITIMER_REAL, 0)
        missed = 0.0 if predicting else gap(kind, matrix, y, model, job["least"], job["lam"])
        if missed <= PEER_GAP or tol is None:
            # A first call of ogive's may include the loading of kernels that no warm-up needed.
            seconds = best_time(call, first, np.inf if tol is None else LONGEST_REPEATED)
            return {"tol": tol, "gap": missed, "seconds": seconds, "memory": memory}
        # A gap falls about as the square of a tolerance, so those that cannot do are passed over.
        skip_above = tol * min(10 * (PEER_GAP / missed) ** 0.5, 1) if missed < 1 else tol
    return None


def in_child(work):
    """Return what `work` returns in a forked child, or None if it fails or runs out of time."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writer, json.dumps(work()).encode())
        except Exception as error:
            print(f"{type(error).__name__}: {error}", file=sys.stderr)
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    return json.loads(text or "null")


def read_job(folder, library):
    """Return the job, X as the library takes it, X as a matrix, y, and any encoding it needs."""
    job, y = json.loads((folder / "job.json").read_text()), np.load(folder / "y.npy")
    dense = (folder / "X.npy").exists()
    matrix = np.load(folder / "X.npy") if dense else sparse.load_npz(folder / "X.npz")
    if library == "ogive" and (folder / "X.pickle").exists():
        import pandas as pd

        return job, pd.read_pickle(folder / "X.pickle"), matrix, y
    return job, matrix, matrix, y


def run(folder, library):
    job, X, matrix, y = read_job(folder, library)
    ways = getattr(contenders, library)(job["kind"], X, y, job["lam"])
    if job["least"] is None:  # The least costs known come from a very tight fit.
        tight = ways["default"](X, y, 1e-12, None)
        return costs(job["kind"], matrix, y, tight, job["lam"]).tolist()
    best, plan, results = job["best"], job["plan"], []

    def attempt(solver, threads, tolerances):
        nonlocal best

        def work():
            with threadpool_limits(threads) if threads else nullcontext():
                return measure(
                    job, ways[solver], X, matrix, y, threads, tolerances, 1.3 * best + 0.03
                )

        if result := in_child(work):
            best = min(best, result["seconds"])
            results.append({"library": library, "solver": solver, "threads": threads, **result})
        return result

    if library == "ogive":
        attempt("default", None, [None])
    elif plan:
        attempt(plan["solver"], plan["threads"], [plan["tol"]])
    else:
        # Threads can slow a small job badly, but a large one seldom by much.
        first, second = (1, os.cpu_count()) if matrix.size < SMALL_JOB else (os.cpu_count(), 1)
        for solver in [way for way in ways if job["only"] in ("", way)]:
            result = attempt(solver, first, TOLERANCES)
            if result and result["seconds"] < LONGEST_REPEATED:
                attempt(solver, second, [result["tol"]])
    return results


def main(library):
    warnings.simplefilter("ignore")
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not be taken for an answer.
    np.empty(30 << 20, np.uint8)  # Every library gets the allocator tuning that ogive gives itself.
    importlib.import_module(contenders.MODULES[library])
    for line in sys.stdin:
        answer = in_child(lambda: run(Path(line.strip()), library))  # noqa: B023
        print(json.dumps(answer or []), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
