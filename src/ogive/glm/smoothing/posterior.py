"""Laplace's approximation to the posterior: a Gaussian whose precision is the cost's Hessian.

Most columns of a curve are wiggles that the prior all but removes. They are nearly orthogonal to
the others, so only the strong columns are taken together, and the weak ones each by itself.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from ogive.design import Array, BinnedDesign
from ogive.glm.curvature import Curvature
from ogive.glm.objective import Point
from ogive.glm.smoothing.prior import Evidence
from ogive.optimize import Operator, Vector
from ogive.sources import thin

# A column is strong if its curvature is at least this share of its ridge. At most so many are.
STRONG, MOST_STRONG = 0.4, 1_100
# The Hessian of the strong columns is measured on so many rows for each, and at least so many.
ROWS_PER_COLUMN, FEWEST_ROWS = 12, 2_500
# With more classes than this, each has a sample of its own.
FEW_CLASSES = 3
# Rounding in a single-precision Gram matrix stays below this share of its diagonal.
JITTER = 3e-6


class Posterior:
    """The inverse Hessian of each output, in the solvers' columns. It also proposes their steps.

    Parameters
    ----------
    ridge : ndarray
        The penalty on each column, after that of the intercept if there is one.
    rarity : ndarray
        For each row, about its leverage for a unit of curvature. Rare rows are always sampled.
    boost : float
        How many rows each of the design's stands for.

    Attributes
    ----------
    strong : ndarray of int
    roots : ndarray of shape (outputs, strong, strong)
        Matrices R for which RᵀR is the inverse Hessian of the strong columns.
    diagonal : ndarray of shape (outputs, width)
        That of the inverse Hessian.
    counted : ndarray of shape (outputs, rows)
        The curvature with which each row entered the roots, which is zero if it was not sampled.
    stiffness : float
        Under softmax, how much more curved the loss is than each class alone makes it seem.
    """

    compacts = False

    def __init__(
        self,
        design: BinnedDesign,
        curvature: Curvature,
        ridge: Array,
        rarity: Array,
        boost: float = 1.0,
    ) -> None:
        self.design, self.ridge, self.coupled = design, ridge, curvature.coupling is not None
        self.first = len(ridge) - design.shape[1]
        self.coupling_factor = _stiffness(curvature)
        weights = curvature.diagonal * (boost * self.coupling_factor)
        own = design.squares.adjoint(weights)
        signal = (own / ridge[self.first :]).max(axis=0, initial=0)
        most = int(MOST_STRONG / len(weights) ** (1 / 3))
        strong = np.flatnonzero(signal > STRONG)
        if len(strong) > most:
            strong = np.sort(strong[np.argsort(-signal[strong], kind="stable")[:most]])
        self.strong = np.append(np.arange(self.first), strong + self.first)
        self._columns = design.select(strong)
        self.diagonal = np.empty((len(weights), len(ridge)))
        self.roots = np.empty((len(weights), len(self.strong), len(self.strong)))
        spare = _spare_share(own, ridge[self.first :], strong, weights, boost)
        self.diagonal[:, self.first :] = 1 / (spare[:, None] * own + ridge[self.first :])
        self.counted = np.zeros(weights.shape, np.float32)
        count = max(FEWEST_ROWS, ROWS_PER_COLUMN * len(self.strong))
        apart = len(weights) > FEW_CLASSES and design.shape[0] > count
        for outputs in np.arange(len(weights)).reshape((-1, 1) if apart else (1, -1)):
            rows, times = _draw(weights[outputs].sum(axis=0) * rarity, count)
            values = self.strong_columns(rows)
            for k in outputs:
                self.counted[k, rows] = spare[k] * times * weights[k, rows]
                self.roots[k] = self._inverse_root(values, self.counted[k, rows])
        self.diagonal[:, self.strong] = np.einsum("kij,kij->kj", self.roots, self.roots)

    def strong_columns(self, rows: Array | slice) -> Array:
        """Return the strong columns of some rows, as (columns, rows) in single precision."""
        values = self._columns.take(rows).to_dense(np.float32).T
        return np.vstack([np.ones((self.first, values.shape[1]), np.float32), values])

    def _inverse_root(self, values: Array, weights: Array) -> Array:
        scaled = values * np.sqrt(weights, dtype=np.float32)
        gram = (scaled @ scaled.T).astype(np.float64, order="F")
        diagonal = np.einsum("ii->i", gram)
        diagonal += self.ridge[self.strong] + 1e-30
        size = diagonal.copy()
        for jitter in JITTER * 30.0 ** np.arange(6):
            diagonal[:] = size * (1 + jitter)
            factor, failed = lapack.dpotrf(gram, lower=True)
            if not failed:
                break
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0] if len(gram) else gram

    def solve(self, gradient: Vector) -> Vector:
        """Multiply by the inverse Hessian."""
        slopes = gradient.reshape(-1, len(self.ridge))
        slopes = slopes - slopes.mean(axis=0) if self.coupled else slopes
        step = slopes * self.diagonal
        whitened = self.roots @ slopes[:, self.strong, None]
        step[:, self.strong] = (whitened.transpose(0, 2, 1) @ self.roots)[:, 0]
        # Softmax ignores a shift of all classes, so the penalty keeps their mean at zero.
        return (step - step.mean(axis=0) if self.coupled else step).ravel()

    def inverse(self, moving: Array | None = None) -> Operator:
        """Return `solve`, as `ApproximateHessian` asks."""
        return self.solve

    def propose(self, point: Point) -> Vector:
        """Return where Newton's step leads."""
        return point.x - self.solve(point.gradient)

    def evidence(self, coef: Array, dispersion: Array, absent: Array | None = None) -> Evidence:
        """Divide each coefficient's marginal posterior, whose mode is `coef`, by its own prior.

        Each of the columns that are marked `absent` is judged with the others of those at zero.
        """
        precision = 1 / self.diagonal
        pull = coef * precision
        if absent is not None:
            among = np.pad(absent, (self.first, 0))[self.strong]
            roots, columns = self.roots[:, :, among], self.strong[among]
            inverse = np.linalg.inv(roots.transpose(0, 2, 1) @ roots)
            precision[:, columns] = np.einsum("kii->ki", inverse)
            pull[:, columns] = (inverse @ coef[:, columns, None])[..., 0]
        own = np.maximum(precision - self.ridge, 0)[:, self.first :]
        return Evidence(
            own / dispersion, pull[:, self.first :] / dispersion, 1 / self.coupling_factor
        )


