"""Days that matter, on which the default rule must not be absurd. Each scenario stands for a whole kind."""

import numpy as np
import polars as pl
import pytest

import hedgecast as hc

SCENARIOS = []
LEVELS = np.array([0.1, 0.5, 0.9])


def at_most(limit):
    return lambda scenario: SCENARIOS.append(pytest.param(scenario, limit, id=scenario.__name__))


def over_mean(x, y):
    ours = hc.replay(x, y).predictions
    return np.nanmean((ours - y) ** 2) / np.nanmean((x.mean(1) - y) ** 2)


def noisy(rng, level, size):
    return level * (1 + size * rng.normal(size=level.shape))


def panel(y, **experts):
    series, time = np.indices(y.shape)
    return pl.DataFrame(
        {name: a.ravel() for name, a in dict(series=series, time=time, y=y, **experts).items()}
    )


@at_most(0.03)
def closed_for_a_holiday(rng):
    """Every expert says 0 on one day. Figure: the mean forecast that day, as a share of the usual sales."""
    level = 200 * np.exp(0.02 * rng.normal(size=(50, 200)).cumsum(1)) * (np.arange(200) != 190)
    result = hc.combine(
        panel(
            noisy(rng, level, 0.02),
            a=noisy(rng, level, 0.06),
            b=noisy(rng, level, 0.06),
            c=noisy(rng, level, 0.06),
        )
    )
    return result.forecasts.filter(time=190)["hedgecast"].abs().mean() / 200


@at_most(1.06)
def a_step_that_all_foresee(rng):
    """Unbiased experts, and a level that goes from 100 to 500. Figure: our loss over the plain mean's."""
    level = np.where(np.arange(400) < 200, 100.0, 500.0)
    return over_mean(level[:, None] + 3 * rng.normal(size=(400, 4)), level + 3 * rng.normal(size=400))


@at_most(1.06)
def outcomes_stop_for_a_while(rng):
    """150 rounds of a trend pass with no outcome. Figure: our loss over the plain mean's."""
    level = 100.0 + np.arange(400)
    y = np.where((level >= 250) & (level < 400), np.nan, level + 0.2 * rng.normal(size=400))
    return over_mean(level[:, None] + 8 * rng.normal(size=(400, 4)), y)


@at_most(1.15)
def first_releases_run_low(rng):
    """Outcomes come 2-20% low, and are put right four steps later. Figure: our loss over the plain mean's."""
    time, y = np.arange(300), 100 + rng.normal(size=300).cumsum()
    rounds = pl.DataFrame(
        {"origin": time - 1, "time": time, **{k: y + 2 * rng.normal(size=300) for k in "abc"}}
    )
    first = rounds.with_columns(y=y * rng.choice([0.98, 0.95, 0.9, 0.8]), known_at=time)
    loss = hc.combine(pl.concat([first, rounds.with_columns(y=y, known_at=time + 4)])).summary["loss"]
    return loss["combined"] / loss["mean"]


@at_most(0.3)
def the_trusted_expert_foresees_a_spike(rng):
    """The best expert alone sees sales double. Figure: the share of the spike that we miss."""
    y = 100 + 5 * rng.normal(size=120)
    x = y[:, None] + rng.normal(size=(120, 3)) * [1, 5, 5]
    x[-1, 0] += 100
    return (y[-1] + 100 - hc.replay(x, y).predictions[-1]) / 100


@at_most(0.05)
def a_spike_is_not_echoed(rng):
    """One expert of three foresees a spike of 300. Figure: the share of it that we add on the next day."""
    x, y = 100 + 2 * rng.normal(size=(400, 3)), 100 + 2 * rng.normal(size=400)
    x[300, 0] += 300
    y[300] += 300
    return abs(hc.replay(x, y).predictions[301] - 100) / 300


@at_most(1.25)
def promotions_in_a_panel(rng):
    """Only one model knows of promotions. Figure: our loss over that of ML-Poly, pooled."""
    usual = rng.uniform(50, 200, (50, 1)) * np.ones(150)
    level = usual * np.where(rng.random(usual.shape) < 0.02, 2.5, 1.0)
    table = panel(
        noisy(rng, level, 0.05),
        promo=noisy(rng, level, 0.03),
        ets=noisy(rng, usual, 0.04),
        theta=noisy(rng, usual, 0.04),
    )
    ours, plain = (
        hc.combine(table, rule=r, pool="all").summary["loss"]["combined"] for r in ("auto", "mlpoly")
    )
    return ours / plain


