"""The checks. Each takes a game and raises AssertionError if a promise is broken."""

import copy
import pickle
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from twins import engine as twin

from checks.games import BINARY_FORECASTS, ROUGH, SMOOTH, Game, deal, takes, tasks_of
from checks.tasks import TASKS
from hedgecast import theory
from hedgecast.engine import Learner, Rounds, Versions, drive, driver, overlap, replay, schedule
from hedgecast.engine.events import index_of

CHECKS = {}
NEVER_BOUNDED = {"mean", "median", "linear-pool", "follow-the-leader"}


def check(styles=SMOOTH, only=None, exempt=None):
    """Register a check. `exempt` maps a rule's name to the reason; `only` lists who makes the promise."""

    def register(function):
        function.styles, function.only, function.exempt = styles, only, exempt or {}
        CHECKS[function.__name__] = function
        return function

    return register


def applies(name, rule):
    only, exempt = CHECKS[name].only, CHECKS[name].exempt
    return rule.name not in exempt and (only is None or rule.name in only)


def run_check(name, rule, tasks=None, games=1, count=12, first_seed=0):
    """Play at least `games` games, and one for each task."""
    tasks = tasks or tasks_of(rule)
    for number in range(first_seed, first_seed + max(games, len(tasks))):
        task, seed = tasks[number % len(tasks)], [number, *f"{name} {rule}".encode()]
        game = deal(rule, TASKS[task], seed, CHECKS[name].styles, count)
        try:
            CHECKS[name](game)
        except Exception as error:
            error.add_note(f"In game {number}: {game.rule} with {task}, prior {game.prior}, on {game.rounds}")
            raise


def close(game, ours, theirs):
    assert_allclose(ours, theirs, rtol=game.task.tolerance, atol=game.task.tolerance)


def same_figures(game, ours, theirs):
    close(game, *(np.array([run.regret, run.bound, run.drift], float) for run in (ours, theirs)))


def nodes(node):
    return [node, *(below for member in node.inputs for below in nodes(member))]


def slack(game, run):
    """What rounding may change in a sum of this game's losses."""
    scoring, rounds = game.task.scoring, game.rounds
    sizes = [
        abs(scoring.value(y, p, scoring.levels[k]))
        for y, table, ours in zip(rounds.outcomes, rounds.forecasts, run.predictions, strict=True)
        for k in range(len(table))
        for p in (*table[k], ours[k])
        if scoring.scored(y) and p == p
    ]
    return 1e-9 * (1 + sum(sizes))


@check(ROUGH)
def no_leak(game):
    """Change all that is not known at some origin: the forecasts until then stay, to the last bit."""
    rounds, before = game.rounds, game.play()
    for now in rounds.origin[[3, -4]]:
        issued = rounds.origin <= now
        outcomes = 1.0 - (rounds.outcomes > 0)
        after = game.with_rounds(
            outcomes=np.where(rounds.known <= now, rounds.outcomes, outcomes),
            forecasts=np.where(issued[:, None, None], rounds.forecasts, rounds.forecasts[::-1]),
        ).play()
        assert_array_equal(after.predictions[issued], before.predictions[issued])
        assert_array_equal(after.weights[issued], before.weights[issued])


@check(ROUGH)
def weights_explain_the_forecast(game):
    run, x, kind = game.play(), np.nan_to_num(game.rounds.forecasts), game.task.target.kind
    awake, rules = twin.confidences(game.rounds) > 0, [node.rule for node in nodes(game.root)]
    largest = max(
        1, abs(x).max(), abs(np.nan_to_num(game.rounds.outcomes)).max()
    )  # members' shifts may cancel
    issued, size = awake.any(2), 1e-12 * largest + 1e-9 * (abs(x * run.weights).sum(2) + abs(run.offsets))
    assert_array_equal(np.isfinite(run.predictions), issued)
    assert (abs((run.weights * x).sum(2) + run.offsets - run.predictions) <= size)[issued].all()
    assert not run.weights[~awake].any()
    if all(rule.normalised for rule in rules):
        assert (run.weights >= 0).all()
        assert_allclose(run.weights.sum(2), issued, atol=1e-12)
    if kind == "point" and all(rule.normalised and not rule.has("forecast") for rule in rules):
        assert (abs(run.offsets) <= size)[issued].all()
    if game.task.scoring.probabilities:
        assert not ((run.predictions < 0) | (run.predictions > 1)).any()
    if kind == "class":
        assert_allclose(run.predictions[issued[:, 0]].sum(1), 1)
    if kind == "quantile":
        assert all((np.diff(row[row == row]) >= 0).all() for row in run.predictions)


