import datetime
import math
import pickle

import numpy as np
import pytest
from river import checks, datasets, ensemble, evaluate, linear_model, metrics, optim, preprocessing

import hedgecast as hc
from hedgecast.adapters.river import CombinerRegressor

MODELS = [CombinerRegressor(**params) for params in CombinerRegressor._unit_test_params()]


def stream(rounds=200):
    rng = np.random.default_rng(0)
    y = 50_000 + 300 * rng.normal(size=rounds).cumsum()
    x = y[:, None] + rng.normal([0, 200, -100], [100, 300, 900], (rounds, 3))
    x[5::7, 1] = np.nan
    return x, y


def learners():
    rates = optim.SGD(0.01), optim.SGD(0.05), optim.RMSProp()
    return [linear_model.LinearRegression(optimizer=rate, intercept_lr=0.1) for rate in rates]


@pytest.mark.parametrize("model", MODELS, ids=["forecasts", "models"])
def test_it_passes_rivers_checks(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
@pytest.mark.parametrize("delay", [0, 3])
def test_progressive_validation_gives_the_forecasts_of_replay(rule, delay):
    x, y = stream()
    start = datetime.datetime(2025, 1, 1)
    rows = [
        dict(zip("abc", row, strict=True), at=start + datetime.timedelta(t))
        for t, row in enumerate(x.tolist())
    ]
    model = CombinerRegressor(rule=rule)
    late = {"moment": "at", "delay": datetime.timedelta(delay + 0.5)} if delay else {}
    score = evaluate.progressive_val_score(zip(rows, y.tolist(), strict=True), model, metrics.MSE(), **late)
    run = hc.replay(x, y, rule, delay=delay)
    assert score.get() == pytest.approx(np.mean((run.predictions - y) ** 2), rel=1e-9)
    assert model.combiner.regret == pytest.approx(run.regret) and run.regret <= model.combiner.bound


def test_wrapped_models_are_judged_by_what_they_said_at_the_time():
    data = [({"u": math.sin(t), "v": t % 3}, 2 * math.sin(t)) for t in range(60)]
    twins, model, said, ours = learners(), CombinerRegressor(learners(), rule="mlpoly"), [], []
    for t, (x, _) in enumerate(data):
        said.append([twin.predict_one(x) for twin in twins])
        ours.append(model.predict_one(x))
        for one in (model, *twins) if t >= 4 else ():
            one.learn_one(*data[t - 4])
    assert ours == pytest.approx(hc.replay(said, [y for _, y in data], "mlpoly", delay=4).predictions)


def test_it_takes_the_arguments_of_ewa_regressor():
    arguments = {"loss": optim.losses.Absolute(), "learning_rate": 0.005}
    ours, theirs = (kind(learners(), **arguments) for kind in (CombinerRegressor, ensemble.EWARegressor))
    for model in (ours, theirs):
        evaluate.progressive_val_score(
            datasets.TrumpApproval(), preprocessing.StandardScaler() | model, metrics.MAE()
        )
    assert ours.weights == pytest.approx(theirs.weights)
    with pytest.raises(hc.HedgecastError, match="Pass only one"):
        CombinerRegressor(learners(), rule="boa", **arguments)


@pytest.mark.parametrize("loss", [optim.losses.Quantile(0.9), optim.losses.Huber(2.0)])
def test_rivers_losses_pull_the_same_way(loss):
    ours = CombinerRegressor(loss=loss, rule="mean").combiner.target.loss
    for p in (7.0, 11.0):
        assert (ours(10.0, p + 1e-6) - ours(10.0, p)) / 1e-6 == pytest.approx(
            loss.gradient(10.0, p), rel=1e-4
        )


def test_large_values_neither_sum_nor_vanish():
    model, x = CombinerRegressor(), {"a": 50_100.0, "b": 49_800.0}
    assert model.predict_one(x) == pytest.approx(49_950)
    model.learn_one(x, 50_000.0)
    assert 49_800 < model.predict_one(x) < 50_200


def test_experts_picks_the_forecasts_among_other_features():
    model = CombinerRegressor(rule="mlpoly", experts=("a", "b"))
    x = {"a": 1.0, "b": 3.0, "day": 736_389, "tags": ["rain"]}
    assert model.predict_one(x) == 2
    model.learn_one(x, 3.0)
    assert model.weights == {"a": 0, "b": 1} and model.predict_one({"a": 1.0, "b": None}) == 1


def test_asking_again_changes_nothing():
    quiet, asked, x = CombinerRegressor(), CombinerRegressor(), {"a": 0.0, "b": 1.0}
    for y in (0.0, 1.0, 0.0, 0.0):
        for _ in range(3):
            asked.predict_one(x)
        quiet.learn_one(x, y)
        asked.learn_one(x, y)
    assert asked.predict_one(x) == quiet.predict_one(x)


def test_state_is_bounded_even_if_most_outcomes_never_come():
    model, sizes = CombinerRegressor(pending=20), []
    for t in range(3000):
        x = {"a": t + 0.5, "b": t - 1.5}
        model.predict_one(x)
        if t % 2:
            model.learn_one(x, float(t))
        if t in (999, 2999):
            sizes.append(len(pickle.dumps(model)))
    assert sizes[0] == sizes[1]


def test_its_memory_usage_is_that_of_its_state_and_not_of_the_compiler():
    model = CombinerRegressor(rule="mlpoly")
    model.learn_one({"a": 1.0, "b": 3.0}, 3.0)
    idle = model._raw_memory_usage
    for t in range(200):
        model.predict_one({"a": t, "b": 3.0})
    assert idle < 100_000 and model._raw_memory_usage > idle + 200 * 100
