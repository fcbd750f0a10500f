import math
import pickle

import numpy as np
import pytest
from reference import cases

import hedgecast as hc
from hedgecast import losses, theory
from hedgecast.losses.mixing import hardest
from hedgecast.rules import Vovk

SQUARED = losses.Custom(lambda y, p: (y - p) ** 2)
LOG = losses.Custom(lambda y, p: -y * math.log(p) - (1 - y) * math.log(1 - p))


@pytest.mark.parametrize("case", cases("least_c"))
def test_least_c_in_closed_form_and_by_search(case):
    eta = case["inputs"]["eta"]
    for name, expected in case["value"].items():
        assert theory.least_c(name, eta) == pytest.approx(expected, abs=case["abs_tol"])
        assert hardest(losses.resolve(name), eta)[0] == pytest.approx(expected, rel=1e-6)
    assert theory.least_c(SQUARED, eta) == pytest.approx(case["value"]["squared"], rel=1e-7)
    assert theory.least_c(LOG, eta) == pytest.approx(case["value"]["log"], rel=1e-5)


def test_least_c_at_the_extremes():
    assert theory.least_c("squared", 1e6) == pytest.approx(1 / (4 * math.log(2)))
    assert theory.least_c("squared", 2 + 1e-9) == pytest.approx(0.5)
    assert theory.least_c("absolute", 1e-12) == pytest.approx(1e12)
    assert theory.least_c("zero-one", 1) == pytest.approx(1 / math.log(2 / (1 + math.exp(-1))))
    assert theory.least_c(lambda y, p: math.sqrt((1 - p) / p if y else p / (1 - p)), 1) == math.inf


@pytest.mark.parametrize("case", cases("vovk_interval"))
def test_the_interval(case):
    given, expected = case["inputs"], case["value"]
    for loss in (given["loss"], SQUARED)[: 1 + (given["loss"] == "squared")]:
        found = theory.vovk_round(**{**given, "loss": loss})
        assert (found.lo, found.hi) == pytest.approx((expected["lo"], expected["hi"]), abs=case["abs_tol"])
        assert found.fails == expected["fails"]
        model = hc.Combiner(
            Vovk(given["c"], given["eta"]), loss, prior=given["weights"], experts=len(given["weights"])
        )
        if expected["fails"]:
            with pytest.raises(theory.EmptyIntervalError) as failure:
                model.predict(given["experts"])
            assert (failure.value.lo, failure.value.hi) == pytest.approx((found.lo, found.hi), abs=1e-12)
        else:
            assert model.predict(given["experts"]) == pytest.approx((found.lo + found.hi) / 2, abs=1e-12)


@pytest.mark.parametrize(
    "loss", ["squared", "absolute", "log", "hellinger", "pinball:0.8", "zero-one", SQUARED], ids=str
)
@pytest.mark.parametrize("eta", [0.5, 3.0])
def test_least_c_is_the_threshold(loss, eta):
    least, random = theory.least_c(loss, eta), np.random.default_rng(1)
    assert theory.realizable(loss, least, eta)
    for _ in range(40):
        assert not theory.vovk_round(loss, least, eta, random.beta(0.2, 0.2, 3), random.random(3)).fails
    verdict = theory.realizable(loss, least * 0.999, eta)
    assert not verdict
    assert verdict.witness.fails and verdict.witness.lo > verdict.witness.hi


@pytest.mark.parametrize(
    ("loss", "c", "eta"), [("squared", 0.39, 3.0), ("absolute", 1.3, 1.0), (SQUARED, 0.4, 2.0)], ids=str
)
def test_the_rule_fails_on_the_witness(loss, c, eta):
    witness = theory.realizable(loss, c, eta).witness
    with pytest.raises(theory.EmptyIntervalError):
        hc.replay([witness.experts], [1], Vovk(c, eta), loss, prior=witness.weights)


def test_a_failure_names_the_round_and_changes_nothing():
    x, rule = [[0, 0], [1, 1], [0, 1]], Vovk(c=1, eta=1)
    with pytest.raises(
        theory.EmptyIntervalError, match=r"at least 0.6201.* at most 0.3798.*round 2"
    ) as failure:
        hc.replay(x, [0, 1, 1], rule, "absolute")
    copy = pickle.loads(pickle.dumps(failure.value))
    assert (copy.round, copy.lo) == (2, failure.value.lo)

    model = hc.Combiner(rule, "absolute")
    model.update(x[0], 0)
    with pytest.raises(theory.EmptyIntervalError, match="round 1"):
        model.update(x[2], 1)
    with pytest.raises(hc.HedgecastError, match="between 0 and 1, but one is 7"):
        model.predict([7, 7])
    assert model.predict([1, 1]) == 1


def test_greedy_finds_the_failure():
    with pytest.raises(theory.EmptyIntervalError):
        theory.duel(Vovk(c=1, eta=1), "greedy", "absolute", 3, 5)


@pytest.mark.parametrize("loss", ["squared", "log", SQUARED], ids=str)
def test_the_trace_telescopes(loss):
    random = np.random.default_rng(2)
    x, y = random.random((30, 4)), random.integers(2, size=30)
    run = hc.replay(x, y, "vovk", loss)
    shown = theory.trace(run)
    assert np.diff(shown.potential) == pytest.approx(np.where(y, shown.delta1, shown.delta0))
    assert shown.potential[0] == pytest.approx(-run.bound)
    assert run.predictions == pytest.approx((shown.lo + shown.hi) / 2)
    assert (losses.resolve(loss)(y, run.predictions) <= np.diff(shown.potential) + 1e-12).all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: theory.least_c("squared", 0), "eta must be a positive"),
        (lambda: theory.realizable("squared", -1, 1), "c must be a positive"),
        (lambda: theory.least_c(lambda y, p: (p - 0.5) ** 2, 1), "must rise"),
        (lambda: theory.least_c(lambda y, p: (p - y) ** 2 - 1, 1), "can be negative"),
        (lambda: theory.trace(hc.replay([[[0, 1], [1, 0]]], [1], "mean")), "one series of points"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(hc.HedgecastError, match=words):
        call()
