"""A whole model as an ONNX graph in double precision, with an input for each raw column."""

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ogive.errors import InputError, listing
from ogive.model.graph import Graph
from ogive.model.portable import (
    BLANKS,
    INVISIBLES,
    cell_keys,
    cell_polynomials,
    refuse_unportable,
    required_columns,
    spellings,
)
from ogive.model.scoring import Scorer
from ogive.tables.axes import Axis, Levels
from ogive.tables.columns import MISSING, UNSEEN, Category, Date, Number
from ogive.tables.encoded import NO_CELL
from ogive.tables.encoder import Factor
from ogive.tables.expressions import (
    Call,
    Constant,
    Expression,
    IsLevel,
    IsMissing,
    Piecewise,
    Variable,
)
from ogive.tables.table import Floats

_MOST_PADDED = 10_000
_OUTPUTS = ("prediction", "probabilities", "points")
_INPUTS = {
    Number: "A number, or NaN if it is missing.",
    Date: "Days since 1970-01-01 UTC, or NaN if the date is missing.",
    Category: "A level as text, or the empty text if it is missing.",
}
_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "^": "Pow", "&": "Mul"} | {
    name: name.title() for name in ("log", "exp", "sqrt", "abs", "floor")
}
_COMPARISONS = {"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual"}


def to_onnx(scorer: Scorer) -> Any:
    """Return the model as an ``onnx.ModelProto``."""
    refuse_unportable(scorer, "ONNX")
    columns, outcome = scorer.encoder.by_name, scorer.outcome
    if not columns:
        raise InputError("A model that reads no column cannot be exported to ONNX.")
    card = scorer.record.card
    if clashes := [name for name in _OUTPUTS[: 2 + bool(card)] if name in columns]:
        raise InputError(f"ONNX cannot have an input named {listing(clashes)}, as an output is.")
    graph = Graph(prefix="_" * (1 + max(len(name) - len(name.lstrip("_")) for name in columns)))
    for name, column in columns.items():
        kind = graph.types.STRING if isinstance(column, Category) else graph.types.DOUBLE
        graph.inputs.append(
            graph.helper.make_tensor_value_info(name, kind, ["rows"], _INPUTS[type(column)])
        )
    scores = _Scores(graph, scorer).all()
    if outcome.classes:
        _classify(graph, scorer, scores)
    else:
        scores = graph.add("Exp", scores) if outcome.family == "poisson" else scores
        graph.output("prediction", graph.add("Gather", scores, 0, axis=1), graph.types.DOUBLE)
    if card:
        points = graph.add("Sub", card.offset, graph.add("Mul", scores, card.factor))
        whole = graph.add("Round", graph.add("Gather", points, 0, axis=1))
        graph.output("points", whole, graph.types.DOUBLE)
    return graph.finish({"outcome": outcome.describe(), "classes": json.dumps(outcome.classes)})


