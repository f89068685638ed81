"""Write the made-up tables that the docs use. They are seeded, so every run gives the same."""

from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent


def exams(rng, rows=100):
    """Two exam marks, and whether the applicant was admitted: a straight boundary."""
    first, second = rng.uniform(30, 100, (2, rows)).round(1)
    admitted = rng.logistic(size=rows) < 0.17 * (first + second - 125)
    return pl.DataFrame({"exam_1": first, "exam_2": second, "admitted": admitted.astype(int)})


def chips(rng, rows=120):
    """Two test readings, and whether the chip passed: an oval boundary."""
    first, second = rng.uniform(-1, 1, (2, rows)).round(3)
    distance = first**2 + second**2 + 0.7 * first * second
    passed = rng.logistic(size=rows) < 7 * (0.55 - distance)
    return pl.DataFrame({"test_1": first, "test_2": second, "passed": passed.astype(int)})


def loans(rng, rows=2000):
    """Loans with numbers, categories and gaps, of which about one in five goes bad."""
    income = (rng.lognormal(10.8, 0.45, rows) // 100 * 100).astype(int)
    amount = (rng.lognormal(9.2, 0.6, rows) // 50 * 50).astype(int)
    credit = rng.normal(690, 60, rows).clip(450, 850).astype(int)
    late = rng.poisson(0.5, rows)
    purpose = rng.choice(["car", "home", "business", "education"], rows, p=[0.4, 0.3, 0.15, 0.15])
    owner = rng.random(rows) < 0.45
    score = (690 - credit) / 50 + 0.6 * late + 4 * amount / income - 0.7 * owner - 3.2
    score += 1.1 * (purpose == "business") - 0.4 * (purpose == "home")
    columns = {
        "id": np.arange(1, rows + 1),
        "amount": amount,
        "income": pl.Series(income).set(pl.Series(rng.random(rows) < 0.04), None),
        "credit_score": credit,
        "late_payments": late,
        "purpose": purpose,
        "homeowner": np.where(owner, "yes", "no"),
        "status": np.where(rng.logistic(size=rows) < score, "bad", "good"),
    }
    return pl.DataFrame(columns)


if __name__ == "__main__":
    for make in (exams, chips, loans):
        make(np.random.default_rng(1)).write_csv(HERE / f"{make.__name__}.csv")
