import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from combining import forecasts, halved, refused, table
from pytest import approx

import hedgecast as hc
from hedgecast.jobs.results.summary import strict
from hedgecast.report.wording.terminal import describe


@pytest.fixture
def panel():
    rng = np.random.default_rng(0)
    y = rng.normal(0, 1, 120)
    experts = {name: y + rng.normal(bias, 0.5, 120) for name, bias in zip("ABC", (0, 1, 3), strict=True)}
    frame = pl.DataFrame(
        {"series": np.repeat([7, 10, 3], 40), "time": np.tile(np.arange(40), 3), "y": y, **experts}
    )
    return frame.with_columns(C=pl.when(pl.col("time") % 3 > 0).then("C")).sample(
        fraction=1, shuffle=True, seed=0
    )


def test_a_table_gives_what_arrays_give(panel):
    result = hc.combine(panel, rule="mlpoly", ahead=3)
    for part in result.forecasts.sort("time").partition_by("series"):
        run = hc.replay(part.select("A", "B", "C").to_numpy(), part["y"].to_numpy(), rule="mlpoly", delay=2)
        assert part["hedgecast"].to_numpy() == approx(run.predictions)
    assert result.summary["regret"] <= result.summary["bound"]
    assert result.summary["loss"]["combined"] == approx(
        ((result.forecasts["hedgecast"] - panel["y"]) ** 2).mean()
    )


def test_the_order_of_rows_and_columns_and_the_names_change_nothing(panel):
    other = (
        panel.reverse()
        .select(reversed(panel.columns))
        .with_columns(series=-pl.col("series"))
        .rename({"A": "Z"})
    )
    assert forecasts(other, pool="all")[::-1] == approx(forecasts(panel, pool="all"))


def test_weights_reproduce_the_forecasts_and_go_on_to_the_next_round(panel):
    result = halved(panel)
    cells = panel.unpivot(["A", "B", "C"], index=["series", "time"], variable_name="expert")
    sums = result.weights.join(cells, on=["series", "time", "expert"]).group_by("series", "time")
    sums = sums.agg(mix=(pl.col("weight") * pl.col("value")).sum() + pl.col("offset").first())
    both = result.forecasts.join(sums, on=["series", "time"])
    assert both.height == 120 and both["mix"].to_numpy() == approx(both["hedgecast"].to_numpy())
    upcoming = halved(table(y=[0, 0])).weights.filter("next")
    assert upcoming["round"].is_null().all()
    assert dict(upcoming.select("expert", "weight").rows()) == approx({"A": 0.8, "B": 0.2})


def test_frames_come_back_as_the_kind_that_went_in():
    frame = table(time=[1, 2], y=[0, 0])
    indexed = frame.to_pandas().set_axis(["x", "x"])
    result = halved(indexed)
    assert result.forecasts.drop(columns="hedgecast").equals(indexed) and "hedgecast" not in indexed
    assert isinstance(result.weights, pd.DataFrame)
    assert isinstance(halved(frame.to_arrow()).forecasts, pa.Table)
    dated = indexed.drop(columns="time").set_axis(pd.to_datetime(["2024-01-02", "2024-01-01"]))
    assert halved(dated).forecasts["hedgecast"].tolist() == approx([1 / 3, 1 / 2])


def test_c09_missing_forecasts():
    frame = pl.DataFrame({"y": [10.0, 10.0], "A": [10, None], "B": [None, None], "C": [20, None]}).cast(
        pl.Float64
    )
    result = halved(frame, prior="A=0.5,B=0.3,C=0.2")
    assert result.forecasts["hedgecast"].to_list() == approx([90 / 7, None])
    assert result.summary["not_scored"]["no_forecast"] == 1
    assert result.summary["by_expert"]["B"]["loss"] is None


def test_c17_an_undefined_loss_is_not_zero():
    result = hc.combine(pl.DataFrame({"y": [0, 0, 10], "A": [5, 5, 8]}), rule="mean", loss="percentage")
    assert result.summary["loss"]["combined"] == approx(0.2)
    assert "2 with an outcome at which the loss is undefined" in " ".join(str(result).split())


def test_c24_a_loss_of_the_users_own():
    def lopsided(y, p):
        return 3 * (y - p) if y > p else p - y

    result = halved(pl.DataFrame({"y": [10, None], "A": [8, 8], "B": [12, 12]}), loss=lopsided)
    assert result.forecasts["hedgecast"][1] == approx(200 / 17)
    assert [expert["loss"] for expert in result.summary["by_expert"].values()] == [6, 2]


def test_the_verdict_in_words(panel):
    won = " ".join(str(halved(panel)).split())
    for words in (
        "beat the plain mean by",
        "unlikely to be chance",
        "3 of 3 series",
        "in hindsight: A",
        "78/120",
    ):
        assert words in won
    lost = " ".join(str(halved(table(y=[0, 1] * 3))).split())
    assert "lost to the plain mean" in lost and "unlikely" not in lost
    assert "There is no bound" in " ".join(str(hc.combine(panel, rule="mean")).split())


def test_the_summary_is_strict_json():
    summary = halved(table(y=[None])).summary
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    assert summary["loss"]["combined"] is None
    assert strict([np.float64("inf"), (np.int64(1),)]) == ["Infinity", [1]]


def test_an_infinite_loss_is_worded_as_such():
    summary = halved(table(y=[0])).summary
    summary["loss"]["mean"] = summary["by_expert"]["B"]["loss"] = "Infinity"
    assert describe(summary).count("infinite") == 2


def test_outputs_never_destroy_an_input(tmp_path):
    path = tmp_path / "in.csv"
    table(y=[0]).write_csv(path)
    refused("overwrite an input", path, weights=path)
    halved(path, output=path)
    assert pl.read_csv(path).columns == ["y", "A", "B", "hedgecast"]
    pl.DataFrame({"expert": ["A"], "value": [1], "y": [1]}).write_csv(path)
    refused("overwrite an input", path, output=path)
