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
    margins, outputs = margin_matrix(objective, free), objective.target.shape[1]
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
        direction = np.where(np.abs(result.x) > 1e-12, result.x, 0)
        gains = margins @ direction
        # The solver forgives small errors, so each margin is checked against its own terms.
        broken = np.flatnonzero(gains < -1e-11 * (abs(margins) @ np.abs(direction)))
        if not len(broken):
            return True if gains.max() > 1e-6 else None
        broken = np.setdiff1d(broken, chosen)
        if not len(broken):
            return None
        chosen = np.r_[chosen, broken[np.argsort(gains[broken])[:ROWS_AT_ONCE]]]
    return None


def margin_matrix(objective, free):
    """How each margin changes with the free coefficients, with rows and columns scaled."""
    columns = dense(objective.design[:, free])
    typical = [
        np.median(np.abs(values[values != 0])) if values.any() else 1 for values in columns.T
    ]
    columns = columns / typical
    columns = sp.csr_array(columns / np.abs(columns).max(axis=1, keepdims=True).clip(1e-300))
    target = objective.target
    if objective.loss == "binary":  # A share between 0 and 1 is a row of both classes.
        return sp.vstack([columns[target[:, 0] > 0], -columns[target[:, 0] < 1]], "csr")
    rows, others = np.nonzero(target == 0)
    signs = target[rows] - np.eye(target.shape[1])[others]
    return sp.hstack([sp.diags_array(sign) @ columns[rows] for sign in signs.T], "csr")
