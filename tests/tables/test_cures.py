"""A column in the wrong role, or an outcome with no role, gets a cure that works."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from people import combined, cure, experts, monthly

import hedgecast as hc


def refusal(frame, **options):
    with pytest.raises(hc.HedgecastError) as error:
        combined(frame, **options)
    return str(error.value)


def matches(odds):
    rng = np.random.default_rng(0)
    columns = {"league": "first", "host": [f"team {i}" for i in range(20)], "shotsH": 9, "shotsA": 7}
    columns |= {"full": list("HDAH" * 5), "half": list("DDHA" * 5)}
    for book in ("one", "two"):
        chances = rng.dirichlet([9, 9, 9], 20).T
        columns |= {book + end: 0.95 / p if odds else p for end, p in zip("HDA", chances, strict=True)}
    return pl.DataFrame({"time": range(20), **columns})


@pytest.mark.parametrize("odds", [True, False])
def test_the_columns_that_hold_the_classes_are_offered_as_the_outcome(odds):
    message = refusal(matches(odds))
    assert "classes in 'full', 'half'." in message
    assert message.endswith("pass --outcome full --odds." if odds else "pass --outcome full.")
    assert experts(matches(odds), outcome="full", odds=odds) == ["one", "two"]


def test_a_rule_that_needs_no_outcome_does_not_average_odds_as_points():
    assert refusal(matches(True), rule="mean").endswith("pass --outcome full --odds.")


@pytest.mark.parametrize(
    "cells", [pl.lit("north"), pl.format("shop {}", pl.int_range(pl.len()))], ids=range(2)
)
def test_text_is_no_sample_weight(cells):
    message = refusal(monthly().with_columns(shop=cells), sample_weight="shop")
    assert "row 1 of the table, column 'shop'" in message and "holds text" in message
    assert "give --sample-weight a column of numbers" in message
    assert "--ignore" not in message and "--missing" not in message


def test_dates_and_a_stray_word_are_no_sample_weights():
    assert "Give --sample-weight a column" in refusal(monthly(), sample_weight="time")
    stray = monthly().with_columns(
        w=pl.when(pl.col("time") == date(2024, 3, 1)).then(pl.lit("tbd")).otherwise(pl.lit("2"))
    )
    message = refusal(stray, sample_weight="w")
    assert "row 3" in message and "Correct the cell" in message and "--missing" not in message


@pytest.mark.parametrize("option", ["outcome", "experts", "reference"])
def test_the_cure_for_text_names_the_option_that_chose_the_column(option):
    frame = monthly().with_columns(remark=pl.Series(["fine", "late"] * 7))
    message = refusal(frame, **{option: "remark"})
    assert "holds text" in message and f"--{option}" in message and "--ignore" not in message


def test_the_cure_for_a_stray_column_keeps_what_was_ignored():
    frame = monthly().with_columns(C=pl.Series(["1", "2"] * 6 + ["late", "3"]))
    options = cure(refusal(frame, ignore="B").split("wrong column")[1])
    assert experts(frame, **options) == ["A"]
