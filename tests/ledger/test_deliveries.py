"""Repeats, corrections, late and early news, and settings, with answers worked out by hand."""

import math
from datetime import date, datetime, timedelta

import polars as pl
import pytest
from combining import HALVING_RULE, table
from feeding import RULE_H, facts, history, issue, tell
from polars.testing import assert_frame_equal

import hedgecast as hc
from hedgecast.jobs.record import track_record
from hedgecast.ledger import cache, records
from hedgecast.ledger.export import export

POOLED = {**RULE_H, "pool": "all"}


@pytest.fixture
def state(tmp_path):
    return tmp_path / "s.db"


def after(*counts):
    """The forecasts after so many more outcomes of 0 than of 1."""
    return pytest.approx([1 / (1 + 2**count) for count in counts])


def refused(state, match, frame, **options):
    before = state.read_bytes()
    with pytest.raises(hc.HedgecastError, match=match):
        hc.combine(frame, state=state, **options)
    assert state.read_bytes() == before


def test_c05_a_rerun_changes_nothing(state):
    for send in (lambda: issue(state, time=[1]), lambda: tell(state, time=[1], y=[0])["loss"]):
        first, before = send(), state.read_bytes()
        assert send() == first and state.read_bytes() == before
    assert [len(facts(state)[name]) for name in ("rounds", "outcomes")] == [1, 1]
    assert issue(state, time=[2]) == pytest.approx([1 / 3])


@pytest.mark.parametrize("learned", [False, True])
def test_c06_a_correction_replaces_the_outcome(state, learned):
    issue(state, time=[1])
    tell(state, time=[1], y=[0])
    if learned:
        assert issue(state, time=[2]) == pytest.approx([1 / 3])
    summary = tell(state, time=[1], y=[1])
    assert summary["state"]["corrected_outcomes"] == 1 and "Corrected outcomes: 1" in summary["notes"][0]
    assert issue(state, time=[2 + learned]) == pytest.approx([2 / 3])
    expected = pytest.approx([1 / 2, *[1 / 3] * learned, 2 / 3])
    assert track_record(state).forecasts["hedgecast"].to_list() == expected


def test_c07_reading_changes_nothing(state):
    first = issue(state, time=[1, 2], y=[0, 0])
    before = state.read_bytes()
    assert len({str(track_record(state)) for _ in range(3)}) == 1 and state.read_bytes() == before
    assert first + issue(state, time=[3, 4], y=[0, 1]) == pytest.approx([1 / 2, 1 / 3, 1 / 5, 1 / 9])


def test_c24_a_loss_of_ones_own_is_asked_for_again(state):
    def shortage(y, p):
        return 3 * (y - p) if p < y else p - y

    frame = pl.DataFrame({"time": [1, 2], "y": [10.0, None], "A": 8.0, "B": 12.0})
    hc.combine(frame[:1], state=state, rule=HALVING_RULE, loss=shortage)
    refused(state, "shortage.*Pass it again", frame[1:])
    refused(state, "--loss squared conflicts", frame[1:], loss="squared")
    refused(state, "values are not those of", frame[1:], loss=lambda y, p: abs(y - p))
    result = hc.combine(frame[1:], state=state, loss=shortage)
    assert result.forecasts["hedgecast"].to_list() == pytest.approx([200 / 17])
    assert result.weights.filter("next")["weight"].to_list() == pytest.approx([1 / 17, 16 / 17])
    assert result.summary["by_expert"]["A"]["loss"] == 6


def test_a_stack_is_asked_for_again(state):
    stack, frame = hc.rules.Stack([hc.rules.Mean(), hc.rules.MLPoly()]), history()
    hc.combine(frame[:8], state=state, rule=stack)
    refused(state, "rule of your own", frame[8:])
    refused(state, "--rule mean conflicts", frame[8:], rule="mean")
    assert_frame_equal(
        hc.combine(frame[8:], state=state, rule=stack).forecasts, hc.combine(frame, rule=stack).forecasts[8:]
    )


def test_the_outcome_that_was_sent_last_holds(state):
    issue(state, time=[1], y=[0])
    assert not tell(state, time=[1], y=[1])["warnings"]
    assert issue(state, time=[2]) == after(-1)
    assert "went back to a value" in tell(state, time=[1], y=[0])["warnings"][0]
    assert issue(state, time=[3]) == after(1)
    refused(state, "two outcomes", table(time=[1, 1], y=[0, 1]))


