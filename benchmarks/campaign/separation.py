"""Whether a cost has no minimum, decided by a linear program.

The classes are separated if the unpenalised coefficients can move without end in a direction that
lowers no row's margin and raises at least one.
"""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

from benchmarks.campaign.objective import dense

ROWS_AT_ONCE = 1500  # A long table's margins join the program only when they are found broken.


def separated(objective):
    """True or False, or None if the answer turns on rounding."""
    boxed = np.isfinite(objective.lower) & np.isfinite(objective.upper)
    free = (objective.l1 == 0) & (objective.l2 == 0) & ~boxed
    if objective.loss == "linear" or not free[:-1].any():
        return False  # Every class has weight, so the intercepts alone are finite.
    rows, signs = margin_terms(objective, free)
    margins = sp.hstack([sp.diags_array(sign) @ rows for sign in signs.T], "csr")
    outputs = signs.shape[1]
    limits = np.column_stack([objective.lower, objective.upper])[free]
    limits = np.tile(np.where(np.isinf(limits), np.sign(limits), 0), (outputs, 1))
    total = margins.sum(axis=0)
    chosen = np.arange(0, margins.shape[0], 1 + margins.shape[0] // ROWS_AT_ONCE)
    for _ in range(50):
        result = linprog(
            -total,
            -margins[chosen],
            np.zeros(len(chosen)),
            bounds=limits,
            options={"time_limit": 20},
        )
        if not result.success:
            return None
        if -result.fun < 1e-9:
            return False
        # The solver forgives small errors, so each margin is checked against its own terms.
        direction = signs @ result.x.reshape(outputs, -1)
        terms = rows.multiply(np.where(np.abs(direction) > 1e-12, direction, 0))
        gains = terms.sum(axis=1)
        broken = np.flatnonzero(gains < -1e-11 * abs(terms).sum(axis=1))
        if not len(broken):
            return True if gains.max() > 1e-6 else None
        broken = np.setdiff1d(broken, chosen)
        if not len(broken):
            return None
        chosen = np.r_[chosen, broken[np.argsort(gains[broken])[:ROWS_AT_ONCE]]]
    return None


def margin_terms(objective, free):
    """For each margin, its scaled row of the free columns, and the sign of each output in it."""
    columns = dense(objective.design[:, free])
    typical = [
        np.median(np.abs(values[values != 0])) if values.any() else 1 for values in columns.T
    ]
    columns = columns / typical
    columns = sp.csr_array(columns / np.abs(columns).max(axis=1, keepdims=True).clip(1e-300))
    target = objective.target
    if objective.loss == "binary":  # A share between 0 and 1 is a row of both classes.
        rows, sides = np.nonzero(np.c_[target > 0, target < 1])
        return columns[rows], 1.0 - 2 * sides[:, None]
    rows, others = np.nonzero(target == 0)
    return columns[rows], target[rows] - np.eye(target.shape[1])[others]
