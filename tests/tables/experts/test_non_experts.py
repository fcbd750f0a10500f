"""Columns that are no experts, and experts that look like something else."""

import numpy as np
import polars as pl
import pytest
from people import codes, combined, cure, cured, experts, given, monthly, values

import hedgecast as hc
from hedgecast.tables.experts import over_time

y, A, B = map(pl.col, "yAB")


def test_a_planners_error_columns_are_no_experts():
    result = combined(given("error_columns"))
    assert result.summary["roles"]["experts"] == ["Stat Forecast", "Sales Forecast"]
    assert result.forecasts["hedgecast"][0] == 105 and not result.summary["warnings"]


@pytest.mark.parametrize("level", [100, 0])
@pytest.mark.parametrize(
    "formula",
    [
        A - y,
        y - B,
        (A - y).abs(),
        (B - y) ** 2,
        (100 * (A - y).abs() / y.abs()).round(2),
        (y / B).round(3),
        y.rolling_mean(3).round(2),
        y.rolling_mean(3, center=True),
        y.cum_sum(),
        y.diff(),
        y.round(),
        pl.when((A - y).abs() < (B - y).abs()).then(A).when(y.is_not_null()).then(B),
    ],
    ids=range(12),
)
def test_what_is_computed_from_the_outcome_is_no_expert_under_any_name(formula, level):
    clean = monthly(level=level)
    assert values(clean.with_columns(C=formula)) == values(clean)


@pytest.mark.parametrize(
    "formula",
    [
        y.ewm_mean(alpha=0.5),
        y.ewm_mean(alpha=0.1).round(2),
        y.ewm_mean(span=5, adjust=False).round(1),
        y.rolling_sum(7),
        y.shift(-1),
        y.shift(-7),
        y.diff().shift(-1),
        y.round(),
        y.floor(),
    ],
    ids=range(9),
)
def test_smoothed_later_and_rounded_outcomes_are_no_experts(formula):
    clean = monthly(40).drop_nulls()
    assert values(clean.with_columns(C=formula)) == values(clean)


@pytest.mark.parametrize("seed", range(6))
def test_forecasts_from_earlier_outcomes_stay_experts(seed):
    rng, t = np.random.default_rng(seed), np.arange(60)
    shapes = [rng.normal(0, 3, 60).cumsum(), 5 * t + rng.normal(0, 0.05, 60), rng.normal(0, 9, 12)[t % 12]]
    frame = pl.DataFrame({"time": t, "y": 500 + shapes[seed % 3]}).with_columns(
        naive=y.shift(),
        weekly=y.shift(7),
        smooth=y.ewm_mean(alpha=0.3).shift(),
        moving=y.rolling_mean(3).shift(),
        sharp=y + pl.Series(rng.normal(0, 0.01, 60)),
    )
    assert experts(frame) == frame.columns[2:]


def outcomes_of_shape(shape, seed=0):
    rng, t = np.random.default_rng(seed), np.arange(90)
    shapes = {
        "walk": 500 + rng.normal(0, 3, 90).cumsum(),
        "counts": rng.poisson(2, 90),
        "rare": rng.poisson(0.2, 90),
        "rising": rng.poisson(2, 90).cumsum(),
        "cycle": rng.poisson(3, 7)[t % 7],
    }
    outcomes = shapes[shape].astype(float)
    return pl.DataFrame({"time": t, "y": outcomes, **{n: outcomes + rng.normal(0, 1, 90) for n in "AB"}})


@pytest.mark.parametrize("shape", ["walk", "counts"])
@pytest.mark.parametrize(
    "window", [(3, {}), (4, {"min_samples": 1}), (7, {}), (5, {"center": True})], ids=str
)
@pytest.mark.parametrize(
    "rolling", [y.rolling_max, y.rolling_min, y.rolling_median], ids=["max", "min", "median"]
)
def test_a_moving_extreme_or_median_with_its_own_row_is_no_expert(rolling, window, shape):
    frame = outcomes_of_shape(shape).with_columns(C=rolling(window[0], **window[1]).round(2))
    assert experts(frame) == ["A", "B"]


