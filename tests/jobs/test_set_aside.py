"""What the guards of `auto` set aside: it is named, and the verdict is also given without it."""

import numpy as np
import polars as pl
import pytest

import hedgecast as hc


def table(column=None, at=70, value=1e5):
    """Two series of 60 days. One cell of the second may be wild."""
    rng = np.random.default_rng(0)
    y = 110 + rng.normal(size=120)
    frame = pl.DataFrame({"series": ["north"] * 60 + ["south"] * 60, "time": [*range(60)] * 2, "y": y})
    frame = frame.with_columns(**{name: y + rng.normal(0, 1 + i / 3, 120) for i, name in enumerate("ABCD")})
    if column:
        frame[at, column] = value
    return frame


def errors(rows):
    """The mean squared errors of hedgecast and of the plain mean."""
    forecasts = rows["hedgecast"], rows.select(*"ABCD").mean_horizontal()
    return tuple(((forecast - rows["y"]) ** 2).mean() for forecast in forecasts)


def test_clean_data_has_nothing_set_aside():
    summary = hc.combine(table()).summary
    assert summary["set_aside"] == {"forecasts": 0, "outcomes": 0, "where": [], "verdict": None}
    assert not summary["warnings"]


@pytest.mark.parametrize(("column", "expert"), [("B", "B"), ("y", None)])
def test_a_wild_cell_is_named_and_does_not_decide_the_verdict(column, expert, tmp_path):
    result = hc.combine(table(column, 100), report=(page := tmp_path / "report.html"))
    aside, rows = result.summary["set_aside"], result.forecasts
    assert (aside["forecasts"], aside["outcomes"]) == ((1, 0) if expert else (0, 1))
    assert aside["where"] == [{"series": "south", "time": 40, "origin": None, "expert": expert, "value": 1e5}]
    assert "100,000 at series 'south', time 40" in result.summary["warnings"][-1]

    assert (result.summary["loss"]["combined"], result.summary["loss"]["mean"]) == pytest.approx(errors(rows))
    rows[100, column] = None
    ours, mean = errors(rows)
    assert (aside["verdict"]["loss"]["combined"], aside["verdict"]["loss"]["mean"]) == pytest.approx(
        (ours, mean)
    )
    lines = {line.name: line.y[-1] for line in result.figure("running_loss").data}
    assert (lines["hedgecast"], lines["plain mean"]) == pytest.approx((ours, mean))
    for text in (" ".join(str(result).split()), page.read_text(encoding="utf-8")):
        assert "Without the cells that were set aside" in text
        assert "by 100.0%" not in text and "100.0% lower" not in text


def test_a_daily_job_warns_on_the_day_and_remembers(tmp_path):
    frame, state = table("D", 100, 140), tmp_path / "s.db"
    day = pl.col("time")
    hc.combine(frame.filter(day < 40), state=state)
    live = hc.combine(frame.filter(day == 40).with_columns(y=None), state=state).summary
    assert live["set_aside"]["forecasts"] == 1 and "set-aside" in [one["code"] for one in live["messages"]]
    hc.combine(frame.filter(day.is_between(40, 50)), state=state)
    last, whole = hc.combine(frame.filter(day > 50), state=state).summary, hc.combine(frame).summary
    assert last["set_aside"]["forecasts"] == 1 and not last["set_aside"]["where"]
    assert last["set_aside"]["verdict"]["loss"] == pytest.approx(whole["set_aside"]["verdict"]["loss"])


def test_a_wild_forecast_of_the_reference_is_left_out_too():
    summary = hc.combine(table("B", 100), reference="B").summary
    assert summary["set_aside"]["verdict"]["against_reference"]["rounds"] == 119


def test_compare_leaves_the_round_out_for_every_rule(caplog):
    frame = table("B", 100)
    found = hc.compare(frame, rules=["auto"])
    assert "series 'south', time 40" in caplog.text and found["rounds"].to_list() == [119, 119]
    assert found["loss"].to_list() == pytest.approx(
        errors(hc.combine(frame).forecasts.filter(pl.col("B") < 1e5))
    )


def test_a_round_in_which_the_promise_followed_a_wild_forecast_is_left_out_whole():
    result = hc.combine(table("B", 100), never_worse_than=0.05)
    aside = result.summary["set_aside"]
    assert "can make hedgecast follow them" in result.summary["warnings"][-1]
    assert (aside["forecasts"], aside["outcomes"], aside["verdict"]["scored"]) == (1, 0, 119)
    losses = aside["verdict"]["loss"]["combined"], aside["verdict"]["loss"]["mean"]
    assert losses == pytest.approx(errors(result.forecasts.filter(pl.col("B") < 1e5)))


@pytest.mark.parametrize(("value", "level"), [(8.0, "note"), (800.0, "warning")])
def test_a_small_number_among_sparse_counts_is_only_noted(value, level):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"y": 0.0, **{name: rng.uniform(0.01, 0.03, 120) for name in "ABCD"}})
    frame[100, "B"] = value
    summary = hc.combine(frame).summary
    assert [one["level"] for one in summary["messages"] if "set-aside" in one["code"]] == [level]
    assert [cell["value"] for cell in summary["set_aside"]["where"]] == [value]
    assert hc.compare(frame, rules=["auto"])["rounds"][0] == (120 if level == "note" else 119)
