"""How often the daily job says that an expert's error has grown, when it has not and when it has tripled.

    python benchmarks/alarms.py

Each kind of error is simulated for many experts and one year. An error triples on day 60, 200 or 330.
"""

from collections.abc import Iterable

import numpy as np

from hedgecast.jobs.daily.growth import BASELINE, WINDOWS, grown

DAYS, EXPERTS = 365, 600
STARTS = (60, 200, 330)


def kinds(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Errors (days, experts) by name."""
    shape = DAYS, EXPERTS

    def persistent(shocks: np.ndarray, correlation: float) -> np.ndarray:
        shocks[0] /= np.sqrt(1 - correlation**2)
        for day in range(1, DAYS):
            shocks[day] += correlation * shocks[day - 1]
        return shocks

    return {
        "normal": rng.normal(size=shape),
        "heavy tails: Student's t, 3 degrees of freedom": rng.standard_t(3, shape),
        "autocorrelation 0.7": persistent(rng.normal(size=shape), 0.7),
        "autocorrelation 0.9": persistent(rng.normal(size=shape), 0.9),
        "heavy tails and autocorrelation 0.7": persistent(rng.standard_t(3, shape), 0.7),
        "heavy tails, ten series": np.sqrt((rng.standard_t(3, (*shape, 10)) ** 2).mean(axis=2)),
        "counts, two in three of them 0": rng.poisson(0.4, shape).astype(float),
    }


def named(errors: np.ndarray, days: Iterable[int]) -> np.ndarray:
    """Whether each expert is named after any of these numbers of days."""
    found = np.zeros(errors.shape[1], bool)
    for day in days:
        found[list(grown(np.abs(errors[:day][-BASELINE - WINDOWS[-1] :])))] = True
    return found


def caught(errors: np.ndarray, days: int) -> float:
    """The share of tripled errors that are named within so many days. A third of the experts triple at a time."""
    found = []
    for third, start in enumerate(STARTS):
        tripled = errors.copy()
        tripled[start:, third::3] *= 3
        found.append(named(tripled, range(start + 1, start + days + 1))[third::3])
    return float(np.mean(found))


if __name__ == "__main__":
    print("| Errors | Named in a healthy year | Tripled, and named within 14 days |\n|---|--:|--:|")
    for kind, errors in kinds(np.random.default_rng(1)).items():
        print(
            f"| {kind} | {named(errors, range(1, DAYS + 1)).mean():.1%} | {caught(errors, 14):.0%} |",
            flush=True,
        )
