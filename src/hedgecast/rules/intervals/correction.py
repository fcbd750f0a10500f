"""Conformal tracking: an end that is missed too often moves out, and one that is missed too seldom moves in.

The guarantee of coverage rests on this file alone, whatever the widths that it is given.
"""

from typing import Any

from hedgecast.compiled import piece
from hedgecast.compiled.intrinsics import larger
from hedgecast.rules.base import Array, Scalar

PATIENCE = 50.0  # So many batches of surplus misses double a width, and so many too few take it to 0.


class Correction:
    surplus = Array("parts", per="series")  # the misses at each end, less the number that its level allows
    largest_batch = Scalar("series")
    held = Scalar("round")  # whether the end could not have moved any further in


@piece
def pressure(rule: Any, end: int) -> float:
    return float(rule.surplus[end] / (PATIENCE * larger(rule.largest_batch, 1.0)))


@piece
def corrected(rule: Any, end: int, width: float) -> float:
    if pressure(rule, end) <= 1.0:
        return width * larger(1.0 + pressure(rule, end), 0.0)
    # From here on, every second miss doubles the width.
    return 2.0 * larger(width, rule.second_largest)


@piece
def count(rule: Any, end: int, missed: bool) -> None:
    if missed:
        rule.surplus[end] += 1.0 - rule.tail[end]
    elif not rule.held:  # Misses that could not be had are not saved up for later.
        rule.surplus[end] -= rule.tail[end]
