from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from combining import forecasts, halved, refused, seen, table
from pytest import approx

import hedgecast as hc


def zeros(time, **columns):
    return table(time=time, **{"y": [0.0] * len(time), **columns})


def hours(count, start=datetime(2024, 3, 1), zone=None):
    return pl.datetime_range(start, start + timedelta(days=30), "1h", time_zone=zone, eager=True).head(count)


@pytest.mark.parametrize("time", [[1, 2, 3, 4], [0.5, 0.75, 2, 9], [date(2024, m, 1) for m in (1, 2, 3, 4)]])
def test_c01_one_step_ahead_by_default(time):
    result = halved(table(time=time, y=[0, 0, 0, 1]))
    assert result.forecasts["hedgecast"].to_list() == approx([1 / 2, 1 / 3, 1 / 5, 1 / 9])
    assert "one step ahead" in result.summary["timing"][0]


def test_c02_late_outcomes():
    frame = table(cutoff=[0, 1, 2, 3], ds=[2, 3, 4, 5], y=[0] * 4)
    assert forecasts(frame) == approx([1 / 2, 1 / 2, 1 / 3, 1 / 5])
    assert forecasts(frame, lag=1) == approx([1 / 2, 1 / 2, 1 / 2, 1 / 3])
    assert forecasts(frame.drop("cutoff"), ahead=2) == approx([1 / 2, 1 / 2, 1 / 3, 1 / 5])


def test_c03_a_correction_counts_from_when_it_was_known():
    frame = table(origin=[0, 0, 2, 5], time=[1, 1, 3, 6], y=[0, 1, None, None], known_at=[1, 5, None, None])
    result = halved(frame)
    assert result.forecasts["hedgecast"].to_list() == approx([1 / 2, 1 / 2, 1 / 3, 2 / 3])
    assert (result.summary["rounds"], result.summary["best_expert"]) == (3, "B")
    assert "corrected" in result.summary["notes"][0]
    versions = pl.DataFrame({"time": [1, 1], "y": [1, 0], "known_at": [5, 1]})
    apart = frame.drop("y", "known_at").unique(maintain_order=True)
    assert forecasts(apart, outcome_file=versions) == approx([1 / 2, 1 / 3, 2 / 3])


def test_c04_overlapping_windows():
    frame = table(cutoff=[0, 0, 1, 1], ds=[1, 2, 2, 3], y=[0] * 4)
    assert forecasts(frame) == approx([1 / 2, 1 / 2, 1 / 3, 1 / 3])
    assert forecasts(frame, by="horizon") == approx([1 / 2, 1 / 2, 1 / 3, 1 / 2])


def test_an_outcome_on_one_row_holds_for_every_window():
    frame = table(cutoff=[0, 1, 2], ds=[2, 2, 3], y=[None, 0, None])
    assert seen(frame) == [0, 0, 2]


def test_c08_missing_outcomes():
    result = halved(table(time=[1, 2, 3, 4], y=[0, np.nan, 0, None]))
    assert result.forecasts["hedgecast"].to_list() == approx([1 / 2, 1 / 3, 1 / 3, 1 / 5])
    assert (result.summary["scored"], result.summary["not_scored"]["no_outcome"]) == (2, 2)


def test_c19_weights_per_horizon():
    frame = table(cutoff=[0, 0, 2, 2], ds=[1, 2, 3, 4], y=[0, 1, None, None])
    assert forecasts(frame, by="horizon")[2:] == approx([1 / 3, 2 / 3])
    assert forecasts(frame)[2:] == approx([1 / 2, 1 / 2])
    frame = frame.with_columns(cutoff=pl.Series([0, 0, None, None]))
    assert forecasts(frame, by="horizon")[2:] == approx([1 / 3, 2 / 3])


