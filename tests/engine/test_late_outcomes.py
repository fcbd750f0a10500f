"""A `Combiner` remembers its pending rounds, so late outcomes are learned as `replay` learns them."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hedgecast as hc
from hedgecast.errors import InputError

rng = np.random.default_rng(0)
Y = 50 + rng.normal(size=600).cumsum()
X = (Y + np.convolve(rng.normal(size=607), np.ones(8), "valid") / 2)[:, None] + rng.normal(size=(600, 3))


def by_id(model, delay, x=X, y=Y, pickled=False):
    issued = []
    for t, row in enumerate(x):
        issued.append(model.predict(row, id=t))
        if pickled and t % 50 == 0:
            model = pickle.loads(pickle.dumps(model))
        if t >= delay and not np.isnan(y[t - delay]):
            model.settle(t - delay, y[t - delay])
    return model, np.array(issued)


def by_forecasts(model, delay, kept=lambda p: None, x=X, stored=X):
    issued = []
    for t, row in enumerate(x):
        issued.append(model.predict(row))
        if t % 50 == 0:
            model = pickle.loads(pickle.dumps(model))
        if t >= delay:
            model.update(stored[t - delay], Y[t - delay], kept(issued[t - delay]))
    return model, np.array(issued)


def regret(issued):
    count = len(issued)
    return (((issued - Y[:count]) ** 2).sum() - ((X[:count] - Y[:count, None]) ** 2).sum(0)).max()


@pytest.mark.parametrize("delay", [0, 1, 7, 200])
@pytest.mark.parametrize("pickled", [False, True])
def test_settling_by_id_equals_replay(delay, pickled):
    run, (model, issued) = hc.replay(X, Y, delay=delay), by_id(hc.Combiner(), delay, pickled=pickled)
    assert_allclose(issued, run.predictions, rtol=1e-12)
    model.settle(range(600 - delay, 600), Y[600 - delay :])
    assert (model.regret, model.bound) == pytest.approx((run.regret, run.bound))


def test_outcomes_that_are_never_settled_are_missing_ones():
    y = np.where((np.arange(600) // 40) == 8, np.nan, Y)
    assert_allclose(by_id(hc.Combiner(), 2, y=y)[1], hc.replay(X, y, delay=2).predictions, rtol=1e-12)


@pytest.mark.parametrize("delay", [1, 7, 200])
@pytest.mark.parametrize(
    "kept",
    [float, lambda p: round(p, 2), np.float32, lambda p: None],
    ids=["exact", "cents", "float32", "absent"],
)
def test_update_finds_its_round(delay, kept, caplog):
    model, issued = by_forecasts(hc.Combiner(), delay, kept)
    assert_allclose(issued, hc.replay(X, Y, delay=delay).predictions, rtol=1e-12)
    counted = np.array([p if kept(p) is None else kept(p) for p in issued[: 600 - delay]], float)
    assert model.regret == pytest.approx(regret(counted))
    assert not caplog.records


@pytest.mark.parametrize("kept", [float, lambda p: None], ids=["given", "absent"])
@pytest.mark.parametrize("lost", ["forgotten", "changed"])
def test_a_round_that_cannot_be_found_does_no_harm_and_warns_once(lost, kept, caplog):
    model = hc.Combiner(lookback=3) if lost == "forgotten" else hc.Combiner()
    model, issued = by_forecasts(model, 20, kept, stored=X if lost == "forgotten" else X.round(3))
    assert ((issued - Y) ** 2).mean() < 1.05 * ((X.mean(1) - Y) ** 2).mean()
    assert len(caplog.records) == 1 and "not among the pending" in caplog.text
    assert model.regret <= model.bound
    if kept is float:
        assert model.regret == pytest.approx(regret(issued[:580]), rel=0.01)
    else:  # Only the first round, which was forecast from the same state, counts as issued.
        assert model.certificate.loss == pytest.approx((issued[0] - Y[0]) ** 2, rel=0.01)


def test_trying_forecasts_out_changes_nothing(caplog):
    model, issued = hc.Combiner(), []
    for t in range(100):
        for other in (X[500], X[t + 1], X[t], X[t]):
            tried = model.predict(other)
        issued.append(tried)
        model.update(X[t], Y[t])
    run = hc.replay(X[:100], Y[:100])
    assert_allclose(issued, run.predictions, rtol=1e-12)
    assert model.regret == pytest.approx(run.regret) and not caplog.records


def test_a_day_at_a_time_equals_the_table():
    day, hour = np.divmod(np.arange(600), 24)
    table = pl.DataFrame(X).with_columns(origin=24 * day, time=24 * day + hour + 1, y=Y)
    model, issued = hc.Combiner(), []
    for rows in np.split(np.arange(600), 25):
        issued.extend(model.predict(X[rows], id=rows.tolist(), horizon=hour[rows] + 1))
        for t in rows.tolist():
            model.settle(t, Y[t])
    assert_allclose(issued, hc.combine(table).forecasts["hedgecast"], rtol=1e-10)


def test_an_expert_may_join_while_rounds_are_pending():
    x = np.where((np.arange(60) < 30)[:, None] & [False, False, True], np.nan, X[:60])
    rows = [{name: p for name, p in zip("abc", row, strict=True) if p == p} for row in x]
    expected = hc.replay(x, Y[:60], delay=5).predictions
    assert_allclose(by_id(hc.Combiner(), 5, rows)[1], expected, rtol=1e-10)
    assert_allclose(by_forecasts(hc.Combiner(), 5, x=rows, stored=rows)[1], expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("id", "y"), [("b", 1.0), (["a", "b"], [1.0, 1.0]), (["a", "a"], [1.0, 1.0]), ("a", np.inf)]
)
def test_a_refused_settlement_leaves_the_round_pending(id, y):
    model = hc.Combiner("mlpoly")
    model.predict([1.0, 3.0], id="a")
    with pytest.raises(InputError):
        model.settle(id, y)
    model.settle("a", 3.0)
    assert model.regret == 1
    with pytest.raises(InputError, match="settled already"):
        model.settle("a", 3.0)


def test_with_nothing_pending_it_pickles_small():
    assert len(pickle.dumps(by_id(hc.Combiner(), 0)[0])) < 8000


def test_threads_may_share_it():
    model = hc.Combiner("mlpoly", experts=3)

    def serve(t):
        issued = model.predict(X[t], id=t)
        model.settle(t, Y[t])
        return issued

    with ThreadPoolExecutor(4) as pool:
        issued = np.array(list(pool.map(serve, range(600))))
    assert model.regret == pytest.approx(regret(issued))
