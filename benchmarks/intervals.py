"""How learned intervals compare with split conformal ones around the same points.

    python benchmarks/intervals.py [FOLDER]

FOLDER is that of accuracy.py. Every set of point forecasts in its `baselines.json` is run, but for events and
sets in which no series has a second origin. So is each `<set>_intervals.parquet`. Synthetic streams are always run.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import hedgecast as hc

LEVELS = [80, 95]
ENDS = {"lo-95": 0.025, "lo-80": 0.1, "hi-80": 0.9, "hi-95": 0.975}
KEYS = ("series", "time", "origin", "y")
SEEDS = 3


def conformal_ends(
    frame: pl.DataFrame, floor: np.ndarray, groups: np.ndarray | None = None, window: int = sys.maxsize
) -> np.ndarray:
    """Split conformal ends, from the latest `window` absolute errors of a round's group, by default its series."""
    groups = frame["series"].rank("dense").to_numpy() if groups is None else groups
    times, origins = (frame[name].to_physical().to_numpy() for name in ("time", "origin"))
    point = frame["hedgecast"].to_numpy()
    errors, half = abs(frame["y"].to_numpy() - point), np.full((len(point), 2), np.nan)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        past = rows[np.argsort(times[rows], kind="stable")]
        known = times[past].searchsorted(origins[rows], "right")
        for count in np.unique(known[known > 0]).tolist():
            seen = errors[past[max(count - window, 0) : count]]
            levels = np.minimum(np.array([0.95, 0.8]) * (1 + 1 / len(seen)), 1)
            half[rows[known == count]] = np.quantile(seen, levels)
    return np.maximum(point[:, None] + np.hstack([-half, half[:, ::-1]]), floor[:, None])


def split_conformal(frame: pl.DataFrame, floor: np.ndarray) -> list[np.ndarray]:
    """Three methods' ends, from the absolute errors of a series: all, those at one horizon, and the latest."""
    series = frame["series"].rank("dense").to_numpy()
    horizon = frame.select(pl.col("time").rank("dense").over("series", "origin"))["time"].to_numpy()
    whole = conformal_ends(frame, floor)
    apart = conformal_ends(frame, floor, series * (horizon.max() + 1) + horizon)
    latest = conformal_ends(frame, floor, window=max(100, 10 * int(horizon.max())))
    return [whole, np.where(np.isnan(apart), whole, apart), latest]


def combined(frame: pl.DataFrame, loss: str) -> pl.DataFrame:
    """Our forecasts, and whether each round's series has an outcome, or a negative one, at its origin."""
    experts = [name for name in frame.columns if name not in KEYS and name[-5:] not in ENDS]
    first = pl.col("time").min().over("series")
    negative = pl.col("time").filter(pl.col("y") < 0).min().over("series")
    return (
        hc.combine(frame, loss=loss, level=LEVELS, lag=0, experts=experts)
        .forecasts.sort("origin", "series", "time")
        .with_columns(
            started=first <= pl.col("origin"), signed=(negative <= pl.col("origin")).fill_null(False)
        )
    )


def pinball(frame: pl.DataFrame, ends: np.ndarray, names: list[str]) -> float:
    losses = hc.losses.Pinball()(
        frame["y"].to_numpy()[:, None], ends, np.array([ENDS[name] for name in names])
    )
    return float(losses[frame["started"].to_numpy()].mean())


def ours(frame: pl.DataFrame, names: list[str]) -> float:
    return pinball(frame, frame.select(f"hedgecast-{name}" for name in names).to_numpy(), names)


def judged(frame: pl.DataFrame, loss: str) -> list[float]:
    """Our loss over the best rival's; the same if the rivals too must wait to see a negative outcome; coverage."""
    frame, names = combined(frame, loss), list(ENDS)
    rivals = split_conformal(frame, np.full(frame.height, 0.0 if frame["y"].min() >= 0 else -np.inf))
    floor = np.where(frame["signed"], -np.inf, np.minimum(frame["hedgecast"], 0))[:, None]
    best = [
        min(pinball(frame, ends, names) for ends in some)
        for some in (rivals, [np.maximum(ends, floor) for ends in rivals])
    ]
    held = [
        pl.col("y").is_between(f"hedgecast-lo-{level}", f"hedgecast-hi-{level}").mean() for level in LEVELS
    ]
    coverage = [frame.filter("started").select(one).item() for one in held]
    return [*(ours(frame, names) / one for one in best), *coverage]


