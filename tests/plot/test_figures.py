"""What the figures draw, held to scikit-learn's figures and to the models' own predictions."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import ogive
from ogive import plot
from ogive.errors import InputError
from tests.tables.loans import PENGUINS, loans

CHIPS = pd.read_csv(PENGUINS.with_name("chips.csv"))
X, Y = CHIPS[["test_1", "test_2"]], CHIPS["passed"]


@pytest.fixture
def ax():
    return Figure().subplots()


def curved(C, degree=6):
    return make_pipeline(
        PolynomialFeatures(degree, include_bias=False), ogive.LogisticRegression(C=C)
    )


def outline(ax):
    """The points of the boundary's lines."""
    sets = [each for each in ax.collections if isinstance(each, ContourSet) and not each.filled]
    return np.concatenate([path.vertices for each in sets for path in each.get_paths()])


def names(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_curved_boundary_is_where_the_probability_is_one_half(ax):
    pipeline = curved(10).fit(X, Y)
    points = pd.DataFrame(outline(plot.boundary(pipeline, X, Y, ax=ax)), columns=X.columns)
    np.testing.assert_allclose(pipeline.predict_proba(points), 0.5, atol=1e-3)
    assert (ax.get_xlabel(), names(ax)[0]) == ("test_1", "passed = 0")


def test_a_models_boundary_follows_its_threshold_and_skips_undefined_places(ax):
    model = ogive.fit(loans(), formula="status ~ log(amount) + rate", threshold=0.2)
    amount, rate = outline(plot.boundary(model, ax=ax)).T
    bad = model.predict_proba({"amount": amount, "rate": rate})[:, 0]
    np.testing.assert_allclose(bad[amount > 500], 0.2, atol=1e-3)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_a_boundary_among_classes_is_where_the_best_two_tie(ax, convert):
    birds = pd.read_csv(PENGUINS).dropna()
    pair = ["bill_length_mm", "bill_depth_mm"]
    frame = convert(birds[[*pair, "body_mass_g", "island"]])
    fitted = ogive.LogisticRegression().fit(frame, birds["species"])
    points = pd.DataFrame(
        outline(plot.boundary(fitted, frame, birds["species"], features=pair, ax=ax)), columns=pair
    )
    points = points.assign(body_mass_g=birds["body_mass_g"].median(), island="Biscoe")
    scores = np.sort(fitted.decision_function(points))
    assert np.median(scores[:, -1] - scores[:, -2]) < 1e-6


def test_a_long_table_is_sampled_without_losing_a_rare_class(ax):
    rows = np.random.default_rng(0).normal(size=(50_000, 2))
    y = np.arange(len(rows)) < 7
    plot.boundary(lambda rows: np.full(len(rows), 0.1), rows, y, ax=ax)
    assert [len(dots.get_offsets()) for dots in ax.collections] == [1999, 7]


def test_roc_and_precision_recall_agree_with_scikit_learn(ax):
    fitted = linear_model.LogisticRegression().fit(sparse.csr_array(X**2), Y)
    score = fitted.predict_proba(X.to_numpy() ** 2)[:, 1]
    plot.roc(fitted, sparse.csr_array(X**2), Y, ax=ax)
    expected = np.column_stack(metrics.roc_curve(Y, score, drop_intermediate=False)[:2]).round(9)
    assert {*map(tuple, ax.lines[0].get_xydata().round(9))} <= {*map(tuple, expected)}
    assert names(ax)[0] == f"AUC {metrics.roc_auc_score(Y, score):.3f}"
    (calm, alarms), (missed, caught) = metrics.confusion_matrix(Y, score >= 0.5)
    assert ax.lines[-1].get_xydata()[0] == pytest.approx(
        [alarms / (alarms + calm), caught / (caught + missed)]
    )
    plot.precision_recall(fitted, X.to_numpy() ** 2, Y, ax=ax)
    assert names(ax)[0] == f"average precision {metrics.average_precision_score(Y, score):.3f}"


def test_each_of_several_classes_has_its_own_curve(ax):
    model = ogive.fit(PENGUINS, formula="species ~ body_mass_g")
    truth, shares = pd.read_csv(PENGUINS)["species"], model.predict_proba(PENGUINS)
    assert names(plot.roc(model, PENGUINS, ax=ax))[:3] == [
        f"{name}: AUC {metrics.roc_auc_score(truth == name, share):.3f}"
        for name, share in zip(model.classes, shares.T, strict=True)
    ]


def test_with_no_data_a_model_shows_its_held_out_rows(ax):
    model = pickle.loads(pickle.dumps(ogive.fit(loans(), "status", linear=True)))
    held_out = model.summary.held_out
    plot.confusion(model, ax=ax)
    assert [int(text.get_text().split()[0]) for text in ax.texts[:4]] == np.ravel(
        held_out.counts
    ).tolist()
    plot.calibration(model, ax=(ax := Figure().subplots()))
    np.testing.assert_allclose(ax.lines[0].get_xydata(), held_out.calibration[:, 1:])
    assert ax.get_xlabel() == "Predicted probability of bad"
    plot.thresholds(model, ax=(ax := Figure().subplots()))
    assert ax.lines[0].get_ydata()[0] == pytest.approx(1000 * (loans()["status"] == "bad").mean())
    plot.validation_curve(model, ax=(ax := Figure().subplots()))
    np.testing.assert_allclose(ax.lines[0].get_ydata(), model.summary.losses)
    with pytest.raises(InputError, match="needs data"):
        plot.residuals(model)


def test_the_validation_curve_shows_both_ways_to_be_wrong(ax):
    plot.validation_curve(curved(1), X, Y, lambdas=[1e-5, 0.2, 1e4], ax=ax)
    training, held_out, flat = (np.array(line.get_ydata()) for line in ax.lines[:3])
    assert training[0] > training[1] > training[2]
    assert held_out[1] < held_out[0] < held_out[2]
    assert held_out[0] == pytest.approx(flat[0], abs=0.005)
    assert flat[0] == pytest.approx(metrics.log_loss(Y, np.full(len(Y), Y.mean())))


def test_a_model_and_an_estimator_give_the_same_curves():
    model = ogive.fit(CHIPS, "passed", degree=2, lam=0.5, standardize=False)
    for draw in (
        plot.learning_curve,
        lambda *a, ax: plot.validation_curve(*a, lambdas=[0.1, 5], ax=ax),
    ):
        first, second = Figure().subplots(2)
        draw(model, CHIPS, ax=first)
        draw(curved(2, degree=2), X, Y, ax=second)
        for ours, theirs in zip(first.lines, second.lines, strict=True):
            np.testing.assert_allclose(ours.get_xydata(), theirs.get_xydata(), rtol=2e-3)


@pytest.mark.parametrize(
    "estimator", [ogive.LogisticRegressionCV(), ogive.RidgeCV(), ogive.LinearRegression()]
)
def test_the_learning_curves_gap_closes(ax, estimator):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 6))
    y = rows.sum(axis=1) + rng.normal(size=400)
    y = y > 0 if hasattr(estimator, "predict_proba") else y
    plot.learning_curve(estimator.fit(rows, y), rows, y, ax=ax)
    gap = ax.lines[1].get_ydata() - ax.lines[0].get_ydata()
    assert gap[0] > 5 * abs(gap[-1])


