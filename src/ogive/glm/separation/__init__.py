"""Separation: directions in which a logistic likelihood rises for ever.

A *contest* is a row's own class against one rival, and its *margin* is the difference of their
scores. The data are separated if some direction lowers no margin and raises at least one. Every
contest is then either *won*, by moving far enough along such a direction, or *tied* in all of them.

The fit itself shows most contests to be tied (`overlap`). A linear program settles the others
(`program`), and `guard` makes this part of every fit with unpenalised columns.
"""

from ogive.glm.separation.contests import Separation
from ogive.glm.separation.guard import guard_fit
from ogive.glm.separation.overlap import overlaps_plainly, overlaps_surely
from ogive.glm.separation.program import find_separation

__all__ = ["Separation", "find_separation", "guard_fit", "overlaps_plainly", "overlaps_surely"]
