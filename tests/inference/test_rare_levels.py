"""A rare level adds next to nothing to the cost, and its standard error must still be right."""

import numpy as np
from scipy.special import expit

import ogive


def test_standard_errors_of_rare_dummies_on_a_long_table():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((260_000, 40))
    y = (X[:, 4:10].sum(axis=1) / 3 + rng.logistic(size=len(X)) > 0).astype(float)
    X[:, :4] = 0
    for column in range(4):
        rows = rng.choice(len(X), 8, replace=False)
        X[rows, column], y[rows] = 1, np.arange(8) <= column
    table = ogive.infer(X, y).table
    ones, coef = np.column_stack([np.ones(len(X)), X]), table["estimate"].to_numpy()
    for _ in range(2):
        share = expit(ones @ coef)
        covariance = np.linalg.inv(ones.T * (share * (1 - share)) @ ones)
        coef = coef + covariance @ ((y - share) @ ones)
    np.testing.assert_allclose(table["std_error"], np.sqrt(covariance.diagonal()), rtol=1e-8)
