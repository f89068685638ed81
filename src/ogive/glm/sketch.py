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
from ogive.glm.losses import Loss, Softmax
from ogive.glm.preconditioners import ByOutput, Preconditioner, WholeSoftmax
from ogive.optimize import Status, Vector, drive, lazy, lbfgs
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
# A Hessian costs a pass for each so many columns. From the second price on, one must do.
COLUMNS_PER_PASS, ONE_HESSIAN_PRICE = 20, 20
# A step with a new Hessian about raises the gap to this power, or multiplies it by this factor.
NEWTON_ORDER, NEW_HESSIAN_GAIN = 1.9, 1e-3
# The flat model's cost on all the rows may be this many times what a sample makes it.
SAMPLING_ERROR = 1.2


class Start(NamedTuple):
    """Coefficients, a Hessian of the loss near them, and a cost that a sane start stays below."""

    coef: Array
    hessian: Array
    measured_at: Array
    curvature: float
    ceiling: float


class Sketch:
    """Rows in the solvers' coordinates, a ridge that suits their weight, and a gap to aim at."""

    def __init__(self, rows: Batch, loss: Loss, ridge: Array, tol: float) -> None:
        self.rows, self.loss, self.ridge, self.tol = rows, loss, ridge, tol
        self.shape = outputs, width = loss.outputs, len(ridge)
        self.coupled = isinstance(loss, Softmax)
        self.flat_ridge = np.tile(ridge, outputs) if outputs > 1 else ridge
        # The dearer a Hessian is in passes, the further the scores may move before the next, and
        # the more it pays to search each line well.
        self.price = price = max(width * (outputs - 1 if self.coupled else 1) / COLUMNS_PER_PASS, 1)
        self.tolerance = 0.1 * price if price < ONE_HESSIAN_PRICE else inf
        self.flatness = 0.9 if price < 2 else 0.4

    def solve(self, null: Array) -> Start | None:
        """Fit to within about the gap that is aimed at, without checking the last step."""
        if begun := self._from_fewer_rows(null):
            point, ceiling = begun
        else:
            point = SketchPoint(self, null.ravel())
            ceiling = SAMPLING_ERROR * point.value
        if not isfinite(ceiling):
            return None
        solver = partial(lbfgs, flatness=self.flatness)
        point, status, _ = drive(solver, point, self.tol, MOST_ITERATIONS)
        x = point.x + point.descent if status is Status.CONVERGED else point.x
        hessian, _, measured_at, _, curvature = point.anchor
        return Start(
            x.reshape(self.shape), hessian, measured_at.reshape(self.shape), curvature, ceiling
        )

    def _from_fewer_rows(self, null: Array) -> tuple[SketchPoint, float] | None:
        """Fit every few rows as closely as their noise warrants, and return where that leads."""
        fewest = max(FEWEST_ROWS, ROWS_PER_COEFFICIENT * null.size)
        stride = min(self.rows.design.shape[0] // fewest, GREATEST_STRIDE)
        if stride < LEAST_STRIDE:
            return None
        design, target, weight, offset = self.rows.take(slice(None, None, stride))
        rows = Batch(design.centred(None, np.float32), target.copy(), weight, offset)
        tol = noise_gap(null.size, design.shape[0])
        if (start := Sketch(rows, self.loss, self.ridge / stride, tol).solve(null)) is None:
            return None
        point, ceiling = SketchPoint(self, start.coef.ravel()), start.ceiling * stride
        return (point, ceiling) if point.value < ceiling else None


def noise_gap(coefficients: int, rows: int) -> float:
    """Return the gap at which to leave a sample: a part of what it misses the whole table by."""
    return min(coefficients / rows / 8, 0.003)


class _Anchor(NamedTuple):
    hessian: Array
    inverse: Preconditioner
    x: Vector
    gradient: Vector
    curvature: float


class SketchPoint:
    """A sketch's cost at one place, with as few calls as will do."""

    anchor: _Anchor
    preconditioner: Preconditioner
    descent: Vector
    promise: float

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

    @lazy
    def gap(self) -> float:
        """The gap that is expected after the next step. Asking for it settles that step."""
        sketch = self.sketch
        if self._before is not None:
            anchor, promised = self._before
            drift = (self.x - anchor.x).dot(self.gradient - anchor.gradient)
            if drift <= sketch.tolerance**2 * anchor.curvature:
                rate = self._step(anchor) / promised
                if self.promise < NOISE_GAP:
                    return 0.0
                # For the price of a new Hessian, the old one would gain this much.
                if rate**sketch.price < max(NEW_HESSIAN_GAIN, sketch.tol / self.promise):
                    return self.promise * rate
        return self._step(self._measure(self._curvature)) ** NEWTON_ORDER

    def _step(self, anchor: _Anchor) -> float:
        self.anchor, self.preconditioner = anchor, anchor.inverse
        self.descent = -anchor.inverse(self.gradient)
        fall = -float(self.gradient.dot(self.descent)) / 2
        self.promise = abs(fall / (self.value or 1.0)) + 1e-300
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
