"""Values worked out elsewhere, in high precision or in closed form."""

import numpy as np
import pytest
from checks.interpreter import interpreted
from numpy.testing import assert_allclose
from reference import OPERA, cases

import hedgecast as hc
from hedgecast import rules

TRACED = {
    "hedge": rules.Hedge,
    "fixed_share": rules.FixedShare,
    "adahedge": rules.AdaHedge,
    "ml_poly": rules.MLPoly,
    "ml_prod": rules.MLProd,
    "boa": rules.BOA,
    "ogd": rules.OGD,
    "ftl": rules.FollowTheLeader,
    "aa_squared": lambda: rules.Aggregating(low=0, high=1),
}
OPERA_RULES = {"MLpol": rules.MLPoly, "EWA": rules.Hedge, "FS": rules.FixedShare}
OPERA_LOSSES = {
    "square": "squared",
    "absolute": "absolute",
    "pinball": f"pinball:{OPERA['about']['pinball_tau']}",
}


def one(name):
    (case,) = cases(name)
    return case["inputs"], case["value"], case["abs_tol"]


@pytest.mark.parametrize(
    "case", [case for case in cases("trace") if case["id"] != "trace/vaw"], ids=lambda case: case["id"]
)
@interpreted
def test_trace(case):
    given, wanted, name = case["inputs"], case["value"], case["id"].removeprefix("trace/")
    rule = TRACED[name](**{key: given[key] for key in ("eta", "alpha", "gradient") if key in given})
    run = hc.replay(given["experts"], given["outcomes"], rule)
    found = {
        "predictions": run.predictions,
        "next_weights": run.next_weights(),
        "regret": run.certificate.regrets,
        "certificate": run.certificate.bounds,
    }
    if name == "ftl":  # its "certificate" is the regret itself
        assert run.bound is None
        del found["certificate"]
    elif name == "aa_squared":  # Its traced certificate includes the gaps, which are negative.
        assert (found.pop("certificate") >= wanted["certificate"]).all()
        assert (run.bound, run.drift) == (pytest.approx(np.log(len(wanted["regret"])) / 2), 0)
    else:
        assert (run.bound, run.drift) == (found["certificate"].max(), 0)
    for key, values in found.items():
        assert_allclose(values, wanted[key], rtol=0, atol=case["abs_tol"], err_msg=key)


def test_trace_of_ridge():
    given, wanted, tolerance = one("trace/vaw")
    run = hc.replay(given["experts"], given["outcomes"], rules.Ridge(penalty=given["lam"]))
    assert_allclose(run.predictions, wanted["predictions"], rtol=0, atol=tolerance)
    assert run.bound == pytest.approx(given["lam"] * 2 / 3 + wanted["Q"], abs=tolerance)


@pytest.mark.parametrize(
    "theirs",
    [run for run in OPERA["runs"] if run["rule"] in OPERA_RULES],
    ids=lambda run: f"{run['rule']}-{run['loss']}-gradient={run['gradient']}-sleeping={run['sleeping']}",
)
@interpreted
def test_parity_with_opera(theirs):
    given = OPERA["input"]
    rule = OPERA_RULES[theirs["rule"]](**theirs["params"], gradient=theirs["gradient"], own_loss=True)
    model = hc.Combiner(rule, OPERA_LOSSES[theirs["loss"]])
    awake = np.array(given["awake"]) ** theirs["sleeping"]
    run = hc.replay(given["experts"], given["y"], rule, model.target.loss, confidence=awake)
    for x, y, c in zip(given["experts"], given["y"], awake, strict=True):
        model.update(x, y, confidence=c)
    assert_allclose(run.predictions, theirs["predictions"], rtol=0, atol=1e-9)
    assert_allclose(run.weights, theirs["weights"], rtol=0, atol=1e-9)
    assert_allclose(list(model.weights.values()), theirs["final_weights"], rtol=0, atol=1e-9)


def test_compiled_mlpoly_matches_opera():
    wanted = {"rule": "MLpol", "loss": "square", "gradient": True, "sleeping": False}
    (theirs,) = (run for run in OPERA["runs"] if wanted.items() <= run.items())
    run = hc.replay(OPERA["input"]["experts"], OPERA["input"]["y"], "mlpoly")
    assert_allclose(run.predictions, theirs["predictions"], rtol=0, atol=1e-9)


@interpreted
def test_stale_aggregating_has_linear_regret_and_says_so():
    given, wanted, tolerance = one("stale_aa")
    model = hc.Combiner(rules.Aggregating(low=0, high=1))
    for outcomes in np.resize([1, 1, 0, 0], given["T"]).reshape(-1, given["batch"]):
        model.update([given["experts"]] * given["batch"], outcomes)
    found = model.regret, model.bound, model.bound - model.drift
    assert_allclose(found, (wanted["regret"], wanted["certificate"], np.log(2) / 2), rtol=0, atol=tolerance)


@interpreted
def test_follow_the_leader_falls_into_the_trap():
    given, wanted, tolerance = one("ftl_trap")
    run = hc.allocate([[0.5, 0], *np.resize([0, 1, 1, 0], (given["T"] - 1, 2))], "follow-the-leader")
    assert abs(run.regret - wanted["regret"]) <= tolerance
    assert run.bound is None and "lose on every round" in run.why


@interpreted
def test_boa_survives_a_jump_of_scale():
    _, wanted, tolerance = one("boa_scale_jump")
    certificate = hc.allocate([[0, 0.001, 0.001], [1, 0, 0], *[[0, 1, 1]] * 200], "boa").certificate
    found = certificate.regrets[0], certificate.bounds[0]
    assert_allclose(found, (wanted["regret_first"], wanted["certificate_first"]), rtol=0, atol=tolerance)


def test_substitution_for_brier_loss():
    given, wanted, tolerance = one("brier_substitution")
    model = hc.Combiner("aggregating", classes=3, prior=given["weights"])
    assert_allclose(model.predict(given["experts"]), wanted, rtol=0, atol=tolerance)


@interpreted
def test_substitution_for_squared_loss():
    given, wanted, tolerance = one("aa_squared_substitution")
    low, high = given["range"]
    model = hc.Combiner(rules.Aggregating(low=low, high=high), prior=given["weights"])
    assert abs(model.predict(given["experts"]) - wanted) <= tolerance


def test_quantiles_are_sorted_and_scored_as_sorted():
    given, wanted, tolerance = one("pinball_sort")
    run = hc.replay([[given["quantiles"]]], [given["y"]], "mlpoly", quantiles=given["levels"])
    for key, forecast in (("before", given["quantiles"]), ("after", run.predictions[0])):
        assert_allclose(
            hc.losses.Pinball()(given["y"], forecast, np.array(given["levels"])), wanted[key], atol=tolerance
        )
    assert run.regret == pytest.approx(np.mean(wanted["after"]) - np.mean(wanted["before"]))
