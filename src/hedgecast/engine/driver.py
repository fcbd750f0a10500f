"""Feed a schedule to a learner: in chunks, on threads, and again after a correction."""

import os
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hedgecast.compiled import Ints
from hedgecast.engine import schedule
from hedgecast.engine.learner import Learner, Sheet
from hedgecast.engine.rounds import Rounds

Progress = Callable[[int, int], None]
CHUNK_CELLS = 4_000_000  # between two chances to see Ctrl-C and to show progress


def chunks(learner: Learner, events: Ints) -> Iterator[Ints]:
    cells = sum(table.block for table in learner.layout.states) * learner.target.width
    size = max(1, CHUNK_CELLS // cells)
    return (events[start : start + size] for start in range(0, events.size, size))


def drive(
    learner: Learner,
    rounds: Rounds,
    sheet: Sheet,
    threads: int | None = None,
    progress: Progress | None = None,
) -> None:
    """Run all the events of `rounds`."""
    if rounds.versions is not None and rounds.versions.round.size:
        _with_corrections(learner, rounds, sheet, progress)
        return
    events = schedule.ordered(rounds, by_pool=True)
    stop, lock, done = threading.Event(), threading.Lock(), 0

    def work(share: Ints) -> None:
        nonlocal done
        for chunk in chunks(learner, share):
            if stop.is_set():
                return
            learner.run(chunk, sheet)
            with lock:
                done += chunk.size
                if progress:
                    progress(done, events.size)

    shares = _whole_pools(rounds, events, min(threads or cores(), rounds.forecasts.size * 8 // CHUNK_CELLS))
    if len(shares) == 1:
        work(events)
        return
    learner.run(events[:0], sheet)  # compile here, where Ctrl-C is seen
    with ThreadPoolExecutor(len(shares)) as pool:  # made for each call, so that forking is safe
        try:
            list(pool.map(work, shares))
        finally:
            stop.set()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _whole_pools(rounds: Rounds, events: Ints, count: int) -> list[Ints]:
    """Cut `events` into about `count` equal shares, only between pools."""

    def pool_at(position: int) -> int:
        return int(rounds.pool[rounds.stream[events[position] >> 2]])

    positions = range(events.size)
    cuts = {bisect_left(positions, pool_at(k * events.size // count), key=pool_at) for k in range(1, count)}
    return [events[start:stop] for start, stop in pairwise([0, *sorted(cuts - {0}), events.size])]


def _with_corrections(learner: Learner, rounds: Rounds, sheet: Sheet, progress: Progress | None) -> None:
    """At each correction, go back to a copy of the memory from before the corrected outcome."""
    events = schedule.ordered(rounds, by_pool=False)
    outcomes, corrections = schedule.corrections(rounds, events)
    view = outcomes.view()
    view.flags.writeable = False
    sheet = replace(sheet, outcomes=view)
    again = replace(sheet, explained=sheet.explained[:0])  # the weights as issued stay too
    # Going back further than needed is slower but still right, which caps the number of copies.
    marks = np.unique([correction.rewind for correction in corrections])
    marks = marks[:: max(1, marks.size * learner.memory.size // max(sheet.forecasts.size, CHUNK_CELLS))]
    saved = {}

    def advance(start: int, stop: int, sheet: Sheet) -> None:
        for low, high in pairwise([start, *marks[(marks > start) & (marks < stop)], stop]):
            if low in marks:
                saved[low] = learner.memory.copy()
            for chunk in chunks(learner, events[low:high]):
                learner.run(chunk, sheet)

    position = 0
    for correction in corrections:
        advance(position, correction.position, sheet)
        position = correction.position
        outcomes[correction.rounds] = correction.values
        mark = marks[marks.searchsorted(correction.rewind, "right") - 1]
        learner.memory[:] = saved[mark]
        advance(mark, position, again)
        if progress:
            progress(position, events.size)
    advance(position, events.size, sheet)
