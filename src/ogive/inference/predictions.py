"""Predictions for new rows, with intervals that are built on the scale of the scores."""

import warnings
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logsumexp, softmax

from ogive.design import Array, Design
from ogive.errors import OgiveWarning
from ogive.glm.separation import NO_PART
from ogive.inference.estimable import in_empty_cell, off_the_span
from ogive.inference.estimate import Estimate
from ogive.inference.study import Study, along, with_ones
from ogive.inference.wald import Uncertainty, frame
from ogive.model import Model
from ogive.tables import Table
from ogive.tables.columns import Category
from ogive.tables.table import count


def predict(
    study: Study, model: Model, table: Table, fit: Estimate, spread: Uncertainty, noise: float = 0.0
) -> pl.DataFrame:
    """Return each row's mean or probabilities. `noise` widens a linear model's intervals."""
    encoder, classes = model.record.encoder, model.record.outcome.classes
    scores, values = model.scorer.score(table), encoder.read(table)
    encoded = encoder.encode(table, values)
    design = with_ones(encoded.design(), fit.problem.dense)
    odds, errors = np.empty(scores.shape), np.empty(scores.shape)
    for part, whitened in along(design, spread.root):
        for output in range(len(scores)):
            odds[output, part], slopes = _log_odds(scores[:, part], output)
            errors[output, part] = np.linalg.norm(np.einsum("dkn,kn->dn", whitened, slopes), axis=0)
    unknown = np.isnan(scores[0]) | _unsettled(fit, design)
    for name, column in encoder.by_name.items():
        unknown |= isinstance(column, Category) and values[name] < 0
    beyond = in_empty_cell(study.references, encoder, values, encoded) | off_the_span(
        fit.aliases, design
    )
    if (beyond := beyond & ~unknown).any():
        odds[:, beyond] = np.nan
        rows = f"{count(int(beyond.sum()), 'row')}, from {table.where(int(beyond.argmax()))}"
        cause = "no fitted rows have such a combination of values"
        warnings.warn(f"No prediction for {rows}: {cause}.", OgiveWarning, stacklevel=3)
    errors[:, unknown | beyond] = np.nan
    mean, error = odds.ravel("F"), np.hypot(errors.ravel("F"), noise)
    low, high = mean - spread.critical * error, mean + spread.critical * error
    if classes:
        error *= expit(mean) * expit(-mean)
        mean, low, high = expit(mean), expit(low), expit(high)
    columns: dict[str, Any] = {}
    if len(scores) > 1:
        columns["row"] = np.repeat(np.arange(len(table)), len(classes))
        columns["class"] = np.tile(classes, len(table))
    return frame(
        columns | {"estimate": mean, "std_error": error, "conf_low": low, "conf_high": high}
    )


def _log_odds(scores: Array, output: int) -> tuple[Array, Array]:
    """Return one class's log odds against all the others, and their derivatives in the scores."""
    if len(scores) == 1:
        return scores[0], np.ones(scores.shape)
    rivals = scores.copy()
    rivals[output] = -np.inf
    slopes = -softmax(rivals, axis=0)
    slopes[output] = 1
    return scores[output] - logsumexp(rivals, axis=0), slopes


def _unsettled(fit: Estimate, design: Design) -> Array:
    """Say which rows have a score that depends on the infinite coefficients."""
    unsettled = np.full(design.shape[0], fit.separation is not None)
    if fit.separation is not None and fit.separation.free is not None:
        for part, moves in along(design, fit.report(fit.separation.free)):
            unsettled[part] = np.abs(moves).max(axis=(0, 1)) > NO_PART
    return unsettled
