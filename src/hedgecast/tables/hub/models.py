"""The models' files: model-output/MODEL/ROUND-MODEL.csv, and the rows of them that tasks.json allows."""

import re
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from hedgecast.engine.driver import cores
from hedgecast.errors import InputError, SettingError
from hedgecast.messages import Message, listed
from hedgecast.tables import cells
from hedgecast.tables.files import folders, read
from hedgecast.tables.hub.config import COMBINED_TYPES, ID, MODEL, TYPE, VALUE, Config, Values
from hedgecast.tables.options import Options, names
from hedgecast.tables.roles import COMBINED, find
from hedgecast.tables.table import Table
from hedgecast.tables.values import numerals

# Columns that we add to the rows. They cannot clash with a task id, since none starts with a point.
ROUND, TASK, FILE, ROW = ".round", ".task", ".file", ".row"
SUFFIXES = (".csv", ".parquet", ".arrow")
EXTENSION = r"(\.(gz|gzip|snappy|zstd|brotli|lz4|bz2))?\.(csv|parquet|arrow)"


@dataclass(frozen=True, eq=False)
class Submitted:
    """The rows to combine, each with the position of its `Task`, and what was left out."""

    rows: pl.DataFrame
    files: list[Path]
    places: list[Callable[[int], str]]
    models: list[str]
    own: list[str]  # the models that are hedgecast's own earlier output, which is never an expert
    other_types: dict[str, int]  # rows by output type
    warnings: list[Message]

    def place(self, rows: pl.DataFrame, at: int) -> str:
        return self.places[rows[FILE][at]](rows[ROW][at])


def table_in(path: Path, options: Options) -> Table:
    dialect = replace(options.dialect, decimal=options.decimal or ".", encoding=options.encoding or "utf-8")
    return read.read(path, dialect)


def as_text(values: pl.Series) -> pl.Series:
    """Ids as text. Hubs have only dates, but pandas stores them as datetimes."""
    dated = values.dt.date() if values.dtype == pl.Datetime else values
    return numerals.spell(dated).cast(pl.Categorical).alias(values.name)


def load(config: Config, options: Options, model_id: str) -> Submitted:
    folder = config.model_output
    files = folders.files(folder, SUFFIXES)
    # A file outside any model's folder is several models' rows, as R's collect_hub() gives them.
    collected = {path: table_in(path, options) for path in files if path.parent == folder}
    collected = {path: table for path, table in collected.items() if MODEL in table.frame}
    owner = {path: path.relative_to(folder).parts[0] for path in files if path.parent != folder}
    everyone = sorted(
        {*owner.values(), *(m for t in collected.values() for m in cells.labels(t, MODEL) if m)}
    )
    own = [name for name in everyone if name == model_id or name.startswith(f"{COMBINED}-")]
    models = _chosen(everyone, own, options, folder)
    stray = [path.name for path in files if path not in owner and path not in collected]
    files = [path for path in files if path in collected or owner.get(path) in models]

    def one(number: int) -> tuple[pl.DataFrame, Callable[[int], str], Counter[str]]:
        path = files[number]
        table = collected.get(path) or table_in(path, options)
        rows = _rows(table, path, owner.get(path), config).filter(pl.col(MODEL).is_in(models))
        combined = pl.col(TYPE).is_in(COMBINED_TYPES)
        others = Counter(dict(rows.filter(~combined)[TYPE].value_counts().iter_rows()))
        rows = rows.filter(combined).with_columns(pl.lit(number, pl.Int32).alias(FILE))
        return rows, replace(table, frame=pl.DataFrame()).place, others

    with ThreadPoolExecutor(options.threads or cores()) as pool:
        frames, places, others = zip(*pool.map(one, range(len(files))), strict=True)
    warnings = []
    if stray:
        text = f"Files in no model's folder, and without a {MODEL} column, were left out: {listed(stray)}."
        warnings.append(Message("hub-stray-files", text))
    rows, counts = config.respelled(pl.concat(frames, rechunk=True)), dict(sum(others, Counter()))
    return _allowed(Submitted(rows, files, list(places), models, own, counts, warnings), config)


def _chosen(everyone: list[str], own: list[str], options: Options, folder: Path) -> list[str]:
    among = f"the models in {folder}"
    ignored = {find(name, everyone, "--ignore", among) for name in names(options.ignore)}
    wanted = {find(name, everyone, "--experts", among) for name in names(options.experts)}
    if mine := sorted(wanted.intersection(own)):
        raise SettingError(
            f"--experts names {listed(mine)}, which is the ensemble itself. Take it off the list."
        )
    models = [name for name in everyone if (name in wanted or not wanted) and name not in {*ignored, *own}]
    if not models:
        cure = "Check --experts and --ignore." if everyone else "Put files there as MODEL/ROUND-MODEL.csv."
        raise InputError(f"There is no model to combine in {folder}. {cure}")
    return models


