import itertools
import math

import numpy as np
import pytest
from reference import cases

import hedgecast as hc
from hedgecast import theory
from hedgecast.engine import Rounds, Target, play
from hedgecast.rules import WMC, Halving, Vovk, WeightedMajority

ETA = 0.7
# Each rule and its loss, with the c and eta of: our loss <= c (ln N + eta L*).
RELATIVE = [
    (WeightedMajority(ETA), "zero-one", 1 / math.log(2 / (1 + math.exp(-ETA))), ETA),
    (WMC(ETA), "absolute", 1 / (1 - math.exp(-ETA)), ETA),
    (Vovk(eta=ETA), "absolute", 0.5 / math.log(2 / (1 + math.exp(-ETA))), ETA),
    (Vovk(), "squared", 0.5, 2.0),
    (Vovk(), "log", 1.0, 1.0),
]
RANDOMIZED = (WeightedMajority(ETA, seed=3), "zero-one", 1 / (1 - math.exp(-ETA)), ETA)


def sequences(rounds):
    return [np.array(y, float) for y in itertools.product((0, 1), repeat=rounds)]


def expert_losses(loss, x, y):
    return hc.losses.resolve(loss)(y[:, None], x)


def plain_forecast(rule, loss, c, eta, w, x):
    if isinstance(rule, WeightedMajority):
        return float(w @ (x >= 0.5) >= 0.5 - 1e-12)
    if isinstance(rule, WMC) or loss == "log":
        return w @ x
    power = 2 if loss == "squared" else 1
    hi, short = (min(-c * math.log(w @ np.exp(-eta * abs(x - y) ** power)), 1) ** (1 / power) for y in (0, 1))
    return (1 - short + hi) / 2


@pytest.mark.parametrize(("rule", "loss", "c", "eta"), RELATIVE, ids=str)
def test_forecasts_follow_the_definition(rule, loss, c, eta):
    random = np.random.default_rng(0)
    x, y = random.random((200, 6)), random.integers(2, size=200)
    before = np.vstack([np.zeros(6), expert_losses(loss, x, y).cumsum(axis=0)[:-1]])
    w = np.exp(-eta * (before - before.min(axis=1, keepdims=True)))
    w /= w.sum(axis=1, keepdims=True)
    run = hc.replay(x, y, rule, loss)
    assert run.weights == pytest.approx(w, abs=1e-12)
    expected = [plain_forecast(rule, loss, c, eta, *row) for row in zip(w, x, strict=True)]
    assert run.predictions == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("rule", "loss", "c", "eta"), [*RELATIVE, RANDOMIZED], ids=str)
def test_every_sequence_keeps_the_classical_bound(rule, loss, c, eta):
    random = np.random.default_rng(1)
    for x in (random.random((6, 3)), random.integers(2, size=(6, 4))):
        for y in sequences(6):
            run, best = hc.replay(x, y, rule, loss), expert_losses(loss, x, y).sum(axis=0).min()
            assert run.bound - run.drift == pytest.approx(
                c * (math.log(x.shape[1]) + eta * best) - best, abs=1e-9
            )
            assert run.regret <= run.bound
            assert run.drift == 0 or rule is RANDOMIZED[0]


def test_halving_on_every_sequence():
    x = np.random.default_rng(2).integers(2, size=(5, 12))
    for y in sequences(5):
        run, survivors = hc.replay(x, y, "halving", "zero-one"), (x == y[:, None]).all(axis=0).sum()
        if survivors:
            assert run.regret <= run.bound == pytest.approx(math.log2(12 / survivors))
            for t in range(5):
                voters = (x[:t] == y[:t, None]).all(axis=0)
                assert run.predictions[t] == (x[t, voters].mean() >= 0.5)
        else:
            assert run.bound is None
            assert "no expert stayed perfect" in run.why


def test_mistake_bounds():
    (case,) = cases("mistake_bounds")
    N, eta, best = case["inputs"].values()
    x = np.transpose(sequences(3))
    assert x.shape[1] == N
    run = hc.replay(x, np.zeros(3), Halving(), "zero-one")
    assert run.regret == run.bound == case["value"]["halving_if_perfect"]
    x = np.vstack([x, np.ones((best, N))])
    for name, random in (("weighted_majority", False), ("randomized", True)):
        run = hc.replay(x, np.zeros(len(x)), WeightedMajority(eta, random), "zero-one")
        assert run.bound - run.drift + best == pytest.approx(case["value"][name], abs=case["abs_tol"])


def test_tuned_rates():
    (case,) = cases("tuning")
    N, T = case["inputs"].values()
    assert WMC(budget=T).tuned_rate(N) == pytest.approx(case["value"]["wmc_eta"], abs=case["abs_tol"])
    c, eta = Vovk(budget=T).constants(hc.losses.Absolute(), N)
    assert eta == pytest.approx(case["value"]["vovk_eta"], abs=case["abs_tol"])
    assert c == theory.least_c("absolute", eta)


@pytest.mark.parametrize("adversary", ["optimal", "greedy", "fair-coin"])
def test_tuned_rules_keep_their_promises(adversary):
    N, T = 3, 60
    hoeffding, complement, vovk, wmc = theory.bounds("absolute", N, T).upper[:4]
    for rule, promise in ((WMC(rounds=T), hoeffding), (WMC(budget=T), wmc), (Vovk(budget=T), vovk)):
        played = theory.duel(rule, adversary, "absolute", N, T)
        assert played.regret <= played.bound <= promise
    x, rule = theory.complement_trick(played.transcript.forecasts)
    run = hc.replay(x, played.transcript.outcomes, rule, "absolute")
    assert run.regret <= run.bound <= complement


