"""Roles that cannot all be right, or that leave out a column which may be needed to keep the future hidden."""

from contextlib import suppress
from typing import TYPE_CHECKING

from hedgecast.errors import InputError, SettingError
from hedgecast.tables import cells
from hedgecast.tables.options import Options, names, passing
from hedgecast.tables.table import Table
from hedgecast.tables.values import clock, dates, time_parts
from hedgecast.tables.vocabulary import plain

if TYPE_CHECKING:
    from hedgecast.tables.roles import Roles


def refuse(table: Table, roles: "Roles", options: Options) -> None:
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
    timed = roles.origin or options.states_origins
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


def _refuse_a_missing_year(table: Table, roles: "Roles", time: str, options: Options) -> None:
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
    numbers = cells.times(table.head(10_000), time)
    if numbers.dtype.is_numeric() and not years and not roles.series:
        order = numbers.unique(maintain_order=True).drop_nulls()
        steps = order.diff().drop_nulls()
        wraps = len(steps) > 2 and (steps != 1).sum() == 1 and (steps < 0).any()
        if wraps and order.min() == 1 and order.max() in (4, 12, 52, 53):
            raise InputError(
                f"Column {time!r} of {table.name} starts again at 1, so its times are not in order without "
                "their year. Add a column year."
            )


def _dates_without_a_role(table: Table, roles: "Roles", options: Options, name: str) -> InputError:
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