def test_a_table_with_every_version_may_be_sent_again(state):
    versions = {"time": [1, 1, 1], "origin": [0] * 3, "y": [0, 1, 0], "known_at": [None, 3, 4]}
    issue(state, **versions)
    before = state.read_bytes()
    issue(state, **versions)
    assert state.read_bytes() == before


def test_an_older_version_does_not_replace_a_newer_one(state):
    issue(state, time=[1], y=[1], known_at=[3])
    assert tell(state, time=[1], y=[0], known_at=[2])["state"]["superseded_outcomes"] == 1
    assert issue(state, time=[5], origin=[4]) == after(-1)


def test_a_correction_is_not_used_before_it_is_known(state):
    issue(state, time=[1, 1], origin=[0, 0], y=[0, 1], known_at=[1, 5])
    assert [issue(state, time=[t + 1], origin=[t])[0] for t in (2, 4, 5)] == after(1, 1, -1)
    assert not hc.combine(table(time=[7], origin=[6]), state=state).summary["state"]["relearned"]


def test_a_late_outcome_counts_from_its_arrival(state):
    assert [issue(state, {**RULE_H, "ahead": 1}, time=[t])[0] for t in (1, 2, 3)] == after(0, 0, 0)
    assert tell(state, time=[1], y=[0])["state"]["late_outcomes"] == 1
    result = hc.combine(table(time=[4]), state=state)
    assert not result.summary["state"]["relearned"]
    assert result.record.weights.filter(~pl.col("next"), expert="B")["weight"].to_list() == after(0, 0, 0, 1)


def test_an_outcome_known_after_the_origin_is_scored_but_not_learned(state):
    assert issue(state, {**RULE_H, "lag": 2}, time=[1], y=[0]) == after(0)
    assert tell(state, time=[1], y=[0])["scored"] == 1
    assert [issue(state, time=[t])[0] for t in (2, 3, 4)] == after(0, 0, 1)


def test_an_outcome_before_its_forecast(state):
    issue(state, time=[1], y=[0])
    assert tell(state, time=[2, 3], y=[0, 0])["state"]["unmatched_outcomes"] == 2
    assert [issue(state, time=[t])[0] for t in (2, 3, 4)] == after(1, 2, 3)


def test_a_row_without_forecasts_is_filled_in_later(state):
    issue(state, time=[1], y=[0])
    hc.combine(table(time=[2], y=[0]).with_columns(A=math.nan, B=math.nan), state=state)
    assert issue(state, time=[2, 3]) == after(1, 2)
    assert track_record(state).summary["rounds"] == 3


def test_a_backfilled_round_knows_only_what_was_known_at_its_origin(state):
    issue(state, time=[1, 3, 4, 5], y=[0, 0, 0, 0])
    result = hc.combine(table(time=[2], y=[0]), state=state)
    assert result.forecasts["hedgecast"].to_list() == after(1) and result.summary["state"]["relearned"]
    assert issue(state, time=[6]) == after(5)


def test_a_series_that_runs_behind_its_pool(state):
    issue(state, POOLED, series=["a"] * 4, time=[1, 2, 3, 4], y=[0] * 4)
    days = []
    for time in (1, 2, 3):
        days += issue(state, series=["b"], time=[time])
        tell(state, series=["b"], time=[time], y=[0])
    assert days == after(0, 2, 4)


def test_series_delivered_apart_for_one_origin(state):
    issue(state, POOLED, series=["a", "b"], time=[1, 1])
    results = [hc.combine(table(series=[name] * 2, time=[1, 2], y=[0, None]), state=state) for name in "ab"]
    assert [result.forecasts["hedgecast"][1] for result in results] == after(1, 2)
    assert not any(result.summary["state"]["relearned"] for result in results)
    replayed = track_record(state).weights.filter(~pl.col("next"), expert="B", time=2)
    assert replayed["weight"].to_list() == after(1, 2)


def test_outcomes_that_never_come_cost_nothing_later(state, monkeypatch):
    issue(state, POOLED, series=["a", "b"], time=[0, 0])
    sizes, stored = [], records.Reader.current
    monkeypatch.setattr(
        records.Reader,
        "current",
        lambda *given: sizes.append(sum(len(some) for _, some in given[1])) or stored(*given),
    )
    for t in range(1, 12):
        sizes.clear()
        assert issue(state, series=[*"aab"], time=[t - 1, t, t], y=[0, None, None])[1:] == after(t, t)
        assert max(sizes) <= 5


