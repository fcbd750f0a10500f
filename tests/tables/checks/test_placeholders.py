import numpy as np
import polars as pl
import pytest
from combining import refused
from people import codes, combined, cure, given, monthly, values

ROW = pl.int_range(pl.len())


def put(frame, column, value, *rows):
    return frame.with_columns(pl.when(ROW.is_in(rows)).then(value).otherwise(column).alias(column))


@pytest.mark.parametrize("dash", ["-", "\u2013", " -- "])
def test_a_dash_is_missing(dash):
    result = combined(given("dash_for_missing"))
    assert (result.summary["not_scored"]["no_outcome"], codes(result, "note")) == (1, ["dashes"])
    frame = put(monthly().cast({"A": pl.String}), "A", pl.lit(dash), 3)
    assert values(frame) == values(put(monthly(), "A", None, 3))


@pytest.mark.parametrize("rule", ["mlpoly", "mean"])
@pytest.mark.parametrize("column", ["y", "A"])
@pytest.mark.parametrize("code", [-999, -9999, 99999, -99.9, -1])
def test_a_code_is_neither_learned_nor_scored(code, column, rule):
    frame, clean = put(monthly(), column, code, 4), combined(put(monthly(), column, None, 4), rule=rule)
    result = combined(frame, rule=rule)
    assert result.forecasts["hedgecast"].equals(clean.forecasts["hedgecast"])
    assert result.summary["loss"] == clean.summary["loss"] and result.forecasts[column][4] == code
    confirmed = combined(frame, rule=rule, **cure(result.summary["warnings"][0])).summary
    assert (confirmed["loss"], confirmed["warnings"]) == (clean.summary["loss"], [])
    assert combined(frame, rule=rule, missing="none").summary["loss"] != clean.summary["loss"]


def test_codes_in_other_layouts():
    frame, right = put(monthly(), "y", -999, 4), values(put(monthly(), "y", None, 4))
    assert values(frame.unpivot(index=["time", "y"], variable_name="model")) == right
    assert values(frame.drop("y"), outcome_file=frame.select("time", "y")) == right
    assert values(frame, missing=-999) == values(frame.cast({"y": pl.String}), missing=["x", "-999"]) == right


def test_the_same_number_is_a_value_where_others_are_near_it():
    large = put(monthly(level=900), "y", 999, 4).with_columns(series=pl.lit("large"))
    small = put(monthly(), "y", 999, 4).with_columns(series=pl.lit("small"))
    assert combined(pl.concat([large, small])).summary["scored"] == 13 + 12
    assert not combined(put(monthly(level=0), "A", -1, 2)).summary["warnings"]


def test_zeros_for_outcomes_still_to_come():
    result = combined(given("future_zeros"))
    assert (result.summary["scored"], codes(result, "warning")) == (8, ["future-zeros"])
    assert "--missing 0" in result.summary["warnings"][0]
    assert values(given("future_zeros"), missing="0") == result.forecasts["hedgecast"].to_list()
    assert combined(given("future_zeros"), missing="none").summary["scored"] == 14
    frame = monthly().fill_null(0)
    assert values(frame.drop("y"), outcome_file=frame.select("time", "y")) == values(monthly())
    assert combined(frame.rename({"y": "actual"}).unpivot(index="time")).summary["scored"] == 13


def test_true_zeros_stay_outcomes():
    rng = np.random.default_rng(0)
    seldom = pl.DataFrame({"y": [*rng.poisson(0.8, 50), *[0] * 8], "A": 0.7, "B": 1.0})
    sundays = put(monthly(28), "y", 0, 6, 13, 20, 27)
    expected = put(put(put(monthly(), "y", 0, 12, 13), "A", 1, 12, 13), "B", 4, 12, 13)
    closed = put(monthly(), "y", 0, *range(8, 14)).with_columns(series=pl.lit("closed"))
    for frame in (
        seldom,
        sundays,
        expected,
        pl.concat([closed, monthly(15).drop_nulls().with_columns(series=pl.lit("open"))]),
    ):
        summary = combined(frame).summary
        assert (summary["scored"], summary["warnings"]) == (frame.height, [])


def test_future_zeros_among_many_intermittent_series():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"y": rng.poisson(0.8, 2000), "A": 0.7, "B": 1.0}).with_columns(
        series=ROW // 20, time=ROW % 20
    )
    assert combined(frame.with_columns(pl.col("y") * (pl.col("time") < 17))).summary["scored"] == 1700


def test_one_period_under_two_labels():
    refused("never share a round.*2024-01-01 and 2024-01-31", given("month_start_and_end"))
    frame = pl.read_csv(given("month_start_and_end"), try_parse_dates=True)
    refused("never share a round", frame.drop("y"), outcome_file=frame.select("ds", "y").head(6))
    by_expert = combined(frame.with_columns(pl.col("ds").dt.month_start())).summary["by_expert"]
    assert [one["loss"] for one in by_expert.values()] == pytest.approx([4, 52.8])
    weeks = monthly().with_columns(time=pl.date(2024, 1, 1) + pl.duration(weeks=ROW))
    sundays = weeks.drop("A").with_columns(pl.col("time").dt.offset_by("6d"), C=pl.col("B") + 1)
    refused("never share a round", [weeks.drop("B"), sundays])
    turns = put(put(weeks, "A", None, *range(0, 14, 2)), "B", None, *range(1, 14, 2))
    assert combined(turns).summary["scored"] == 13
