"""The test of chance. `scripts/error_rates.py` measures its error rates more finely."""

import numpy as np
import pytest
from error_rates import rejections
from scipy import stats

from hedgecast.engine import Rounds, Target
from hedgecast.hindsight import finish, score, significance

DAY = 86_400 * 10**9
TARGET = Target.of("absolute")


def sums(difference, origin, known, series=None):
    """Scores in which we lose `difference` more than the mean in each round."""
    size = difference.size
    codes = np.zeros(size, np.int32)
    rounds = Rounds(np.full((size, 1, 1), 100.0), np.zeros(size), origin, known, codes, codes[:1])
    return score(rounds, TARGET, 100 + difference[:, None], series)


@pytest.mark.parametrize(
    "case",
    [
        {"origins": 15},
        {"origins": 200},
        {"origins": 40, "horizon": 4},
        {"origins": 100, "horizon": 12},
        {"origins": 50, "persistence": 0.9},
        {"origins": 200, "persistence": 0.9},
        {"origins": 3, "series": 60},
        {"origins": 12, "series": 60, "persistence": 0.9},
        {"origins": 6, "series": 60, "shared": 0.3},
    ],
    ids=str,
)
def test_false_alarms_stay_near_five_percent(case):
    assert rejections(**case, runs=300) < 0.1


@pytest.mark.parametrize(
    "case",
    [
        {"origins": 200, "effect": 0.3},
        {"origins": 3, "series": 60, "effect": 0.5},
        {"origins": 12, "series": 60, "effect": 0.2},
    ],
    ids=str,
)
def test_a_real_difference_is_found(case):
    assert rejections(**case, runs=100) > 0.9


def test_with_no_persistence_it_is_students_test(monkeypatch):
    monkeypatch.setattr(significance, "AUTOCORRELATIONS", np.zeros(1))
    difference, t = np.random.default_rng(3).normal(0.5, size=9), np.arange(9)
    waves = np.sqrt(2) * np.cos(np.pi * np.outer(np.arange(1, 7), t + 0.5) / 9) @ difference
    wanted = 2 * stats.t.sf(abs(difference.sum()) / np.mean(waves**2) ** 0.5, 6)
    assert finish(sums(difference, t, t + 1), TARGET).chance.p_value == pytest.approx(wanted, rel=1e-4)


def test_series_that_go_against_the_total_do_not_vouch_for_it():
    t, series = np.tile(np.arange(10), 20), np.arange(20).repeat(10)
    noise = np.random.default_rng(4).normal(size=200)
    won = finish(sums(noise - 1, t, t + 1, series), TARGET)
    lost = finish(sums(np.where(series == 0, 2000 + noise, noise - 60), t, t + 1, series), TARGET)
    assert (won.against_mean, won.chance.across, won.chance.significant) == ("won", "series", True)
    assert (lost.against_mean, lost.series.won, lost.chance.statistic > 0) == ("lost", 19, True)


def test_the_test_across_series_is_the_same_whole_or_in_parts():
    rng = np.random.default_rng(5)
    t, series, difference = rng.integers(0, 5, 400) * DAY, rng.integers(0, 30, 400), rng.normal(0.2, size=400)
    whole = finish(sums(difference, t, t + DAY, series), TARGET).chance
    early, late = (sums(difference[i], t[i], t[i] + DAY, 29 - series[i]) for i in (t < DAY, t >= DAY))
    parts = finish((late + early).renumbered(series=29 - np.arange(30)), TARGET).chance
    assert whole.across == "series" and vars(parts) == pytest.approx(vars(whole))


def test_copies_of_a_series_are_no_more_evidence():
    difference, t = np.random.default_rng(1).normal(size=60), np.arange(60) * DAY
    one = finish(sums(difference, t, t + 3 * DAY), TARGET).chance
    many = finish(sums(np.tile(difference, 50), np.tile(t, 50), np.tile(t + 3 * DAY, 50)), TARGET).chance
    assert many.p_value == pytest.approx(one.p_value)
    assert (many.origins, many.overlap) == (60, 2)
    assert one.statistic == pytest.approx(difference.mean() / one.standard_error)


@pytest.mark.parametrize(("origins", "horizon"), [(1, 1), (7, 1), (30, 20)])
def test_too_few_origins_give_no_answer(origins, horizon):
    t = np.arange(origins).repeat(100)
    assert finish(sums(np.sin(t), t, t + horizon), TARGET).chance is None


def test_a_constant_difference_is_significant():
    t = np.arange(50)
    test = finish(sums(np.full(50, -1.0), t, t + 1), TARGET).chance
    assert test.significant and -np.inf < test.statistic < 0


def test_many_origins_share_slots_in_the_same_way_whole_or_in_parts():
    t = (np.arange(4 * significance.SLOTS) - 777) * DAY // 24
    difference = np.random.default_rng(2).normal(size=t.size)
    whole = finish(sums(difference, t, t + DAY // 24), TARGET).chance
    early, late = (sums(difference[rows], t[rows], t[rows] + DAY // 24) for rows in np.s_[:1001, 1001:])
    assert vars(finish(early + late, TARGET).chance) == pytest.approx(vars(whole))
    assert whole.origins <= significance.SLOTS and whole.overlap == 0
    assert whole.standard_error == pytest.approx(t.size**-0.5, rel=0.1)
