"""``ogive fit``."""

from typing import Annotated

from typer import Option

from ogive.cli import options as shared
from ogive.cli.messages import note, progress
from ogive.cli.options import option
from ogive.errors import InputError


def fit(
    data: shared.Data,
    target: shared.Target = None,
    formula: shared.Formula = None,
    output: Annotated[str | None, option("Save the model here.", "FILE", "--output", "-o")] = None,
    report: shared.Report = None,
    positive: shared.Positive = None,
    family: shared.Family = None,
    ignore: shared.Ignore = None,
    categorical: shared.Categorical = None,
    weights: shared.Weights = None,
    trials: shared.Trials = None,
    offset: shared.Offset = None,
    degree: shared.Degree = 1,
    lam: Annotated[float | None, option("The penalty. [default: tuned]", "X", "--lambda")] = None,
    l1_ratio: Annotated[float, option("From 0 (ridge, the default) to 1 (lasso).", "X")] = 0.0,
    standardize: Annotated[bool, Option(help="Penalise columns on a common scale.")] = True,
    multi_class: Annotated[
        str, option("multinomial (the default) or ovr.", "NAME")
    ] = "multinomial",
    solver: Annotated[
        str, option("auto, gd, cg, bfgs, lbfgs, newton, newton-cg or normal.", "NAME")
    ] = "auto",
    learning_rate: Annotated[float | None, option("A fixed step for --solver gd.", "X")] = None,
    max_iter: Annotated[int | None, option("The most iterations of each fit.", "N")] = None,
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
    """Fit a model that predicts one column from the others.

    It types each column, fills missing values, tunes the penalty, and reports quality on rows that
    the fit did not see.

    \b
    Examples:
      ogive fit examples/penguins.csv --target species
      ogive fit loans.csv --target status --positive bad --cost fn=5,fp=1 -o model.json
      ogive fit loans.csv "status ~ log(amount) + spline(age, 4) + region * member"
      ogive fit exams.txt --target 3 --degree 6 --lambda 1
    """
    shared.limit_threads(threads)
    from ogive.cli import display
    from ogive.workflows.fit import fit as fit_table

    data, formula = shared.split_formula(data, formula)
    if output == "-":
        raise InputError("A model is saved to a file. For results on standard output, use --json.")
    shared.guard_output(output, data)
    shared.guard_report(report, data, output)
    with progress("Reading") as tell:
        model = fit_table(
            data,
            target,
            formula=formula,
            positive=positive,
            family=family,
            lam=lam,
            l1_ratio=l1_ratio,
            degree=degree,
            multi_class=multi_class,
            solver=solver,
            learning_rate=learning_rate,
            max_iter=max_iter,
            standardize=standardize,
            weights=weights,
            trials=trials,
            offset=offset,
            ignore=ignore or (),
            categorical=categorical or (),
            cost=cost,
            threshold=threshold,
            memory=memory,
            scheduler=scheduler,
            threads=threads,
            encoding=encoding,
            separator=separator,
            decimal=decimal,
            header=header,
            dates=dates,
            sheet=sheet,
            progress=tell,
        )
    if output:
        model.save(output)
    for each in model.summary.notes:
        note(each)
    if json:
        display.print_json(display.fit_facts(model))
    else:
        display.show(*display.fit_sections(model))
    if output:
        note(f"Saved the model as {output}.")
    if report:
        model.report(report)
        note(f"Wrote the report to {report}.")
