"""Fitting a model that explains: no penalty, complete rows, and errors for every coefficient."""

import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from ogive.errors import AliasWarning, InputError, OgiveWarning, tell
from ogive.glm.problem import UnusableColumn
from ogive.inference import Inference, Method, Study
from ogive.sources.dask import is_dask
from ogive.tables import ReadOptions, Request
from ogive.tables.census import survey
from ogive.tables.frames import check_indexes, is_matrix
from ogive.tables.resources import Resources
from ogive.workflows.parted_study import parted_study
from ogive.workflows.studies import Plan, array_study, table_study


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
    case_sensitive: str | Collection[str] = (),
    merge_case: str | Collection[str] = (),
    missing: Any = None,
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
        Which of two classes to model. It is needed unless one is true, yes, or 1 against 0 or −1.
    family : {"logistic", "linear"}, optional
        By default text and two values are classes, and measurements are linear. It is needed for
        whole numbers that could be classes or counts.
    reference : dict or str, optional
        Reference levels, as ``{"race": "white"}`` or ``"race=white"``; by default each category's
        first in natural order. Naming the outcome sets the reference class of a multinomial model.
    firth : bool, default False
        Use Firth's bias-reduced estimator, which is finite under separation. For two classes.
    robust : {"HC0", "HC1", "HC2", "HC3"} or bool, optional
        Sandwich errors. True means HC3, or HC1 with `cluster`. By default they are used, as HC0,
        for weights that are not counts; False keeps the model's own errors there too.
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
        Whether a weight counts identical observations. It is needed if all are whole numbers.
        Other weights are taken as sampling weights, and each row as one observation.
    ignore, categorical, case_sensitive, merge_case : str or list of str
        As for `ogive.fit`.
    missing : code, list of codes, or dict of column to codes, optional
        More values that mean "missing", as for `ogive.fit`. Their rows are left out.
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
    DataWarning
        For each thing that was left out, merged or assumed.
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
    check_indexes({"the data": data} | {name.replace("target", "y"): roles[name] for name in roles})
    request = Request(target, formula, positive, family, ignore=ignore, categorical=categorical)
    request = replace(
        request, case_sensitive=case_sensitive, merge_case=merge_case, missing=missing
    )
    plan = Plan(
        replace(request, fill=False, references=_references(reference), asks=True),
        {role: given for role, given in roles.items() if given is not None},
        frequency,
        threads,
    )
    _method(plan, firth, robust, intervals, level, False)  # Refuses a bad option before any work.

    def estimated(study: Study) -> Inference:
        return Inference(study, _method(plan, firth, robust, intervals, level, study.sampled))

    if "target" in roles and is_matrix(data) and not (ignore or categorical) and missing is None:
        try:
            result = estimated(array_study(data, plan))
        except UnusableColumn:  # Gaps show in the first pass, so clean data needs no other.
            result = estimated(array_study(data, plan, has_gaps=True))
    else:
        options = ReadOptions(encoding, separator, decimal, header, dates, sheet)
        resources = Resources(memory, scheduler, threads, progress)
        result = estimated(_study(data, plan, options, resources))
    tell(result.changes)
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
    plan: Plan,
    firth: bool,
    robust: str | bool | None,
    intervals: str | None,
    level: float,
    sampled: bool,
) -> Method:
    """Fill in the defaults that depend on other options, or on weights for `sampled` rows."""
    cluster = plan.roles.get("cluster")
    if cluster is not None:
        cluster = str(cluster) if isinstance(cluster, str | int) else "cluster"
    if robust is True:
        robust = "HC1" if cluster else "HC3"
    elif robust is None and sampled and not cluster:
        robust = "HC0"
    kind = str(robust).upper() if robust and robust != "none" else None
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
