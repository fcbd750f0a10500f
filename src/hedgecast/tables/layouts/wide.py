"""The wide layout: a row per round, and a column per expert or per expert and class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.errors import InputError
from hedgecast.messages import Message
from hedgecast.tables import cells, frames, rows
from hedgecast.tables.checks import repeats
from hedgecast.tables.experts import class_columns, expert_columns, quantile_columns
from hedgecast.tables.facts import Facts
from hedgecast.tables.layouts.base import Choice, Ends, Layout
from hedgecast.tables.options import Options, names
from hedgecast.tables.roles import Roles
from hedgecast.tables.table import Table, is_opaque
from hedgecast.tables.values.codes import codes, count, firsts
from hedgecast.tables.vocabulary import COMBINED


@dataclass(frozen=True, eq=False)
class Wide(Layout):
    """The output is the input, with the combined forecasts in new columns."""

    numbers: Sequence[str]  # the columns that were read as numbers
    round: Ints | None = None  # for each row, -1 for none; None if each row is its own round
    classes: tuple[str, ...] = ()
    levels: tuple[tuple[float, int], ...] = ()  # of quantile forecasts, each with its position in the results

    @classmethod
    def read(cls, table: Table, roles: Roles, options: Options) -> tuple[Facts, Self]:
        found = class_columns.found(table, roles, options)
        facts, numbers = _classes(table, roles, options, found) if found else _points(table, roles, options)
        used = set(numbers)
        unused = replace(roles, rest=tuple(name for name in roles.rest if name not in used))
        facts = replace(facts, roles=unused, locate=lambda round, _: table.place(round))
        if found and roles.outcome and not roles.known_at and options.outcome_file is None:
            facts = _events(table, facts)
        keys = facts.keys
        layout = cls(table, roles, numbers, classes=facts.classes)
        if facts.kind == "quantile":
            layout = replace(layout, levels=tuple((level, k) for k, level in enumerate(facts.levels)))

        reporting = _reporting(facts)
        key = codes(keys["event"]) if "event" in keys else facts.slots
        if count(key) < len(key) and roles.origin:
            key = codes(key, keys["origin"])
        if count(key) == len(key) and not reporting.any():
            return facts, layout
        facts, round = _fold(table, facts, reporting)
        return facts, replace(layout, round=round)

    @classmethod
    def choose_experts(cls, sample: Table, roles: Roles, options: Options) -> Choice:
        if found := class_columns.found(sample, roles, options):
            return Choice(replace(options, experts=list(found.columns)), labels=(roles.outcome,))
        chosen = expert_columns.of(sample, roles, options, rows.keyed(sample, roles, options))
        return Choice(replace(options, experts=list(chosen.columns)), chosen.notes, chosen.warnings)

    @property
    def extends_input(self) -> bool:
        return True

    def renumbered(self, rounds: Ints) -> Self:
        return replace(self, round=rounds if self.round is None else np.append(rounds, -1)[self.round])

    def widened(self, parts: Ints, classes: tuple[str, ...]) -> Self:
        levels = tuple((level, int(parts[k])) for level, k in self.levels if k < len(parts))
        return replace(self, classes=classes, levels=levels)

    def added(self, predictions: Floats, ends: Ends) -> pl.DataFrame:
        ours = [f"{COMBINED}_{name}" for name in self.classes] or [COMBINED]
        columns = {name: predictions[:, k] for k, name in enumerate(ours)}
        if self.levels:
            columns = {f"{COMBINED}-q-{100 * level:.7g}": predictions[:, k] for level, k in self.levels}
        columns |= {f"{COMBINED}-{suffix}": end for suffix, end in ends.items()}
        new = pl.DataFrame(columns, nan_to_null=True)
        if self.round is None:
            return new
        at = pl.Series(self.round)
        return new.select(pl.all().gather(at.set(at < 0, None)))

    def output(self, predictions: Floats, ends: Ends, outcomes: Floats, typed: bool) -> pl.DataFrame:
        frame = rows.typed(self.table, self.roles, self.numbers) if typed else self.table.frame
        return frames.with_columns(frame, self.added(predictions, ends))


def _points(table: Table, roles: Roles, options: Options) -> tuple[Facts, list[str]]:
    """The facts of a table of point forecasts, and the columns that were read as numbers."""
    for name in names(options.ignore, table.frame.columns):
        table.find(name, "--ignore")
    keys = rows.keyed(table, roles, options)
    found = expert_columns.of(table, roles, options, keys)
    forecasts = cells.matrix(pl.DataFrame(found.columns)).reshape(keys.height, 1, len(found.columns))
    facts = Facts(keys, forecasts, found.models, notes=found.notes, warnings=found.warnings)
    models = found.models or tuple(dict.fromkeys(edge.model for edge in found.edges))
    if any(edge.column not in found.columns for edge in found.edges):  # Medians alone are points.
        facts = replace(facts, bands=quantile_columns.bands(table, found.edges, models))
    banded = (edge.column for edge in found.edges if edge.model in models)
    numbers = list(dict.fromkeys([*found.columns, *banded, *filter(None, [roles.outcome])]))
    if facts.bands and not found.models:  # No model gives a point, so their quantiles are the forecasts.
        bands, facts = facts.bands, replace(facts, bands=None, experts=models, kind="quantile")
        facts = replace(facts, forecasts=bands.forecasts, levels=bands.levels)
    return facts, numbers


def _classes(
    table: Table, roles: Roles, options: Options, found: class_columns.Books
) -> tuple[Facts, list[str]]:
    """The same for a table with a column per expert and class."""
    columns = [column for book in found.columns.values() for column in book]
    facts = Facts(
        rows.keyed(table, roles, options, found.classes),
        found.values(table),
        tuple(found.columns),
        kind="class",
        levels=tuple(map(float, range(len(found.classes)))),
        classes=found.classes,
    )
    if not options.odds:
        return facts, columns
    for column in columns:
        class_columns.refuse_low_odds(table, column, cells.numbers(table, column))
    return class_columns.without_margin(facts), columns


def _events(table: Table, facts: Facts) -> Facts:
    """Rows of one series and time that the leftover columns tell apart, like a day's matches, are rounds."""
    roles, keys = facts.roles, facts.keys
    if count(facts.slots) == keys.height:
        return facts
    spare = (table.column(name) for name in (*roles.rest, *roles.ignored, *filter(None, [roles.by])))
    event = codes(facts.slots, *(values for values in spare if not is_opaque(values)))
    if count(event) == count(facts.slots):
        return facts
    note = Message(
        "separate-events",
        "Rows that share a time are separate events, each with its own outcome, and none learns from "
        "another. If they belong to different series, pass --series.",
    )
    return replace(facts, keys=keys.with_columns(event=firsts(event)[event] + 1)).noting(note)


