"""Fitting a model that explains: no penalty, complete rows, and errors for every coefficient."""

import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from ogive.errors import AliasWarning, InputError, OgiveWarning
from ogive.glm.problem import UnusableColumn
from ogive.inference import Inference, Method, Study
from ogive.sources.dask import is_dask
from ogive.tables import ReadOptions, Request
from ogive.tables.census import survey
from ogive.tables.resources import Resources
from ogive.workflows.parted_study import parted_study
from ogive.workflows.studies import Plan, array_study, is_matrix, table_study


def infer(
    data: Any,
    formula: Any = None,
    *,
    target: str | int | None = None,
    positive: object = None,
    family: str | None = None,
    reference: str | Collection[str] | Mapping[str, object] = (),
    firth: bool = False,
    robust: str | bool | None = None,
    cluster: Any = None,
    intervals: str | None = None,
    level: float = 0.95,
    weights: Any = None,
    frequency: bool | None = None,
    trials: Any = None,
    offset: Any = None,
    ignore: str | Collection[str] = (),
    categorical: str | Collection[str] = (),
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
) -> Inference:
    """Estimate a logistic, multinomial or linear model, with standard errors and intervals.

    Parameters
    ----------
    data : path, data frame, dict of columns, 2-D array or sparse matrix
        As for `ogive.fit`. The columns of a matrix are reported as x1, x2 and so on.
    formula : str or array-like
        A formula such as ``"low ~ age + race * smoke"``, or each row's outcome: ``infer(X, y)``.
    target : str, optional
        In place of a formula, the column to explain by all the others.
    positive : optional
        Which of two classes to model. It is needed unless one is 1, true or yes.
    family : {"logistic", "linear"}, optional
        By default text and few whole numbers are classes, and other numbers are linear.
    reference : dict or str, optional
        Reference levels, as ``{"race": "white"}`` or ``"race=white"``; by default each category's
        first in natural order. Naming the outcome sets the reference class of a multinomial model.
    firth : bool, default False
        Use Firth's bias-reduced estimator, which is finite under separation. For two classes.
    robust : {"HC0", "HC1", "HC2", "HC3"} or bool, optional
        Sandwich errors. True means HC3, or HC1 with `cluster`.
    cluster : str or array-like, optional
        The groups within which rows may depend on each other.
    intervals : {"wald", "profile"}, optional
        By default Wald, and for Firth's estimator the penalised profile likelihood.
    level : float, default 0.95
        The coverage of every interval.
    weights, trials, offset : str or array-like, optional
        Each row's weight, the trials of which the outcome counts the successes, and a term with no
        coefficient.
    frequency : bool, optional
        Whether a weight counts identical observations, as it does by default if all are whole
        numbers. If not, each row is one observation, as in R.
    ignore, categorical : str or list of str
        Columns to leave out, and columns of numbers to take as levels.
    memory, scheduler, progress : optional
        For data beyond memory, as for `ogive.fit`.
    threads : int, optional
        The most threads for the solver.
    encoding, separator, decimal, header, dates, sheet : optional
        How to read a file, as for `ogive.fit`.

    Returns
    -------
    Inference
        With the coefficient `table`, `tests()`, `effects()`, `summary()` and the `model`.

    Warns
    -----
    OgiveWarning
        If some terms are separated or aliased. The message names them.

    Raises
    ------
    InputError
        If the data or an option cannot be used. The message names the cause.
    """
    roles = {"weights": weights, "trials": trials, "offset": offset, "cluster": cluster}
    if isinstance(formula, str) and "~" not in formula and target is None:
        target, formula = formula, None
    elif not isinstance(formula, str | None):
        if target is not None:
            raise InputError("Give the outcome once: as y, or as the name of a target column.")
        roles["target"], formula = formula, None
    request = Request(
        target, formula, positive, family, ignore=ignore, categorical=categorical, fill=False
    )
    plan = Plan(
        replace(request, references=_references(reference), guess_positive=False),
        {role: given for role, given in roles.items() if given is not None},
        frequency,
        threads,
    )
    method = _method(plan, firth, robust, intervals, level)
    if "target" in roles and is_matrix(data) and not (ignore or categorical):
        try:
            result = Inference(array_study(data, plan), method)
        except UnusableColumn:  # Gaps show in the first pass, so clean data needs no other.
            result = Inference(array_study(data, plan, has_gaps=True), method)
    else:
        options = ReadOptions(encoding, separator, decimal, header, dates, sheet)
        resources = Resources(memory, scheduler, threads, progress)
        result = Inference(_study(data, plan, options, resources), method)
    for at, message in enumerate(result.warnings):
        kind = AliasWarning if result.aliased and not at else OgiveWarning
        warnings.warn(message, kind, stacklevel=2)
    return result


def _study(data: Any, plan: Plan, options: ReadOptions, resources: Resources) -> Study:
    """Lay out a table, in parts if need be. Values given for each row are in memory already."""
    if all(isinstance(role, str | int) for role in plan.roles.values()):
        if found := survey(data, plan.request, options, resources):
            return parted_study(found, plan, resources)
    elif resources.scheduler or is_dask(data):
        raise InputError("On a cluster, the outcome, weights and such must be named columns.")
    return table_study(data, plan, options)


def _method(
    plan: Plan, firth: bool, robust: str | bool | None, intervals: str | None, level: float
) -> Method:
    """Fill in the defaults that depend on other options."""
    cluster = plan.roles.get("cluster")
    if cluster is not None:
        cluster = str(cluster) if isinstance(cluster, str | int) else "cluster"
    if robust is True:
        robust = "HC1" if cluster else "HC3"
    kind = str(robust).upper() if robust else None
    usual = "profile" if firth and not (kind or cluster) else "wald"
    return Method(bool(firth), kind, cluster, intervals or usual, level)


def _references(given: str | Collection[str] | Mapping[str, object] | None) -> dict[str, object]:
    """Read reference levels from a mapping, or from texts such as ``race=white,smoke=no``."""
    if isinstance(given, Mapping):
        return dict(given)
    references: dict[str, object] = {}
    for text in [given] if isinstance(given, str) else given or ():
        several = all("=" in part for part in text.split(","))
        for part in text.split(",") if several else [text]:
            name, sign, level = part.partition("=")
            if not sign:
                raise InputError(f"A reference is COLUMN=LEVEL, such as race=white, not {part!r}.")
            references[name.strip()] = level.strip()
    return references
