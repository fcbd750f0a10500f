"""`compare` gives what separate runs of `combine` would."""

import json

import polars as pl
import pytest
from click.testing import CliRunner
from reporting import asleep, classes, combined, points, quantiles

import hedgecast as hc
from hedgecast.cli import main
from hedgecast.tables import reading


def by_name(frame):
    return {row["name"]: row for row in frame.iter_rows(named=True)}


@pytest.mark.parametrize("table", [lambda: asleep(points(300, 3), "e1", 9, 99), quantiles, classes])
def test_each_row_is_a_run_of_combine(table):
    found = hc.compare(table(), rules=["median", "mlpoly"])
    assert found["loss"].is_sorted() and found.columns[:4] == ["name", "loss", "over_mean", "p_value"]
    for rule in ("mlpoly", "median"):
        row, summary = by_name(found)[rule], combined(table(), rule=rule).summary
        loss = summary["loss"]
        wanted = (
            loss["combined"],
            loss["combined"] / loss["mean"],
            summary["against_mean"]["chance"]["p_value"],
        )
        assert (row["loss"], row["over_mean"], row["p_value"]) == pytest.approx(wanted)
    assert by_name(found)["mean"]["loss"] == pytest.approx(loss["mean"])


def test_dropping_an_expert_is_ignoring_it_and_the_table_is_read_once(monkeypatch):
    table, loads, load = points(600), [], reading.load
    monkeypatch.setattr(reading, "load", lambda *arguments: loads.append(1) or load(*arguments))
    found = hc.compare(table, rules="mlpoly", without_each=True, loss="mae", prior={"e0": 2, "e1": 3})
    assert len(loads) == 1 and found["name"][-1] == "mlpoly without e0"
    rows = by_name(found)
    alone = combined(table, ignore="e0", loss="absolute", prior={"e1": 3}).summary["loss"]["combined"]
    assert rows["mlpoly without e0"]["loss"] == pytest.approx(alone)
    assert rows["mlpoly without e0"]["change"] == pytest.approx(alone / rows["mlpoly"]["loss"] - 1)
    assert rows["mlpoly without e0"]["p_value"] < 0.01


def test_rounds_that_only_the_dropped_expert_forecast_are_left_out():
    table = pl.DataFrame({"y": [0.0, 0.0], "A": [1.0, 10.0], "B": [3.0, None]})
    row = by_name(hc.compare(table, rules=["mean"], without_each=True, loss="mae"))["mean without A"]
    assert (row["rounds"], row["loss"], row["over_mean"], row["change"]) == (1, 3, 1.5, 0.5)


def test_the_reference_is_what_rules_are_tested_against():
    table = points(300)
    rows = by_name(hc.compare(table, rules=["mlpoly"], reference="e1"))
    summary = combined(table, reference="e1").summary
    assert rows["reference e1"]["loss"] == pytest.approx(((table["e1"] - table["y"]) ** 2).mean())
    assert rows["mlpoly"]["against"] == "reference e1"
    assert rows["mlpoly"]["p_value"] == pytest.approx(summary["against_reference"]["chance"]["p_value"])


def test_the_command(tmp_path):
    points(300).write_csv(table := tmp_path / "in.csv")
    command, out = (
        ["compare", str(table), "--rule", "mlpoly", "--rule", "median", "--without-each"],
        tmp_path / "o.csv",
    )
    said = CliRunner().invoke(main, [*command, "-o", str(out)])
    assert "mlpoly without one expert, cheapest first" in said.output and "mlpoly beat" in said.output
    ranking = json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)["ranking"]
    assert [row["loss"] for row in ranking] == pytest.approx(pl.read_csv(out)["loss"].to_list())
    before, refused = table.read_bytes(), CliRunner().invoke(main, [*command, "-o", str(table)])
    assert "would overwrite an input" in refused.output and table.read_bytes() == before


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (points, {"state": "s.db"}, "--state cannot be used with compare"),
        (points, {"rule": "mean"}, r"rules=\["),
        (lambda: points(experts=1), {"without_each": True}, "two experts"),
        (lambda: points().with_columns(y=None), {}, "nothing to compare"),
    ],
)
def test_refusals(table, options, words):
    with pytest.raises(hc.HedgecastError, match=words):
        hc.compare(table(), rules=["mlpoly"], **options)
