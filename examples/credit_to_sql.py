"""A credit model, from a German spreadsheet's export to a query that runs in SQLite."""

import sqlite3
import tempfile
from pathlib import Path

import numpy as np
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


# A missed bad loan costs as much as five refused good ones.
with tempfile.TemporaryDirectory() as folder:
    export = Path(folder) / "kredite.csv"
    export.write_bytes(as_exported(loans))
    model = ogive.fit(export, "status", positive="bad", cost="fn=5,fp=1")

print(*model.summary.notes, sep="\n")
for column in model.summary.columns:
    print(f"  {column.name:<15}{column.role:<10}{column.detail}")
print(f"Held-out AUC {model.summary.held_out['auc']:.3f}, threshold {model.threshold:.3f}")

# The bank's database holds the same loans as plain numbers and text.
database = sqlite3.connect(":memory:")
database.execute(f"CREATE TABLE loans ({', '.join(loans.columns)})")
database.executemany(f"INSERT INTO loans VALUES ({', '.join('?' * loans.width)})", loans.rows())
database.execute(f"CREATE VIEW scores AS {model.to_sql('sqlite', table='loans', keep=['id'])}")
in_sql = [p_bad for (p_bad,) in database.execute("SELECT p_bad FROM scores ORDER BY id")]
database.close()

difference = np.abs(in_sql - model.predict_proba(loans)[:, 0]).max()
print(f"SQLite scored {len(in_sql):,} loans, within {difference:.0e} of the model.")
