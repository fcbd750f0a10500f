"""Fed day by day, a state file gives what one run over the whole history gives."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from feeding import (
    assert_same_summary,
    classes,
    day_by_day,
    history,
    issued,
    quantiles,
    sql,
    with_intervals,
    with_origins,
)
from polars.testing import assert_frame_equal

import hedgecast as hc
from hedgecast.jobs.record import track_record


def check(state, frame, clock="time", relearns=0, **options):
    whole = hc.combine(frame, **options)
    days = day_by_day(state, frame, clock, **options)
    expected = whole.forecasts.select("^hedgecast.*$")
    assert_frame_equal(issued(days, whole.forecasts), expected, rel_tol=1e-9)
    assert sum(day.summary["state"]["relearned"] for day in days) == relearns

    last = hc.combine(frame, state=state)
    assert not last.summary["state"]["relearned"] and last.summary["state"]["new_rounds"] == 0
    assert_frame_equal(last.forecasts, whole.forecasts, rel_tol=1e-9)
    assert_same_summary(last.summary, whole.summary)
    assert_same_summary(track_record(state).summary, whole.summary)
    return whole, last


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rule": "mlpoly"},
        {"rule": "mlpoly", "pool": "all", "prior": "A=3"},
        {"ahead": 3},
        {"ahead": "2d", "rule": "mlpoly"},
        {"lag": 2},
        {"lag": "36h", "rule": "mlpoly", "pool": "all"},
        {"lag": 1, "ahead": 2, "rule": "mlpoly"},
        {"issued_at": "09:00", "rule": "mlpoly"},
    ],
    ids=str,
)
def test_points(tmp_path, options):
    whole, last = check(tmp_path / "s.db", history(), **options)
    assert_frame_equal(last.weights, whole.weights, check_row_order=False, abs_tol=1e-9)


@pytest.mark.parametrize(
    "times", [pl.col("time").rank("dense").cast(int), 1969 + pl.col("time").rank("dense") / 4]
)
def test_times_that_are_numbers(tmp_path, times):
    check(tmp_path / "s.db", history().with_columns(times), rule="mlpoly", ahead=2)


def test_the_test_of_chance_adds_up(tmp_path):
    whole, last = check(tmp_path / "s.db", history(30), rule="mlpoly")
    assert last.summary["against_mean"]["chance"] == pytest.approx(whole.summary["against_mean"]["chance"])


@pytest.mark.parametrize("options", [{}, {"by": "horizon"}], ids=str)
def test_overlapping_horizons(tmp_path, options):
    frame = with_origins(history()).filter(pl.col("origin") >= date(2025, 1, 1))
    check(tmp_path / "s.db", frame, "origin", **options)


def test_horizons_are_counted_in_the_steps_of_earlier_files(tmp_path):
    frame = with_origins(history(4, step=timedelta(7)))
    hc.combine(frame[:6], state=tmp_path / "s.db", rule="mlpoly", by="horizon")
    days = [hc.combine(rows, state=tmp_path / "s.db") for rows in frame.partition_by("origin")]
    whole = hc.combine(frame, rule="mlpoly", by="horizon").forecasts
    assert_frame_equal(issued(days, whole), whole.select("hedgecast"), rel_tol=1e-9)


def test_hours_issued_in_blocks(tmp_path):
    frame = history(40, step=timedelta(hours=6), start=datetime(2025, 3, 26))
    frame = frame.with_columns(pl.col("time").dt.replace_time_zone("Europe/Paris"))
    options = {"issued_at": "09:00", "by": "hour", "rule": "mlpoly"}
    days = [
        hc.combine(rows, state=tmp_path / "s.db", **options)
        for rows in frame.with_columns(day=pl.col("time").dt.date()).partition_by("day", include_key=False)
    ]
    whole = hc.combine(frame, **options).forecasts
    assert_frame_equal(issued(days, whole), whole.select("hedgecast"), rel_tol=1e-9)


def test_groups_and_pools_from_columns(tmp_path):
    frame = history(series="abcd").with_columns(
        region=pl.col("series").replace({"a": "b"}), kind=pl.format("k{}", pl.col("time").dt.day() % 2)
    )
    check(tmp_path / "s.db", frame, rule="mlpoly", pool="region", by="kind")


@pytest.mark.parametrize("options", [{}, {"ahead": 1}], ids=str)
def test_experts_and_series_join_and_leave(tmp_path, options):
    day, state = pl.col("time").dt.day(), tmp_path / "s.db"
    frame = history(series="mza").filter(
        (pl.col("series") != "a") | (day > 4), (pl.col("series") != "z") | (day < 9)
    )
    frame = frame.with_columns(C=pl.when(day > 3).then("C"), A=pl.when(day < 8).then("A"))
    days = [
        hc.combine(rows.select(column for column in rows if column.count()), state=state, **options)
        for rows in frame.partition_by("time")
    ]
    whole = hc.combine(frame, **options)
    assert_frame_equal(issued(days, whole.forecasts), whole.forecasts.select("hedgecast"), rel_tol=1e-9)
    assert_same_summary(days[-1].summary, whole.summary)
    assert not any(day.summary["state"]["relearned"] for day in days)


def test_a_rule_that_depends_on_the_roster_relearns(tmp_path):
    frame, state = history(), tmp_path / "s.db"
    hc.combine(frame[:10].drop("C"), state=state, rule="adahedge")
    later = hc.combine(frame[10:], state=state)
    whole = hc.combine(frame.with_columns(C=pl.when(pl.int_range(pl.len()) >= 10).then("C")), rule="adahedge")
    assert_frame_equal(later.forecasts, whole.forecasts[10:])
    assert "an expert joined" in str(later)


def test_missing_outcomes_and_rounds_that_nobody_forecast(tmp_path):
    row = pl.int_range(pl.len())
    frame = history().with_columns(
        pl.when(row % 5 != 2).then("y"), pl.when(row != 8).then(pl.col("A", "B", "C"))
    )
    frame = frame.with_columns(pl.when(row > 19).then(9.0).otherwise("y").alias("y"))
    check(tmp_path / "s.db", frame)


def test_quantiles(tmp_path):
    whole, last = check(tmp_path / "s.db", quantiles(history()), rule="mlpoly")
    (interval,) = whole.summary["quantiles"]["coverage"]
    widths = {name: pytest.approx(interval[name]) for name in ("width", "mean_width")}
    assert last.summary["quantiles"]["coverage"] == [interval | widths]


def test_a_quantile_level_joins(tmp_path):
    late = pl.col("time").dt.day() > 5
    check(
        tmp_path / "s.db",
        quantiles(history()).filter(late | (pl.col("quantile") != 0.1)),
        relearns=1,
        rule="mlpoly",
    )


def test_classes(tmp_path):
    check(tmp_path / "s.db", classes(), rule="mlpoly")


@pytest.mark.parametrize("odds", [False, True])
@pytest.mark.parametrize("wide", [False, True])
def test_classes_with_outcomes_alone(tmp_path, odds, wide):
    frame, state = classes(4).with_columns(pl.col("value") ** (-1 if odds else 1)), tmp_path / "s.db"
    if wide:
        frame = frame.with_columns(name=pl.format("{}_{}", "expert", "class"))
        frame = frame.pivot("name", index=["series", "time", "y"], values="value")
    days = []
    for rows in frame.partition_by("time"):
        days.append(
            hc.combine(rows.drop("y"), state=state, **({} if days else {"rule": "mlpoly", "odds": odds}))
        )
        last = hc.combine(rows.select("series", "time", "y").unique(), state=state)
        assert last.forecasts["y"].sort().equals(rows.unique("series")["y"].sort())
    whole = hc.combine(frame, rule="mlpoly", odds=odds)
    assert_frame_equal(issued(days, whole.forecasts), whole.forecasts.select("^hedgecast.*$"), rel_tol=1e-9)
    assert_same_summary(last.summary, whole.summary)


def test_a_class_joins(tmp_path):
    early = pl.col("time").dt.day() < 5
    frame = classes().filter(~early | (pl.col("class") != "away"))
    frame = frame.with_columns(
        pl.col("value") / pl.sum("value").over("series", "time", "expert"),
        y=pl.when(early).then(pl.col("y").replace("away", "draw")).otherwise("y"),
    )
    check(tmp_path / "s.db", frame, relearns=1, rule="mlpoly")


def test_intervals(tmp_path):
    whole, last = check(tmp_path / "s.db", with_intervals(history()), rule="mlpoly")
    assert last.summary["quantiles"]["interval_score"] == pytest.approx(
        whole.summary["quantiles"]["interval_score"]
    )


def test_nixtla_frames_forecast_a_time_again_and_again(tmp_path):
    names, state = {"series": "unique_id", "time": "ds", "origin": "cutoff"}, tmp_path / "s.db"
    frame = with_intervals(with_origins(history())).rename(names)
    cutoffs = frame["cutoff"].unique().sort()
    whole = hc.combine(frame, rule="mlpoly", by="horizon").forecasts
    past = frame.filter(pl.col("cutoff") < cutoffs[5])
    hc.combine(
        past.with_columns(y=pl.when(pl.col("ds") < cutoffs[5]).then("y")),
        state=state,
        rule="mlpoly",
        by="horizon",
    )
    for cutoff in cutoffs[5:]:
        outcomes = frame.filter(ds=cutoff).select("unique_id", "ds", "y").unique()
        today = frame.filter(cutoff=cutoff).drop("cutoff", "y")
        for _ in range(2):
            ours = hc.combine(today, outcome_file=outcomes, state=state).forecasts
            assert_frame_equal(ours, whole.filter(cutoff=cutoff).drop("cutoff", "y"))
    with pytest.raises(hc.HedgecastError, match="already issued"):
        hc.combine(today.with_columns(A=1.0), state=state)


@pytest.mark.parametrize(
    "harm",
    [
        "DELETE FROM checkpoint",
        "UPDATE checkpoint SET value = CAST(substr(value, 1, 900) || 'x' || substr(value, 902) AS BLOB)",
        "DELETE FROM notes",
        "UPDATE notes SET value = zeroblob(length(value))",
    ],
)
def test_the_checkpoint_can_be_thrown_away(tmp_path, harm):
    frame, state = history(), tmp_path / "s.db"
    hc.combine(frame[:12], state=state, ahead=2)
    sql(state, harm)
    later = hc.combine(frame[12:], state=state)
    assert later.summary["state"]["relearned"]
    assert_frame_equal(later.forecasts, hc.combine(frame, ahead=2).forecasts[12:], rel_tol=1e-12)


@pytest.mark.parametrize("options", [{}, {"ahead": 2}, {"lag": 1}, {"ahead": "2d", "pool": "none"}], ids=str)
def test_carrying_on_equals_relearning_however_things_arrive(tmp_path, options):
    """Under `auto`, unlike a rule with a fixed rate, it also matters which outcomes share a batch."""
    rng, frame = np.random.default_rng(2), history(10, series="abc")
    day = frame["time"].rank("dense").to_numpy()
    sent = day + rng.choice([0, 0.5, 2], frame.height, p=[0.6, 0.35, 0.05])
    told = day + rng.choice([-1, 1, 1.5, 3, 99], frame.height, p=[0.05, 0.5, 0.25, 0.15, 0.05])
    carried, rebuilt, relearned = tmp_path / "carried.db", tmp_path / "rebuilt.db", []
    for now in np.arange(1, 13, 0.5):
        outcomes = frame.filter(told == now).select("series", "time", "y")
        if now % 4 == 0:
            outcomes = pl.concat([outcomes, frame[[int(now)]].select("series", "time", y=now)]).unique(
                ["series", "time"], keep="last"
            )
        rounds = frame.filter(sent == now).drop("y")
        ours, theirs = (
            hc.combine(rounds, outcome_file=outcomes, state=s, **options) for s in (carried, rebuilt)
        )
        sql(rebuilt, "DELETE FROM checkpoint")
        assert_frame_equal(ours.forecasts, theirs.forecasts, rel_tol=1e-9)
        if ours.summary["scored"]:
            assert_same_summary(ours.summary, theirs.summary)
        relearned.append(ours.summary["state"]["relearned"])
    assert_same_summary(track_record(carried).summary, ours.summary)
    assert 0 < sum(relearned) < len(relearned) / 2


@pytest.mark.parametrize("names", [{}, {"series": "unique_id", "time": "ds"}], ids=["plain", "nixtla"])
@pytest.mark.parametrize("options", [{}, {"lag": "12h"}], ids=str)
def test_a_pending_row_after_a_gap_in_a_pool(tmp_path, names, options):
    """South has had no row for three days. Its next one uses what north has taught since."""
    frame = history(9).filter((pl.col("series") == "north") | ~pl.col("time").dt.day().is_between(6, 8))
    past, today = frame[:-2].rename(names), frame[-2:].drop("y").rename(names)
    options = {"rule": "mlpoly", "pool": "all", **options}
    hc.combine(past, state=tmp_path / "s.db", **options)
    stored = hc.combine(today, state=tmp_path / "s.db").forecasts["hedgecast"].to_list()
    for whole in ([past, today], frame.rename(names)):  # before its outcome has come, and after
        assert hc.combine(whole, **options).forecasts["hedgecast"][-2:].to_list() == pytest.approx(stored)


def test_a_round_has_one_horizon_however_its_origin_is_delivered(tmp_path):
    frame = history(48, step=timedelta(hours=1), start=datetime(2025, 3, 1))
    options = {"rule": "mean", "issued_at": "09:00"}
    for rows in frame.iter_slices(36):
        hc.combine(rows, state=tmp_path / "s.db", **options)
    for result in (hc.combine(frame, **options), track_record(tmp_path / "s.db")):
        assert result.track.panel.rounds.horizon.tolist() == (frame["time"].dt.hour() + 1).to_list()
    assert hc.combine(history(), rule="mean").track.panel.rounds.horizon is None


@pytest.mark.parametrize("column", ["price", "revenue", "y"])
def test_sample_weights_come_with_the_forecasts_or_with_the_outcomes(tmp_path, column):
    frame, state = history(), tmp_path / "s.db"
    if column != "y":
        frame = frame.with_columns((1 + pl.int_range(pl.len()) % 5).alias(column))
    options, days = {"rule": "mlpoly", "sample_weight": column}, [frame[:2]]
    hc.combine(frame[:2], state=state, **options)
    for rows in frame[2:].iter_slices(2):
        days.append(hc.combine(rows.drop({"y", column} - {"price"}), state=state).forecasts)
        last = hc.combine(rows.drop("A", "B", "C", "price", strict=False), state=state)
    whole = hc.combine(frame, **options)
    assert_frame_equal(
        pl.concat(day.select("hedgecast") for day in days[1:]), whole.forecasts[2:].select("hedgecast")
    )
    assert_same_summary(last.summary, whole.summary)
    assert last.summary["recent"]["loss"]["combined"] == pytest.approx(whole.summary["loss"]["combined"])


def test_sample_weights_may_come_in_the_outcome_file(tmp_path):
    frame, state = history().with_columns(revenue=1 + pl.int_range(pl.len()) % 5), tmp_path / "s.db"
    options = {"rule": "mlpoly", "sample_weight": "revenue"}
    hc.combine(frame[:18], state=state, **options)
    hc.combine(frame[18:20].drop("y", "revenue"), state=state)
    actuals = frame[18:20].select("series", "time", sold="y", Revenue="revenue")
    today = hc.combine(frame[20:22].drop("y", "revenue"), outcome_file=actuals, state=state)
    assert today.forecasts["hedgecast"].to_list() == pytest.approx(
        hc.combine(frame, **options).forecasts["hedgecast"][20:22].to_list()
    )


def test_a_sample_weight_may_be_corrected_but_not_missing(tmp_path):
    frame, state = history().with_columns(price=2.0), tmp_path / "s.db"
    hc.combine(frame[:20], state=state, rule="hedge:eta=0.1,gradient=false", sample_weight="price")
    with pytest.raises(hc.HedgecastError, match="no sample weight"):
        hc.combine(frame[20:].drop("price"), state=state)
    frame = frame.with_columns(frame["price"].clone().scatter(17, 9.0))
    whole = hc.combine(frame, rule="hedge:eta=0.1,gradient=false", sample_weight="price")
    assert_frame_equal(hc.combine(frame, state=state).forecasts[20:], whole.forecasts[20:])


@pytest.mark.parametrize("hours", [range(24), range(6, 20)], ids=["all day", "daylight"])
@pytest.mark.parametrize("start", [(2025, 10, 22), (2025, 3, 26)], ids=["autumn", "spring"])
def test_times_written_with_their_offsets_keep_their_origins_across_a_clock_change(tmp_path, start, hours):
    """On the day of the change, a row's own offset is not that of its origin, and would let it know an hour more."""
    state, paris = tmp_path / "s.db", ZoneInfo("Europe/Paris")
    frame = history(
        24 * 7, ["north"], step=timedelta(hours=1), start=datetime(*start, tzinfo=paris).astimezone(UTC)
    )
    local = pl.col("time").dt.convert_time_zone("Europe/Paris")
    frame = frame.filter(local.dt.hour().is_in(hours)).with_columns(local.dt.to_string("%FT%T%:z"))
    days = [rows for _, rows in frame.group_by(pl.col("time").str.head(10).alias("day"), maintain_order=True)]
    options = {"rule": "mlpoly", "issued_at": "09:00"}
    daily = pl.concat(hc.combine(rows, state=state, **options).forecasts for rows in days)
    assert_frame_equal(daily, hc.combine(frame, **options).forecasts, rel_tol=1e-9)
