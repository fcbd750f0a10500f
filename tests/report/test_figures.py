"""The figures show the numbers of the result, worked out again here from its tables."""

import numpy as np
import polars as pl
import pytest
from reporting import asleep, classes, combined, events, points, quantiles
from scipy import stats

import hedgecast as hc
from hedgecast.report.figures import FIGURES
from hedgecast.report.style import OTHERS, PALETTE


def traces(result, name, **options):
    """By name; of a stack, the parts above zero."""
    return {trace.name: trace for trace in reversed(result.figure(name, **options).data)}


def bars(result, name, **options):
    figure = result.figure(name, **options)
    return dict(zip(figure.layout.yaxis.ticktext, figure.data[0].x + (figure.data[0].base or 0), strict=True))


@pytest.fixture(scope="module")
def single():
    return combined(asleep(points(), "e1", 50, 80))


@pytest.fixture(scope="module")
def panel():
    return combined(points(times=48, series=41, experts=25))


def test_the_ranking_is_the_summary_in_order(single):
    drawn, loss = bars(single, "ranking"), single.summary["loss"]
    assert list(drawn.values()) == sorted(drawn.values())
    assert drawn["<b>hedgecast</b>"] == pytest.approx(loss["combined"])
    assert drawn["<b>plain mean</b>"] == pytest.approx(loss["mean"])
    assert drawn["<b>median</b>"] == pytest.approx(loss["median"])
    assert drawn["<b>best fixed mix</b> *"] == pytest.approx(loss["best_mix"])
    assert drawn["e0 *"] == pytest.approx(loss["best_expert"])
    assert {"e1", "e2"} < set(drawn)


def test_a_wild_expert_does_not_flatten_the_ranking():
    figure = combined(points(experts=5).with_columns(wild=pl.col("y") + 1000)).figure("ranking")
    assert figure.data[0].text[-1].startswith("off the scale")
    assert figure.layout.yaxis2.ticktext[-1].startswith("1,000,000")
    assert figure.layout.xaxis.range[1] < 300_000


def test_running_losses_end_at_the_verdict(single):
    lines, summary = traces(single, "running_loss"), single.summary
    assert lines["hedgecast"].y[-1] == pytest.approx(summary["loss"]["combined"])
    for name, expert in summary["by_expert"].items():
        assert lines[name].y[-1] == pytest.approx(expert["loss"])
    lead = traces(single, "lead")["hedgecast"].y[-1]
    assert lead == pytest.approx(summary["loss"]["combined"] / summary["loss"]["mean"] - 1)


def test_lines_are_the_forecasts_whatever_the_order_of_rows():
    result = combined(points(series=2).sample(fraction=1, shuffle=True, seed=0))
    lines, rows = traces(result, "forecasts", series="s1"), result.forecasts.filter(series="s1").sort("time")
    for name, column in (("hedgecast", "hedgecast"), ("outcome", "y"), ("e2", "e2")):
        np.testing.assert_allclose(lines[name].y, rows[column])
    assert lines["outcome"].x[0] == "2024-01-01T01:00"


def test_of_several_forecasts_of_a_time_the_last_is_drawn():
    frame = pl.DataFrame(
        {"time": [3, 3, 4], "origin": [2, 1, 2], "y": [0.0, 0.0, None], "A": [5.0, 9.0, 7.0]}
    )
    figure = combined(frame).figure("forecasts")
    assert {trace.name: trace for trace in figure.data}["hedgecast"].y.tolist() == [5, 7]
    assert [(shade.x0, shade.x1) for shade in figure.layout.shapes] == [(3.5, 4)]


def test_weights_and_next_weights_are_those_of_the_table(single):
    table, drawn = single.weights, traces(single, "weights")
    for name in ("e0", "e1", "e2"):
        np.testing.assert_allclose(
            drawn[name].y[:-1], table.filter(expert=name, next=False)["weight"].fill_null(0)
        )
    assert bars(single, "next_weights") == pytest.approx(
        dict(table.filter(next=True)["expert", "weight"].rows())
    )
    box = single.figure("weight_spread").data[0]
    assert box.median[0] == pytest.approx(table.filter(expert="e0", next=False)["weight"].median())


