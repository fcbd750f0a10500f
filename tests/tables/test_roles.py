from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from combining import forecasts, halved, refused, seen, table

from hedgecast.tables import limits

ROWS = 24


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    y = rng.normal(500, 20, ROWS)
    days = [date(2023, 12, 20) + timedelta(i) for i in range(ROWS)]
    return pl.DataFrame({"time": days, "y": y, **{name: y + rng.normal(0, 5, ROWS) for name in "AB"}})


def test_obvious_names_need_no_option():
    frame = table(Date=[1, 2], ACTUAL=[0, 0], Unique_ID=["a", "a"], CutOff=[0, 1], remark=["x", "y"])
    roles = halved(frame).summary["roles"]
    assert [roles[role] for role in ("time", "outcome", "origin", "series", "experts", "unused")] == [
        *("Date", "ACTUAL", "CutOff"),
        *(["Unique_ID"], ["A", "B"], ["remark"]),
    ]


def test_options_name_the_roles():
    frame = table(when=[1, 2, 1], sold=[0, 0, 0], shop=[1, 1, 1], item=["a", "a", "b"], C=[9.0] * 3)
    options = {"time": "when", "outcome": "Sold", "series": "shop,item"}
    assert seen(frame, **options, ignore="C") == seen(frame, **options, experts=["A", "B"]) == [0, 1, 0]


def test_an_earlier_output_is_never_an_expert():
    once = halved(table(time=[1, 2], y=[0, 0])).forecasts
    assert halved(once).forecasts.equals(once)
    refused("earlier run", once, experts="A,hedgecast")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("row", range(100, 100 + ROWS)),
        ("n", range(1, ROWS + 1)),
        ("Year", [2023] * ROWS),
        ("season", [2023] * 12 + [2024] * 12),
        ("store_id", [7] * ROWS),
        ("h", [3] * ROWS),
        ("k", [1, 2, 3] * 8),
    ],
)
def test_a_column_that_is_plainly_no_forecast_is_set_aside_and_named(frame, name, values):
    more = frame.with_columns(pl.Series(name, values))
    summary = halved(more, ahead=1).summary
    assert summary["roles"]["experts"] == ["A", "B"]
    assert repr(name) in summary["notes"][0]
    assert halved(more, ahead=1, experts=["A", name]).summary["roles"]["experts"] == ["A", name]


def test_a_doubtful_column_stays_an_expert_with_a_warning(frame):
    summary = halved(frame.with_columns(trend=pl.int_range(490, 490 + ROWS), staff=3)).summary
    assert summary["experts"] == 4
    assert sorted(warning.split("'")[1] for warning in summary["warnings"]) == ["staff", "trend"]


def test_experts_may_have_short_names_and_whole_numbers(frame):
    summary = halved(frame.with_columns(H=pl.col("A") + 1, T=pl.col("A"), C=pl.col("B").round())).summary
    assert (summary["experts"], summary["warnings"]) == (5, [])


def test_an_expert_identical_to_the_outcome_is_called_out(frame, caplog):
    result = halved(frame.with_columns(copy=pl.col("y").shift(1).shift(-1)))
    assert "'copy' is identical to the outcome" in result.summary["warnings"][0]
    assert "leak" in str(result) and "leak" in caplog.text
    assert not halved(table(y=[0] * 5)).summary["warnings"]


@pytest.mark.parametrize("shops", [["n", "s", "n", "s"], [10, 20, 10, 20]])
def test_repeated_keys_ask_for_the_column_that_tells_them_apart(shops):
    frame = table(time=[1, 1, 2, 2], y=[0] * 4, remark=list("abcd"), shop=shops)
    refused("row 1 .* row 2 .*pass --series shop", frame)
    assert seen(frame, series="shop") == seen(frame, by="shop") == [0, 0, 1, 1]


def test_a_repeated_row_counts_once():
    result = halved(table(time=[1, 1, 2], y=[0, 0, 0]))
    assert result.forecasts["hedgecast"].to_list() == pytest.approx([1 / 2, 1 / 2, 1 / 3])
    assert "only once" in result.summary["notes"][0]


def test_outcomes_in_a_file_of_their_own():
    frame = table(series=list("abab"), date=[1, 1, 2, 2])
    keyed = pl.DataFrame({"unique_id": list("bac"), "date": [1, 1, 1], "sold": [1, 0, 0]})
    result = halved(frame, outcome_file=keyed)
    assert result.forecasts["hedgecast"].to_list() == pytest.approx([1 / 2, 1 / 2, 1 / 3, 2 / 3])
    assert result.forecasts.columns == [*frame.columns, "hedgecast"]
    assert "match no round" in result.summary["notes"][-1]
    assert seen(frame, outcome_file=pl.DataFrame({"time": [1], "y": [0]})) == [0, 0, 1, 1]
    assert seen(frame.drop("date"), outcome_file=pl.DataFrame({"x": [0] * 4})) == [0, 0, 1, 1]
    refused("3 rows, but there are 4 rounds", frame, outcome_file=pl.DataFrame({"x": [0] * 3}))


def test_outcomes_stacked_below_the_forecasts():
    stacked = [table(origin=[0, 1], time=[1, 2]), pl.DataFrame({"time": [1], "y": [0]})]
    assert forecasts(stacked) == pytest.approx([1 / 2, 1 / 3, None])


