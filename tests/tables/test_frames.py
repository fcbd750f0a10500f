from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from hedgecast.errors import InputError
from hedgecast.tables import cells, frames

DATA = {"series": ["06", None], " y": [1.5, 2.5]}
NEW = pl.DataFrame({"hedgecast": [3.0, 4.0]})


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.table, pa.record_batch])
def test_a_frame_comes_back_as_its_kind(make):
    given = make(DATA)
    table = frames.to_table(given)
    assert table.frame.to_dict(as_series=False) == {"series": ["06", None], "y": [1.5, 2.5]}
    stale = frames.with_columns(given, NEW * 0)
    for back in (frames.with_columns(stale, NEW), frames.like(given, table.frame.hstack(NEW))):
        assert type(back) is type(given)
        assert frames.to_table(back).frame.rows() == [("06", 1.5, 3.0), (None, 2.5, 4.0)]
    assert frames.to_table(given).frame.width == 2


def test_a_pandas_frame_keeps_its_index_and_types():
    index = pd.DatetimeIndex(["2024-07-01 12:00"] * 2, tz="Europe/Paris")
    given = pd.DataFrame(
        {"series": pd.Categorical(["b", None], ["a", "b"]), 7: pd.array([1, None], "Int8")}, index
    )
    table = frames.to_table(given)
    assert table.frame.rows() == [(index[0], "b", 1), (index[0], None, None)]
    assert table.frame.columns == ["time", "series", "7"]
    back = frames.with_columns(given, NEW)
    pd.testing.assert_frame_equal(back.drop(columns="hedgecast"), given)
    assert back["hedgecast"].tolist() == [3, 4]
    assert str(frames.like(given, table.frame)["time"].dt.tz) == "Europe/Paris"


def test_only_a_named_or_dated_index_counts():
    given = pd.DataFrame({"series": ["a"], "t": [3], "y": [1.0]}, index=[5])
    assert frames.to_table(given).frame.columns == ["series", "t", "y"]
    assert frames.to_table(given.set_index(["series", "t"])).frame.row(0) == ("a", 3, 1.0)
    assert frames.to_table(given.set_index("t", drop=False)).frame.width == 3


@pytest.mark.parametrize(
    ("column", "time"),
    [
        (pd.period_range("2024Q3", periods=1, freq="Q"), datetime(2024, 7, 1)),
        ([date(2024, 7, 1)], date(2024, 7, 1)),
        ([datetime(2024, 7, 1, 2, tzinfo=timezone(timedelta(hours=2)))], datetime(2024, 7, 1, tzinfo=UTC)),
        (
            [datetime(2024, 7, 1, 2, tzinfo=ZoneInfo("Europe/Paris")), datetime(2024, 7, 1, tzinfo=UTC)],
            datetime(2024, 7, 1, tzinfo=UTC),
        ),
        (pd.array([datetime(2024, 7, 1)], "timestamp[s][pyarrow]"), datetime(2024, 7, 1)),
    ],
)
def test_pandas_times(column, time):
    assert cells.times(frames.to_table(pd.DataFrame({"t": column})), "t")[0] == time


def test_a_mixed_pandas_column_loses_no_cell():
    table = frames.to_table(pd.DataFrame({"a": [1, 2.5, "oops", None]}))
    assert cells.looks_numeric(table, "a")
    with pytest.raises(InputError, match=r"'oops'.*row 3 of the table"):
        cells.numbers(table, "a")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([[1, 2]], "but got list"),
        (pl.Series([1]), "but got Series"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "both called 'a'"),
        (pa.table([[1], [2]], names=["a", "a"]), "both called 'a'"),
        (pd.DataFrame({("a", "b"): [1]}), "several levels"),
    ],
)
def test_what_is_no_table_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        frames.to_table(given)
