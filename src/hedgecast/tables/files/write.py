"""Write tables, and any other output, whole or not at all."""

import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import polars as pl

from hedgecast.errors import SettingError
from hedgecast.messages import Message, gist
from hedgecast.tables.files import formulas, workbook
from hedgecast.tables.table import TEXT, Dialect, each, is_opaque
from hedgecast.tables.values import numerals

_TEXT = {".csv": "csv", ".txt": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_BINARY = {".parquet": "parquet", ".arrow": "arrow", ".feather": "arrow", ".ipc": "arrow", ".xlsx": "xlsx"}
_FORMATS = _TEXT | {f"{suffix}.gz": kind for suffix, kind in _TEXT.items()} | _BINARY


def write(frame: pl.DataFrame, path: str | Path, dialect: Dialect = Dialect()) -> list[Message]:
    """Write one table in the format of its extension, and return any notes. "-" is CSV on standard output."""
    with staged() as stage:
        return stage.table(frame, path, dialect)


def check(path: str | Path, table: bool = True) -> None:
    """Refuse, before any work is done, a path that cannot be written. Only a table needs an extension."""
    if _is_stream(path):
        return
    target = Path(os.path.realpath(path))
    if os.path.isdir(target):  # noqa: PTH112 (Path.is_dir raises in a folder that is closed to us)
        raise SettingError(f"{path} is a folder. Name a file to write.")
    if table:
        _format(path)
    if not os.access(target.parent, os.F_OK):
        raise SettingError(f"Cannot write {path}: there is no folder {target.parent}. Create it first.")
    read_only = os.access(target, os.F_OK) and not os.access(target, os.W_OK)
    if read_only or not os.access(target.parent, os.W_OK):
        raise SettingError(f"Cannot write {path}: permission denied. Choose another path.")


class Stage:
    """Outputs held in temporary files until all of them are complete."""

    def __init__(self) -> None:
        self._files: dict[Path, Path] = {}  # By target.
        self._streams: list[tuple[str, Path]] = []

    def table(
        self, frame: pl.DataFrame, path: str | Path, dialect: Dialect = Dialect(), verbatim: bool = False
    ) -> list[Message]:
        """Stage a table, and return any notes. `verbatim` is for files whose spelling a standard fixes."""
        kind, notes = _format(path), list[Message]()
        if kind in ("csv", "tsv") and not verbatim:
            frame, notes = _without_formulas(frame, str(path))
        with self.file(path) as temporary:
            _write_table(frame, temporary, kind, str(path), dialect)
        return notes

    def text(self, text: str, path: str | Path) -> None:
        with self.file(path) as temporary:
            temporary.write_text(text, encoding="utf-8")

    @contextmanager
    def file(self, path: str | Path) -> Iterator[Path]:
        """The temporary file to write in place of `path`. It is on disk when the block ends."""
        check(path, table=False)
        with _writing(path):
            if _is_stream(path):
                descriptor, name = tempfile.mkstemp(prefix="hedgecast-")
                os.close(descriptor)
                self._streams.append((str(path), Path(name)))
                yield Path(name)
                return
            target = Path(os.path.realpath(path))
            if target in self._files:
                raise SettingError(f"Two outputs would go to {path}. Give each its own file.")
            temporary = target.with_name(draft_name(target))
            temporary.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            self._files[target] = temporary
            yield temporary
            if target.exists():
                _inherit(temporary, target)
            _sync(temporary)

    def _publish(self) -> None:
        for name, temporary in self._streams:
            with _writing(name), temporary.open("rb") as content:
                sys.stdout.flush()
                if name in ("-", "/dev/stdout"):
                    shutil.copyfileobj(content, sys.stdout.buffer)
                    sys.stdout.buffer.flush()
                else:
                    with Path(name).open("ab") as stream:
                        shutil.copyfileobj(content, stream)
        for target, temporary in self._files.items():
            with _writing(target):
                temporary.replace(target)
        for folder in {target.parent for target in self._files}:
            sync_folder(folder)

    def _discard(self) -> None:
        for temporary in [*self._files.values(), *(temporary for _, temporary in self._streams)]:
            temporary.unlink(missing_ok=True)


@contextmanager
def staged() -> Iterator[Stage]:
    """Gather outputs, and put them in place only if the block ends without an error.

    Each is written beside its target and renamed over it, so a refusal, a kill or a full disk
    leaves an existing file as it was.
    """
    stage = Stage()
    try:
        yield stage
        stage._publish()
    finally:
        stage._discard()


def draft_name(target: Path) -> str:
    """A hidden name under which to build a file or a folder, and which no other run will choose."""
    return f".{target.name[:40]}.{secrets.token_hex(4)}.tmp"


@contextmanager
def _writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has had enough, as `head` does.
    except (OSError, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or gist(error)
        raise SettingError(
            f"Cannot write {path}: {reason}. Check the disk, or choose another path or format."
        ) from None


def _is_stream(path: str | Path) -> bool:
    """Whether the path is a pipe or a device, which can be written to but not replaced."""
    if re.fullmatch(r"-|/dev/(stdout|stderr|fd/\d+)|/proc/\w+/fd/\d+", str(path)):
        return True
    target = Path(path)
    return os.access(target, os.F_OK) and not (target.is_file() or target.is_dir())


def names_a_table(path: str | os.PathLike[str]) -> bool:
    """Whether a path is that of one table, by its extension or as a stream."""
    return str(path).lower().endswith(tuple(_FORMATS)) or _is_stream(os.fspath(path))


def _format(path: str | Path) -> str:
    kind = next((kind for suffix, kind in _FORMATS.items() if str(path).lower().endswith(suffix)), None)
    if kind is None and not _is_stream(path):
        raise SettingError(
            f"The extension of {path} names no format. Use .csv, .tsv or .jsonl (each also with .gz), "
            ".parquet, .arrow or .xlsx."
        )
    return kind or "csv"


def _inherit(temporary: Path, target: Path) -> None:
    """Give the new file the permissions of the old, and its owners as far as we may."""
    old = target.stat()
    with suppress(OSError, AttributeError):
        os.chown(temporary, -1, old.st_gid)
        os.chown(temporary, old.st_uid, -1)
    with suppress(OSError):  # Some network disks have no permissions to set.
        shutil.copymode(target, temporary)


def sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network disks cannot sync a folder.
        _sync(folder)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _without_formulas(frame: pl.DataFrame, name: str) -> tuple[pl.DataFrame, list[Message]]:
    """The frame with `formulas.escaped` cells and names, and a note if any had to change."""
    examples: list[str] = []

    def escaped(values: pl.Series) -> pl.Series:
        text = values.cast(pl.String)
        if (safe := formulas.escaped(text)) is not text:
            examples.append(repr(text.filter(safe != text)[0][:60]))
        return safe

    frame = each(frame, escaped, TEXT)
    frame.columns = escaped(pl.Series(frame.columns, dtype=pl.String)).to_list()
    note = (
        "In {file}, text that a spreadsheet would run as a formula, such as {example}, has an apostrophe "
        "before it. hedgecast reads it back without."
    )
    file = "the output" if name == "-" else name
    return frame, [Message("formula-as-text", note, file=file, example=one) for one in examples[:1]]


def _write_table(frame: pl.DataFrame, path: Path, kind: str, name: str, dialect: Dialect) -> None:
    if kind in ("csv", "tsv", "xlsx"):
        for column in filter(is_opaque, frame):
            raise SettingError(
                f"{name} cannot hold column {column.name!r}, of {column.dtype}. Write Parquet."
            )
    if kind == "xlsx":
        return workbook.write(frame, path, name)
    packing: Literal["gzip", "uncompressed"] = "gzip" if name.lower().endswith(".gz") else "uncompressed"
    with path.open("wb") as file:
        if kind == "parquet":
            frame.write_parquet(file)
        elif kind == "arrow":
            frame.write_ipc(file, compat_level=pl.CompatLevel.oldest())
        elif kind == "jsonl":
            frame.write_ndjson(file, compression=packing, check_extension=False)
        else:
            commas = dialect.decimal == ","
            separator = "\t" if kind == "tsv" else ";" if commas else ","
            text = each(frame, _for_text)
            text.write_csv(
                file, separator=separator, decimal_comma=commas, compression=packing, check_extension=False
            )


def _for_text(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Datetime):
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("%:z" if column.dtype.time_zone else ""))
    if column.dtype.is_float():
        return numerals.without_nan(column)
    return numerals.spell(column) if column.dtype == pl.Duration else column
