"""A period's total is not used before the period is over."""

from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from combining import forecasts, halved, seen, table

MONTHS = pl.date_range(date(2024, 1, 1), date(2024, 6, 1), "1mo", eager=True)
DAYS = pl.date_range(date(2024, 1, 1), date(2024, 1, 6), eager=True)
WEEKS = pl.date_range(date(2024, 1, 1), date(2024, 2, 5), "1w", eager=True)
QUARTERS = pl.date_range(date(2023, 1, 1), date(2024, 4, 1), "1q", eager=True)
ENDS = MONTHS.dt.month_end()
OVER, NOT_OVER = [0, 1, 2, 3, 4, 5], [0, 0, 1, 2, 3, 4]  # the period before a round's own


def issued(times, back, column="origin"):
    return table(time=times, y=0, **{column: times.dt.offset_by(back)})


def as_text(times):
    return times.cast(pl.Datetime).dt.replace_time_zone("Europe/Paris").dt.to_string("%F %H:%M%:z")


CASES = {
    "a cutoff that is a label": (issued(MONTHS, "-1mo", "cutoff"), {}, OVER),
    "month ends": (table(time=ENDS, origin=MONTHS.dt.offset_by("-1d"), y=0), {}, OVER),
    "steps ahead": (table(time=MONTHS, y=0), {"ahead": 1}, OVER),
    "a whole day ahead": (table(time=DAYS, y=0), {"ahead": "1d"}, OVER),
    "within the month before": (issued(MONTHS, "-10d"), {}, NOT_OVER),
    "within the quarter before": (issued(QUARTERS, "-1mo"), {}, NOT_OVER),
    "within the week before": (issued(WEEKS, "-3d"), {}, NOT_OVER),
    "within its own month": (issued(MONTHS, "9d"), {}, OVER),
    "within a month that its label closes": (issued(ENDS, "-10d"), {}, OVER),
    "issued on a closing label": (table(time=ENDS, issued=MONTHS.dt.offset_by("-1d"), y=0), {}, NOT_OVER),
    "an issue date": (issued(DAYS, "-1d", "Issue Date"), {}, NOT_OVER),
    "a date of creation": (issued(DAYS, "-1d", "createdAt"), {"origin": "createdAt"}, NOT_OVER),
    "a time of day": (issued(DAYS.cast(pl.Datetime), "-15h", "cutoff"), {}, NOT_OVER),
    "issued at": (table(time=DAYS, y=0), {"issued_at": "09:00"}, NOT_OVER),
    "hours ahead": (table(time=DAYS, y=0), {"ahead": "12h"}, NOT_OVER),
    "UTC offsets": (
        table(time=as_text(MONTHS), origin=as_text(MONTHS.dt.offset_by("-9d")), y=0),
        {},
        NOT_OVER,
    ),
    "labels with offsets": (
        table(time=as_text(MONTHS), origin=as_text(MONTHS.dt.offset_by("-1mo")), y=0),
        {},
        OVER,
    ),
    "--lag 0": (table(time=DAYS, y=0), {"issued_at": "09:00", "lag": 0}, OVER),
    "known_at": (table(time=DAYS, known_at=DAYS, y=0), {"issued_at": "09:00"}, OVER),
}


def test_c25_months_that_are_forecast_on_the_15th():
    path = Path(__file__).with_name("month_labels.csv")
    assert forecasts(path) == pytest.approx([1 / 2, 1 / 2, 1 / 3, 1 / 5])
    assert "--lag 0" in halved(path).summary["timing"][-1]
    assert forecasts(path, lag=0) == pytest.approx([1 / 2, 1 / 3, 1 / 5, 1 / 9])


@pytest.mark.parametrize("case", CASES)
def test_whether_a_period_is_over(case):
    frame, options, expected = CASES[case]
    assert seen(frame, **options) == expected
    assert seen(frame.reverse(), **options) == expected[::-1]


@pytest.mark.parametrize("case", [name for name in CASES if "own month" not in name])
def test_a_state_file_reads_periods_alike_row_by_row(tmp_path, case):
    frame, options, expected = CASES[case]
    assert [seen(row, state=tmp_path / "s.db", **options)[0] for row in frame.iter_slices(1)] == expected


def test_one_origin_among_many_may_fall_on_a_label():
    origins = [date(2024, 1, 31), date(2024, 2, 1), date(2024, 2, 2), date(2024, 3, 1)]
    frame = table(time=[MONTHS[1]] * 3 + [MONTHS[2]], origin=origins, y=0)
    assert seen(frame) == [0, 0, 0, 3]


def test_friday_is_over_on_sunday(tmp_path):
    days = [day for day in (date(2024, 1, 3) + timedelta(i) for i in range(7)) if day.weekday() < 5]
    frame = table(time=days, y=0)
    daily = [seen(row, state=tmp_path / "s.db", issued_at="09:00")[0] for row in frame.iter_slices(1)]
    assert daily == seen(frame, issued_at="09:00") == [0, 0, 1, 3, 3]


def test_each_series_of_a_pool_has_its_own_periods():
    hourly = [datetime(2024, 1, 2, hour) for hour in (7, 8)]
    daily = [datetime(2024, 1, day) for day in (1, 2, 3)]
    frame = table(series=list("hhddd"), time=hourly + daily, y=0)
    assert seen(frame, issued_at="09:00", pool="all")[-1] == 3


def test_a_forecast_frame_knows_the_last_outcome():
    assert seen([issued(MONTHS[:4], "-10d"), table(time=MONTHS[4:])]) == [0, 0, 1, 2, 4, 4]


def test_nixtla_windows_a_week_apart_are_days_with_gaps():
    assert seen(table(unique_id="s", ds=WEEKS, cutoff=WEEKS.dt.offset_by("-1d"), y=0)) == OVER


def test_the_old_reading_may_be_chosen_for_a_running_state_file(tmp_path):
    frame, state = table(time=DAYS, y=0), tmp_path / "s.db"
    assert seen(frame[:2], state=state, issued_at="09:00") == [0, 0]
    halved(frame[2:3], state=state, lag=0)
    assert seen(frame[3:], state=state) == [3, 4, 5]


def test_a_backtest_of_daily_totals_is_the_live_job(tmp_path):
    y = np.random.default_rng(0).normal(size=12).cumsum()
    frame = pl.DataFrame({"time": [date(2024, 1, 1) + timedelta(i) for i in range(12)], "y": y})
    frame, live = frame.with_columns(A=y + 1, B=y[::-1]), []
    for day in range(12):  # On the morning before, the day before that is the last that is over.
        told = frame[: max(day - 1, 0)].select("time", "y")
        today = frame[day].drop("y")
        live += forecasts(today, outcome_file=told, state=tmp_path / "s.db", issued_at="09:00")
    assert forecasts(frame, issued_at="09:00") == pytest.approx(live)