@pytest.mark.parametrize(
    "days",
    [
        [date(2023, m, 1) for m in range(1, 13)],
        pl.date_range(date(2023, 1, 1), date(2023, 12, 1), "1mo", eager=True).dt.month_end().to_list(),
        [date(2020 + q // 4, 1 + q % 4 * 3, 1) for q in range(12)],
        [d for d in (date(2024, 1, 1) + timedelta(i) for i in range(16)) if d.weekday() < 5],
        [date(2024, 1, 1) + timedelta(7 * i) for i in range(12)],
        pl.datetime_range(date(2024, 3, 26), date(2024, 4, 6), "1d", time_zone="Europe/Paris", eager=True),
    ],
    ids=["months", "month ends", "quarters", "business days", "weeks", "days with a clock change"],
)
def test_steps_follow_the_calendar(days):
    days = pl.Series(days)
    assert seen(zeros(days), ahead=3) == [0, 0, *range(10)]
    assert seen(zeros(days), lag=2) == [0, 0, *range(10)]
    windows = pl.concat([zeros(days[h : 10 + h], origin=days[:10]) for h in (1, 2)])
    weights = halved(windows, by="horizon").weights
    assert weights.filter(~pl.col("next"), expert="A")["horizon"].to_list() == [1] * 10 + [2] * 10


@pytest.mark.parametrize("options", [{}, {"ahead": 3}, {"lag": 2}, {"ahead": "3d", "lag": "36h"}], ids=str)
def test_later_rows_change_nothing_in_a_panel_with_gaps(options):
    rng = np.random.default_rng(0)
    days = pl.date_range(date(2024, 1, 1), date(2024, 2, 9), eager=True)
    frame = pl.concat(zeros(days, series=[name] * 40, y=rng.random(40)) for name in "abc")
    frame = frame.filter(rng.random(120) < 0.6).sample(fraction=1, shuffle=True, seed=0)
    whole = halved(frame, pool="all", **options).forecasts
    early = pl.col("time") < days[25]
    assert forecasts(frame.filter(early), pool="all", **options) == approx(
        whole.filter(early)["hedgecast"].to_list()
    )


@pytest.mark.parametrize("pool", ["none", "all"])
@pytest.mark.parametrize("seed", range(3))
def test_each_round_uses_exactly_the_versions_known_at_its_origin(seed, pool):
    rng = np.random.default_rng(seed)
    rounds = [(s, t, t - h) for s in "ab" for t in range(8) for h in (1, 3) if rng.random() < 0.7]
    versions = [(s, t, t + late, rng.random()) for s in "ab" for t in range(8) for late in (0, 1, 4)]
    versions = [version for version in versions if rng.random() < 0.6]
    expected = []
    for series, _, origin in rounds:
        known = {(s, t): y for s, t, at, y in versions if at <= origin and (pool == "all" or s == series)}
        lead = sum(1 - 2 * known[s, t] for s, t, _ in rounds if (s, t) in known)  # B's loss less A's
        expected.append(1 / (1 + 2**lead))
    frame = pl.DataFrame(rounds, ["series", "time", "origin"], orient="row").with_columns(A=0.0, B=1.0)
    told = pl.DataFrame(versions, ["series", "time", "known_at", "y"], orient="row").reverse()
    assert forecasts(frame, outcome_file=told, pool=pool) == approx(expected)


def test_steps_never_reach_across_a_gap_too_far():
    assert seen(zeros([1, 2, 3, 10, 11, 12]), ahead=2) == [0, 0, 1, 2, 3, 4]
    days = [date(2024, 1, d) for d in (1, 2, 3, 10, 11, 12)]
    assert seen(zeros(days), ahead="2d") == [0, 0, 1, 3, 3, 4]


def test_durations():
    assert seen(zeros(hours(6)), ahead="3h") == [0, 0, 0, 1, 2, 3]
    assert seen(zeros(hours(6)), ahead=timedelta(hours=1), lag="90min") == [0, 0, 0, 1, 2, 3]
    days = [date(2024, 1, d) for d in range(1, 5)]
    assert seen(zeros(days), ahead="36h", lag=0) == [0, 0, 1, 2]
    assert seen(zeros(days), lag="12h") == [0, 0, 1, 2]


def test_issued_at_is_on_the_day_before():
    counts = seen(zeros(hours(49)), issued_at="9:00")
    assert counts == [0] * 24 + [10] * 24 + [34]


@pytest.mark.parametrize("start", [datetime(2024, 3, 30), datetime(2024, 10, 26)], ids=["spring", "autumn"])
def test_issued_at_and_by_hour_follow_the_wall_clock(start):
    times = hours(60, start, "Europe/Paris")
    zoned = zeros(times)
    text = zoned.with_columns(pl.col("time").dt.to_string("%Y-%m-%dT%H:%M:%S%:z"))
    issued = (times.dt.date() - timedelta(1)).dt.combine(datetime.min.time().replace(hour=9))
    origins = zoned.with_columns(origin=issued.dt.replace_time_zone("Europe/Paris"))
    for frame in (zoned, text):
        assert all(a <= b for a, b in zip(seen(frame, issued_at="09:00"), seen(origins), strict=True))
        assert seen(frame, issued_at="09:00")[-5:] == seen(origins)[-5:]
        hour = halved(frame, ahead=1, by="hour").weights.filter(~pl.col("next"), expert="A")["hour"]
        assert hour.to_list() == times.dt.hour().to_list()
    assert seen(zoned, issued_at="09:00") == seen(origins)


def test_a_forecast_frame_is_issued_at_the_last_outcome():
    past = zeros(hours(3), origin=hours(3) - timedelta(hours=1), series=["a"] * 3)
    future = table(time=hours(6)[3:], series=["a", "a", "new"])
    assert seen([past, future]) == [0, 1, 2, 3, 3, 0]
    assert seen([past, future], pool="all") == [0, 1, 2, 3, 3, 3]


def test_a_stated_origin_holds_for_pending_rows_too():
    pending = zeros(hours(48), y=[0.0] * 24 + [None] * 24)
    for options in ({"issued_at": "09:00"}, {"ahead": 30}):
        assert seen(pending, **options) == seen(zeros(hours(48)), **options)


def test_without_a_time_column_rows_are_in_order_and_series_are_not_pooled():
    frame = table(series=list("ababa"), y=[0] * 5)
    assert seen(frame) == [0, 0, 1, 1, 2]
    assert seen(frame, ahead=2) == [0, 0, 0, 0, 1]
    assert hc.combine(frame, rule="auto").summary["pool"] == "none"
    refused("cannot be pooled", frame, pool="all")


def test_pools_and_groups():
    frame = zeros([1, 1, 1, 2, 2, 2], series=list("abcabc"), region=list("nnsnns"))
    assert seen(frame) == [0, 0, 0, 1, 1, 1]
    assert seen(frame, pool="all") == [0, 0, 0, 3, 3, 3]
    assert seen(frame, pool="region") == [0, 0, 0, 2, 2, 1]
    assert seen(frame, pool="all", by="region") == [0, 0, 0, 2, 2, 1]
    refused("only one pool", frame.with_columns(region=pl.Series(list("nnssns"))), pool="region")


@pytest.mark.parametrize(
    ("match", "frame", "options"),
    [
        ("--origin.*--ahead.*--issued-at", zeros(hours(3)), {}),
        ("looks like a horizon.*--origin.*--ahead.*--issued-at", zeros([1, 2, 3], horizon=[1, 2, 1]), {}),
        ("origin is empty.*row 2", zeros([1, 2], origin=[0, None]), {}),
        ("origin is empty.*row 1", zeros([1, 2], origin=[None, 1], y=[None, 0]), {}),
        ("not after the origin.*row 2", zeros([1, 2], origin=[0, 2]), {}),
        ("not after the origin", zeros([1, 2], origin=[0, 1], known_at=[1, 1]), {}),
        ("more than 0", zeros([1, 2]), {"ahead": 0}),
        ("number of steps", zeros([1, 2]), {"ahead": "soon"}),
        ("number of steps", zeros([1, 2]), {"lag": -1}),
        ("number of steps", zeros(hours(2)), {"ahead": "3M"}),
        ("not dates", zeros([1, 2]), {"ahead": "2d"}),
        ("time of day", zeros(hours(2)), {"issued_at": "25:00"}),
        ("only one", zeros(hours(2)), {"issued_at": "09:00", "ahead": 1}),
        ("hour of day", zeros([1, 2]), {"by": "hour"}),
        ("time zone", zeros(hours(2, zone="UTC"), origin=hours(2)), {}),
        ("cannot be compared", zeros(hours(2), origin=[0, 1]), {}),
        ("no time.*row 2", zeros([1, None]), {}),
    ],
)
def test_unclear_timing_is_refused(match, frame, options):
    refused(match, frame, **options)


@pytest.mark.parametrize("pool", ["all", "region"])
def test_one_step_ahead_holds_in_a_pool_for_a_late_start_and_across_a_gap(pool):
    frame = table(series=list("aaaaabb"), region="r", time=[10, 20, 30, 40, 50, 30, 50], y=0)
    assert seen(frame, pool=pool) == [0, 1, 2, 4, 5, 2, 5]
    assert seen(frame.with_columns(known_at="time"), pool=pool) == [0, 1, 2, 4, 5, 2, 5]
    assert seen(frame.with_columns(known_at=pl.col("time") + 1), pool=pool) == [0, 0, 1, 2, 4, 1, 4]


@pytest.mark.parametrize("start", [datetime(2024, 3, 28), datetime(2024, 10, 24)])
def test_a_clock_change_in_text_makes_no_new_horizon(start):
    days = pl.Series([start + timedelta(i) for i in range(7)]).dt.replace_time_zone("Europe/Paris")
    text = days.dt.to_string("%Y-%m-%d %H:%M%:z")
    assert seen(table(time=text[1:], origin=text[:-1], y=0), by="horizon") == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("pool", ["all", "region", "none"])
@pytest.mark.parametrize("apart", [False, True])
def test_a_state_file_steps_back_in_the_pool_as_a_whole_history_does(tmp_path, pool, apart):
    frame = table(
        series=list("aaabacb"), region="r", time=[date(2024, 3, d) for d in (1, 2, 3, 3, 4, 5, 6)], y=0
    )
    options, daily = {"pool": pool, "lag": "1d"}, []
    for day in frame.partition_by("time"):
        daily += seen(day.with_columns(y=None) if apart else day, state=tmp_path / "s.db", **options)
        halved(day.select("series", "time", "y"), state=tmp_path / "s.db")
    assert daily == seen(frame, **options)


@pytest.mark.parametrize("columns", [{"y": [0, 1], "A": [0, 0]}, {"y": [0, 0], "A": [0, 1]}])
def test_an_hour_that_local_time_has_twice_asks_for_offsets(columns):
    twice = pl.DataFrame({"time": ["2024-10-27 02:00"] * 2, **columns})
    with pytest.raises(hc.HedgecastError, match="clock went back"):
        hc.combine(twice, issued_at="09:00")


def test_the_summary_names_the_zone_whose_clock_issued_at_reads():
    frame = zeros(hours(48)).with_columns(pl.col("time").dt.replace_time_zone("UTC"))
    assert "09:00 UTC on the day before" in halved(frame, issued_at="09:00").summary["timing"][0]


def test_an_output_with_utc_offsets_combines_to_the_same_again(tmp_path):
    time = pl.datetime_range(
        datetime(2024, 3, 29), datetime(2024, 4, 3), "1h", time_zone="Europe/Paris", eager=True
    )
    y = np.random.default_rng(0).normal(size=len(time))
    table = pl.DataFrame({"time": time.dt.to_string("%FT%H:%M%:z"), "y": y, "A": y + 1, "B": -y})
    table.write_csv(tmp_path / "in.csv")
    first = hc.combine(tmp_path / "in.csv", rule="mlpoly", issued_at="09:00", output=tmp_path / "out.parquet")
    again = hc.combine(tmp_path / "out.parquet", rule="mlpoly", issued_at="09:00")
    assert again.forecasts["hedgecast"].to_list() == pytest.approx(first.forecasts["hedgecast"].to_list())


@pytest.mark.parametrize("order", [("series", "origin", "time"), ("origin", "series", "time"), ("time",), ()])
def test_a_rounds_horizon_is_its_place_at_its_origin_in_any_order_of_rows(order):
    rows = [
        (s, origin, origin + 2 * h, h) for s in "ab" for origin in (0, 3, 4) for h in range(1, 2 + origin)
    ]
    frame = pl.DataFrame(rows, ["series", "origin", "time", "place"], orient="row").sample(
        fraction=1, shuffle=True, seed=0
    )
    frame = frame.sort(order) if order else frame
    horizon = halved(frame.drop("place").with_columns(y=0, A=0.0, B=1.0)).track.panel.rounds.horizon
    assert horizon.tolist() == frame["place"].to_list()
