"""How people spell dates. Each distinct cell is split into a day, a clock time and a UTC offset."""

import re

import polars as pl

from hedgecast.tables.table import TEXT, Table
from hedgecast.tables.values import numerals

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:n]: i for i, name in enumerate(_MONTHS, 1) for n in (3, 4, len(name))}

_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<day>.+?)"
    r"(?:(?:t|,? |_)(?<hour>\d\d?)(?::(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?)"
    r" ?(?<half>[ap]m)? ?(?<zone>z|utc|gmt|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?)?)?$"
)
_YEAR = r"(?<y>\d{4}|\d\d)"
# d is the day, m the month, n its name, q the quarter, w the ISO week and p a month or a quarter.
# Which of a and b is the day is settled over the whole table.
_UNORDERED = rf"(?<a>\d\d?)(?<mark>[-/.]) ?(?<b>\d\d?)[-/.] ?{_YEAR}"
_DAYS = (
    r"(?<y>\d{4})[-/.年](?<m>\d\d?)[-/.月](?<d>\d\d?)日?",
    r"(?<y>\d{4})(?<m>\d\d)(?<d>\d\d)",
    _UNORDERED,
    rf"(?<d>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?<n>[a-z]{{3,9}})\.?,?[-/ ]?{_YEAR}",
    rf"(?<n>[a-z]{{3,9}})\.?[-/ ](?<d>\d\d?)(?:st|nd|rd|th)?,?[-/ ]{_YEAR}",
    r"(?<y>\d{4})[-/ ](?<n>[a-z]{3,9})(?:[-/ ](?<d>\d\d?))?",
    r"(?<n>[a-z]{3,9})\.?,?[-/ ]?(?<y>\d{4})",
    r"(?<n>[a-z]{3,9})\.?(?:[-/ ]| ?')(?<y>\d\d)",
    r"(?<y>\d{4})(?:[-/.]|[- ]?m)(?<m>\d\d?)",
    r"(?<m>\d\d?)[-/](?<y>\d{4})",
    r"(?<y>\d{4})[-:/ ]?q(?<q>[1-4])",
    rf"q(?<q>[1-4])[-/ ]?'?{_YEAR}",
    r"(?<y>\d{4})[- ]?w(?<w>\d\d?)(?:-?(?<d>[1-7]))?",
    r"(?<y>\d{4}):(?<p>\d\d?)",
)
# A range such as "25.03.2024 05:00 - 25.03.2024 06:00 (CET)", or pandas' week "2024-01-01/2024-01-07".
_RANGE = (
    r"^(?<start>.*\d.*?)(?: ?\u2013 ?| - | to )(?<end>.*\d.*?)(?: \([a-z/]+\))?$"
    r"|^(?<iso>\d{4}-\d\d-\d\d[^/]*)/(?<iso_end>\d{4}-\d\d-\d\d.*)$"
)
_START = rf"(?i)^\s*(?:\d|q\d|mon|tue|wed|thu|fri|sat|sun|{'|'.join(name[:3] for name in _MONTHS)})"
_HOURS = r"^(.*[ t]\d\d?:\d\d)-(\d\d?:\d\d)$"
_FIELDS = ("y", "m", "d", "n", "q", "w", "p", "a", "b")
# What programs write, which can skip the splitting.
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d(:\d\d(?:\.\d+)?)?)?")
_ISO_DAY = r"^(19|20)\d\d-(0[1-9]|1[0-2])-\d\d([T ]\d\d:\d\d(:\d\d)?)?$"
_FORMAT_CURE = "Correct the cell, or give the spelling with --date-format, such as --date-format %d/%m/%Y."


def holds_dates(values: pl.Series) -> bool:
    """Whether most of a column's first cells are dates."""
    if values.dtype.is_integer():  # as in 20240305, or in seconds since 1970
        stamps = values.drop_nulls().head(100).unique().sort()
        if len(stamps) < 4 or stamps[0] < 10**7:
            return False
        gaps = stamps.diff().drop_nulls()
        unix = stamps[0] >= 10**9 and (gaps % 900 == 0).all() and gaps.median() == gaps.min()
        return bool(unix) or are_dates(stamps, None)
    if values.dtype not in TEXT:
        return values.dtype in (pl.Date, pl.Datetime)
    sample = values.drop_nulls().head(1000).cast(pl.String)
    sample = sample.filter(~numerals.is_missing(sample)).head(100)
    return 2 * are_days(sample).sum() > len(sample)


