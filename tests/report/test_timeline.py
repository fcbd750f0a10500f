import numpy as np
import pytest

from hedgecast.report.timeline import Periods, Trail


@pytest.mark.parametrize("size", [701, 10_007, 300_000])
def test_a_thinned_line_keeps_its_spikes_and_ends(size):
    values = np.random.default_rng(0).normal(size=size)
    spikes = np.linspace(3, size - 4, 40).astype(int)
    values[spikes] = 100 * (-1.0) ** np.arange(40)
    values[spikes + 1] = np.nan
    times, kept = Trail(np.arange(size, dtype=float), 700).line(values)
    assert times.size <= 702
    assert {0, size - 1, *spikes} <= set(times)
    np.testing.assert_array_equal(kept, values[times.astype(int)])


def test_a_thinned_band_reaches_the_extremes():
    low, high = np.zeros(50_000), np.ones(50_000)
    low[123], high[45_678] = -9, 7
    times, outline = Trail(np.arange(50_000.0), 600).band(low, high)
    assert times.size < 600
    assert (np.nanmin(outline), np.nanmax(outline)) == (-9, 7)


def test_nothing_is_drawn_across_a_pause():
    times = np.r_[0:50, 200:250].astype(float)
    trail = Trail(times, 700)
    assert np.flatnonzero(np.isnan(trail.line(np.ones(100))[1])).tolist() == [50]
    assert np.isnan(trail.band(np.zeros(100), np.ones(100))[1]).sum() == 2
    periods = Periods.of(times, 7)
    [pause] = np.flatnonzero(periods.cells < 0)
    assert periods.edges[pause : pause + 2].tolist() == [50, 200]


def test_periods_share_out_rounds_in_any_order():
    times = np.random.default_rng(0).integers(0, 5000, 20_000).astype(float)
    periods = Periods.of(times, 240)
    assert periods.size <= 240
    assert sorted(np.concatenate(periods.rows())) == list(range(times.size))
    for rows, first, last in zip(periods.rows(), periods.first, periods.last, strict=True):
        assert (times[rows].min(), times[rows].max()) == (first, last)
