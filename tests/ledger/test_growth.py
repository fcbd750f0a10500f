"""A wild day or a bad spell is no growth of an expert's error, and a tripled error is."""

import numpy as np
import pytest

from hedgecast.jobs.daily.growth import grown

DAYS, EXPERTS = 208, 40


def errors(freedom, correlation):
    shocks = np.random.default_rng(0).standard_t(freedom, (DAYS, EXPERTS))
    for day in range(1, DAYS):
        shocks[day] += correlation * shocks[day - 1]
    return np.abs(shocks)


@pytest.mark.parametrize(("freedom", "correlation"), [(100, 0), (3, 0), (100, 0.8)])
def test_healthy_errors_are_quiet_and_tripled_ones_are_named(freedom, correlation):
    given = errors(freedom, correlation)
    assert len({expert for day in range(19, DAYS, 4) for expert in grown(given[:day])}) <= 1
    given[-14:, :16] *= 3
    named = {expert for day in (-7, -4, None) for expert in grown(given[:day])}
    assert len(named) >= 9 and max(named) < 16


def test_a_bias_among_many_series_is_named_though_the_expert_slept_at_times():
    given = np.random.default_rng(0).normal(1, 0.05, (DAYS, 3))
    given[-7:, 1] += 2
    given[::5, 1] = np.nan
    assert grown(given) == {1: (7, pytest.approx(3, rel=0.05))}


def test_an_expert_that_was_nearly_always_right_has_no_scale_to_go_by():
    given = np.zeros((40, 1))
    given[[3, *range(33, 40)]] = 1
    assert grown(given) == {}
