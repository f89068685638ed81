"""Generalised linear models on any source: families, penalties, and the proof of their optimum."""

from ogive.glm.families import Binomial, Family, Gaussian, Multinomial, OneVsAll
from ogive.glm.fit import fit_path, numerics, solve
from ogive.glm.penalty import Block, Penalty
from ogive.glm.presolve import ABSENT_INTERCEPT
from ogive.glm.problem import Problem
from ogive.glm.result import SOLVERS, Fit, Settings
from ogive.glm.selection import HeldOut, Tuning, tune
from ogive.glm.strengths import strength_range

__all__ = [
    "ABSENT_INTERCEPT",
    "SOLVERS",
    "Binomial",
    "Block",
    "Family",
    "Fit",
    "Gaussian",
    "HeldOut",
    "Multinomial",
    "OneVsAll",
    "Penalty",
    "Problem",
    "Settings",
    "Tuning",
    "fit_path",
    "numerics",
    "solve",
    "strength_range",
    "tune",
]
