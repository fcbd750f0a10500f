"""Hubs: which date is the outcome's, and what the target data says of it."""

import polars as pl
import pytest
from combining import HALVING_RULE
from hubs import Hub, codes, faults, model_task, optional, output, refused, said, values, week

import hedgecast as hc

WEEKS = optional(*map(week, range(-1, 44)))


def rising(root, rounds, name, dates):
    """The count is the week's number. Each team forecasts one week on: a-last repeats, b-true is right."""
    hub = Hub(root, rounds=rounds).observe(*((n, week(n), n) for n in range(6)))
    for n in (1, 2, 3, 4):
        for model, value in (("a-last", n), ("b-true", n + 1)):
            rows = pl.DataFrame(said(n, value, horizon=1)).drop("reference_date", "target_end_date")
            dated = rows.with_columns(**{id: pl.lit(day) for id, day in dates(n, model).items()})
            hub.write(f"model-output/{model}/{name(n)}-{model}.csv", dated)
    result = hc.combine(root, rule=HALVING_RULE, output=root)
    assert faults(root, root / "model-output/hedgecast-ensemble") == []
    assert {name: one["loss"] for name, one in result.summary["by_expert"].items()} == {
        "a-last": 1,
        "b-true": 0,
    }
    return result.forecasts["value"].to_list()


def task(**dates):
    return model_task(
        "cases", {"median": output()}, **{"reference_date": None, "target_end_date": None} | dates
    )


# Week 2 is out on its own date, so the round of week 3 is the first to learn from it.
LEARNED = [1 + 1 / 2, 2 + 1 / 2, 3 + 2 / 3, 4 + 4 / 5]


@pytest.mark.parametrize("name", [week, "round_{}".format])
@pytest.mark.parametrize("relative", [False, True])
def test_a_named_round_counts_its_horizons_from_origin_date(tmp_path, name, relative):
    rounds = [
        {
            "round_id_from_variable": False,
            "round_id": name(n),
            "model_tasks": [task(origin_date=WEEKS)],
            "submissions_due": {"relative_to": "origin_date", "start": -6, "end": 2}
            if relative
            else {"start": week(n, -6), "end": week(n, 2)},
        }
        for n in (1, 2, 3, 4)
    ]
    assert rising(tmp_path, rounds, name, lambda n, _: {"origin_date": week(n)}) == pytest.approx(LEARNED)


@pytest.mark.parametrize("spare", ["forecast_date", "data_through"])
def test_a_spare_date_is_not_the_outcomes_even_if_teams_differ_in_it(tmp_path, spare):
    days = optional(*(week(n, shift) for n in range(6) for shift in (-1, 0)))
    rounds = [
        {
            "round_id_from_variable": True,
            "round_id": "origin_date",
            "model_tasks": [task(origin_date=WEEKS, **{spare: days})],
        }
    ]

    def dates(n, model):
        return {"origin_date": week(n), spare: week(n, -1 if model == "a-last" else 0)}

    assert rising(tmp_path, rounds, week, dates) == pytest.approx(LEARNED)


def test_a_date_that_moves_within_a_file_is_the_outcomes_whatever_its_name(tmp_path):
    hub = Hub(tmp_path, [task(reference_date=WEEKS, horizon=None, week_ending=WEEKS)])
    for n in (1, 2):
        for model, value in (("a-low", 0), ("b-high", 1)):
            rows = pl.DataFrame(said(n, value) + said(n, value, horizon=1)).drop("horizon")
            hub.submit(model, n, rows.rename({"target_end_date": "week_ending"}))
    assert values(hub.observe((1, week(1), 0))) == pytest.approx([1 / 2, 1 / 2, 1 / 3, 1 / 2])


def test_a_withdrawn_observation_is_unlearned_and_not_scored(tmp_path):
    hub = Hub(tmp_path).duel([1, 2, 3, 4, 5])
    withdrawn = [(1, week(1), 0), (1, week(2), None), (2, week(2), None), (5, week(5), 1)]
    assert values(hub.observe(*withdrawn)) == pytest.approx([1 / 2, 1 / 3, 1 / 2, 1 / 2, 1 / 2])
    summary = hc.combine(tmp_path, rule=HALVING_RULE).summary
    assert (summary["scored"], summary["by_expert"]["b-high"]["loss"]) == (1, 0)
    restored = hub.observe(*withdrawn, (1, week(4), 1))
    assert values(restored) == pytest.approx([1 / 2, 1 / 3, 1 / 2, 1 / 2, 2 / 3])


def test_target_data_that_is_not_found_is_warned_of_and_can_be_named(tmp_path):
    hub = Hub(tmp_path).duel([1, 2, 3])
    row = {"target": "cases", "location": "06", "truth_date": week(1), "value": 0, "released": week(2)}
    path = hub.write("target-data/latest-ILI_incidence.csv", [row])
    (warning,) = hc.combine(tmp_path, rule="mean").summary["warnings"]
    assert "latest-ILI_incidence.csv" in warning and codes(hub, "warning") == ["hub-no-target-data"]
    refused("--time cannot be used with a hub that has no", hub, time="truth_date")
    refused("no column 'observation'.* pass --outcome", hub, outcome_file=path)
    refused("'truth_date'.* Name it with --time", hub, outcome_file=path, outcome="value")
    named = {"outcome_file": path, "outcome": "value", "time": "truth_date"}
    assert values(hub, **named) == pytest.approx([1 / 2, 1 / 3, 1 / 3])
    assert codes(hub, "warning", **named) == ["hub-target-data-unversioned"]
    assert values(hub, **named, known_at="released") == pytest.approx([1 / 2, 1 / 2, 1 / 3])
    assert codes(hub, "warning", **named, known_at="released") == []


def test_target_data_with_no_rows_yet_is_taken_and_a_bad_cell_is_placed(tmp_path):
    hub, header = Hub(tmp_path).duel([1, 2]), "target,location,target_end_date,as_of,observation\n"
    hub.write("target-data/time-series.csv", header)
    assert values(hub) == [1 / 2, 1 / 2]
    for cell in ("inf", "many"):
        rows = f"cases,US,{week(1)},{week(1)},1\ncases,06,{week(1)},{week(1)},{cell}\n"
        hub.write("target-data/time-series.csv", header + rows)
        refused(f"'{cell}' is not .*line 3 of .*time-series.csv, column 'observation'", hub)


def test_target_data_that_matches_no_forecast_is_warned_of(tmp_path):
    hub = Hub(tmp_path).duel([1, 2], location="US")
    assert codes(hub.observe((0, week(0), 0)), "warning") == []
    assert codes(hub.observe((1, week(1), 0)), "warning") == ["hub-target-data-unmatched"]
