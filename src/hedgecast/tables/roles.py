"""Which column is what. An option decides; then a column's name; doubt is an error."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import polars as pl

from hedgecast.errors import InputError, SettingError
from hedgecast.messages import choices, flag, listed
from hedgecast.tables import blocks, cells
from hedgecast.tables.options import Options, names
from hedgecast.tables.table import Table
from hedgecast.tables.values import dates

COMBINED = "hedgecast"

SPELLINGS = {
    "outcome": "y actual actuals outcome observed observation  truth y_true realized realised",
    "time": "time ds date datetime date_time timestamp target_date target_time target_end_date valid_time",
    "origin": "origin cutoff issued issued_at issue_time issue_date origin_date forecast_origin",
    "known_at": "known_at as_of asof",
    "series": "series unique_id",
    "expert": "expert model model_id forecaster bookmaker",
    "value": "value forecast prediction probability odds yhat y_hat y_pred",
    "quantile": "quantile quantile_level",
    "class": "class",
    "horizon": "horizon h step steps lead lead_time leadtime ahead steps_ahead forecast_horizon",
}
# Names that take a role only if no column has one of the names above.
_FALLBACKS = {
    "outcome": "target obs",
    "series": "series_id item_id",
    "time": "t round period day week month quarter year",
}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATE = (
    r"(?i)^\s*(\d{4}[-/.年]\d\d?[-/.月]\d|\d\d?[-/.] ?\d\d?[-/.] ?\d\d|\d{4}[-M]\d\d$|\d\d?/\d{4}$|\d{8}T\d"
    rf"|\d{{4}}[- ]?[QW]\d|Q[1-4][-/ ]\d{{4}}$|(\w+,? )?(\d\d?\w*[-/ .]*)?{_MONTH}[-/ .,]*\d\d?\b"
    rf"|(\w+,? )?(\d\d?\w*[-/ .]*)?{_MONTH}[-/ .,]*\d{{4}}|\d{{4}}[-/ ]{_MONTH}\b)"
)


@dataclass(frozen=True)
class Roles:
    """The columns of one table, by what they are for."""

    layout: Literal["wide", "long"] = "wide"
    outcome: str | None = None
    time: str | None = None
    origin: str | None = None
    known_at: str | None = None
    series: tuple[str, ...] = ()
    horizon: str | None = None  # a column that looks like one, or that numbers blocks of forecasts
    block: int | None = None  # the most steps that it shows to have been forecast at once
    by: str | None = None
    pool: str | None = None
    expert: str | None = None  # the four columns of a long table
    value: str | None = None
    quantile: str | None = None
    class_: str | None = None
    rest: tuple[str, ...] = ()  # without a role; in a wide table, the experts are among them
    ignored: tuple[str, ...] = ()

    @property
    def keys(self) -> list[str]:
        """The columns that tell rounds apart."""
        return [name for name in (*self.series, self.time, self.origin) if name]

    @property
    def nixtla(self) -> bool:
        return [plain(name) for name in (*self.series, self.time or "")] == ["unique_id", "ds"]


@lru_cache(50_000)
def plain(name: str) -> str:
    """A column's name without its letter case and its choice of separator."""
    return re.sub(r"[\s._-]+", "_", name.strip().lower())


def find(name: str, known: Sequence[str], option: str, among: str) -> str:
    """The one of `known` that an option means."""
    matches = [name] if name in known else [other for other in known if plain(other) == plain(name)]
    if len(matches) != 1:
        raise SettingError(f"{option} names {name!r}, which is not among {among}. {choices(name, known)}")
    return matches[0]


