"""The wide layout: a row per round and a column per expert."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.errors import SettingError
from hedgecast.tables import cells, intervals, limits, rows, suspects
from hedgecast.tables.codes import codes, count
from hedgecast.tables.facts import Facts
from hedgecast.tables.options import Options, listed, names
from hedgecast.tables.roles import COMBINED, Roles, find, is_ours
from hedgecast.tables.table import Table


@dataclass(frozen=True, eq=False)
class Wide:
    """The way back from rounds to the rows of a wide table."""

    table: Table
    roles: Roles
    numbers: Sequence[str]  # the columns that were read as numbers
    suffixes: tuple[str, ...] = ()  # of the intervals
    round: Ints | None = None  # for each row, -1 for none; None if each row is its own round

    def added(self, predictions: Floats, bands: Floats | None = None) -> pl.DataFrame:
        """The new columns, row by row."""
        columns = {COMBINED: predictions[:, 0]}
        if bands is not None:
            columns |= {f"{COMBINED}-{suffix}": bands[:, k] for k, suffix in enumerate(self.suffixes)}
        new = pl.DataFrame(columns, nan_to_null=True)
        if self.round is None:
            return new
        at = pl.Series(self.round)
        return new.select(pl.all().gather(at.set(at < 0, None)))

    def output(
        self, predictions: Floats, bands: Floats | None, outcomes: Floats, typed: bool
    ) -> pl.DataFrame:
        """The input with the combined forecasts. Unless `typed`, its cells keep their spelling."""
        frame = rows.typed(self.table, self.roles, self.numbers) if typed else self.table.frame
        return frame.with_columns(self.added(predictions, bands))


def gather(table: Table, roles: Roles, options: Options) -> tuple[Facts, Wide]:
    if options.odds:
        raise SettingError(
            f"--odds needs a long table, with columns expert, class and value, but {table.name} has a column "
            "per expert. A margin can only be removed from the prices of all classes."
        )
    keys = rows.keyed(table, roles, options)
    edges = intervals.edges(roles.rest)
    columns, notes, warnings = _experts(table, roles, options, edges, keys["time"])
    models = _models(columns, edges, roles)
    numbers = dict.fromkeys([*columns, *(edge.column for edge in edges if edge.model in models)])
    facts = Facts(
        keys,
        intervals.matrix(pl.DataFrame(columns)).reshape(keys.height, 1, len(columns)),
        tuple(models),
        replace(roles, rest=tuple(name for name in roles.rest if name not in numbers)),
        bands=intervals.bands(table, edges, models),
        notes=tuple(notes),
        warnings=tuple(warnings),
        locate=lambda round, _: table.place(round),
    )
    suffixes = facts.bands.suffixes if facts.bands else ()
    layout = Wide(table, roles, [*numbers, *filter(None, [roles.outcome])], suffixes)

    reporting = _reporting(facts)
    key = facts.slots
    if count(key) < len(key) and roles.origin:
        key = codes(key, keys["origin"])
    if count(key) == len(key) and not reporting.any():
        return facts, layout
    facts, round = _fold(table, facts, reporting)
    return facts, replace(layout, round=round)


def _models(columns: Iterable[str], edges: Sequence[intervals.Edge], roles: Roles) -> list[str]:
    """The experts whose point forecasts the columns are. Some of Nixtla's models give only `NAME-median`."""
    medians = {f"{model}-median": model for model in {edge.model for edge in edges} - {*roles.rest}}
    return [medians.get(column, column) for column in columns]


