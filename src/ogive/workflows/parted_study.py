"""The `Study` of a table that is in parts."""

from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl
from numpy.typing import NDArray

from ogive.glm import Problem
from ogive.inference import Rows, Study
from ogive.model.scoring import loss_for
from ogive.sources import Batch, Blocks
from ogive.sources.parts import PartedBlocks
from ogive.tables import Encoder, Outcome, Sample, Table
from ogive.tables.cells import distinct
from ogive.tables.census import Survey
from ogive.tables.levels import level_key
from ogive.tables.resources import Resources
from ogive.workflows import studies
from ogive.workflows.training import short_parts, training_rows


def parted_study(survey: Survey, plan: studies.Plan, resources: Resources) -> Study:
    """Keep the rows that are complete in what the model uses, wherever they are."""
    _, request, clusters, base = studies.settle_roles(survey.table, plan)
    sample = survey.prepare(request, [clusters.column] if clusters else [])
    references = studies.find_references(sample, request, base)
    encoder, outcome = sample.encoder, sample.outcome
    source, means, deviations, class_rows = training_rows(sample, resources)
    loss = loss_for(outcome, "multinomial")
    counted, sampled, notes = studies.kind_of_weights(
        outcome, plan.frequency, partial(_seen, sample)
    )
    cluster = clusters.column.name if clusters else None
    rows = short_parts(sample).map(partial(_rows, encoder, outcome, counted, cluster))
    return Study(
        Problem(source, loss, sample.intercept, encoder.names.__getitem__),
        PartedBlocks(rows),
        encoder,
        outcome,
        references,
        partial(studies.blank_record, sample, means, deviations, class_rows=class_rows),
        sample.rows_read,
        [*sample.table.notes, *notes],
        labels={},
        table=replace(sample.table, census=None),
        sampled=sampled,
    )


def _seen(sample: Sample) -> tuple[int, int]:
    weights: Any = sample.outcome.weights
    return sample.table.census.parts.sweep(lambda part: studies.weights_seen(weights.read(part[1])))


def _rows(
    encoder: Encoder, outcome: Outcome, counted: bool, cluster: str | None, part: tuple[int, Table]
) -> Blocks[Rows] | None:
    """Encode a part again, for a pass that needs more than its design."""
    if not len(table := part[1]):
        return None
    values, (target, weight, _) = encoder.read(table), outcome.read(table)
    encoded = encoder.encode(table, values)
    rows = Rows(
        Batch(encoded.design(), target, weight, encoded.offset),
        values.__getitem__,
        outcome.weights.read(table) if outcome.weights and counted else None,
        None if cluster is None else _cluster_codes(table[cluster]),
    )
    return studies.in_blocks(rows, loss_for(outcome, "multinomial").outputs, 1)


def _cluster_codes(cells: pl.Series) -> NDArray[Any]:
    """Number clusters by a 64-bit hash, on which all parts agree with no list of them."""
    texts, rows = distinct(cells)
    literal = cells.dtype in (pl.Categorical, pl.Enum)
    return (
        pl.Series(texts if literal else [level_key(text, False, "exact") for text in texts])
        .hash()
        .to_numpy()[rows]
    )
