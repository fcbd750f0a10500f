"""What a hub declares in hub-config/: its rounds, task ids, output types and their limits.

Ids are handled as text, in the hub's own spelling, and get their declared types back only when written.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.errors import InputError
from hedgecast.tables.layouts.long import LEVEL_DIGITS

TYPE, ID, VALUE, MODEL = "output_type", "output_type_id", "value", "model_id"
# Columns that we add to the rows. They cannot clash with a task id, since none starts with a point.
ROUND, TASK, FILE, ROW, RANK = ".round", ".task", ".file", ".row", ".rank"
POINTS = ("mean", "median")
COMBINED_TYPES = ("quantile", *POINTS, "pmf", "cdf", "sample")
_MISSING = ("", "NA")
_DECLARED = {
    "character": pl.String(),
    "double": pl.Float64(),
    "integer": pl.Int32(),
    "logical": pl.Boolean(),
    "Date": pl.Date(),
}


@dataclass(frozen=True)
class Values:
    """What a column may hold. If nothing is `allowed`, it must be empty."""

    required: tuple[Any, ...] = ()
    allowed: tuple[Any, ...] = ()

    @classmethod
    def of(cls, declared: dict[str, Any]) -> "Values":
        required = tuple(declared.get("required") or ())
        return cls(required, (*required, *(declared.get("optional") or ())))


@dataclass(frozen=True)
class Due:
    """When a round closes: on the date `end`, or some `days` after the date in the task id `relative_to`."""

    end: date | None = None
    relative_to: str | None = None
    days: int = 0

    @classmethod
    def of(cls, declared: dict[str, Any]) -> "Due":
        if "relative_to" in declared:
            return cls(None, declared["relative_to"], int(declared["end"]))
        return cls(date.fromisoformat(declared["end"]) if "end" in declared else None)


@dataclass(frozen=True, eq=False)
class Task:
    """One output type of one model task, in some rounds."""

    rounds: tuple[str, ...]
    round_column: str | None  # the task id that names the round, if one does
    task_ids: dict[str, Values]
    output_type: str
    required: bool
    ids: Values
    value: dict[str, Any]  # type, minimum, maximum
    samples: dict[str, Any]  # for the sample type: its indices' type, their number, and compound_taskid_set
    targets: list[dict[str, Any]]  # their metadata

    @property
    def whole(self) -> bool:
        return self.value.get("type") == "integer"


@dataclass(frozen=True, eq=False)
class Config:
    root: Path
    tasks: tuple[Task, ...]
    due: dict[str, Due]  # by round
    formats: dict[str, list[str]]  # by round, those that it accepts in place of admin.json's
    derived: frozenset[str]  # task ids that follow from the others
    id_type: str
    admin: dict[str, Any]
    target_data: dict[str, Any]

    @classmethod
    def read(cls, root: Path) -> "Config":
        path = root / "hub-config" / "tasks.json"
        declared = read_json(path)
        try:
            rounds = declared["rounds"]
            tasks = [[*_tasks(round)] for round in rounds]
            by_name = {
                name: round
                for round, some in zip(rounds, tasks, strict=True)
                for task in some
                for name in task.rounds
            }
            return cls(
                root,
                tuple(task for some in tasks for task in some),
                {name: Due.of(round.get("submissions_due") or {}) for name, round in by_name.items()},
                {name: round.get("file_format") or [] for name, round in by_name.items()},
                frozenset(name for one in (declared, *rounds) for name in one.get("derived_task_ids") or ()),
                declared.get("output_type_id_datatype", "auto"),
                read_json(path.with_name("admin.json")),
                read_json(path.with_name("target-data.json")),
            )
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            what = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise InputError(
                f"{path} does not follow the hubverse schema: {what}. Check it with hubAdmin's validate_config."
            ) from None

    @property
    def model_output(self) -> Path:
        return self.root / self.admin.get("model_output_dir", "model-output")

    @cached_property
    def task_ids(self) -> list[str]:
        return list(dict.fromkeys(name for task in self.tasks for name in task.task_ids))

    @cached_property
    def _values(self) -> dict[str, list[Any]]:
        values: dict[str, list[Any]] = {name: [] for name in (*self.task_ids, ID)}
        for task in self.tasks:
            for name, declared in (*task.task_ids.items(), (ID, task.ids)):
                values[name] += declared.allowed
        return values

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:
        """The declared type of each column of a submission."""
        types = {name: _simplest(values) for name, values in self._values.items()}
        samples = {task.samples.get("type") for task in self.tasks if task.samples}
        ids = types.pop(ID)
        if "character" in samples:
            ids = pl.String()
        elif samples and not self._values[ID]:
            ids = pl.Int32()
        whole = all(task.whole for task in self.tasks)
        return types | {
            TYPE: pl.String(),
            ID: _DECLARED.get(self.id_type, ids),
            VALUE: pl.Int32() if whole else pl.Float64(),
        }

    @cached_property
    def csv_schema(self) -> dict[str, pl.DataType]:
        """The types under which a submission reads only if its labels are those declared. Samples name their own."""
        labels = {name: sorted({*self.labels(name), "NA"}) for name in (*self.task_ids, TYPE, ID)}
        free = {ID: pl.Categorical()} if any(task.samples for task in self.tasks) else {}
        return {**{name: pl.Enum(some) for name, some in labels.items()}, **free, VALUE: pl.Float64()}

    @cached_property
    def dates(self) -> list[str]:
        return [name for name in self.task_ids if self.schema[name] == pl.Date]

    @cached_property
    def round_columns(self) -> list[str]:
        """The task ids that name a round."""
        return list(dict.fromkeys(task.round_column for task in self.tasks if task.round_column))

    @property
    def has_horizon(self) -> bool:
        return "horizon" in self.task_ids and self.schema["horizon"].is_integer()

    @cached_property
    def target_columns(self) -> list[str]:
        """The task ids that say what is forecast."""
        keys = {key for task in self.tasks for one in task.targets for key in one.get("target_keys") or ()}
        return [name for name in self.task_ids if name in (keys or {"target"})]

    def labels(self, column: str) -> list[str]:
        """All that a task id, the output type or its id may be, in the hub's spelling."""
        if column == TYPE:
            return [*COMBINED_TYPES, *(task.output_type for task in self.tasks)]
        return [text for text in self.spelled(column, {*self._values[column]}) if text is not None]

    def spelled(self, column: str, texts: Iterable[Any]) -> list[str | None]:
        """Cells in the hub's spelling: 0.10 is the level 0.1, 6 the location 06, and NA is no value."""
        declared = {text_of(value) for value in self._values[column]}
        if column == ID or self.schema[column] != pl.String:  # Elsewhere NA may be Namibia.
            declared -= {*_MISSING}
        numbers = {_number(text): text for text in sorted(declared)}
        return [
            text if text in declared else None if text in _MISSING else numbers.get(_number(text), text)
            for text in map(text_of, texts)
        ]

    def respelled(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame with its task ids and output type ids in the hub's spelling."""
        for values in frame.select(name for name in self._values if name in frame):
            distinct = values.unique().drop_nulls()
            spelled = pl.Series(self.spelled(values.name, distinct), dtype=pl.String).cast(pl.Categorical)
            if not spelled.equals(distinct):
                respelled = values.replace_strict(
                    distinct, spelled, default=None, return_dtype=pl.Categorical
                )
                frame = frame.with_columns(respelled)
        return frame

    def ranked(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with a column `RANK` that orders the ids of a forecast: by number, or else as declared."""
        declared = [
            (number, text, float(place))
            for number in rows[TASK].unique()
            for place, text in enumerate(self.spelled(ID, self.tasks[number].ids.allowed))
        ]
        schema = {TASK: pl.Int32(), ID: pl.Categorical(), RANK: pl.Float64()}
        places = pl.DataFrame(declared, schema, orient="row").unique([TASK, ID], keep="first")
        number = pl.col(ID).cast(pl.String).cast(pl.Float64, strict=False)
        rows = rows.join(places, on=[TASK, ID], how="left", maintain_order="left")
        return rows.with_columns(pl.coalesce(pl.when(pl.col(TYPE) != "pmf").then(number), RANK).alias(RANK))

    def limited(self, values: Floats, tasks: Ints) -> Floats:
        """Values within the limits of their tasks, and whole where a task asks for integers."""
        declared = [task.value for task in self.tasks]
        low = np.array([one.get("minimum", -np.inf) for one in declared], float)[tasks]
        high = np.array([one.get("maximum", np.inf) for one in declared], float)[tasks]
        whole = np.array([task.whole for task in self.tasks])[tasks]
        return np.where(whole, values.round().clip(np.ceil(low), np.floor(high)), values.clip(low, high))

    def typed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame with the declared types."""

        def convert(name: str, dtype: pl.DataType) -> pl.Expr:
            text = pl.col(name).cast(pl.String)
            if dtype == pl.Date:
                return text.str.to_date("%Y-%m-%d")
            return (
                text == "true"
                if dtype == pl.Boolean
                else (pl.col(name) if name == VALUE else text).cast(dtype)
            )

        return frame.with_columns(
            convert(name, dtype) for name, dtype in self.schema.items() if name in frame
        )


def is_date(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"\d{4}-\d\d-\d\d", value))


def text_of(value: Any) -> str:
    if isinstance(value, bool) or value in ("TRUE", "FALSE"):
        return str(value).lower()
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


def _number(text: str) -> float | str:
    try:
        return round(float(text), LEVEL_DIGITS)
    except ValueError:
        return text


def _simplest(values: list[Any]) -> pl.DataType:
    values = [value for value in values if text_of(value) not in _MISSING]
    kinds = {date if is_date(value) else type(value) for value in values}
    for fitting, dtype in (
        ({date}, pl.Date),
        ({bool}, pl.Boolean),
        ({int}, pl.Int32),
        ({int, float}, pl.Float64),
    ):
        if kinds and kinds <= fitting:
            return dtype()
    return pl.String()


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot read {path} as a JSON object: {error}. Correct it, or fetch it again."
        ) from None


def _tasks(round: dict[str, Any]) -> Iterator[Task]:
    column = round["round_id"] if round["round_id_from_variable"] else None
    for task in round["model_tasks"]:
        task_ids = {name: Values.of(declared) for name, declared in task["task_ids"].items()}
        rounds = tuple(map(str, task_ids[column].allowed if column else [round["round_id"]]))
        for kind, declared in task["output_type"].items():
            ids, value = Values.of(declared.get(ID) or {}), dict(declared.get(VALUE) or {})
            draws = declared.get("output_type_id_params") or {}
            # Before version 4 of the schema, a type was required if one of its ids was.
            required = declared.get("is_required", draws.get("is_required", bool(ids.required)))
            ids = Values() if kind in POINTS else ids
            yield Task(
                rounds, column, task_ids, kind, required, ids, value, draws, task.get("target_metadata") or []
            )
