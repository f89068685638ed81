"""The estimators inside scikit-learn's machinery, and on the awkward rows that it hands them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer, log_loss, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline

import ogive
from ogive import LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV
from ogive.errors import InputError, OgiveWarning
from ogive.estimators import ridge_cv
from tests.oracle import table

CS = [0.01, 0.3, 10.0]


@pytest.mark.parametrize(
    "options", [{}, {"multi_class": "ovr"}, {"l1_ratio": 0.5}, {"class_weight": "balanced"}]
)
def test_a_class_without_weight_is_as_if_its_rows_were_dropped(options):
    X, y = table(classes=4, wild=False)
    kept = y != 1
    with pytest.warns(OgiveWarning, match="class 1 add up to zero"):
        model = LogisticRegression(**options, tol=1e-13).fit(X, y, 1.0 * kept)
    expected = LogisticRegression(**options, tol=1e-13).fit(X[kept], y[kept]).predict_proba(X)
    assert model.converged_
    assert_allclose(model.predict_proba(X), np.insert(expected, 1, 0, axis=1), atol=1e-6)


@pytest.mark.filterwarnings("ignore:The weights of class")
def test_a_class_without_weight_in_paths_tuning_warm_starts_and_bags():
    X, y = table(classes=3, wild=False)
    weight = 1.0 * (y != 0)
    assert not ogive.path(X, y, n_lambdas=5, sample_weight=weight).coef[:, 0].any()
    for cv in (3, "loo"):
        assert set(LogisticRegressionCV(cv=cv).fit(X, y, weight).predict(X)) == {1, 2}
    warm = LogisticRegression(warm_start=True).fit(X, y).fit(X, y, weight).fit(X, y)
    assert_allclose(warm.coef_, LogisticRegression().fit(X, y).coef_, atol=1e-5)
    y = np.r_[3, y[1:]]
    bag = BaggingClassifier(LogisticRegression(), random_state=0).fit(X, y)
    assert bag.score(X, y) > 0.9 * LogisticRegression().fit(X, y).score(X, y)


@pytest.mark.parametrize("multi_class", ["multinomial", "ovr"])
def test_a_fold_that_lacks_a_class_is_scored_on_the_others(multi_class):
    X, y = table(90, classes=3, wild=False)
    y[:2] = 3
    options = {"multi_class": multi_class, "tol": 1e-13}
    model = LogisticRegressionCV(Cs=CS, cv=KFold(3), **options).fit(X, y)
    fits = [LogisticRegression(C=C, **options).fit(X[30:], y[30:]) for C in CS]
    expected = [-log_loss(y[2:30], fit.predict_proba(X[2:30])) for fit in fits]
    assert_allclose(model.scores_[0][0], expected, rtol=1e-5)
    assert model.n_iter_.max() < 50


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.filterwarnings("ignore:The best of the")
def test_a_fold_with_one_class_does_not_sway_the_result(refit):
    X, y = table(90, wild=False)
    y[30:] = 0
    model = LogisticRegressionCV(Cs=CS, cv=KFold(3), refit=refit).fit(X, y)
    assert np.isnan(model.scores_[1][0]).all()
    assert model.converged_ and abs(model.intercept_[0]) < 10


def test_scorers_are_told_of_classes_that_a_fold_does_not_hold_out():
    X, y = np.arange(6.0)[:, None], np.repeat(["a", "b", "c"], 2)
    model = LogisticRegressionCV(Cs=[1e-9], cv=KFold(3), scoring="neg_brier_score").fit(X, y)
    assert_allclose(model.scores_["a"], -1.5, rtol=1e-6)  # Two classes get a half each.


@pytest.mark.parametrize("refit", [True, False])
def test_fold_fits_that_fall_short_are_reported(refit):
    model = LogisticRegressionCV(Cs=[10.0], solver="gd", max_iter=1, refit=refit)
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(*table())
    assert "in 5 of the 5 fits" in str(caught[0].message)
    assert not model.converged_ and model.gap_ > 1e-8 and model.n_iter_.max() == 1


@pytest.mark.parametrize("tol", [1e-2, 1e-4])
def test_a_loose_tolerance_converges_on_nearly_separated_classes(tol):
    model = LogisticRegressionCV(tol=tol, Cs=4, cv=2, max_iter=100, refit=False)
    assert model.fit(*load_iris(return_X_y=True)).n_iter_.max() < 20


def test_an_offset_is_routed_to_fit_and_score():
    X, y = table(wild=False)
    offset, folds = np.cos(np.arange(len(y))), list(KFold(3).split(X))
    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(offset=True).set_score_request(offset=True)
        scores = cross_validate(model, X, y, cv=folds, params={"offset": offset})["test_score"]
    for score, (train, test) in zip(scores, folds, strict=True):
        predicted = Ridge().fit(X[train], (y - offset)[train]).predict(X[test]) + offset[test]
        assert score == pytest.approx(r2_score(y[test], predicted))


def test_scorers_see_the_offset():
    X, y = table(wild=False)
    offset = np.cos(np.arange(len(y)))
    own, scored = (
        LogisticRegressionCV(Cs=CS, scoring=scoring).fit(X, y, offset=offset)
        for scoring in (None, "neg_log_loss")
    )
    assert_allclose(scored.scores_[1], own.scores_[1])
    expected = -log_loss(y, own.predict_proba(X, offset=offset))
    assert scored.score(X, y, offset=offset) == pytest.approx(expected)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("scoring", ["neg_mean_squared_error", "neg_mean_absolute_error"])
def test_ridge_is_tuned_with_an_offset(cv, scoring):
    X, y = table(wild=False)
    offset = np.cos(np.arange(len(y)))
    model = RidgeCV(cv=cv, scoring=scoring).fit(X, y, offset=offset)
    expected = RidgeCV(cv=cv, scoring=scoring).fit(X, y - offset)
    assert model.best_score_ == pytest.approx(expected.best_score_)
    assert_allclose(model.coef_, expected.coef_)


@pytest.mark.filterwarnings("ignore:The best of the")
def test_score_follows_the_scorers_request():
    X, y = table(wild=False)
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("accuracy").set_score_request(sample_weight=False)
        model = LogisticRegressionCV(Cs=CS, scoring=scorer).fit(X, y)
        assert model.score(X, y, sample_weight=1 + 9 * y) == np.mean(model.predict(X) == y)


def test_ridge_turns_to_folds_where_leave_one_out_is_too_large(monkeypatch):
    monkeypatch.setattr(ridge_cv, "MOST_ENTRIES", 30**2)
    X = sparse.random_array((60, 80), density=0.1, rng=0, format="csr")
    y, folds = X @ np.arange(80.0), KFold(5, shuffle=True, random_state=0)
    model = RidgeCV().fit(X, y)
    scores = cross_val_score(Ridge(model.alpha_), X, y, cv=folds, scoring="neg_mean_squared_error")
    assert model.best_score_ == pytest.approx(scores.mean(), rel=1e-5)


@pytest.mark.filterwarnings("ignore:.*levels that training lacked")
def test_a_grid_search_on_categories_matches_one_on_dummies():
    X, y = table(wild=False)
    frame = pd.DataFrame({"x": X[:, 0], "kind": pd.cut(X[:, 1], 4, labels=list("abcd"))})
    frame["word"] = np.where(X[:, 2] > 0, "up", "down")
    frame.loc[0, "word"] = "seen once"
    pipeline, grid = make_pipeline(LogisticRegression()), {"logisticregression__C": CS}
    coded, dummies = (
        GridSearchCV(pipeline, grid, scoring="neg_log_loss").fit(each, y).cv_results_
        for each in (frame, pd.get_dummies(frame))
    )
    assert_allclose(coded["mean_test_score"], dummies["mean_test_score"], rtol=1e-6)


def test_numbered_levels_match_across_libraries():
    X, y = table(wild=False)
    columns = {"x": X[:, 0], "grade": np.digitize(X[:, 1], [-0.5, 0.5])}
    frame = pd.DataFrame(columns).astype({"grade": "category"})
    model = LogisticRegression().fit(frame, y)
    assert_allclose(model.predict_proba(pl.DataFrame(columns)), model.predict_proba(frame))


def test_options_that_are_ignored_say_so():
    with pytest.warns(OgiveWarning, match="ignore the C"):
        LogisticRegression(penalty=None, C=4).fit(*table())


def test_a_bad_alpha_is_named():
    with pytest.raises(InputError, match=r"alphas\[1\] == -1, must be > 0"):
        RidgeCV(alphas=(1, -1)).fit(*table())


def test_sparse_labels_are_refused_clearly():
    X, y = table()
    with pytest.raises(TypeError, match="dense data is required"):
        LogisticRegression().fit(X, sparse.coo_array(y))
