"""Checks on targets, weights and offsets.

Clean NumPy input takes a short road. Anything else goes through scikit-learn's own validation,
so that it is converted, or refused, in the usual words.
"""

import warnings
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array, column_or_1d, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from ogive.design import Array
from ogive.errors import InputError, OgiveWarning, check_choice, listing

# Whole-number labels within this span are counted, not sorted.
COUNTABLE_SPAN = 1 << 16


def check_rows(name: str, values: Array, rows: int) -> Array:
    """Refuse an array that does not have one entry for each row of X."""
    if values.shape[:1] != (rows,):
        raise InputError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {rows} rows, but {name} has shape {values.shape}."
        )
    return values


def read_numbers(name: str, values: Any, rows: int) -> Array:
    """Return finite numbers, one or several for each row."""
    if values is None:
        raise InputError(f"Fitting requires {name} to be passed, but the target {name} is None.")
    plain = type(values) is np.ndarray and values.dtype.kind in "biuf" and values.ndim in (1, 2)
    if not (plain and np.isfinite(values).all()):
        values = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    return check_rows(name, values.astype(np.float64, copy=False), rows)


def read_weights(sample_weight: Any, rows: int) -> Array | None:
    """Return a weight of zero or more for each row, or None for all ones."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    if np.asarray(sample_weight).ndim > 1:
        raise InputError("Sample weights must be 1D array or scalar.")
    weight = read_numbers("sample_weight", sample_weight, rows)
    if weight.min() < 0:
        raise InputError(
            f"Negative values in sample_weight: row {weight.argmin()} has {weight.min():g}."
        )
    if not weight.any():
        raise InputError("Sample weights must contain at least one non-zero number.")
    return weight


def read_offset(offset: Any, rows: int, outputs: int) -> Array | None:
    """Return the offset as (1 or outputs, rows)."""
    if offset is None:
        return None
    offset = np.full(rows, offset) if np.isscalar(offset) else offset
    offset = read_numbers("offset", offset, rows).reshape(rows, -1)
    if offset.shape[1] not in (1, outputs):
        raise InputError(
            f"offset has {offset.shape[1]} columns, but the model has {outputs} scores."
        )
    return np.ascontiguousarray(offset.T)


def read_labels(y: Any, rows: int) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's place among them."""
    if y is None:
        raise InputError("Fitting requires y to be passed, but the target y is None.")
    flat = getattr(y, "ndim", None) == 1 and not issparse(y)
    y = np.asarray(y) if flat else column_or_1d(y, warn=True)
    classes, codes = _count_labels(check_rows("y", y, rows)) or _sort_labels(y)
    if len(classes) < 2:
        raise InputError(
            f"y has only one class, {classes.tolist()[0]!r}. "
            "A classifier needs samples of at least 2 classes."
        )
    return classes, codes


def _count_labels(y: Array) -> tuple[Array, Array] | None:
    """Encode whole numbers in a few quick passes, or give up."""
    if y.dtype.kind not in "biuf":
        return None
    ends = np.array([y.min(), y.max()])
    low, high = ends.tolist()
    if not high - low < COUNTABLE_SPAN or low % 1 or high % 1:
        return None
    is_high = y == high
    if low < high and np.count_nonzero(is_high) + np.count_nonzero(y == low) == len(y):
        return ends, is_high.view(np.int8)
    whole = y.astype(np.intp, copy=False)
    if y.dtype.kind == "f" and not np.array_equal(whole, y):
        return None
    whole = whole - int(low)
    present = np.bincount(whole) > 0
    codes = whole if present.all() else (np.cumsum(present) - 1)[whole]
    return (np.flatnonzero(present) + low).astype(y.dtype), codes


def _sort_labels(y: Array) -> tuple[Array, Array]:
    if y.dtype.kind in "OU":  # Hashing text is far quicker than sorting it.
        labels = y.tolist()
        distinct = set(labels)
        if all(isinstance(label, str) for label in distinct):
            places = {label: place for place, label in enumerate(sorted(distinct))}
            codes = np.fromiter(map(places.__getitem__, labels), np.intp, len(y))
            return np.array(list(places), y.dtype), codes
        if any(label is None or str(label) in ("nan", "<NA>") for label in distinct):
            raise InputError("Input y contains NaN or None. Drop the rows that have no label.")
    check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
    return np.unique(y, return_inverse=True)


def weigh_classes(
    class_weight: Any, classes: Array, codes: Array, weight: Array | None, needed: int = 2
) -> Array | None:
    """Combine class and sample weights. At least `needed` classes must be left with some."""
    if class_weight is not None:
        if not isinstance(class_weight, dict):
            check_choice("class_weight", class_weight, ["balanced"])
        with np.errstate(divide="ignore"):
            factors = compute_class_weight(
                class_weight, classes=classes, y=classes[codes], sample_weight=weight
            )
        if class_weight == "balanced":  # As if a class without weight were not there at all.
            finite = np.isfinite(factors)
            factors = np.where(finite, factors, 0) / finite.mean()
        if not np.all((factors >= 0) & np.isfinite(factors)):
            raise InputError(f"class_weight must be finite and not negative: {class_weight!r}.")
        if class_weight != "balanced" and not factors.all():
            needed = len(classes)  # Only a resampling of the rows may lose a class by chance.
        weight = factors[codes] * (1 if weight is None else weight)
    if weight is not None and not (totals := np.bincount(codes, weight, len(classes))).all():
        fault = f"The weights of class {listing(classes[totals == 0].tolist())} add up to zero, so"
        if np.count_nonzero(totals) < needed:
            raise InputError(
                f"{fault} there is nothing to learn it from. Give it weight, or drop its rows."
            )
        warnings.warn(f"{fault} the model will not predict it.", OgiveWarning, stacklevel=2)
    return weight