def _stiffness(curvature: Curvature) -> float:
    """Return Σ tr(C²) / Σ tr(diag(C)²) over the rows' curvature matrices C.

    It is 2 where only two classes compete, and K / (K − 1) where all K do alike.
    """
    if (coupling := curvature.coupling) is None:
        return 1.0
    some = slice(None, None, coupling.shape[1] // 2_000 + 1)
    own, squares = curvature.diagonal[:, some], np.square(coupling[:, some])
    between = np.square(squares.sum(axis=0)).sum() - np.square(squares).sum()
    return 1 + float(np.clip(between / (np.square(own).sum() + 1e-300), 0, 1))


def _spare_share(own: Array, ridge: Array, strong: Array, weights: Array, boost: float) -> Array:
    """Return the factor by which the weak columns together shrink each output's curvature.

    Thousands of weak columns, such as words, act on each other as noise would. The factor s solves
    1/s = 1 + Σⱼ qⱼ / (1 + s·qⱼ) / rows, where qⱼ is curvature over ridge: a mean-field correction,
    like the self-averaging approximation of Obuchi and Kabashima (2016).
    """
    rows = boost * weights.sum(axis=1) ** 2 / (np.vecdot(weights, weights) + 1e-300) + 1e-300
    signal, spare = own / ridge, np.ones(len(own))
    signal[:, strong] = 0
    for _ in range(4):
        spare = 1 / (1 + (signal / (1 + spare[:, None] * signal)).sum(axis=1) / rows)
    return spare


def _draw(importance: Array, count: int) -> tuple[Array | slice, Array | float]:
    """Choose about so many rows, and say how many each stands for."""
    if len(importance) < 1.5 * count:
        return slice(None), 1.0
    chance = importance * (count / (importance.sum() + 1e-300))
    chance *= count / (np.minimum(chance, 1).sum() + 1e-300)
    rows = thin(chance)
    return rows, 1 / np.minimum(chance[rows], 1)
