"""Faults that users of other tools have met, each on a small input with a known answer."""

import math
import pickle

import numpy as np
import pytest
from checks.interpreter import interpreted
from numpy.testing import assert_allclose

import hedgecast as hc
from hedgecast.engine import Rounds, Target, Versions, play

H = hc.rules.Hedge(eta=math.log(2), gradient=False)  # under absolute loss, a unit of loss halves a weight
NAN = math.nan


def replayed(y, **options):
    return hc.replay([[0, 1]] * len(y), y, H, "absolute", **options)


def played(rows, streams=None, versions=None):
    """Rule H on rows of (origin, known, outcome), with each stream in its own pool."""
    origin, known, y = np.array(rows).T
    stream, x = np.int32(streams or [0] * len(y)), np.tile([0.0, 1.0], (len(y), 1, 1))
    rounds = Rounds(x, y * 1.0, origin.astype(int), known.astype(int), stream, np.unique(stream), versions)
    return play(rounds, Target.of("absolute"), H).predictions[:, 0]


def test_c01_no_look_ahead():
    assert_allclose(replayed([0, 0, 0, 1]).predictions, [1 / 2, 1 / 3, 1 / 5, 1 / 9])


def test_c02_delay_is_respected():
    assert_allclose(played([(t, t + 2, 0) for t in range(4)]), [1 / 2, 1 / 2, 1 / 3, 1 / 5])
    assert_allclose(played([(t, t + 3, 0) for t in range(4)]), [1 / 2, 1 / 2, 1 / 2, 1 / 3])
    assert_allclose(replayed([0] * 4, delay=1).predictions, [1 / 2, 1 / 2, 1 / 3, 1 / 5])
    assert_allclose(replayed([0] * 4, delay=10**30).predictions, 1 / 2)


def test_c03_a_revision_is_unknown_until_it_is_made():
    versions = Versions(np.array([0, 0]), np.array([1, 5]), np.array([0.0, 1.0]))
    assert_allclose(played([(0, 1, 1), (2, 3, NAN), (5, 6, NAN)], versions=versions), [1 / 2, 1 / 3, 2 / 3])


def test_c04_overlapping_windows():
    rows = [(0, 1, 0), (0, 2, 0), (1, 2, 0), (1, 3, 0)]
    assert_allclose(played(rows), [1 / 2, 1 / 2, 1 / 3, 1 / 3])
    assert_allclose(played(rows, streams=[0, 1, 0, 1]), [1 / 2, 1 / 2, 1 / 3, 1 / 2])


def test_c07_reading_changes_nothing():
    y, wanted = [0, 0, 0, 1], [1 / 2, 1 / 3, 1 / 5, 1 / 9]
    assert_allclose([replayed(y).predictions, replayed(y).predictions], [wanted] * 2)
    model = hc.Combiner(H, "absolute")
    for t in range(4):
        assert_allclose([model.predict([0, 1]) for _ in range(3)], wanted[t])
        model.update([0, 1], y[t])
        assert model.regret <= model.bound and model.weights
        model = pickle.loads(pickle.dumps(model)) if t == 1 else model


def test_c08_a_missing_outcome_is_neither_scored_nor_learned():
    run = replayed([0, NAN, 0, NAN])
    assert_allclose(run.predictions, [1 / 2, 1 / 3, 1 / 3, 1 / 5])
    assert run.regret == pytest.approx(1 / 2 + 1 / 3)


def test_c09_a_missing_forecast_does_not_spread():
    run = hc.replay(
        [[10, NAN, 20], [NAN] * 3, [10, NAN, 20]], [NAN, 0, 0], H, "absolute", prior=[0.5, 0.3, 0.2]
    )
    assert_allclose(run.predictions, [90 / 7, NAN, 90 / 7])
    assert 10 <= hc.Combiner(H, "absolute", prior=[0, 1, 0]).predict([10, NAN, 20]) <= 20


def test_c10_absence_is_not_evidence():
    model = hc.Combiner(H, "absolute")
    model.update({"A": 0, "B": 1}, 0)
    assert model.predict({"A": 0, "B": 0, "C": 1}) == pytest.approx(0.3204, abs=5e-5)
    model.update({"A": 0, "B": 1, "C": 0.5}, NAN)
    assert_allclose(list(model.weights.values()), [0.4531, 0.2265, 0.3204], atol=5e-5)
    run = hc.replay([[0, 1, NAN], [0, 1, 0.5]], [0, NAN], H, "absolute")
    assert_allclose(run.weights[1], list(model.weights.values()))


