"""What each column adds to a row's score, against the average row."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ogive.errors import InputError, listing
from ogive.model.record import Record
from ogive.model.scoring import Scorer
from ogive.tables import Encoded, Table
from ogive.tables.encoder import Term
from ogive.tables.expressions import Call, Expression, IsLevel, Values, columns_in
from ogive.tables.table import Floats

CLASS, AVERAGE, SCORE = "(class)", "(average)", "(score)"
MOST_SPARSE_CELLS = 100_000_000
NEGLIGIBLE = 1e-12  # A smaller contribution is rounding error, and is never given as a reason.

_BLOCK_CELLS = 1 << 16  # Ranking a block of this size stays in the cache.


class Explanation(NamedTuple):
    """Scores as `average` plus the sum of the contributions `parts`, of shape (names, rows).

    With three or more classes, `output` holds the class that is explained for each row.
    """

    names: list[str]
    parts: Floats
    average: Floats
    output: NDArray[np.intp] | None


def explain(scorer: Scorer, table: Table, scores: Floats, of: object = None) -> Explanation:
    """Split the scores of a table's rows among its columns."""
    output = _explained_class(scorer, scores, of)
    attribution = _Attribution(scorer, len(table), output)
    values = scorer.encoder.read(table)
    with np.errstate(all="ignore"):  # Incomplete rows hold anything until they are blanked.
        attribution.add_terms(scorer.encoder.encode(table, values), values)
    attribution.parts[:, np.isnan(scores[0])] = np.nan
    average = np.broadcast_to(attribution.pick(attribution.average), len(table))
    return Explanation(list(attribution.places), attribution.parts, average, output)


def explanation_frame(scorer: Scorer, found: Explanation) -> pl.DataFrame:
    """Return a row for each row of data: the average score, each column's part, and their sum."""
    if clashes := {CLASS, AVERAGE, SCORE} & {*found.names}:
        raise InputError(f"Cannot explain {listing(sorted(clashes))}: the output has that name.")
    numbers = {
        AVERAGE: found.average,
        **dict(zip(found.names, found.parts, strict=True)),
        SCORE: found.average + found.parts.sum(axis=0),
    }
    columns = {name: pl.Series(each, nan_to_null=True) for name, each in numbers.items()}
    if found.output is not None:
        chosen = pl.Series(found.output).set(columns[SCORE].is_null(), None)
        columns = {CLASS: pl.Series(scorer.outcome.labels).gather(chosen), **columns}
    return pl.DataFrame(columns)


class Reasons(NamedTuple):
    """How many reasons to give, and the score that they explain.

    Attributes
    ----------
    sign : int
        1 for only those that raise it, −1 for those that lower it, or 0 for both.
    of : optional
        With three or more classes, whose score it is. By default that of each row's prediction.
    """

    most: int
    sign: int = 0
    of: object = None


def asked_reasons(record: Record, reasons: int, reasons_for: object) -> Reasons:
    """Validate the options for reasons. A scorecard's are by default for its positive class."""
    outcome = record.outcome
    if not isinstance(reasons, int | np.integer) or reasons < 0:
        raise InputError(f"reasons must be a whole number of zero or more, not {reasons!r}.")
    if reasons_for is None:
        return Reasons(reasons, int(record.card is not None))
    if not reasons:
        raise InputError("reasons_for goes with a number of reasons, as in --reasons 4.")
    if not outcome.classes:
        raise InputError(f"reasons_for names a class, and a {outcome.family} model has none.")
    if outcome.rivals:
        return Reasons(reasons, 1, outcome.classes[outcome.find(reasons_for)])
    if (at := outcome.find(reasons_for)) not in (0, len(outcome.classes) - 1):
        raise InputError(
            "In an ordinal model, reasons push towards the lowest or the highest class."
        )
    return Reasons(reasons, 1 if (at == outcome.positive if not record.cuts else at) else -1)


