"""Run scikit-learn's own tests of its linear models against ogive's classes, and count them.

    python tests/scikit_learn_suites.py [PYTEST OPTIONS]

The test modules run where they are installed, with ogive's classes bound to the names that they
import. A test counts only if it creates one of those classes. The exit status is zero if every
failure is listed in `EXPECTED`.
"""

import os
import sys
from collections import Counter
from functools import wraps

import pytest

SUITES = [f"sklearn.linear_model.tests.test_{name}" for name in ("logistic", "ridge", "base")]
CLASSES = ("LogisticRegression", "LogisticRegressionCV", "LinearRegression", "Ridge", "RidgeCV")
# The tests that fail on purpose, by kind. A name in two suites is led by its suite's.
EXPECTED = {
    "deprecation warnings": """
        penalty_deprecated logisticregressioncv_warns_with_use_legacy_attributes
        l1_ratio_None_deprecated logisticregression_warns_with_n_jobs lr_scoring_warns
        regularization_limits_ridge_gcv""",
    "refusals and warnings for what ogive accepts": """
        check_solver_option large_sparse_matrix liblinear_with_large_values
        liblinear_multiclass_raises lr_cv_scores_differ_when_sample_weight_is_requested
        lr_penalty_l1ratio_incompatible ridge_fit_intercept_sparse_error
        ridge_fit_intercept_sparse_sag ridge_positive_error_test
        raises_value_error_if_positive_and_sparse""",
    "a class_weight of zero": "multinomial_logistic_regression_string_inputs",
    "the wording of a message": "max_iter l1_ratio_non_elasticnet ridgecv_alphas_validation",
    "habits of scikit-learn's solvers": """
        liblinear_dual_random_state dtype_match zero_max_iter newton_cholesky_fallback_to_lbfgs
        lbfgs_solver_error inplace_data_preprocessing ridge:n_iter""",
    "a grid of fixed length": "multinomial_cv_iris logistic:n_iter",
    "callbacks": """
        logistic_regression_callback_support logistic_regression_callback_fitted_estimator
        logistic_regression_callback_support_warning""",
    "private functions": """
        logistic_cv_multinomial_score logreg_predict_proba_multinomial get_default_scorer""",
    "more digits than tol asks for": "logistic_glmnet logistic_regression_solvers_multiclass",
}
KINDS = {name: kind for kind, names in EXPECTED.items() for name in names.split()}
UNEXPECTED = "unexpected"


class StandIn:
    """A pytest plugin that swaps the classes in, and tallies the tests that use them."""

    def __init__(self):
        self.used, self.item = False, None
        self.results, self.kinds, self.unexpected = Counter(), Counter(), []

    def pytest_sessionstart(self):
        from sklearn import linear_model

        import ogive

        for name in CLASSES:
            estimator = getattr(ogive, name)
            estimator.__init__ = self._noticed(estimator.__init__)
            setattr(linear_model, name, estimator)

    def _noticed(self, method):
        @wraps(method)
        def call(*arguments, **options):
            self.used = True
            return method(*arguments, **options)

        return call

    def pytest_runtest_setup(self, item):
        # A parameter may be an estimator that was made while the tests were collected.
        given = item.callspec.params.values() if hasattr(item, "callspec") else ()
        self.used = any(type(each).__module__.startswith("ogive.") for each in given)
        self.item = item

    def pytest_runtest_logreport(self, report):
        if report.when != "call" or not self.used or report.skipped:
            return
        suite = self.item.path.stem.removeprefix("test_")
        name = self.item.originalname.removeprefix("test_")
        self.results[suite, report.outcome] += 1
        if report.failed:
            kind = KINDS.get(name) or KINDS.get(f"{suite}:{name}", UNEXPECTED)
            self.kinds[kind] += 1
            if kind == UNEXPECTED:
                self.unexpected.append(self.item.name)

    def summary(self):
        """Yield the lines of the report."""
        for suite in dict.fromkeys(suite for suite, _ in self.results):
            passed, failed = self.results[suite, "passed"], self.results[suite, "failed"]
            yield f"test_{suite}.py: {passed} of {passed + failed} passed"
        yield from (f"{count:5} {kind}" for kind, count in self.kinds.most_common())
        yield from self.unexpected


def main(options):
    """Run the suites apart from this project's own pytest settings, and print the counts."""
    plugin = StandIn()
    quiet = ["-q", "--tb=no", "-rN", "--disable-warnings", "-p", "no:cacheprovider"]
    status = pytest.main(["--pyargs", *SUITES, "-c", os.devnull, *quiet, *options], [plugin])
    print("\nOf the tests that use ogive's classes:", *plugin.summary(), sep="\n")
    finished = status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    return 0 if finished and not plugin.unexpected else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
