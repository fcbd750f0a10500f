"""Feed a schedule to a learner: in chunks, on threads, and again after a correction."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hedgecast.compiled import Ints
from hedgecast.engine import schedule
from hedgecast.engine.learner import Learner, Sheet, readable
from hedgecast.engine.rounds import Rounds
from hedgecast.engine.step import FORECAST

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
    """Run all the events of `rounds`. A stack's notes are not kept, so the sheet cannot learn more afterwards."""
    if rounds.versions is not None and rounds.versions.round.size:
        _with_corrections(learner, rounds, sheet, progress)
        return
    lines = np.empty(rounds.stream.size, np.int32)
    stop, lock, done = threading.Event(), threading.Lock(), 0

    def work(pools: range | None) -> None:
        nonlocal done
        rows = None
        if pools is not None:
            rows = np.flatnonzero(
                ((rounds.pool >= pools.start) & (rounds.pool < pools.stop)).take(rounds.stream)
            )
        events, own = schedule.ordered(rounds, True, rows), sheet
        if len(learner.nodes) > 1:
            own = sheet.sharing_notes(lines, schedule.take_turns(events, lines))
        for chunk in chunks(learner, events):
            if stop.is_set():
                return
            learner.run(chunk, own)
            if progress:
                with lock:
                    done += int((chunk & 3 == FORECAST).sum())
                    progress(done, lines.size)

    shares = _whole_pools(rounds, min(threads or cores(), rounds.forecasts.size * 8 // CHUNK_CELLS))
    if len(shares) < 2:
        work(None)
        return
    learner.run(np.empty(0, np.int64), sheet)  # compile here, where Ctrl-C is seen
    with ThreadPoolExecutor(len(shares)) as pool:  # made for each call, so that forking is safe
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


def _with_corrections(learner: Learner, rounds: Rounds, sheet: Sheet, progress: Progress | None) -> None:
    """At each correction, go back to a copy of the memory from before the corrected outcome."""
    events = schedule.ordered(rounds, by_pool=False)
    outcomes, corrections = schedule.corrections(rounds, events)
    sheet = replace(sheet, outcomes=readable(outcomes, np.float64))  # a view, so it sees the corrections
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
