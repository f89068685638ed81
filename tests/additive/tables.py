"""Made-up tables whose true log odds are known."""

from functools import cache

import numpy as np
import polars as pl
from scipy.special import expit

import ogive

REGIONS = {"north": 0.0, "south": 0.8, "east": -0.6, "west": 0.1}


def bend(age):
    return 1.2 * np.sin(age / 12)


def people(rows=4_000, seed=0):
    """`age` bends, `dose` is straight, `noise` does nothing, and `dose` matters more to members."""
    rng = np.random.default_rng(seed)
    age, dose = rng.uniform(18, 90, rows).round(1), rng.normal(size=rows).round(3)
    region, member = rng.choice(list(REGIONS), rows), rng.random(rows) < 0.5
    income, gap = rng.lognormal(10, 1, rows).round(), rng.random(rows) < 0.1
    score = bend(age) + 0.6 * dose + np.vectorize(REGIONS.get)(region) + 1.6 * (member - 0.5) * dose
    score += np.where(gap, 1.0, -0.5 * (np.log(income) - 10))
    return pl.DataFrame(
        {
            "age": age,
            "dose": dose,
            "noise": rng.normal(size=rows).round(3),
            "income": pl.Series(income).set(pl.Series(gap), None),
            "region": region,
            "member": np.where(member, "yes", "no"),
            "ill": np.where(rng.random(rows) < expit(score), "yes", "no"),
            "grade": np.array(list("abc"))[np.digitize(score + rng.logistic(size=rows), [-0.5, 1])],
            "level": 50 + 10 * (score + rng.normal(size=rows)),
            "truth": score,
        }
    )


OUTCOMES = "ill", "grade", "level"


def fit(frame, target="ill", **options):
    ignored = [name for name in (*OUTCOMES, "truth") if name != target]
    return ogive.fit(frame, target, ignore=ignored, **options)


@cache
def fitted(target, multi_class="multinomial"):
    return fit(people(), target, multi_class=multi_class)


def visits(rows=6_000, seed=0, days=730):
    """Lateness depends on the hour, the weekday and the season, and not on the year."""
    rng = np.random.default_rng(seed)
    seconds = rng.integers(0, days * 86_400, rows)
    when = pl.Series(np.datetime64("2021-01-01", "ms") + 1000 * seconds)
    hour, weekday, month = (
        each.to_numpy() for each in (when.dt.hour(), when.dt.weekday(), when.dt.month())
    )
    score = np.cos((hour - 17) * np.pi / 12) + (weekday == 6) + np.cos((month - 7) * np.pi / 6)
    return pl.DataFrame({"when": when, "late": rng.random(rows) < expit(score - 1)})


def reviews(rows=1_500, seed=0):
    """Two of a review's words tell its verdict, and the rest are noise."""
    rng = np.random.default_rng(seed)
    liked, filler = (
        rng.random(rows) < 0.5,
        [f"word{chr(97 + k % 26)}{chr(97 + k // 26)}" for k in range(400)],
    )
    telling = {True: ["superb", "lovely", "fine"], False: ["awful", "dull", "fine"]}
    texts = [
        " ".join(rng.permutation([*rng.choice(filler, 8), *rng.choice(telling[bool(each)], 2)]))
        for each in liked ^ (rng.random(rows) < 0.08)
    ]
    return pl.DataFrame({"review": texts, "stars": rng.normal(size=rows), "liked": liked})
