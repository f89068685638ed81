"""The rules that choose λ, against held-out losses that are worked out by hand."""

import numpy as np
import pytest
from scipy.stats import sem
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict, cross_val_score

import ogive
from ogive import InputError, LogisticRegression, LogisticRegressionCV, OgiveWarning, Ridge, RidgeCV
from ogive.cli import main
from ogive.sources import memory
from tests.oracle import table

LAMBDAS = np.geomspace(0.1, 1e3, 21)
SPLIT = [(np.arange(60), np.arange(60, 120))]


def within_one_error(losses):
    """The rule, for losses as (strengths, folds or rows). It must differ from the minimum."""
    means = np.mean(losses, axis=1)
    chosen = LAMBDAS[means <= means.min() + sem(losses[means.argmin()])].max()
    assert LAMBDAS[means.argmin()] < chosen < LAMBDAS.max()
    return pytest.approx(chosen)


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("scoring", ["neg_log_loss", None])
def test_logistic_folds(scoring, refit):
    X, y = table(120, 8, wild=False)
    each = (LogisticRegression(C=1 / lam) for lam in LAMBDAS)
    losses = [-cross_val_score(model, X, y, cv=4, scoring="neg_log_loss") for model in each]
    model = LogisticRegressionCV(Cs=1 / LAMBDAS, cv=4, scoring=scoring, rule="1se", refit=refit)
    assert 1 / model.fit(X, y).C_[0] == within_one_error(losses)


def test_one_logistic_split_takes_its_error_from_the_rows():
    X, y = table(120, 8, wild=False)
    fits = (LogisticRegression(C=1 / lam).fit(X[:60], y[:60]) for lam in LAMBDAS)
    losses = [-fit.predict_log_proba(X)[np.arange(120), y][60:] for fit in fits]
    model = LogisticRegressionCV(Cs=1 / LAMBDAS, cv=SPLIT, rule="1se").fit(X, y)
    assert 1 / model.C_[0] == within_one_error(losses)


def test_logistic_leave_one_out():
    X, y = table(120, 8, wild=False)
    best, simple = (LogisticRegressionCV(cv="loo", rule=rule).fit(X, y) for rule in ("min", "1se"))
    assert simple.Cs_.min() < simple.C_[0] < best.C_[0]


def test_ridge_folds():
    X, y = table(120, 8, classes=0, wild=False)
    losses = [-cross_val_score(Ridge(lam), X, y, cv=KFold(4)) for lam in LAMBDAS]
    model = RidgeCV(LAMBDAS, cv=KFold(4), rule="1se").fit(X, y)
    assert model.alpha_ == within_one_error(losses)
    assert model.best_score_ == pytest.approx(-losses[list(LAMBDAS).index(model.alpha_)].mean())


def test_one_ridge_split_takes_its_error_from_the_rows():
    X, y = table(120, 8, classes=0, wild=False)
    losses = [(Ridge(lam).fit(X[:60], y[:60]).predict(X) - y)[60:] ** 2 for lam in LAMBDAS]
    assert RidgeCV(LAMBDAS, cv=SPLIT, rule="1se").fit(X, y).alpha_ == within_one_error(losses)


def test_ridge_leave_one_out_for_each_target():
    X, y = table(40, 4, classes=0, wild=False)
    Y = np.c_[y, y + 2 * X[:, 0]]
    losses = np.array(
        [(cross_val_predict(Ridge(lam), X, Y, cv=LeaveOneOut()) - Y) ** 2 for lam in LAMBDAS]
    )
    apart = RidgeCV(LAMBDAS, rule="1se", alpha_per_target=True).fit(X, Y)
    assert apart.alpha_.tolist() == [within_one_error(losses[..., at]) for at in range(2)]
    assert RidgeCV(LAMBDAS, rule="1se").fit(X, Y).alpha_ == within_one_error(losses.mean(axis=2))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (RidgeCV(rule="1SE"), "Did you mean '1se'"),
        (LogisticRegressionCV(rule="best"), "rule must be one of"),
        (RidgeCV(rule="1se", scoring="r2"), "needs a standard error"),
        (LogisticRegressionCV(rule="1se", cv=SPLIT, scoring="roc_auc"), "needs a standard error"),
    ],
)
def test_a_rule_that_cannot_be_followed(model, cause):
    with pytest.raises(InputError, match=cause):
        model.fit(*table(120))


