"""The linear pool, against mixtures that are known exactly."""

import numpy as np
import pytest
from scipy import optimize, stats

import hedgecast as hc

LEVELS = np.array([0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])


def pooled(quantiles, levels=LEVELS, **options):
    return hc.replay([quantiles], [0.0], "linear-pool", quantiles=levels, **options).predictions[0]


def exact(parts, weights):
    def excess(x, level):
        return np.average([part.cdf(x) for part in parts], weights=weights) - level

    return [optimize.brentq(excess, -1e3, 1e3, (level,), xtol=1e-13) for level in LEVELS]


@pytest.mark.parametrize(
    ("parts", "weights", "tolerance"),
    [
        ([stats.norm(0, 1), stats.norm(3, 2), stats.norm(-40, 0.01)], [2, 4, 1], 1e-9),
        ([stats.norm(5, 1), stats.norm(5, 10)], [1, 1], 1e-9),
        ([stats.uniform(0, 1), stats.uniform(0.5, 1)], [1, 1], 0.005),
        ([stats.gamma(3), stats.lognorm(0.5, scale=5)], [1, 3], 0.06),
    ],
)
def test_known_mixtures(parts, weights, tolerance):
    ours = pooled([part.ppf(LEVELS) for part in parts], prior=weights)
    assert ours == pytest.approx(exact(parts, weights), abs=tolerance)


def test_point_masses_are_kept_exactly():
    assert pooled([[0, 0, 0], [7, 7, 7], [7, 7, 7], [9, 9, 9]], [0.2, 0.5, 0.8]).tolist() == [0, 7, 9]
    counts = stats.poisson(0.4).ppf(LEVELS)
    assert pooled([counts, counts]).tolist() == counts.tolist()


def test_missing_and_crossed_levels_leave_a_normal_as_it_is():
    parts = [stats.norm(0, 1), stats.norm(1, 3)]
    whole, spoiled = (part.ppf(LEVELS) for part in parts)
    spoiled[[3, 4]], spoiled[-2] = spoiled[[4, 3]], np.nan
    ours, theirs = pooled([whole, spoiled, np.full(LEVELS.size, np.nan)]), exact(parts, [1, 1])
    assert ours[:15] == pytest.approx(theirs[:15], abs=1e-9)


def test_points_are_averaged():
    assert hc.replay([[1.0, 4.0]], [0.0], "linear-pool", prior=[2, 1]).predictions.tolist() == [2.0]
