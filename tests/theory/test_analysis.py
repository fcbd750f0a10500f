import math

import numpy as np
import pytest
from reference import cases

from hedgecast import HedgecastError, losses
from hedgecast.losses.analysis import analyze

REGIMES = {
    "mixable": "log",
    "degenerate_point": "sixth-root",
    "flat": "sqrt",
    "nonconvex": "sqrt",
    "unbounded_c": "unknown",
}


def from_formulas(l0, l1):
    return eval(f"lambda y, p: ({l1}) if y == 1 else ({l0})", {"log": math.log, "sqrt": math.sqrt})


@pytest.mark.parametrize("case", cases("classify"), ids=lambda case: case["id"])
def test_a_users_loss_is_classified(case):
    found, expected = analyze(from_formulas(**case["inputs"])), case["value"]
    assert (found.verdict, found.regime) == (expected["regime"], REGIMES[expected["regime"]])
    assert found.c == pytest.approx(expected["c"] or math.inf, rel=case["rel_tol"])
    assert found.S(0.3) == pytest.approx(expected["S_at_0_3"], rel=case["rel_tol"])
    assert (found.failed is None) == (found.regime == "log")
    assert not found.exact


@pytest.mark.parametrize("name", ["squared", "brier", "log", "hellinger", "absolute", "pinball:0.9"])
def test_closed_forms_agree_with_the_numerical_analysis(name, monkeypatch):
    loss, p = losses.resolve(name), np.array([0.01, 0.3, 0.5, 0.95])
    exact = analyze(loss)
    S, R = exact.S(p), exact.R(p)
    monkeypatch.setattr(type(loss), "closed_forms", lambda _: None)
    numerical = analyze(loss)
    assert (exact.exact, numerical.exact) == (True, False)
    assert numerical.verdict == exact.verdict
    assert numerical.c == pytest.approx(exact.c, rel=1e-4)
    assert numerical.safe_c >= exact.c
    assert numerical.S(p) == pytest.approx(S, rel=1e-5)
    assert numerical.R(p) == pytest.approx(R, rel=1e-4)


@pytest.mark.parametrize("power", [4, 6, 8, 12, 20])
def test_a_high_power_is_mixable_though_its_values_are_tiny(power):
    p = np.linspace(0.001, 0.999, 10001)
    R = power / (power - 1) * p * (1 - p) * (p ** (power - 1) + (1 - p) ** (power - 1))
    found = analyze(lambda y, p: abs(y - p) ** power)
    assert (found.regime, found.c) == ("log", pytest.approx(R.max(), rel=1e-3))
    assert found.R(p[1000]) == pytest.approx(R[1000], rel=1e-3)


def test_R_is_right_where_the_curve_stalls():
    warped = analyze(lambda y, p: (0.5 + 4 * (p - 0.5) ** 3 - y) ** 2)
    assert warped.R(0.5) == pytest.approx(0.5, rel=1e-4)


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        ("zero-one", "must rise"),
        ("percentage", "not a finite number"),
        (lambda y, p: -((y - p) ** 2), "must rise"),
        (lambda y, p: (p - 0.2 - 0.6 * y) ** 2, "must rise"),
        (lambda y, p: max(abs(p - y) - 0.2, 0.0) ** 2, "must rise"),
    ],
)
def test_the_failed_assumption_is_named(loss, words):
    found = analyze(loss)
    assert (found.regime, found.c) == ("unknown", math.inf)
    assert words in found.failed


def test_mistakes_are_refused():
    with pytest.raises(HedgecastError, match="strictly between"):
        analyze("log").S(1.0)
    with pytest.raises(HedgecastError, match="outcome and a forecast"):
        analyze(lambda p: p)