def test_paths_pass_through_the_fitted_coefficients(ax):
    model = ogive.fit(loans(), formula="status ~ amount + rate", lam=2, l1_ratio=1)
    plot.path(model, lambdas=[2, 50], ax=ax)
    ends = {name: line.get_ydata()[-1] for name, line in zip(names(ax)[:2], ax.lines, strict=False)}
    assert ends == pytest.approx(
        dict(model.coefficients[1:].select("term", "per_sd").rows()), rel=1e-2
    )
    found = ogive.path(X, Y, n_lambdas=5)
    plot.path(found, ax=(ax := Figure().subplots()))
    assert sorted(line.get_ydata()[-1] for line in ax.lines) == sorted(found.coef[-1])


def test_convergence_draws_any_history_and_marks_divergence(ax):
    fitted = ogive.LogisticRegression(solver="gd", learning_rate=1).fit(X, Y)
    result = ogive.minimize(lambda x: (x @ x + 1, 2 * x), [1.0, 2.0])
    model = ogive.fit(CHIPS, "passed", lam=1)
    plot.convergence({"gd": fitted, "own": result, "table": model, "wild": [1, 9, np.inf]}, ax=ax)
    assert names(ax) == ["gd", "own", "table", "wild: diverged"]
    for line, costs in zip(
        ax.lines, (fitted.history_, result.history, model.summary.history), strict=False
    ):
        np.testing.assert_array_equal(line.get_ydata(), costs)


