"""Clocks and synthetic inputs for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

os.environ["HEDGECAST_COMPILE"] = "always"  # Otherwise a small job that warms the cache would leave it empty.


class Row(NamedTuple):
    """One line of the table. It meets its target if the ratio is at most that."""

    job: str
    figure: str
    ratio: float
    against: str
    target: float | None = None

    def __str__(self) -> str:
        target = (
            "" if self.target is None else f"{self.target:.3g}" + " **missed**" * (self.ratio > self.target)
        )
        ratio = f"{self.ratio:,.0f}" if self.ratio >= 100 else f"{self.ratio:.3g}"
        return f"| {self.job} | {self.figure} | {ratio} | {self.against} | {target} |"


def fastest(*jobs: Callable[[], object], repeats: int = 5) -> list[float]:
    """Each job's least wall time. They take turns, so that a busy moment cannot favour one."""
    times = np.empty((repeats, len(jobs)))
    for repeat, (index, job) in ((r, item) for r in range(repeats) for item in enumerate(jobs)):
        start = time.perf_counter()
        job()
        times[repeat, index] = time.perf_counter() - start
    return times.min(0).tolist()


def duration(seconds: float) -> str:
    unit, size = next((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if seconds >= s)
    return f"{seconds / (size or 1e-9):.3g} {unit}"


def python(*arguments: object, **environment: str) -> subprocess.CompletedProcess[str]:
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=inherited | environment, check=True, capture_output=True, text=True)


def peak_memory(code: str) -> int:
    """The largest resident size, in bytes, of a new process that runs `code`. Linux only."""
    report = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    return 1024 * int(python("-c", f"{code}\n{report}").stdout.split()[-1])


def arrays(rounds: int, experts: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    truth = 50 + 10 * np.sin(np.arange(rounds) / 30)
    noise = rng.standard_normal((rounds, experts)) * rng.uniform(0.5, 2, experts)
    return truth[:, None] + noise, truth + rng.standard_normal(rounds)


def panel(series: int, rounds: int, experts: int) -> pl.DataFrame:
    """Daily series with text ids, one after another."""
    x, y = arrays(series * rounds, experts)
    row = pl.int_range(pl.len())
    return pl.from_numpy(x, [f"model_{i}" for i in range(experts)]).select(
        pl.format("shop_{}", row // rounds).alias("series"),
        (19_000 + row % rounds).cast(pl.Int32).cast(pl.Date).alias("time"),
        pl.Series("y", y),
        pl.all(),
    )
