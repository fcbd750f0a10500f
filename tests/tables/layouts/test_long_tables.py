"""Long tables as other tools write them, and the cures for keys that repeat."""

from datetime import date, datetime
from itertools import pairwise

import polars as pl
import pytest
from combining import forecasts, refused, seen, table
from people import combined, cured, experts, given, monthly, values

import hedgecast as hc

CLEAN = monthly()
LONG = CLEAN.unpivot(["A", "B"], index=["time", "y"], variable_name="model")
VINTAGES = {
    "origin": "vintage_date",
    "known_at": "vintage_date",
    "series": "variable",
    "expert_column": "source",
}


def test_autogluon_and_chronos():
    chronos = (
        pl.read_csv(given("autogluon")).rename({"mean": "predictions"}).with_columns(target_name=pl.lit("x"))
    )
    for source in (given("autogluon"), chronos, chronos.drop("predictions"), chronos.rename({"0.1": "0,10"})):
        result = combined(source)
        assert result.summary["roles"]["experts"] == ["DeepAR", "ETS"]
        assert result.forecasts.select("^hedgecast.*$").row(0) == (105, 100, 105, 110)


def test_a_state_file_takes_quantiles_in_columns(tmp_path):
    long = pl.read_csv(given("autogluon"))
    wide = long.pivot("model", index=["timestamp", "y"], values="0.9").rename(
        {"DeepAR": "a_ql0.9", "ETS": "b_ql0.9"}
    )
    for name, frame in {"long": long, "wide": wide}.items():
        early, state = pl.col("timestamp") < "2024-03", tmp_path / name
        combined(frame.filter(early), state=state, missing="tbd")
        later = combined(
            frame.filter(~early)
            .with_columns(pl.lit("tbd").alias("y"))
            .filter(pl.col("timestamp") < "2024-04"),
            state=state,
        )
        assert later.forecasts.select("^hedgecast.*$").equals(
            combined(frame).forecasts.select("^hedgecast.*$")[2]
        )


def test_scoringutils_has_rows_with_only_an_outcome():
    result = combined(given("scoringutils"), origin="forecast_date", series="location")
    assert result.forecasts["hedgecast"].to_list() == [11, 19]
    assert result.summary["roles"]["experts"] == ["a", "b"]
    renamed = pl.read_csv(given("scoringutils")).rename(
        {"model": "who", "quantile_level": "tau", "predicted": "x"}
    )
    options = {
        "expert_column": "who",
        "value_column": "x",
        "quantile_column": "tau",
        "origin": "forecast_date",
    }
    assert values(renamed, **options) == [11, 19]


def test_actuals_as_one_of_the_models():
    result = combined(given("actual_as_model"))
    assert result.forecasts.select("y", "hedgecast").row(0) == (100, 105)
    assert (result.summary["roles"]["experts"], result.summary["rounds"]) == (["arima", "ets"], 7)
    melted = CLEAN.rename({"y": "Ist"}).unpivot(index="time", variable_name="Szenario", value_name="Menge")
    assert values(melted, outcome="Ist", expert_column="Szenario") == values(CLEAN)
    assert values(CLEAN.rename({"y": "Actuals"}).unpivot(index="time")) == values(CLEAN)
    refused("--outcome names 'Soll'", melted, outcome="Soll", expert_column="Szenario")


def test_rows_of_errors_and_outcomes_are_no_experts():
    frame = CLEAN.with_columns(Actual="y", A_error=pl.col("A") - pl.col("y"))
    assert experts(frame.unpivot(index=["time", "y"], variable_name="model")) == ["A", "B"]


def test_modeltime():
    actual = CLEAN.select(id=None, desc=pl.lit("ACTUAL"), key=pl.lit("actual"), index="time", value="y")
    rows = LONG.select(
        id=pl.col("model").rank("dense"), desc="model", key=pl.lit("prediction"), index="time", value="value"
    )
    frame = pl.concat([actual, rows], how="vertical_relaxed").with_columns(lo=pl.col("value") - 1)
    frame.columns = [".model_id", ".model_desc", ".key", ".index", ".value", ".conf_lo"]
    assert values(frame) == values(frame, expert_column=".model_id") == values(CLEAN)


def test_fable():
    month = pl.col("time").dt.to_string("%Y %b").alias("Month")
    frame = LONG.select(
        pl.col("model").alias(".model"),
        month,
        pl.format("N({}, 4)", "value").alias("y"),
        pl.col("value").alias(".mean"),
    )
    assert values(frame, outcome_file=CLEAN.select(month, Turnover="y")) == values(CLEAN)


def test_a_central_banks_vintages():
    outcomes = given("vintages_outcomes")
    assert forecasts(given("vintages"), outcome_file=outcomes, **VINTAGES) == pytest.approx([1 / 2, 1 / 3])
    actual = pl.read_csv(outcomes).with_columns(source=pl.lit("Actual"))
    together = pl.concat([pl.read_csv(given("vintages")), actual], how="diagonal")
    assert forecasts(together, origin="vintage_date", series="variable") == pytest.approx([1 / 2, 1 / 3])


def test_a_state_file_does_not_take_a_table_of_outcomes_for_an_expert(tmp_path):
    outcomes, state = given("vintages_outcomes"), tmp_path / "s.db"
    combined(given("vintages"), outcome_file=outcomes, state=state, **VINTAGES)
    with pytest.raises(hc.HedgecastError, match="pass the table as --outcome-file"):
        combined(outcomes, state=state)
    assert combined(given("vintages"), outcome_file=outcomes, state=state).summary["scored"] == 1


def test_a_wide_block_above_the_header():
    result = combined(given("preamble"), outcome_file=given("preamble_outcomes"))
    assert (result.summary["experts"], result.summary["scored"], result.forecasts["hedgecast"][0]) == (
        2,
        5,
        10.5,
    )


