"""The one time loop. It knows no rule and no loss by name.

An event is `4 * index + kind`. FORECAST and LEARN name a round. CLOSE names a stream, and ends its
open batches; CERTIFY then adds up its certificates, and is only ever run on a copy.
"""

import functools
import math
from collections.abc import Callable
from inspect import ismodule
from typing import Any, cast

from hedgecast import rules
from hedgecast.compiled import Floats, Ints, Parts, kernel, piece
from hedgecast.engine import chores
from hedgecast.engine import layout as at
from hedgecast.engine.rounds import Codes, Kind
from hedgecast.engine.step import (
    CLOSE,
    CONTEXT,
    FORECAST,
    LEARN,
    LOSSES,
    OFFSETS,
    WEIGHTS,
    C,
    Step,
    Turn,
    X,
    make_step,
)
from hedgecast.intrinsics import finite, matrix, prefetch, row, vector
from hedgecast.losses import Loss
from hedgecast.rules.base import ALTERED, CONTEXT_SIZE, OURS, Advice, Node

DONE = -1
AHEAD = 256  # cells to prefetch
FLAGS = ("convex", "probabilities", "quantile", "classes")  # what rules may ask of a loss

Loop = Callable[..., int]


def loop(nodes: tuple[Node, ...], loss: Loss, kind: Kind) -> Loop:
    """The compiled loop for these learners. Settings that are numbers do not cause a new compilation."""
    shape = tuple((type(node.rule), len(node.inputs)) for node in nodes)
    if (key := (shape, type(loss), kind)) not in _loops:
        classes = [base for item in (*nodes, loss) for base in type(getattr(item, "rule", item)).__mro__[:-1]]
        # Rules borrow pieces from each other's files, which their classes do not show.
        borrowed = filter(ismodule, vars(rules).values())
        uses = [*classes, *borrowed, Turn, vector, at, chores]
        _loops[key] = kernel(_build(nodes, loss, kind), repr(key), uses)
    return _loops[key]


_loops: dict[Any, Loop] = {}


@functools.cache
def _compiled(loss: Any) -> Parts:
    methods = {name: piece(getattr(loss, name)) for name in ("value", "slope", "defined", "advice", "reach")}
    return Parts(**{flag: getattr(loss, flag) for flag in FLAGS}, **methods)


def _in_order(steps: list[Step]) -> Step:
    if len(steps) == 1:
        return piece(steps[0])
    first, second = _in_order(steps[: len(steps) // 2]), _in_order(steps[len(steps) // 2 :])

    def both(event: int, warm: bool, turn: Turn, y: float) -> float:
        return second(event, warm, turn, first(event, warm, turn, y))

    return piece(both)


def _build(nodes: tuple[Node, ...], chosen: Loss, kind: Kind) -> Loop:
    loss: Any = _compiled(cast(Any, type(chosen)))
    steps = [make_step(i, node, loss, alone=len(nodes) == 1) for i, node in enumerate(nodes)]
    learners: Any = Parts(step=_in_order(steps))
    count, composed = len(nodes), len(nodes) > 1
    point, quantile, classes = kind == "point", kind == "quantile", kind == "class"

    def run(
        events: Ints,
        forecasts: Floats,
        confidence: Floats,
        outcomes: Floats,
        streams: Codes,
        issued: Floats,
        lines: Codes,
        notes: Floats,
        explained: Floats,
        pools: Codes,
        parameters: Floats,
        places: Ints,
        settings: Floats,
        memory: Floats,
        work: Floats,
    ) -> int:
        """Handle `events`. Returns DONE, or the position of one that met a number that is not finite."""
        parts, n, explaining = 1 if point else forecasts.shape[1], forecasts.shape[2], explained.size > 0
        x, c, losses = row(work, X, n), row(work, C, n), row(work, LOSSES, n)
        context, fresh = row(work, CONTEXT, CONTEXT_SIZE), row(work, WEIGHTS + count, parts)
        loaded, lead = -1, 2 + AHEAD // (8 + parts * n)  # `loaded` is the round that the scratch rows hold
        wrap = notes.shape[0] - 1 if lines.size or notes.shape[0] < outcomes.size else -1
        for position in range(events.size):
            event, index = events[position] & 3, events[position] >> 2
            t, stream = (index, int(streams[index])) if event < CLOSE else (0, index)
            pool, warm, loaded = pools[stream], event == LEARN and t == loaded, -1
            totals = vector(memory, pool * (at.TOTALS + 2 * n), at.TOTALS + 2 * n)
            table, line = matrix(forecasts, t * parts * n, parts, n), (lines[t] if lines.size else t) & wrap
            # The processor foresees neither the order in which a pool visits its rows, nor enough of a long row.
            soon = events[min(position + lead, events.size - 1)] >> 2
            if abs(soon - t) > lead or parts * n > AHEAD // 2:
                for cell in range(AHEAD * warm, min(parts * n + 7, AHEAD * warm + AHEAD), 8):
                    prefetch(forecasts, soon * parts * n + cell)
                prefetch(lines, soon)
                prefetch(notes, soon * parts * (count + 1))
                prefetch(issued, soon * parts)
                prefetch(outcomes, soon)
                prefetch(streams, soon)

            for part in range(parts):
                now = Advice(x, c, losses, table, context, part, parameters[part])
                noted = vector(notes, (line * parts + part) * (count + 1), count + 1)
                turn = Turn(explaining, stream, pool, now, noted, totals, memory, places, settings, work)
                awake = warm or (event < CLOSE and chores.load(now, confidence, t, loss))
                if event == LEARN:
                    if awake and loss.defined(outcomes[t]):
                        if not chores.account(totals, now, outcomes[t], issued[t, part], composed, loss):
                            return position
                        context[OURS] = noted[count - 1]
                        learners.step(event, warm, turn, outcomes[t])
                    continue
                # A round with nobody awake is still an origin, so it ends the open batches.
                learners.step(FORECAST if awake else max(event, CLOSE), warm, turn, 0.0)
                fresh[part] = math.nan
                if awake:
                    z, noted[count] = noted[count - 1], totals[at.CLOCK]
                    if not (finite(z) and finite(work[OFFSETS, count - 1])):
                        return position
                    fresh[part] = min(max(z, 0.0), 1.0) if loss.probabilities else z
                    loaded = t if point and not context[ALTERED] else -1
                    if explaining:
                        chores.explain(places, work, vector(explained, (t * parts + part) * (n + 1), n + 1))

            if event == FORECAST:
                if quantile:
                    chores.sort(fresh)
                if classes:
                    chores.normalise(fresh)
                for part in range(parts):
                    if math.isnan(issued[t, part]):  # a forecast once issued stays, even when relearning
                        issued[t, part] = fresh[part]
                        if explaining:
                            explained[t, part, n] += fresh[part] - notes[line, part, count - 1]
        return DONE

    return run