def test_other_forecasts_for_an_issued_round_are_refused(state):
    frame = history(3)
    hc.combine(frame, state=state, rule="mlpoly")
    changed = frame.with_columns(B=pl.when(pl.int_range(pl.len()) == 3).then(0.0).otherwise("B"))
    refused(state, "row 4.*series 'south', time 2025-01-02, expert 'B'", changed)
    assert hc.combine(frame.drop("C"), state=state).summary["state"]["repeated_rounds"] == 6


@pytest.mark.parametrize(
    "option",
    [
        {"rule": "mlpoly"},
        {"loss": "squared"},
        {"prior": "A=2"},
        {"ahead": 2},
        {"issued_at": "09:00"},
        {"lag": "1d"},
        {"by": "horizon"},
        {"pool": "all"},
        {"odds": True},
        {"outcome": "C"},
        {"time": "y"},
        {"series": "A"},
    ],
    ids=str,
)
def test_a_conflicting_option_is_refused_by_name(state, option):
    hc.combine(history(2), state=state, ahead=1, **RULE_H)
    refused(state, f"--{next(iter(option)).replace('_', '-')}.* conflicts", history(3), **option)


def test_the_same_options_may_be_spelled_otherwise(state):
    hc.combine(history(3)[:4], state=state, rule="mlpoly", ahead=timedelta(hours=36), prior="A=2,B=1")
    same = {"ahead": "1 day 12 hours", "prior": {"A": 2}, "loss": "Squared", "lag": 0, "pool": "None"}
    assert (
        hc.combine(history(3), state=state, rule=hc.rules.MLPoly(), time="Time", **same).summary["rounds"]
        == 6
    )


def test_roles_are_stored(state):
    frame = history(8, series=["north"]).rename({"series": "shop", "time": "when", "y": "sales"})
    frame = frame.with_columns(n=pl.int_range(100, 108), price=2.5)
    options = {"series": "shop", "time": "when", "outcome": "sales", "ignore": "price", "rule": "mlpoly"}
    hc.combine(frame[:7], state=state, **options)
    assert_frame_equal(
        hc.combine(frame[7:], state=state).forecasts, hc.combine(frame, **options).forecasts[7:]
    )
    assert tell(state, series=["north"], time=[date(2025, 1, 8)], y=[1])["state"]["corrected_outcomes"] == 1


@pytest.mark.parametrize(
    ("days", "then"), [(["30/01/25", "31/01/25"], "01/02/25"), (["1/31/2025"], "2/1/2025")]
)
def test_the_order_of_day_and_month_is_stored(state, days, then):
    issue(state, time=days, y=[0] * len(days))
    assert issue(state, time=[then]) == after(len(days))
    assert track_record(state).forecasts["time"][-1] == date(2025, 2, 1)


def test_chosen_experts_may_be_absent_and_others_may_be_chosen(state):
    frame = history(4)
    hc.combine(frame[:2], state=state, rule="mlpoly", experts="A,B")
    assert hc.combine(frame[2:4].drop("B"), state=state).summary["roles"]["experts"] == ["A", "B"]
    assert hc.combine(frame[4:6], state=state, experts="A,C").summary["roles"]["experts"] == ["A", "B", "C"]
    assert hc.combine(frame[6:], state=state).summary["by_expert"]["B"]["rounds"] == 2
    assert "--experts is not set" in str(hc.combine(frame[:2].drop("C"), state=state, experts=""))


def test_one_command_serves_every_day_when_a_group_tells_rows_apart(state):
    options = {**RULE_H, "series": "shop", "by": "item"}
    days = [table(shop=["a", "a"], item=["x", "y"], time=[t, t], y=[0, 1]) for t in (1, 2)]
    results = [hc.combine(day, state=state, **options) for day in days]
    assert results[1].forecasts["hedgecast"].to_list() == after(1, -1)
    assert results[1].record.weights.height == 12


