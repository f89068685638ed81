"""A dense design held in an array-API array, such as CuPy's or PyTorch's, on its own device.

Products with X run there. So do the loss and the duality gap, through `DeviceArray`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ogive.design.dense import CENTRE_ROWS, DenseDesign
from ogive.design.device_array import DeviceArray
from ogive.design.protocol import Array, ByRow, Design, Pass, Rows
from ogive.design.transfer import detached, namespace, to_device, to_host
from ogive.errors import InputError
from ogive.kernels.rowwise import Rule

_HOST = 1  # DLPack's number for the CPU.


class DeviceDesign(Design):
    """A (rows, columns) array of any real type, on any device. Products are in `precision`."""

    dense = True

    def __init__(self, values: Any, precision: DTypeLike = np.float64) -> None:
        self.array, self.precision = detached(values), precision
        self.shape: tuple[int, int] = (values.shape[0], values.shape[1])
        self.size = self.shape[0] * self.shape[1]
        self._xp = xp = namespace(values)
        self._sent: dict[int, tuple[Array, DeviceArray]] = {}
        self.dtype = np.dtype(np.float32 if values.dtype == xp.float32 else np.float64)

    @classmethod
    def of(cls, X: Any) -> DeviceDesign:
        """Take a user's array, if it is a matrix of real numbers."""
        if X.ndim != 2 or 0 in X.shape or namespace(X).isdtype(X.dtype, "complex floating"):
            raise InputError(
                "X must be a 2-D array of real numbers with some rows and columns, "
                f"not {X.dtype} of shape {tuple(X.shape)}."
            )
        return cls(X)

    @property
    def on_host(self) -> bool:
        """Whether the device is the CPU itself."""
        return self.array.__dlpack_device__()[0] == _HOST

    def as_dense(self) -> DenseDesign:
        """Return a CPU's array as NumPy's, which for floats takes no copy."""
        floats = self.array.dtype in (self._xp.float32, self._xp.float64)
        return DenseDesign(to_host(self.array if floats else self._values()))

    def apply(self, coef: Array) -> Array:
        return self._fetch(self.scores(coef).array)

    def scores(self, coef: Array) -> Any:
        return DeviceArray(self._send(coef) @ self._values().T)

    def evaluate(self, rule: Rule, coef: Array, rows: ByRow, bias: Array) -> Pass:
        given, weight, offset = (self._on_device(each) for each in rows)
        return Design.evaluate(self, rule, coef, (given, weight, offset), bias)

    def _on_device(self, values: Any) -> Any:
        """Return a block's targets, weights or offsets on the device. They go there only once."""
        if values is None or isinstance(values, DeviceArray):
            return values
        if id(values) not in self._sent:
            self._sent[id(values)] = values, DeviceArray(self._send(values))
        return self._sent[id(values)][1]

    def adjoint(self, rows: Array) -> Array:
        return self._fetch(self._send(rows) @ self._values())

    def gram(self, weights: Array | None, columns: Array | None = None) -> Array:
        values = self._values()
        left = (values if columns is None else self._gather(values, columns, axis=1)).T
        if weights is None:
            return self._fetch(left @ values)[None]
        return np.stack(
            [self._fetch((left * self._send(weights[at])) @ values) for at in range(len(weights))]
        )

    def gram_diagonal(self, weights: Array) -> Array:
        return self._fetch(self._send(weights) @ self._xp.square(self._values()))

    def take(self, rows: Rows) -> DeviceDesign:
        if isinstance(rows, slice):
            return DeviceDesign(self.array[slice(*rows.indices(self.shape[0])), :], self.precision)
        return DeviceDesign(self._gather(self.array, rows, axis=0), self.precision)

    def select(self, columns: Array) -> DeviceDesign:
        return DeviceDesign(self._gather(self.array, columns, axis=1), self.precision)

    def centre(self) -> Array:
        few = self.take(slice(None, None, self.shape[0] // CENTRE_ROWS + 1))
        return DenseDesign(few.to_dense()).centre()

    def centred(self, centre: Array | None, precision: DTypeLike) -> DeviceDesign:
        values = self.array
        if centre is not None:
            values = self._cast(values, np.float64) - to_device(centre, values)
        return DeviceDesign(self._cast(values, precision), precision)

    def to_dense(self) -> Array:
        return self._fetch(self._values())

    def _values(self) -> Any:
        return self._cast(self.array, self.precision)

    def _cast(self, values: Any, precision: DTypeLike) -> Any:
        return self._xp.astype(values, getattr(self._xp, np.dtype(precision).name), copy=False)

    def _gather(self, values: Any, places: Array, axis: int) -> Any:
        return self._xp.take(values, to_device(places.astype(np.int64), values), axis=axis)

    def _send(self, values: Any) -> Any:
        if isinstance(values, DeviceArray):
            return self._cast(values.array, self.precision)
        return to_device(values.astype(self.precision, copy=False), self.array)

    def _fetch(self, values: Any) -> Array:
        return np.require(to_host(values), requirements=["C", "W"])
