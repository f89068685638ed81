"""The measures, against scikit-learn's."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import ogive
from ogive import InputError
from tests.tables.loans import loans

TRAIN, TEST = (
    loans(seed=seed).drop_nulls("city").with_columns(w=pl.col("loan_id") % 4 + 0.5)
    for seed in (0, 1)
)
WEIGHTS = {"sample_weight": TEST["w"]}


@pytest.mark.parametrize("positive", ["bad", "good"])
@pytest.mark.parametrize("formula", ["status ~ .", "status ~ city + member"], ids=["", "ties"])
def test_two_classes(formula, positive):
    model = ogive.fit(TRAIN, formula=formula, positive=positive, weights="w", lam=1, threshold=0.4)
    found = model.evaluate(TEST)
    y, p = TEST["status"] == positive, model.predict_table(TEST)[f"p_{positive}"]
    assert found.metrics == pytest.approx(
        {
            "log_loss": metrics.log_loss(y, p, **WEIGHTS),
            "auc": metrics.roc_auc_score(y, p, **WEIGHTS),
            "average_precision": metrics.average_precision_score(y, p, **WEIGHTS),
            "brier": metrics.brier_score_loss(y, p, **WEIGHTS),
            "accuracy": metrics.accuracy_score(y, p >= 0.4, **WEIGHTS),
            "precision": metrics.precision_score(y, p >= 0.4, **WEIGHTS),
            "recall": metrics.recall_score(y, p >= 0.4, **WEIGHTS),
        }
    )
    counts = metrics.confusion_matrix(TEST["status"], model.predict(TEST), **WEIGHTS)
    np.testing.assert_allclose(found.confusion.drop("actual"), counts)
    rows, predicted, observed = found.calibration.to_numpy().T
    assert (rows @ predicted, rows @ observed) == pytest.approx(
        (TEST["w"] @ p, TEST["w"].filter(y).sum())
    )
    assert (np.diff(predicted) > 0).all()


def test_three_classes():
    model = ogive.fit(TRAIN, "city", weights="w", lam=1)
    y, p = TEST["city"], model.predict_proba(TEST)
    indicators = y.to_numpy()[:, None] == model.classes
    assert model.evaluate(TEST).metrics == pytest.approx(
        {
            "log_loss": metrics.log_loss(y, p, **WEIGHTS),
            "auc": metrics.roc_auc_score(indicators, p, **WEIGHTS),
            "average_precision": metrics.average_precision_score(indicators, p, **WEIGHTS),
            "brier": metrics.brier_score_loss(y, p, **WEIGHTS),
            "accuracy": metrics.accuracy_score(y, model.predict(TEST), **WEIGHTS),
        }
    )


def test_linear():
    model = ogive.fit(TRAIN, "amount", weights="w", lam=1)
    pair = TEST["amount"], model.predict(TEST)
    assert model.evaluate(TEST).metrics == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(*pair, **WEIGHTS),
            "mae": metrics.mean_absolute_error(*pair, **WEIGHTS),
            "r2": metrics.r2_score(*pair, **WEIGHTS),
        }
    )


def test_one_class_missing_outcomes_and_unknown_classes():
    model = ogive.fit(TRAIN, "status", lam=1)
    assert model.evaluate(TEST.with_columns(status=pl.lit("good")))["auc"] is None
    gappy = TEST.with_columns(status=pl.when(pl.int_range(pl.len()) >= 5).then("status"))
    assert model.evaluate(gappy).metrics == pytest.approx(model.evaluate(TEST[5:]).metrics)
    with pytest.raises(InputError, match=r"'fair' in row 0 .* not one of the model's classes"):
        model.evaluate(TEST.with_columns(status=pl.lit("fair")))
