"""--sample-weight, from the table to learning, scores and the certificate."""

import math

import numpy as np
import polars as pl
import pytest
from reporting import combined, points

import hedgecast as hc
from hedgecast.report.wording import findings

HALVING = {"rule": hc.rules.Hedge(eta=math.log(2), gradient=False), "loss": "mae", "sample_weight": "revenue"}
TABLE = pl.DataFrame(
    {"time": [1, 2, 3, 4], "y": [0.0, 1.0, 1.0, None], "revenue": [3, 0, 1, None], "A": 0.0, "B": 1.0}
)
LONG = TABLE.unpivot(["A", "B"], index=["time", "y", "revenue"], variable_name="expert")


@pytest.mark.parametrize("table", [TABLE, LONG.with_columns(pl.when(expert="B").then("revenue"))])
def test_a_weight_counts_in_learning_scores_and_regret(table):
    result = hc.combine(table, **HALVING)
    assert result.forecasts["hedgecast"].to_list() == pytest.approx([1 / 2, 1 / 9, 1 / 9, 1 / 5])
    summary, summed = result.summary, 3 / 2 + 8 / 9
    assert summary["roles"]["experts"] == ["A", "B"]
    assert summary["loss"]["combined"] == pytest.approx(summed / 4)
    assert summary["metrics"]["combined"]["wape"] == pytest.approx(summed / 1)
    assert [expert["loss"] for expert in summary["by_expert"].values()] == pytest.approx([1 / 4, 3 / 4])
    assert summary["regret"] == pytest.approx(summed - 1) and summary["regret"] <= summary["bound"]


def test_outcomes_may_come_from_another_table():
    result = hc.combine(TABLE.drop("y"), outcome_file=TABLE["time", "y"], **HALVING)
    assert result.summary["loss"] == hc.combine(TABLE, **HALVING).summary["loss"]


def test_the_outcome_may_be_its_own_weight_and_the_report_agrees():
    result = combined(points(series=2), sample_weight="y")
    rows = result.forecasts.filter(series="s1")
    [line] = [one for one in result.figure("running_loss", "s1").data if one.name == "hedgecast"]
    assert line.y[-1] == pytest.approx(np.average((rows["hedgecast"] - rows["y"]) ** 2, weights=rows["y"]))


def test_weights_that_are_all_zero_give_no_verdict(tmp_path):
    result = hc.combine(TABLE.with_columns(revenue=0), **HALVING, report=tmp_path / "report.html")
    assert "No scored round counts" in str(result) and "No scored round" in findings.verdict(result.summary)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (TABLE.drop("revenue"), "--sample-weight names 'revenue'"),
        (TABLE.with_columns(revenue=-1), "'-1' cannot be a sample weight"),
        (TABLE.with_columns(pl.col("revenue").shift()), "an outcome but no sample weight.*time 1"),
        (LONG.with_columns(revenue="value"), r"\(time 1\) has two sample weights, 0 and 1"),
    ],
)
def test_bad_weights_are_refused(table, words):
    with pytest.raises(hc.HedgecastError, match=words):
        hc.combine(table, **HALVING)


def test_a_promise_needs_weights_that_are_known_in_advance():
    with pytest.raises(hc.HedgecastError, match="every weight must be known by then"):
        hc.combine(TABLE, **HALVING, never_worse_than=0.05)
