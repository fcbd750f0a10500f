"""The models' files: model-output/MODEL/ROUND-MODEL.csv, and the rows of them that tasks.json allows."""

import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from hedgecast.engine.checks import SUM_TOLERANCE
from hedgecast.engine.driver import cores
from hedgecast.errors import InputError
from hedgecast.messages import Message, listed
from hedgecast.tables import cells
from hedgecast.tables.files import folders, read
from hedgecast.tables.hub.calendar import Calendar
from hedgecast.tables.hub.config import (
    COMBINED_TYPES,
    FILE,
    ID,
    MODEL,
    ROUND,
    ROW,
    TASK,
    TYPE,
    VALUE,
    Config,
    Values,
    is_date,
)
from hedgecast.tables.hub.roster import Roster
from hedgecast.tables.options import Options
from hedgecast.tables.table import Dialect, Table
from hedgecast.tables.values import numerals

SUFFIXES = (".csv", ".parquet", ".arrow")
EXTENSION = r"(\.(gz|gzip|snappy|zstd|brotli|lz4|bz2))?\.(csv|parquet|arrow)"
Places = Mapping[int, Callable[[int], str]]  # for each file's number, where the user finds one of its rows


class MisnamedError(InputError):
    """A file's name does not say what the file holds."""


@dataclass(frozen=True, eq=False)
class Submitted:
    """The rows to combine, each with the position of its `Task`, and what was left out."""

    rows: pl.DataFrame
    rivals: pl.DataFrame  # the rows of the models that are only compared with
    places: Places
    formats: set[str]  # of the files
    roster: Roster
    calendar: Calendar
    other_types: dict[str, int]  # rows by output type
    warnings: list[Message]

    def place(self, rows: pl.DataFrame, at: int) -> str:
        return _place(self.places, rows, at)


def _place(places: Places, rows: pl.DataFrame, at: int) -> str:
    return places[rows[FILE][at]](rows[ROW][at])


def table_in(path: Path, options: Options) -> Table:
    dialect = replace(options.dialect, decimal=options.decimal or ".", encoding=options.encoding or "utf-8")
    return read.read(path, dialect)


def _as_prescribed(path: Path, config: Config, options: Options) -> Table | None:
    """A CSV file in which every label is spelled exactly as in tasks.json, and else None.

    A hub has thousands of small files, and finding out how each is spelled takes five times as long as reading it.
    """
    if path.suffix != ".csv" or options.dialect != Dialect():
        return None
    with suppress(OSError, KeyError, UnicodeError, pl.exceptions.PolarsError):
        text = path.read_bytes()
        header = text[: text.find(b"\n")].decode().rstrip("\r").replace('"', "").split(",")
        frame = pl.read_csv(text, schema={name: config.csv_schema[name] for name in header})
        if (
            frame.columns == header and not frame[header[-1]].has_nulls()
        ):  # Polars pads a row that is cut short.
            return Table(frame, str(path), Dialect("."), locate=lambda row: f"line {row + 2} of {path}")
    return None


def as_text(values: pl.Series) -> pl.Series:
    """Ids as text. Hubs have only dates, but pandas stores them as datetimes."""
    if values.dtype in (pl.Categorical, pl.Enum):
        return values.cast(pl.Categorical)
    dated = values.dt.date() if values.dtype == pl.Datetime else values
    return numerals.spell(dated).cast(pl.Categorical).alias(values.name)


