"""Where a run's learning starts, and which rounds it forecasts, learns and scores on the way."""

from dataclasses import dataclass
from functools import reduce
from itertools import count, takewhile

import numpy as np

from hedgecast.compiled import Mask
from hedgecast.ledger import checkpoint
from hedgecast.ledger.changes import Changes
from hedgecast.ledger.checkpoint import Checkpoint, Checkpoints, Stage
from hedgecast.ledger.history import History

MANY = 2000  # rounds, from which one run's learning is cut into stages


@dataclass(frozen=True, eq=False)
class Step:
    """One stage of a run: the rounds that it forecasts, those that it learns, and those that it scores."""

    forecast: Mask
    learned: Mask
    told: Mask


class Plan:
    """From the checkpoint that is `kept`, only the rounds that have come since are read; with none, all are.

    The masks are over the rounds of `history`. The learner that is kept stops at each pool's latest origin, and has
    had the latest version of every outcome.
    """

    def __init__(self, changes: Changes, checkpoints: Checkpoints, kept: Checkpoint | None) -> None:
        ledger, none = changes.ledger, changes.new[:0]
        since, forecast = Stage(none, none, none, np.empty((0, 0))), none
        if kept and (changes.corrected.size or changes.reissued.size):
            kept, since = checkpoints.rewound(changes.corrected, changes.reissued) or (None, since)
        if kept:
            forecast = reduce(np.union1d, (changes.new, since.forecast, kept.parked))
            pending = np.setdiff1d(
                np.union1d(kept.waiting, changes.settled), np.union1d(forecast, since.held)
            )
            if (notes := checkpoint.load_notes(ledger, pending)) is None:
                kept = None
            else:
                since += Stage(forecast, none, pending, notes)
        if kept:
            stored = ledger.these(reduce(np.union1d, (forecast, since.held, changes.given)))
            self.forecast, self.held, self.waited = map(stored.among, (forecast, since.held, kept.waiting))
        else:
            checkpoints.start_afresh()
            stored = ledger.everything()
            self.held = self.waited = stored.among(none)
            self.forecast = ~self.held
        # The rounds that are `held` were forecast before the checkpoint, and have `notes` from then.
        self.kept, self.notes, self.history = kept, since.notes, History(ledger, stored)
        self.new, self.backfilled = stored.among(changes.new), stored.among(changes.backfilled)
        self.revised = self.new & ~self.backfilled & changes.revised  # They must not see some correction.

        # A blind round has no origin, and knows nothing. A parked one lies beyond the latest believed origin.
        keys = self.history.keys
        self.blind = self.forecast & keys["origin"].is_null().to_numpy()
        within = (keys["origin"] <= keys["frontier"]).fill_null(False).to_numpy()
        self.parked = self.forecast & ~self.blind & ~within
        told = keys["told"].to_numpy() & (self.forecast | self.held)
        self.settled = told & keys["y"].is_not_null().to_numpy()
        self.learned = self.settled & self.history.reached & ~self.parked
        self.steps = _steps(
            self.history, Step(self.forecast & ~self.parked, self.learned, told & ~self.waited)
        )
        # What is forecast and learned after those steps counts for this run's result, and is not kept.
        self.beyond = self.parked, self.settled & ~self.learned


def _steps(history: History, whole: Step) -> list[Step]:
    """A long run cut at origins that lie ever further back from its last, so that it leaves older checkpoints."""
    if whole.forecast.sum() < MANY:
        return [whole]
    keys = history.keys
    origins = keys["origin"].filter(whole.forecast).drop_nulls().unique().sort()
    backs = takewhile(lambda back: 2 * back < len(origins), (2 * checkpoint.SPACING**k for k in count()))
    steps, rest = [], whole
    for back in reversed(list(backs)):
        issued = (keys["origin"] < origins[-back]).fill_null(True).to_numpy()
        known = (keys["known"] < origins[-back]).fill_null(False).to_numpy() & history.reached
        steps.append(Step(rest.forecast & issued, rest.learned & known, rest.told & known))
        rest = Step(rest.forecast & ~issued, rest.learned & ~known, rest.told & ~known)
    return [*steps, rest]
