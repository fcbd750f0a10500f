"""`combine --state` and `hedgecast state`."""

import io
import json

import polars as pl
import pytest
from click.testing import CliRunner
from combining import HALVING_RULE

from hedgecast.cli import main


def command(*arguments, code=0, **keywords):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False, **keywords)
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(autouse=True)
def three_days(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = "series,time,y,A,B\n[red]06,2025-01-01,0,0,1\n[red]06,2025-01-02,,0,1\n"
    command("combine", "-", "--state", "s.db", "--rule", HALVING_RULE, "--loss", "absolute", input=first)
    command("combine", "-", "--state", "s.db", input="series,time,y\n[red]06,2025-01-02,0\n")
    (tmp_path / "today.csv").write_text("series,time,A,B\n[red]06,2025-01-03,0,1\n")
    return command("combine", "today.csv", "--state", "s.db", "-o", "out.csv", "--weights", "weights.csv")


def test_the_daily_job(three_days):
    assert pl.read_csv("out.csv")["hedgecast"].to_list() == pytest.approx([1 / 5])
    assert pl.read_csv("weights.csv")["weight"].to_list() == pytest.approx([4 / 5, 1 / 5] * 2)
    assert "over 3 rounds" in three_days.stdout and "1 new round and 0 new outcomes" in three_days.stdout
    summary = json.loads(command("combine", "today.csv", "--state", "s.db", "--json").stdout)
    assert summary["loss"]["combined"] == pytest.approx((1 / 2 + 1 / 3) / 2)
    assert summary["state"]["repeated_rounds"] == 1


def test_show(tmp_path):
    before = (tmp_path / "s.db").read_bytes()
    shown = json.loads(command("state", "show", "s.db", "--json").stdout)
    assert (shown["rounds"], shown["scored"]) == (3, 2)
    assert {row["expert"]: row["weight"] for row in shown["weights"]} == pytest.approx({"A": 0.8, "B": 0.2})
    assert shown["pending"] == [{"series": "[red]06", "time": "2025-01-03", "origin": "2025-01-02"}]
    text = command("state", "show", "s.db", "--weights", "all.csv").stdout
    assert "series [red]06: A 0.80, B 0.20" in text and "series [red]06: 1 at 2025-01-03" in text
    assert pl.read_csv("all.csv").height == 8 and (tmp_path / "s.db").read_bytes() == before


@pytest.mark.parametrize("how", [("state", "show", "s.db"), ("combine", "today.csv", "--state", "s.db")])
def test_a_report_shows_the_whole_history(tmp_path, how):
    command(*how, "--report", "report.html")
    assert "2025-01-01" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("stream", ["-", "/dev/stdout"])
def test_weights_on_standard_output_are_alone_there(stream):
    shown = command("state", "show", "s.db", "--weights", stream)
    assert "over 3 rounds" in shown.stderr and "over 3 rounds" not in shown.stdout
    assert pl.read_csv(io.StringIO(shown.stdout)).height == 8
    assert "cannot both" in command("state", "show", "s.db", "--weights", stream, "--json", code=2).stderr


def test_show_hides_no_weights():
    experts = {f"e{i}": float(i) + 0.5 for i in range(9)}
    pl.DataFrame({"series": [f"s{i}" for i in range(40)], "time": 1, **experts}).write_csv("many.csv")
    command("combine", "many.csv", "--state", "many.db", "--rule", "mean")
    assert command("state", "show", "many.db").stdout.count(" 0.11") == 40 * 9


def test_export():
    facts = pl.read_csv(io.StringIO(command("state", "export", "s.db").stdout))
    assert facts.filter(fact="issued")["value"].to_list() == pytest.approx([1 / 2, 1 / 3, 1 / 5])
    assert facts.filter(fact="forecast")["expert"].to_list() == ["A", "B"] * 3
    assert facts.filter(fact="outcome").select("time", "value", "run").rows() == [
        ("2025-01-01", 0, 0),
        ("2025-01-02", 0, 1),
    ]
    assert "loss=absolute" in facts["setting"]
    assert json.loads(command("state", "export", "s.db", "--json").stdout) == facts.to_dicts()
    command("state", "export", "s.db", "-o", "facts.parquet")
    assert pl.read_parquet("facts.parquet")["time"].dtype == pl.Date


def test_refusals(tmp_path):
    assert "no state file" in command("state", "show", "other.db", code=1).stderr
    assert not (tmp_path / "other.db").exists()
    assert "would overwrite" in command("state", "export", "s.db", "-o", "./s.db", code=1).stderr
    assert (
        "--ahead 2 conflicts"
        in command("combine", "today.csv", "--state", "s.db", "--ahead", "2", code=1).stderr
    )


def test_outcomes_alone_leave_no_forecasts_to_save():
    told = command("combine", "-", "--state", "s.db", input="series,time,y\n[red]06,2025-01-03,0\n")
    assert "-o FILE" not in told.output


def test_a_loss_of_ones_own_is_passed_again(tmp_path):
    (tmp_path / "grid_losses.py").write_text("def miss(y, p):\n    return abs(y - p)\n")
    command("combine", "today.csv", "--state", "own.db", "--rule", "mean", "--loss", "grid_losses:miss")
    assert "Pass it again" in command("state", "show", "own.db", code=1).stderr
    assert "A 0.50, B 0.50" in command("state", "show", "own.db", "--loss", "grid_losses:miss").stdout
