"""Threads as users expect them: limited when told, and safe among other threads and processes."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from ogive import LogisticRegression
from ogive.sources import MemoryBlocks, memory, thread_count
from tests.oracle import table

X, y = table(60_000, 30)


def coefficients(_=None, **options):
    return LogisticRegression(tol=1e-14, **options).fit(X, y).coef_


def run(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    ).stdout


def test_limits_are_respected():
    with threadpool_limits(1):
        assert thread_count(None) == thread_count(-1) == 1
        assert thread_count(3) == 3
    seen = MemoryBlocks(list(range(20)), 1).sweep(lambda _: [threading.get_ident()])
    assert set(seen) == {threading.get_ident()}


def test_a_sweep_adds_in_a_fixed_order():
    blocks = MemoryBlocks(list(range(50)), 3)
    assert blocks.sweep(lambda i: [i]) == blocks.sweep(lambda i: [i])
    assert blocks.map(lambda i: -i).items == [-i for i in range(50)]
    assert sorted(blocks.grouped(8).sweep(list)) == list(range(50))


def test_concurrent_fits_agree_and_restore_blas():
    alone, before = coefficients(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for coef in pool.map(coefficients, range(8)):
            np.testing.assert_array_equal(coef, alone)
    assert threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_fit():
    alone = coefficients()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_allclose(pool.apply_async(coefficients).get(60), alone, rtol=1e-9)


def test_grid_search_in_two_processes():
    searches = [
        GridSearchCV(
            LogisticRegression(), {"C": [1e-9, 1.0]}, cv=2, n_jobs=n, scoring="neg_log_loss"
        ).fit(X, y)
        for n in (1, 2)
    ]
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches), rtol=1e-6)


def test_an_interrupt_abandons_the_rest_of_a_pass():
    visited, interrupted = [], threading.Event()

    def visit(index):
        if index == 0:
            raise KeyboardInterrupt
        interrupted.wait(10)
        visited.append(index)

    with pytest.raises(KeyboardInterrupt):
        MemoryBlocks(list(range(1000)), 2).sweep(visit)
    interrupted.set()
    assert MemoryBlocks([1, 2, 3], 2).sweep(int) == 6
    assert len(visited) <= 1


def test_blocks_cover_every_row_once():
    from ogive.design import DenseDesign

    slices = memory.block_slices(DenseDesign(X), 7, len(X), 3).items
    assert len(slices) > 3
    np.testing.assert_array_equal(
        np.concatenate([np.arange(len(X))[s] for s in slices]), np.arange(len(X))
    )


def test_dense_fits_load_no_compiler():
    code = """
import sys, numpy as np, ogive
assert "sklearn" not in sys.modules and "scipy" not in sys.modules
X = np.random.default_rng(0).normal(size=(200, 150)); y = X[:, 0] > 0
for options in ({}, {"l1_ratio": 1.0}):
    ogive.LogisticRegression(**options).fit(X, y).predict_proba(X)
print("numba" in sys.modules)
"""
    assert run(code).strip() == "False"


def test_sparse_fits_need_nowhere_to_write():
    code = """
import numba.core.caching, scipy.sparse, ogive
numba.core.caching.CacheImpl._locator_classes = []  # As when no folder can be written.
print(ogive.Ridge(1e-9, fit_intercept=False).fit(scipy.sparse.eye(2), [3, 4]).coef_.round(3))
"""
    assert run(code).strip() == "[3. 4.]"
