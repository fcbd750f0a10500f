"""Bad input gets its cause and its place, and the caller's arrays are never touched."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hedgecast as hc
from hedgecast.engine import Rounds, Target, Versions, play
from hedgecast.errors import InputError, RoundError, SettingError

X, Y, INF, NAN = [[0.1, 0.9], [0.2, 0.7]], [1, 0], math.inf, math.nan
CLASSES = [[[0.5, 0.5], [0.1, 0.9]]] * 2


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        ([[0, 1], [0, "high"]], Y, {}, "not an array of numbers.*'high'"),
        ([[0, 1], [0]], Y, {}, "rows of equal length"),
        ([[0, 1], [0, 10**400]], Y, {}, "not an array of numbers"),
        (X, [1, 0, 1], {}, r"\(2, 2\) do not fit outcomes of shape \(3,\)"),
        ([0.1, 0.9], Y, {}, r"Give \(rounds, experts\)"),
        ([[], []], Y, {}, "do not fit"),
        ([[0, 1], [0, INF]], Y, {}, r"forecast is inf \(round 1, expert 1\)"),
        ([[0, 1], [-INF, INF]], [1, NAN], {}, r"forecast is -inf.*\(round 1, expert 0\)"),
        ([[0, 1], [0, INF]], Y, {"confidence": [[1, 1], [1, 0]]}, r"forecast is inf \(round 1, expert 1\)"),
        ([[0, 1], [0, INF]], Y, {"rule": "auto"}, r"forecast is inf \(round 1, expert 1\)"),
        ([[0, 1], [0, 1e200]], Y, {}, r"too large.*\(round 1\)"),
        (X, [1, -INF], {}, r"outcome is -inf \(round 1\)"),
        (
            [[0, 1], [37, 45]],
            Y,
            {"loss": "log"},
            r"is 37, the first of 2.*\(round 1, expert 0\).*divide by 100",
        ),
        (X, [1, 2], {"loss": "brier"}, r"outcomes between 0 and 1, but one is 2 \(round 1\)"),
        (X, Y, {"confidence": [[1, 1], [1.5, 1]]}, r"confidence is 1.5 \(round 1, expert 0\)"),
        (X, Y, {"confidence": [[1, 1], [NAN, 1]]}, "confidence is nan"),
        (X, Y, {"confidence": [1, 1]}, r"Give them as \(2, 2\)"),
        (CLASSES, [1, 2], {}, r"outcome 2 is not a class \(round 1\)"),
        ([CLASSES[0], [[0.5, 0.5], [0.2, 0.9]]], Y, {}, r"sum to 1.1, not 1 \(round 1, expert 1\)"),
        (
            [CLASSES[0], [[NAN, 1], [0.1, 0.9]]],
            Y,
            {},
            r"no probability for 1 of the classes \(round 1, expert 0\)",
        ),
    ],
)
def test_bad_data(x, y, options, message):
    with pytest.raises(InputError, match=message):
        hc.replay(x, y, **{"rule": "mlpoly", **options})


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X, {"delay": -1}, "delay must be a whole number"),
        (X, {"delay": 1.5}, "delay must be a whole number"),
        (X, {"prior": [1]}, "prior needs 2"),
        (X, {"prior": [1, -1]}, "none negative"),
        (X, {"prior": [0, 0]}, "not all 0"),
        (X, {"prior": [1, NAN]}, "finite"),
        (CLASSES, {"quantiles": [0.9, 0.1]}, "increasing order"),
        (CLASSES, {"quantiles": [10, 90]}, "between 0 and 1"),
        (CLASSES, {"quantiles": [0.5]}, "one for each"),
        (CLASSES, {"quantiles": [0.1, 0.9], "loss": "squared"}, "Use pinball"),
        (CLASSES, {"loss": "absolute"}, "Use brier or log"),
    ],
)
def test_bad_options(x, options, message):
    with pytest.raises(SettingError, match=message):
        hc.replay(x, Y, **options)


@pytest.mark.parametrize(
    "rule", ["median", "ridge", "aggregating", hc.rules.Stack([hc.rules.Median()])], ids=str
)
def test_allocate_refuses_a_rule_that_would_see_the_rounds_losses(rule):
    with pytest.raises(SettingError, match="only losses"):
        hc.allocate(X, rule)


def test_allocate_needs_a_matrix():
    with pytest.raises(InputError, match="one row per round"):
        hc.allocate(Y)


def rounds(known, versions=None):
    zeros = np.zeros(2, np.int32)
    return Rounds(
        np.array(X)[:, None], np.array(Y, float), np.arange(2), np.array(known), zeros, zeros[:1], versions
    )


def test_an_outcome_known_at_its_own_origin():
    with pytest.raises(RoundError, match=r"already known at its own round's origin.*\(round 1\)") as refusal:
        play(rounds(known=[1, 1]), Target.of(None), hc.rules.MLPoly())
    assert "(row 7)" in refusal.value.at("row 7")


def test_a_bad_version_is_placed_by_its_round():
    versions = Versions(np.array([1, 1]), np.array([2, 3]), np.array([INF, 0]))
    with pytest.raises(RoundError, match=r"outcome is inf \(round 1\)"):
        play(rounds([1, 2], versions), Target.of(None), hc.rules.MLPoly())


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, 1)[:, ::2],
        lambda x: x.astype(np.float32),
        lambda x: x.astype(">f8"),
        lambda x: np.where(np.isnan(x), None, x).tolist(),
        lambda x: np.ma.array(np.nan_to_num(x, nan=999).astype(int), mask=np.isnan(x)),
    ],
    ids=["fortran", "strided", "float32", "big-endian", "none", "masked"],
)
def test_any_form_of_array_gives_one_answer_and_stays_as_it_was(form):
    x, y = np.array([[1, 2, NAN], [3, 1, 2], [2, 5, 4]]), np.array([1.0, 2, 4])
    assert_array_equal(hc.replay(form(x), y, "mlpoly").predictions, hc.replay(x, y, "mlpoly").predictions)
    assert_array_equal(x, [[1, 2, NAN], [3, 1, 2], [2, 5, 4]])
    assert x.flags.writeable and y.tolist() == [1, 2, 4]
