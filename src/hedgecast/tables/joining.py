"""Several tables as one. They are stacked, and joined on their keys where they hold other models' forecasts."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, combinations, product
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from hedgecast.compiled import Ints, Mask
from hedgecast.errors import HedgecastError, InputError, SettingError
from hedgecast.messages import Message, listed
from hedgecast.tables import cells, rows, vocabulary
from hedgecast.tables.experts import expert_columns, quantile_columns
from hedgecast.tables.files.stacking import stack
from hedgecast.tables.options import Options, names
from hedgecast.tables.roles import Roles, assign
from hedgecast.tables.table import Table
from hedgecast.tables.values import dates
from hedgecast.tables.values.codes import by_appearance, codes, count, per_code
from hedgecast.tables.vocabulary import plain

_UNNAMED = vocabulary.ROLES["value"] | {*vocabulary.POINTS}  # what a forecast is called if not by its model


def joined(tables: Sequence[Table], options: Options) -> Table:
    """The tables with a row for each round. If they hold no other models' forecasts, they are only stacked."""
    if len(tables) < 2:
        return stack(tables)
    tables = _with_expert_columns(_with_alike_keys(tables, options), options)
    stacked = stack(tables)
    try:
        roles = _roles(stacked, options)
    except HedgecastError:
        return stacked  # Whoever assigns the roles in earnest knows more, or says what is wrong.
    own = [_forecasts(table, roles) for table in tables]  # each table's columns of forecasts
    if roles.expert:
        _refuse_mixed(tables, own, roles)
        return stacked
    alike = len({frozenset(map(plain, columns)) for columns in own if columns}) < 2
    if alike and not (sum(map(bool, own)) > 1 and max(map(len, own)) == 1):
        return stacked
    for table, key in product(tables, [*roles.series, *stacked.columns_of(roles.time or "")]):
        if key and table.frame.height and not table.has(key):
            raise InputError(
                f"{table.name} has no column {key!r}, as the other tables do. Give its column that name."
            )
    file = np.arange(len(tables)).repeat([table.frame.height for table in tables])
    keys = rows.keyed(stacked, replace(roles, outcome=None), Options()).drop("y")
    if not roles.time:
        if not _same_rows(tables, own):
            return stacked
        keys = keys.with_columns(time=np.tile(np.arange(tables[0].frame.height), len(tables)))
    number, first = by_appearance(codes(*keys.select(pl.exclude("group", "pool"))))
    rounds = np.zeros((len(tables), len(first)), bool)  # which rounds each table has
    rounds[file, number] = True
    if rounds.sum() == len(first):
        _refuse_strangers(tables, own, [keys.filter(file == i) for i in range(len(tables))])
        return stacked
    unique = rounds.sum() == len(number)
    if unnamed := _unnamed(stacked, own, number):
        if unique and roles.outcome and _clashes(stacked, roles.outcome, number):
            if roles.series:
                return stacked
            raise InputError(
                f"{listed([table.name for table in tables])} have the same times, but different outcomes in column "
                f"{roles.outcome!r}. If each holds a series, give them a column series that names it."
            )
        _refuse_vintages([tables[i] for i in unnamed], rounds[unnamed], keys[first])
        models = dict(zip(unnamed, _models([tables[i] for i in unnamed], options), strict=True))
        tables = [
            _renamed(t, own[i][0], models[i], roles) if i in models else t for i, t in enumerate(tables)
        ]
        own = [[models[i]] if i in models else columns for i, columns in enumerate(own)]
        stacked = stack(tables)
    elif alike:
        return stacked
    shared = [name for name, times in Counter(chain(*own)).items() if times > 1]
    if not unique or any(
        _clashes(stacked, name, number) for name in [*shared, *filter(None, [roles.outcome])]
    ):
        return stacked  # The reader of the layout names the rows that disagree.
    return _collapsed(stacked, number, first, roles)


def _roles(table: Table, options: Options) -> Roles:
    """The keys of a table. Its experts may not have their names yet, and dates without a role may wait."""
    ignore = list(filter(table.has, names(options.ignore, table.frame.columns)))
    return assign(table, replace(options, experts=None, ignore=ignore, ahead=1, issued_at=None))


def _named(table: Table, role: str) -> list[str]:
    named, others = table.named(vocabulary.ROLES[role]), table.named(vocabulary.FALLBACKS.get(role, ()))
    return named or [name for name in others if role == "series" or dates.holds_dates(table.column(name))]


