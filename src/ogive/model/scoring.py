"""From encoded rows to scores, and from scores to probabilities and predictions."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ogive.errors import InputError, OgiveWarning, listing
from ogive.glm import Logistic, OneVsAll, Softmax, Squared
from ogive.model.evaluation import Evaluation, assess_classes, assess_numbers, choose
from ogive.model.record import Record
from ogive.tables import Encoded, Outcome, Table
from ogive.tables.cells import distinct
from ogive.tables.columns import Category
from ogive.tables.encoder import lacking
from ogive.tables.expressions import Values
from ogive.tables.table import Floats, count


def loss_for(outcome: Outcome, multi_class: str) -> Any:
    """Return the loss that an outcome is fitted with."""
    if outcome.family == "linear":
        return Squared()
    if outcome.positive is not None:
        return Logistic()
    return (OneVsAll if multi_class == "ovr" else Softmax)(len(outcome.classes))


class Scorer:
    """A record's coefficients as arrays. Scores always have the shape (outputs, rows)."""

    def __init__(self, record: Record) -> None:
        self.record, self.encoder, self.outcome = record, record.encoder, record.outcome
        self.coef = np.array(record.coef, dtype=np.float64)
        self.intercept = np.array(record.intercept, dtype=np.float64)
        self.means = np.array(record.means, dtype=np.float64)
        self.loss = loss_for(record.outcome, record.multi_class)

    @cached_property
    def effects(self) -> list[Floats]:
        """For each factor, what each code adds to the scores.

        After its cells come the average effect, at index `UNSEEN`, and zero, at index `NO_CELL`.
        """
        pairs = zip(self.encoder.terms, self.encoder.spans, strict=True)
        blocks = [(self.coef[:, span], self.means[span]) for term, span in pairs if term.factor]
        return [
            np.column_stack([coef, coef @ means, np.zeros(len(coef))]) for coef, means in blocks
        ]

    def score(self, table: Table, notes: list[str] | None = None) -> Floats:
        """Score a table, with a warning about each column that the model cannot fully use."""
        values = self.encoder.read(table, notes)
        encoded = self.encoder.encode(table, values)
        for name, column in self.encoder.by_name.items():
            if isinstance(column, Category):
                self._warn_of_unseen(table, name, values[name])
        if encoded.incomplete.any():
            self._warn_of_incomplete(encoded, values)
        return self.apply(encoded)

    def apply(self, encoded: Encoded) -> Floats:
        """Score encoded rows. The incomplete get NaN."""
        numbers = encoded.numbers
        with np.errstate(invalid="ignore"):
            scores = self.coef[:, : numbers.shape[1]] @ numbers.T + self.intercept[:, None]
        for effect, codes in zip(self.effects, encoded.codes.T, strict=True):
            scores += effect[:, codes]
        if encoded.offset is not None:
            scores += encoded.offset
        scores[:, encoded.incomplete] = np.nan
        return scores

    def _warn_of_unseen(self, table: Table, name: str, codes: NDArray[Any]) -> None:
        unseen = (codes < 0) & (self.encoder.fills | ~lacking(codes))
        if unseen.any():
            levels = distinct(table[name].filter(unseen))[0]
            warn_of_unseen(name, levels, int(unseen.sum()))

    def _warn_of_incomplete(self, encoded: Encoded, values: Values) -> None:
        names = [name for name in values if lacking(values[name][encoded.incomplete]).any()]
        rows = count(int(encoded.incomplete.sum()), "row")
        message = f"No prediction for {rows} with a missing value in {listing(names)}."
        warnings.warn(message, OgiveWarning, stacklevel=5)

    def probabilities(self, scores: Floats) -> Floats:
        """Return each row's probability of each class, in the order of the classes."""
        if not self.outcome.classes:
            raise InputError("A linear model has no probabilities. Use predict.")
        return self._in_class_order(self.loss.probabilities(scores))

    def _in_class_order(self, columns: Floats) -> Floats:
        return columns[:, ::-1] if self.outcome.positive == 0 else columns

    def choices(self, scores: Floats) -> NDArray[np.intp]:
        """Return the index of each row's predicted class."""
        return choose(self.probabilities(scores), self.outcome.positive, self.record.threshold)

    def predictions(self, scores: Floats) -> NDArray[Any]:
        """Return each row's class or number, with None or NaN for an incomplete row."""
        if not self.outcome.classes:
            return scores[0]
        labels = self.outcome.labels[self.choices(scores)]
        unscored = np.isnan(scores[0])
        return np.where(unscored, np.array(None), labels) if unscored.any() else labels

    def assess(
        self, scores: Floats, target: NDArray[Any], weight: Floats | None, method: str = ""
    ) -> Evaluation:
        """Measure scores against outcomes."""
        if not self.outcome.classes:
            return replace(assess_numbers(scores[0], target, weight), method=method)
        logs = self._in_class_order(self.loss.log_probabilities(scores))
        found = assess_classes(logs, target, weight, self.outcome, self.record.threshold)
        return replace(found, method=method)

    def evaluate(self, table: Table, notes: list[str] | None = None) -> Evaluation:
        """Measure the model on those of a table's rows that have an outcome and a score."""
        target, weight, gaps = self.outcome.read(table)
        scores = self.score(table, notes)
        for name, gap in gaps.items():
            if gap.any() and notes is not None:
                notes.append(f"Left out {count(int(gap.sum()), 'row')} with no {name!r}.")
        keep = ~np.any([np.isnan(scores[0]), *gaps.values()], axis=0)
        if weight is not None:
            keep &= weight > 0
        if not keep.any():
            raise InputError(f"No row has both a score and a value of {self.outcome.name!r}.")
        return self.assess(scores[:, keep], target[keep], None if weight is None else weight[keep])


def warn_of_unseen(name: str, levels: list[str], rows: int) -> None:
    """Count the rows whose level the model never saw."""
    warnings.warn(
        f"Column {name!r} has a value that the model never saw in {count(rows, 'row')} "
        f"({listing(levels, most=5)}). Such a value gets the average effect.",
        OgiveWarning,
        stacklevel=5,
    )
