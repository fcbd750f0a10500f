"""Measure the report at three extremes: its size, the time and memory to make it, and the time to open it.

Needs the dev extra, and Chromium on the PATH. Times are CPU seconds, so other work on the machine hardly counts.
"""

import resource
import runpy
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import hedgecast as hc

SHAPES = [(1_000_000, 10, 1), (50_000, 500, 1), (2_000_000, 5, 50_000)]  # rounds, experts, series


def table(rounds: int, experts: int, series: int) -> pl.DataFrame:
    """Hourly forecasts by experts whose skill drifts, and who sleep now and then."""
    rng, step = np.random.default_rng(0), np.tile(np.arange(rounds // series), series)
    y, phase = 50 + 10 * np.sin(step / 4) + rng.normal(size=rounds), 9 * step / step.max()
    forecasts = {
        f"e{i}": np.where(np.sin(phase + i) > 0.9, np.nan, y + rng.normal(0, 2 + np.cos(phase + i)))
        for i in range(experts)
    }
    times = np.datetime64("2000-01-01", "us") + step * np.timedelta64(1, "h")
    return pl.DataFrame(
        {"series": np.arange(series).repeat(rounds // series), "time": times, "y": y, **forecasts}
    )


def make(shape: tuple[int, int, int], report: Path | None) -> tuple[float, float]:
    """The seconds that a warm run takes, and the process's peak in GB."""
    hc.combine(table(100, 2, 1), ahead=1)
    frame, start = table(*shape), time.process_time()
    hc.combine(frame, ahead=1, report=report)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def opening(report: Path) -> float:
    """The seconds that all the browser's processes work until every chart is drawn."""
    with runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "chromium.py"))["launched"]() as browser:
        tab = browser.new_page(offline=True)
        tools = browser.new_browser_cdp_session()

        def worked() -> float:
            return sum(one["cpuTime"] for one in tools.send("SystemInfo.getProcessInfo")["processInfo"])

        tab.wait_for_timeout(3000)  # for the browser to finish starting
        start = worked()
        tab.goto(report.as_uri())
        tab.wait_for_selector("body[data-ready]", timeout=120_000)
        return worked() - start


def main() -> None:
    print(
        "| rounds | experts | series | run | run with report | page | opening |\n|--:|--:|--:|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        report = Path(folder) / "report.html"
        for shape in SHAPES:
            runs = [
                "{:.1f} s, {:.1f} GB".format(*fresh.submit(make, shape, path).result())
                for path in (None, report)
            ]
            cells = [
                *(f"{n:,}" for n in shape),
                *runs,
                f"{report.stat().st_size / 1e6:.1f} MB",
                f"{opening(report):.1f} s",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
