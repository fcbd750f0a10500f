"""A real cluster of two processes on loopback, against one process."""

import json
import os
import signal
import socket
import sys
from datetime import date, datetime, timedelta
from time import monotonic, sleep

import dask.config
import numpy as np
import polars as pl
import psutil
import pytest
from click.testing import CliRunner
from distributed import Client
from polars.testing import assert_frame_equal

import hedgecast as hc
from hedgecast.cli import main
from hedgecast.jobs import dispatch
from hedgecast.jobs.cluster import client as cluster_client
from hedgecast.tables.options import Options


@pytest.fixture(scope="module")
def client():
    with cluster_client.local(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(cluster_client, "_LARGEST", 6000)


def panel(series=12, rounds=40):
    """Ragged series in four regions, with an expert who sleeps."""
    rng = np.random.default_rng(0)
    s, t = np.divmod(np.arange(series * rounds), rounds)
    y = 20 + s + rng.normal(size=s.size)
    frame = pl.DataFrame(
        {"series": [f"s{i:02}" for i in s], "region": [f"r{i % 4}" for i in s], "time": t, "y": y}
    )
    experts = {name: y + rng.normal(i / 2, 1 + (s + i) % 3) for i, name in enumerate("ABC")}
    frame = frame.with_columns(**experts).with_columns(C=pl.when(pl.col("time") % 7 > 0).then("C"))
    return frame.filter((t >= s) & (t < rounds - s % 5))


def stored(frame, folder, files=3, shuffle=True):
    folder.mkdir()
    frame = frame.sample(fraction=1, shuffle=shuffle, seed=1) if shuffle else frame
    for number, part in enumerate(frame.iter_slices(-(-frame.height // files))):
        part.write_parquet(folder / f"part-{number}.parquet")
    return folder


def flat(value, path=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {name: leaf for key, item in items for name, leaf in flat(item, f"{path}/{key}").items()}
    return {path: value}


def nearly(summary):
    leaves = flat(summary).items()
    return {key: pytest.approx(x, rel=1e-6, abs=1e-7) if isinstance(x, float) else x for key, x in leaves}


def same_rows(ours, theirs):
    order = [
        name
        for name, dtype in theirs.schema.items()
        if not dtype.is_float() or name in ("time", "quantile", "A")
    ]
    assert_frame_equal(ours.collect().sort(order), theirs.sort(order), rel_tol=1e-9)


def agree(folder, client, progress=None, weights=False, **options):
    """Assert the same forecasts and summary as one process, and return both results."""
    one, out = hc.combine(folder, **options), folder.with_name("out")
    options |= {"weights": folder.with_name("weights")} if weights else {}
    many = dispatch.run(folder, Options(cluster=client.scheduler.address, output=out, **options), progress)
    same_rows(many.forecasts, one.forecasts)
    assert flat(many.summary) == nearly(one.summary)
    assert len(list(out.iterdir())) > 1 and not list(folder.parent.glob("**/.*"))
    return one, many


def test_learned_intervals_are_those_of_one_process(tmp_path, client):
    frame = panel().with_columns(**{"A-lo-80": pl.col("A") - 1, "A-hi-80": pl.col("A") + 1})
    one, many = agree(
        stored(frame, tmp_path / "in"), client, weights=True, rule="mlpoly", pool="region", level=95
    )
    same_rows(many.weights, one.weights)
    assert type(many) is type(one) and str(many).startswith("Combined 3 experts")
    with pytest.raises(hc.HedgecastError, match="--cluster has only sums"):
        many.report(tmp_path / "report.html")
    assert [interval["level"] for interval in many.summary["quantiles"]["coverage"]] == [0.8, 0.95]


def dated(frame, unit, start=datetime(2024, 1, 1)):
    return frame.with_columns(time=pl.lit(start).dt.offset_by(pl.col("time").cast(pl.String) + unit))


def long(frame, **parts):
    """Expert C and the last of the parts are in one series only."""
    frame = frame.unpivot(["A", "B", "C"], index=["series", "time", "y"], variable_name="expert").drop_nulls()
    frame = frame.join(pl.DataFrame(parts), how="cross")
    ((name, values),) = parts.items()
    return frame.filter(
        (pl.col("series") == "s03") | ((pl.col("expert") != "C") & (pl.col(name) != values[-1]))
    )


@pytest.mark.parametrize(
    "options",
    [
        {"rule": "mlpoly"},
        {"pool": "none"},
        {"pool": "region", "ahead": 3},
        {"rule": "mlpoly", "loss": "absolute", "lag": 2},
        {"rule": "mlpoly", "pool": "region", "never_worse_than": 0.05, "reference": "C", "ignore": "C"},
        {"rule": "mlpoly", "pool": "region", "never_worse_than": 0.05, "promise_each_series": True},
    ],
    ids=str,
)
def test_shuffled_files_give_the_answer_of_one_process(tmp_path, client, options):
    agree(stored(panel(), tmp_path / "in"), client, **options)


@pytest.mark.parametrize("clock", ["hours", "fractions", "none"])
def test_partitions_share_one_clock(tmp_path, client, clock):
    frame = {
        "hours": dated(panel(), "h"),
        "fractions": panel().with_columns(pl.col("time") / 4),
        "none": panel().drop("time"),
    }
    one, _ = agree(stored(frame[clock], tmp_path / "in"), client, rule="mlpoly", ahead=2)
    assert one.summary["against_mean"]["chance"]


def test_horizons_are_counted_in_the_whole_panels_steps(tmp_path, client):
    """Alone, the series with every other day would count in steps of two."""
    frame = panel().filter((pl.col("series") == "s00") | (pl.col("time") % 2 == 0))
    frame = dated(frame, "d", date(2024, 1, 1))
    frame = pl.concat(frame.with_columns(origin=pl.col("time") - timedelta(days)) for days in (2, 4))
    one, many = agree(stored(frame, tmp_path / "in"), client, rule="mlpoly", by="horizon", weights=True)
    assert set(one.weights["horizon"]) == {2, 4}
    same_rows(many.weights, one.weights)


def test_one_series_that_is_forecast_within_its_days_settles_it_for_all(tmp_path, client):
    hours = pl.when(pl.col("series") == "s03").then(15).otherwise(24)
    frame = dated(panel(), "d").with_columns(origin=pl.col("time") - pl.duration(hours=hours))
    one, _ = agree(stored(frame, tmp_path / "in"), client, rule="mlpoly")
    assert "when its period is over" in one.summary["timing"][-1]


def test_a_nixtla_frame_with_intervals_and_rows_to_forecast(tmp_path, client):
    frame = panel().rename({"series": "unique_id", "time": "ds"})
    ahead = (pl.col("ds") > 36) | (pl.col("unique_id") == "s04")
    frame = frame.with_columns(
        y=pl.when(~ahead).then("y"),
        cutoff=pl.when(~ahead).then(pl.col("ds") - 1),
        **{f"{m}-{side}-80": pl.col(m) + by for m in "AB" for side, by in (("lo", -2), ("hi", 2))},
    )
    one, _ = agree(stored(frame, tmp_path / "in"), client, rule="mlpoly", pool="region", lag=3)
    assert one.summary["quantiles"] and "last outcome" in one.summary["timing"][1]


def test_corrected_outcomes_are_counted_over_the_panel(tmp_path, client):
    first = panel().with_columns(known_at=pl.col("time"))
    again = first.filter(pl.col("time") == 20, pl.col("series") < "s05").with_columns(
        pl.col("y") + 1, known_at=25
    )
    one, _ = agree(
        stored(pl.concat([first, again], how="vertical_relaxed"), tmp_path / "in"), client, rule="mlpoly"
    )
    assert "corrected outcome: 5" in one.summary["notes"][0]


def test_experts_and_levels_that_most_partitions_never_see(tmp_path, client):
    frame = long(panel(6, 20), quantile=[0.25, 0.75, 0.5]).with_columns(
        pl.col("value") + 4 * pl.col("quantile") - 2
    )
    folder = stored(frame, tmp_path / "in")
    assert agree(folder, client, rule="mlpoly", prior="C=3")[0].summary["experts"] == 3
    assert agree(folder, client, rule="mlpoly", ignore="C")[0].summary["experts"] == 2


def test_classes_that_most_partitions_never_see(tmp_path, client):
    frame = long(panel(6, 20), **{"class": ["up", "down", "crash"]})
    chance = (pl.col("value") * pl.col("class").str.len_chars()).sin().abs() + 0.1
    frame = frame.with_columns(
        value=chance / chance.sum().over("series", "time", "expert"),
        y=pl.when(pl.col("y") % 1 < 0.4).then(pl.lit("up")).otherwise(pl.lit("down")),
    )
    agree(stored(frame, tmp_path / "in"), client, rule="mlpoly")


def test_a_wide_table_of_odds_whose_outcomes_differ_by_series(tmp_path, client):
    frame = panel().select(
        "series", "time", y=pl.when(pl.col("series") == "s02").then(pl.lit("D")).otherwise(pl.lit("H"))
    )
    prices = {"oneH": 2.0, "oneD": 3.0, "oneA": 4.0, "twoH": 3.0, "twoD": 3.0, "twoA": 2.5}
    agree(stored(frame.with_columns(**prices), tmp_path / "in"), client, rule="mlpoly", odds=True)


def test_roles_are_settled_once(tmp_path, client):
    """`week` is a whole number in most series, and `id` in all. Files differ in their columns and types."""
    week = pl.col("y").round() + 0.5 * (pl.col("series") == "s07")
    frame = panel().with_columns(week=week, id=pl.int_range(pl.len())).cast({"time": pl.Int32})
    folder = stored(frame.filter(pl.col("time") < 30), tmp_path / "in")
    late = (
        frame.filter(pl.col("time") >= 30).cast({"time": pl.Int64}).drop("B").with_columns(D=pl.col("A") + 1)
    )
    late.write_parquet(folder / "part-9.parquet")
    assert agree(folder, client, rule="mlpoly")[0].summary["roles"]["experts"] == ["A", "B", "C", "week", "D"]


def test_a_column_that_the_sample_would_miss_keeps_its_fractions(tmp_path, client, monkeypatch):
    monkeypatch.setattr("hedgecast.jobs.cluster.job.SAMPLE_BYTES", 1000)
    monkeypatch.setattr(cluster_client, "_LARGEST", 1e6)
    frame = panel(12, 300)
    folder = stored(frame[:2500].cast({"B": pl.Int64}), tmp_path / "in", 1)
    frame[2500:].with_columns(B=pl.when(pl.int_range(pl.len()) == 7).then("B")).write_parquet(
        folder / "z.parquet"
    )
    agree(folder, client, rule="mlpoly")


def test_a_best_mix_from_a_sample_is_scored_on_all_rounds(tmp_path, client, monkeypatch):
    monkeypatch.setattr(cluster_client, "_LARGEST", 1e6)
    one, _ = agree(
        stored(dated(panel(40, 1000), "h"), tmp_path / "in"), client, rule="mlpoly", loss="absolute", ahead=1
    )
    assert not one.summary["best_mix"]["exact"]


def test_hive_folders_name_the_series_with_or_without_a_cluster(tmp_path, client):
    for (name,), part in panel().group_by("series"):
        (tmp_path / "in" / f"series={name}").mkdir(parents=True)
        part.drop("series").write_parquet(tmp_path / "in" / f"series={name}" / "0.parquet")
    (tmp_path / "in" / "_SUCCESS").touch()
    one, _ = agree(tmp_path / "in", client, rule="mlpoly")
    assert one.summary["loss"] == pytest.approx(hc.combine(panel(), rule="mlpoly").summary["loss"])
    with pytest.raises(hc.HedgecastError, match="inside the input folder"):
        hc.combine(tmp_path / "in", output=tmp_path / "in" / "out.parquet")


@pytest.mark.parametrize("stage", ["Shuffling", "Learning"])
def test_a_worker_killed_part_way_changes_nothing(tmp_path, client, stage):
    client.wait_for_workers(2)
    before, killed = {pid: address for address, pid in client.run(os.getpid).items()}, []

    def kill(now, done, total):
        if now == stage and done == 1 and not killed:
            killed.append(min(before))
            os.kill(killed[0], signal.SIGKILL)

    agree(stored(panel(40), tmp_path / "in"), client, kill, rule="mlpoly")
    assert killed
    # Later tests need the new worker to be up, and the scheduler to have forgotten the old one.
    deadline = monotonic() + 300
    while psutil.pid_exists(killed[0]) or before[killed[0]] in client.nthreads():
        assert monotonic() < deadline
        sleep(0.05)
    client.wait_for_workers(2)


@pytest.mark.parametrize("earlier", [False, True])
def test_a_failed_job_leaves_nothing_that_looks_finished(tmp_path, client, earlier):
    folder, options = (
        stored(panel(), tmp_path / "in"),
        {"rule": "mlpoly", "cluster": client, "output": tmp_path / "out"},
    )
    if earlier:
        hc.combine(folder, **options)
    panel()[:2].with_columns(time=pl.Series([90, 91]), A=pl.Series([1.0, np.inf])).write_parquet(
        folder / "z.parquet"
    )
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    with pytest.raises(
        hc.HedgecastError, match=r"is inf \(row 2 of .*z\.parquet: series 's00', time 91, expert 'A'"
    ):
        hc.combine(folder, **options)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_a_rerun_replaces_our_files_and_never_those_of_others(tmp_path, client):
    folder, out = stored(panel(), tmp_path / "in"), tmp_path / "out"
    out.mkdir()
    panel().write_parquet(out / "hedgecast-00099.parquet")
    hc.combine(folder, rule="mlpoly", cluster=client, output=out)
    assert pl.read_parquet(out).height == panel().height
    (out / "notes.txt").write_text("mine")
    with pytest.raises(hc.HedgecastError, match=r"holds notes\.txt"):
        hc.combine(folder, rule="mlpoly", cluster=client, output=out)
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"rule": "auto"}, "--pool none .* or --pool COL"),
        ({"pool": "all"}, "cannot be split"),
        ({"pool": "time"}, "has two values in column 'time'"),
        ({"state": "s.db"}, "--state cannot be used with --cluster"),
        ({"report": "r.html"}, "--report cannot be used with --cluster"),
        ({"outcome_file": "y.csv"}, "--outcome-file cannot be used with --cluster"),
        ({"output": None}, "needs -o FOLDER"),
        ({"output": "out.csv"}, "is a folder of Parquet files"),
        ({"output": "."}, "overlaps an input"),
        ({"cluster": "yes"}, "takes local, or an address"),
    ],
    ids=str,
)
def test_what_cannot_work_is_refused_by_name(tmp_path, client, monkeypatch, options, match):
    monkeypatch.chdir(tmp_path)
    folder = stored(panel(), tmp_path / "in")
    with pytest.raises(hc.HedgecastError, match=match):
        hc.combine(folder, **{"rule": "mlpoly", "cluster": client, "output": "out", **options})
    assert list(tmp_path.iterdir()) == [folder]


def test_a_scheduler_that_does_not_answer_is_named(tmp_path):
    folder = stored(panel(), tmp_path / "in")
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "300ms"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(hc.HedgecastError, match=f"Cannot reach a Dask scheduler at {address}"):
            hc.combine(folder, rule="mlpoly", cluster=address, output=tmp_path / "out")
    assert list(tmp_path.iterdir()) == [folder]


def test_a_local_cluster_listens_on_loopback_only(client):
    client.wait_for_workers(2)
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    hosts = {
        one.laddr.ip for process in processes for one in process.net_connections() if one.status == "LISTEN"
    }
    assert hosts == {"127.0.0.1"} and len(processes) == 3


def test_workers_of_another_release_are_refused(tmp_path, client, monkeypatch):
    theirs = hc.__version__
    monkeypatch.setattr(hc, "__version__", "99.0")
    with pytest.raises(
        hc.HedgecastError, match=f"A worker has hedgecast {theirs}, and this process has 99.0"
    ):
        hc.combine(stored(panel(), tmp_path / "in"), rule="mean", cluster=client, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_command_starts_its_own_cluster(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    monkeypatch.setenv("MKL_NUM_THREADS", "3")
    environment = dict(os.environ)
    folder = stored(panel(), tmp_path / "in")
    arguments = ["combine", str(folder), "--rule", "mlpoly", "--json"]
    many = CliRunner().invoke(
        main, [*arguments, "-o", str(tmp_path / "out"), "--cluster", "local", "--threads", "1"]
    )
    assert dict(os.environ) == environment
    one = CliRunner().invoke(main, [*arguments, "-o", str(tmp_path / "one")])
    assert flat(json.loads(many.stdout)) == nearly(json.loads(one.stdout))
    same_rows(pl.scan_parquet(tmp_path / "out"), pl.read_parquet(tmp_path / "one"))


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    for name in ("job", "client"):
        monkeypatch.delitem(sys.modules, f"hedgecast.jobs.cluster.{name}", raising=False)
        monkeypatch.delattr(f"hedgecast.jobs.cluster.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "distributed", None)
    done = CliRunner().invoke(main, ["combine", str(tmp_path), "--cluster", "local"])
    assert done.exit_code == 1 and "pip install '.[dask]'" in done.stderr


def test_a_loss_that_workers_cannot_import_is_refused(client, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def miss(y, p):\n    return abs(y - p)\n")
    monkeypatch.syspath_prepend(tmp_path)
    from only_here import miss

    folder = stored(panel(), tmp_path / "in")
    with pytest.raises(hc.HedgecastError, match="only_here"):
        hc.combine(folder, output=tmp_path / "out", cluster=client, rule="mean", loss=miss)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "shape", ["actuals", "year and month", "quantile columns", "placeholders", "closed shop"]
)
def test_other_tools_tables_are_read_as_in_one_process(tmp_path, client, shape):
    frame, time, y = panel().drop("region").filter(pl.col("time") < 36), pl.col("time"), pl.col("y")
    melted = frame.unpivot(index=["series", "time", "y"], variable_name="model", value_name="mean")
    frame = {
        "actuals": frame.rename({"y": "Actual"}).unpivot(index=["series", "time"]),
        "year and month": frame.with_columns(year=2020 + time // 12, month=1 + time % 12).drop("time"),
        "quantile columns": melted.with_columns((pl.col("mean") + 1).alias("0.9")),
        "placeholders": frame.with_columns(
            y=pl.when(time == 20, series="s02").then(-999).otherwise(y * (time < 32))
        ),
        "closed shop": frame.with_columns(y * ((time < 32) | (pl.col("series") == "s03"))),
    }[shape]
    one, _ = agree(stored(frame, tmp_path / "in"), client, rule="mlpoly")
    assert len(one.summary["warnings"]) == (2 if shape == "placeholders" else 0)


def test_tables_that_need_reshaping_are_refused_by_name(tmp_path, client):
    options = {"rule": "mlpoly", "cluster": client, "output": tmp_path / "out"}
    for name in "AB":
        panel().select("series", "time", "y", yhat=name).write_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(hc.HedgecastError, match="--cluster cannot be used with a file for each model"):
        hc.combine([tmp_path / "A.parquet", tmp_path / "B.parquet"], **options)
    pl.DataFrame({"row": ["Actual", "A"], "Jan-24": 1, "Feb-24": 2}).write_parquet(tmp_path / "sheet.parquet")
    with pytest.raises(hc.HedgecastError, match="--cluster cannot be used with periods across"):
        hc.combine(tmp_path / "sheet.parquet", **options)


def test_sample_weights_count_as_on_one_machine(tmp_path, client):
    frame = panel().with_columns(revenue=pl.col("y") ** 2)
    one, _ = agree(stored(frame, tmp_path / "in"), client, rule="mlpoly", sample_weight="revenue")
    assert one.summary["roles"]["sample_weight"] == "revenue"


def test_what_is_set_aside_is_found_as_on_one_machine(tmp_path, client):
    frame = panel()
    frame[200, "A"] = 1e5
    one, _ = agree(stored(frame, tmp_path / "in"), client, pool="region")
    assert one.summary["set_aside"]["where"][0]["value"] == 1e5 and one.summary["set_aside"]["verdict"]
