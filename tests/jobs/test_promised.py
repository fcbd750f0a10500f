"""The promise in tables and state files, audited from their output."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from checks import promised
from click.testing import CliRunner
from feeding import day_by_day, history, issued, sql
from polars.testing import assert_frame_equal

import hedgecast as hc
from hedgecast.cli import main
from hedgecast.jobs.daily import plan
from hedgecast.jobs.record import track_record
from hedgecast.ledger.export import export

TERMS = {"rule": "mlpoly", "never_worse_than": "5%"}


def breaking(days=24, series=("north", "south"), seed=0):
    """A is the best expert for two thirds of the time, and then far off."""
    frame = history(days, series, seed=seed)
    late = pl.col("time") >= pl.col("time").unique().sort().get(2 * days // 3)
    return frame.with_columns(
        A=pl.when(late).then(pl.col("A") + 8).otherwise(pl.col("A") * 0.2 + pl.col("y") * 0.8)
    )


def audited(out, reference=None, each_series=False):
    """The highest ratio in a wide output, which must be within the promise."""
    y, ours = out["y"].to_numpy(), out["hedgecast"].to_numpy()
    theirs = (out[reference] if reference else out.select("A", "B", "C").mean_horizontal()).to_numpy()
    known = out["time"].to_physical().to_numpy()
    return promised.audit(
        0.05, (ours - y) ** 2, (theirs - y) ** 2, known, out["series"] if each_series else None
    )


CASES = [
    {"pool": "all", "ahead": 3},
    {"pool": "all", "lag": 1, "reference": "B"},
    {"pool": "all", "ahead": 2, "reference": "B", "ignore": "B", "promise_each_series": True},
    {"ahead": 2},
]


@pytest.mark.parametrize("options", CASES, ids=str)
def test_a_table_and_a_state_file_keep_it_alike(tmp_path, options):
    frame = breaking().with_columns(pl.when(pl.int_range(pl.len()) != 9).then("B"))
    whole = hc.combine(frame, **TERMS, **options)
    apart = options.get("promise_each_series", "pool" not in options)
    kept = whole.summary["promise"]
    assert kept["worst_ratio"] == pytest.approx(audited(whole.forecasts, options.get("reference"), apart))
    assert (kept["share"], kept["reference"]) == (0.05, options.get("reference", "mean"))
    assert kept["held_back"] > 0 and kept["no_reference"] == ("reference" in options)

    state = tmp_path / "s.db"
    days = day_by_day(state, frame, **TERMS, **options)
    assert_frame_equal(issued(days, whole.forecasts), whole.forecasts.select("hedgecast"), rel_tol=1e-9)
    last = hc.combine(frame, state=state)
    sql(state, "DELETE FROM checkpoint")
    for other in (last, track_record(state), hc.combine(frame, state=state)):
        assert other.summary["promise"] == pytest.approx(kept)
        for key in ("regret", "bound", "drift"):
            assert other.summary[key] == pytest.approx(whole.summary[key])
    assert_frame_equal(last.weights, whole.weights, check_row_order=False, abs_tol=1e-9)


@pytest.mark.parametrize("options", CASES[:3], ids=str)
def test_weights_and_offsets_give_the_forecasts_as_issued(options):
    frame = breaking()
    result = hc.combine(frame, **TERMS, **options)
    said = frame.unpivot(["A", "B", "C"], index=["series", "time"], variable_name="expert")
    rows = result.weights.filter(~pl.col("next")).join(said, on=["series", "time", "expert"])
    mixed = rows.group_by("series", "time").agg(pl.col("weight").dot("value") + pl.first("offset"))
    both = result.forecasts.join(mixed, on=["series", "time"])
    assert both["weight"].to_list() == pytest.approx(both["hedgecast"].to_list())
    assert rows["offset"].abs().max() > 0 if "ignore" in options else rows["offset"].abs().max() < 1e-12


def test_arrays_give_the_same():
    frame = breaking(series=["only"])
    run = hc.replay(frame["A", "B", "C"], frame["y"], delay=2, reference=frame["B"], **TERMS)
    table = hc.combine(frame, ahead=3, reference="B", **TERMS)
    assert table.forecasts["hedgecast"].to_list() == pytest.approx(run.predictions.tolist())


def test_a_long_first_run_with_corrections_equals_the_table(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "MANY", 10)
    first = breaking(40).with_columns(known_at=pl.col("time") + timedelta(1))
    again = first[10:16].with_columns(pl.col("y") + 3, pl.col("known_at") + timedelta(20))
    frame, options = pl.concat([first, again]), {"pool": "all", "ahead": 1, **TERMS}
    whole, stored = hc.combine(frame, **options), hc.combine(frame, state=tmp_path / "s.db", **options)
    assert_frame_equal(stored.forecasts, whole.forecasts, rel_tol=1e-9)
    assert stored.summary["promise"] == pytest.approx(whole.summary["promise"])
    assert whole.summary["promise"]["corrected"] == 6


def test_a_state_file_keeps_it_against_an_adversary_who_sends_outcomes_late_and_rounds_out_of_order(tmp_path):
    rng, state = np.random.default_rng(0), tmp_path / "s.db"
    order = [*range(8), *range(10, 20), 8, 9, *range(20, 26)]
    rounds, options = {}, {"rule": "mean", "prior": "A=9", "loss": "absolute", "never_worse_than": 0.05}
    waiting, sums = [], np.zeros(2)
    for day, time in enumerate(order):
        a, b = rng.normal(size=2)
        row = pl.DataFrame({"time": [time], "y": [None], "A": a, "B": b}, schema_overrides={"y": pl.Float64})
        ours = hc.combine(row, state=state, **options).forecasts["hedgecast"][0]
        rounds[time] = ours, (a + b) / 2, (a + b) / 2 + (day < 4)
        waiting.append(time)
        for due in [time for time in waiting if rng.random() < 0.5]:
            ours, mean, y = rounds[due]
            waiting.remove(due)
            kept = hc.combine(pl.DataFrame({"time": [due], "y": [y]}), state=state).summary["promise"]
            sums += abs(ours - y), abs(mean - y)
            assert sums[0] <= 1.05 * sums[1] and [kept["loss"], kept["reference_loss"]] == pytest.approx(sums)
    assert sums[0] > 1.04 * sums[1]


def test_corrections_and_a_new_experts_backtest_leave_the_record_of_the_promise_true(tmp_path):
    frame, state = breaking(), tmp_path / "s.db"
    day_by_day(state, frame, pool="all", **TERMS)
    before = hc.combine(frame, state=state).summary["promise"]
    assert hc.combine(frame.with_columns(D=pl.col("y") + 0.01), state=state).summary[
        "promise"
    ] == pytest.approx(before)
    after = hc.combine(frame[-6:-4].select("series", "time", pl.col("y") + 1), state=state).summary["promise"]
    assert after == pytest.approx(track_record(state).summary["promise"])
    assert after["corrected"] == 2 and after["loss"] != before["loss"]
    assert [after[key] for key in ("worst_ratio", "held_back")] == pytest.approx(
        [before["worst_ratio"], before["held_back"]]
    )


def test_a_state_file_and_its_export_remember_the_terms(tmp_path):
    frame, state = breaking(), tmp_path / "s.db"
    first = hc.combine(frame, state=state, pool="all", promise_each_series=True, **TERMS)
    assert hc.combine(frame, state=state, never_worse_than=0.05).summary["promise"]["each_series"]
    with pytest.raises(
        hc.HedgecastError, match=r"--never-worse-than 10% conflicts .* with --never-worse-than 5%"
    ):
        hc.combine(frame, state=state, never_worse_than=0.1)
    again = hc.combine(export(str(state)), rule="mlpoly", pool="all")
    assert again.summary["promise"] == pytest.approx(first.summary["promise"])


def test_quantiles_stay_sorted_and_intervals_hold_the_point_as_issued():
    frame = breaking()
    ends = {f"{m}-{side}-80": pl.col(m) + by for m in "ABC" for side, by in (("lo", -0.1), ("hi", 0.1))}
    out = hc.combine(frame.with_columns(**ends), ahead=3, **TERMS).forecasts
    audited(out)
    assert out["hedgecast"].is_between(out["hedgecast-lo-80"], out["hedgecast-hi-80"]).all()
    long = frame.unpivot(["A", "B", "C"], index=["series", "time", "y"], variable_name="expert")
    long = long.join(pl.DataFrame({"quantile": [0.1, 0.5, 0.9]}), how="cross")
    result = hc.combine(
        long.with_columns(pl.col("value") + pl.col("quantile")), ahead=3, reference="B", **TERMS
    )
    assert (np.diff(result.forecasts["hedgecast"].to_numpy().reshape(-1, 3)) >= 0).all()
    assert result.summary["promise"]["worst_ratio"] <= 1.05 and result.summary["promise"]["held_back"]


def test_the_command_takes_it(tmp_path):
    breaking().write_csv(tmp_path / "in.csv")
    arguments = ["combine", str(tmp_path / "in.csv"), "--rule", "mlpoly", "--json", "--promise-each-series"]
    done = CliRunner().invoke(main, [*arguments, "--never-worse-than", "2.5%", "--reference", "B"])
    kept = json.loads(done.stdout)["promise"]
    assert (kept["share"], kept["reference"], kept["each_series"]) == (0.025, "B", True)
    assert "needs a promise" in CliRunner().invoke(main, arguments).stderr
    assert hc.combine(tmp_path / "in.csv", rule="mlpoly").summary["promise"] is None


def test_a_morning_without_the_reference_gets_a_warning_and_later_ones_do_not(tmp_path):
    frame = breaking(6).with_columns(pl.when(pl.int_range(pl.len()) != 4).then("B"))
    days = day_by_day(tmp_path / "s.db", frame, reference="B", **TERMS)
    codes = [[message["code"] for message in day.summary["messages"]] for day in days]
    assert ["outside-the-promise" in found for found in codes] == [False, False, True, False, False, False]