@pytest.mark.parametrize(
    ("model", "edge"),
    [
        (LogisticRegressionCV(Cs=[1e-7, 1e-5, 1e-6]), "Cs given, 1e-05,"),
        (LogisticRegressionCV(Cs=[30, 300], cv="loo"), "Cs given, 30,"),
        (RidgeCV([1e3, 1e4, 1e5]), "alphas given, 1000,"),
        (RidgeCV([0.01, 0.1, 1], cv=3), "alphas given, 1,"),
    ],
)
def test_a_grid_that_ends_too_soon_says_so(model, edge):
    with pytest.warns(OgiveWarning, match=f"{edge} is at the edge"):
        model.fit(*table(80, 20, wild=False))


def test_no_word_of_an_edge_with_nothing_beyond_it_or_that_nobody_chose():
    X, _ = table(80, 20, wild=False)
    assert RidgeCV([0, 10, 100], cv=3).fit(X, X[:, 0]).alpha_ == 0
    noise = np.linalg.qr(np.c_[np.ones(80), X, np.arange(80)])[0][:, -1]  # No column predicts it.
    assert RidgeCV([1e5, 1e6, 1e7]).fit(X, noise).alpha_ == 1e7
    assert RidgeCV().fit(X, noise).alpha_ == 10


def test_separation_is_named_without_a_refit_and_on_a_path():
    X, y = table(wild=False)
    X[:, 2], factors = y * (X[:, 0] > 0), [1, 1, 0, 1, 1]
    with pytest.warns(ConvergenceWarning) as caught:
        model = LogisticRegressionCV(Cs=[1], penalty_factor=factors, refit=False).fit(X, y)
        ogive.path(X, y, lambdas=[1], penalty_factor=factors)
    assert model.separated_ == ["x2"] and all("'x2'" in str(each.message) for each in caught[1:])


def test_an_offset_keeps_the_limit_on_threads(monkeypatch):
    X, y = table(300_000, classes=0, wild=False)
    asked = []
    monkeypatch.setattr(memory, "thread_count", lambda threads: asked.append(threads) or 1)
    for cv in (None, 2):
        RidgeCV(n_jobs=1, cv=cv).fit(X, y, offset=X[:, 0])
    assert set(asked) == {1}


def columns(rows=200, classes=2):
    X, y = table(rows, 8, classes, wild=False)
    return {**{f"x{at}": each for at, each in enumerate(X.T)}, "y": y}


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_table_is_tuned_by_the_rule(classes, l1_ratio):
    data = columns(classes=classes)
    best, simple = (
        ogive.fit(data, "y", l1_ratio=l1_ratio, rule=rule).summary for rule in ("min", "1se")
    )
    assert simple.losses == best.losses and simple.converged
    assert best.lam < simple.lam < simple.lambdas[0]


def test_the_rule_on_the_command_line(tmp_path):
    data, saved = tmp_path / "data.csv", tmp_path / "model.json"
    np.savetxt(data, np.transpose(list(columns().values())), delimiter=",")
    with pytest.raises(SystemExit):
        main(["fit", str(data), "-t", "9", "--rule", "1se", "-o", str(saved)])
    assert ogive.load(saved).summary.lam == ogive.fit(data, 9, rule="1se").summary.lam
    with pytest.raises(InputError, match="not both"):
        ogive.fit(data, 9, lam=1, rule="1se")


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "gd", "learning_rate": 0.01, "max_iter": 8},
        {"solver": "gd", "learning_rate": 1e-6, "max_iter": 50},
    ],
)
def test_held_out_quality_is_that_of_a_model_that_stops_short(classes, options):
    data, measure = columns(600, classes), "log_loss" if classes else "rmse"
    with pytest.warns(OgiveWarning) as caught:
        model = ogive.fit(data, "y", lam=1, **options)
    assert "5 of the 5 fits behind the held-out quality" in str(caught[-1].message)
    assert model.summary.held_out[measure] == pytest.approx(model.evaluate(data)[measure], rel=0.01)


def test_a_class_of_one_row_does_not_swamp_the_held_out_quality():
    data = columns(classes=3)
    usual = ogive.fit(data, "y").summary.held_out["log_loss"]
    data["y"][7] = 3
    assert ogive.fit(data, "y").summary.held_out["log_loss"] < usual + 0.1