def test_a_missed_origin_is_blank_though_other_horizons_cover_its_times():
    origin, ahead = np.arange(20).repeat(4), np.tile(np.arange(1, 5), 20)
    teams = {f"team{i}": np.where(origin == 5 + i % 2, np.nan, i + origin) for i in range(45)}
    frame = pl.DataFrame({"origin": origin, "time": origin + ahead, "y": 1.0 * origin + ahead, **teams})
    figure = combined(frame).figure("presence")
    blanks = zip(figure.layout.yaxis.ticktext, np.isnan(figure.data[0].z), strict=True)
    missed = {name: figure.data[0].x[:-1][blank].tolist() for name, blank in blanks}
    assert missed == {f"team{i}": [5 + i % 2] for i in range(45)}


def test_series_that_have_ended_have_no_say_in_the_next_weights():
    frame = points(series=6).with_columns(closed=pl.col("series") > "s1")
    swapped = {a: pl.when("closed").then(b).otherwise(a) for a, b in (("e0", "e2"), ("e2", "e0"))}
    frame = frame.with_columns(**swapped).filter(~pl.col("closed") | (pl.col("time").dt.day() < 5))
    result = combined(frame.drop("closed"))
    wanted = (
        result.weights.filter(pl.col("series") <= "s1", next=True).group_by("expert").agg(pl.mean("weight"))
    )
    assert bars(result, "next_weights") == pytest.approx(dict(wanted.rows()))
    assert result.figure("next_weights", "s4").layout.title.text == "Weights at its end: s4"


def test_an_expert_of_few_rounds_is_ranked_on_those_it_shared():
    frame = asleep(points(), "e2", 10, 200)
    result, losses = combined(frame), frame.select((pl.col("e0", "e1", "e2") - pl.col("y")) ** 2)
    skill = (losses[:10, "e2"].sum() ** 2 / losses[:10, "e0"].sum() / losses[:10, "e1"].sum()) ** (1 / 3)
    assert list(bars(result, "skill").items())[-1] == ("3. e2", pytest.approx(min(skill, 3)))
    assert result.summary["by_expert"]["e2"]["relative_skill"] == pytest.approx(skill)
    assert "e2" not in bars(result, "ranking")


def test_long_names_stay_apart():
    long = "gradient_boosted_trees_of_the_{}_kind_with_weather_and_all_holidays".format
    frame = points(series=3).rename({f"e{i}": long(i) for i in range(3)})
    result = combined(frame.with_columns(pl.format(long("{}"), "series").alias("series")))
    for name, count in (("ranking", 7), ("next_weights", 3), ("weight_spread", 3), ("by_series", 3)):
        names = result.figure(name).layout.yaxis.ticktext
        assert len(set(names)) == count and max(map(len, names)) < 30
    assert len(traces(result, "weights")) == 3


def test_thinned_lines_share_their_times():
    result = combined(points(5000))
    lines, rows = traces(result, "forecasts"), result.forecasts
    rows = rows.filter(
        pl.col("time")
        .dt.to_string("%FT%R")
        .is_in([x[:16] if "T" in x else x + "T00:00" for x in lines["outcome"].x])
    )
    assert 300 < rows.height < 800
    for name, column in (("outcome", "y"), ("hedgecast", "hedgecast"), ("e1", "e1")):
        np.testing.assert_allclose(lines[name].y, rows[column])
    np.testing.assert_allclose(lines["plain mean"].y, rows["e0", "e1", "e2"].mean_horizontal())


def test_one_series_has_its_own_ranking_and_regret(panel):
    rows = panel.forecasts.filter(series="s3")
    sums = rows.select(((pl.col("hedgecast", r"^e\d+$") - pl.col("y")) ** 2).sum()).row(0, named=True)
    ours = sums.pop("hedgecast")
    assert bars(panel, "ranking", series="s3")["<b>hedgecast</b>"] == pytest.approx(ours / 48)
    assert traces(panel, "regret", series="s3")["regret"].y[-1] == pytest.approx(ours - min(sums.values()))


