"""What the exports share: a model's rules restated as tables that need no Python."""

import math
import string
import unicodedata
from collections.abc import Iterator

from ogive.errors import InputError
from ogive.model.scoring import Scorer
from ogive.tables import Encoder
from ogive.tables.cells import MISSING_LEVELS
from ogive.tables.columns import UNSEEN, Category
from ogive.tables.encoder import Factor
from ogive.tables.expressions import leaves
from ogive.tables.levels import FALSE_WORDS, TRUE_WORDS, level_key

BLANKS = "\t\n\r\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"  # These count as spaces.

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def refuse_sparse(scorer: Scorer, target: str) -> None:
    """Refuse a model that has no named columns to read."""
    if scorer.encoder.sparse is not None:
        raise InputError(
            f"A model of an svmlight file cannot be exported to {target}: it has no named columns."
        )


def required_columns(encoder: Encoder) -> list[str]:
    """Return the columns without which a row has no score."""
    if not encoder.fills:
        return list(encoder.by_name)
    return sorted({leaf.column for leaf in leaves(encoder.offset)}) if encoder.offset else []


def spellings(column: Category) -> dict[str, int]:
    """Return the code of each text that is not unseen, with single spaces and A to Z in lower case.

    Databases and runtimes agree on no more than that, so the other forms that a level takes in
    practice are written out. The model's own reading decides what each means.
    """
    texts = {*MISSING_LEVELS, *(form for level in column.levels for form in _forms(level))}
    if column.boolean:
        texts |= TRUE_WORDS | FALSE_WORDS | {"1.0", "0.0"}
    folded = sorted({text.translate(_ASCII_LOWER) for text in texts})
    return {text: code for text in folded if (code := column.code(text)) != UNSEEN}


def _forms(level: str) -> Iterator[str]:
    key = level_key(level)
    if key.lstrip("-").isdigit():
        yield from (key.lstrip("0") or "0", f"{key}.0", f"{key}.00")
    elif key.isalpha():
        yield f"{key}."
    for text in (key, level, level.lower(), level.upper(), level.title(), level.capitalize()):
        yield from (text, unicodedata.normalize("NFD", text))


def cell_keys(encoder: Encoder, factor: Factor) -> tuple[list[int], list[int]]:
    """Return a stride for each of a factor's columns, and Σ stride · code for each of its cells."""
    sizes = [len(encoder.category(name).levels) for name in factor.columns]
    strides = [math.prod(sizes[:at]) for at in range(len(sizes))]
    cells = zip(*factor.levels, strict=True)
    return strides, [sum(map(math.prod, zip(strides, cell, strict=True))) for cell in cells]
