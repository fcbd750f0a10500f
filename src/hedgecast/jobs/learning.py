"""Play a panel's rounds, and judge the forecasts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from hedgecast import hindsight, rules
from hedgecast.compiled import Floats
from hedgecast.engine import Run, play
from hedgecast.errors import InputError, RoundError, SettingError
from hedgecast.rules import Rule
from hedgecast.tables.layouts import intervals
from hedgecast.tables.options import Options, priors
from hedgecast.tables.panel import Panel

# It is told a stage's name, the work done, and the total if that is known.
Progress = Callable[[str, int, int | None], None]


def silent(stage: str, done: int, total: int | None) -> None:
    """The `Progress` of a job that nobody watches."""


def rule_of(options: Options) -> Rule:
    return rules.resolve(options.rule or "auto")


@dataclass(frozen=True, eq=False)
class Played:
    """A panel, and what a rule made of it."""

    panel: Panel
    rule: Rule
    run: Run
    predictions: Floats  # (T, K), as issued
    prior: list[float] | None = None
    threads: int | None = None

    @cached_property
    def verdict(self) -> hindsight.Verdict:
        panel = self.panel
        return hindsight.verdict(
            panel.rounds, panel.target, self.predictions, panel.facts.series, self.threads
        )

    @cached_property
    def explained(self) -> Run:
        """The run with its weights, played again unless they were kept: they are as large as the input."""
        if self.run.weights is not None:
            return self.run
        return play(self.panel.rounds, self.panel.target, self.rule, self.prior, True, self.threads)


def learn(
    panel: Panel, rule: Rule, options: Options, progress: Progress, play: Callable[..., Run] = play
) -> tuple[Played, Played | None]:
    """Combine the forecasts and then, if there are any, their intervals, with one call of `play` for each."""
    prior = priors(options.prior, panel.experts)

    def played(panel: Panel, rule: Rule, stage: str, keep_weights: bool) -> Played:
        try:
            run = play(
                panel.rounds,
                panel.target,
                rule,
                prior,
                keep_weights,
                options.threads,
                partial(progress, stage),
            )
        except RoundError as error:
            raise InputError(error.at(panel.facts.place(error.round, error.expert))) from None
        return Played(panel, rule, run, run.predictions, prior, options.threads)

    progress("Learning", 0, None)
    points = played(panel, rule, "Learning", bool(options.weights or options.report))
    banded = panel.banded()
    if banded is None or panel.facts.bands is None:
        return points, None
    try:
        rule.wire(banded.target, len(panel.experts))
    except SettingError:
        note = (
            f"The rule {rule.name} cannot learn under pinball loss, so the intervals were combined by auto."
        )
        banded, rule = replace(banded, notes=(*banded.notes, note)), rules.resolve("auto")
    bands = played(banded, rule, "Learning intervals", False)
    return points, replace(
        bands, predictions=intervals.around(bands.predictions, points.predictions, panel.facts.bands)
    )