def test_a_moving_maximum_is_refused_in_a_long_table():
    frame = outcomes_of_shape("walk").with_columns(C=y.rolling_max(20))
    long = frame.unpivot(index=["time", "y"], variable_name="model")
    assert experts(long, **cured(long)) == ["A", "B"]


@pytest.mark.parametrize("shape", ["walk", "counts", "rare", "rising", "cycle"])
@pytest.mark.parametrize("seed", range(3))
def test_a_window_that_ends_before_its_own_row_is_not_taken_for_a_leak(shape, seed):
    frame = outcomes_of_shape(shape, seed)
    honest = frame.select(
        rolling(size).shift(lag).alias(f"{rolling.__name__} {size} {lag}")
        for rolling in (y.rolling_max, y.rolling_min, y.rolling_median)
        for size in (1, 2, 3, 6, 7, 13, 29)
        for lag in (1, 2, 7)
    )
    assert not over_time.found({one.name: one.to_numpy() for one in honest}, frame["y"].to_numpy())


def test_a_moving_average_is_found_behind_a_flat_series_and_in_every_layout():
    varied = monthly(40).drop_nulls().with_columns(series=pl.lit("b"), C=y.rolling_mean(3))
    frame = pl.concat([varied.with_columns(series=pl.lit("a"), y=100.0, C=100.0), varied])
    long = frame.unpivot(index=["series", "time", "y"], variable_name="model")
    apart = {"outcome_file": frame.select("series", "time", "y")}
    assert experts(frame) == experts(long, **cured(long)) == ["A", "B"]
    assert experts(frame.drop("y"), **cured(frame.drop("y"), **apart)) == ["A", "B"]


def test_dates_that_begin_far_down_a_column_are_not_overlooked():
    frame = pl.DataFrame(
        {"time": pl.date_range(pl.date(2020, 1, 1), pl.date(2023, 1, 1), eager=True), "y": 1, "A": 2}
    )
    made = pl.when(pl.int_range(pl.len()) > 1050).then(pl.col("time").dt.offset_by("-9d").cast(str))
    with pytest.raises(hc.HedgecastError, match="'made' of the table holds dates"):
        combined(frame.with_columns(made=made))


def test_medians_alone_are_points():
    result = combined(monthly().rename({"B": "B_p50"}))
    assert result.forecasts.columns[-1] == "hedgecast" and "missing-intervals" not in codes(result, "note")


@pytest.mark.parametrize(
    "kind", [pl.DataFrame.clone, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, lambda one: [one]]
)
def test_an_earlier_runs_intervals_are_not_kept_beside_a_new_forecast(kind):
    earlier = monthly().with_columns(pl.lit(1.0).alias(name) for name in ("hedgecast", "hedgecast-lo-80"))
    assert pl.DataFrame(combined(kind(earlier)).forecasts).columns == [*monthly().columns, "hedgecast"]


