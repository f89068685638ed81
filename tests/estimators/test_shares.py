"""Shares of successes as y, against a row for each trial."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, xlogy
from sklearn.model_selection import KFold

import ogive
from ogive import InputError, LogisticRegression, LogisticRegressionCV

RNG = np.random.default_rng(5)
X, TRIALS = RNG.normal(size=(60, 3)), RNG.integers(1, 9, 60)
SHARES = RNG.binomial(TRIALS, expit(X @ [1, -0.5, 0] - 1)) / TRIALS
EACH_X = np.repeat(X, TRIALS, axis=0)
EACH_Y = np.concatenate([np.arange(n) < round(n * p) for n, p in zip(TRIALS, SHARES, strict=True)])


@pytest.mark.parametrize(
    "options", [{}, {"l1_ratio": 1.0}, {"class_weight": "balanced"}, {"class_weight": {0: 3}}]
)
def test_the_fit_is_that_of_a_row_for_each_trial(options):
    model = LogisticRegression(**options, tol=1e-14).fit(X, SHARES, TRIALS)
    expected = LogisticRegression(**options, tol=1e-14).fit(EACH_X, 1 * EACH_Y)
    assert model.classes_.tolist() == [0, 1]
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)
    assert model.score(X, SHARES, TRIALS) == pytest.approx(expected.score(EACH_X, EACH_Y))


def test_a_path():
    found = ogive.path(X, SHARES, n_lambdas=4, family="logistic", sample_weight=TRIALS, tol=1e-14)
    expected = ogive.path(EACH_X, EACH_Y, n_lambdas=4, tol=1e-14)
    assert_allclose(found.lambdas, expected.lambdas)
    assert_allclose(found.coef, expected.coef, atol=1e-6)
    assert ogive.path(X, SHARES, n_lambdas=2).classes is None


def test_folds_are_scored_by_log_loss():
    model = LogisticRegressionCV(Cs=[1.0], cv=KFold(2), tol=1e-14).fit(X, SHARES, TRIALS)
    fold = LogisticRegression(tol=1e-14).fit(X[30:], SHARES[30:], TRIALS[30:])
    logs = xlogy(np.c_[1 - SHARES, SHARES], fold.predict_proba(X)).sum(axis=1)
    assert model.scores_[1][0, 0] == pytest.approx(np.average(logs[:30], weights=TRIALS[:30]))
    with pytest.raises(InputError, match="shares is scored by log loss"):
        LogisticRegressionCV(scoring="roc_auc").fit(X, SHARES)


@pytest.mark.parametrize("cv", [None, "loo"])
def test_tuning_shares_that_are_all_small(cv):
    model = LogisticRegressionCV(cv=cv).fit(X, SHARES / 10, TRIALS * 10)
    assert model.converged_ and model.coef_[0, 0] > 0.3


def test_partitions_that_hold_no_fraction():
    order = np.argsort(SHARES)  # The first partition is all zeros.
    rows, shares = (da.from_array(each[order], 10) for each in (X, SHARES))
    model = LogisticRegression(class_weight="balanced", tol=1e-14)
    expected = model.fit(X, SHARES, TRIALS).coef_
    assert_allclose(model.fit(rows, shares, TRIALS[order]).coef_, expected, atol=1e-6)
    with pytest.raises(InputError, match="continuous"):
        model.fit(rows, np.r_[np.full(10, 2.0), SHARES[10:]])


@pytest.mark.parametrize("y", [SHARES - 0.1, SHARES * 1.5])
def test_other_fractions_are_refused(y):
    with pytest.raises(InputError, match=r"continuous.*from 0 to 1"):
        LogisticRegression().fit(X, y)
