"""One learner's part in one event. Every modifier is here, once, in this order:

1. An open batch is learned in one update, then forgotten a little, just before the next forecast.
2. The rule's weights are multiplied by the confidences, so sleepers get none, and normalised.
3. An outcome is compared with the *shadow*: what the state before its batch would have forecast.
4. The regrets, of the losses or of their tangents, times the confidences, join the open batch.
   An expert with no prior weight counts as asleep here, or it would set the scale of the others.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from hedgecast.compiled import Floats, Ints, piece
from hedgecast.engine import layout as at
from hedgecast.intrinsics import larger, matrix, row, vector
from hedgecast.rules.base import OUR_LOSS, Advice, Node, RegretRule, State
from hedgecast.rules.shared import TIE, dot, gap, scale, snapped

FORECAST, LEARN, CLOSE, CERTIFY = range(4)

# The rows of the scratch matrix. Each node then has one row for its weights.
X, C, LOSSES, CONTEXT, MEMBER_X, MEMBER_C, MEMBER_LOSSES, OFFSETS, SHARES, SPARE = range(10)
WEIGHTS = SPARE + 3


class Turn(NamedTuple):
    """What all learners share while the loop handles one part of one event."""

    explaining: bool
    stream: int
    pool: int
    now: Advice
    notes: Floats  # each node's issued forecast, then the clock at that time
    totals: Floats
    memory: Floats
    places: Ints
    settings: Floats
    work: Floats


class Seat(NamedTuple):
    """One learner's own part of the memory."""

    state: State
    head: Floats
    batch: Floats
    tally: Floats
    settings: Floats
    w: Floats


Step = Callable[[int, bool, Turn, float], float]


@piece
def score(now: Advice, y: float, loss: Any) -> float:
    """Fill in what each forecast cost, and return the total size."""
    total = 0.0
    for i in range(now.x.size):
        now.losses[i] = loss.value(y, now.x[i], now.a) if now.c[i] > 0.0 else 0.0
        total += abs(now.losses[i])
    return total


@piece
def mix(s: State, now: Advice, w: Floats, normalise: bool) -> float:
    """Return the weighted mean. If no awake expert has weight, use the prior."""
    mass, total = 0.0, 0.0
    for i in range(w.size):
        mass += w[i]
        total += w[i] * now.x[i]
    if mass == 0.0:
        any_prior = dot(now.c, s.prior) > 0.0
        for i in range(w.size):
            w[i] = now.c[i] * (s.prior[i] if any_prior else 1.0)
            mass += w[i]
        total = dot(w, now.x)
    if normalise:
        scale(w, 1.0 / mass)
    return total / mass


@piece
def _seat(turn: Turn, index: int, n: int, scalars: int, regrets: int) -> Seat:
    memory, place = turn.memory, turn.places[index]
    start = place[at.START] + turn.stream * place[at.PER_STREAM]
    start += turn.pool * place[at.PER_POOL] + turn.now.part * place[at.PER_PART]
    vectors, params, tally = start + at.HEAD + scalars, place[at.SETTINGS] + at.PARAMS, at.TALLY + 2 * n
    state = State(
        matrix(memory, vectors + n * regrets, place[at.ROWS], n),
        vector(memory, start + at.HEAD, scalars),
        vector(turn.settings, place[at.PRIOR], n),
        vector(turn.settings, params, place[at.PRIOR] - params),
        row(turn.work, SPARE, 3 * turn.work.shape[1]),
    )
    return Seat(
        state,
        vector(memory, start, at.HEAD),
        vector(memory, vectors, n),
        vector(memory, place[at.TALLY_START] + turn.pool * tally, tally),
        vector(turn.settings, place[at.SETTINGS], at.PARAMS),
        row(turn.work, WEIGHTS + index, n),
    )


@piece
def _members(turn: Turn, index: int, n: int) -> Advice:
    """What a node's inputs issued for this round, as its advice."""
    work, now = turn.work, turn.now
    x, c = row(work, MEMBER_X, n), row(work, MEMBER_C, n)
    first = turn.notes[turn.places[index, at.FIRST_INPUT]]
    for j in range(n):  # members that agree but for rounding must cost exactly the same
        given = turn.notes[turn.places[index, at.FIRST_INPUT + j]]
        x[j], c[j] = first if abs(given - first) <= TIE * abs(first) else given, 1.0
    return Advice(x, c, row(work, MEMBER_LOSSES, n), now.table, now.context, now.part, now.a)


