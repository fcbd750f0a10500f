"""What a theorem proves and what was measured are kept apart."""

import math

import numpy as np
import pytest
from checks.interpreter import interpreted

import hedgecast as hc


@pytest.mark.parametrize(
    ("rule", "loss", "proved"),
    [
        ("vovk", "squared", math.log(2) / 2),
        ("aggregating", "brier", math.log(2) / 2),
        ("aggregating:low=0,high=1", "squared", math.log(2) / 2),
    ],
)
@interpreted
def test_what_batches_cost_is_drift(rule, loss, proved):
    model = hc.Combiner(rule, loss, experts=2)
    for t in range(40):
        model.update([[0, 1]] * 50, [t % 2] * 50)
    assert model.bound - model.drift == pytest.approx(proved)
    assert 249 < model.regret <= model.bound == pytest.approx(250 + proved, abs=0.01)


@interpreted
def test_what_batches_cost_halving_and_ridge_is_drift():
    halving = hc.Combiner("halving", "zero-one", experts=2)
    halving.update([[0, 1]] * 5, [0] * 5)
    assert (halving.regret, halving.bound, halving.drift) == (5, 5, 4)
    ridge = hc.Combiner("ridge:penalty=1", experts=2)
    ridge.update([[0, 1]] * 1000, [1] * 1000)
    assert ridge.bound - ridge.drift == pytest.approx(0.5 + 0.25 * math.log(1001)) and ridge.bound >= 250


@pytest.mark.parametrize(("loss", "eta"), [("log", 1), ("brier", 2)])
@interpreted
def test_the_bound_of_aggregating_is_that_of_the_manual(loss, eta):
    run = hc.replay([[0.1, 0.5, 0.9]] * 200, [1] * 200, "aggregating", loss, prior=[1, 1, 2])
    assert (run.bound, run.drift) == (pytest.approx(math.log(4) / eta), 0)
    assert run.regret < math.log(2) / eta + 1e-9


@interpreted
def test_a_measured_lead_over_the_mean_is_not_passed_off_as_proved():
    """The rule is overruled by forecasts that are perfect, and then by ones that are always wrong."""
    rule = hc.rules.Stack([hc.rules.Mean(), hc.rules.FollowTheLeader()])
    y = np.tile([0.0, 1.0], 50)
    model = hc.Combiner(rule, experts=2)
    for outcome in y:
        model.predict([0, 1])
        model.update([0, 1], outcome, forecast=outcome)
    assert model.certificate.against_mean == -25 and model.mean_bound > 0 and model.mean_drift == 0
    wrong = hc.Combiner(rule, experts=2)
    for outcome in y:
        wrong.predict([0, 1])
        wrong.update([0, 1], outcome, forecast=1 - outcome)
    assert wrong.mean_bound - wrong.mean_drift == pytest.approx(model.mean_bound) and wrong.mean_bound >= 75
