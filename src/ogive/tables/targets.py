"""Learning what an outcome is: its family, and its classes in their order."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from ogive.errors import InputError, check_choice, listing, suggestion
from ogive.tables.atoms import Atom
from ogive.tables.binding import Binding
from ogive.tables.columns import Category, Date, Number, Text
from ogive.tables.detection import ColumnSpec, detect
from ogive.tables.encoder import lacking
from ogive.tables.expressions import Constant, IsLevel, Variable, call
from ogive.tables.levels import TRUE_WORDS, level_key
from ogive.tables.outcome import Label, Outcome, modelled
from ogive.tables.request import Request
from ogive.tables.table import Floats, Table

MOST_CLASSES = 1000
FAMILIES = {name: name for name in ("logistic", "linear", "ordinal", "poisson")} | {
    "binomial": "logistic",
    "multinomial": "logistic",
    "gaussian": "linear",
}

_MOST_NUMBERED_CLASSES = 20  # More distinct whole numbers than this are a count or a measure.
_ROWS_A_CLASS = 3  # So are whole numbers that hardly repeat.
_HEAPED = 0.1  # Whole numbers with over this share of zeros and ones look like counts.
_NUMBERED = re.compile(r"([<>≤≥=(\[ ]*)(-?\d+(?:,\d{3}(?![\d)\]]))*(?:\.\d+)?)")
_CHOICES = (
    "--family linear takes them as amounts, poisson as counts, ordinal as ordered classes, and "
    "multinomial as unordered ones"
)


def learn_outcome(
    table: Table, target: Atom, spec: ColumnSpec, request: Request, has_offset: bool
) -> tuple[Outcome, tuple[str, ...]]:
    """Learn an outcome's family and classes from the rows that have one, and say what was assumed.

    The positive class is the one named; else true, yes, or 1 against 0 or −1; else the rarer.
    """
    family, positive, name = _family(request), request.positive, target.columns[0]
    column, values, notes, useless, _ = detect(table, name, spec)
    if useless == "empty":
        raise InputError(f"The outcome {name!r} has no values.")
    if isinstance(column, Date):
        raise InputError(f"The outcome {name!r} holds dates, not numbers or classes.")
    assert not isinstance(column, Text)
    plain = isinstance(target.expression, Variable)
    worded = plain and isinstance(column, Category)
    if isinstance(column, Category) and plain and (family == "linear" or request.trials):
        raise InputError(
            f"The outcome {name!r} must hold numbers, but has {listing(column.levels)}."
        )
    expression = None if plain else Binding({name: column}).bind(target.expression)
    values = modelled(table, target.name, column, expression) if expression else values
    weights, trials = (each and request.amount(each) for each in (request.weights, request.trials))
    outcome = Outcome(name if plain else target.name, column, "linear", expression=expression)
    outcome = replace(outcome, weights=weights, trials=trials, failures=request.failures)
    seen, counts = np.unique(values[~lacking(values)], return_counts=True)
    if table.population and len(seen) <= MOST_CLASSES and (plain or isinstance(column, Number)):
        counts = table.population.class_counts(column, seen)
    whole = bool((seen == np.round(seen)).all())
    shares = not whole and len(seen) > 2 and seen[0] >= 0 and seen[-1] <= 1
    if trials or (family == "logistic" and shares):
        own = {"classes": [0, 1], "positive": 1, "proportion": True}
        return replace(outcome, family="logistic", **own), notes
    if family == "poisson" and not worded and positive is None:
        if not seen[-1] > 0:
            raise InputError(f"The outcome {name!r} is never above zero, so it counts nothing.")
        if spec.asks and plain and seen.tolist() == [1, 2]:
            raise InputError(
                f"The outcome {name!r} is 1 or 2. For risk ratios, say which is the event, as in "
                f"--positive 2. If they are counts, write I({name} + 0)."
            )
        return replace(outcome, family="poisson"), notes
    few = len(seen) <= min(_MOST_NUMBERED_CLASSES, counts.sum() / _ROWS_A_CLASS)
    classed = worded or len(seen) <= 2 or (whole and few)
    unsaid = family is None and positive is None
    exposed = has_offset and seen[0] >= 0  # An offset is most often the log of a count's exposure.
    doubtful = few or exposed or _are_counts(seen, counts)
    if unsaid and not worded and whole and len(seen) > 2 and doubtful:
        doubt = (
            f"The outcome {name!r} has {len(seen):,} whole numbers from {seen[0]:g} to {seen[-1]:g}"
        )
        if spec.asks or exposed:
            raise InputError(f"{doubt}. Say which family to fit: {_CHOICES}.")
        notes += (f"{doubt}, taken as {'classes' if few else 'amounts'}: {_CHOICES}.",)
    if family == "linear" or (unsaid and not classed):
        if positive is not None:
            raise InputError("positive names a class, and a linear model has none.")
        return outcome, notes
    modelled_as = column if plain else Number(name)
    classes = _classes(table, modelled_as, seen, whole)
    _check_classes(name, classes, int(counts.sum()))
    if isinstance(column, Category) and plain and target.kind == "value":
        _refuse_typos(table, column, values, counts)
    outcome = replace(outcome, family="logistic", classes=classes)
    if family == "ordinal":
        outcome, more = _ordered(table, outcome, request.order)
        return outcome, notes + more
    _check_unordered(table, outcome, request.family, spec.asks)
    if target.levels and positive is None and len(classes) == 2:  # As in R, level 1 is failure.
        positive = classes[1 - outcome.find(target.levels[0])]
    index = _positive(name, modelled_as, classes, counts, positive, guess=not spec.asks)
    outcome = replace(outcome, positive=index)
    return _as_events(outcome) if family == "poisson" else outcome, notes


def _family(request: Request) -> str | None:
    """Return the family that was asked for, if any, and refuse options that do not go with it."""
    if request.family is not None:
        check_choice("family", request.family, FAMILIES)
    family = FAMILIES.get(request.family or "") or ("ordinal" if request.order else None)
    if request.order and family != "ordinal":
        raise InputError(f"order is for the ordinal family, not the {request.family}.")
    if request.trials and family not in (None, "logistic"):
        raise InputError(f"trials goes with the logistic family, not the {family}.")
    if request.positive is not None and family == "ordinal":
        raise InputError("An ordinal model has no positive class. Give its classes in order=.")
    return family


def _check_unordered(table: Table, outcome: Outcome, family: str | None, asks: bool) -> None:
    """Refuse three or more classes where they were not meant, or may have been meant as ordered."""
    if len(outcome.classes) < 3:
        return
    has = f"{outcome.name!r} has {listing(outcome.classes)}"
    choices = "Pass --family ordinal if they run from low to high, or else --family multinomial."
    if family in ("binomial", "poisson"):
        raise InputError(
            f"The {family} family cannot model three or more classes: {has}. {choices}"
        )
    if asks and family is None and table[outcome.column.name].dtype == pl.Enum:
        raise InputError(f"The outcome {has}, and is marked as ordered. {choices}")


def _as_events(outcome: Outcome) -> Outcome:
    """Count one of two classes as an event, which a Poisson model takes to give risk ratios."""
    assert outcome.positive is not None
    column, event = outcome.column, outcome.classes[outcome.positive]
    if isinstance(column, Category) and outcome.expression is None:
        test: Any = IsLevel(column.name, outcome.positive, 0.0)
    else:
        test = call("==", outcome.expression or Variable(column.name), Constant(float(event)))
    name = f"{outcome.name} = {event}"
    return replace(outcome, name=name, family="poisson", classes=[], positive=None, expression=test)


def _ordered(
    table: Table, outcome: Outcome, order: Sequence[object]
) -> tuple[Outcome, tuple[str, ...]]:
    """Put the classes in the order given, or else in one that the data itself declares."""
    column, classes, name = outcome.column, outcome.classes, outcome.name
    known = Category(name, [str(each) for each in classes])
    known = column if isinstance(column, Category) and not outcome.expression else known
    notes: tuple[str, ...] = ()
    places = list(range(len(classes)))
    if order:
        codes = [known.named(each) for each in order]
        places = [code for code in codes if code >= 0]
        if sorted(places) != list(range(len(classes))):
            raise InputError(
                f"order must name each class of {name!r} once, from low to high. It has "
                f"{listing(order, 20)}, and the data has {listing(classes, 20)}."
            )
        if unused := [each for each, code in zip(order, codes, strict=True) if code < 0]:
            notes = (
                f"No row has {listing(unused)} as its {name!r}, so the model has no such class.",
            )
    elif isinstance(classes[0], str) and table[column.name].dtype != pl.Enum:
        places = _by_leading_number(name, known.levels)
    classes = [classes[at] for at in places]
    if known is column:
        numbers = [known.numbers[at] for at in places if known.numbers]
        column = replace(known, levels=[known.levels[at] for at in places], numbers=numbers)
    if not order and isinstance(classes[0], str):
        notes = (f"The classes of {name!r} are taken in the order {listing(classes, 20)}.",)
    if len(classes) == 2:  # One cut is logistic regression of the higher class.
        return replace(outcome, positive=outcome.classes.index(classes[1])), notes
    return replace(outcome, family="ordinal", column=column, classes=classes), notes


def _by_leading_number(name: str, levels: list[str]) -> list[int]:
    """Order labels by their leading numbers, if those are consecutive or share a unit."""
    found = [match for level in levels if (match := _NUMBERED.match(level))]
    keys = [(float(each[2].replace(",", "")), not {*each[1]} & {*"<≤"}) for each in found]
    in_turn = sorted(key[0] for key in keys) in [list(range(k, k + len(keys))) for k in (0, 1)]
    one_unit = len({frozenset(re.findall(r"[^\W\d]+", level)) for level in levels}) == 1
    if len(set(keys)) < len(levels) or not (in_turn or one_unit):
        raise InputError(
            f"Give the classes of {name!r} from low to high, with --order (order=[...]). "
            f"They are {listing(levels, 20)}."
        )
    return sorted(range(len(keys)), key=keys.__getitem__)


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
            f"The outcome {name!r} is always {classes[0]!r}: one class leaves nothing to learn."
        )
    if len(classes) > min(MOST_CLASSES, max(_MOST_NUMBERED_CLASSES, rows / 2)):
        raise InputError(
            f"The outcome {name!r} has {len(classes):,} classes in {rows:,} rows. The limit is "
            f"{MOST_CLASSES:,}, with two rows for each. Is it the right column?"
        )


def _refuse_typos(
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
