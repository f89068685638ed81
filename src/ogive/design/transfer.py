"""Moving arrays between NumPy and the libraries of the array API, such as CuPy and PyTorch."""

from typing import Any

import numpy as np

from ogive.design.protocol import Array
from ogive.errors import import_extra


def is_device_array(values: object) -> bool:
    """Say whether something is an array of another library than NumPy."""
    kind = type(values)
    shaped = hasattr(kind, "__dlpack_device__") and hasattr(kind, "ndim")
    return shaped and not isinstance(values, np.ndarray)


def namespace(values: Any) -> Any:
    """Return the array-API functions for an array."""
    return import_extra("array_api_compat", "device").array_namespace(values)


def to_host(values: Any) -> Any:
    """Return a device's array as NumPy's, and anything else as it is."""
    if not is_device_array(values):
        return values
    compat = import_extra("array_api_compat", "device")
    if compat.is_torch_array(values) or compat.is_cupy_array(values):
        # Only their latest releases can copy to the host through DLPack.
        return np.asarray(compat.to_device(detached(values), "cpu"))
    return np.from_dlpack(values, device="cpu")


def to_device(values: Array, like: Any) -> Any:
    """Return a NumPy array in the library, and on the device, of another array."""
    return namespace(like).asarray(np.array(values, order="C"), device=like.device)


def detached(values: Any) -> Any:
    """Keep PyTorch from recording a fit for its gradients."""
    return values.detach() if getattr(values, "requires_grad", False) else values
