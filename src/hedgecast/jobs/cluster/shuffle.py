"""From Parquet files in any arrangement to partitions of whole pools. It all goes through the shared disk."""

import io
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from hedgecast.compiled import Ints
from hedgecast.errors import InputError
from hedgecast.messages import gist
from hedgecast.tables.files import folders, grid, write
from hedgecast.tables.files.stacking import stack
from hedgecast.tables.table import Dialect, Table, headers, literal
from hedgecast.tables.values.codes import distinct, labelled

_ROW = "\0row"
_HEAD = 2000  # the first rows of a table show whether a column counts them


@dataclass(frozen=True)
class Chunk:
    """Some consecutive rows of one file."""

    path: Path
    folder: Path
    start: int  # in the file
    rows: int
    offset: int  # in the panel

    def table(self, dialect: Dialect) -> Table:
        try:
            frame = _scan(self.path).slice(self.start, self.rows).collect()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise _unreadable(self.path, error) from None
        table = Table(frame, str(self.path), dialect, (), self.place)
        table = grid.name_columns(table, headers(frame.columns, table.name))
        return folders.with_partitions(table, self.path, self.folder)

    def place(self, row: int) -> str:
        return f"row {self.start + row + 1} of {self.path}"


def chunks(sources: Sequence[Path], size: int) -> tuple[list[Chunk], int]:
    """The files, in the order in which one process stacks them, cut into about `size` bytes; and their bytes."""
    found: list[Chunk] = []
    offset = total = 0
    for source in sources:
        for path in folders.parquet_files(source) if source.is_dir() else [source]:
            try:
                schema, rows = _scan(path).collect_schema(), _scan(path).select(pl.len()).collect().item()
            except (pl.exceptions.PolarsError, OSError) as error:
                raise _unreadable(path, error) from None
            width = sum(8 if dtype.is_numeric() or dtype.is_temporal() else 32 for dtype in schema.dtypes())
            step, top = max(size // max(width, 1), 1), source if source.is_dir() else source.parent
            found += [
                Chunk(path, top, start, min(step, rows - start), offset + start)
                for start in range(0, max(rows, 1), step)
            ]
            offset, total = offset + rows, total + rows * width
    return found, total


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(
        f"Cannot read {path} as Parquet: {gist(error)}. On a cluster the input must be Parquet, at the same "
        "path on every worker."
    )


def sample(chunk: Chunk, dialect: Dialect, step: int) -> tuple[pl.DataFrame, pl.Series, tuple[str, ...]]:
    """The chunk's share of the panel's first rows and of every `step`th after them, with their positions."""
    table, position = chunk.table(dialect), chunk.offset + np.arange(chunk.rows)
    drawn = (position < _HEAD) | (position % step == 0)
    # A value of each column too, or a sparse one would be given the type that it has in other files.
    drawn[[literal(values).is_not_null().arg_max() for values in table.frame if chunk.rows]] = True
    rows = pl.Series(np.flatnonzero(drawn))
    return table.frame[rows], rows, table.notes


def scatter(
    chunk: Chunk,
    dialect: Dialect,
    keys: Sequence[str],
    named: Sequence[str],
    like: pl.DataFrame,
    count: int,
    to: Path,
) -> tuple[Ints, pl.DataFrame]:
    """Write the chunk's rows to one file, partition after partition.

    Returns where each partition starts and the last ends, and the distinct rows of the columns `named`.
    """
    table = chunk.table(dialect)
    table = stack([replace(table, frame=like), table])  # It gains the columns that only other files have.
    table = replace(table, frame=table.frame.cast(like.schema))
    number = np.zeros(chunk.rows, np.uint64)
    for column in keys:
        # Labels as the job will spell them, under a hash that is the same on every worker.
        labels = labelled(table, column)
        names = distinct(labels)
        hashes = np.array([*(zlib.crc32(name.encode()) for name in names), 0], np.uint64)
        number = number * np.uint64(1_000_003) + hashes[labels.to_physical().fill_null(len(names)).to_numpy()]
    number = (number * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) % np.uint64(count)
    order = np.argsort(number.astype(np.min_scalar_type(count)), kind="stable")
    ends = np.bincount(number.astype(np.int64), minlength=count).cumsum()
    frame, edges = table.frame.with_row_index(_ROW), [0]
    with write.staged() as stage, stage.file(to) as temporary, temporary.open("wb") as file:
        for rows in np.split(order, ends[:-1]):
            packed = frame[rows].write_ipc(None, compression="lz4").getvalue() if len(rows) else b""
            edges.append(edges[-1] + file.write(packed))
    return np.array(edges), pl.DataFrame([table.frame[name] for name in named]).unique()


@dataclass(frozen=True)
class Piece:
    """What one chunk holds of one partition."""

    chunk: Chunk
    path: Path
    start: int
    stop: int

    def frame(self) -> pl.DataFrame:
        with self.path.open("rb") as file:
            file.seek(self.start)
            return pl.read_ipc(io.BytesIO(file.read(self.stop - self.start)))


def gathered(pieces: Sequence[Piece], name: str, dialect: Dialect) -> Table:
    """A partition, whose rows still know their places in the input."""
    frames = [piece.frame() for piece in pieces]
    frame, ends = pl.concat(frames, rechunk=True), np.cumsum([frame.height for frame in frames])
    rows = frame.drop_in_place(_ROW)
    return Table(
        frame, name, dialect, (), lambda i: pieces[int(ends.searchsorted(i, "right"))].chunk.place(rows[i])
    )
