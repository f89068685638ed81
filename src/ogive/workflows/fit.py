"""Fitting a model that predicts: a penalty tuned on held-out loss, then all the rows."""

import math
import warnings
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from ogive.design import Array
from ogive.errors import InputError, OgiveWarning, check_choice, listing, tell
from ogive.glm import HeldOut, Penalty, Problem, Settings, Tuning, tune
from ogive.glm.selection import RULES
from ogive.model import Model, Record, Summary
from ogive.model.decision import Cost, decision_threshold
from ogive.model.record import penalty_scales
from ogive.model.scoring import Scorer, loss_for, null_intercept
from ogive.tables import ReadOptions, Request, Sample
from ogive.tables.resources import Resources
from ogive.workflows.training import learn, training_rows


def fit(
    data: Any,
    target: str | int | None = None,
    *,
    formula: str | None = None,
    positive: object = None,
    family: str | None = None,
    lam: float | None = None,
    rule: str = "min",
    l1_ratio: float = 0.0,
    degree: int = 1,
    multi_class: str = "multinomial",
    solver: str = "auto",
    learning_rate: float | None = None,
    max_iter: int | None = None,
    standardize: bool = True,
    weights: str | None = None,
    trials: str | None = None,
    offset: str | None = None,
    ignore: str | Collection[str] = (),
    categorical: str | Collection[str] = (),
    case_sensitive: str | Collection[str] = (),
    merge_case: str | Collection[str] = (),
    cost: Cost | None = None,
    threshold: float | None = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> Model:
    """Fit a logistic or linear model to a table.

    Parameters
    ----------
    data : path, list of paths, data frame, dict of columns, list of dicts or 2-D array
        A file of delimited text, Parquet, Feather, JSON, Excel, Stata, SPSS, SAS or svmlight,
        compressed or not; a glob; a Parquet folder; ``-`` for standard input; or a pandas, polars,
        Arrow or Dask frame.
    target : str, optional
        The column to predict from all the others. With no header, columns are 1, 2, 3 and so on.
    formula : str, optional
        In place of `target`, such as ``"status ~ log(amount) + region * member"``.
    positive : optional
        Which of two classes to model. By default true, yes, or 1 against 0 or −1; else the rarer.
    family : {"logistic", "linear"}, optional
        By default text and few whole numbers are classes, and other numbers are linear.
    lam : float, optional
        The penalty λ. By default it is tuned on held-out loss.
    rule : {"min", "1se"}
        How λ is tuned: to the least held-out loss, or to the strongest value whose loss is within
        one standard error of that.
    l1_ratio : float, default 0
        The share of the penalty that is L1: 0 is ridge and 1 is the lasso.
    degree : int, default 1
        Add every product of the numeric columns up to this degree.
    multi_class : {"multinomial", "ovr"}
        Softmax, or one model for each class against the rest.
    solver : str, default "auto"
        As for `ogive.LogisticRegression`.
    learning_rate : float, optional
        With ``solver="gd"``, the textbook's fixed step.
    max_iter : int, optional
        The most iterations of the fit, and of each fit behind its held-out quality.
    standardize : bool, default True
        Penalise numeric columns as if each had unit variance. Coefficients are in the data's own
        units either way.
    weights, trials, offset : str, optional
        The columns that hold each row's weight, the trials of which the target counts the
        successes, and a term with no coefficient.
    ignore, categorical : str or list of str
        Columns to leave out, and columns of numbers to take as levels.
    case_sensitive, merge_case : str or list of str
        Columns whose levels differ if their letter case does, and columns where they do not. By
        default words merge, and short codes such as AA and Aa do not.
    cost : str or dict, optional
        The costs of a false negative and a false positive, as ``"fn=5,fp=1"``. Sets the threshold.
    threshold : float, optional
        The probability from which the positive class is predicted, by default 0.5.
    memory : int or str, optional
        The memory to keep within, such as ``"2GB"``; by default half of what is free. CSV and
        Parquet files that need more are streamed, and give the same model.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers read the files and keep the rows.
    threads : int, optional
        The most threads for the solver.
    encoding, separator, decimal, header, dates, sheet : optional
        How to read a file, where it does not show that itself. `dates` is ``"day-first"``,
        ``"month-first"`` or ``"year-first"``.
    progress : callable, optional
        Called with a few words whenever the work moves on.

    Returns
    -------
    Model
        Its `summary` says what was done with each column, and gives the held-out quality.

    Warns
    -----
    DataWarning
        For each thing that was left out, merged or assumed. They are ``summary.notes`` too.

    Raises
    ------
    InputError
        If the data or an option cannot be used. The message names the cause.
    """
    check_choice("multi_class", multi_class, ("multinomial", "ovr"))
    check_choice("rule", rule, RULES)
    if lam is not None and rule != "min":
        raise InputError(f"Give λ, or rule={rule!r} to choose it, but not both.")
    penalty = Penalty(1.0 if lam is None else lam, l1_ratio)
    show = progress or (lambda _: None)
    settings = Settings(
        solver=solver,
        max_iter=max_iter,
        learning_rate=learning_rate,
        progress=partial(_tell_step, progress) if progress else None,
    )
    show("Reading")
    columns = ignore, categorical, degree, case_sensitive, merge_case
    request = Request(target, formula, positive, family, weights, trials, offset, *columns)
    options = ReadOptions(encoding, separator, decimal, header, dates, sheet)
    resources = Resources(memory, scheduler, threads, progress)
    sample = learn(data, request, options, resources)
    tell(sample.table.notes)
    chosen = decision_threshold(sample.outcome, threshold, cost)
    if not sample.encoder.order and formula is None:
        raise InputError(f"There is no column to predict {sample.outcome.name!r} from.")
    show("Fitting")
    source, means, deviations, class_rows = training_rows(sample, resources)
    loss = loss_for(sample.outcome, multi_class)
    problem = Problem(source, loss, intercept=sample.intercept)
    scales = penalty_scales(sample.encoder, deviations)
    penalty = Penalty(penalty.strength, l1_ratio, scales=scales if standardize else None)
    tuning = tune(problem, penalty, settings, None if lam is None else [lam], rule)
    summary = _summary(sample, class_rows, tuning)
    record = Record(
        outcome=sample.outcome,
        encoder=sample.encoder,
        coef=tuning.fit.coef.tolist(),
        intercept=tuning.fit.intercept.tolist(),
        means=means.tolist(),
        deviations=deviations.tolist(),
        multi_class="ovr" if multi_class == "ovr" else "multinomial",
        threshold=0.5 if chosen is None else chosen,
        null_intercept=null_intercept(problem),
        summary=replace(summary, l1_ratio=float(l1_ratio), standardized=bool(standardize)),
    )
    show("Measuring")
    return Model(_with_held_out(record, tuning.held_out), sample.table)


def _tell_step(progress: Callable[[str], None], step: int, gap: float) -> None:
    progress(f"Fitting: step {step}, gap {gap:.0e}")


def _summary(sample: Sample, class_rows: list[float], tuning: Tuning) -> Summary:
    """Record how the fit went, and warn of anything that it left unsettled."""
    found, curve, names = tuning.fit, tuning.curve, sample.encoder.names
    if not (np.isfinite(found.coef).all() and np.isfinite(found.intercept).all()):
        raise InputError(found.message)
    message = found.message
    if len(found.separated):
        message = (
            f"{listing(names[at] for at in found.separated)} separate the classes, so there is no "
            "finite optimum. Use a positive lambda."
        )
    if not found.converged:
        warnings.warn(f"The fit did not converge. {message}", OgiveWarning, stacklevel=3)
    if curve is not None:
        _warn_of_folds(curve.scores["converged"], "the choice of λ")
    if tuning.held_out is not None:
        _warn_of_folds(tuning.held_out.converged, "the held-out quality")
    return Summary.of(
        sample,
        class_rows=class_rows,
        lam=float(tuning.strength),
        lambdas=[] if curve is None else curve.lambdas.tolist(),
        losses=[] if curve is None else [_finite(each) for each in curve.losses[:, 0]],
        converged=bool(found.converged),
        gap=_finite(found.gap),
        iterations=int(found.iterations),
        message=message,
        history=[cost for cost in found.history.tolist() if math.isfinite(cost)],
    )


def _warn_of_folds(converged: Array, result: str) -> None:
    if not converged.all():
        warnings.warn(
            f"{np.sum(~converged)} of the {converged.size} fits behind {result} did not converge, "
            "so it describes fits that stopped short of an optimum.",
            OgiveWarning,
            stacklevel=4,
        )


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _with_held_out(record: Record, held_out: HeldOut | None) -> Record:
    """Add the quality of the scores that rows got from fits that had not seen them."""
    if held_out is None or not np.isfinite(held_out.score).all():
        return record
    scorer = Scorer(record)
    quality = scorer.assess(*held_out[:5])
    return replace(record, summary=replace(record.summary, held_out=quality))
