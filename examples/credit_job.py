"""The credit job: from a spreadsheet's export to a scorecard, its SQL, and next month's check."""

import sqlite3
import tempfile
from pathlib import Path

import polars as pl

import ogive

loans = pl.read_csv(Path(__file__).with_name("loans.csv"))


def as_exported(loans):
    """Write the loans with a title, semicolons, 1.234,00 €, stray capitals and a total."""

    def euros(amount):
        return "" if amount is None else f"{amount:,.2f} €".translate(str.maketrans(",.", ".,"))

    lines = ["Kreditübersicht 2024", "", ";".join(loans.columns)]
    for row in loans.iter_rows(named=True):
        row |= {"amount": euros(row["amount"]), "income": euros(row["income"])}
        if row["id"] % 7 == 0:
            row["purpose"] = row["purpose"].upper() + " "
        lines.append(";".join(map(str, row.values())))
    lines.append(f"Summe;{euros(loans['amount'].sum())};;;;;;")
    return "\r\n".join(lines).encode("cp1252")


with tempfile.TemporaryDirectory() as folder:
    export = Path(folder) / "kredite.csv"
    export.write_bytes(as_exported(loans))
    card = ogive.scorecard(export, "status", positive="bad", decreasing="income,credit_score")

print(*card.summary.notes, sep="\n")
with pl.Config(tbl_rows=-1, fmt_str_lengths=40, float_precision=3):
    print(card.points, card.cutoffs(), sep="\n")
print(f"Held-out Gini {card.summary.held_out['gini']:.3f}, KS {card.summary.held_out['ks']:.3f}")

# The bank's database holds the same loans as plain numbers and text.
database = sqlite3.connect(":memory:")
database.execute(f"CREATE TABLE loans ({', '.join(loans.columns)})")
database.executemany(f"INSERT INTO loans VALUES ({', '.join('?' * loans.width)})", loans.rows())
query = card.to_sql("sqlite", table="loans", keep="id", reasons=2)
in_sql = pl.read_database(f"{query} ORDER BY id", database)
database.close()
print(in_sql.filter(pl.col("points") < 500).select("id", "points", "reason_1", "reason_2").head())

# A month later, a broker sends larger loans, and often leaves out the income.
next_month = loans.drop("status").sample(600, seed=1)
next_month = next_month.with_columns(
    pl.col("amount") * 1.5, income=pl.when(pl.col("id") % 4 > 0).then("income")
)
drift = card.drift(next_month)
with pl.Config(fmt_str_lengths=60, float_precision=3):
    print(drift)
