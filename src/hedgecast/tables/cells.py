"""A column as numbers, times or labels, once its role is known."""

from dataclasses import replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats
from hedgecast.errors import InputError
from hedgecast.tables.options import passing
from hedgecast.tables.table import TEXT, Dialect, Table, is_opaque
from hedgecast.tables.values import dates, numerals, time_parts

_TEXT = (*TEXT, pl.Null)
_BLOCK_CELLS = 250_000
_SERIAL_DAYS = (25_569, 73_051)  # 1970 to 2100, as spreadsheets count.
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}
# Not numbers, but meant as such: a spreadsheet's error, or a number with a unit or a slip in it.
_MEANT_AS_NUMBER = "|".join(
    [
        r"^#[A-Z/0]+[!?]$",
        r"^[~<>≈=' ]*[+-]?[0-9][0-9.,]*(?:[*†]+| [\p{L}°/]{1,4})?$",
        r"^(?:[A-Z]{3} )?[+-]?[0-9]+[.,][0-9]+[\p{L}°/]{0,4}$",
    ]
)
_DATE = r"(?i)^[0-9]+\.[0-9]+\.[0-9]+| (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|[ap]m$)"


def numbers(table: Table, column: str, instead: str | None = None, gaps: bool = True) -> pl.Series:
    """The column as Float64, with null for what is missing. A cell that is no number is refused.

    The refusal says what to do `instead` if this is the wrong column for its role, as in "drop --reference".
    It offers --missing only if the role allows `gaps`.
    """
    if not table.dialect.missing:
        return _numbers(table, column, instead, gaps)
    values = _numbers(
        replace(table.only(column, _without_missing(table, column)), dialect=spelling(table)),
        column,
        instead,
        gaps,
    )
    given = pl.Series(table.dialect.missing).cast(pl.Float64, strict=False).drop_nulls()
    given = pl.concat([given, given.cast(pl.Float32).cast(pl.Float64)])
    return values.set(values.is_in(given.implode()).fill_null(False), None)


