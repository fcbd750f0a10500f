"""The only place that knows about time: it puts forecasts and outcomes in order.

An outcome comes before every forecast whose origin is at or after its `known`, and after all
others. Delays, day-ahead blocks, overlapping horizons and pools are nothing more than such orders.
"""

from typing import NamedTuple

import numpy as np

from hedgecast.compiled import Floats, Ints
from hedgecast.engine.rounds import Rounds
from hedgecast.engine.step import FORECAST, LEARN
from hedgecast.errors import RoundError


class Correction(NamedTuple):
    """Before the event at `position`, outcomes change, and all since `rewind` must be relearned."""

    position: int
    rewind: int
    rounds: Ints
    values: Floats


def delayed(rounds: int, delay: int) -> Ints:
    """The events of one series in which round t sees the outcomes up to t - 1 - delay."""
    lead = min(delay + 1, rounds)
    events = np.empty(2 * rounds, np.int64)
    events[:lead] = np.arange(FORECAST, 4 * lead, 4)
    events[lead : 2 * rounds - lead : 2] = np.arange(LEARN, 4 * (rounds - lead), 4)
    events[lead + 1 : 2 * rounds - lead : 2] = np.arange(4 * lead + FORECAST, 4 * rounds, 4)
    events[2 * rounds - lead :] = np.arange(4 * (rounds - lead) + LEARN, 4 * rounds, 4)
    return events


def ordered(rounds: Rounds, by_pool: bool) -> Ints:
    """All events in time order; with `by_pool`, one pool after another."""
    count, settled = rounds.origin.size, ~np.isnan(rounds.outcomes)
    if rounds.versions is not None:
        settled[rounds.versions.round] = True
    if (early := settled & (rounds.known <= rounds.origin)).any():
        raise RoundError(
            "An outcome is already known at its own round's origin, so the round is not a forecast",
            "Check the origin, time and known-at columns, or drop such rows.",
            int(early.argmax()),
        )
    if not count:
        return np.empty(0, np.int64)
    learned = np.flatnonzero(settled)
    # Sorting (pool, time, outcome first, round) packed in one integer is several times faster than an argsort.
    round_bits, pool_bits = count.bit_length(), int(rounds.pool.max()).bit_length() if by_pool else 0
    keys = np.concatenate([rounds.origin, rounds.known[learned]])
    time_bits = _compress(keys, room=62 - round_bits - pool_bits)
    if pool_bits:
        pools = rounds.pool.astype(np.int64)[rounds.stream] << time_bits
        keys[:count] |= pools
        keys[count:] |= pools[learned]
    if pool_bits + time_bits + round_bits > 62:
        events = np.concatenate([4 * learned + LEARN, 4 * np.arange(count) + FORECAST])
        return events[np.roll(keys, -count).argsort(kind="stable")]
    keys <<= round_bits + 1
    keys[:count] |= np.arange(1 << round_bits, (1 << round_bits) + count)
    keys[count:] |= learned
    keys.sort()
    is_outcome = (keys & (1 << round_bits)) == 0
    keys &= (1 << round_bits) - 1
    keys <<= 2
    keys += is_outcome
    return keys


def _compress(times: Ints, room: int) -> int:
    """Renumber `times` in place from 0, keeping their order, and return the bits that they now take."""
    times -= times.min()
    if int(times.max()).bit_length() > room:
        unit = np.gcd.reduce(times[:: max(1, times.size // 1024)]) or 1
        steps = times // unit
        exact = (steps * unit == times).all() and int(steps.max()).bit_length() <= room
        times[:] = steps if exact else np.unique(times, return_inverse=True)[1]
    return int(times.max()).bit_length()


def corrections(rounds: Rounds, events: Ints) -> tuple[Floats, list[Correction]]:
    """The outcomes as first known, and the later changes, for `events` in plain time order.

    Changes that fall between the same two forecasts are merged.
    """
    versions, outcomes = rounds.versions, rounds.outcomes.copy()
    assert versions is not None
    order = np.lexsort((versions.known, versions.round))
    round, known, value = versions.round[order], versions.known[order], versions.value[order]
    first = np.diff(round, prepend=-1) != 0
    outcomes[round[first]] = value[first]
    changed = np.flatnonzero(~first & (value != np.roll(value, 1)))

    is_outcome = events & 3 == LEARN
    learned_at = np.empty(outcomes.size, np.int64)
    learned_at[events[is_outcome] >> 2] = np.flatnonzero(is_outcome)
    forecasts = np.flatnonzero(~is_outcome)
    due = np.append(forecasts, events.size)[
        rounds.origin[events[forecasts] >> 2].searchsorted(known[changed])
    ]
    by_position = due.argsort(kind="stable")
    positions, starts = np.unique(due[by_position], return_index=True)
    groups = np.split(changed[by_position], starts)[1:]
    return outcomes, [
        Correction(int(position), int(learned_at[round[group]].min()), round[group], value[group])
        for position, group in zip(positions, groups, strict=True)
    ]