class _Scores:
    """Builds the nodes that compute the linear scores from the input columns."""

    def __init__(self, graph: Graph, scorer: Scorer) -> None:
        self.graph, self.add, self.scorer, self.encoder = graph, graph.add, scorer, scorer.encoder
        self.translated: dict[Expression, str] = {}
        self.columns = {
            name: self.codes(column)
            if isinstance(column, Category)
            else self.mask_codes(name, getattr(column, "blanks", ()))
            for name, column in self.encoder.by_name.items()
        }
        self.places = {axis: self.place(axis) for axis in self.encoder.axes}

    def mask_codes(self, number: str, codes: Iterable[float | str]) -> str:
        """Return a number, with NaN in place of each of its missing-value `codes`."""
        for code in (each for each in codes if not isinstance(each, str)):
            number = self.add("Where", self.add("Equal", number, float(code)), math.nan, number)
        return number

    def place(self, axis: Axis) -> tuple[str, str]:
        """Return each row's node on an axis, and how far it is on the way to the next."""
        graph, add = self.graph, self.add
        if isinstance(axis, Levels):
            found = graph.look_up(self.columns[axis.name], axis.node_of, axis.size - 1)
            return found, graph.constant([[0.0]])
        x, knots = self.translate(axis.argument), axis.knots
        rates = [0.0, *((not axis.steps) / np.diff(knots)).tolist(), 0.0]
        pieces = tuple((float(max(at - 1, 0)), rate) for at, rate in enumerate(rates))
        position = self.translate(Piecewise(axis.argument, knots, (knots[0], *knots), pieces))
        for node, code in enumerate(axis.codes, len(knots)):
            position = add("Where", add("Equal", x, code), float(node), position)
        position = add("Where", add("IsNaN", add("Mul", x, 0.0)), float(axis.gap), position)
        whole = add("Floor", position)
        return add("Cast", whole, to=graph.types.INT64), graph.column(add("Sub", position, whole))

    def surface(self, axes: list[Axis], values: Floats) -> str:
        """Return what a curve or a pair adds to each output."""
        add, (node, down) = self.add, self.places[axes[0]]
        parts = cell_polynomials(values.T.reshape(axes[0].size, -1, len(values)))
        if axes[1:]:
            other, across = self.places[axes[1]]
            node = add("Add", add("Mul", node, axes[1].size), other)

        def line(first: int) -> str:
            own = (parts[..., first + k].reshape(-1, len(values)) for k in (0, 1))
            height, slope = (add("Gather", each, node) for each in own)
            return add("Add", height, add("Mul", slope, down))

        return add("Add", line(0), add("Mul", line(2), across)) if axes[1:] else line(0)

    def codes(self, column: Category) -> str:
        """Return each row's level code.

        ONNX cannot trim text, so spaces are normalised by splitting the text into words, padding
        those to a fixed number, and joining them again.
        """
        add, known = self.add, spellings(column)
        # StringSplit knows only plain spaces, so list spellings with the others, if levels are few.
        for text, code in list(known.items()) if len(column.levels) <= _MOST_PADDED else ():
            for blank in BLANKS:
                known |= dict.fromkeys((text + blank, text.replace(" ", blank)), code)
            for mark in INVISIBLES:
                known |= dict.fromkeys((mark + text, text + mark), code)
        size = max(text.count(" ") for text in known) + 2  # The last holds any excess.
        # The text operators fail on an empty input, so add a dummy row, and slice it off below.
        texts = add("Concat", ["x"], column.name, axis=0)
        if column.matching != "exact":
            texts = add("StringNormalizer", texts, case_change_action="LOWER", locale="C")
        blanks = add("Expand", [[""] * size], add("Shape", self.graph.column(texts)))
        words = add("Concat", add("StringSplit", texts, maxsplit=size - 1), blanks, axis=1)
        spaced = [
            add("StringConcat", add("Gather", words, at, axis=1), [" "]) for at in range(size)
        ]
        table = {text + " " * (size - text.count(" ")): code for text, code in known.items()}
        codes = self.graph.look_up(self.graph.fold("StringConcat", spaced), table, UNSEEN)
        return add("Slice", codes, [1], [2**62])

    def all(self) -> str:
        """Return scores of shape (rows, outputs), NaN for a row that `predict` would not score."""
        graph, add, scorer, encoder = self.graph, self.add, self.scorer, self.encoder
        terms = [graph.constant(scorer.intercept[None])]
        if encoder.features:
            features = [graph.column(self.translate(each.expression)) for each in encoder.features]
            slopes = scorer.coef[:, : len(features)].T
            terms.append(add("MatMul", add("Concat", *features, axis=1), slopes))
        for factor, effects in zip(encoder.factors, scorer.effects, strict=True):
            terms.append(add("Gather", effects.T, self.cells(factor)))
        grids = zip(
            (term.axes for term in encoder.terms if term.axes), scorer.surfaces, strict=True
        )
        terms += [self.surface(*each) for each in grids]
        if encoder.offset:
            terms.append(graph.column(self.translate(encoder.offset)))
        scores = graph.fold("Add", terms)
        # x * 0 is NaN exactly when x is infinite or NaN.
        faults = [add("IsNaN", add("ReduceSum", add("Mul", scores, 0.0), [1], keepdims=0))]
        for name in required_columns(encoder):
            coded, value = isinstance(encoder.by_name[name], Category), self.columns[name]
            faults.append(add("Equal", value, MISSING) if coded else add("IsNaN", value))
        for column in encoder.columns:
            if isinstance(column, Number) and column.values:
                apart = add("Abs", add("Sub", graph.column(column.name), column.values))
                faults.append(add("Greater", add("ReduceMin", apart, [1], keepdims=0), 0.0))
        return add("Where", graph.column(graph.fold("Or", faults)), math.nan, scores)

    def cells(self, factor: Factor) -> str:
        graph, add, codes = self.graph, self.add, [self.columns[name] for name in factor.columns]
        strides, keys = cell_keys(self.encoder, factor)
        key = graph.fold("Add", [add("Mul", *pair) for pair in zip(codes, strides, strict=True)])
        known = graph.look_up(key, {each: at for at, each in enumerate(keys)}, NO_CELL)
        return add("Where", add("Less", graph.fold("Min", codes), 0), UNSEEN, known)

    def translate(self, node: Expression) -> str:
        if node not in self.translated:
            self.translated[node] = self.build(node)
        return self.translated[node]

    def build(self, node: Expression) -> str:
        graph, add = self.graph, self.add
        match node:
            case Constant(value):
                return graph.constant(float(value))
            case Variable(column, None):
                return self.columns[column]
            case Variable(column, fill, blanks):
                number = self.mask_codes(self.columns[column], blanks)
                return add("Where", add("IsNaN", number), fill, number)
            case IsMissing(column):
                return graph.double(add("IsNaN", self.columns[column]))
            case IsLevel(column, level, share):
                codes = self.columns[column]
                return add(
                    "Where", add("Less", codes, 0), share, graph.double(add("Equal", codes, level))
                )
            case Call(operator, arguments):
                return self.call(operator, *map(self.translate, arguments))
        return self.piecewise(node)

    def call(self, operator: str, *arguments: str) -> str:
        add = self.add
        if operator in _OPERATORS:
            return add(_OPERATORS[operator], *arguments)
        if operator == "|":
            return add("Sub", add("Add", *arguments), add("Mul", *arguments))
        if operator in ("if", "pmin", "pmax"):
            sign = {"if": "!=", "pmin": "<", "pmax": ">"}[operator]
            zero = self.graph.constant(0.0)
            test = self.call(sign, arguments[0], zero if operator == "if" else arguments[1])
            chosen = add("Where", add("Greater", test, zero), *arguments[-2:])
            return add("Where", add("IsNaN", test), math.nan, chosen)
        if operator == "mod":
            whole = add("Floor", add("Div", *arguments))
            return add("Sub", arguments[0], add("Mul", arguments[1], whole))
        if operator == "log1p":
            return add("Log", add("Add", *arguments, 1.0))
        if operator in ("log2", "log10"):
            return add("Div", add("Log", *arguments), math.log(int(operator.removeprefix("log"))))
        holds = add(_COMPARISONS.get(operator, "Equal"), *arguments)
        holds = self.graph.double(add("Not", holds) if operator == "!=" else holds)
        return add("Where", add("IsNaN", add("Sub", *arguments)), math.nan, holds)

    def piecewise(self, node: Piecewise) -> str:
        graph, add, x = self.graph, self.add, self.translate(node.argument)
        passed = add("GreaterOrEqual", graph.column(x), [-math.inf, *node.knots])
        piece = add("ArgMax", graph.double(passed), axis=1, keepdims=0, select_last_index=1)
        step = add("Sub", x, add("Gather", node.origins, piece))
        total = graph.constant(0.0)
        for coefficients in np.transpose(node.pieces)[::-1]:
            total = add("Add", add("Mul", total, step), add("Gather", coefficients, piece))
        return total


