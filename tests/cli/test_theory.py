import json
import math
import subprocess
import sys

import pytest
from click.testing import CliRunner

from hedgecast import theory
from hedgecast.cli import main
from hedgecast.report import plotly_html, theory_figures


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(main, ["theory", *line.split()], catch_exceptions=False)


def facts(line):
    result = run(line + " --json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout, parse_constant=pytest.fail)


def test_loss():
    found = facts("loss absolute --c 1")
    assert (found["regime"], found["c"], found["exact"], found["realizable"]) == (
        "sqrt",
        "Infinity",
        True,
        False,
    )
    assert found["witness"]["lo"] > found["witness"]["hi"]
    assert "never fails" in run("loss --loss squared --c 0.5").stdout
    assert "not a finite number" in run("loss percentage").stdout


def test_a_users_loss_is_imported(tmp_path):
    (tmp_path / "own_losses.py").write_text("def cubic(y, p):\n    return abs(y - p) ** 3\n")
    found = facts("loss own_losses:cubic")
    assert (found["regime"], found["exact"]) == ("log", False)
    assert found["c"] == pytest.approx(3 / 16, rel=1e-4)


def test_text_is_never_evaluated(tmp_path):
    for text in ("open('made','w')", "builtins:open('made','w')"):
        assert "no loss called" in run(f"loss {text}").stderr
    assert not list(tmp_path.iterdir())


def test_value_and_bounds():
    found = facts("value absolute --experts 3 --rounds 4")
    assert found["lower"] <= found["value"] == 17 / 16 <= found["upper"]
    table = facts("bounds absolute -N 1e12 -T 1e6")
    assert table["lower"] == theory.lower_bound("absolute", 10**12, 10**6)
    assert [row["side"] for row in table["bounds"]] == ["upper"] * 5 + ["lower"] * 2
    text = run("bounds absolute -N 1e12 -T 1e6").stdout
    assert all(row["theorem"] in text for row in table["bounds"])


def test_static_experts_come_from_a_file(tmp_path):
    (tmp_path / "advice.csv").write_text("a,b\n0,1\n0.5,1\n")
    assert facts("value absolute --advice advice.csv")["value"] == 0.5
    assert facts("bounds absolute --advice advice.csv")["lower"] == 0.5
    (tmp_path / "advice.csv").write_text("a,b\n0,1\n0.5,37\n")
    assert "line 3" in run("value absolute --advice advice.csv").stderr


def test_duel():
    found = facts("duel absolute -N 3 -T 10 --adversary optimal")
    assert found["lower"] < found["regret"] == found["bound"] == 1713 / 1024 < found["upper"]
    trace = facts("duel squared -N 4 -T 3 --rule vovk --trace")["trace"]
    assert trace["potential"][0] == pytest.approx(
        trace[f"delta{trace['outcome'][0]:.0f}"][0] - math.log(4) / 2
    )
    assert "delta1" in run("duel squared -N 4 -T 3 --rule vovk --trace").stdout
    assert "no expert stayed perfect" in run("duel zero-one -N 2 -T 9 --rule halving").stdout


@pytest.mark.parametrize(
    "line", ["loss log", "value absolute -N 3 -T 9", "bounds log -N 3 -T 9", "duel log -N 3 -T 9"]
)
def test_plots_are_self_contained(line, tmp_path):
    assert run(line + " --plot out.html").exit_code == 0
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert '"showSendToCloud": false' in page
    assert page.count("* plotly.js v") == 1
    assert "<script src" not in page


def test_names_stay_text_in_a_plot():
    figure = theory_figures.ratios({"<b>x</b>": theory.analyze("log")})
    assert figure["data"][0]["name"].startswith("&lt;b&gt;x")
    assert "<title>&lt;b&gt;" in plotly_html.page("<b>", [])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("value absolute -N 50 -T 500", "V is at least"),
        ("value absolute -N many -T 5", "whole number"),
        ("value absolute -N 3", "--rounds"),
        ("bounds -N 3 -T 3", "Name one loss"),
        ("loss no_such_module:f", "Cannot import"),
        ("loss math:pi", "not a function"),
        ("loss squared --eta -1", "positive"),
        ("duel absolute -N 2 -T 2 --rule vovk:c=1,eta=1", "at least 0.620114507 and at most 0.379885493"),
    ],
)
def test_a_refusal_leaves_the_plot_alone(line, words, tmp_path):
    (tmp_path / "out.html").write_text("old")
    result = run(line + " --plot out.html")
    assert result.exit_code != 0
    assert words in result.stderr
    assert (tmp_path / "out.html").read_text() == "old"


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from hedgecast.cli import main;"
        "main(['theory', 'duel', '--help'], standalone_mode=False);"
        "sys.exit(any(name in sys.modules for name in ('numba', 'scipy', 'plotly', 'polars')))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=False).returncode == 0


def test_a_duel_needs_no_rule_where_the_game_is_not_solved():
    assert facts("duel squared -N 4 -T 3")["rule"] == "vovk"
    assert facts("duel absolute -N 3 -T 3")["rule"] == "optimal"
    assert "too large" in run("duel squared -N 9 -T 5 --rule optimal").stderr


def test_a_bound_or_a_value_does_not_wait_for_libraries_that_it_does_not_use():
    for question in ("value absolute -N 3 -T 20", "bounds squared -N 1000 -T 30"):
        command = [sys.executable, "-X", "importtime", "-m", "hedgecast", "theory", *question.split()]
        imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
        assert "numba" in imported
        assert not {"scipy.optimize", "polars", "plotly"} & set(imported)


def test_a_game_with_nothing_to_regret_says_so():
    shown = run("value absolute --experts 1 --rounds 1").stdout
    assert "with 1 expert and 1 round\n" in shown and "splitting" not in shown
