"""The result of `ogive.infer`."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from ogive.errors import InputError, check_choice
from ogive.glm import numerics
from ogive.inference import assessment, margins, terms
from ogive.inference.effects import marginal_effects
from ogive.inference.findings import Findings
from ogive.inference.predictions import predict
from ogive.inference.proportional import proportional_odds


class Inference(Findings):
    """An unpenalised model with its uncertainty. Tables are polars frames, null where undefined.

    Attributes
    ----------
    title : str
        What is modelled.
    table : polars.DataFrame
        A row for each coefficient: ``class`` (with three or more), ``term``, ``estimate``,
        ``std_error``, ``statistic``, ``p_value``, ``conf_low``, ``conf_high``; ``lr_p_value`` with
        profile intervals; ``odds_ratio``, ``odds_ratio_low`` and ``odds_ratio_high``, or
        the same of another `ratio`; and ``note``, which is "separated" or "aliased" for those rows.
    ratio : str or None
        What the exponential of a slope is: "odds ratio", "rate ratio" or "risk ratio".
    cuts : list of str
        The names of an ordinal model's cuts, which are the first rows of `table`.
    statistics : Statistics
        Figures of the whole model. Each is also an attribute here, as in ``result.aic``.
    separated, aliased : list of str
        The terms with no finite estimate, and those that are combinations of earlier ones.
    references : dict of str to str
        Each category's reference level.
    notes, changes, warnings : list of str
        All that a reader should know, and the parts of it that concern the data and the estimates.
    """

    def tests(self, type: int | None = None) -> pl.DataFrame:
        """Test whole terms, each on the same rows as this model has.

        The test is by likelihood ratio; by F for a linear or quasi model; or by Wald's statistic if
        the errors are robust, clustered or those of a survey.

        Parameters
        ----------
        type : {None, 2}
            By default, drop each term that is part of no interaction, as R's ``drop1`` does. With
            2, test every term, in the model without those that contain it, as ``car::Anova`` does.

        Returns
        -------
        polars.DataFrame
            ``term``, ``df``, ``statistic`` and ``p_value``.
        """
        if type not in (None, 2, "2", "II"):
            raise InputError(
                f"type must be 2 or None, not {type!r}. Types I and III depend on how the terms "
                "are ordered or coded. For a model of your choice, use test()."
            )
        every = self.analysis.study.encoder.terms
        products = [] if type else [term for term in every if ":" in term.name]
        chosen = (t for t in every if not any(terms.contains(whole, t) for whole in products))
        with numerics():
            return terms.test_terms(
                self.analysis, {t.name: [t] for t in chosen}, bool(type), self._scale
            )

    def test(self, *names: str) -> pl.DataFrame:
        """Test some terms together. A column's name stands for every term that reads it."""
        group = {" + ".join(map(str, names)): terms.named(self.analysis.study, names)}
        with numerics():
            return terms.test_terms(self.analysis, group, False, self._scale)

    def proportional_odds(self) -> pl.DataFrame:
        """Test whether each term of an ordinal model has the same effect at every cut.

        Returns
        -------
        polars.DataFrame
            ``term``, ``df``, the likelihood ratio ``statistic``, ``p_value`` and ``note``, as R's
            ``ordinal::nominal_test`` has them. A last row, ``(all)``, tests all the terms at once.
        """
        with numerics():
            return proportional_odds(self.analysis)

    def contrast(
        self, a: Mapping[str, Any], b: Mapping[str, Any], scale: str | None = None
    ) -> pl.DataFrame:
        """Compare the average prediction under one setting of some columns with that under another.

        Columns that are not named keep each row's values. So an odds ratio is the marginal one,
        unless every column is named or the model is matched or ordinal.

        Parameters
        ----------
        a, b : dict
            A value for each of some columns, such as ``{"sex": "male", "age": 30}``.
        scale : str, optional
            "odds ratio", "risk ratio" or "risk difference" for classes; "rate ratio" or "rate
            difference" for counts; "difference" for a linear model. By default the first of these.

        Returns
        -------
        polars.DataFrame
            ``estimate`` of `a` against `b`, ``std_error``, ``conf_low``, ``conf_high``, ``p_value``
            and ``note``, after ``class`` if each has its own. A ratio's error is that of its log.
        """
        with numerics():
            return margins.contrast(self.analysis, a, b, scale)

    def margins(self, at: Any = None) -> pl.DataFrame:
        """Average the predictions of the fitted rows, with some columns set to chosen values.

        Parameters
        ----------
        at : dict, str or list of str, optional
            A value or a list for each column, such as ``{"age": [20, 40], "sex": None}``. A column
            with none gets all its levels, or points across its range. Every combination is taken.

        Returns
        -------
        polars.DataFrame
            ``class`` (with three or more), the columns of `at`, ``estimate``, ``std_error``,
            ``conf_low``, ``conf_high`` and ``note``.
        """
        with numerics():
            return margins.predictive_margins(self.analysis, at)

    def effects(self, discrete: bool = True, at: Any = None) -> pl.DataFrame:
        """Return the average marginal effect of each column on the probability, or on the mean.

        Parameters
        ----------
        discrete : bool, default True
            For a category, or a column of 0 and 1, take the change from the reference level in
            full. If False, take a derivative there too, as statsmodels does by default.
        at : dict, str or list of str, optional
            Take the effects at each point of a grid, as for `margins`.

        Returns
        -------
        polars.DataFrame
            ``class`` (with three or more), ``term``, ``contrast``, and ``estimate`` to
            ``conf_high`` and ``note`` as in `table`. An effect that the rows cannot estimate is
            null, and its note says why. A comparison such as ``I(age >= 65)`` gets its jump.
        """
        with numerics():
            return marginal_effects(self.analysis, discrete, at)

    def vif(self) -> pl.DataFrame:
        """Return each term's generalised variance inflation, as R's ``car::vif`` does.

        Returns
        -------
        polars.DataFrame
            ``term``, ``df``, ``vif``, and ``se_factor``, which is vif to the power 1 / (2 df).
        """
        with numerics():
            return terms.inflation(self.analysis.study, self.analysis.fit)

    def predict(self, data: Any, interval: str = "confidence", **reading: Any) -> pl.DataFrame:
        """Predict the probability or the mean of new rows, with intervals.

        Parameters
        ----------
        data
            As for `Model.predict`, with the same options for reading a file.
        interval : {"confidence", "prediction"}
            For the mean, or in a linear model for one new observation of weight one.

        Returns
        -------
        polars.DataFrame
            ``estimate``, ``std_error``, ``conf_low`` and ``conf_high`` for each row. With three
            or more classes there is a line for each ``row`` and ``class``. A row unlike any
            that was fitted, as in an empty cell of an interaction, is null, with a warning.
        """
        check_choice(
            "interval", interval, ("confidence", "prediction")[: 1 + self.analysis.study.linear]
        )
        noise = self.statistics.sigma if interval == "prediction" else None
        with numerics():
            table = self.model.read(data, **reading)
            return predict(self.analysis, self.model, table, noise or 0.0)

    def auc(self, against: "Inference | None" = None) -> pl.DataFrame:
        """Return the area under the ROC curve of the fitted rows, with DeLong's interval.

        Parameters
        ----------
        against : Inference, optional
            Another model of the same rows, to test this one's gain on.

        Returns
        -------
        polars.DataFrame
            ``estimate``, ``std_error``, ``conf_low`` and ``conf_high``. Against another model these
            are of the difference, after both AUCs and with its ``statistic`` and ``p_value``.
        """
        if not isinstance(against, Inference | None):
            raise InputError(f"against must be a result of infer, not {type(against).__name__}.")
        with numerics():
            return assessment.auc(self.analysis, against.analysis if against else None)

    def hosmer_lemeshow(self, groups: int = 10) -> pl.DataFrame:
        """Test the fit in `groups` of fitted risk: ``statistic``, ``df`` and ``p_value``."""
        with numerics():
            return assessment.hosmer_lemeshow(self.analysis, groups)

    def validate(self, resamples: int | None = None, seed: int = 0) -> pl.DataFrame:
        """Estimate how well the model would do on new rows, by refitting it to bootstrap samples.

        Parameters
        ----------
        resamples : int, optional
            By default 1,000, and from 2,000 rows fewer, down to 100. Clusters are drawn whole.
        seed : int, default 0

        Returns
        -------
        polars.DataFrame
            ``measure``, ``apparent`` and ``corrected``, for ``auc``, ``brier``, and the ``slope``
            and ``intercept`` of the calibration line.
        """
        with numerics():
            return assessment.validate(self.analysis, resamples, seed)
