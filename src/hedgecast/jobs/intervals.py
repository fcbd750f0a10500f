"""What a table needs for learned intervals: their levels, the panel that they are scored on, and their notes."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hedgecast import hindsight
from hedgecast.compiled import Floats
from hedgecast.engine import Levels
from hedgecast.messages import Message
from hedgecast.rules import Auto, Rule
from hedgecast.tables.facts import Bands
from hedgecast.tables.options import Options
from hedgecast.tables.panel import Panel
from hedgecast.tracks import Totals, Track

CHANCE = 2.5  # standard errors by which a share may miss its level
SLIGHT = 0.03  # A share that is this near to its level has reached it, unless that is a quarter of the tail.


def levels_of(options: Options, bands: Bands | None, rule: Rule) -> Levels:
    """The intervals to learn: those asked for, and with them or under `auto`, those that the experts bring."""
    asked = Levels.of(options.level)
    if bands is None or not (asked or isinstance(rule, Auto)):
        return asked
    ends = {level for level, name in zip(bands.levels, bands.suffixes, strict=True) if name[0] != "q"}
    theirs = [100 - 200 * low for low in ends if low < 0.495 and round(1 - low, 9) in ends]
    return Levels.of([*asked.percents, *theirs])


def at_ends(levels: Levels, quantiles: Floats, track: Track) -> Floats:
    """Some `quantiles` (T, K) of the experts' track, at the ends of these levels, with NaN where it has none."""
    given = track.panel.target.levels
    columns = [given.index(end) if end in given else -1 for end in levels.ends]
    return np.column_stack([quantiles, np.full(len(quantiles), np.nan)])[:, columns]


def scored_on(points: Track, theirs: Track | None, levels: Levels, issued: Floats) -> Panel:
    """The panel that learned ends are scored on. It has no experts: the mean of their ends is its reference."""
    panel, nobody, mean = points.panel, np.empty((*issued.shape, 0)), None
    if theirs:
        mean = at_ends(levels, hindsight.plain_mean(theirs.panel.rounds, theirs.panel.target), theirs)
    return replace(
        panel,
        facts=replace(panel.facts, experts=(), bands=Bands(nobody, levels.ends, levels.suffixes)),
        rounds=replace(panel.rounds, forecasts=nobody, confidence=None, backtest=None, reference=mean),
        target=levels.target,
        notes=tuple(_notes(points, theirs, levels, issued)),
    )


def _notes(points: Track, theirs: Track | None, levels: Levels, issued: Floats) -> Iterator[Message]:
    cut = (at_ends(levels, theirs.predictions, theirs) < 0) & (issued == 0) if theirs else issued[:0]
    if cut.any():
        text = (
            "Rounds in which the experts' intervals went below 0: {rounds}. Ours end at 0 there, because no "
            "outcome of the series had been negative."
        )
        yield Message("intervals-end-at-zero", text, rounds=int(cut.any(1).sum()))
    live = np.isnan(points.panel.rounds.outcomes) & ~np.isnan(points.predictions[:, 0])
    if empty := int(np.isnan(issued[live]).all(1).sum()):
        text = (
            "Rounds that await their outcome and have no interval: {rounds}. Widths are learned from past errors, "
            "and none was known when they were issued. Add earlier rounds with their outcomes, such as a "
            "backtest, or let the series share their errors with --pool all."
        )
        yield Message("intervals-empty", text, rounds=empty)


def missed_level(totals: Totals) -> list[Message]:
    """A warning if points that were combined under pinball loss are not the quantile that it asks for."""
    below, equal, above = totals.scores.sides.tolist()
    if not (rounds := below + equal + above):
        return []
    level = totals.target.loss.parameter
    share = min(max(level, below / rounds), (below + equal) / rounds)  # Ties count for whichever side helps.
    tail = min(level, 1 - level)
    if abs(share - level) <= max(CHANCE * math.sqrt(tail * (1 - tail) / rounds), min(SLIGHT, tail / 4)):
        return []
    text = (
        f"The combined forecast is not the {100 * level:g}% quantile: {share:.1%} of outcomes were below it. "
        "Weighting point forecasts cannot reach far beyond them. For intervals, pass --level, as in --level 80,95."
    )
    return [Message("quantile-not-reached", text)]
