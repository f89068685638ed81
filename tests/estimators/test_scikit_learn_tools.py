"""Our models inside scikit-learn's pipelines and searches, and as its own classes."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import ogive
from tests.workflows.test_scorecard import applicants

DATA = applicants(600).assign(age=lambda d: d.age % 90)
FRAME, STATUS = DATA.drop(columns="status"), DATA.status
NUMBERS, THREE = DATA[["age", "noise"]], np.array(["x", "y", "z"])[DATA.age // 27]


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (ogive.LogisticRegression(C=0.3, l1_ratio=0.5), STATUS),
        (ogive.LogisticRegression(), THREE),
        (ogive.LogisticRegression(multi_class="ovr"), THREE),
        (ogive.LogisticRegressionCV(Cs=3, cv=3), STATUS == "bad"),
        (ogive.Ridge(2.0), DATA.age**0.5),
        (ogive.RidgeCV(), NUMBERS**2),
        (ogive.LinearRegression(fit_intercept=False), DATA.age**0.5),
    ],
)
@pytest.mark.parametrize("kind", ["array", "numbers", "pandas", "polars"])
def test_a_converted_model_predicts_the_same_and_needs_no_ogive(model, y, kind):
    mixed = DATA[["age", "job", "noise"]].assign(floor=(DATA.age % 3).astype("category"))
    mixed = mixed.astype({"job": "string"})  # Its gaps are NA.
    X = {"array": NUMBERS.to_numpy(), "numbers": NUMBERS, "pandas": mixed}.get(kind)
    X = pl.from_pandas(mixed.drop(columns="floor")) if X is None else X
    with warnings.catch_warnings(action="ignore", category=ogive.AliasWarning):
        model = clone(model).fit(X, y)
    converted = model.to_sklearn()
    assert b"ogive" not in pickle.dumps(converted)
    for method in filter(lambda name: hasattr(model, name), ("predict_proba", "decision_function")):
        np.testing.assert_allclose(
            getattr(converted, method)(X), getattr(model, method)(X), atol=1e-11
        )
    assert converted.predict(X).ravel().tolist() == pytest.approx(model.predict(X).ravel().tolist())
    assert converted.score(X, y) == pytest.approx(model.score(X, y))


def test_a_converted_model_keeps_its_penalty_and_shares_no_array():
    tuned = ogive.LogisticRegressionCV(cv=3).fit(NUMBERS, STATUS)
    converted = tuned.to_sklearn()
    again = clone(converted).set_params(tol=1e-10, solver="newton-cholesky").fit(NUMBERS, STATUS)
    np.testing.assert_allclose(again.coef_, tuned.coef_, rtol=1e-3)
    assert not np.shares_memory(converted.coef_, tuned.coef_)


def test_a_table_classifier_is_fit_with_its_options():
    options = {"decreasing": "income", "cost": "fn=4"}
    found = ogive.TableClassifier(**options).fit(FRAME, STATUS)
    expected = ogive.fit(DATA, "status", **options)
    np.testing.assert_allclose(found.predict_proba(FRAME), expected.predict_proba(DATA), rtol=1e-9)
    assert found.predict(FRAME).tolist() == expected.predict(DATA).tolist()
    assert found.model_.positive == "bad" and found.feature_names_in_.tolist() == [*FRAME]
    assert found.decision_function(FRAME) == pytest.approx(-expected.decision_function(DATA))


@pytest.mark.filterwarnings("ignore:.*that is a leak")
@pytest.mark.parametrize(
    "labels", [["NA", "None", "na"], ["10", "9", "b"], [3, -1, 20], [True, False]]
)
def test_classes_are_scikit_learns(labels):
    y = np.array(labels)[DATA.age * len(labels) // 90]
    model = ogive.TableClassifier(lam=0.1).fit(FRAME, y)
    assert model.classes_.tolist() == sorted(labels) and model.score(FRAME, y) > 0.9
    assert (model.classes_[model.predict_proba(FRAME).argmax(axis=1)] == model.predict(FRAME)).all()


@pytest.mark.filterwarnings("ignore:.*that is a leak")
def test_pipelines_searches_formulas_and_weights():
    steps = make_pipeline(FunctionTransformer(), ogive.TableClassifier())
    grid = {"tableclassifier__formula": ["~ noise", "y ~ smooth(income) + job"]}
    search = GridSearchCV(steps, grid, cv=2, scoring="roc_auc").fit(FRAME, STATUS)
    assert search.best_index_ == 1 and search.best_score_ > 0.65
    counts, copies = DATA.age // 20, DATA.index % 3
    assert cross_val_score(ogive.TableRegressor(family="poisson"), FRAME, counts, cv=2).min() > 0.8
    weighted = ogive.TableRegressor("~ age", lam=0).fit(FRAME, DATA.noise, sample_weight=copies)
    line = np.polyfit(DATA.age, DATA.noise, 1, w=np.sqrt(copies))
    assert weighted.predict(FRAME) == pytest.approx(np.polyval(line, DATA.age))


def test_columns_with_no_names_go_by_position_and_declared_orders_hold():
    array = NUMBERS.to_numpy()
    model = ogive.TableRegressor(ignore="0", lam=0).fit(
        pd.DataFrame(array), 2 * array[:, 1] + DATA.index % 2
    )
    assert model.predict(array) == pytest.approx(model.predict(pd.DataFrame(array)))
    grade = pd.Series(pd.Categorical(THREE, ["y", "z", "x"], ordered=True))
    ordinal = ogive.TableClassifier(family="ordinal", lam=1).fit(array[:, 1:], grade)
    assert ordinal.model_.classes.tolist() == ["y", "z", "x"]
    with pytest.raises(ogive.InputError, match="from low to high"):
        ordinal.fit(array, THREE)


def test_skops_takes_both_kinds():
    table = ogive.TableClassifier().fit(FRAME, STATUS)
    saved = skops.io.dumps(table)
    trusted = ["ogive.workflows.estimators.TableClassifier"]
    assert skops.io.get_untrusted_types(data=saved) == trusted
    assert (skops.io.loads(saved, trusted).predict_proba(FRAME) == table.predict_proba(FRAME)).all()
    plain = ogive.LogisticRegression().fit(NUMBERS, STATUS).to_sklearn()
    assert (skops.io.loads(skops.io.dumps(plain)).coef_ == plain.coef_).all()


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
@parametrize_with_checks([ogive.TableClassifier(lam=1.0), ogive.TableRegressor(lam=0.01)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
