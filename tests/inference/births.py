"""A made-up table with an outcome of each kind."""

import numpy as np
import pandas as pd


def births(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "age": rng.uniform(16, 45, rows),
            "income": rng.lognormal(3, 0.5, rows),
            "race": rng.choice(["black", "other", "white"], rows),
            "smoke": rng.integers(0, 2, rows),
            "clinic": rng.integers(0, 40, rows),
            "copies": rng.integers(1, 4, rows),
        }
    )
    score = 0.01 * (data.age - 28) ** 2 + 0.8 * data.smoke - 0.7 * (data.race == "white") - 1
    data["low"] = (score + rng.logistic(size=rows) > 0).astype(int)
    data["weight"] = 3.3 - 0.3 * score + rng.normal(size=rows) * (0.2 + 0.3 * data.smoke)
    utility = np.outer(score, [0, 1, -0.5]) + rng.gumbel(size=(rows, 3))
    data["birth"] = np.array(["early", "late", "term"])[utility.argmax(axis=1)]
    return data


def close(found, expected, rtol=1e-8, atol=0.0):
    found, expected = (np.asarray(each, float).ravel() for each in (found, expected))
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=atol, equal_nan=False)
