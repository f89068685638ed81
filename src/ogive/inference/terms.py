"""Whole terms: whether they matter, how far they repeat each other, and which of them separate."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from scipy.linalg import null_space

from ogive.design import Array
from ogive.errors import InputError, listing, suggestion
from ogive.glm.separation import find_separation
from ogive.inference.estimate import ESTIMABLE, Estimate, lowest_loss
from ogive.inference.profile import deviance_at_zero
from ogive.inference.study import Study
from ogive.inference.wald import Hypothesis, Uncertainty, frame
from ogive.tables.encoder import Term

# Complete separation is usually the work of one term. A longer list would help nobody.
MOST_CULPRITS = 3
# Deviances that differ by less than this are the same limit, approached twice.
NO_RISE = 1e-11


def outermost(study: Study) -> list[Term]:
    """Return the terms that are part of no interaction, which alone mean the same however coded."""
    terms = study.encoder.terms
    parts = [frozenset(term.name.split(":")) for term in terms]
    products = [each for each in parts if len(each) > 1]
    return [t for t, own in zip(terms, parts, strict=True) if not any(own < p for p in products)]


def named(study: Study, names: Sequence[str]) -> list[Term]:
    """Return the terms with these names, and every term that reads a column so named."""
    known: dict[str, list[Term]] = {}
    for term in study.encoder.terms:
        for name in {term.name, *(study.labels.get(each, each) for each in term.variables)}:
            known.setdefault(name, []).append(term)
    for name in names or [""]:
        if name not in known:
            hint = suggestion(name, known) or f" It has {listing(known)}."
            raise InputError(f"The model has no term or column {name!r}.{hint}")
    return [term for name in names for term in known[name]]


def columns_of(study: Study, terms: Iterable[Term]) -> Array:
    """Say which reported columns belong to some terms."""
    names, chosen = {term.name for term in terms}, np.zeros(len(study.encoder.order) + 1, bool)
    for term, span in zip(study.encoder.terms, study.encoder.spans, strict=True):
        chosen[1:][span] = term.name in names
    return chosen


def coefficients_of(study: Study, fit: Estimate, terms: Iterable[Term]) -> Array:
    """Say which reported coefficients are fitted for some terms."""
    return fit.fitted & columns_of(study, terms)


def hypothesis(fit: Estimate, columns: Array) -> Hypothesis:
    """Return what must be zero for some columns to add nothing to the others.

    If others can stand in for some of them, that is fewer combinations than there are columns.
    """
    aliases = fit.aliases[:, columns][fit.aliases[:, columns].any(axis=1)]
    if not len(aliases):
        return lambda reported: reported[..., fit.fitted & columns]
    scales = np.where(aliases.any(axis=0), np.abs(aliases).max(axis=0), 1)
    aliases = aliases / scales / np.linalg.norm(aliases / scales, axis=1, keepdims=True)
    forms, outputs = null_space(aliases, ESTIMABLE) / scales[:, None], fit.fitted.any(axis=1)
    size = forms.shape[1] * int(outputs.sum())
    return lambda each: (each[..., outputs, :][..., columns] @ forms).reshape(
        *each.shape[:-2], size
    )


def test_zero(
    fit: Estimate, spread: Uncertainty, columns: Array, wald: bool
) -> tuple[int, float, float]:
    """Test that some columns have no effect, by Wald's statistic or by the likelihood ratio.

    Return the degrees of freedom, the statistic and its p-value.
    """
    zero = hypothesis(fit, columns)
    if not (size := len(zero(fit.values))) or (wald and fit.infinite[:, columns].any()):
        return size, np.nan, np.nan
    if wald:
        return size, *spread.test(fit.values, zero)
    if fit.firth:
        return size, *spread.refer(deviance_at_zero(fit, zero), size)
    whole = fit.whole or fit.problem
    others = np.flatnonzero(~columns[not whole.intercept :])
    rise = 2 * (lowest_loss(whole, others) - fit.loss)
    return size, *spread.refer(rise if rise > NO_RISE else 0.0, size)


def inflation(study: Study, fit: Estimate) -> pl.DataFrame:
    """Return Fox and Monette's generalised variance inflation of each term."""
    terms = study.encoder.terms
    slopes = coefficients_of(study, fit, terms) & ~fit.infinite
    root = fit.report(fit.root)[:, slopes]
    triangle: Any = np.linalg.qr(root / np.linalg.norm(root, axis=0), mode="r")
    factors = (triangle, np.linalg.inv(triangle).T)
    sizes, ratios = np.zeros(len(terms), int), np.full(len(terms), np.nan)
    for at, term in enumerate(terms):
        own = coefficients_of(study, fit, [term])[slopes]
        if own.any():
            sizes[at] = own.sum()
            logs = (np.linalg.slogdet(each[:, own].T @ each[:, own])[1] for each in factors)
            ratios[at] = np.exp(sum(logs))
    widening = ratios ** (0.5 / sizes.clip(1))
    return frame(
        {"term": [t.name for t in terms], "df": sizes, "vif": ratios, "se_factor": widening}
    )


def culprits(study: Study, fit: Estimate) -> list[str]:
    """Return a few terms that separate completely without the others, if the strongest do."""
    strength = np.abs(fit.escape) * fit.sizes
    masks = {t.name: coefficients_of(study, fit, [t]) for t in study.encoder.terms}
    ranked = sorted(masks, key=lambda name: -strength[masks[name]].max(initial=0))

    def suffice(names: Iterable[str]) -> bool:
        chosen = np.vstack([np.arange(fit.width) == 0, *(masks[name] for name in names)])
        narrow = fit.problem.select(np.flatnonzero(chosen[:, fit.places].any(axis=0)))
        separation = find_separation(narrow, narrow.null_start())
        return separation is not None and separation.free is None

    ranked = [name for name in ranked if masks[name].any()]
    sizes = range(1, min(MOST_CULPRITS + 1, len(ranked)))
    groups = (group for size in sizes for group in combinations(ranked[:MOST_CULPRITS], size))
    return list(next(filter(suffice, groups), ()))