def matrix(frame: pl.DataFrame) -> Floats:
    """Float columns side by side, in C order, with NaN for null. Blocks that fit the cache halve the time."""
    values = np.empty(frame.shape)
    size = max(1024, _BLOCK_CELLS // max(frame.width, 1))
    for start in range(0, frame.height, size):
        values[start : start + size] = frame.slice(start, size).to_numpy()
    return values


def _without_missing(table: Table, column: str) -> pl.Series:
    """The column without the words that --missing lists."""
    values, words = table.column(column), [word.lower() for word in table.dialect.missing]
    if values.dtype not in _TEXT or not words:
        return values
    text = values.cast(pl.String)
    return text.set(text.str.strip_chars().str.to_lowercase().is_in(words).fill_null(False), None)


def _numbers(table: Table, column: str, instead: str | None = None, gaps: bool = True) -> pl.Series:
    values = table.column(column)
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return numerals.without_nan(values if values.dtype == pl.Float64 else values.cast(pl.Float64))
    if values.dtype not in _TEXT:
        raise wrong_type(table, column, "numbers", instead)
    text = values.cast(pl.String)
    if (quick := _plain_numbers(table, text)) is not None:
        return numerals.without_nan(quick)
    text = numerals.tidy(text)
    mark = decimal_mark(table, column, text)
    parsed = numerals.plain(text, mark).str.to_lowercase().replace(_TRUTH).cast(pl.Float64, strict=False)
    if mark == ",":
        parsed = parsed.set(text.str.contains(".", literal=True) & ~numerals.fits(text, mark), None)
    bad = parsed.is_null() & text.is_not_null()
    if bad.any():
        cure = "Correct the cell"
        if gaps:
            missing = passing("missing", *table.dialect.missing, str(values.filter(bad)[0])[:60].strip())
            cure += f", or pass {missing} if it stands for no value"
        cure += ". If the decimal mark is misread, pass --decimal."
        if instead:
            cure += f" If this is the wrong column, {instead}."
            # One word throughout may stand for no value, and digits may be numbers that were misread.
            wordy = not parsed.count() and not looks_numeric(table, column)
            if wordy and (not gaps or text.drop_nulls().n_unique() > 1):
                cure = f"The column holds text and no numbers, so {instead}."
        raise table.refuse(column, bad, "{} is not a number", cure)
    return parsed.fill_nan(None)


def wrong_type(table: Table, column: str, wanted: str, instead: str | None = None) -> InputError:
    cure = instead or "name another column for this role"
    return InputError(
        f"Column {column!r} of {table.name} should hold {wanted}, but holds {table.column(column).dtype}. "
        f"{cure[0].upper()}{cure[1:]}."
    )


def _plain_numbers(table: Table, text: pl.Series) -> pl.Series | None:
    """The numbers in a column that spells them all as programs do, which needs no tidying. Else None."""
    mark, pointed = table.dialect.decimal, text
    if mark == "," and not text.str.contains(".", literal=True).any():
        pointed = text.str.replace(",", ".", literal=True)
    elif mark == "," or (mark is None and table.semicolons):
        return None
    values = pointed.cast(pl.Float64, strict=False)
    if (
        values.count() < text.count()
        and not numerals.is_missing(text.filter(values.is_null()).unique()).all()
    ):
        return None
    return values if mark or not _in_doubt(text) or "," not in table.marks else None


def _in_doubt(text: pl.Series) -> bool:
    """Whether every point in the column could be grouping thousands."""
    pointed = text.filter(text.str.contains(".", literal=True))
    return len(pointed) > 0 and numerals.doubtful(pointed.head(100), ".").all()


def decimal_mark(table: Table, column: str, text: pl.Series) -> str:
    """The mark of a tidy column: the table's, or what its own cells prove, or else the other columns."""
    if table.dialect.decimal:
        return table.dialect.decimal
    if own := numerals.proofs([text]):
        return max(own, key=own.__getitem__)
    commas, points = numerals.doubtful(text, ","), numerals.doubtful(text, ".")
    if not (commas.any() or points.any()):
        return "."
    if len(table.marks) == 1:
        return next(iter(table.marks))
    if not (commas.any() or table.semicolons):
        return "."
    raise table.refuse(
        column,
        commas | points,
        "{} could have a decimal mark or a thousands separator, and nothing in the table settles which",
        "Pass --decimal . if the decimal mark is a point, or --decimal , if it is a comma.",
    )


def spelling(table: Table) -> Dialect:
    """The dialect in which to write the table's cells back, so that new numbers match the old."""
    if table.dialect.decimal:
        return table.dialect
    return replace(table.dialect, decimal=max(table.marks, key=table.marks.__getitem__, default=None))


def looks_numeric(table: Table, column: str) -> bool:
    """Whether the column is meant to hold numbers, even if some cells are bad or all are empty.

    TRUE/FALSE flags and zero-padded codes are not, though `numbers` reads them when asked.
    """
    values = _without_missing(table, column)
    if values.dtype not in _TEXT:
        return values.dtype.is_numeric()
    text = values.cast(pl.String).drop_nulls()
    text = text.sample(2000, seed=0) if len(text) > 2000 else text
    if len(text) and "." in text[0] and not text.cast(pl.Float64, strict=False).has_nulls():
        return True
    text = numerals.tidy(text).drop_nulls()
    good = text.filter(
        numerals.fits(text, ".")
        | numerals.fits(text, ",")
        | text.cast(pl.Float64, strict=False).is_not_null()
        | (text.str.contains(_MEANT_AS_NUMBER) & ~text.str.contains(_DATE))
    )
    padded = good.str.contains("^0[0-9]+$").sum()
    if padded and padded >= min(2, len(good)) and good.str.contains("^[0-9]+$").all():
        return False
    return 2 * len(good) >= len(text)


def times(table: Table, column: str, local: bool = False) -> pl.Series:
    """The column as Date, Datetime, Int64 or Float64, with null for what is missing.

    Text with UTC offsets comes back in UTC. With `local`, times come back as the clock on the wall
    showed them, without a zone: right for the hour of day, wrong for putting them in order.
    """
    if column not in table.frame:
        return dates.parse(time_parts.spelled(table, table.columns_of(column), times), column, local)
    values = table.column(column)
    if isinstance(values.dtype, pl.Datetime):
        return values.dt.replace_time_zone(None) if local else values
    if values.dtype == pl.Date:
        return values
    if not (values.dtype.is_numeric() or values.dtype in _TEXT):
        raise wrong_type(table, column, "dates or numbers")
    if dates.are_dates(values, table.dialect.date_format) or not _counts(table, column):
        return dates.parse(table, column, local)
    if values.dtype.is_integer():
        return values.cast(pl.Int64)
    if values.dtype == pl.String and (whole := values.cast(pl.Int64, strict=False)).count() == values.count():
        return whole
    steps = _numbers(table, column)
    if steps.is_infinite().any():
        raise table.refuse(column, steps.is_infinite(), "{} is not a time", "Correct the cell.")
    # As plain numbers, hourly times would pass for steps that are forecast one at a time.
    if steps.is_between(*_SERIAL_DAYS).all() and (within_a_day := steps % 1 != 0).any():
        cause = "{} looks like a spreadsheet's serial number for a date and time"
        raise table.refuse(column, within_a_day, cause, "Format the column as dates, and save it again.")
    return steps


def _counts(table: Table, column: str) -> bool:
    """Whether a column of times holds plain numbers."""
    values = table.column(column)
    if values.dtype.is_numeric():
        return True
    given = values.drop_nulls().cast(pl.String)
    text = numerals.tidy(pl.concat([given.head(100), given.tail(100)]))
    if dates.are_days(text).any():  # Then the numbers are the bad cells, such as another file's serial days.
        return False
    return 2 * (numerals.fits(text, ".") | numerals.fits(text, ",")).sum() >= text.count()


def labels(table: Table, column: str) -> pl.Series:
    """The column as text, without stray spaces, with null for empty cells. NA is a label: Namibia."""
    if is_opaque(values := table.column(column)):
        raise wrong_type(table, column, "names")
    return as_labels(values)


def as_labels(values: pl.Series) -> pl.Series:
    text = numerals.spell(values)
    if values.dtype not in _TEXT:
        return text
    distinct = text.unique()
    clean = (
        distinct.str.normalize("NFC")
        .str.replace_all("[\u00a0\u202f]", " ")
        .str.strip_chars()
        .replace("", None)
    )
    return text if clean.equals(distinct) else text.replace_strict(distinct, clean)
