"""Hubs: the files that are written."""

import json

import numpy as np
import polars as pl
import pytest
import yaml
from combining import HALVING_RULE
from hubs import LEVELS, TRENDS, Hub, codes, faults, model_task, optional, output, refused, said, week

import hedgecast as hc
from hedgecast.tables.files import write

OURS = "hedgecast-ensemble"


def season(root, rounds=8):
    """Three teams that skip weeks and targets, with counts that fall to zero."""
    rng, hub = np.random.default_rng(1), Hub(root)
    y = np.maximum(30 - 5 * np.arange(rounds + 1), 0)
    hub.observe(*((n, week(n + late), int(y[n] + 1 - late)) for n in range(rounds) for late in (0, 1)))
    for n in range(rounds):
        for i, model in enumerate(("a-x", "b-x", "c-x")):
            rows = said(
                n, dict(zip(TRENDS, rng.dirichlet([1, 1, 1]).round(3), strict=True)), "pmf", "trend"
            ) * (i > 0)
            for h in (-1, 0, 1):
                levels = np.sort(y[n + h] + rng.uniform(0, 6 * (i + 1), 3))
                rows += said(n, dict(zip(LEVELS, levels, strict=True)), "quantile", horizon=h)
                rows += said(n, levels[1], "mean", horizon=h)
                rows += said(n, dict(zip((10, 20), np.sort(rng.random(2)), strict=True)), "cdf", horizon=h)
                rows += said(n, dict(enumerate(levels)), "sample", horizon=h)
            if (n + i) % 4:
                hub.submit(model, n, rows, "parquet" if i == 2 else "csv")
    return hub


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_the_files_are_a_valid_submission(tmp_path, file_format):
    hub = season(tmp_path / "hub")
    result = hc.combine(hub.root, output=tmp_path / "out", file_format=file_format)
    assert faults(hub.root, tmp_path / "out" / OURS) == []
    assert sorted(path.name for path in tmp_path.glob("out/*/*")) == [
        f"{week(n)}-{OURS}.{file_format}" for n in range(8)
    ]
    assert set(result.forecasts["output_type"]) == {"quantile", "mean", "pmf", "cdf", "sample"}


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        (said(1, {0.1: 3, 0.5: 2, 0.9: 4}, "quantile"), "crossing"),
        (said(1, {0.1: -1, 0.5: 2, 0.9: 4}, "quantile"), "limits"),
        (said(1, {0.1: 1, 0.5: 2}, "quantile"), "required id"),
        (said(1, dict.fromkeys(TRENDS, 0.33), "pmf", "trend"), "sum"),
        (said(1, {10: 0.6, 20: 0.5}, "cdf"), "crossing"),
        (said(1, dict.fromkeys(range(101), 1), "sample"), "sample count"),
        (said(1, {"too_long": 1}, "sample"), "index"),
        (said(1, {1: 1}, "sample") + said(1, {1: 1}, "sample", location="US"), "index in two compound tasks"),
        (said(1, 1) * 2, "duplicate"),
        (said(1, 1, location="6"), "task"),
        (said(2, 1), "round"),
        ([said(1, 1)[0] | {"model_id": "a-x"}], "columns"),
    ],
)
def test_the_validator_finds_faults(tmp_path, rows, fault):
    assert faults(tmp_path, Hub(tmp_path).submit("a-x", 1, rows).parent) == [fault]


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_c21_types_survive_a_round_trip(tmp_path, file_format):
    task = {"task_ids": {"location": optional("06")}, "output_type": {"mean": output()}}
    hub = Hub(
        tmp_path, rounds=[{"round_id_from_variable": False, "round_id": week(1), "model_tasks": [task]}]
    )
    for model, value in (("a-x", 4), ("b-x", 6)):
        hub.submit(model, 1, f"location,output_type,output_type_id,value\n06,mean,NA,{value}\n")
    hc.combine(tmp_path, rule="mean", output=tmp_path / "out", file_format=file_format)
    (path,) = tmp_path.glob("out/*/*")
    if file_format == "csv":
        assert path.read_text() == "location,output_type,output_type_id,value\n06,mean,NA,5\n"
    else:
        assert pl.read_parquet(path).rows() == [("06", "mean", None, 5.0)]
        assert pl.read_parquet(path).dtypes == [pl.String, pl.String, pl.String, pl.Float64]