def counted(game):
    """The experts that regret is measured against."""
    scored = [game.task.scoring.scored(y) for y in game.rounds.outcomes]
    return twin.confidences(game.rounds)[scored].any((0, 1)) & (game.prior > 0)


def may_lack_a_bound(game):
    somebody_sleeps = (twin.confidences(game.rounds) < 1).any()
    return (
        game.rule.name in NEVER_BOUNDED
        or not game.task.convex
        or game.rule.name == "halving"  # its premise is a perfect expert
        or (game.rule.name == "ridge" and somebody_sleeps)
    )


@check(ROUGH)
def regret_is_within_the_bound(game):
    run, scoring = game.play(), game.task.scoring
    regrets = twin.regrets(game.rounds, scoring, run.predictions)[counted(game)]
    assert_allclose(run.regret, max(regrets, default=0), rtol=0, atol=slack(game, run))
    if run.bound is None:
        assert may_lack_a_bound(game), run.why
        assert run.why and run.drift is None
    else:
        assert game.rule.name not in NEVER_BOUNDED
        assert run.regret <= run.bound, f"regret {run.regret!r} is above the bound {run.bound!r}"
        assert run.why is None and np.isfinite(run.drift)
    if run.mean_bound is not None:
        awake = twin.confidences(game.rounds) > 0
        with np.errstate(invalid="ignore"):
            mean = np.where(awake, game.rounds.forecasts, 0).sum(2, keepdims=True) / awake.sum(
                2, keepdims=True
            )
        behind = twin.regrets(replace(game.rounds, forecasts=mean, confidence=None), scoring, run.predictions)
        assert behind[0] <= run.mean_bound + slack(game, run)


def twin_of(game):
    """The twin takes from the rule which members it stacks and which rates it settled on."""
    root = SimpleNamespace(rule=game.rule, inputs=()) if game.rule.name == "aggregating" else game.root
    return twin.play(root, game.rounds, game.task.scoring, game.prior)


NO_TWIN = {"auto": "it has a twin of its own, which is compared in test_auto_twin.py"}
NO_BOUND = dict.fromkeys(NEVER_BOUNDED, "it has no bound")


@check(exempt=NO_TWIN | NO_BOUND)
def shadow_is_within_the_bound_less_drift(game):
    """Drift is measured, so it would cover for any forecast. This is the part that a theorem must carry."""
    run, paths, experts = game.play(), twin_of(game).paths, counted(game)
    if run.bound is not None and experts.any():
        shadow = np.min([shadow for _, shadow in paths], 0)[experts].max()
        assert shadow <= run.bound - run.drift + slack(game, run), (shadow, run.bound, run.drift)


@check(ROUGH, exempt=NO_BOUND)
def the_proved_part_suffices_for_prompt_outcomes(game):
    """With nobody asleep and no outcome late, the shadow is what was issued. This needs no twin."""
    rounds, rules = game.rounds, [node.rule for node in nodes(game.root)]
    guarded = any(rule.screens for rule in rules) and not game.task.scoring.probabilities
    if guarded or any(getattr(rule, "randomized", False) for rule in rules):
        return  # what a guard or a coin costs is rightly drift
    if any(hasattr(rule, "overrun") for rule in rules):  # Their theorems are for one outcome at a time.
        rounds = replace(rounds, origin=np.arange(rounds.origin.size))
        if game.rule.name == "aggregating" and game.task.scoring.name == "squared":
            if game.rule.low is None:
                return  # An outcome beyond the range so far is rightly drift.
            rounds = replace(rounds, outcomes=rounds.outcomes.clip(game.rule.low, game.rule.high))
    game = replace(game, rounds=rounds)
    game = game.with_rounds(known=rounds.origin + 1, confidence=None).rows(
        ~np.isnan(rounds.forecasts).any((1, 2))
    )
    run = game.play()
    assert run.bound is None or run.regret <= run.bound - run.drift + slack(game, run)


