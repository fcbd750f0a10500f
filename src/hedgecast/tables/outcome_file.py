"""Outcomes that come in a table of their own."""

from dataclasses import replace

import polars as pl

from hedgecast.errors import InputError, SettingError
from hedgecast.messages import Message, flag, listed
from hedgecast.tables import cells, rows, vocabulary
from hedgecast.tables.checks import placeholders
from hedgecast.tables.experts import non_experts
from hedgecast.tables.facts import OUTCOME_COLUMNS, Facts
from hedgecast.tables.options import Options, names
from hedgecast.tables.roles import Roles, assign
from hedgecast.tables.table import Table
from hedgecast.tables.values import clock


def attach(facts: Facts, table: Table, options: Options, gaps: tuple[int, ...] = ()) -> Facts:
    """Add the outcomes of a second table, joined on the keys, or by position if there are none.

    `gaps` are the empty rows that were left out between the rounds.
    """
    roles = roles_of(facts.roles, table, options)
    found = rows.keyed(table, roles, Options(issued_at=options.issued_at, lag=options.lag), facts.classes)
    if roles.time and facts.roles.time:
        how = f"joined on {listed([*roles.series, roles.time])}"
        if facts.roles.series and not roles.series:
            found = found.drop("series").join(facts.keys.select("series").unique(), how="cross")
            how += ", and hold for every series"
        elif not facts.roles.series:
            found = found.with_columns(series=pl.lit(""))
    else:
        if gaps != table.gaps:
            raise InputError(
                f"{table.name} is matched to the forecasts by position, but the two do not have their empty "
                f"rows in the same places (first before round {min({*gaps} ^ {*table.gaps} or gaps) + 1:,}). "
                "Remove the empty rows, or write NA in them, or give both tables a time column."
            )
        how, found = "matched by position", _by_position(facts, found, table, roles)
    reports = stacked([facts.reports, found.filter(pl.col("y").is_not_null())])
    note = Message("outcome-file", f"Outcomes are column {roles.outcome!r} of {table.name}, {how}.")
    facts = placeholders.cleared(replace(facts, reports=reports).noting(*table.notes, note), options)
    non_experts.refuse_leaks(facts, options)
    return facts


def roles_of(main: Roles, table: Table, options: Options) -> Roles:
    """The outcome file's roles. A key may be named as in the forecasts' table, or in any obvious way."""

    def shared(name: str | None) -> str | None:
        return name if name and (table.has(name) or all(map(table.has, name.split(",")))) else None

    published = next(iter(table.named(vocabulary.PUBLISHED)), None)
    chosen = Options(
        outcome=shared(options.outcome),
        time=shared(main.time),
        known_at=shared(options.known_at) or (None if main.time is None else published),
        series=[name for name in main.series if shared(name)],
        ahead=1,  # Dates without a role are no origin here.
    )
    roles = replace(assign(table, chosen), origin=None)
    if roles.outcome_rows:
        raise InputError(
            f"{table.name} has its outcomes among other rows. Pass it as an input, without --outcome-file."
        )
    roles = replace(roles, rest=(*roles.rest, *filter(None, [roles.value])))
    if roles.series and main.series and len(roles.series) != len(main.series):
        raise InputError(f"{table.name} lacks some of the series columns {listed(main.series)}. Add them.")
    for role, found in (("known_at", roles.known_at), ("outcome", chosen.outcome)):
        if (name := getattr(options, role)) and not (getattr(main, role) or found):
            raise SettingError(f"{flag(role)} names {name!r}, which neither table has. Check its spelling.")
    if roles.outcome:
        return roles
    spare = [name for name in roles.rest if name not in names(options.ignore)]
    numeric = spare if len(spare) == 1 else [name for name in spare if cells.looks_numeric(table, name)]
    if len(numeric) > 1:  # It may be named as the forecasts are.
        numeric = [name for name in numeric if name == main.value] or numeric
    if len(numeric) != 1:
        raise InputError(
            f"It is unclear which of {listed(table.frame.columns)} in {table.name} is the outcome. "
            "Name it with --outcome."
        )
    return replace(roles, outcome=numeric[0])


def _by_position(facts: Facts, found: pl.DataFrame, table: Table, roles: Roles) -> pl.DataFrame:
    if found.height != facts.keys.height:
        raise InputError(
            f"{table.name} has {found.height:,} rows, but there are {facts.keys.height:,} rounds, and no "
            "time column in both to join on. Give it a row per round, with NA where there is no outcome yet."
        )
    if roles.series and facts.roles.series:
        differ = found["series"].cast(pl.String) != facts.keys["series"].cast(pl.String)
        if differ.any():
            cure = "Without a time column in both tables, their rows must be in the same order."
            raise table.refuse(
                roles.series[0], differ, "The series {} is not that of the matching round", cure
            )
    if roles.known_at:
        raise InputError(
            f"{table.name} has {roles.known_at!r}, which needs a time column in both tables. Add it."
        )
    return facts.keys.select("series", "time", y=found["y"])


def stacked(frames: list[pl.DataFrame | None]) -> pl.DataFrame:
    """Frames of outcomes as one, with text for series and one type for times."""
    parts = [
        frame.select(name for name in OUTCOME_COLUMNS if name in frame)
        for frame in frames
        if frame is not None
    ]
    stamps = iter(clock.alike(*(column for part in parts for column in part.drop("series", "y"))))
    parts = [part.with_columns([next(stamps) for _ in range(part.width - 2)]) for part in parts]
    return pl.concat([part.cast({"series": pl.String}) for part in parts], how="diagonal")