@interpreted
def test_c17_an_undefined_loss_is_not_zero():
    run = hc.replay([[4, 6], [4, 6], [7, 9]], [0, 0, 10], H, "percentage")
    assert_allclose(run.predictions, [5, 5, 8])
    assert_allclose([run.certificate.loss, run.regret], [0.2, 0.1])
    assert np.isfinite(run.next_weights()).all()
    assert hc.losses.Percentage.defined(np.array([0, 0, 10, NAN])).tolist() == [False, False, True, False]


@interpreted
def test_c18_large_errors_do_not_underflow():
    run = hc.replay([[50100, 49800]] * 2, [50000] * 2, "hedge:eta=0.5")
    assert run.predictions.tolist() == [49950, 50100]
    assert run.weights[1].tolist() == [1, 0]


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_c18_the_default_ignores_the_units(unit):
    x, y = np.array([[50100.0, 49800]] * 20), np.full(20, 50000.0)
    assert_allclose(hc.replay(x * unit, y * unit).weights, hc.replay(x, y).weights, rtol=0, atol=1e-9)


@pytest.mark.parametrize("experts", [1, 2])
def test_c18_members_that_agree_but_for_rounding_are_no_evidence(experts):
    for seed in range(20):
        noise = np.random.default_rng(seed).normal(size=(10, 1 + experts))
        x, y = 50000 + noise[:, 1:], 50000 + noise[:, 0]
        assert_allclose(
            hc.replay(x * 1e9, y * 1e9).predictions / 1e9, hc.replay(x, y).predictions, rtol=0, atol=1e-7
        )


def test_c19_each_group_has_its_own_weights():
    rows = [(0, 1, 0), (0, 2, 1), (2, 3, NAN), (2, 4, NAN)]
    assert_allclose(played(rows)[2:], [1 / 2, 1 / 2])
    assert_allclose(played(rows, streams=[0, 1, 0, 1])[2:], [1 / 3, 2 / 3])


def test_c20_crossing_quantiles_are_sorted():
    lesson, x = [[0, 3], [3, 9]], [[0, 1], [5, 6]]  # first B is right at 0.1, and A at 0.9
    run = hc.replay([lesson, x], [3, 3], "mlpoly", quantiles=[0.1, 0.9])
    assert run.weights[1].tolist() == [[0, 1], [1, 0]]
    assert run.predictions[1].tolist() == [1, 5]
    assert hc.losses.Pinball()(3, run.predictions[1], np.array([0.1, 0.9])).mean() == pytest.approx(0.2)


@pytest.mark.parametrize("rule", ["auto", "mlpoly", "aggregating", "hedge", "boa"])
@interpreted
def test_c22_a_confident_miss_is_capped(rule):
    log = hc.losses.Log()
    run = hc.replay([[0, 0.5], [0, 0], [0.2, 0.6]], [1, 1, 1], rule, "log")
    assert_allclose(log(1, run.predictions[:2]), [1.3863, 34.657], atol=1e-3)
    assert_allclose(log(1, 0), 34.657, atol=1e-3)
    assert np.isfinite(run.weights).all() and 0 < run.predictions[2] < 1 and run.regret <= run.bound


def lopsided(y, p):
    return 3 * (y - p) if p < y else p - y


@interpreted
def test_c24_a_users_loss_works_on_every_path():
    run = hc.replay([[8, 12]] * 2, [10, 10], H, lopsided)
    assert_allclose(run.weights[1], [1 / 17, 16 / 17])
    model = hc.Combiner(H, lopsided)
    model.update([8, 12], 10)
    assert_allclose([run.predictions[1], pickle.loads(pickle.dumps(model)).predict([8, 12])], 200 / 17)


@pytest.mark.parametrize("first", [0, 1e-200])
@interpreted
def test_c17_a_guard_does_not_make_the_loss_undefined(first):
    run = hc.replay(
        [[1, 2]] * 3 + [[first, first]] + [[1, 2]] * 3, [1, 2, 1, 1000, 1, 2, 1], "auto", "percentage"
    )
    assert run.regret <= run.bound < 100
