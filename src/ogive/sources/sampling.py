"""Repeatable samples of rows. They speed a fit up, and never decide its answer."""

import numpy as np

from ogive.design import Array

# Drawn once, since drawing costs more than the rest of a sample. The length is prime, so that
# no period in the data lines up with it.
UNIFORMS = np.random.default_rng(0).random(65_521, np.float32)


def thin(chance: Array) -> Array:
    """Keep each position with its own probability, and return those kept (Poisson sampling)."""
    kept = np.empty(len(chance), bool)
    for start in range(0, len(chance), len(UNIFORMS)):
        some = slice(start, start + len(UNIFORMS))
        np.less(UNIFORMS[: len(kept[some])], chance[some], out=kept[some])
    return kept.nonzero()[0]


def scattered(rows: int, most: int) -> Array:
    """Choose at most so many rows, at random but repeatably, and keep their order."""
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def stratified_sample(total: int, wanted: int, strata: Array | None) -> tuple[Array, Array]:
    """Choose about `wanted` of `total` rows, and return them with the weight that each stands for.

    Each stratum gets at least half of an equal share, or all its rows if it has fewer.
    """
    if strata is None:
        strata = np.zeros(total, np.uint8)
    counts = _count(strata)
    chances = np.minimum(np.maximum(wanted / total, wanted / 2 / len(counts) / counts.clip(1)), 1)
    even = chances.min() == chances.max()
    rows = thin(
        np.broadcast_to(np.float32(chances[0]), total)
        if even
        else chances.astype(np.float32)[strata]
    )
    kept = strata[rows]
    return rows, (counts / np.bincount(kept, minlength=len(counts)).clip(1))[kept]


def _count(strata: Array) -> Array:
    if strata.max() > 1:
        return np.bincount(strata)
    ones = np.count_nonzero(strata)  # Twenty times faster, for the commonest case.
    return np.array([len(strata) - ones, ones])