def _log_sigmoid(graph: Graph, scores: str) -> str:
    add = graph.add
    softplus = add("Log", add("Add", add("Exp", add("Neg", add("Abs", scores))), 1.0))
    return add("Sub", add("Min", scores, 0.0), softplus)


def _classify(graph: Graph, scorer: Scorer, scores: str) -> None:
    """Add the probabilities, and the predicted class: NaN or the empty text if there is none."""
    add, classes, positive = graph.add, scorer.outcome.classes, scorer.outcome.positive
    unscored = add("IsNaN", add("Gather", scores, 0, axis=1))
    if positive is not None:
        scores = add("Mul", scores, np.eye(2)[positive])
    elif scorer.record.cuts:
        lower, upper, gap = scorer.loss.given(np.arange(len(classes)))
        over, under = add("Sub", scores, lower), add("Sub", upper, scores)
        scores = add("Sub", add("Add", _log_sigmoid(graph, over), _log_sigmoid(graph, under)), gap)
    elif scorer.record.multi_class == "ovr":
        scores = _log_sigmoid(graph, scores)
    probabilities = add("Where", graph.column(unscored), math.nan, add("Softmax", scores, axis=1))
    if positive is None:
        choice = add("ArgMax", probabilities, axis=1, keepdims=0)
    else:
        probability = add("Gather", probabilities, positive, axis=1)
        is_positive = add("GreaterOrEqual", probability, scorer.record.threshold)
        choice = add("Where", is_positive, positive, 1 - positive)
    text = isinstance(classes[0], str)
    labels = add("Gather", [*classes, "" if text else math.nan], add("Where", unscored, -1, choice))
    graph.output("prediction", labels, graph.types.STRING if text else graph.types.DOUBLE)
    graph.output("probabilities", probabilities, graph.types.DOUBLE, len(classes))
