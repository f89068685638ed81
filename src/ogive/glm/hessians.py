"""Passes that measure the Hessian of the loss, exactly or from a sample of the rows."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from ogive.design import Array, DenseDesign, Design
from ogive.glm.curvature import Coupled, Curvature, Curved, Independent
from ogive.sources import Blocks, thin

# Sampled rows are pooled over this many blocks, so that each product is a tall one.
POOLED_BLOCKS = 32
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
    rows: Blocks[Curved], classes: int, basis: Array | None = None, precision: DTypeLike = np.float64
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


def sampled_grams(
    rows: Blocks[Curved], rates: Array, precision: DTypeLike, basis: Array | None = None
) -> Array:
    """Estimate `output_grams` from rows drawn with a chance of curvature × the output's rate."""

    def visit(sample: Curved) -> Array:
        values, diagonal = sample.design.to_dense(), sample.curvature.diagonal
        values = values if basis is None else values @ basis.T.astype(values.dtype)
        grams = np.empty((len(rates), values.shape[1], values.shape[1]), values.dtype)
        for curvature, rate, gram in zip(diagonal, rates.tolist(), grams, strict=True):
            if len(rates) > 1:
                kept = thin(curvature * rate)
                drawn, curvature = values[kept], np.maximum(curvature[kept], 1 / rate)
            else:
                drawn = values
            drawn *= np.sqrt(curvature)[:, None]
            np.matmul(drawn.T, drawn, out=gram)
        return grams

    return _sweep_sample(rows, rates, precision, visit)


def sampled_softmax_hessian(
    rows: Blocks[Curved], rates: Array, precision: DTypeLike, basis: Array | None = None
) -> Array:
    """Estimate `softmax_hessian` likewise."""

    def visit(sample: Curved) -> Array:
        return pair_grams(_view(sample.design, precision, basis), sample.curvature)

    return from_pairs(_sweep_sample(rows, rates, precision, visit), len(rates))


def pooled(rows: Blocks[Curved]) -> Blocks[Curved]:
    """Return the rows with a single curvature: the mean over the outputs."""
    return rows.map(
        lambda b: Curved(b.design, Independent(b.curvature.diagonal.mean(axis=0, keepdims=True)))
    )


def compact_rows(rows: Blocks[Curved], count: int, coefficients: int) -> Blocks[Curved]:
    """Return a single-precision copy of the rows that have curvature, with a sample of the rest."""
    totals = total_curvature(rows)
    wanted = max(count / FAINT_CURVATURE, ROWS_PER_COEFFICIENT * coefficients)
    rates = wanted / len(totals) / totals
    return rows.map(lambda block: _draw(block, rates, np.float32))


def _sweep_sample(
    rows: Blocks[Curved], rates: Array, precision: DTypeLike, visit: Callable[[Curved], Array]
) -> Array:
    def pool(blocks: list[Curved]) -> Array:
        designs, curvatures = zip(*(_draw(block, rates, precision) for block in blocks), strict=True)
        values = [design.to_dense() for design in designs]
        design = DenseDesign(np.concatenate(values) if len(values) > 1 else values[0], precision)
        del values, designs
        curvature = type(curvatures[0])(*(np.concatenate(p, axis=-1) for p in zip(*curvatures, strict=True)))
        return visit(Curved(design, curvature))

    return rows.grouped(POOLED_BLOCKS).sweep(pool)


def _draw(block: Curved, rates: Array, precision: DTypeLike) -> Curved:
    """Keep each row with a chance of Σ rate × curvature, and weigh it for those left behind."""
    diagonal = block.curvature.diagonal
    chance = rates[0] * diagonal[0] if len(diagonal) == 1 else rates @ diagonal
    kept = thin(chance)
    curvature = block.curvature.take(kept, 1 / np.minimum(chance[kept], 1), precision)
    return Curved(block.design.take(kept).centred(None, precision), curvature)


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
