"""Orthogonal polynomials and natural splines, learnt from a column as piecewise polynomials."""

import numpy as np

from ogive.errors import InputError
from ogive.tables.expressions import Expression, Piecewise
from ogive.tables.table import Floats


def _require_variety(name: str, values: Floats, size: int) -> None:
    """Refuse more basis functions than the values can tell apart."""
    if (variety := len(np.unique(values))) <= size:
        raise InputError(f"{name} needs more than {size} distinct values, and has {variety}.")


def orthogonal_polynomials(
    name: str, argument: Expression, values: Floats, degree: int
) -> list[Piecewise]:
    """Return the polynomials that are orthonormal over `values`, as R's ``poly`` does."""
    _require_variety(name, values, degree)
    centre, spread = float(values.mean()), float(values.std())
    powers = np.vander((values - centre) / spread, degree + 1, increasing=True)
    triangle = np.linalg.qr(powers, mode="r")
    coefficients = np.linalg.inv(triangle) * np.sign(np.diag(triangle))
    coefficients /= spread ** np.arange(degree + 1)[:, None]
    return [
        Piecewise(argument, (), (centre,), (tuple(coefficients[: k + 1, k].tolist()),))
        for k in range(1, degree + 1)
    ]


def natural_splines(name: str, argument: Expression, values: Floats, size: int) -> list[Piecewise]:
    """Return cubic splines with knots at quantiles, straight beyond the ends, like R's ``ns``.

    Each is 1 at one knot and 0 at the others, so its coefficient is the curve's height at that
    knot above its height at the first.
    """
    _require_variety(name, values, size)
    knots = np.quantile(values, np.linspace(0, 1, size + 1))
    if not np.diff(knots).all():  # A heap of equal values would put knots on top of each other.
        knots = np.quantile(np.unique(values), np.linspace(0, 1, size + 1))
    gap = np.diff(knots)[:, None]
    height = np.eye(size + 1)
    slope = np.diff(height, axis=0) / gap
    # Second derivatives: zero at the ends, and such that first derivatives are continuous.
    bend = np.zeros_like(height)
    beside = np.diag(gap[1:-1, 0], 1)[: size - 1, : size - 1]
    system = np.diag(2 * (gap[:-1, 0] + gap[1:, 0])) + beside + beside.T
    bend[1:-1] = np.linalg.solve(system, 6 * np.diff(slope, axis=0))
    leaving = slope - gap * (2 * bend[:-1] + bend[1:]) / 6
    arriving = slope[-1] + gap[-1] * bend[-2] / 6
    flat = np.zeros(size + 1)
    cubics = np.stack([height[:-1], leaving, bend[:-1] / 2, np.diff(bend, axis=0) / (6 * gap)], 1)
    pieces = np.concatenate(
        [[[height[0], leaving[0], flat, flat]], cubics, [[height[-1], arriving, flat, flat]]]
    )
    at = tuple(knots.tolist())
    return [
        Piecewise(argument, at, (at[0], *at), tuple(map(tuple, pieces[:, :, k].tolist())))
        for k in range(1, size + 1)
    ]
