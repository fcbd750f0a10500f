import copy
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks.interpreter import interpreted
from numpy.testing import assert_allclose

import hedgecast as hc
from hedgecast.errors import InputError, SettingError

rng = np.random.default_rng(0)
Y = rng.normal(size=600)
X = Y[:, None] + rng.normal(size=(600, 3)) * [0.5, 1, 2]
STACK = hc.rules.Stack([hc.rules.Mean(), hc.rules.MLPoly()])
RULES = pytest.mark.parametrize("rule", ["auto", "mlpoly", STACK], ids=str)


def named(row):
    return dict(zip("abc", row, strict=True))


def stream(model, rounds, delay=0):
    issued = []
    for t in range(rounds):
        issued.append(model.predict(named(X[t])))
        if t >= delay:
            model.update(named(X[t - delay]), Y[t - delay], forecast=issued[t - delay] if delay else None)
    return issued


@RULES
@pytest.mark.parametrize(
    "form", [list, tuple, np.array, named, lambda row: dict(reversed(named(row).items()))]
)
def test_every_form_of_a_row_gives_the_replay(rule, form):
    model, issued = hc.Combiner(rule), []
    for x, y in zip(X[:30], Y, strict=False):
        issued.append(model.predict(form(x)))
        model.update(form(x), y)
    assert_allclose(issued, hc.replay(X[:30], Y[:30], rule).predictions, atol=1e-10)


@RULES
def test_long_delays_give_the_replay(rule):
    assert_allclose(
        stream(hc.Combiner(rule), 150, 24), hc.replay(X[:150], Y[:150], rule, delay=24).predictions, atol=1e-9
    )


@pytest.mark.parametrize("data", ["sleepers", "zeros", "alone"])
@pytest.mark.parametrize("delay", [1, 2, 5])
def test_a_late_forecast_that_several_states_would_give_still_gives_the_replay(data, delay):
    for seed in range(5):
        chance = np.random.default_rng(seed).random(X[:40].shape)
        x = {
            "sleepers": np.where(chance < 0.5, np.nan, X[:40]),
            "zeros": X[:40] * (chance < 0.2),
            "alone": X[:40, :1],
        }[data]
        model, issued = hc.Combiner(), np.zeros(40)
        for t in range(40):
            issued[t] = model.predict(x[t])
            if t >= delay:
                model.update(x[t - delay], Y[t - delay], forecast=issued[t - delay])
        assert_allclose(issued, hc.replay(x, Y[:40], delay=delay).predictions, atol=1e-9)


@RULES
def test_pickling_at_every_step_with_outcomes_due_gives_the_replay(rule):
    model, issued = hc.Combiner(rule), []
    for t in range(20):
        issued.append(model.predict(X[t]))
        model = pickle.loads(pickle.dumps(model))
        if t >= 3:
            model.update(X[t - 3], Y[t - 3], forecast=issued[t - 3])
    assert_allclose(issued, hc.replay(X[:20], Y[:20], rule, delay=3).predictions, atol=1e-9)


def test_the_bound_holds_for_outcomes_later_than_the_lookback():
    model = hc.Combiner(STACK, lookback=2)
    issued = np.array(stream(model, 80, delay=10)[:70])
    regrets = ((issued - Y[:70]) ** 2).sum() - ((X[:70] - Y[:70, None]) ** 2).sum(0)
    assert model.regret == pytest.approx(regrets.max())
    assert model.regret <= model.bound


def test_a_forecast_that_was_overruled_is_drift():
    ours, overruled = hc.Combiner("mlpoly"), hc.Combiner("mlpoly")
    ours.update([0, 2], 0)
    overruled.update([0, 2], 0, forecast=3)
    assert (overruled.regret, overruled.drift, overruled.bound) == pytest.approx((9, 8, ours.bound + 8))
    assert overruled.weights == ours.weights


@RULES
@pytest.mark.parametrize("delay", [0, 3])
def test_memory_does_not_grow_with_the_rounds(rule, delay):
    short, long = hc.Combiner(rule), hc.Combiner(rule)
    stream(short, 20, delay)
    stream(long, 600, delay)
    assert len(pickle.dumps(long)) <= len(pickle.dumps(short)) + 32  # larger counters take more bytes


@RULES
@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_goes_its_own_way(rule, duplicate):
    model, untouched = hc.Combiner(rule), hc.Combiner(rule)
    stream(model, 10)
    stream(untouched, 10)
    stream(duplicate(model), 200)
    assert stream(model, 20, delay=2) == stream(untouched, 20, delay=2)


