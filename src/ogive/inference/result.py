"""The result of `ogive.infer`."""

import math
from functools import cached_property
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace
from scipy.special import chdtrc

from ogive.design import Array
from ogive.errors import InputError, check_choice, listing
from ogive.glm import numerics
from ogive.inference import terms, wording
from ogive.inference.effects import marginal_effects
from ogive.inference.estimate import estimate
from ogive.inference.formats import Text, render
from ogive.inference.goodness import Statistics, measure_fit
from ogive.inference.predictions import predict
from ogive.inference.profile import deviance_at_zero, profile_interval
from ogive.inference.sandwich import sandwich
from ogive.inference.study import Method, Study
from ogive.inference.wald import Uncertainty, frame
from ogive.model import Model
from ogive.model.frames import INTERCEPT
from ogive.model.scoring import null_intercept
from ogive.tables.encoder import Term
from ogive.tables.writing import PathLike


class Inference:
    """An unpenalised model with its uncertainty. Tables are polars frames, null where undefined.

    Attributes
    ----------
    title : str
        What is modelled.
    table : polars.DataFrame
        A row for each coefficient: ``class`` (with three or more), ``term``, ``estimate``,
        ``std_error``, ``statistic``, ``p_value``, ``conf_low``, ``conf_high``; ``lr_p_value`` with
        profile intervals; ``odds_ratio``, ``odds_ratio_low`` and ``odds_ratio_high`` for logistic
        models; and ``note``, which is "separated" or "aliased" for those rows.
    statistics : Statistics
        Figures of the whole model. Each is also an attribute here, as in ``result.aic``.
    separated, aliased : list of str
        The terms with no finite estimate, and those that are combinations of earlier ones.
    references : dict of str to str
        Each category's reference level.
    notes, changes, warnings : list of str
        All that a reader should know, and the parts of it that concern the data and the estimates.
    """

    def __init__(self, study: Study, method: Method) -> None:
        self._study, self.method = study, method
        self.classes, self.rows_read = study.outcome.classes, study.rows_read
        if method.firth and len(self.classes) != 2:
            has = f"has {len(self.classes)}" if self.classes else "is a number"
            raise InputError(
                f"Firth's estimator needs two classes, and {study.outcome.name!r} {has}."
            )
        self.title = wording.title(study, method.firth)
        self.references = wording.reference_levels(study)
        with numerics():
            self._fit = estimate(study.problem, method.firth, study.reference_class)
            self.statistics: Statistics = measure_fit(study, self._fit)
            self._spread = self._measure_uncertainty()
            self._test_all_slopes()
            self.table = self._coefficients()
            self.converged = self._fit.converged
            self.separated, self.aliased = self._noted("separated"), self._noted("aliased")
            self.warnings = [*self._diagnoses(), *wording.cautions(self)]
        self.changes = study.notes
        self.notes = [*self.changes, *self.warnings, *wording.remarks(self.statistics)]

    def __getattr__(self, name: str) -> Any:
        if name in Statistics.__struct_fields__:
            return getattr(self.statistics, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html

    @property
    def covariance(self) -> Array:
        """The covariance of the table's rows, with NaN for those that have no standard error."""
        root = self._spread.root[:, *self._listed]
        known = np.where(self.table["std_error"].is_null().to_numpy(), np.nan, 1.0)
        return root.T @ root * np.outer(known, known)

    @property
    def test_name(self) -> str:
        """The statistic of `tests`."""
        if self._study.linear:
            return "F"
        if self.method.sandwich:
            return "Wald χ²"
        return "penalised LR χ²" if self.method.firth else "LR χ²"

    @cached_property
    def model(self) -> Model:
        """An ordinary model, to predict with or to save. It holds infinity as a sure score."""
        blank, coef = self._study.blank(), self._fit.finite
        converged = self.converged and not self.separated
        message = " ".join(self.warnings) or "The optimum was reached."
        summary = replace(blank.summary, converged=converged, message=message, notes=self.notes)
        slopes, intercept = coef[:, 1:].tolist(), coef[:, 0].tolist()
        record = replace(blank, coef=slopes, intercept=intercept, summary=summary)
        record = replace(record, null_intercept=null_intercept(self._study.problem))
        return Model(record, self._study.table)

    def tests(self) -> pl.DataFrame:
        """Test each whole term that is part of no interaction, as R's ``drop1`` does.

        The smaller models have the same rows as this one. The test is by likelihood ratio, by F
        for a linear model, or by Wald's statistic if the errors are robust or clustered.

        Returns
        -------
        polars.DataFrame
            ``term``, ``df``, ``statistic`` and ``p_value``.
        """
        return self._tests({term.name: [term] for term in terms.outermost(self._study)})

    def test(self, *names: str) -> pl.DataFrame:
        """Test some terms together. A column's name stands for every term that reads it."""
        return self._tests({" + ".join(names): terms.named(self._study, names)})

    def effects(self, discrete: bool = True) -> pl.DataFrame:
        """Return the average marginal effect of each column on the probability, or on the mean.

        Parameters
        ----------
        discrete : bool, default True
            For a category, or a column of 0 and 1, take the change from the reference level in
            full. If False, take a derivative there too, as statsmodels does by default.

        Returns
        -------
        polars.DataFrame
            ``class`` (with three or more), ``term``, ``contrast``, and ``estimate`` to
            ``conf_high`` and ``note`` as in `table`. An effect that the rows cannot estimate is
            null, and its note says why. A comparison such as ``I(age >= 65)`` gets its jump.
        """
        with numerics():
            return marginal_effects(self._study, self._fit, self._spread, discrete)

    def vif(self) -> pl.DataFrame:
        """Return each term's generalised variance inflation, as R's ``car::vif`` does.

        Returns
        -------
        polars.DataFrame
            ``term``, ``df``, ``vif``, and ``se_factor``, which is vif to the power 1 / (2 df).
        """
        with numerics():
            return terms.inflation(self._study, self._fit)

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
        check_choice("interval", interval, ("confidence", "prediction")[: 1 + self._study.linear])
        noise = self.statistics.sigma if interval == "prediction" else None
        with numerics():
            table = self.model.read(data, **reading)
            return predict(self._study, self.model, table, self._fit, self._spread, noise or 0.0)

    def summary(
        self, tests: bool = False, effects: bool = False, vif: bool = False, notes: bool = True
    ) -> Text:
        """Return the facts, the table and any others asked for, as text that a notebook sets."""
        captions = {
            "table": "",
            "tests": "Tests of whole terms",
            "effects": "Average marginal effects",
            "vif": "Variance inflation",
        }
        tables = self.tables(tests, effects, vif)
        return wording.summary(
            self, {captions[name]: each for name, each in tables.items()}, self.notes * notes
        )

    def tables(
        self, tests: bool = False, effects: bool = False, vif: bool = False
    ) -> dict[str, pl.DataFrame]:
        """Return the coefficient table and the others asked for, by name."""
        asked = {"tests": tests, "effects": effects, "vif": vif}
        return {"table": self.table} | {
            name: getattr(self, name)() for name in asked if asked[name]
        }

    def to_dict(
        self, tests: bool = False, effects: bool = False, vif: bool = False
    ) -> dict[str, Any]:
        """Return all that `summary` shows, in full, as lists, dicts, strings and numbers."""
        about = ("title", "classes", "references", "rows_read", "converged", "separated", "aliased")
        return {
            **{name: getattr(self, name) for name in about},
            "outcome": self._study.outcome.describe(),
            "family": self._study.outcome.family,
            "method": msgspec.to_builtins(self.method) | {"test": self.test_name},
            "statistics": msgspec.to_builtins(self.statistics),
            **{name: each.to_dicts() for name, each in self.tables(tests, effects, vif).items()},
            "notes": self.notes,
        }

    def report(
        self, path: PathLike, tests: bool = False, effects: bool = False, vif: bool = False
    ) -> None:
        """Write one HTML page: the estimates, any other tables asked for, and held-out quality."""
        from ogive.inference import report
        from ogive.plot import page

        page.write(path, report.page(self, self.tables(tests, effects, vif)))

    def format(self, form: str, table: pl.DataFrame | None = None) -> str:
        """Write the coefficients, or another table, as text, markdown, latex, html or csv."""
        table = self.table if table is None else table
        return render(table, form, wording.headings(self, table))

    def to_markdown(self, table: pl.DataFrame | None = None) -> str:
        """Write the coefficients, or another of this result's tables, as Markdown."""
        return self.format("markdown", table)

    def to_latex(self, table: pl.DataFrame | None = None) -> str:
        """Write the coefficients, or another table, as a LaTeX tabular that needs no package."""
        return self.format("latex", table)

    def to_html(self, table: pl.DataFrame | None = None) -> str:
        """Write the coefficients, or another of this result's tables, as an HTML table."""
        return self.format("html", table)

    def to_csv(self, table: pl.DataFrame | None = None) -> str:
        """Write the coefficients, or another of this result's tables, as CSV with every digit."""
        return self.format("csv", table)

    def _measure_uncertainty(self) -> Uncertainty:
        fit, statistics, linear = self._fit, self.statistics, self._study.linear
        df = statistics.df_residual if linear else math.inf
        if self.method.sandwich and df > 0:
            root, clusters = sandwich(self._study, fit, self.method, statistics.observations)
            self.statistics = replace(statistics, clusters=clusters)
            return Uncertainty(root, clusters - 1 if linear and clusters else df, self.method.level)
        scale = 1.0 if statistics.sigma is None else statistics.sigma
        return Uncertainty(fit.report(fit.root) * scale, df, self.method.level)

    def _test_all_slopes(self) -> None:
        found, slopes = self.statistics, np.arange(self._fit.width) > 0
        if not (size := int(self._fit.fitted[:, slopes].sum())):
            return
        if self.method.sandwich or self.method.firth:
            size, statistic, chance = terms.test_zero(
                self._fit, self._spread, slopes, self.method.sandwich
            )
        else:
            gain = np.float64(max(found.null_deviance - found.deviance, 0))
            statistic, chance = self._spread.refer(
                gain / (1 if found.sigma is None else found.sigma**2), size
            )
        if not math.isnan(chance):
            self.statistics = replace(found, statistic=statistic, df=size, p_value=chance)

    def _tests(self, groups: dict[str, list[Term]]) -> pl.DataFrame:
        wald = self.method.sandwich or self._study.linear
        masks = [terms.columns_of(self._study, each) for each in groups.values()]
        with numerics():
            found = [terms.test_zero(self._fit, self._spread, each, wald) for each in masks]
        sizes, statistic, chance = np.reshape(found, (-1, 3)).T
        columns = {"df": sizes.astype(int), "statistic": statistic, "p_value": chance}
        return frame({"term": list(groups)} | columns)

    @cached_property
    def _listed(self) -> tuple[Array, Array]:
        """The output and the reported column of each row of the table."""
        columns = [0] * self._study.problem.intercept + [1 + at for at in self._study.encoder.order]
        outputs = np.flatnonzero(self._fit.fitted.any(axis=1))
        return np.repeat(outputs, len(columns)), np.tile(columns, len(outputs))

    def _coefficients(self) -> pl.DataFrame:
        fit, listed, names = self._fit, self._listed, [INTERCEPT, *self._study.encoder.names]
        values = np.where(fit.fitted, fit.values, np.nan)
        if fit.separation is not None:
            values[fit.infinite] = np.copysign(np.inf, fit.escape[fit.infinite])
        values, errors = values[listed], np.linalg.norm(self._spread.root[:, *listed], axis=0)
        columns: dict[str, Any] = (
            {"class": np.take(self.classes, listed[0])} if fit.problem.coupled else {}
        )
        columns["term"] = [names[at] for at in listed[1]]
        columns |= self._spread.columns(values, np.where(np.isfinite(values), errors, np.nan))
        if self.classes:
            # A linear model's t intervals are already those of its profile.
            columns |= self._profiles() if self.method.intervals == "profile" else {}
            ratios = {
                "odds_ratio": "estimate",
                "odds_ratio_low": "conf_low",
                "odds_ratio_high": "conf_high",
            }
            columns |= {name: np.exp(columns[source]) for name, source in ratios.items()}
        notes = [
            None if math.isfinite(x) else "aliased" if math.isnan(x) else "separated"
            for x in values
        ]
        return frame(columns | {"note": pl.Series(notes, dtype=pl.String)})

    def _profiles(self) -> dict[str, Array]:
        fit, found = self._fit, np.full((3, len(self._listed[0])), np.nan)
        for at, place in enumerate(zip(*self._listed, strict=True)):
            if fit.fitted[place]:
                alone = itemgetter((..., place[0], place[1], None))
                found[:2, at] = profile_interval(fit, place, self._spread.critical)
                found[2, at] = chdtrc(1, deviance_at_zero(fit, alone))
        return dict(zip(("conf_low", "conf_high", "lr_p_value"), found, strict=True))

    def _noted(self, note: str) -> list[str]:
        pairs = zip(self.table["term"], self.table["note"], strict=True)
        return list(dict.fromkeys(term for term, own in pairs if own == note))

    def _diagnoses(self) -> list[str]:
        found = []
        if self.aliased:
            found.append(
                f"These terms are combinations of earlier ones, and have no estimate: "
                f"{listing(self.aliased)}."
            )
        if (separation := self._fit.separation) is not None:
            complete = separation.free is None
            culprits = terms.culprits(self._study, self._fit) if complete else []
            found.append(wording.separation(self, complete, culprits))
        return found
