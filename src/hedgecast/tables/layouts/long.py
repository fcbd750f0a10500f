"""The long layout: a row per round, expert and quantile level or class."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.errors import SettingError
from hedgecast.messages import Message
from hedgecast.rules.target import Kind
from hedgecast.tables import cells, limits, rows, vocabulary
from hedgecast.tables.checks import repeats
from hedgecast.tables.experts import class_columns, leaks, non_experts, quantile_columns
from hedgecast.tables.facts import Bands, Facts
from hedgecast.tables.layouts.base import Ends, Layout
from hedgecast.tables.options import Options, names
from hedgecast.tables.roles import Roles
from hedgecast.tables.table import FILL_IN, Table
from hedgecast.tables.values import numerals
from hedgecast.tables.values.codes import by_appearance, codes, distinct, firsts, labelled, ranks
from hedgecast.tables.vocabulary import COMBINED, find, is_ours, plain

LEVEL_DIGITS = 6  # 0.1 matches 1 - 0.9, and a Float32's 0.1


@dataclass(frozen=True, eq=False)
class Long(Layout):
    """The output has a row per round and level or class. `table` holds the first input row of each."""

    round: Ints  # for each row of the output
    part: Ints  # for each row of the output, the position of its level or class
    classes: pl.Series | None  # as the input spells them

    @classmethod
    def read(cls, table: Table, roles: Roles, options: Options) -> tuple[Facts, Self]:
        assert roles.expert and roles.value
        if options.odds and not roles.class_:
            raise SettingError(
                f"--odds needs a column called class, and {table.name} has none. Add it, or drop --odds."
            )
        who = labelled(table, roles.expert)
        here = distinct(who)
        values = cells.numbers(table, roles.value, "name the column of forecasts with --value-column")
        everyone = sorted({*here, *table.survey.experts})
        experts = chosen(everyone, table, roles, options)
        reporting = _reporting(table, roles)
        limits.check_experts(len(experts))
        if not experts and any(_may_forecast(name, roles) for name in everyone):
            raise SettingError(f"No expert of {table.name} is left to combine. Check --experts and --ignore.")
        position = {name: i for i, name in enumerate(experts)}
        number = pl.Series([position.get(name, -1) for name in here], dtype=pl.Int64)
        expert = number.gather(who.to_physical()).fill_null(-1).to_numpy()

        if (nameless := _nameless(who) & values.is_not_null() & ~reporting).any():
            raise table.refuse(roles.expert, nameless, "A forecast has no expert", FILL_IN)
        speaking = expert >= 0  # The other rows may still report an outcome.
        if roles.outcome_rows:
            speaking &= ~reporting.to_numpy()
        if (part_column := roles.quantile or roles.class_) and values.has_nulls():
            speaking &= ~(values.is_null() & numerals.is_missing(cells.labels(table, part_column))).to_numpy()
        kind, part, levels, classes = _parts(table, roles, speaking)
        if roles.outcome_rows:
            keys = rows.keyed(table, replace(roles, outcome=None), options)
            keys = _with_outcomes(keys, values.set(~reporting, None))
        else:
            keys = rows.keyed(table, roles, options, classes)
        if not roles.time:
            keys = keys.with_columns(time=pl.lit(0, pl.Int64))
        folded = rows.fold(keys, ~speaking)
        shape = (len(folded.first), len(levels) or 1, len(experts))
        limits.check_cells(*shape)

        at = np.flatnonzero(speaking)
        round, part, expert = folded.round[at], part[at], expert[at]
        cell = (round * shape[1] + part) * shape[2] + expert
        given = values.to_numpy()[at]
        forecasts = np.full(shape, np.nan)
        # An empty value must not wipe out another.
        present = ~np.isnan(given) if values.has_nulls() else slice(None)
        forecasts.ravel()[cell[present]] = given[present]
        notes: tuple[str, ...] = ()
        if np.count_nonzero(~np.isnan(forecasts)) < len(cell[present]):
            notes = repeats.check(table, roles, keys, at[present], cell[present], given[present, None])

        def locate(in_round: int, of_expert: int | None) -> str:
            own = round == in_round if of_expert is None else (round == in_round) & (expert == of_expert)
            return table.place(at[own.argmax()])

        opening = by_appearance(codes(round, part))[1]
        facts = Facts(folded.keys, forecasts, experts, roles, kind, levels, classes)
        facts = replace(facts, reports=folded.reports, notes=notes, locate=locate, survey=table.survey)
        non_experts.refuse_leaks(facts, options)
        aside = [name for name in everyone if _is_no_forecast(name) and name not in (*experts, roles.outcome)]
        if aside:
            text = "The rows of {names} hold outcomes or errors, and were left out. "
            text += "If they are forecasts, list them in --experts."
            facts = facts.noting(Message("not-an-expert", text, names=aside))
        if kind == "point":
            facts = _with_bands(facts, table, at, round, expert)
        spelled = None
        if roles.class_:
            _fill_absent_classes(forecasts, round, part, np.inf if options.odds else 0.0)
            if options.odds:
                class_columns.refuse_low_odds(table, roles.value, values.set(pl.Series(~speaking), None))
                facts = class_columns.without_margin(facts)
            spelled = _spelled(table, roles.class_, at[firsts(ranks(part))], classes)
        heads = Table(table.frame[at[opening]], table.name, table.dialect, semicolons=table.semicolons)
        return facts, cls(heads, roles, round[opening], part[opening], spelled)

    def renumbered(self, rounds: Ints) -> Self:
        kept = np.flatnonzero(rounds[self.round] >= 0)
        table = replace(self.table, frame=self.table.frame[kept])
        return replace(self, table=table, round=rounds[self.round[kept]], part=self.part[kept])

    def widened(self, parts: Ints, classes: tuple[str, ...]) -> Self:
        complete = self.classes is None or len(self.classes) == len(classes)
        spelled = self.classes if complete else pl.Series(classes)
        return replace(self, part=parts[self.part], classes=spelled)

    def added(self, predictions: Floats, ends: Ends) -> pl.DataFrame:
        columns = {COMBINED: predictions[self.round, self.part]}
        columns |= {f"{COMBINED}-{suffix}": end[self.round] for suffix, end in ends.items()}
        return pl.DataFrame(columns, nan_to_null=True)

    def output(self, predictions: Floats, ends: Ends, outcomes: Floats, typed: bool) -> pl.DataFrame:
        roles = self.roles
        frame = (
            rows.typed(self.table, roles, [*filter(None, [roles.quantile])]) if typed else self.table.frame
        )
        keys = {roles.by, roles.pool, roles.horizon, roles.quantile, roles.class_}
        keys |= {column for key in roles.keys for column in self.table.columns_of(key)}
        y = pl.Series(outcomes[self.round], nan_to_null=True)
        columns = {values.name: values for values in frame if values.name in keys}
        columns["y"] = y if self.classes is None else self.classes.gather(y.cast(pl.Int64))
        return pl.DataFrame(columns).with_columns(self.added(predictions, ends))


def _fill_absent_classes(forecasts: Floats, round: Ints, part: Ints, impossible: float) -> None:
    """A class that no row of a round has is `impossible` for everyone who forecasts that round."""
    offered = np.zeros(forecasts.shape[:2], bool)
    offered[round, part] = True
    awake = ~np.isnan(forecasts).all(axis=1, keepdims=True)
    forecasts[awake & ~offered[:, :, None]] = impossible


def _reporting(table: Table, roles: Roles) -> pl.Series:
    """The rows whose value is an outcome, such as those of the model Actual."""
    if not (roles.outcome_rows and roles.outcome):
        return pl.repeat(False, table.frame.height, eager=True)
    labels = labelled(table, roles.outcome_rows)
    marks = [label for label in distinct(labels) if plain(label) == plain(roles.outcome)]
    return labels.is_in(marks).fill_null(False)


def _with_outcomes(keys: pl.DataFrame, y: pl.Series) -> pl.DataFrame:
    """On a row of outcomes, an origin that is after the time is the vintage in which it was published."""
    keys = keys.with_columns(y=y)
    if "origin" not in keys or "known_at" in keys:
        return keys
    late = pl.col("y").is_not_null() & (pl.col("origin") > pl.col("time"))
    dated = keys.with_columns(known_at=pl.when(late).then("origin"))
    return dated if dated["known_at"].count() else keys


def _with_bands(facts: Facts, table: Table, at: Ints, round: Ints, expert: Ints) -> Facts:
    """The facts with the quantiles that stand in columns beside the forecast, as AutoGluon's 0.1 and 0.9 do."""
    roles, value = facts.roles, str(facts.roles.value)
    edges = [
        edge for edge in quantile_columns.edges(table, [*roles.rest, value], value) if edge.model == value
    ]
    by_row = quantile_columns.bands(table, edges, [value])
    if by_row is None:
        return facts
    quantiles = np.full((len(facts.forecasts), len(by_row.levels), len(facts.experts)), np.nan)
    quantiles[round, :, expert] = by_row.forecasts[at, :, 0]
    rest = tuple(name for name in roles.rest if name not in {edge.column for edge in edges})
    return replace(
        facts, bands=Bands(quantiles, by_row.levels, by_row.suffixes), roles=replace(roles, rest=rest)
    )


