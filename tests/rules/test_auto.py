"""What `auto` promises beyond the named checks: accuracy on known streams, its domain, and accidents."""

import numpy as np
import polars as pl
import pytest

import hedgecast as hc
from hedgecast.engine import Learner, Rounds, Target, play


def squared(forecast, y):
    return np.mean((forecast - y) ** 2)


def stream(seed, noise, rounds=400, level=100.0, shift=0.0):
    """Experts that see a wandering level through their own noise, and outcomes around it."""
    rng = np.random.default_rng(seed)
    truth = level + rng.normal(0, 0.3, rounds).cumsum()
    noise = np.broadcast_to(noise, (rounds, np.shape(noise)[-1]))
    return truth[:, None] + rng.normal(0, noise), truth + shift + rng.normal(0, 0.7, rounds)


def against_mean(noise, **settings):
    ratios = []
    for seed in range(8):
        x, y = stream(seed, noise, **settings)
        ratios.append(squared(hc.replay(x, y).predictions, y) / squared(x.mean(1), y))
    return np.mean(ratios)


def test_it_stays_with_the_mean_when_there_is_nothing_to_learn():
    assert against_mean([0.7] * 6) < 1.015


def test_it_finds_the_one_good_expert():
    assert against_mean([0.2, 3, 3, 3, 3]) < 0.35


def test_it_follows_a_switch():
    good = np.arange(400)[:, None] // 100 == np.arange(4)
    assert against_mean(np.where(good, 0.2, 3.0)) < 0.4  # always following the good one gives 0.19


def test_it_removes_a_shared_bias():
    assert against_mean([0.7] * 6, shift=2.0) < 0.25


def test_late_outcomes_do_not_fool_it_into_chasing_errors():
    rng = np.random.default_rng(0)
    x, y = stream(0, [0.7] * 6, rounds=2000)
    y += np.convolve(rng.normal(size=2005), np.ones(6), "valid")  # predictable, but not six rounds ahead
    assert squared(hc.replay(x, y, delay=5).predictions, y) < 1.015 * squared(x.mean(1), y)
    assert squared(hc.replay(x, y).predictions, y) < 0.6 * squared(x.mean(1), y)


def test_one_large_series_does_not_decide_for_a_pool():
    parts = [stream(seed, [0.2, 3, 3], rounds=30) for seed in range(30)]
    parts.append(tuple(1e6 * part for part in stream(99, [3, 3, 0.2], rounds=30)))
    x, y = (np.concatenate(side) for side in zip(*parts, strict=True))
    time, series = np.tile(np.arange(30), 31), np.repeat(np.arange(31, dtype=np.int32), 30)
    rounds = Rounds(x[:, None], y, time, time + 1, series, np.zeros(31, np.int32))
    run = play(rounds, Target.of("squared"), hc.rules.Auto(), keep_weights=True)
    assert run.weights[(series < 30) & (time > 5), 0, 0].mean() > 0.7


@pytest.mark.parametrize("experts", [1, 2, 4, 8])
@pytest.mark.parametrize("accident", ["outcome", "negative outcome", "forecast"])
def test_it_recovers_from_an_accident(experts, accident):
    for seed in range(6):
        x, y = stream(seed, np.linspace(0.3, 2, experts), rounds=300, shift=seed % 2)
        clean = hc.replay(x, y).predictions
        seen_x, seen_y = x.copy(), y.copy()
        if accident == "forecast":
            seen_x[100, 0] = 1e9
        else:
            seen_y[100] = 1e9 if accident == "outcome" else -1e9
        run = hc.replay(seen_x, seen_y)
        assert squared(run.predictions[200:], y[200:]) < 1.1 * squared(clean[200:], y[200:])
        assert run.regret <= run.bound


@pytest.mark.parametrize("factor", [1e3, 1e-3])
@pytest.mark.parametrize("when", [0, 1, 200])
@pytest.mark.parametrize("rule", ["auto", "auto:convex=true"])
def test_a_slip_of_the_decimal_point_does_not_wreck_the_round(factor, when, rule):
    x, y = stream(0, [0.3, 1, 1, 2, 2])
    x[when, 0] *= factor
    run = hc.replay(x, y, rule)
    assert run.weights[when, 0] == 0
    assert abs(run.predictions[when] - y[when]) < 4


def test_a_real_jump_in_level_is_believed():
    x, y = stream(0, [0.7] * 4)
    y[100:] += 500
    assert squared(hc.replay(x, y).predictions[150:], y[150:]) < 0.01 * 500**2


def test_an_expert_who_alone_foresees_spikes_is_heard():
    x, y = stream(0, [0.5] * 5, rounds=1500)
    y[50::100] += 60
    x[50::100, 0] += 60
    weights = hc.replay(x, y).weights[50::100, 0]
    assert weights[0] == 0 < weights[1]
    assert weights[4:].min() > 0.8


def test_weights_and_offsets_explain_each_forecast():
    x, y = stream(0, [0.5, 1, 2], shift=2.0)
    run = hc.replay(x, y)
    np.testing.assert_allclose((run.weights * x).sum(1) + run.offsets, run.predictions, rtol=1e-12)
    assert run.offsets[100:].mean() == pytest.approx(2.0, abs=0.3)


