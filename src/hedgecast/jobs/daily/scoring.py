"""Score some settled rounds of a state file, so that the scores of separate runs add up."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from hedgecast import hindsight
from hedgecast.compiled import Ints, Mask
from hedgecast.engine import Rounds
from hedgecast.hindsight.scoring import among
from hedgecast.jobs.daily.health import PERIODS, Recent
from hedgecast.ledger.history import History
from hedgecast.ledger.stamps import DAY
from hedgecast.tables.timing.ticks import lasting
from hedgecast.tracks import Track

CHUNK = 2**17  # rounds that are copied at once


def scored(history: History, track: Track, chosen: Mask, before: hindsight.Scores | None = None) -> Track:
    """The track with the scores of the whole record: those of the `chosen` rounds, added to any from `before`."""
    series, aside, target = history.keys["series"].to_numpy(), track.set_aside, track.panel.target
    scores = before
    for rows, rounds in _chunks(history, track, chosen, CHUNK):
        masks = aside.among(rows) if aside else None
        more = hindsight.score(rounds, target, track.predictions[rows], series[rows], track.threads, masks)
        scores = scores + more if scores else more
    assert scores is not None
    pending = history.ledger.total - scores.scored - scores.undefined - scores.asleep
    return replace(track, record=replace(scores, no_outcome=pending))


def recent(history: History, track: Track, chosen: Mask, before: Recent | None = None) -> Recent:
    """The losses of the `chosen` rounds in the latest periods, added to any from `before`."""
    periods = periods_of(history, history.keys["time"])
    kept = pl.Series(periods[chosen]).unique().sort().to_numpy()[-PERIODS:]
    latest = chosen & (periods >= kept[0]) if kept.size else chosen
    for rows, rounds in _chunks(history, track, latest, CHUNK // 8):
        more = Recent.of(kept, periods[rows], rounds, track.panel.target, track.predictions[rows])
        before = before + more if before else more
    assert before is not None
    return before


def periods_of(history: History, times: pl.Series) -> Ints:
    """The period of each time, which among dates is its day."""
    return lasting(times // DAY if history.ledger.calendar.dated else times)


def _chunks(history: History, track: Track, chosen: Mask, size: int) -> Iterator[tuple[Ints, Rounds]]:
    """The chosen rows and their rounds, in one chunk or more, on a clock that is the same in every run."""
    time, origin, known = history.keys["time", "origin", "known"]
    origins, knowns = lasting(origin.fill_null(time - 1)), lasting(known.fill_null(time))
    rounds, rows = replace(track.panel.rounds, origin=origins, known=knowns), np.flatnonzero(chosen)
    for some in np.array_split(rows, 1 + rows.size // size):
        yield some, among(rounds, some)
