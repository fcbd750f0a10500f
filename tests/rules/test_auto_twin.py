"""`auto` gives the forecasts of a plain twin that follows its page of the manual."""

from dataclasses import replace

import numpy as np
import pytest
import twins.auto
from checks.tasks import TASKS

from hedgecast.engine import Learner, Rounds, Versions, drive, play
from hedgecast.rules import Auto


def panel(seed, task, series, horizons, experts, origins):
    """Overlapping windows of series of different sizes, whose experts share a slowly moving bias and may sleep."""
    rng = np.random.default_rng(seed)
    origin, stream, horizon = np.indices((origins, series, horizons)).reshape(3, -1)
    horizon += 1
    time, size = origin + horizon, 30.0**stream
    truth = 100 + rng.normal(size=(series, origins + horizons)).cumsum(1)
    y = (truth + rng.normal(size=truth.shape))[stream, time]
    noise = rng.normal(size=(time.size, experts)) * np.linspace(0.3, 2, experts) * np.sqrt(horizon)[:, None]
    x = (truth[stream, time] + 2 * np.sin(time / 15))[:, None] + noise
    x[(rng.random(x.shape) < 0.15) & (np.arange(experts) > 1)] = np.nan
    widths = np.array([-1.0, 0.0, 1.5]) if task == "quantiles" else np.zeros(1)
    x = (x[:, None] + widths[:, None] * np.linspace(0.5, 2, experts)) * size[:, None, None]
    return Rounds(
        x, y * size, origin, time, stream.astype(np.int32), np.zeros(series, np.int32), horizon=horizon
    )


def have_accidents(rounds):
    x, y, step = rounds.forecasts, rounds.outcomes, rounds.origin.size // 20
    x[4 * step, :, 0], x[6 * step, :, 1], y[8 * step] = 1e9, x[6 * step, :, 1] / 1000, -1e9
    x[9 * step :: 2 * step, :, 0] *= 2
    y[9 * step :: 2 * step] *= 2
    x[12 * step], y[12 * step], y[14 * step : 16 * step] = 0.0, 0.0, np.nan


@pytest.mark.parametrize("accidents", [False, True])
@pytest.mark.parametrize(
    ("task", "series", "horizons", "experts", "origins"),
    [
        ("squared", 1, 1, 5, 250),
        ("squared", 1, 1, 2, 100),
        ("squared", 3, 3, 4, 40),
        ("squared", 2, 1, 30, 60),
        ("absolute", 2, 2, 4, 50),
        ("quantiles", 2, 2, 4, 40),
    ],
)
def test_it_agrees_with_its_twin(task, series, horizons, experts, origins, accidents):
    rounds = panel(experts, task, series, horizons, experts, origins)
    if accidents:
        have_accidents(rounds)
    run = play(rounds, TASKS[task].target, Auto(), keep_weights=True)
    np.testing.assert_allclose(run.predictions, twins.auto.play(rounds, TASKS[task].scoring), rtol=1e-7)
    assert abs(run.offsets / run.rounds.outcomes.clip(1)[:, None]).max() > 1e-3 or accidents
    assert run.set_aside.forecasts.any() == run.set_aside.outcomes.any() == accidents


def test_it_agrees_with_its_twin_on_revised_outcomes():
    rounds = panel(0, "squared", 2, 1, 4, 80)
    revised = np.arange(0, 150, 2)
    first, everything = rounds.outcomes.copy(), np.ones(160, bool)
    first[revised] *= 0.95
    first[40] *= 1000
    rounds = replace(rounds, versions=Versions(revised, rounds.known[revised], first[revised]))
    learner = Learner.of(rounds, TASKS["squared"].target, Auto())
    drive(learner, rounds, sheet := learner.sheet(rounds), only=(everything, everything))
    np.testing.assert_allclose(
        sheet.issued, twins.auto.play(rounds, TASKS["squared"].scoring, first), rtol=1e-7
    )
