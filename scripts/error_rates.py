"""Measure the size and power of the verdict's test of chance, and print the table of docs/verdict.md."""

import numpy as np
from scipy.signal import lfilter

from hedgecast.hindsight.matchups import Tally

CASES = [
    {"origins": 15},
    {"origins": 200},
    {"origins": 100, "horizon": 12},
    {"origins": 15, "persistence": 0.9},
    {"origins": 50, "persistence": 0.9},
    {"origins": 200, "persistence": 0.9},
    {"origins": 3, "series": 60},
    {"origins": 3, "series": 60, "shared": 0.3},
    {"origins": 12, "series": 60},
    {"origins": 12, "series": 60, "persistence": 0.9},
    {"origins": 12, "series": 60, "shared": 0.3},
    {"origins": 12, "series": 60, "shared": 0.3, "persistence": 0.9},
]


def rejections(
    origins: int,
    series: int = 1,
    horizon: int = 1,
    persistence: float = 0.0,
    shared: float = 0.0,
    effect: float = 0.0,
    runs: int = 2000,
) -> float:
    """The share of simulated runs that are called significant.

    In each series our loss less the rival's has variance 1 and mean `-effect`, times the series' size, which is
    log-normal. It has the autocorrelation `persistence`, overlaps as errors `horizon` steps ahead do, and has the
    part `shared` of its variance in common with the other series.
    """
    rng, found = np.random.default_rng(0), 0
    codes, t = np.divmod(np.arange(series * origins), origins)
    for _ in range(runs):
        shocks = rng.normal(size=(series + 1, origins + horizon + 60))
        noise = np.sqrt(1 - shared) * shocks[1:] + np.sqrt(shared) * shocks[0]
        noise = lfilter(np.full(horizon, np.sqrt((1 - persistence**2) / horizon)), [1, -persistence], noise)
        size = rng.lognormal(0, 2, series)[codes]
        tally = Tally(series, t, 0)
        tally.add(size * (10 + noise[:, -origins:].ravel() - effect), size * 10, None, codes, t, t + horizon)
        test = tally.matchup().compared().chance
        found += bool(test and test.significant)
    return found / runs


if __name__ == "__main__":
    print("| origins | series | horizon | autocorrelation | shared | false alarms | found at 0.3 | at 1 |")
    print("|--:" * 8 + "|")
    for case in CASES:
        setting = {"origins": 0, "series": 1, "horizon": 1, "persistence": 0, "shared": 0} | case
        rates = [f"{rejections(**case, effect=effect, runs=1000):.0%}" for effect in (0, 0.3, 1)]
        print("|", " | ".join([*map(str, setting.values()), *rates]), "|")
