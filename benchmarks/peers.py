"""The other tools, each as a function that forecasts a round and then learns its outcome."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

Step = Callable[[object, float], object]


def numpy_loop(experts: int) -> Step:
    """ML-Poly as one would write it in NumPy."""
    regret, squares, largest = np.zeros(experts), np.zeros(experts), np.full(1, 1e-300)

    def step(x, y):
        weights = np.maximum(regret, 0) / (largest + squares)
        forecast = weights @ x / weights.sum() if weights.any() else x.mean()
        r = 2 * (forecast - y) * (forecast - x)
        regret[:] += r
        squares[:] += r * r
        largest[:] = max(largest[0], (r * r).max())

    return step


def river(experts: int) -> Step:
    """EWARegressor, with each column wrapped as a model. It takes dicts."""
    from river import base, ensemble

    class Column(base.Regressor):
        def __init__(self, key):
            self.key = key

        def predict_one(self, x):
            return x[self.key]

        def learn_one(self, x, y):
            pass

    model = ensemble.EWARegressor([Column(key) for key in range(experts)], learning_rate=1e-3)
    return lambda x, y: (model.predict_one(x), model.learn_one(x, y))


def sktime(experts: int) -> Step:
    """NormalHedge, called directly with a plain squared error."""
    from sktime.forecasting.online_learning import NormalHedgeEnsemble

    model = NormalHedgeEnsemble(experts, loss_func=lambda p, y: (p[0] - y[0]) ** 2)
    return lambda x, y: (model.weights @ x, model.update(x[:, None], [y]))


PEERS = {"a NumPy loop": numpy_loop, "River": river, "sktime": sktime}
INSTALLED = {name: make for name, make in PEERS.items() if make is numpy_loop or find_spec(name.lower())}
