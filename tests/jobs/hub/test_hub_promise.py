"""Hubs: a model as the reference, and the promise, audited from the files that are written."""

import numpy as np
import polars as pl
import pytest
from hubs import LEVELS, TRENDS, Hub, codes, faults, model_task, output, refused, said, week

import hedgecast as hc

ROUNDS = range(1, 25)


def test_the_reference_is_scored_and_is_an_expert_unless_it_is_left_out(tmp_path):
    hub = Hub(tmp_path).duel([1]).observe((1, week(1), 0))
    hub.submit("Hub-mix", 1, said(1, 5))

    def losses(**options):
        summary = hc.combine(tmp_path, rule="mean", reference="Hub-mix", **options).summary
        return summary["loss"]["combined"], summary["metrics"]["reference"]["mae"]

    assert (losses(), losses(ignore="Hub-mix")) == ((2, 5), (0.5, 5))
    hub.write("model-metadata/Hub-mix.yml", "ensemble_of_hub_models: true")
    assert losses() == (0.5, 5)
    refused("Did you mean 'Hub-mix'", hub, reference="Hub-max")


def forecasts(n, y, error):
    """A forecast of each type that is wrong by `error`, from 0 to 1, of a count y that is below 10."""
    rows = said(n, {level: round(y + 9 * error + 4 * level - 2) for level in LEVELS}, "quantile")
    rows += said(n, {10: 1 - error, 20: 1 - error / 2}, "cdf")
    return rows + said(n, dict(zip(TRENDS, (1 - error, error, 0), strict=True)), "pmf", "trend")


@pytest.mark.parametrize("pool", ["all", "none"])
def test_the_promise_holds_for_the_values_as_written(tmp_path, pool):
    kinds = {
        "quantile": output(LEVELS, type="integer", minimum=0),
        "cdf": output([10, 20], minimum=0, maximum=1),
    }
    hub = Hub(tmp_path, [model_task("cases", kinds), model_task("trend", {"pmf": output(TRENDS)})])
    rng = np.random.default_rng(0)
    y = dict(zip(ROUNDS, rng.integers(2, 9, len(ROUNDS)).tolist(), strict=True))
    rows = [
        {"target": target, "target_end_date": week(n), "as_of": week(n), "observation": str(value)}
        for n in ROUNDS
        for target, value in (("cases", y[n]), ("trend", "down"))
    ]
    hub.write("target-data/time-series.csv", rows)
    for n in ROUNDS:
        hub.submit("Hub-mix", n, forecasts(n, y[n], rng.uniform(0.2, 0.4)))
        hub.submit("a-bad", n, forecasts(n, y[n], rng.uniform(0.8, 1)))
    options = {"reference": "Hub-mix", "ignore": "Hub-mix", "never_worse_than": "20%", "pool": pool}
    result = hc.combine(tmp_path, rule="mean", output=tmp_path / "out", **options)
    assert faults(tmp_path, tmp_path / "out/hedgecast-ensemble") == []

    def summed(folder, kind):
        losses = []
        for n in ROUNDS:
            file = pl.read_csv(
                folder / f"{week(n)}-{folder.name}.csv", schema_overrides={"output_type_id": pl.String}
            )
            values = file.filter(output_type=kind)["value"].to_numpy()
            if kind == "quantile":
                losses.append(
                    np.maximum(np.multiply(LEVELS, y[n] - values), np.subtract(1, LEVELS) * (values - y[n]))
                )
            else:
                losses.append((values - ([1, 1] if kind == "cdf" else [1, 0, 0])) ** 2)
        return np.sum(losses, axis=1).cumsum()

    for part in result.summary["parts"]:
        folders = "out/hedgecast-ensemble", "model-output/Hub-mix"
        ours, theirs = (summed(tmp_path / folder, part["output_type"]) for folder in folders)
        assert 1.1 < (ours / theirs).max() <= 1.2 + 1e-12
        assert part["promise"]["reference"] == "Hub-mix" and part["promise"]["held_back"] > 20


def test_what_the_promise_leaves_out_is_warned_of(tmp_path):
    hub = Hub(tmp_path).duel([1, 2]).observe((1, week(1), 0))
    hub.submit("Hub-mix", 1, said(1, 5))
    hub.submit("c-x", 2, said(2, {1: 3}, "sample") + said(2, {10: 0.5, 20: 0.6}, "cdf"))
    options = {"reference": "Hub-mix", "never_worse_than": 0.05, "promise_each_series": True}
    summary = hc.combine(tmp_path, rule="mean", **options).summary
    promises = {part["output_type"]: part["promise"] for part in summary["parts"]}
    assert promises["sample"] is None and not promises["cdf"]["each_series"]
    assert (promises["median"]["no_reference"], promises["cdf"]["no_reference"]) == (1, 2)
    assert codes(hub, "warning", **options).count("hub-promise-limited") == 4


def test_files_that_were_issued_count_as_they_are(tmp_path):
    hub = Hub(tmp_path).observe((1, week(1), 0), (2, week(2), 0))
    options = {"rule": "mean", "reference": "Hub-mix", "ignore": "Hub-mix", "never_worse_than": "50%"}
    for n in (1, 2, 3):
        hub.submit("a-x", n, said(n, 9))
        hub.submit("Hub-mix", n, said(n, 2))
    assert hc.combine(tmp_path, **options).forecasts["value"].to_list() == pytest.approx([2, 3, 3])
    hub.submit("hedgecast-ensemble", 1, said(1, 3.5))
    result = hc.combine(tmp_path, output=tmp_path, **options)
    assert result.forecasts["value"].to_list() == pytest.approx([3.5, 2, 2.5])
    assert result.summary["promise"]["worst_ratio"] == 1.75
    assert codes(hub, "warning", output=tmp_path, **options) == ["hub-promise-broken-earlier"]
