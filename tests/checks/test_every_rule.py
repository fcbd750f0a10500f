"""Every rule against every check, with each loss that it takes. Interpreted: no pair is compiled."""

import pytest

from checks.games import RULES, deal, tasks_of
from checks.interpreter import interpreted
from checks.named import CHECKS, applies, run_check
from checks.tasks import TASKS
from hedgecast import losses, rules


@pytest.mark.parametrize(
    ("rule", "check"), [(rule, name) for rule in RULES for name in CHECKS if applies(name, RULES[rule])]
)
@interpreted
def test_interpreted(rule, check):
    run_check(check, RULES[rule], games=8)


@interpreted
def test_the_cross_leaves_out_no_rule_loss_or_modifier():
    assert {type(rule) for rule in RULES.values()} >= set(rules.RULES.values())
    assert {type(task.target.loss) for task in TASKS.values()} >= set(losses.LOSSES.values())
    assert all(tasks_of(rule) for rule in RULES.values())
    assert tasks_of(RULES["mlpoly"]) == list(TASKS)
    dealt = {
        key for seed in range(20) for key in deal(RULES["mlpoly"], TASKS["squared"], seed).rule.settings()
    }
    assert dealt == {"gradient", "own_loss", "forgetting", "local", "shared"}


@interpreted
def test_the_interpreted_pass_compiles_nothing():
    import numba

    assert numba.config.DISABLE_JIT