def are_days(text: pl.Series) -> pl.Series:
    """Which cells name a day or a longer period, perhaps with a time of day.

    >>> are_days(pl.Series(["Jan-24", "2024 Q1", "25.3.2024 05:00", "2024.1", "SKU-24", "2024-77"])).to_list()
    [True, True, True, False, False, False]
    """
    if (iso := text.str.contains(_ISO_DAY)).all():
        return iso.fill_null(False)
    number = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    maybe = text.str.contains(r"\d\d") & number.is_null()
    if maybe.any():  # Most ids fail here, which spares the splitting.
        maybe &= text.str.normalize("NFKC").str.contains(_START)
    if not maybe.any():
        return maybe.fill_null(False)
    month = pl.coalesce("m", "n", pl.min_horizontal("a", "b"), 1)
    dated = month.is_between(1, 12) & ((pl.col("y") < 100) | pl.col("y").is_between(1600, 2299))
    return (maybe & _split(text.fill_null("")).select(dated).to_series()).fill_null(False)


def range_ends(table: Table, column: str) -> pl.Series | None:
    """For a column of ranges such as "2024-03-25 05:00 - 06:00", the text of each one's end."""
    values = table.column(column)
    if values.dtype != pl.String or _ranges(values.head(100))[1].has_nulls():
        return None
    distinct = values.unique()
    start, end = _ranges(distinct)
    day = start.str.replace(r"[ t]\d\d?:\d\d.*$", " ")
    end = (day + end.str.replace("^00?:00$", "24:00")).zip_with(end.str.contains(r"^\d\d?:\d\d"), end)
    return values.replace_strict(distinct, end)


