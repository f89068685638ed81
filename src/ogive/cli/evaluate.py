"""``ogive evaluate``."""

from ogive.cli import options as shared
from ogive.cli.messages import note, progress
from ogive.errors import InputError


def evaluate(
    model_file: shared.ModelFile,
    data: shared.Data,
    report: shared.Report = None,
    cost: shared.Cost = None,
    threshold: shared.Threshold = None,
    memory: shared.Memory = None,
    scheduler: shared.Scheduler = None,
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
    from ogive.model.parts import evaluate_parts

    model = load(model_file).with_threshold(threshold, cost=cost)
    shared.guard_report(report, data, model_file)
    if report and "-" in data and memory:
        raise InputError("A report reads the rows again, so streamed data must be in a file.")
    notes: list[str] = []
    with progress("Scoring") as tell:
        parts = model.open(
            data,
            memory,
            scheduler,
            tell,
            encoding=encoding,
            separator=separator,
            decimal=decimal,
            header=header,
            dates=dates,
            sheet=sheet,
        )
        evaluation = evaluate_parts(model.scorer, parts, notes)
    for each in notes:
        note(each)
    if json:
        display.print_json(evaluation)
    else:
        display.show(*display.evaluation_sections(model, evaluation))
    if report:
        model.report(report, parts)
        note(f"Wrote the report to {report}.")
