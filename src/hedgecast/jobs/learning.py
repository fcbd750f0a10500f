"""Play a panel's rounds, once for each track."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hedgecast import rules
from hedgecast.engine import Levels, Promise, Rounds, Run, Target, play
from hedgecast.engine.intervals import around
from hedgecast.errors import InputError, RoundError, SettingError
from hedgecast.jobs.intervals import at_ends, levels_of, scored_on
from hedgecast.messages import Message
from hedgecast.rules import Rule
from hedgecast.tables.options import Options, priors
from hedgecast.tables.panel import Panel
from hedgecast.tracks import FORECAST, INTERVALS, LEARNED, Track, Tracks

# It is told a stage's name, the work done, and the total if that is known.
Progress = Callable[[str, int, int | None], None]


def silent(stage: str, done: int, total: int | None) -> None:
    """The `Progress` of a job that nobody watches."""


def rule_of(options: Options) -> Rule:
    return rules.resolve(options.rule or "auto")


def promise_of(options: Options) -> Promise | None:
    return Promise.of(options.never_worse_than, options.promise_each_series)


def among(options: Options, everyone: Sequence[str], some: Sequence[str]) -> Options:
    """The options for a run with only `some` of the experts, whose priors stay as they were."""
    given = zip(everyone, priors(options.prior, everyone) or (), strict=False)
    return replace(options, prior={name: weight for name, weight in given if name in some} or None)


def afresh(name: str, *arguments: Any, **keywords: Any) -> Run:
    """The usual `player` of `learn`."""
    return play(*arguments, **keywords)


def learn(
    panel: Panel,
    rule: Rule,
    options: Options,
    progress: Progress,
    player: Callable[..., Run] = afresh,
    promise: Promise | None = None,
) -> Tracks:
    """Every track of a panel. For each, `player` is called with its name and then the arguments of `play`.

    The forecasts keep the `promise`, by default that of the options.
    """
    prior, threads = priors(options.prior, panel.experts), options.threads
    levels = levels_of(options, panel.facts.bands, rule)
    learner_of_ends = levels.rule(panel.target) if levels else None

    def played(
        name: str, rounds: Rounds, target: Target, rule: Rule, prior: Any, promise: Promise | None = None
    ) -> Run:
        keep_weights = name == FORECAST and bool(options.weights or options.report)
        told = partial(progress, "Learning" if name == FORECAST else f"Learning {name}")
        try:
            return player(name, rounds, target, rule, prior, keep_weights, threads, told, promise=promise)
        except RoundError as error:
            expert = None if name == LEARNED else error.expert
            raise InputError(error.at(panel.facts.place(error.round, expert))) from None

    def track(name: str, panel: Panel, rule: Rule, promise: Promise | None = None) -> Track:
        run = played(name, panel.rounds, panel.target, rule, prior, promise)
        return Track(panel, rule, run, run.predictions, prior, threads, promise=promise)

    progress("Learning", 0, None)
    points = track(FORECAST, panel, rule, promise or promise_of(options))
    tracks, theirs = {FORECAST: points}, None
    if panel.facts.bands:
        theirs = track(INTERVALS, *_for_quantiles(panel.banded(), rule, levels))
        issued = panel.facts.bands.around(theirs.predictions, points.predictions)
        tracks[INTERVALS] = theirs = replace(theirs, predictions=issued, superseded=bool(levels))
    if learner_of_ends:
        given = at_ends(levels, theirs.predictions, theirs) if theirs else None
        rounds = around(panel.rounds, points.predictions, levels, given)
        run = played(LEARNED, rounds, levels.target, learner_of_ends, None)
        scored, asked_for = scored_on(points, theirs, levels, run.predictions), options.level is not None
        tracks[LEARNED] = Track(
            scored, learner_of_ends, run, run.predictions, None, threads, asked_for=asked_for
        )
    return tracks


def _for_quantiles(panel: Panel, rule: Rule, learned: Levels) -> tuple[Panel, Rule]:
    """The rule that combines the experts' own intervals, and their panel with any note on that."""
    # Where the result only guides the learned intervals, all of `auto` takes longer and does no better.
    if isinstance(rule, rules.Auto) and set(panel.target.levels) <= set(learned.ends):
        return panel, rules.RecentSkill(shared=True, local=rule.local)
    try:
        rule.wire(panel.target, len(panel.experts))
    except SettingError:
        note = Message(
            "intervals-by-auto",
            f"The rule {rule.name} cannot learn under pinball loss, so the intervals were combined by auto.",
        )
        return replace(panel, notes=(*panel.notes, note)), rules.resolve("auto")
    return panel, rule
