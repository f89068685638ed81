"""What a result says in words: its title, its facts, its headings and its cautions."""

from collections.abc import Iterator

import polars as pl

from ogive.errors import listing
from ogive.inference.formats import Text, escape, number, p_value, render, visible
from ogive.inference.goodness import Statistics
from ogive.inference.protocol import Result
from ogive.inference.study import Study
from ogive.tables.columns import as_factor

# With fewer clusters than this, sandwich errors are known to be too small.
FEW_CLUSTERS = 30
# A sum of squares that is this share of the total is rounding.
ROUNDING = 1e-26


def title(study: Study, firth: bool) -> str:
    """Say what is modelled."""
    outcome = study.outcome
    if len(outcome.classes) > 2:
        reference = outcome.classes[study.reference_class]
        return f"Multinomial logistic regression of {outcome.name}, against {reference}"
    kind = "Firth logistic" if firth else outcome.family.capitalize()
    return f"{kind} regression of {outcome.describe()}"


def reference_levels(study: Study) -> dict[str, str]:
    """Return the level that each category's coefficients and effects are measured from."""
    columns = (
        as_factor(study.encoder.by_name[name])
        for term in study.encoder.terms
        for name in term.variables
    )
    return {
        column.name: column.levels[study.references.get(column.name, 0)]
        for column in columns
        if column
    }


def separation(result: Result, complete: bool, culprits: list[str]) -> str:
    """Name the terms with no finite estimate, and say what to do."""
    remedy = (
        "Firth's estimator gives finite ones: firth=True, or --firth."
        if len(result.classes) == 2
        else "Merge rare classes or levels, or use Firth's estimator (--firth) on two classes."
    )
    if complete:
        cause = f"{listing(culprits)} alone" if culprits else listing(result.separated)
        return (
            f"Complete separation: the outcome is predicted perfectly by {cause}, so no "
            f"coefficient has a finite estimate, and other signs may fit as well. {remedy}"
        )
    return (
        "Quasi-complete separation: the outcome is predicted perfectly in some rows, so there is "
        f"no finite estimate for {listing(result.separated)}. "
        f"The others are at their limits. {remedy}"
    )


def cautions(result: Result) -> Iterator[str]:
    """Yield what else makes the figures less than they seem."""
    statistics = result.statistics
    if not result.converged:
        yield "The fit stopped short of its optimum, so these figures are not final."
    if statistics.sigma is not None and statistics.df_residual <= 0:
        yield "There are as many coefficients as rows, which leaves nothing to measure errors by."


def remarks(statistics: Statistics) -> Iterator[str]:
    """Yield milder doubts about the standard errors."""
    if statistics.clusters and statistics.clusters < FEW_CLUSTERS:
        yield f"With only {statistics.clusters} clusters, the errors are likely too small."
    if statistics.sigma is not None and statistics.deviance < ROUNDING * statistics.null_deviance:
        yield "The fit is exact, so its errors and p-values measure only rounding."


def facts(result: Result) -> Iterator[tuple[str, str]]:
    """Yield the lines that stand above the table."""
    found, method = result.statistics, result.method
    rows = f"{found.rows:,}" + f" of {result.rows_read:,}" * (found.rows < result.rows_read)
    weighted = found.observations != found.rows
    yield "rows", rows + f", standing for {found.observations:,.10g} observations" * weighted
    if result.references:
        yield "references", ", ".join(f"{name} = {at}" for name, at in result.references.items())
    errors = f"robust ({method.robust})" if method.robust else "from the model"
    if method.cluster:
        errors = f"clustered by {method.cluster} ({found.clusters:,} clusters)"
    kind = "penalised profile" if method.firth else "profile"
    kind = f"{kind} likelihood" if method.intervals == "profile" and result.classes else "Wald"
    yield "errors", errors
    yield "intervals", f"{100 * method.level:.10g}%, {kind}"
    yield "likelihood", f"log {found.log_likelihood:.2f}, AIC {found.aic:.2f}, BIC {found.bic:.2f}"
    spare = f"on {found.df_residual:,.10g} df"
    if found.sigma is None:
        yield "deviance", f"{found.deviance:.2f} {spare}; null {found.null_deviance:.2f}"
        yield "pseudo-R²", f"McFadden {found.mcfadden_r2:.4f}, Nagelkerke {found.nagelkerke_r2:.4f}"
    else:
        yield "residual SD", f"{number(found.sigma)} {spare}"
        yield "R²", f"{found.r_squared:.4f}, adjusted {found.adjusted_r_squared:.4f}"
    if found.p_value is not None:
        chance = p_value(found.p_value).replace("<", "< ")
        test = f"{result.test_name} = {number(found.statistic)} on {found.df} df"
        yield "all slopes", f"{test}, p {'' if '<' in chance else '= '}{chance}"


def headings(result: Result, table: pl.DataFrame) -> dict[str, str]:
    """Return a short heading for the columns of one of a result's tables."""
    tail = 50 * (1 - result.method.level)
    low, high = f"{tail:.10g}%", f"{100 - tail:.10g}%"
    ratio = "z" if result.classes else "t"
    return {
        "std_error": "std. error",
        "statistic": ratio if "std_error" in table.columns else result.test_name,
        "p_value": "p",
        "lr_p_value": "p (LR)",
        "conf_low": low,
        "conf_high": high,
        "odds_ratio": "odds ratio",
        "odds_ratio_low": f"OR {low}",
        "odds_ratio_high": f"OR {high}",
        "vif": "VIF",
        "se_factor": "widens errors by",
        "note": "",
    }


def summary(result: Result, tables: dict[str, pl.DataFrame], notes: list[str]) -> Text:
    """Set out a result and some of its tables, each under its caption, as text and as HTML."""
    lines = [(name, visible(fact)) for name, fact in facts(result)]
    heading, notes = visible(result.title), [visible(each) for each in notes]
    text = [f"{heading}\n" + "".join(f"  {name:<12}{fact}\n" for name, fact in lines)]
    page = [f"<p><strong>{escape(heading)}</strong><br>\n"]
    page += ["<br>\n".join(escape(f"{name}: {fact}") for name, fact in lines), "</p>\n"]
    for caption, table in tables.items():
        names = headings(result, table)
        text.append(f"{caption}\n" * bool(caption) + render(table, "text", names))
        page.append(f"<p>{caption}</p>\n" * bool(caption) + render(table, "html", names))
    text += ["".join(f"{each}\n" for each in notes)] * bool(notes)
    whole = Text("\n".join(text).rstrip())
    whole.html = "".join([*page, *(f"<p>{escape(each)}</p>\n" for each in notes)])
    return whole
