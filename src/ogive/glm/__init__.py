"""Generalised linear models on any source: losses, penalties, and the ways to fit them."""

from ogive.glm.fit import ABSENT_INTERCEPT, fit_path, numerics, solve, strength_range
from ogive.glm.losses import Logistic, Loss, OneVsAll, Softmax, Squared
from ogive.glm.penalty import Penalty
from ogive.glm.problem import Problem
from ogive.glm.result import SOLVERS, Fit, Settings
from ogive.glm.selection import HeldOut, Tuning, tune

__all__ = [
    "ABSENT_INTERCEPT",
    "SOLVERS",
    "Fit",
    "HeldOut",
    "Logistic",
    "Loss",
    "OneVsAll",
    "Penalty",
    "Problem",
    "Settings",
    "Softmax",
    "Squared",
    "Tuning",
    "fit_path",
    "numerics",
    "solve",
    "strength_range",
    "tune",
]
