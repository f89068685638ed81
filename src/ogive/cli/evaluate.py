"""``ogive evaluate``."""

from typing import Any

from ogive.cli import options as shared
from ogive.cli import paths
from ogive.cli.messages import note, progress
from ogive.errors import InputError


@shared.forwarding(shared.RESOURCES, shared.READING)
def evaluate(
    model_file: shared.ModelFile,
    data: shared.Data,
    report: shared.Report = None,
    cost: shared.Cost = None,
    threshold: shared.Threshold = None,
    json: shared.Json = False,
    **options: Any,
) -> None:
    """Measure a saved model on a table that has the outcome.

    It gives log loss, AUC, average precision, Brier score, accuracy, the confusion matrix and
    calibration; or RMSE, MAE and R² for a linear model. Use rows that the model was not fitted to.

    \b
    Examples:
      ogive evaluate model.json test.csv
      ogive evaluate model.json test.csv --cost fn=5,fp=1 --json
    """
    from ogive.cli import display
    from ogive.model import load
    from ogive.model.parts import evaluate_parts

    model = load(model_file).with_threshold(threshold, cost=cost)
    paths.guard_report(report, data, model_file)
    if report and "-" in data and "memory" in options:
        raise InputError("A report reads the rows again, so streamed data must be in a file.")
    with progress("Scoring") as tell:
        parts = model.open(data, progress=tell, **options)
        evaluation = evaluate_parts(model.scorer, parts)
    if json:
        display.print_json(evaluation)
    else:
        display.show(*display.evaluation_sections(model, evaluation))
    if report:
        model.report(report, parts)
        note(f"Wrote the report to {report}.")
