"""What the engine is given: rounds as arrays, with no names and no calendar."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.rules.target import Kind, Target

__all__ = ["Codes", "Kind", "Rounds", "Target", "Versions"]

Codes = NDArray[np.int32]
MOST_HORIZONS = 32  # Later horizons share the state of this one.


@dataclass(frozen=True)
class Versions:
    """Every version of the outcomes that have more than one, in any order."""

    round: Ints
    known: Ints
    value: Floats


@dataclass(frozen=True)
class Rounds:
    """T rounds of N experts' forecasts in K parts, in any order.

    Times are integers on one clock. A round may use the outcomes with `known <= origin`.
    A *stream* is a series, split by `--by`; a *pool* is a set of streams that learn together.
    """

    forecasts: Floats  # (T, K, N), C order; NaN is asleep
    outcomes: Floats  # (T,), the latest version; NaN is none yet; for classes, the class's position
    origin: Ints  # (T,)
    known: Ints  # (T,), when the first version was known; after the round's own origin
    stream: Codes  # (T,), from 0
    pool: Codes  # (streams,), from 0
    versions: Versions | None = None
    confidence: Floats | None = None  # (T, N) in [0, 1]
    weight: Floats | None = None  # (T,), not negative: how much each round's loss counts
    # (T,), from 1: the round's place among the times that its series forecasts at this origin.
    horizon: Ints | None = None
    # (T,), a number for each origin that stays the same when a run is resumed, if `origin` itself does not.
    stamp: Ints | None = None
    reference: Floats | None = None  # (T, K), what ours is measured against; NaN where it has no forecast
    # (T, N), the forecasts that came only after ours was issued. They are no part of the plain mean or the median.
    backtest: Mask | None = None

    @property
    def horizons(self) -> int:
        """How many horizons a rule can tell apart in these rounds."""
        return 1 if self.horizon is None else min(int(self.horizon.max(initial=1)), MOST_HORIZONS)

    @property
    def first(self) -> Floats:
        """The outcomes as they were first known."""
        if self.versions is None:
            return self.outcomes
        order = np.lexsort((self.versions.known, self.versions.round))
        rounds, starts = np.unique(self.versions.round[order], return_index=True)
        first = self.outcomes.copy()
        first[rounds] = self.versions.value[order[starts]]
        return first
