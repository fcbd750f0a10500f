import copy
import itertools
import math

import numpy as np
import pytest
from reference import cases

import hedgecast as hc
from hedgecast import theory

ADVICE = np.transpose(cases("minimax_static")[0]["inputs"]["experts_N_by_T"])
SOLVED = [
    *(("absolute", N, T) for N, T in [(1, 3), (2, 1), (2, 30), (3, 25), (5, 9), (16, 8), (9, 3)]),
    *(("log", N, T) for N, T in [(1, 2), (2, 5), (5, 2), (5, 3), (11, 9)]),
    ("squared", 4, 2),
    ("absolute", ADVICE, 4),
    ("log", ADVICE, 4),
    ("log", [[0, 1, 1], [0.5, 0.5, 0.5], [1, 1, 0], [0, 0, 0]], 4),
]


def worst_regret(player, loss, moves, totals=0.0):
    """The largest final regret over every choice among `moves`, and both outcomes, in every round."""
    if not moves:
        return np.max(totals)
    regrets = []
    for x, y in itertools.product(moves[0], (0, 1)):
        twin = copy.deepcopy(player)
        twin.update(x, y)
        regrets.append(worst_regret(twin, loss, moves[1:], totals + loss(y, player.predict(x)) - loss(y, x)))
    return max(regrets)


@pytest.mark.parametrize(
    "game", SOLVED, ids=lambda game: f"{game[0]}-{np.size(game[1]) > 1 or game[1]}-{game[2]}"
)
def test_optimal_play_gives_the_value(game):
    value = theory.minimax_value(*game)
    assert theory.duel("optimal", "optimal", *game).regret == pytest.approx(value, abs=1e-12)
    for adversary in ("greedy", "fair-coin"):
        assert theory.duel("optimal", adversary, *game).regret <= value + 1e-12
    rival = "wmc" if game[0] == "absolute" else "vovk"
    assert theory.duel(rival, "optimal", *game).regret >= value - 1e-12


def test_dyadic_values_are_reached_exactly():
    assert theory.duel("optimal", "optimal", "absolute", 5, 10).regret == 555 / 256


@pytest.mark.parametrize(
    "game", [("squared", 2, 6), ("pinball:0.9", 3, 3), ("pinball:0.9", 4, 2), ("hellinger", ADVICE, 4)]
)
def test_games_that_are_solved_numerically(game):
    value = theory.minimax_value(*game)
    assert theory.duel("optimal", "optimal", *game).regret == pytest.approx(value, abs=1e-4)
    assert theory.duel("optimal", "greedy", *game).regret <= value + 1e-4
    assert theory.duel("mean", "optimal", *game).regret >= value - 1e-4


@pytest.mark.parametrize("loss", ["absolute", "log"])
def test_the_static_player_has_the_same_regret_on_every_sequence(loss):
    cost = hc.losses.resolve(loss)
    for outcomes in itertools.product((0, 1), repeat=4):
        player, regrets = theory.optimal_player(loss, ADVICE), 0.0
        for x, y in zip(ADVICE, outcomes, strict=True):
            regrets += cost(y, player.predict(x)) - cost(y, x)
            player.update(x, y)
        assert regrets.max() == pytest.approx(player.bound, abs=1e-12)


@pytest.mark.parametrize("N", [2, 3])
def test_no_binary_adversary_beats_the_optimal_player(N):
    moves = [[(0, *rest) for rest in itertools.product((0, 1), repeat=N - 1)]] * 3
    player = theory.optimal_player("absolute", N, 3)
    assert worst_regret(player, hc.losses.Absolute(), moves) == pytest.approx(player.bound, abs=1e-12)


@pytest.mark.parametrize(("N", "seed"), [(2, 0), (3, 1), (4, 2)])
def test_fractional_advice_gains_the_adversary_nothing(N, seed):
    random = np.random.default_rng(seed)
    player = theory.optimal_player("absolute", N, 7)
    moves = random.beta(0.1, 0.1, (7, 1, N)).tolist()
    assert 0.5 * player.bound < worst_regret(player, hc.losses.Absolute(), moves) <= player.bound + 1e-12


def test_rounded_experts_keep_the_real_losses_as_their_mean():
    random, player = np.random.default_rng(0), theory.optimal_player("absolute", 5, 30)
    for _ in range(30):
        player.update(random.random(5), random.integers(2))
        assert len(player.states) <= 6
        assert player.chances @ player.states == pytest.approx(player.totals, abs=1e-9)


@pytest.mark.parametrize(
    ("rule", "loss", "each"),
    [
        ("vovk", "log", math.log(2)),
        ("wmc", "absolute", 0.5),
        ("vovk", "squared", 0.25),
        ("halving", "zero-one", 1),
    ],
)
def test_splitting_forces_its_bound(rule, loss, each):
    for N, T, halvings in [(8, 10, 3), (13, 10, 3), (64, 2, 2)]:
        played = theory.duel(rule, "splitting", loss, N, T)
        assert played.forced == pytest.approx(halvings * each)
        assert played.forced - 1e-12 <= played.regret <= played.bound