@pytest.mark.parametrize(
    ("match", "frame", "options"),
    [
        ("no outcome column.*--outcome", table(time=[1], sold=[1]), {}),
        ("no outcome column.*cross-validation", table(unique_id=["a"], ds=[1], sold=[1]), {}),
        ("no forecasts", pl.DataFrame({"y": [1]}), {}),
        ("long layout", table(y=[1], quantile=[0.9]), {}),
        ("no rows", table(y=[1]).clear(), {}),
        ("could each be the outcome.*--outcome", table(y=[1], actual=[1]), {}),
        ("could each be the time.*--time", table(y=[1], date=[1], time=[1]), {}),
        ("--time shipped", table(y=[1], shipped=["2024-01-01"]), {}),
        ("--origin made", table(y=[1], time=[date(2024, 1, 3)], made=[date(2024, 1, 1)]), {}),
        ("Did you mean 'sold'", table(sold=[1]), {"outcome": "solt"}),
        ("Did you mean 'outcome'", table(y=[1]), {"outcomes": "y"}),
        ("one role", table(y=[1]), {"outcome": "y", "time": "y"}),
        ("'oops' is not a number.*row 3.*'C'", table(y=[1] * 3, C=["1", "2", "oops"]), {}),
        ("inf.*row 2.*'C'", table(y=[1, 1], C=[1.0, np.inf]), {}),
        ("37.*row 1.*'C'", table(y=[1], C=[37.0]), {"loss": "log"}),
        ("two outcomes.*known_at", table(origin=[0, 1], time=[2, 2], y=[0, 1]), {}),
        ("two outcomes", table(time=[2, 2], y=[0, 1]), {}),
        ("two outcomes", table(time=[2, 2], y=[0, 1], known_at=[3, 3]), {}),
        ("different forecasts", table(time=[1, 1, 2], y=[0] * 3, C=[0.5, 0.25, 0.1]), {}),
        ("no series.*row 2", table(series=["a", None], y=[0, 0]), {}),
        ("'C', which is not an expert", table(y=[0]), {"prior": "C=2"}),
        ("positive numbers", table(y=[0]), {"prior": "A=-1"}),
        ("--odds needs the prices of all classes", table(y=[0]), {"odds": True}),
    ],
)
def test_bad_input_gets_cause_place_and_cure(match, frame, options):
    refused(match, frame, **options)


def test_limits_refuse_before_the_memory_is_taken():
    count = limits.MAX_EXPERTS + 1
    long = pl.DataFrame({"time": range(count), "expert": range(count), "value": 1.0, "y": 1.0})
    refused("20,001 experts", long)
    sparse = pl.DataFrame({"time": range(200_000), "value": 1.0, "y": 1.0})
    refused("2,000,000,000 cells", sparse.with_columns(expert=pl.col("time") % 10_000))


def test_too_many_columns_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXPERTS", 1)
    refused("2 experts", table(y=[0]))


def test_a_long_table_under_other_names_is_read_or_explained():
    long = table(time=[1, 2], y=0).unpivot(["A", "B"], index=["time", "y"])
    assert forecasts(long.rename({"variable": "model", "value": "yhat"})) == pytest.approx([1 / 2, 1 / 3])
    refused("--expert-column variable --value-column value", long)
    assert forecasts(long, expert_column="variable") == pytest.approx([1 / 2, 1 / 3])


def test_ends_of_intervals_are_not_taken_for_experts():
    frame = table(y=[0, 1], A_lower=-1.0, A_upper=1.0)
    refused("'A_lower', 'A_upper' of the table look like ends of intervals", frame)
    assert halved(frame, experts="A,B").summary["experts"] == 2


def test_a_feature_with_fractions_is_not_an_expert_unnoticed():
    frame = pl.DataFrame({"y": [100.5, 103, 99, 101, 98, 104]})
    frame = frame.with_columns(A=pl.col("y") + 1, B=pl.col("y") - 2, celsius=pl.col("y") / 20)
    (warning,) = halved(frame).summary["warnings"]
    assert "--ignore celsius" in warning


def test_names_that_are_nearly_the_same_are_called_out():
    frame = table(series=["North", "north", "south"], time=1, y=0)
    assert "'North', 'north' were kept apart" in halved(frame).summary["warnings"][0]


def test_an_event_may_be_spelled_yes_and_no():
    assert forecasts(table(y=["No", "no", "Yes"])) == pytest.approx([1 / 2, 1 / 3, 1 / 5])


@pytest.mark.parametrize("option", [{"by": ["a"]}, {"pool": True}, {"weights": True}, {"prior": [1, 2]}])
def test_a_keyword_of_the_wrong_type_is_refused(option):
    refused(f"The option {next(iter(option))} takes", table(y=[0]), **option)


@pytest.mark.parametrize("spelling", ["A-LO-80", "A_lo_80", "A.lo.80", "A Lo 80"])
def test_intervals_survive_a_respelling(spelling):
    upper = spelling[:2] + "hi" + spelling[4:]
    result = halved(table(y=[0], **{spelling: -1, upper: 1}), rule="mean")
    assert result.forecasts.select("hedgecast-lo-80", "hedgecast-hi-80").row(0) == (-0.5, 1.5)


def test_a_feature_among_hundreds_of_experts_is_called_out():
    forecasts = np.random.default_rng(0).normal(5, 1, (12, 300))
    frame = pl.DataFrame(forecasts).with_columns(y=5.0, survey=1969.1 + np.arange(12))
    (warning,) = halved(frame).summary["warnings"]
    assert "'survey'" in warning and "far from the other experts" in warning


def test_a_numbered_region_is_no_expert_even_if_it_lies_among_them():
    summary = halved(table(time=[1, 2], y=[0, 0], region=[1, 1])).summary
    assert summary["experts"] == 2 and "'region' looks like an id" in summary["notes"][0]