@functools.cache
def _closing(rule: Any) -> Callable[[Seat, int, Floats], None]:
    """Learning an open batch, and counting certificates."""
    update, forget, certificate = piece(rule.update), piece(rule.forget), piece(rule.certificate)
    certified = rule.has("certificate")

    def close(seat: Seat, event: int, totals: Floats) -> None:
        # Regret is at most the certificate now, plus 1 - keep times each one before forgetting.
        head, keep, counted = seat.head, seat.settings[at.FORGETTING], 0.0
        if event == CERTIFY:
            counted = 1.0 if head[at.CHANGED] else 0.0
            head[at.CHANGED] = 0.0  # streams may share this learner
        elif head[at.OPEN]:
            update(seat.state, seat.batch)
            totals[at.CLOCK] += 1.0
            head[at.OPEN], head[at.CHANGED], counted = 0.0, totals[at.CLOCK], 1.0 - keep
        if counted:
            if certified:
                certificate(seat.state, seat.w)
                proved = vector(seat.tally, at.TALLY + at.PROVED * seat.w.size, seat.w.size)
                for i in range(proved.size):
                    proved[i] += counted * seat.w[i]
            forget(seat.state, keep)

    return piece(close)


@functools.cache
def _judging(
    loss: Any, regrets: bool, randomized: bool, alone: bool
) -> Callable[[Seat, Advice, float, float], None]:
    """Adding the shadow z's regrets to the open batch and to the tally."""
    doubted = not loss.convex

    def judge(seat: Seat, now: Advice, y: float, z: float) -> None:
        n, own = now.x.size, loss.value(y, z, now.a)
        if regrets:
            if seat.settings[at.GRADIENT]:
                slope, ours, theirs = loss.slope(y, snapped(z, y), now.a), z, now.x
            else:
                slope, theirs = 1.0, now.losses
                ours = own if seat.settings[at.OWN_LOSS] else dot(seat.w, now.losses)
            is_open = seat.head[at.OPEN]
            for i in range(n):
                r = now.c[i] * slope * gap(ours, theirs[i])
                seat.batch[i] = is_open * seat.batch[i] + (r if seat.state.prior[i] > 0.0 else 0.0)
            if randomized:
                own = ours
            if doubted:
                excess, size = 0.0, 0.0
                for i in range(n):
                    fed = slope * (ours - theirs[i])
                    excess = larger(excess, now.c[i] * (own - now.losses[i] - fed))
                    size = larger(size, now.c[i] * (abs(fed) + abs(own)))
                seat.tally[at.EXCESS] += excess
                seat.tally[at.SIZE] += size
        shadow = vector(seat.tally, at.TALLY + at.SHADOW * n, n)
        if not alone:
            for i in range(n):
                shadow[i] += now.c[i] * (own - now.losses[i])
        elif own != now.context[OUR_LOSS]:  # only what differs from the real regret, which is mostly nothing
            for i in range(n):
                shadow[i] += now.c[i] * (own - now.context[OUR_LOSS])

    return piece(judge)


def make_step(index: int, node: Node, loss: Any, alone: bool) -> Step:
    """The step of the node at `index`. It takes and returns the outcome, which a guard may change.

    `warm` says that the round was forecast just before, so the scratch rows still hold its weights.
    """
    rule = node.rule
    weights, forecast, observe = piece(rule.weights), piece(rule.forecast), piece(rule.observe)
    # Numba drops the branches that these constants rule out.
    members, scalars, normalised, screens = len(node.inputs), rule.scalars, rule.normalised, rule.screens
    regrets, learns, shadowed = isinstance(rule, RegretRule), rule.learns, rule.shadowed
    substitutes = rule.has("forecast")
    close, judge = (
        _closing(cast(Any, type(rule))),
        _judging(loss, regrets, getattr(rule, "randomized", False), alone),
    )

    def step(event: int, warm: bool, turn: Turn, y: float) -> float:
        seat = _seat(turn, index, members if members else turn.now.x.size, scalars, regrets)
        if learns and event != LEARN:
            close(seat, event, turn.totals)
        if event >= CLOSE or (event == LEARN and not learns):
            return y
        now, z = _members(turn, index, members) if members else turn.now, turn.notes[index]
        stale = shadowed and seat.head[at.CHANGED] > turn.notes[turn.notes.size - 1]
        averages_losses = regrets and not (seat.settings[at.GRADIENT] or seat.settings[at.OWN_LOSS])
        if event == FORECAST or stale or ((averages_losses or screens) and not warm):
            weights(seat.state, now, seat.w)
            if normalised:
                mixed = mix(seat.state, now, seat.w, substitutes or averages_losses or turn.explaining)
            else:
                mixed = dot(seat.w, now.x)
            z = forecast(seat.state, now, seat.w, mixed, loss)
            turn.work[OFFSETS, index] = z - mixed
        if event == FORECAST:
            turn.notes[index] = z
            return y
        if shadowed:
            if members:
                score(now, y, loss)
            judge(seat, now, y, z)
        seat.head[at.OPEN] = 1.0
        seen = observe(seat.state, now, y, z, loss)
        if screens and seen != y:
            score(now, seen, loss)
        return seen

    return step