def _with_alike_keys(tables: Sequence[Table], options: Options) -> list[Table]:
    """The tables with one name for each role, where one says ds and y, and another date and actual."""
    renames: list[dict[str, str]] = [{} for _ in tables]
    long = all(_named(table, "expert") for table in tables)
    roles = ["time", "origin", "known_at", "outcome"]
    given = [*(getattr(options, role) for role in roles), *names(options.series), *names(options.ignore)]
    for role in [*roles, "series", *(("expert", "value", "quantile") if long else ())]:
        found = [_named(table, role) for table in tables]
        name: Any = getattr(options, role, None) or getattr(options, f"{role}_column", None)
        if name is None and max(map(len, found)) == 1:
            name = next(columns[0] for columns in found if columns)
        elif not any(name in table.frame.columns for table in tables):
            continue
        for table, changes, columns in zip(tables, renames, found, strict=True):
            if len(columns) == 1 and not table.has(name) and columns[0] not in given:
                changes[columns[0]] = name
    return [replace(table, frame=table.frame.rename(one)) for table, one in zip(tables, renames, strict=True)]


def _with_expert_columns(tables: list[Table], options: Options) -> list[Table]:
    """Files that each hold one model's quantiles or classes, a row for each, as long tables."""
    parts = {plain(options.quantile_column or "quantile"), *vocabulary.ROLES["quantile"], "class"}
    if options.expert_column is not None or not all(
        table.named(parts) and _named(table, "value") and not _named(table, "expert") for table in tables
    ):
        return tables
    pairs = zip(tables, _models(tables, options), strict=True)
    return [_named_by_file(one, one.frame.with_columns(expert=pl.lit(model)), model) for one, model in pairs]


def _forecasts(table: Table, roles: Roles) -> list[str]:
    """The columns of one table that may be point forecasts, as far as their names show."""
    return expert_columns.by_name(table, [name for name in _spare(table, roles) if table.frame[name].count()])


def _spare(table: Table, roles: Roles) -> list[str]:
    """The columns of one table that have no role among all the tables'."""
    return [name for name in table.named({*map(plain, roles.rest)}) if name != roles.horizon]


def _refuse_mixed(tables: Sequence[Table], own: list[list[str]], roles: Roles) -> None:
    for table, columns in zip(tables, own, strict=True):
        if columns and not table.has(roles.expert):
            raise InputError(
                f"{table.name} has no column {roles.expert!r}, so its columns {listed(columns)} would be lost beside "
                f"a long table. Give all tables one layout, or pass {roles.ignoring(*columns)}."
            )


def _refuse_strangers(tables: Sequence[Table], own: list[list[str]], keys: list[pl.DataFrame]) -> None:
    """Tables of different models that cover the same times were meant to share rounds."""
    for i, j in combinations(range(len(tables)), 2):
        different = own[i] and own[j] and not {*own[i]} & {*own[j]}
        if different and keys[i]["time"].is_in(keys[j]["time"].implode()).any():
            same_series = keys[i]["series"].is_in(keys[j]["series"].implode()).any()
            key = "origin" if same_series and "origin" in keys[i] else "series"
            raise InputError(
                f"{tables[i].name} and {tables[j].name} cover the same times, but share no round: one has the "
                f"{key} {keys[i][key][0]} and the other {keys[j][key][0]}. Make these alike, or run each alone."
            )


def _same_rows(tables: Sequence[Table], own: list[list[str]]) -> bool:
    """Whether tables without a time have the same rounds row by row, as their shared columns show."""
    shared = set.intersection(
        *({*t.frame.columns} - {*columns} for t, columns in zip(tables, own, strict=True))
    )
    return bool(shared) and all(
        t.frame[name].equals(tables[0].frame[name]) for t in tables for name in shared
    )


def _clashes(table: Table, column: str, number: Ints) -> bool:
    """Whether two rows of one round differ in a column by more than Float32 rounds."""
    if column not in table.frame:
        return False
    if cells.looks_numeric(table, column):
        values, tolerance = cells.numbers(table, column), 1e-6
    else:
        values, tolerance = cells.labels(table, column).rank("dense").cast(pl.Float64), 0
    return bool(per_code(number, values.to_numpy(), count(number), tolerance)[1].any())