def assign(table: Table, options: Options) -> Roles:
    """The roles of a table's columns, apart from which of the rest are experts."""
    columns = table.frame.columns
    among = f"the columns of {table.name}"
    taken: dict[str, str] = {}

    def claim(name: str, option: str) -> str:
        column = find(str(name), columns, option, among)
        if taken.setdefault(column, option) != option:
            raise SettingError(f"{taken[column]} and {option} both name {column!r}. A column has one role.")
        return column

    given = {"outcome": options.outcome, "time": options.time}
    given |= {"origin": options.origin, "known_at": options.known_at}
    if options.outcome_file is not None:  # These two may be columns of that file alone.
        here = set(map(plain, columns))
        given |= {role: None for role in ("outcome", "known_at") if plain(given[role] or "") not in here}
    found = {role: claim(name, flag(role)) for role, name in given.items() if name is not None}
    series = tuple(claim(name, "--series") for name in names(options.series, columns))

    # In a long table these two options name experts, so they need not be columns.
    spared = {*names(options.experts, columns), *names(options.ignore, columns)}
    respelled = set(map(plain, spared - {*columns}))
    spared = {name for name in columns if name in spared or plain(name) in respelled}

    def guess(role: str) -> str | None:
        free = [name for name in columns if name not in taken and name not in spared]
        column = found.get(role) or _by_name(table, role, free)
        if column:
            taken.setdefault(column, role)
        return column

    roles = Roles(
        outcome=guess("outcome"),
        time=guess("time"),
        origin=guess("origin"),
        known_at=guess("known_at"),
        series=series or tuple(filter(None, [guess("series")])),
    )
    free = [name for name in columns if name not in taken and name not in spared]
    if _is_long(table, free):
        roles = replace(roles, layout="long", expert=guess("expert"), value=guess("value"))
        roles = replace(roles, quantile=guess("quantile"), class_=guess("class"))
    horizons = [name for name in free if name not in taken and _is_horizon(table, name)]
    unused = [name for name in free if name not in taken and not is_ours(name)]
    telling = (
        None if roles.origin else blocks.telling_column(table, horizons or unused, roles.series, roles.time)
    )
    horizon, block = telling or (next(iter(horizons), None), None)
    roles = replace(
        roles,
        horizon=horizon,
        block=block,
        by=_group(options.by, ("horizon", "hour"), table, "--by"),
        pool=_group(options.pool, ("all", "none"), table, "--pool"),
        ignored=_ignored(table, options, roles),
    )
    used = {*taken, *roles.ignored, roles.by, roles.pool}
    roles = replace(roles, rest=tuple(name for name in columns if name not in used and not is_ours(name)))
    _refuse_doubt(table, roles, options)
    return roles


def is_ours(name: str) -> bool:
    """Whether a column is the output of an earlier run."""
    return bool(re.fullmatch(rf"{COMBINED}(-(lo|hi)-[\d.]+)?", name, re.IGNORECASE))


def _by_name(table: Table, role: str, free: Sequence[str]) -> str | None:
    matches = [name for name in free if plain(name) in SPELLINGS[role].split()] or _fallbacks(
        table, role, free
    )
    if role in ("expert", "value", "quantile", "class") and role in map(plain, matches):
        matches = [name for name in matches if plain(name) == role]
    if len(matches) > 1:
        cure = f"Name the right one with {flag(role)}, and leave" if hasattr(Options, role) else "Leave"
        raise InputError(
            f"Columns {listed(matches)} of {table.name} could each be the {role}. "
            f"{cure} the others out with --ignore."
        )
    return next(iter(matches), None)


def _fallbacks(table: Table, role: str, free: Sequence[str]) -> list[str]:
    matches = [name for name in free if plain(name) in _FALLBACKS.get(role, "").split()]
    if role == "outcome":  # A hub's `target` is the name of what is forecast.
        return [name for name in matches if cells.looks_numeric(table, name)]
    if role == "time" and matches:  # Real dates outrank a `year`, and an expert may well be called T.
        if any(_holds_dates(table.column(name)) for name in free if name not in matches):
            return []
        counts = ("t", "round", "day", "week")
        return [
            name for name in matches if plain(name) not in counts or not _has_fractions(table.column(name))
        ]
    return matches


