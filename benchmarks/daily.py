"""What one daily run costs as the state file's history grows.

    python benchmarks/daily.py

Each day's file settles yesterday's rounds and forecasts today's, and is combined in this process.
"""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from measure import panel

import hedgecast as hc

RUNS = 7


def measure(
    series: int = 1000, histories: Sequence[int] = (100, 1000), experts: int = 8
) -> list[dict[str, float]]:
    """For each length of history: a daily run's median CPU and wall seconds, and the CPU seconds of the rest."""
    hc.combine(panel(2, 2, experts))  # compile
    with tempfile.TemporaryDirectory() as folder:
        return [_after(days, series, experts, Path(folder)) for days in histories]


def _after(days: int, series: int, experts: int, folder: Path) -> dict[str, float]:
    frame = panel(series, days + RUNS, experts).sort("time", maintain_order=True)
    state, today = folder / f"{days}.db", folder / "today.csv"

    def run(rows: pl.DataFrame, relearns: bool = False) -> tuple[float, float]:
        rows.write_csv(today)
        cpu, wall = time.process_time(), time.perf_counter()
        summary = hc.combine(today, state=state, output=folder / "out.csv").summary
        if summary["state"]["relearned"] != relearns:
            raise SystemExit("Only the run with a correction should relearn.")
        return time.process_time() - cpu, time.perf_counter() - wall

    def between(start: int, stop: int) -> pl.DataFrame:
        settled = pl.int_range(pl.len()) < pl.len() - series
        return frame[start * series : stop * series].with_columns(y=pl.when(settled).then("y"))

    first = run(between(0, days))
    cpu, wall = np.median([run(between(day - 1, day + 1)) for day in range(days, days + RUNS)], axis=0)
    yesterday = run(frame[-series - 1].select("series", "time", pl.col("y") + 0.1), relearns=True)
    correction = run(frame[:1].select("series", "time", pl.col("y") + 0.1), relearns=True)
    return {
        "days": days,
        "daily": float(cpu),
        "daily_wall": float(wall),
        "first": first[0],
        "yesterday": yesterday[0],
        "relearn": correction[0],
        "megabytes": state.stat().st_size / 1e6,
    }


def main() -> None:
    print(
        "| days of history | daily run, CPU | wall | correcting yesterday | first run | relearning | file |"
    )
    print("|--:|--:|--:|--:|--:|--:|--:|")
    line = (
        "| {days:,} | {daily:.3f} s | {daily_wall:.3f} s | {yesterday:.2f} s | {first:.1f} s | {relearn:.1f} s "
        "| {megabytes:.0f} MB |"
    )
    for row in measure():
        print(line.format(**row))


if __name__ == "__main__":
    main()
