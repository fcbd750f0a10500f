"""One learner's part in one event. Every modifier is here, once, in this order:

1. An open batch is learned in one update, then forgotten a little, just before the next forecast.
2. The rule's weights are multiplied by the confidences, so sleepers get none, and normalised.
3. An outcome is compared with the *shadow*: what the state before its batch would have forecast.
4. The regrets, of the losses or of their tangents, times the confidences, join the open batch.
   An expert with no prior weight counts as asleep here, or it would set the scale of the others.

Below, `rule` is a view of a rule with its state, which includes the fields that `layout.py` adds.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from hedgecast.compiled import Floats, Ints, Parts, piece
from hedgecast.compiled.intrinsics import larger
from hedgecast.compiled.kernels import is_ours, users_piece
from hedgecast.engine.events import CERTIFY, CLOSE, FORECAST, LEARN
from hedgecast.engine.layout import FIRST_INPUT, blocks, schema_of, sizes, terms_of
from hedgecast.rules.arithmetic import TIE, dot, gap, scale, snapped
from hedgecast.rules.base import Advice, Node, RegretRule, Rule, score

METHODS = ("weights", "forecast", "observe", "update", "update_series", "forget", "certificate")
FORGOTTEN = -1.0  # the clock in the notes of a round whose members' forecasts were not remembered


class Turn(NamedTuple):
    """What all learners share while the loop handles one part of one event."""

    explaining: bool
    stream: int
    pool: int
    now: Advice
    notes: Floats  # each node's issued forecast, then the clock at that time, then the rules' own
    books: Any
    memory: Floats
    places: Ints
    settings: Floats
    scratch: Floats


Step = Callable[[int, bool, Turn, float], float]


@piece
def mix(prior: Floats, now: Advice, w: Floats, normalise: bool) -> float:
    """Return the weighted mean. If no awake expert has weight, use the prior."""
    mass, total = 0.0, 0.0
    for i in range(w.size):
        mass += w[i]
        total += w[i] * now.x[i]
    if mass == 0.0:
        any_prior = dot(now.c, prior) > 0.0
        for i in range(w.size):
            w[i] = now.c[i] * (prior[i] if any_prior else 1.0)
            mass += w[i]
        total = dot(w, now.x)
    if normalise:
        scale(w, 1.0 / mass)
    return total / mass


@piece
def _members(turn: Turn, place: Ints, x: Floats, c: Floats, losses: Floats) -> Advice:
    """What a node's inputs issued for this round, as its advice."""
    now, first = turn.now, turn.notes[place[FIRST_INPUT]]
    for j in range(x.size):  # Members that agree but for rounding must cost exactly the same.
        given = turn.notes[place[FIRST_INPUT + j]]
        x[j], c[j] = first if abs(given - first) <= TIE * abs(first) else given, 1.0
    return Advice(
        x, c, losses, now.table, now.part, now.a, now.horizon, now.origin, now.weight, now.first, now.context
    )


def _methods(rule: type[Rule], compiled: bool) -> Any:
    """The rule's methods, as functions of a view."""
    methods = {name: getattr(rule, name) for name in METHODS}
    if compiled:
        methods = {name: (piece if is_ours(f) else users_piece)(f) for name, f in methods.items()}
    return Parts(**methods)


@functools.cache
def _judging(loss: Any, regrets: bool, randomized: bool, alone: bool) -> Callable[..., None]:
    """Adding the shadow z's regrets to the open batch and to the pool's tally."""
    doubted = not loss.convex

    def judge(rule: Any, now: Advice, y: float, z: float) -> None:
        n, own = now.x.size, now.weight * loss.value(y, z, now.a)
        if regrets:
            if rule.gradient:
                slope, ours, theirs = now.weight * loss.slope(y, snapped(z, y), now.a), z, now.x
            else:
                slope, theirs = 1.0, now.losses
                ours = own if rule.own_loss else dot(rule._w, now.losses)
            batch, prior, is_open = rule._batch, rule.prior, rule._open
            for i in range(n):
                r = now.c[i] * slope * gap(ours, theirs[i])
                batch[i] = (batch[i] if is_open else 0.0) + (r if prior[i] > 0.0 else 0.0)
            if randomized:
                own = ours
            if doubted:
                excess, size = 0.0, 0.0
                for i in range(n):
                    fed = slope * (ours - theirs[i])
                    excess = larger(excess, now.c[i] * (own - now.losses[i] - fed))
                    size = larger(size, now.c[i] * (abs(fed) + abs(own)))
                rule._excess += excess
                rule._size += size
        shadow, issued = rule._shadow, now.context.our_loss
        if not alone or issued != issued:
            for i in range(n):
                shadow[i] += now.c[i] * (own - now.losses[i])
        elif own != issued:
            # A lone rule tallies only what differs from the real regret, which is mostly nothing.
            for i in range(n):
                shadow[i] += now.c[i] * (own - issued)

    return piece(judge)