def test_digits_lost_in_a_spreadsheet_change_nothing(state):
    frame = history(3)
    hc.combine(frame, state=state, rule="mlpoly")
    before = state.read_bytes()
    hc.combine(frame.with_columns(pl.col(pl.Float64).round_sig_figs(15)), state=state)
    assert state.read_bytes() == before


def test_an_expert_in_another_letter_case_is_the_same(state):
    issue(state, time=[1], y=[0])
    result = hc.combine(table(time=[2]).rename({"A": "a"}), state=state)
    assert result.forecasts["hedgecast"].to_list() == after(1) and result.summary["experts"] == 2


def test_a_daily_nixtla_frame_draws_no_warning(state):
    issue(state, unique_id=["s"], ds=[1])
    assert not hc.combine(table(unique_id=["s", "s"], ds=[1, 2], y=[0, None]), state=state).summary[
        "warnings"
    ]


def test_a_first_table_without_outcomes_draws_a_warning(state):
    summary = hc.combine(table(time=[1], load=[0.5]), state=state, **RULE_H).summary
    assert "'load', 'A', 'B' were all taken for experts" in summary["warnings"][0]


def test_one_row_of_an_hourly_series_is_not_taken_for_one_step_ahead(state):
    issue(state, time=[datetime(2025, 1, 1, hour) for hour in (1, 2)])
    refused(state, "under a day", table(time=[datetime(2025, 1, 1, 3)], y=[0]))


@pytest.mark.parametrize(
    ("match", "frame"),
    [
        ("plain numbers, but these are dates", table(time=[date(2025, 1, 1)])),
        ("tells series apart", table(series=["a"], time=[2])),
        ("no time column", table(y=[0])),
        ("two outcomes", pl.DataFrame({"time": [7, 7], "y": [0, 1]})),
        ("An outcome is inf.*time 7", pl.DataFrame({"time": [7], "y": [math.inf]})),
        ("A forecast is inf.*time 2.*'A'", table(time=[2]).with_columns(A=math.inf, B=math.inf)),
        ("holds point forecasts", pl.DataFrame({"time": [2], "expert": "A", "quantile": 0.5, "value": 1})),
    ],
)
def test_a_refused_table_leaves_the_file_as_it_was(state, match, frame):
    issue(state, time=[1], y=[0])
    refused(state, match, frame)


def test_a_table_with_no_rows_changes_nothing(state):
    issue(state, time=[1], y=[0])
    before = state.read_bytes()
    assert hc.combine(table(time=[1], y=[0]).clear(), state=state).summary["rounds"] == 1
    long = pl.DataFrame(schema={"time": int, "expert": str, "value": float})
    assert hc.combine(long, state=state).forecasts.is_empty()
    assert state.read_bytes() == before


def test_whole_times_may_become_fractions(state):
    issue(state, time=[1], y=[0])
    assert issue(state, time=[1.5], y=[0]) + issue(state, time=[1, 2]) == after(1, 0, 2)


def test_a_run_says_that_it_relearns_under_a_newer_release(state, monkeypatch):
    monkeypatch.setattr("hedgecast.ledger.journal.__version__", "0.0.1")
    issue(state, time=[1], y=[0])
    monkeypatch.undo()
    monkeypatch.setattr(cache, "fingerprint", lambda: b"other code")
    result = hc.combine(table(time=[2]), state=state)
    assert result.forecasts["hedgecast"].to_list() == after(1)
    assert "last run was by release 0.0.1" in result.summary["notes"][-1]
    assert export(str(state)).filter(fact="issued")["release"].to_list() == ["0.0.1", hc.__version__]


@pytest.mark.parametrize("cutoff", [True, False])
def test_actuals_may_be_stacked_on_a_forecast_frame(state, cutoff):
    """Some of the actuals were never forecast, and so have no origin, whether from a column or assumed."""
    hours = [datetime(2025, 1, 1, hour) for hour in range(5)]
    issue(state, time=[hours[1]], **({"cutoff": [hours[0]], "y": [None]} if cutoff else {}))
    files = [pl.DataFrame({"time": hours[:3], "y": [1, 0, 1]}), table(time=hours[3:])]
    for new in (2, 0):
        result = hc.combine(files, state=state)
        assert result.summary["state"]["new_rounds"] == new and result.summary["scored"] == 1
        assert result.forecasts["hedgecast"][3:].to_list() == after(1, 1)
        assert result.forecasts["hedgecast"][:3].null_count() == 3
