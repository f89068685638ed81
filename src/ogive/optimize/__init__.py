"""A cost function in, a minimiser out. Nothing here knows about data."""

from ogive.optimize.conjugate_gradient import conjugate_gradient
from ogive.optimize.driver import Outcome, Status, drive
from ogive.optimize.function import CostFunction, FunctionPoint
from ogive.optimize.gradient_check import GradientCheck, check_gradient
from ogive.optimize.gradient_descent import fixed_step_descent, gradient_descent
from ogive.optimize.methods import METHODS, minimize
from ogive.optimize.newton import newton, newton_cg, solve_linear
from ogive.optimize.point import Operator, Point, Solver, Stalled, Vector, lazy
from ogive.optimize.quasi_newton import bfgs, lbfgs

__all__ = [
    "METHODS",
    "CostFunction",
    "FunctionPoint",
    "GradientCheck",
    "Operator",
    "Outcome",
    "Point",
    "Solver",
    "Stalled",
    "Status",
    "Vector",
    "bfgs",
    "check_gradient",
    "conjugate_gradient",
    "drive",
    "fixed_step_descent",
    "gradient_descent",
    "lazy",
    "lbfgs",
    "minimize",
    "newton",
    "newton_cg",
    "solve_linear",
]
