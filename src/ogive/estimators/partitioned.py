"""The estimators on Dask arrays. Each function stands in for the method that it is given."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from scipy.sparse import issparse, vstack
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted, validate_data

from ogive.design import Array, DenseDesign, SparseDesign
from ogive.errors import InputError, listing
from ogive.estimators.elsewhere import Method
from ogive.estimators.inputs import (
    check_rows,
    read_labels,
    read_numbers,
    read_offset,
    weigh_classes,
)
from ogive.glm import Problem, Settings, solve
from ogive.sources import Batch
from ogive.sources.dask import Cluster, Partitions, is_dask
from ogive.sources.parts import Draw, PartedSource, draw, held_rate, join
from ogive.sources.stream import Meter

# A sparse block's size is not known until it is made, so its rows are taken to be this long.
SPARSE_ROW_BYTES = 2_000
# Moving a row costs about as much as thirty passes over it, so a start is found from few.
START_SHARE, START_ROWS_PER_COLUMN = 1 / 64, 300


class _Rows(NamedTuple):
    """What `fit` was given for some rows, and the number of the first."""

    X: Any
    y: Any
    weight: Any
    offset: Any
    first: Any = 0


class _Survey(NamedTuple):
    """What one partition has: its sampled rows, its classes and the weight of each."""

    sample: _Rows
    drawn: Draw
    classes: Array
    totals: Array


def classification(method: Method, model: Any, *given: Any) -> Problem:
    """Lay out a classifier's problem, with one pass to find the classes and draw a sample."""
    cluster, rows = _distribute(model, _Rows(*given))
    sample, drawn, surveys = _survey(model, cluster, rows, classes=True)
    labels, totals = (join([getattr(s, part) for s in surveys]) for part in ("classes", "totals"))
    classes, codes = read_labels(labels, len(labels))
    totals = np.bincount(codes, totals)
    count = len(classes)
    weighed = weigh_classes(model.class_weight, classes, np.arange(count), totals, needed=count)
    factors = None if weighed is None or model.class_weight is None else weighed / totals
    stand_in = copy(model)  # The checks of its options, and its choice of loss, are the model's.
    stand_in.class_weight = None
    blank = np.zeros((count, 1))
    loss = method(stand_in, blank, classes, None, None).loss
    model.classes_ = classes
    encode = partial(_encode, classes)
    (coded,) = cluster.keep([rows.y.map_blocks(encode, meta=encode(classes[:0]))])

    def batch(rows: _Rows) -> Batch:
        found = _batch(rows, loss.outputs)
        return found if factors is None else found.reweighted(factors[rows.y])

    pilot = sample._replace(y=encode(sample.y))
    return _problem(model, loss, cluster, rows._replace(y=coded), pilot, drawn, batch)


def regression(method: Method, model: Any, *given: Any) -> Problem:
    """Lay out a regressor's problem, with one pass to check the rows and draw a sample."""
    if np.size(getattr(model, "alpha", 0)) > 1 or getattr(model, "alpha_per_target", False):
        raise InputError("On Dask arrays, all the targets share one alpha.")
    cluster, rows = _distribute(model, _Rows(*given))
    sample, drawn, surveys = _survey(model, cluster, rows, classes=False)
    if not sum(survey.totals.sum() for survey in surveys):
        raise InputError("Sample weights must contain at least one non-zero number.")
    loss = method(copy(model), np.zeros((1, 1)), sample.y[:1], None, None).loss

    def batch(rows: _Rows) -> Batch:
        target = np.ascontiguousarray(rows.y.T, np.float64)
        return _batch(rows._replace(y=target), loss.outputs)

    return _problem(model, loss, cluster, rows, sample, drawn, batch)


def fit(method: Method, model: Any, *arguments: Any, **options: Any) -> Any:
    """Fit. An estimator that tunes its penalty does so on the sample, and then fits all rows."""
    if not hasattr(model, "cv"):
        return method(model, *arguments, **options)
    given = inspect.signature(method).bind(model, *arguments, **options).arguments
    if given.get("params") or not (np.isscalar(model.cv) or _splits_any_rows(model.cv)):
        raise InputError(
            "On Dask arrays the penalty is tuned on a sample of the rows, so cv cannot be a list "
            "of splits or use groups."
        )
    lay_out = model._classification if is_classifier(model) else model._regression
    problem = lay_out(given["X"], given["y"], given.get("sample_weight"), given.get("offset"))
    _tune(method, model, problem)
    if is_classifier(model):
        penalty = model._penalty(1 / np.ravel(model.C_)[0], float(np.ravel(model.l1_ratio_)[0]))
        model._keep(solve(problem, penalty, model._settings()), problem)
    else:
        found = solve(problem, model._penalty(float(model.alpha_)), Settings())
        model._keep_regression(found, problem, problem.outputs == 1)
    return model