def test_tuned_rules_need_their_experts_up_front():
    model = hc.Combiner(Vovk(budget=10), "absolute")
    model.update({"a": 0.0, "b": 1.0}, 1.0)
    with pytest.raises(hc.HedgecastError, match="depends on the number of experts"):
        model.predict({"c": 0.5})


def test_the_coin_is_fair_and_seeded():
    x, y = np.tile([1.0, 0.0, 0.0, 0.0], (4000, 1)), np.full(4000, 0.5)  # equal losses keep the weights equal
    first, again, other = (
        hc.replay(x, y, WeightedMajority(seed=seed), "zero-one").predictions for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert first.mean() == pytest.approx(0.25, abs=0.03)
    assert abs(np.corrcoef(first, other)[0, 1]) < 0.06
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.06


def test_luck_is_drift():
    random = np.random.default_rng(3)
    x, y = random.integers(2, size=(300, 5)), random.integers(2, size=300)
    run, continuous = hc.replay(x, y, *RANDOMIZED[:2]), hc.replay(x, y, WMC(ETA), "absolute")
    assert run.drift == pytest.approx(run.regret - continuous.regret)
    assert run.bound - run.drift == pytest.approx(continuous.bound)


@pytest.mark.parametrize(
    ("rule", "loss"), [(Halving(), "zero-one"), *(row[:2] for row in (*RELATIVE, RANDOMIZED))], ids=str
)
def test_the_bound_survives_sleepers_priors_batches_and_panels(rule, loss):
    for seed in range(30):
        random, T = np.random.default_rng(seed), 48
        y = random.integers(2, size=T).astype(float)
        x = random.integers(2, size=(T, 5)).astype(float)
        x[random.random(x.shape) < seed % 3 * 0.3] = np.nan
        if isinstance(rule, Halving):
            x[:, 0] = y
        time, block = np.arange(T) // 2, 1 + seed % 4
        origin = time // block * block
        pool = np.array([0, seed % 2], np.int32)
        rounds = Rounds(
            x[:, None], y, origin, time + 1 + seed % 5 // 3, np.arange(T, dtype=np.int32) % 2, pool
        )
        run = play(rounds, Target.of(loss), rule, prior=random.random(5) + 0.01)
        assert run.regret <= run.bound
        assert (run.certificate.regrets <= run.certificate.bounds).all()


def test_sleepers_cost_vovk_nothing():
    random = np.random.default_rng(4)
    x, y = random.random((300, 5)), random.integers(2, size=300)
    x[random.random(x.shape) < 0.4] = np.nan
    run = hc.replay(x, y, "vovk", "squared", confidence=random.random(x.shape))
    assert run.regret <= run.bound == pytest.approx(math.log(5) / 2)


def test_sure_experts_do_not_break_log_loss():
    random = np.random.default_rng(5)
    x, y = random.integers(2, size=(2000, 4)), random.integers(2, size=2000)
    for loss in ("log", "squared"):
        run = hc.replay(x, y, "vovk", loss)
        assert run.regret <= run.bound == pytest.approx(theory.analyze(loss).c * math.log(4))


def test_a_late_outcome_that_meets_an_empty_interval_voids_the_bound():
    # The round of 0 against 1 is issued at odds of e^2 to 1, and learned when the odds are even again.
    x, y = np.array([[0.25, 0.75]] * 8 + [[0, 1], [0, 0]]), np.array([0.0] * 4 + [1.0] * 6)
    origin, known = np.repeat([0, 1, 2], [4, 5, 1]), np.repeat([1, 2, 3], [4, 4, 2])
    one = np.zeros(1, np.int32)
    rounds = Rounds(x[:, None], y, origin, known, np.zeros(len(y), np.int32), one)
    run = play(rounds, Target.of("absolute"), Vovk(c=1.25, eta=1))
    assert run.bound is None
    assert "late outcome" in run.why


@pytest.mark.parametrize(
    ("rule", "loss", "x", "words"),
    [
        ("halving", "log", [0, 1], "counts mistakes"),
        ("weighted-majority", "absolute", [0, 0.3], r"0 or 1, but one is 0.3 \(round 0, expert 1\)"),
        ("weighted-majority:eta=0", "zero-one", [0, 1], "eta above 0"),
        ("weighted-majority:seed=0.5", "zero-one", [0, 1], "whole number"),
        ("wmc:eta=1,budget=5", "absolute", [0, 1], "give one"),
        ("wmc:gradient=true", "absolute", [0, 1], "real losses"),
        ("wmc", "brier", [[0.5, 0.5], [1, 0]], "one event"),
        ("vovk", "absolute", [0, 1], "no default"),
        ("vovk:budget=5", "squared", [0, 1], "for absolute loss"),
        ("vovk:eta=1", "percentage", [0, 1], "not a finite number"),
        ("vovk", "squared", [0, 37], r"one is 37 \(round 0, expert 1\)"),
    ],
)
def test_refusals(rule, loss, x, words):
    with pytest.raises(hc.HedgecastError, match=words):
        hc.replay([x], [1], rule, loss)
