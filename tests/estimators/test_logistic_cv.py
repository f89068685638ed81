"""Tuning, against refitting every fold and every row by hand."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import linear_model
from sklearn.model_selection import GroupKFold, LeaveOneOut, cross_val_predict, cross_val_score

from ogive import LogisticRegression, LogisticRegressionCV
from tests.oracle import gap, table

CS = [10.0, 0.01, 0.3]


@pytest.mark.parametrize("scoring", [None, "accuracy", "neg_brier_score"])
@pytest.mark.parametrize(
    ("classes", "multi_class"), [(2, "multinomial"), (3, "multinomial"), (3, "ovr")]
)
@pytest.mark.filterwarnings("ignore:The best of the")
def test_scores_are_those_of_separate_fits(scoring, classes, multi_class):
    X, y = table(classes=classes)
    model = LogisticRegressionCV(
        Cs=CS, cv=3, scoring=scoring, multi_class=multi_class, tol=1e-14
    ).fit(X, y)
    each = [LogisticRegression(C=C, multi_class=multi_class, tol=1e-14) for C in CS]
    expected = [cross_val_score(m, X, y, cv=3, scoring=scoring or "neg_log_loss") for m in each]
    assert_allclose(model.scores_[1].T, expected, rtol=1e-6)
    assert_allclose(
        model.coef_,
        LogisticRegression(C=model.C_[0], multi_class=multi_class).fit(X, y).coef_,
        rtol=1e-4,
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("refit", [True, False])
def test_attributes_are_scikit_learns(classes, legacy, refit):
    X, y = table(90, classes=classes, wild=False)
    options = {
        "Cs": CS,
        "l1_ratios": np.array([0.2, 0.9]),
        "cv": 3,
        "scoring": "neg_log_loss",
        "refit": refit,
        "use_legacy_attributes": legacy,
        "tol": 1e-12,
    }
    ours = LogisticRegressionCV(**options).fit(X, y)
    theirs = linear_model.LogisticRegressionCV(solver="saga", max_iter=10**5, **options).fit(X, y)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    for name in ("C_", "l1_ratio_", "Cs_", "l1_ratios_", "coef_", "scores_", "coefs_paths_"):
        mine, other = getattr(ours, name), getattr(theirs, name)
        if isinstance(other, dict):
            assert mine.keys() == other.keys()
            mine, other = mine[1], other[1]
        assert np.shape(mine) == np.shape(other), name
        if name not in (
            "scores_",
            "coefs_paths_",
        ):  # saga stops early wherever all slopes are zero.
            assert_allclose(mine, other, atol=1e-5)


def test_rare_events_are_tuned_by_log_loss_inside_the_grid():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 10))
    y = (rng.random(len(X)) < expit(X[:, 0] - 5.5)).astype(int)
    model = LogisticRegressionCV().fit(X, y)
    assert model.Cs_.min() < model.C_[0] < model.Cs_.max()
    assert model.coef_[0, 0] == pytest.approx(1, abs=0.25)
    assert gap(model, X, y, 1 / model.C_[0]) <= 1e-8


def test_the_grid_reaches_the_smallest_column():
    X, y = table(wild=False)
    X = np.column_stack([X * 1e-4, np.random.default_rng(0).normal(size=(len(y), 2)) * 100])
    assert LogisticRegressionCV().fit(X, y).score(X, y) > 0.98 * LogisticRegression(
        penalty=None
    ).fit(X, y).score(X, y)


@pytest.mark.parametrize("top", [1e4, 1e-1])
def test_the_grid_widens_when_the_best_is_at_its_edge(monkeypatch, top):
    monkeypatch.setattr(LogisticRegressionCV, "_grid", lambda *_: top * np.geomspace(1, 0.01, 10))
    model = LogisticRegressionCV().fit(*table(80, 20, wild=False))
    assert len(model.Cs_) > 10 and model.Cs_.min() < model.C_[0] < model.Cs_.max()
    assert model.scores_[1].shape == (5, len(model.Cs_))


@pytest.mark.parametrize("options", [{}, {"multi_class": "ovr"}, {"l1_ratios": [1.0]}])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.filterwarnings("ignore:The best of the")
def test_approximate_leave_one_out_is_close_to_the_real_thing(options, classes):
    X, y = table(100, 4, classes, wild=False)
    options = {**options, "multi_class": "ovr"} if "l1_ratios" in options else options
    model = LogisticRegressionCV(Cs=[0.1, 10.0], cv="loo", **options).fit(X, y)
    for C, score in zip(model.Cs_, model.scores_[1].ravel(), strict=True):
        one = LogisticRegression(
            C=C, multi_class=model.multi_class, l1_ratio=float("l1_ratios" in options)
        )
        left_out = cross_val_predict(one, X, y, cv=LeaveOneOut(), method="predict_log_proba")
        real, training = (
            logs[np.arange(100), y].mean()
            for logs in (left_out, one.fit(X, y).predict_log_proba(X))
        )
        assert abs(score - real) < 0.25 * (training - real)


@pytest.mark.filterwarnings("ignore:The best of the")
def test_groups_reach_the_splitter_with_and_without_routing():
    X, y = table()
    groups = np.arange(len(y)) % 7
    by_hand = LogisticRegressionCV(Cs=CS, cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    for routing in (False, True):
        with sklearn.config_context(enable_metadata_routing=routing):
            model = LogisticRegressionCV(Cs=CS, cv=GroupKFold(3)).fit(X, y, groups=groups)
        assert_allclose(model.scores_[1], by_hand.scores_[1])


@pytest.mark.parametrize("multi_class", ["multinomial", "ovr"])
@pytest.mark.parametrize("classes", [2, 3])
def test_log_loss_by_name_is_scikit_learns_scorer(classes, multi_class):
    from sklearn.metrics import get_scorer

    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(200, 3)), rng.uniform(0.5, 2, 200)
    y = (X[:, :classes] + rng.gumbel(size=(200, classes))).argmax(axis=1)
    options = {"Cs": 4, "cv": 3, "multi_class": multi_class, "use_legacy_attributes": False}
    named, called = (
        LogisticRegressionCV(scoring=each, **options).fit(X, y, sample_weight=weight)
        for each in ("neg_log_loss", get_scorer("neg_log_loss"))
    )
    np.testing.assert_allclose(named.scores_, called.scores_, rtol=1e-10)
