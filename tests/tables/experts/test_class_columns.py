import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hedgecast as hc

OURS = ["hedgecast_A", "hedgecast_D", "hedgecast_H"]
BOOKS = ("B365", "B365C", "WH")


def pooled(frame, **options):
    return hc.combine(frame, **{"rule": "mlpoly", "odds": True, "outcome": "FTR", **options})


@pytest.fixture
def matches():
    """Three matches a day, with columns that only look like books."""
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"Date": np.arange(30) // 3, "Home": [f"t{i % 7}" for i in range(30)]})
    frame = frame.with_columns(FTR=rng.choice(list("HDA"), 30), HS=rng.integers(9, size=30), AH=0.5)
    for book in BOOKS:
        odds = 1 / (1.05 * rng.dirichlet([9, 6, 6], 30))
        frame = frame.with_columns(**{book + name: odds[:, k] for k, name in enumerate("HDA")})
        frame = frame.with_columns(**{book + name: pl.lit(1.9) for name in (">2.5", "<2.5", "AHH", "AHA")})
    return frame


def test_wide_odds_equal_the_long_table(matches):
    long = pl.concat(
        matches.select("Date", "FTR", series="Home", expert=pl.lit(book), value=book + name).with_columns(
            pl.lit(name).alias("class")
        )
        for name in "ADH"
        for book in BOOKS
    )
    wide, right = pooled(matches), pooled(long, pool="all")
    assert wide.summary["roles"]["experts"] == list(BOOKS) and wide.summary["series"] == 1
    assert wide.forecasts[OURS].to_numpy().T.ravel() == pytest.approx(right.forecasts["hedgecast"].to_numpy())
    assert wide.weights.filter(~pl.col("next")).select("event", "class", "expert").n_unique() == 30 * 3 * 3


def test_a_match_learns_only_from_earlier_days(matches):
    other = matches.with_columns(
        matches["FTR"].clone().scatter(12, "H" if matches["FTR"][12] != "H" else "A")
    )
    for options in ({}, {"ahead": 1}):
        before, after = (pooled(frame, **options).forecasts["hedgecast_H"] for frame in (matches, other))
        assert (before != after).arg_true()[0] == 15


def test_order_repeats_and_an_earlier_output_change_nothing(matches):
    first = pooled(matches).forecasts
    again = pooled(pl.concat([first, first[:2]]).select(first.columns[::-1]).reverse())
    assert again.summary["rounds"] == 30
    assert_frame_equal(again.forecasts.reverse()[:30][OURS], first[OURS])


def test_books_are_chosen_by_name(matches):
    for options in ({"experts": "B365,WH"}, {"ignore": "B365C"}):
        assert pooled(matches, **options).summary["roles"]["experts"] == ["B365", "WH"]
    with pytest.raises(hc.HedgecastError, match="Did you mean 'B365'"):
        pooled(matches, experts="B356,WH")


@pytest.mark.parametrize("outcomes", [["H", "A"], ["h", None], [None, None]])
def test_c23_a_class_that_has_not_happened_is_priced(outcomes):
    odds = {"oneH": 1.8, "oneD": 3.6, "oneA": 3.6, "twoH": 4, "twoD": 2, "twoA": 4}
    frame = pl.DataFrame({"time": [1, 2], "FTR": outcomes, **odds})
    assert pooled(frame, rule="mean").forecasts[OURS].row(0) == pytest.approx((0.25, 0.375, 0.375))


def test_two_way_odds_for_an_event():
    frame = pl.DataFrame({"y": [1, 0, 1], "a_yes": 1.2, "a_no": 4.8, "b_yes": 1.9, "b_no": 1.9})
    summary = hc.combine(frame, odds=True, rule="mean").summary
    assert summary["by_expert"]["a"]["loss"] == pytest.approx(2 * (0.04 + 0.64 + 0.04) / 3)


def test_numbered_columns_are_classes_only_if_they_sum_to_1():
    frame = pl.DataFrame({"y": [1, 2, 1], "a_1": 0.3, "a_2": 0.7, "b_1": 0.5, "b_2": 0.5})
    assert hc.combine(frame, rule="mean").summary["classes"] == ["1", "2"]
    assert hc.combine(frame.with_columns(a_1=1.2, b_1=1.4), rule="mean").summary["experts"] == 4


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"WHH": 0.5}, {}, "--ignore WH"),
        ({"WHH": pl.when(pl.col("Date") == 2).then(0.9).otherwise("WHH")}, {}, "'0.9' cannot be.*row 7"),
        (
            {"FTR": pl.when(pl.col("Date") == 2).then(pl.lit("void")).otherwise("FTR")},
            {},
            "'void' is not one",
        ),
        ({}, {"odds": False}, "pass --odds"),
        ({"Home": 1, "HS": 1}, {}, "Two rows have the same 'Date'"),
    ],
)
def test_refusals(matches, change, options, message):
    with pytest.raises(hc.HedgecastError, match=message):
        pooled(matches.with_columns(**change), **options)


def test_numbered_experts_may_be_named_in_another_letter_case():
    frame = pl.DataFrame({"y": [1, 2], "M1": 1.5, "M2": 2.5})
    assert hc.combine(frame, rule="mean", experts="m1").summary["roles"]["experts"] == ["M1"]
