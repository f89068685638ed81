"""The formula grammar, parsed by recursive descent into plain data. Nothing is ever executed.

formula    = atom "~" sum
sum        = ["-"] product {("+" | "-") product}
product    = crossing {"*" crossing}
crossing   = power {":" power}
power      = group ["^" whole number]
group      = "(" sum ")" | "." | atom
atom       = name | function "(" arithmetic {"," argument} ")"
"""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, NoReturn, cast

from ogive.errors import InputError, suggestion
from ogive.tables.expressions import (
    FUNCTIONS,
    Call,
    Constant,
    Expression,
    Operator,
    Variable,
    leaves,
)
from ogive.tables.table import Names

MOST_CHARACTERS = 100_000
MOST_COLUMNS = 100_000
MOST_DEGREE = 30  # For poly, spline and --degree. Past 20, powers are lost to rounding anyway.

_MOST_NESTING = 30
_MOST_TOKENS = 400  # In one atom, which bounds the depth of its expression.
_TOKEN = re.compile(
    r"\s*(?:(?P<quoted>`[^`]+`)|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w))"
    r"|(?P<name>\w[\w.]*)|(?P<symbol>\*\*|[<>=!]=|\S))"
)
_SYNONYMS = {"ns": "spline", "factor": "C"}
SMOOTHED = ("smooth", "text", "hour", "weekday", "month")  # Each has a penalty of its own.
_OF_A_COLUMN = ("C", *SMOOTHED[1:])
_WRAPPERS = ("I", "C", "poly", "spline", "center", "scale", "offset", *SMOOTHED)
_PRECEDENCE = (("<", "<=", ">", ">=", "==", "!="), ("+", "-"), ("*", "/"))


@dataclass(frozen=True)
class Atom:
    """One factor of a term: a column, or a function of columns."""

    name: str = field(compare=False)
    expression: Expression
    kind: str = "value"  # Or its function; "powers"; "any" or "trend" for an additive default.
    size: int = 1

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Crossing terms hashes each atom very many times."""
        return hash((self.expression, self.kind, self.size))

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys(leaf.column for leaf in leaves(self.expression)))


Product = tuple[Atom, ...]


@dataclass(frozen=True)
class Formula:
    """A model's outcome and terms.

    Attributes
    ----------
    terms : tuple of tuple of Atom
        Main effects first, then products of two, and so on.
    named : frozenset of str
        The columns that the user wrote out, as against those that ``.`` brought in.
    """

    target: Atom
    terms: tuple[Product, ...]
    intercept: bool = True
    offsets: tuple[Atom, ...] = ()
    named: frozenset[str] = frozenset()


def column_atom(name: str, kind: str = "value") -> Atom:
    """Return the atom that is just a column."""
    return Atom(name, Variable(name), kind)


def check_size(columns: float) -> None:
    """Refuse an expansion that is past the limit, before it is made."""
    if columns > MOST_COLUMNS:
        raise InputError(
            f"The model would have {columns:,.0f} columns or more, and the limit is "
            f"{MOST_COLUMNS:,}. Use fewer interactions or a lower degree."
        )


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


def _tokens(text: str) -> list[_Token]:
    if not isinstance(text, str):
        raise InputError(f"A formula is text such as 'y ~ a + b', not {type(text).__name__}.")
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"The formula is longer than the limit, {MOST_CHARACTERS:,} characters.")
    found = [(match, str(match.lastgroup)) for match in _TOKEN.finditer(text.rstrip())]
    tokens = [
        _Token(kind, "^" if match[kind] == "**" else match[kind], match.start(kind))
        for match, kind in found
    ]
    return [*tokens, _Token("end", "", len(text))]


def mentioned(text: str) -> list[str]:
    """Return the words of a formula that may be column names."""
    return [token.text.strip("`") for token in _tokens(text) if token.kind in ("name", "quoted")]


def parse(text: str, columns: Collection[str], reserved: Collection[str] = ()) -> Formula:
    """Parse a formula. ``.`` stands for all `columns` but the target, offsets and `reserved`."""
    return _Parser(text, columns, reserved).formula()


def _unique(terms: Sequence[Product]) -> list[Product]:
    """Drop repeats, for which the order of a product's atoms does not matter."""
    seen: dict[frozenset[Atom], Product] = {}
    for term in terms:
        seen.setdefault(frozenset(term), term)
    check_size(len(seen))
    return list(seen.values())