@at_most(0.1)
def a_slip_is_still_contained(rng):
    """The best of five experts sends other units, or -999. Figure: our error then, as a share of the level."""
    y = 100 + 3 * rng.normal(size=200)
    x = y[:, None] + rng.normal(size=(200, 5)) * [1, 2, 2, 3, 3]
    x[-1, 0] = rng.choice([x[-1, 0] * 1000, x[-1, 0] / 1000, -999])
    return abs(hc.replay(x, y).predictions[-1] - y[-1]) / 100


@at_most(0.25)
def a_shared_bias_is_still_learned(rng):
    """All experts share a slowly moving bias. Figure: our loss over the plain mean's."""
    y, bias = 50 + rng.normal(size=600).cumsum(), 3 * np.sin(np.arange(600) / 60 + rng.uniform(0, 6))
    return over_mean((y + bias + rng.normal(size=600))[:, None] + rng.normal(size=(600, 5)), y)


@at_most(0.3)
def the_trusted_expert_foresees_an_outage(rng):
    """The best expert alone says 0. Figure: our forecast then, as a share of the usual output."""
    y = 100 + 5 * rng.normal(size=120)
    x = y[:, None] + rng.normal(size=(120, 4)) * [1, 4, 4, 4]
    x[-1, 0] = 0
    return abs(hc.replay(x, y).predictions[-1]) / 100


@at_most(0.03)
def a_false_alarm_is_not_believed_twice(rng):
    """The best expert twice sends 0 for a missing value. Figure: our error the second time, as a share."""
    y = 100 + 3 * rng.normal(size=200)
    x = y[:, None] + rng.normal(size=(200, 4)) * [0.5, 1, 1, 1]
    x[[120, -1], 0] = 0
    return abs(hc.replay(x, y).predictions[-1] - y[-1]) / 100


@at_most(1.1)
def quantiles_with_backfill(rng):
    """Counts come 10-30% low, and are filled in three steps later. Figure: our loss over the plain mean's."""
    time, y = np.arange(150), 200 + 3 * rng.normal(size=150).cumsum()
    t, expert, level = np.indices((150, 4, 3)).reshape(3, -1)
    centres = y[:, None] + 4 * rng.normal(size=(150, 1)) + 4 * rng.normal(size=(150, 4))
    forecasts = pl.DataFrame({"origin": t - 1, "time": t, "expert": expert, "quantile": LEVELS[level]})
    forecasts = forecasts.with_columns(value=centres[t, expert] + 6 * (level - 1))
    versions = {
        "time": [*time, *time],
        "known_at": [*time, *(time + 3)],
        "y": [*(y * rng.uniform(0.7, 0.9)), *y],
    }
    loss = hc.combine(forecasts, outcome_file=pl.DataFrame(versions)).summary["loss"]
    return loss["combined"] / loss["mean"]


def days_of_hours(rng):
    day, hour = np.divmod(np.arange(90 * 24), 24)
    level = 100 + 30 * np.sin(hour / 24 * 2 * np.pi) + 2 * rng.normal(size=90).cumsum()[day]
    return day, hour, level, pl.DataFrame({"origin": 24 * day, "time": 24 * day + hour + 1})


@at_most(0.5)
def blocks_of_a_day(rng):
    """One model is good by night and one by day. Figure: our loss over the plain mean's."""
    _, hour, level, table = days_of_hours(rng)
    y, night = level + rng.normal(size=hour.size), hour < 12
    a, b = (level + np.where(good, 0.5, 5) * rng.normal(size=hour.size) for good in (night, ~night))
    loss = hc.combine(table.with_columns(y=y, a=a, b=b)).summary["loss"]
    return loss["combined"] / loss["mean"]


@at_most(0.03)
def a_holiday_in_blocks_of_a_day(rng):
    """Biased experts foresee a day at a third of the load. Figure: our error from then on, per usual load."""
    day, hour, level, table = days_of_hours(rng)
    level = level * np.where(day == 88, 1 / 3, 1)
    experts = {name: level * (0.97 + 0.02 * rng.normal(size=hour.size)) for name in "abc"}
    ours = hc.combine(table.with_columns(y=level, **experts)).forecasts["hedgecast"].to_numpy()
    return abs(ours - level)[day >= 88].mean() / 100


