import itertools
import math

import numpy as np
import pytest
from reference import OPERA
from scipy.optimize import LinearConstraint, linprog, minimize, nnls

import hedgecast as hc
from hedgecast.hindsight import interior_point
from hedgecast.hindsight.shifting import best_sequence

NAN = np.nan
LOSSES = {"square": "squared", "absolute": "absolute", "pinball": "pinball:0.8"}


def shortage(y, p):
    return 0.8 * (y - p) if p < y else 0.2 * (p - y)


SHORTAGE = hc.losses.Custom(shortage)


def points(shape="plain", seed=0):
    rng = np.random.default_rng(seed)
    rounds, experts = (5, 12) if shape == "wide" else (60, 5)
    y = rng.normal(5, 1, rounds)
    x = y[:, None] + rng.normal(size=(rounds, experts)) * rng.uniform(0.2, 2, experts) + 0.5
    if shape == "collinear":
        x[:, 1], x[:, 2] = x[:, 0], (x[:, 3] + x[:, 4]) / 2
    if shape == "wild":
        x[7, 0] = 1e7
    return (x.round(), y.round()) if shape == "ties" else (x, y)


def events(seed=0):
    rng = np.random.default_rng(seed)
    p = rng.random(200)
    x = np.clip(p[:, None] + rng.normal(size=(200, 4)) * [0.1, 0.2, 0.2, 0.4], 0, 1)
    return x, (rng.random(200) < p) * 1.0


def linear_program(x, y, level, kind, share=1.0):
    rounds, experts = x.shape
    share = share * np.ones(rounds) / rounds
    rows, right = np.hstack([x, -np.eye(rounds), np.eye(rounds)]), y
    if kind == "convex":
        rows, right = np.vstack([rows, np.arange(rows.shape[1]) < experts]), np.append(y, 1)
    bounds = [(0 if kind == "convex" else None, None)] * experts + [(0, None)] * (2 * rounds)
    cost = np.concatenate([np.zeros(experts), (1 - level) * share, level * share])
    result = linprog(cost, A_eq=rows, b_eq=right, bounds=bounds)
    assert result.success
    return result.fun


def least_squares(x, y, kind):
    if kind == "linear":
        weights = np.linalg.lstsq(x, y)[0]
    else:
        weights = nnls(np.vstack([x - y[:, None], np.ones(x.shape[1])]), np.append(0 * y, 1))[0]
        weights /= weights.sum()
    return np.mean((x @ weights - y) ** 2)


def name(oracle):
    return f"{oracle['oracle']}-{oracle['loss']}-{oracle['sleeping']}"


# With sleepers, opera's mixes and sequences are other problems: they do not use a stand-in.
@pytest.mark.parametrize("oracle", [o for o in OPERA["oracles"] if o["exact"] or not o["sleeping"]], ids=name)
def test_opera_oracles(oracle):
    x, y = np.array(OPERA["input"]["experts"]), OPERA["input"]["y"]
    if oracle["sleeping"]:
        x = np.where(OPERA["input"]["awake"], x, NAN)
    expected = oracle.get("mean_loss_by_max_switches")
    best = hc.best_in_hindsight(
        x, y, oracle["oracle"], LOSSES[oracle["loss"]], expected and len(expected) - 1
    )
    assert best.exact
    if expected:
        assert best.loss_by_switches == pytest.approx(expected, abs=1e-12)
        return
    assert best.loss == pytest.approx(oracle.get("true_minimum", oracle["mean_loss"]), abs=1e-12)
    if oracle["exact"]:
        assert best.weights == pytest.approx(oracle["coefficients"], abs=1e-9)
        assert best.predictions == pytest.approx(oracle["predictions"], abs=1e-9)


def test_c14_every_expert_has_a_weight():
    x, y = [[1, -4, 9]] * 2, [0, 0]
    expert, mix = hc.best_in_hindsight(x, y, "expert"), hc.best_in_hindsight(x, y)
    assert (expert.weights.tolist(), expert.loss) == ([1, 0, 0], 1)
    assert mix.loss == pytest.approx(0, abs=1e-12)
    assert mix.weights.shape == (3,) and mix.weights.min() >= 0 and mix.weights.sum() == pytest.approx(1)


@pytest.mark.parametrize(("kind", "weight", "loss"), [("convex", 0.5, 0.25), ("linear", 1, 0)])
def test_c15_convex_and_linear_differ(kind, weight, loss):
    best = hc.best_in_hindsight([[1, 0], [0, 1]], [1, 1], kind)
    assert (best.kind, *best.weights, best.loss) == pytest.approx((kind, weight, weight, loss))


