"""From a table and the user's choices to encoded training rows, with an account of each column."""

from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive.errors import InputError, listing
from ogive.tables.account import ColumnNote, account
from ogive.tables.columns import Number
from ogive.tables.detection import Detected, Said, detect
from ogive.tables.dialect import ReadOptions
from ogive.tables.encoder import Encoded, Encoder, lacking
from ogive.tables.formats import SVMLIGHT_TARGET
from ogive.tables.formula import Formula, column_atom, mentioned, parse
from ogive.tables.learning import learn_encoder
from ogive.tables.levels import Matching
from ogive.tables.outcome import Observed, Outcome, learn_outcome
from ogive.tables.quantities import NeedsPeers
from ogive.tables.reading import read
from ogive.tables.table import Floats, Table, count_gaps
from ogive.tables.totals import without_totals

_LISTS = ("ignore", "categorical", "case_sensitive", "merge_case")
_ROWS_FOR_THREADS = 50_000  # Below this, starting threads costs more than they save.
_BYTES_UNCHECKED = 1 << 28  # Any machine has room for a design of this size.


@dataclass(frozen=True)
class Request:
    """What to model. All but the last three are the options of `ogive.fit`.

    Attributes
    ----------
    fill : bool
        Whether missing values are filled. If not, only complete rows are used.
    references : mapping, optional
        If given, even empty, categories are coded against a reference level: the one named here
        for the column, or else its first.
    asks : bool
        Whether a doubt about what the study means is a question, as it is before a number is
        published. If not, the likelier meaning is taken, with a note.
    """

    target: str | int | None = None
    formula: str | None = None
    positive: object = None
    family: str | None = None
    weights: str | None = None
    trials: str | None = None
    offset: str | None = None
    ignore: str | Collection[str] = ()
    categorical: str | Collection[str] = ()
    degree: int = 1
    case_sensitive: str | Collection[str] = ()
    merge_case: str | Collection[str] = ()
    fill: bool = True
    references: Mapping[str, object] | None = None
    asks: bool = False

    def said(self, name: str, categorical: bool, wanted: bool) -> Said:
        """Return what is known of a column, once the request is in the table's own names."""
        matching: Matching | None = "words" if name in self.merge_case else None
        matching = "exact" if name in self.case_sensitive else matching
        return Said(categorical, wanted, self.fill, matching, self.asks)


@dataclass(frozen=True)
class Sample:
    """Training rows, ready for a solver.

    Attributes
    ----------
    table : Table
        The rows that are used. Its notes tell of those that are not.
    values : dict
        The model's columns as `Encoder.read` gives them. To encode the rows with one changed, call
        ``encoder.encode(table, values | {name: changed})``.
    lost : dict of str to int
        For each column, the rows left out that lack it. A row may lack several.
    rows_read : int
        The number of rows before any was left out.
    """

    table: Table
    outcome: Outcome
    encoder: Encoder
    values: dict[str, Any]
    encoded: Encoded
    target: NDArray[Any]
    weight: Floats | None
    intercept: bool
    rows_read: int
    lost: dict[str, int] = field(default_factory=dict)
    columns: list[ColumnNote] = field(default_factory=list)


def prepare(data: Any, request: Request, options: ReadOptions | None = None) -> Sample:
    """Read data, learn its outcome, types and terms, and encode the rows that can be used."""
    table = _read(data, request, options)
    rows_read = len(table)
    formula, request = resolve(table, request)
    table, outcome, observed, found, lost = _usable_rows(table, formula, request)
    table = table.noting(*chain.from_iterable(each.notes for each in found.values()))
    if empty := [name for name, each in found.items() if each.useless == "empty"]:
        table = table.noting(f"Left out {listing(empty)}, with no values.")
    if table.sparse is not None:
        encoder = Encoder([], [], sparse=np.unique(table.sparse.indices).tolist())
    else:
        encoder = learn_encoder(
            table,
            without_useless(formula, found),
            {name: each.column for name, each in found.items()},
            {name: each.values for name, each in found.items()},
            fill=request.fill,
            references=request.references,
            degree=request.degree,
        )
    _check_memory(len(table), len(encoder.features))
    values = {name: found[name].values for name in encoder.by_name}
    return Sample(
        table,
        outcome,
        encoder,
        values,
        encoder.encode(table, values),
        observed.target,
        observed.weight,
        formula.intercept,
        rows_read,
        lost,
        list(account(table, encoder, found, _roles(formula, request), request.ignore)),
    )


def expecting(options: ReadOptions | None, request: Request) -> ReadOptions:
    """Add the names that the data should have, which help to find its header."""
    if request.target is not None and request.formula is not None:
        raise InputError("Give a target or a formula, not both.")
    names = [] if request.formula is None else mentioned(request.formula)
    names += [] if request.target is None else [str(request.target)]
    return replace(options or ReadOptions(), expected=names)


def _read(data: Any, request: Request, options: ReadOptions | None) -> Table:
    table = read(data, expecting(options, request))
    if not len(table):
        raise InputError("The data has no rows.")
    return table if table.files or table is data else without_totals(table)


def find_columns(table: Table, names: str | Iterable[object] | None) -> list[str]:
    """Find the columns in a list of names, each of which may be several joined by commas."""
    given = [names] if isinstance(names, str | int) else names or ()
    return [
        table.names.find(part)
        for name in map(str, given)
        for part in ([name] if table.names.get(name) else name.split(","))
    ]


