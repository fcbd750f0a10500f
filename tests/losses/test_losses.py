import math
import pickle

import numpy as np
import pytest
from checks.tasks import TASKS
from numpy.testing import assert_allclose

from hedgecast import losses
from hedgecast.errors import SettingError

NAMED = [name for name, task in TASKS.items() if task.scoring.name != "own"]
P = np.array([0, 1e-9, 0.1, 0.4, 0.5, 0.75, 1 - 1e-9, 1])


def grid(task):
    """Each outcome and each `a`, with forecasts across the loss's domain."""
    scoring = task.scoring
    outcomes = scoring.levels if scoring.classes else (0, 0.3, 1) if scoring.probabilities else (-2, 0.5, 3)
    return [(y, P if scoring.probabilities else 10 * P - 4.5, a) for y in outcomes for a in scoring.levels]


@pytest.mark.parametrize("name", NAMED)
def test_values_match_the_formula(name):
    task = TASKS[name]
    for y, p, a in grid(task):
        assert_allclose(task.target.loss(y, p, a), [task.scoring.value(y, one, a) for one in p], atol=1e-14)


@pytest.mark.parametrize("name", [name for name in NAMED if TASKS[name].target.loss.convex])
def test_a_convex_loss_lies_above_each_tangent(name):
    loss = TASKS[name].target.loss
    for y, p, a in grid(TASKS[name]):
        p = loss.advice(p)
        tangents = loss(y, p, a) + loss.slope(y, p, a) * (p[:, None] - p)
        assert (tangents <= loss(y, p, a)[:, None] + 1e-11).all()


@pytest.mark.parametrize("spelling", [*losses.LOSSES, "pinball:0.9"])
def test_a_loss_survives_spelling_and_pickling(spelling):
    loss = losses.resolve(spelling)
    assert losses.resolve(str(loss)) == loss == pickle.loads(pickle.dumps(loss))
    assert not loss.defined(math.nan)


def test_log_loss_has_the_same_finite_cap_at_both_ends():
    assert_allclose(losses.Log()([0, 1], [1, 0]), 50 * math.log(2))


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ("square", "no loss called 'square'.*squared"),
        ("pinball:90", "between 0 and 1.*pinball:0.9"),
        ("pinball:nan", "between 0 and 1"),
        ("pinball:high", "cannot take the value 'high'"),
        ("squared:2", "Only pinball takes one"),
    ],
)
def test_a_bad_name_is_refused(spelling, message):
    with pytest.raises(SettingError, match=message):
        losses.resolve(spelling)
