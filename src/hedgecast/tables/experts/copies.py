"""Experts that are identical to the outcome. Forecasts are (T, K, N), and outcomes (T,)."""

from collections.abc import Sequence

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.tables.options import Options

SAMPLE_ROWS = 2000
_LUCK = 0.01  # that some expert would hit every outcome, below which a copy is believed


def agreeing(forecasts: Floats, outcomes: Floats) -> list[int]:
    """The experts that never differ from an outcome, as far as Float32 can show."""
    y = outcomes[:, None, None]
    with np.errstate(invalid="ignore"):
        differ = abs(forecasts - y) > np.where(y % 1 == 0, 0, 1e-7 * abs(y))
    return np.flatnonzero(~differ.any(axis=(0, 1))).tolist()


def found(forecasts: Floats, outcomes: Floats, experts: Sequence[str]) -> list[str]:
    """The experts that equal an outcome which varies, in three rounds or more, and in all that have both."""
    names, step = [], 1 + len(outcomes) // SAMPLE_ROWS
    for i in agreeing(forecasts[::step], outcomes[::step]):  # A sample clears nearly all.
        matched = outcomes[np.isfinite(forecasts[:, 0, i] + outcomes)]
        if len(matched) >= 3 and np.ptp(matched) > 0 and agreeing(forecasts[:, :, [i]], outcomes):
            names.append(experts[i])
    return names


def proven(forecasts: Floats, outcomes: Floats, experts: Sequence[str], options: Options) -> list[str]:
    """Those of them that luck does not explain, as it may in a few rounds of events or small counts."""
    if str(getattr(options.rule, "name", options.rule)).lower() == "halving":  # It is for a perfect expert.
        return []
    names = found(forecasts, outcomes, experts)

    def luck(name: str) -> float:
        rounds = np.isfinite(forecasts[:, 0, experts.index(name)] + outcomes)
        y, given = outcomes[rounds], forecasts[rounds, 0]
        # A guess hits an outcome as often as other cells have that value, or as the other experts hit it.
        cells = np.sort(np.append(given[np.isfinite(given)], y))
        common = (np.searchsorted(cells, y, "right") - np.searchsorted(cells, y) - 1) / len(cells)
        others = given[:, [expert not in names for expert in experts]]
        hits = (others == y[:, None]).sum(axis=1) / (np.isfinite(others).sum(axis=1) + 1)
        return len(experts) * np.maximum(common, hits).prod()

    return [name for name in names if luck(name) < _LUCK]
