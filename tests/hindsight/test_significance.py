import numpy as np
import pytest
from scipy import stats

from hedgecast.engine import Rounds, Target
from hedgecast.hindsight import finish, score, significance
from hedgecast.hindsight.significance import Origins, diebold_mariano

DAY = 86_400 * 10**9
TARGET = Target.of("absolute")


def sums(difference, origin, known):
    """Scores in which we lose `difference` more than the mean in each round."""
    size = difference.size
    codes = np.zeros(size, np.int32)
    rounds = Rounds(np.full((size, 1, 1), 100.0), np.zeros(size), origin, known, codes, codes[:1])
    return score(rounds, TARGET, 100 + difference[:, None])


def share_significant(origins, horizon, shift=0.0):
    """Over many runs whose errors overlap, as those of forecasts `horizon` steps ahead do."""
    rng, t = np.random.default_rng(0), np.arange(origins)
    shocks = rng.normal(size=(600, origins + horizon - 1))
    runs = np.lib.stride_tricks.sliding_window_view(shocks, horizon, axis=1).mean(axis=2) + shift
    tests = [diebold_mariano(Origins(0, t, t + horizon, np.ones(origins), run), origins) for run in runs]
    return np.mean([test.significant for test in tests])


@pytest.mark.parametrize(("origins", "horizon"), [(15, 1), (200, 1), (40, 4), (100, 12), (500, 48)])
def test_false_alarms_stay_near_five_percent(origins, horizon):
    assert 0.025 < share_significant(origins, horizon) < 0.08


def test_a_real_difference_is_found():
    assert share_significant(200, 1, shift=0.3) > 0.95


def test_copies_of_a_series_are_no_more_evidence():
    difference, t = np.random.default_rng(1).normal(size=60), np.arange(60) * DAY
    one = finish(sums(difference, t, t + 3 * DAY), TARGET).chance
    many = finish(sums(np.tile(difference, 50), np.tile(t, 50), np.tile(t + 3 * DAY, 50)), TARGET).chance
    assert many.p_value == pytest.approx(one.p_value)
    assert (many.origins, many.overlap) == (60, 2)
    assert one.statistic == pytest.approx(difference.mean() / one.standard_error)


@pytest.mark.parametrize(("origins", "horizon"), [(1, 1), (11, 1), (30, 20)])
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


@pytest.mark.parametrize("freedom", [2, 3, 4, 7, 50, 401])
def test_student_tails(freedom):
    for t in (0, -0.3, 2, 5):
        assert significance._student_tails(t, freedom) == pytest.approx(
            2 * stats.t.sf(abs(t), freedom), abs=1e-13
        )
