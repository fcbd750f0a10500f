"""The promise holds at every time, around every rule and for every loss that it takes, whatever is done to it."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hedgecast as hc
from checks import promised
from checks.games import ROUGH, RULES, Game, data, deal, tasks_of
from checks.interpreter import interpreted
from checks.tasks import TASKS
from hedgecast import theory
from hedgecast.engine import Promise, Rounds, Versions, replay

SHARE = 0.05
COVERED = ("squared", "absolute", "pinball", "brier", "log", "quantiles", "brier-classes", "log-classes")


@dataclass(frozen=True, kw_only=True)
class Saboteur(hc.rules.MLPoly):
    """Learns who is good, and puts all weight on who is worst."""

    def weights(self, now, w):
        w[:] = 0.0
        w[np.where(now.c > 0, self.regret, np.inf).argmin()] = 1.0


def scoring(task):
    """The loss and its levels, as the audit takes them."""
    target = task.target
    return target.loss.name, target.levels or (
        (target.loss.level,) if target.loss.name == "pinball" else None
    )


def both_losses(game, issued):
    """Ours and the reference's in each round, with nothing from hedgecast but the forecasts that it issued."""
    rounds = game.rounds
    reference = rounds.reference
    if reference is None:
        asleep = False if rounds.confidence is None else rounds.confidence[:, None] == 0
        reference = promised.plain_mean(np.where(asleep, np.nan, rounds.forecasts))
    lacking = (np.isnan(reference) & ~np.isnan(issued)).any(axis=1, keepdims=True)
    reference = np.where(lacking | np.isnan(issued), np.nan, reference)
    return [promised.losses(*scoring(game.task), rounds.first, p) for p in (issued, reference)]


def the_promise_is_kept(game, each_series=False):
    """The named check: audit a run from its output alone."""
    run, rounds = game.play(promise=Promise(SHARE, each_series)), game.rounds
    ours, theirs = both_losses(game, run.predictions)
    if rounds.weight is not None:
        ours, theirs = ours * rounds.weight, theirs * rounds.weight
    group = rounds.stream if each_series else rounds.pool[rounds.stream]
    worst = promised.audit(SHARE, ours, theirs, rounds.known, group)
    if game.task.target.kind == "quantile":  # Our reference is sorted, and so may cost less than the audit's.
        assert worst <= (run.promise.worst_ratio or 0) + 1e-9 <= 1 + SHARE + 1e-9
        assert all((np.diff(row[~np.isnan(row)]) >= 0).all() for row in run.predictions)
    else:
        assert worst == pytest.approx(run.promise.worst_ratio or 0, rel=1e-3)
    mixed = np.nansum(run.weights * rounds.forecasts, axis=2) + run.offsets
    given = ~np.isnan(run.predictions)
    assert_allclose(
        mixed[given], run.predictions[given], rtol=1e-9, atol=1e-9 * np.nanmax(abs(rounds.forecasts))
    )
    return run


def varied(game, seed):
    """The game with random delays, and by chance with weights and with a reference that has gaps."""
    rng, rounds = np.random.default_rng(seed), game.rounds
    count = rounds.origin.size
    game = game.with_rounds(known=rounds.known + rng.geometric(0.5, count) - 1)
    if rng.random() < 0.5:
        game = game.with_rounds(reference=rounds.forecasts[:, :, -1].copy())
    return game.with_rounds(weight=rng.exponential(size=count).round(1)) if rng.random() < 0.3 else game


@pytest.mark.parametrize("rule", RULES)
@interpreted
def test_it_holds_around_every_rule(rule):
    for number, task in enumerate(task for task in tasks_of(RULES[rule]) if task in COVERED):
        seed = [number, *rule.encode()]
        the_promise_is_kept(varied(deal(RULES[rule], TASKS[task], seed, ROUGH), seed), each_series=number % 2)


@pytest.mark.parametrize("task", COVERED)
@interpreted
def test_it_holds_around_a_rule_that_is_broken_on_purpose(task):
    breaches = 0
    for seed in range(6):
        game = varied(deal(Saboteur(), TASKS[task], seed, ROUGH[:3], count=40), seed)
        the_promise_is_kept(game, each_series=seed % 2)
        alone = promised.running_ratios(*both_losses(game, game.play().predictions), game.rounds.known)
        breaches += alone.max(initial=0) > 1 + SHARE
    assert breaches, "Without the promise, the audit ought to fail."