def _reporting(facts: Facts) -> Mask:
    """The rows that only report an outcome: they have no forecast, and no origin where others have one."""
    keys = facts.keys
    if not facts.experts:
        return np.ones(keys.height, bool)
    if "origin" not in keys or not keys["origin"].has_nulls():
        return np.zeros(keys.height, bool)
    found = (keys["origin"].is_null() & keys["y"].is_not_null()).to_numpy(writable=True)
    found[found] = np.isnan(facts.forecasts[found]).all(axis=(1, 2))
    return found


def _fold(table: Table, facts: Facts, reporting: Mask) -> tuple[Facts, Ints]:
    """Make one round of the rows that share their keys, which must agree on the forecasts."""
    folded = rows.fold(facts.keys, reporting)
    round, given = folded.round, facts.forecasts.reshape(len(reporting), -1)
    at = np.flatnonzero(~np.isnan(given).all(axis=1))
    source = folded.first.copy()  # the row that holds each round's forecasts
    source[round[at][::-1]] = at[::-1]
    if "event" in facts.keys and folded.reports is not None:
        raise InputError(
            f"Rows of {table.name} that share a time are separate events, but one at {folded.reports['time'][0]} "
            "has its outcome on a second row. Keep one row for each event, or name the events with --series."
        )
    notes = repeats.check(table, facts.roles, facts.keys, at, round[at], given[at], facts.experts)

    def merged(forecasts: Floats) -> Floats:
        """Each round's forecasts, which its rows may hold between them."""
        rounds, others = forecasts[source], at[source[round[at]] != at]
        np.fmax.at(rounds, round[others], forecasts[others])
        return rounds

    return replace(
        facts,
        keys=folded.keys,
        forecasts=merged(facts.forecasts),
        bands=facts.bands and replace(facts.bands, forecasts=merged(facts.bands.forecasts)),
        reports=folded.reports,
        notes=(*facts.notes, *notes),
        locate=lambda at, _: table.place(source[at]),
    ), round
