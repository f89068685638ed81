"""The scikit-learn estimators."""

from ogive.estimators.linear import LinearRegression, Ridge
from ogive.estimators.logistic import LogisticRegression
from ogive.estimators.logistic_cv import LogisticRegressionCV
from ogive.estimators.regularisation_path import Path, path
from ogive.estimators.ridge_cv import RidgeCV

__all__ = [
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Path",
    "Ridge",
    "RidgeCV",
    "path",
]
