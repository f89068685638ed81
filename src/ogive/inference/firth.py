"""Firth's cost: the loss less half the log determinant of the Fisher information."""

from math import inf

import numpy as np

from ogive.design import Array
from ogive.glm import Problem
from ogive.glm.information import invert
from ogive.inference.study import along
from ogive.inference.whitened import Cost
from ogive.sources import Batch


def firth_cost(problem: Problem) -> Cost:
    """Return the penalised cost of a binary problem, whose minimum is always finite."""

    def cost(coef: Array) -> tuple[float, Array]:
        loss, gradient, rows = problem.evaluate(coef)
        root, null = invert(problem, rows) if np.isfinite(loss[0]) else (coef, coef)
        if len(null):  # A trial step so long that the information vanishes. Its search backs off.
            return inf, gradient
        pull = problem.blocks.sweep(lambda batch: _pull(batch, coef, root))
        return float(loss[0] + np.linalg.slogdet(root[:, 0])[1]), gradient + pull

    return cost


def _pull(batch: Batch, coef: Array, root: Array) -> Array:
    """Return the penalty's gradient, Σ h (p − ½) x, where h is a row's leverage."""
    scores = batch.scores(coef)
    odds = np.exp(-np.abs(scores))
    pull = np.tanh(scores / 2) / 2 * odds / (1 + odds) ** 2
    for part, whitened in along(batch.design, root):
        pull[:, part] *= np.einsum("dkn,dkn->n", whitened, whitened)
    return batch.design.adjoint(pull if batch.weight is None else pull * batch.weight)
