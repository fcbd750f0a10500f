import io
import math
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest

import hedgecast as hc
from hedgecast.engine import Rounds, Target
from hedgecast.hindsight import (
    Scores,
    baselines,
    blas,
    finish,
    round_losses,
    sample,
    score,
    scoring,
    verdict,
)
from hedgecast.hindsight.skill import relative_skill

NAN = np.nan
LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
TARGETS = {name: Target.of(name) for name in hc.losses.LOSSES} | {
    "function": Target.of(lambda y, p: abs(y - p) ** 1.5),
    "quantiles": Target.of(None, "quantile", LEVELS),
    "class-brier": Target.of("brier", "class", (0, 1, 2)),
    "class-log": Target.of("log", "class", (0, 1, 2)),
}


def rounds_of(forecasts, outcomes, stream=None, origin=None):
    y = np.array(outcomes, float)
    x = np.array(forecasts, float)
    origin = np.arange(y.size) if origin is None else origin
    stream = np.zeros(y.size, np.int32) if stream is None else np.array(stream, np.int32)
    x = x[:, None, :] if x.ndim == 2 else x
    return Rounds(x, y, origin, origin + 1, stream, np.zeros(stream.max(initial=0) + 1, np.int32))


def take(rounds, rows):
    columns = ("forecasts", "outcomes", "origin", "known", "stream")
    return replace(rounds, **{name: getattr(rounds, name)[rows] for name in columns})


