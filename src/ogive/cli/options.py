"""The arguments and options that several commands share."""

import os
from typing import Annotated, Any

from typer import Argument, Option

from ogive.errors import InputError


def option(help: str, metavar: str, *names: str) -> Any:
    """Declare an option that takes a value."""
    return Option(*names, help=help, metavar=metavar, show_default=False)


Data = Annotated[
    list[str],
    Argument(
        metavar="DATA",
        help="CSV, TSV, Parquet, Excel or svmlight files; a glob; or - for standard input.",
    ),
]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file that `ogive fit -o` wrote.")]
Report = Annotated[str | None, option("Write a report as one HTML page.", "FILE")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]

Target = Annotated[str | None, option("The column to predict.", "COLUMN", "--target", "-t")]
Formula = Annotated[str | None, option("In place of --target: 'y ~ log(x) + a * b'.", "TEXT")]
Positive = Annotated[str | None, option("Which of two classes to model.", "CLASS")]
Family = Annotated[str | None, option("logistic or linear. [default: by the target]", "NAME")]
Degree = Annotated[int, option("Add products of numeric columns up to this degree.", "N")]
Weights = Annotated[str | None, option("Each row's weight.", "COLUMN")]
Trials = Annotated[str | None, option("The target counts successes out of these.", "COLUMN")]
Offset = Annotated[str | None, option("Added to each score, with no coefficient.", "COLUMN")]
Ignore = Annotated[list[str] | None, option("Leave these out: a,b,c.", "COLUMNS")]
Categorical = Annotated[list[str] | None, option("Take these as levels: a,b,c.", "COLUMNS")]
Cost = Annotated[str | None, option("Set the threshold by the cost of errors.", "fn=5,fp=1")]
Threshold = Annotated[float | None, option("Predict the positive class from here up.", "P")]
Memory = Annotated[
    str | None, option("Stream files that need more, such as 2GB. [default: half of free]", "SIZE")
]
Scheduler = Annotated[str | None, option("Read the files on this Dask cluster.", "ADDRESS")]
Threads = Annotated[int | None, option("The most threads to use. [default: all]", "N")]

Encoding = Annotated[str | None, option("The text encoding. [default: utf-8]", "NAME")]
Separator = Annotated[str | None, option("A character, tab or space. [default: found]", "TEXT")]
Decimal = Annotated[str | None, option("The decimal mark: . or , [default: found]", "MARK")]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether columns have names. [default: found]"),
]
Dates = Annotated[str | None, option("day-first or month-first. [default: found]", "ORDER")]
Sheet = Annotated[str | None, option("The Excel sheet. [default: found]", "NAME")]


def split_formula(data: list[str], formula: str | None) -> tuple[list[str], str | None]:
    """Take a formula that was given after the files."""
    *files, last = data
    if files and formula is None and "~" in last.lstrip("~") and not os.path.exists(last):
        return files, last
    return data, formula


def limit_threads(threads: int | None) -> None:
    """Limit the libraries that read their thread count when they are imported."""
    if threads is None:
        return
    if threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}.")
    for name in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ[name] = str(threads)


def guard_report(report: str | None, data: list[str], *others: str | None) -> None:
    """Refuse a report that cannot be written, or that would replace an input or another output."""
    if report == "-":
        raise InputError("A report is written to a file, as in --report report.html.")
    if report and any(
        each and os.path.realpath(each) == os.path.realpath(report) for each in others
    ):
        raise InputError(f"{report} is also another file of this command. Rename the report.")
    guard_output(report, data)


def guard_output(output: str | None, data: list[str], *other_inputs: str) -> None:
    """Refuse an output that cannot be written, or that would replace one of the inputs."""
    from ogive.tables.reading import expand
    from ogive.tables.writing import check_output

    if output not in (None, "-"):
        files = ["/dev/stdin" if each == "-" else each for each in expand(data)]
        check_output(str(output), [*files, *other_inputs])
