"""The files that a command is given, and those that it may write."""

import os

from ogive.errors import InputError


def split_formula(data: list[str], formula: str | None) -> tuple[list[str], str | None]:
    """Take a formula that was given after the files."""
    *files, last = data
    if files and formula is None and "~" in last.lstrip("~") and not os.path.exists(last):
        return files, last
    return data, formula


def guard_report(report: str | None, data: list[str], *others: str | None) -> None:
    """Refuse a report that cannot be written, or that would replace an input or another output."""
    if report == "-":
        raise InputError("A report is written to a file, as in --report report.html.")
    if report and any(
        each and os.path.realpath(each) == os.path.realpath(report) for each in others
    ):
        raise InputError(f"{report} is also another file of this command. Rename the report.")
    guard_output(report, data)
    guard_suffix(report, [".html", ".htm"], "a report")


def guard_suffix(output: str | None, allowed: list[str], what: str) -> None:
    """Refuse, before any work is done, a name that promises another format."""
    from ogive.tables.writing import check_suffix

    check_suffix(output or "", allowed, what)


def guard_output(output: str | None, data: list[str], *other_inputs: str) -> None:
    """Refuse an output that cannot be written, or that would replace one of the inputs."""
    from ogive.tables.reading import expand
    from ogive.tables.writing import check_output

    if output not in (None, "-"):
        files = ["/dev/stdin" if each == "-" else each for each in expand(data)]
        check_output(str(output), [*files, *other_inputs])