def _nameless(who: pl.Series) -> pl.Series:
    return who.is_null() | (who == "NA") if "NA" in distinct(who) else who.is_null()


def _is_no_forecast(name: str) -> bool:
    return plain(name) in vocabulary.ACTUALS or leaks.is_named_as_error(name)


def _may_forecast(name: str, roles: Roles) -> bool:
    """Whether a label in the column of experts could be one. R writes NA beside an outcome that has no forecast."""
    outcome = roles.outcome_rows is not None and plain(name) == plain(str(roles.outcome))
    return not (outcome or is_ours(name) or name == "NA")


def _spelled(table: Table, column: str, rows: Ints, classes: tuple[str, ...]) -> pl.Series:
    """The classes as the input spells them, given a row of each."""
    given = table.column(column).gather(rows) if table.survey.classes is None else table.survey.classes
    names = cells.as_labels(given).to_list()
    return given.gather([names.index(name) for name in classes if name in names])


def chosen(everyone: list[str], table: Table, roles: Roles, options: Options) -> tuple[str, ...]:
    """The experts that --experts and --ignore leave."""
    among = f"the experts of {table.name}"
    ignored = [name for name in names(options.ignore, everyone) if name in everyone or not table.has(name)]
    left_out = {find(name, everyone, "--ignore", among) for name in ignored}
    wanted = {find(name, everyone, "--experts", among) for name in names(options.experts, everyone)}
    return tuple(
        name
        for name in everyone
        if (name in wanted if wanted else not _is_no_forecast(name))
        and name not in left_out
        and _may_forecast(name, roles)
    )