def _rows(table: Table, path: Path, model: str | None, config: Config) -> pl.DataFrame:
    """One file's rows, with all the hub's task ids as text."""
    frame, cure = table.frame, f"Correct the file, or leave it out with --ignore {model or 'MODEL'}."
    named = re.fullmatch(f"(.+)-{re.escape(model)}{EXTENSION}", path.name) if model else None
    if model and not named:
        raise InputError(f"{path} is not named ROUND-{model}{path.suffix}, so its round is unclear. {cure}")
    tasks = [task for task in config.tasks if named is None or named[1] in task.rounds]
    column = next((task.round_column for task in tasks), None)
    needed = [name for name in config.task_ids if tasks and all(name in task.task_ids for task in tasks)]
    if lacking := [name for name in (*needed, TYPE, ID, VALUE) if name not in frame]:
        raise InputError(f"{path} lacks the columns {listed(lacking)}, which tasks.json calls for. {cure}")

    def constant(text: str | None) -> pl.Series:
        return pl.repeat(text, frame.height, dtype=pl.Categorical, eager=True)

    columns = {name: as_text(frame[name]) if name in frame else constant(None) for name in config.task_ids}
    columns |= {name: as_text(frame[name]) for name in (TYPE, ID)}
    if columns[TYPE].has_nulls():
        raise table.refuse(TYPE, columns[TYPE].is_null(), "A row has no output type", cure)
    if named:
        for name, right in ((column, named[1]), (MODEL, model)):
            if name and name in frame and (wrong := as_text(frame[name]).ne_missing(right)).any():
                raise table.refuse(name, wrong, f"{{}} is not the {right} of the file's name", cure)
        columns |= {ROUND: constant(named[1]), MODEL: constant(model)}
    elif column:
        columns |= {ROUND: columns[column], MODEL: as_text(frame[MODEL])}
    else:
        raise InputError(
            f"No column of {path} says which round a row is of. Split it into MODEL/ROUND-MODEL.csv."
        )
    return pl.DataFrame({**columns, VALUE: cells.numbers(table, VALUE)}).with_row_index(ROW).drop_nulls(VALUE)


def _allowed(submitted: Submitted, config: Config) -> Submitted:
    """Match the rows to tasks. Those that match none could not be part of a valid submission."""

    def among(column: str, values: Values) -> pl.Expr:
        spelled = config.spelled(column, values.allowed) or [None]
        given = pl.col(column).is_in([text for text in spelled if text is not None])
        return given.fill_null(None in spelled)

    matches = [
        pl.when(
            pl.col(TYPE) == task.output_type,
            pl.col(ROUND).is_in(task.rounds),
            among(ID, task.ids),
            *(among(name, task.task_ids.get(name, Values())) for name in config.task_ids),
        ).then(pl.lit(number, pl.Int32))
        for number, task in enumerate(config.tasks)
        if task.output_type in COMBINED_TYPES
    ]
    rows = submitted.rows.with_columns(pl.coalesce(*matches, pl.lit(None, pl.Int32)).alias(TASK))
    if not rows[TASK].has_nulls():
        return replace(submitted, rows=rows)
    bad = pl.col(TASK).is_null()
    # What is left of a pmf that loses a category is no distribution.
    broken = (bad & (pl.col(VALUE) > 0)).any().over(MODEL, ROUND, TYPE, *config.task_ids)
    lost = rows.select(bad | (pl.col(TYPE) == "pmf") & broken).to_series()
    warnings = [
        Message(
            "hub-rows-not-allowed",
            f"{some.height:,} {label(key)} rows were left out, because tasks.json does not allow their round, task "
            f"ids or output type id (first at {submitted.place(some, some[TASK].is_null().arg_max() or 0)}).",
        )
        for key, some in rows.filter(lost).group_by(*config.target_columns, TYPE, maintain_order=True)
    ]
    return replace(submitted, rows=rows.filter(~lost), warnings=[*submitted.warnings, *warnings])


def label(key: tuple[object, ...]) -> str:
    """A target and an output type in words.

    >>> label(("wk inc flu hosp", "quantile"))
    "'wk inc flu hosp' quantile"
    """
    target = " / ".join(str(part) for part in key[:-1] if part is not None)
    return f"{target!r} {key[-1]}" if target else str(key[-1])
