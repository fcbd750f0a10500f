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


@piece
def corrected(rule: Any, end: int, width: float) -> float:
    pressure = rule.surplus[end] / (PATIENCE * larger(rule.largest_batch, 1.0))
    if pressure <= 1.0:
        return float(width * (1.0 + pressure))
    # From here on, every second miss doubles the width.
    return 2.0 * larger(width, rule.second_largest)


@piece
def count(rule: Any, end: int, outward: float) -> None:
    """Note how far an outcome lay from the point, in the direction of this end."""
    if outward > rule.width:
        rule.surplus[end] += 1.0 - rule.tail[end]
    elif rule.width < rule.limit:  # An end at the edge of the domain cannot be missed, and is not too wide.
        rule.surplus[end] -= rule.tail[end]


@piece
def close(rule: Any) -> None:
    """End a series' batch. Misses that could not be had are not saved up for later."""
    rule.largest_batch = larger(rule.largest_batch, rule.open_outcomes)
    for end in range(rule.surplus.size):
        rule.surplus[end] = larger(rule.surplus[end], -PATIENCE * rule.largest_batch)
