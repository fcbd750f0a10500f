"""The ensemble as a submission: what tasks.json requires of it, and where its files go."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from hedgecast.errors import SettingError
from hedgecast.messages import Message, listed
from hedgecast.tables import cells
from hedgecast.tables.files import folders, write
from hedgecast.tables.files.folders import is_hub
from hedgecast.tables.hub import metadata
from hedgecast.tables.hub.calendar import Calendar
from hedgecast.tables.hub.config import ID, RANK, ROUND, TASK, TYPE, VALUE, Config
from hedgecast.tables.hub.models import EXTENSION, Submitted, table_in
from hedgecast.tables.options import Options
from hedgecast.tables.vocabulary import COMBINED

DEFAULT_MODEL = f"{COMBINED}-ensemble"
FORMATS = ("csv", "parquet", "arrow")


@dataclass(frozen=True)
class Destination:
    model_id: str
    folder: Path | None = None  # the folder of the ensemble's files
    in_a_hub: bool = False  # Files in a hub have been issued, so they are never replaced.
    draft: Path | None = None  # where a draft of its metadata goes, if it has none

    @classmethod
    def of(cls, config: Config, options: Options) -> "Destination":
        """-o may name a hub, its model-output, a model's folder in that, or any other folder."""
        model_id, folder, in_a_hub, draft = options.model_id or DEFAULT_MODEL, None, False, None

        def holds_models(path: Path) -> bool:
            path = path.resolve()
            return path == config.model_output.resolve() or (
                path.name == "model-output" and is_hub(path.parent)
            )

        if options.output is not None:
            out = Path(options.output)
            if re.search(rf"^-$|{EXTENSION}$", os.fspath(options.output)):
                raise SettingError(
                    f"A hub's ensemble is a file for each round, but -o is {out}. Name a folder."
                )
            out = Config.read(out).model_output if is_hub(out) else out
            if holds_models(out.resolve().parent):
                name = out.resolve().name
                if options.model_id not in (None, name):
                    raise SettingError(f"-o is the folder of {name}, but --model-id is {model_id}. Drop one.")
                model_id, out = name, out.resolve().parent
            folder, in_a_hub = out if out.name == model_id else out / model_id, holds_models(out)
            folders.check(folder)
            if in_a_hub and not _may_be_a_team(folder):
                own = out.resolve() == config.model_output.resolve()
                draft = metadata.path_of(config.root if own else out.resolve().parent, model_id)
            elif not in_a_hub and folder != out and not metadata.path_of(config.root, model_id).exists():
                draft = out / f"{model_id}.yml"
        if not re.fullmatch(r"\w+-\w+", model_id, re.ASCII):
            raise SettingError(
                f"{model_id!r} is no model id. Give --model-id TEAM-MODEL, each of letters, digits and _."
            )
        if draft and (draft.exists() or not os.access(next(filter(Path.exists, draft.parents)), os.W_OK)):
            draft = None
        return cls(model_id, folder, in_a_hub, draft)

    def is_in(self, config: Config) -> bool:
        """Whether the files go into the hub that is being read."""
        return self.folder is not None and self.folder.resolve().parent == config.model_output.resolve()

    def existing(self, round: str) -> list[Path]:
        assert self.folder is not None
        found = self.folder.glob(f"{round}-{self.model_id}.*")
        return [path for path in found if re.search(EXTENSION + "$", path.name)]


def _may_be_a_team(folder: Path) -> bool:
    """Whether a model's files may be someone else's. Metadata that called it an ensemble would then shut it out."""
    return not folder.name.startswith(f"{COMBINED}-") and any(folder.glob("*"))


def file_format(config: Config, submitted: Submitted, options: Options) -> str:
    """The one asked for; or else the first of those the hub accepts that some model uses."""
    declared = config.formats[submitted.calendar.due] or config.admin.get("file_format", FORMATS)
    accepted = [name for name in FORMATS if name in declared] or [*FORMATS]
    if options.file_format is not None and options.file_format not in accepted:
        raise SettingError(
            f"--file-format is {options.file_format!r}, but the hub accepts {listed(accepted)}."
        )
    return options.file_format or next((name for name in accepted if name in submitted.formats), accepted[0])


def complete(rows: pl.DataFrame, config: Config) -> tuple[pl.DataFrame, list[Message]]:
    """Sort the rows, drop the forecasts that lack a required id, and warn of what the hub would find missing."""
    kept, warnings = [], []
    for (number,), some in rows.sort(TASK, maintain_order=True).group_by(TASK, maintain_order=True):
        task = config.tasks[number]
        required = config.spelled(ID, task.ids.required)
        whole = pl.col(ID).is_in(required).fill_null(False).sum().over(ROUND, *config.task_ids) == len(
            required
        )
        if (short := some.filter(~whole)).height:
            text = (
                f"{short.n_unique([ROUND, *config.task_ids]):,} {task.output_type} forecasts were not written, "
                f"because no model gave all the output type ids that tasks.json requires ({_first(short, config)})."
            )
            warnings.append(Message("hub-incomplete-forecasts", text))
        kept.append(some.filter(whole))
    rows = config.ranked(pl.concat(kept))
    keys = config.typed(rows.select(*config.task_ids, TYPE, RANK))
    rows = rows[keys.select(pl.arg_sort_by(keys.columns, nulls_last=True)).to_series()].drop(RANK)
    unmet = dict.fromkeys(_unmet(rows, config))
    return rows, [*warnings, *(Message("hub-requirement-unmet", text) for text in unmet)]


