"""Hubs: which models and files are used."""

import polars as pl
import pytest
from hubs import Hub, codes, refused, said, values, week

import hedgecast as hc


def test_metadata_says_which_models_are_the_hubs_ensembles_and_which_are_designated(tmp_path):
    hub = Hub(tmp_path).duel([1])
    for model, value in (("team-ensemble", 5), ("Hub-lop", 10)):
        hub.submit(model, 1, said(1, value))
    hub.write("model-metadata/team-ensemble.yml", "ensemble_of_hub_models: false\ndesignated_model: false\n")
    hub.write("model-metadata/Hub-lop.yaml", "ensemble_of_hub_models: TRUE\r\ndesignated_model: true\r\n")
    hub.write("model-metadata/b-high.yml", "\ufeffdesignated_model: true\n")
    summary = hc.combine(tmp_path, rule="mean").summary
    said_of = {message["code"]: message["text"] for message in summary["messages"]}
    assert "'Hub-lop'" in said_of["hub-ensembles-left-out"] and "hub-ensembles-unknown" not in said_of
    assert "'team-ensemble'" in said_of["hub-models-not-designated"]
    assert values(hub) == pytest.approx([2])
    assert values(hub, experts="designated") == [1]
    assert values(hub, experts="designated,Hub-lop") == [5.5]
    assert "hub-ensembles-left-out" not in codes(hub, "note", ignore="Hub-lop")


@pytest.mark.parametrize("text", ["a: [", "", "- a list", "!!python/object:os.PathLike {}"])
def test_metadata_that_cannot_be_read_stops_nothing(tmp_path, text):
    hub = Hub(tmp_path).duel([1])
    hub.write("model-metadata/a-low.yml", text)
    assert (values(hub), codes(hub, "warning")) == ([0.5], ["hub-metadata-unreadable"])


MISNAMED = [
    (f"{week(2)}-a-low.csv", said(1, 7), "is not the 2025-01-18 of the file's name (line 2 of"),
    (f"{week(2)}-a-low.csv", [said(2, 7)[0] | {"model_id": "b-high"}], "is not the a-low of the file's name"),
    ("latest.csv", said(1, 7), "is not named ROUND-a-low.csv"),
]
FAULTY = [
    (f"{week(2)}-a-low.csv", pl.DataFrame(said(2, 0)).drop("location"), "lacks the columns 'location'"),
    (f"{week(2)}-a-low.csv", [said(2, 0)[0] | {"value": "many"}], "'many' is not a number"),
    (f"{week(2)}-a-low.csv", said(2, "inf"), "'inf' is not a forecast"),
    (f"{week(2)}-a-low.csv", said(2, 0) + said(2, 1), "is a second value for one forecast"),
    (f"{week(2)}-a-low.csv", said(2, {"up": 0.5}, "pmf", "trend"), "do not sum to 1"),
    (f"{week(2)}-a-low.parquet", "PAR1 and no more", "damaged"),
]


@pytest.mark.parametrize(("name", "rows", "words"), MISNAMED + FAULTY)
def test_a_bad_file_of_a_past_round_is_left_out_with_a_warning(tmp_path, name, rows, words):
    hub = Hub(tmp_path).duel([1, 3]).observe((1, week(1), 0))
    hub.submit("b-high", 2, said(2, 1))
    hub.write(f"model-output/a-low/{name}", rows)
    (warning,) = hc.combine(tmp_path, rule="mean").summary["warnings"]
    assert f"{name} was left out" in warning and words in warning
    assert values(hub) == pytest.approx([1 / 2, 1, 1 / 3])


@pytest.mark.parametrize(
    ("name", "rows", "words"),
    [*FAULTY, (f"{week(1)}-a-low.parquet", said(1, 7), "different values .line 2 of .*csv and row 1 of")],
)
def test_a_bad_file_of_the_latest_round_is_refused_and_nothing_is_written(tmp_path, name, rows, words):
    hub = Hub(tmp_path / "hub").duel([1])
    hub.write(f"model-output/a-low/{name}", rows)
    refused(words, hub, rule="mean", output=tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["hub"]
    assert values(hub, ignore="a-low") == [1]


def test_a_team_whose_id_is_taken_by_mistake_is_not_declared_an_ensemble(tmp_path):
    hc.combine(Hub(tmp_path).duel([1]).root, rule="mean", output=tmp_path, model_id="a-low")
    assert not (tmp_path / "model-metadata").exists()


def test_a_forecast_that_a_guard_sets_aside_is_named(tmp_path):
    hub = Hub(tmp_path).observe(*((n, week(n), 100 + n % 3) for n in range(12)))
    for n in range(12):
        for model, miss in (("a-x", 1), ("b-x", -2), ("c-x", 3), ("d-x", 1e6 if n == 9 else -1)):
            hub.submit(model, n, said(n, 100 + miss, "mean"))
    summary = hc.combine(tmp_path).summary
    assert summary["set_aside"]["forecasts"] == 1 and "'d-x' forecasting 1,000,100" in summary["warnings"][0]


@pytest.mark.parametrize(
    ("old", "new"), [(",", ", "), ("\n", "\r\n"), (",06,", ",6,"), ("\n", "\n\n"), (",", ";")]
)
def test_a_file_that_is_saved_another_way_reads_the_same(tmp_path, old, new):
    hub = Hub(tmp_path).duel([1])
    path = hub.submit("b-high", 1, said(1, 3) + said(1, 5, horizon=1))
    path.write_bytes(path.read_text().replace(old, new).encode())
    assert values(hub, rule="mean") == [1.5, 5] and not codes(hub, "warning")


def test_a_file_that_is_cut_short_is_refused_with_its_line(tmp_path):
    hub = Hub(tmp_path).duel([1])
    path = hub.submit("b-high", 1, said(1, 3) + said(1, 5, horizon=1))
    path.write_text(path.read_text().rpartition(",")[0])
    refused("this row has 7 .line 3 of", hub, rule="mean")
