"""scikit-learn's own contract for estimators."""

import pytest
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from ogive import LinearRegression, LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV

ESTIMATORS = [
    LogisticRegression(),
    LogisticRegression(multi_class="ovr", l1_ratio=0.5),
    LogisticRegressionCV(Cs=3, cv=3),
    LinearRegression(),
    Ridge(),
    RidgeCV(),
]

# Some checks fit more columns than rows with no penalty.
pytestmark = pytest.mark.filterwarnings("ignore::ogive.AliasWarning")


@parametrize_with_checks(ESTIMATORS)
def test_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
