"""``ogive predict``."""

import sys
from typing import Annotated

from ogive.cli import options as shared
from ogive.cli.messages import note, progress
from ogive.cli.options import option


def predict(
    model_file: shared.ModelFile,
    data: shared.Data,
    output: Annotated[
        str | None, option("Write a .csv, .tsv, .parquet or .json file.", "FILE", "--output", "-o")
    ] = None,
    keep: Annotated[list[str] | None, option("Copy these to the output: a,b,c.", "COLUMNS")] = None,
    reasons: Annotated[int, option("Add the N columns that move each score most.", "N")] = 0,
    cost: shared.Cost = None,
    threshold: shared.Threshold = None,
    threads: shared.Threads = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    dates: shared.Dates = None,
    sheet: shared.Sheet = None,
    json: shared.Json = False,
) -> None:
    """Score each row of a table with a saved model.

    It writes CSV, with a row for each input row: the kept columns, the prediction, and the
    probability of each class. Columns are matched by name.

    \b
    Examples:
      ogive predict model.json new.csv --keep id --reasons 3 -o scored.csv
      ogive predict model.json "2026-*.parquet" --cost fn=10,fp=1 -o scored.parquet
      cat new.csv | ogive predict model.json - | head
    """
    shared.limit_threads(threads)
    from ogive.model import load
    from ogive.model.frames import prediction_frame
    from ogive.tables.table import count
    from ogive.tables.writing import csv_chunks, replacing, write_table

    model = load(model_file).with_threshold(threshold, cost=cost)
    shared.guard_output(output, data, model_file)
    with progress("Scoring"):
        table = model.read(
            data,
            encoding=encoding,
            separator=separator,
            decimal=decimal,
            header=header,
            dates=dates,
            sheet=sheet,
        )
        notes = list(table.notes)
        frame = prediction_frame(
            model.scorer, table, model.scorer.score(table, notes), keep or (), reasons
        )
    for each in notes:
        note(each)
    chunks = [frame.write_json().encode(), b"\n"] if json else csv_chunks(frame)
    if output is None or output == "-":
        sys.stdout.buffer.writelines(chunks)
        return
    if json:
        with replacing(output) as file:
            file.writelines(chunks)
    else:
        write_table(frame, output)
    note(f"Wrote {count(len(frame), 'row')} to {output}.")
