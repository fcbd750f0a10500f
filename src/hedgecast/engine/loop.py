"""The one time loop. It knows no rule and no loss by name."""

import functools
import math
import sys
from collections.abc import Callable, Sized
from typing import Any

from hedgecast import losses, rules
from hedgecast.compiled import Cost, Floats, Ints, Kernel, Mask, Parts, kernel, piece
from hedgecast.compiled.intrinsics import finite, matrix, prefetch, tail, vector
from hedgecast.compiled.kernels import is_ours, jitting
from hedgecast.engine import bookkeeping
from hedgecast.engine.events import CLOSE, FORECAST, LEARN, index_of, kind_of
from hedgecast.engine.layout import BOOKS, NO_TERMS, POOL_BLOCK, WEIGHING, blocks, sizes
from hedgecast.engine.rounds import Codes, Kind
from hedgecast.engine.step import Step, Turn, make_step
from hedgecast.losses import Loss
from hedgecast.rules.base import Advice, Node

DONE = -1
AHEAD = 256  # cells of forecasts to prefetch
NEAR = 3  # events ahead at which to prefetch state
FLAGS = ("convex", "probabilities", "quantile", "classes")  # what rules may ask of a loss
HORIZON, WEIGHT, FIRST, EXTRAS = range(4)  # the columns of `extras`, and their number

Loop = Callable[..., int]
_loops: dict[Any, Kernel] = {}


def loop(nodes: tuple[Node, ...], loss: Loss, kind: Kind) -> Kernel:
    """The loop for these learners. Settings that are numbers do not cause a new compilation.

    A user's code may depend on anything, so a loop that holds some is never used for another run.
    """
    foreign = [node.rule for node in nodes if not is_ours(node.rule)]
    if not (jitting() and all(rule.compiled for rule in foreign)):
        return Kernel(_build(nodes, loss, kind, compiled=False))
    key = tuple((type(node.rule), len(node.inputs)) for node in nodes), type(loss), kind
    if foreign or key not in _loops:
        _loops[key] = kernel(
            _build(nodes, loss, kind, True),
            repr(key),
            [sys.modules[__package__], rules, losses, type(loss), *foreign],
            _cost(len(nodes)),
            plain=_build(nodes, loss, kind, compiled=False),
        )
    return _loops.pop(key) if foreign else _loops[key]


def _cost(nodes: int) -> Cost:
    def microseconds(events: Sized, forecasts: Floats, *_: Any) -> float:
        parts, n = forecasts.shape[1:]
        return len(events) * parts * nodes * (90 + 5 * n + 0.2 * n * n)  # Some rules keep a matrix.

    return Cost(microseconds, compiling=2.0 + 1.7 * nodes)


@functools.cache
def _as_parts(loss: Any) -> Parts:
    methods = {name: piece(getattr(loss, name)) for name in ("value", "slope", "defined", "advice", "reach")}
    return Parts(**{flag: getattr(loss, flag) for flag in FLAGS}, **methods)