def test_a_rule_that_learns_nothing_needs_no_outcome():
    result = combined(table(time=[1, 2]), rule="median")
    assert result.forecasts["hedgecast"].to_list() == [0.5, 0.5]
    assert "--outcome" in result.summary["warnings"][0]


TIME = pl.col("time")


@pytest.mark.parametrize(
    "parts",
    [
        {"year": TIME.dt.year(), "month": TIME.dt.month()},
        {"Month": TIME.dt.to_string("%b"), "Year": TIME.dt.year()},
        {"year": TIME.dt.year(), "quarter": TIME.dt.quarter(), "month": TIME.dt.month()},
        {"yr": TIME.dt.iso_year(), "week": TIME.dt.week()},
        {"day": TIME.dt.day(), "month": TIME.dt.month(), "year": TIME.dt.year()},
        {"month": TIME.dt.to_string("%b-%y"), "year": TIME.dt.year()},
        {"Fiscal Year": TIME.dt.year(), "Period": TIME.dt.month()},
        {"period": TIME.dt.to_string("%Y %b")},
    ],
    ids=",".join,
)
def test_a_time_in_several_columns_or_words(parts):
    frame = CLEAN.with_columns(**parts).drop("time").reverse()
    assert values(frame)[::-1] == values(CLEAN)


def test_a_year_is_never_a_series():
    path = given("year_and_month")
    result = combined(path)
    assert (result.summary["series"], result.summary["rounds"]) == (1, 14)
    right = result.forecasts["hedgecast"].to_list()
    assert values(path, time="month") == values(path, time=["year", "month"]) == right
    assert values(path, **cured(path, time="year")) == right
    assert cured(path, time="month", series="year")["time"] == "year,month"
    renamed = pl.read_csv(path).rename({"year": "rok", "month": "mesic"})
    assert values(renamed, time="mesic,rok") == right
    refused("do not make a time", renamed, time="mesic,stat")


def test_a_time_without_its_year_is_refused():
    refused("starts again at 1", table(month=[11, 12, 1, 2], y=0))
    refused("day without its year", table(date=["Mar-30", "Mar-31", "Apr-01", "Apr-02"], y=0))


@pytest.mark.parametrize(
    "hours",
    [
        {"hour": list(range(24)) * 3},
        {"Hour Ending": list(range(1, 25)) * 3},
        {"start": [f"{hour}:00" for hour in range(24)] * 3},
    ],
    ids=",".join,
)
def test_a_date_and_an_hour(hours):
    frame = table(date=[date(2024, 3, day) for day in (1, 2, 3) for _ in range(24)], **hours, y=0)
    assert seen(frame, **cured(frame, issued_at="09:30")) == [0] * 24 + [10] * 24 + [34] * 24


@pytest.mark.parametrize(
    "style",
    [
        "{0:%d.%m.%Y %H:%M} - {1:%d.%m.%Y %H:%M} (CET)",
        "{0:%F %H:%M}-{1:%H:%M}",
        "{0:%FT%H:%MZ}/{1:%FT%H:%MZ}",
    ],
)
def test_a_range_belongs_to_its_start_and_is_known_at_its_end(style):
    assert forecasts(given("time_ranges"), time="Time (UTC)", issued_at="10:00") == [0.5] * 3
    hours = pl.datetime_range(datetime(2024, 3, 25), datetime(2024, 3, 27), "1h", eager=True)
    frame = table(time=[style.format(*pair) for pair in pairwise(hours)], y=0)
    assert seen(frame, issued_at="10:00") == [0] * 24 + [10] * 24


def test_the_cure_for_an_unnamed_column_of_experts():
    frame = LONG.rename({"model": "Who made it", "value": "Units (k)"})
    assert values(frame, **cured(frame)) == values(CLEAN)
    levels = pl.concat(frame.with_columns(tau=tau) for tau in (0.1, 0.9))
    assert combined(levels, **cured(levels)).summary["levels"] == [0.1, 0.9]


def test_the_cure_for_series_in_two_columns():
    names = [(shop, item) for shop in ("n", "s") for item in (7, 8)]
    parts = [
        monthly(seed=i).with_columns(pl.lit(shop).alias("Shop's name"), item=item)
        for i, (shop, item) in enumerate(names)
    ]
    frame = pl.concat(parts)
    assert values(frame, **cured(frame)) == [value for i in range(4) for value in values(monthly(seed=i))]


def test_the_cure_for_forecasts_made_at_several_moments():
    frame = pl.concat(
        monthly().with_columns(pl.col("A") + n, made=TIME.dt.offset_by(f"-{n}mo"), fold=n) for n in (1, 2)
    )
    assert cured(frame)["origin"] == cured(frame, ahead=1)["origin"] == "made"
    refused("Add a column origin", frame.drop("made"), ahead=1)
    refused(
        "draws from a distribution",
        pl.concat(LONG.with_columns(pl.col("value") + n, sample_id=n) for n in (1, 2)),
    )


@pytest.mark.parametrize(
    "frame",
    [
        CLEAN.with_columns(Actual="y"),
        CLEAN.rename({"time": "Month of sale"}),
        CLEAN.rename({"time": "For month"}).with_columns(date=pl.col("For month").dt.offset_by("-1mo")),
        CLEAN.with_columns(A_lower=pl.col("A") - 1, A_upper=pl.col("A") + 1),
        pl.concat([CLEAN.cast({"y": pl.String}).with_columns(pl.col("y").fill_null("to come"))]),
        LONG.with_columns(n=TIME.rank("dense")).drop("time"),
    ],
    ids=range(6),
)
def test_other_cures_lead_to_the_right_result(frame):
    assert values(frame, **cured(frame)) == values(CLEAN)
