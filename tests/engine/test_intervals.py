"""`level` in `replay` and `Combiner`."""

import pickle

import numpy as np
import pytest

import hedgecast as hc
from hedgecast.engine import Levels
from hedgecast.errors import SettingError

RNG = np.random.default_rng(0)
X, Y = RNG.normal([20, 21, 23], 1, (60, 3)), RNG.normal(20, 2, 60)


@pytest.mark.parametrize("level", ["95,80", [95, 80.0, 80], ("80%", " 95"), np.array([80, 95])])
def test_levels_may_be_spelled_in_many_ways(level):
    assert Levels.of(level).suffixes == ("lo-95", "lo-80", "hi-80", "hi-95")


@pytest.mark.parametrize("level", [0.8, 100, -5, "eighty", "", float("nan"), [None], True])
def test_a_level_must_be_a_percentage(level):
    with pytest.raises(SettingError, match="not a percentage"):
        hc.replay(X, Y, "mean", level=level)


def test_only_points_get_intervals():
    with pytest.raises(SettingError, match="these are quantile forecasts"):
        hc.Combiner(quantiles=[0.1, 0.9], level=80)
    with pytest.raises(SettingError, match="learns no intervals"):
        hc.Combiner("mean").intervals([1.0])


def test_intervals_leave_the_points_alone():
    with_them, without = (hc.replay(X, Y, "mlpoly", level=level) for level in (99.5, None))
    np.testing.assert_array_equal(with_them.predictions, without.predictions)
    assert with_them.intervals[99.5].shape == (60, 2) and without.intervals == {}


def test_a_round_with_nobody_awake_has_no_interval():
    x = X.copy()
    x[30] = np.nan
    empty = np.isnan(hc.replay(x, Y, "mean", level=80).intervals[80]).any(1)
    assert np.flatnonzero(empty).tolist() == [0, 30]


@pytest.mark.parametrize("asks", ["before predict", "after predict", "alone"])
def test_a_combiner_gives_the_intervals_of_replay(asks):
    promise = {} if asks == "alone" else {"never_worse_than": 0.05}
    model, found = hc.Combiner("mlpoly", level=[80, 95], **promise), []
    for x, y in zip(X, Y, strict=True):
        model.intervals(x + 1)
        if asks == "after predict":
            model.predict(x)
        found.append(model.intervals(x)[95])
        if asks == "before predict":
            model.predict(x)
        model.update(x, y)
    np.testing.assert_allclose(found, hc.replay(X, Y, "mlpoly", level=[80, 95], **promise).intervals[95])


def test_late_outcomes_pickling_and_a_newcomer_change_nothing():
    x = X.copy()
    x[:25, 2] = np.nan
    model, found = hc.Combiner("mlpoly", level=80), []
    for t, row in enumerate(x):
        model.predict({name: value for name, value in zip("abc", row, strict=True) if value == value}, id=t)
        model = pickle.loads(pickle.dumps(model))
        found.append(model.intervals(id=t)[80])
        if t >= 4:
            assert model.intervals(id=t - 4)[80] == pytest.approx(found[t - 4], nan_ok=True)
            model.settle(t - 4, Y[t - 4])
    np.testing.assert_allclose(found, hc.replay(x, Y, "mlpoly", delay=4, level=80).intervals[80])


def test_several_rounds_widen_with_their_horizon():
    model = hc.Combiner("mean", level=80)
    model.update(X, Y)
    widths = np.diff(model.intervals([X[0]] * 3, horizon=[1, 2, 3])[80])[:, 0]
    assert (np.diff(widths) > 0).all()
