import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from combining import halved, refused, table
from pytest import approx
from utilsforecast.evaluation import evaluate
from utilsforecast.losses import coverage, mae

import hedgecast as hc


def long(part, rows, **constant):
    frame = pl.DataFrame(rows, ["time", "expert", part, "value"], orient="row")
    return frame.with_columns(**{name: pl.lit(value) for name, value in constant.items()})


def books(*prices, y="H"):
    rows = [
        (1, f"book{i}", side, float(p))
        for i, book in enumerate(prices)
        for side, p in zip("HDA", book, strict=False)
    ]
    return long("class", rows, y=y)


def test_long_equals_wide_whatever_the_order_of_rows():
    rng = np.random.default_rng(0)
    wide = pl.DataFrame(
        {"series": list("ab") * 10, "time": np.arange(20) // 2, **{c: rng.random(20) for c in "yABC"}}
    )
    wide = wide.with_columns(C=pl.when(pl.col("C") > 0.5).then("C"))
    rows = wide.unpivot(index=["series", "time", "y"], variable_name="expert").drop_nulls()
    rows = rows.sample(fraction=1, shuffle=True, seed=0)
    for options in ({}, {"ignore": "C"}, {"experts": "A,C"}, {"pool": "all", "prior": {"B": 3}}):
        result = halved(rows, **options).forecasts
        kept = rows.filter(pl.col("expert") != "C" if "ignore" in options else True)
        kept = kept.filter(pl.col("expert") != "B" if "experts" in options else True)
        assert result.drop("hedgecast").equals(kept.select("series", "time", "y").unique(maintain_order=True))
        expected = halved(wide, **options).forecasts["hedgecast"].to_list()
        assert result.sort("time", "series")["hedgecast"].to_list() == approx(expected)


def test_a_long_table_may_hold_versions_of_an_outcome():
    wide = table(origin=[0, 0, 2, 5], time=[1, 1, 3, 6], y=[0, 1, None, None], known_at=[1, 5, None, None])
    result = halved(wide.unpivot(["A", "B"], index=wide.columns[:4], variable_name="expert")).forecasts
    assert result["hedgecast"].to_list() == approx([1 / 2, 1 / 3, 2 / 3])
    assert result["y"].to_list() == [1, None, None]


def test_c20_quantiles_are_issued_and_scored_in_order():
    # The first round makes B the better at 0.1 and A at 0.9, after which they would give 5 and 1.
    first = long(
        "quantile", [(1, "A", 0.1, -1e4), (1, "A", 0.9, 3.0), (1, "B", 0.1, 3.0), (1, "B", 0.9, 1e4)], y=3
    )
    second = long(
        "quantile", [(2, "A", 0.1, 0.0), (2, "A", 0.9, 1.0), (2, "B", 0.1, 5.0), (2, "B", 0.9, 6.0)], y=3
    )
    result = halved([first, second], loss=None)
    assert result.forecasts["hedgecast"].to_list()[2:] == approx([1, 5])
    before = halved(first, loss=None).summary["loss"]["combined"]
    assert 2 * result.summary["loss"]["combined"] - before == approx(0.2)
    crossed = second.with_columns(pl.col("quantile").reverse())
    assert halved(crossed, loss=None).summary["quantiles"]["crossed"] == 2


def test_a_long_table_without_keys_is_one_round():
    frame = pl.DataFrame({"expert": ["A", "B"], "value": [1, 3], "y": [2, None]})
    assert halved(frame).forecasts.rows() == [(2, 2)]
    refused("--time", pl.concat([frame, frame.with_columns(value=pl.col("value") + 1)]))


def test_levels_match_when_rounded_and_an_expert_sleeps_where_it_lacks_one():
    rows = [(1, "A", 0.1, 0.0), (1, "A", 0.9, 4.0), (1, "B", 1 - 0.9, 2.0), (2, "B", 0.5, 7.0)]
    result = halved(long("quantile", rows, y=3), loss=None)
    assert result.forecasts.select("time", "quantile", "hedgecast").rows() == [
        (1, 0.1, 1),
        (1, 0.9, 4),
        (2, 0.5, 7),
    ]
    assert "interval score" in str(result)


def test_c21_ids_stay_text(tmp_path):
    (tmp_path / "in.csv").write_text("series,model_id,value,y\n06,a,4,NA\n06,b,6,NA\n")
    halved(tmp_path / "in.csv", output=tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == [("06", None, 5.0)]


def test_c22_zero_probability_on_what_happened():
    summary = hc.combine(pl.DataFrame({"y": [1], "A": [0.0], "B": [0.5]}), rule="mean", loss="log").summary
    assert summary["loss"]["combined"] == approx(math.log(4), rel=1e-4)
    assert float(summary["by_expert"]["A"]["loss"]) > 10
    result = hc.combine(
        pl.DataFrame({"y": [1, 1], "A": [0.0, 0.2], "B": [0.0, 0.6]}), rule="mean", loss="log"
    )
    assert float(result.summary["loss"]["combined"]) > 5
    assert result.forecasts["hedgecast"][1] == approx(0.4)


def test_c23_each_book_loses_its_margin_before_pooling():
    result = hc.combine(books([1.8, 3.6, 3.6], [4, 2, 4]), rule="mean", odds=True)
    assert result.forecasts.drop("hedgecast").rows() == [(1, side, "H") for side in "HDA"]
    assert result.forecasts["hedgecast"].to_list() == approx([0.375, 0.375, 0.25])
    assert "proportional" in result.summary["notes"][0]
    assert result.summary["loss"]["combined"] == approx(0.625**2 + 0.375**2 + 0.25**2)


def test_a_round_may_lack_a_class_altogether():
    frame = pl.concat([books([0.5, 0.3, 0.2]), books([0.6, 0.4], y="D").with_columns(pl.col("time") + 1)])
    assert hc.combine(frame, rule="mean").forecasts["hedgecast"].to_list() == approx(frame["value"].to_list())


@pytest.mark.parametrize(
    ("match", "frame", "options"),
    [
        ("'0.5' cannot be decimal odds.*row 2", books([2, 0.5, 4]), {"odds": True}),
        ("no probability for 1 .*'book1'", books([2, 4, 4], [2, 2]), {"odds": True}),
        ("sum to 0.9.*row 4.*time 1.*'book1'", books([0.5, 0.3, 0.2], [0.5, 0.3, 0.1]), {}),
        ("'X' is not one of the classes", books([0.5, 0.3, 0.2], y="X"), {}),
        ("cannot score class", books([0.5, 0.3, 0.2]), {"loss": "absolute"}),
        ("'90' is not a quantile level", long("quantile", [(1, "A", 90, 1.0)], y=1), {}),
        (
            "different values.*row 1.*row 2",
            long("quantile", [(1, "A", 0.5, 1.0), (1, "A", 0.5, 2.0)], y=1),
            {},
        ),
        ("--series shop", long("shop", [(1, "A", "n", 1.0), (1, "A", "s", 2.0)], y=1), {}),
        ("no expert", long("shop", [(1, "A", "n", 1.0), (2, None, "n", 2.0)], y=1), {}),
        ("not among the experts", books([1]), {"ignore": "nobody"}),
    ],
)
def test_bad_long_tables_are_refused(match, frame, options):
    refused(match, frame, **{"loss": None, **options})


def one_row(**columns):
    return pl.DataFrame(
        {"unique_id": "s", "ds": "2024-01-01", **{k.replace("_", "-"): v for k, v in columns.items()}}
    )


def added(frame):
    return [frame[name][0] for name in ("hedgecast", "hedgecast-lo-80", "hedgecast-hi-80")]


def test_c11_intervals_are_not_experts():
    frame = one_row(A=10, A_lo_80=8, A_hi_80=12, B=20, B_lo_80=14, B_hi_80=26)
    result = halved(frame)
    assert (result.summary["experts"], added(result.forecasts)) == (2, approx([15, 11, 19]))
    assert result.forecasts.select(frame.columns).equals(frame)
    assert added(halved(result.forecasts, ignore="B").forecasts) == approx([10, 8, 12])
    assert added(halved(frame.rename({"B": "B-median", "B-lo-80": "B-lo-80.0"})).forecasts) == approx(
        [15, 11, 19]
    )


def test_c12_the_interval_is_centred_on_the_point():
    result = halved(one_row(A=10, A_lo_80=8, A_hi_80=12, B=30))
    assert added(result.forecasts) == approx([20, 18, 22])
    assert "'B'" in result.summary["notes"][0]


def test_nixtla_frames_come_back_fit_for_evaluation():
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-03-20", periods=24, tz="Europe/Paris")
    truth = rng.normal(10, 2, (2, 24))
    rows = [(s, days[c + h], days[c], truth[s, c + h]) for s in (0, 1) for c in range(21) for h in (1, 2)]
    cv = pd.DataFrame(rows, columns=["unique_id", "ds", "cutoff", "y"])
    for model, bias in (("Near", 0), ("Far", 6)):
        cv[model] = cv.y + rng.normal(bias, 1, len(cv))
        for level, width in ((95, 0.2), (80, 0.1)):
            cv[f"{model}-lo-{level}"], cv[f"{model}-hi-{level}"] = cv[model] - width, cv[model] + width
    out = halved(cv).forecasts
    assert out[cv.columns].equals(cv)
    ordered = out[[f"hedgecast{suffix}" for suffix in ("-lo-95", "-lo-80", "", "-hi-80", "-hi-95")]]
    assert (np.diff(ordered) >= 0).all()
    scores = evaluate(out, metrics=[mae, coverage], level=[80, 95])
    assert list(scores.columns[-3:]) == ["Near", "Far", "hedgecast"]

    future = cv.groupby("unique_id").tail(1).drop(columns=["cutoff", "y"]).assign(ds=days[-1])
    both = halved([cv, future]).forecasts
    assert both["hedgecast"][: len(cv)].tolist() == approx(out["hedgecast"].tolist())
    assert both["hedgecast"][len(cv) :].tolist() == approx(future["Near"].tolist(), abs=0.01)
    assert both["ds"].dt.tz == cv["ds"].dt.tz
    assert (
        "fitted values"
        in halved(cv.drop(columns="cutoff").drop_duplicates(["unique_id", "ds"])).summary["warnings"][0]
    )