def predict(method: Method, model: Any, X: Any, *, offset: Any = None) -> Any:
    """Return a lazy array of what a method gives for each block of rows."""
    check_is_fitted(model, "coef_")
    X = _matrix(model, X, fitting=False, sized=offset is not None)
    plain = copy(model)
    plain.n_jobs = 1
    vars(plain).pop("feature_names_in_", None)
    name = method.__name__
    example = getattr(plain, name)(np.zeros((1, X.shape[1]), X.dtype))

    def block(X: Any, offset: Any) -> Array:
        return getattr(plain, name)(X, offset=offset) if X.shape[0] else example[:0]

    offset = _beside(X, "offset", offset)
    return da.blockwise(
        block,
        "ik"[: example.ndim],
        *(X, "ij"),
        *(offset, None if offset is None else "il"[: offset.ndim]),
        new_axes={"k": example.shape[1]} if example.ndim == 2 else None,
        concatenate=True,
        meta=example[:0],
    )


def _splits_any_rows(cv: Any) -> bool:
    return cv is None or (hasattr(cv, "split") and not hasattr(cv, "test_fold"))


def _tune(method: Method, model: Any, problem: Problem) -> None:
    """Run a model's own search on the rows that its problem holds in memory."""
    sample: Any = problem.source.sample(problem.rows, problem.loss.strata)
    design, target, weight, offset = sample.take(slice(0, sample.shape[0]))
    weight = weight * (sample.shape[0] / problem.rows)
    tuner = copy(model)
    if is_classifier(model):
        tuner.class_weight, target = None, model.classes_[target]
    X = design.values if design.dense else design.matrix
    method(tuner, X, target.T, weight, **({} if offset is None else {"offset": offset.T}))
    vars(model).update({name: value for name, value in vars(tuner).items() if name.endswith("_")})


