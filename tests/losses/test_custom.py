"""The user's own loss: compiled or called back, with or without a gradient, convex or not."""

import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hedgecast as hc
from hedgecast.errors import RoundError, SettingError
from hedgecast.losses import Custom

rng = np.random.default_rng(0)
Y = rng.normal(size=40)
X = Y[:, None] + rng.normal(size=(40, 3)) * [0.5, 1, 2]


def power(y, p, exponent=2):
    return abs(p - y) ** exponent


class Scaled:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, y, p):
        return self.factor * (p - y) ** 2


@pytest.mark.parametrize(
    "loss",
    [
        lambda y, p: (p - y) ** 2,
        Custom(lambda y, p: (p - y) ** 2, lambda y, p: 2 * (p - y)),
        Custom(lambda y, p: (p - y) ** 2, lambda y, p: math.inf),
        functools.partial(power, exponent=2),
        Scaled(1),
    ],
    ids=["compiled", "with-gradient", "infinite-gradient", "partial", "object"],
)
def test_any_spelling_of_squared_loss_gives_the_built_in_run(loss):
    run, built_in = hc.replay(X, Y, "mlpoly", loss), hc.replay(X, Y, "mlpoly")
    assert_allclose(run.predictions, built_in.predictions, atol=1e-7)
    assert_allclose([run.regret, run.bound], [built_in.regret, built_in.bound], rtol=1e-6)
    assert_allclose(run.learner.target.loss([1, np.nan], [[3], [4]]), [[4, np.nan], [9, np.nan]])


def test_two_functions_with_one_text_are_not_confused():
    def scaled(factor):
        return lambda y, p: factor * abs(p - y)

    assert [hc.replay([[0, 2]], [0], "mlpoly", scaled(factor)).regret for factor in (1, 7)] == [1, 7]


def test_a_kink_keeps_the_bound():
    run = hc.replay(X.round(), Y.round(), "mlpoly", functools.partial(power, exponent=1))
    assert run.regret <= run.bound


@pytest.mark.parametrize("rule", ["mlpoly", "mlpoly:gradient=false"])
def test_a_loss_that_proves_nonconvex_has_no_bound(rule):
    run = hc.replay([[0, 1]] * 20, [0, 1] * 10, rule, functools.partial(power, exponent=0.5))
    assert run.regret > 0 and run.bound is None and run.drift is None and "not convex" in run.why


def test_a_wrong_gradient_voids_the_bound():
    assert hc.replay(X, Y, "mlpoly", Custom(Scaled(1), Scaled(-1))).bound is None


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (lambda y: y, SettingError, "an outcome and a forecast"),
        (lambda y, p: None, SettingError, "return a number"),
        (lambda y, p: math.log(p), RoundError, r"not finite.*\(round 1\)"),
        (lambda y, p: 1 / (p + 1), RoundError, r"not finite.*\(round 1\)"),
    ],
)
def test_a_failing_function_is_reported(loss, error, message):
    with pytest.raises(error, match=message):
        hc.replay([[1, 2], [-1, 2]], [1, 1], "mlpoly", loss)


def test_a_failing_gradient_is_reported_at_once_and_leaves_no_trace():
    model = hc.Combiner("mlpoly", Custom(Scaled(1), lambda y: y), experts=2)
    with pytest.raises(SettingError, match="an outcome and a forecast"):
        model.update([0, 2], 0)
    assert model.predict([0, 2]) == 1


def test_an_interrupt_inside_the_function_stops_the_run():
    class Interrupted:
        def __call__(self, y, p):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hc.replay(X, Y, "mlpoly", Interrupted())