def _unnamed(stacked: Table, own: list[list[str]], number: Ints) -> list[int]:
    """The tables whose one forecast only the file tells from the others'. Overlapping exports agree instead."""
    single = {i: plain(columns[0]) for i, columns in enumerate(own) if len(columns) == 1}
    column = {plain(name): name for name in reversed(stacked.frame.columns)}
    times = Counter(single.values())
    clashing = {name for name in times if times[name] > 1 and _clashes(stacked, column[name], number)}
    generic = {name for name in times if name in _UNNAMED and times[name] == 1}
    return [
        i
        for i, name in single.items()
        if name in clashing or (name in generic and len(generic | clashing) > 1)
    ]


def _refuse_vintages(tables: list[Table], rounds: Mask, keys: pl.DataFrame) -> None:
    """Files of different models forecast the same rounds. Windows that move on are one model's, day after day."""
    spans = [keys.filter(own).select(pl.min("time"), end=pl.max("time")).row(0) for own in rounds]
    moving = all(len({*ends}) == len(spans) for ends in zip(*spans, strict=True))
    moving &= sorted(end for _, end in spans) == [end for _, end in sorted(spans)] and "origin" not in keys
    if moving or not all((one & other).any() for one, other in combinations(rounds, 2)):
        raise InputError(
            f"{listed([table.name for table in tables])} give their forecasts the same name, and cover different "
            "times, so it is unclear whose they are. If they are different models, name each file's column after "
            "its model. If they are one model's forecasts from different days, give each a column origin."
        )


def _models(tables: list[Table], options: Options) -> list[str]:
    """The experts that files stand for: their names, or their folders' if those are all that differs."""
    paths = [PurePath(re.sub(r"(?i)\.[a-z]+(\.gz)?$", "", table.name)) for table in tables]
    choices = ([path.name for path in paths], [path.parent.name for path in paths], list(map(str, paths)))
    models = next((one for one in choices if all(one) and len({*one}) == len(one)), [t.name for t in tables])
    if options.state is not None and (fleeting := [m for m in models if re.search(r"\d{4}|^table \d+$", m)]):
        raise SettingError(
            f"With --state an expert needs a name that lasts, but only {listed(fleeting)} would tell these apart. "
            "Name each table's column of forecasts after its model."
        )
    return models


def _named_by_file(table: Table, frame: pl.DataFrame, model: str, dropped: Sequence[str] = ()) -> Table:
    """The table with the frame in which its forecasts are this model's, and a note that says so."""
    rest = f" Its columns {listed(dropped)} were left out." if dropped else ""
    note = Message("file-names-expert", f"The forecasts of {table.name} are the expert {model!r}.{rest}")
    return replace(table, frame=frame, notes=(*table.notes, note))


def _renamed(table: Table, column: str, model: str, roles: Roles) -> Table:
    """The table with its forecast and its quantiles under the model's name, and without its other numbers."""
    spare = _spare(table, roles)
    edges = [edge for edge in quantile_columns.edges(table, spare, column) if edge.model == column]
    moved = {model: table.frame[column]} | {
        f"{model}-{edge.suffix}": table.frame[edge.column] for edge in edges
    }
    gone = {column, *(edge.column for edge in edges)}
    dropped = [name for name in spare if name not in gone and cells.looks_numeric(table, name)]
    kept = {values.name: values for values in table.frame if values.name not in {*gone, *dropped}}
    if taken := [name for name in moved if name in kept]:
        raise InputError(
            f"{table.name} would name its expert {taken[0]!r}, as one of its columns is. Rename the file."
        )
    return _named_by_file(table, pl.DataFrame(kept | moved), model, dropped)


def _collapsed(table: Table, number: Ints, first: Ints, roles: Roles) -> Table:
    """A row for each round, with the first value that any of its rows has in each column."""
    columns = []
    for values in table.frame:
        source, given = first.copy(), np.flatnonzero(table.column(values.name).is_not_null().to_numpy())[::-1]
        source[number[given]] = given
        columns.append(values.gather(source))
    how = f"on {listed(roles.keys)}" if roles.time else "row by row"
    note = Message("joined", f"{table.name} were joined {how}.")
    return replace(
        table,
        frame=pl.DataFrame(columns),
        notes=(*table.notes, note),
        locate=lambda row: table.place(first[row]),
        gaps=(),
        omitted="the rows as each file has them",
    )
