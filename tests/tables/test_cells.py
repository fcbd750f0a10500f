from datetime import UTC, date, datetime

import polars as pl
import pytest

from hedgecast.errors import InputError
from hedgecast.tables import cells
from hedgecast.tables.table import Dialect, Table
from hedgecast.tables.values import numerals


def table(*values, other=None, semicolons=False, **options):
    frame = pl.DataFrame({"c": values} | ({"other": other} if other else {}))
    return Table(frame, dialect=Dialect(**options), semicolons=semicolons)


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        *[(blank, None) for blank in ("", " ", "NA", "#N/A", "n/a", "NaN", "NULL", None)],
        *[(cell, 1234.5) for cell in ("1,234.5", "1.234,5", "1 234,5", "1'234.5", "$1,234.50", "1234,5 €")],
        *[(cell, -2.5) for cell in ("\u22122.5", "(2.5)", "2.5-", " -2,5 ", "-25E-1", "-250%")],
        ("12.3%", 0.123),
        ("0,123", 0.123),
        ("1,234,567", 1234567),
        ("12,34,567", 1234567),
        ("1.234", 1.234),
        ("TRUE", 1),
        ("false", 0),
        ("-Inf", float("-inf")),
    ],
)
def test_numbers(cell, number):
    assert cells.numbers(table(cell, "7"), "c").to_list() == [number, 7]


@pytest.mark.parametrize("cell", ["oops", "#DIV/0!", "1,23,4", "12 34", "10²", "1.5.2", "-x", "2,5", "{x}"])
def test_one_bad_cell_is_refused_and_does_not_hide_the_expert(cell):
    bad = table("1.5", cell, "2.5")
    assert cells.looks_numeric(bad, "c")
    with pytest.raises(InputError, match=r"is not a number \(row 2 of the table, column 'c'\)"):
        cells.numbers(bad, "c")


def test_a_mark_that_could_be_either_is_settled_or_refused():
    for unclear in (table("1,234", "987"), table("1.234", "987", semicolons=True)):
        with pytest.raises(InputError, match=r"row 1.*--decimal"):
            cells.numbers(unclear, "c")
    assert cells.numbers(table("1,234", decimal="."), "c")[0] == 1234
    assert cells.numbers(table("1,234", decimal=","), "c")[0] == 1.234
    assert cells.numbers(table("1,234", other=["2.5"]), "c")[0] == 1234
    assert cells.numbers(table("1,234", other=["2,5"]), "c")[0] == 1.234
    assert cells.numbers(table("1.234", other=["2,5"]), "c")[0] == 1234
    with pytest.raises(InputError, match="not a number"):
        cells.numbers(table("2.5", decimal=","), "c")


@pytest.mark.parametrize("values", [["1,5"], ["NA", None], ["#REF!"], ["12 MW"], ["~3", "4*"], ["06", "7.5"]])
def test_looks_numeric(values):
    assert cells.looks_numeric(table(*values), "c")


@pytest.mark.parametrize(
    "values",
    [["a", "b", "3"], ["01", "06", "US"], ["2024-01-01"], ["31.01.2024"], ["2024Q1"], ["TRUE"], [date.min]],
)
def test_does_not_look_numeric(values):
    assert not cells.looks_numeric(table(*values), "c")


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        *[
            (cell, date(2024, 3, 25))
            for cell in (
                *("2024-03-25", "2024/3/25", "20240325", 20240325, "25/03/2024", "3/25/2024", "25.3.2024"),
                *("25 March 2024", "25-Mar-24", "25MAR2024", "Mar 25, 2024", "Monday, March 25th, 2024"),
                *("2024-W13", "2024W131"),
            )
        ],
        *[(cell, date(2024, 7, 1)) for cell in ("2024-07", "2024M7", "Jul 2024", "7/2024", "2024:07")],
        *[(cell, date(2024, 7, 1)) for cell in ("2024Q3", "2024 q3", "Q3 2024", "2024 Jul")],
        *[
            (cell, datetime(2024, 3, 25, 13, 5))
            for cell in ("2024-03-25 13:05:00", "2024-03-25T13:05", "3/25/2024 1:05 PM", "20240325T130500")
        ],
        ("03.04.2025", date(2025, 4, 3)),
        ("01/01/2025", date(2025, 1, 1)),
        ("2020-W53", date(2020, 12, 28)),
        ("2024-03-25 12:30 am", datetime(2024, 3, 25, 0, 30)),
        ("2024-03-25 24:00", datetime(2024, 3, 26)),
        ("2024-03-25 00:00:01.25", datetime(2024, 3, 25, 0, 0, 1, 250000)),
        ("2024-03-25T01:00:00-0330", datetime(2024, 3, 25, 4, 30, tzinfo=UTC)),
        ("2024-03-25 01:00:00 UTC", datetime(2024, 3, 25, 1, tzinfo=UTC)),
        ("12", 12),
        ("1969,25", 1969.25),
    ],
)
def test_times(cell, time):
    assert cells.times(table(cell, None, cell), "c").to_list() == [time, None, time]


