"""Learning an encoder from training values: which terms there are, and how each is coded."""

import dataclasses
import math
from collections.abc import Mapping
from functools import partial, reduce
from itertools import combinations_with_replacement, groupby

import numpy as np
from msgspec.structs import replace

from ogive.errors import InputError
from ogive.tables.atoms import MOST_DEGREE
from ogive.tables.columns import Category, Column, Date, Number, as_factor
from ogive.tables.encoder import Encoder, Feature, Term
from ogive.tables.expressions import Call, Values, is_logical
from ogive.tables.features import Learner, multiply, power
from ogive.tables.formula import Formula, check_size
from ogive.tables.table import Table


def learn_encoder(
    table: Table,
    formula: Formula,
    columns: Mapping[str, Column],
    values: Values,
    *,
    fill: bool = True,
    references: Mapping[str, object] | None = None,
    degree: int = 1,
    codes: Mapping[str, tuple[float, ...]] | None = None,
) -> Encoder:
    """Learn how to encode a formula's terms.

    Parameters
    ----------
    columns, values : mapping
        The type and the training values of each column that the formula reads.
    fill : bool
        Whether a missing number takes the median, beside an indicator.
    references : mapping, optional
        If given, categories are coded against a reference level: the one named here, or the first.
        Otherwise every level has a column.
    degree : int
        Adds every product of the numeric main effects up to this degree.
    codes : mapping, optional
        By column, values that mean "missing". Each gets an effect of its own.
    """
    columns = _with_values(table, formula, columns)
    baselines = _baselines(table, columns, references or {})
    learner = Learner(table, columns, values, fill, codes or {}, baselines)
    terms: list[Term] = []
    known = {frozenset(term) for term in formula.terms}
    spanned = formula.intercept  # Whether some columns already add up to a constant.
    size = 0
    for atoms in formula.terms:
        if (smoothed := learner.smoothed(atoms)) is not None:
            terms += smoothed
            continue
        against, coded = set(), list(atoms)
        for at, atom in enumerate(atoms) if references is not None else ():
            condition = atom.kind == "value" and is_logical(atom.expression)
            if not (condition or learner.has_levels(atom)):
                continue
            # As in R, a level can be left out only if the term without this category is there.
            rest = frozenset(atoms) - {atom}
            if not (rest in known if rest else spanned):
                coded[at] = dataclasses.replace(atom, kind="values") if condition else atom
            elif not condition:  # A condition is already the indicator of its second level.
                against.add(atom)
            spanned = spanned or not rest
        terms.append(learner.term(tuple(coded), against))
        check_size(size := size + len(terms[-1].features))
    terms = [term for term in terms if term.size]
    terms += _powers([term for term in terms if _is_numeric_effect(term, columns)], degree)
    used = dict.fromkeys(name for term in terms for name in term.variables)
    straight = dict.fromkeys(name for term in terms if term.features for name in term.variables)
    terms += [term for name in straight if fill for term in learner.gaps(name)]
    offsets = [learner.unfilled.bind(atom.expression) for atom in formula.offsets]
    used |= dict.fromkeys(name for atom in formula.offsets for name in atom.columns)
    offset = reduce(lambda left, right: Call("+", (left, right)), offsets) if offsets else None
    kept = [column for name, column in columns.items() if name in used]
    return Encoder(kept, terms, offset, fill)


def _with_values(
    table: Table, formula: Formula, columns: Mapping[str, Column]
) -> dict[str, Column]:
    """List the values of each column of numbers that some term takes as a factor."""
    listed = dict(columns)
    for name in formula.factors:
        if isinstance(column := columns[name], Date):
            raise InputError(
                f"The dates {name!r} cannot be a factor in one term and not in another."
            )
        if isinstance(column, Number):
            if population := table.population:
                found = population.parts.sweep(partial(_distinct_values, column))
            else:
                found = _distinct_values(column, (0, table))
            check_size(len(found := sorted(set(found))))
            listed[name] = replace(column, values=found)
    return listed


def _distinct_values(column: Number, part: tuple[int, Table]) -> list[float]:
    return [each for each in np.unique(column.read(part[1])).tolist() if each == each]


def _baselines(
    table: Table, columns: Mapping[str, Column], references: Mapping[str, object]
) -> dict[str, int]:
    """Find the index of each reference level that the user named."""
    baselines = {}
    for name, level in references.items():
        if (column := as_factor(columns.get(table.names.find(name)))) is None:
            raise InputError(f"{name!r} is not a category of the model, so it has no reference.")
        baselines[column.name] = column.find(level)
    return baselines


def _is_numeric_effect(term: Term, columns: Mapping[str, Column]) -> bool:
    """Say whether a term is one function of one column of numbers."""
    alone = len(term.features) == len(term.variables) == 1
    return alone and not isinstance(columns[term.variables[0]], Category)


def _powers(effects: list[Term], degree: int) -> list[Term]:
    """Return the textbook's polynomial features: x1², x1·x2, x2², x1³ and so on."""
    if not isinstance(degree, int | np.integer) or not 1 <= degree <= MOST_DEGREE:
        raise InputError(f"degree must be a whole number from 1 to {MOST_DEGREE}, not {degree!r}.")
    if degree > 1 and not effects:
        raise InputError("degree needs at least one column of numbers.")
    check_size(min(math.comb(len(effects) + degree, degree) - 1, 10**15))
    terms = []
    for total in range(2, degree + 1):
        for chosen in combinations_with_replacement(range(len(effects)), total):
            powers = [(effects[at], len(list(run))) for at, run in groupby(chosen)]
            parts = [
                Feature(term.name + f"^{k}" * (k > 1), power(term.features[0].expression, k))
                for term, k in powers
            ]
            feature = multiply(parts)
            variables = list(dict.fromkeys(term.variables[0] for term, _ in powers))
            terms.append(Term(feature.name, variables, [feature]))
    return terms
