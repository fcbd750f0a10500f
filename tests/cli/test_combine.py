import json
import logging
import subprocess
import sys
import threading
from dataclasses import fields
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from combining import HALVING_RULE, halved
from rich.progress import Progress

from hedgecast import losses, rules
from hedgecast.cli import console, main
from hedgecast.cli.combine import combine
from hedgecast.tables import frames
from hedgecast.tables.files import read, write
from hedgecast.tables.options import Options

TEXT = "series,date,y,A,B\n06,01.03.2024,0,0,1\n06,02.03.2024,NA,0,1\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text(TEXT)


def run(*arguments, **keywords):
    return CliRunner().invoke(
        main, ["combine", "--rule", HALVING_RULE, "--loss", "absolute", *arguments], **keywords
    )


def test_the_options_are_the_keywords():
    options = {parameter.name: parameter for parameter in combine.params}
    assert options.keys() - {"files", "as_json"} == {field.name for field in fields(Options)}
    assert all(name in options["rule"].help for name in rules.RULES)
    assert all(name in options["loss"].help for name in losses.LOSSES)


def test_json_is_the_summary():
    result = run("in.csv", "--json", "-o", "out.parquet", "--weights", "weights.csv")
    assert json.loads(result.stdout) == halved("in.csv").summary
    assert pl.read_parquet("out.parquet").schema["date"] == pl.Date
    assert pl.read_csv("weights.csv").columns == ["series", "date", "expert", "weight", "offset", "next"]


def test_in_a_pipe_keys_keep_their_spelling_and_the_summary_steps_aside():
    result = run("-", "-o", "-", input=TEXT)
    assert result.stdout.splitlines()[:2] == ["series,date,y,A,B,hedgecast", "06,01.03.2024,0,0,1,0.5"]
    assert "Guarantee" in result.stderr
    assert run("in.csv", "-o", "-", "--json").exit_code == 2


@pytest.mark.parametrize(
    "arguments", [["--outcome", "sold"], ["--weights", "nowhere/w.csv"], ["missing.csv"]]
)
def test_a_refusal_has_no_traceback_and_leaves_the_output_alone(arguments):
    Path("out.csv").write_text("old")
    result = run("in.csv", "-o", "out.csv", *arguments)
    assert (result.exit_code, result.stdout, type(result.exception)) == (1, "", SystemExit)
    assert result.stderr.startswith("Error: ") and arguments[-1] in result.stderr
    assert Path("out.csv").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "out.csv"]


def test_files_written_by_r():
    Path("experts.csv").write_text('"gam.forecast","ar.forecast"\n0,1\n0,1\n')
    Path("targets.csv").write_text('"x"\n0\nNA\n')
    run("experts.csv", "--outcome-file", "targets.csv", "-o", "out.csv")
    assert pl.read_csv("out.csv")["hedgecast"].to_list() == pytest.approx([1 / 2, 1 / 3])

    rows = [f'"{i}",{q},"U",0,0,1,NA' for i, q in enumerate((1969.3, 1969.4, 1970.1, 1970.2), 1)]
    Path("survey.csv").write_text("\n".join(['"","year.quarter","variable","Truth","1","2","3"', *rows]))
    run("survey.csv", "--time", "year.quarter", "--series", "variable", "--ahead", "2", "-o", "out.csv")
    assert pl.read_csv("out.csv")["hedgecast"].to_list() == pytest.approx([1 / 2, 1 / 2, 1 / 3, 1 / 5])


def test_names_stay_text():
    pl.DataFrame({"y": [0], "x [a]": [0], "\x1b[2Jb": [1]}).write_parquet("in.parquet")
    printed = run("in.parquet", color=True).stdout
    assert "x [a]" in printed and "\x1b" not in printed


def test_warnings_reach_standard_error():
    Path("in.csv").write_text("y,A,copy\n1,2,1\n5,4,5\n3,3,3\n")
    assert "leak" in run("in.csv", "--json").stderr


def test_compiling_is_announced_once(capsys):
    with console.announcing():
        for _ in range(2):
            logging.getLogger("hedgecast.compiling").info("Compiling.")
    assert capsys.readouterr().err == "Compiling.\n"