def reason_columns(found: Explanation, reasons: Reasons) -> dict[str, pl.Series]:
    """Name the columns that move each row's score most, and say by how much."""
    width, rows = found.parts.shape
    order = np.empty((min(reasons.most, width), rows), np.intp)
    strength: Any = partial(np.multiply, reasons.sign) if reasons.sign else np.abs
    step = _BLOCK_CELLS // max(width, 1) + 1
    for start in range(0, rows, step):
        sizes = strength(found.parts[:, start : start + step].T, order="C")
        for largest in order[:, start : start + step]:
            sizes.argmax(axis=1, out=largest)
            sizes[np.arange(len(sizes)), largest] = -np.inf
    names, columns = pl.Series(found.names), {}
    for rank, largest in enumerate(order, 1):
        amounts = found.parts[largest, np.arange(rows)]
        nothing = pl.Series(~(strength(amounts) > NEGLIGIBLE))
        columns[f"reason_{rank}"] = names.gather(pl.Series(largest).set(nothing, None))
        columns[f"contribution_{rank}"] = pl.Series(amounts).set(nothing, None)
    return columns


def _explained_class(scorer: Scorer, scores: Floats, of: object) -> NDArray[np.intp] | None:
    outcome = scorer.outcome
    if len(scores) == 1:
        if of is not None:
            raise InputError(
                f"`of` chooses among three or more classes. This model has one score, "
                f"for {outcome.describe()}."
            )
        return None
    if of is None:
        return scores.argmax(axis=0)
    return np.full(scores.shape[1], outcome.find(of))


class _Attribution:
    """Accumulates each table column's contribution to the score, from its design columns."""

    def __init__(self, scorer: Scorer, rows: int, output: NDArray[np.intp] | None) -> None:
        self.scorer, self.output, encoder = scorer, output, scorer.encoder
        names = contributors(scorer.record)
        if encoder.sparse is not None and len(names) * rows > MOST_SPARSE_CELLS:
            raise InputError(
                f"Explaining {rows:,} rows of {len(names):,} sparse features would take more "
                f"than {MOST_SPARSE_CELLS:,} numbers. Explain fewer rows at a time."
            )
        self.places = {name: at for at, name in enumerate(names)}
        self.parts = np.zeros((len(names), rows))
        self.coef = centre_classes(scorer, scorer.coef)
        self.average = centre_classes(scorer, scorer.intercept).copy()
        self.means = feature_means(scorer)

    def pick(self, by_output: Floats) -> Any:
        """Select, for each row, the output that is explained."""
        return by_output[0 if self.output is None else self.output]

    def credit(self, names: list[str], amount: Floats) -> None:
        """Split a contribution evenly among some columns."""
        for name in names:
            self.parts[self.places[name]] += amount / len(names) if names[1:] else amount

    def add_terms(self, encoded: Encoded, values: Values) -> None:
        encoder, means = self.scorer.encoder, self.scorer.means
        if encoder.sparse is not None:
            slopes = self.pick(self.coef).T.reshape(len(means), -1)
            self.parts += (encoded.numbers.toarray() - means).T * slopes
            self.average += self.coef @ means
            return
        for at, feature in enumerate(encoder.features):
            cells, coef = encoded.numbers[:, at], self.coef[:, at]
            mean, moves = feature_contributions(
                feature.expression, cells, self.means, lambda node: node.evaluate(values)
            )
            self.average += coef * mean
            for names, move in moves:
                self.credit(names, self.pick(coef) * move)
        row = 0 if self.output is None else self.output
        blocks = zip(encoder.factors, self.scorer.effects, encoded.codes.T, strict=True)
        for factor, effect, codes in blocks:
            effect = centre_classes(self.scorer, effect)
            average = effect[:, -2]  # An unseen level gets the average effect.
            self.credit(factor.columns, (effect - average[:, None])[row, codes])
            self.average += average
        grids = iter(encoded.grids)
        for term, span in zip(encoder.terms, encoder.spans, strict=True):
            if term.axes or term.words:
                coef = self.coef[:, span]
                self.average += (average := coef @ means[span])
                if term.words:
                    own = (term.words.encode(values[term.words.column]) @ coef.T).T
                    amount = own[row, np.arange(own.shape[1])]
                else:
                    corners = next(grids).corners(encoded.positions)
                    amount = sum(coef[row, node] * share for node, share in corners)
                # A pair has no main effects, so each column's Shapley value is half of it.
                names = term_contributors(self.scorer.record, term)
                self.credit(names, amount - self.pick(average))
        if encoder.offset and self.output is None:
            for names, addend in offset_parts(encoder.offset):
                self.credit(names, addend.evaluate(values))