def test_negative_weights_hang_below_zero():
    frame = points().with_columns(e1=pl.col("e0") * 2 - pl.col("y"), e2=pl.col("e0") * 3 - 2 * pl.col("y"))
    result = combined(frame, rule="ridge")
    wanted = result.weights.filter(expert="e2", next=False)["weight"].to_numpy()
    up, down = (trace for trace in result.figure("weights").data if trace.name == "e2")
    assert wanted.min() < -0.1
    assert (up.stackgroup, down.stackgroup) == ("up", "down")
    np.testing.assert_allclose((up.y + down.y)[:-1], wanted, atol=1e-12)


def test_contributions_and_the_offset_add_up_to_the_forecast():
    result = hc.combine(points().with_columns(pl.col("y") + 5))
    layers = result.figure("contributions").data
    assert max(trace.y.max() for trace in layers if trace.name == "offset") > 1
    np.testing.assert_allclose(sum(trace.y for trace in layers)[:-1], result.forecasts["hedgecast"])


def test_regret_ends_at_the_certificate_and_stays_under_its_bound(panel):
    lines = traces(panel, "regret")
    assert lines["regret"].y[-1] == pytest.approx(panel.summary["regret"])
    assert lines["its bound"].y[-1] == pytest.approx(panel.summary["bound"])
    assert (lines["regret"].y <= lines["its bound"].y).all()
    assert lines["regret"].x[-1] == "2024-01-03"


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (asleep(points(series=3), "e0", 50, 300), {}),
        (points().with_columns(w=pl.col("y") ** 2), {"sample_weight": "w"}),
        (quantiles().filter((pl.col("quantile") != 0.25) | (pl.col("expert") == "wide")), {}),
        (classes(), {}),
    ],
    ids=["sleepers", "weighted", "quantiles", "classes"],
)
def test_regret_with_no_bound_also_ends_at_the_certificate(frame, options):
    result = combined(frame, rule="mean", **options)
    (line,) = result.figure("regret").data
    assert line.y[-1] == pytest.approx(result.summary["regret"])


def test_no_bound_is_drawn_where_there_is_none():
    assert list(traces(combined(points(), rule="median"), "regret")) == ["regret"]


def test_breakdowns_are_means_over_their_rounds(panel):
    rows = panel.forecasts.with_columns(
        ours=(pl.col("hedgecast") - pl.col("y")) ** 2,
        mean=(pl.mean_horizontal(r"^e\d+$") - pl.col("y")) ** 2,
        hour=pl.col("time").dt.hour(),
        horizon=(pl.col("time") - pl.col("origin")).dt.total_hours(),
    )
    for key in ("hour", "horizon"):
        wanted, drawn = rows.group_by(key).agg(pl.mean("ours", "mean")).sort(key), traces(panel, f"by_{key}")
        np.testing.assert_allclose(drawn["hedgecast"].x, wanted[key])
        np.testing.assert_allclose(drawn["hedgecast"].y, wanted["ours"])
        np.testing.assert_allclose(drawn["plain mean"].y, wanted["mean"])
    assert panel.figure("by_horizon").layout.xaxis.title.text == "Horizon (hours ahead)"

    ranked = rows.group_by("series").agg(change=pl.mean("ours") / pl.mean("mean") - 1).sort("change")
    wanted = ranked[[0, 1, 2, 3, 4, 19, 20, 21, 36, 37, 38, 39, 40]]
    assert bars(panel, "by_series") == pytest.approx(dict(wanted.rows()))
    assert panel.figure("all_series").data[0].y.sum() == 41
    assert panel.figure("forecasts").layout.title.text.endswith(f": {ranked['series'][20]}")


def test_a_column_of_groups_gets_a_breakdown():
    result = combined(
        points().with_columns(
            shift=pl.when(pl.col("time").dt.hour() < 8).then(pl.lit("night")).otherwise(pl.lit("day"))
        ),
        by="shift",
    )
    assert set(bars(result, "by_group")) == {"day", "night"}


def test_bias_sums_outcome_less_forecast(single):
    rows = single.forecasts
    np.testing.assert_allclose(
        traces(single, "bias")["hedgecast"].y, (rows["y"] - rows["hedgecast"]).cum_sum()
    )