def _in_order(steps: list[Step], prepare: Callable[[Step], Step]) -> Step:
    """One step that takes all of these."""
    if len(steps) == 1:
        return prepare(steps[0])
    first, second = _in_order(steps[: len(steps) // 2], prepare), _in_order(steps[len(steps) // 2 :], prepare)

    def both(event: int, warm: bool, turn: Turn, y: float) -> float:
        return second(event, warm, turn, first(event, warm, turn, y))

    return prepare(both)


def _build(nodes: tuple[Node, ...], chosen: Loss, kind: Kind, compiled: bool) -> Loop:
    loss: Any = _as_parts(type(chosen))  # type: ignore[arg-type]
    steps = [make_step(index, nodes, loss, compiled) for index in range(len(nodes))]
    learners: Any = Parts(step=_in_order(steps, piece if compiled else lambda step: step))
    views: Any = Parts(
        books=BOOKS.compiled_view if compiled else functools.partial(BOOKS.view, None),
        weighing=WEIGHING.compiled_view if compiled else functools.partial(WEIGHING.view, None),
    )
    count, composed, abstains = len(nodes), len(nodes) > 1, nodes[-1].rule.abstains
    guarded = any(node.rule.screens for node in nodes)
    point, quantile, classes = kind == "point", kind == "quantile", kind == "class"

    def run(
        events: Ints,
        forecasts: Floats,
        confidence: Floats,
        outcomes: Floats,
        streams: Codes,
        origins: Ints,
        extras: Floats,
        issued: Floats,
        lines: Codes,
        notes: Floats,
        explained: Floats,
        aside: Mask,
        pools: Codes,
        places: Ints,
        settings: Floats,
        memory: Floats,
        scratch: Floats,
    ) -> int:
        """Handle `events`. Returns DONE, or the position of one that met a number that is not finite."""
        parts, n, explaining = 1 if point else forecasts.shape[1], forecasts.shape[2], explained.size > 0
        width, described = notes.shape[2], explained.shape[2]
        wrap = notes.shape[0] - 1 if lines.size or notes.shape[0] < outcomes.size else -1
        arrays, pool_block = (memory, scratch, settings, scratch), places[count, POOL_BLOCK]
        kept, lengths = blocks(places[count], 0, 0, 0, arrays), sizes(places[count], n, NO_TERMS)
        top = bookkeeping.node(places[count - 1], arrays, views, n)
        loaded, lead = -1, 2 + AHEAD // (8 + parts * n)  # `loaded` is the round that the scratch space holds.
        for position in range(events.size):
            event, index = kind_of(events[position]), index_of(events[position])
            t, stream = (index, int(streams[index])) if event < CLOSE else (0, index)
            pool, warm, loaded = int(pools[stream]), event == LEARN and t == loaded, -1
            table, line = matrix(forecasts, t * parts * n, parts, n), (lines[t] if lines.size else t) & wrap
            books = views.books((*kept[:2], tail(kept[2], pool * pool_block), *kept[3:]), lengths)
            horizon, weight, first = 1, 1.0, outcomes[t]
            if extras.size:
                horizon, weight, first = int(extras[t, HORIZON]), extras[t, WEIGHT], extras[t, FIRST]
            # The processor foresees neither the order in which a pool visits its rows, nor enough of a long row.
            soon = index_of(events[min(position + lead, events.size - 1)])
            if abs(soon - t) > lead or parts * n > AHEAD // 2:
                skipped = AHEAD if warm else 0
                for cell in range(skipped, min(parts * n + 7, skipped + AHEAD), 8):
                    prefetch(forecasts, soon * parts * n + cell)
                prefetch(lines, soon)
                prefetch(notes, soon * parts * width)
                prefetch(issued, soon * parts)
                prefetch(outcomes, soon)
                prefetch(streams, soon)
                if composed:
                    prefetch(origins, soon)
                    prefetch(extras, soon * EXTRAS)
            # A large pool's series are not in the cache, and their notes may be in another core's.
            near = events[min(position + NEAR, events.size - 1)]
            if composed and kind_of(near) < CLOSE and streams[index_of(near)] != stream:
                bookkeeping.prefetch_series(places, memory, streams[index_of(near)], kind_of(near) == LEARN)
                start = ((lines[index_of(near)] if lines.size else index_of(near)) & wrap) * parts * width
                for cell in range(start, start + parts * width + 7, 8):
                    prefetch(notes, cell)

            fresh, x, c, costs = books.fresh, books.x, books.c, books.losses
            for part in range(parts):
                a = books.parameters[part]
                now = Advice(x, c, costs, table, part, a, horizon, origins[t], weight, first, books)
                noted = vector(notes, (line * parts + part) * width, width)
                turn = Turn(explaining, stream, pool, now, noted, books, memory, places, settings, scratch)
                awake = warm or (event < CLOSE and bookkeeping.load(now, confidence, t, loss))
                if event == LEARN:
                    if awake and loss.defined(outcomes[t]) and weight > 0.0:
                        if not bookkeeping.account(books, now, outcomes[t], issued[t, part], composed, loss):
                            return position
                        books.ours, books.clock = noted[count - 1], books.clock + 1.0
                        tamed = learners.step(event, warm, turn, outcomes[t]) != outcomes[t]
                        if guarded and aside.size and tamed != aside[t, n] and (tamed or part == 0):
                            aside[t, n] = tamed
                        # A resumed run learns rounds that it has not forecast, and must mark those too.
                        if guarded and books.altered and aside.size:
                            bookkeeping.mark_set_aside(now, confidence, t, aside[t])
                    continue
                # A round with nobody awake is still an origin, so it ends the open batches.
                learners.step(FORECAST if awake else max(event, CLOSE), warm, turn, 0.0)
                fresh[part] = math.nan
                if awake:
                    z, noted[count] = noted[count - 1], books.clock
                    if not (finite(z) and finite(top._offset)) and not (abstains and z != z):
                        return position
                    fresh[part] = min(max(z, 0.0), 1.0) if loss.probabilities else z
                    loaded = t if point and not books.altered else -1
                    if explaining:
                        out = vector(explained, (t * parts + part) * described, described)
                        bookkeeping.explain(places, arrays, views, n, out)
                    if guarded and books.altered and aside.size:
                        bookkeeping.mark_set_aside(now, confidence, t, aside[t])

            if event == FORECAST:
                if quantile:
                    bookkeeping.sort(fresh)
                if classes:
                    bookkeeping.normalise(fresh)
                for part in range(parts):
                    if math.isnan(issued[t, part]):  # A forecast that was issued stays, even when relearning.
                        issued[t, part] = fresh[part]
                        if explaining:
                            explained[t, part, n] += fresh[part] - notes[line, part, count - 1]
        return DONE

    return run