def make_step(index: int, nodes: tuple[Node, ...], loss: Any, compiled: bool) -> Step:
    """The step of the node at `index`. It takes and returns the outcome, which a guard may change.

    `warm` says that the round was forecast just before, so the scratch space still holds its weights.
    """
    node, clock = nodes[index], len(nodes)
    schema, does = schema_of(node), _methods(type(node.rule), compiled)
    # One loop serves a built-in rule under all settings, so it must not hold on to those of this run.
    foreign = not is_ours(node.rule)
    view = (
        schema.compiled_view if compiled else functools.partial(schema.view, node.rule if foreign else None)
    )
    # Numba drops the branches that these constants rule out.
    members, normalised, screens = len(node.inputs), node.rule.normalised, node.rule.screens
    regrets, shadowed = isinstance(node.rule, RegretRule), node.rule.shadowed
    learns, by_series = node.rule.learns or shadowed, node.rule.has("update_series")
    substitutes, certified = node.rule.has("forecast"), node.rule.has("certificate")
    terms = terms_of(node.rule)
    overruns = hasattr(node.rule, "overrun")
    judge = _judging(loss, regrets, getattr(node.rule, "randomized", False), len(nodes) == 1)

    def step(event: int, warm: bool, turn: Turn, y: float) -> float:
        place, arrays = turn.places[index], (turn.memory, turn.notes, turn.settings, turn.scratch)
        n = members if members else turn.now.x.size
        rule = view(blocks(place, turn.stream, turn.pool, turn.now.part, arrays), sizes(place, n, terms))
        w = rule._w
        if learns and event != LEARN:
            # Regret is at most the certificate now, plus 1 - keep times each one before forgetting.
            keep, counted = rule.forgetting if regrets else 1.0, 0.0
            if event == CERTIFY:
                counted, rule._changed = 1.0 if rule._changed else 0.0, 0.0  # Streams may share this learner.
            elif rule._open:
                does.update(rule, rule._batch if regrets else w)
                rule._open, rule._changed, counted = 0.0, turn.books.clock, 1.0 - keep
            if counted:
                if certified:
                    does.certificate(rule, w)
                    overrun = rule.overrun if overruns else 0.0  # It is measured, so it must end up in drift.
                    for i in range(n):
                        rule._proved[i] += counted * (w[i] - overrun)
                        rule._shadow[i] -= counted * overrun
                does.forget(rule, keep)
            if by_series and rule._series_open:
                does.update_series(rule)
                rule._series_open = 0.0
        if event >= CLOSE or (event == LEARN and not learns):
            return y
        # What members would say once an outcome is due flatters those that chase the latest error.
        if members and event == LEARN and turn.notes[clock] == FORGOTTEN:
            return y

        now = _members(turn, place, rule._x, rule._c, rule._losses) if members else turn.now
        z = turn.notes[index]
        stale = rule._changed > turn.notes[clock] if shadowed else False
        averages_losses = not (rule.gradient or rule.own_loss) if regrets else False
        if event == FORECAST or stale or ((averages_losses or screens) and not warm):
            does.weights(rule, now, w)
            if foreign:  # A user's rule need not think of sleepers.
                for i in range(n):
                    w[i] = w[i] if now.c[i] > 0.0 else 0.0
            if normalised:
                mixed = mix(rule.prior, now, w, substitutes or averages_losses or turn.explaining)
            else:
                mixed = dot(w, now.x)
            z = does.forecast(rule, now, w, mixed, loss)
            rule._offset = z - mixed
        if event == FORECAST:
            turn.notes[index] = z
            return y

        if shadowed:
            if members:
                score(now, y, loss)
            judge(rule, now, y, z)
        if learns:
            rule._open = 1.0
        if by_series:
            rule._series_open = 1.0
        return does.observe(rule, now, y, z, loss)

    return step
