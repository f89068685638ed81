"""``ogive compare``."""

import os
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ogive.cli import options as shared
from ogive.cli.messages import note, progress
from ogive.cli.options import option
from ogive.errors import InputError

if TYPE_CHECKING:
    from ogive.workflows.compare import Comparison

_STYLES = {"converged": "green", "diverged": "red"}


def compare(
    data: shared.Data,
    target: shared.Target = None,
    formula: shared.Formula = None,
    learning_rate: Annotated[
        list[str] | None, option("Steps for gradient descent. [default: 0.01 0.1 1]", "X...")
    ] = None,
    plot: Annotated[str | None, option("Draw the costs in a .png, .svg or .pdf.", "FILE")] = None,
    lam: Annotated[float, option("The L2 penalty. [default: 1]", "X", "--lambda")] = 1.0,
    max_iter: Annotated[int, option("The most iterations of each. [default: 400]", "N")] = 400,
    standardize: Annotated[bool, Option(help="Centre and scale numeric columns.")] = True,
    positive: shared.Positive = None,
    family: shared.Family = None,
    ignore: shared.Ignore = None,
    categorical: shared.Categorical = None,
    weights: shared.Weights = None,
    degree: shared.Degree = 1,
    threads: shared.Threads = None,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    decimal: shared.Decimal = None,
    header: shared.Header = None,
    dates: shared.Dates = None,
    sheet: shared.Sheet = None,
    json: shared.Json = False,
) -> None:
    """Race gradient descent against the methods that need no learning rate.

    Gradient descent at each rate, conjugate gradient, BFGS, L-BFGS and Newton's method all start
    from zero on the table's cost.

    \b
    Examples:
      ogive compare examples/exams.csv --target admitted --plot solvers.png
      ogive compare exams.txt --target 3 --no-standardize --learning-rate 0.001 0.01 0.1
    """
    shared.limit_threads(threads)
    from ogive.cli import display
    from ogive.workflows import compare as workflow

    data, rates = _split_rates(data, learning_rate or [])
    data, formula = shared.split_formula(data, formula)
    if plot is not None:
        from ogive.plot.files import image_format

        image_format(plot)
        shared.guard_output(plot, data)
    with progress("Reading") as report:
        comparison = workflow.compare(
            data,
            target,
            formula=formula,
            learning_rate=rates or workflow.LEARNING_RATES,
            lam=lam,
            max_iter=max_iter,
            standardize=standardize,
            positive=positive,
            family=family,
            degree=degree,
            weights=weights,
            ignore=ignore or (),
            categorical=categorical or (),
            threads=threads,
            progress=report,
            encoding=encoding,
            separator=separator,
            decimal=decimal,
            header=header,
            dates=dates,
            sheet=sheet,
        )
    for each in comparison.notes:
        note(each)
    if json:
        display.print_json(_facts(comparison))
    else:
        _show(comparison)
    if plot is not None:
        comparison.plot(plot)
        note(f"Drew the costs in {plot}.")


def _split_rates(data: list[str], given: list[str]) -> tuple[list[str], list[float]]:
    """Gather the rates. An option takes one value, so those after the first arrive as files."""
    strays = [each for each in data if given and _rates(each) and not os.path.exists(each)]
    for each in given:
        if not _rates(each):
            raise InputError(f"learning_rate must be a positive number, not {each!r}.")
    if not (files := [each for each in data if each not in strays]):
        raise InputError("Name the data file, as in: ogive compare exams.csv --target admitted")
    return files, [rate for each in given + strays for rate in _rates(each)]


def _rates(text: str) -> list[float]:
    try:
        return [float(each) for each in text.replace(",", " ").split()]
    except ValueError:
        return []


def _facts(comparison: "Comparison") -> dict[str, Any]:
    runs = [
        row | {"history": run.history.tolist(), "history_evaluations": run.evaluations.tolist()}
        for row, run in zip(comparison.table.to_dicts(), comparison.runs, strict=True)
    ]
    return vars(comparison) | {"runs": runs}


def _show(comparison: "Comparison") -> None:
    from ogive.cli.display import grid, section, show, text

    rows = [
        (
            row["solver"],
            text(row["result"], _STYLES.get(row["result"], "yellow")),
            f"{row['iterations']:,}",
            f"{row['evaluations']:,}",
            f"{row['cost']:#.8g}",
            f"{row['excess']:.1e}",
            f"{row['seconds']:.3f}",
        )
        for row in comparison.table.to_dicts()
    ]
    header = ("", "", "iterations", "evaluations", "cost", "above optimum", "seconds")
    remark = (
        f"{comparison.rows:,} rows, {comparison.coefficients:,} coefficients, "
        f"λ = {comparison.lam:g}, {'standardised' if comparison.standardized else 'raw'} columns"
    )
    footing = f"The optimum is {comparison.optimum:#.8g}. Newton also takes a Hessian at each step."
    show(
        section(f"Solvers for {comparison.outcome}", remark, grid("<<>>>>>", header, rows)),
        text(footing, "dim"),
    )
    if any(run.result in ("diverged", "oscillating") for run in comparison.runs):
        note("A rate that diverges or oscillates is too large for these columns.")
