"""Naming a rule, and the settings and losses that it refuses."""

import pickle

import numpy as np
import pytest

import hedgecast as hc
from hedgecast import rules
from hedgecast.errors import SettingError
from hedgecast.rules import Stack

DESIGNED = (
    "auto mean median follow-the-leader hedge adahedge mlpoly mlprod boa fixed-share ogd ridge aggregating "
    "halving weighted-majority wmc vovk"
)


def test_every_public_name_is_a_rule():
    assert set(DESIGNED.split()) <= set(rules.RULES)
    assert all(rules.resolve(name).gradient for name in ("mlpoly", "mlprod", "boa", "ogd"))


@pytest.mark.parametrize(
    "spelling",
    [
        *rules.RULES,
        "hedge:eta=1e-05,gradient=true",
        "mlpoly:gradient=false,forgetting=0.9,local=true",
        "aggregating:low=-1,high=0",
    ],
)
def test_a_rule_survives_spelling_and_pickling(spelling):
    rule = rules.resolve(spelling)
    assert rules.resolve(str(rule)) == rule == pickle.loads(pickle.dumps(rule))


def test_spelling_is_forgiving_and_numpy_numbers_are_numbers():
    assert rules.resolve(" Fixed_Share: eta = 2, own-loss=True") == rules.FixedShare(eta=2, own_loss=True)
    assert rules.resolve(rules.MLPoly) == rules.MLPoly()
    assert rules.Hedge(eta=np.float32(0.5)) == rules.Hedge(eta=0.5)
    assert rules.Ridge(penalty=np.int64(2)) == rules.Ridge(penalty=2)


@pytest.mark.parametrize(
    ("rule", "loss", "message"),
    [
        ("hegde", None, "no rule called 'hegde'.*hedge"),
        ("hedge:rate=1", None, "no setting 'rate'.*eta"),
        ("hedge:eta=fast", None, "eta cannot be 'fast'.*a number"),
        ("hedge:gradient=maybe", None, "true or false"),
        ("hedge:eta=-0.5", None, "eta above 0, but got -0.5"),
        ("hedge:eta=nan", None, "eta above 0"),
        ("hedge:eta=inf", None, "eta above 0"),
        ("fixed-share:alpha=1", None, "alpha between 0 and 1"),
        ("mlpoly:forgetting=0", None, "forgetting between 0 and 1"),
        ("mlpoly:forgetting=1.5", None, "forgetting between 0 and 1"),
        ("fixed-share:forgetting=0.9", None, "cannot forget"),
        ("ridge:penalty=0", None, "penalty above 0"),
        ("ridge", "absolute", "ridge needs .* squared loss"),
        ("aggregating", "pinball", "aggregating needs squared, brier or log"),
        ("aggregating:gradient=true", None, "Leave out gradient"),
        ("aggregating:low=0", None, "both ends"),
        ("aggregating:low=3,high=1", None, "high above 3"),
        ("aggregating:low=0,high=1", "log", "range is for squared loss"),
        ("mlpoly", "zero-one", "follows the gradient"),
        ("adahedge:own_loss=true", "zero-one", "needs a convex loss"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(rule, loss, message):
    with pytest.raises(SettingError, match=message):
        hc.replay([[0, 1]], [1], rule, loss)


@pytest.mark.parametrize(
    "make",
    [
        lambda: rules.MLPoly(forgetting=None),
        lambda: rules.AdaHedge(boldness=None),
        lambda: rules.Hedge(eta="1"),
        lambda: Stack([]),
        lambda: Stack(["mean"]),
        lambda: Stack([rules.Mean()], prior=[1, 2]),
        lambda: Stack([rules.Mean()], prior=[0]),
        lambda: hc.Combiner(Stack([rules.Mean()], top=rules.Aggregating()), classes=2),
        lambda: hc.replay(np.ones((1, 2001)), [1], "ridge"),
    ],
)
def test_a_rule_that_cannot_be_built_is_refused(make):
    with pytest.raises(SettingError):
        make()