def _experts(
    table: Table, roles: Roles, options: Options, edges: Sequence[intervals.Edge], times: pl.Series
) -> tuple[dict[str, pl.Series], list[str], list[str]]:
    """The experts' columns as numbers, with notes and warnings on the columns that were in doubt."""
    if options.experts is not None:
        among = f"the columns of {table.name}"
        chosen = [
            find(name, table.frame.columns, "--experts", among) for name in names(options.experts, roles.rest)
        ]
        for name in chosen:
            if name not in roles.rest:
                why = (
                    "is the output of an earlier run" if is_ours(name) else "has another role, or is ignored"
                )
                raise SettingError(f"--experts names {name!r}, which {why}. Take it off the list.")
        limits.check_experts(len(chosen))
        return {name: cells.numbers(table, name) for name in chosen}, [], []

    owned = {edge.column for edge in edges} | {f"{name}-median" for name in (*roles.rest, *roles.ignored)}
    candidates = [name for name in roles.rest if name not in owned and name != roles.horizon]
    schema = table.frame.schema
    limits.check_experts(sum(schema[name].is_numeric() for name in candidates))
    numeric = [name for name in candidates if cells.looks_numeric(table, name)]
    limits.check_experts(len(numeric))
    columns = {name: cells.numbers(table, name) for name in numeric}
    certain, doubtful = suspects.bystanders(columns, times)
    if roles.horizon in roles.rest:
        certain[str(roles.horizon)] = "a horizon"
    notes = [
        f"Column {name!r} looks like {what}, so it is not an expert. If it is one, list it in --experts."
        for name, what in certain.items()
    ]
    warnings = [
        f"Column {name!r} was taken for an expert, but looks like {what}. "
        f"If it is no forecast, pass --ignore {name}."
        for name, what in doubtful.items()
    ]
    pointed = {*_models(columns, edges, roles), *roles.ignored}
    if orphans := list(dict.fromkeys(edge.model for edge in edges if edge.model not in pointed)):
        warnings.append(f"The intervals of {listed(orphans)} have no point forecast, and were left out.")
    return {name: values for name, values in columns.items() if name not in certain}, notes, warnings


def _reporting(facts: Facts) -> rows.Mask:
    """The rows that only report an outcome: they have no forecast, and no origin where others have one."""
    keys = facts.keys
    if not facts.experts:
        return np.ones(keys.height, bool)
    if "origin" not in keys or not keys["origin"].has_nulls():
        return np.zeros(keys.height, bool)
    found = (keys["origin"].is_null() & keys["y"].is_not_null()).to_numpy(writable=True)
    found[found] = np.isnan(facts.forecasts[found]).all(axis=(1, 2))
    return found


def _fold(table: Table, facts: Facts, reporting: rows.Mask) -> tuple[Facts, Ints]:
    """Make one round of the rows that share their keys, which must agree on the forecasts."""
    folded = rows.fold(facts.keys, reporting)
    round, given = folded.round, facts.forecasts[:, 0]
    speaking = ~np.isnan(given).all(axis=1)
    source = folded.first.copy()  # the row that holds each round's forecasts
    source[round[speaking][::-1]] = np.flatnonzero(speaking)[::-1]
    again = np.flatnonzero(speaking)
    again = again[source[round[again]] != again]

    notes = facts.notes
    if len(again):
        before = source[round[again]]
        differ = ~((given[again] == given[before]) | np.isnan(given[again]) & np.isnan(given[before])).all(
            axis=1
        )
        key = codes(round + 1, facts.keys["known_at"]) if "known_at" in facts.keys else round
        repeats = len(np.unique(key[speaking])) < speaking.sum()
        columns = [*filter(None, [facts.roles.by, facts.roles.pool]), *facts.roles.rest]
        if differ.any():  # then a column of whole numbers may be a series that was taken for an expert
            whole = (np.nan_to_num(given) % 1 == 0).all(axis=0)
            columns += [
                *facts.roles.ignored,
                *(e for e in np.array(facts.experts)[whole].tolist() if e in table.frame),
            ]
        column = (
            rows.telling_apart(table, key[speaking], columns, np.flatnonzero(speaking)) if repeats else None
        )
        if column or differ.any():
            what = ", but different forecasts" if differ.any() else ""
            raise rows.repeated(
                table, facts.roles, what, (before[differ.argmax()], again[differ.argmax()]), column
            )
        if repeats:
            notes += (
                f"Rows that repeat an earlier one count only once; the first is {table.place(again[0])}.",
            )
    return replace(
        facts,
        keys=folded.keys,
        forecasts=facts.forecasts[source],
        bands=facts.bands and replace(facts.bands, forecasts=facts.bands.forecasts[source]),
        reports=folded.reports,
        notes=notes,
        locate=lambda at, _: table.place(source[at]),
    ), round
