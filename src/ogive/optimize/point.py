"""What a solver sees of a cost function."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Operator: TypeAlias = Callable[[Vector], Vector]
Value = TypeVar("Value")


class Point(Protocol):
    """A cost function evaluated at `x`. Anything but the value and gradient is computed lazily."""

    x: Vector
    value: float
    gradient: Vector

    @property
    def gap(self) -> float:
        """A cautious estimate of (value − minimum) / value."""

    @property
    def preconditioner(self) -> Operator:
        """A cheap stand-in for H⁻¹. Solvers drop their history when it stops comparing equal."""

    @property
    def descent(self) -> Vector:
        """The preconditioned direction of steepest descent."""

    def at(self, x: Vector) -> Self:
        """Evaluate the same function somewhere else."""


class CurvedPoint(Point, Protocol):
    """A point that also knows its second derivatives, as Newton's methods need."""

    def hessian_times(self, vector: Vector) -> Vector:
        """Return H vector."""

    def newton_step(self) -> Vector:
        """Return −H⁻¹ gradient."""


Solver: TypeAlias = Callable[[CurvedPoint], Iterator[Point]]


class Stalled(ArithmeticError):
    """No step lowers the cost."""


class Diverged(ArithmeticError):
    """The cost grows without bound."""


class lazy(Generic[Value]):
    """`functools.cached_property` without the lock that, on Python 3.11, all threads share."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
