"""Inference beside statsmodels, on independent standard normals with a logistic outcome.

    python benchmarks/inference.py [errors] [more] [coverage]

errors    coefficients with standard errors on 1,000,000 × 50, with the check for separation
more      profile intervals, marginal effects and the rest on 100,000 × 20
coverage  how often 95% intervals hold the true slopes, in 500 small made-up tables

Each time is the best of a few calls, after a warm-up.
"""

import os
import sys
import timeit

import numpy as np
import statsmodels.api as sm

import ogive

os.environ.setdefault("OGIVE_COMPILE", "always")  # As in a process that has been fitting a while.


def table(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    score = X @ rng.standard_normal(columns) / columns**0.5
    return X, (score + rng.logistic(size=rows) > 0).astype(np.float64)


def best(call, repeat=3):
    return min(timeit.repeat(call, number=1, repeat=repeat))


def errors():
    X, y = table(1_000_000, 50)
    ones = np.column_stack([np.ones(len(X)), X])
    found = {}

    def ours(rows=None):
        found["ours"] = ogive.infer(X[:rows], y[:rows]).table["std_error"].to_numpy()

    def theirs(rows=None):
        found["theirs"] = sm.Logit(y[:rows], ones[:rows]).fit(disp=0).bse

    ours(5000), theirs(5000)
    fast, slow = best(ours, 5), best(theirs, 2)
    difference = np.abs(found["ours"] / found["theirs"] - 1).max()
    print(f"ogive {fast:.3f} s, statsmodels {slow:.2f} s: {slow / fast:.1f} times as fast")
    print(f"the standard errors differ by at most {difference:.0e} of their size")


def more():
    X, y = table(100_000, 20)
    result, peer = ogive.infer(X, y), sm.Logit(y, sm.add_constant(X)).fit(disp=0)
    groups = np.arange(len(y)) // 10
    calls = {
        "fit with Wald intervals": lambda: ogive.infer(X, y),
        "fit with HC3 errors": lambda: ogive.infer(X, y, robust="HC3"),
        "fit with 10,000 clusters": lambda: ogive.infer(X, y, cluster=groups),
        "fit with profile intervals": lambda: ogive.infer(X, y, intervals="profile"),
        "Firth with Wald intervals": lambda: ogive.infer(X, y, firth=True, intervals="wald"),
        "Firth with profile intervals": lambda: ogive.infer(X, y, firth=True),
        "likelihood-ratio tests": result.tests,
        "marginal effects": result.effects,
    }
    for name, call in calls.items():
        print(f"{name:32}{best(call, 2):7.3f} s")
    print(f"{'marginal effects, statsmodels':32}{best(peer.get_margeff, 1):7.3f} s")


def coverage_rates(tables):
    rng, truth, groups = np.random.default_rng(5), np.array([0.8, -0.5]), np.arange(240) // 4
    hits = {}
    for _ in range(tables):
        x, noise = rng.normal(size=(240, 2)), rng.normal(size=240)
        score = x @ truth
        binary = score + rng.logistic(size=240) > 0
        classes = (np.outer(score, [0, 1, -1]) + rng.gumbel(size=(240, 3))).argmax(axis=1)
        shared = np.repeat(x[::4], 4, axis=0)
        grouped = shared @ truth + noise + rng.normal(size=60)[groups]
        results = {
            "Wald, 240 rows": ogive.infer(x, binary),
            "profile, 100 rows": ogive.infer(x[:100], binary[:100], intervals="profile"),
            "Firth, 30 rows": ogive.infer(x[:30], binary[:30], firth=True),
            "multinomial, 240 rows": ogive.infer(x, classes, family="logistic"),
            "linear, 8 rows": ogive.infer(x[:8], (score + noise)[:8]),
            "HC3, unequal variances": ogive.infer(x, score + noise * x[:, 0], robust="HC3"),
            "60 clusters of 4": ogive.infer(shared, grouped, cluster=groups),
        }
        for name, result in results.items():
            low, high = (result.table[end].to_numpy()[1:3] for end in ("conf_low", "conf_high"))
            hits.setdefault(name, []).append((low < truth) & (truth < high))
    return {name: float(np.mean(each)) for name, each in hits.items()}


def coverage():
    for name, rate in coverage_rates(500).items():
        print(f"{name:32}{rate:7.1%}")


if __name__ == "__main__":
    parts = {"errors": errors, "more": more, "coverage": coverage}
    for part in sys.argv[1:] or parts:
        parts[part]()
