"""Which column is what. An option decides; then a column's name; doubt is an error."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile

import polars as pl

from hedgecast.errors import InputError, SettingError
from hedgecast.messages import choices, flag, listed
from hedgecast.tables import blocks, cells, vocabulary
from hedgecast.tables.options import Options, names, passing
from hedgecast.tables.table import Table
from hedgecast.tables.values import clock, dates, time_parts
from hedgecast.tables.values.codes import distinct, labelled

COMBINED = "hedgecast"

_DISTRIBUTION = r"^(t\()?(N|sample|percentile)[(\[]"  # as fable writes one, under the outcome's name


@dataclass(frozen=True)
class Roles:
    """The columns of one table, by what they are for."""

    layout: str = "wide"
    outcome: str | None = None
    time: str | None = None  # a column, or several with commas between them
    origin: str | None = None
    known_at: str | None = None
    series: tuple[str, ...] = ()
    horizon: str | None = None  # a column that looks like one, or that numbers blocks of forecasts
    block: int | None = None  # the most steps that it shows to have been forecast at once
    by: str | None = None
    pool: str | None = None
    sample_weight: str | None = None  # It may have another role too, such as the outcome.
    expert: str | None = None  # the four columns of a long table
    value: str | None = None
    quantile: str | None = None
    class_: str | None = None
    outcome_rows: str | None = None  # the column in which `outcome` is the label of the rows that hold it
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
    return re.sub(r"[\s._-]+", "_", name.strip().lower()).strip("_") or name


def find(name: str, known: Sequence[str], option: str, among: str) -> str:
    """The one of `known` that an option means."""
    matches = [name] if name in known else [other for other in known if plain(other) == plain(name)]
    if len(matches) != 1:
        raise SettingError(f"{option} names {name!r}, which is not among {among}. {choices(name, known)}")
    return matches[0]


def assign(table: Table, options: Options) -> Roles:
    """The roles of a table's columns, apart from which of the rest are experts."""
    columns, claims = table.frame.columns, _Claims(table, options)
    here = set(map(plain, columns))
    elsewhere = options.outcome_file is not None  # Then the outcome and known_at may be that file's alone.
    outcome, known_at = options.outcome, options.known_at
    label = None if outcome is None or plain(str(outcome)) in here else str(outcome)
    if known_at is not None and (
        (elsewhere and plain(known_at) not in here) or plain(known_at) == plain(options.origin or "")
    ):
        known_at = None  # One name, such as vintage, may be the forecasts' origin and the outcomes' known_at.
    given = {"outcome": None if label else outcome, "time": options.time, "origin": options.origin}
    given["known_at"] = known_at
    if table.layout is None:  # An unfolded table is wide.
        given |= {role: getattr(options, _option(role)) for role in ("expert", "value", "quantile")}
    for role, name in given.items():
        if name is not None:
            claims.named(role, str(name))
    series = tuple(claims.claim(name, "--series") for name in names(options.series, columns) or table.series)

    roles = Roles(
        outcome=None if label and not elsewhere else claims.guess("outcome"),
        time=claims.time(),
        origin=claims.guess("origin"),
        known_at=claims.guess("known_at"),
        series=series or tuple(filter(None, [claims.guess("series")])),
    )
    if options.sample_weight is not None:
        weight = find(options.sample_weight, columns, "--sample-weight", f"the columns of {table.name}")
        claims.taken.setdefault(weight, "--sample-weight")
        roles = replace(roles, sample_weight=weight)
    marked = None
    if not roles.outcome and (label or not elsewhere):
        marked = _outcome_rows(table, claims, label)
    if table.layout:
        roles = replace(roles, layout=table.layout)
    else:
        roles = _with_long_columns(table, claims, roles, marked[0] if marked else None)
    if marked and roles.expert and not roles.class_:
        roles = replace(roles, outcome_rows=marked[0], outcome=marked[1])
    elif label and not elsewhere:
        find(label, columns, "--outcome", f"the columns of {table.name}")
    unused = [name for name in claims.free if not is_ours(name)]
    horizons = [name for name in unused if _is_horizon(table, name)]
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
    used = {*claims.taken, *roles.ignored, roles.by, roles.pool, roles.outcome_rows}
    roles = replace(roles, rest=tuple(name for name in columns if name not in used and not is_ours(name)))
    _refuse_doubt(table, roles, options)
    return roles


