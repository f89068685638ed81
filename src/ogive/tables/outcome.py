"""The outcome: its family, its classes, and the weight of each row."""

import re
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from ogive.errors import InputError, check_choice, listing, suggestion
from ogive.tables.columns import UNSEEN, Category, Date, Number, Text
from ogive.tables.detection import Said, detect
from ogive.tables.encoder import finite, lacking
from ogive.tables.expressions import Expression, Variable
from ogive.tables.formula import Atom
from ogive.tables.levels import TRUE_WORDS, level_key
from ogive.tables.table import Floats, Table

MOST_CLASSES = 1000

_MOST_NUMBERED_CLASSES = 20  # More distinct whole numbers than this are a count or a measure.
_ROWS_A_CLASS = 3  # So are whole numbers that hardly repeat.
_HEAPED = 0.1

Label = bool | int | float | str


class Observed(NamedTuple):
    """The outcome of each row.

    Attributes
    ----------
    target : ndarray
        A number, the share of the positive class, or the index of one of several classes.
    weight : ndarray or None
        The row's weight times its trials.
    gaps : dict of str to ndarray of bool
        The rows that lack the outcome, a weight or trials, by column.
    """

    target: NDArray[Any]
    weight: Floats | None
    gaps: dict[str, NDArray[np.bool_]]


