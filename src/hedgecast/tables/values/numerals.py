"""How people spell numbers, and how values are spelled as text."""

import math
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import polars as pl

MISSING = ["", "NA", "N/A", "#N/A", "#NA", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", "n/a", "na"]
DASHES = ["-", "--", "---", "\u2013", "\u2014", "\u2212"]
_MISSING = sorted({*map(str.lower, MISSING), *DASHES, "n.a.", "#nv", "#n/d", "#n/b", "\\n", ".", "..", "..."})
_CURRENCY = r"[$€£¥₹]"

# Either mark may group thousands; these say which one a cell proves to be the decimal mark.
_EITHER = r"^[+-]?[1-9][0-9]{0,2}MARK[0-9]{3}%?$"
_NUMBER = (
    r"^[+-]?(?:(?:[0-9]+|[1-9][0-9]{0,2}(?:[GROUP '][0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})"
    r"(?:MARK[0-9]*)?|MARK[0-9]+)(?:[eE][+-]?[0-9]+|%)?$"
)


def _pattern(template: str, mark: str) -> str:
    return template.replace("MARK", f"[{mark}]").replace("GROUP", "," if mark == "." else ".")


def tidy(text: pl.Series) -> pl.Series:
    """One spelling for signs, spaces and digits, no currency sign, and null for what is missing."""
    text = (
        text.str.replace_all("[²³¹⁰-⁹]", "^")  # Or the normal form would turn 10² into 102.
        .str.normalize("NFKC")
        .str.strip_chars()
        .str.replace_many(["\u2212", "\u2013", "\u2019", " %"], ["-", "-", "'", "%"])
        .str.replace(r"^\(([^+-].*)\)$", "-$1")
        .str.replace(r"^([0-9][0-9., ]*)-$", "-$1")
        .str.replace(rf"^([+-]?){_CURRENCY} ?| ?{_CURRENCY}$", "$1")
    )
    return text.set(is_missing(text), None)


def is_missing(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(_MISSING).fill_null(True)


def fits(text: pl.Series, mark: str) -> pl.Series:
    """Which tidy cells are numbers if `mark` is the decimal mark."""
    return text.str.contains(_pattern(_NUMBER, mark)).fill_null(False)


def doubtful(text: pl.Series, mark: str) -> pl.Series:
    """Which tidy cells, like 1,234, are one number if `mark` is the decimal mark and another if not."""
    return text.str.contains(_pattern(_EITHER, mark)).fill_null(False)


def proofs(columns: Iterable[pl.Series]) -> dict[str, int]:
    """For each decimal mark, how many tidy cells can be read with that mark only.

    Columns that are mostly words prove nothing.
    """
    found = {".": 0, ",": 0}
    for text in columns:
        point, comma = fits(text, "."), fits(text, ",")
        if 2 * (point | comma).sum() >= text.count():
            found["."] += int((point & ~comma).sum())
            found[","] += int((comma & ~point).sum())
    return {mark: count for mark, count in found.items() if count}


def plain(text: pl.Series, mark: str) -> pl.Series:
    """Tidy cells as a program would write them. Those that are no number stay as they are."""
    old = [" ", "'", "%", *([","] if mark == "." else [".", ","])]
    new = ["", "", "e-2", *([""] if mark == "." else ["", "."])]
    return text.str.replace_many(old, new).zip_with(fits(text, mark), text)


def as_level(name: str) -> str:
    """A column's name, respelled if it is a number between 0 and 1, since a spreadsheet formats those too.

    >>> as_level("0,9"), as_level("1E-01"), as_level("12")
    ('0.9', '0.1', '12')
    """
    with suppress(ValueError):
        if 0 < (level := float(unicodedata.normalize("NFKC", name).replace(",", "."))) < 1:
            return f"{level:f}".rstrip("0")
    return name


def without_nan(values: pl.Series) -> pl.Series:
    """Floats with null for NaN. A sum shows far more quickly that there is none."""
    return values.fill_nan(None) if math.isnan(values.sum()) else values


def spell(values: pl.Series) -> pl.Series:
    """A column of any simple type as text. A whole number is the same text whatever type holds it."""
    if values.dtype.is_float():
        return without_nan(values).cast(pl.String).str.strip_suffix(".0")
    if values.dtype == pl.Duration:
        return values.dt.to_string("iso")
    return values.cast(pl.String)


def column(name: str, cells: list[Any]) -> pl.Series:
    """Python values as a column: of their type if they share one, and else as text, so that none is lost."""
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) < 2 or kinds == {int, float}:
        with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
            values = pl.Series(name, cells, dtype=pl.Float64 if float in kinds else None)
            if values.dtype != pl.Object and not getattr(values.dtype, "time_zone", None):
                return values
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], dtype=pl.String)