@pytest.mark.parametrize(
    ("rule", "adversary", "loss"),
    [("wmc", "fair-coin", "absolute"), ("vovk", "squared", "squared"), ("vovk", "squared", "log")],
)
def test_coins_force_their_bound_on_average(rule, adversary, loss):
    game, regrets = theory.Game.of(loss, 8, 20), []
    for seed in range(200):
        opponent, model = theory.ADVERSARIES[adversary](game, seed), hc.Combiner(rule, loss)
        opponent.attack(model)
        regrets.append(model.regret)
    assert np.mean(regrets) + 3 * np.std(regrets) / 200**0.5 >= opponent.forces > 0.3


def test_greedy_exposes_rules_without_a_bound_and_presses_those_with_one():
    assert theory.duel("follow-the-leader", "greedy", "absolute", 2, 100).regret >= 25
    assert theory.duel("weighted-majority", "greedy", "zero-one", 2, 100).regret >= 50
    played = theory.duel("vovk", "greedy", "squared", 4, 100)
    assert 0.8 * played.bound < played.regret <= played.bound
    assert played.regret == pytest.approx(played.player.regret)


def test_a_loss_that_is_infinite_at_the_ends_can_be_played():
    loss = hc.losses.Custom(lambda y, p: -y * math.log(p) - (1 - y) * math.log(1 - p))
    for adversary in ("splitting", "greedy", "fair-coin"):
        played = theory.duel("vovk", adversary, loss, 4, 6)
        assert 0.5 < played.regret <= played.bound < math.log(4) * 1.002


def test_vovk_is_tuned_to_the_length_of_the_game():
    played = theory.duel("vovk", "greedy", "absolute", 4, 100)
    assert 0 < played.regret <= played.bound <= math.sqrt(100 * math.log(4)) + 1
    played = theory.duel("vovk", "greedy", "pinball:0.9", 4, 100)
    assert 0 < played.regret <= played.bound < 100 * 0.09


def test_refusals():
    player = theory.optimal_player("absolute", 3, 1)
    with pytest.raises(hc.HedgecastError, match="must be 3 forecasts"):
        player.predict([0, 1])
    with pytest.raises(hc.HedgecastError, match="0 or 1"):
        player.update([0, 1, 1], 0.5)
    player.update([0, 1, 1], 1)
    with pytest.raises(hc.HedgecastError, match="is over"):
        player.predict([0, 1, 1])
    with pytest.raises(hc.HedgecastError, match="was made for the advice"):
        theory.optimal_player("log", ADVICE).predict([0, 0, 1])
    with pytest.raises(hc.HedgecastError, match="Choose from: optimal"):
        theory.duel("wmc", "nobody", "absolute", 2, 2)
    with pytest.raises(hc.HedgecastError, match="picks the advice"):
        theory.duel("wmc", "splitting", "absolute", ADVICE)
    with pytest.raises(hc.HedgecastError, match="too large to play"):
        theory.duel("wmc", "greedy", "absolute", 10**12, 2)


@pytest.mark.parametrize(
    ("rule", "adversary", "loss"),
    [
        ("halving", "splitting", "zero-one"),
        ("weighted-majority", "greedy", "zero-one"),
        ("wmc", "greedy", "absolute"),
        ("vovk", "greedy", "absolute"),
    ],
)
def test_each_classical_rule_pays_for_a_round_from_its_potential(rule, adversary, loss):
    played = theory.duel(rule, adversary, loss, 4, 8)
    shown = theory.trace(hc.replay(*played.transcript[:2], played.player.rule, loss))
    assert shown.loss.sum() > 1 and (shown.loss <= np.diff(shown.potential) + 1e-12).all()
    table = played.table()
    assert (table["advice"], table["weights"]) == (shown.advice.tolist(), shown.weights.tolist())
    assert table["regret"] == pytest.approx(shown.loss.cumsum() - shown.expert_losses.min(axis=1))


def test_a_trace_can_be_checked_by_hand():
    shown = theory.trace(hc.replay([[0, 1], [0, 1]], [0, 0], "wmc", "absolute"))
    assert shown.weights == pytest.approx(np.array([[1 / 2, 1 / 2], [2 / 3, 1 / 3]]))
    assert shown.potential == pytest.approx(-2 * np.log([2, 3 / 2, 5 / 4]))
    assert shown.lo is None and theory.trace(hc.replay([[0, 1]], [0], "mlpoly")).potential is None
    assert "weights" not in theory.duel("optimal", "optimal", "absolute", 2, 2).table()


def test_the_table_takes_a_prior_by_name():
    named, listed = (
        theory.duel(hc.Combiner("vovk", experts=2, prior=prior), "greedy", "squared", 2, 4).table()
        for prior in ({1: 3.0}, [1.0, 3.0])
    )
    assert named == listed and "potential" in named
