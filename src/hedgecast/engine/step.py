"""One learner's part in one event. Every modifier is here, once, in this order:

1. An open batch is learned in one update, then forgotten a little, just before the next forecast.
2. The rule's weights are multiplied by the confidences, so sleepers get none, and normalised.
3. An outcome is compared with the *shadow*: what the state before its batch would have forecast.
4. The regrets, of the losses or of their tangents, times the confidences, join the open batch.
   An expert with no prior weight counts as asleep here, or it would set the scale of the others.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from hedgecast.compiled import Floats, Ints, piece
from hedgecast.engine import layout as at
from hedgecast.intrinsics import larger, matrix, row, vector
from hedgecast.rules.base import Advice, Node, RegretRule, State
from hedgecast.rules.shared import TIE, dot, gap, scale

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
    for attempt in range(3):
        mass, total = 0.0, 0.0
        for i in range(w.size):
            mass += w[i]
            total += w[i] * now.x[i]
        if mass != 0.0:
            break
        for i in range(w.size):
            w[i] = now.c[i] * (s.prior[i] if attempt == 0 else 1.0)
    if normalise:
        scale(w, 1.0 / mass)
    return total / mass


def make_step(index: int, node: Node, inputs: tuple[int, ...], loss: Any) -> Step:
    """The step of the node at `index`. It takes and returns the outcome, which a guard may change.

    `warm` says that the round was forecast just before, so the scratch rows still hold its weights.
    """
    rule = node.rule
    weights, forecast, observe = piece(rule.weights), piece(rule.forecast), piece(rule.observe)
    update, forget, certificate = piece(rule.update), piece(rule.forget), piece(rule.certificate)
    # Numba drops the branches that these constants rule out.
    members, scalars, normalised = len(inputs), rule.scalars, rule.normalised
    learns, forgets, certified = rule.learns, rule.has("forget"), rule.has("certificate")
    substitutes = rule.has("forecast")
    regrets = isinstance(rule, RegretRule)
    randomized = isinstance(rule, RegretRule) and rule.randomized
    shadowed, screens = regrets or certified, rule.screens
    doubted = certified and regrets and not loss.convex

    def step(event: int, warm: bool, turn: Turn, y: float) -> float:
        now, memory, work, place = turn.now, turn.memory, turn.work, turn.places
        n = now.x.size
        if members:
            n = members
            x, c, losses = row(work, MEMBER_X, n), row(work, MEMBER_C, n), row(work, MEMBER_LOSSES, n)
            now = Advice(x, c, losses, now.table, now.context, now.part, now.a)
        start = place[index, at.START] + turn.stream * place[index, at.PER_STREAM]
        start += turn.pool * place[index, at.PER_POOL] + now.part * place[index, at.PER_PART]
        head, batch = vector(memory, start, at.HEAD), vector(memory, start + at.HEAD + scalars, n)
        settings = vector(turn.settings, place[index, at.SETTINGS], at.PARAMS)
        first_param = place[index, at.SETTINGS] + at.PARAMS
        s = State(
            matrix(memory, start + at.HEAD + scalars + n * regrets, place[index, at.ROWS], n),
            vector(memory, start + at.HEAD, scalars),
            vector(turn.settings, place[index, at.PRIOR], n),
            vector(turn.settings, first_param, place[index, at.PRIOR] - first_param),
            row(work, SPARE, 3 * work.shape[1]),
        )
        first_tally = place[index, at.TALLY_START] + turn.pool * (at.TALLY + 2 * n)
        w = row(work, WEIGHTS + index, n)

        if learns and event != LEARN:
            # Regret is at most the certificate now, plus 1 - keep times each one before forgetting.
            keep, counted = settings[at.FORGETTING], 0.0
            if event == CERTIFY:
                counted = 1.0 if head[at.CHANGED] else 0.0
                head[at.CHANGED] = 0.0  # streams may share this learner
            elif head[at.OPEN]:
                update(s, batch)
                turn.totals[at.CLOCK] += 1.0
                head[at.OPEN], head[at.CHANGED], counted = 0.0, turn.totals[at.CLOCK], 1.0 - keep
            if counted:
                if certified:
                    certificate(s, w)
                    proved = vector(memory, first_tally + at.TALLY + at.PROVED * n, n)
                    for i in range(n):
                        proved[i] += counted * w[i]
                if forgets:
                    forget(s, keep)
        if event >= CLOSE or (event == LEARN and not learns):
            return y

        if members:
            first = turn.notes[inputs[0]]
            for j in range(n):  # members that agree but for rounding must cost exactly the same
                given = turn.notes[inputs[j]]
                now.x[j], now.c[j] = first if abs(given - first) <= TIE * abs(first) else given, 1.0
        z = turn.notes[index]
        stale = shadowed and head[at.CHANGED] > turn.notes[turn.notes.size - 1]
        averages_losses = regrets and not (settings[at.GRADIENT] or settings[at.OWN_LOSS])
        if event == FORECAST or stale or ((averages_losses or screens) and not warm):
            weights(s, now, w)
            mixed = (
                mix(s, now, w, substitutes or averages_losses or turn.explaining)
                if normalised
                else dot(w, now.x)
            )
            z = forecast(s, now, w, mixed, loss)
            work[OFFSETS, index] = z - mixed
        if event == FORECAST:
            turn.notes[index] = z
            return y

        is_open, head[at.OPEN] = head[at.OPEN], 1.0
        if shadowed:
            if members:
                score(now, y, loss)
            own = loss.value(y, z, now.a)
            if regrets:
                gradient = settings[at.GRADIENT] != 0.0
                if gradient:
                    slope, ours, theirs = loss.slope(y, y + gap(z, y), now.a), z, now.x
                else:
                    slope, ours, theirs = (
                        1.0,
                        own if settings[at.OWN_LOSS] else dot(w, now.losses),
                        now.losses,
                    )
                for i in range(n):
                    r = now.c[i] * slope * gap(ours, theirs[i])
                    batch[i] = is_open * batch[i] + (r if s.prior[i] > 0.0 else 0.0)
                if randomized:
                    own = ours
                if doubted:
                    excess, size = 0.0, 0.0
                    for i in range(n):
                        fed = slope * (ours - theirs[i])
                        excess = larger(excess, now.c[i] * (own - now.losses[i] - fed))
                        size = larger(size, now.c[i] * (abs(fed) + abs(own)))
                    memory[first_tally + at.EXCESS] += excess
                    memory[first_tally + at.SIZE] += size
            if certified:
                shadow = vector(memory, first_tally + at.TALLY + at.SHADOW * n, n)
                for i in range(n):
                    shadow[i] += now.c[i] * (own - now.losses[i])
        seen = observe(s, now, y, z, loss)
        if screens and seen != y:
            score(now, seen, loss)
        return seen

    return step