def _cross(left: list[Product], right: list[Product]) -> list[Product]:
    check_size(len(left) * len(right) / 2)  # Half may be repeats, as in (a + b)^2.
    return _unique([tuple(dict.fromkeys(one + other)) for one in left for other in right])


class _Parser:
    """One method for each rule of the grammar."""

    def __init__(self, text: str, columns: Collection[str], reserved: Collection[str]) -> None:
        self.text, self.tokens, self.at, self.depth = text, _tokens(text), 0, 0
        self.columns, self.names, self.reserved = columns, Names(columns), set(reserved)
        self.named: set[str] = set()
        self.intercept = True
        self.atom_start = 0
        self.made = 0

    def fail(self, problem: str) -> NoReturn:
        start = self.tokens[self.at].start
        place = f"at {self.text[start : start + 20]!r}" if self.text[start:] else "at its end"
        raise InputError(f"Cannot read the formula {place}: {problem}")

    def take(self, *symbols: str) -> str | None:
        """Consume the next token if it is one of these."""
        if (text := self.tokens[self.at].text) not in symbols:
            return None
        self.at += 1
        return text

    def expect(self, symbol: str) -> None:
        if not self.take(symbol):
            self.fail(f"expected {symbol!r}.")

    def nested(self, rule: Callable[[], Any]) -> Any:
        self.depth += 1
        if self.depth > _MOST_NESTING:
            self.fail(f"it is nested more than {_MOST_NESTING} deep.")
        result = rule()
        self.depth -= 1
        return result

    def counted(self, terms: list[Product]) -> list[Product]:
        """Bound the work on a formula that keeps making terms only to merge them."""
        self.made += len(terms)
        check_size(self.made / 10)
        return terms

    def formula(self) -> Formula:
        if all(token.text != "~" for token in self.tokens):
            raise InputError("A formula needs a '~' after its outcome, as in 'y ~ a + b'.")
        target = self.atom()
        if target.kind not in ("value", "C") or len(target.columns) != 1:
            self.fail("the outcome must be one column, or arithmetic on one column.")
        self.reserved.update(target.columns)
        self.expect("~")
        terms = self.sum()
        if self.tokens[self.at].kind != "end":
            self.fail("expected + - : or *. Put a name with spaces or signs in `backquotes`.")
        offsets = [term for term in terms if any(atom.kind == "offset" for atom in term)]
        if any(len(term) > 1 for term in offsets):
            raise InputError("An offset cannot be part of an interaction.")
        spent = {name for (atom,) in offsets for name in atom.columns} - self.named
        kept = [
            term
            for term in sorted(terms, key=len)
            if term[0].kind != "offset" and not any(atom.name in spent for atom in term)
        ]
        if any(target.columns[0] in atom.columns for atom in chain(*terms)):
            raise InputError(f"The outcome {target.columns[0]!r} cannot also be a predictor.")
        atoms = tuple(atom for (atom,) in offsets)
        return Formula(target, tuple(kept), self.intercept, atoms, frozenset(self.named))

    def sum(self) -> list[Product]:
        terms: dict[frozenset[Atom], Product] = {}
        sign = self.take("-", "+") or "+"
        while sign:
            if constant := self.take("0", "1"):
                self.intercept = (constant == "1") == (sign == "+")
            else:
                for term in self.product():
                    if sign == "+":
                        terms.setdefault(frozenset(term), term)
                    else:
                        terms.pop(frozenset(term), None)
            check_size(len(terms))
            sign = self.take("+", "-") or ""
        return list(terms.values())

    def product(self) -> list[Product]:
        terms = self.crossing()
        while self.take("*"):
            right = self.crossing()
            terms = self.counted(_unique(terms + right + _cross(terms, right)))
        return terms

    def crossing(self) -> list[Product]:
        terms = self.power()
        while self.take(":"):
            terms = self.counted(_cross(terms, self.power()))
        return terms

    def power(self) -> list[Product]:
        terms = base = self.counted(self.group())
        if self.take("^"):
            if len(base) == 1:
                self.fail("'^' crosses the terms of a sum. For a power, write I(x^2).")
            for _ in range(min(self.whole_number(), len(base)) - 1):
                terms = self.counted(_unique(terms + _cross(terms, base)))
        return terms

    def group(self) -> list[Product]:
        if self.take("("):
            terms: list[Product] = self.nested(self.sum)
            self.expect(")")
            return terms
        if self.take("."):
            return [(column_atom(name),) for name in self.columns if name not in self.reserved]
        atom = self.atom()
        if atom.kind != "offset":
            self.named.update(atom.columns)
        return [(atom,)]

    def atom(self) -> Atom:
        first = self.tokens[self.at]
        self.atom_start = self.at
        if first.kind != "name" or self.tokens[self.at + 1].text != "(":
            return column_atom(self.column())
        kind: Any = _SYNONYMS.get(first.text, first.text)
        size = 1
        if kind in _WRAPPERS:
            self.at += 2
            expression = self.arithmetic()
            if kind in ("poly", "spline"):
                kind, size = self.basis(kind)
            self.expect(")")
        else:
            kind, expression = "I", self.operand()
        name = " ".join(self.text[first.start : self.tokens[self.at].start].split())
        atom = Atom(name, expression, "value" if kind == "I" else kind, size)
        if not atom.columns or (kind in _OF_A_COLUMN and not isinstance(expression, Variable)):
            raise InputError(f"{name} must be given a column.")
        return atom

    def basis(self, kind: str) -> tuple[str, int]:
        """Read the rest of the arguments of poly or spline."""
        size = 2 if kind == "poly" else 4
        if self.take(","):
            if self.take("df", "degree"):
                self.expect("=")
            size = self.whole_number()
        if kind == "poly" and self.take(","):
            self.expect("raw")
            self.expect("=")
            if self.take("TRUE", "True", "true", "T"):
                return "powers", size
            self.take("FALSE", "False", "false", "F")
        return kind, size

    def whole_number(self) -> int:
        text = self.tokens[self.at].text
        if not (text.isdecimal() and len(text) < 4 and 1 <= int(text) <= MOST_DEGREE):
            self.fail(f"expected a whole number from 1 to {MOST_DEGREE}.")
        self.at += 1
        return int(text)

    def column(self) -> str:
        kind, text, _ = self.tokens[self.at]
        if kind not in ("name", "quoted"):
            self.fail("expected a column. Put a name such as `3` or `unit price` in backquotes.")
        self.at += 1
        return self.names.find(text.strip("`"))

    def arithmetic(self, level: int = 0) -> Expression:
        if level == len(_PRECEDENCE):
            return self.nested(self.signed)
        left = self.arithmetic(level + 1)
        while operator := self.take(*_PRECEDENCE[level]):
            left = Call(cast(Operator, operator), (left, self.arithmetic(level + 1)))
        return left

    def signed(self) -> Expression:
        if self.take("-"):
            return Call("-", (Constant(0.0), self.nested(self.signed)))
        base = self.operand()
        return Call("^", (base, self.nested(self.signed))) if self.take("^") else base

    def operand(self) -> Expression:
        if self.at - self.atom_start > _MOST_TOKENS:
            self.fail(f"one term has more than {_MOST_TOKENS} names, numbers and signs.")
        kind, text, _ = self.tokens[self.at]
        if kind == "number":
            if math.isinf(float(text)):
                self.fail("the number is too large.")
            self.at += 1
            return Constant(float(text))
        called = kind == "name" and self.tokens[self.at + 1].text == "("
        if called and text not in FUNCTIONS and text != "I":
            if text in _WRAPPERS:
                self.fail(f"{text}() cannot stand inside another function.")
            self.fail(f"there is no function {text!r}.{suggestion(text, [*FUNCTIONS, *_WRAPPERS])}")
        self.at += called
        if not self.take("("):
            return Variable(self.column())
        inner = self.arithmetic()
        self.expect(")")
        return Call(cast(Operator, text), (inner,)) if text in FUNCTIONS else inner
