"""Robust and clustered covariances.

Each row's score is taken in coordinates where the Hessian is the identity, so the bread is too.
"""

from functools import partial

import numpy as np

from ogive.design import Array
from ogive.errors import InputError
from ogive.glm import Family
from ogive.glm.curvature import Coupled, Curvature
from ogive.inference.estimate import Estimate
from ogive.inference.study import Method, Rows, Study, along, with_ones
from ogive.tables.table import count

# The power of 1 − leverage that each kind divides a residual by.
POWERS = {"HC2": 0.5, "HC3": 1.0}
# A row whose leverage is this close to one is fitted exactly.
EXACT_FIT = 1e-9


class ClusterSums:
    """Pieces of (clusters, their totals), merged as they add up so as to grow with the clusters."""

    def __init__(self, pieces: list[tuple[Array, Array]]) -> None:
        self.pieces = pieces

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        both = ClusterSums(self.pieces + other.pieces)
        sizes = [len(clusters) for clusters, _ in both.pieces]
        return ClusterSums([both.merged()]) if sizes and sum(sizes) > 2 * sizes[0] else both

    def merged(self) -> tuple[Array, Array]:
        """Return the distinct clusters, and the total of each."""
        return _by_cluster(*map(np.concatenate, zip(*self.pieces, strict=True)))


def sandwich(study: Study, fit: Estimate, method: Method, size: float) -> tuple[Array, int | None]:
    """Return directions whose outer products add up to the covariance, and the count of clusters.

    The corrections are those of R's sandwich package, for `size` observations.
    """
    root, clusters = fit.report(fit.root), None
    kind = method.robust or ("HC1" if study.linear else "HC0")
    visit = partial(_scores, fit.problem.family, fit.problem.dense, fit.finite, root, kind)
    meat, sums, exact = study.rows.sweep(visit)
    if exact:
        raise InputError(
            f"{kind} divides by 1 − leverage, and the model fits {count(exact, 'row')} exactly "
            "(as it does a level that has one row). Use HC1, or merge such levels."
        )
    if sums.pieces:
        totals = sums.merged()[1]
        if (clusters := len(totals)) < 2:
            raise InputError(f"Clustered errors need two clusters, and {method.cluster!r} has one.")
        meat = totals.T @ totals * clusters / (clusters - 1)
    if kind == "HC1":
        meat *= (size - bool(sums.pieces)) / max(size - fit.fitted.sum(), 1)
    values, vectors = np.linalg.eigh(meat)
    values[values < len(values) * np.finfo(float).eps * values.max(initial=0)] = 0
    return np.tensordot((vectors * np.sqrt(values)).T, root, 1), clusters


def _scores(
    loss: Family, dense: bool, coef: Array, root: Array, kind: str, rows: Rows
) -> tuple[Array, ClusterSums, int]:
    """Return the scores' outer products or sums by cluster, and the rows fitted exactly."""
    batch = rows.batch._replace(design=with_ones(rows.batch.design, dense))
    meat, sums, exact = np.zeros((len(root), len(root))), [], 0
    for part, whitened in along(batch.design, root):
        piece = batch.take(part)
        copies = np.ones(len(piece.target)) if rows.copies is None else rows.copies[part]
        weight = None if piece.weight is None else piece.weight / copies
        _, residual, curvature = loss.evaluate(piece.scores(coef), piece.target, weight)
        if kind in POWERS:
            residual, slack = _corrected(residual, curvature, whitened, POWERS[kind])
            exact += int((slack < EXACT_FIT).sum())
        if rows.clusters is None:
            scores = np.einsum("dkn,kn->dn", whitened, residual * np.sqrt(copies))
            meat += scores @ scores.T
        else:
            scores = np.einsum("dkn,kn->nd", whitened, residual * copies)
            sums.append(_by_cluster(rows.clusters[part], scores))
    return meat, ClusterSums(sums), exact


def _corrected(
    residual: Array, curvature: Curvature, whitened: Array, power: float
) -> tuple[Array, Array]:
    """Return residuals over a power of 1 − leverage, and 1 − leverage itself.

    With several classes a row's leverage is the matrix Lᵀ X H⁻¹ Xᵀ L, where L Lᵀ is its curvature.
    """
    if not isinstance(curvature, Coupled):
        slack = 1 - curvature.diagonal * np.einsum("dkn,dkn->kn", whitened, whitened)
        return residual / slack**power, slack
    roots = np.sqrt(curvature.probability.T)
    scales = roots * (1 if curvature.weight is None else np.sqrt(curvature.weight)[:, None])
    factor = scales[:, :, None] * (np.eye(len(residual)) - roots[:, :, None] * roots[:, None])
    reach = whitened.transpose(2, 0, 1) @ factor
    leverage, vectors = np.linalg.eigh(reach.mT @ reach)
    pearson = np.divide(residual.T, scales, out=np.zeros(scales.shape), where=scales > 0)
    turned = vectors.mT @ pearson[:, :, None] / (1 - leverage[:, :, None]) ** power
    return (factor @ vectors @ turned)[:, :, 0].T, 1 - leverage[:, -1]


def _by_cluster(clusters: Array, scores: Array) -> tuple[Array, Array]:
    """Return the distinct clusters, and the total of each one's rows of `scores`."""
    order = np.argsort(clusters, kind="stable")
    distinct, starts = np.unique(clusters[order], return_index=True)
    return distinct, np.add.reduceat(scores[order], starts)