def _unmet(rows: pl.DataFrame, config: Config) -> Iterator[str]:
    """A sentence for each requirement of tasks.json that the rows do not meet."""
    spare_dates = {*config.dates} - {*config.round_columns}
    free = [name for name in config.task_ids if name not in config.derived and name not in spare_dates]
    for number, task in enumerate(config.tasks):
        rounds = set(rows[ROUND].unique()).intersection(task.rounds)
        mine = rows.filter(pl.col(TASK) == number)
        wanted = {
            name: {*config.spelled(name, values.required)} - {None}
            for name, values in task.task_ids.items()
            if name in free and name != task.round_column
        }
        if rounds and task.required:
            # It is required in every round if its task ids are, and else beside its model task's other types.
            beside = [n for n, other in enumerate(config.tasks) if other.task_ids is task.task_ids]
            keys = [ROUND, *config.task_ids]
            lacking = rows.filter(pl.col(TASK).is_in(beside)).join(mine, keys, "anti", nulls_equal=True)
            absent = {*lacking[ROUND].unique()}
            if wanted and all(wanted.values()):
                absent |= rounds - {*mine[ROUND].unique()}
            if absent:
                yield (
                    f"tasks.json requires {task.output_type} output that no model gave, so the hub may refuse "
                    f"{len(absent):,} of the files (first in round {min(absent)})."
                )
        for name, values in wanted.items():
            given = pl.col(name).filter(pl.col(name).is_in(values)).n_unique()
            if values and (short := mine.filter(given.over(ROUND, *{*free} - {name}) < len(values))).height:
                yield (
                    f"No model gave every {name} that tasks.json requires, so the hub may refuse "
                    f"{short[ROUND].n_unique():,} of the files (beside {_first(short, config)})."
                )


def _first(rows: pl.DataFrame, config: Config) -> str:
    return ", ".join(f"{name} {rows[name][0]}" for name in config.task_ids if rows[name][0] is not None)


@dataclass
class Files:
    written: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)  # as they were issued
    outdated: Path | None = None  # the last round's, if it was kept and differs from today's ensemble


@contextmanager
def staged(
    rows: pl.DataFrame, calendar: Calendar, to: Destination, kind: str, rule: str
) -> Iterator[tuple[write.Stage, Files]]:
    """Stage a file for each round, and the draft. They appear when the block ends, with whatever else was staged."""
    config, files, last = calendar.config, Files(), None
    with ExitStack() as stack:
        folder, draft = to.folder, to.draft
        if draft is not None and not draft.parent.exists():
            new = stack.enter_context(folders.whole(draft.parent))
            if folder is not None and folder.parent == draft.parent:
                folder = new / folder.name
            draft = new / draft.name
        if folder is not None and not folder.exists():
            folder = stack.enter_context(folders.whole(folder))
        stage = stack.enter_context(write.staged())
        if draft is not None:
            stage.text(metadata.draft(config, to.model_id, rule), draft)
        rounds = {str(key): some for (key,), some in rows.partition_by(ROUND, as_dict=True).items()}
        for round in sorted(rounds, key=[*calendar.origins].index) if folder else ():
            assert folder is not None
            declared = {column for task in config.tasks if round in task.rounds for column in task.task_ids}
            frame = rounds[round].select(
                *(name for name in config.task_ids if name in declared), TYPE, ID, VALUE
            )
            path, existing = folder / f"{round}-{to.model_id}.{kind}", to.existing(round)
            last = (existing[0], frame[VALUE]) if existing and to.in_a_hub else None
            if last:
                files.kept += existing
            elif others := [other for other in existing if other != path]:
                raise SettingError(
                    f"{others[0]} would be a second file for its round. Remove it, or check --file-format."
                )
            else:
                stage.table(_for_csv(frame) if kind == "csv" else config.typed(frame), path, verbatim=True)
                files.written.append(path)
        if last and not _holds(*last):
            files.outdated = last[0]
        yield stage, files


def _holds(path: Path, values: pl.Series) -> bool:
    """Whether a file has these values, in any order."""
    table = table_in(path, Options())
    if VALUE not in table.frame or table.frame.height != len(values):
        return False
    return bool(np.allclose(cells.numbers(table, VALUE).sort(), values.sort(), rtol=1e-9, atol=0))


def _for_csv(frame: pl.DataFrame) -> pl.DataFrame:
    """Cells as R writes them: NA for what is missing, and whole numbers that can be read as integers."""
    text = frame.with_columns(pl.exclude(VALUE).cast(pl.String).fill_null("NA"))
    return text.with_columns(pl.col(VALUE).cast(pl.String).str.strip_suffix(".0"))
