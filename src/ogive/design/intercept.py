"""The intercept and centring, as a view of another design."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from ogive.design.dense import DenseDesign
from ogive.design.protocol import Array, Design, Rows


class WithIntercept:
    """The matrix [1, X − shift], without a copy of X.

    Scores and gradients lose little by subtracting the shift afterwards. Squares would lose
    twice as many digits, so Gram matrices are taken of rows that are really centred.
    """

    def __init__(self, inner: Design, shift: Array | None) -> None:
        self.inner = inner
        self.shift = shift
        self.shape = (inner.shape[0], inner.shape[1] + 1)
        self.size = inner.size + inner.shape[0]
        self.dense = inner.dense

    def apply(self, coef: Array) -> Array:
        intercept, slopes = coef[:, 0], coef[:, 1:]
        scores = self.inner.apply(slopes)
        scores += (intercept if self.shift is None else intercept - slopes @ self.shift)[:, None]
        return scores

    def adjoint(self, rows: Array) -> Array:
        totals, products = rows.sum(axis=1, keepdims=True), self.inner.adjoint(rows)
        if self.shift is not None:
            products -= totals * self.shift
        return np.concatenate([totals, products], axis=1)

    def gram(self, weights: Array | None, columns: Array | None = None) -> Array:
        if self.shift is not None:
            return self._written_out().gram(weights, columns)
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
        if self.shift is not None:
            return self._written_out().gram_diagonal(weights)
        totals = weights.sum(axis=1, keepdims=True)
        return np.concatenate([totals, self.inner.gram_diagonal(weights)], axis=1)

    def take(self, rows: Rows) -> WithIntercept:
        return WithIntercept(self.inner.take(rows), self.shift)

    def select(self, columns: Array) -> WithIntercept:
        """Return some columns, of which the intercept must be the first."""
        slopes = columns[1:] - 1
        shift = None if self.shift is None else self.shift[slopes]
        return WithIntercept(self.inner.select(slopes), shift)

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

    def _written_out(self) -> Design:
        return self.centred(None, np.float64)