def load(config: Config, options: Options, model_id: str, resumed: bool) -> Submitted:
    folder = config.model_output
    files = folders.files(folder, SUFFIXES)
    # A file outside any model's folder is several models' rows, as R's collect_hub() gives them.
    collected = {path: table_in(path, options) for path in files if path.parent == folder}
    collected = {path: table for path, table in collected.items() if MODEL in table.frame}
    owner = {path: path.relative_to(folder).parts[0] for path in files if path.parent != folder}
    everyone = sorted(
        {*owner.values(), *(m for t in collected.values() for m in cells.labels(t, MODEL) if m)}
    )
    roster = Roster.of(everyone, config, options, model_id, resumed)
    warnings = list(roster.warnings)
    if stray := [path.name for path in files if path not in owner and path not in collected]:
        text = f"Files in no model's folder, and without a {MODEL} column, were left out: {listed(stray)}."
        warnings.append(Message("hub-stray-files", text))
    needed = [*roster.experts, *roster.rivals]
    files = [path for path in files if path in collected or owner.get(path) in needed]
    places, faults = {}, {}

    def one(number: int) -> pl.DataFrame | None:
        path = files[number]
        try:
            table = collected.get(path) or _as_prescribed(path, config, options) or table_in(path, options)
            rows = _rows(table, path, owner.get(path), config)
        except InputError as error:
            faults[path] = error
            return None
        places[number] = replace(table, frame=pl.DataFrame()).place
        rows = rows.filter(pl.col(MODEL).is_in(needed)) if path in collected else rows
        return rows.insert_column(0, pl.Series(FILE, np.full(rows.height, number, np.int32)))

    with ThreadPoolExecutor(options.threads or cores()) as pool:
        frames = [frame for frame in pool.map(one, range(len(files))) if frame is not None]
    if not frames:
        raise faults[files[0]]
    rows, combined = pl.concat(frames, rechunk=True), pl.col(TYPE).is_in(COMBINED_TYPES)
    others = dict(rows.filter(~combined)[TYPE].value_counts(sort=True).iter_rows())
    rows, lost = _allowed(config.respelled(rows.filter(combined)), config, places)
    expert = pl.col(MODEL).is_in(roster.experts)
    rows, rivals = (rows.filter(expert), rows.remove(expert)) if roster.rivals else (rows, rows.clear())
    if not rows.height:
        cause = f"{config.root} has no output of the types {listed(COMBINED_TYPES)} that tasks.json allows."
        raise InputError(" ".join([cause, *lost, *map(str, faults.values()), "Only those can be combined."]))
    calendar = Calendar.of(config, rows, options)
    for path, error in sorted(faults.items()):
        round = _round_in_name(path, owner.get(path))
        matters = owner.get(path) in (*roster.experts, roster.reference) and _is_due(round, calendar)
        if path in collected or (matters and not isinstance(error, MisnamedError)):
            raise error
        warnings.append(Message("hub-file-left-out", f"{path.name} was left out. {error}"))
    formats = {files[number].suffix[1:] for number in places}
    return Submitted(
        calendar.aligned(rows), rivals, places, formats, roster, calendar, others, [*warnings, *lost]
    )


def _round_in_name(path: Path, model: str | None) -> str | None:
    named = re.fullmatch(f"(.+)-{re.escape(model)}{EXTENSION}", path.name) if model else None
    return named[1] if named else None


def _is_due(round: str | None, calendar: Calendar) -> bool:
    """Whether a round is the one to submit. A bad file of that round can still be mended, so it is an error."""
    if round is None or round in calendar.origins or calendar.chosen not in (None, [*calendar.origins][-1]):
        return round == calendar.due
    # No good file has this round, so only its name can show that it is an earlier one.
    return not (is_date(round) and round < str(calendar.origins[calendar.due]))


def _rows(table: Table, path: Path, model: str | None, config: Config) -> pl.DataFrame:
    """One file's rows, with all the hub's task ids as text."""
    frame, cure = table.frame, f"Correct the file, or leave it out with --ignore {model or 'MODEL'}."
    round = _round_in_name(path, model)
    if model and not round:
        raise MisnamedError(
            f"{path} is not named ROUND-{model}{path.suffix}, so its round is unclear. {cure}"
        )
    tasks = [task for task in config.tasks if round is None or round in task.rounds]
    column = next((task.round_column for task in tasks), None)
    needed = [name for name in config.task_ids if tasks and all(name in task.task_ids for task in tasks)]
    if lacking := [name for name in (*needed, TYPE, ID, VALUE) if name not in frame]:
        raise InputError(f"{path} lacks the columns {listed(lacking)}, which tasks.json calls for. {cure}")

    def constant(text: str | None) -> pl.Series:
        return pl.Series([text], dtype=pl.Categorical).new_from_index(0, frame.height)

    columns = {name: as_text(frame[name]) if name in frame else constant(None) for name in config.task_ids}
    columns |= {name: as_text(frame[name]) for name in (TYPE, ID)}
    if columns[TYPE].has_nulls():
        raise table.refuse(TYPE, columns[TYPE].is_null(), "A row has no output type", cure)
    if round:
        for name, right in ((column, round), (MODEL, model)):
            if name and name in frame and (wrong := as_text(frame[name]).ne_missing(right)).any():
                raise MisnamedError(
                    table.refuse(name, wrong, f"{{}} is not the {right} of the file's name", cure)
                )
        columns |= {ROUND: constant(round), MODEL: constant(model)}
    elif column:
        columns |= {ROUND: columns[column], MODEL: as_text(frame[MODEL])}
    else:
        raise InputError(
            f"No column of {path} says which round a row is of. Split it into MODEL/ROUND-MODEL.csv."
        )
    rows = pl.DataFrame({**columns, VALUE: cells.numbers(table, VALUE)})
    _check_values(rows, table, cure)
    rows = rows.with_row_index(ROW)
    return rows.drop_nulls(VALUE) if rows[VALUE].has_nulls() else rows


