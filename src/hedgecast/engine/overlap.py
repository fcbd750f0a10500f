"""One pool on several threads, with the same result as on one, to the last digit.

A pool's events come in *turns*: some forecasts, and then some outcomes. A turn's first forecast ends the
batch that the series share. The others only read what is shared, so any thread can make them, from a copy of
it. Meanwhile one thread adds the turn's outcomes to the next batch, in their usual order. Each outcome has to
wait only for the forecasts of its own series.
"""

import copy
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from hedgecast.compiled import Ints
from hedgecast.engine.events import FORECAST, index_of, kind_of
from hedgecast.engine.learner import Learner, Sheet
from hedgecast.rules import RegretRule

LEAST_TURN = 1_000_000  # nanoseconds; a shorter turn gains less than it costs to wake the threads
LEAST_PER_CELL = 15  # nanoseconds of work for each cell of the memory, which has to be copied twice
PARTS_PER_THREAD = 4


def large_turns(learner: Learner, events: Ints) -> list[tuple[int, int]]:
    """Where the turns that are worth several threads start and stop."""
    if learner.pools.any() or learner.pools.size < 2 or not _forecasts_only_read(learner):
        return []
    is_forecast = (kind_of(events) == FORECAST).view(np.int8)
    edges = np.append(np.flatnonzero(np.diff(is_forecast, prepend=np.int8(0)) > 0), events.size)
    work = np.diff(edges) * learner.nanoseconds
    large = work >= LEAST_TURN
    if work[large].sum() < LEAST_PER_CELL * learner.memory.size:
        return []
    return list(zip(edges[:-1][large].tolist(), edges[1:][large].tolist(), strict=True))


def _forecasts_only_read(learner: Learner) -> bool:
    """Whether no forecast but a turn's first changes what the pool shares.

    A rule that can refuse a round notes why, and a series that forgets adds to the pool's certificate.
    """
    rules = [node.rule for node in learner.nodes]
    refuses = any(rule.has("explain") for rule in rules)
    forgets = any(isinstance(rule, RegretRule) and rule.local and rule.forgetting < 1 for rule in rules)
    return learner.is_built_in and not (refuses or forgets)


def run(
    learner: Learner, events: Ints, turns: list[tuple[int, int]], sheet: Sheet, threads: int
) -> Iterator[Ints]:
    """Handle the events, of which `turns` are the large turns, and yield those that are done."""
    size, shared = learner.memory.size, learner.layout.shared_cells()
    # The copy lies in the second half of the memory. The pages of that half which are never touched take no room.
    teacher = copy.copy(learner)
    teacher.memory = memory = np.zeros(2 * size)
    memory[:size] = learner.memory
    forecaster = copy.copy(teacher)
    forecaster.layout = learner.layout.with_shared_state_moved(size)
    done = 0
    with ThreadPoolExecutor(threads - 1) as helpers:
        plans = (helpers.submit(_parts, learner, events[a + 1 : b], sheet, threads) for a, b in turns)
        plan = next(plans)
        for start, stop in turns:
            yield from teacher.run_in_chunks(events[done : start + 1], sheet)
            memory[size + shared] = memory[shared]
            parts = plan.result()
            tasks = [helpers.submit(forecaster.run, forecasts, sheet) for forecasts, _ in parts]
            plan, done = next(plans, plan), stop
            _finish_turn(forecaster, teacher, parts, tasks, sheet)
            yield events[start + 1 : stop]
    yield from teacher.run_in_chunks(events[done:], sheet)
    learner.memory[:] = memory[:size]


def _parts(learner: Learner, events: Ints, sheet: Sheet, threads: int) -> list[tuple[Ints, Ints]]:
    """A turn as pairs of forecasts and outcomes. A series' forecasts are all in the pair of its first outcome."""
    count, issued = PARTS_PER_THREAD * threads, np.count_nonzero(kind_of(events) == FORECAST)
    streams = sheet.streams.take(index_of(events))
    part_of = np.arange(learner.pools.size) * count // learner.pools.size  # for the series with no outcome
    for part, told in reversed(list(enumerate(np.array_split(streams[issued:], count)))):
        part_of[told] = part
    forecasts, parts = events[:issued], part_of.take(streams[:issued])
    outcomes = np.array_split(events[issued:], count)
    return [(forecasts[parts == part], outcomes[part]) for part in range(count)]


def _finish_turn(
    forecaster: Learner,
    teacher: Learner,
    parts: list[tuple[Ints, Ints]],
    tasks: list[Future[None]],
    sheet: Sheet,
) -> None:
    """Learn each part's outcomes, as soon as the task of making its forecasts is done."""
    untried = zip(tasks, parts, strict=True)
    for task, (_, outcomes) in zip(tasks, parts, strict=True):
        # Rather than wait, this thread makes the next forecasts that no helper has started on.
        while not task.done() and (spare := next(untried, None)):
            other, (forecasts, _) = spare
            if other.cancel():
                forecaster.run(forecasts, sheet)
        if not task.cancelled():
            task.result()
        teacher.run(outcomes, sheet)
