"""The cells that a rule's guards set aside, and the rounds as they are without them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hedgecast.compiled import Ints, Mask
from hedgecast.engine import Rounds


class Guarded(NamedTuple):
    forecasts: Mask  # (T, N)
    outcomes: Mask  # (T,)
    # A promise can make us follow a reference that holds such a forecast. The whole round is then left out.
    followed: bool = False

    @property
    def rows(self) -> Ints:
        """The rounds in which something was set aside, in order."""
        of_forecasts = np.flatnonzero(self.forecasts) // self.forecasts.shape[1]
        return np.union1d(of_forecasts, np.flatnonzero(self.outcomes))

    def among(self, rows: Ints | slice) -> "Guarded":
        return Guarded(self.forecasts[rows], self.outcomes[rows], self.followed)

    def removed_from(self, rounds: Rounds) -> Rounds:
        """The rounds without these cells. A reference that is one of the experts loses the same forecasts."""
        forecasts, reference, aside = rounds.forecasts, rounds.reference, self.forecasts[:, None, :]
        if reference is not None:
            reference = np.where((aside & (forecasts == reference[..., None])).any(axis=2), np.nan, reference)
        unscored = self.outcomes | self.forecasts.any(axis=1) if self.followed else self.outcomes
        forecasts, outcomes = np.where(aside, np.nan, forecasts), np.where(unscored, np.nan, rounds.outcomes)
        return replace(rounds, forecasts=forecasts, outcomes=outcomes, reference=reference)