def _parts(
    table: Table, roles: Roles, speaking: Mask
) -> tuple[Kind, Ints, tuple[float, ...], tuple[str, ...]]:
    """The kind of forecast, each row's part of it, and the levels and classes that the parts stand for."""
    part = np.zeros(len(speaking), np.int64)
    column = roles.quantile or roles.class_
    if column is None:
        return "point", part, (), ()
    if roles.quantile:
        values = pl.zeros(len(part), eager=True)  # Words are refused below, as levels that are out of range.
        if cells.looks_numeric(table, column):
            values = cells.numbers(table, column).round(LEVEL_DIGITS)
        bad = ~values.is_between(0, 1, closed="none").fill_null(False)
        cause, cure = "{} is not a quantile level", "Levels lie strictly between 0 and 1: write 90% as 0.9."
    else:
        values = labelled(table, column)
        bad, cause, cure = values.is_null(), "A forecast has no class", FILL_IN
    if (bad := bad & pl.Series(speaking)).any():
        raise table.refuse(column, bad, cause, cure)
    values = values.filter(speaking)
    local = codes(values)
    here = values.gather(firsts(local)).cast(pl.Float64 if roles.quantile else pl.String)
    everywhere = pl.Series(sorted({*here, *table.survey.levels}), dtype=here.dtype)
    if table.survey.classes is not None:
        everywhere = distinct(labelled(table.only(column, table.survey.classes), column))
    part[speaking] = everywhere.search_sorted(here).to_numpy()[local]
    parts = tuple(everywhere)
    if roles.quantile:
        return "quantile", part, parts, ()
    return "class", part, tuple(map(float, range(len(parts)))), parts
