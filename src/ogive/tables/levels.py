"""The levels of a category: which spellings are one level, and in what order they stand."""

import math
import re
import string
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ogive.tables.cells import MISSING_BOOLEANS, MISSING_LEVELS, tidy

MISSING_LABEL = "(missing)"
TRUE_WORDS = frozenset({"true", "yes", "y", "t", "1"})
FALSE_WORDS = frozenset({"false", "no", "n", "f", "0"})

_DECIMAL = re.compile(r"(-?\d+)[.,](\d*?)0*")
_RUN = re.compile(r"((?:^-)?\d+(?:\.\d+)?)", re.ASCII)
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_CODE = re.compile(r"[A-Z]{2,5}")


class Levels(NamedTuple):
    """What a column's distinct texts come to."""

    levels: list[str]
    missing: str | None  # The label for missing cells, if there were any. It is not in `levels`.
    boolean: bool
    merged: list[tuple[str, str]]  # Other spellings, each with the level that it joined.


def level_key(text: str, boolean: bool = False) -> str:
    """Return what all spellings of a level share. ``1.0`` is ``1``, and ``Yes.`` is ``yes``."""
    key = tidy(text).casefold()
    if key.endswith("0") and (parts := _DECIMAL.fullmatch(key)) and not parts[2]:
        key = parts[1]
    elif key.endswith(".") and key[:-1].isalpha() and len(key) > 2:
        key = key[:-1]
    if boolean:
        return "true" if key in TRUE_WORDS else "false" if key in FALSE_WORDS else key
    return key


def ascii_key(text: str) -> str:
    """Return text with single spaces and A to Z in lower case, which any database can do too."""
    return " ".join(filter(None, text.split(" "))).translate(_ASCII_LOWER)


def natural_order(level: str) -> tuple[list[str | float], int]:
    """Return a sort key under which ``<40``, ``40-79`` and ``120+`` stand in that order."""
    key = level_key(level)
    side = {"<": -1, "≤": -1, ">": 1, "≥": 1}.get(key[:1], 0)
    parts = _RUN.split(key.lstrip("<>≤≥=([ "))
    runs: list[str | float] = [float(part) if at % 2 else part for at, part in enumerate(parts)]
    if side and len(runs) > 1:
        runs[1] = math.nextafter(float(runs[1]), side * math.inf)
    return runs, side


def find_levels(texts: Sequence[str], counts: Sequence[int]) -> Levels:
    """Merge texts into levels, each named by its commonest spelling."""
    keys = [level_key(text) for text in texts]
    words = set(keys) - MISSING_BOOLEANS
    boolean = words <= TRUE_WORDS | FALSE_WORDS and bool(words & TRUE_WORDS and words & FALSE_WORDS)
    absent = MISSING_BOOLEANS if boolean else MISSING_LEVELS
    if "na" in keys and not boolean and _are_codes(text.strip() for text in texts):
        absent -= {"na"}
    labels: dict[str, str] = {}
    blanks, merged = set(), []
    for at in sorted(range(len(texts)), key=lambda at: (-counts[at], texts[at])):
        label = " ".join(unicodedata.normalize("NFC", texts[at]).split())
        key = level_key(label, boolean) if boolean else keys[at]
        if key in absent:
            blanks.add(label)
        elif key in labels:
            merged.append((texts[at], labels[key]))
        else:
            labels[key] = key if key.lstrip("-").isdigit() else label
    missing = None if not blanks else (len(blanks) == 1 and blanks.pop()) or MISSING_LABEL
    return Levels(sorted(labels.values(), key=natural_order), missing, boolean, merged)


def _are_codes(texts: Iterable[str]) -> bool:
    """Say whether "NA" stands among codes like US or EMEA, and so names a place."""
    codes = [text for text in texts if _CODE.fullmatch(text) and text.lower() not in MISSING_LEVELS]
    return len(codes) >= 3 or any(len(code) == 2 for code in codes)