def test_c16_a_sleeper_is_not_crowned_for_skipping_the_hard_round():
    best = hc.best_in_hindsight([[11, 12], [110, NAN]], [10, 100], "expert", "absolute")
    assert (best.weights.tolist(), best.loss) == ([1, 0], 5.5)


@pytest.mark.parametrize("shape", ["plain", "collinear", "wide", "wild", "ties"])
@pytest.mark.parametrize("kind", ["convex", "linear"])
def test_mixes_agree_with_scipy(kind, shape):
    x, y = points(shape)
    expected = {
        "squared": least_squares(x, y, kind),
        "absolute": 2 * linear_program(x, y, 0.5, kind),
        "percentage": 2 * linear_program(x, y, 0.5, kind, 1 / abs(y)),
        "pinball:0.02": linear_program(x, y, 0.02, kind),
    }
    for loss, least in expected.items():
        best = hc.best_in_hindsight(x, y, kind, loss)
        assert best.exact and best.loss == pytest.approx(least, rel=1e-8, abs=1e-10), loss
        assert best.predictions == pytest.approx(x @ best.weights)
        assert kind == "linear" or (best.weights.min() >= 0 and best.weights.sum() == pytest.approx(1))


@pytest.mark.parametrize("shape", ["plain", "collinear", "wild", "ties"])
@pytest.mark.parametrize("kind", ["convex", "linear"])
def test_a_users_kinked_loss_reaches_the_minimum_without_claiming_proof(kind, shape):
    x, y = points(shape)
    best = hc.best_in_hindsight(x, y, kind, SHORTAGE)
    assert best.loss == pytest.approx(linear_program(x, y, 0.8, kind), rel=1e-5)
    assert not best.exact


@pytest.mark.parametrize("loss", ["log", "hellinger"])
@pytest.mark.parametrize("kind", ["convex", "linear"])
def test_smooth_losses_agree_with_scipy(kind, loss):
    x, y = events()
    x, value = 0.01 + 0.98 * x, hc.losses.resolve(loss)
    simplex = [LinearConstraint(np.eye(4), 0, 1), LinearConstraint(np.ones(4), 1, 1)]
    found = minimize(
        lambda w: value(y, x @ w).mean(),
        [0.24] * 4,
        jac=lambda w: value.slope(y, x @ w, 0) @ x / y.size,
        constraints=simplex if kind == "convex" else LinearConstraint(x, 1e-9, 1 - 1e-9, keep_feasible=True),
        method="trust-constr",
    )
    best = hc.best_in_hindsight(x, y, kind, loss)
    assert best.exact and found.fun - 1e-4 < best.loss < found.fun + 1e-8
    assert best.predictions.min() >= 0 and best.predictions.max() <= 1


def test_certain_forecasts_under_log_loss():
    best = hc.best_in_hindsight([[1, 0]] * 4, [1, 1, 1, 0], loss="log")
    assert best.exact and best.weights == pytest.approx([0.75, 0.25])


def test_quantiles_share_one_weight_over_the_levels():
    x, y = np.array([[[-1, 0, 1], [3, 4, NAN]], [[0, 1, 2], [4, 5, 6]]]), [2, 3]
    levels = np.array([0.1, 0.5, 0.9])
    filled = np.where(np.isnan(x), 1, x)
    by_weight = [
        hc.losses.Pinball()(np.c_[y], w * filled[:, 0] + (1 - w) * filled[:, 1], levels).mean()
        for w in np.linspace(0, 1, 101)
    ]
    mix, expert = (hc.best_in_hindsight(x, y, kind, quantiles=levels) for kind in ("convex", "expert"))
    assert mix.exact and mix.loss == pytest.approx(min(by_weight)) and mix.predictions.shape == (2, 3)
    assert expert.loss == pytest.approx(min(by_weight[0], by_weight[-1]))


@pytest.mark.parametrize("loss", ["brier", "log"])
def test_the_best_mix_of_certain_classes_is_their_frequencies(loss):
    best = hc.best_in_hindsight([np.eye(3)] * 5, [0, 2, 2, 1, 2], loss=loss)
    assert best.exact and best.weights == pytest.approx([0.2, 0.2, 0.6])


def test_zero_one_mix_is_no_worse_than_an_expert_and_not_called_exact():
    mix, expert = (hc.best_in_hindsight(*events(), kind, "zero-one") for kind in ("convex", "expert"))
    assert mix.loss <= expert.loss and expert.exact and not mix.exact


