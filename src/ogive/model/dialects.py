"""How SQLite, PostgreSQL and DuckDB each say the few things that an exported model needs.

Users' text enters SQL through `Dialect.name` and `Dialect.literal` alone.
"""

import math
import string
from dataclasses import dataclass

from ogive.errors import InputError
from ogive.model.portable import BLANKS, INVISIBLES
from ogive.tables.cells import MISSING_VALUES
from ogive.tables.outcome import Label


def _any_of(characters: str) -> str:
    """Write a regular expression for a run of some characters, which need not be printable."""
    return "'[' || " + " || ".join(f"chr({ord(each)})" for each in characters) + " || ']+'"


_TEXT = "coalesce(CAST({0} AS text), '')"
_VISIBLE = f"regexp_replace({_TEXT}, {_any_of(INVISIBLES)}, '', 'g')"
_SINGLE_SPACED = f"trim(regexp_replace({_VISIBLE}, {_any_of(' ' + BLANKS)}, ' ', 'g'))"


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Templates in which ``{0}`` stands for a column, and a database's limits.

    Attributes
    ----------
    number, date : str
        A column as a double, or as days since 1970. NULL if it is missing.
    text : str
        A column with single spaces, which sorts by code point.
    lower : str
        Such text with A to Z in lower case.
    is_text : str
        Whether a cell is stored as text.
    missing : str or None
        Whether a cell means "missing", where `number` and `date` are NULL for nonsense too.
    fence : str
        Ends a step, so that the planner does not paste its expressions into each later use.
    """

    title: str
    number: str = "nullif(CAST({0} AS double precision), CAST('NaN' AS double precision))"
    date: str = "CAST(extract(epoch FROM {0}) AS double precision) / 86400"
    text: str
    lower: str = "lower({0})"
    is_text: str
    missing: str | None = None
    infinity: str = "CAST('Infinity' AS double precision)"
    greatest: str = "greatest"
    fence: str = ""
    escapes: bool = False
    most_columns: float = math.inf
    longest_name: float = math.inf

    def name(self, name: str) -> str:
        """Quote an identifier."""
        return self._quote(name, '"')

    def output(self, name: str) -> str:
        """Quote the name of a result column, which the database must not shorten."""
        if len(name.encode()) > self.longest_name:
            raise InputError(
                f"{self.title} cannot name a column {name!r}: "
                f"its limit is {self.longest_name} bytes."
            )
        return self.name(name)

    def literal(self, value: Label) -> str:
        """Write a value. A float has an exponent, so that it is not taken for a decimal."""
        if isinstance(value, str):
            if self.escapes and "\\" in value:  # This form is safe under every server setting.
                return "E" + self._quote(value.replace("\\", "\\\\"), "'")
            return self._quote(value, "'")
        if isinstance(value, bool):
            return str(value).upper()
        digits = str(value)
        digits += "e0" if isinstance(value, float) and "e" not in digits else ""
        return f"({digits})" if digits.startswith("-") else digits

    def _quote(self, text: str, mark: str) -> str:
        if "\0" in text:
            raise InputError(f"{self.title} cannot hold the NUL character in {text!r}.")
        return mark + text.replace(mark, mark * 2) + mark


def _sqlite_text() -> str:
    """With no regular expressions, mark the end of each space and drop those that follow a mark."""
    text = _TEXT
    for old, new in (dict.fromkeys(INVISIBLES, "") | dict.fromkeys(BLANKS, " ")).items():
        text = f"replace({text}, char({ord(old)}), '{new}')"
    for old, new in (("' '", "' ' || char(1)"), ("char(1) || ' '", "''"), ("char(1)", "''")):
        text = f"replace({text}, {old}, {new})"
    return f"trim({text})"


_MISSING_WORDS = ", ".join(f"'{word}'" for word in sorted(MISSING_VALUES))

# Money and booleans have no cast to a double, and text is the only type that all can pass through.
_POSTGRES_NUMBER = (
    "CASE CAST(pg_typeof({0}) AS text)"
    " WHEN 'boolean' THEN CAST(CAST(CAST({0} AS text) AS boolean) AS int)"
    " WHEN 'money' THEN CAST(CAST(CAST({0} AS text) AS money) AS numeric)"
    " WHEN 'real' THEN nullif(CAST(CAST(CAST({0} AS text) AS real) AS double precision), 'NaN')"
    " ELSE nullif(CAST(CAST({0} AS text) AS double precision), 'NaN') END"
)

DIALECTS = {
    # SQLite casts any text to a number, and reads any number as a date, so both are checked.
    "sqlite": Dialect(
        title="SQLite",
        number="CASE WHEN CAST({0} AS numeric) = {0} THEN CAST({0} AS real) END",
        date="CASE WHEN {0} GLOB '[0-9][0-9][0-9][0-9]-*' THEN julianday({0}) - 2440587.5 END",
        text=_sqlite_text(),
        is_text="typeof({0}) = 'text'",
        missing=f"lower(trim(coalesce({{0}}, ''))) IN ({_MISSING_WORDS})",
        infinity="9e999",
        greatest="max",
        fence=" LIMIT -1 OFFSET 0",
        most_columns=2000,
    ),
    "postgres": Dialect(
        title="PostgreSQL",
        number=_POSTGRES_NUMBER,
        text=f'({_SINGLE_SPACED} COLLATE "C")',
        is_text="CAST(pg_typeof({0}) AS text) IN ('text', 'character varying')",
        fence=" OFFSET 0",
        escapes=True,
        most_columns=1664,
        longest_name=63,
    ),
    "duckdb": Dialect(
        title="DuckDB",
        text=_SINGLE_SPACED,
        lower=f"translate({{0}}, '{string.ascii_uppercase}', '{string.ascii_lowercase}')",
        is_text="typeof({0}) = 'VARCHAR'",
    ),
}