@pytest.mark.parametrize(("declared", "dtype"), [("auto", pl.Float64), ("character", pl.String)])
def test_limits_integers_and_the_declared_id_type_are_kept(tmp_path, declared, dtype):
    tasks = [model_task("cases", {"quantile": output(LEVELS, type="integer", minimum=0, maximum=9)})]
    hub = Hub(tmp_path, tasks, output_type_id_datatype=declared).observe((1, week(1), 0))
    hub.write("hub-config/admin.json", '{"file_format": ["parquet"]}')
    hub.submit("a-x", 1, said(1, {0.1: -4, 0.5: 2.6, 0.9: 40}, "quantile"))
    result = hc.combine(tmp_path, rule="mlpoly", output=tmp_path / "out")
    frame = pl.read_parquet(tmp_path / "out" / OURS)
    assert (frame["value"].to_list(), frame.dtypes[-2:]) == ([0, 3, 9], [dtype, pl.Int32])
    assert result.summary["loss"]["combined"] == pytest.approx((0.5 * 3 + 0.1 * 9) / 3)
    assert "Values moved to fit the limits or the type in tasks.json: 3" in str(result)
    assert faults(tmp_path, tmp_path / "out" / OURS) == []


def test_what_the_hub_would_refuse_is_left_out_and_named(tmp_path):
    hub = Hub(tmp_path)
    hub.submit("a-x", 1, said(1, {0.1: 1, 0.5: 2, 0.7: 9, 0.9: 3}, "quantile") + said(1, 1, location="99"))
    hub.submit("b-x", 1, said(1, {0.5: 4}, "quantile") + said(1, {0.5: 4}, "quantile", location="US"))
    hub.submit("c-x", 1, said(1, {"up": 0.5, "sideways": 0.5}, "pmf", "trend"))
    result = hc.combine(tmp_path, rule="mlpoly", output=tmp_path / "out")
    assert result.forecasts["value"].to_list() == [1, 3, 3]
    assert faults(tmp_path, tmp_path / "out" / OURS) == []
    warned = " ".join(result.summary["warnings"])
    for words in ("1 'cases' quantile rows", "1 'cases' median rows", "2 'trend' pmf rows", "location US"):
        assert words in warned


def test_requirements_that_no_model_meets_are_warned_of(tmp_path):
    kinds = {"median": output(), "cdf": output([1], required=True)}
    Hub(tmp_path, [model_task("cases", kinds, horizon={"required": [0, 1], "optional": None})]).duel([1])
    warned = " ".join(hc.combine(tmp_path, rule="mean", output=tmp_path / "out").summary["warnings"])
    assert "requires cdf output" in warned and "every horizon" in warned
    assert faults(tmp_path, tmp_path / "out" / OURS) == ["required task", "required type"]


def test_weights_rebuild_the_ensemble_as_hub_ensembles_would(tmp_path):
    hub = season(tmp_path / "hub")
    result = hc.combine(hub.root, rule="mlpoly", weights=tmp_path / "weights.parquet")
    weights = pl.read_parquet(tmp_path / "weights.parquet").remove(output_type="sample")
    keys = result.forecasts.drop("model_id", "value").columns
    assert weights.columns == ["model_id", *keys, "weight"]
    alone = [
        hc.combine(hub.root, rule="mean", experts=m)
        .forecasts.remove(output_type="sample")
        .with_columns(model_id=pl.lit(m))
        for m in ("a-x", "b-x", "c-x")
    ]
    joined = pl.concat(alone).join(weights, on=["model_id", *keys], nulls_equal=True)
    assert joined.height == weights.height == sum(frame.height for frame in alone)
    rebuilt = joined.group_by(keys).agg((pl.col("value") * pl.col("weight")).sum())
    uncrossed = pl.col("value").sort().over(keys[:-1])
    rebuilt = rebuilt.sort(keys).with_columns(
        pl.when(pl.col("output_type").is_in(["quantile", "cdf"])).then(uncrossed).otherwise("value")
    )
    both = rebuilt.join(result.forecasts, on=keys, nulls_equal=True)
    assert both["value"].to_list() == pytest.approx(both["value_right"].to_list(), abs=1e-3)


