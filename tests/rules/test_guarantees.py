"""What each rule promises in advance, beyond the bound that it computes as it runs."""

import math

import numpy as np
import pytest
from checks.interpreter import interpreted
from numpy.testing import assert_allclose

import hedgecast as hc
from hedgecast import rules

T, N = 150, 4
rng = np.random.default_rng(0)
LOSSES = rng.random((T, N)) ** np.linspace(1, 2, N)
EVENTS = rng.integers(0, 2, T) * 1.0
CHANCES = abs(EVENTS[:, None] - LOSSES)
FORGETFUL = [name for name, rule in rules.RULES.items() if rule().has("forget") and name != "hedge"]


@interpreted
def test_hedge_is_within_its_classical_bound():
    eta = math.sqrt(8 * math.log(N) / T)
    assert hc.allocate(LOSSES, rules.Hedge(eta=eta)).bound <= math.sqrt(T * math.log(N) / 2)


@interpreted
def test_delayed_hedge_pays_for_the_delay_and_no_more():
    eta, delay = 0.1, 5
    run = hc.allocate(LOSSES, rules.Hedge(eta=eta), delay)
    assert run.drift != 0
    assert run.regret <= run.bound <= math.log(N) / eta + eta * T * (1 / 8 + delay / 4)


@interpreted
def test_adahedge_is_within_its_bound_and_ignores_shift_and_scale():
    run, ranges = hc.allocate(LOSSES), np.ptp(LOSSES, axis=1)
    assert run.bound <= math.sqrt(math.log(N) * ranges @ ranges) + (4 / 3 * math.log(N) + 2) * ranges.max()
    assert_allclose(hc.allocate(1e4 * LOSSES - np.arange(T)[:, None]).weights, run.weights, atol=1e-9)


@interpreted
def test_gradient_descent_is_within_twice_the_root_of_its_squared_gradients():
    assert hc.allocate(LOSSES, "ogd").bound <= 2 * np.linalg.norm(LOSSES - LOSSES.mean(1, keepdims=True))


@interpreted
def test_fixed_share_tracks_a_switch():
    losses, eta, alpha = np.repeat([[0, 1], [1, 0]], T // 2, 0), 2.0, 1 / (T - 1)
    run = hc.allocate(losses, rules.FixedShare(eta=eta, alpha=alpha))
    path = math.log(2) + math.log(2 / alpha) - (T - 2) * math.log(1 - alpha / 2)
    assert run.predictions.sum() <= path / (1 - math.exp(-eta))
    assert hc.allocate(losses, rules.Hedge(eta=eta)).predictions.sum() > T / 3


@interpreted
def test_aggregating_under_log_loss_is_bayes_mixture():
    prior = np.array([0.1, 0.2, 0.3, 0.4])
    run, log = hc.replay(CHANCES, EVENTS, "aggregating", "log", prior=prior), hc.losses.Log()
    evidence = prior @ np.exp(-log(EVENTS[:, None], CHANCES).sum(0))
    assert_allclose(log(EVENTS, run.predictions).sum(), -math.log(evidence))
    assert_allclose(run.certificate.bounds, -np.log(prior))


@pytest.mark.parametrize("asleep", [0, 0.3])
@interpreted
def test_aggregating_has_a_constant_bound(asleep):
    x = np.where(np.random.default_rng(1).random((T, N)) < asleep, np.nan, CHANCES)
    assert hc.replay(x, EVENTS, "aggregating", "brier").bound <= math.log(N) / 2
    assert hc.replay(4 * x - 1, 4 * EVENTS - 1, "aggregating:low=-1,high=3").bound <= 8 * math.log(N)
    assert hc.replay(np.stack([1 - x, x], -1), EVENTS, "aggregating").bound <= math.log(N)


@pytest.mark.parametrize(
    "rule", ["mlpoly", "mlprod", "boa", "ogd", "adahedge:gradient=true", "hedge:eta=1,gradient=true"]
)
@interpreted
def test_with_the_gradient_the_bound_covers_every_mix(rule):
    x, y = np.tile([-1.0, 3.0], (T, 1)), np.zeros(T)  # no expert is good, and one mix is perfect
    run = hc.replay(x, y, rule)
    assert (run.predictions**2).sum() <= run.bound


def test_the_bound_of_ridge_covers_weights_outside_the_simplex():
    u, penalty = np.array([2.0, -1, 0.5, 0]), 2
    y = LOSSES @ u
    run = hc.replay(LOSSES, y, rules.Ridge(penalty=penalty))
    q = run.bound - penalty * (1 - 1 / N)
    assert ((run.predictions - y) ** 2).sum() <= penalty * ((u - 1 / N) ** 2).sum() + q
    assert_allclose(run.next_weights(), u, atol=0.4)


@pytest.mark.parametrize("rule", FORGETFUL)
@pytest.mark.parametrize("stretch", [[0, 0, 0], [0.1, 1, 2]], ids=["no-regret", "clear-leader"])
@interpreted
def test_forgetting_survives_a_long_stretch(rule, stretch):
    x = np.vstack([LOSSES[:5, :3], [stretch] * 200, LOSSES[:5, :3]])
    run = hc.replay(x, np.zeros(len(x)), f"{rule}:forgetting=0.01")
    assert np.isfinite(run.predictions).all()
    assert run.bound is None or run.regret <= run.bound


@pytest.mark.parametrize(
    "rule", ["mlpoly", "mlprod", "boa", "ogd", "adahedge", "hedge", "fixed-share", "ridge"]
)
@pytest.mark.parametrize("tiny", [1e-100, 1e-160])
@interpreted
def test_vanishing_probabilities_do_no_harm(rule, tiny):
    x = [[tiny, 0.0]] * 3 + [[0.9, 0.1]] * 20
    run = hc.replay(x, [0] * 3 + [1] * 20, rule, "brier")
    assert run.predictions[-1] > 0.7 and run.regret <= run.bound


@pytest.mark.parametrize("gradient", [True, False])
def test_a_leader_whose_regret_is_forgotten_to_nothing_is_still_followed_exactly(gradient):
    y = np.random.default_rng(0).normal(size=2500)
    x = y[:, None] + [0.3, 2.0] + np.outer(np.arange(y.size) % 2, [0, 1])
    run = hc.replay(x, y, rules.MLPoly(forgetting=0.7, gradient=gradient))
    assert_allclose(run.predictions[5:], x[5:, 0])
    assert_allclose(run.weights.sum(1), 1)
