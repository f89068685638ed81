"""A small dense copy of a problem in single precision, for finding a place to start.

Half the bytes, a vectorised exponential and no blocks or safeguards make a step here several
times cheaper than one on the problem itself. Nothing found here is trusted: the solver goes on
from it, on all the rows and in double precision.
"""

from __future__ import annotations

from functools import partial
from math import inf, isfinite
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
# Below this relative gap, single precision cannot tell which of two costs is lower.
NOISE_GAP = 3e-7
# A sketch starts from every few of its own rows, if that leaves this many, and this many a
# coefficient. On fewer, the calls cost more than the arithmetic and the fit is mostly noise.
FEWEST_ROWS, ROWS_PER_COEFFICIENT = 1_200, 25
LEAST_STRIDE, GREATEST_STRIDE = 4, 12


class Start(NamedTuple):
    """Coefficients, a Hessian of the loss near them, and a cost that a sane start stays below."""

    coef: Array
    hessian: Array
    measured_at: Array
    curvature: float
    ceiling: float


class Sketch:
    """Rows in the solvers' coordinates, with the ridge that suits their total weight."""

    def __init__(self, rows: Batch, loss: Loss, ridge: Array, coupled: bool) -> None:
        self.rows, self.loss, self.ridge, self.coupled = rows, loss, ridge, coupled
        self.shape = outputs, width = loss.outputs, len(ridge)
        self.flat_ridge = np.tile(ridge, outputs) if outputs > 1 else ridge
        # The dearer a Hessian is beside a pass, the further the scores may move before the next.
        self.price = price = max(width * (outputs - 1 if coupled else 1) / 20, 1)
        self.tolerance = 0.1 * price if price < 20 else inf
        self.slowest, self.flatness = 1e-3 ** (1 / price), 0.9 if price < 2 else 0.4

    def solve(self, null: Array, tol: float) -> Start | None:
        """Fit to within a relative gap of about `tol`, without checking the last step."""
        self.tol, count = tol, self.rows.design.shape[0]
        stride = count // max(FEWEST_ROWS, ROWS_PER_COEFFICIENT * null.size)
        inner = (
            self._thinned(min(stride, GREATEST_STRIDE), null) if stride >= LEAST_STRIDE else None
        )
        point = None if inner is None else SketchPoint(self, inner.coef.ravel())
        if point is None or inner is None or not point.value < inner.ceiling:
            inner, point = None, SketchPoint(self, null.ravel())
        if not isfinite(point.value):
            return None
        point, status, history = drive(
            partial(lbfgs, flatness=self.flatness), point, tol, MOST_ITERATIONS
        )
        x = point.x + point.descent if status is Status.CONVERGED else point.x
        anchor = point.anchor
        ceiling = 1.2 * history[0] if inner is None else inner.ceiling
        measured_at = anchor.x.reshape(self.shape)
        return Start(x.reshape(self.shape), anchor.hessian, measured_at, anchor.curvature, ceiling)

    def _thinned(self, stride: int, null: Array) -> Start | None:
        """Fit every few rows, as closely as their own noise warrants."""
        rows = self.rows.take(slice(None, None, stride))
        rows = rows._replace(
            design=rows.design.centred(None, np.float32), target=rows.target.copy()
        )
        sketch = Sketch(rows, self.loss, self.ridge / stride, self.coupled)
        start = sketch.solve(null, noise_gap(null.size, rows.design.shape[0]))
        return start and start._replace(ceiling=start.ceiling * stride)


def noise_gap(coefficients: int, rows: int) -> float:
    """Return the gap at which to leave a sample, whose own optimum misses the table's by as much."""
    return min(coefficients / rows / 8, 0.003)


class _Anchor(NamedTuple):
    hessian: Array
    inverse: Preconditioner
    x: Vector
    gradient: Vector
    curvature: float


class SketchPoint:
    """A sketch's cost at one place, with as few calls as will do."""

    def __init__(self, sketch: Sketch, x: Vector, origin: SketchPoint | None = None) -> None:
        rows, self.sketch, self.x = sketch.rows, sketch, x
        scores = rows.design.apply(x.reshape(sketch.shape))
        if rows.offset is not None:
            scores += rows.offset
        loss, residual, self._curvature = sketch.loss.evaluate(scores, rows.target, rows.weight)
        pull = sketch.flat_ridge * x
        self.value = sum(loss.tolist()) + float(pull.dot(x)) / 2
        self.gradient = pull + rows.design.adjoint(residual).ravel()
        self._before = None if origin is None else (origin.anchor, origin.promise)

    def at(self, x: Vector) -> SketchPoint:
        return SketchPoint(self.sketch, x, self)

    @property
    def gap(self) -> float:
        """Settle on a step, and return the gap that is expected to be left after it."""
        sketch = self.sketch
        if self._before is not None:
            anchor, promised = self._before
            drift = (self.x - anchor.x).dot(self.gradient - anchor.gradient)
            if drift <= sketch.tolerance**2 * anchor.curvature:
                rate = self._step(anchor) / promised
                if self.promise < NOISE_GAP or self.promise * rate**sketch.price < sketch.tol:
                    return 0.0 if self.promise < NOISE_GAP else self.promise * rate
                if rate < sketch.slowest:
                    return self.promise * rate
        return self._step(self._measure(self._curvature)) ** 1.9

    def _step(self, anchor: _Anchor) -> float:
        self.anchor, self.preconditioner = anchor, anchor.inverse
        self.descent = -anchor.inverse(self.gradient)
        self.promise = (
            abs(float(self.gradient.dot(self.descent)) / 2 / (self.value or 1.0)) + 1e-300
        )
        return self.promise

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
