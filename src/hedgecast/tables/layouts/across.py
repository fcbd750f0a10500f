"""A planner's sheet: periods across the columns, and for each series a row of actuals and one per forecast.

It is unfolded into a wide table and read as one. The output is the sheet with a further row for each series.
"""

import re
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.errors import InputError
from hedgecast.messages import listed
from hedgecast.tables import cells, vocabulary
from hedgecast.tables.layouts.base import Ends
from hedgecast.tables.layouts.wide import Wide
from hedgecast.tables.options import Options, names
from hedgecast.tables.table import TEXT, Table, headers, is_opaque
from hedgecast.tables.values import dates, numerals
from hedgecast.tables.values.codes import Numbers, by_appearance, codes, count, distinct, firsts, labelled
from hedgecast.tables.vocabulary import find, is_ours, plain


@dataclass(frozen=True, eq=False, kw_only=True)
class Unfolded(Table):
    """A wide table that remembers the sheet it came from, and where that sheet's cells went."""

    source: Table
    periods: list[str]  # the columns that are times
    label: str  # the column that says what a row holds
    keys: pl.DataFrame  # the key columns, with a row for each block of rows that share them
    block: Ints  # for each row of the sheet
    cells: Ints  # for each unfolded row, its block times the number of periods, plus its period


@dataclass(frozen=True, eq=False)
class Across(Wide):
    @classmethod
    def unfolded(cls, table: Table, options: Options) -> Table:
        periods = _periods(table, options)
        others = [name for name in table.frame.columns if name not in periods]
        label = _label(table, others, options) if periods else None
        if (
            not periods
            or table.named(vocabulary.ROLES["outcome"])
            or (label is None and periods[0].isdecimal())
        ):
            return table
        if label:
            who = _spelled_alike(table.filled(label, labelled(table, label), "label"))
        else:
            who = pl.Series(["value"] * table.frame.height, dtype=pl.Enum(["value"]))
        # A merged cell names its series only on the first of its rows.
        ids = {name: table.column(name).forward_fill() for name in others if name != label}
        series, keys = _keys(table, ids, who, options)
        block, first = by_appearance(codes(*(ids[name] for name in keys), np.zeros(len(who), np.int32)))
        expert = who.to_physical().to_numpy().astype(np.int64)
        _refuse_repeats(table, codes(block, expert), [*keys, *filter(None, [label])])

        values = cells.matrix(pl.DataFrame({name: cells.numbers(table, name) for name in periods}))
        by_label = np.full((len(distinct(who)), len(first), len(periods)), np.nan)
        by_label[expert, block] = values
        order = [i for i in by_appearance(expert)[1] if not is_ours(who[int(i)])]
        grid = by_label[expert[order]].reshape(len(order), len(first) * len(periods))
        kept = np.flatnonzero(~np.isnan(grid).all(axis=0))
        row, period = first[kept // len(periods)], kept % len(periods)
        texts = [name for name in ids if name in keys or not cells.looks_numeric(table, name)]
        columns = [ids[name].gather(row).alias(name) for name in texts]
        columns.append(pl.Series("time", periods).gather(period))
        columns += [
            pl.Series(who[int(i)], one[kept], nan_to_null=True) for i, one in zip(order, grid, strict=True)
        ]
        headers([column.name for column in columns], f"the labels and keys of {table.name}")
        origins = [name for name in keys if name not in series]
        flat = replace(
            table,
            frame=_with_bare_outcomes(pl.DataFrame(columns), origins, options),
            locate=lambda at: f"{table.place(row[at])}, column {periods[period[at]]!r}",
            gaps=(),
            omitted="its layout",
            series=tuple(series),
            layout="across" if label else None,
        )
        if label is None:
            return flat
        heads = pl.DataFrame({name: ids[name][first] for name in keys})
        return Unfolded(
            **vars(flat), source=table, periods=periods, label=label, keys=heads, block=block, cells=kept
        )

    def output(self, predictions: Floats, ends: Ends, outcomes: Floats, typed: bool) -> pl.DataFrame:
        assert isinstance(self.table, Unfolded)
        sheet, added = self.table, self.added(predictions, ends)
        table, blocks = sheet.source, count(sheet.block)
        grid = np.full((blocks * len(sheet.periods), added.width), np.nan)
        grid[sheet.cells] = added.to_numpy()
        grid = grid.reshape(blocks, -1, added.width).transpose(0, 2, 1).reshape(blocks * added.width, -1)
        block, part = np.divmod(np.arange(len(grid)), added.width)
        ours = {name: sheet.keys[name].gather(block) for name in sheet.keys.columns}
        ours[sheet.label] = pl.Series(added.columns).gather(part)
        theirs = table.frame.to_dict() | {sheet.label: numerals.spell(table.column(sheet.label))}
        mark = cells.spelling(table).decimal or "."
        for i, name in enumerate(sheet.periods):
            ours[name] = pl.Series(grid[:, i], nan_to_null=True)
            if typed:
                theirs[name] = cells.numbers(table, name)
            else:
                for columns in (ours, theirs):
                    if columns[name].dtype != pl.String:
                        columns[name] = numerals.spell(columns[name]).str.replace(".", mark, literal=True)
        # Each new row follows the last row of its block, and replaces that of an earlier run.
        last = len(sheet.block) - 1 - firsts(sheet.block[::-1])
        order = np.argsort(np.append(np.arange(len(sheet.block)), last[block]), kind="stable")
        labels = theirs[sheet.label]
        stale = labels.is_in([name for name in labels.unique() if is_ours(name.strip())]).to_numpy()
        stale = np.append(stale, np.zeros(len(grid), bool))
        return pl.concat([pl.DataFrame(theirs), pl.DataFrame(ours)], how="diagonal")[order[~stale[order]]]

    @property
    def extends_input(self) -> bool:
        return False


def _periods(table: Table, options: Options) -> list[str]:
    """The columns whose names are times, unless the table has a time column."""
    columns = table.frame.columns
    if options.time not in (None, "time") or table.named(vocabulary.ROLES["time"]):
        return []
    dated = [name for name in columns if re.search(r"\d\d", name) and len(name) < 40]
    if len(dated) < 2:
        return []
    years = [name for name in dated if re.fullmatch(r"(19|20)\d\d", name)]
    dated = pl.Series(dated).filter(dates.are_days(pl.Series(dated))).to_list()
    if len(dated) < 2 and len(years) > 2 and (np.diff(list(map(int, years))) == 1).all():
        return years
    return dated if len(dated) > 1 else []


def _label(table: Table, columns: list[str], options: Options) -> str | None:
    """The column that says whether a row holds the actuals or whose forecasts."""
    if options.expert_column is not None and plain(options.expert_column) in map(plain, columns):
        return find(options.expert_column, columns, "--expert-column", f"the columns of {table.name}")
    texts = [name for name in columns if table.column(name).dtype in TEXT]
    marks = {plain(options.outcome)} if options.outcome else vocabulary.ROLES["outcome"] - {"y"}
    marks = {*marks, *map(plain, names(options.experts))}
    marked = (name for name in texts if marks.intersection(map(plain, distinct(labelled(table, name)))))
    named = (name for name in texts if plain(name) in vocabulary.ROLES["expert"] | vocabulary.SOURCES)
    return next(chain(marked, named), None)


def _spelled_alike(labels: pl.Series) -> pl.Series:
    """Labels are typed again for each series, so Actual and ACTUAL are one."""
    first: dict[str, str] = {}
    spelling = {label: first.setdefault(plain(label), label) for label in labels.unique(maintain_order=True)}
    return labels.cast(pl.String).replace(spelling).cast(pl.Enum(sorted(first.values())))


def _keys(
    table: Table, ids: dict[str, pl.Series], who: pl.Series, options: Options
) -> tuple[list[str], list[str]]:
    """The columns that name a series, and those with the origin's. Descriptions and totals are neither."""
    origins = {plain(options.origin)} if options.origin else vocabulary.ROLES["origin"]
    origin = [name for name in ids if plain(name) in origins or dates.holds_dates(ids[name])]
    if options.series is not None:
        among = f"the columns of {table.name}"
        series = [find(name, [*ids], "--series", among) for name in names(options.series, [*ids])]
        return series, [*series, *(name for name in origin if name not in series)]
    series, told = [], codes(who, *(ids[name] for name in origin))
    for name in ids:
        if name in origin or is_opaque(ids[name]):
            continue
        own = codes(ids[name])
        numbering = count(own) == len(own) and len(distinct(who)) > 1
        alone = not series and count(own) == 1 and ids[name].count() > 0
        if alone or (count(codes(told, own)) > count(told) and not numbering):
            series, told = [*series, name], codes(told, own)
    return series, [*series, *origin]


def _refuse_repeats(table: Table, key: Numbers, columns: list[str]) -> None:
    before = firsts(key)[key]
    if (again := before != np.arange(len(key))).any():
        places = " and ".join(table.place(row) for row in (before[again.argmax()], again.argmax()))
        raise InputError(
            f"Two rows of a sheet with periods across its columns have the same {listed(columns) or 'keys'} "
            f"({places}). Remove one, or name the columns that tell them apart with --series and --expert-column."
        )


def _with_bare_outcomes(frame: pl.DataFrame, origins: list[str], options: Options) -> pl.DataFrame:
    """In a snapshot, the periods that are over have actuals and no forecasts. Those have no origin."""
    marks = {plain(options.outcome)} if options.outcome else vocabulary.ROLES["outcome"]
    forecasts = [
        column for column in frame[:, frame.get_column_index("time") + 1 :] if plain(column.name) not in marks
    ]
    if not (origins and forecasts):
        return frame
    bare = pl.Series(np.all([column.is_null().to_numpy() for column in forecasts], axis=0))
    return frame.with_columns(frame[name].scatter(bare.arg_true(), None) for name in origins)
