"""The exact derivative of a design column in one of the table's columns, and where it jumps."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from ogive.tables import Encoder
from ogive.tables.expressions import Call, Expression, Piecewise, Values, Variable, leaves

# Each operator's partial derivatives, as functions of its arguments. A comparison is flat.
_PARTIALS: dict[str, tuple[Callable[..., Any], ...]] = {
    "+": (lambda a, b: 1.0, lambda a, b: 1.0),
    "-": (lambda a, b: 1.0, lambda a, b: -1.0),
    "*": (lambda a, b: b, lambda a, b: a),
    "/": (lambda a, b: 1 / b, lambda a, b: -a / b**2),
    "^": (lambda a, b: b * a ** (b - 1), lambda a, b: a**b * np.log(a)),
    "log": (lambda a: 1 / a,),
    "log2": (lambda a: 1 / (a * np.log(2)),),
    "log10": (lambda a: 1 / (a * np.log(10)),),
    "log1p": (lambda a: 1 / (1 + a),),
    "exp": (np.exp,),
    "sqrt": (lambda a: 0.5 / np.sqrt(a),),
    "abs": (np.sign,),
}


def derivative(expression: Expression, column: str, values: Values) -> Any:
    """Return ∂ expression / ∂ column in each row, or one number for all rows."""
    if isinstance(expression, Variable):
        return float(expression.column == column)
    if isinstance(expression, Piecewise):
        pieces = tuple(tuple(k * c for k, c in enumerate(each))[1:] for each in expression.pieces)
        outer = replace(expression, pieces=pieces).evaluate(values)
        return outer * derivative(expression.argument, column, values)
    if not isinstance(expression, Call):
        return 0.0
    arguments = [each.evaluate(values) for each in expression.arguments]
    return sum(
        partial(*arguments) * derivative(inner, column, values)
        for partial, inner in zip(
            _PARTIALS.get(expression.operator, ()), expression.arguments, strict=False
        )
        if any(leaf.column == column for leaf in leaves(inner))
    )


def steps(encoder: Encoder, column: str) -> tuple[set[tuple[float, bool] | None], bool]:
    """Return where the design jumps as a column moves, and whether it has a slope there too.

    A jump is a number that the column is compared with, and whether that is for equality. It is
    None if the comparison is with anything else.
    """
    cuts: set[tuple[float, bool] | None] = set()
    nodes, smooth = [*(each.expression for each in encoder.features), encoder.offset], False
    while nodes:
        node = nodes.pop()
        if node is None or all(leaf.column != column for leaf in leaves(node)):
            continue
        if isinstance(node, Call) and node.operator not in _PARTIALS:
            fixed, *own = sorted(node.arguments, key=lambda each: any(leaves(each)))
            plain = isinstance(own[0], Variable) and not any(leaves(fixed))
            cuts.add((float(fixed.evaluate({})), node.operator in ("==", "!=")) if plain else None)
        elif isinstance(node, Call | Piecewise):
            nodes += node.arguments if isinstance(node, Call) else [node.argument]
        else:
            smooth = True
    return cuts, smooth
