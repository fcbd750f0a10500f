"""What a run reports, and that threads, processes and the clock's scale change none of it."""

import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from checks.interpreter import interpreted
from numpy.testing import assert_allclose, assert_array_equal

import hedgecast as hc
from hedgecast.engine import Rounds, Target, Versions, overlap, play

MLPOLY, SQUARED = hc.rules.MLPoly(), Target.of("squared")


def panel(series, length, experts, pools):
    """Shuffled rounds, two steps ahead."""
    rng = np.random.default_rng(0)
    stream, time = np.divmod(rng.permutation(series * length), length)
    y = rng.random(time.size)
    x = y[:, None, None] + rng.random((time.size, 1, experts)) - rng.random(experts)
    return Rounds(x, y, time, time + 2, stream.astype(np.int32), np.arange(series, dtype=np.int32) % pools)


def figures(run):
    return run.regret, run.bound, run.drift


@pytest.mark.parametrize("rule", ["mlpoly", "mlpoly:local=true", "auto"])
def test_the_number_of_threads_is_irrelevant(rule):
    rounds, rule, calls = panel(60, 1500, 70, pools=7), hc.rules.resolve(rule), []
    alone = play(rounds, SQUARED, rule, threads=1)
    shared = play(rounds, SQUARED, rule, threads=3, progress=lambda done, total: calls.append((done, total)))
    assert_array_equal(shared.predictions, alone.predictions)
    assert figures(shared) == figures(alone)
    assert len(calls) >= 3 and calls == sorted(calls) and calls[-1][0] == calls[-1][1]


def test_one_large_pool_uses_several_threads_and_gives_the_same_digits(monkeypatch):
    rounds, auto, used, run = panel(3000, 14, 6, pools=1), hc.rules.Auto(), [], overlap.run
    monkeypatch.setattr(overlap, "run", lambda *arguments: used.append(arguments[-1]) or run(*arguments))
    alone, *shared = (play(rounds, SQUARED, auto, keep_weights=True, threads=count) for count in (1, 2, 3))
    assert used == [2, 3]
    for other in shared:
        assert_array_equal(other.predictions, alone.predictions)
        assert_array_equal(other.weights, alone.weights)
        assert_array_equal(other.learner.memory, alone.learner.memory)


@pytest.mark.parametrize(("series", "length", "pools"), [(60, 1500, 7), (9000, 10, 1)])
def test_a_refusal_or_an_interrupt_on_a_thread_reaches_the_caller(series, length, pools):
    def interrupt(done, total):
        raise KeyboardInterrupt

    rounds = panel(series, length, 70, pools)
    with pytest.raises(KeyboardInterrupt):
        play(rounds, SQUARED, MLPOLY, threads=3, progress=interrupt)
    rounds.forecasts[12345, 0, 6] = np.inf
    with pytest.raises(hc.HedgecastError, match="round 12345, expert 6"):
        play(rounds, SQUARED, MLPOLY, threads=3)


def test_callers_on_several_threads_do_not_disturb_each_other():
    rounds = panel(1, 20_000, 8, pools=1)
    x, y, model = rounds.forecasts[:, 0], rounds.outcomes, hc.Combiner("mlpoly")
    model.update(x[:50], y[:50])

    def work(shift):
        return hc.replay(x + shift, y, "mlpoly").bound, [model.predict(row) for row in x[:2000] + shift]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == list(map(work, range(4)))


def threaded_figures():
    return figures(play(panel(60, 1500, 70, pools=7), SQUARED, MLPOLY, threads=2))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_use_threads_after_its_parent_did():
    context, wanted = multiprocessing.get_context("fork"), threaded_figures()
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(threaded_figures()), daemon=True)
    child.start()
    assert ours.poll(120) and ours.recv() == wanted
    child.join()


@pytest.mark.parametrize(
    "clock",
    [lambda t: t - 10**6, lambda t: 17 * 10**17 + t * 3600 * 10**9, lambda t: (t - 20) ** 3 * 10**14 + t],
    ids=["negative", "nanoseconds", "uneven-and-wide"],
)
def test_only_the_order_of_times_matters(clock):
    rounds = panel(40, 30, 3, pools=5)
    retimed = replace(rounds, origin=clock(rounds.origin), known=clock(rounds.known))
    assert_array_equal(play(retimed, SQUARED, MLPOLY).predictions, play(rounds, SQUARED, MLPOLY).predictions)


def test_many_corrections_equal_relearning():
    rounds, rng = panel(3, 60, 3, pools=2), np.random.default_rng(1)
    revised = rng.choice(180, 60, replace=False)
    first, final = rounds.known[revised], rounds.known[revised] + rng.integers(1, 20, 60)
    early = rng.random(60)
    versions = Versions(
        np.tile(revised, 2), np.append(first, final), np.append(early, rounds.outcomes[revised])
    )
    run = play(replace(rounds, versions=versions), SQUARED, MLPOLY)
    for now in range(60):
        outcomes = rounds.outcomes.copy()
        outcomes[revised[final > now]] = early[final > now]
        fresh, issued = play(replace(rounds, outcomes=outcomes), SQUARED, MLPOLY), rounds.origin == now
        assert_allclose(run.predictions[issued], fresh.predictions[issued], atol=1e-12)
    latest = play(rounds, SQUARED, MLPOLY)
    assert_allclose(run.next_weights(), latest.next_weights(), atol=1e-12)
    assert_allclose(np.array(run.history())[1:, -1], figures(run)[:2])


def test_history_is_the_run_stopped_earlier():
    rounds = panel(1, 50, 3, pools=1)
    x, y = rounds.forecasts[:, 0], rounds.outcomes
    counts, regrets, bounds = hc.replay(x, y, "mlpoly").history(points=10)
    assert counts.size == 10 and counts[-1] == 50
    stopped = [figures(hc.replay(x[:count], y[:count], "mlpoly"))[:2] for count in counts]
    assert_allclose(np.column_stack([regrets, bounds]), stopped)


def test_next_weights_are_those_of_one_more_round():
    rounds = panel(1, 20, 3, pools=1)
    x, y = rounds.forecasts[:, 0], rounds.outcomes
    assert_allclose(hc.replay(x[:-1], y[:-1], "mlpoly").next_weights(), hc.replay(x, y, "mlpoly").weights[-1])


@pytest.mark.parametrize(
    "rule", ["mlpoly", "adahedge", "boa", "ogd", "hedge:eta=1", "aggregating", "ridge:penalty=1"]
)
@interpreted
def test_there_is_no_drift_when_each_block_is_settled_before_the_next(rule):
    rounds = panel(2, 12, 3, pools=1)
    blocks = replace(rounds, origin=rounds.origin // 4, known=rounds.origin // 4 + 1)
    assert play(blocks, SQUARED, hc.rules.resolve(rule)).drift == 0
    assert play(rounds, SQUARED, hc.rules.resolve(rule)).drift != 0


@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
def test_no_rounds_no_outcomes_and_nobody_awake(rule):
    for x, y in ((np.empty((0, 2)), []), ([[1, 3]], [np.nan]), ([[np.nan] * 2], [1])):
        run = hc.replay(x, y, rule)
        assert figures(run) == (0, 0, 0) and run.predictions.shape == (len(y),)


def test_without_weights_a_replay_needs_far_less_memory_than_its_input():
    rounds = panel(1, 5000, 200, pools=1)
    x, y = rounds.forecasts[:, 0], rounds.outcomes
    kept = hc.replay(x, y, "mlpoly")
    tracemalloc.start()
    run = hc.replay(x, y, "mlpoly", keep_weights=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert run.weights is None and figures(run) == pytest.approx(figures(kept))