def test_odds_ratios_are_per_round_step_for_a_model_and_per_unit_otherwise(ax):
    model = ogive.fit(loans(), formula="status ~ amount + member")
    plot.odds_ratios(model, ax=ax)
    assert ax.get_yticklabels()[0].get_text() == "amount, per 1,000"
    assert ax.lines[0].get_xdata()[0] == pytest.approx(1000 * model.coefficients["estimate"][1])
    pipeline = curved(1, degree=2).fit(X, Y)
    plot.odds_ratios(pipeline, most=2, ax=(ax := Figure().subplots()))
    assert [text.get_text() for text in ax.get_yticklabels()] == ["test_1^2", "test_2^2"]


@pytest.mark.filterwarnings("ignore::ogive.errors.OgiveWarning")
def test_the_forest_plot_has_the_intervals_and_an_arrow_for_infinity(ax):
    data = loans().with_columns(sure=(pl.col("status") == "bad") & (pl.col("amount") > 8000))
    result = ogive.infer(data, "status ~ rate + sure", positive="bad")
    plot.odds_ratios(result, ax=ax)
    drawn = ax.collections[0].get_segments()[0][:, 0]
    np.testing.assert_allclose(drawn, result.table.select("conf_low", "conf_high").row(1))
    assert [(line.get_marker(), *line.get_ydata()) for line in ax.lines[1:-1]] == [(">", 1)]


@pytest.mark.parametrize(("formula", "bent"), [("y ~ x", True), ("y ~ x + I(x^2)", False)])
def test_residuals_bend_when_a_term_is_missing(ax, formula, bent):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, 3000)
    plot.residuals(ogive.fit({"x": x, "y": x**2 + rng.normal(size=3000)}, formula=formula), ax=ax)
    assert (np.abs(ax.lines[0].get_ydata()).max() > 1) == bent


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", ["boundary", "confusion", "roc", "odds_ratios", "path"])
def test_users_text_is_drawn_as_it_is(ax, name):
    labels = [r"$\bad{$", "_北京 서울", "<script>'\";--"]
    data = {labels[0]: X["test_1"], "[bold]\x1b": X["test_2"], "y": np.resize(labels, len(X))}
    getattr(plot, name)(ogive.fit(data, "y", lam=1), ax=ax)
    ax.figure.savefig(io.BytesIO(), format="png")  # As a formula, the first label would not parse.
    drawn = " ".join(text.get_text() for text in ax.findobj(Text))
    assert all(label[:9] in drawn for label in labels)
    assert "\x1b" not in drawn


def test_mistakes_are_named():
    fitted, linear = ogive.LogisticRegression().fit(X, Y), ogive.fit(loans(), "amount")
    for call, message in [
        (lambda: plot.roc(fitted), "needs X and y"),
        (lambda: plot.roc(fitted, X, Y[:5]), "one value for each"),
        (lambda: plot.roc(fitted, X, Y + 1), "y holds 2"),
        (lambda: plot.roc(linear), "for classes"),
        (lambda: plot.roc("model.json", X, Y), "not str"),
        (lambda: plot.boundary(linear), "no decision boundary"),
        (lambda: plot.boundary(ogive.fit(loans(), "status")), "features=, from 'amount'"),
        (lambda: plot.odds_ratios(linear), "Only a logistic"),
        (lambda: plot.validation_curve(ogive.LinearRegression(), X, Y), "with a penalty"),
        (lambda: plot.convergence(ogive.LogisticRegression()), "no history"),
        (lambda: plot.convergence(fitted, by="evaluation"), r"ogive\.compare"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_calibration_intervals_count_trials():
    dose, cured = np.arange(8.0), np.array([3, 6, 11, 17, 24, 30, 33, 37])
    grouped = {"dose": dose, "cured": cured, "treated": [40] * 8}
    single = {"dose": dose.repeat(40), "cured": (np.arange(40) < cured[:, None]).ravel() * 1}
    bars = []
    for data, trials in ((grouped, "treated"), (single, None)):
        model = ogive.fit(data, formula="cured ~ dose", trials=trials, lam=1)
        bars.append(plot.calibration(model, data).collections[0].get_segments())
    np.testing.assert_allclose(*bars, atol=1e-5)
