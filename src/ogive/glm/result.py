"""What a fit is asked for, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ogive.design import Array
from ogive.errors import check_choice
from ogive.optimize import METHODS, Status
from ogive.optimize.methods import check_limits

SOLVERS = ("auto", *METHODS, "normal")
MOST_ITERATIONS = 10_000
# A smaller tolerance is aimed at, but rounding may put it out of reach, so this one is accepted.
LEAST_TOL = 1e-14


@dataclass(frozen=True)
class Settings:
    """How to solve.

    Attributes
    ----------
    tol : float
        The bound on the relative gap.
    progress : callable or None
        Called with each iteration's number and an estimate of its gap.
    precision : dtype
        The coefficients are rounded to this, if they are then still within `tol`.
    """

    solver: str = "auto"
    tol: float = 1e-8
    max_iter: int | None = None
    learning_rate: float | None = None
    progress: Callable[[int, float], object] | None = None
    precision: DTypeLike = np.float64

    def __post_init__(self) -> None:
        check_choice("solver", self.solver, SOLVERS)
        check_limits(self.solver, self.tol, self.max_iter, self.learning_rate)

    @property
    def limit(self) -> int:
        """The most iterations to take."""
        return MOST_ITERATIONS if self.max_iter is None else self.max_iter

    @property
    def accepted(self) -> float:
        """The largest gap that counts as converged."""
        return max(self.tol, LEAST_TOL)

    @property
    def shortcuts(self) -> bool:
        """Whether the fit may be warm-started from an easier problem, such as a sample's."""
        return self.solver in ("auto", "newton") and self.limit >= 10


class Solution(NamedTuple):
    """Coefficients in the solvers' coordinates, and what is proved of them.

    Attributes
    ----------
    costs : ndarray
        The cost of each independent problem.
    gap : float
        A bound on the largest of their relative gaps.
    given : (slopes, intercepts) or None
        The same coefficients in the user's units, where those have more digits than `coef`.
    """

    coef: Array
    costs: Array
    gap: float
    status: Status
    history: list[float]
    given: tuple[Array, Array] | None = None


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
        A bound on (J − J*) / J*, with J measured from the saturated model.
    aliased : ndarray of int
        Unpenalised columns that are combinations of earlier ones.
    separated : ndarray of int
        Unpenalised columns whose coefficients have no finite best value.
    present : ndarray of bool, or None
        Which classes have any weight, unless all have.
    gram : ndarray or None
        The columns' centred products with each other, if the normal equation measured them.
    cuts : tuple of float
        Those of an ordinal family, if they were fitted too.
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
    cuts: tuple[float, ...] = ()

    @property
    def cost(self) -> float:
        """The cost J of these coefficients."""
        return float(self.history[-1])

    @property
    def iterations(self) -> int:
        """How many steps were taken on all the rows."""
        return len(self.history) - 1
