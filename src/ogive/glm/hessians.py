"""Passes that measure the Hessian of the loss, whole or in part, exactly or from a sample."""

from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from ogive.design import Array, DenseDesign, Design
from ogive.glm.curvature import Coupled, Curved, Independent
from ogive.sources import Blocks, thin

# Sampled rows are pooled over this many blocks, so that each product is a tall one.
POOLED_BLOCKS = 32
# In Hessian products, rows with under this share of the mean curvature are only sampled.
FAINT_CURVATURE = 0.5


def total_curvature(rows: Blocks[Curved]) -> Array:
    """Return each output's curvature, summed over the rows."""
    return rows.sweep(lambda block: block.curvature.diagonal.sum(axis=1, dtype=np.float64))


def output_grams(
    rows: Blocks[Curved], precision: DTypeLike = np.float64, basis: Array | None = None
) -> Array:
    """Return each output's own Hessian, as (outputs, width, width), in `basis` if one is given."""
    return rows.sweep(
        lambda block: _view(block.design, precision, basis).gram(block.curvature.diagonal)
    )


def sampled_grams(
    rows: Blocks[Curved], rates: Array, precision: DTypeLike, basis: Array | None = None
) -> Array:
    """Estimate `output_grams` from rows drawn with a chance of curvature × the output's rate."""

    def visit(blocks: list[Curved]) -> Array:
        diagonals = [block.curvature.diagonal for block in blocks]
        grams = []
        for output, rate in enumerate(rates):
            pieces = [
                _draw(block.design, diagonal[output], rate, precision, basis)
                for block, diagonal in zip(blocks, diagonals, strict=True)
            ]
            drawn = np.concatenate(pieces) if len(pieces) > 1 else pieces[0]
            grams.append(drawn.T @ drawn)
        return np.stack(grams)

    return rows.grouped(POOLED_BLOCKS).sweep(visit)


def softmax_hessian(rows: Blocks[Curved], classes: int, basis: Array | None = None) -> Array:
    """Return the whole Hessian, as (classes, classes, width, width).

    Each pair of classes adds its Gram matrix to their own two blocks and takes it from the two
    between them, so no block is a difference of nearly equal things.
    """
    first, second = _pairs(classes)

    def visit(block: Curved) -> Array:
        assert isinstance(block.curvature, Coupled)
        return _view(block.design, None, basis).gram(block.curvature.pairs(first, second))

    grams = rows.sweep(visit)
    hessian = np.zeros((classes, classes, *grams.shape[1:]))
    hessian[first, second] = hessian[second, first] = -grams
    hessian[range(classes), range(classes)] = -hessian.sum(axis=1)
    return hessian


def pooled(rows: Blocks[Curved]) -> Blocks[Curved]:
    """Return the rows with a single curvature: the mean over the outputs."""
    return rows.map(
        lambda b: Curved(b.design, Independent(b.curvature.diagonal.mean(axis=0, keepdims=True)))
    )


def compact_rows(rows: Blocks[Curved], count: int) -> Blocks[Curved]:
    """Return a single-precision copy of the rows that have curvature, with a sample of the rest."""
    rate = count / total_curvature(rows).sum() / FAINT_CURVATURE

    def compact(block: Curved) -> Curved:
        chance = rate * block.curvature.diagonal.sum(axis=0)
        kept = thin(chance)
        curvature = block.curvature.take(kept, 1 / np.minimum(chance[kept], 1), np.float32)
        return Curved(block.design.take(kept).centred(None, np.float32), curvature)

    return rows.map(compact)


def _draw(
    design: Design, curvature: Array, rate: float, precision: DTypeLike, basis: Array | None
) -> Array:
    """Return sampled rows, scaled so that their Gram matrix estimates that of all."""
    kept = thin(curvature * rate)
    values = _view(design.take(kept), precision, basis).to_dense()
    values *= np.sqrt(np.maximum(curvature[kept], 1 / rate), dtype=values.dtype)[:, None]
    return values


def _view(design: Design, precision: DTypeLike | None, basis: Array | None) -> Design:
    if basis is not None:
        return DenseDesign(design.apply(basis).T)
    if precision is None or (isinstance(design, DenseDesign) and design.precision == precision):
        return design
    return design.centred(None, precision)


@cache
def _pairs(classes: int) -> tuple[Array, ...]:
    return np.triu_indices(classes, 1)
