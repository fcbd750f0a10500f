"""Hubs: what each round knows, and how teams' files are read."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from combining import HALVING_RULE
from hubs import LEVELS, TRENDS, Hub, faults, model_task, optional, output, refused, said, values, week

import hedgecast as hc
from hedgecast.cli import main


def test_c03_a_round_knows_only_the_versions_out_before_it(tmp_path):
    hub = Hub(tmp_path).duel([1, 2, 5, 6]).observe((1, week(1), 0), (1, week(5), 1))
    assert values(hub) == pytest.approx([1 / 2, 1 / 3, 1 / 3, 2 / 3])
    assert hc.combine(tmp_path, rule=HALVING_RULE).summary["by_expert"]["b-high"]["loss"] == 0


@pytest.mark.parametrize(
    ("days", "due", "lag", "known"),
    [
        (-1, -1, None, True),
        (0, -1, None, False),
        (0, 2, None, False),
        (-3, -3, None, True),
        (-2, -3, None, False),
        (-3, -3, "2d", True),
        (-3, -3, "3d", False),
        (-7, -3, 1, False),
    ],
)
def test_a_version_must_precede_the_date_and_meet_the_deadline(tmp_path, days, due, lag, known):
    hub = Hub(tmp_path, due=due).duel([1, 2, 3]).observe((1, week(2, days), 0))
    assert values(hub, lag=lag) == pytest.approx([1 / 2, 1 / 3 if known else 1 / 2, 1 / 3])


def test_a_nowcast_does_not_learn_from_its_own_first_version(tmp_path):
    hub = Hub(tmp_path).duel([1, 2, 3], horizon=-1).observe((0, week(0), 0), (0, week(2), 1))
    assert values(hub) == pytest.approx([1 / 2, 1 / 3, 2 / 3])


def test_the_oracle_scores_but_does_not_teach_beside_a_series(tmp_path):
    hub = Hub(tmp_path).observe((1, week(1), 0))
    for number in (1, 2):
        for model, value in (("a-low", 0), ("b-high", 1)):
            hub.submit(model, number, said(number, value) + said(number, value, horizon=-1))
    row = {
        "as_of": week(1),
        "target": "cases",
        "location": "06",
        "target_end_date": week(1),
        "oracle_value": 1,
    }
    hub.write("target-data/oracle-output.csv", [row | {"horizon": horizon} for horizon in (0, 1, 2)])
    result = hc.combine(tmp_path, rule=HALVING_RULE)
    assert result.forecasts["value"].to_list() == pytest.approx([1 / 2, 1 / 2, 1 / 2, 1 / 3])
    # Horizon 0 is scored once, against the oracle's 1; horizon -1, which the oracle lacks, against 0.
    assert (result.summary["scored"], result.summary["by_expert"]["a-low"]["loss"]) == (2, 0.5)


@pytest.mark.parametrize(
    ("as_of", "versioned", "learns"),
    [(1, True, True), (9, True, False), (None, True, False), (None, False, True)],
)
def test_a_pmf_learns_from_the_oracle_once_it_is_out(tmp_path, as_of, versioned, learns):
    hub = Hub(tmp_path).observe((1, week(1) if versioned else None, 5))
    for number in (1, 2):
        for model, chances in (("a-low", [0.8, 0.1, 0.1]), ("b-high", [0.1, 0.1, 0.8])):
            hub.submit(model, number, said(number, dict(zip(TRENDS, chances, strict=True)), "pmf", "trend"))
    truth = pl.DataFrame(said(1, {"down": 0, "flat": 0, "up": 1}, "pmf", "trend"))
    truth = truth.rename({"value": "oracle_value"}).drop("reference_date")
    hub.write(
        "target-data/oracle-output.csv", truth.with_columns(as_of=pl.lit(week(as_of))) if as_of else truth
    )
    result = hc.combine(tmp_path, rule="mlpoly")
    assert result.summary["scored"] == 1
    assert result.forecasts["value"].to_list()[3:] == pytest.approx(
        [0.1, 0.1, 0.8] if learns else [0.45, 0.1, 0.45]
    )


def test_target_data_in_folders_by_version_and_with_numbers_for_locations(tmp_path):
    hub = Hub(tmp_path).duel([1, 2, 3])
    for number, y in ((1, 0), (2, 1)):
        row = {
            "target": "cases",
            "location": 6,
            "target_end_date": date.fromisoformat(week(1)),
            "observation": y,
        }
        hub.write(f"target-data/time-series/as_of={week(number)}/part-0.parquet", [row])
    assert values(hub) == pytest.approx([1 / 2, 1 / 3, 2 / 3])


def test_target_data_without_versions_and_from_another_file(tmp_path):
    hub = Hub(tmp_path / "hub").duel([1, 2, 3], horizon=1).observe((2, None, 0))
    assert values(hub) == pytest.approx([1 / 2, 1 / 2, 1 / 3])
    other = pl.DataFrame({"target": ["cases"], "date": [week(2)], "admissions": [1]})
    assert values(hub, outcome_file=other, outcome="admissions") == pytest.approx([1 / 2, 1 / 2, 2 / 3])


def test_a_date_is_counted_from_the_horizon_if_the_hub_has_none(tmp_path):
    hub = Hub(tmp_path, [model_task("cases", {"median": output()}, target_end_date=None)])
    assert values(hub.duel([1, 2, 3], horizon=1).observe((2, week(2), 0))) == pytest.approx(
        [1 / 2, 1 / 2, 1 / 3]
    )


def test_rounds_with_names_are_dated_by_their_deadlines(tmp_path):
    task = model_task("cases", {"median": output()}, reference_date=None, horizon=None)
    rounds = [
        {
            "round_id_from_variable": False,
            "round_id": name,
            "model_tasks": [task],
            "submissions_due": {"end": week(n)},
        }
        for n, name in ((1, "spring"), (2, "autumn"))
    ]
    hub = Hub(tmp_path, rounds=rounds).observe((1, week(1), 0))
    for n, name in ((1, "spring"), (2, "autumn")):
        for model, value in (("a-low", 0), ("b-high", 1)):
            hub.write(
                f"model-output/{model}/{name}-{model}.csv",
                pl.DataFrame(said(n, value)).drop("reference_date"),
            )
    assert values(hub, output=tmp_path) == pytest.approx([1 / 2, 1 / 3])
    assert faults(tmp_path, tmp_path / "model-output/hedgecast-ensemble") == []


def test_horizons_are_series_that_can_be_pooled_or_grouped(tmp_path):
    hub = Hub(tmp_path).observe((1, week(1), 0))
    tasks = [{"horizon": h, "location": place} for h in (0, 1) for place in ("06", "US")]
    for number in (1, 2):
        for model, value in (("a-low", 0), ("b-high", 1)):
            hub.submit(model, number, [row for task in tasks for row in said(number, value, **task)])

    def learned(**options):
        return [value < 0.4 for value in values(hub, **options)[4:]]

    assert learned() == [True, False, False, False]
    assert learned(pool="all") == [True, True, True, True]
    assert learned(pool="location") == [True, False, True, False]
    assert learned(pool="all", by="horizon") == [True, True, False, False]
    refused("--by names 'age'", hub, by="age")


def test_a_hub_gives_what_the_same_long_table_gives(tmp_path):
    rng, hub, long = np.random.default_rng(0), Hub(tmp_path), []
    y = rng.uniform(50, 60, 12).round()
    hub.observe(*((n, week(n), y[n]) for n in range(12)))
    for n in range(10):
        for model in ("a-x", "b-x", "c-x")[: 2 + (n % 3 > 0)]:
            rows = []
            for h in (0, 1):
                levels = dict(zip(LEVELS, np.sort(y[n + h] + rng.normal(0, 5, 3)), strict=True))
                rows += said(n, levels, "quantile", horizon=h)
                key = {"series": h, "origin": 2 * n, "time": 2 * (n + h) + 1, "y": y[n + h], "expert": model}
                long += [key | {"quantile": level, "value": value} for level, value in levels.items()]
            hub.submit(model, n, rows)
    ours, plain = hc.combine(tmp_path), hc.combine(pl.DataFrame(long))
    assert ours.forecasts["value"].to_list() == pytest.approx(plain.forecasts["hedgecast"].to_list())
    assert ours.summary["loss"] == pytest.approx(plain.summary["loss"])


def test_teams_differ_in_format_order_quoting_and_spelling(tmp_path):
    hub = Hub(tmp_path)
    hub.submit(
        "a-x",
        1,
        '"value","output_type_id","output_type","location","target_end_date","horizon","target","reference_date"\n'
        + "".join(
            f'"{value}","{id}","{kind}","06",{week(1)},0,"cases",{week(1)}\n'
            for value, id, kind in [
                (1, "0.100", "quantile"),
                (2, ".5", "quantile"),
                (3, "9e-1", "quantile"),
                (7, "NA", "point"),
            ]
        ),
    )
    typed = pl.DataFrame(said(1, {0.1: 3, 0.5: 4, 0.9: 5}, "quantile")).with_columns(
        pl.col("output_type_id").cast(pl.Float32),
        pl.col("horizon").cast(pl.Float64),
        pl.col("reference_date", "target_end_date").str.to_datetime(),
        model_id=pl.lit("b-x"),
    )
    hub.submit("b-x", 1, typed, "gz.parquet")
    hub.submit("b-x", 2, said(2, {0.1: 7, 0.5: 8, 0.9: 9}, "quantile", "peak", None))
    hub.write("model-output/README.md", "Not a forecast.")
    result = hc.combine(tmp_path, rule="mlpoly")
    assert result.forecasts.select("location", "horizon", "output_type_id", "value").rows() == [
        *[("06", 0, str(level), value) for level, value in zip(LEVELS, (2, 3, 4), strict=True)],
        *[("06", None, str(level), value) for level, value in zip(LEVELS, (7, 8, 9), strict=True)],
    ]
    assert result.summary["hub"]["not_combined"] == {"point": 1}
    assert "point (1 rows)" in str(result)


def test_a_collected_table_names_its_models_in_a_column(tmp_path):
    hub = Hub(tmp_path).observe((1, week(1), 0))
    models = {"a-low": 0, "b-high": 1, "hedgecast-ensemble": 9}
    rows = [row | {"model_id": m} for n in (1, 2) for m, value in models.items() for row in said(n, value)]
    hub.write("model-output/all.csv", rows)
    assert values(hub) == pytest.approx([1 / 2, 1 / 3])


def test_models_can_be_chosen_ignored_and_given_priors(tmp_path):
    hub = Hub(tmp_path).duel([1])
    hub.submit("hub-ensemble", 1, said(1, 5) + said(1, 5, "mean"))
    assert "leave it out with --ignore" in str(hc.combine(tmp_path, rule="mean"))
    assert values(hub, ignore="hub-ensemble") == values(hub, experts="a-low,b-high") == [0.5]
    assert values(hub, prior="b-high=8") == pytest.approx([5, 1.3])
    refused("Did you mean 'hub-ensemble'", hub, ignore="hub-ensembel")


def test_each_output_type_has_its_own_loss(tmp_path):
    hub = Hub(tmp_path)
    hub.submit(
        "a-x", 1, said(1, 1) + said(1, 1, "mean") + said(1, dict.fromkeys(TRENDS, 1 / 3), "pmf", "trend")
    )

    def taken(**options):
        parts = hc.combine(tmp_path, rule="mean", **options).summary["parts"]
        return {part["output_type"]: part["loss_name"] for part in parts}

    assert taken() == {"mean": "squared", "median": "absolute", "pmf": "brier"}
    assert taken(loss="absolute") == {"mean": "absolute", "median": "absolute", "pmf": "brier"}
    refused("is for 'quantile' output", hub, loss="pinball")


def test_bad_configuration_target_data_and_options_are_refused(tmp_path):
    hub = Hub(tmp_path).duel([1, 2])
    refused("--ahead cannot be used with a hub", hub, ahead=1)
    refused("--state cannot be used with a hub", hub, state=tmp_path / "state.db")
    refused("is no model id", hub, model_id="../x-y")
    refused("Name a folder", hub, output=tmp_path / "out.csv")
    refused("among the hub's own data", hub, weights=tmp_path / "model-output/w.csv")
    refused("two outcomes for target cases, location 06", hub.observe((1, week(1), 0), (1, week(1), 1)))
    hub.write("target-data/time-series.csv", [{"target_end_date": week(1), "observation": 1}])
    refused("does not say which of the hub's targets", hub)
    hub.write("target-data/time-series.csv", [{"target": "cases", "date": week(1), "observation": 1}])
    hub.write("hub-config/target-data.json", '{"observable_unit": ["target_end_date", "location", "target"]}')
    refused("lacks 'location', of the hub's observable unit", hub)
    hub.write("hub-config/tasks.json", '{"rounds": [{}]}')
    refused("does not follow the hubverse schema", hub)
    with pytest.raises(hc.HedgecastError, match=r"folder that has hub-config/tasks\.json"):
        hc.combine(tmp_path / "model-output")


def test_the_command_prints_one_object(tmp_path):
    tasks = [model_task("cases", {"median": output()}, location=optional("06"))]
    Hub(tmp_path / "hub", tasks).duel([1, 2]).observe((1, week(1), 0))
    arguments = ["combine", str(tmp_path / "hub"), "-o", str(tmp_path / "out"), "--rule", HALVING_RULE]
    done = CliRunner().invoke(main, [*arguments, "--model-id", "us-mix", "--json"])
    summary = json.loads(done.stdout)
    assert (summary["rounds"], summary["experts"], summary["loss"]["combined"]) == (2, 2, 0.5)
    assert summary["regret"] <= summary["bound"]
    assert summary["hub"]["written"] == [f"{week(1)}-us-mix.csv", f"{week(2)}-us-mix.csv"]
    assert faults(tmp_path / "hub", tmp_path / "out/us-mix") == []
