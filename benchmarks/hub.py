"""Time a run on a large hub, beside Polars reading its files. Times are CPU seconds."""

import json
import logging
import tempfile
import time
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from statistics import NormalDist

import numpy as np
import polars as pl

import hedgecast as hc

LEVELS = [0.01, 0.025, *(n / 20 for n in range(1, 20)), 0.975, 0.99]
HORIZONS = 4


def write_hub(root: Path, models: int = 40, rounds: int = 60, locations: int = 20) -> Path:
    """Weekly quantiles from teams that skip three weeks in ten, of counts that are revised twice."""
    rng, places = np.random.default_rng(0), [f"{n:02}" for n in range(locations)]
    weeks = [str(date(2022, 1, 1) + timedelta(weeks=n)) for n in range(rounds + HORIZONS)]
    ids = {
        "reference_date": weeks,
        "horizon": [*range(HORIZONS)],
        "location": places,
        "target_end_date": weeks,
    }
    task = {
        "task_ids": {name: {"optional": values} for name, values in ids.items()},
        "output_type": {"quantile": {"output_type_id": {"required": LEVELS}, "value": {"minimum": 0}}},
    }
    config = {"round_id_from_variable": True, "round_id": "reference_date", "model_tasks": [task]}
    for folder in ("hub-config", "target-data", *(f"model-output/team-{m}" for m in range(models))):
        (root / folder).mkdir(parents=True)
    (root / "hub-config/tasks.json").write_text(json.dumps({"rounds": [config]}))

    logs = 5 + np.sin(np.arange(len(weeks)) / 8)[:, None] + rng.normal(0, 0.1, (len(weeks), locations))
    versions = [
        (weeks[now], weeks[n], place, round(np.exp(log) * (1 - 0.05 * max(n + 2 - now, 0))))
        for now in range(rounds)
        for n in range(now + 1)
        for place, log in zip(places, logs[n], strict=True)
    ]
    truth = pl.DataFrame(versions, ["as_of", "target_end_date", "location", "observation"], orient="row")
    truth.write_csv(root / "target-data/time-series.csv")

    horizon, place, level = np.indices((HORIZONS, locations, len(LEVELS))).reshape(3, -1)
    z = np.array([NormalDist().inv_cdf(p) for p in LEVELS])[level]
    for m, n in np.argwhere(rng.random((models, rounds)) < 0.7):
        spread = 0.1 + 0.3 * m / models
        centre = logs[n : n + HORIZONS] + rng.normal(0, spread, (HORIZONS, locations))
        rows = {
            "reference_date": weeks[n],
            "horizon": horizon,
            "location": np.take(places, place),
            "target_end_date": np.take(weeks, n + horizon),
            "output_type": "quantile",
            "output_type_id": np.take(LEVELS, level),
            "value": np.exp(centre[horizon, place] + spread * z).round(2),
        }
        pl.DataFrame(rows).write_csv(root / f"model-output/team-{m}/{weeks[n]}-team-{m}.csv")
    return root


def seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def main() -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        hc.combine(write_hub(folder / "small", 3, 30, 20))
        hub, out = write_hub(folder / "hub"), folder / "out"
        files = [*hub.glob("model-output/*/*.csv")]
        jobs = {
            f"Polars reading the {len(files):,} files": lambda: [pl.read_csv(path) for path in files],
            "a backtest, mlpoly": lambda: hc.combine(hub, rule="mlpoly", output=out),
            "a backtest, auto": lambda: hc.combine(hub, output=out),
            "the same, with a report": lambda: hc.combine(hub, output=out, report=folder / "report.html"),
        }
        for words, job in jobs.items():
            print(f"| {words} | {min(seconds(job), seconds(job)):.1f} s |", flush=True)


if __name__ == "__main__":
    main()
