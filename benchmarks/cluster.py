"""Combine a panel several times larger than its workers' memory, on a local Dask cluster.

    python benchmarks/cluster.py

Each file holds a few days of every series, so all rows are shuffled. It needs about 9 GB of disk.
"""

import math
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from distributed import Client
from measure import Row, arrays, duration

import hedgecast as hc
from hedgecast.jobs.cluster.client import local

ROUNDS, EXPERTS, DAYS_IN_A_FILE = 200, 30, 5


def write_panel(folder: Path, series: int) -> int:
    """Write the files, and return the bytes that the panel takes in memory."""
    folder.mkdir()
    x, y = arrays(series * DAYS_IN_A_FILE, EXPERTS)
    row, size = pl.int_range(pl.len()), 0
    for first in range(0, ROUNDS, DAYS_IN_A_FILE):
        frame = pl.from_numpy(np.roll(x, first, 0) + first, [f"model_{i}" for i in range(EXPERTS)]).select(
            pl.format("shop_{}", row % series).alias("series"),
            (19_000 + first + row // series).cast(pl.Int32).cast(pl.Date).alias("time"),
            pl.Series("y", np.roll(y, first) + first),
            pl.all(),
        )
        frame.write_parquet(folder / f"days-{first:03}.parquet", compression="lz4")
        size += int(frame.estimated_size())
    return size


def peak_memory() -> int:
    """This process's largest resident size. ru_maxrss would start from that of its parent."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def cpu_time() -> float:
    return sum(resource.getrusage(resource.RUSAGE_SELF)[:2])


def beyond_memory(workers: int = 2, memory_limit: int = 500_000_000, times: float = 3) -> Iterator[Row]:
    """Rows for a panel that is `times` as large as the memory of all the workers together. Linux only."""
    series = math.ceil(times * workers * memory_limit / (ROUNDS * (8 * EXPERTS + 22)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_panel(folder / "warm", 4)
        hc.combine(folder / "warm", rule="mlpoly")  # Compiling takes more memory than working.
        size = write_panel(folder / "in", series)
        with local(workers, memory_limit) as cluster, Client(cluster, set_as_default=False) as client:
            started, start = set(client.run(cpu_time)), time.perf_counter()
            result = hc.combine(folder / "in", rule="mlpoly", cluster=client, output=folder / "out")
            elapsed = time.perf_counter() - start
            peaks, busy = client.run(peak_memory), sum(client.run(cpu_time).values())
        rows = result.forecasts.select(pl.col("hedgecast").count()).collect().item()
        if not rows == result.summary["rounds"] == series * ROUNDS or set(peaks) != started:
            sys.exit(
                f"Got {rows:,} of {series * ROUNDS:,} forecasts; workers lost: {len(started - set(peaks))}."
            )
    job = f"`--cluster`, mlpoly, {series:,} series x {ROUNDS} rounds x {EXPERTS} experts, {workers} workers"
    figure = f"{size / 1e9:.1f} GB in {duration(elapsed)} ({duration(busy)} of CPU)"
    yield Row(job, figure, size / (workers * memory_limit), "the workers' summed memory limit")
    peak = max(peaks.values())
    yield Row("the same, a worker's peak memory", f"{peak / 1e6:.0f} MB", peak / memory_limit, "its limit", 1)


if __name__ == "__main__":
    print("| job | figure | ratio | to | target |\n|---|--:|--:|---|--:|")
    for line in beyond_memory():
        print(line, flush=True)
