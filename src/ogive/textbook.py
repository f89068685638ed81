"""The functions of the classic lecture notes on logistic regression, as views of the engine.

The notes' conventions hold throughout: X carries its own column of ones, `theta[0]` is not
penalised, and `lam` is λ. Vectors may be flat, or columns as in Octave.
"""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from math import comb
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive.design import Array, DenseDesign
from ogive.errors import AliasWarning, InputError, OgiveWarning, check_choice, listing
from ogive.glm import Binomial, Family, Gaussian, OneVsAll, Penalty, Problem, Settings, solve
from ogive.optimize import (
    CostFunction,
    FunctionPoint,
    Status,
    drive,
    fixed_step_descent,
    minimize,
)
from ogive.optimize.differences import minimize_by_differences
from ogive.optimize.function import with_args
from ogive.optimize.methods import check_limits
from ogive.sources import Batch, MemorySource

__all__ = [
    "fminunc",
    "gradient_descent",
    "hypothesis",
    "linear_cost",
    "logistic_cost",
    "map_features",
    "normal_equation",
    "one_vs_all",
    "optimset",
    "predict",
    "predict_one_vs_all",
    "sigmoid",
]

MOST_FEATURES = 100_000
_OPTIONS = ("GradObj", "MaxIter", "MaxFunEvals", "TolFun", "TolX", "Display")


def sigmoid(z: ArrayLike) -> Any:
    """Return g(z) = 1 / (1 + e⁻ᶻ) for a number or for each entry of an array, without overflow."""
    z = np.asarray(z, np.float64)
    return Binomial().probabilities(z.reshape(1, -1))[:, 1].reshape(z.shape)[()]


def hypothesis(theta: ArrayLike, X: ArrayLike) -> Any:
    """Return h = g(Xθ), the probability that y is 1, for each row of X or for a single row."""
    return sigmoid(_scores(theta, X))


def predict(theta: ArrayLike, X: ArrayLike) -> Any:
    """Return 1 where h ≥ 0.5, which is where Xθ ≥ 0, and 0 elsewhere."""
    return (_scores(theta, X) >= 0).astype(int)


def logistic_cost(
    theta: ArrayLike, X: ArrayLike, y: ArrayLike, lam: float = 0
) -> tuple[float, Array]:
    """Return the regularised logistic cost and its gradient.

    J = (1/m) Σ [−y log h − (1 − y) log(1 − h)] + (λ/2m) Σ_{j≥1} θⱼ²

    Parameters
    ----------
    theta : array-like of shape (n + 1,)
    X : array-like of shape (m, n + 1)
    y : array-like of shape (m,)
        Zeros and ones.
    lam : float

    Returns
    -------
    J : float
    gradient : ndarray shaped like `theta`
    """
    batch = _batch(X, y)
    if batch.target.min() < 0 or batch.target.max() > 1:
        raise InputError("y must hold zeros and ones. For more classes, use one_vs_all.")
    return _cost(Binomial(), theta, batch, lam)


def linear_cost(
    theta: ArrayLike, X: ArrayLike, y: ArrayLike, lam: float = 0
) -> tuple[float, Array]:
    """Return J = (1/2m) Σ (Xθ − y)² + (λ/2m) Σ_{j≥1} θⱼ² and its gradient, like `logistic_cost`."""
    return _cost(Gaussian(), theta, _batch(X, y), lam)


def gradient_descent(
    cost_function: CostFunction, theta: ArrayLike, alpha: float, iterations: int
) -> tuple[Array, Array]:
    """Repeat θ ← θ − α ∇J(θ), and warn if the cost diverges.

    Parameters
    ----------
    cost_function : callable
        Takes θ and returns (J, gradient).
    theta : array-like
        Where to start.
    alpha : float
        The learning rate.
    iterations : int

    Returns
    -------
    theta : ndarray
    cost_history : ndarray of shape (iterations,)
        J after each step. It ends early if the cost runs away.
    """
    check_limits("gd", 0.0, iterations, alpha)
    start = FunctionPoint.start(cost_function, theta)
    point, status, history = drive(partial(fixed_step_descent, rate=alpha), start, None, iterations)
    if status is Status.DIVERGED:
        warnings.warn(
            f"{status.value} The learning rate alpha was {alpha:g}.", OgiveWarning, stacklevel=2
        )
    return point.x.reshape(np.shape(theta)), np.array(history[1:])


