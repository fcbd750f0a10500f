import math

import numpy as np
import pytest

import hedgecast as hc
from hedgecast import theory


def examples(seed, count):
    random = np.random.default_rng(seed)
    chance = random.random(count)
    x = np.clip(chance[:, None] + random.normal(size=(count, 3)) * [0.05, 0.3, 1.0], 0, 1)
    return x, (random.random(count) < chance).astype(float)


@pytest.mark.parametrize(
    ("rule", "loss", "averages"), [("wmc", "absolute", True), ("vovk", "squared", False)]
)
@pytest.mark.parametrize("keep_weights", [True, False])
def test_it_is_the_mean_of_the_predictors_held(rule, loss, averages, keep_weights):
    (x, y), (new, _) = examples(0, 40), examples(1, 5)
    model, held = hc.Combiner(rule, loss), []
    for row, outcome in zip(x, y, strict=True):
        held.append([model.predict(example) for example in (*new, [0.2, math.nan, 0.9])])
        model.update(row, outcome)
    predictor = theory.online_to_batch(hc.replay(x, y, rule, loss, keep_weights=keep_weights))
    assert (predictor.weights is not None) == (averages and keep_weights)
    assert [*predictor.predict(new), *predictor.predict([[0.2, math.nan, 0.9]])] == pytest.approx(
        np.mean(held, axis=0)
    )


def test_the_risk_bounds():
    new, truth = examples(99, 2000)
    best = ((new - truth[:, None]) ** 2).mean(axis=0).min()
    for seed in range(3):
        x, y = examples(seed, 300)
        run = hc.replay(x, y, "vovk", "squared")
        predictor = theory.online_to_batch(run)
        risk, deviation = ((predictor.predict(new) - truth) ** 2).mean(), math.sqrt(math.log(20) / 600)
        assert (
            risk
            <= predictor.risk_bound(most=1)
            == pytest.approx(((run.predictions - y) ** 2).mean() + deviation)
        )
        assert (
            risk - best
            <= predictor.excess_risk_bound(most=1)
            == pytest.approx(math.log(3) / 600 + 2 * deviation)
        )


def test_refusals():
    x, y = examples(0, 10)
    predictor = theory.online_to_batch(hc.replay(x, y, "wmc", "absolute"))
    for call, words in [
        (lambda: theory.online_to_batch(hc.replay(x, y, "wmc", "absolute", delay=1)), "without delay"),
        (lambda: theory.online_to_batch(hc.replay(x, y, "halving", "zero-one")), "convex loss"),
        (lambda: predictor.predict(x[:, :2]), "3 columns"),
        (lambda: predictor.predict([[0, math.inf, 0]]), "is inf"),
        (lambda: predictor.risk_bound(most=0.1), "largest loss"),
        (lambda: predictor.risk_bound(most=1, delta=2), "such as 0.05"),
    ]:
        with pytest.raises(hc.HedgecastError, match=words):
            call()
