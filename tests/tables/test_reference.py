"""--reference, as an expert and apart from them, in every layout."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import hedgecast as hc
from hedgecast.jobs.record import track_record
from hedgecast.ledger.export import export

WIDE = pl.DataFrame(
    {
        "time": [1, 2, 3],
        "y": [1.0, 2.0, 3.0],
        "live": [9.0, None, 7.0],
        "A": [1.0, 1.0, 1.0],
        "B": [3.0, 3.0, 5.0],
    }
)
LONG = WIDE.unpivot(index=["time", "y"], variable_name="expert")
LIVE = [[9.0], [np.nan], [7.0]]


def reference(result):
    return result.track.panel.rounds.reference


@pytest.mark.parametrize("table", [WIDE, LONG], ids=["wide", "long"])
@pytest.mark.parametrize(
    ("options", "means"),
    [({}, [13 / 3, 2, 13 / 3]), ({"ignore": "live"}, [2, 2, 3]), ({"experts": "A,B"}, [2, 2, 3])],
    ids=str,
)
def test_the_reference_is_an_expert_unless_it_is_left_out(table, options, means):
    result = hc.combine(table, rule="mean", reference="Live", **options)
    assert result.forecasts["hedgecast"].to_list() == pytest.approx(means)
    assert result.summary["reference"] == "live" and not result.summary["roles"]["unused"]
    assert_array_equal(reference(result), LIVE)


def test_an_ignored_reference_lends_no_intervals():
    table = WIDE.with_columns(**{"live-lo-80": pl.col("live") - 1, "live-hi-80": pl.col("live") + 1})
    assert "hedgecast-lo-80" not in hc.combine(table, rule="mean", reference="live", ignore="live").forecasts


def test_a_bookmaker_can_be_the_reference():
    table = pl.DataFrame({"time": [1, 2], "y": ["H", "A"]}).with_columns(
        oneH=2.0, oneA=2.0, twoH=4.0, twoA=4 / 3, ownH=1.25, ownA=5.0
    )
    result = hc.combine(table, rule="mean", odds=True, reference="own", ignore="own")
    assert result.summary["roles"]["experts"] == ["one", "two"]
    assert reference(result)[0].tolist() == pytest.approx([0.2, 0.8])


@pytest.mark.parametrize(
    ("table", "options", "match"),
    [
        (WIDE, {"reference": "lives"}, "--reference names 'lives'.* Did you mean 'live'"),
        (WIDE, {"reference": "y"}, "--reference names 'y', which is not among the forecasts"),
        (WIDE.with_columns(live=pl.lit("x")), {"reference": "live"}, "'x' is not a number"),
        (WIDE.with_columns(live=np.inf), {"reference": "live", "ignore": "live"}, "is inf.*reference 'live'"),
    ],
)
def test_a_reference_that_is_no_forecast_is_refused(table, options, match):
    with pytest.raises(hc.HedgecastError, match=match):
        hc.combine(table, rule="mean", **options)


@pytest.mark.parametrize("table", [WIDE, LONG.drop_nulls().sort("time")], ids=["wide", "long"])
@pytest.mark.parametrize("options", [{}, {"ignore": "live"}, {"experts": "A,B"}], ids=str)
def test_a_state_file_keeps_the_reference_and_bears_a_day_without_it(tmp_path, table, options):
    state = tmp_path / "s.db"
    first, second, third = table.partition_by("time")
    hc.combine(first, rule="mean", reference="live", state=state, **options)
    hc.combine(second.drop("live", strict=False), state=state)
    hc.combine(third, state=state)
    record, whole = track_record(state), hc.combine(table, rule="mean", reference="live", **options)
    assert record.forecasts["hedgecast"].to_list() == whole.forecasts["hedgecast"].to_list()
    assert_array_equal(reference(record), LIVE)
    assert export(str(state)).filter(fact="reference")["value"].to_list() == [9.0, 7.0]
    with pytest.raises(hc.HedgecastError, match="--reference A conflicts"):
        hc.combine(third, state=state, reference="A")


@pytest.mark.parametrize("options", [{}, {"ignore": "live"}], ids=str)
def test_a_placeholder_is_no_forecast_of_the_reference(options):
    table = WIDE.with_columns(pl.col("live").fill_null(-999))
    assert_array_equal(reference(hc.combine(table, rule="mean", reference="live", **options)), LIVE)


def test_the_reference_is_a_forecast_whatever_its_name_and_other_columns_are_judged_as_ever():
    table = WIDE.drop("live").with_columns(id=pl.Series([1, 2, 3]), year=2024)
    summary = hc.combine(table, rule="mean", reference="year").summary
    assert summary["roles"]["experts"] == ["A", "B", "year"]
    assert [message["code"] for message in summary["messages"]] == ["not-an-expert"]