def test_convex_means_a_convex_mix_and_no_offset():
    x, y = stream(0, [0.5, 1, 2], shift=2.0)
    run = hc.replay(x, y, "auto:convex=true")
    assert run.weights.min() >= 0
    assert not run.offsets.any()
    np.testing.assert_allclose(run.weights.sum(1), 1, rtol=1e-12)


def test_counts_are_never_forecast_below_zero():
    rng = np.random.default_rng(0)
    rate = np.where(np.arange(600) // 50 % 2, 20.0, 0.05)
    x, y = 1.5 * rate[:, None] * rng.uniform(0.8, 1.2, (600, 4)), rng.poisson(rate)
    run = hc.replay(x, y)
    assert run.offsets.min() < -5
    assert run.predictions.min() >= 0


def test_events_get_probabilities_even_under_squared_loss():
    rng = np.random.default_rng(0)
    chance = np.where(np.arange(900) % 30 < 27, 0.5, 0.99)
    y = rng.random(900) < 0.95
    run = hc.replay(chance[:, None] * rng.uniform(0.99, 1, (900, 3)), y)
    assert run.offsets.max() > 0.2
    assert 0 <= run.predictions.min() <= run.predictions.max() <= 1


def test_it_bounds_how_far_it_trails_the_plain_mean():
    for seed in range(6):
        x, y = stream(seed, [0.7] * 5, rounds=60)
        x[np.random.default_rng(seed).random(x.shape) < 0.2 * np.arange(5).clip(0, 1)] = np.nan
        run = hc.replay(x, y, delay=seed % 3)
        trailing = 60 * (squared(run.predictions, y) - squared(np.nanmean(x, 1), y))
        assert trailing < run.mean_bound < 0.2 * 60 * squared(np.nanmean(x, 1), y)


def test_an_undisturbed_run_has_no_drift():
    assert hc.replay(*stream(0, [0.5, 1, 2])).drift == 0


def test_the_offset_is_split_into_named_parts():
    x, y = stream(0, [3, 3, 3])
    y = x.mean(1) + np.sin(np.arange(400) / 20)  # The last errors tell all.
    parts = hc.replay(x, y).offset_parts
    np.testing.assert_allclose(sum(parts.values()), hc.replay(x, y).offsets, atol=1e-12)
    assert max(parts, key=lambda name: abs(parts[name]).sum()) == "errors"
    assert not parts["other"].any()
    weights = hc.combine(pl.DataFrame(x).with_columns(y=y)).weights.filter(~pl.col("next"))
    np.testing.assert_allclose(weights["offset_errors"], parts["errors"].repeat(3), atol=1e-12)


def test_what_is_set_aside_is_marked():
    x, y = stream(0, [0.5, 1, 1, 2])
    x[50, 2], x[60, 1], y[70] = -999, np.nan, 1e6
    aside = hc.replay(x, y).set_aside
    assert (np.argwhere(aside.forecasts).tolist(), np.flatnonzero(aside.outcomes).tolist()) == (
        [[50, 2]],
        [70],
    )
    assert hc.replay(x, y, "mlpoly").set_aside is None


def test_nothing_is_set_aside_in_the_first_rounds_of_a_large_clean_panel():
    rng, (series, time) = np.random.default_rng(0), np.indices((20_000, 6)).reshape(2, -1)
    x, y = 100 + rng.normal(size=(time.size, 1, 4)), 100 + rng.normal(size=time.size)
    rounds = Rounds(x, y, time, time + 1, series.astype(np.int32), np.zeros(20_000, np.int32))
    aside = play(rounds, Target.of("squared"), hc.rules.Auto()).set_aside
    assert not (aside.forecasts.any() or aside.outcomes.any())


@pytest.mark.parametrize(("outcome", "aside"), [(0.0, [False, False]), (2.0, [False, True])])
def test_a_forecast_of_zero_stands_out_only_after_an_outcome_that_was_not_zero(outcome, aside):
    run = hc.replay([[0.0, 2.0, 2.1, 1.9, 2.05]] * 2, [outcome] * 2)
    assert run.set_aside.forecasts[:, 0].tolist() == aside


def test_errors_too_small_to_square_leave_it_among_the_experts():
    x, y = stream(0, [0.5, 1, 2], rounds=30)
    assert abs(hc.replay(x * 1e-200, y * 1e-200).predictions / 1e-200 - y).max() < 5
    x, y = (np.concatenate([a[:20], np.zeros_like(a, shape=(15_000, *a.shape[1:])), a]) for a in (x, y))
    assert abs(hc.replay(x, y).predictions - y).max() < 5


def test_adding_a_constant_changes_nothing_far_from_zero():
    x, y = stream(0, [0.5, 1, 2], shift=1.0)
    np.testing.assert_allclose(
        hc.replay(x + 273.15, y + 273.15).predictions - 273.15, hc.replay(x, y).predictions
    )


def test_the_state_of_a_series_grows_in_line_with_many_experts():
    def per_series(experts):
        one, two = (Learner(hc.rules.Auto(), Target.of(None), experts, np.zeros(k, np.int32)) for k in (1, 2))
        return two.memory.size - one.memory.size

    assert per_series(2000) - per_series(1000) == per_series(1100) - per_series(100) <= 4 * 1000
