"""Orthogonal polynomials and natural splines, learnt from a column as piecewise polynomials."""

from math import factorial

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
    knot above its height at the first. Knots that coincide take their heights from nearby.
    """
    from scipy.interpolate import make_interp_spline

    _require_variety(name, values, size)
    knots = np.quantile(values, np.linspace(0, 1, size + 1))
    low, high = knots[[0, -1]]
    knots = np.r_[low, knots[(low < knots) & (knots < high)], high]  # One on an end adds nothing.
    # Each repeat of a knot frees one more derivative there. A fourth would break the curve.
    knots = knots[np.append([True] * 3, knots[3:] != knots[:-3])[: len(knots)]]
    tied = np.flatnonzero((knots[1:-1] == knots[:-2]) | (knots[1:-1] == knots[2:])) + 1
    sites = knots.copy()
    sites[tied] = (knots[tied - 1] + knots[tied] + knots[tied + 1]) / 3
    padded, heights = np.pad(knots, 3, "edge"), np.eye(len(knots))
    curves = make_interp_spline(sites, heights, 3, padded, "natural")
    at = np.unique(knots)
    origins = np.append(low, at)
    pieces = np.stack([curves(origins, k) / factorial(k) for k in range(4)], axis=1)
    pieces[[0, -1], 2:] = 0
    where = tuple(at.tolist()), tuple(origins.tolist())
    return [
        Piecewise(argument, *where, tuple(map(tuple, pieces[:, :, k].tolist())))
        for k in range(1, len(knots))
    ]
