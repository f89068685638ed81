"""Right answers from code that shares nothing with ogive: plain Newton on standardised columns."""

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, logsumexp, softmax


def logistic_cost(X, y, coef, intercept, lam=1.0, weight=None, offset=0.0, factors=1.0):
    """The sum of weighted log losses plus the ridge, for one row of coefficients or one a class."""
    coef, centre = np.atleast_2d(coef).astype(float), X.mean(axis=0, dtype=float)
    scores = (X - centre) @ coef.T + (intercept + coef @ centre) + offset
    if len(coef) == 1:
        losses = np.logaddexp(0, np.where(y == 1, -scores[:, 0], scores[:, 0]))
    else:
        losses = logsumexp(scores - scores[np.arange(len(y)), y, None], axis=1)
    return losses @ (np.ones(len(y)) if weight is None else weight) + lam / 2 * np.sum(
        factors * coef**2
    )


def logistic_optimum(X, y, lam=1.0, weight=None, offset=0.0, factors=1.0, intercept=True):
    """Return the least cost, the slopes and the intercepts."""
    X, classes = np.asarray(X, float), y.max() + 1
    outputs, weight = classes if classes > 2 else 1, np.ones(len(y)) if weight is None else weight
    centre = X.mean(axis=0) * intercept
    scale = np.sqrt(np.mean((X - centre) ** 2, axis=0) + lam * factors / len(y) + 1e-300)
    Z = np.column_stack([np.full(len(y), float(intercept)), (X - centre) / scale])
    ridge = np.r_[0, lam * factors / scale**2]
    events = y[:, None] == (np.arange(classes) if outputs > 1 else 1)

    def cost(theta):
        return logistic_cost(Z, y, theta, 0, 1.0, weight, offset, ridge)

    theta = np.zeros((outputs, Z.shape[1]))
    for _ in range(200):
        scores = Z @ theta.T + offset
        p = softmax(scores, axis=1) if outputs > 1 else expit(scores)
        gradient = ((p - events).T * weight) @ Z + ridge * theta
        spread = (p[:, :, None] * Z[:, None]).reshape(len(y), -1)
        hessian = block_diag(*[(Z.T * (weight * q)) @ Z + np.diag(ridge) for q in p.T])
        hessian -= (spread.T * weight) @ spread
        step = np.linalg.lstsq(hessian, gradient.ravel(), rcond=1e-14)[0].reshape(theta.shape)
        now = cost(theta)
        if np.vdot(step, gradient) < 1e-18 * now:
            break
        while cost(theta - step) > now * (1 + 1e-14):
            step /= 2
        theta = theta - step
    slopes, first = theta[:, 1:] / scale, theta[:, 0] - theta[:, 0].mean() * (outputs > 1)
    return cost(theta), slopes, first - slopes @ centre


def gap(model, X, y, lam=1.0, **options):
    """A fitted classifier's relative gap to the optimum."""
    least = logistic_optimum(X, y, lam, intercept=model.fit_intercept, **options)[0]
    return logistic_cost(X, y, model.coef_, model.intercept_, lam, **options) / least - 1


def table(rows=300, columns=5, classes=2, seed=0, wild=True):
    """Correlated columns, on very different scales if `wild`, and classes or, for 0, numbers."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + 0.7 * rng.normal(size=(rows, 1))
    scores = X @ rng.normal(size=(columns, max(classes, 1))) / np.sqrt(columns)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:classes] = np.arange(classes)
    if wild:
        X = (X + rng.uniform(-20, 20, columns)) * 10 ** rng.uniform(-2, 4, columns)
    return X, y if classes else scores[:, 0] + rng.normal(size=rows)
