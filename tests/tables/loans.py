"""A small made-up table with a column of each kind, for the tests of tables and all above them."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

PENGUINS = Path(__file__).resolve().parents[2] / "examples" / "penguins.csv"


def loans(rows=160, seed=0):
    rng = np.random.default_rng(seed)
    amount = rng.uniform(100, 9000, rows).round(2)
    rate = rng.uniform(-5, 30, rows).round(1)
    city = rng.choice(["Paris", "Zürich", "New York"], rows)
    member = rng.choice(["yes", "no"], rows)
    score = amount / 3000 + rate / 10 + (city == "Paris") - (member == "yes") - 3.5
    return pl.DataFrame(
        {
            "loan_id": np.arange(1, rows + 1),
            "opened": [date(2023, 1, 1) + timedelta(int(n)) for n in rng.integers(0, 600, rows)],
            "amount": amount,
            "rate": rate,
            "city": [None if at % 13 == 5 else str(each) for at, each in enumerate(city)],
            "member": member,
            "age": [None if at % 11 == 3 else int(rng.integers(18, 80)) for at in range(rows)],
            "status": np.where(rng.logistic(size=rows) < score, "bad", "good"),
        }
    )


def grid(frame):
    """The header and the rows as lists of text."""
    rows = [["" if cell is None else str(cell) for cell in row] for row in frame.rows()]
    return [frame.columns, *rows]


def lines(rows, separator=",", end="\n"):
    def quoted(cell):
        return f'"{cell}"' if separator in cell else cell

    return "".join(separator.join(map(quoted, row)) + end for row in rows)


def saved(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
