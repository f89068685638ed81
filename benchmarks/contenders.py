"""Each library's ways of doing each kind of job, through its public call.

A contender is made for a kind of job and a strength λ, and takes (X, y, tol, threads). It returns a
fitted model and is judged on that, or for a prediction job returns the call to time. The likeliest
winners come first.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np
from scipy import sparse

ALPHAS = np.logspace(-2, 4, 50)
NO_LIMIT = 100_000


def path_lambdas(X, y):
    top = np.abs((y - y.mean()) @ X).max()
    return top * np.geomspace(1, 1e-2, 100)


def _model(coef, intercept):
    return SimpleNamespace(coef_=coef, intercept_=intercept)


def _predictions(kind, model, X, y):
    model.fit(X[:1000], y[:1000])
    return partial(model.predict_proba, X[:1] if kind == "proba-one" else X)


def ogive(kind, X, y, lam=1.0):
    import ogive

    def trace(X, y, tol, threads):
        path = ogive.path(X, y, min_ratio=1e-2, tol=tol or 1e-8)
        return _model(path.coef, path.intercept)

    def fit(X, y, tol, threads):
        model = {
            "logistic": partial(ogive.LogisticRegression, C=1 / lam),
            "ovr": partial(ogive.LogisticRegression, multi_class="ovr"),
            "lasso": partial(ogive.LogisticRegression, C=1 / lam, l1_ratio=1.0),
            "cv": ogive.LogisticRegressionCV,
            "ridge": partial(ogive.Ridge, lam),
            "ols": ogive.LinearRegression,
            "ridge-cv": partial(ogive.RidgeCV, ALPHAS),
        }.get(kind, ogive.LogisticRegression)()
        if tol and kind in ("logistic", "ovr", "lasso"):
            model.tol = tol
        return _predictions(kind, model, X, y) if kind.startswith("proba") else model.fit(X, y)

    def firth(X, y, tol, threads):
        estimates = ogive.infer(X, y, firth=True, intervals="wald").table["estimate"].to_numpy()
        return _model(estimates[1:], estimates[0])

    return {"default": {"path": trace, "firth": firth}.get(kind, fit)}


def _scikit_learn_style(library, solvers, kind, lam):
    from sklearn.multiclass import OneVsRestClassifier

    def fit(solver, X, y, tol, threads):
        options = {"solver": solver, "tol": tol, "max_iter": NO_LIMIT}
        if kind == "ridge":
            return library.Ridge(lam, **options).fit(X, y)
        if kind == "ols":
            return library.LinearRegression().fit(X, y)
        if kind == "ridge-cv":
            return library.RidgeCV(ALPHAS).fit(X, y)
        if kind == "cv":
            return library.LogisticRegressionCV(scoring="neg_log_loss", **options).fit(X, y)
        if kind.startswith("proba"):
            return _predictions(kind, library.LogisticRegression(), X, y)
        # LIBLINEAR penalises its intercept, which a large scaling makes negligible.
        model = library.LogisticRegression(
            C=1 / lam,
            l1_ratio=float(kind == "lasso"),
            intercept_scaling=100 if solver == "liblinear" else 1,
            **options,
        )
        if kind != "ovr":
            return model.fit(X, y)
        models = OneVsRestClassifier(model).fit(X, y).estimators_
        return _model([m.coef_[0] for m in models], [m.intercept_[0] for m in models])

    return {solver: partial(fit, solver) for solver in solvers}


def sklearn(kind, X, y, lam=1.0):
    from sklearn import linear_model

    solvers = ["newton-cg", "lbfgs", "liblinear", "sag", "saga"]
    size = X.shape[1] * (len(np.unique(y)) if kind == "logistic" else 1)
    solvers.insert(0 if size < 1_600 else 2, "newton-cholesky")
    special = {
        "ridge": ["cholesky", "lsqr", "sparse_cg", "svd", "sag"],
        "lasso": ["liblinear", "saga"],
        "path": [],
        "firth": [],
        **{other: ["default"] for other in ("ols", "ridge-cv", "proba", "proba-one")},
    }
    if size > 10_000:
        solvers.remove("newton-cholesky")
    return _scikit_learn_style(linear_model, special.get(kind, solvers), kind, lam)


def sklearnex(kind, X, y, lam=1.0):
    from sklearnex import linear_model

    smooth = ["lbfgs", "newton-cg"]
    solvers = {"logistic": smooth, "ovr": smooth, "ridge": ["auto"], "ols": ["default"]}
    return _scikit_learn_style(linear_model, solvers.get(kind, []), kind, lam)


def glum(kind, X, y, lam=1.0):
    from glum import GeneralizedLinearRegressor

    def fit(solver, X, y, tol, threads):
        options = {
            "family": "binomial",
            "gradient_tol": tol,
            "max_iter": NO_LIMIT,
            "solver": solver,
        }
        if kind != "path":
            ratio = float(kind == "lasso")
            return GeneralizedLinearRegressor(alpha=lam / len(y), l1_ratio=ratio, **options).fit(
                X, y
            )
        alphas = list(path_lambdas(X, y) / len(y))
        model = GeneralizedLinearRegressor(
            alpha=alphas, alpha_search=True, l1_ratio=1, **options
        ).fit(X, y)
        return _model(model.coef_path_, model.intercept_path_)

    solvers = {"logistic": ["irls-ls", "lbfgs"], "lasso": ["irls-cd"], "path": ["irls-cd"]}
    return {s: partial(fit, s) for s in solvers.get(kind, []) if y.max() == 1}


def liblinear(kind, X, y, lam=1.0):
    from liblinear.liblinearutil import train

    def fit(X, y, tol, threads):
        method = 6 if kind == "lasso" else 0
        options = f"-q -s {method} -c {1 / lam} -B 1 -R -e {tol} -m {threads}"
        model = train(y, sparse.csr_matrix(X), options)
        outputs = 1 if model.nr_class == 2 else model.nr_class
        weights = np.ctypeslib.as_array(model.w, (model.nr_feature + 1, outputs)).T
        labels = model.get_labels()
        weights = weights * (2 * labels[0] - 1) if outputs == 1 else weights[np.argsort(labels)]
        slopes = np.pad(weights[:, :-1], ((0, 0), (0, X.shape[1] - model.nr_feature)))
        return _model(slopes, weights[:, -1])

    return (
        {"primal": fit} if kind == "ovr" or (kind in ("logistic", "lasso") and y.max() == 1) else {}
    )


def cyanure(kind, X, y, lam=1.0):
    from cyanure.estimators import Classifier

    def fit(X, y, tol, threads):
        model = Classifier(
            loss="multiclass-logistic" if kind == "logistic" and y.max() > 1 else "logistic",
            penalty="l1" if kind == "lasso" else "l2",
            lambda_1=lam / len(y),
            tol=tol,
            max_iter=NO_LIMIT,
            verbose=False,
            n_threads=threads,
        ).fit(X, y)
        return _model(np.transpose(model.coef_), model.intercept_)

    return {"auto": fit} if kind in ("logistic", "ovr", "lasso") else {}


def adelie(kind, X, y, lam=1.0):
    import adelie

    def fit(X, y, tol, threads):
        state = adelie.grpnet(
            np.asfortranarray(X),
            adelie.glm.binomial(y.astype(float)),
            min_ratio=1e-2,
            tol=tol,
            irls_tol=tol,
            early_exit=False,
            n_threads=threads,
            progress_bar=False,
        )
        return _model(state.betas.toarray(), state.intercepts)

    return {"grpnet": fit} if kind == "path" else {}


def glmnet(kind, X, y, lam=1.0):
    import glmnetrs

    def fit(X, y, tol, threads):
        lambdas = path_lambdas(X, y) if kind == "path" else np.array([lam])
        path = glmnetrs.glmnet(
            X,
            y.astype(float),
            family="binomial",
            alpha=float(kind != "logistic"),
            lambda_=lambdas / len(y),
            standardize=False,
            thresh=tol,
        )
        return _model(path.beta.T, path.a0)

    return {"rs": fit} if kind in ("path", "lasso", "logistic") and y.max() == 1 else {}


def skglm(kind, X, y, lam=1.0):
    from skglm import SparseLogisticRegression

    def fit(X, y, tol, threads):
        model = SparseLogisticRegression(lam / len(y), tol=tol, max_iter=NO_LIMIT, warm_start=True)
        if kind == "lasso":
            return model.fit(X, y)
        coefs, intercepts = [], []
        for alpha in path_lambdas(X, y) / len(y):
            model.set_params(alpha=alpha).fit(X, y)
            coefs.append(model.coef_.copy())
            intercepts.append(model.intercept_)
        return _model(coefs, intercepts)

    return {"prox-newton": fit} if kind in ("lasso", "path") else {}


def rustystats(kind, X, y, lam=1.0):
    import polars
    import rustystats

    def fit(X, y, tol, threads):
        frame = polars.DataFrame(X)
        terms = {name: {"type": "linear"} for name in frame.columns}
        model = rustystats.glm_dict("y", terms, frame.with_columns(y=y), family="binomial")
        options = {"tol": tol, "standardize": False, "compute_covariance": False}
        params = model.fit(alpha=lam, l1_ratio=float(kind == "lasso"), **options).params
        return _model(params[1:], params[0])

    suits = kind in ("logistic", "lasso") and y.max() == 1 and not sparse.issparse(X)
    return {"irls": fit} if suits else {}


def firthmodels(kind, X, y, lam=1.0):
    from firthmodels import FirthLogisticRegression

    def fit(X, y, tol, threads):
        return FirthLogisticRegression(gtol=tol, xtol=tol).fit(X, y)

    return {"newton": fit} if kind == "firth" else {}


MODULES = {
    "ogive": "ogive.estimators",
    "adelie": "adelie",
    "sklearn": "sklearn.linear_model",
    "sklearnex": "sklearnex.linear_model",
    "glum": "glum",
    "liblinear": "liblinear.liblinearutil",
    "cyanure": "cyanure.estimators",
    "glmnet": "glmnetrs",
    "skglm": "skglm",
    "rustystats": "rustystats",
    "firthmodels": "firthmodels",
}
PEERS = tuple(MODULES)[1:]
