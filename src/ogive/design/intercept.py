"""The intercept and centring, as a view of another design."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ogive.design.dense import FUSED_COLUMNS, DenseDesign
from ogive.design.device import DeviceDesign
from ogive.design.protocol import Array, ByRow, Design, Pass, Rows
from ogive.kernels import compiled
from ogive.kernels.rowwise import Rule


class WithIntercept(Design):
    """The matrix [1, X − shift], without a copy of X.

    Scores and gradients are computed from X and then corrected for the shift, which loses a few
    digits to cancellation. Gram matrices would lose twice as many, so they use a centred copy of
    the rows. With `remote`, some column is so far from zero that every product uses such a copy.
    """

    def __init__(self, inner: Design, shift: Array | None, remote: bool = False) -> None:
        self.inner, self.shift, self.remote = inner, shift, remote
        self.shape = (inner.shape[0], inner.shape[1] + 1)
        self.size = inner.size + inner.shape[0]
        self.dense = inner.dense

    def apply(self, coef: Array) -> Array:
        return np.asarray(self.scores(coef))

    def scores(self, coef: Array) -> Array:
        if self.remote:
            return self._materialised().scores(coef)
        intercept, slopes = coef[:, 0], coef[:, 1:]
        scores = self.inner.scores(slopes)
        scores += (intercept if self.shift is None else intercept - slopes @ self.shift)[:, None]
        return scores

    def adjoint(self, rows: Array) -> Array:
        if self.remote:
            return self._materialised().adjoint(rows)
        totals, products = rows.sum(axis=1, keepdims=True), self.inner.adjoint(rows)
        if self.shift is not None:
            products -= totals * self.shift
        return np.concatenate([totals, products], axis=1)

    def evaluate(self, rule: Rule, coef: Array, rows: ByRow, bias: Array) -> Pass:
        if self.remote:
            return self._materialised().evaluate(rule, coef, rows, bias)
        slopes, bias = coef[:, 1:], bias + coef[:, 0]
        if self.shift is not None:
            bias -= slopes @ self.shift
        products, loss, totals, kept = self.inner.evaluate(rule, slopes, rows, bias)
        gradient = np.concatenate([totals[:, None], products], axis=1)
        if self.shift is not None:
            gradient[:, 1:] -= totals[:, None] * self.shift
        return Pass(gradient, loss, totals, kept)

    def rounded_gram(self, weights: Array | None, precision: DTypeLike) -> Array:
        if isinstance(self.inner, DenseDesign):
            return self.inner.rounded_gram(weights, precision, self.shift, ones=True)
        return self.centred(None, precision).gram(weights)

    def moments(self, weight: Array | None, target: Array) -> tuple[Array, Array, Array]:
        if self.shift is None and not (compiled.on and self.shape[1] < FUSED_COLUMNS):
            return Design.moments(self, weight, target)
        if isinstance(self.inner, DenseDesign):
            return self.inner.moments(weight, target, self.shift, ones=True)
        return Design.moments(self._materialised(), weight, target)

    def gram(self, weights: Array | None, columns: Array | None = None) -> Array:
        if self.shift is not None:
            if columns is None:
                return self.rounded_gram(weights, np.float64)
            return self._materialised().gram(weights, columns)
        border = self.adjoint(np.ones((1, self.shape[0])) if weights is None else weights)
        wanted = np.arange(self.shape[1]) if columns is None else columns
        slopes = wanted[wanted > 0]
        ones = len(wanted) - len(slopes)
        grams = np.empty((len(border), len(wanted), self.shape[1]))
        grams[:, :ones] = border[:, None]
        if len(slopes):
            grams[:, ones:, 0] = border[:, slopes]
            grams[:, ones:, 1:] = self.inner.gram(weights, None if columns is None else slopes - 1)
        return grams

    def gram_diagonal(self, weights: Array) -> Array:
        if isinstance(self.inner, DenseDesign):
            squares = self.inner.gram_diagonal(weights, self.shift)
        elif self.shift is None:
            squares = self.inner.gram_diagonal(weights)
        else:
            return self._materialised().gram_diagonal(weights)
        return np.concatenate([weights.sum(axis=1, keepdims=True), squares], axis=1)

    def take(self, rows: Rows) -> WithIntercept:
        return WithIntercept(self.inner.take(rows), self.shift, self.remote)

    def copied(self, rows: Array, precision: DTypeLike) -> Design:
        if isinstance(self.inner, DenseDesign):
            return self.inner.copied(rows, precision, self.shift, ones=True)
        return self.take(rows).centred(None, precision)

    def select(self, columns: Array) -> Design:
        """Return some columns, of which the intercept must be the first."""
        if len(columns) == 1 and not isinstance(self.inner, DeviceDesign):
            return DenseDesign(np.ones((self.shape[0], 1)))
        slopes = columns[1:] - 1
        shift = None if self.shift is None or not len(slopes) else self.shift[slopes]
        return WithIntercept(self.inner.select(slopes), shift, self.remote)

    def centre(self) -> Array:
        return np.zeros(self.shape[1])

    def centred(self, centre: Array | None, precision: DTypeLike) -> Design:
        shift = self.shift
        if centre is not None:
            shift = centre[1:] if shift is None else shift + centre[1:]
        if isinstance(self.inner, DenseDesign):
            return self.inner.centred(shift, precision, ones=True)
        return WithIntercept(self.inner.centred(shift, precision), None)

    def to_dense(self) -> Array:
        return DenseDesign(self.inner.to_dense()).centred(self.shift, np.float64, ones=True).values

    def to_sparse(self) -> Any:
        from scipy.sparse import csr_array, hstack

        inner = self.inner.centred(self.shift, np.float64).to_sparse()
        return hstack([csr_array(np.ones((self.shape[0], 1))), inner], "csr")

    def exclusive_columns(self) -> tuple[int, int]:
        first, last = self.inner.exclusive_columns()
        filled_in = self.shift is not None and self.shift[first:last].any()
        return (0, 0) if filled_in else (first + 1, last + 1)

    def _materialised(self) -> Design:
        return self.centred(None, np.float64)
