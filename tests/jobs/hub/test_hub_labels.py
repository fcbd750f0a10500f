"""Hubs: target data with labels that tasks.json does not list."""

import polars as pl
import pytest
from hubs import Hub, codes, said, week

import hedgecast as hc

WRONG, UNASKED = "hub-target-data-mislabelled", "hub-target-data-unasked"


def hub_of(root, *rows, kind="median", forecast=1, target="cases", name="time-series"):
    hub = Hub(root)
    for n in (1, 2, 3):
        places = (said(n, forecast, kind, target, location=location) for location in ("06", "US"))
        hub.submit("a-one", n, [row for place in places for row in place])
    hub.write(f"target-data/{name}.csv", list(rows))
    return hub


def seen(n, location, **more):
    row = {"target": "cases", "location": location, "target_end_date": week(n), "as_of": week(n, 1)}
    return row | {"observation": 5} | more


def warning(hub):
    summary = hc.combine(hub.root, rule="mean").summary
    (text,) = (one["text"] for one in summary["messages"] if one["code"] == WRONG)
    return text, summary["scored"]


FIVE = [seen(1, "06"), seen(2, "06"), seen(3, "06"), seen(1, "US"), seen(3, "US")]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (
            seen(2, "United States"),
            "location is 'United States', which tasks.json does not list, and the row for 'US'",
        ),
        (seen(2, None), "location is empty, and the row for 'US'"),
        (
            seen(2, "US", target="csaes"),
            "target is 'csaes', which tasks.json does not list, and the row for 'cases'",
        ),
    ],
)
def test_one_misspelled_row_is_named(tmp_path, row, words):
    text, scored = warning(hub_of(tmp_path, *FIVE, row))
    assert words in text and "line 7" in text and scored == 5


def test_a_misspelled_revision_is_named(tmp_path):
    text, scored = warning(hub_of(tmp_path, *FIVE, seen(2, "US"), seen(3, "SU", as_of=week(9))))
    assert "'SU'" in text and scored == 6


def test_a_label_that_is_misspelled_throughout_is_named(tmp_path):
    text, scored = warning(hub_of(tmp_path, *(seen(n, place) for n in (1, 2, 3) for place in ("06", "usa"))))
    assert "not used: 3." in text and "'usa'" in text and scored == 3


@pytest.mark.parametrize("asked", [FIVE, FIVE[:3]], ids=["a gap", "a location with no data"])
def test_what_the_hub_does_not_ask_for_is_only_noted(tmp_path, asked):
    others = [seen(n, "78") for n in (1, 2, 3)] + [seen(n, "US", target="deaths") for n in (1, 2, 3)]
    hub = hub_of(tmp_path, *asked, *others)
    assert codes(hub, "warning") == [] and UNASKED in codes(hub, "note")
    assert "target 'deaths'; location '78'" in hc.combine(hub.root, rule="mean").summary["notes"][0]


TREND = {"kind": "pmf", "target": "trend", "forecast": {"down": 0.2, "flat": 0.3, "up": 0.5}}


def test_a_misspelled_category_costs_only_its_own_round(tmp_path):
    rows = [row | {"target": "trend", "observation": "up"} for row in FIVE]
    text, scored = warning(hub_of(tmp_path, *rows, seen(2, "US", target="trend", observation="upp"), **TREND))
    assert "'upp'" in text and "line 7" in text and scored == 5


@pytest.mark.parametrize("column", ["output_type_id", "output_type", "location"])
def test_a_misspelled_row_of_the_oracle_output_is_named(tmp_path, column):
    rows = pl.DataFrame([*FIVE, seen(2, "US")]).drop("observation")
    rows = rows.join(pl.DataFrame({"output_type_id": ["down", "up"], "oracle_value": [0, 1]}), how="cross")
    rows = rows.with_columns(target=pl.lit("trend"), output_type=pl.lit("pmf"))
    rows[-1, column] = "oops"
    text, scored = warning(hub_of(tmp_path, *rows.to_dicts(), name="oracle-output", **TREND))
    assert "'oops'" in text and scored == 5