def contributors(record: Record) -> list[str]:
    """Return the names that a score is split among: the table's columns, or a scorecard's terms."""
    if record.encoder.sparse is not None:
        return record.encoder.names
    return (
        [term.name for term in record.encoder.terms] if record.card else [*record.encoder.by_name]
    )


def term_contributors(record: Record, term: Term) -> list[str]:
    """Return the names among `contributors` that share the effect of a curve, pair or text."""
    return [term.name] if record.card else term.variables


def centre_classes(scorer: Scorer, by_output: Floats) -> Floats:
    """Centre a softmax model's values over the classes, since only their differences matter."""
    softmax = len(by_output) > 1 and scorer.record.multi_class == "multinomial"
    return by_output - by_output.mean(axis=0) if softmax else by_output


def feature_means(scorer: Scorer) -> dict[Expression, float]:
    """Return the training mean of each feature."""
    expressions = (each.expression for each in scorer.encoder.features)
    return dict(zip(expressions, scorer.means.tolist(), strict=False))


def feature_contributions(
    feature: Expression,
    value: Any,
    means: Mapping[Expression, float],
    evaluate: Callable[[Expression], Any],
) -> tuple[float, list[tuple[list[str], Any]]]:
    """Split a feature into its value in the average row, and (columns, contribution) pairs.

    `value` and the results of `evaluate` may be arrays or SQL expressions: both add and multiply.
    """
    factors = list(_operands(feature, "*"))
    found = [means.get(f, f.share if isinstance(f, IsLevel) else None) for f in factors]
    known = [mean for mean in found if mean is not None]
    if len(factors) == 1 or len(known) < len(factors):
        return means[feature], [(columns_in(feature), value - means[feature])]
    shares = _shapley(list(map(evaluate, factors)), known)
    return math.prod(known), list(zip(map(columns_in, factors), shares, strict=True))


def offset_parts(offset: Expression) -> list[tuple[list[str], Expression]]:
    """Return (the columns that it reads, the term) for each term of an offset's sum."""
    return [(columns_in(addend), addend) for addend in _operands(offset, "+")]


def _operands(expression: Expression, operator: str) -> Iterator[Expression]:
    """Flatten a sum or product into its operands. One that reads a single column stays whole."""
    if (
        isinstance(expression, Call)
        and expression.operator == operator
        and len(columns_in(expression)) > 1
        and all(map(columns_in, expression.arguments))
    ):
        for argument in expression.arguments:
            yield from _operands(argument, operator)
    else:
        yield expression


def _shapley(factors: list[Any], means: list[float]) -> Iterator[Any]:
    """Yield each factor's Shapley value in moving a product from its factors' means.

    That is (fₖ − mₖ) ∫₀¹ Πⱼ≠ₖ (mⱼ + t (fⱼ − mⱼ)) dt, exact by Gauss-Legendre quadrature.
    An even split would blame a column near 2,000, such as a year, for half of its partner's effect.
    """
    nodes, weights = np.polynomial.legendre.leggauss((len(factors) + 1) // 2)
    moves = [factor - mean for factor, mean in zip(factors, means, strict=True)]
    for k, move in enumerate(moves):
        others = [j for j in range(len(moves)) if j != k]
        yield move * sum(
            weight / 2 * math.prod(means[j] + (node + 1) / 2 * moves[j] for j in others)
            for node, weight in zip(nodes.tolist(), weights.tolist(), strict=True)
        )