def sample(task, count, seed=0, experts=3):
    """A game of one series with nobody asleep, which is still to be given its timing."""
    rule, t = hc.rules.MLPoly(), np.arange(count)
    x, y = data(np.random.default_rng(seed), rule, TASKS[task], "drifting", count, experts)
    x = np.sort(x, axis=1) if task == "quantiles" else x
    return Game(rule, TASKS[task], Rounds(x, y, t, t + 1, 0 * t, np.int32([0])), np.ones(experts))


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("task", COVERED)
@interpreted
def test_the_worst_outcomes_reach_the_limit_and_never_pass_it(task, late):
    """The adversary sees each forecast before it picks the outcome, and holds the outcomes back as it likes."""
    game, rng = sample(task, 60), np.random.default_rng(1)
    game = replace(game, rule=Saboteur())
    model, t = game.combiner(never_worse_than=SHARE), game.rounds.origin
    known = np.minimum(t + (rng.geometric(0.2, t.size) if late else 1), t.size)
    issued, y = np.empty(game.rounds.forecasts.shape[:2]), np.empty(t.size)
    for now in t:
        issued[now] = model.predict(game.table[now], id=now)
        mean = game.rounds.forecasts[now].mean(axis=1)
        worst = promised.worst_outcome(SHARE, *scoring(game.task), issued[now], mean)
        y[now] = worst if now >= 5 else game.rounds.outcomes[now]  # At first it lets the bank fill.
        model.settle(t[known == now + 1].tolist(), y[known == now + 1])
    worst = promised.audit(SHARE, *both_losses(game.with_rounds(outcomes=y), issued), known)
    assert worst == pytest.approx(1 + SHARE, abs=0.02 if late else 1e-6)
    assert model.promise.worst_ratio == pytest.approx(worst) and model.promise.reserved == 0


@pytest.mark.parametrize("adversary", theory.ADVERSARIES)
@pytest.mark.parametrize("task", ["absolute", "squared", "log"])
@interpreted
def test_it_holds_against_the_adversaries_of_the_theory(task, adversary):
    experts, count = (2, 6) if adversary == "optimal" else (4, 30)
    player = hc.Combiner("follow-the-leader", task, experts=experts, never_worse_than=SHARE)
    aim = "absolute" if adversary == "optimal" else task
    x, y, issued = theory.ADVERSARIES[adversary](theory.Game.of(aim, experts, count)).attack(player)
    ours, theirs = (promised.losses(task, None, y, p[:, None]) for p in (issued, x.mean(axis=1)))
    promised.audit(SHARE, ours, theirs, np.arange(count))


@pytest.mark.parametrize("task", COVERED)
@interpreted
def test_the_combiner_equals_replay_across_pickles(task):
    combiner_equals_replay(task)


@pytest.mark.parametrize("task", ["squared", "quantiles", "log-classes"])
def test_it_does_so_when_compiled(task):
    combiner_equals_replay(task)


def combiner_equals_replay(task):
    game, delay = sample(task, 40, seed=2), 3
    x, y = game.table.copy(), game.rounds.outcomes.copy()
    x[5:9, 0], x[12, 1], y[7] = np.nan, np.nan, np.nan
    reference = {"reference": 1} if "classes" in task or task == "squared" else {}
    terms = {"never_worse_than": SHARE, **reference}
    run = replay(x, y, "mean", delay=delay, prior=[5, 1, 1], **terms, **game.task.options)
    model, issued = replace(game, rule=hc.rules.Mean()).combiner(prior=[5, 1, 1], **terms), []
    for now in range(len(y) + delay):
        if now < len(y):
            issued.append(model.predict(x[now], id=now))
        if now >= delay:
            model.settle(now - delay, y[now - delay])
        model = pickle.loads(pickle.dumps(model)) if now % 10 == 0 else model
    assert_allclose(issued, run.predictions, rtol=1e-9, atol=1e-9)
    assert vars(model.promise) == pytest.approx(vars(run.promise))
    assert model.regret == pytest.approx(run.regret)
    assert (run.promise.pending, run.promise.no_reference) == (1, len(reference)) and run.promise.held_back


def test_the_first_rounds_by_hand():
    """The reference is off by 2 each time, so the bank gains 0.2 and whatever we save."""
    run = replay([[0, 2]] * 5, [2] * 5, "follow-the-leader", "absolute", never_worse_than=0.1, reference=0)
    assert_allclose(run.predictions, [0, 0.2, 0.6, 1.4, 2], atol=1e-9)
    assert_allclose(run.weights[:, 1], [0, 0.1, 0.3, 0.7, 1], atol=1e-9)
    assert not run.offsets.any() and run.regret == pytest.approx(5.8)
    assert (run.promise.held_back, run.promise.worst_ratio) == (4, 1.0)


@interpreted
def test_the_rule_inside_learns_as_it_would_alone():
    game = replace(sample("squared", 40), rule=hc.rules.Auto())
    alone, run = game.play(), game.play(promise=Promise(0.5))
    assert_allclose(run.next_weights(), alone.next_weights(), atol=1e-12)
    assert (run.predictions != alone.predictions).sum() >= run.promise.held_back > 0
    assert (run.predictions == alone.predictions).sum() > 20


