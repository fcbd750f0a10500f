"""Small jobs run as plain Python, and large or recurring ones as machine code."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numba.core import event

import hedgecast as hc
from hedgecast.cli import main
from hedgecast.compiled import Cost, Kernel, always_compiling
from hedgecast.compiled.cache import Cache
from hedgecast.engine import learner, loop

EXAMPLE = Path(__file__).parents[2] / "examples" / "el_nino.csv"
# Runs a command, and then prints how many functions Numba compiled for it.
COUNTING = """
import sys
from numba.core import event
from hedgecast.cli import main
with event.install_recorder("numba:compile") as compilations:
    main(sys.argv[1:], standalone_mode=False)
print(len(compilations.buffer), file=sys.stderr)
"""


def command(cache, setting, *arguments):
    """What the command printed, and whether it compiled anything."""
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache), "HEDGECAST_COMPILE": setting}
    done = subprocess.run(
        [sys.executable, "-c", COUNTING, *arguments], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr.split()[-1] != "0"


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HEDGECAST_COMPILE", "auto")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(loop, "_loops", {})


@pytest.fixture
def table(tmp_path):
    pl.read_csv(EXAMPLE).head(150).write_csv(path := tmp_path / "table.csv")
    return path


def in_a_new_process():
    """A kernel that takes a second to compile. It is told its seconds of work, and says how it ran."""

    def plain(seconds):
        return "plain"

    cache = Cache(plain, "", [plain], "a processor")
    return Kernel(plain, lambda seconds: "compiled", Cost(lambda seconds: 1e6 * seconds), cache)


def test_a_large_job_compiles_at_once_and_small_ones_when_they_add_up(empty_cache):
    large = in_a_new_process()
    assert [large(1.5), large(0.001)] == ["compiled", "compiled"]
    small = in_a_new_process()
    assert [small(0.3) for _ in range(5)] == 3 * ["plain"] + 2 * ["compiled"]


def test_a_job_that_recurs_does_not_stay_slow(empty_cache):
    assert [in_a_new_process()(0.125) for _ in range(5)] == 3 * ["plain"] + 2 * ["compiled"]


def test_compiling_can_be_required(empty_cache, monkeypatch):
    with always_compiling():
        assert in_a_new_process()(0.0) == "compiled"
    assert in_a_new_process()(0.0) == "plain"
    monkeypatch.setenv("HEDGECAST_COMPILE", "always")
    assert in_a_new_process()(0.0) == "compiled"
    monkeypatch.setenv("HEDGECAST_COMPILE", "yes")
    with pytest.raises(hc.HedgecastError, match="auto or always"):
        in_a_new_process()(0.0)


def test_a_run_never_changes_form_between_its_chunks(empty_cache, monkeypatch):
    forms = []

    def recorded(function, *arguments, plain):
        def form(name):
            return lambda events, *rest: forms.append((name, events.size)) or plain(events, *rest)

        cost = Cost(lambda events, *_: 1e4 * len(events))  # A hundred events cost as much as compiling.
        return Kernel(form("plain"), form("compiled"), cost, Cache(function, "", [function], "a processor"))

    monkeypatch.setattr(loop, "kernel", recorded)
    monkeypatch.setattr(learner, "CHUNK_CELLS", 1)
    for rounds, expected in ((40, "plain"), (20, "compiled")):
        forms.clear()
        hc.replay(np.ones((rounds, 2)), np.ones(rounds), "mean")
        assert forms[: 2 * rounds] == 2 * rounds * [(expected, 1)]


SWEEPS = {
    "eta": [{"rule": f"hedge:eta={eta}"} for eta in (0.1, 3)],
    "switches": [{"rule": f"mlpoly:{one}"} for one in ("gradient=true", "gradient=false", "forgetting=0.5")],
    "members": [{"rule": hc.rules.Stack([hc.rules.Mean(), hc.rules.Hedge(eta=eta)])} for eta in (0.1, 3)],
    "prior": [{"rule": "mlpoly", "prior": prior} for prior in ([1, 1, 1], [1, 5, 1])],
    "loss": [{"rule": "mlpoly", "loss": f"pinball:{level}"} for level in (0.1, 0.9)],
    "own loss": [{"rule": "adahedge", "loss": lambda y, p, k=k: abs(y - p) ** k} for k in (2, 4)],
    "level": [{"rule": "mean", "level": level} for level in (50, 90)],
}


@pytest.mark.parametrize("sweep", SWEEPS)
def test_an_uncompiled_run_does_not_take_the_settings_of_an_earlier_one(empty_cache, monkeypatch, sweep):
    monkeypatch.setattr(loop, "_cost", lambda nodes: Cost(lambda *_: 0.0))
    x, y = np.random.default_rng(0).random((12, 3)), np.linspace(0, 1, 12)

    def issued(options):
        run = hc.replay(x, y, **options)
        return np.nan_to_num(np.column_stack([run.predictions, *run.intervals.values()])).tolist()

    in_a_row = [issued(options) for options in SWEEPS[sweep]]
    for options, result in zip(SWEEPS[sweep], in_a_row, strict=True):
        loop._loops.clear()
        assert issued(options) == result and in_a_row.count(result) == 1


def test_a_combiner_turns_to_bare_machine_code_and_loses_nothing(empty_cache, monkeypatch):
    monkeypatch.setattr(loop, "_cost", lambda nodes: Cost(lambda *_: 2e4))
    rng, model, issued, compiled = np.random.default_rng(0), hc.Combiner("mlpoly"), [], []
    x, y = rng.normal(size=(50, 3)), rng.normal(size=50)
    with event.install_recorder("numba:compile") as compilations:
        for forecasts, outcome in zip(x, y, strict=True):
            issued.append(model.predict(forecasts))
            model.update(forecasts, outcome)
            compiled.append(bool(compilations.buffer))
    assert not compiled[10] and compiled[-1]
    assert type(model._stream.quick._loop) is type(len)
    assert issued == pytest.approx(hc.replay(x, y, "mlpoly").predictions, rel=1e-10)


def test_the_first_run_compiles_nothing_and_gives_the_same_forecasts(table, tmp_path):
    options = "--level", "80", "--never-worse-than", "5%", "--report", tmp_path / "report.html", "--json"
    summary, compiled = command(tmp_path, "auto", "combine", table, *options, "-o", tmp_path / "out.parquet")
    assert not compiled
    expected = hc.combine(table, level=[80], never_worse_than=0.05)
    assert json.loads(summary)["regret"] == pytest.approx(expected.summary["regret"], rel=1e-8)
    columns = "hedgecast", "hedgecast-lo-80", "hedgecast-hi-80"
    ours, theirs = (
        one.select(columns) for one in (pl.read_parquet(tmp_path / "out.parquet"), expected.forecasts)
    )
    np.testing.assert_allclose(ours.to_numpy(), theirs.to_numpy(), rtol=1e-8)


def test_after_the_compile_command_a_job_finds_all_that_it_needs(table, tmp_path):
    said, compiled = command(tmp_path, "auto", "compile", "--rule", "mean", "--loss", "mse")
    assert compiled and "Ready: mean for points, under squared loss." in said and str(tmp_path) in said
    job = "combine", table, "--rule", "mean", "--level", "80,95", "--never-worse-than", "5%"
    assert not command(tmp_path, "always", *job, "--state", tmp_path / "state.db")[1]

    counts = {path: path.stat().st_size for path in tmp_path.rglob("*.spent")}
    command(tmp_path, "auto", *job)
    assert {path: path.stat().st_size for path in tmp_path.rglob("*.spent")} == counts, (
        "it ran as plain Python"
    )


def test_the_compile_command_fails_if_it_can_keep_nothing(table, monkeypatch):
    assert (
        "was not compiled" in CliRunner().invoke(main, ["compile", "--rule", "ridge", "--loss", "mae"]).output
    )
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(table))  # a file, where a folder is needed
    refused = CliRunner().invoke(main, ["compile"])
    assert refused.exit_code == 1 and "NUMBA_CACHE_DIR" in refused.output
