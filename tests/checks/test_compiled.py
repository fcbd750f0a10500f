"""The same checks on machine code, for pairs that cover every rule, loss and kind of forecast."""

import pytest

from checks.games import RULES
from checks.named import CHECKS, applies, run_check
from checks.tasks import TASKS
from hedgecast import losses, rules

PAIRS = [
    ("auto", "squared"),
    ("mean", "squared"),
    ("median", "squared"),
    ("follow-the-leader", "percentage"),
    ("hedge:eta=0.7", "absolute"),
    ("adahedge", "log-classes"),
    ("mlpoly", "squared"),
    ("mlpoly", "quantiles"),
    ("mlpoly", "own-python"),
    ("mlpoly", "own-without-gradient"),
    ("mlpoly", "own-nonconvex"),
    ("mlprod", "pinball"),
    ("boa", "hellinger"),
    ("fixed-share:eta=0.7,alpha=0.1", "log"),
    ("ogd", "brier"),
    ("ridge:penalty=2", "squared"),
    ("aggregating", "squared"),
    ("aggregating", "brier-classes"),
    ("halving", "zero-one"),
    ("weighted-majority", "zero-one"),
    ("wmc", "absolute"),
    ("vovk", "squared"),
    ("squint", "absolute"),
    ("adanormalhedge", "squared"),
    ("linear-pool", "quantiles"),
    ("stack", "squared"),
]


@pytest.mark.parametrize(
    ("rule", "task", "check"),
    [(*pair, name) for pair in PAIRS for name in CHECKS if applies(name, RULES[pair[0]])],
)
def test_compiled(rule, task, check):
    run_check(check, RULES[rule], [task], games=5, count=24)


@pytest.mark.parametrize(("rule", "task"), PAIRS)
def test_regret_is_within_the_bound_on_long_games(rule, task):
    """On short ones a bound is too loose to notice bad weights."""
    run_check("regret_is_within_the_bound", RULES[rule], [task], games=12, count=300)


def test_every_rule_and_loss_is_compiled():
    assert {RULES[rule].name for rule, _ in PAIRS} >= set(rules.RULES)
    assert {TASKS[task].target.loss.name for _, task in PAIRS} >= set(losses.LOSSES)