@interpreted
def test_no_outcome_changes_a_forecast_that_was_issued_before_it():
    game = varied(sample("squared", 30), 3)
    run, unknown = game.play(promise=Promise(SHARE)), game.rounds.known > 15
    for other in (np.nan, 1e3):
        changed = game.with_rounds(outcomes=np.where(unknown, other, game.rounds.outcomes))
        assert_array_equal(changed.play(promise=Promise(SHARE)).predictions[:16], run.predictions[:16])


def corrected(first, latest):
    """Expert 1 is right, and the reference is off by 2. At time 8, the outcomes of rounds 4 to 6 are corrected."""
    t, rounds = np.arange(60), np.tile([4, 5, 6], 2)
    x, y = np.tile([0.0, 2.0], (60, 1, 1)), np.full(60, 2.0)
    y[4:7] = latest
    versions = Versions(rounds, np.array([5, 6, 7, 8, 8, 8]), np.repeat([first, latest], 3))
    rounds = Rounds(x, y, t, t + 1, 0 * t, np.int32([0]), versions, reference=x[:, :, 0])
    return Game(hc.rules.Mean(), TASKS["absolute"], rounds, np.ones(2))


@interpreted
def test_a_correction_that_leaves_a_debt_is_repaid_by_issuing_the_reference():
    game = corrected(2.0, 0.0)
    game.rounds.forecasts[:, 0, 1] = 4.0
    run = the_promise_is_kept(game)
    issued = run.predictions[:, 0]
    assert issued[7] > 0 and not issued[8:12].any() and issued[-1] == 2
    assert run.promise.corrected == 3 and run.promise.loss < run.promise.reference_loss


@interpreted
def test_a_correction_in_our_favour_is_not_spent():
    game = corrected(0.0, 2.0)
    as_first_known = game.with_rounds(outcomes=game.rounds.first, versions=None)
    assert_array_equal(the_promise_is_kept(game).predictions, the_promise_is_kept(as_first_known).predictions)


@pytest.mark.parametrize("reference", [None, 1])
@pytest.mark.parametrize("with_ids", [False, True])
def test_a_combiners_quick_way_equals_its_general_way(reference, with_ids):
    def played(quick):
        rng, seen, waiting = np.random.default_rng(3), [], []
        model = hc.Combiner("mlpoly", experts=3, level=[80], never_worse_than=0.01, reference=reference)
        for t in range(150):
            x = np.where(rng.random(3) < 0.15, np.nan, rng.normal([0, 1, 3]))
            id, horizon = t if with_ids else None, int(rng.integers(1, 4))
            for _ in range(1 + (with_ids and t % 7 == 0)):  # Some rounds are forecast again.
                if not quick:
                    model._stream.make_room(model.experts, horizon)
                    model._stream.quick = None
                seen.append(issued := model.predict(x, id=id, horizon=horizon))
            seen.extend(model.intervals(x, id=id, horizon=horizon)[80])
            waiting.append((id, x, issued))
            while waiting and rng.random() < 0.55:
                (id, x, issued), y = waiting.pop(0), np.nan if rng.random() < 0.1 else rng.normal()
                if with_ids:
                    model.settle(id, y)
                else:
                    model.update(x, y, forecast=round(issued, 1) if t % 2 else None)
        assert (model._stream.quick is not None) == quick and model.promise.held_back
        return [*seen, model.regret, *vars(model.promise).values()]

    np.testing.assert_array_equal(played(quick=True), played(quick=False))


def test_a_combiner_frees_a_reserve_when_its_round_is_withdrawn_or_forecast_again():
    model = hc.Combiner("mean", "absolute", never_worse_than=0.5, reference="live")
    x = {"live": 0.0, "new": 8.0}
    model.update(x, 4.0)  # A round that was never forecast earns nothing.
    assert model.predict(x, id=0) == 0
    model.settle(0, 4.0)
    assert [model.predict(x, id=id) for id in (1, 1, 2)] == pytest.approx([2, 2, 0])
    model.withdraw(1)
    assert model.promise.reserved == pytest.approx(0) and not model.is_pending(1)
    assert [model.predict(x), model.predict(x)] == pytest.approx([2, 0])


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"never_worse_than": 5}, "written as 5% or as 0.05, but got 5"),
        ({"never_worse_than": "1"}, "written as 5%"),
        ({"never_worse_than": "0%"}, "a share above 0"),
        ({"never_worse_than": float("nan")}, "a share above 0"),
        ({"never_worse_than": True}, "a share above 0"),
        (
            {"never_worse_than": 0.05, "loss": "percentage"},
            "No promise can be made under the loss percentage",
        ),
        ({"never_worse_than": 0.05, "loss": lambda y, p: abs(y - p)}, "No promise can be made"),
        ({"never_worse_than": 0.05, "reference": 2}, "reference"),
        ({"never_worse_than": 0.05, "reference": "live"}, "reference"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_promised_is_refused(options, match):
    with pytest.raises(hc.HedgecastError, match=match):
        replay([[0, 1]], [1], "mean", **options)
    with pytest.raises(hc.HedgecastError, match=match):
        hc.Combiner("mean", **options).predict([0, 1])
