"""The functions of the classic lecture notes on logistic regression, as views of the engine.

The notes' conventions hold throughout: X carries its own column of ones, `theta[0]` is not
penalised, and `lam` is λ. Vectors may be flat, or columns as in Octave.
"""

from ogive.textbook.minimisers import fminunc, gradient_descent, optimset
from ogive.textbook.regression import (
    hypothesis,
    linear_cost,
    logistic_cost,
    map_features,
    normal_equation,
    one_vs_all,
    predict,
    predict_one_vs_all,
    sigmoid,
)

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