def _matrix(model: Any, X: Any, fitting: bool, sized: bool) -> Any:
    """Return X as a Dask array in blocks of whole rows, and note or check its columns."""
    if hasattr(X, "columns"):
        if text := [name for name, kind in X.dtypes.items() if kind.kind not in "biuf"]:
            raise InputError(
                f"An estimator takes only numbers from a Dask frame, and {listing(text)} are not. "
                "Use ogive.fit, which takes any columns."
            )
        example, X = X._meta, X.astype(np.float64).to_dask_array()
    elif X.ndim == 2 and X.dtype.kind in "biuf":
        example = np.empty((0, X.shape[1]))
    else:
        raise InputError(f"X must be a 2-D array of real numbers, not {X.ndim}-D of {X.dtype}.")
    validate_data(model, example, reset=fitting, skip_check_array=True)
    if fitting:
        model._layout = None
    elif model._layout is not None:
        raise InputError("This model was fitted on categories, which a Dask array cannot hold.")
    X = _sized(X) if sized else X
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _sized(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array


def _beside(X: Any, name: str, values: Any) -> Any:
    """Cut something that is given for each row as X is cut."""
    if values is None:
        return None
    if np.isscalar(values):
        return da.full(X.shape[0], values, chunks=X.chunks[:1])
    if is_dask(values):
        values = _sized(values.to_dask_array() if hasattr(values, "to_dask_array") else values)
    else:
        values = np.asarray(values)
    check_rows(name, values, X.shape[0])
    chunks = (X.chunks[0], *values.shape[1:])
    return values.rechunk(chunks) if is_dask(values) else da.from_array(values, chunks, name=False)


def _distribute(model: Any, given: _Rows) -> tuple[Cluster, _Rows]:
    """Cut everything alike, and keep it on the workers."""
    if given.y is None:
        raise InputError("Fitting requires y to be passed, but the target y is None.")
    X = _matrix(model, given.X, fitting=True, sized=True)
    if not X.shape[0]:
        raise InputError("There are no rows to fit.")
    y, weight, offset = map(partial(_beside, X), ("y", "sample_weight", "offset"), given[1:])
    if is_classifier(model) and y.shape[1:] == (1,):
        y = y[:, 0]
    if (is_classifier(model) and y.ndim != 1) or (weight is not None and weight.ndim != 1):
        raise InputError("Labels and sample weights must be 1-D arrays.")
    cluster, arrays = Cluster(), (X, y, weight, offset)
    kept = iter(cluster.keep([array for array in arrays if array is not None]))
    return cluster, _Rows(*(None if array is None else next(kept) for array in arrays))


def _partitions(cluster: Cluster, rows: _Rows) -> Partitions[_Rows | None]:
    """Return the rows block by block, with None for an empty block."""
    given = [name for name in _Rows._fields[:-1] if getattr(rows, name) is not None]
    blocks = [getattr(rows, name).to_delayed(optimize_graph=False).ravel() for name in given]
    firsts = np.cumsum([0, *rows.X.chunks[0][:-1]]).tolist()

    def make(first: int, *arrays: Any) -> _Rows | None:
        found = _Rows(None, None, None, None, first)
        found = found._replace(**dict(zip(given, arrays, strict=True)))
        return found if found.X.shape[0] else None

    return Partitions(cluster, list(zip(firsts, *blocks, strict=True)), make, Meter())


def _survey(
    model: Any, cluster: Cluster, rows: _Rows, classes: bool
) -> tuple[_Rows, Draw, list[_Survey]]:
    """Check every partition, and return the sample, how it was drawn, and each one's survey."""
    count, columns = rows.X.shape
    row_bytes = SPARSE_ROW_BYTES if issparse(rows.X._meta) else rows.X.dtype.itemsize * columns
    rate = held_rate(count, columns, row_bytes)
    if not hasattr(model, "cv"):  # A start needs fewer rows than tuning does.
        rate = min(rate, max(START_SHARE, START_ROWS_PER_COLUMN * (columns + 1) / count))
    surveys = _partitions(cluster, rows).sweep(
        lambda part: [] if part is None else [_survey_part(part, rate, classes)]
    )
    X, *others, _ = zip(*(survey.sample for survey in surveys), strict=True)
    sample = _Rows(
        vstack(X, format="csr") if issparse(X[0]) else np.concatenate(X),
        *(None if each[0] is None else np.concatenate(each) for each in others),
    )
    draws = zip(*(survey.drawn for survey in surveys), strict=True)
    return sample, Draw(*(join(list(part)) for part in draws)), surveys


def _survey_part(part: _Rows, rate: float, classes: bool) -> _Survey:
    X, y, weight, offset, first = part
    count = X.shape[0]
    if not (isinstance(X, np.ndarray) or issparse(X)):
        raise InputError(f"The blocks of X must be NumPy's or SciPy's, not {type(X).__name__}.")
    if weight is not None and (weight := read_numbers("sample_weight", weight, count)).min() < 0:
        raise InputError(
            f"Negative values in sample_weight: row {first + weight.argmin()} has {weight.min():g}."
        )
    if classes:
        labels, codes = _labels(np.asarray(y))
    else:
        y, labels, codes = read_numbers("y", y, count), np.zeros(1), np.zeros(count, np.int8)
    rows, drawn = draw(first, count, rate, [codes] if classes else [])
    taken = (None if each is None else np.asarray(each)[rows] for each in (y, weight, offset))
    sample = _Rows((X.tocsr() if issparse(X) else X)[rows], *taken)
    return _Survey(sample, drawn, labels, np.bincount(codes, weight).astype(np.float64))


def _labels(y: Array) -> tuple[Array, Array]:
    """Return a partition's classes and codes. Unlike the whole, it may have a single class."""
    if len(set(y.tolist())) == 1 if y.dtype.kind == "O" else (y == y[0]).all():
        return y[:1], np.zeros(len(y), np.int8)
    return read_labels(y, len(y))


def _encode(classes: Array, y: Any) -> Array:
    codes = np.searchsorted(classes, np.asarray(y))
    return codes.astype(np.int8) if len(classes) == 2 else codes


def _batch(rows: _Rows, outputs: int) -> Batch:
    X, target, weight, offset, _ = rows
    design = SparseDesign(X) if issparse(X) else DenseDesign(X)
    weight = None if weight is None else np.asarray(weight, np.float64)
    return Batch(design, target, weight, read_offset(offset, X.shape[0], outputs))


def _problem(
    model: Any,
    loss: Any,
    cluster: Cluster,
    rows: _Rows,
    pilot: _Rows,
    drawn: Draw,
    batch: Callable[[_Rows], Batch],
) -> Problem:
    parts = _partitions(cluster, rows).map(lambda part: part and batch(part))
    source = PartedSource(parts, rows.X.shape[0], batch(pilot), drawn, model.n_jobs)
    return Problem(source, loss, model.fit_intercept, model._name_column)