def resolve(table: Table, request: Request) -> tuple[Formula, Request]:
    """Return the formula that a request amounts to, and the request in the table's own names."""
    roles: dict[str, Any] = {
        role: table.names.find(name)
        for role in ("weights", "trials", "offset")
        if (name := getattr(request, role)) is not None
    }
    lists: dict[str, Any] = {
        option: find_columns(table, getattr(request, option)) for option in _LISTS
    }
    if both := set(lists["case_sensitive"]) & set(lists["merge_case"]):
        raise InputError(
            f"{listing(sorted(both))} cannot be in both case_sensitive and merge_case."
        )
    ignore, categorical = lists["ignore"], lists["categorical"]
    reserved = {*roles.values(), *ignore}
    if table.sparse is not None and (request.formula or request.degree != 1):
        raise InputError("An svmlight file is fitted as it is, with no formula or degree.")
    if request.formula is not None:
        formula = parse(request.formula, table.columns, reserved)
    elif request.target is not None or table.sparse is not None:
        target = table.names.find(SVMLIGHT_TARGET if request.target is None else request.target)
        others = (name for name in table.columns if name != target and name not in reserved)
        formula = Formula(column_atom(target), tuple((column_atom(name),) for name in others))
    else:
        raise InputError(
            f"Name the outcome with --target. The columns are {listing(table.columns)}."
        )
    if (target := formula.target.columns[0]) in reserved:
        raise InputError(f"The outcome {target!r} cannot also be ignored, a weight or an offset.")
    if target in categorical:
        formula = replace(formula, target=replace(formula.target, kind="C"))
    if "offset" in roles:
        formula = replace(formula, offsets=(*formula.offsets, column_atom(roles["offset"])))
    return formula, replace(request, **(roles | lists))


def _usable_rows(
    table: Table, formula: Formula, request: Request
) -> tuple[Table, Outcome, Observed, dict[str, Detected], dict[str, int]]:
    """Learn the outcome and the types, again each time that rows must be left out."""
    lost: dict[str, int] = {}
    while True:
        outcome, notes = learn_outcome(
            table,
            formula.target,
            outcome_said(formula, request),
            family=request.family,
            positive=request.positive,
            weights=request.weights,
            trials=request.trials,
        )
        observed = outcome.read(table)
        gaps, found = dict(observed.gaps), {}
        weightless = np.zeros(len(table), bool) if observed.weight is None else observed.weight == 0
        if not weightless.any() and not any(gap.any() for gap in gaps.values()):
            found = detect_all(table, formula, request)
            needed = [] if request.fill else without_useless(formula, found).terms
            atoms = chain(formula.offsets, *needed)
            gaps = {name: lacking(found[name].values) for atom in atoms for name in atom.columns}
        usable = table.complete(gaps | {"": weightless})
        if usable is table:
            return table.noting(*notes), outcome, observed, found, lost
        table, lost = usable, lost | count_gaps(gaps)


def outcome_said(formula: Formula, request: Request) -> Said:
    """Return what is known of the outcome's column."""
    said = request.said(formula.target.columns[0], formula.target.kind == "C", wanted=True)
    return said._replace(fill=False)


def detect_all(table: Table, formula: Formula, request: Request) -> dict[str, Detected]:
    """Type each column that the formula reads."""
    atoms = list(chain(formula.offsets, *formula.terms))
    used = {name for atom in atoms for name in atom.columns}
    wanted = formula.named.union(*(atom.columns for atom in formula.offsets))
    factors = {atom.columns[0] for atom in atoms if atom.kind == "C"}
    # A column that is a factor in one term and a number in another is read as numbers.
    factors -= {name for atom in atoms if atom.kind != "C" for name in atom.columns}
    names, categorical = [name for name in table.columns if name in used], {*request.categorical}

    def one(name: str, peers: Collection[str] | None = None) -> Any:
        said = request.said(name, name in factors or name in categorical, name in wanted)
        try:
            return detect(table, name, said._replace(peers=peers))
        except NeedsPeers:
            return None

    if len(table) < _ROWS_FOR_THREADS:
        found = list(map(one, names))
    else:
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            found = list(pool.map(one, names))
    columns = (each.column for each in found if each and not each.useless)
    marks = {each.decimal for each in columns if isinstance(each, Number) and each.decimal}
    return {name: each or one(name, marks) for name, each in zip(names, found, strict=True)}


def without_useless(formula: Formula, found: Mapping[str, Detected]) -> Formula:
    """Drop the terms with a useless column, unless the user wrote that column out."""
    useless = {name: each.useless for name, each in found.items() if each.useless}
    if empty := [name for name in useless if useless[name] == "empty" and name in formula.named]:
        raise InputError(f"There are no values in {listing(empty)}.")
    dropped = useless.keys() - formula.named
    terms = tuple(
        term for term in formula.terms if all(dropped.isdisjoint(atom.columns) for atom in term)
    )
    if formula.terms and not terms:
        reasons = ", ".join(f"{name!r}: {why}" for name, why in list(useless.items())[:8])
        raise InputError(f"No column is left to predict from ({reasons}).")
    return replace(formula, terms=terms)


def _check_memory(rows: int, features: int) -> None:
    """Refuse a design that cannot fit in memory, before it is made."""
    if (needed := 8 * rows * features) > _BYTES_UNCHECKED:
        import psutil

        if needed > (free := psutil.virtual_memory().available):
            raise InputError(
                f"{rows:,} rows of {features:,} numeric columns need {needed / 1e9:,.1f} GB, and "
                f"{free / 1e9:,.1f} GB is free. Use fewer interactions or a lower degree."
            )


def _roles(formula: Formula, request: Request) -> dict[str, str]:
    """Say what each column that is not a predictor is used for."""
    roles = {name: "offset" for atom in formula.offsets for name in atom.columns}
    roles |= {name: role for role in ("weights", "trials") if (name := getattr(request, role))}
    return roles | {formula.target.columns[0]: "outcome"}