def normal_equation(X: ArrayLike, y: ArrayLike, lam: float = 0) -> Array:
    """Return θ = (XᵀX + λL)⁻¹ Xᵀy, where L is the identity with its first entry zeroed.

    No inverse is formed. If the matrix is singular, θ has the smallest slopes of all solutions.
    """
    return _fit(Gaussian(), _batch(X, y), lam, "normal")[0]


def map_features(X: ArrayLike, degree: int) -> Array:
    """Return all products of X's columns up to `degree`: 1, x₁, x₂, x₁², x₁x₂, x₂², and so on.

    X has no column of ones here, and a flat X is one feature.
    """
    X = _numbers("X", X)
    X = X.reshape(-1, 1) if X.ndim < 2 else X
    if not (isinstance(degree, Integral) and degree >= 0):
        raise InputError(f"degree must be a whole number of zero or more, not {degree!r}.")
    if degree > MOST_FEATURES or (count := comb(X.shape[1] + degree, degree)) > MOST_FEATURES:
        raise InputError(f"Degree {degree} would make more than {MOST_FEATURES:,} features.")
    features = np.ones((len(X), count), order="F")
    places: dict[tuple[int, ...], int] = {(): 0}
    for size in range(1, degree + 1):
        for factors in combinations_with_replacement(range(X.shape[1]), size):
            places[factors] = place = len(places)
            features[:, place] = features[:, places[factors[:-1]]] * X[:, factors[-1]]
    return features


def one_vs_all(X: ArrayLike, y: ArrayLike, lam: float = 0) -> Array:
    """Fit each class against the rest, and return one row of θ for each of `np.unique(y)`."""
    y = np.ravel(y)
    classes, codes = np.unique(_numbers("y", y) if y.dtype.kind == "f" else y, return_inverse=True)
    batch = _batch(X, codes)._replace(target=codes)
    if len(classes) < 2:
        raise InputError("y has only one class, so there is nothing to tell apart.")
    return _fit(OneVsAll(len(classes)), batch, lam, "auto")


def predict_one_vs_all(thetas: ArrayLike, X: ArrayLike) -> Any:
    """Return, for each row of X, the index of the row of `thetas` that is surest of it."""
    return _scores(np.atleast_2d(thetas).T, X).argmax(axis=-1)


def optimset(*pairs: Any, **named: Any) -> dict[str, Any]:
    """Collect options for `fminunc`, as in `optimset("GradObj", "on", "MaxIter", 100)`.

    Names ignore case, and earlier options may come first. GradObj, MaxIter, MaxFunEvals, TolFun
    (the relative gap) and TolX (the relative step) are used; Display is accepted.
    """
    options = dict(pairs[0]) if pairs and isinstance(pairs[0], dict) else {}
    pairs = pairs[1:] if pairs and isinstance(pairs[0], dict) else pairs
    if len(pairs) % 2:
        raise InputError("optimset takes names and values in pairs.")
    spellings = {option.lower(): option for option in _OPTIONS}
    given = {**options, **dict(zip(pairs[::2], pairs[1::2], strict=True)), **named}
    options = {spellings.get(str(name).lower(), name): value for name, value in given.items()}
    for name in options:
        check_choice("An option's name", name, _OPTIONS)
    check_choice("GradObj", options.get("GradObj", "off"), ("on", "off"))
    return options


