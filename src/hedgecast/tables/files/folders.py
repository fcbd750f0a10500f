"""Folders of tables: find the files in one, and write one whole or not at all."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from hedgecast.errors import InputError, SettingError
from hedgecast.tables.files import read, write
from hedgecast.tables.files.stacking import stack
from hedgecast.tables.options import several
from hedgecast.tables.table import Dialect, Table

PART = "hedgecast-{:05}.parquet"  # the files of an output folder


def only(source: Any) -> Path | None:
    """The folder that a job's input is, if it is one folder and nothing else."""
    sources = several(source)
    return Path(sources[0]) if len(sources) == 1 and _is_folder(sources[0]) else None


def _is_folder(source: Any) -> bool:
    # Path.is_dir raises in a folder that is closed to us.
    return isinstance(source, str | os.PathLike) and source not in ("", "-") and os.path.isdir(source)  # noqa: PTH112


def is_hub(folder: Path) -> bool:
    return os.access(folder / "hub-config" / "tasks.json", os.F_OK)


def table(path: str, dialect: Dialect) -> Table:
    """The table in a file, or in a folder of Parquet files."""
    if not _is_folder(path):
        return read.read(path, dialect)
    folder = Path(path)
    tables = [with_partitions(read.read(one, dialect), one, folder) for one in parquet_files(folder)]
    return replace(stack(tables), name=str(folder))


def parquet_files(folder: Path) -> list[Path]:
    if is_hub(folder) or (folder / "model-output").is_dir() or is_hub(folder.absolute().parent):
        raise InputError(
            f"{folder} looks like a hub, or a part of one. Name the folder that has hub-config/tasks.json, "
            "and nothing beside it."
        )
    if not (found := files(folder, (".parquet",))):
        raise InputError(
            f"{folder} is a folder with no Parquet files. Name the files in it, such as {folder / '*.csv'}."
        )
    return found


def spare(option: str, path: str | os.PathLike[str] | None, sources: Sequence[Any]) -> None:
    """Refuse to write where the next run would read it as input."""
    for folder in filter(_is_folder, sources):
        if path is not None and Path(path).resolve().is_relative_to(Path(folder).resolve()):
            raise SettingError(
                f"{option} {path} is inside the input folder {folder}. Choose a path outside it."
            )


def files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The files in a folder and below it, apart from hidden ones and a writer's own, such as _temporary/."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.name.lower().endswith(suffixes)
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def with_partitions(table: Table, path: Path, folder: Path) -> Table:
    """A file's table, with a column for each folder called COLUMN=VALUE that it lies in."""
    pairs = dict(part.partition("=")[::2] for part in path.relative_to(folder).parts[:-1] if "=" in part)
    columns = (
        pl.lit(None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value), pl.String).alias(name)
        for name, value in pairs.items()
        if name not in table.frame
    )
    return replace(table, frame=table.frame.with_columns(columns))


def is_meant(output: str | os.PathLike[str]) -> bool:
    """Whether an output is meant to be a folder: it is one, or has no extension."""
    return _is_folder(output) or not (Path(output).suffix or write.names_a_table(output))


def is_part(path: Path) -> bool:
    return path.is_file() and bool(re.fullmatch(r"hedgecast-\d{5,}\.parquet", path.name))


def check(path: Path, ours: Callable[[Path], bool] | None = None) -> None:
    """Refuse a folder that cannot be written, or, given `ours`, that holds files of others."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_dir():
        raise SettingError(f"{path} is a file, but the output is a folder. Choose another path.")
    above = next(parent for parent in target.parents if parent.exists())
    if not above.is_dir() or not os.access(target if target.exists() and not ours else above, os.W_OK):
        raise SettingError(
            f"Cannot write {path}: {above} is no folder that we may write in. Choose another path."
        )
    if ours and target.exists() and (other := next((p for p in target.iterdir() if not ours(p)), None)):
        raise SettingError(
            f"{path} holds {other.name}, which is not from an earlier run. Name a new or empty folder."
        )


@contextmanager
def whole(path: Path, ours: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """A hidden folder to fill, which becomes `path` only if the block ends without an error.

    A folder that is already there is replaced only if all that it holds is `ours`.
    """
    check(path, ours)
    target = Path(os.path.realpath(path))
    above = next(parent for parent in target.parents if parent.exists())
    work = above / write.draft_name(target)
    new, old = work / "new", work / "old"
    try:
        new.mkdir(parents=True)
        yield new
        check(path, ours)
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            with suppress(OSError):  # Some network disks have no permissions to set.
                shutil.copymode(target, new)
            target.rename(old)
        new.rename(target)
    except OSError as error:
        raise SettingError(f"Cannot write {path}: {error}. Check the disk, or choose another path.") from None
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        # After a failure, workers on a cluster may still be writing. They cannot find the folder under a new name.
        with suppress(OSError):
            work = work.rename(above / write.draft_name(target))
        shutil.rmtree(work, ignore_errors=True)
