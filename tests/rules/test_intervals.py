"""Learned intervals: against their twin, against an adversary, and on hard data."""

import math
from dataclasses import replace

import numpy as np
import pytest
from twins import intervals as twin

import hedgecast as hc
from hedgecast.engine import Levels, Rounds, Target, play
from hedgecast.engine.intervals import around

LEVELS = Levels.of([80, 95])


def panel(seed, series=4, origins=70, horizons=3, sparse=False):
    """Overlapping windows of series in different units, one of which starts late; and the mean as the point."""
    rng = np.random.default_rng(seed)
    stream, origin, ahead = (axis.ravel() for axis in np.indices((series, origins, horizons)))
    kept = (stream > 0) | (origin > origins // 2)
    stream, origin, horizon = stream[kept], origin[kept], ahead[kept] + 1
    unit = 10.0**stream
    x = unit[:, None] * rng.normal(4, 0.5, (stream.size, 4))
    x[:, 1:][rng.random((stream.size, 3)) < 0.2] = np.nan
    y = unit * (4 + rng.standard_t(3, stream.size) * np.where(origin > 50, 2, 0.3))
    if sparse:
        y = unit * rng.poisson(0.3, stream.size) * 12
    y[rng.random(stream.size) < 0.05] = np.nan
    pool = np.zeros(series, np.int32)
    rounds = Rounds(x[:, None], y, origin, origin + horizon, stream.astype(np.int32), pool, horizon=horizon)
    return rounds, np.nanmean(x, 1, keepdims=True)


def ends(rounds, points, theirs=None):
    rule = LEVELS.rule(Target.of(None))
    return play(around(rounds, points, LEVELS, theirs), LEVELS.target, rule).predictions


def around_constant(point, y, delay=0):
    return hc.replay(np.full((len(y), 1), point), y, "mean", delay=delay, level=[80, 95]).intervals


def coverage(intervals, y):
    return ((intervals[:, 0] <= y) & (y <= intervals[:, 1])).mean()


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("with_theirs", [False, True])
def test_the_ends_are_the_twins(sparse, with_theirs):
    rounds, points = panel(1, sparse=sparse)
    rounds.outcomes[np.flatnonzero(rounds.stream == 1)[0]] = 1e9
    theirs = np.full((len(points), 4), np.nan)
    if with_theirs:
        theirs[:, 1:3] = points * np.random.default_rng(2).normal([0.9, 1.2], 0.1, (len(points), 2))
        theirs[rounds.stream == 2] = np.nan
    times = rounds.stream, rounds.horizon, rounds.origin, rounds.known
    expected = twin.ends(LEVELS.ends, rounds.forecasts[:, 0], points[:, 0], theirs, rounds.outcomes, *times)
    np.testing.assert_allclose(ends(rounds, points, theirs), expected, rtol=1e-7, atol=1e-7)


def test_neither_order_nor_the_units_of_a_series_matter():
    rounds, points = panel(3)
    order, unit = np.random.default_rng(0).permutation(len(points)), np.array([1e-9, 3.0, 1e12, 0.7])
    scale = unit[rounds.stream][:, None]
    other = Rounds(
        (rounds.forecasts * scale[:, None])[order, :, ::-1],
        (rounds.outcomes * scale[:, 0])[order],
        rounds.origin[order],
        rounds.known[order],
        3 - rounds.stream[order],
        rounds.pool,
        horizon=rounds.horizon[order],
    )
    found = ends(other, (points * scale)[order]) / scale[order]
    np.testing.assert_allclose(found, ends(rounds, points)[order], rtol=1e-7, atol=1e-9)


def test_no_end_depends_on_a_later_outcome():
    rounds, points = panel(4)
    changed = ends(replace(rounds, outcomes=np.where(rounds.known > 30, -1e3, rounds.outcomes)), points)
    before, ours = rounds.origin <= 30, ends(rounds, points)
    np.testing.assert_array_equal(changed[before], ours[before])
    assert (changed[~before] != ours[~before]).any(1).all()


def test_ends_are_empty_at_first_and_then_nested_around_the_point_and_never_negative():
    rounds, points = panel(5, sparse=True)
    found = ends(rounds, points)
    assert np.isnan(found[rounds.origin == 0]).all()
    in_order = np.c_[0 * points, found[:, :2], points, found[:, 2:]][rounds.origin > 0]
    assert (np.diff(in_order) >= 0).all()


def test_a_series_with_no_outcome_borrows_a_width_in_its_own_units():
    rounds, points = panel(6, origins=40)
    silent = rounds.stream == 3
    found = ends(replace(rounds, outcomes=np.where(silent, np.nan, rounds.outcomes)), points)
    late = silent & (rounds.origin > 5) & ~np.isnan(rounds.outcomes)
    assert 0.65 < coverage(found[late, 1:3], rounds.outcomes[late]) < 0.95


def test_probabilities_stay_between_0_and_1():
    y = np.random.default_rng(0).random(300) < 0.8
    found = hc.replay(np.full((300, 1), 0.8), y, "mean", "log", level=95).intervals[95][1:]
    assert found.min() == 0 and found.max() == 1


@pytest.mark.parametrize("place", [0, 1, 150])
@pytest.mark.parametrize("wild", [1e12, -999.0])
def test_one_wild_outcome_is_soon_forgotten(place, wild):
    y = np.random.default_rng(7).normal(100, 1, 300)
    spoiled = np.where(np.arange(300) == place, wild, y)
    widths = [np.diff(around_constant(100.0, one)[95])[place + 20 :] for one in (y, spoiled)]
    assert (widths[1] / widths[0]).max() < 4 and abs(widths[1][-1] / widths[0][-1] - 1) < 0.5


def test_one_wild_expert_does_not_last():
    rng = np.random.default_rng(8)
    x, y = rng.normal(100, 1, (200, 3)), rng.normal(100, 1, 200)
    spoiled = x.copy()
    spoiled[100, 0] = 1e12
    widths = [np.diff(hc.replay(one, y, "median", level=80).intervals[80])[100:] for one in (x, spoiled)]
    ratios = widths[1] / widths[0]
    assert ratios[0] < 6 and abs(ratios[1:] - 1).max() < 0.3


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_widths_follow_a_lasting_change(factor):
    y = np.random.default_rng(9).normal(size=700) * np.repeat([1, factor], [300, 400])
    found = around_constant(0.0, y)[80]
    assert coverage(found[400:], y[400:]) > 0.7 and np.diff(found[-1]) < 2 * 2.56 * factor


def test_widths_follow_the_spread_and_the_skew():
    rng = np.random.default_rng(10)
    spread = rng.choice([1.0, 5.0], 3000)
    y = 100 + spread * (rng.exponential(size=3000) - math.log(2))
    found = hc.replay(100 + spread[:, None] * [-1, 1], y, "mean", level=80).intervals[80][2000:] - 100
    calm, wild = (found[spread[2000:] == one].mean(0) for one in (1, 5))
    assert (wild / calm > 3.5).all() and wild[1] > -2 * wild[0]


def just_above(low, high, t):
    return min(high + 1, 1e6)


def just_outside_the_nearer_end(low, high, t):
    return max(low - 1e-3, -1e6) if t % 3 else min(high + 1e-3, 1e6)


def calm_and_then_spikes(low, high, t):
    return 10.0 if t % 400 < 300 else min(2 * high, 1e6)


def always_inside(low, high, t):
    return 10 + (-1) ** t * max(1e-9, 0.5 * min(10 - low, high - 10))


@pytest.mark.parametrize("delay", [0, 3])
@pytest.mark.parametrize(
    "adversary", [just_above, just_outside_the_nearer_end, calm_and_then_spikes, always_inside]
)
def test_the_guarantee_holds_against_an_adversary(adversary, delay):
    model, rows = hc.Combiner("mean", level=40), []
    for t in range(1500):
        model.predict([10.0], id=t)
        low, high = model.intervals(id=t)[40]
        rows.append((low, high, 11.0 if math.isnan(low) else adversary(low, high, t)))
        if t >= delay:
            model.settle(t - delay, rows[t - delay][2])
    errors = abs(np.array(rows)[:, 2] - 10)
    low, high, y = np.array(rows[delay + 1 :]).T
    allowed, waiting = 0.3 * np.arange(1, y.size + 1), delay + 1
    room = waiting * (54 + 2 * math.log2(errors.max() / errors[errors > 0].min()))
    for missed, held in ((y < low, (low == 10) | (low == 0)), (y > high, high == 10)):
        assert (missed.cumsum() <= allowed + room).all()
        assert (missed.cumsum() >= allowed - 0.3 * held.cumsum() - 51 * waiting).all()


def test_a_foreseen_leap_in_level_widens_the_interval_at_once():
    rng, level, kept = np.random.default_rng(0), np.where(np.arange(101) < 100, 200, 20_000), []
    for _ in range(30):
        x, y = level[:, None] * rng.normal(1, 0.03, (101, 3)), level * rng.normal(1, 0.02, 101)
        shares = np.ptp(hc.replay(x, y, "mean", level=[95]).intervals[95], axis=1) / level
        kept.append(shares[100] / shares[99])
    assert min(kept) > 0.2 and np.median(kept) > 0.6


def test_one_wild_point_does_not_swamp_the_next_interval():
    rng = np.random.default_rng(0)
    x, y = rng.normal(200, 6, (102, 3)), rng.normal(200, 4, 102)
    x[100, 1] *= 1000
    widths = np.ptp(hc.replay(x, y, "mean", level=[95]).intervals[95], axis=1)
    assert widths[101] < 3 * widths[99]
