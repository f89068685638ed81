"""Each row's reasons in SQL: what `explain` credits to each column, and the largest of those."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ogive.errors import InputError
from ogive.model.explain import (
    NEGLIGIBLE,
    Reasons,
    centre_classes,
    contributors,
    feature_contributions,
    feature_means,
    offset_parts,
    term_contributors,
)
from ogive.model.sql.query import Query, Sql
from ogive.model.sql.scores import Scores
from ogive.tables.columns import UNSEEN
from ogive.tables.expressions import Expression


@dataclass(frozen=True)
class _Number:
    """A SQL expression with Python's +, - and *, so that `explain`'s arithmetic can write SQL."""

    query: Query
    sql: Sql

    def _with(self, operator: str, other: _Number | float) -> _Number:
        right = other.sql if isinstance(other, _Number) else float(other)
        return _Number(self.query, self.query.write(f"({{}} {operator} {{}})", self.sql, right))

    def __add__(self, other: _Number | float) -> _Number:
        return self._with("+", other)

    def __sub__(self, other: _Number | float) -> _Number:
        return self._with("-", other)

    def __mul__(self, other: _Number | float) -> _Number:
        return self._with("*", other)

    __radd__, __rmul__ = __add__, __mul__


def reason_columns(translated: Scores, score: Sql, reasons: Reasons) -> dict[str, Sql]:
    """Return ``reason_<n>`` and ``contribution_<n>``, which are NULL where the `score` is."""
    query, outcome = translated.query, translated.scorer.outcome
    if outcome.rivals and reasons.of is None:
        raise InputError("With three or more classes, reasons in SQL need --reasons-for a class.")
    shares: dict[str, list[Sql]] = {name: [] for name in contributors(translated.scorer.record)}
    output = outcome.find(reasons.of) if outcome.rivals else 0
    for names, amount in _contributions(translated, output):
        if names[1:]:
            amount = query.write("{} / {}", query.define(amount, "joint"), float(len(names)))
        for name in names:
            shares[name].append(amount)
    parts = [
        query.define(query.join(each or [Sql("0e0")], "\n      + "), "part")
        for each in shares.values()
    ]
    signed = {1: "{}", -1: "(-{})", 0: "abs({})"}[reasons.sign]
    strengths, taken, columns = [query.write(signed, part) for part in parts], list[Sql](), {}
    for rank in range(1, min(reasons.most, len(parts)) + 1):
        left = strengths
        if taken:
            before = query.write(", ".join(["{}"] * len(taken)), *taken)
            template = "CASE WHEN {} IN ({}) THEN 0e0 ELSE {} END"
            left = [query.write(template, at, before, each) for at, each in enumerate(strengths)]
        top = query.define(query.join(left, ",\n      ", query.dialect.greatest), "top")
        cases = " ".join(query.write("WHEN {} THEN {}", e, at).text for at, e in enumerate(left))
        found = Sql(f"CASE {top.text} {cases} END", top.after)
        choice = "CASE WHEN {} IS NOT NULL AND {} > {} THEN {} ELSE -1 END"
        taken.append(query.define(query.write(choice, score, top, NEGLIGIBLE, found), "reason"))
        columns[f"reason_{rank}"] = query.look_up(taken[-1], list(enumerate(shares)), Sql("NULL"))
        amounts = list(enumerate(parts))
        columns[f"contribution_{rank}"] = query.look_up(taken[-1], amounts, Sql("NULL"))
    return columns


def _contributions(translated: Scores, output: int) -> Iterator[tuple[list[str], Sql]]:
    """Yield (columns, contribution) for each part of one score, against the average row."""
    query, scorer, encoder = translated.query, translated.scorer, translated.encoder
    coef, means = centre_classes(scorer, scorer.coef)[output], feature_means(scorer)

    def number(node: Expression) -> _Number:
        return _Number(query, translated.translate(node))

    for slope, feature in zip(coef.tolist(), encoder.features, strict=False):
        for names, move in feature_contributions(
            feature.expression, number(feature.expression), means, number
        )[1]:
            yield names, (move * slope).sql
    for factor, effects in zip(encoder.factors, scorer.effects, strict=True):
        own = centre_classes(scorer, effects)[output]
        yield factor.columns, translated.effect(factor, own - own[UNSEEN])
    for term, span in zip(encoder.terms, encoder.spans, strict=True):
        if term.axes:
            centred = coef[span] - coef[span] @ scorer.means[span]
            yield term_contributors(scorer.record, term), translated.surface(term.axes, centred)
    if encoder.offset and not scorer.outcome.rivals:
        yield from ((names, translated.translate(e)) for names, e in offset_parts(encoder.offset))
