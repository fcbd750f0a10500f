"""`level` on tables, with a state file, and in the summary and the report."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from feeding import as_long, day_by_day, history, issued, quantiles, with_intervals, with_origins
from polars.testing import assert_frame_equal

import hedgecast as hc
from hedgecast.cli import main
from hedgecast.jobs.record import track_record
from hedgecast.jobs.results.upcoming import upcoming

ENDS = ["hedgecast-lo-95", "hedgecast-lo-80", "hedgecast-hi-80", "hedgecast-hi-95"]
TAUS = [0.025, 0.1, 0.9, 0.975]
OPTIONS = {"rule": "mlpoly", "level": [80, 95]}


def codes(result):
    return [message["code"] for message in result.summary["messages"]]


def coverage(result):
    return {interval["level"]: interval for interval in result.summary["quantiles"]["coverage"]}


def test_a_table_gets_the_intervals_of_replay_in_either_layout():
    frame = history(30, ["north"])
    assert "learned from hedgecast's past errors\n" in str(hc.combine(frame, **OPTIONS))
    run = hc.replay(frame.select("A", "B", "C"), frame["y"], **OPTIONS)
    for table in (frame, as_long(frame)):
        found = hc.combine(table, **OPTIONS).forecasts
        assert found.columns[-5:] == ["hedgecast", *ENDS]
        np.testing.assert_allclose(found.select(ENDS[1:3]).to_numpy(), run.intervals[80])


def test_the_command_writes_the_ends_and_can_read_them_back(tmp_path):
    history(20).write_csv(source := tmp_path / "in.csv")
    for path, out in ((source, tmp_path / "once.csv"), (tmp_path / "once.csv", tmp_path / "twice.csv")):
        done = CliRunner().invoke(main, f"combine {path} --rule mlpoly --level 95,80 -o {out}".split())
        assert done.exit_code == 0 and "The 80% interval held" in " ".join(done.output.split())
    assert_frame_equal(pl.read_csv(tmp_path / "twice.csv"), pl.read_csv(tmp_path / "once.csv"))


def test_only_points_take_a_level():
    with pytest.raises(hc.HedgecastError, match="these are quantile forecasts"):
        hc.combine(quantiles(history()), level=80)


def test_the_summary_gives_coverage_and_width_overall_and_by_horizon():
    result = hc.combine(with_origins(history(40)), **OPTIONS)
    low, high = pl.col("hedgecast-lo-80"), pl.col("hedgecast-hi-80")
    rows = result.forecasts.with_columns(horizon=pl.col("time").rank().over("series", "origin").cast(int))
    figures = {
        "rounds": pl.len(),
        "combined": pl.col("y").is_between(low, high).mean(),
        "width": (high - low).mean(),
    }
    rows, found = rows.drop_nulls(ENDS), coverage(result)[0.8]
    assert {name: found[name] for name in figures} == pytest.approx(rows.select(**figures).row(0, named=True))
    by_horizon = rows.group_by("horizon").agg(**figures).sort("horizon").to_dicts()
    assert found["by_horizon"] == [pytest.approx(row) for row in by_horizon]
    assert found["mean"] is result.summary["quantiles"]["interval_score"]["mean"] is None
    losses = hc.losses.Pinball()(rows["y"].to_numpy()[:, None], rows.select(ENDS).to_numpy(), np.array(TAUS))
    assert result.summary["quantiles"]["interval_score"]["combined"] == pytest.approx(2 * losses.mean())
    json.dumps(result.summary, allow_nan=False)
    assert list(result.figure("width_by_horizon").data[0].y) == pytest.approx(
        [row["width"] for row in by_horizon], rel=1e-3
    )


def test_with_no_outcome_the_intervals_are_empty_and_a_note_says_why():
    result = hc.combine(history(3).with_columns(y=None), **OPTIONS)
    assert result.forecasts.drop_nulls(ENDS).is_empty() and "intervals-empty" in codes(result)


def test_the_experts_intervals_come_first_and_are_put_right_if_all_too_narrow():
    frame = history(300, experts="AB").with_columns(pl.col("y") + np.random.default_rng(1).normal(0, 2, 600))
    narrow = {f"{e}-{side}-80": pl.col(e) + by for e in "AB" for side, by in (("lo", -0.2), ("hi", 0.4))}
    result = hc.combine(frame.with_columns(**narrow), rule="mean", level=95)
    first = result.forecasts.row(0, named=True)
    assert [first[end] - first["hedgecast"] for end in ENDS[1:3]] == pytest.approx([-0.2, 0.4])
    assert first[ENDS[0]] < first[ENDS[1]] and first[ENDS[2]] < first[ENDS[3]]
    assert coverage(result)[0.95]["mean"] is None
    found = coverage(result)[0.8]
    assert found["mean"] < 0.2 and found["combined"] == pytest.approx(0.8, abs=0.03)


def test_the_experts_intervals_end_at_zero_and_a_note_says_so():
    frame = pl.DataFrame({"time": [1, 2, 3], "y": [2.0, -1, 1], "A": 1.0, "A-lo-80": -2.0, "A-hi-80": 4.0})
    result = hc.combine(frame, rule="mean", level=80)
    lows = result.forecasts["hedgecast-lo-80"]
    assert lows[0] == lows[1] == 0 > lows[2] and "intervals-end-at-zero" in codes(result)
    assert hc.combine(frame, rule="mean").forecasts["hedgecast-lo-80"].to_list() == [-2, -2, -2]


def test_the_weights_in_the_intervals_can_be_seen(tmp_path):
    result = hc.combine(with_intervals(history(20)), **OPTIONS)
    ends = result.weights.drop_nulls("quantile")
    sums = ends.group_by("series", "time", "quantile").agg(pl.sum("weight"))
    assert sums.height == 2 * 21 * 2 and sums["weight"].to_numpy() == pytest.approx(1)
    learned = ends.filter(expert="hedgecast-learned", series="north", quantile=0.1)["weight"]
    assert learned[0] == 0 and learned[-1] > 0.5
    points = hc.combine(with_intervals(history(20)), rule="mlpoly").weights
    assert_frame_equal(result.weights.filter(pl.col("quantile").is_null()).drop("quantile"), points)
    assert result.figure("interval_weights").data[-1].name == "learned from errors"
    result.report(tmp_path / "report.html")
    assert "Weights in the intervals" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("level", "warned"), [(0.025, True), (0.975, True), (0.5, False)])
def test_points_that_miss_the_level_of_their_pinball_loss_say_so(level, warned):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"y": rng.normal(size=400), "A": -0.3, "B": 0.3})
    warnings = hc.combine(frame, rule="mlpoly", loss=f"pinball:{level}").summary["warnings"]
    assert any("--level" in warning for warning in warnings) == warned


@pytest.mark.parametrize("theirs", [False, True])
def test_a_state_file_gives_the_intervals_of_one_run(tmp_path, theirs):
    frame, state = with_origins(history(10)), tmp_path / "state.db"
    frame = with_intervals(frame) if theirs else frame
    whole, days = (
        hc.combine(frame, **OPTIONS, pool="all"),
        day_by_day(state, frame, "origin", **OPTIONS, pool="all"),
    )
    assert_frame_equal(issued(days, frame), issued([whole], frame))
    assert not any(day.summary["state"]["relearned"] for day in days)
    record = track_record(state)
    assert_frame_equal(issued([record], frame), issued([whole], frame))
    assert coverage(days[-1])[0.8]["width"] == pytest.approx(coverage(record)[0.8]["width"])
    assert len(coverage(days[-1])[0.8]["by_horizon"]) == 3


def test_a_correction_changes_later_intervals_and_no_issued_one(tmp_path):
    frame, state = history(12, ["north"]), tmp_path / "state.db"
    before = hc.combine(frame[:11], state=state, **OPTIONS).forecasts
    uncorrected = hc.combine(frame[11:], state=state, dry_run=True).forecasts
    after = hc.combine(pl.concat([frame[9].with_columns(pl.col("y") + 2), frame[11:]]), state=state).forecasts
    assert after[ENDS[0]][1] != uncorrected[ENDS[0]][0]
    assert_frame_equal(track_record(state).forecasts[:11].select(ENDS), before.select(ENDS))


def test_a_level_can_be_added_to_a_state_file_and_holds_from_then_on(tmp_path):
    frame, state = history(12, ["north"]), tmp_path / "state.db"
    hc.combine(frame[:8], state=state, rule="mlpoly")
    hc.combine(frame[8:9], state=state, level=80)
    hc.combine(frame[9:10], state=state, level="80,95")
    last = hc.combine(frame[10:], state=state)
    assert_frame_equal(last.forecasts, hc.combine(frame, **OPTIONS).forecasts[10:])
    record = track_record(state)
    assert record.forecasts.select(ENDS).count().row(0) == (3, 4, 4, 3)
    assert [interval["rounds"] for interval in coverage(last).values()] == [4, 3]

    done = CliRunner().invoke(main, ["state", "export", str(state), "-o", str(out := tmp_path / "all.csv")])
    ends = pl.read_csv(out, try_parse_dates=True).filter(fact="issued interval", time=date(2025, 1, 12))
    assert done.exit_code == 0 and ends["value"].to_list() == pytest.approx(
        last.forecasts.select(ENDS).row(-1)
    )
    assert hc.combine(out, state=tmp_path / "again.db", rule="mean").forecasts.columns[-4:] == ENDS


def test_a_reissued_round_gets_a_new_interval(tmp_path):
    frame, state = history(8, ["north"]), tmp_path / "state.db"
    last = frame[7:].with_columns(y=pl.lit(None, pl.Float64))
    hc.combine(pl.concat([frame[:7], last]), state=state, **OPTIONS)
    last = last.with_columns(pl.col("A", "B", "C") + 1)
    again = hc.combine(last, state=state, reissue=True).forecasts
    assert_frame_equal(again, hc.combine(pl.concat([frame[:7], last]), **OPTIONS).forecasts[7:])


def test_intervals_surround_the_points_that_a_promise_issues_in_a_panel(tmp_path):
    options = {"never_worse_than": 0.01, "reference": "C", **OPTIONS}
    result = hc.combine(history(20), **options, report=tmp_path / "report.html")
    rows = result.forecasts.drop_nulls(ENDS)
    assert result.summary["promise"]["held_back"] and rows["hedgecast"].is_between(*rows[ENDS[1:3]]).all()


def test_under_auto_learned_widths_join_the_experts_intervals_unasked():
    frame = with_intervals(history(20))
    unasked, asked = hc.combine(frame), hc.combine(frame, level=80)
    assert_frame_equal(unasked.forecasts, asked.forecasts)
    assert "quantile" in asked.weights and "quantile" not in unasked.weights


def test_the_forecasts_that_are_printed_have_their_intervals():
    frame = history(30, ["north"])
    result = hc.combine(
        frame.with_columns(y=pl.when(pl.int_range(30) < 29).then("y")), rule="mlpoly", level=80
    )
    heading, row = (line.split() for line in upcoming(result).splitlines()[-2:])
    assert heading[-3:] == ["hedgecast", "lo-80", "hi-80"]
    last = result.forecasts["hedgecast", "hedgecast-lo-80", "hedgecast-hi-80"].row(-1)
    assert [float(cell) for cell in row[-3:]] == pytest.approx(last, rel=1e-4)