def test_an_expert_keeps_its_colour_and_the_rest_are_grouped(panel):
    layers = traces(panel, "weights")
    assert layers.pop("16 others").fillcolor == OTHERS
    colours = {name: trace.fillcolor for name, trace in layers.items()}
    assert sorted(colours.values()) == sorted(PALETTE)
    assert panel.summary["best_expert"] in colours
    for name in ("running_loss", "lead", "forecasts", "contributions", "bias"):
        drawn = traces(panel, name, series="s7")
        assert {expert: drawn[expert].line.color for expert in colours} == colours
    figure = panel.figure("next_weights")
    for name, colour in zip(figure.layout.yaxis.ticktext, figure.data[0].marker.color, strict=True):
        assert colour == colours.get(name, OTHERS)


def test_quantiles_get_a_fan_and_its_coverage():
    result = combined(quantiles())
    drawn, rows = traces(result, "forecasts"), result.forecasts
    low, middle, high = (rows.filter(quantile=level)["hedgecast"].to_numpy() for level in (0.1, 0.5, 0.9))
    np.testing.assert_allclose(drawn["hedgecast"].y, middle)
    np.testing.assert_allclose(drawn["80% interval"].y[:-1], np.r_[low, high[::-1]])
    y = rows.filter(quantile=0.5)["y"].to_numpy()
    coverage = traces(result, "coverage")["hedgecast"]
    assert coverage.x.tolist() == [0.5, 0.8]
    assert coverage.y[1] == pytest.approx(((low <= y) & (y <= high)).mean())


def test_intervals_around_points_get_a_fan():
    edges = {
        f"e{i}-{side}-80": pl.col(f"e{i}") + shift
        for i in range(3)
        for side, shift in (("lo", -2), ("hi", 2))
    }
    result = combined(points().with_columns(**edges))
    np.testing.assert_allclose(
        traces(result, "forecasts")["80% interval"].y[:200], result.forecasts["hedgecast-lo-80"]
    )


def test_reliability_of_events():
    result = combined(events())
    bins = (
        result.forecasts.group_by(bin=(pl.col("hedgecast") * 10).floor())
        .agg(pl.mean("hedgecast", "y"))
        .sort("bin")
    )
    drawn = traces(result, "reliability")["hedgecast"]
    np.testing.assert_allclose([drawn.x, drawn.y], [bins["hedgecast"], bins["y"]])


def test_classes_show_their_probabilities_and_what_happened():
    result = combined(classes())
    drawn, rows = traces(result, "latest"), result.forecasts
    np.testing.assert_allclose(drawn["draw"].y, rows.filter(pl.col("class") == "draw")["hedgecast"].tail(40))
    home = rows.filter(pl.col("class") == "home")
    assert traces(result, "bias")["home"].y[-1] == pytest.approx(
        (home["y"] == "home").sum() - home["hedgecast"].sum()
    )


def test_reliability_is_drawn_for_each_class_with_its_uncertainty():
    result = combined(classes(1000).with_columns(value=1 / 3))
    drawn, outcomes = traces(result, "reliability"), result.forecasts["y"]
    for name in ("home", "draw", "away"):
        happened, line = (outcomes == name).sum() // 3, drawn[name]
        low, high = stats.binomtest(happened, 1000).proportion_ci(method="wilson")
        assert (*line.x, *line.y) == pytest.approx((1 / 3, happened / 1000))
        ends = *(line.y - line.error_y.arrayminus), *(line.y + line.error_y.array)
        assert ends == pytest.approx((low, high), abs=1e-5)


def test_every_axis_that_measures_has_a_title(panel):
    drawn = 0
    of_intervals = {"coverage", "coverage_by_horizon", "width_by_horizon", "interval_weights"}
    for name in set(FIGURES) - {"skill", "latest", "by_group", "reliability", "promise", *of_intervals}:
        layout = panel.figure(name).layout
        assert layout.title.text and layout.xaxis.title.text
        assert layout.yaxis.title.text or layout.yaxis.ticktext
        drawn += 1
    assert drawn == 15


@pytest.mark.parametrize(
    ("name", "series", "message"),
    [
        ("wieghts", None, "Did you mean 'weights'"),
        ("weights", "s77", "no series called 's77'"),
        ("by_series", "s1", "all series together"),
        ("coverage", None, "needs scored intervals"),
    ],
)
def test_a_figure_that_cannot_be_drawn_is_refused(panel, name, series, message):
    with pytest.raises(hc.HedgecastError, match=message):
        panel.figure(name, series)