class _Claims:
    """The columns of a table, as options and names give them their roles one by one."""

    def __init__(self, table: Table, options: Options) -> None:
        self.table, self.options = table, options
        self.taken: dict[str, str] = {}  # for each column, the option or the role that took it
        self.found: dict[str, str] = {}  # for each role, its column
        # In a long table these two options name experts, so they need not be columns.
        columns = table.frame.columns
        spared = {*names(options.experts, columns), *names(options.ignore, columns)}
        respelled = set(map(plain, spared - {*columns}))
        self._open = [name for name in columns if name not in spared and plain(name) not in respelled]

    @property
    def free(self) -> list[str]:
        return [name for name in self._open if name not in self.taken]

    def claim(self, name: str, option: str) -> str:
        column = find(name, self.table.frame.columns, option, f"the columns of {self.table.name}")
        if self.taken.setdefault(column, option) != option:
            raise SettingError(
                f"{self.taken[column]} and {option} both name {column!r}. A column has one role."
            )
        return column

    def named(self, role: str, name: str) -> None:
        """Give a role to the column that an option names. A time may be in several."""
        whole = role not in ("time", "origin", "known_at") or plain(name) in map(
            plain, self.table.frame.columns
        )
        parts = [name] if whole else names(name) or [name]
        self.found[role] = ",".join(self.claim(part, flag(_option(role))) for part in parts)

    def guess(self, role: str, matches: list[str] | None = None) -> str | None:
        """The column that has the role already, or else the only one of `matches`, by default by its name."""
        if role not in self.found:
            matches = _by_name(self.table, role, self.free) if matches is None else matches
            if len(matches) > 1:
                raise self._several(role, matches)
            for column in matches:
                self.found[role], self.taken[column] = column, role
        return self.found.get(role)

    def time(self) -> str | None:
        """The time's column, joined by those that hold the rest of it."""
        table = self.table
        matches = [self.found["time"]] if "time" in self.found else _by_name(table, "time", self.free)
        if all(name in table.frame for name in matches) and (matches or not self._has_dates()):
            parts = _time_parts(table, matches, self.free, chosen="time" in self.found)
            self.taken |= dict.fromkeys(parts, "time")
            self.found |= {"time": ",".join(parts)} if parts else {}
        return self.guess("time", matches)

    def _has_dates(self) -> bool:
        return any(dates.holds_dates(self.table.column(name)) for name in self.free)

    def _several(self, role: str, matches: list[str]) -> InputError:
        ignored = passing("ignore", *names(self.options.ignore, self.table.frame.columns), *matches[1:])
        choice = "" if role == "class" else passing(_option(role), matches[0]) + " "
        return InputError(
            f"Columns {listed(matches)} of {self.table.name} could each be the {role}. "
            f"Choose one and leave the others out, as in {choice}{ignored}."
        )


def _option(role: str) -> str:
    return f"{role}_column" if role in ("expert", "value", "quantile") else role


def _time_parts(table: Table, matches: list[str], free: list[str], chosen: bool) -> list[str]:
    """The columns of a time that is in several: a date and a time of day, or a year and what is within it."""
    clocks = [name for name in matches if time_parts.holds_clock_times(table.column(name))]
    if len(matches) == 2 and len(clocks) == 1:
        return [*(name for name in matches if name not in clocks), *clocks]
    if any(dates.holds_dates(table.column(name)) for name in matches):
        return []
    units = {
        unit: name
        for name in (*free, *matches)
        for unit, words in vocabulary.TIME_PARTS.items()
        if re.sub(vocabulary.AROUND_A_TIME_PART, "", plain(name)) in words
        and not _has_fractions(table.column(name))
    }
    if periods := [name for name in (*free, *matches) if re.fullmatch(r"(fiscal_)?period", plain(name))]:
        units.setdefault("month", periods[0])
    if not {*matches} <= {*units.values()}:
        return []
    for wanted in (("month", "day"), ("week",), ("month",), ("quarter",)):
        parts = [units.get(unit, "") for unit in ("year", *wanted)]
        if all(parts) and not (chosen and matches[0] not in parts[1:]):
            finer = takewhile(bool, (units.get(unit, "") for unit in ("hour", "minute")))
            return [*parts, *finer] if "day" in wanted else parts
    return []