@pytest.mark.parametrize(
    ("out", "name"), [("model-output", "us-mix"), (".", None), ("model-output/us-mix", None)]
)
def test_weekly_runs_into_the_hub_add_one_file_and_change_none(tmp_path, out, name):
    hub, before = Hub(tmp_path), {}
    for n in range(1, 5):
        hub.duel([n]).observe(*((past, week(past), 0) for past in range(n)))
        before = contents(tmp_path)
        result = hc.combine(tmp_path, rule=HALVING_RULE, output=tmp_path / out, model_id=name)
        after = contents(tmp_path)
        (new,) = (path for path in after.keys() - before.keys() if n > 1 or path.suffix != ".yml")
        assert before.items() <= after.items()
        assert pl.read_csv(new)["value"].item() == pytest.approx(1 / (1 + 2 ** (n - 1)))
        assert result.summary["hub"]["models"] == ["a-low", "b-high"] and not result.summary["warnings"]
    assert new.parent == tmp_path / "model-output" / (OURS if out == "." else "us-mix")
    assert faults(tmp_path, new.parent) == []


def test_round_writes_one_file_that_has_learned_from_all_the_others(tmp_path):
    hub = Hub(tmp_path / "hub").duel([1, 2, 3]).observe((1, week(1), 0), (2, week(2), 0))
    for asked, n, value in (("latest", 3, 1 / 5), (week(2), 2, 1 / 3)):
        result = hc.combine(hub.root, rule=HALVING_RULE, output=tmp_path / asked, round=asked)
        (path,) = tmp_path.glob(f"{asked}/*/*")
        assert (path.name, pl.read_csv(path)["value"].item()) == (
            f"{week(n)}-{OURS}.csv",
            pytest.approx(value),
        )
        assert (result.forecasts.height, result.weights.height, result.summary["scored"]) == (1, 2, 2)
    refused(f"Give latest, or one of '{week(3)}'", hub, round=week(9))
    with pytest.raises(hc.HedgecastError, match="--round cannot be used with a table"):
        hc.combine(pl.DataFrame({"y": [1], "a": [1]}), round="latest")


def test_a_round_that_one_team_has_sent_early_is_warned_of(tmp_path):
    hub = Hub(tmp_path).duel([1]).observe((1, week(1), 0))
    for n in (1, 2):
        hub.submit("c-early", n, said(n, 1))
    hub.submit("a-low", 3, "a broken file of a later round")
    assert codes(hub, "warning", round=week(1)) == ["hub-file-left-out"]
    refused("lacks the columns", hub, round="latest")
    (tmp_path / f"model-output/a-low/{week(3)}-a-low.csv").unlink()
    assert codes(hub, "warning", round="latest") == ["hub-few-models"]


def test_a_round_may_ask_for_its_own_format_and_a_broken_metadata_schema_stops_nothing(tmp_path):
    round = {"round_id_from_variable": False, "round_id": week(1), "file_format": ["parquet"]}
    hub = Hub(tmp_path, rounds=[round | {"model_tasks": [model_task("cases", {"median": output()})]}]).duel(
        [1]
    )
    hub.write("hub-config/model-metadata-schema.json", "{")
    summary = hc.combine(tmp_path, rule="mean", output=tmp_path).summary
    assert summary["hub"]["written"] == [f"{week(1)}-{OURS}.parquet"]
    assert "license:" in (tmp_path / f"model-metadata/{OURS}.yml").read_text()


