import numpy as np
import pytest

from hedgecast.report.timeline import Periods, Trail


@pytest.mark.parametrize("size", [701, 10_007, 300_000])
def test_a_thinned_line_keeps_its_spikes_and_ends(size):
    values = np.random.default_rng(0).normal(size=size)
    spikes = np.linspace(3, size - 4, 40).astype(int)
    values[spikes] = 100 * (-1.0) ** np.arange(40)
    values[spikes + 1] = np.nan
    trail = Trail.of(np.arange(size, dtype=float), 700, values)
    times, kept = trail.x, trail.line(values)
    assert times.size <= 702
    assert {0, size - 1, *spikes} <= set(times)
    np.testing.assert_array_equal(kept, values[times.astype(int)])


def test_nothing_is_drawn_across_a_pause():
    times = np.r_[0:50, 200:250].astype(float)
    trail = Trail.of(times, 700)
    assert np.flatnonzero(np.isnan(trail.line(np.ones(100)))).tolist() == [50]
    assert np.isnan(trail.band(np.zeros(100), np.ones(100))[1]).sum() == 2
    periods = Periods.of(times, 7)
    [pause] = np.flatnonzero(periods.cells < 0)
    assert periods.edges[pause : pause + 2].tolist() == [50, 200]


def test_periods_share_out_rounds_in_any_order():
    times = np.random.default_rng(0).integers(0, 5000, 20_000).astype(float)
    periods = Periods.of(times, 240)
    assert periods.size <= 240
    assert (periods.first[periods.of_round] <= times).all() and (
        times <= periods.last[periods.of_round]
    ).all()
    assert (periods.last[:-1] < periods.first[1:]).all()
    assert periods.sums(np.ones(times.size)).sum() == times.size