def table(rows: Iterator[tuple[str, pl.DataFrame, list[float]]]) -> None:
    print("| set | origins | zeros | loss / best rival's | with the same floor | in 80% | in 95% |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios = []
    for name, frame, (ratio, fair, narrow, wide) in rows:
        ratios.append((ratio, fair))
        shape = f"{frame['origin'].n_unique():,} | {(frame['y'] == 0).mean():.0%}"
        print(f"| {name} | {shape} | {ratio:.3f} | {fair:.3f} | {narrow:.1%} | {wide:.1%} |", flush=True)
    for name, (ratio, fair) in (
        ("geometric mean", np.exp(np.log(ratios).mean(0))),
        ("worst", np.max(ratios, 0)),
    ):
        print(f"| **{name}** | | | {ratio:.3f} | {fair:.3f} | | |")
    print()


def real(folder: Path) -> Iterator[tuple[str, pl.DataFrame, list[float]]]:
    entries = json.loads((folder / "baselines.json").read_text())
    losses = {one["set"]: one["loss"] for one in reversed(entries) if one["loss"] in ("squared", "absolute")}
    for name, loss in sorted(losses.items()):
        frame = pl.read_parquet(folder / f"{name}.parquet")
        repeated = frame.select(pl.col("origin").n_unique().over("series").max()).item() > 1
        if repeated and not set(frame["y"]) <= {0, 1}:
            yield name, frame, judged(frame, loss)


def with_their_intervals(folder: Path) -> None:
    print("| set | levels | ours / the mean of the experts' | ours / ours from their points alone |")
    print("|---|---|--:|--:|")
    for path in sorted(folder.glob("*_intervals.parquet")):
        frame = pl.read_parquet(path).sort("origin", "series", "time")
        theirs = {end: found for end in ENDS if (found := [c for c in frame.columns if c.endswith(end)])}
        names, every = list(theirs), [column for columns in theirs.values() for column in columns]
        both, alone = combined(frame, "absolute"), combined(frame.drop(every), "absolute")
        mean = np.column_stack([frame.select(columns).mean_horizontal() for columns in theirs.values()])
        ratios = [ours(both, names) / rival for rival in (pinball(both, mean, names), ours(alone, names))]
        levels = ", ".join(name[3:] for name in names if name.startswith("hi"))
        print(f"| {path.stem} | {levels} | {ratios[0]:.3f} | {ratios[1]:.3f} |")
    print()


def as_table(y: np.ndarray, x: np.ndarray) -> pl.DataFrame:
    """Outcomes (series, windows, horizons) and forecasts (..., experts), in windows that do not overlap."""
    series, window, ahead = (axis.ravel() for axis in np.indices(y.shape))
    keys = {"series": series, "time": window * y.shape[2] + ahead + 1, "origin": window * y.shape[2]}
    return pl.DataFrame(
        keys | {"y": y.ravel() * 1.0} | {f"m{i}": x[..., i].ravel() for i in range(x.shape[-1])}
    )


def streams(rng: np.random.Generator) -> dict[str, pl.DataFrame]:
    normal, long = rng.standard_normal, (1, 1500, 1)

    def near(truth: np.ndarray, noise: np.ndarray | float = 0.5) -> np.ndarray:
        return truth[..., None] + np.asarray(noise)[..., None] * normal((*truth.shape, 5))

    def intermittent(shape: tuple[int, int, int]) -> pl.DataFrame:
        rate = np.exp(normal((shape[0], 1, 1)) / 2 - 1) * np.ones(shape)
        return as_table(
            rng.poisson(rate * rng.exponential(size=shape)), rate[..., None] * np.exp(near(0 * rate, 0.3))
        )

    truth, sign = 100 + 0.3 * normal(long).cumsum(1), np.exp(0.7 * normal(long))
    variance, shocks = np.ones(long), normal(long)
    for t in range(1, long[1]):
        variance[0, t] = 0.03 + variance[0, t - 1] * (0.85 + 0.12 * shocks[0, t - 1] ** 2)
    lumps = (rng.random((50, 60, 1)) < rng.uniform(0.05, 0.5, (50, 1, 1))) * rng.poisson(8, (50, 60, 1))
    last = np.pad(lumps, [(0, 0), (1, 0), (0, 0)])[:, :-1]
    level, noise = (
        np.exp(3 + normal((300, 1, 1))) * np.ones((300, 3, 6)),
        0.06 * np.exp(normal((300, 1, 1)) / 2),
    )
    day, by_hour = 50 + normal((1, 300, 24)), np.exp(0.7 * np.sin(np.arange(24) / 3.8))
    return {
        "steady noise": as_table(truth + normal(long), near(truth)),
        "heavy tails": as_table(truth + rng.standard_t(2.5, long), near(truth)),
        "skewed": as_table(truth + np.exp(normal(long)), near(truth)),
        "turbulent spells": as_table(truth + shocks * np.sqrt(variance), near(truth)),
        "changing regimes": as_table(
            truth + np.repeat([1, 5, 1, 0.2, 2], 300)[:, None] * normal(long), near(truth, 0.1)
        ),
        "a telling spread": as_table(truth + sign * normal(long), near(truth, sign / 2)),
        "hours of the day": as_table(day + by_hour * (normal(day.shape) + normal((1, 300, 1))), near(day)),
        "three windows": as_table(
            level * np.exp(noise * normal(level.shape).cumsum(2)), near(level, level * noise)
        ),
        "intermittent": intermittent(long),
        "intermittent, 8 windows": intermittent((200, 8, 4)),
        "lumpy": as_table(lumps, np.stack([last, last.cumsum(1) / np.arange(1, 61)[:, None], 0 * last], -1)),
    }


def synthetic() -> Iterator[tuple[str, pl.DataFrame, list[float]]]:
    draws = [streams(np.random.default_rng(seed)) for seed in range(SEEDS)]
    for name, frame in draws[0].items():
        yield name, frame, np.mean([judged(draw[name], "squared") for draw in draws], 0).tolist()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    if folder := parser.parse_args().folder:
        table(real(folder))
        with_their_intervals(folder)
    table(synthetic())
