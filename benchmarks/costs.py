"""The objective, written apart from ogive, so that every library is judged by the same code."""

import numpy as np
from scipy.special import expit, logsumexp

from benchmarks.contenders import path_lambdas


def costs(kind, X, y, model):
    """Return the cost of a fitted model: one for each class or strength if those are separate."""
    coef = np.reshape(model.coef_, (-1, X.shape[1]))
    scores = X @ coef.T + np.ravel(model.intercept_)
    squares = np.square(coef).sum(axis=1) / 2
    if kind in ("ridge", "ols", "ridge-cv"):
        strength = getattr(model, "alpha_", float(kind == "ridge"))
        return np.square(scores[:, 0] - y).sum() / 2 + strength * squares
    if kind == "logistic" and len(coef) > 1:
        return np.sum(logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]) + squares.sum(
            keepdims=True
        )
    events = y[:, None] == (np.arange(len(coef)) if kind == "ovr" else 1)
    loss = np.logaddexp(0, np.where(events, -scores, scores)).sum(axis=0)
    if kind in ("lasso", "path"):
        return loss + (path_lambdas(X, y) if kind == "path" else 1) * np.abs(coef).sum(axis=1)
    return loss + squares / np.ravel(getattr(model, "C_", 1.0))


def gap(kind, X, y, model, least):
    """Return the worst relative gap to the `least` costs known."""
    if kind not in ("cv", "ridge-cv"):
        return float(np.max(costs(kind, X, y, model) / least - 1))
    # Each library chose its own strength, so ask what a Newton step would gain under that one.
    coef, intercept = np.ravel(model.coef_), np.ravel(model.intercept_)
    scores, ones = X @ coef + intercept, np.column_stack([X, np.ones(len(y))])
    mean = expit(scores) if kind == "cv" else scores
    curvature = mean * (1 - mean) if kind == "cv" else 1.0
    ridge = np.r_[
        np.full(len(coef), 1 / np.ravel(model.C_)[0] if kind == "cv" else model.alpha_), 0
    ]
    gradient = (mean - y) @ ones + ridge * np.r_[coef, 0]
    step = np.linalg.solve((ones.T * curvature) @ ones + np.diag(ridge), gradient)
    return float(gradient @ step / 2 / costs(kind, X, y, model)[0])
