"""From a table or a matrix to the `Study` that inference works on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from ogive.errors import InputError
from ogive.glm import Problem
from ogive.inference import Rows, Study
from ogive.model import Record, Summary
from ogive.model.record import column_moments
from ogive.model.scoring import loss_for
from ogive.sources import Batch, Blocks, MemorySource, block_slices
from ogive.tables import Encoder, Outcome, ReadOptions, Request, Sample, Table, prepare, read
from ogive.tables.columns import Number, as_factor
from ogive.tables.detection import Detected, Said, detect
from ogive.tables.encoder import Feature, Term, lacking
from ogive.tables.expressions import Variable
from ogive.tables.formula import mentioned
from ogive.tables.frames import from_memory
from ogive.tables.request import find_columns
from ogive.tables.sample import expecting
from ogive.tables.table import Floats
from ogive.tables.totals import without_totals

Column = Callable[[str], NDArray[Any]]


@dataclass(frozen=True)
class Plan:
    """What the user asked to model.

    Attributes
    ----------
    roles : dict
        Any of target, weights, trials, offset and cluster: a column's name, or each row's value.
    """

    request: Request
    roles: dict[str, Any]
    frequency: bool | None
    threads: int | None


def table_study(data: Any, plan: Plan, options: ReadOptions) -> Study:
    """Read a table, and keep the rows that are complete in what the model uses."""
    data = data.to_frame() if hasattr(data, "to_frame") else data  # A series is one column.
    table = read(data, expecting(options, plan.request))
    if not len(table):
        raise InputError("The data has no rows.")
    table = table if table.files or "target" in plan.roles else without_totals(table)
    sample, clusters, references = _sample(table, plan)
    sample = replace(sample, rows_read=len(table))
    study = _study(sample, plan, sample.values.__getitem__, clusters, references, {})
    return replace(study, table=sample.table)


def array_study(matrix: Any, plan: Plan, has_gaps: bool = False) -> Study:
    """Take a matrix as the design itself. Only the outcome and its companions form a table."""
    try:
        matrix = np.array(matrix, np.float64) if isinstance(matrix, list) else matrix
    except (TypeError, ValueError):
        raise InputError("X must hold numbers, and as many in every row.") from None
    matrix = csr_array(matrix) if issparse(matrix) else np.asarray(matrix)
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or not all(matrix.shape):
        raise InputError(f"X must have rows and columns, but has shape {matrix.shape}.")
    rows, names = matrix.shape[0], [str(at + 1) for at in range(matrix.shape[1])]
    labels = {name: f"x{name}" for name in names}
    sample, clusters, references = _sample(
        Table({}, np.arange(rows)), plan, _gaps(matrix, list(labels.values())) if has_gaps else {}
    )
    matrix = matrix if len(sample.table) == rows else matrix[sample.table.rows]
    terms = [
        Term(label, [name], [Feature(label, Variable(name))]) for name, label in labels.items()
    ]
    columns = [*map(Number, names), *sample.encoder.columns]
    encoder = Encoder(columns, terms, sample.encoder.offset, fills=False)
    encoded = sample.encoded._replace(numbers=matrix)
    sample = replace(sample, encoder=encoder, encoded=encoded, rows_read=rows)
    column = partial(_matrix_column, matrix, sample.values)
    return _study(sample, plan, column, clusters, references, labels)


def _gaps(matrix: Any, names: list[str]) -> dict[str, NDArray[np.bool_]]:
    """Find the rows that lack each column that has any missing."""
    holes = (matrix != matrix).astype(bool)
    lacks = np.flatnonzero(holes.sum(axis=0))
    holes = holes[:, lacks].toarray() if issparse(holes) else holes[:, lacks]
    return {names[at]: hole for at, hole in zip(lacks, holes.T, strict=True)}


def _matrix_column(matrix: Any, others: dict[str, Any], name: str) -> NDArray[Any]:
    if name in others:
        return others[name]
    at = int(name) - 1
    return matrix[:, [at]].toarray()[:, 0] if issparse(matrix) else matrix[:, at]


def _sample(
    table: Table, plan: Plan, gaps: dict[str, NDArray[np.bool_]] | None = None
) -> tuple[Sample, NDArray[Any] | None, dict[str, int]]:
    """Return the rows to fit, the cluster of each, and the references that are not first levels."""
    gaps = dict(gaps or {})
    table, request, cluster, base = settle_roles(table, plan)
    if cluster is not None:
        gaps[cluster.column.name] = lacking(cluster.values)
    sample = prepare(table.complete(gaps), request)
    clusters = cluster and cluster.values[np.searchsorted(table.rows, sample.table.rows)]
    return sample, clusters, find_references(sample, request, base)


def settle_roles(table: Table, plan: Plan) -> tuple[Table, Request, Detected | None, object]:
    """Return the table with every role in it, the request, the clusters, and any base class."""
    bare = not table.columns
    table, names = _with_roles(table, plan.roles)
    request, clusters = plan.request, None
    if (cluster := names.pop("cluster", None)) is not None:
        clusters = detect(table, cluster, Said(categorical=True, fill=False, matching="exact"))
        request = replace(request, ignore=[*find_columns(table, request.ignore), cluster])
    if bare:
        request = replace(request, formula=f"`{names.pop('target')}` ~ 1")
    request = replace(request, **names)  # type: ignore[arg-type]
    outcome = (
        request.target if request.formula is None else next(iter(mentioned(request.formula)), "")
    )
    wanted = {table.names.find(name): level for name, level in (request.references or {}).items()}
    base = wanted.pop(table.names.get(str(outcome)) or "", None)
    return table, replace(request, references=wanted), clusters, base


def find_references(sample: Sample, request: Request, base: object) -> dict[str, int]:
    """Return the index of each reference level, and of the base class, that the user named."""
    wanted = request.references or {}
    factors = {name: as_factor(sample.encoder.by_name.get(name)) for name in wanted}
    references = {name: each.find(wanted[name]) for name, each in factors.items() if each}
    if base is not None:
        references[sample.outcome.column.name] = _reference_class(sample.outcome, base)
    return references


def _with_roles(table: Table, roles: dict[str, Any]) -> tuple[Table, dict[str, str]]:
    """Add to the table each role that was given as values, and return every role's column."""
    names = {}
    for role, given in roles.items():
        if isinstance(given, str | int):
            names[role] = table.names.find(given)
            continue
        name = "y" if role == "target" else role
        if len(shape := np.shape(given)) == 2 and shape[1] == 1:
            given, shape = np.asarray(given)[:, 0], shape[:1]
        if shape != (len(table),):
            raise InputError(
                f"{name} needs one value for each of {len(table):,} rows, but has shape {shape}."
            )
        own = getattr(given, "name", None)
        name = own.strip() if isinstance(own, str) and own.strip() and "`" not in own else name
        if role == "target" and name == own and table.names.get(name):
            raise InputError(f"The outcome {name!r} is also a column of X. Leave it out of X.")
        while table.names.get(name) or name.isdigit():
            name += "'"
        table = replace(table, columns=table.columns | from_memory({name: given}).columns)
        names[role] = name
    return table, names


