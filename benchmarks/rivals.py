"""What users would do instead, under honest timing: each forecast uses only outcomes with time <= origin.

    python benchmarks/rivals.py FILE LOSS      prints each rival's mean loss (LOSS: squared, absolute or pinball)

Rounds are ordered by origin, series and time. A sleeping expert is stood in for by the mean of the awake ones.
Weights are fitted again at up to 80 origins.
"""

import json
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

REFITS, RECENT_CELLS, PICKS = 80, 150_000, 50


@dataclass
class Set:
    series: np.ndarray  # (rounds,)
    time: np.ndarray
    origin: np.ndarray
    y: np.ndarray
    x: np.ndarray  # (rounds, levels, experts), NaN for asleep
    levels: np.ndarray
    loss: str

    def cost(self, forecast: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The loss of forecasts shaped (rounds, levels, ...), averaged over the levels."""
        tail = (1,) * (forecast.ndim - 2)
        error, level = self.y[rows].reshape(-1, 1, *tail) - forecast, self.levels.reshape(1, -1, *tail)
        if self.loss == "pinball":
            return np.maximum(level * error, (level - 1) * error).mean(1)
        return (error**2 if self.loss == "squared" else np.abs(error)).mean(1)


def load(path: str, loss: str) -> Set:
    table, keys, levels = pl.read_parquet(path), ["origin", "series", "time"], np.array([0.5])
    if "quantile" in table.columns:
        levels = np.sort(table["quantile"].unique().to_numpy())
        table = table.pivot("expert", index=[*keys, "y", "quantile"], values="value").sort(*keys, "quantile")
    else:
        table = table.sort(keys)
    x = table.drop(*keys, "y", "quantile", strict=False).to_numpy().astype(float)
    table = table.gather_every(len(levels))
    clock = [table[name].to_physical().to_numpy().astype(float) for name in ("time", "origin")]
    series = table["series"].rank("dense").to_numpy().astype(int) - 1
    return Set(
        series,
        *clock,
        table["y"].to_numpy().astype(float),
        x.reshape(len(table), len(levels), -1),
        levels,
        loss,
    )


def greedy(data: Set, x: np.ndarray, past: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Ensemble selection with replacement (Caruana et al. 2004), which is AutoGluon's default."""
    past, importance = (a[-(RECENT_CELLS // x[0].size + 1) :] for a in (past, importance))
    total, counts, best = np.zeros_like(x[past, :, :1]), np.zeros(x.shape[2]), (np.inf, None)
    for size in range(1, PICKS + 1):
        losses = importance @ data.cost((total + x[past]) / size, past)
        pick = losses.argmin()
        total, counts[pick] = total + x[past, :, pick : pick + 1], counts[pick] + 1
        best = min(best, (losses[pick], counts / size), key=lambda pair: pair[0])
    return best[1]


def filled(data: Set) -> tuple[np.ndarray, np.ndarray]:
    """The plain mean, and the forecasts with that mean in place of sleepers."""
    with warnings.catch_warnings(action="ignore"):
        mean = np.nanmean(data.x, 2)
    return mean, np.where(np.isnan(data.x), mean[..., None], data.x)


def refits(data: Set) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each fit, the rounds that it learns from, and those that it forecasts."""
    origins = np.unique(data.origin)
    starts = origins[np.unique((np.linspace(0, 1, 2 * REFITS) ** 2 * (len(origins) - 1)).astype(int))]
    starts = origins if len(origins) <= REFITS else starts[:: -(-len(starts) // REFITS)]
    for start, stop in zip(starts, [*starts[1:], np.inf], strict=True):
        if len(past := np.flatnonzero(data.time <= start)):
            yield past, np.flatnonzero((data.origin >= start) & (data.origin < stop))


def selected(data: Set) -> np.ndarray:
    """The forecasts of greedy selection, in which each series counts alike."""
    (out, x), count = filled(data), data.series.max() + 1
    usual = data.cost(out)
    for past, now in refits(data):
        series = data.series[past]
        scale = np.bincount(series, usual[past], count) / np.maximum(np.bincount(series, None, count), 1)
        out[now] = x[now] @ greedy(data, x, past, 1 / np.maximum(scale, 1e-6 * scale.mean())[series])
    return out


def forecasts(data: Set) -> dict[str, np.ndarray]:
    mean, x = filled(data)
    with warnings.catch_warnings(action="ignore"):
        median = np.nanmedian(data.x, 2)
    costs, count = data.cost(x), data.series.max() + 1
    out = {"best_so_far": mean.copy(), "inverse_loss": mean.copy(), "greedy": selected(data)}
    for past, now in refits(data):
        summed = np.zeros((count, x.shape[2]))
        np.add.at(summed, data.series[past], costs[past])
        own = summed[data.series[now]] + 1e-300
        for name, w in (
            ("best_so_far", own == own.min(1, keepdims=True)),
            ("inverse_loss", own.min(1, keepdims=True) / own),
        ):
            out[name][now] = np.einsum("rle,re->rl", x[now], w / w.sum(1, keepdims=True))
    return {name: np.sort(f, 1) for name, f in {"mean": mean, "median": median, **out}.items()}


if __name__ == "__main__":
    data = load(*sys.argv[1:3])
    print(json.dumps({name: float(data.cost(f).mean()) for name, f in forecasts(data).items()}))