def _outcome_rows(table: Table, claims: _Claims, label: str | None) -> tuple[str, str] | None:
    """A column of labels, and the label that marks the rows of outcomes, as where Actual is one of the models."""
    experts = [name for name in claims.free if plain(name) in vocabulary.ROLES["expert"]]
    experts = [claims.found["expert"]] if "expert" in claims.found else experts
    for column in dict.fromkeys([*experts, *claims.free]):
        if table.column(column).dtype in (pl.String, pl.Categorical, pl.Enum):
            words = vocabulary.ROLES["outcome"] if column in experts else vocabulary.ACTUALS
            labels = distinct(labelled(table, column))
            if found := next(
                (one for one in labels[:20_000] if plain(one) in ({plain(label)} if label else words)), None
            ):
                return column, found
    return None


def _with_long_columns(table: Table, claims: _Claims, roles: Roles, marking: str | None) -> Roles:
    """The roles of a long table, if one column names the experts and another holds their forecasts."""
    naming = [name for name in claims.free if plain(name) in vocabulary.ROLES["expert"]]
    asked = {"expert", "value", "quantile"} & claims.found.keys()
    worded = [name for name in naming if plain(name) == "expert" or not cells.looks_numeric(table, name)]
    naming = _exact("expert", worded or (naming if asked else [])) or [*filter(None, [marking])]
    if not (naming or asked):
        return roles
    values = _by_name(table, "value", claims.free) or _unnamed_values(
        table, [n for n in claims.free if n not in naming]
    )
    if not (values or asked):
        return roles
    for role, matches in (("expert", naming), ("value", values)):
        if not claims.guess(role, matches):
            what = "the experts' names" if role == "expert" else "their forecasts"
            raise InputError(
                f"{table.name} is read as a long table, but it is unclear which of {listed(claims.free)} holds "
                f"{what}. Name it with {flag(_option(role))}."
            )
    roles = replace(roles, layout="long", expert=claims.found["expert"], value=claims.found["value"])
    return replace(roles, quantile=claims.guess("quantile"), class_=claims.guess("class"))


def _unnamed_values(table: Table, free: list[str]) -> list[str]:
    """The forecasts of a long table that has no column called value: a point beside quantiles, or all there is."""
    roles = vocabulary.ROLES["quantile"] | vocabulary.ROLES["class"] | vocabulary.ROLES["expert"]
    numeric = [n for n in free if plain(n) not in roles and not is_ours(n) and not _is_horizon(table, n)]
    numeric = [name for name in numeric if cells.looks_numeric(table, name)]
    points = [name for word in vocabulary.POINTS for name in numeric if plain(name) == word]
    beside = r"0_\d+|(q|p|lo|hi)_?[\d_]+|(.*_)?(lower|upper|lo|hi|sd|std|sigma)"
    others = [name for name in numeric if name not in points and not re.fullmatch(beside, plain(name))]
    if points and (not others or points[0].startswith(".") or len(others) < len(numeric) - len(points)):
        return points[:1]
    return others if len(others) == 1 else []


def is_ours(name: str) -> bool:
    """Whether a column is the output of an earlier run."""
    return bool(re.fullmatch(rf"{COMBINED}(-(lo|hi|q)-[\d.]+)?", name, re.IGNORECASE))


def _by_name(table: Table, role: str, free: Sequence[str]) -> list[str]:
    matches = [name for name in free if plain(name) in vocabulary.ROLES[role]]
    if role == "outcome":
        matches = [name for name in matches if not _holds_distributions(table.column(name))]
    if role in ("value", "quantile", "class"):
        return _exact(role, matches)
    return matches or _fallbacks(table, role, free)


def _exact(role: str, matches: list[str]) -> list[str]:
    return [name for name in matches if plain(name) == role] or matches


def _holds_distributions(values: pl.Series) -> bool:
    return values.dtype == pl.String and bool(values.head(10).str.contains(_DISTRIBUTION).any())


