"""A small dense copy of a problem in single precision, for finding a place to start.

Half the bytes, a vectorised exponential and no blocks or safeguards make a step here several
times cheaper than one on the problem itself. Nothing found here is trusted: the solver goes on
from it, on all the rows and in double precision.
"""

from __future__ import annotations

from math import isfinite
from typing import NamedTuple

import numpy as np

from ogive.design import Array
from ogive.glm.curvature import Curvature
from ogive.glm.hessians import from_pairs, pair_grams
from ogive.glm.losses import Loss
from ogive.glm.preconditioners import ByOutput, Preconditioner, WholeSoftmax
from ogive.optimize import Status, Vector, drive, lbfgs
from ogive.sources import Batch

# Single precision cannot resolve a Hessian more finely than this.
DAMPING = 1e-6
MOST_ITERATIONS = 20
# A sketch starts from every few of its own rows, if that leaves this many, and this many a
# coefficient. On fewer, the calls cost more than the arithmetic and the fit is mostly noise.
FEWEST_ROWS, ROWS_PER_COEFFICIENT = 1_200, 25
LEAST_STRIDE, GREATEST_STRIDE = 4, 12


class Start(NamedTuple):
    """Coefficients, a Hessian of the loss near them, and a cost that a sane start stays below."""

    coef: Array
    hessian: Array
    curvature: float
    ceiling: float


class Sketch:
    """Rows in the solvers' coordinates, with the ridge that suits their total weight."""

    def __init__(self, rows: Batch, loss: Loss, ridge: Array, coupled: bool) -> None:
        self.rows, self.loss, self.ridge, self.coupled = rows, loss, ridge, coupled
        self.shape = outputs, width = loss.outputs, len(ridge)
        self.flat_ridge = np.tile(ridge, outputs) if outputs > 1 else ridge
        # The dearer a Hessian is beside a pass, the further the scores may move before the next.
        price = width * (outputs - 1 if coupled else 1) / 12
        self.tolerance = min(0.08 * price, 0.6)

    def solve(self, null: Array, tol: float) -> Start | None:
        """Fit to within a relative gap of about `tol`, and take one step more."""
        count = self.rows.design.shape[0]
        stride = count // max(FEWEST_ROWS, ROWS_PER_COEFFICIENT * null.size)
        inner = self._thinned(min(stride, GREATEST_STRIDE), null) if stride >= LEAST_STRIDE else None
        point = None if inner is None else SketchPoint(self, inner.coef.ravel())
        if point is None or inner is None or not point.value < inner.ceiling:
            inner, point = None, SketchPoint(self, null.ravel())
        if not isfinite(point.value):
            return None
        point, status, history = drive(lbfgs, point, tol, MOST_ITERATIONS)
        x = point.x + point.descent if status is Status.CONVERGED else point.x
        anchor = point.anchor
        ceiling = 1.2 * history[0] if inner is None else inner.ceiling
        return Start(x.reshape(self.shape), anchor.hessian, anchor.curvature, ceiling)

    def _thinned(self, stride: int, null: Array) -> Start | None:
        """Fit every few rows, as closely as their own noise warrants."""
        rows = self.rows.take(slice(None, None, stride))
        rows = rows._replace(design=rows.design.centred(None, np.float32), target=rows.target.copy())
        sketch = Sketch(rows, self.loss, self.ridge / stride, self.coupled)
        start = sketch.solve(null, noise_gap(null.size, rows.design.shape[0]))
        return start and start._replace(ceiling=start.ceiling * stride)


def noise_gap(coefficients: int, rows: int) -> float:
    """Return the gap at which to leave a sample, whose own optimum misses the table's by as much."""
    return min(2 * coefficients / rows, 0.02)


class _Anchor(NamedTuple):
    hessian: Array
    inverse: Preconditioner
    x: Vector
    gradient: Vector
    curvature: float


class SketchPoint:
    """A sketch's cost at one place, with as few calls as will do."""

    def __init__(self, sketch: Sketch, x: Vector, anchor: _Anchor | None = None) -> None:
        rows, self.sketch, self.x = sketch.rows, sketch, x
        scores = rows.scores(x.reshape(sketch.shape))
        loss, residual, curvature = sketch.loss.evaluate(scores, rows.target, rows.weight)
        pull = sketch.flat_ridge * x
        self.value = sum(loss.tolist()) + float(pull.dot(x)) / 2
        self.gradient = pull + rows.design.adjoint(residual).ravel()
        # Few trials are rejected, so the step is worked out at once.
        if anchor is None or (
            (x - anchor.x).dot(self.gradient - anchor.gradient) > sketch.tolerance**2 * anchor.curvature
        ):
            anchor = self._measure(curvature)
        self.anchor, self.preconditioner = anchor, anchor.inverse
        self.descent = -anchor.inverse(self.gradient)
        self.gap = -float(self.gradient.dot(self.descent)) / 2 / (self.value or 1.0)

    def at(self, x: Vector) -> SketchPoint:
        return SketchPoint(self.sketch, x, self.anchor)

    def _measure(self, curvature: Curvature) -> _Anchor:
        sketch, design = self.sketch, self.sketch.rows.design
        inverse: Preconditioner
        if sketch.coupled:
            hessian = from_pairs(pair_grams(design, curvature), sketch.shape[0])
            inverse = WholeSoftmax(hessian, sketch.ridge, DAMPING)
        else:
            hessian = design.gram(curvature.diagonal)
            inverse = ByOutput(hessian, sketch.ridge, DAMPING)
        inverse.outputs = sketch.shape[0]
        return _Anchor(hessian, inverse, self.x, self.gradient, float(curvature.total().sum()))