def panel(target, size=300, experts=4):
    """Three series with sleepers, gaps and rounds that nobody forecast, and some forecasts to judge."""
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.2, 0.8, size)
    noise = rng.normal(size=(size, target.width, experts)) * np.linspace(0.1, 0.2, experts)
    x = np.clip(truth[:, None, None] + noise, 0.01, 0.99)
    y = (rng.random(size) < truth) * 1.0
    if target.kind == "quantile":
        x += np.linspace(-0.6, 0.6, target.width)[:, None]
        x[rng.random(x.shape) < 0.3] = NAN
    elif target.kind == "class":
        x /= x.sum(axis=1, keepdims=True)
        y = rng.integers(0, 3, size) * 1.0
    elif not target.loss.probabilities:
        y = np.where(rng.random(size) < 0.05, 0, truth + rng.normal(0, 0.1, size))
    x = np.where(rng.random((size, 1, experts)) < 0.2, NAN, x)
    x[::41], y[5::37] = NAN, NAN
    rounds = rounds_of(x, y, np.arange(size) % 3, np.arange(size) // 3)
    return rounds, np.fmax.reduce(x, axis=2)


def plain_losses(rounds, target, predictions):
    """For each scored round: its series, then the loss of us, the mean, the median and each expert."""
    table = []
    for x, y, ours, stream in zip(rounds.forecasts, rounds.outcomes, predictions, rounds.stream, strict=True):
        live = ~np.isnan(x).all(axis=1)
        if math.isnan(y) or not live.any() or (target.loss.name == "percentage" and y == 0):
            continue
        mean, median = np.nanmean(x[live], axis=1), np.nanmedian(x[live], axis=1)
        experts = np.where(np.isnan(x[live]), mean[:, None], x[live]).T
        if target.kind == "quantile":
            mean, median = np.sort(mean), np.sort(median)
        if target.kind == "class":
            median /= median.sum()
        over_parts = np.mean if target.kind == "quantile" else np.sum
        forecasts = (ours[live], mean, median, *experts)
        table.append([stream, *(over_parts(target.loss(y, p, target.parameters[live])) for p in forecasts)])
    return np.array(table)


def numbers(value):
    if isinstance(value, dict | tuple):
        return [x for item in (value.values() if isinstance(value, dict) else value) for x in numbers(item)]
    if isinstance(value, str):
        return [hash(value)]
    return np.array(NAN if value is None else value, float).ravel().tolist()


def assert_same(one, other, tolerance=1e-6):
    assert numbers(asdict(one)) == pytest.approx(numbers(asdict(other)), abs=tolerance, nan_ok=True)


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(scoring, "capacity", lambda loss, experts: 500)


@pytest.mark.parametrize("name", TARGETS)
def test_agrees_with_plain_arithmetic(name):
    target = TARGETS[name]
    rounds, predictions = panel(target)
    table, v = plain_losses(rounds, target, predictions), verdict(rounds, target, predictions)
    assert v.scored == len(table) == 300 - v.no_outcome - v.undefined - v.asleep
    assert v.no_outcome == 8 and v.asleep > 0 and (v.undefined > 0) == (name == "percentage")
    assert [v.combined, v.mean, v.median, *v.experts] == pytest.approx(table[:, 1:].mean(axis=0))
    assert v.best_expert == table[:, 4:].mean(axis=0).argmin()
    by_series = np.array([table[table[:, 0] == code, 1:3].mean(axis=0) for code in range(3)])
    assert np.column_stack([v.series.combined, v.series.rival]) == pytest.approx(by_series)
    assert v.series.won == (by_series[:, 0] < by_series[:, 1]).sum()
    for forecast, loss in zip(baselines(rounds, target), (v.mean, v.median), strict=True):
        assert np.nanmean(round_losses(target, rounds.outcomes, forecast)) == pytest.approx(loss)


@pytest.mark.parametrize("name", TARGETS)
def test_the_best_mix_has_its_stated_loss_and_no_neighbour_beats_it(name):
    target = TARGETS[name]
    rounds, predictions = panel(target)
    v = verdict(rounds, target, predictions)
    x = rounds.forecasts
    with pytest.warns(RuntimeWarning, match="empty slice"):
        filled = np.where(np.isnan(x), np.nanmean(x, axis=2, keepdims=True), x)

    def loss(weights):
        return np.nanmean(round_losses(target, rounds.outcomes, filled @ weights))

    assert v.best_mix.loss == pytest.approx(loss(v.best_mix.weights))
    assert v.best_mix.loss <= v.best_expert_loss
    assert v.best_mix.exact == (name not in ("zero-one", "function"))
    if name != "zero-one":
        assert all(loss(0.999 * v.best_mix.weights + 0.001 * e) > v.best_mix.loss - 1e-12 for e in np.eye(4))


@pytest.mark.parametrize("experts", [1, 2, 3, 7, 8, 9, 33, 100])
def test_the_median_of_any_number_of_experts(experts):
    rng = np.random.default_rng(experts)
    x = rng.normal(size=(300, experts))
    x[:, 1:][rng.random((300, experts - 1)) < 0.3] = NAN
    median = baselines(rounds_of(x, x[:, 0]), TARGETS["squared"])[1]
    assert median[:, 0] == pytest.approx(np.nanmedian(x, axis=1))


def test_c14_says_when_we_lost():
    v = verdict(rounds_of([[1, -4, 9]] * 2, [0, 0]), TARGETS["squared"], np.array([[2.0], [3.0]]))
    assert (v.mean, v.best_expert, v.best_expert_loss, v.against_mean) == (4, 0, 1, "lost")
    assert v.best_mix.loss == pytest.approx(0, abs=1e-12) and v.best_mix.weights.size == 3
    assert v.chance is None


def test_c16_experts_are_compared_on_the_same_rounds():
    v = verdict(rounds_of([[11, 12], [110, NAN]], [10, 100]), TARGETS["absolute"], np.array([[11.5], [110]]))
    assert (v.experts.tolist(), v.best_expert, v.coverage.tolist()) == ([5.5, 6], 0, [1, 0.5])


def test_c17_an_undefined_loss_is_not_zero():
    x = np.array([[5.0], [5], [8]])
    v = verdict(rounds_of(x, [0, 0, 10]), TARGETS["percentage"], x)
    assert (v.combined, v.scored, v.undefined) == (0.2, 1, 2)


def test_a_users_loss_may_be_undefined_for_a_round_or_for_one_expert():
    target = Target.of(lambda y, p: abs(math.log(p) - math.log(y)))
    v = verdict(rounds_of([[1, 3], [-1, 5], [2, 2]], [2, 2, -1]), target, np.full((3, 1), 2.0))
    assert (v.scored, v.undefined, v.combined, v.experts[0], v.best_expert) == (2, 1, 0, np.inf, 1)
    assert v.best_mix.loss == pytest.approx(0, abs=1e-6)


def test_an_expert_who_never_forecast_is_not_the_best():
    v = verdict(rounds_of([[NAN, 1, -2]] * 2, [0, 0]), TARGETS["squared"], np.zeros((2, 1)))
    assert v.best_expert == 1 and v.best_mix.weights == pytest.approx([0, 2 / 3, 1 / 3])


def test_no_confidence_is_sleep():
    target = TARGETS["squared"]
    rounds, predictions = panel(target)
    doubted = replace(
        rounds, forecasts=np.nan_to_num(rounds.forecasts), confidence=~np.isnan(rounds.forecasts[:, 0]) * 0.5
    )
    assert_same(verdict(doubted, target, predictions), verdict(rounds, target, predictions))


def test_rounding_is_neither_a_win_nor_significant():
    target = TARGETS["squared"]
    rounds, _ = panel(target)
    v = verdict(rounds, target, baselines(rounds, target)[0] * (1 + 1e-14))
    assert (v.against_mean, v.series.won, v.series.lost, v.chance.p_value) == ("tied", 0, 0, 1)


@pytest.mark.parametrize("name", ["squared", "log", "quantiles", "class-brier"])
@pytest.mark.parametrize("size", [0, 5])
def test_nothing_to_score(name, size):
    target = TARGETS[name]
    x = np.full((size, target.width, 2), 1 / 3)
    v = verdict(rounds_of(x, [NAN] * size), target, x[:, :, 0])
    assert (v.scored, v.no_outcome, v.best_expert, v.best_mix, v.chance) == (0, size, None, None, None)
    assert math.isnan(v.combined) and v.against_mean == "tied"


def test_interval_score_coverage_and_crossings():
    x = np.array([[[1, 0], [2, NAN], [3, 4]], [[1, 5], [2, NAN], [3, 4]], [[1, NAN], [2, NAN], [3, NAN]]])
    ours = np.array([[1.0, 2, 3]] * 3)
    v = verdict(rounds_of(x, [3, 5, 2]), Target.of(None, "quantile", (0.1, 0.5, 0.9)), ours)
    # By the definition: (|y - median| / 2 + alpha / 2 * (width + 2 / alpha * excess)) / 1.5, at alpha = 0.2.
    scores = [(error / 2 + 0.1 * (2 + 10 * excess)) / 1.5 for error, excess in [(1, 0), (3, 2), (0, 0)]]
    assert v.quantiles.interval_score == pytest.approx(np.mean(scores))
    assert [(i.level, i.rounds, i.combined) for i in v.quantiles.intervals] == [(0.8, 3, 2 / 3)]
    assert v.quantiles.crossed == 1 and v.awake.tolist() == [3, 2]


@pytest.mark.parametrize("name", ["squared", "absolute", "quantiles", "class-log"])
def test_sums_add_up_and_survive_storage(name, small_sample):
    target = TARGETS[name]
    rounds, predictions = panel(target, 2000)
    total = None
    for rows in np.split(np.random.default_rng(1).permutation(2000), [0, 3, 900]):
        part, file = score(take(rounds, rows), target, predictions[rows]), io.BytesIO()
        np.savez(file, allow_pickle=False, **(part if total is None else total + part).to_arrays())
        total = Scores.from_arrays(np.load(io.BytesIO(file.getvalue())))
    assert_same(finish(total, target), finish(score(rounds, target, predictions), target))


@pytest.mark.parametrize("name", ["squared", "quantiles"])
def test_sums_follow_experts_and_series_that_join(name):
    target = TARGETS[name]
    rounds, predictions = panel(target)
    rounds.forecasts[:100, :, 1] = NAN
    early = take(rounds, slice(100))
    early = replace(early, forecasts=early.forecasts[:, :, [3, 0, 2]], stream=2 - early.stream)
    total = score(early, target, predictions[:100]).renumbered([1, -1, 2, 0], series=[2, 1, 0])
    total += score(take(rounds, slice(100, None)), target, predictions[100:])
    assert_same(finish(total, target), verdict(rounds, target, predictions))


@pytest.mark.parametrize("name", ["squared", "log", "quantiles"])
def test_chunks_and_threads_change_nothing(name, small_sample, monkeypatch):
    target = TARGETS[name]
    rounds, predictions = panel(target, 3000)
    whole = verdict(rounds, target, predictions)
    monkeypatch.setattr(scoring, "CHUNK", 1000)
    assert_same(verdict(rounds, target, predictions, threads=3), whole)


@pytest.mark.parametrize(("name", "power"), [("squared", 2), ("absolute", 1), ("quantiles", 1)])
def test_units_and_order_change_nothing(name, power, small_sample):
    target, unit = TARGETS[name], 3.7e-40
    rounds, predictions = panel(target, 2000)
    rows = np.random.default_rng(2).permutation(2000)
    other = replace(rounds, forecasts=rounds.forecasts[:, :, ::-1] * unit, outcomes=rounds.outcomes * unit)
    v, w = verdict(rounds, target, predictions), verdict(take(other, rows), target, predictions[rows] * unit)
    assert w.best_mix.loss / unit**power == pytest.approx(v.best_mix.loss)
    assert w.best_mix.weights[::-1] == pytest.approx(v.best_mix.weights, abs=1e-7)
    assert w.chance.statistic == pytest.approx(v.chance.statistic)


def test_a_sampled_mix_is_flagged_and_close_even_when_a_few_rounds_carry_the_loss():
    target, size = TARGETS["absolute"], 3 * sample.capacity(TARGETS["absolute"].loss, 3)
    rng = np.random.default_rng(3)
    x = rng.normal(size=(size, 3)) * [1, 2, 3]
    x[:20] = rng.normal(size=(20, 3)) * [6e3, 4e3, 2e3]
    rounds, predictions = rounds_of(x, np.zeros(size)), x[:, :1]
    least = hc.best_in_hindsight(x, rounds.outcomes, loss="absolute").loss
    mix = verdict(rounds, target, predictions).best_mix
    assert not mix.exact and not mix.estimated
    assert mix.loss == pytest.approx(abs(x @ mix.weights).mean()) and mix.loss == pytest.approx(
        least, rel=5e-4
    )
    guess = finish(score(rounds, target, predictions), target).best_mix
    assert guess.estimated and guess.loss == pytest.approx(least, rel=0.01)


def test_a_small_verdict_imports_nothing_heavy():
    code = """
import sys
import numpy as np
from hedgecast.engine import Rounds, Target
from hedgecast.hindsight import verdict
x, t = np.random.default_rng(0).random((500, 1, 4)), np.arange(500)
for loss in "squared", "absolute":
    v = verdict(Rounds(x, t % 2 * 1.0, t, t + 1, t * 0, t[:1]), Target.of(loss), x[:, :, 0])
    assert v.chance and v.best_mix.exact
assert not {"scipy.optimize", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["squared", "absolute"])
@pytest.mark.parametrize("good", [3, 300])
def test_a_mix_of_many_experts_is_searched_for_and_flagged(name, good):
    rng = np.random.default_rng(4)
    x = rng.normal(size=(1500, 1)) + rng.normal(size=(1500, 300)) * np.where(np.arange(300) < good, 1, 30)
    x[rng.random(x.shape) < 0.001] = NAN
    rounds, target = rounds_of(x, np.zeros(1500)), TARGETS[name]
    least = hc.best_in_hindsight(x, rounds.outcomes, loss=name).loss
    v = verdict(rounds, target, np.zeros((1500, 1)))
    filled = np.where(np.isnan(x), np.nanmean(x, axis=1, keepdims=True), x)
    assert not v.best_mix.exact and least <= v.best_mix.loss < 1.1 * least
    assert v.best_mix.loss == pytest.approx(target.loss(0, filled @ v.best_mix.weights).mean())
    assert v.median == pytest.approx(target.loss(0, np.nanmedian(x, axis=1)).mean())


def test_the_sums_of_many_experts_are_no_larger_than_the_job():
    x = np.random.default_rng(5).normal(size=(20, 5000))
    scores = score(rounds_of(x, np.zeros(20)), TARGETS["squared"], x[:, :1]).renumbered(np.arange(-1, 5000))
    assert sum(array.size for array in scores.to_arrays().values()) < 2 * x.size


@pytest.mark.parametrize("name", ["squared", "class-brier"])
def test_sums_of_few_experts_add_to_those_of_many(name, monkeypatch):
    target = TARGETS[name]
    rounds, predictions = panel(target)
    whole = verdict(rounds, target, predictions)
    early = score(take(rounds, slice(100)), target, predictions[:100])
    monkeypatch.setattr(scoring, "GRAM_EXPERTS", 3)
    late = score(take(rounds, slice(100, None)), target, predictions[100:])
    assert early.sample is None and late.gram is None
    assert_same(finish(early + late, target), whole)


@pytest.mark.parametrize("name", ["squared", "percentage", "quantiles"])
def test_the_measures_of_planners(name):
    target = TARGETS[name]
    rounds, predictions = panel(target)
    v, middle = verdict(rounds, target, predictions), target.width // 2
    scored = ~np.isnan(round_losses(target, rounds.outcomes, predictions) + predictions[:, middle])
    y, mean = rounds.outcomes[scored], baselines(rounds, target)[0]
    for key, forecast in (("combined", predictions), ("mean", mean)):
        error = forecast[scored, middle] - y
        wanted = abs(error).mean(), np.mean(error**2) ** 0.5, abs(error).sum() / abs(y).sum(), error.mean()
        assert tuple(asdict(v.metrics[key]).values()) == pytest.approx(wanted)
    assert list(v.metrics) == ["combined", "mean", "median"]


def test_classes_have_no_such_measures():
    rounds, predictions = panel(TARGETS["class-brier"])
    assert verdict(rounds, TARGETS["class-brier"], predictions).metrics == {}


def test_each_series_counts_alike_in_the_relative_loss():
    rounds = rounds_of([[1000], [1], [1]], [0, 0, 0], stream=[0, 1, 2])
    v = verdict(rounds, TARGETS["absolute"], np.array([[2000.0], [0.25], [0.25]]))
    assert v.against_mean == "lost" and v.series.relative_loss == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["squared", "absolute", "quantiles", "class-log"])
def test_relative_skill_compares_each_pair_on_its_shared_rounds(name):
    target = TARGETS[name]
    rounds, predictions = panel(target)
    rounds.forecasts[:150, :, 0] = rounds.forecasts[150:, :, 1] = NAN  # These two never meet.
    predictions = np.fmax.reduce(rounds.forecasts, axis=2)
    losses = plain_losses(rounds, target, predictions)[:, 4:]
    awake = ~np.isnan(rounds.forecasts).all(axis=1)
    awake = awake[awake.any(axis=1) & ~np.isnan(rounds.outcomes)]
    wanted = []
    for i in range(4):
        shared = [(j, awake[:, i] & awake[:, j]) for j in range(4)]
        ratios = [losses[both, i].mean() / losses[both, j].mean() for j, both in shared if both.any()]
        wanted.append(math.prod(ratios) ** (1 / len(ratios)))
    assert verdict(rounds, target, predictions).skill == pytest.approx(wanted)
    assert relative_skill(np.where(awake, losses, NAN)) == pytest.approx(wanted)


def test_a_perfect_and_a_hopeless_expert_keep_their_places():
    skill = relative_skill([[0, 1e-6, 1, np.inf], [0, NAN, 1, 1]])
    assert np.isfinite(skill).all() and skill.argsort().tolist() == [0, 1, 2, 3]


def test_a_capped_log_loss_is_counted():
    x = np.array([[0, 0.5, 1], [0, 0, 0], [1, 0.5, 0.5]])
    v = verdict(rounds_of(x, [1, 1, 0]), TARGETS["log"], x.mean(axis=1, keepdims=True))
    assert v.capped == {"combined": 1, "mean": 1, "median": 1} and v.experts_capped.tolist() == [3, 1, 1]


@pytest.mark.parametrize(("levels", "intervals"), [((0.5,), 0), ((0.5, 0.9), 0), ((0.1, 0.9, 0.95), 1)])
def test_levels_that_are_not_all_intervals_have_no_interval_score(levels, intervals):
    x = np.array(levels)[None, :, None]
    found = verdict(rounds_of(x, [0.4]), Target.of(None, "quantile", levels), x[:, :, 0]).quantiles
    assert found.interval_score is None and len(found.intervals) == intervals


@pytest.mark.parametrize("name", ["squared", "absolute", "quantiles", "class-log"])
def test_a_sample_weight_of_k_is_k_copies_of_the_round(name):
    target = TARGETS[name]
    rounds, predictions = panel(target)
    rounds = replace(rounds, reference=rounds.forecasts[:, :, 1])
    weight = np.random.default_rng(6).integers(0, 4, 300)
    copies = np.arange(300).repeat(weight)
    repeated = replace(take(rounds, copies), reference=rounds.reference[copies])

    def figures(v):
        tests = [
            (one.combined, one.rival, one.chance.p_value, one.series.relative_loss)
            for one in (v.with_mean, v.with_reference)
        ]
        held = [(one.combined, one.mean) for one in v.quantiles.intervals] if v.quantiles else []
        losses = v.median, v.reference, v.experts, v.skill, v.best_mix.loss
        return numbers((*tests, *held, *losses, asdict(v)["metrics"]))

    weighted = verdict(replace(rounds, weight=weight * 1.0), target, predictions)
    assert figures(weighted) == pytest.approx(figures(verdict(repeated, target, predictions[copies])))


def test_the_reference_is_compared_on_the_rounds_that_it_forecast():
    rounds = replace(rounds_of([[11, 13], [110, 130]], [10, 100]), reference=np.array([[14.0], [NAN]]))
    v = verdict(rounds, TARGETS["absolute"], np.array([[11.0], [150.0]]))
    found = v.with_reference
    assert (found.rounds, found.combined, found.rival, found.result) == (1, 1, 4, "won")
    # Beside the others it is scored on all rounds, with the mean standing in.
    assert (v.against_mean, v.reference, v.metrics["reference"].bias) == ("lost", 12, 12)


def test_the_limit_on_blas_lasts_until_its_last_user_leaves():
    def threads():
        return {one["num_threads"] for one in blas._controller().select(user_api="blas").info()}

    with blas._controller().limit(limits=2, user_api="blas"):
        before, first, second = threads(), blas.one_thread(10**6), blas.one_thread(10**6)
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threads() <= {1}
        second.__exit__(None, None, None)
        assert threads() == before
