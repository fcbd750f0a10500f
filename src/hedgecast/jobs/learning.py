"""Play a panel's rounds, once for each track."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from hedgecast import rules
from hedgecast.engine import Promise, Run, play
from hedgecast.errors import InputError, RoundError, SettingError
from hedgecast.messages import Message
from hedgecast.rules import Rule
from hedgecast.tables.layouts import intervals
from hedgecast.tables.options import Options, priors
from hedgecast.tables.panel import Panel
from hedgecast.tracks import FORECAST, INTERVALS, Track, Tracks

# It is told a stage's name, the work done, and the total if that is known.
Progress = Callable[[str, int, int | None], None]


def silent(stage: str, done: int, total: int | None) -> None:
    """The `Progress` of a job that nobody watches."""


def rule_of(options: Options) -> Rule:
    return rules.resolve(options.rule or "auto")


def promise_of(options: Options) -> Promise | None:
    return Promise.of(options.never_worse_than, options.promise_each_series)


def _afresh(name: str, *arguments: Any, **keywords: Any) -> Run:
    return play(*arguments, **keywords)


def learn(
    panel: Panel,
    rule: Rule,
    options: Options,
    progress: Progress,
    player: Callable[..., Run] = _afresh,
    promise: Promise | None = None,
) -> Tracks:
    """Every track of a panel. For each, `player` is called with its name and then the arguments of `play`.

    The forecasts keep the `promise`, by default that of the options.
    """
    prior, threads = priors(options.prior, panel.experts), options.threads

    def track(name: str, panel: Panel, rule: Rule, promise: Promise | None = None) -> Track:
        keep_weights = name == FORECAST and bool(options.weights or options.report)
        told = partial(progress, "Learning" if name == FORECAST else f"Learning {name}")
        try:
            run = player(
                name, panel.rounds, panel.target, rule, prior, keep_weights, threads, told, promise=promise
            )
        except RoundError as error:
            raise InputError(error.at(panel.facts.place(error.round, error.expert))) from None
        return Track(panel, rule, run, run.predictions, prior, threads, promise=promise)

    progress("Learning", 0, None)
    tracks = {FORECAST: track(FORECAST, panel, rule, promise or promise_of(options))}
    if panel.facts.bands:
        edges = track(INTERVALS, *_for_quantiles(panel.banded(), rule))
        issued = intervals.around(edges.predictions, tracks[FORECAST].predictions, panel.facts.bands)
        tracks[INTERVALS] = replace(edges, predictions=issued)
    return tracks


def _for_quantiles(panel: Panel, rule: Rule) -> tuple[Panel, Rule]:
    """The rule if it can combine this panel of quantiles, and else `auto`, with a note."""
    try:
        rule.wire(panel.target, len(panel.experts))
    except SettingError:
        note = Message(
            "intervals-by-auto",
            f"The rule {rule.name} cannot learn under pinball loss, so the intervals were combined by auto.",
        )
        return replace(panel, notes=(*panel.notes, note)), rules.resolve("auto")
    return panel, rule