def _fallbacks(table: Table, role: str, free: Sequence[str]) -> list[str]:
    matches = [name for name in free if plain(name) in vocabulary.FALLBACKS.get(role, ())]
    if role == "outcome":  # A hub's `target` is the name of what is forecast.
        return [name for name in matches if cells.looks_numeric(table, name)]
    if role != "time":
        return matches
    dated = [name for name in free if dates.holds_dates(table.column(name))]
    if dated:  # Real dates outrank a `year`. They may be called "Time (UTC)", or ".index" as in modeltime.
        words = {*vocabulary.ROLES["time"], *vocabulary.FALLBACKS["time"], "index"}
        named = [name for name in dated if plain(re.sub(r"[(\[].*", "", name)) in words]
        return named if len(named) == 1 or len(named) == len(dated) else []
    counts = ("t", "round", "day", "week")  # An expert may well be called T.
    return [name for name in matches if plain(name) not in counts or not _has_fractions(table.column(name))]


def _has_fractions(values: pl.Series) -> bool:
    return values.dtype.is_float() and bool((values.head(1000).fill_nan(None) % 1 > 0).any())


def _is_horizon(table: Table, column: str) -> bool:
    """Whether a column is named like a horizon. An expert called H gives itself away by its fractions."""
    name = plain(column)
    if name not in vocabulary.ROLES["horizon"] and not re.search(r"(^|_)horizon(_|$)|^lead_|_ahead$", name):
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
    if not roles.expert and (levels := [name for name in roles.rest if plain(name) == "quantile"]):
        raise InputError(
            f"{table.name} has a column {levels[0]!r}, but quantiles need the long layout. Name the column of "
            f"experts with --expert-column and that of forecasts with --value-column, "
            f"or pass {passing('ignore', levels[0])}."
        )
    timed = roles.origin or options.ahead is not None or options.issued_at is not None
    if not (roles.time and timed):
        for name in roles.rest:
            if dates.holds_dates(table.column(name)):
                raise _dates_without_a_role(table, roles, options, name)
    if roles.time in table.frame.columns and time_parts.unit(roles.time) in ("quarter", "month", "week"):
        _refuse_a_missing_year(table, roles, roles.time, options)
    if not roles.time and (column := roles.origin or roles.known_at):
        raise InputError(
            f"Column {column!r} of {table.name} needs a time column to be compared with, and there is none. "
            f"Name it with --time, or leave {column!r} out with --ignore."
        )


def _refuse_a_missing_year(table: Table, roles: Roles, time: str, options: Options) -> None:
    """Months that are numbered within their year are in order only together with it."""
    if dates.holds_dates(table.column(time)) or not cells.looks_numeric(table, time):
        return
    years = [name for name in roles.series if time_parts.unit(name) == "year"]
    if years and options.pool != "none":
        series = [name for name in roles.series if name not in years]
        cure = passing("series", *series) if series else "and drop --series"
        raise SettingError(
            f"With {years[0]!r} as a series, a later year would teach an earlier one. "
            f"Pass {passing('time', years[0], time)} {cure}."
        )
    numbers = cells.times(replace(table, frame=table.frame.head(10_000)), time)
    if numbers.dtype.is_numeric() and not years and not roles.series:
        order = numbers.unique(maintain_order=True).drop_nulls()
        steps = order.diff().drop_nulls()
        if (
            (steps != 1).sum() == 1
            and order.max() in (4, 12, 52, 53)
            and order.min() == 1
            and len(steps) > 2
            and (steps < 0).any()
        ):
            raise InputError(
                f"Column {time!r} of {table.name} starts again at 1, so its times are not in order without "
                "their year. Add a column year."
            )


def _dates_without_a_role(table: Table, roles: Roles, options: Options, name: str) -> InputError:
    ignored = passing("ignore", *names(options.ignore, table.frame.columns), name)
    role = "origin" if roles.time else "time"
    cure = f"If it is the {role}, pass {passing(role, name)}"
    with suppress(InputError):
        time, other = clock.alike(cells.times(table, roles.time or name), cells.times(table, name))
        if roles.time and (other > time).any() and (other >= time).all():
            cure = (
                f"They come after {roles.time!r}. If they are what is forecast, pass {passing('time', name)} "
                f"{passing('origin', roles.time)}; if they say when outcomes were known, {passing('known_at', name)}"
            )
    return InputError(
        f"Column {name!r} of {table.name} holds dates, but has no role. {cure}; if not, pass {ignored}."
    )
