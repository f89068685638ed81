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
from ogive.sources import Batch, MemorySource, block_slices
from ogive.tables import Encoder, Outcome, ReadOptions, Request, Sample, Table, prepare, read
from ogive.tables.columns import Category, Number
from ogive.tables.detection import detect
from ogive.tables.encoder import Feature, Term, lacking
from ogive.tables.expressions import Variable
from ogive.tables.formula import mentioned
from ogive.tables.frames import from_memory
from ogive.tables.sample import find_columns
from ogive.tables.table import count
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


def is_matrix(data: Any) -> bool:
    """Say whether data is a matrix of numbers, which needs no typing and no copy."""
    return issparse(data) or (
        isinstance(data, np.ndarray | list) and np.asarray(data[:1]).dtype.kind in "fiub"
    )


def table_study(data: Any, plan: Plan, options: ReadOptions) -> Study:
    """Read a table, and keep the rows that are complete in what the model uses."""
    request = plan.request
    expected = mentioned(request.formula) if request.formula else []
    table = read(data, options, expected if request.target is None else [str(request.target)])
    if not len(table):
        raise InputError("The data has no rows.")
    table = table if table.files or "target" in plan.roles else without_totals(table)
    sample, clusters, references = _sample(table, plan)
    unused = [note for note in sample.columns if note.role == "left out"]
    notes = [
        f"Left out the column {note.name!r}: {note.detail}."
        for note in unused
        if note.detail not in ("ignored", "not in the formula")
    ]
    sample = replace(sample, table=sample.table.noting(*notes), rows_read=len(table))
    study = _study(sample, plan, sample.values.__getitem__, clusters, references, {})
    return replace(study, table=sample.table)


def array_study(matrix: Any, plan: Plan, has_gaps: bool = False) -> Study:
    """Take a matrix as the design itself. Only the outcome and its companions form a table."""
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
    bare, gaps = not table.columns, dict(gaps or {})
    table, names = _with_roles(table, plan.roles)
    request, clusters = plan.request, None
    if (cluster := names.pop("cluster", None)) is not None:
        clusters = detect(table, cluster, categorical=True, wanted=True, fill=False).values
        gaps[cluster] = lacking(clusters)
        request = replace(request, ignore=[*find_columns(table, request.ignore), cluster])
    if bare:
        request = replace(request, formula=f"`{names.pop('target')}` ~ 1")
    request = replace(request, **names)  # type: ignore[arg-type]
    outcome = (
        request.target if request.formula is None else next(iter(mentioned(request.formula)), "")
    )
    wanted = {table.names.find(name): level for name, level in (request.references or {}).items()}
    base = wanted.pop(table.names.get(str(outcome)) or "", None)
    sample = prepare(_complete(table, gaps), replace(request, references=wanted))
    references = {name: sample.encoder.category(name).find(at) for name, at in wanted.items()}
    if base is not None:
        references[sample.outcome.column.name] = _reference_class(sample.outcome, base)
    if clusters is not None:
        clusters = clusters[np.searchsorted(table.rows, sample.table.rows)]
    return sample, clusters, references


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


def _complete(table: Table, gaps: dict[str, NDArray[np.bool_]]) -> Table:
    """Leave out the rows with a gap, and say how many each column costs."""
    lost = {name: int(gap.sum()) for name, gap in gaps.items() if gap.any()}
    if not lost:
        return table
    notes = [f"Left out {count(rows, 'row')} with no {name!r}." for name, rows in lost.items()]
    if not len(table := table.filter(~np.any(list(gaps.values()), axis=0))):
        raise InputError(f"No row is left to fit. {' '.join(notes)}")
    return table.noting(*notes)


def _reference_class(outcome: Outcome, level: object) -> int:
    if len(outcome.classes) < 3:
        raise InputError(
            f"Only an outcome of three or more classes has a reference, and {outcome.name!r} is "
            "not one. With two, name the other class as positive."
        )
    return Category(outcome.name, [str(each) for each in outcome.classes]).find(level)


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
    copies, notes = _copies(sample, plan.frequency)

    def block(part: slice) -> Rows:
        extras = (None if each is None else each[part] for each in (copies, clusters))
        return Rows(batch.take(part), partial(_part, column, part), *extras)

    rows = block_slices(batch.design, loss.outputs, problem.rows, plan.threads).map(block)
    blank, notes = partial(_blank, sample), [*sample.table.notes, *notes]
    return Study(
        problem, rows, sample.encoder, outcome, references, blank, sample.rows_read, notes, labels
    )


def _part(column: Column, part: slice, name: str) -> NDArray[Any]:
    return column(name)[part]


def _copies(sample: Sample, frequency: bool | None) -> tuple[NDArray[Any] | None, list[str]]:
    """Return how many observations each row stands for, and a note if that had to be decided."""
    outcome = sample.outcome
    if not outcome.weights:
        return None, []
    weights = outcome.weights.read(sample.table)
    if frequency is not None:
        return weights if frequency else None, []
    if outcome.proportion and not outcome.trials:
        return None, [f"The weights {outcome.weights.name!r} are taken as each share's trials."]
    if (weights == weights.round()).all():
        return weights, []
    return None, [
        f"The weights {outcome.weights.name!r} are not whole numbers, so each row is one "
        "observation. If they are sampling weights, use robust errors."
    ]


def _blank(sample: Sample) -> Record:
    """Return a model's record, with no coefficients yet."""
    means, deviations = column_moments(sample.encoded, sample.weight)
    return Record(
        outcome=sample.outcome,
        encoder=sample.encoder,
        coef=[],
        intercept=[],
        means=means.tolist(),
        deviations=deviations.tolist(),
        summary=Summary.of(sample, converged=False),
    )
