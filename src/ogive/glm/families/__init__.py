"""The distributions of an outcome, one to a file."""

from ogive.glm.families.binomial import Binomial
from ogive.glm.families.family import Family
from ogive.glm.families.gaussian import Gaussian
from ogive.glm.families.multinomial import Multinomial
from ogive.glm.families.one_vs_all import OneVsAll
from ogive.glm.families.ordinal import Ordinal
from ogive.glm.families.poisson import Poisson

__all__ = [
    "Binomial",
    "Family",
    "Gaussian",
    "Multinomial",
    "OneVsAll",
    "Ordinal",
    "Poisson",
]
