"""The penalty, as a plain record."""

from dataclasses import dataclass
from math import inf
from numbers import Real

import numpy as np

from ogive.design import Array
from ogive.errors import InputError


@dataclass(frozen=True)
class Penalty:
    """strength · Σⱼ factorⱼ · (ρ |scaleⱼ wⱼ| + (1 − ρ)/2 · (scaleⱼ wⱼ)²), with ρ = `l1_ratio`.

    Giving each column's standard deviation as its scale has the effect of standardising it.
    """

    strength: float = 0.0
    l1_ratio: float = 0.0
    factors: Array | None = None
    scales: Array | None = None
    lower: Array | None = None
    upper: Array | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.strength, float | Real) and 0 <= self.strength < inf):
            raise InputError(f"λ must be a finite number of zero or more, not {self.strength!r}.")
        if not (isinstance(self.l1_ratio, float | Real) and 0 <= self.l1_ratio <= 1):
            raise InputError(f"l1_ratio must be between 0 and 1, not {self.l1_ratio!r}.")
        if self.factors is not None and not np.all((self.factors >= 0) & (self.factors < inf)):
            raise InputError("Each penalty_factor must be a finite number of zero or more.")

    @property
    def has_l1(self) -> bool:
        """Whether any part of the penalty is not smooth."""
        return self.strength > 0 and self.l1_ratio > 0

    def ridge(self, columns: int, intercept: bool) -> Array:
        """Return what multiplies w²/2, for the intercept if there is one and for each column."""
        return self._by_column(1 - self.l1_ratio, 2, columns, intercept)

    def lasso(self, columns: int, intercept: bool) -> Array:
        """Return what multiplies |w|, likewise."""
        return self._by_column(self.l1_ratio, 1, columns, intercept)

    def _by_column(self, share: float, power: int, columns: int, intercept: bool) -> Array:
        weights = np.zeros(columns + intercept)
        slopes = weights[intercept:]
        slopes += self.strength * share
        if self.factors is not None:
            if self.factors.shape != (columns,):
                raise InputError(
                    f"penalty_factor needs one factor for each of the {columns} columns, "
                    f"but has shape {self.factors.shape}."
                )
            slopes *= self.factors
        if self.scales is not None:
            slopes *= self.scales**power
        return weights
