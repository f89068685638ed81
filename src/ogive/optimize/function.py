"""A user's own cost function as a `Point`. Second derivatives come from differences."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, isfinite
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ogive.errors import InputError
from ogive.optimize.newton import solve_linear
from ogive.optimize.point import Operator, Vector, lazy

CostFunction: TypeAlias = Callable[..., tuple[Any, ArrayLike]]
Result = TypeVar("Result")

# Balances rounding against truncation in a central difference.
DIFFERENCE_STEP = 6e-6
# Forward differences take half the evaluations, but err by about that step. They serve if the
# Hessian, scaled to a diagonal of ones, has no eigenvalue below this.
CLEAR_EIGENVALUE = 1e-3
# Up to this many unknowns, the whole Hessian costs no more than solving with its products.
FEW_UNKNOWNS = 100
# A relative gap is undefined at a minimum of zero, so this share of the first cost is added to the
# denominator as a floor.
NEGLIGIBLE_COST = 1e-16
# If the first cost is above one, that floor applies only once Newton's step is below this share of
# the size of the unknowns.
SHORT_STEP = 1e-10


@dataclass
class _Run:
    """What the points of one minimisation share."""

    function: CostFunction
    shape: tuple[int, ...]
    tol: float
    extent: Vector  # The largest size that each unknown has had.
    evaluations: int = 0
    floor: float = 0.0
    correction: float = 1.0  # The measured gap over its cheap estimate, when last compared.

    def evaluate(self, x: Vector) -> tuple[float, Vector]:
        self.evaluations += 1
        return evaluate(self.function, x.reshape(self.shape))


class FunctionPoint:
    """A function that returns (value, gradient), seen from `x`."""

    def __init__(self, run: _Run, x: Vector, origin: FunctionPoint | None = None) -> None:
        self.run, self.x = run, x
        self.value, self.gradient = run.evaluate(x)
        self._secant = None if origin is None else (x - origin.x, self.gradient - origin.gradient)

    @classmethod
    def start(cls, function: CostFunction, x0: ArrayLike, tol: float = 0.0) -> FunctionPoint:
        """Evaluate a function at its starting point, where all must be finite."""
        x = check_start(x0)
        point = cls(_Run(function, x.shape, tol, np.abs(x.ravel())), x.ravel())
        check_first_cost(point.value)
        if not np.isfinite(point.gradient).all():
            raise InputError(f"The gradient has {_fault(point.gradient)} at the starting point.")
        point.run.floor = NEGLIGIBLE_COST * abs(point.value) + np.finfo(float).tiny
        return point

    def at(self, x: Vector) -> FunctionPoint:
        return FunctionPoint(self.run, x, self)

    @property
    def preconditioner(self) -> Operator:
        return np.positive

    @lazy
    def descent(self) -> Vector:
        return -self.gradient

    @lazy
    def gap(self) -> float:
        """A cheap estimate from the last step's curvature, or `measured_gap` once within tol."""
        run = self.run
        run.extent = np.maximum(run.extent, np.abs(self.x))
        if not self.gradient.any():
            return self.measured_gap
        if self._secant is None or not (curvature := self._secant[0] @ self._secant[1]) > 0:
            return inf
        guess = self._relative(
            self.gradient @ self.gradient * np.sum(self._secant[0] ** 2) / curvature
        )
        if guess * run.correction > run.tol:
            return guess * run.correction
        if guess > 0 and isfinite(self.measured_gap):
            run.correction = self.measured_gap / guess
        return self.measured_gap

    @lazy
    def measured_gap(self) -> float:
        """The share of the cost that a Newton step would remove. It is invariant to scaling."""
        if self.x.size > FEW_UNKNOWNS:
            squares = self._units**2
            step = solve_linear(self.hessian_times, self.descent, lambda v: squares * v, 1e-4)
        elif self._spectrum[0][0] < -1e-4:  # A saddle, or a maximum.
            return inf
        else:
            step = self.newton_step()
        if step.any() and not step @ self.hessian_times(step) > 0:  # The model has no minimum.
            return inf
        if np.all(np.abs(step) <= 1e-13 * np.abs(self.x)):  # The step is lost in rounding.
            return 0.0
        if self.run.floor > NEGLIGIBLE_COST and np.any(np.abs(step) > SHORT_STEP * self._units):
            # Beside a huge first cost, as of exp(100), any gap would look negligible.
            return float(self.descent @ step) / 2 / (abs(self.value) + NEGLIGIBLE_COST)
        return self._relative(self.descent @ step)

    def hessian_times(self, vector: Vector) -> Vector:
        if not vector.any():
            return vector
        return (self._difference(vector) - self._difference(-vector)) / 2

    def _difference(self, vector: Vector) -> Vector:
        """Estimate the Hessian times a vector by a forward difference."""
        step = DIFFERENCE_STEP / np.abs(vector / self._units).max()
        return (self.run.evaluate(self.x + step * vector)[1] - self.gradient) / step

    def newton_step(self) -> Vector:
        """Return Newton's step, turned downhill along any direction of negative curvature."""
        values, vectors = self._spectrum
        return vectors @ (self.descent @ vectors / np.maximum(np.abs(values), 1e-12))

    @lazy
    def _spectrum(self) -> tuple[Vector, Vector]:
        """The Hessian's eigenvalues and vectors, in units that give it a diagonal of ones."""
        axes = np.eye(self.x.size)
        forward = np.array([self._difference(axis) for axis in axes])
        values, vectors = _scaled_spectrum(forward)
        if values[0] > CLEAR_EIGENVALUE:
            return values, vectors
        return _scaled_spectrum((forward - [self._difference(-axis) for axis in axes]) / 2)

    @lazy
    def _units(self) -> Vector:
        extent = self.run.extent
        return np.maximum(extent, 1e-6 * extent.max()) if extent.any() else np.ones_like(extent)

    def _relative(self, decrement: Any) -> float:
        return float(decrement) / 2 / (abs(self.value) + self.run.floor)


