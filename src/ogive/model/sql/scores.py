"""A model's scores in SQL, from the raw columns."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from ogive.model.portable import cell_keys, cell_polynomials, required_columns, spellings
from ogive.model.scoring import Scorer
from ogive.model.shapes import corners
from ogive.model.sql.query import Query, Sql
from ogive.tables.axes import Axis, Levels, Scale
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


class Scores:
    """Writes the expressions that compute the linear scores from the table's columns."""

    def __init__(self, query: Query, scorer: Scorer) -> None:
        self.query, self.scorer, self.encoder = query, scorer, scorer.encoder
        self.conditions: list[Sql] = []
        self.columns = {name: self.read(name) for name in self.encoder.by_name}

    def read(self, name: str) -> Sql:
        query, dialect = self.query, self.query.dialect
        column, cell = self.encoder.by_name[name], query.source(name)
        if isinstance(column, Category):
            text = query.write(dialect.text, cell)
            text = text if column.matching == "exact" else query.write(dialect.lower, text)
            text = query.define(text, "text")
            codes = query.look_up(text, list(spellings(column).items()), UNSEEN)
            return query.define(codes, "level")
        number = query.write(dialect.date if isinstance(column, Date) else dialect.number, cell)
        blanks = column.blanks if isinstance(column, Number) else []
        words = [code for code in blanks if isinstance(code, str)]
        if dialect.missing:
            text = query.write(dialect.lower, query.write(dialect.text, cell))
            ways = [query.write("{} IS NOT NULL", number), query.write(dialect.missing, cell)]
            ways += [query.write("coalesce({} = {}, FALSE)", text, word) for word in words]
            self.conditions.append(query.join(ways, " OR "))
        number = self.mask_codes(number, (code for code in blanks if not isinstance(code, str)))
        if isinstance(column, Number) and column.decimal == ",":
            # The model reads the text 1.250 as 1250 and a database as 1.25, so give it no score.
            grouped = f"{dialect.is_text} AND coalesce(CAST({{0}} AS {{string}}), '') LIKE '%_.___'"
            self.conditions.append(query.write(f"NOT ({grouped})", cell))
        if isinstance(column, Number) and column.values:
            known = ", ".join(map(dialect.literal, column.values))
            self.conditions.append(query.write(f"coalesce({{}} IN ({known}), TRUE)", number))
        return query.define(number, "number")

    def mask_codes(self, number: Sql, codes: Iterable[float]) -> Sql:
        """Return a number, with NULL in place of each of its missing-value `codes`."""
        for code in codes:
            number = self.query.write("nullif({}, {})", number, code)
        return number

    def all(self) -> list[Sql]:
        """Return each output's score, which is NULL for a row that `predict` would not score."""
        query = self.query
        usable = []
        if self.conditions:
            usable.append(query.define(query.join(self.conditions, "\n      AND "), "readable"))
        for name in required_columns(self.encoder):
            coded = isinstance(self.encoder.by_name[name], Category)
            usable.append(
                query.write(f"{{}} <> {MISSING}" if coded else "{} IS NOT NULL", self.columns[name])
            )
        features = [self.translate(feature.expression) for feature in self.encoder.features]
        scores = [self.score(output, features) for output in range(len(self.scorer.coef))]
        usable += [query.write("abs({}) < {infinity}", score) for score in scores]
        scored = query.join(usable, " AND ")
        if len(scores) > 1:
            scored = query.define(scored, "scored")
        return [
            query.define(query.write("CASE WHEN {} THEN {} END", scored, s), "score")
            for s in scores
        ]

    def score(self, output: int, features: list[Sql]) -> Sql:
        query, scorer = self.query, self.scorer
        terms = [query.write("CAST({} AS {double})", float(scorer.intercept[output]))]
        slopes = zip(scorer.coef[output].tolist(), features, strict=False)
        terms += [query.write("{} * {}", slope, feature) for slope, feature in slopes]
        blocks = zip(self.encoder.factors, scorer.effects, strict=True)
        terms += [self.effect(factor, effects[output]) for factor, effects in blocks]
        grids = zip((t.axes for t in self.encoder.terms if t.axes), scorer.surfaces, strict=True)
        terms += [self.surface(axes, values[output]) for axes, values in grids]
        if self.encoder.offset:
            terms.append(self.translate(self.encoder.offset))
        return query.define(query.join(terms, "\n      + "), "sum")

    def effect(self, factor: Factor, effects: Floats) -> Sql:
        query, codes = self.query, [self.columns[name] for name in factor.columns]
        strides, keys = cell_keys(self.encoder, factor)
        pairs = zip(codes[1:], strides[1:], strict=True)
        places = [codes[0], *(query.write("CAST({} AS {whole}) * {}", *pair) for pair in pairs)]
        key = query.define(query.join(places, " + "), "cell")
        known = query.look_up(
            key, sorted(zip(keys, effects.tolist(), strict=False)), float(effects[NO_CELL])
        )
        unseen = query.join([query.write("{} < 0", code) for code in codes], " OR ")
        return query.write(
            "CASE WHEN {} THEN {} ELSE {} END", unseen, float(effects[UNSEEN]), known
        )

    def surface(self, axes: list[Axis], values: Floats) -> Sql:
        """Return a curve, or a pair: in each cell of its grid, a + b·u + c·v + d·u·v."""
        query = self.query
        if len(axes) == 1:
            return self.interpolate(axes[0], values)
        places = [
            query.define(self.interpolate(a, np.arange(float(a.size))), "place") for a in axes
        ]
        nodes = [query.write("floor({})", place) for place in places]
        u, v = (
            query.define(query.write("{} - {}", *two), "share")
            for two in zip(places, nodes, strict=True)
        )
        key = query.define(
            query.write("CAST({} * {} + {} AS {whole})", nodes[0], axes[1].size, nodes[1]), "cell"
        )
        polynomials = cell_polynomials(values.reshape(axes[0].size, -1)).reshape(-1, 4).tolist()
        cells = []
        for at, own in enumerate(polynomials):
            node = divmod(at, axes[1].size)
            first, second = (_has_piece(axis, k) for axis, k in zip(axes, node, strict=True))
            parts = ["{0}"] + ["{1} * {4}"] * first + ["{2} * {5}"] * second
            parts += ["{3} * {4} * {5}"] * (first and second)
            cells.append((at, query.write(" + ".join(parts), *own, u, v)))
        return Sql(query.look_up(key, cells, 0.0).text, max(each.after for each in (key, u, v)))

    def interpolate(self, axis: Axis, values: Floats) -> Sql:
        """Return the function of an axis's column that has these `values` at its nodes."""
        query, heights = self.query, values.tolist()
        if isinstance(axis, Levels):
            pairs = sorted((level, heights[node]) for level, node in axis.node_of.items())
            return query.look_up(self.columns[axis.name], pairs, heights[-1])
        x, knots = query.define(self.translate(axis.argument)), axis.knots
        gap = float(np.interp(axis.gap, np.arange(axis.size), values))
        cases = [query.write("WHEN {0} IS NULL OR abs({0}) = {infinity} THEN {1}", x, gap)]
        codes = zip(axis.codes, heights[len(knots) :], strict=False)
        cases += [query.write("WHEN {} = {} THEN {}", x, *pair) for pair in codes]
        if axis.steps:
            steps = zip(knots[1:], heights, strict=False)
            cases += [query.write("WHEN {} < {} THEN {}", x, *step) for step in steps]
        else:
            cases.append(query.write("WHEN {} <= {} THEN {}", x, knots[0], heights[0]))
            for first, last in pairwise(corners(axis, values[None]).tolist()):
                slope = (heights[last] - heights[first]) / (knots[last] - knots[first])
                piece = x, knots[last], heights[first], slope, knots[first]
                cases.append(query.write("WHEN {0} < {1} THEN {2} + {3} * ({0} - {4})", *piece))
        cases.append(query.write("ELSE {} END", heights[len(knots) - 1]))
        return Sql("\n        ".join(["CASE", *(case.text for case in cases)]), x.after)

    def translate(self, node: Expression) -> Sql:
        write = self.query.write
        match node:
            case Constant(value):
                return write("{}", value)
            case Variable(column, None):
                return self.columns[column]
            case Variable(column, float(fill), codes):
                return write("coalesce({}, {})", self.mask_codes(self.columns[column], codes), fill)
            case IsMissing(column):
                return write("CASE WHEN {} IS NULL THEN 1e0 ELSE 0e0 END", self.columns[column])
            case IsLevel(column, level, share):
                template = "CASE WHEN {0} = {1} THEN 1e0 WHEN {0} < 0 THEN {2} ELSE 0e0 END"
                return write(template, self.columns[column], level, share)
            case Call("^", (base, Constant(power))) if power >= 0 and power == int(power):
                return write("power({}, {})", self.translate(base), int(power))
            case Call(operator, arguments):
                return self.query.call(operator, *map(self.translate, arguments))
        assert isinstance(node, Piecewise)
        return self.piecewise(node)

    def piecewise(self, node: Piecewise) -> Sql:
        query, x = self.query, self.query.define(self.translate(node.argument))
        pieces = []
        for origin, coefficients in zip(node.origins, node.pieces, strict=True):
            terms = [
                query.write("{} * power({} - {}, {})", coefficient, x, origin, power)
                for power, coefficient in enumerate(coefficients)
                if power == 1 or (power and coefficient)
            ]
            pieces.append(query.join([query.write("{}", coefficients[0]), *terms], " + "))
        if not node.knots:
            return pieces[0]
        cases = [
            query.write("WHEN {} < {} THEN {}", x, *pair).text
            for pair in zip(node.knots, pieces, strict=False)
        ]
        return Sql("\n        ".join(["CASE", *cases, f"ELSE {pieces[-1].text} END"]), x.after)


def _has_piece(axis: Axis, node: int) -> bool:
    """Say whether a row can lie between a node and the next."""
    return isinstance(axis, Scale) and node < len(axis.knots) - 1
