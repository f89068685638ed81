"""The columns of the query's result: the prediction, each probability, and any points."""

from collections.abc import Iterable, Sequence

import numpy as np

from ogive.errors import InputError, check_choice, listing
from ogive.model.explain import Reasons
from ogive.model.portable import refuse_unportable
from ogive.model.scoring import Scorer
from ogive.model.sql.dialects import DIALECTS
from ogive.model.sql.query import Query, Sql
from ogive.model.sql.reasons import reason_columns
from ogive.model.sql.scores import Scores


def to_sql(
    scorer: Scorer, dialect: str, table: str | Sequence[str], keep: Iterable[str], reasons: Reasons
) -> str:
    """Return the query that scores each row of a table."""
    dialect = {"postgresql": "postgres"}.get(str(dialect).lower(), str(dialect).lower())
    check_choice("dialect", dialect, DIALECTS)
    refuse_unportable(scorer, "SQL")
    parts = table.split(".") if isinstance(table, str) else table
    if not parts or not all(parts):
        raise InputError(f"table must be a name, such as 'loans' or 'bank.loans', not {table!r}.")
    query = Query(DIALECTS[dialect])
    kept = {name: query.define(query.source(name), "kept") for name in keep}
    translated = Scores(query, scorer)
    outputs = _outputs(query, scorer, scores := translated.all())
    if card := scorer.record.card:
        points = "CAST(floor({} - {} * {} + 0.5e0) AS {whole})"
        outputs["points"] = query.write(points, card.offset, card.factor, scores[0])
    if reasons.most:
        outputs |= reason_columns(translated, scores[0], reasons)
    if clashes := kept.keys() & outputs.keys():
        raise InputError(f"Cannot keep {listing(sorted(clashes))}: the output has that name too.")
    return query.select(kept | outputs, parts)


def _outputs(query: Query, scorer: Scorer, scores: list[Sql]) -> dict[str, Sql]:
    """Return ``prediction``, and ``p_<class>`` for each class."""
    classes, positive = scorer.outcome.classes, scorer.outcome.positive
    if not classes:
        counts = scorer.outcome.family == "poisson"
        return {"prediction": query.call("exp", scores[0]) if counts else scores[0]}
    if positive is not None:
        odds = [
            query.call("exp", query.write("{}" if k != positive else "(-{})", scores[0]))
            for k in (0, 1)
        ]
        probabilities = [
            query.define(query.write("1 / (1 + {})", each), "probability") for each in odds
        ]
        prediction = query.write(
            "CASE WHEN {0} >= {1} THEN {2} WHEN {0} < {1} THEN {3} END",
            probabilities[positive],
            scorer.record.threshold,
            classes[positive],
            classes[1 - positive],
        )
    else:
        if scorer.record.cuts:
            scores = _ordinal_log_probabilities(query, scores[0], scorer.record.cuts)
        elif scorer.record.multi_class == "ovr":
            scores = [_log_sigmoid(query, score) for score in scores]
        top = query.define(query.join(scores, ", ", query.dialect.greatest), "top")
        powers = [
            query.write("CASE WHEN {0} - {1} < -700 THEN 0e0 ELSE exp({0} - {1}) END", s, top)
            for s in scores
        ]
        total = query.define(query.join(powers, "\n      + "), "total")
        probabilities = [query.write("{} / {}", power, total) for power in powers]
        cases = (
            query.write("WHEN {} THEN {}", *pair).text for pair in zip(scores, classes, strict=True)
        )
        prediction = Sql(f"CASE {top.text} {' '.join(cases)} END")
    named = {f"p_{label}": share for label, share in zip(classes, probabilities, strict=True)}
    return {"prediction": prediction, **named}


def _ordinal_log_probabilities(query: Query, score: Sql, cuts: list[float]) -> list[Sql]:
    """Return each class's log probability, log σ(s - a) + log σ(b - s) + log(1 - exp(a - b)).

    Here s is the score, and a and b are the cuts below and above the class.
    """
    over, under = (
        [_log_sigmoid(query, query.define(query.write(form, score, cut))) for cut in cuts]
        for form in ("{0} - {1}", "{1} - {0}")
    )
    inner = zip(over, under[1:], np.log(-np.expm1(-np.diff(cuts))).tolist(), strict=False)
    sums = (query.define(query.write("{} + {} + {}", *each), "log_share") for each in inner)
    return [under[0], *sums, over[-1]]


def _log_sigmoid(query: Query, score: Sql) -> Sql:
    template = "CASE WHEN {0} < -700 THEN {0} WHEN {0} > 700 THEN 0e0 ELSE -ln(1 + exp(-{0})) END"
    return query.define(query.write(template, score), "log_share")
