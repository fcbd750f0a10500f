"""The inequalities that the bounds of Squint and AdaNormalHedge rest on."""

import itertools
import math

import numpy as np
import pytest
from scipy.integrate import quad

from hedgecast.rules.squint import evidence

VARIANCES = [1e-14, 1e-9, 1e-5, 0.01, 1.0, 30.0, 1e4, 1e8]


@pytest.mark.parametrize("V", VARIANCES)
def test_squints_integral_is_accurate_on_every_branch(V):
    for R in math.sqrt(V) * np.array([-1e3, -60, -49, -3, -1e-3, 0, 1e-3, 0.5, 3, 12]):
        reach = min(0.5, 40 / max(-R, math.sqrt(V)))
        area = quad(lambda eta, R=R: math.exp(eta * R - eta**2 * V), 0, reach, epsabs=0, epsrel=1e-12)[0]
        assert evidence(R, V) == pytest.approx(area, rel=1e-9)


def test_regret_at_squints_bound_would_exceed_the_potential():
    """The proof keeps the integral of exp(eta R - eta^2 V) / eta from 1 / 2(T + 1) to 1/2 below K / prior."""
    for V, cost in itertools.product([0, *VARIANCES], [1, 1.2, 3, 30, 1e4, 1e12]):
        R = math.sqrt(2 * V) * (1 + math.sqrt(2 * math.log(cost))) + 5 * math.log(1 + 2 * cost)
        eta = np.geomspace(0.5 / (max(R, V) + 1), 0.5, 20001)  # No fewer rounds can give this R and V.
        assert np.trapezoid(np.exp(eta * R - eta**2 * V), np.log(eta)) > cost


def test_a_round_raises_adanormalhedges_potential_by_no_more_than_is_counted():
    def phi(R, C):
        return np.exp(np.maximum(R, 0) ** 2 / (3 * C))

    C, share, r = np.meshgrid(np.geomspace(1e-6, 300, 80), np.linspace(-1, 1, 81), np.linspace(-1, 1, 41))
    R = share * C
    weight = (phi(R + 1, C + 1) - phi(R - 1, C + 1)) / 2
    allowed = phi(R, C) + weight * r + 1.5 * abs(r) / (C + 1)
    assert (phi(R + r, C + abs(r)) <= allowed * (1 + 1e-12)).all()