@pytest.mark.parametrize(
    "values",
    [
        ["9", "10"],
        ["1969.9", "1969.10", "1969.11", "1970.1"],
        ["1969.09", "1969.10", "1970.01"],
        ["1969.25", "1969.5", "1970"],
        ["31/12/99", "01/01/00", "02/01/00"],
        ["12/31/2023", "1/2/2024", "2/1/2024"],
        ["Dec 2023", "Feb 2024", "Apr 2024"],
        ["2024-10-27T02:30+02:00", "2024-10-27T02:00+01:00", "2024-10-27T01:30Z"],
    ],
)
def test_times_are_never_ordered_as_text(values):
    times = cells.times(table(*values), "c")
    assert times.is_sorted() and times.n_unique() == len(values) and not times.has_nulls()


@pytest.mark.parametrize("date_format", [None, "%Y-%m-%dT%H:%M%z"])
def test_local_times_keep_the_hour_as_written(date_format):
    change = table("2024-10-27T02:00+02:00", "2024-10-27T02:00+01:00", date_format=date_format)
    assert cells.times(change, "c").dt.hour().to_list() == [0, 1]
    assert cells.times(change, "c", local=True).dt.hour().to_list() == [2, 2]


def test_day_and_month_are_settled_or_refused():
    with pytest.raises(InputError, match="--date-format %d/%m/%Y or --date-format %m/%d/%Y"):
        cells.times(table("03/04/2025", "04/04/2025"), "c")
    assert cells.times(table("03/04/2025", other=["03/31/2025"]), "c")[0] == date(2025, 3, 4)
    assert cells.times(table("03/04/2025", other=["31/03/2025 09:00"]), "c")[0] == date(2025, 4, 3)
    assert cells.times(table("03/04/2025", date_format="%m/%d/%Y"), "c")[0] == date(2025, 3, 4)
    assert cells.times(table("03/04/2025 09:00", date_format="%m/%d/%Y"), "c")[0] == datetime(2025, 3, 4, 9)
    assert cells.times(table("2025-04-03", date_format="%m/%d/%Y"), "c")[0] == date(2025, 4, 3)
    assert cells.times(table("25-04-03", date_format="%y-%m-%d"), "c")[0] == date(2025, 4, 3)
    assert cells.times(table(2025040309, date_format="%Y%m%d%H"), "c")[0] == datetime(2025, 4, 3, 9)


def test_quarters_and_months_after_a_colon():
    assert cells.times(table("1968:04", "1969:01"), "c").to_list() == [date(1968, 10, 1), date(1969, 1, 1)]
    assert cells.times(table("1968:04", "1968:05"), "c")[0] == date(1968, 4, 1)
    assert cells.times(table("1968:04", date_format="%Y:%q"), "c")[0] == date(1968, 10, 1)
    assert cells.times(table("1968:04", date_format="%Y:%m"), "c")[0] == date(1968, 4, 1)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["2024-02-28", "2024-02-30"], r"'2024-02-30' is not a date.*row 2"),
        (["2024-02-28", "soon"], r"'soon' is not a date.*row 2"),
        (["5 Foo 2024"], "not a date"),
        (["09:00"], "not a date"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], r"'01/15/2024' is not a date"),
        (["2024-02-28 25:00"], "not a time of day"),
        (["2024-02-28 01:00Z", "2024-02-28 02:00"], "no UTC offset"),
        (["24/03/01", "24/03/02"], "%y/%m/%d"),
        (["31/12/68", "31/12/69"], "century"),
        (["1968:04"], "quarter or a month"),
        ([1.0, float("inf")], "not a time"),
        ([45310.0, 45310.0416666667], "serial number.*row 2"),
        ([True], "dates or numbers"),
    ],
)
def test_a_bad_or_unclear_time_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        cells.times(table(*values), "c")


def test_labels():
    assert cells.labels(table("06", " NA ", "", None), "c").to_list() == ["06", "NA", None, None]
    assert cells.labels(table(6.0, 0.5, float("nan")), "c").to_list() == ["6", "0.5", None]


@pytest.mark.parametrize("reader", [cells.numbers, cells.times, cells.labels])
@pytest.mark.parametrize("dtype", [pl.String, pl.Null, pl.Float64, pl.Categorical])
@pytest.mark.parametrize("rows", [0, 2])
def test_an_empty_column_is_all_missing(reader, dtype, rows):
    empty = Table(pl.DataFrame({"c": pl.Series([None] * rows, dtype=dtype)}))
    assert reader(empty, "c").to_list() == [None] * rows


def test_the_other_columns_are_searched_for_a_decimal_mark_only_once(monkeypatch):
    calls, proofs = [], numerals.proofs
    monkeypatch.setattr(
        numerals, "proofs", lambda columns: calls.append(len(c := list(columns))) or proofs(c)
    )
    table = Table(pl.DataFrame({"a": ["1.250"], "b": ["2.500"], "c": ["0,5"]}))
    assert [cells.numbers(table, name)[0] for name in "ab"] == [1250, 2500]
    assert calls.count(3) == 1