@at_most(2)
def the_days_after_a_holiday_or_a_promotion(rng):
    """All foresee a break in steady sales. Figure: our loss over the plain mean's, on the worst day that follows."""
    worst = 0
    for factor, days in ((0, 1), (0.5, 7), (2, 1), (10, 1)):
        level = np.full((150, 80), 200.0)
        level[:, 65 : 65 + days] *= factor
        y, experts = (
            noisy(rng, level, 0.02),
            {f"m{size}": noisy(rng, level, size / 100) for size in (2, 3, 5)},
        )
        ours = hc.combine(panel(y, **experts)).forecasts["hedgecast"].to_numpy().reshape(y.shape)
        mean = np.mean(list(experts.values()), 0)
        losses = [((forecast - y)[:, 66:] ** 2).sum(0) for forecast in (ours, mean)]
        worst = max(worst, (losses[0] / losses[1]).max())
    return worst


@at_most(1.5)
def a_foreseen_collapse(rng):
    """Experts who are 4% too high foresee a fall to a tenth. Figure: our loss from then on, over the plain mean's."""
    time = np.arange(100)
    level = rng.uniform(50, 500, (40, 1)) * (1 + 0.2 * np.sin(time)) * np.where(time < 80, 1, 0.1)
    y, experts = noisy(rng, level, 0.03), {name: noisy(rng, 1.04 * level, 0.04) for name in "abcd"}
    ours = hc.combine(panel(y, **experts)).forecasts["hedgecast"].to_numpy().reshape(y.shape)
    return ((ours - y)[:, 80:] ** 2).sum() / ((np.mean(list(experts.values()), 0) - y)[:, 80:] ** 2).sum()


@at_most(2)
def a_vendor_mends_its_bias(rng):
    """All experts stop being 15% too high. Figure: our loss from ten days later on, over the plain mean's."""
    level = rng.uniform(50, 500, (40, 1)) * np.exp(0.01 * rng.normal(size=(40, 110)).cumsum(1))
    said = level * np.where(np.arange(110) < 80, 1.15, 1)
    y, experts = noisy(rng, level, 0.03), {name: noisy(rng, said, 0.04) for name in "abcd"}
    ours = hc.combine(panel(y, **experts)).forecasts["hedgecast"].to_numpy().reshape(y.shape)
    return ((ours - y)[:, 90:] ** 2).sum() / ((np.mean(list(experts.values()), 0) - y)[:, 90:] ** 2).sum()


@at_most(0.15)
def a_seasons_first_peak(rng):
    """After a quiet summer, all foresee a wave of 30 times the level. Figure: our error in it, as a share."""
    level = 50 * np.exp(0.02 * rng.normal(size=(20, 80)).cumsum(1))
    level *= 1 + 30 * np.exp(-(((np.arange(80) - 70) / 4) ** 2))
    experts = {name: level * (1 + 0.1 * rng.normal(size=level.shape)) for name in "abcd"}
    wave = hc.combine(panel(level, **experts)).forecasts.filter(pl.col("time").is_between(62, 78))
    return (wave["hedgecast"] - wave["y"]).abs().sum() / wave["y"].sum()


@at_most(1.3)
def outcomes_are_held_back(rng):
    """The last outcome is a fine guide until 100 are held back. Figure: our loss then, over the plain mean's."""
    time, y = np.arange(400), 100 + 0.7 * rng.normal(size=400).cumsum()
    x, held = y[:, None] + 8 * rng.normal(size=(400, 4)), time >= 300
    table = pl.DataFrame(x).with_columns(origin=time - 1, time=time, y=y, known_at=np.where(held, 400, time))
    ours = hc.combine(table).forecasts["hedgecast"].to_numpy()
    return ((ours - y)[held] ** 2).sum() / ((x.mean(1) - y)[held] ** 2).sum()


@at_most(1.03)
def intermittent_demand(rng):
    """Most days sell nothing, and four rates are about equally good. Figure: our loss over the plain mean's."""
    rate = rng.uniform(0.05, 0.6, (40, 1)) * np.ones(80)
    y = rng.poisson(rate) * rng.integers(1, 6, rate.shape)
    result = hc.combine(panel(y, **{name: 3 * rate * rng.uniform(0.6, 1.4, rate.shape) for name in "abcd"}))
    assert result.forecasts["hedgecast"].min() >= 0
    return result.summary["loss"]["combined"] / result.summary["loss"]["mean"]


@pytest.mark.parametrize(("scenario", "limit"), SCENARIOS)
def test_scenario(scenario, limit):
    assert max(scenario(np.random.default_rng(seed)) for seed in range(6)) <= limit