def _reference_class(outcome: Outcome, level: object) -> int:
    if len(outcome.classes) < 3:
        raise InputError(
            f"Only an outcome of three or more classes has a reference, and {outcome.name!r} is "
            "not one. With two, name the other class as positive."
        )
    return outcome.find(level)


def _study(
    sample: Sample,
    plan: Plan,
    column: Column,
    clusters: NDArray[Any] | None,
    references: dict[str, int],
    labels: dict[str, str],
) -> Study:
    encoded, outcome = sample.encoded, sample.outcome
    batch = Batch(encoded.design(), sample.target, sample.weight, encoded.offset)
    source, loss = MemorySource(batch, plan.threads), loss_for(outcome, "multinomial")
    problem = Problem(source, loss, sample.intercept, sample.encoder.names.__getitem__)
    weights = outcome.weights.read(sample.table) if outcome.weights else np.empty(0)
    counted, sampled, notes = kind_of_weights(
        outcome, plan.frequency, lambda: weights_seen(weights)
    )
    whole = Rows(batch, column, weights if counted else None, clusters)
    rows = in_blocks(whole, loss.outputs, plan.threads)
    blank, notes = partial(_blank, sample), [*sample.table.notes, *notes]
    facts = references, blank, sample.rows_read, notes, labels
    return Study(problem, rows, sample.encoder, outcome, *facts, sampled=sampled)


def in_blocks(rows: Rows, outputs: int, threads: int | None) -> Blocks[Rows]:
    """Cut rows that are in memory into blocks."""
    batch = rows.batch

    def block(part: slice) -> Rows:
        extras = (None if each is None else each[part] for each in (rows.copies, rows.clusters))
        return Rows(batch.take(part), partial(_part, rows.values, part), *extras)

    return block_slices(batch.design, outputs, batch.design.shape[0], threads).map(block)


def _part(column: Column, part: slice, name: str) -> NDArray[Any]:
    return column(name)[part]


def weights_seen(weights: Floats) -> tuple[int, int]:
    """Count the weights that are not whole numbers, and those that are not one."""
    return int(np.count_nonzero(weights % 1)), int(np.count_nonzero(weights != 1))


def kind_of_weights(
    outcome: Outcome, frequency: bool | None, seen: Callable[[], tuple[int, int]]
) -> tuple[bool, bool, list[str]]:
    """Say whether weights are counts, or sampling weights, with a note if that was decided."""
    if not outcome.weights or frequency:
        return bool(outcome.weights), False, []
    name = outcome.weights.name
    if outcome.proportion and not outcome.trials:
        return False, False, [f"The weights {name!r} are taken as each share's trials."]
    if frequency is not None:
        return False, True, []
    fractions, uneven = seen()
    if fractions:
        return (
            False,
            True,
            [f"The weights {name!r} are not counts, so each row is one observation."],
        )
    if uneven:
        raise InputError(
            f"The weights {name!r} are whole numbers. If they count identical rows, pass "
            "--frequency (frequency=True). If they are sampling weights, pass --no-frequency."
        )
    return False, False, []


def _blank(sample: Sample) -> Record:
    """Return a model's record, with no coefficients yet."""
    return blank_record(sample, *column_moments(sample.encoded, sample.weight))


def blank_record(sample: Sample, means: Floats, deviations: Floats, **facts: Any) -> Record:
    """Do the same, given each design column's moments and any other facts for the summary."""
    return Record(
        outcome=sample.outcome,
        encoder=sample.encoder,
        coef=[],
        intercept=[],
        means=means.tolist(),
        deviations=deviations.tolist(),
        summary=Summary.of(sample, converged=False, **facts),
    )
