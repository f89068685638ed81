"""``ogive evaluate``."""

from ogive.cli import options as shared
from ogive.cli.messages import note, progress


def evaluate(
    model_file: shared.ModelFile,
    data: shared.Data,
    report: shared.Report = None,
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
    """Measure a saved model on a table that has the outcome.

    It gives log loss, AUC, average precision, Brier score, accuracy, the confusion matrix and
    calibration; or RMSE, MAE and R² for a linear model. Use rows that the model was not fitted to.

    \b
    Examples:
      ogive evaluate model.json test.csv
      ogive evaluate model.json test.csv --cost fn=5,fp=1 --json
    """
    shared.limit_threads(threads)
    from ogive.cli import display
    from ogive.model import load

    model = load(model_file).with_threshold(threshold, cost=cost)
    shared.guard_report(report, data, model_file)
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
        evaluation = model.scorer.evaluate(table, notes)
    for each in notes:
        note(each)
    if json:
        display.print_json(evaluation)
    else:
        display.show(*display.evaluation_sections(model, evaluation))
    if report:
        model.report(report, table)
        note(f"Wrote the report to {report}.")