def test_long_work_shows_progress_only_on_a_terminal(monkeypatch, capsys):
    with console.progress() as progress:
        assert progress is None
    monkeypatch.setattr(console, "PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    started, start = threading.Event(), Progress.start
    monkeypatch.setattr(Progress, "start", lambda bar: (start(bar), started.set()))
    with console.progress() as progress:
        progress("Learning", 1, 4)
        assert started.wait(600)
    shown = capsys.readouterr().err
    assert "Learning" in shown and "25%" in shown


@pytest.mark.parametrize("command", [[], ["combine"]])
def test_help_imports_nothing_heavy(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hedgecast", *command, "--help"],
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "combine" in done.stdout and "click" in imported
    assert not imported & {"numba", "polars", "scipy", "plotly", "rich"}


@pytest.mark.parametrize("plain_rows", [0, 150])
def test_decimal_commas_come_out_as_they_went_in(plain_rows):
    rows = [f"{time};NA;1;2" for time in range(plain_rows)]
    Path("in.csv").write_text("\n".join(["time;y;A;B", *rows, "200;1,5;1,25;2"]))
    assert run("in.csv", "-o", "out.csv", "--weights", "w.csv").exit_code == 0
    assert Path("out.csv").read_text().splitlines()[-1] == "200;1,5;1,25;2;1,625"
    assert "200;A;0,5;" in Path("w.csv").read_text()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "jsonl", "arrow"])
@pytest.mark.parametrize("name", ["^{}$", "^{}.*$", "*"])
@pytest.mark.parametrize("layout", ["wide", "long"])
def test_names_that_look_like_patterns_stay_text(suffix, name, layout):
    frame = pl.DataFrame({"s": "06", "t": ["25.03.2024", "26.03.2024"], "o": 0, "g": "x", "note": "Total"})
    frame = frame.with_columns(A=pl.lit("0"), B=1.0)
    if layout == "long":
        frame = frame.unpivot(["A", "B"], index=["s", "t", "o", "g", "note"], variable_name="expert")
    odd = {old: name.format(old) for old in ("s", "t", "o", "g", "note", "A", "B") if old in frame}
    odd = {"s": name} if name == "*" else odd
    new = {old: odd.get(old, old) for old in frame.columns}
    write.write(pl.DataFrame({new[column.name]: column for column in frame}), f"in.{suffix}")
    roles = {"series": new["s"], "time": new["t"], "outcome": new["o"], "by": new["g"]}
    files = {"output": f"out.{suffix}", "weights": f"w.{suffix}"}
    frame = read.read(f"in.{suffix}").frame
    for source in (f"in.{suffix}", [frame[:1], frame[1:]], frames.like(pd.DataFrame(), frame)):
        result = halved(source, **roles, **files)
        assert list(result.forecasts["hedgecast"]) == pytest.approx([1 / 2, 1 / 3])
        assert new["s"] in result.weights.columns and new["t"] in read.read(files["output"]).frame.columns


def test_outcomes_by_position_are_refused_if_empty_rows_shift_them():
    Path("in.csv").write_text("A,B\n0,1\n,\n0,1\n0,1\n")
    for outcomes, fine in (
        ("y\n0\n0\n1\n", 0),
        ("y,n\n0,a\n0,b\n,\n1,c\n", 0),
        ("y,n\n0,a\n,\n0,b\n1,c\n", 1),
    ):
        Path("y.csv").write_text(outcomes)
        result = run("in.csv", "--outcome-file", "y.csv")
        assert (
            result.exit_code == 0
            if fine
            else "empty rows in the same places" in " ".join(result.stderr.split())
        )


def test_without_an_output_the_forecasts_still_to_come_are_shown():
    shown = run("in.csv").stdout.split("1 round with no outcome yet:")[1]
    assert shown.split() == ["series", "time", "hedgecast", "06", "2024-03-02", "0.33333"]
    assert "Forecasts  " not in run("in.csv", "-o", "out.csv").stdout


def test_a_loss_of_ones_own_is_imported():
    Path("shop_losses.py").write_text("def double(y, p):\n    return 2 * abs(y - p)\n")
    assert run("in.csv", "--loss", "shop_losses:double", "-o", "out.csv").exit_code == 0
    assert pl.read_csv("out.csv")["hedgecast"].to_list() == pytest.approx([1 / 2, 1 / 5])


def test_a_plain_run_imports_only_what_it_uses():
    command = [sys.executable, "-v", "-m", "hedgecast", "combine", "in.csv", "--rule=median", "-o", "o.csv"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split("'")
    assert "hedgecast.rules.median" in imported
    assert not {"hedgecast.rules.vovk", "hedgecast.engine.combiner", "scipy.optimize", "plotly"} & set(
        imported
    )
