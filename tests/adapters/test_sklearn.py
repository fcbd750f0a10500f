import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import StackingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import hedgecast as hc
from hedgecast.adapters.sklearn import CombinerRegressor

rng = np.random.default_rng(0)
Y = rng.normal(10, 2, 60)
FULL = Y[:, None] + rng.normal([0, 1, -2], [0.3, 1, 2], (60, 3))
X = np.where(rng.random(FULL.shape) < [0, 0.2, 0.2], np.nan, FULL)


@pytest.mark.parametrize("settings", [{}, {"average": True}, {"rule": "mlpoly", "average": True}], ids=str)
def test_it_passes_scikit_learns_checks(settings):
    results = check_estimator(CombinerRegressor(**settings), on_skip=None)
    assert {result["check_name"] for result in results if result["status"] != "passed"} <= {
        "check_array_api_input"
    }


@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
def test_predict_is_the_next_forecast_of_replay(rule):
    model = CombinerRegressor(rule).fit(X[:50], Y[:50])
    runs = [hc.replay([*X[:50], row], [*Y[:50], np.nan], rule) for row in X[50:]]
    assert model.predict(X[50:]) == pytest.approx([run.predictions[-1] for run in runs])
    assert model.combiner_.regret == pytest.approx(runs[0].regret)
    assert model.replay(X, Y, delay=2).predictions == pytest.approx(
        hc.replay(X, Y, rule, delay=2).predictions
    )


@pytest.mark.parametrize("average", [False, True])
def test_partial_fit_continues_and_fit_starts_again(average):
    whole, pieces = CombinerRegressor(average=average).fit(X, Y), CombinerRegressor(average=average)
    for rows in np.split(np.arange(60), [1, 25]):
        pieces = pickle.loads(pickle.dumps(pieces.partial_fit(X[rows], Y[rows])))
    assert pieces.predict(X) == pytest.approx(whole.predict(X))
    assert pieces.fit(X, Y).predict(X) == pytest.approx(whole.predict(X))


@pytest.mark.parametrize("x", [FULL, X], ids=["complete", "sleepers"])
@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
def test_the_average_is_of_the_predictors_before_each_example(rule, x):
    model, said = hc.Combiner(rule, experts=3), []
    for row, outcome in zip(x[:40], Y, strict=False):
        said.append([model.predict(new) for new in x[40:]])
        model.update(row, outcome)
    averaged = CombinerRegressor(rule, average=True).fit(x[:40], Y[:40])
    assert averaged.predict(x[40:]) == pytest.approx(np.mean(said, axis=0))


def test_bad_input_is_refused_and_leaves_no_trace():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    with pytest.raises(NotFittedError):
        CombinerRegressor().predict(X)
    model = CombinerRegressor("mlpoly").fit(frame, Y)
    before = model.weights_
    with pytest.raises(ValueError, match="feature names"):
        model.partial_fit(frame[["b", "a", "c"]], Y)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(frame, np.append(Y[1:], np.nan))
    with pytest.raises(hc.HedgecastError, match="too large"):
        model.partial_fit(frame, np.append(Y[1:], 1e300))
    assert (model.weights_ == before).all() and before.argmax() == 0


def test_it_works_inside_a_search_and_a_stack():
    search = GridSearchCV(CombinerRegressor(), {"rule": ["mean", "mlpoly"]}, cv=TimeSeriesSplit(3)).fit(X, Y)
    assert search.best_params_ == {"rule": "mlpoly"}
    members = [("line", LinearRegression()), ("stump", DecisionTreeRegressor(max_depth=1))]
    stack = StackingRegressor(members, CombinerRegressor("mlpoly")).fit(FULL, Y)
    assert stack.final_estimator_.weights_[0] > 0.8
