"""``ogive infer``."""

import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ogive.cli import options as shared
from ogive.cli import paths
from ogive.cli.messages import note, progress, write_out
from ogive.cli.options import option, passed
from ogive.errors import InputError, OgiveWarning, check_choice, listing

if TYPE_CHECKING:
    from ogive.inference import Inference

_ENDINGS = {".txt": "text", ".md": "markdown", ".tex": "latex", ".html": "html", ".csv": "csv"}
_OUTPUT = f"Save the model (.json) or the tables ({' '.join(_ENDINGS)})."
_ESTIMATING = {
    "reference": passed(list[str], "A category's or the outcome's base level.", "COLUMN=LEVEL"),
    "firth": passed(bool, "Firth's estimator, always finite.", "", "--firth"),
    "robust": passed(str, "Sandwich errors: HC0, HC1, HC2, HC3 or none.", "KIND"),
    "cluster": passed(str, "Let rows depend within these groups.", "COLUMN"),
    "intervals": passed(str, "wald or profile. [default: wald; profile with --firth]", "KIND"),
    "level": passed(float, "The intervals' coverage. [default: 0.95]", "P"),
    "frequency": passed(bool, "Whether weights count identical rows.", ""),
}


@shared.forwarding(
    _ESTIMATING, shared.COLUMNS, shared.MISSING, shared.EXPOSURE, shared.RESOURCES, shared.READING
)
def infer(
    data: shared.Data,
    target: shared.Target = None,
    formula: shared.Formula = None,
    tests: Annotated[bool, Option("--tests", help="Test each whole term.")] = False,
    effects: Annotated[bool, Option("--effects", help="Add average marginal effects.")] = False,
    vif: Annotated[bool, Option("--vif", help="Add variance inflation.")] = False,
    form: Annotated[
        str | None, option("text (the default), markdown, latex, html or csv.", "NAME", "--format")
    ] = None,
    output: Annotated[str | None, option(_OUTPUT, "FILE", "--output", "-o")] = None,
    report: shared.Report = None,
    json: shared.Json = False,
    **options: Any,
) -> None:
    """Estimate a model that explains, with standard errors, intervals and tests.

    There is no penalty, only complete rows are used, and each category is compared with a reference
    level. Terms that are separated or aliased are named, and get no p-value.

    \b
    Examples:
      ogive infer examples/penguins.csv "sex ~ species + body_mass_g" --positive male --effects
      ogive infer births.csv "low ~ spline(age, 3) + race * smoke" --reference race=white --tests
      ogive infer births.csv "low ~ age + smoke" --cluster clinic -o table.tex
      ogive infer trial.csv --target cured --firth
    """
    from ogive.tables.writing import replacing
    from ogive.workflows.infer import infer as infer_table

    data, formula = paths.split_formula(data, formula)
    output, extras = None if output == "-" else output, (tests, effects, vif)
    saved = _saved_form(output, form, json, sum(extras))
    paths.guard_output(output, data)
    paths.guard_report(report, data, output)
    with progress("Fitting") as tell, warnings.catch_warnings():
        warnings.simplefilter("ignore", OgiveWarning)  # They are among the result's notes.
        result = infer_table(data, formula, target=target, progress=tell, **options)
        shown = _written(result, "json" if json else form or "text", extras)
    if output and saved is None:
        result.model.save(output)
    elif output and saved:
        with replacing(output) as file:
            file.write(_written(result, saved, extras, notes=True).encode())
    if json or form not in (None, "text"):
        write_out([shown.encode()])
    else:
        print(shown, end="", flush=True)
    for each in result.notes:
        note(each, "warning" if each in result.warnings else "note")
    if output:
        note(f"Saved the {'tables' if saved else 'model'} as {output}.")
    if report:
        result.report(report, *extras)
        note(f"Wrote the report to {report}.")


def _saved_form(output: str | None, form: str | None, json: bool, extras: int) -> str | None:
    """Check the choices of output, and return the form of the file, or None for a model."""
    check_choice("format", form or "text", list(_ENDINGS.values()))
    if json and form:
        raise InputError("Choose one of --json and --format.")
    ending = Path(output).suffix.lower() if output else ".json"
    saved = None if ending == ".json" else _ENDINGS.get(ending, form)
    if ending != ".json" and saved is None:
        raise InputError(f"The name {output} must end in one of {listing(['.json', *_ENDINGS])}.")
    if ending != ".json" and ending not in _ENDINGS:
        paths.guard_suffix(output, list(_ENDINGS), "a table of estimates")
    if "csv" in (form, saved) and extras > 1:
        raise InputError("CSV holds one table. Choose one of --tests, --effects and --vif.")
    return saved


def _written(
    result: "Inference", form: str, extras: tuple[bool, bool, bool], notes: bool = False
) -> str:
    """Write the tables that were asked for. In CSV, an extra one replaces the coefficients."""
    if form == "json":
        import json

        return json.dumps(_finite(result.to_dict(*extras)), indent=2) + "\n"
    if form == "text":
        return result.summary(*extras, notes=notes) + "\n"
    tables = list(result.tables(*extras).values())
    return "\n".join(result.format(form, each) for each in tables[-(form == "csv") :])


def _finite(value: Any) -> Any:
    """Write infinities, which JSON lacks, as the words that Python and JavaScript read as such."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value
