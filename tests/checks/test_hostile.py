"""Regret stays within the bound on input that is searched for, or played by an adversary."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from checks import named
from checks.games import BINARY_FORECASTS, BINARY_OUTCOMES, RULES, deal, into_domain, tasks_of
from checks.interpreter import interpreted
from checks.tasks import TASKS
from hedgecast import theory

EXAMPLES = 25
NUMBERS = st.floats(-1e6, 1e6) | st.sampled_from([0.0, 0.1, 1.0, -1.0])
CHANCES = st.floats(0, 1) | st.sampled_from([0.0, 0.5, 1.0, 1e-200, 1e-17, 1 - 1e-16])


@st.composite
def games(draw, rule):
    """Modifiers, timing and sleepers are dealt by a seed. Hypothesis picks the numbers."""
    task = TASKS[draw(st.sampled_from(tasks_of(rule)))]
    game = deal(rule, task, draw(st.integers(0, 10**6)), count=draw(st.integers(1, 10)))
    shape, binary = game.rounds.forecasts.shape, rule.name in BINARY_OUTCOMES
    x, y = into_domain(
        rule, task, *(draw(arrays(float, size, elements=NUMBERS)) for size in (shape, shape[0]))
    )
    if (
        task.target.kind == "point"
        and (task.scoring.probabilities or binary)
        and rule.name not in BINARY_FORECASTS
    ):
        x = draw(arrays(float, shape, elements=CHANCES))
    y[abs(y) < 1e-6 * (task.scoring.name == "percentage")] = 0  # or the losses overflow, and are refused
    return game.with_rounds(forecasts=x + 0 * game.rounds.forecasts, outcomes=y)


@pytest.mark.parametrize("rule", RULES)
@interpreted
def test_regret_is_within_the_bound_on_any_numbers(rule):
    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(games(RULES[rule]))
    def search(game):
        named.regret_is_within_the_bound(game)
        named.weights_explain_the_forecast(game)

    search()


@pytest.mark.parametrize("adversary", theory.ADVERSARIES)
@pytest.mark.parametrize("rule", RULES)
@interpreted
def test_regret_is_within_the_bound_against_an_adversary(rule, adversary):
    named.withstands(RULES[rule], adversary)