def fminunc(
    cost_function: Callable[..., Any],
    theta: ArrayLike,
    options: dict[str, Any] | None = None,
    *,
    args: object = (),
) -> tuple[Array, float, int]:
    """Minimise a function by BFGS, as Octave's `fminunc` does.

    Parameters
    ----------
    cost_function : callable
        Takes an array shaped like `theta`. With GradObj "on", it returns (J, gradient). Otherwise
        J alone is used, and the gradient is taken by central differences, whose steps follow the
        measured curvature and so suit unknowns of any scale.
    theta : array-like
        Where to start.
    options : dict, optional
        From `optimset`.
    args : tuple, optional
        More arguments for `cost_function`, after theta. Anything but a tuple is one argument.

    Returns
    -------
    theta : ndarray
        Where the search ended.
    cost : float
        J there.
    exit_flag : int
        1 at the optimum, 2 after a step smaller than TolX, 0 on reaching MaxIter or MaxFunEvals,
        and −3 if no step could lower the cost although the optimum was not confirmed.
    """
    options, function = optimset(options or {}), with_args(cost_function, args)
    calls, flag, last = 0, 0, np.asarray(theta, np.float64)

    def counted(x: Array) -> Any:
        nonlocal calls
        calls += 1
        return function(x)

    def cost_alone(x: Array) -> Any:
        result = counted(x)
        return result[0] if isinstance(result, tuple) else result

    def watch(x: Array) -> None:
        nonlocal flag, last
        step, last = np.linalg.norm(x - last), x
        flag = 2 if 0 < step < options.get("TolX", 0) * np.linalg.norm(x) else 0
        if flag or calls >= options.get("MaxFunEvals", np.inf):
            raise StopIteration

    tol, max_iter = options.get("TolFun", 1e-12), options.get("MaxIter", 400)
    if options.get("GradObj") == "on":
        result = minimize(counted, theta, "bfgs", tol=tol, max_iter=max_iter, callback=watch)
        return result.x, result.fun, {0: 1, 2: -3}.get(result.status, flag)
    check_limits("bfgs", tol, max_iter, None)
    point, status, _ = minimize_by_differences(cost_alone, theta, tol, max_iter, watch)
    flag = 1 if point.gap <= tol else -3 if status is Status.STALLED else flag
    return point.place.reshape(last.shape), point.value, flag


def _numbers(name: str, values: ArrayLike) -> Array:
    values = np.asarray(values, np.float64)
    if not np.isfinite(values).all():
        raise InputError(f"{name} contains {'NaN' if np.isnan(values).any() else 'infinity'}.")
    return values


def _scores(theta: ArrayLike, X: ArrayLike) -> Array:
    theta, X = _numbers("theta", theta), _numbers("X", X)
    _check_theta(len(np.atleast_1d(theta)), np.atleast_1d(X).shape[-1])
    return X @ theta


def _check_theta(entries: int, columns: int) -> None:
    if entries != columns:
        hint = " Does X lack its column of ones?" if entries == columns + 1 else ""
        raise InputError(f"theta has {entries} entries, but X has {columns} columns.{hint}")


def _batch(X: ArrayLike, y: ArrayLike) -> Batch:
    X, y = _numbers("X", X), _numbers("y", y).ravel()
    if X.ndim != 2 or not X.size:
        raise InputError(f"X must be a matrix with one or more rows, but has shape {X.shape}.")
    if len(y) != len(X):
        raise InputError(f"X has {len(X)} rows, but y has {len(y)} entries.")
    return Batch(DenseDesign(X), y)


def _penalty(lam: float, columns: int) -> Penalty:
    return Penalty(lam, factors=np.r_[0.0, np.ones(columns - 1)])


def _cost(loss: Family, theta: ArrayLike, batch: Batch, lam: float) -> tuple[float, Array]:
    coef, (rows, columns) = np.asarray(theta, np.float64).ravel(), batch.design.shape
    _check_theta(coef.size, columns)
    value, residual, _ = loss.evaluate(batch.scores(coef[None]), batch.target, None)
    pull = _penalty(lam, columns).terms(columns, intercept=False).ridge * coef
    gradient = (batch.design.adjoint(residual)[0] + pull) / rows
    return float(value[0] + pull @ coef / 2) / rows, gradient.reshape(np.shape(theta))


def _fit(loss: Family, batch: Batch, lam: float, solver: str) -> Array:
    """Fit with the column of ones as the engine's intercept, which lets it centre the rest."""
    X = batch.design.to_dense()
    ones = bool(np.all(X[:, 0] == 1))
    penalty = Penalty(lam) if ones else _penalty(lam, X.shape[1])
    source = MemorySource(batch._replace(design=DenseDesign(X[:, ones:])))
    fit = solve(Problem(source, loss, ones), penalty, Settings(solver))
    if len(fit.aliased):
        message = (
            f"These columns of X repeat earlier ones: {listing((fit.aliased + ones).tolist())}."
        )
        warnings.warn(message, AliasWarning, stacklevel=3)
    if not fit.converged:
        warnings.warn(fit.message, OgiveWarning, stacklevel=3)
    return np.column_stack([fit.intercept, fit.coef]) if ones else fit.coef
