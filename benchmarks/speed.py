"""Time hedgecast through every interface, beside its peers, and print one Markdown table.

    python benchmarks/speed.py [SECTION...]

Every figure is a ratio to something measured beside it. River and sktime are included if they are
installed. All sections take about eight minutes, 8 GB of memory and 9 GB of disk.
"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import daily
import intervals
import numpy as np
import peers
import polars as pl
import rivals
from measure import Row, arrays, duration, fastest, panel, peak_memory, python

import hedgecast as hc
from hedgecast.engine import Rounds, Target, play

CELLS = 10_000_000
IMPORTS = partial(python, "-c", "import numba, polars")
replay = partial(hc.replay, keep_weights=False)


def per_cell(job: str, x: np.ndarray, run: partial, target: float | None = None) -> Row:
    plain, ours = fastest(x.sum, run, repeats=7)
    return Row(job, f"{duration(ours / x.size)} a cell", ours / plain, "`np.sum`", target)


def on_arrays() -> Iterator[Row]:
    for experts, mlpoly, auto in ((10, 16, 85), (100, 4, 60), (1000, 4, None)):
        x, y = arrays(CELLS // experts, experts)
        targets = {"mlpoly": mlpoly, "auto": auto, "adahedge": 3 * mlpoly, "boa": 3 * mlpoly}
        for rule, target in targets.items():
            yield per_cell(f"`replay`, {rule}, {experts:,} experts", x, partial(replay, x, y, rule), target)
    x, y = arrays(CELLS // 100, 100)
    sleepy = np.where(np.random.default_rng(0).random(x.shape) < 0.2, np.nan, x)
    for name, run in {
        "a fifth asleep": partial(replay, sleepy, y, "mlpoly"),
        "delay 24": partial(replay, x, y, "mlpoly", delay=24),
        "weights kept": partial(hc.replay, x, y, "mlpoly"),
        "Fortran order": partial(replay, np.asfortranarray(x), y, "mlpoly"),
    }.items():
        yield per_cell(f"`replay`, mlpoly, 100 experts, {name}", x, run)
    x, y = arrays(10_000, 10)
    levels = np.arange(1, 100) / 100
    q = x[:, :, None] + np.log(levels / (1 - levels))
    run = partial(replay, q, y, "mlpoly", quantiles=levels)
    yield per_cell("`replay`, mlpoly, 10,000 rounds of 99 quantiles, 10 experts", q, run, 30)


def feed(step: peers.Step, rows: list, outcomes: list[float]) -> None:
    for x, y in zip(rows, outcomes, strict=True):
        step(x, y)


def against_peers() -> Iterator[Row]:
    for experts in (10, 100):
        x, y = arrays(CELLS // 10 // experts, experts)
        (ours,) = fastest(partial(replay, x, y, "mlpoly"))
        for name, make in peers.INSTALLED.items():
            rows = [dict(enumerate(row)) for row in x[:500].tolist()] if name == "River" else list(x[:500])
            (theirs,) = fastest(partial(feed, make(experts), rows, y[:500].tolist()), repeats=3)
            ratio = theirs / 500 / (ours / y.size)
            yield Row(f"{name}, {experts} experts", f"{duration(theirs / 500)} a round", ratio, "our ML-Poly")


def against_rivals() -> Iterator[Row]:
    """Each rival is given arrays or a sorted frame, and ours is the whole job on a frame, with its verdict."""
    table = panel(500, 200, 8).with_columns(origin=pl.col("time") - pl.duration(days=1))
    table.write_parquet(source := FOLDER / "rivals.parquet")
    data, combine = rivals.load(str(source), "squared"), partial(hc.combine, table, lag=0)
    points = combine().forecasts
    ours, with_levels = fastest(lambda: combine().forecasts, lambda: combine(level=[80, 95]).forecasts)
    greedy, conformal = fastest(
        partial(rivals.selected, data),
        partial(intervals.conformal_ends, points, np.zeros(len(points))),
        repeats=2,
    )
    yield Row(
        "greedy ensemble selection, 500 series of 200 rounds", duration(greedy), greedy / ours, "`auto`"
    )
    job, added = "split conformal intervals at two levels, the same", with_levels - ours
    yield Row(job, duration(conformal), conformal / added, "what `--level` adds")


def streaming() -> Iterator[Row]:
    x, y = arrays(20_000, 10)
    rows, outcomes = [dict(enumerate(row)) for row in x.tolist()], y.tolist()
    name = "River" if "River" in peers.INSTALLED else "a NumPy loop"
    theirs = partial(feed, peers.INSTALLED[name](10), rows if name == "River" else list(x), outcomes)

    def prompt(model: hc.Combiner) -> None:
        feed(lambda x, y: (model.predict(x), model.update(x, y)), rows, outcomes)

    def late(model: hc.Combiner) -> None:
        issued = []
        for t, row in enumerate(rows):
            issued.append(model.predict(row))
            if t >= 3:
                model.update(rows[t - 3], outcomes[t - 3], forecast=issued[t - 3])

    for rule, target in (("mlpoly", 0.5), ("auto", 1)):
        for style, run in (("dicts", prompt), ("late outcomes", late)):
            peer, ours = fastest(theirs, lambda: run(hc.Combiner(rule)), repeats=3)  # noqa: B023
            job, goal = f"`Combiner`, {rule}, 10 experts, {style}", target if run is prompt else None
            yield Row(job, f"{duration(ours / y.size)} a round", ours / peer, name, goal)


def on_panels() -> Iterator[Row]:
    table = panel(50_000, 200, 8)
    table.write_parquet(source := FOLDER / "panel.parquet")
    size, out = table.estimated_size(), FOLDER / "out.parquet"
    del table
    for rule, target in (("mlpoly", 3), ("auto", 8)):
        ours = partial(hc.combine, source, rule=rule, output=out)
        plain, time = fastest(lambda: pl.read_parquet(source).write_parquet(out), ours, repeats=3)
        job = f"Parquet to Parquet, 50,000 series, 200 rounds, 8 experts, {rule}"
        yield Row(job, duration(time), time / plain, "Polars reading and writing it", target)
        peak = peak_memory(
            f"import hedgecast as hc; hc.combine({str(source)!r}, rule={rule!r}, output={str(out)!r})"
        )
        yield Row("its peak memory", f"{peak / 1e9:.1f} GB", peak / size, "the table", 4)


def on_threads() -> Iterator[Row]:
    x, y = arrays(CELLS // 10, 8)
    series, time = np.divmod(np.arange(y.size), 200)
    for rule, name, pools, target in (
        ("mlpoly", "no pool", np.arange(5_000), 1 / 1.7),
        ("auto", "no pool", np.arange(5_000), 1 / 1.7),
        ("auto", "one pool", np.zeros(5_000), 0.7),
    ):
        rounds = Rounds(x[:, None], y, time, time + 1, series.astype(np.int32), pools.astype(np.int32))
        learn = partial(play, rounds, Target.of("squared"), hc.rules.resolve(rule))
        one, two = fastest(partial(learn, threads=1), partial(learn, threads=2), repeats=7)
        job = f"learning 5,000 series of 200 rounds on two threads, {rule}, {name}"
        yield Row(job, duration(two), two / one, "one thread", target)


def sometimes(column: str, seed: int) -> pl.Expr:
    """The column, with a fifth of its cells empty."""
    return pl.when(pl.int_range(pl.len()).hash(seed) % 5 > 0).then(column)


def other_shapes() -> Iterator[Row]:
    table, keys = panel(5_000, 200, 8), ["series", "time", "y"]
    table.write_csv(csv := FOLDER / "panel.csv")
    combine = partial(hc.combine, rule="mlpoly")
    (plain,) = fastest(partial(combine, table), repeats=3)
    yield Row("a Polars frame of a million rows, mlpoly", duration(plain), 1, "itself")
    for name, run in {
        "shuffled": partial(combine, table.sample(fraction=1, shuffle=True, seed=0)),
        "from pandas": partial(lambda frame: combine(frame).forecasts, table.to_pandas()),
        "from CSV": partial(combine, csv),
        "in the long layout": partial(combine, table.unpivot(index=keys, variable_name="expert")),
        "seven steps ahead": partial(combine, table, ahead=7),
        "absolute loss": partial(combine, table, loss="absolute"),
        "a fifth asleep": partial(combine, table.with_columns(sometimes(f"model_{i}", i) for i in range(8))),
        "with its weights": lambda: combine(table).weights,
        "with a report": lambda: combine(table).report(FOLDER / "report.html"),
    }.items():
        (time,) = fastest(run, repeats=3)
        yield Row(f"the same, {name}", duration(time), time / plain, "that frame")


def features() -> Iterator[Row]:
    table, models = panel(2_000, 200, 8), pl.col("^model_.$")
    widths = {"lo-95": -3, "lo-80": -2, "hi-80": 2, "hi-95": 3}
    banded = table.with_columns((models + width).name.suffix(f"-{end}") for end, width in widths.items())
    weighted = table.with_columns(revenue=pl.col("y").mean().over("series"))

    def combine(frame: pl.DataFrame, **options: object) -> object:
        return hc.combine(frame, **options).forecasts

    for rule in ("auto", "mlpoly"):
        jobs = {
            "experts with two intervals each": (partial(combine, banded), 4),
            "`--level 80,95`": (partial(combine, table, level=[80, 95]), None),
            "`--never-worse-than 5%`": (partial(combine, table, never_worse_than=0.05), None),
            "`--sample-weight`": (partial(combine, weighted, sample_weight="revenue"), None),
            "`compare --without-each`": (lambda rule: hc.compare(table, [rule], without_each=True), None),
        }
        runs = [partial(combine, table), *(run for run, _ in jobs.values())]
        plain, *times = fastest(*(partial(run, rule=rule) for run in runs), repeats=3)
        yield Row(f"a frame of 2,000 series, 200 rounds, 8 experts, {rule}", duration(plain), 1, "itself")
        for (name, (_, target)), time in zip(jobs.items(), times, strict=True):
            yield Row(f"the same, {name}", duration(time), time / plain, "that frame", target)


def csv_to_csv() -> Iterator[Row]:
    table, out = panel(5_000, 200, 8), FOLDER / "out.csv"
    table.write_csv(source := FOLDER / "panel.csv")
    combine = partial(hc.combine, rule="mlpoly")
    plain, frame, ours = fastest(
        lambda: pl.read_csv(source).write_csv(out),
        lambda: combine(table).forecasts,
        partial(combine, source, output=out),
    )
    job = "CSV in and out, a million rows, beyond the job on a frame"
    yield Row(job, duration(ours - frame), (ours - frame) / plain, "Polars reading and writing it", 1.75)


def scaling() -> Iterator[Row]:
    def cost(*shape: int) -> tuple[float, int]:
        panel(*shape).write_parquet(source := FOLDER / "scaled.parquet")
        code = f"import hedgecast as hc; hc.combine({str(source)!r})"
        return fastest(partial(hc.combine, source), repeats=3)[0], peak_memory(code)

    time, memory = cost(1_000, 200, 20)
    for name, shape in {
        "series": (10_000, 200, 20),
        "rounds": (1_000, 2_000, 20),
        "experts": (1_000, 200, 200),
    }.items():
        longer, larger = cost(*shape)
        yield Row(f"ten times the {name}, auto", duration(longer), longer / time, "1,000 x 200 x 20", 12)
        yield Row("its peak memory", f"{larger / 1e9:.1f} GB", larger / memory, "the same", 12)

    # A backtest with intervals: 20 series, 10 overlapping windows of 7 steps, 5 models, copied 2,500 times.
    row = pl.int_range(pl.len())
    window = (
        panel(20, 70, 5)
        .with_columns(origin=row % 70 // 7 * 2)
        .with_columns(time=pl.col("origin") + row % 7 + 1)
    )
    models = pl.col("^model_.$")
    window = window.with_columns(
        pl.col("y").first().over("series", "time"),
        (models - 2).name.suffix("-lo-80"),
        (models + 2).name.suffix("-hi-80"),
    )
    copies = pl.DataFrame({"copy": range(2_500)}).join(window, how="cross")
    copies = copies.with_columns(series=pl.format("{}_{}", "series", "copy")).drop("copy")
    copies.write_parquet(source := FOLDER / "copies.parquet")
    combined = hc.combine(source, pool="none").forecasts["hedgecast"].to_numpy().reshape(2_500, -1)
    np.testing.assert_allclose(
        combined, np.tile(hc.combine(window, pool="none").forecasts["hedgecast"], (2_500, 1))
    )
    peak = peak_memory(f"import hedgecast as hc; hc.combine({str(source)!r}, pool='none').forecasts")
    job = "peak memory, 50,000 series with intervals, auto, no pool; each copy equals its original"
    yield Row(job, f"{peak / 1e9:.1f} GB", peak / copies.estimated_size(), "the table")


def command() -> Iterator[Row]:
    panel(1, 500, 10).write_csv(source := FOLDER / "small.csv")
    run = partial(python, "-m", "hedgecast", "combine", source, "-o", FOLDER / "small_out.csv")
    run()
    imports, warm = fastest(IMPORTS, run, repeats=9)
    yield Row(
        "the command on 500 rows, warm", duration(warm), warm / imports, "importing Numba and Polars", 1.5
    )
    panel(1, 1200, 10).write_csv(source)
    first = partial(run, HEDGECAST_COMPILE="auto")
    empty = [partial(first, NUMBA_CACHE_DIR=str(FOLDER / f"cache{i}")) for i in range(3)]
    cold = min(fastest(*empty, repeats=1))
    job = "the first run, with an empty cache, on 1,200 rounds"
    yield Row(job, duration(cold), cold / imports, "importing Numba and Polars", 5)
    imported = python("-X", "importtime", "-m", "hedgecast", "--help").stderr.split()
    assert not {"numba", "polars", "scipy", "plotly"} & set(imported)
    (time,) = fastest(partial(python, "-m", "hedgecast", "--help"))
    yield Row("`hedgecast --help`, which imports nothing heavy", duration(time), time / warm, "the warm run")


def theory() -> Iterator[Row]:
    # Values are remembered within a process, so each is asked of a new one.
    ask = partial(python, "-m", "hedgecast", "theory")
    for name, arguments in {
        "the exact value, 3 experts, 200 rounds": "value absolute --experts 3 --rounds 200",
        "the exact value, 5 experts, 35 rounds": "value absolute --experts 5 --rounds 35",
        "the exact value, 16 experts, 8 rounds": "value absolute --experts 16 --rounds 8",
        "all bounds, 10^12 experts, 10^6 rounds": "bounds absolute --experts 1000000000000 --rounds 1000000",
    }.items():
        imports, time = fastest(IMPORTS, partial(ask, *arguments.split()), repeats=3)
        yield Row(f"`hedgecast theory`, {name}", duration(time), time / imports, "importing Numba and Polars")


def state_file() -> Iterator[Row]:
    table, state = panel(5_000, 200, 8), FOLDER / "first.db"

    def first_run(rule: str) -> None:
        state.unlink(missing_ok=True)
        hc.combine(table, rule=rule, state=state)

    for rule in ("mlpoly", "auto"):
        plain, first = fastest(partial(hc.combine, table, rule=rule), partial(first_run, rule), repeats=3)
        job = f"the first run of `--state` on a million rows, {rule}"
        yield Row(job, duration(first), first / plain, "the job in memory", 6)
    short, long = (row["daily_wall"] for row in daily.measure())
    yield Row(
        "a daily run, 1,000 series, 1,000 days of history",
        duration(long),
        long / short,
        "100 days of history",
    )


def on_dask() -> Iterator[Row]:
    import cluster

    yield from cluster.beyond_memory()


SECTIONS = {
    section.__name__: section
    for section in (
        on_arrays,
        against_peers,
        against_rivals,
        streaming,
        on_panels,
        on_threads,
        other_shapes,
        features,
        csv_to_csv,
        scaling,
        command,
        theory,
        state_file,
        on_dask,
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        raise SystemExit(f"There is no section {unknown.pop()}. Choose from: {', '.join(SECTIONS)}.")
    print("| job | figure | ratio | to | target |\n|---|--:|--:|---|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        FOLDER = Path(scratch)
        for name in sys.argv[1:] or SECTIONS:
            for line in SECTIONS[name]():
                print(line, flush=True)
