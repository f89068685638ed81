"""Whether one of scikit-learn's solvers does a fit ten times faster than ogive."""

import multiprocessing
import signal
import time

import numpy as np
import scipy.sparse as sp
from sklearn import linear_model

from benchmarks.campaign.fitting import as_point, fit

SLOWDOWN = 10
PEER_GAP = 1e-6
SHORTEST_SECONDS = 0.02  # Quicker fits are mostly overhead, and are not compared.
TOLERANCES = (1e-3, 1e-4, 1e-6, 1e-8, 1e-11)


def outpaced(problem, seconds, least):
    """A sentence on the peer that is ten times faster, or None. `least` is the optimal cost."""
    if seconds < SHORTEST_SECONDS or not comparable(problem) or not least > 0:
        return None
    times = {
        name: time_apart(problem, peer, least, seconds / SLOWDOWN)
        for name, peer in peers(problem).items()
    }
    name = min(times, key=times.get)
    if seconds > SLOWDOWN * times[name]:
        seconds = min(seconds, fit(problem)[1])  # The first fit may have included compilation.
    if seconds >= SHORTEST_SECONDS and seconds > SLOWDOWN * times[name]:
        return f"slow: {seconds:.3f} s, against {times[name]:.4f} s for {name}"
    return None


def comparable(problem):
    """Whether scikit-learn has the same objective, and can be given the same input."""
    return (
        problem.route == "fit"
        and problem.loss in ("linear", "binary", "softmax")
        and problem.storage not in ("device", "Dask", "Dask on threads")
        and problem.offset is None
        and problem.options.keys() <= {"fit_intercept"}
    )


def peers(problem):
    lam, ratio, options = problem.lam, problem.l1_ratio, problem.options | {"max_iter": 10**6}
    if problem.loss != "linear":
        solvers = ["saga"] if ratio else ["lbfgs", "newton-cg", "newton-cholesky", "saga"]
        if problem.X.shape[1] * problem.targets().shape[1] > 5000 and not ratio:
            solvers.remove("newton-cholesky")  # Its Hessian would fill the memory.
        if problem.loss == "binary" and lam and ratio in (0, 1):
            solvers.append("liblinear")  # It penalises the intercept, but hardly when it is scaled.
        options |= {"C": 1 / lam if lam else np.inf, "l1_ratio": ratio, "intercept_scaling": 1000}
        return {name: linear_model.LogisticRegression(solver=name, **options) for name in solvers}
    if not ratio:
        solvers = ["sparse_cg", "lsqr", *([] if sp.issparse(problem.X) else ["cholesky", "svd"])]
        return {name: linear_model.Ridge(lam, solver=name, **options) for name in solvers}
    alpha = lam / (len(problem.y) if problem.weight is None else problem.weight.sum())
    found = {"coordinate descent": linear_model.ElasticNet(alpha, l1_ratio=ratio, **options)}
    if ratio == 1 and problem.weight is None and not sp.issparse(problem.X):
        found["LARS"] = linear_model.LassoLars(alpha, **options | {"max_iter": 5000})
    return found


def time_apart(problem, peer, least, limit):
    """Time a peer in a process of its own, because compiled solvers cannot be interrupted."""
    context = multiprocessing.get_context("fork")
    seconds = context.Value("d", np.inf, lock=False)
    process = context.Process(target=time_peer, args=(problem, peer, least, limit, seconds))
    process.start()
    process.join()
    return seconds.value


def time_peer(problem, peer, least, limit, seconds):
    """Tighten the peer's tolerance until it reaches the gap, and record that one fit's time."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # The alarm ends this process.
    X, objectives = problem.X, problem.objectives(problem.lam)
    if sp.issparse(X):  # scikit-learn wants 32-bit indices.
        X = sp.csr_matrix((X.data, X.indices.astype("i"), X.indptr.astype("i")), X.shape)
    keywords = {} if problem.weight is None else {"sample_weight": problem.weight}
    # The loosest tolerance runs twice, since a new process is slow in its first fit.
    for tol in (TOLERANCES[0], *TOLERANCES):
        if "tol" in peer.get_params():
            peer.set_params(tol=tol)
        signal.setitimer(signal.ITIMER_REAL, limit + SHORTEST_SECONDS)
        start = time.perf_counter()
        try:
            peer.fit(X, problem.y, **keywords)
        except (ValueError, ArithmeticError):
            return
        taken = time.perf_counter() - start
        signal.setitimer(signal.ITIMER_REAL, 0)
        points = np.split(as_point(peer.coef_, peer.intercept_), len(objectives), axis=1)
        cost = sum(each.cost(point) for each, point in zip(objectives, points, strict=True))
        if cost <= least * (1 + PEER_GAP):
            if seconds.value < np.inf or tol < TOLERANCES[0]:
                seconds.value = min(seconds.value, taken)
                return
            seconds.value = taken
