"""statsmodels, definitions worked out the slow way, and simulation."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from msgspec.structs import replace
from scipy import optimize, special, stats

import ogive
from benchmarks.inference import coverage_rates
from tests.inference.births import births, close

DATA = births()
TERMS = "age + log(income) + race + smoke"
X = np.column_stack(
    [
        np.ones(len(DATA)),
        DATA.age,
        np.log(DATA.income),
        DATA.race == "other",
        DATA.race == "white",
        DATA.smoke,
    ]
)
CLASSES = np.unique(DATA.birth, return_inverse=True)[1]
ORACLES = {
    "low": sm.Logit(DATA.low.to_numpy(), X),
    "weight": sm.OLS(DATA.weight.to_numpy(), X),
    "birth": sm.MNLogit(CLASSES, X),
}


def oracle(outcome, **options):
    return ORACLES[outcome].fit(**options, **({} if outcome == "weight" else {"disp": 0}))


def logit_loss(X, y, firth=False):
    def loss(coef):
        score = X @ coef
        information = X.T * (special.expit(score) * special.expit(-score)) @ X
        penalty = np.linalg.slogdet(information)[1] / 2 if firth else 0
        return np.logaddexp(0, score).sum() - y @ score - penalty

    return loss


def least_with(loss, start, at, value):
    """Minimise a loss with one coefficient fixed, by a method that ogive does not have."""
    rest = np.delete(start, at)
    options = {"xatol": 1e-7, "fatol": 1e-12}
    return optimize.minimize(
        lambda free: loss(np.insert(free, at, value)), rest, method="Nelder-Mead", options=options
    ).fun


@pytest.mark.parametrize("outcome", ORACLES)
def test_as_statsmodels(outcome):
    result, known = ogive.infer(DATA, f"{outcome} ~ {TERMS}", level=0.9), oracle(outcome)
    close(result.table["estimate"], known.params.T)
    close(result.table["std_error"], known.bse.T)
    close(result.table["p_value"], known.pvalues.T)
    close(result.table.select("conf_low", "conf_high"), known.conf_int(0.1))
    close(result.log_likelihood, known.llf)
    if outcome == "weight":
        close([result.r_squared, result.adjusted_r_squared], [known.rsquared, known.rsquared_adj])
        close([result.statistic, result.p_value], [known.fvalue, known.f_pvalue])
        close(result.aic, known.aic + 2)
        race = known.f_test(np.eye(6)[3:5])
        close(result.tests().row(2)[1:], [2, race.fvalue, race.pvalue])
    else:
        close([result.aic, result.bic], [known.aic, known.bic])
        close([result.mcfadden_r2, result.statistic], [known.prsquared, known.llr], rtol=1e-6)
        smaller = type(known.model)(known.model.endog, X[:, [0, 1, 2, 5]]).fit(disp=0)
        close(result.tests()["statistic"][2], 2 * (known.llf - smaller.llf))


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_robust_linear_errors(kind):
    close(
        ogive.infer(DATA, f"weight ~ {TERMS}", robust=kind).table["std_error"],
        oracle("weight", cov_type=kind).bse,
    )


def test_robust_logistic_errors_differ_by_kind_as_in_r():
    fitted = oracle("low").predict()
    curvature, residual = fitted * (1 - fitted), DATA.low.to_numpy() - fitted
    bread = np.linalg.inv(X.T * curvature @ X)
    slack = 1 - curvature * np.vecdot(X @ bread, X)
    for kind, factor in {"HC0": 1, "HC1": 400 / 394, "HC2": 1 / slack, "HC3": slack**-2}.items():
        expected = bread @ (X.T * (residual**2 * factor) @ X) @ bread
        close(ogive.infer(DATA, f"low ~ {TERMS}", robust=kind).covariance, expected)


def test_robust_multinomial_errors():
    known, formula = oracle("birth"), f"birth ~ {TERMS}"
    bread, scores = known.cov_params(), known.model.score_obs(known.params)
    close(ogive.infer(DATA, formula, robust="HC0").covariance, bread @ scores.T @ scores @ bread)
    # HC3 adds up the Newton steps that leaving out each row would cause.
    steps = [
        np.linalg.solve(
            np.linalg.inv(bread) - np.kron(np.diag(p) - np.outer(p, p), np.outer(x, x)), score
        )
        for x, p, score in zip(X, known.predict()[:, 1:], scores, strict=True)
    ]
    close(ogive.infer(DATA, formula, robust="HC3").covariance, np.transpose(steps) @ steps)


@pytest.mark.parametrize("outcome", ["low", "weight"])
def test_clustered_errors(outcome):
    known = oracle(
        outcome, cov_type="cluster", cov_kwds={"groups": DATA.clinic}, use_t=outcome == "weight"
    )
    result = ogive.infer(DATA, f"{outcome} ~ {TERMS}", cluster="clinic", robust="HC1")
    close(result.table["std_error"], known.bse)
    close(result.table["p_value"], known.pvalues)
    race = known.wald_test(np.eye(6)[3:5], scalar=True)
    close(result.test("race").row(0)[2:], [race.statistic, race.pvalue])


@pytest.mark.parametrize("outcome", ORACLES)
@pytest.mark.parametrize(
    "options", [{}, {"robust": "HC1"}, {"robust": "HC3"}, {"cluster": "clinic"}]
)
def test_frequency_weights_are_repeated_rows(outcome, options):
    weighted = ogive.infer(
        DATA, f"{outcome} ~ {TERMS}", weights="copies", frequency=True, **options
    )
    repeated = ogive.infer(
        DATA.loc[DATA.index.repeat(DATA.copies)], f"{outcome} ~ {TERMS}", **options
    )
    close(weighted.covariance, repeated.covariance)
    close([weighted.bic, weighted.p_value], [repeated.bic, repeated.p_value])
    close(weighted.effects()["std_error"], repeated.effects()["std_error"])


def test_weights_that_are_not_whole_count_each_row_once():
    result = ogive.infer(DATA, f"weight ~ {TERMS}", weights=DATA.copies / 7, robust=False)
    known = sm.WLS(DATA.weight.to_numpy(), X, DATA.copies / 7).fit()
    close(result.table["std_error"], known.bse)
    close([result.log_likelihood, result.r_squared], [known.llf, known.rsquared])
    assert "not counts" in result.notes[0]
    sampled = ogive.infer(DATA, f"weight ~ {TERMS}", weights=1000 * DATA.copies, frequency=False)
    close(sampled.table["std_error"], known.HC0_se * (len(DATA) / (len(DATA) - 1)) ** 0.5)
    with pytest.raises(ogive.InputError, match="frequency"):
        ogive.infer(DATA, f"weight ~ {TERMS}", weights="copies")


def test_successes_out_of_trials_with_an_offset():
    data = DATA.assign(
        trials=DATA.copies + 2, wins=DATA.copies - 1 + DATA.low, shift=DATA.clinic / 40
    )
    result = ogive.infer(data, f"wins ~ {TERMS}", trials="trials", offset="shift")
    counts = np.column_stack([data.wins, data.trials - data.wins])
    known = sm.GLM(counts, X, sm.families.Binomial(), offset=data["shift"]).fit(tol=1e-14)
    close(result.table["std_error"], known.bse)
    close([result.log_likelihood, result.deviance], [known.llf, known.deviance])
    close(result.null_deviance, known.null_deviance, rtol=1e-7)
    with pytest.raises(ogive.InputError, match="not a count from 0 to its 'copies'"):
        ogive.infer(data, f"trials ~ {TERMS}", trials="copies")


def test_predictions_with_intervals():
    logistic = ogive.infer(DATA, f"low ~ {TERMS}").predict(DATA[:9])
    close(logistic, oracle("low").get_prediction(X[:9]).summary_frame())
    known = oracle("weight").get_prediction(X[:9])
    linear = ogive.infer(DATA, f"weight ~ {TERMS}")
    close(linear.predict(DATA[:9])[:, 2:], known.conf_int())
    close(linear.predict(DATA[:9], "prediction")[:, 2:], known.conf_int(obs=True))
    classes, known = ogive.infer(DATA, f"birth ~ {TERMS}"), oracle("birth")
    slopes = optimize.approx_fprime(
        known.params.ravel("F"), lambda coef: known.model.predict(coef.reshape(2, 6).T, X[:1])[0]
    )
    errors = np.sqrt(np.diag(slopes @ known.cov_params() @ slopes.T))
    close(classes.predict(DATA[:1])["std_error"], errors, rtol=1e-5)


def test_variance_inflation():
    found = ogive.infer(DATA, "weight ~ age + I(age^2) + race").vif()
    correlation = np.corrcoef([DATA.age, DATA.age**2, X[:, 3], X[:, 4]])
    close(found["vif"][:2], np.diag(np.linalg.inv(correlation))[:2])
    det = np.linalg.det
    close(found["vif"][2], det(correlation[:2, :2]) * det(correlation[2:, 2:]) / det(correlation))


@pytest.mark.parametrize("outcome", ORACLES)
def test_effects_go_through_every_term(outcome):
    terms = (
        "age * smoke + I(age^2) + spline(income, 3) + race * sqrt(income / age) + offset(age / 50)"
    )
    result = ogive.infer(DATA, f"{outcome} ~ {terms}", reference="race=white")
    record, effects = result.model.record, result.effects()

    def contrasts(model):
        def mean(**change):
            data = DATA.assign(**change)
            if outcome == "weight":
                return model.predict(data).mean(keepdims=True)
            return model.predict_proba(data).mean(axis=0)[int(outcome == "low") :]

        age, income = (
            (mean(**{x: DATA[x] + 1e-4}) - mean(**{x: DATA[x] - 1e-4})) / 2e-4
            for x in ("age", "income")
        )
        races = (mean(race=level) - mean(race="white") for level in ("black", "other"))
        return np.transpose([age, mean(smoke=1) - mean(smoke=0), income, *races]).ravel()

    assert effects["contrast"][:5].to_list() == [
        "slope",
        "1 vs 0",
        "slope",
        "black vs white",
        "other vs white",
    ]
    close(effects["estimate"], contrasts(result.model), rtol=1e-6)
    if outcome == "low":

        def moved(step):
            coef = np.array(record.coef)
            coef[0, record.encoder.order] += step[1:]
            return contrasts(
                ogive.Model(
                    replace(record, coef=coef.tolist(), intercept=[record.intercept[0] + step[0]])
                )
            )

        steps = 1e-3 * np.linalg.cholesky(result.covariance).T
        changes = [(moved(step) - moved(-step)) / 2e-3 for step in steps]
        close(effects["std_error"], np.linalg.norm(changes, axis=0), rtol=1e-5)


@pytest.mark.parametrize("firth", [False, True])
def test_profile_ends_are_where_the_deviance_is_critical(firth):
    rows = slice(0, 30)
    columns, y = X[rows][:, [0, 2, 5]], DATA.low.to_numpy()[rows]
    result = ogive.infer(columns[:, 1:], y, firth=firth, intervals="profile")
    loss, coef = logit_loss(columns, y, firth), result.table["estimate"].to_numpy()
    assert np.abs(optimize.approx_fprime(coef, loss)).max() < 1e-5
    for at, row in enumerate(result.table.iter_rows(named=True)):
        rises = [
            2 * (least_with(loss, coef, at, x) - loss(coef))
            for x in (row["conf_low"], row["conf_high"], 0)
        ]
        close(rises[:2], [stats.chi2.ppf(0.95, 1)] * 2, rtol=1e-6)
        close(row["lr_p_value"], stats.chi2.sf(rises[2], 1), rtol=1e-5)


def test_multinomial_profile_and_reference_class():
    result = ogive.infer(DATA, "birth ~ smoke", reference={"birth": "term"}, intervals="profile")
    # With one binary column the model is saturated, so each class is a logistic model of its own.
    pair = ogive.infer(
        DATA[DATA.birth != "early"], "birth ~ smoke", positive="late", intervals="profile"
    )
    late = result.table.filter(pl.col("class") == "late")
    close(late[:, 2:-1], pair.table[:, 1:-1], rtol=1e-6)


def test_intervals_cover_as_they_claim():
    rates = coverage_rates(100)  # Of 200 intervals each, so with a standard error of 0.015.
    assert all(0.9 <= rate < 0.995 for rate in rates.values()), rates
    assert 0.935 < np.mean(list(rates.values())) < 0.965
