"""How errors grow with the horizon: by its square root, as a random walk's do, until the pool's say otherwise."""

import math
from typing import Any

from hedgecast.compiled import piece
from hedgecast.rules.arithmetic import SMALLEST
from hedgecast.rules.base import Array

KEEP = 0.998  # the share of the past that is kept at each batch
FEW = 3.0  # After this many outcomes, a horizon's own errors are half believed.


class Horizon:
    horizon_errors = Array("horizons", 2)  # errors over what the square root predicts, and their number
    all_horizon_errors = Array(2)


@piece
def stretch(rule: Any, horizon: int) -> float:
    """What errors are multiplied by at this horizon."""
    slot, overall = min(horizon, rule.horizon_errors.shape[0]) - 1, rule.all_horizon_errors
    if overall[0] <= SMALLEST:
        return math.sqrt(slot + 1.0)
    errors = rule.horizon_errors[slot, 0] * overall[1] / overall[0]
    return float(math.sqrt(slot + 1.0) * (errors + FEW) / (rule.horizon_errors[slot, 1] + FEW))


@piece
def note(rule: Any, horizon: int, sizes: float) -> None:
    """Note that a round's error was so many times its size."""
    slot = min(horizon, rule.horizon_errors.shape[0]) - 1
    error = sizes * rule.stretch / math.sqrt(slot + 1.0)
    rule.horizon_errors[slot, 0] += error
    rule.horizon_errors[slot, 1] += 1.0
    rule.all_horizon_errors[0] += error
    rule.all_horizon_errors[1] += 1.0


@piece
def close(rule: Any) -> None:
    for i in range(2):
        rule.all_horizon_errors[i] *= KEEP
        for slot in range(rule.horizon_errors.shape[0]):
            rule.horizon_errors[slot, i] *= KEEP
