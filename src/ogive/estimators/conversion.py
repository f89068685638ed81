"""A fitted estimator as scikit-learn's own classes, for tools that know only those."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import linear_model
from sklearn.utils.validation import check_is_fitted

from ogive.design import Array
from ogive.design.transfer import to_host
from ogive.estimators.frames import FrameLayout


def to_sklearn(model: Any) -> Any:
    """Return a model that predicts as one of ours does, and holds nothing of ogive's."""
    check_is_fitted(model, "coef_")
    coef = np.array(model.coef_.toarray() if issparse(model.coef_) else to_host(model.coef_))
    intercept = np.array(to_host(model.intercept_))
    names = getattr(model, "feature_names_in_", None)
    if model._layout is None:
        plain = _plain(model, coef, intercept)
        if names is not None:
            plain.feature_names_in_ = names.copy()
        return plain
    from sklearn.pipeline import Pipeline

    encoder, coef, shift = _one_hot(model._layout, names, coef)
    return Pipeline([("encode", encoder), ("model", _plain(model, coef, intercept + shift))])


def _plain(model: Any, coef: Array, intercept: Array) -> Any:
    """Return the linear model alone, with the penalty that was given or chosen."""
    shared = {"fit_intercept": model.fit_intercept}
    if not hasattr(model, "classes_"):
        alpha = getattr(model, "alpha_", getattr(model, "alpha", None))
        found = (
            linear_model.LinearRegression(**shared)
            if alpha is None
            else linear_model.Ridge(alpha, **shared)
        )
        return _fitted(found, coef, intercept[()])
    tuned = hasattr(model, "C_")
    ratio = float(np.ravel(model.l1_ratio_)[0]) if tuned else model._l1_ratio(model.l1_ratio)
    strength = np.ravel(model.C_)[0] if tuned else np.inf if model.penalty is None else model.C
    shared |= {"C": float(strength), "l1_ratio": ratio, "solver": "saga" if ratio else "lbfgs"}

    def logistic(outputs: slice, classes: Array) -> Any:
        found = linear_model.LogisticRegression(class_weight=model.class_weight, **shared)
        found.classes_, found.n_iter_ = classes, np.array([np.max(model.n_iter_)], np.int32)
        return _fitted(found, coef[outputs], intercept[outputs])

    classes = np.array(to_host(model.classes_))
    if len(coef) == 1 or model.multi_class != "ovr":
        return logistic(slice(None), classes)
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.preprocessing import LabelBinarizer

    rest = OneVsRestClassifier(linear_model.LogisticRegression(**shared))
    rest.estimators_ = [logistic(slice(k, k + 1), np.arange(2)) for k in range(len(coef))]
    rest.label_binarizer_ = LabelBinarizer(sparse_output=True).fit(classes)
    rest.classes_, rest.n_features_in_ = classes, coef.shape[-1]
    return rest


def _fitted(model: Any, coef: Array, intercept: Any) -> Any:
    model.coef_, model.intercept_, model.n_features_in_ = coef, intercept, coef.shape[-1]
    return model


def _one_hot(layout: FrameLayout, names: Array | None, coef: Array) -> tuple[Any, Array, Any]:
    """Return a transformer for the frame, its columns' coefficients, and what the intercept gains.

    A gap may come as None, NaN or NA, so it is the level that has no column.
    """
    import polars as pl
    from sklearn.compose import ColumnTransformer
    from sklearn.preprocessing import OneHotEncoder

    keys = list(range(len(layout.levels))) if names is None else names.tolist()
    blocks = np.split(coef, np.cumsum(layout.widths())[:-1], axis=-1)
    numbers = [at for at, levels in enumerate(layout.levels) if levels is None]
    steps = [("numbers", "passthrough", [keys[at] for at in numbers])] * bool(numbers)
    parts, row = [blocks[at] for at in numbers], dict.fromkeys(keys, 0.0)
    shift = np.zeros(coef.shape[:-1])
    for at, levels in enumerate(layout.levels):
        if levels is None:
            continue
        gap = blocks[at][..., levels.index(None)] if None in levels else 0 * blocks[at][..., 0]
        places = {level: place for place, level in enumerate(levels) if level is not None}
        known = sorted(places, key=lambda level: (not isinstance(level, str), level))
        encoder = OneHotEncoder(categories=[known], handle_unknown="ignore")
        steps.append((f"levels_{at}", encoder, [keys[at]]))
        parts.append(blocks[at][..., [places[level] for level in known]] - gap[..., None])
        row[keys[at]], shift = known[0], shift + gap
    example = np.array([[*row.values()]], object) if names is None else pl.DataFrame([row])
    return ColumnTransformer(steps).fit(example), np.concatenate(parts, axis=-1), shift