class Outcome(Struct, frozen=True, dict=True):
    """What a model predicts.

    Attributes
    ----------
    name : str
        The column, or the left side of the formula.
    column : Number or Category
        How the column is read.
    classes : list
        In natural order. Empty for a linear model.
    positive : int or None
        With two classes, the index of the one whose log odds are modelled.
    expression : Expression or None
        What is modelled, if it is a function of the column.
    proportion : bool
        Whether the column holds shares of class 1, or successes out of `trials`.
    weights, trials : Number or None
        The columns that weight the rows.
    """

    name: str
    column: Number | Category
    family: Literal["logistic", "linear"]
    classes: list[Label] = []
    positive: int | None = None
    expression: Expression | None = None
    proportion: bool = False
    weights: Number | None = None
    trials: Number | None = None

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The classes as an array."""
        return np.array(self.classes)

    def describe(self) -> str:
        """Say what is modelled, as in ``P(status = bad)``."""
        if self.positive is None:
            return self.name
        if self.trials:
            return f"P(success), from {self.name} out of {self.trials.name}"
        return f"P({self.name} = {self.classes[self.positive]})"

    def find(self, label: object) -> int:
        """Return the index of a class that the user named, or suggest the nearest."""
        return Category(self.name, [str(each) for each in self.classes]).find(label)

    def read(self, table: Table) -> Observed:
        """Read each row's outcome and weight. A table with no weights column counts rows alike."""
        values = _read(table, self.name, self.column, self.expression)
        gaps = {self.column.name: lacking(values)}
        weight = None
        if self.weights and table.names.get(self.weights.name):
            weight = _amounts(table, self.weights, gaps)
        if self.trials:
            trials = _amounts(table, self.trials, gaps)
            problem = f"not a count from 0 to its {self.trials.name!r}"
            self._refuse(table, (values < 0) | (values > trials), problem)
            values = values / np.where(trials > 0, trials, 1)
            weight = trials if weight is None else weight * trials
        elif self.proportion:
            self._refuse(table, (values < 0) | (values > 1), "not a share from 0 to 1")
        elif self.classes:
            values = self._class_indices(table, values)
        return Observed(values, weight, gaps)

    def _class_indices(self, table: Table, values: NDArray[Any]) -> NDArray[Any]:
        problem = f"not one of the model's classes ({listing(self.classes)})"
        if isinstance(self.column, Category):
            self._refuse(table, values == UNSEEN, problem)
        else:
            self._refuse(table, ~(np.isin(values, self.labels) | np.isnan(values)), problem)
            values = np.searchsorted(self.labels, values)
        return values if self.positive is None else (values == self.positive).astype(np.float64)

    def _refuse(self, table: Table, bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any():
            raise InputError(
                f"{table.cell(self.column.name, int(bad.argmax()))}, which is {problem}."
            )


def _read(
    table: Table, name: str, column: Number | Category, expression: Expression | None
) -> NDArray[Any]:
    values = column.read(table)
    if expression is None:
        return values
    return finite(name, expression, {column.name: values}, table, lacking(values))


def _amounts(table: Table, column: Number, gaps: dict[str, NDArray[np.bool_]]) -> Floats:
    """Read weights or trials, which cannot be negative."""
    values = column.read(table)
    if (negative := values < 0).any():
        raise InputError(f"{table.cell(column.name, int(negative.argmax()))}, which is negative.")
    gaps[column.name] = np.isnan(values)
    return values


def learn_outcome(
    table: Table,
    target: Atom,
    said: Said,
    *,
    family: str | None = None,
    positive: object = None,
    weights: str | None = None,
    trials: str | None = None,
) -> tuple[Outcome, tuple[str, ...]]:
    """Learn an outcome's family and classes from the rows that have one, and say what was assumed.

    The positive class is the one named; else true, yes, or 1 against 0 or −1; else the rarer.
    """
    if family is not None:
        check_choice("family", family, ("logistic", "linear"))
    name = target.columns[0]
    column, values, notes, useless, _ = detect(table, name, said)
    expression = None if isinstance(target.expression, Variable) else target.expression
    if useless == "empty":
        raise InputError(f"The outcome {name!r} has no values.")
    if isinstance(column, Date):
        raise InputError(f"The outcome {name!r} holds dates, not numbers or classes.")
    assert not isinstance(column, Text)
    if isinstance(column, Category) and (family == "linear" or trials or expression):
        raise InputError(
            f"The outcome {name!r} must hold numbers, but has {listing(column.levels)}."
        )
    if trials and family == "linear":
        raise InputError("trials goes with the logistic family, not the linear.")
    if expression:
        values = _read(table, target.name, column, expression)
    label = target.name if expression else name
    shared: dict[str, Any] = {
        "expression": expression,
        "weights": weights and Number(weights),
        "trials": trials and Number(trials),
    }
    seen, counts = np.unique(values[~lacking(values)], return_counts=True)
    if table.census and len(seen) <= MOST_CLASSES:
        counts = table.census.class_counts(column, seen)
    whole = bool((seen == np.round(seen)).all())
    shares = not whole and len(seen) > 2 and seen[0] >= 0 and seen[-1] <= 1
    if trials or (family == "logistic" and shares):
        return Outcome(label, column, "logistic", [0, 1], 1, proportion=True, **shared), notes
    few = len(seen) <= min(_MOST_NUMBERED_CLASSES, counts.sum() / _ROWS_A_CLASS)
    classed = isinstance(column, Category) or len(seen) <= 2 or (whole and few)
    unsaid = family is None and positive is None and isinstance(column, Number)
    if unsaid and whole and len(seen) > 2 and (few or _are_counts(seen, counts)):
        doubt = (
            f"The outcome {name!r} has {len(seen):,} whole numbers from {seen[0]:g} to {seen[-1]:g}"
        )
        choices = "--family logistic takes them as classes, and --family linear as amounts"
        if said.asks:
            raise InputError(f"{doubt}. Say which family to fit: {choices}.")
        notes += (f"{doubt}, taken as {'classes' if few else 'amounts'}: {choices}.",)
    if family == "linear" or (family is None and not classed and positive is None):
        if positive is not None:
            raise InputError("positive names a class, and a linear model has none.")
        return Outcome(label, column, "linear", **shared), notes
    classes = _classes(table, column, seen, whole)
    _check_classes(name, classes, int(counts.sum()))
    if isinstance(column, Category) and target.kind != "C":
        _refuse_slips(table, column, values, counts)
    index = _positive(name, column, classes, counts, positive, not said.asks)
    return Outcome(label, column, "logistic", classes, index, **shared), notes


def _are_counts(seen: Floats, counts: NDArray[Any]) -> bool:
    """Say whether whole numbers are heaped at zero or one, as no plain measurement is."""
    heap = counts[seen <= 1].sum()
    return bool(seen[0] >= 0 and heap > max(_HEAPED * counts.sum(), _ROWS_A_CLASS))


def _classes(table: Table, column: Number | Category, seen: Floats, whole: bool) -> list[Label]:
    """Name the classes with values of the kind that the column has."""
    if isinstance(column, Number):
        return [int(each) if whole and abs(each) < 2**53 else each for each in seen.tolist()]
    if table[column.name].dtype == pl.Boolean:
        return [level == "true" for level in column.levels]
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", level) for level in column.levels):
        return [int(level) for level in column.levels]
    return list(column.levels)


def _check_classes(name: str, classes: list[Label], rows: int) -> None:
    if len(classes) == 1:
        raise InputError(
            f"The outcome {name!r} is always {classes[0]!r}: there is nothing to learn."
        )
    if len(classes) > MOST_CLASSES or len(classes) > max(_MOST_NUMBERED_CLASSES, rows / 2):
        raise InputError(
            f"The outcome {name!r} has {len(classes):,} classes in {rows:,} rows. The limit is "
            f"{MOST_CLASSES:,}, with two rows for each. Is it the right column?"
        )


def _refuse_slips(
    table: Table, column: Category, codes: NDArray[Any], counts: NDArray[Any]
) -> None:
    """Refuse a misspelt cell that would make a two-class outcome into one with more."""
    common = [column.levels[at] for at in np.flatnonzero(counts > 1)]
    for at in np.flatnonzero(counts == 1) if len(common) == 2 else ():
        if hint := suggestion(column.levels[at], common):
            raise InputError(
                f"{table.cell(column.name, int(np.argmax(codes == at)))} and nowhere else.{hint} "
                f"If it is a class of its own, pass --categorical {column.name!r}."
            )


def _positive(
    name: str,
    column: Number | Category,
    classes: list[Label],
    counts: NDArray[Any],
    named: object,
    guess: bool,
) -> int | None:
    """Choose the class whose probability is modelled."""
    if len(classes) > 2:
        if named is not None:
            raise InputError(f"positive needs two classes, but {name!r} has {listing(classes)}.")
        return None
    keys = [level_key(str(each)) for each in classes]
    boolean = column.boolean if isinstance(column, Category) else classes == [0, 1]
    if named is not None:
        return Category(name, [str(each) for each in classes], boolean=boolean).find(named)
    for at, key in enumerate(keys):
        one = key == "1" and keys[1 - at] in ("0", "-1")
        if one or key in ("true", "yes") or (boolean and key in TRUE_WORDS):
            return at
    if not guess:
        raise InputError(
            f"Say which of {listing(classes)} to model, as in --positive {str(classes[1])!r}."
        )
    return int(counts[1] <= counts[0])