@check(exempt=NO_TWIN)
def agrees_with_its_twin(game):
    run, theirs, experts = game.play(), twin_of(game), counted(game)
    if not getattr(game.root.rule, "randomized", False):  # the twin does not know its coins
        close(game, run.predictions, theirs.forecasts)
    close(game, run.weights, theirs.weights)
    if run.bound is not None and experts.any():
        regrets = twin.regrets(game.rounds, game.task.scoring, run.predictions)
        bounds = np.fmin.reduce([proved + regrets - shadow for proved, shadow in theirs.paths])
        close(game, run.bound, bounds[experts].max())


@check()
def streaming_equals_replay(game):
    """With late outcomes in batches, as dicts, with experts that join if they can, pickled midway."""
    game = game.as_one_series()
    run, rounds, table = game.play(), game.rounds, game.table
    names = [f"e{i}" for i in range(game.prior.size)]
    roster = names if run.learner.needs_roster or not game.prior.all() else None
    model = game.combiner(experts=roster, prior=dict(zip(names, game.prior, strict=True)))
    x = [{name: p for name, p in zip(names, row, strict=True) if not np.isnan(p).all()} for row in table]
    c = (
        None
        if rounds.confidence is None
        else [dict(zip(names, row, strict=True)) for row in rounds.confidence]
    )
    issued, before = np.full(run.predictions.shape, np.nan), -np.inf
    for step, now in enumerate([*np.unique(rounds.origin), np.inf]):
        if (batch := np.flatnonzero((before < rounds.known) & (rounds.known <= now))).size:
            model.update(
                [x[t] for t in batch], rounds.outcomes[batch], issued[batch], c and [c[t] for t in batch]
            )
        if step == 2:
            model = pickle.loads(pickle.dumps(model))
        for t in np.flatnonzero(rounds.origin == now):
            issued[t] = model.predict(x[t], c and c[t])
        before = now
    close(game, issued, run.predictions)
    close(game, model.regret, run.regret)
    assert model.bound is None or model.regret <= model.bound


@check()
def one_by_one_equals_replay(game):
    """`Combiner` on plain rows, `replay` and `play` agree in every figure, with or without a delay."""
    game, delay = game.as_one_series(), 2 * int(game.rounds.known[0] > 1)
    t, table, y, c = (
        np.arange(game.rounds.origin.size),
        game.table,
        game.rounds.outcomes,
        game.rounds.confidence,
    )
    run = replay(table, y, game.rule, delay=delay, prior=game.prior, confidence=c, **game.task.options)
    played = game.with_rounds(origin=t, known=t + 1 + delay).play()
    close(game, run.predictions.reshape(played.predictions.shape), played.predictions)
    same_figures(game, run, played)

    model, issued = game.combiner(prior=game.prior), []
    for now in t:
        issued.append(model.predict(table[now], None if c is None else c[now]))
        if (late := now - delay) >= 0 and now < t[-1]:
            model.update(
                table[late], y[late], issued[late] if delay else None, None if c is None else c[late]
            )
    last = slice(-1 - delay, None)
    model.update(table[last], y[last], issued[last], None if c is None else c[last])
    close(game, issued, run.predictions)
    same_figures(game, model, run)


@check()
def order_of_experts_is_irrelevant(game):
    order = np.roll(np.arange(game.prior.size), 1)
    run, other = game.play(), game.experts(order).play()
    close(game, other.predictions, run.predictions)
    close(game, other.weights, run.weights[..., order])
    same_figures(game, other, run)


@check()
def order_of_rows_and_series_is_irrelevant(game):
    """Reversing the rows also reverses every batch."""
    rounds, run = game.rounds, game.play()
    renamed = game.with_rounds(
        stream=rounds.pool.size - 1 - rounds.stream, pool=rounds.pool.max() - rounds.pool[::-1]
    )
    other = renamed.rows(slice(None, None, -1)).play()
    close(game, other.predictions[::-1], run.predictions)
    close(game, other.next_weights()[::-1], run.next_weights())
    same_figures(game, other, run)


@check()
def pools_are_separate_runs(game):
    game = game.with_rounds(
        stream=np.arange(game.rounds.stream.size, dtype=np.int32) % 3, pool=np.int32([1, 0, 1])
    )
    run, certificates = game.play(), []
    for pool in (0, 1):
        rows = game.rounds.pool[game.rounds.stream] == pool
        alone = game.rows(rows).play()
        close(game, alone.predictions, run.predictions[rows])
        certificates.append(alone.certificate)
    same_figures(game, certificates[0] + certificates[1], run)


