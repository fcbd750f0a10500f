"""C26: forecasts that were issued several steps at a time do not pass for one step ahead."""

import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from combining import halved, refused, seen, table
from people import cured, experts

import hedgecast as hc

ROW = np.arange(56)
STEP, BLOCK = ROW % 14 + 1, ROW // 14
DAYS = pl.Series([date(2024, 1, 1) + timedelta(int(i)) for i in ROW])
TELLING = {
    **dict.fromkeys(("forecast_step", "fh", "lag", "forecast_day", "day", "Schritt"), STEP),
    "from_zero": STEP - 1.0,
    "hours": STEP * 24,
    "label": [f"D+{step}" for step in STEP],
    "lapse": [timedelta(int(step)) for step in STEP],
    "fold": BLOCK,
    "Lauf": 4 - BLOCK,
    "slice": [f"Slice{block + 11:02}" for block in BLOCK],
}


@pytest.mark.parametrize("name", TELLING)
def test_a_column_is_judged_by_its_values_and_the_cure_leaks_nothing(name):
    frame = table(time=DAYS, y=0, **{name: TELLING[name]})
    panel = pl.concat(frame.with_columns(series=pl.lit(series)) for series in "ab")
    for given in (frame, panel.sample(fraction=1, shuffle=True, seed=0), frame.filter(ROW % 19 != 5)):
        with pytest.raises(hc.HedgecastError, match=f"{name}.*looks like a horizon") as refusal:
            halved(given)
    assert re.search(r"--ahead (\d+) never", str(refusal.value))[1] == "14"
    assert halved(frame, ahead=14).summary["roles"]["experts"] == ["A", "B"]
    assert (seen(frame, ahead=14) <= 14 * BLOCK).all()


def test_in_a_long_table_and_without_a_time():
    frame = table(time=DAYS, y=0, fh=STEP)
    refused("'fh'", frame.unpivot(["A", "B"], index=["time", "y", "fh"], variable_name="expert"))
    refused("'fh'", frame.drop("time"))


def test_a_state_file_remembers_the_horizon(tmp_path):
    frame, state = table(time=DAYS, y=0, fh=STEP), tmp_path / "s.db"
    halved(frame[:42], state=state, ahead=14)
    assert halved(frame[42:45], state=state).summary["roles"]["experts"] == ["A", "B"]


@pytest.mark.parametrize(
    "column",
    [
        {"weekday": DAYS.dt.weekday()},
        {"day": DAYS.dt.day()},
        {"week": DAYS.dt.week()},
        {"promotion": ROW % 2},
        {"counts": np.random.default_rng(0).poisson(2, 56)},
    ],
    ids=lambda column: next(iter(column)),
)
def test_other_whole_numbers_are_no_horizon(column):
    assert "one step ahead" in halved(table(time=DAYS, y=0, **column)).summary["timing"][0]


@pytest.mark.parametrize("unit", [1, 1000, 10**9])
def test_hours_in_unix_time(unit):
    refused("under a day", table(time=(1_700_000_000 + 3600 * ROW[:4]) * unit, y=0))
    assert seen(table(time=(1_700_000_000 + 86_400 * ROW[:4]) * unit, y=0)) == [0, 1, 2, 3]


@pytest.mark.parametrize("spelling", ["%d %b %Y", "%B %-d, %Y", "%a %d-%b-%y", "%Y%m%d"])
def test_the_newest_first_under_an_unknown_name(spelling):
    days = DAYS[:5].reverse().dt.to_string(spelling)
    frame = table(delivery=days.cast(int) if days[0].isdigit() else days, y=0)
    refused("--time delivery", frame)
    assert seen(frame, time="delivery") == [4, 3, 2, 1, 0]


def test_a_short_table_needs_an_exact_pattern():
    refused("'fh'", table(time=DAYS[:6], y=0, fh=[1, 2, 3, 1, 2, 3]))
    assert (
        "one step ahead" in halved(table(time=DAYS[:6], y=0, naive=[0, 1, 2, 0, 1, 0])).summary["timing"][0]
    )


COUNTS = [2, 0, 3, 1, 1, 4, 2, 0, 1, 3, 2, 1]


@pytest.mark.parametrize("digits", ["1212", "1231", "010101", "000111", "1233123", "0001122"])
def test_forecasts_of_small_counts_are_not_refused_for_a_rough_or_a_tiny_pattern(digits):
    frame = table(time=DAYS[: len(digits)], y=COUNTS[: len(digits)], croston=list(map(int, digits)))
    assert "croston" in halved(frame).summary["roles"]["experts"]


@pytest.mark.parametrize("digits", ["12312", "123123", "20120120", "121212", "1112223", "0000111122"])
def test_beside_small_counts_a_pattern_is_refused_until_it_is_called_a_forecast(digits):
    frame = table(time=DAYS[: len(digits)], y=COUNTS[: len(digits)], n=list(map(int, digits)))
    assert experts(frame, **cured(frame)) == ["A", "B", "n"]
    assert experts(frame, ahead=4) == ["A", "B"]


def test_a_short_pattern_that_another_series_breaks_is_a_forecast():
    def panel(*columns):
        frames = (table(series=str(n), time=DAYS[:6], y=COUNTS[:6], n=n) for n in columns)
        return pl.concat(frame.with_columns(series=pl.lit(i)) for i, frame in enumerate(frames))

    assert "n" in experts(panel([1, 2, 3, 1, 2, 3], [1, 0, 2, 2, 0, 1]))
    refused("'n'", panel([1, 2, 3, 1, 2, 3], [2, 3, 1, 2, 3, 1]))


@pytest.mark.parametrize(
    ("name", "digits", "outcomes"),
    [
        ("fh", "123123", COUNTS),
        ("forecast_day", "123123", COUNTS),
        ("fold", "000111", COUNTS),
        ("Schritt", "1231231231", COUNTS),
        ("Schritt", "12341234", COUNTS),
        ("Lauf", "111222333444", COUNTS),
        ("Schritt", "123123", np.add(COUNTS, 0.5)),
        ("Schritt", "1212", np.add(COUNTS, 100)),
        ("Schritt", "1231", np.add(COUNTS, 100)),
        ("Lauf", "111222333", np.add(COUNTS, 100)),
    ],
)
def test_a_short_table_of_blocks_is_refused(name, digits, outcomes):
    rows = len(digits)
    refused(f"'{name}'", table(time=DAYS[:rows], y=outcomes[:rows], **{name: list(map(int, digits))}))
