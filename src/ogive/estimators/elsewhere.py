"""Sending an estimator's calls on, when X is a Dask collection or an array on a device."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

import numpy as np

from ogive.design.device import is_device_array, to_device, to_host
from ogive.sources.dask import is_dask

Method = Callable[..., Any]

# The function of `ogive.estimators.partitioned` that stands in for each method.
STAND_INS = {
    "_classification": "classification",
    "_regression": "regression",
    "fit": "fit",
    "decision_function": "predict",
    "predict": "predict",
    "predict_log_proba": "predict",
    "predict_proba": "predict",
}


def reroute(estimator: Any) -> None:
    """Wrap those of a class's own methods that take X."""
    for name in STAND_INS.keys() & vars(estimator).keys():
        setattr(estimator, name, _rerouted(getattr(estimator, name), STAND_INS[name]))


def _rerouted(method: Method, stand_in: str) -> Method:
    @wraps(method)
    def call(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if type(X) is not np.ndarray:
            if is_dask(X):
                function = getattr(import_module("ogive.estimators.partitioned"), stand_in)
                return function(method, self, X, *arguments, **options)
            if is_device_array(X):
                return _on_device(method, self, X, arguments, options)
        return method(self, X, *arguments, **options)

    return call


def _on_device(
    method: Method, model: Any, X: Any, arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Bring all but X to the host, and put any numbers that result beside X."""
    on_host = {name: to_host(value) for name, value in options.items()}
    result = method(model, X, *map(to_host, arguments), **on_host)
    numeric = isinstance(result, np.ndarray) and result.dtype.kind in "biuf"
    return to_device(result, X) if numeric else result
