"""Separation: directions in which a logistic likelihood rises for ever (Albert and Anderson 1984).

A *margin* is the score of a row's own class less that of one rival. The data are separated if some
direction lowers no margin and raises at least one. Every margin is then either *unbounded*, rising
without end along such a direction, or *tied*, unmoved by all of them.

A fit near the optimum shows most margins to be tied (`overlap`). A linear program settles the
others (`program`), and `guard` asks this before every fit that has unpenalised columns.
"""

from ogive.glm.separation.guard import ADVICE, FIRST_LOOK, separated_columns
from ogive.glm.separation.margins import Separation
from ogive.glm.separation.overlap import overlaps_plainly, overlaps_surely
from ogive.glm.separation.program import NO_PART, find_separation

__all__ = [
    "ADVICE",
    "FIRST_LOOK",
    "NO_PART",
    "Separation",
    "find_separation",
    "overlaps_plainly",
    "overlaps_surely",
    "separated_columns",
]