@RULES
def test_a_copy_leaves_the_outcomes_that_are_due_alone(rule):
    figures = []
    for rounds in (0, 200):
        model = hc.Combiner(rule)
        stream(model, 5)
        issued = model.predict(named(X[20]))
        stream(model, 3)
        stream(copy.copy(model), rounds)
        model.update(named(X[20]), Y[20], forecast=issued)
        figures.append((model.weights, model.bound))
    assert figures[0] == figures[1]


@RULES
@pytest.mark.parametrize(
    ("x", "y", "options"),
    [
        (named([1, 2, math.inf]), 1, {}),
        (named([1, 2, 3]), math.inf, {}),
        (named([1, 2, 1e200]), 1, {}),
        (named([1, 2, "x"]), 1, {}),
        (named([1, 2, 3]), "x", {}),
        ({"a": 1, "newcomer": math.inf}, 1, {}),
        ([named([1, 2, 3]), named([1, 2, 1e200])], [1, 1], {}),
        ([1, 2], 1, {}),
        (3.0, 1, {}),
        ([[1, 2, 3]], [], {}),
        ([], [1], {}),
        ([1, 2, 3], 1, {"forecast": [1, 2]}),
        ([1, 2, 3], 1, {"forecast": math.inf}),
        ([1, 2, 3], 1, {"confidence": [1, 1, 2]}),
    ],
)
def test_a_refused_update_leaves_no_trace(rule, x, y, options):
    model, untouched = hc.Combiner(rule), hc.Combiner(rule)
    stream(model, 10)
    stream(untouched, 10)
    with pytest.raises(InputError):
        model.update(x, y, **options)
    assert (model.weights, model.regret, model.bound) == (
        untouched.weights,
        untouched.regret,
        untouched.bound,
    )
    assert stream(model, 10, delay=2) == stream(untouched, 10, delay=2)


def test_a_refusal_names_the_expert_and_the_round():
    model = hc.Combiner("mlpoly")
    stream(model, 4)
    with pytest.raises(InputError, match="round 4, expert b"):
        model.predict({"a": 1, "b": math.inf})


def test_a_probability_of_37_is_refused_on_the_quick_path_too():
    model = hc.Combiner("ogd", "brier", experts=2)
    for call in (lambda: model.predict([37, math.nan]), lambda: model.update([0.5, 0.5], 2)):
        with pytest.raises(InputError, match="Brier loss needs"):
            call()


def test_a_lone_number_is_not_a_row():
    with pytest.raises(InputError, match="a sequence or a dict"):
        hc.Combiner().update(3.0, 1.0)


def test_predicting_enrols_nobody_and_nobody_awake_is_nan():
    model = hc.Combiner("mlpoly")
    assert math.isnan(model.predict({}))
    model.update({"a": 1, "b": 2}, 1)
    assert model.predict({"z": 5}) == 5 and list(model.weights) == ["a", "b"]
    assert math.isnan(model.predict({"a": None}))


@interpreted
def test_a_rule_that_counts_its_experts_needs_them_up_front():
    model, told = hc.Combiner("adahedge"), hc.Combiner("adahedge", experts=["a", "b", "c"])
    for combiner in (model, told):
        combiner.update({"a": 1, "b": 2}, 1)
    with pytest.raises(InputError, match=r"'c' is new.*experts=\["):
        model.update({"a": 1, "c": 2}, 1)
    assert 1 < told.predict({"a": 1, "c": 2}) < 2


@pytest.mark.parametrize("experts", [[], 0, ["a", "a"]])
def test_a_roster_must_name_each_expert_once(experts):
    with pytest.raises(SettingError, match="List each once"):
        hc.Combiner(experts=experts)


def test_rows_and_frames_with_labels_go_by_name():
    model = hc.Combiner("mlpoly")
    model.update(pd.DataFrame({"good": [1.0, 1.0], "bad": [5.0, 5.0]}), [1.0, 1.0])
    model.update(pl.DataFrame({"bad": [5.0], "good": [1.0]}), [1.0])
    assert model.predict(pd.Series({"bad": 9.0, "good": 2.0})) == 2.0


def test_an_issued_probability_of_37_is_refused():
    model = hc.Combiner("ogd", "brier", experts=2)
    with pytest.raises(hc.HedgecastError, match="37"):
        model.update([0.2, 0.6], 1.0, forecast=37.0)
    assert model.regret == 0


@pytest.mark.parametrize(
    "rows", [X[5:9], X[5:9].tolist(), pl.DataFrame(X[5:9])], ids=["array", "list", "frame"]
)
def test_several_rounds_are_predicted_in_the_shapes_that_update_takes(rows):
    model = hc.Combiner("mlpoly")
    for _ in range(2):
        issued = model.predict(rows)
        model.update(rows, Y[5:9], forecast=issued)
    plain = hc.Combiner("mlpoly")
    plain.update(X[5:9], Y[5:9])
    assert_allclose(issued, [plain.predict(x) for x in X[5:9]])
