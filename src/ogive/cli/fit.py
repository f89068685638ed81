"""``ogive fit``."""

from typing import Annotated, Any

from typer import Option

from ogive.cli import options as shared
from ogive.cli import paths
from ogive.cli.messages import note, progress
from ogive.cli.options import option, passed
from ogive.errors import InputError

_SHAPING = {
    "linear": passed(bool, "Fit straight lines only.", "", "--linear"),
    "pairs": passed(list[str], "The most pairs of columns, or the pairs: a:b,c:d.", "N|PAIRS"),
    "increasing": passed(list[str], "Let the effects of these only rise.", "COLUMNS"),
    "decreasing": passed(list[str], "Let the effects of these only fall.", "COLUMNS"),
    "text": passed(list[str], "Read these as words.", "COLUMNS"),
    "group": passed(str, "Tune and report on unseen groups.", "COLUMN"),
    "time": passed(str, "Tune and report on later rows.", "COLUMN"),
}
_FITTING = {
    "lam": passed(float, "One penalty, on straight lines. [default: tuned]", "X", "--lambda"),
    "rule": passed(str, "Tune to the least loss (min, the default) or by 1se.", "NAME"),
    "l1_ratio": passed(float, "From 0 (ridge, the default) to 1 (lasso).", "X"),
    "standardize": passed(bool, "Penalise columns on a common scale. [default: yes]", ""),
    "multi_class": passed(str, "multinomial (the default) or ovr.", "NAME"),
    "solver": passed(str, "auto, gd, cg, bfgs, lbfgs, newton, newton-cg or normal.", "NAME"),
    "learning_rate": passed(float, "A fixed step for --solver gd.", "X"),
    "max_iter": passed(int, "The most iterations of each fit.", "N"),
}


@shared.forwarding(
    shared.COLUMNS,
    shared.MISSING,
    shared.EXPOSURE,
    _SHAPING,
    shared.DEGREE,
    _FITTING,
    shared.RESOURCES,
    shared.READING,
)
def fit(
    data: shared.Data,
    target: shared.Target = None,
    formula: shared.Formula = None,
    output: Annotated[str | None, option("Save the model here.", "FILE", "--output", "-o")] = None,
    report: shared.Report = None,
    json: shared.Json = False,
    columns: Annotated[bool, Option("--columns", help="List what was done with each.")] = False,
    cost: shared.Cost = None,
    threshold: shared.Threshold = None,
    **options: Any,
) -> None:
    """Fit a model that predicts one column from the others.

    It types each column, gives it a curve or an effect for each level, adds the pairs of columns
    that earn their place, and reports quality on rows that the fit did not see.

    \b
    Examples:
      ogive fit examples/penguins.csv --target species
      ogive fit loans.csv --target status --positive bad --cost fn=5,fp=1 -o model.json
      ogive fit loans.csv --target status --decreasing income --group customer
      ogive fit loans.csv "status ~ log(amount) + spline(age, 4) + region * member"
      ogive fit exams.txt --target 3 --degree 6 --lambda 1
    """
    from ogive.cli import display
    from ogive.workflows.fit import fit as fit_table

    data, formula = paths.split_formula(data, formula)
    if output == "-":
        raise InputError("A model is saved to a file. For results on standard output, use --json.")
    paths.guard_output(output, data)
    paths.guard_suffix(output, [".json"], "a model")
    paths.guard_report(report, data, output)
    with progress("Reading") as tell:
        model = fit_table(
            data, target, formula=formula, cost=cost, threshold=threshold, progress=tell, **options
        )
    if output:
        model.save(output)
    if json:
        display.print_json(display.fit_facts(model))
    else:
        display.show(*display.fit_sections(model, columns))
    if output:
        note(f"Saved the model as {output}.")
    if report:
        model.report(report)
        note(f"Wrote the report to {report}.")
