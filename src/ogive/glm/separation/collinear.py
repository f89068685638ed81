"""Nearly collinear columns, replaced by what tells them apart.

The difference of two nearly equal columns may separate the classes, but only with huge
coefficients, whose rounding blurs which pairs are tied. Separation depends on nothing but the
columns' span, so it can be decided with that difference as a column, rounded only once.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from ogive.design import Array, DenseDesign, SparseDesign
from ogive.glm.information import column_basis, column_sizes
from ogive.glm.problem import Problem
from ogive.glm.separation.margins import Separation, orthonormal
from ogive.sources import Batch

# Standardised columns are nearly collinear if they have a singular value below this.
LEAST_SINGULAR_VALUE = 1e-3
# A direction may be this long in standardised columns, and its rounding still count as a tie.
LONGEST = 1e5


class Reparametrised(NamedTuple):
    """A problem on combinations of another's columns.

    Attributes
    ----------
    problem : Problem
    basis : ndarray of shape (width, width)
        The combinations, one to a row.
    sizes : ndarray
        The sizes of the other problem's columns.
    """

    problem: Problem
    basis: Array
    sizes: Array

    def express(self, coef: Array) -> Array:
        """Turn the other problem's coefficients into this one's."""
        return np.linalg.solve((self.basis * self.sizes).T, (coef * self.sizes).T).T

    def restore(self, found: Separation) -> Separation:
        """Turn this problem's separation into the other's."""
        direction = found.direction @ self.basis
        if found.sizes is None:
            return found._replace(direction=direction)
        direction /= max(float(np.linalg.norm(direction * self.sizes)) / LONGEST, 1)
        free = None if found.free is None else orthonormal(found.free @ self.basis, self.sizes)
        return Separation(direction, self.sizes, free)


def without_collinearity(problem: Problem) -> Reparametrised | None:
    """Replace one column of each nearly collinear set. Return None if there is no such set."""
    sizes, first, layout = column_sizes(problem), int(problem.intercept), problem.layout
    whitening = column_basis(problem).kept * sizes * problem.rows**0.5
    _, reciprocals, axes = np.linalg.svd(whitening, full_matrices=False)
    axes = axes[reciprocals * LEAST_SINGULAR_VALUE > 1]
    if not len(axes):
        return None
    # Each combination has one of the replaced columns alone. So the rounding of one set does not
    # spill into another, and the zeros of a rare column stay exact.
    order = qr(axes[:, first:], mode="r", pivoting=True)[1]
    replaced, kept = first + order[: len(axes)], np.sort(order[len(axes) :])
    combinations = np.linalg.solve(axes[:, replaced], axes)
    combinations[:, replaced] = np.eye(len(axes))
    combinations /= sizes

    def replace(batch: Batch) -> Batch:
        old, new = batch.design.select(kept), layout.prepare(batch).design.apply(combinations).T
        if old.dense:
            return batch._replace(design=DenseDesign(np.hstack([old.to_dense(), new])))
        joined = sparse.hstack([old.to_sparse(), sparse.csr_array(new)], format="csr")
        return batch._replace(design=SparseDesign(joined))

    other = problem.on(problem.source.map(replace))
    other.centre = np.r_[problem.centre[kept], np.zeros(len(axes))]
    untouched = np.eye(problem.width)[np.r_[:first, first + kept]]
    return Reparametrised(other, np.vstack([untouched, combinations]), sizes)
