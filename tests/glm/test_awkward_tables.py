"""Seeded tables that mix heavy tails, rare and repeated columns, near separation and weights."""

import numpy as np
import pytest
from scipy import sparse

from ogive import LogisticRegression
from ogive.optimize import METHODS
from tests.oracle import gap, logistic_cost, table


def awkward(seed):
    rng = np.random.default_rng(seed)
    rows, classes = rng.choice([20, 100, 600, 3000]), rng.choice([2, 2, 3, 6])
    X, y = table(rows, rng.choice([1, 3, 10, 20]), classes, seed, wild=rng.random() < 0.6)
    extras = [
        X[:, 0] * rng.standard_cauchy(rows),
        (rng.random((rows, 4)) < 3 / rows) * 10 ** rng.uniform(0, 3),
        np.column_stack([np.eye(4)[rng.integers(0, 4, rows)], X[:, 0]]),
        y + rng.normal(size=rows) / 10,
    ]
    X = np.column_stack([X, *(extra for extra in extras if rng.random() < 0.3)])
    weight = rng.exponential(size=rows) ** 2 if rng.random() < 0.3 else None
    return X, y, weight, 10 ** rng.uniform(-4, 3), rng.choice([np.asarray] * 3 + [sparse.csr_array])


@pytest.mark.parametrize("seed", range(60))
def test_ridge(seed):
    X, y, weight, lam, form = awkward(seed)
    solver = (["auto"] * 4 + list(METHODS))[seed % 10]
    model = LogisticRegression(C=1 / lam, solver=solver).fit(form(X), y, weight)
    assert model.converged_ and gap(model, X, y, lam, weight=weight) <= 1e-8


@pytest.mark.parametrize("seed", range(60, 100))
def test_lasso_beats_every_small_move(seed):
    X, y, weight, lam, form = awkward(seed)
    ratio = 1.0 if seed % 2 else 0.5
    model = LogisticRegression(C=1 / lam, l1_ratio=ratio).fit(form(X), y, weight)

    def cost(coef):
        intercept = model.intercept_ + (model.coef_ - coef) @ X.mean(axis=0)
        smooth = logistic_cost(X, y, coef, intercept, lam * (1 - ratio), weight)
        return smooth + lam * ratio * np.abs(coef).sum()

    units = np.eye(model.coef_.size).reshape(-1, *model.coef_.shape) / (X.std(axis=0) + 1e-9)
    moved = [cost(model.coef_ + size * unit) for unit in units[::3] for size in (1e-3, -1e-3)]
    assert model.converged_ and cost(model.coef_) <= min(moved) * (1 + 1e-8)