def test_a_multiple_of_the_outcome_is_left_out_with_a_warning():
    clean = monthly(24)
    for umsatz in (y * 19.99, y * (20 + pl.int_range(24) // 12), y * pl.Series(np.arange(24) % 7 + 20.5)):
        result = combined(frame := clean.with_columns(umsatz=umsatz))
        assert result.forecasts["hedgecast"].to_list() == values(clean)
        assert not combined(frame, **cure(result.summary["warnings"][0])).summary["warnings"]


@pytest.mark.parametrize("formula", [y.log(), y / 1000, (A + B) / 2 - y], ids=range(3))
def test_a_far_column_that_follows_the_outcome_is_left_out(formula):
    clean = monthly().drop_nulls()
    assert values(clean.with_columns(C=formula)) == values(clean)
    assert experts(clean.with_columns(C=y + 900)) == ["A", "B", "C"]


def test_errors_in_a_long_table_or_beside_an_outcome_file_are_refused():
    frame = monthly().with_columns(Abweichung=A - y)
    long, apart = frame.unpivot(index=["time", "y"], variable_name="model"), {"outcome_file": frame[:, :2]}
    assert (
        values(long, **cured(long))
        == values(frame.drop("y"), **cured(frame.drop("y"), **apart))
        == values(monthly())
    )


@pytest.mark.parametrize(
    "copy", [y, y.cast(pl.Float32), y.fill_null(A), pl.when(A > 100).then(y)], ids=range(4)
)
@pytest.mark.parametrize("counts", [False, True])
def test_a_copy_of_the_outcome_is_no_expert_unless_it_is_listed(copy, counts):
    clean = monthly(30).drop_nulls()
    clean = clean.with_columns(y.round() % 3) if counts else clean
    frame = clean.with_columns(C=copy)
    result = combined(frame)
    assert result.forecasts["hedgecast"].to_list() == values(clean)
    assert codes(result, "warning") == ["copy-of-outcome"]
    assert experts(frame, experts="A,B,C") == ["A", "B", "C"]
    long, apart = frame.unpivot(index=["time", "y"], variable_name="model"), {"outcome_file": frame[:, :2]}
    assert (
        values(long, **cured(long))
        == values(frame.drop("y"), **cured(frame.drop("y"), **apart))
        == values(clean)
    )


def test_one_row_that_no_sample_holds_shows_a_forecast():
    frame = monthly(400).drop_nulls()
    panel = pl.concat(frame.with_columns(series=pl.lit(i)) for i in range(12))
    assert experts(panel.with_columns(C=y + (pl.int_range(pl.len()) == 4001))) == ["A", "B", "C"]


def test_a_perfect_expert_stays_where_it_is_expected():
    events = pl.DataFrame({"y": [0, 1, 1, 0, 1, 0, 0, 1, 1, 1], "A": 0, "B": 1}).with_columns(C=y)
    assert experts(events) == ["A", "B"]
    assert experts(events, rule="halving", loss="zero-one") == experts(events[:3]) == ["A", "B", "C"]


def test_a_state_file_keeps_a_copy_out_and_trusts_its_experts(tmp_path):
    frame = monthly(20).drop_nulls()
    combined(frame.with_columns(C=y)[:10], state=tmp_path / "wide.db")
    assert experts(frame.with_columns(C=y)[10:11], state=tmp_path / "wide.db") == ["A", "B"]
    lucky = frame.with_columns(A=pl.when(pl.int_range(19) < 15).then(A).otherwise(y))
    for part in (lucky[:15], lucky[15:]):
        long = part.unpivot(index=["time", "y"], variable_name="model")
        assert (
            experts(long, state=tmp_path / "long.db") == experts(part, state=tmp_path / "s.db") == ["A", "B"]
        )


def test_small_counts_fit_no_formula_by_chance():
    for seed in range(40):
        counts = np.random.default_rng(seed).poisson(0.6, (5 + seed % 4, 13))
        frame = pl.DataFrame(counts, ["y", *"ABCDEFGIJKLM"]).with_columns(time=pl.int_range(pl.len()) + 1)
        assert combined(frame.with_columns(origin=pl.col("time") - 1)).summary["experts"] == 12


def test_an_error_that_cannot_be_told_from_its_forecast_is_refused():
    clean = monthly(level=0).drop_nulls()
    frame = clean.with_columns(C=y - A)
    assert values(frame, **cured(frame)) == values(clean)
    assert values(frame.rename({"C": "resid"})) == values(clean)


@pytest.mark.parametrize("rows", [2, 14])
@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("revenue", A * 3.1),
        ("Unit Price", pl.lit(2.49)),
        ("weight", pl.lit(0.5)),
        ("A_sigma", pl.lit(4.5)),
        ("A_var", pl.lit(20.25)),
        ("B-loc", B + 0.1),
        ("B-scale", pl.lit(3.0)),
        ("A_upper", A + 5),
        ("Bias %", pl.lit(0.02)),
    ],
)
def test_features_and_parameters_are_no_experts(name, column, rows):
    result = combined(monthly(rows).with_columns(column.alias(name)))
    assert result.summary["roles"]["experts"] == ["A", "B"] and repr(name) in result.summary["notes"][0]