def _scaled_spectrum(hessian: Vector) -> tuple[Vector, Vector]:
    hessian = np.nan_to_num(hessian + hessian.T, posinf=0, neginf=0) / 2
    scale = np.sqrt(np.abs(np.diag(hessian)))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(hessian / np.outer(scale, scale))
    return values, vectors / scale[:, None]


def evaluate(function: CostFunction, x: Vector) -> tuple[float, Vector]:
    """Call a user's function on a copy of x, and check the form of what comes back."""
    result = function(x.copy())
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise InputError("The cost function must return two things: (value, gradient).")
    value, gradient = check_cost(result[0]), np.array(result[1], np.float64)
    if gradient.size != x.size:
        raise InputError(f"The gradient has shape {gradient.shape}, but x has shape {x.shape}.")
    return value, gradient.ravel()


def with_args(function: Callable[..., Result], args: object) -> Callable[[Vector], Result]:
    """Return x ↦ function(x, *args). As in SciPy, anything but a tuple is one argument."""
    extra = args if isinstance(args, tuple) else (args,)
    return lambda x: function(x, *extra)


def check_start(x0: ArrayLike) -> Vector:
    """Return a starting point as a new array of finite numbers."""
    x = np.array(x0, np.float64)
    if x.size == 0 or not np.isfinite(x).all():
        raise InputError("The starting point must hold one or more finite numbers.")
    return x


def check_cost(cost: ArrayLike) -> float:
    """Return what a user's function gave as its cost, which must be one number."""
    value = np.asarray(cost, np.float64)
    if value.size != 1:
        raise InputError(f"The cost must be one number, not an array of shape {value.shape}.")
    return value.item()


def check_first_cost(cost: float) -> None:
    """Refuse to start where the cost is not finite."""
    if not isfinite(cost):
        raise InputError(f"The cost is {_fault(cost)} at the starting point.")


def _fault(values: ArrayLike) -> str:
    return "NaN" if np.isnan(values).any() else "infinity"