def _has_fractions(values: pl.Series) -> bool:
    return values.dtype.is_float() and bool((values.head(1000).fill_nan(None) % 1 > 0).any())


def _is_long(table: Table, free: Sequence[str]) -> bool:
    """Whether one column names the experts and another holds their forecasts."""
    naming = [name for name in free if plain(name) in SPELLINGS["expert"].split()]
    values = [name for name in free if plain(name) in SPELLINGS["value"].split()]
    return bool(values) and any(plain(n) == "expert" or not cells.looks_numeric(table, n) for n in naming)


def _is_horizon(table: Table, column: str) -> bool:
    """Whether a column is named like a horizon. An expert called H gives itself away by its fractions."""
    name = plain(column)
    if name not in SPELLINGS["horizon"].split() and not re.search(r"(^|_)horizon(_|$)|^lead_|_ahead$", name):
        return False
    return name == "horizon" or not _has_fractions(table.column(column))


def _group(given: str | None, words: tuple[str, ...], table: Table, option: str) -> str | None:
    """The column that --by or --pool names, if it names one."""
    if given is None:
        return None
    columns = table.frame.columns
    if given.lower() in words and (option == "--pool" or plain(given) not in map(plain, columns)):
        return None
    return find(given, [*columns, *(set(words) - {*columns})], option, f"the columns of {table.name}")


def _ignored(table: Table, options: Options, roles: Roles) -> tuple[str, ...]:
    columns = table.frame.columns
    wanted = names(options.ignore, columns)
    if roles.layout == "long":
        wanted = [name for name in wanted if plain(name) in map(plain, columns)]
    else:  # An expert's name may begin the names of its columns, one for each class.
        known = list(map(plain, columns))
        wanted = [n for n in wanted if plain(n) in known or sum(c.startswith(plain(n)) for c in known) < 2]
    return tuple(find(name, columns, "--ignore", f"the columns of {table.name}") for name in wanted)


def _refuse_doubt(table: Table, roles: Roles, options: Options) -> None:
    """Dates that have no role may well be the time or the origin, and to overlook either would leak."""
    if roles.quantile and roles.class_:
        raise InputError(
            f"{table.name} has both quantiles ({roles.quantile!r}) and classes ({roles.class_!r}). "
            "Leave one of these columns out with --ignore."
        )
    if roles.layout == "wide" and (levels := [name for name in roles.rest if plain(name) == "quantile"]):
        raise InputError(
            f"{table.name} has a column {levels[0]!r}, but quantiles need the long layout. Put the experts' "
            "names in a column expert and their forecasts in a column value, or leave it out with --ignore."
        )
    timed = roles.origin or options.ahead is not None or options.issued_at is not None
    if not (roles.time and timed):
        role = "origin" if roles.time else "time"
        for name in roles.rest:
            if _holds_dates(table.column(name)):
                raise InputError(
                    f"Column {name!r} of {table.name} holds dates, but has no role. If it is the {role}, "
                    f"pass --{role} {name}; if not, leave it out with --ignore."
                )
    if not roles.time and (column := roles.origin or roles.known_at):
        raise InputError(
            f"Column {column!r} of {table.name} needs a time column to be compared with, and there is none. "
            f"Name it with --time, or leave {column!r} out with --ignore."
        )


def _holds_dates(values: pl.Series) -> bool:
    sample = values.head(100).drop_nulls()
    if values.dtype.is_integer():  # as in 20240305, or in seconds since 1970
        stamps = sample.unique().sort()
        if len(stamps) < 4:
            return False
        gaps = stamps.diff().drop_nulls()
        unix = stamps[0] >= 10**9 and (gaps % 900 == 0).all() and gaps.median() == gaps.min()
        return bool(unix) or dates.are_dates(stamps, None)
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return values.dtype in (pl.Date, pl.Datetime)
    return 2 * sample.cast(pl.String).str.contains(_DATE).sum() > len(sample)