@pytest.mark.parametrize(
    "name",
    [
        "last_year",
        "plan_year",
        "category",
        "revenue",
        "A_var",
        "error_correction",
        "lgbm_mae",
        "xgb_error",
        "ar_p12",
        "ses_0.1",
    ],
)
def test_a_forecast_is_an_expert_under_any_name(name):
    frame = monthly(level=2000).with_columns(pl.Series(name, monthly(level=2000, seed=1)["A"]).round())
    larger = frame.with_columns(pl.col(pl.Float64) * 10)
    assert experts(frame) == experts(larger) == ["A", "B", name]
    assert not combined(frame).summary["warnings"]


def test_a_year_is_no_expert_even_among_values_near_it():
    frame = monthly(30, level=2020).with_columns(fiscal_year=pl.col("time").dt.offset_by("6mo").dt.year())
    assert experts(frame) == ["A", "B"]


@pytest.mark.parametrize(
    ("low", "high"),
    [
        ("_ql0.1", "_ql0.9"),
        ("_p10", "_p90"),
        (" P10", " P90"),
        ("_q0.1", "_q0.9"),
        ("_0.1", "_0.9"),
        ("_lo80", "_hi80"),
    ],
)
def test_other_libraries_quantiles_are_quantiles(low, high):
    frame = monthly().with_columns(
        (pl.col("A", "B") - 5).name.suffix(low), (pl.col("A", "B") + 7).name.suffix(high)
    )
    result = combined(frame, rule="mean")
    assert result.summary["levels"] == [0.1, 0.9]
    point, *ends = result.forecasts.select("^hedgecast.*$").row(0)
    assert ends == pytest.approx([point - 5, point + 7])
    assert combined(result.forecasts, rule="mean").forecasts.equals(result.forecasts)


def test_models_that_give_no_point():
    frame = pl.DataFrame({"y": 1, "NHITS_ql0.9": 4, "LSTM_ql0.9": 6, "NHITS_ql0.1": 0, "LSTM_ql0.1": 1})
    result = combined(frame)
    assert result.forecasts.select("hedgecast-q-10", "hedgecast-q-90").row(0) == (0.5, 5)
    assert (result.summary["kind"], result.summary["roles"]["experts"]) == ("quantile", ["NHITS", "LSTM"])
    frame = pl.DataFrame({"y": 1, "A": 2, "DeepAR-loc": 4, "DeepAR-scale": 9, "C_p50": 6, "C_p90": 8})
    assert (experts(frame), values(frame)) == (["A", "DeepAR", "C"], [4])


def test_smoothing_constants_are_no_quantiles():
    frame = monthly().with_columns(y.ewm_mean(alpha=a).shift().alias(f"A_{a}") for a in (0.1, 0.9))
    assert experts(frame) == ["A", "B", "A_0.1", "A_0.9"]


def test_prophets_components_are_no_experts():
    parts = ["trend", "yearly", "additive_terms"]
    columns = {name + end: B + i for i, name in enumerate(parts) for end in ("", "_lower", "_upper")}
    frame = monthly().with_columns(**columns, yhat_lower=B - 1, yhat_upper=B + 1).rename({"B": "yhat"})
    assert experts(frame) == ["A", "yhat"]


def test_one_end_of_an_interval_given_twice():
    with pytest.raises(hc.HedgecastError, match=r"'A-lo-80' and 'A-lo-80\.0'"):
        combined(given("one_end_twice"))
    frame = monthly().with_columns((A - 1).alias("A-lo-80"), (A - 2).alias("A p10"))
    result = combined(frame, **cured(frame))
    assert result.summary["levels"] == [0.1] and "quantile-columns" not in codes(result, "note")