def _check_values(rows: pl.DataFrame, table: Table, cure: str) -> None:
    """Refuse values that could not be combined, while it is still one file that is at fault."""
    value, task = pl.col(VALUE), [name for name in rows.columns if name not in (ID, VALUE)]
    faults = {"{} is not a forecast": rows[VALUE].is_infinite()}
    if rows.drop(VALUE).hash_rows().n_unique() < rows.height:
        first = value.drop_nulls().first().over(*task, ID)
        faults["{} is a second value for one forecast"] = rows.select(value != first).to_series()
    types = set(rows[TYPE].unique())
    if types & {"pmf", "cdf"}:
        chances = rows[TYPE].is_in(["pmf", "cdf"])
        faults["{} is not a probability"] = chances & ~rows[VALUE].is_between(-1e-9, 1 + 1e-9)
    if "pmf" in types:
        # The tolerance grows with the number of categories, as the engine's does.
        off = ((value.sum() - 1).abs() > SUM_TOLERANCE * pl.col(ID).len()).over(task) & value.is_not_null()
        faults["The probabilities beside {} do not sum to 1"] = (rows[TYPE] == "pmf") & rows.select(
            off
        ).to_series()
    for cause, bad in faults.items():
        if bad.any():
            raise table.refuse(VALUE, bad.fill_null(False), cause, cure)


def _allowed(rows: pl.DataFrame, config: Config, places: Places) -> tuple[pl.DataFrame, list[Message]]:
    """Match the rows to tasks. Those that match none could not be part of a valid submission."""

    def among(column: str, values: Values) -> pl.Expr:
        spelled = config.spelled(column, values.allowed) or [None]
        given = pl.col(column).is_in([text for text in spelled if text is not None])
        return given.fill_null(None in spelled)

    matches = [
        pl.when(
            pl.col(TYPE) == task.output_type,
            pl.col(ROUND).is_in(task.rounds),
            pl.col(ID).is_not_null() if task.output_type == "sample" else among(ID, task.ids),
            *(among(name, task.task_ids.get(name, Values())) for name in config.task_ids),
        ).then(pl.lit(number, pl.Int32))
        for number, task in enumerate(config.tasks)
        if task.output_type in COMBINED_TYPES
    ]
    rows = rows.with_columns(pl.coalesce(*matches, pl.lit(None, pl.Int32)).alias(TASK))
    if not rows[TASK].has_nulls():
        return rows, []
    bad = pl.col(TASK).is_null()
    # What is left of a pmf that loses a category is no distribution.
    broken = (bad & (pl.col(VALUE) > 0)).any().over(MODEL, ROUND, TYPE, *config.task_ids)
    lost = rows.select(bad | (pl.col(TYPE) == "pmf") & broken).to_series()
    warnings = [
        Message(
            "hub-rows-not-allowed",
            f"{some.height:,} {label(key)} rows were left out, because tasks.json does not allow their round, task "
            f"ids or output type id (first at {_place(places, some, some[TASK].is_null().arg_max() or 0)}).",
        )
        for key, some in rows.filter(lost).group_by(*config.target_columns, TYPE, maintain_order=True)
    ]
    return rows.filter(~lost), warnings


def label(key: tuple[object, ...]) -> str:
    """A target and an output type in words.

    >>> label(("wk inc flu hosp", "quantile"))
    "'wk inc flu hosp' quantile"
    """
    target = " / ".join(str(part) for part in key[:-1] if part is not None)
    return f"{target!r} {key[-1]}" if target else str(key[-1])
