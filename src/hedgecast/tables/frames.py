"""The border with the caller's frames: Polars, pandas and Arrow go in, and come back as they were."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import polars as pl

from hedgecast.errors import InputError
from hedgecast.tables.table import Dialect, Table, headers, literal
from hedgecast.tables.values import numerals
from hedgecast.tables.vocabulary import is_ours


def to_table(obj: Any, dialect: Dialect = Dialect()) -> Table:
    """A frame as a table with the same rows. A pandas index counts as columns if named or of dates."""
    if isinstance(obj, pl.LazyFrame):
        obj = obj.collect()
    if isinstance(obj, pl.DataFrame):
        columns = obj.get_columns()
    elif _is_pandas(obj):
        columns = _from_pandas(obj)
    elif hasattr(obj, "__arrow_c_stream__") and (hasattr(obj, "schema") or hasattr(obj, "columns")):
        headers(getattr(obj, "column_names", []), "the table")
        columns = pl.DataFrame(obj).get_columns()
    else:
        raise InputError(
            f"A table is a path or a Polars, pandas or Arrow frame, but got {type(obj).__name__}. "
            "For arrays, use hedgecast.replay."
        )
    names = headers([column.name for column in columns], "the table")
    frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
    return Table(frame, dialect=dialect)


def like(obj: Any, frame: pl.DataFrame) -> Any:
    """A Polars frame as the kind of frame that `obj` is. For a path, it stays as it is."""
    if isinstance(obj, str | PathLike | pl.DataFrame):
        return frame
    if isinstance(obj, pl.LazyFrame):
        return frame.lazy()
    if _is_pandas(obj):
        import pandas as pd

        return pd.DataFrame({column.name: _to_pandas(literal(column)) for column in frame})
    if _is_arrow(obj):
        table = frame.to_arrow()
        return table if hasattr(obj, "to_batches") else _batch(table)
    return frame


def with_columns(obj: Any, new_columns: pl.DataFrame | Mapping[str, Any] | Iterable[pl.Series]) -> Any:
    """The caller's frame, untouched, with these columns added or put in place of their namesakes.

    Other columns of an earlier run are dropped: its intervals, say, need not hold the new forecast.
    """
    new = pl.DataFrame(new_columns if isinstance(new_columns, pl.DataFrame | Mapping) else list(new_columns))

    def stale(names: Iterable[Any]) -> list[str]:
        return [name for name in names if is_ours(str(name)) and name not in new.columns]

    if _is_pandas(obj):
        result = obj.copy(deep=False)
        for name in stale(obj.columns):
            del result[name]
        for column in new:
            result[column.name] = _to_pandas(column).array  # By position: an index may repeat.
        return result
    if not _is_arrow(obj):
        frame = obj if isinstance(obj, pl.DataFrame | pl.LazyFrame) else pl.DataFrame(obj)
        return frame.drop(stale(frame.collect_schema())).with_columns(new.get_columns())
    obj = obj.drop_columns(stale(obj.column_names))
    for column in new:
        at, values = obj.schema.get_field_index(column.name), column.to_arrow()
        obj = obj.append_column(column.name, values) if at < 0 else obj.set_column(at, column.name, values)
    return obj


def _is_pandas(obj: Any) -> bool:
    if isinstance(obj, pl.DataFrame):  # This spares a run on a file the import.
        return False
    from narwhals.dependencies import is_pandas_dataframe

    return is_pandas_dataframe(obj)


def _is_arrow(obj: Any) -> bool:
    return type(obj).__module__.startswith("pyarrow") and hasattr(obj, "append_column")


def _batch(table: Any) -> Any:
    import pyarrow as pa

    return pa.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)


def _from_pandas(frame: Any) -> list[pl.Series]:
    if frame.columns.nlevels > 1:
        raise InputError("The frame's columns have several levels. Give each column one name.")
    taken = [str(name) for name in frame.columns]
    columns = []
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and (values.dtype.kind == "M" or hasattr(values, "to_timestamp")):
            name = "time"
        if name is not None and str(name) not in taken:
            columns.append(_from_pandas_column(values.to_series()).alias(str(name)))
    return columns + [_from_pandas_column(values).alias(str(name)) for name, values in frame.items()]


def _from_pandas_column(values: Any) -> pl.Series:
    """Through NumPy and plain lists, because pandas does not bring PyArrow with it."""
    if hasattr(values.array, "to_dense"):
        values = values.sparse.to_dense()
    if values.dtype == "category":
        codes = pl.Series(values.cat.codes.to_numpy()).replace(-1, None)
        return _from_pandas_column(values.cat.categories.to_series()).gather(codes)
    if hasattr(values.array, "to_timestamp"):
        values = values.dt.to_timestamp()
    if zone := getattr(values.dtype, "tz", None):
        utc = pl.Series(values.dt.tz_convert(None).dt.as_unit("us").to_numpy()).dt.replace_time_zone("UTC")
        try:
            return utc.dt.convert_time_zone(str(zone))
        except pl.exceptions.PolarsError:  # A fixed offset, which Polars cannot hold.
            return pl.Series(values.astype(str).to_numpy(object, na_value=None).tolist())
    if type(values.dtype).__module__.startswith("numpy") and values.dtype.kind != "O":
        if values.dtype.kind in "Mm":
            values = values.dt.as_unit("us")
        return pl.Series(values.to_numpy())
    if hasattr(values.array, "__arrow_array__") and getattr(values.dtype, "storage", "") == "pyarrow":
        return pl.Series(values.array.__arrow_array__())
    if values.dtype.kind in "iuf":
        filled = values.to_numpy(values.dtype.numpy_dtype, na_value=0)
        return pl.Series(filled).set(pl.Series(values.isna().to_numpy()), None)
    return numerals.column("", values.astype(object).where(values.notna(), None).tolist())


def _to_pandas(column: pl.Series) -> Any:
    import pandas as pd

    if zone := getattr(column.dtype, "time_zone", None):
        utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return pd.Series(utc.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(zone)
    if column.dtype.is_integer() and column.has_nulls():
        return pd.Series(column.to_list(), dtype="Int64")
    return pd.Series(column.to_numpy(writable=True))
