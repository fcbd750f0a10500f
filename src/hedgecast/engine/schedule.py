"""The order of events. The rounds bring their times, and nothing below this module knows of time.

An outcome comes before every forecast whose origin is at or after its `known`, and after all
others. Delays, day-ahead blocks, overlapping horizons and pools are nothing more than such orders.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hedgecast.compiled import Floats, Ints
from hedgecast.engine.events import FORECAST, LEARN, event, index_of, kind_of
from hedgecast.engine.rounds import Codes, Rounds
from hedgecast.errors import RoundError

BLOCK = 1 << 15  # events whose temporaries fit in the cache


class Revision(NamedTuple):
    """Before the event at `position`, outcomes change, and all since `rewind` must be relearned."""

    position: int
    rewind: int
    rounds: Ints
    values: Floats


def steady_lead(rounds: Rounds) -> int | None:
    """If the rounds are in order, and each outcome is known just when the round `lead` later is issued, that lead."""
    origin, known = rounds.origin, rounds.known
    if not origin.size or known[0] <= origin[0]:
        return None
    lead = int(origin.searchsorted(known[0]))
    steady = np.array_equal(known[:-lead], origin[lead:]) and (origin[1:] > origin[:-1]).all()
    return lead if lead and steady and (known[-lead:] > origin[-1]).all() else None


def steady(rounds: int, lead: int) -> Iterator[Ints]:
    """The events of rounds with a `steady_lead`, in blocks. This is `ordered`, without the cost of sorting."""
    yield event(FORECAST, np.arange(lead))
    first = np.arange(min(BLOCK, rounds))
    pairs = np.column_stack([event(LEARN, first), event(FORECAST, first + lead)]).ravel()
    for start in range(0, rounds - lead, BLOCK):
        yield pairs[: 2 * (rounds - lead - start)] + event(0, start)
    yield event(LEARN, np.arange(rounds - lead, rounds))


def ordered(rounds: Rounds, by_pool: bool, rows: Ints | None = None) -> Ints:
    """The events of all rounds, or of these `rows`, in time order; with `by_pool`, one pool after another."""
    rows = np.arange(rounds.origin.size) if rows is None else rows
    if not rows.size:
        return rows
    # Slices cost nothing, and rows mostly come pool by pool and mostly have an outcome.
    issued = _as_slice(rows)
    settled = ~np.isnan(rounds.outcomes[issued])
    if rounds.versions is not None:
        settled |= np.isin(rows, rounds.versions.round)
    if (early := settled & (rounds.known[issued] <= rounds.origin[issued])).any():
        raise RoundError(
            "An outcome is already known at its own round's origin, so the round is not a forecast",
            "Check the origin, time and known-at columns, or drop such rows.",
            int(rows[early.argmax()]),
        )
    kept = slice(None) if settled.all() else settled
    learned, count = rows[kept], rows.size
    # Sorting (pool, time, outcome first, round) packed in one integer is several times faster than an argsort.
    round_bits, pool_bits = int(rows[-1]).bit_length(), int(rounds.pool.max()).bit_length() if by_pool else 0
    keys = np.concatenate([rounds.known[issued][kept], rounds.origin[issued]])
    outcomes, forecasts = keys[:-count], keys[-count:]
    time_bits = _compress(keys, room=62 - round_bits - pool_bits)
    if pool_bits:
        pools = (rounds.pool.astype(np.int64) << time_bits).take(rounds.stream[issued])
        forecasts |= pools
        outcomes |= pools[kept]
    if pool_bits + time_bits + round_bits > 62:
        return np.concatenate([event(LEARN, learned), event(FORECAST, rows)])[keys.argsort(kind="stable")]
    keys <<= round_bits + 1
    forecasts |= rows
    forecasts |= 1 << round_bits
    outcomes |= learned
    keys.sort()
    for start in range(0, keys.size, BLOCK):
        block = keys[start : start + BLOCK]
        block[:] = event(~block >> round_bits & LEARN, block & ((1 << round_bits) - 1))
    return keys


def _as_slice(rows: Ints) -> Ints | slice:
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == rows.size else rows


def assign_lines(events: Ints, lines: Codes) -> int:
    """Let rounds share their rows of notes, which they need only while they are pending.

    This sets `lines` to the order in which the rounds are forecast, and returns a power of two. Modulo that
    number, no two rounds that are pending at the same time have the same line.
    """
    blocks = [events[start : start + BLOCK] for start in range(0, events.size, BLOCK)]
    issued, needed = 0, 1
    for block in blocks:
        is_forecast = kind_of(block) == FORECAST
        so_far = issued + is_forecast.cumsum()
        lines[index_of(block[is_forecast])] = so_far[is_forecast]
        needed = max(needed, 1 + int((so_far - lines[index_of(block)]).max()))
        issued = int(so_far[-1])
    return 1 << (needed - 1).bit_length()


def _compress(times: Ints, room: int) -> int:
    """Renumber `times` in place from 0, keeping their order, and return the bits that they now take."""
    times -= times.min()
    if int(times.max()).bit_length() > room:
        unit = np.gcd.reduce(times[:: max(1, times.size // 1024)]) or 1
        steps = times // unit
        exact = (steps * unit == times).all() and int(steps.max()).bit_length() <= room
        times[:] = steps if exact else np.unique(times, return_inverse=True)[1]
    return int(times.max()).bit_length()


def revisions(rounds: Rounds, events: Ints) -> list[Revision]:
    """The changes to the outcomes as first known, for `events` in plain time order.

    Changes that fall between the same two forecasts are merged.
    """
    versions = rounds.versions
    assert versions is not None
    order = np.lexsort((versions.known, versions.round))
    round, known, value = versions.round[order], versions.known[order], versions.value[order]
    first = np.diff(round, prepend=-1) != 0
    changed = np.flatnonzero(~first & (value != np.roll(value, 1)))

    is_outcome = kind_of(events) == LEARN
    learned_at = np.empty(rounds.outcomes.size, np.int64)
    learned_at[index_of(events[is_outcome])] = np.flatnonzero(is_outcome)
    forecasts = np.flatnonzero(~is_outcome)
    due = np.append(forecasts, events.size)[
        rounds.origin[index_of(events[forecasts])].searchsorted(known[changed])
    ]
    by_position = due.argsort(kind="stable")
    positions, starts = np.unique(due[by_position], return_index=True)
    groups = np.split(changed[by_position], starts)[1:]
    return [
        Revision(int(position), int(learned_at[round[group]].min()), round[group], value[group])
        for position, group in zip(positions, groups, strict=True)
    ]
