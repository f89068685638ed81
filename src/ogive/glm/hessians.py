"""Passes that measure the Hessian of the loss, exactly or from a sample of the rows."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ogive.design import Array, DenseDesign, Design
from ogive.glm.curvature import Coupled, Curvature, Curved, Independent
from ogive.sources import Blocks, thin

# Sampled rows are pooled over this many blocks, so that each product is a tall one.
POOLED_BLOCKS = 13
# In Hessian products, rows with under this share of the mean curvature are only sampled, and
# then only so far as leaves this many rows' worth of curvature for each coefficient.
FAINT_CURVATURE, ROWS_PER_COEFFICIENT = 0.5, 15


def total_curvature(rows: Blocks[Curved]) -> Array:
    """Return each output's curvature, summed over the rows."""
    return rows.sweep(lambda block: block.curvature.total())


def output_grams(
    rows: Blocks[Curved], precision: DTypeLike = np.float64, basis: Array | None = None
) -> Array:
    """Return each output's own Hessian, as (outputs, width, width), in `basis` if one is given."""
    return rows.sweep(lambda b: _view(b.design, precision, basis).gram(b.curvature.diagonal))


def softmax_hessian(
    rows: Blocks[Curved],
    classes: int,
    basis: Array | None = None,
    precision: DTypeLike = np.float64,
) -> Array:
    """Return the whole Hessian, as (classes, classes, width, width)."""
    grams = rows.sweep(lambda b: pair_grams(_view(b.design, precision, basis), b.curvature))
    return from_pairs(grams, classes)


def pair_grams(design: Design, curvature: Curvature) -> Array:
    """Return a Gram matrix for each pair of classes, weighted by how closely the two compete."""
    assert isinstance(curvature, Coupled)
    return design.gram(curvature.pairs(*_pairs(len(curvature.probability))[:2]))


def from_pairs(grams: Array, classes: int) -> Array:
    """Assemble the softmax Hessian.

    Each pair adds its Gram matrix to its own two blocks and takes it from the two between them,
    so no block is a difference of nearly equal things.
    """
    first, second, membership = _pairs(classes)
    hessian = np.empty((classes, classes, *grams.shape[1:]))
    hessian[first, second] = hessian[second, first] = -grams
    hessian.reshape(classes**2, -1)[:: classes + 1] = membership @ grams.reshape(len(grams), -1)
    return hessian


class Sample(NamedTuple):
    """Rows drawn with a chance of Σ rate × curvature over the outputs.

    If `boosted`, each is weighted to stand for those left behind.
    """

    rates: Array
    precision: DTypeLike
    boosted: bool = True


def sampled_grams(rows: Blocks[Curved], sample: Sample, basis: Array | None = None) -> Array:
    """Estimate `output_grams`, each from the rows that have most curvature for that output."""
    rates = sample.rates.tolist()

    def visit(drawn: Curved) -> Array:
        values = drawn.design.to_dense()
        values = values if basis is None else values @ basis.T.astype(values.dtype)
        grams = np.empty((len(rates), values.shape[1], values.shape[1]), values.dtype)
        for curvature, rate, gram in zip(drawn.curvature.diagonal, rates, grams, strict=True):
            own = values
            if len(rates) > 1:
                kept = thin(curvature * rate)
                own, curvature = values[kept], np.maximum(curvature[kept], sample.boosted / rate)
            own *= np.sqrt(curvature)[:, None]
            np.matmul(own.T, own, out=gram)
        return grams

    return _sweep_sample(rows, sample, visit)


def sampled_softmax_hessian(
    rows: Blocks[Curved], sample: Sample, basis: Array | None = None
) -> Array:
    """Estimate `softmax_hessian` likewise."""

    def visit(drawn: Curved) -> Array:
        return pair_grams(_view(drawn.design, sample.precision, basis), drawn.curvature)

    return from_pairs(_sweep_sample(rows, sample, visit), len(sample.rates))


def pooled(rows: Blocks[Curved]) -> Blocks[Curved]:
    """Return the rows with a single curvature: the mean over the outputs."""
    return rows.map(
        lambda b: Curved(b.design, Independent(b.curvature.diagonal.mean(axis=0, keepdims=True)))
    )


def compact_rows(rows: Blocks[Curved], count: int, coefficients: int) -> Blocks[Curved]:
    """Return a single-precision copy of the rows that have curvature, with a sample of the rest."""
    totals = total_curvature(rows)
    wanted = max(count / FAINT_CURVATURE, ROWS_PER_COEFFICIENT * coefficients)
    sample = Sample(wanted / len(totals) / totals, np.float32)
    return rows.map(lambda block: _draw(block, sample))


def _sweep_sample(rows: Blocks[Curved], sample: Sample, visit: Callable[[Curved], Array]) -> Array:
    def pool(blocks: Sequence[Curved]) -> Curved:
        designs, curvatures = zip(*(_draw(block, sample) for block in blocks), strict=True)
        values = [design.to_dense() for design in designs]
        joined = np.concatenate(values) if len(values) > 1 else values[0]
        parts = (np.concatenate(part, axis=-1) for part in zip(*curvatures, strict=True))
        return Curved(DenseDesign(joined, sample.precision), type(curvatures[0])(*parts))

    return rows.grouped(POOLED_BLOCKS).sweep(lambda blocks: visit(pool(blocks)))


def _draw(block: Curved, sample: Sample) -> Curved:
    diagonal, (rates, precision, boosted) = block.curvature.diagonal, sample
    chance = rates[0] * diagonal[0] if len(diagonal) == 1 else rates @ diagonal
    kept = thin(chance)
    boost = 1 / np.minimum(chance[kept], 1) if boosted else np.ones(len(kept))
    return Curved(
        block.design.take(kept).centred(None, precision),
        block.curvature.take(kept, boost, precision),
    )


def _view(design: Design, precision: DTypeLike, basis: Array | None) -> Design:
    if basis is not None:
        return DenseDesign(design.apply(basis).T)
    if isinstance(design, DenseDesign) and design.precision == precision:
        return design
    return design.centred(None, precision)


@cache
def _pairs(classes: int) -> tuple[Array, Array, Array]:
    """Return the two classes of each pair, and which pairs each class is in."""
    first, second = np.triu_indices(classes, 1)
    every = np.arange(classes)[:, None]
    return first, second, ((every == first) | (every == second)).astype(np.float64)