def test_a_draft_of_the_metadata_follows_the_hubs_schema_and_replaces_nothing(tmp_path):
    hub = Hub(tmp_path / "hub").duel([1])
    fields = {name: {} for name in ("team_abbr", "model_abbr", "methods", "ensemble_of_hub_models")}
    fields |= {"license": {"enum": ["CC0-1.0"]}, "team_name": {"description": "Who?\nleak: true"}}
    hub.write(
        "hub-config/model-metadata-schema.json", json.dumps({"properties": fields, "required": [*fields]})
    )
    for out, path in ((tmp_path / "out", "out/no-1.yml"), (hub.root, "hub/model-metadata/no-1.yml")):
        result = hc.combine(hub.root, rule="mean", output=out, model_id="no-1")
        draft = yaml.safe_load((tmp_path / path).read_text())
        assert draft.keys() == fields.keys() and result.summary["hub"]["metadata_draft"] == str(
            tmp_path / path
        )
        assert [draft[name] for name in fields if name != "methods"] == ["no", "1", True, None, None]
        (tmp_path / path).write_text("team_name: mine")
        assert (
            hc.combine(hub.root, rule="mean", output=out, model_id="no-1").summary["hub"]["metadata_draft"]
            is None
        )
        assert (tmp_path / path).read_text() == "team_name: mine"


def test_the_report_is_of_the_part_with_most_scored_rounds(tmp_path):
    result = hc.combine(season(tmp_path / "hub").root, rule="mlpoly", report=tmp_path / "report.html")
    assert result.summary["scored"] == max(part["scored"] for part in result.summary["parts"]) > 0
    assert "c-x" in (tmp_path / "report.html").read_text()


def test_a_late_team_is_warned_of_and_the_issued_file_stays(tmp_path):
    hub = Hub(tmp_path).duel([1])

    def warnings():
        return hc.combine(tmp_path, rule="mean", output=tmp_path).summary["warnings"]

    assert warnings() == warnings() == []
    hub.submit("c-late", 1, said(1, 5))
    before = contents(tmp_path)
    assert "delete it and rerun" in warnings()[0] and contents(tmp_path) == before


def test_elsewhere_a_rerun_replaces_its_files_and_spares_the_rest(tmp_path):
    hub, out = Hub(tmp_path / "hub").duel([1]), tmp_path / "out"
    hc.combine(hub.root, rule="mean", output=out)
    (out / OURS / "notes.txt").write_text("mine")
    hc.combine(hub.root, rule="mean", output=out, ignore="a-low")
    assert pl.read_csv(out / OURS / f"{week(1)}-{OURS}.csv")["value"].item() == 1
    assert (out / OURS / "notes.txt").read_text() == "mine"
    with pytest.raises(hc.HedgecastError, match="second file for its round"):
        hc.combine(hub.root, rule="mean", output=out, file_format="parquet")


@pytest.mark.parametrize("rerun", [False, True])
def test_a_full_disk_leaves_everything_as_it_was(tmp_path, monkeypatch, rerun):
    hub, real = Hub(tmp_path / "hub").duel([1, 2, 3]), write._write_table
    if rerun:
        hc.combine(hub.root, rule="mean", output=tmp_path / "out", ignore="a-low")
    before, names = contents(tmp_path), set(tmp_path.rglob("*"))

    def fill_up(frame, path, kind, name, dialect):
        if week(3) in name:
            raise OSError(28, "No space left on device")
        real(frame, path, kind, name, dialect)

    monkeypatch.setattr(write, "_write_table", fill_up)
    with pytest.raises(hc.HedgecastError, match="No space left"):
        hc.combine(hub.root, rule="mean", output=tmp_path / "out")
    assert (contents(tmp_path), set(tmp_path.rglob("*"))) == (before, names)
