"""Hubs: cdf and sample outputs."""

from collections import Counter

import polars as pl
import pytest
from combining import HALVING_RULE
from hubs import Hub, codes, faults, model_task, optional, output, said, samples, values, week

import hedgecast as hc

OURS = "out/hedgecast-ensemble"
BY_PLACE = ["reference_date", "target", "location"]


@pytest.mark.parametrize("oracle", [False, True])
def test_a_cdf_learns_at_each_threshold_and_never_falls(tmp_path, oracle):
    thresholds = ["EW202452", "EW202501"] if oracle else [9, 10]
    hub = Hub(tmp_path, [model_task("cases", {"cdf": output(thresholds, minimum=0, maximum=1)})])
    for n, forecasts in ((1, [(0, 0), (1, 1)]), (2, [(1, 1), (0, 0)])):
        for model, chances in zip(("a-x", "b-x"), forecasts, strict=True):
            hub.submit(model, n, said(n, dict(zip(thresholds, chances, strict=True)), "cdf")[::-1])
    if oracle:
        truth = pl.DataFrame(said(1, dict(zip(thresholds, (0, 1), strict=True)), "cdf"))
        hub.write(
            "target-data/oracle-output.csv", truth.rename({"value": "oracle_value"}).drop("reference_date")
        )
    else:
        hub.observe((1, week(1), 10))
    result = hc.combine(tmp_path, rule=HALVING_RULE, output=tmp_path / "out")
    # a-x was right below the outcome and b-x at it, so the weighted means of round 2 are 2/3 and then 1/3.
    assert result.forecasts["value"].to_list() == pytest.approx([1 / 2, 1 / 2, 1 / 3, 2 / 3])
    assert (result.summary["loss_name"], result.summary["loss"]["combined"]) == ("brier", 1 / 4)
    assert faults(tmp_path, tmp_path / OURS) == []


def paths(n, base, count, horizons=(0, 1), location="06", target="cases"):
    """Trajectories that rise by 1 a week. The k-th starts at base + 10 k."""
    return [
        row
        for h in horizons
        for row in said(n, {f"s{k}": base + 10 * k + h for k in range(count)}, "sample", target, h, location)
    ]


def trajectories(result, n):
    rows = result.forecasts.filter(pl.col("reference_date").cast(pl.String) == week(n))
    return rows.group_by("output_type_id", maintain_order=True).agg("value")["value"].to_list()


@pytest.mark.parametrize(("index", "file_format"), [("character", "csv"), ("integer", "parquet")])
def test_whole_trajectories_are_drawn_in_proportion_to_the_weights(tmp_path, index, file_format):
    kinds = {"sample": samples(12, 12, BY_PLACE, True, index, type="integer")}
    hub = Hub(tmp_path, [model_task("cases", kinds)])
    for model, base, count in (("a-x", 1000, 12), ("b-x", 2000, 2)):
        hub.submit(model, 1, paths(1, base, count) + paths(1, base, count, location="US"))
    options = {"rule": "hedge", "prior": "a-x=3", "file_format": file_format}
    result = hc.combine(tmp_path, output=tmp_path / "out", **options)
    assert faults(tmp_path, tmp_path / OURS) == []
    drawn = trajectories(result, 1)
    assert all(second == first + 1 for first, second in drawn)
    for place in (drawn[:12], drawn[12:]):
        taken = Counter(first for first, _ in place)
        assert [n for first, n in taken.items() if first < 2000] == [1] * 9
        assert sorted([taken[2000], taken[2010]]) == [1, 2]
    assert result.weights.filter(model_id="a-x")["weight"].to_list() == pytest.approx([3 / 4] * 4)


def test_samples_learn_and_a_round_is_drawn_alike_whatever_comes_later(tmp_path):
    hub = Hub(tmp_path, [model_task("cases", {"sample": samples(10, 10, BY_PLACE)})])
    hub.observe(*((n, week(n), 50) for n in range(4)))
    earlier = []
    for n in (1, 2, 3):
        for model, base in (("a-near", 0), ("b-far", 1000)):
            hub.submit(model, n, paths(n, base, 10)[:: (-1) ** n])
        result = hc.combine(tmp_path, rule="follow-the-leader")
        assert result.forecasts["value"].to_list()[: len(earlier)] == earlier
        earlier = result.forecasts["value"].to_list()
    assert [sum(first < 1000 for first, _ in trajectories(result, n)) for n in (1, 3)] == [5, 10]
    assert result.summary["loss"]["combined"] < result.summary["loss"]["mean"]


def test_indices_fit_a_short_max_length(tmp_path):
    declared = samples(30, 30)
    declared["output_type_id_params"]["max_length"] = 1
    Hub(tmp_path, [model_task("cases", {"sample": declared})]).submit("a-x", 1, paths(1, 0, 3, (0,)))
    hc.combine(tmp_path, rule="mean", output=tmp_path / "out")
    assert faults(tmp_path, tmp_path / OURS) == []


def test_all_trajectories_get_the_steps_that_most_models_give(tmp_path):
    hub = Hub(tmp_path, [model_task("cases", {"sample": samples(4, 9, BY_PLACE)})])
    for model, base, horizons in (("a-x", 0, (0, 1)), ("b-x", 100, (0, 1)), ("c-x", 200, (-1, 0, 1))):
        hub.submit(model, 1, paths(1, base, 6, horizons))
    hub.submit("d-short", 1, paths(1, 300, 6, (0,)))
    result = hc.combine(tmp_path, rule="mean", output=tmp_path / "out")
    assert Counter(first // 100 for first, _ in trajectories(result, 1)) == {0: 2, 1: 2, 2: 2}
    assert "hub-samples-incomplete" in codes(hub, "note") and faults(tmp_path, tmp_path / OURS) == []


def test_a_trajectory_may_run_through_targets_and_each_model_task_has_its_own_indices(tmp_path):
    joint = model_task("cases", {"sample": samples(4, 4, ["reference_date", "location"])})
    joint["task_ids"]["target"] = optional("cases", "deaths")
    hub = Hub(tmp_path, [joint, model_task("visits", {"sample": samples(2, 2)})])
    for model, base in (("a-x", 0), ("b-x", 100)):
        rows = paths(1, base, 4, (0,)) + paths(1, base + 5, 4, (0,), target="deaths")
        hub.submit(model, 1, rows + paths(1, base, 2, target="visits"))
    drawn = trajectories(hc.combine(tmp_path, rule="mean", output=tmp_path / "out"), 1)
    assert [path[-1] - path[0] for path in drawn] == [5] * 4 + [0] * 4
    assert faults(tmp_path, tmp_path / OURS) == []
    assert values(hub, rule="mean") == values(hub, rule="mean", threads=1)
