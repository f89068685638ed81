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

    encoder, columns = _one_hot(model._layout, names)
    return Pipeline([("encode", encoder), ("model", _plain(model, coef[..., columns], intercept))])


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


def _one_hot(layout: FrameLayout, names: Array | None) -> tuple[Any, list[int]]:
    """Return a transformer for the frame, and the coefficient of each column that it makes."""
    import polars as pl
    from sklearn.compose import ColumnTransformer
    from sklearn.preprocessing import OneHotEncoder

    keys = list(range(len(layout.levels))) if names is None else names.tolist()
    starts = np.cumsum([0, *layout.widths()]).tolist()
    numbers = [at for at, levels in enumerate(layout.levels) if levels is None]
    steps = [("numbers", "passthrough", [keys[at] for at in numbers])] * bool(numbers)
    columns, row = [starts[at] for at in numbers], dict.fromkeys(keys, 0.0)
    for at, levels in enumerate(layout.levels):
        if levels is None:
            continue
        places = {level: place for place, level in enumerate(levels) if level is not None}
        numeric = all(isinstance(level, int | float) for level in places)
        pairs = sorted(places.items()) if numeric else list(places.items())
        if None in levels:  # A gap comes as None or as NaN, which are two levels to the encoder.
            pairs += [(gap, levels.index(None)) for gap in (None, np.nan)[numeric:]]
        categories = [[level for level, _ in pairs]]
        encoder = OneHotEncoder(categories=categories, handle_unknown="ignore")
        steps.append((f"levels_{at}", encoder, [keys[at]]))
        columns += [starts[at] + place for _, place in pairs]
        row[keys[at]] = float(pairs[0][0]) if numeric and None in levels else pairs[0][0]
    example = np.array([[*row.values()]], object) if names is None else pl.DataFrame([row])
    return ColumnTransformer(steps).fit(example), columns
