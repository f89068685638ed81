"""What a fit is asked for, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ogive.design import Array
from ogive.errors import check_choice
from ogive.optimize import METHODS
from ogive.optimize.driver import Measured
from ogive.optimize.methods import check_limits

SOLVERS = ("auto", *METHODS, "normal")
MOST_ITERATIONS = 10_000


@dataclass(frozen=True)
class Settings:
    """How to solve. `tol` bounds the relative gap; `progress` hears each iteration and its gap.

    Fits that are only compared with each other need not be `certified`, which saves a Hessian.
    """

    solver: str = "auto"
    tol: float = 1e-8
    max_iter: int | None = None
    learning_rate: float | None = None
    progress: Callable[[int, float], object] | None = None
    certified: bool = True
    precision: type = np.float64

    def __post_init__(self) -> None:
        check_choice("solver", self.solver, SOLVERS)
        check_limits(self.solver, self.tol, self.max_iter, self.learning_rate)

    @property
    def limit(self) -> int:
        """The most iterations to take."""
        return MOST_ITERATIONS if self.max_iter is None else self.max_iter

    @property
    def watch(self) -> Callable[[int, Measured], object] | None:
        """`progress`, in the form that the driver calls."""
        progress = self.progress
        return None if progress is None else lambda step, point: progress(step, point.gap)


def _no_columns() -> Array:
    return np.empty(0, np.intp)


@dataclass
class Fit:
    """Coefficients in the user's units, and how far to trust them.

    Attributes
    ----------
    coef, intercept : ndarray of shapes (outputs, columns) and (outputs,)
    history : ndarray
        The cost J at the start and after each iteration.
    gap : float
        A cautious estimate of (J − J*) / J*.
    aliased : ndarray of int
        Unpenalised columns that are combinations of earlier ones.
    separated : ndarray of int
        Unpenalised columns whose coefficients have no finite best value.
    """

    coef: Array
    intercept: Array
    history: Array
    gap: float
    converged: bool
    message: str
    aliased: Array = field(default_factory=_no_columns)
    separated: Array = field(default_factory=_no_columns)
    present: Array | None = None
    gram: Array | None = None

    @property
    def cost(self) -> float:
        """The cost J of these coefficients."""
        return float(self.history[-1])

    @property
    def iterations(self) -> int:
        """How many steps were taken on all the rows."""
        return len(self.history) - 1