def test_a_solver_that_stops_early_says_so(monkeypatch):
    monkeypatch.setattr(interior_point, "STEPS", 2)
    assert not hc.best_in_hindsight(*points(), loss="absolute").exact


@pytest.mark.parametrize("kind", ["expert", "convex", "linear", "shifting"])
@pytest.mark.parametrize(("loss", "power"), [("squared", 2), ("absolute", 1)])
def test_units_and_expert_order_change_nothing(kind, loss, power):
    x, y = points()
    best = hc.best_in_hindsight(x, y, kind, loss)
    for unit in (1e-100, 1e100):
        other = hc.best_in_hindsight(x[:, ::-1] * unit, y * unit, kind, loss)
        assert other.loss / unit**power == pytest.approx(best.loss, rel=1e-10)
        assert other.weights[..., ::-1] == pytest.approx(best.weights, abs=1e-8)


def test_copies_of_an_expert_share_its_weight():
    x, y = points()
    alone, twice = hc.best_in_hindsight(x, y), hc.best_in_hindsight(np.hstack([x, x]), y)
    assert twice.weights == pytest.approx(np.tile(alone.weights / 2, 2), abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_shifting_agrees_with_trying_every_sequence(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 4, (7, 3)), rng.integers(0, 4, 7)
    paths = np.array(list(itertools.product(range(3), repeat=7)))
    losses = ((x[range(7), paths] - y) ** 2).mean(axis=1)
    changes = np.count_nonzero(np.diff(paths), axis=1)
    least = [losses[changes <= m].min() for m in range(7)]
    for m in range(7):
        best = hc.best_in_hindsight(x, y, "shifting", switches=m)
        assert best.loss_by_switches == pytest.approx(least[: m + 1]) and best.loss == pytest.approx(least[m])
        assert np.count_nonzero(np.diff(best.weights.argmax(axis=1))) == least.index(least[m])
        assert best.predictions.tolist() == (best.weights * x).sum(axis=1).tolist()


def test_a_long_sequence_is_traced_back_through_its_checkpoints():
    truth = np.repeat([2, 0, 1, 0, 2], [5000, 3, 1, 9000, 700])
    path, totals = best_sequence((np.arange(3) != truth[:, None]) * 1.0, switches=6)
    assert (path == truth).all() and totals.tolist() == [5701, 701, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("kind", ["expert", "convex", "linear", "shifting"])
def test_rounds_that_are_not_scored_still_get_a_forecast(kind):
    x = [[7, 3, NAN], [1, 5, NAN], [NAN] * 3, [2, 9, NAN], [4, 8, NAN]]
    best = hc.best_in_hindsight(x, [0, 1, 5, 2, NAN], kind, "percentage")
    assert best.loss == pytest.approx(0, abs=1e-12)
    assert best.predictions == pytest.approx([7, 1, NAN, 2, 4], nan_ok=True)


def test_an_expert_outside_the_domain_of_a_users_loss_is_never_best():
    def ratio(y, p):
        return (math.log(p) - math.log(y)) ** 2

    x, y = [[-1, 1, 4], [2, 1, 4]], [2, 2]
    assert hc.best_in_hindsight(x, y, "expert", ratio).weights[0] == 0
    assert hc.best_in_hindsight(x, y, "convex", ratio).loss == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("x", "y", "options", "words"),
    [
        ([[1, 2]], [1], {"kind": "best"}, "expert, convex, linear, shifting"),
        ([[1, 2]], [1], {"switches": 2}, "kind='shifting'"),
        ([[1, 2]], [1], {"kind": "shifting", "switches": -1}, "whole number"),
        ([[1, 2]], [1], {"kind": "shifting", "switches": 1.5}, "whole number"),
        ([np.eye(2)], [1], {"kind": "linear"}, "sum to 1"),
        ([[1, 2]], [1, 2], {}, "shape"),
        ([["a", 2]], [1], {}, "numbers"),
        ([[1, 2]], [NAN], {}, "No round can be scored"),
        ([[1, 2], [1, np.inf]], [1, 1], {}, "round 1, expert 1"),
        ([[0.5, 37]], [1], {"loss": "log"}, "37"),
    ],
)
def test_bad_input_is_refused(x, y, options, words):
    with pytest.raises(hc.HedgecastError, match=words):
        hc.best_in_hindsight(x, y, **options)
