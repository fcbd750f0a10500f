"""The one driver. It feeds rounds to a learner: in chunks, on threads, and again after a correction."""

import os
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hedgecast.compiled import Ints, Mask
from hedgecast.engine import overlap, schedule
from hedgecast.engine.events import FORECAST, index_of, kind_of
from hedgecast.engine.learner import Learner, Sheet, readable
from hedgecast.engine.rounds import Rounds

Progress = Callable[[int, int], None]
LEAST_SHARE = 5_000_000  # nanoseconds of work that are worth a thread
SAVED_CELLS = 32_000_000  # what the copies of the memory that corrections go back to may hold, in all


def drive(
    learner: Learner,
    rounds: Rounds,
    sheet: Sheet,
    threads: int | None = None,
    progress: Progress | None = None,
    *,
    only: tuple[Mask, Mask] | None = None,
) -> None:
    """Forecast the rounds and learn their outcomes, in the order of their times.

    A run that is resumed says in `only` which rounds to forecast, and which to learn. It learns the latest
    version of each outcome, and leaves every round's notes on the sheet, so that it can be resumed again.
    """
    if only is None and rounds.versions is not None and rounds.versions.round.size:
        _with_revisions(learner, rounds, sheet, progress)
        return
    learner = learner.for_run(2 * rounds.stream.size if only is None else int(np.sum(only)), sheet)
    threads = min(threads or cores(), 2 * rounds.stream.size * learner.nanoseconds // LEAST_SHARE)
    lines = np.empty(rounds.stream.size, np.int32)
    stop, lock, done = threading.Event(), threading.Lock(), 0

    def plan(pools: range | None) -> tuple[Iterable[Ints], Sheet]:
        """The events of these pools, or of all, and the sheet to run them on."""
        if only is None and pools is None and (lead := schedule.steady_lead(rounds)):
            return schedule.steady(lines.size, lead), sheet.sharing_notes(lines[:0], 1 << lead.bit_length())
        chosen = None if only is None else only[0] | only[1]
        if pools is not None:
            in_pools = ((rounds.pool >= pools.start) & (rounds.pool < pools.stop)).take(rounds.stream)
            chosen = in_pools if chosen is None else in_pools & chosen
        events = schedule.ordered(rounds, True, None if chosen is None else np.flatnonzero(chosen))
        if only is not None:
            return [events[np.stack(only)[kind_of(events), index_of(events)]]], sheet
        if learner.layout.note_size <= 2:  # Sharing lines would cost more than it saves.
            return [events], sheet
        return [events], sheet.sharing_notes(lines, schedule.assign_lines(events, lines))

    def handled(pools: range | None) -> Iterator[Ints]:
        blocks, own = plan(pools)
        for events in blocks:
            if threads > 1 and (turns := overlap.large_turns(learner, events)):
                yield from overlap.run(learner, events, turns, own, threads)
            else:
                yield from learner.run_in_chunks(events, own)

    def work(pools: range | None) -> None:
        nonlocal done
        for chunk in handled(pools):
            if stop.is_set():
                return
            if progress:
                with lock:
                    done += int((kind_of(chunk) == FORECAST).sum())
                    progress(done, lines.size if only is None else int(only[0].sum()))

    shares = _whole_pools(rounds, threads)
    if len(shares) < 2:
        work(None)
        return
    learner.run(np.empty(0, np.int64), sheet)  # Compile here, where Ctrl-C is seen.
    with ThreadPoolExecutor(len(shares)) as pool:  # It is made for each call, so that forking is safe.
        try:
            list(pool.map(work, shares))
        finally:
            stop.set()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _whole_pools(rounds: Rounds, count: int) -> list[range]:
    """Up to `count` ranges of pools, with about equally many rounds."""
    if count < 2:
        return []
    sample = np.sort(rounds.pool[rounds.stream[:: rounds.stream.size // 1009 + 1]])
    cuts = set(sample[np.arange(1, count) * sample.size // count].tolist()) - {0}
    return [range(*ends) for ends in pairwise([0, *sorted(cuts), int(rounds.pool.max()) + 1])]


def _with_revisions(learner: Learner, rounds: Rounds, sheet: Sheet, progress: Progress | None) -> None:
    """At each revision, go back to a copy of the memory from before the revised outcome, and learn again."""
    events, outcomes = schedule.ordered(rounds, by_pool=False), rounds.first
    revisions = schedule.revisions(rounds, events)
    learner = learner.for_run(events.size + sum(one.position - one.rewind for one in revisions), sheet)
    sheet = replace(sheet, outcomes=readable(outcomes, np.float64))  # It is a view, so it sees the revisions.
    again = replace(sheet, explained=sheet.explained[:0])  # The weights stay as they were issued.
    marks, needed_until = _marks(revisions, most=max(2, SAVED_CELLS // learner.memory.size))
    saved = {}

    def advance(start: int, stop: int, sheet: Sheet, turn: int) -> None:
        for low, high in pairwise(
            [start, *marks[bisect_right(marks, start) : bisect_left(marks, stop)], stop]
        ):
            if needed_until.get(low, -1) >= turn:
                saved[low] = learner.memory.copy()
            for _ in learner.run_in_chunks(events[low:high], sheet):
                pass

    position = 0
    for turn, revision in enumerate(revisions):
        advance(position, revision.position, sheet, turn)
        position, mark = revision.position, marks[bisect_right(marks, revision.rewind) - 1]
        outcomes[revision.rounds] = revision.values
        learner.memory[:] = saved.pop(mark)
        advance(mark, position, again, turn + 1)
        if progress:
            progress(position, events.size)
    advance(position, events.size, sheet, len(revisions))


def _marks(revisions: list[schedule.Revision], most: int) -> tuple[list[int], dict[int, int]]:
    """The positions at which to copy the memory, and for each the last revision that goes back to it.

    No more than `most` copies may be needed at one time. Going back further than necessary is slower but
    still right, so marks are thinned until that holds.
    """
    marks = sorted({revision.rewind for revision in revisions})
    while True:
        last = {marks[bisect_right(marks, one.rewind) - 1]: turn for turn, one in enumerate(revisions)}
        dropped = np.sort([revisions[turn].position for turn in last.values()])
        if (np.arange(1, len(marks) + 1) - dropped.searchsorted(marks)).max(initial=0) <= most:
            return marks, last
        marks = marks[::2]