def _ranges(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Cells in lower case, cut into their starts and their ends. The end is null for what is no range."""
    text = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase().str.replace_all(r"\s+", " ")
    # In 05:00-06:00 the second part may be a UTC offset, but a column has few of those.
    if text.str.extract(_HOURS, 2).drop_nulls().n_unique() > 2:
        text = text.str.replace(_HOURS, "$1 - $2")
    found = text.str.extract_groups(_RANGE).struct.unnest()
    return found["start"].fill_null(found["iso"]).fill_null(text), found["end"].fill_null(found["iso_end"])


def are_dates(values: pl.Series, date_format: str | None) -> bool:
    """Whether cells that could pass for numbers are dates: 20240305, or 1969.10 after 1969.9."""
    if date_format and _formatted(numerals.spell(values.drop_nulls().head(1)), date_format).count():
        return True
    if values.dtype.is_numeric():
        if not values.cast(pl.Float64).is_between(19000101, 21991231).all() or not values.count():
            return False
    elif values.dtype != pl.String or not values.head(100).str.contains(r"^\d{4}(\.\d\d?|\d{4})$").any():
        return False
    text = numerals.spell(values.unique().drop_nulls())
    if text.str.contains(r"^(19|2[01])\d{6}$").all():
        return not text.str.to_date("%Y%m%d", strict=False).has_nulls()
    return text.str.contains(r"^\d{4}\.[1-9]$").any() and text.str.contains(r"^\d{4}\.10$").any()


def parse(table: Table, column: str, local: bool) -> pl.Series:
    """The column as Date, or as Datetime if any cell has a clock time."""
    cells = numerals.spell(table.column(column))
    date_format = table.dialect.date_format
    if date_format is None and (quick := _iso(cells)) is not None:
        return quick
    distinct = cells.unique(maintain_order=True).drop_nulls()
    distinct = distinct.filter(~numerals.is_missing(distinct.str.strip_chars()))
    reading = _Reading(table, column, cells, distinct)
    parsed = _formatted(distinct, date_format, local) if date_format else None
    # A format need not fit every column, and one like %d/%m/%Y only has to settle the order.
    if parsed is None or not parsed.count() or (parsed.has_nulls() and _order_in(date_format)):
        parsed = reading.times(local)
    elif parsed.has_nulls():
        raise reading.refuse(parsed.is_null(), "{} does not match --date-format", _FORMAT_CURE)
    return cells.replace_strict(distinct, parsed, default=None, return_dtype=parsed.dtype)


def _order_in(date_format: str | None) -> str | None:
    order = "".join(re.findall("%-?([dmy])", (date_format or "").replace("%Y", "%y")))
    return order if order in ("dmy", "mdy") else None


def _iso(cells: pl.Series) -> pl.Series | None:
    widths = cells.str.len_bytes()
    first = _ISO.fullmatch(str(cells.first(ignore_nulls=True)))
    if not first or widths.min() != widths.max():
        return None
    clock = f"{first[1]}%H:%M{':%S%.f' if first[2] else ''}" if first[1] else ""
    parsed = _formatted(cells, "%Y-%m-%d" + clock)
    return parsed if parsed.count() == cells.count() else None


def _formatted(text: pl.Series, spelling: str, local: bool = False) -> pl.Series:
    """Cells read with a strftime format: null where they do not match it."""
    text = text.str.strip_chars()
    if "%H" in spelling and "%M" not in spelling:  # Polars reads no hour without its minutes.
        text, spelling = "00 " + text, "%M " + spelling
    try:
        if not any(code in spelling for code in ("%H", "%I", "%T", "%R", "%s", "%+")):
            parsed = text.str.to_date(spelling, strict=False)
        elif local and spelling.endswith("z"):
            without_offset = spelling.rpartition("%")[0]
            parsed = text.str.to_datetime(without_offset, time_unit="us", strict=False, exact=False)
        else:
            parsed = text.str.to_datetime(spelling, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:
        return text.clear(len(text)).cast(pl.Date)
    # %Y would take 24 for the year 24.
    return parsed.set((parsed.dt.year() < 1000).fill_null(False), None)


def _split(distinct: pl.Series) -> pl.DataFrame:
    """One row per cell, with the fields of its day, clock time and offset."""
    text = _ranges(distinct)[0].str.replace(r"^(\d{8})t(\d\d)(\d\d)(\d\d)", "${1}t$2:$3:$4")
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    days = parts["day"].unique()
    found = [days.str.extract_groups(f"^{pattern}$").struct.unnest() for pattern in _DAYS]
    matches = [match.with_columns(day=days).filter(pl.col("y").is_not_null()) for match in found]
    fields = pl.concat(matches, how="diagonal").unique("day", keep="first")
    month = pl.col("n").replace_strict(_MONTH_NUMBERS, default=0)
    fields = fields.with_columns(pl.when(pl.col("n").is_not_null()).then(month))
    numeric = pl.col(*_FIELDS, "hour", "minute", "second").cast(pl.Int32, strict=False)
    return parts.join(fields, on="day", how="left", maintain_order="left").with_columns(numeric)


def _date(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    """A date, or null if the calendar has none such. Two-digit years run from 1969 to 2068."""
    year = pl.when(year < 69).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    return pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)


def _unordered(order: str) -> pl.Expr:
    a, b, y = pl.col("a"), pl.col("b"), pl.col("y")
    return {"dmy": _date(y, b, a), "mdy": _date(y, a, b), "ymd": _date(a, b, y)}[order]


def _orders(parts: pl.DataFrame) -> list[str]:
    """The orders of day, month and year under which the most cells like 03/04/25 are dates."""
    parts = parts.filter(pl.col("a").is_not_null())
    read = parts.select(**{order: _unordered(order) for order in ("dmy", "mdy", "ymd")})
    most = max(days.count() for days in read)
    spread = read.select((pl.all().max() - pl.all().min()).dt.total_days()).row(0, named=True)
    spans = {days.name: spread[days.name] for days in read if days.count() == most > 0}
    # Nearly any dd/mm/yy can be read year first, but its days then scatter over decades.
    if spans.get("ymd", 0) > min(spans.values(), default=0):
        del spans["ymd"]
    if "dmy" in spans and (parts["mark"] == ".").all():
        spans.pop("mdy", None)  # Those who put the month first do not write points.
    return list(spans) or ["dmy"]


class _Reading:
    """The distinct cells of one column, on their way to being times."""

    def __init__(self, table: Table, column: str, cells: pl.Series, distinct: pl.Series) -> None:
        self.table, self.column, self.cells, self.distinct = table, column, cells, distinct

    def refuse(self, bad: pl.Series, cause: str, cure: str) -> Exception:
        rows = self.cells.is_in(self.distinct.filter(bad).implode())
        return self.table.refuse(self.column, rows, cause, cure)

    def times(self, local: bool) -> pl.Series:
        parts = _split(self.distinct)
        days = self.days(parts)
        if not parts["hour"].count():
            return days
        hour, minute, second = (pl.col(name).fill_null(0) for name in ("hour", "minute", "second"))
        half = pl.col("half")
        on_the_clock = (minute < 60) & (second < 60) & (hour * 3600 + minute * 60 + second <= 86400)
        bad = parts.select(~on_the_clock | (half.is_not_null() & (hour > 12))).to_series()
        if bad.any():
            raise self.refuse(bad, "{} is not a time of day", _FORMAT_CURE)
        hour = pl.when(half.is_null()).then(hour).when(half == "pm").then(hour % 12 + 12).otherwise(hour % 12)
        micros = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
        clock = pl.duration(hours=hour, minutes=minute, seconds=second, microseconds=micros)
        wall = days.cast(pl.Datetime("us")) + parts.select(clock).to_series()
        zone = parts["zone"]
        if local or not zone.count():
            return wall
        if zone.has_nulls():
            cause = "{} has no UTC offset, but other times in its column do"
            raise self.refuse(zone.is_null(), cause, "Give every time an offset, or none.")
        offset = zone.str.extract_groups(r"(?<sign>[+-])(?<h>\d\d?):?(?<m>\d\d)?$").struct.unnest()
        hours, minutes = (pl.col(name).cast(pl.Int64).fill_null(0) for name in "hm")
        sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
        ahead = offset.select(pl.duration(minutes=sign * (60 * hours + minutes))).to_series()
        return (wall - ahead).dt.replace_time_zone("UTC")

    def days(self, parts: pl.DataFrame) -> pl.Series:
        y, day = pl.col("y"), pl.col("d").fill_null(1)
        period = 3 * pl.col("p") - 2 if self.in_quarters(parts) else pl.col("p")
        days = parts.select(
            pl.coalesce(
                _date(y, pl.coalesce("m", "n", 3 * pl.col("q") - 2, period), day),
                pl.format("{}-{}-{}", y, "w", day).str.to_date("%G-%V-%u", strict=False),
                _unordered(self.order(parts)),
            )
        ).to_series()
        if days.has_nulls():
            raise self.refuse(days.is_null(), "{} is not a date or a time", _FORMAT_CURE)
        self.refuse_missing_years(parts, days)
        years = days.dt.year().set((parts["y"] >= 100).fill_null(False), None)
        if (years > 2058).any() and (years < 1979).any():
            raise self.refuse(years > 2058, "The century of {} is unclear", "Write years with four digits.")
        return days

    def refuse_missing_years(self, parts: pl.DataFrame, days: pl.Series) -> None:
        """Mar-25 is a month, unless the column reads like days: Mar-25, Mar-26, Mar-27."""
        short = parts["n"].is_not_null() & parts["d"].is_null() & parts["y"].is_between(1, 31)
        gaps = days.filter(short).unique().sort().diff().drop_nulls().dt.total_days()
        whole_months = parts["y"].filter(short).n_unique() == 31
        if short.all() and (whole_months or 2 * (gaps > 100).sum() > len(gaps)):
            cure = "Write the year with four digits, as in Mar 2025 or 25 Mar 2024."
            raise self.refuse(short, "{} could be a month and a year, or a day without its year", cure)

    def order(self, parts: pl.DataFrame) -> str:
        """Whether 03/04/2025 has its day or its month first. The table's other dates have a say."""
        if not parts["a"].count():
            return "dmy"
        if given := _order_in(self.table.dialect.date_format):
            return given
        orders = _orders(parts)
        if len(orders) > 1:
            for other in self.table.texts():
                if other.drop_nulls().head(1).str.contains(rf"^\s*{_UNORDERED}\b").any():
                    theirs = _orders(_split(other.unique().drop_nulls()))
                    orders = [order for order in orders if order in theirs] or orders
        differ = parts.select(_unordered(orders[0]) != _unordered(orders[-1])).to_series()
        if differ.any():
            first = parts.filter(differ).row(0, named=True)
            codes = {"d": "%d", "m": "%m", "y": "%y" if first["y"] < 100 else "%Y"}
            options = " or ".join("--date-format " + first["mark"].join(codes[c] for c in o) for o in orders)
            cause = "The order of day and month in {} is unclear, and nothing in the table settles it"
            raise self.refuse(differ, cause, f"Pass {options}.")
        return orders[0]

    def in_quarters(self, parts: pl.DataFrame) -> bool:
        """Whether 1968:04 is a quarter or a month."""
        periods = parts.filter(pl.col("p").is_not_null())
        if periods.is_empty() or "%q" in (self.table.dialect.date_format or ""):
            return True
        if (periods["p"] > 4).any():
            return False
        if periods["y"].n_unique() > 1:
            return True
        cure = "Pass --date-format %Y:%q for quarters or --date-format %Y:%m for months."
        raise self.refuse(parts["p"].is_not_null(), "{} could be a quarter or a month", cure)