@check()
def threads_are_irrelevant(game):
    """Even the smallest turn of one pool is shared among threads, and not a bit changes."""
    t = np.arange(game.rounds.origin.size)
    known = t // 4 + 1 + (t % 5 == 0)
    game = game.with_rounds(
        origin=t // 4, known=known, stream=np.int32(t * 2 % 3), pool=np.zeros(3, np.int32)
    )
    with (
        patch.object(driver, "LEAST_SHARE", 1),
        patch.multiple(overlap, LEAST_TURN=1, LEAST_PER_CELL=0),
        patch.object(Learner, "is_built_in", True),
    ):
        alone, shared = game.play(threads=1), game.play(threads=2)
    assert_array_equal(shared.predictions, alone.predictions)
    assert_array_equal(shared.weights, alone.weights)
    assert_array_equal(shared.learner.memory, alone.learner.memory)


def start(game):
    learner = Learner(game.rule, game.task.target, game.prior.size, game.rounds.pool, game.prior)
    return learner, learner.sheet(game.rounds), schedule.ordered(game.rounds, by_pool=False)


@check()
def chunks_equal_one_pass(game):
    run, (learner, sheet, events) = game.play(), start(game)
    for chunk in np.array_split(events, 2 * events.size // 3 + 1):
        learner.run(chunk, sheet)
    close(game, sheet.issued, run.predictions)
    same_figures(game, learner.certificate(), run)


@check(ROUGH)
def resume_is_exact(game):
    """A copy made in the middle of a batch, and a pickle of it, go on as the original does."""
    learner, sheet, events = start(game)
    first, rest = np.array_split(events, 2)
    learner.run(first, sheet)
    learner.certificate()
    saved = [(kept, copy.deepcopy(sheet)) for kept in (learner.copy(), pickle.loads(pickle.dumps(learner)))]
    learner.run(rest, sheet)
    for resumed, notes in saved:
        again = resumed.sheet(game.rounds)
        again.issued[:], again.notes[:] = notes.issued, notes.notes
        resumed.run(rest, again)
        assert_array_equal(again.issued, sheet.issued)
        assert resumed.certificate().bound == learner.certificate().bound


@check()
def growing_equals_having_known(game):
    """A series, and if the rule allows it an expert, that first appears after a stop."""
    rounds, n = game.rounds, game.prior.size
    now, whole = rounds.origin[rounds.origin.size // 2], start(game)[0]
    early, fewer = rounds.origin < now, n - (n > 1 and not whole.needs_roster)
    x, stream = rounds.forecasts.copy(), np.where(early, 0, rounds.stream).astype(np.int32)
    x[early, :, fewer:] = np.nan
    game = game.with_rounds(forecasts=x, stream=stream)
    past = game.experts(slice(fewer)).with_rounds(pool=rounds.pool[:1], stream=0 * stream)
    learner, old, _ = start(past)
    _, sheet, events = start(game)
    cut = np.isin(index_of(events), np.flatnonzero(~early)).argmax()
    learner.run(events[:cut], old)
    sheet.issued[:], sheet.notes[:] = old.issued, old.notes
    learner = learner.grown(n, rounds.pool, game.prior)
    learner.run(events[cut:], sheet)
    run = game.play()
    close(game, sheet.issued, run.predictions)
    close(game, learner.certificate().regret, run.regret)


def as_known(rounds, now):
    """The outcomes in the versions that were known at a time."""
    outcomes, versions = rounds.outcomes.copy(), rounds.versions
    for v in versions.known.argsort():
        if versions.known[v] <= now:
            outcomes[versions.round[v]] = versions.value[v]
    return outcomes


def with_corrections(game):
    rounds, revised = game.rounds, np.array([0, 2, 5])
    wrong = 1.0 - (rounds.outcomes[revised] > 0)
    first = rounds.known[revised]
    versions = Versions(
        np.array([*revised, *revised, 0]),
        np.array([*(first + np.array([3, 1, 2])), *first, first[0] + 1]),
        np.array([*rounds.outcomes[revised], *wrong, np.nan]),
    )
    return game.with_rounds(versions=versions)


@check()
def corrections_equal_one_pass(game):
    """Each forecast is that of one pass over the versions known at its origin, with the first ones as inputs."""
    game = with_corrections(game)
    run, everything = game.play(), np.ones(game.rounds.origin.size, bool)
    for now in np.unique(game.rounds.origin)[-4::2]:
        then = game.with_rounds(outcomes=as_known(game.rounds, now))
        learner, sheet, _ = start(then)
        drive(learner, then.rounds, sheet, only=(everything, everything))
        close(game, run.predictions[game.rounds.origin == now], sheet.issued[game.rounds.origin == now])
    assert run.bound is None or run.regret <= run.bound


@check(exempt={"auto": "its inputs are the outcomes as they were first reported"})
def corrections_equal_relearning(game):
    """Each forecast is that of a fresh run on the versions known at its origin."""
    rounds, corrected = game.rounds, with_corrections(game)
    run, done = corrected.play(), {}
    for now in np.unique(rounds.origin):
        outcomes = as_known(corrected.rounds, now)
        if (key := outcomes.tobytes()) not in done:
            done[key] = game.with_rounds(outcomes=outcomes).play()
        rows = rounds.origin == now
        close(game, run.predictions[rows], done[key].predictions[rows])
        close(game, run.weights[rows], done[key].weights[rows])
    regrets = twin.regrets(rounds, game.task.scoring, run.predictions)[counted(game)]
    close(game, run.regret, max(regrets, default=0))
    assert run.bound is None or run.regret <= run.bound


@check(
    exempt={
        "ridge": "its prior is the centre that weights shrink to, and they may leave it",
        "auto": "its guards take the usual error and spread from every forecast given",
    }
)
def zero_prior_silences_an_expert(game):
    """Its forecasts change nothing, as long as somebody else is awake."""
    if (n := game.prior.size) > 1:
        game = replace(game, prior=np.append(game.prior[:-1], 0))
        others = (twin.confidences(game.rounds)[..., game.prior > 0] > 0).any(2).all(1)
        game = game.rows(others)
        x = game.rounds.forecasts.copy()
        x[..., n - 1] = np.nan
        close(game, game.with_rounds(forecasts=x).play().predictions, game.play().predictions)


@check(only={"auto", "mlpoly"})
def units_are_irrelevant(game):
    if game.task.scoring.probabilities or game.task.scoring.name == "own":
        return  # probabilities have no units, and a user's loss may have its own
    rounds, run = game.rounds, game.play()
    for unit in (1e-6, 1e9):
        scaled = game.with_rounds(forecasts=rounds.forecasts * unit, outcomes=rounds.outcomes * unit).play()
        assert_allclose(scaled.weights, run.weights, atol=1e-9)
        close(game, scaled.predictions / unit, run.predictions)


@check(only={"auto", "mlpoly"})
def an_expert_yet_to_join_is_irrelevant(game):
    n = game.prior.size
    more = game.experts([0, *range(n)])
    more.rounds.forecasts[..., 0] = np.nan
    run, other = game.play(), more.play()
    close(game, other.predictions, run.predictions)
    close(game, other.regret, run.regret)


def withstands(rule, adversary):
    """The adversary sees each forecast before it picks the outcome, and cannot push regret past the bound."""
    if rule.name in BINARY_FORECASTS:
        names = ["zero-one" if adversary == "squared" else "absolute"]  # that adversary's advice is not votes
    else:
        names = [name for name in ("absolute", "squared", "log") if takes(rule, TASKS[name])]
    for name in names:
        task, (experts, count) = TASKS[name], (2, 6) if adversary == "optimal" else (4, 10)
        t, prior = np.arange(count), np.ones(experts)
        player = Game(rule, task, None, prior).combiner(experts=experts)
        # Solving the squared game takes long without compilation, so there it plays as for absolute loss.
        aim = "absolute" if (adversary, name) == ("optimal", "squared") else name
        x, y, issued = theory.ADVERSARIES[adversary](theory.Game.of(aim, experts, count)).attack(player)
        assert player.bound is None or player.regret <= player.bound, "regret is above the bound"
        game = Game(
            rule, task, Rounds(x[:, None], y, t, t + 1, np.zeros(count, np.int32), np.int32([0])), prior
        )
        close(game, game.play().predictions[:, 0], issued)
        regret_is_within_the_bound(game)
        if applies("shadow_is_within_the_bound_less_drift", rule):
            shadow_is_within_the_bound_less_drift(game)
