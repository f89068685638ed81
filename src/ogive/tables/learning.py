"""Learning an encoder from training values: medians, knots, and the cells of each factor."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from itertools import combinations_with_replacement, groupby, product
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from ogive.errors import InputError
from ogive.tables.bases import natural_splines, orthogonal_polynomials
from ogive.tables.columns import Category, Column, Date, Number, Text, as_factor
from ogive.tables.encoder import Encoder, Factor, Feature, Term, finite
from ogive.tables.expressions import (
    Call,
    Constant,
    Expression,
    IsLevel,
    IsMissing,
    Values,
    Variable,
)
from ogive.tables.formula import MOST_DEGREE, SMOOTHED, Atom, Formula, Product, check_size
from ogive.tables.smoothed import learn_curves, learn_words
from ogive.tables.table import Floats, Table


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
    learner = _Learner(table, columns, values, fill, codes or {})
    baselines = None if references is None else _baselines(table, columns, references)
    terms: list[Term] = []
    known = {frozenset(term) for term in formula.terms}
    spanned = formula.intercept  # Whether some columns already add up to a constant.
    size = 0
    for atoms in formula.terms:
        if (smoothed := learner.smoothed(atoms)) is not None:
            terms += smoothed
            continue
        dropped = {}
        for atom in (each for each in atoms if each.kind == "C" or learner.is_category(each)):
            # As in R: a level can be left out only if the term without this category is there.
            rest = frozenset(atoms) - {atom}
            if baselines is not None and (rest in known if rest else spanned):
                dropped[atom.columns[0]] = baselines.get(atom.columns[0], 0)
            spanned = spanned or not rest
        terms.append(learner.term(atoms, dropped))
        check_size(size := size + len(terms[-1].features))
    terms = [term for term in terms if term.size]
    terms += _powers([term for term in terms if _is_numeric_effect(term, columns)], degree)
    used = dict.fromkeys(name for term in terms for name in term.variables)
    straight = dict.fromkeys(name for term in terms if term.features for name in term.variables)
    terms += [term for name in straight if fill for term in learner.gaps(name)]
    offsets = [learner.bind(atom.expression, fill=False) for atom in formula.offsets]
    used |= dict.fromkeys(name for atom in formula.offsets for name in atom.columns)
    offset = reduce(lambda left, right: Call("+", (left, right)), offsets) if offsets else None
    return Encoder(
        [column for name, column in columns.items() if name in used], terms, offset, fill
    )


def _with_values(
    table: Table, formula: Formula, columns: Mapping[str, Column]
) -> dict[str, Column]:
    """List the values of each column of numbers that some term takes as a factor."""
    listed = dict(columns)
    for name in {atom.columns[0] for term in formula.terms for atom in term if atom.kind == "C"}:
        if isinstance(column := columns[name], Date):
            raise InputError(
                f"The dates {name!r} cannot be a factor in one term and not in another."
            )
        if isinstance(column, Number):
            seen = partial(_distinct_values, column)
            census = table.census
            found = census.parts.sweep(lambda part: seen(part[1])) if census else seen(table)  # noqa: B023
            check_size(len(found := sorted(set(found))))
            listed[name] = replace(column, values=found)
    return listed


def _distinct_values(column: Number, table: Table) -> list[float]:
    return [each for each in np.unique(column.read(table)).tolist() if each == each]


def level_counts(table: Table, column: Column, codes: NDArray[Any]) -> NDArray[Any]:
    """Count the rows of each level, among all that a table stands for."""
    return table.census.level_counts(column, codes) if table.census else np.bincount(codes)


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


class _Learner:
    """Turns atoms into features, by what the training values show."""

    def __init__(
        self,
        table: Table,
        columns: Mapping[str, Column],
        values: Values,
        fill: bool,
        codes: Mapping[str, tuple[float, ...]],
    ) -> None:
        self.codes = {
            name: tuple(code for code in own if table.census or code in values[name])
            for name, own in codes.items()
        }
        self.table, self.columns, self.values, self.fill = table, columns, values, fill
        self.medians: dict[str, float] = dict(table.census.medians) if table.census else {}
        self.learnt: dict[Atom, list[Feature]] = {}

    def is_category(self, atom: Atom) -> bool:
        plain = atom.kind in ("value", "C", "any", "trend") and isinstance(
            atom.expression, Variable
        )
        return plain and isinstance(self.columns[atom.columns[0]], Category)

    def gaps(self, name: str) -> list[Term]:
        """Return an indicator for a column's missing numbers, if it has any, and for each code."""
        tests: dict[str, Expression] = {}
        if np.isnan(self.values[name]).any():
            tests[f"missing({name})"] = IsMissing(name)
        for code in self.codes.get(name, ()):
            value = Variable(name, self.medians[name])
            tests[f"{name}[{code:.15g}]"] = Call("==", (value, Constant(code)))
        return [Term(label, [name], [Feature(label, test)]) for label, test in tests.items()]

    def smoothed(self, atoms: Product) -> list[Term] | None:
        """Learn the curves or the words that a term asks for, if it does."""
        atom, column = atoms[0], self.columns[atoms[0].columns[0]]
        if any(isinstance(self.columns[name], Text) for each in atoms for name in each.columns):
            return learn_words(atoms, self.values)
        if atom.kind not in ("any", "trend", *SMOOTHED) or self.is_category(atom):
            return None
        bound = dataclasses.replace(atom, expression=self.bind(atom.expression, fill=False))
        codes = () if atom.columns[1:] else self.codes.get(column.name, ())
        return learn_curves(bound, column, self.values, self.table.all_rows, codes)

    def term(self, atoms: Product, dropped: Mapping[str, int]) -> Term:
        """Learn one term, without the `dropped` level of each category."""
        name = ":".join(atom.name for atom in atoms)
        variables = list(dict.fromkeys(column for atom in atoms for column in atom.columns))
        if all(map(self.is_category, atoms)):
            return Term(name, variables, factor=self.factor(variables, dropped))
        parts = [
            self.indicators(atom.columns[0], dropped)
            if atom.kind == "C" or self.is_category(atom)
            else self.basis(atom)
            for atom in atoms
        ]
        check_size(math.prod(map(len, parts)))
        # As in R, the first atom varies fastest.
        return Term(name, variables, [_multiply(each[::-1]) for each in product(*parts[::-1])])

    def factor(self, names: list[str], dropped: Mapping[str, int]) -> Factor:
        """List the combinations of levels that occur."""
        shape = [len(self.levels(name)) for name in names]
        if math.prod(shape) >= 2**62:
            check_size(math.prod(shape))
        occurring = np.arange(shape[0])
        if len(names) > 1:
            codes = tuple(self.values[name] for name in names)
            occurring = np.unique(np.ravel_multi_index(codes, shape, order="F"))
        cells = np.array(np.unravel_index(occurring, shape, order="F"))
        left_out = np.array([[dropped.get(name, -1)] for name in names])
        return Factor(names, cells[:, (cells != left_out).all(axis=0)].tolist())

    def levels(self, name: str) -> list[str]:
        column = as_factor(self.columns[name])
        return column.levels if column else []

    def indicators(self, name: str, dropped: Mapping[str, int]) -> list[Feature]:
        tests: list[Expression]
        if isinstance(column := self.columns[name], Number):
            variable = self.bind(Variable(name), self.fill)
            tests = [Call("==", (variable, Constant(value))) for value in column.values]
        else:
            shares = level_counts(self.table, column, self.values[name]) / self.table.all_rows
            tests = [IsLevel(name, at, share) for at, share in enumerate(shares.tolist())]
        return [
            Feature(f"{name}[{level}]", tests[at])
            for at, level in enumerate(self.levels(name))
            if at != dropped.get(name)
        ]

    def basis(self, atom: Atom) -> list[Feature]:
        if atom not in self.learnt:
            with np.errstate(all="ignore"):
                found = self.expand(atom, self.bind(atom.expression, self.fill))
            numbered = atom.kind in ("poly", "powers", "spline")
            self.learnt[atom] = [
                Feature(f"{atom.name}[{at + 1}]" if numbered else atom.name, expression)
                for at, expression in enumerate(found)
            ]
        return self.learnt[atom]

    def expand(self, atom: Atom, bound: Expression) -> Sequence[Expression]:
        if atom.kind == "value":
            return [bound]
        if atom.kind == "powers":
            return [_power(bound, k) for k in range(1, atom.size + 1)]
        observed = self.observed(atom)
        if not np.isfinite(observed.std()):
            raise InputError(f"The values of {atom.name} are too large to work with.")
        if atom.kind == "poly":
            return orthogonal_polynomials(atom.name, bound, observed, atom.size)
        if atom.kind == "spline":
            return natural_splines(atom.name, bound, observed, atom.size)
        centred = Call("-", (bound, Constant(float(observed.mean()))))
        if atom.kind == "center":
            return [centred]
        return [Call("/", (centred, Constant(float(observed.std(ddof=len(observed) > 1)) or 1.0)))]

    def observed(self, atom: Atom) -> Floats:
        """Return an atom's argument on the rows where nothing had to be filled."""
        expression = self.bind(atom.expression, fill=False)
        columns = [self.columns[name] for name in atom.columns]

        def argument(table: Table, values: Values | None = None) -> Floats:
            values = values or {column.name: column.read(table) for column in columns}
            gaps = np.any([np.isnan(values[name]) for name in atom.columns], axis=0)
            return finite(atom.name, expression, values, table, gaps)[~gaps]

        census = self.table.census
        observed = census.gather(argument) if census else argument(self.table, self.values)
        if not len(observed):
            raise InputError(f"No row has all the values that {atom.name} needs.")
        return observed

    def bind(self, expression: Expression, fill: bool) -> Expression:
        """Give each column in an expression its median, and read a boolean as 1 or 0."""
        if isinstance(expression, Call):
            arguments = tuple(self.bind(argument, fill) for argument in expression.arguments)
            return Call(expression.operator, arguments)
        if not isinstance(expression, Variable):
            return expression
        name = expression.column
        if isinstance(column := self.columns[name], Category):
            if not column.boolean:
                raise InputError(
                    f"Column {name!r} is a category, so it cannot be used as a number."
                )
            return self.indicators(name, {})[column.code("true")].expression
        codes = self.codes.get(name, ())
        if fill and (codes or name not in self.medians):
            numbers = self.values[name]
            numbers = numbers[~np.isin(numbers, codes)] if codes else numbers
            median = pl.Series(numbers, nan_to_null=True).median()
            self.medians[name] = median if isinstance(median, float) else 0.0
        return Variable(name, self.medians[name], codes) if fill else Variable(name)


def _multiply(features: Sequence[Feature], sign: str = ":") -> Feature:
    expressions = (feature.expression for feature in features)
    return Feature(
        sign.join(feature.name for feature in features),
        reduce(lambda left, right: Call("*", (left, right)), expressions),
    )


def _power(base: Expression, exponent: int) -> Expression:
    return base if exponent == 1 else Call("^", (base, Constant(float(exponent))))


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
                Feature(term.name + f"^{k}" * (k > 1), _power(term.features[0].expression, k))
                for term, k in powers
            ]
            feature = _multiply(parts)
            variables = list(dict.fromkeys(term.variables[0] for term, _ in powers))
            terms.append(Term(feature.name, variables, [feature]))
    return terms
