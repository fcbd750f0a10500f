"""`compare`: several rules on one reading of a table, and what each expert is worth."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from hedgecast import hindsight, rules
from hedgecast.compiled import Floats
from hedgecast.errors import InputError, SettingError
from hedgecast.hindsight.guarded import Guarded
from hedgecast.hindsight.matchups import Comparison, compare_losses
from hedgecast.hindsight.summary import Summary, compared
from hedgecast.jobs import forks, guards
from hedgecast.jobs.learning import Progress, among, learn, promise_of, silent
from hedgecast.jobs.results.summary import loss_name
from hedgecast.messages import Message, listing, safe, strict
from hedgecast.report.wording.losses import ratio, relative
from hedgecast.rules import Rule
from hedgecast.tables import frames, reading
from hedgecast.tables.files import folders, write
from hedgecast.tables.options import NOT_FOR_COMPARE, Options, several
from hedgecast.tables.panel import Panel
from hedgecast.tracks import FORECAST, Track

USUAL_RULES = ("auto", "mlpoly", "follow-the-leader", "median")
MEAN = "mean"
_COLUMNS = {"name": pl.String, "loss": pl.Float64, "over_mean": pl.Float64, "p_value": pl.Float64}
_COLUMNS |= {"against": pl.String, "change": pl.Float64, "rounds": pl.Int64}


@dataclass(frozen=True)
class _Entry:
    """One row of the comparison, before it is judged."""

    name: str
    losses: Floats  # of each round; NaN where it is not scored
    against: str | None  # the entry that it is tested against
    dropped: str | None = None  # the expert that it does without
    set_aside: Guarded | None = None


def compare(
    table: Any,
    rules: str | Rule | Sequence[str | Rule] | None = None,
    without_each: bool = False,
    **keywords: Any,
) -> Any:
    """Rank rules by their loss on a table, which is read once. The keywords are those of `combine`.

    The frame has a row for each rule and for the plain mean, best first. `without_each` adds a row for each
    expert, with the loss of the first rule without that expert.

    | column | |
    |---|---|
    | `name` | the rule, or such as "auto without ARIMA" |
    | `loss` | the mean loss per scored round |
    | `over_mean` | that loss divided by the plain mean's |
    | `p_value` | of the difference from the row `against`; null if there is too little to tell |
    | `against` | the plain mean or the reference; for a row without an expert, the rule with all of them |
    | `change` | the loss as a share above that of the row `against` |
    | `rounds` | the rounds scored |

    >>> table = pl.DataFrame({"y": [0.0] * 4, "A": 1.0, "B": 2.0, "C": 6.0})
    >>> compare(table, rules=["median"], without_each=True)["name", "loss"].rows()[:3]
    [('median', 4.0), ('mean', 9.0), ('median without C', 2.25)]
    """
    if "rule" in keywords:
        raise SettingError("compare takes a list of rules. Pass rules=[...] in place of rule.")
    summary = run(table, [] if rules is None else several(rules), without_each, Options.of(**keywords))
    for warning in summary["warnings"]:
        logging.getLogger("hedgecast").warning(warning)
    return frames.like(several(table)[0], _frame(summary))


def run(
    source: Any,
    wanted: Sequence[str | Rule],
    without_each: bool,
    options: Options,
    progress: Progress | None = None,
) -> Summary:
    """`compare`, for options that are already gathered. It gives what --json prints."""
    forks.refuse_dead_threads()
    options.refuse(NOT_FOR_COMPARE, "compare")
    chosen = {str(rule): rule for rule in map(rules.resolve, wanted or USUAL_RULES)}
    if (folder := folders.only(source)) and folders.is_hub(folder):
        raise SettingError("compare reads tables, not a hub. Run hedgecast combine on it once for each rule.")
    guards.check_writable(options)
    guards.spare_all_inputs(source, options)

    progress = progress or silent
    progress("Reading", 0, None)
    facts = replace(reading.gather(reading.load(source, options), options)[0], bands=None)
    if without_each and len(facts.experts) < 2:
        raise SettingError("--without-each needs two experts or more, and there is only one. Drop it.")
    # A rule's default for --pool is all that makes its panel differ from another's.
    pooling = dict.fromkeys(rule.pooled for rule in chosen.values())
    panels = {pooled: Panel.of(facts, options, pooled) for pooled in pooling}
    panel = next(iter(panels.values()))
    entries = {entry.name: entry for entry in _entries(panels, chosen, without_each, options, progress)}
    warnings = [*panel.warnings, *_leave_out_wild_rounds(panel, list(entries.values()))]

    rows = [_row(panel, entry, entries) for entry in entries.values()]
    rows.sort(key=lambda row: (row["dropped"] is not None, np.fmin(row["loss"], np.inf)))
    best, *behind = (entries[row["name"]] for row in rows if row["dropped"] is None)
    summary = {
        "experts": len(facts.experts),
        "scored": int(np.count_nonzero(~np.isnan(entries[MEAN].losses))),
        "loss_name": loss_name(panel.target),
        "ranking": rows,
        "best_against_second": compared(_compared(panel, best, behind[0])) if behind else None,
        "timing": panel.timing,
    }
    summary, notes = strict(summary), list(panel.notes)
    if promise := promise_of(options):
        text = f"Every rule keeps the promise of {100 * promise.share:g}%. The plain mean is shown as it is."
        notes.append(Message("rules-under-promise", text))
    if options.output is not None:
        with write.staged() as stage:
            notes += stage.table(_frame(summary), os.fspath(options.output), options.dialect)
    return summary | strict(listing(notes, warnings))


def _entries(
    panels: dict[bool, Panel],
    chosen: dict[str, Rule],
    without_each: bool,
    options: Options,
    progress: Progress,
) -> Iterator[_Entry]:
    first = next(iter(chosen))
    panel = panels[chosen[first].pooled]
    rounds, target, experts = panel.rounds, panel.target, panel.experts
    mean = hindsight.plain_mean(rounds, target)
    scored = ~np.isnan(hindsight.round_losses(target, rounds.outcomes, mean))
    if not scored.any():
        raise InputError("No round can be scored, so there is nothing to compare. Give rounds with outcomes.")

    def losses(forecast: Floats) -> Floats:
        found = np.fmin(hindsight.round_losses(target, rounds.outcomes, forecast), np.inf)
        return np.where(scored & ~np.isnan(forecast).all(axis=1), found, np.nan)

    def played(name: str, panel: Panel, rule: Rule, options: Options) -> Track:
        tracks = learn(panel, rule, options, lambda stage, done, total: progress(safe(name), done, total))
        return tracks[FORECAST]

    rival = MEAN
    if panel.facts.reference is not None:
        rival = f"reference {panel.facts.reference.name}"
        yield _Entry(rival, losses(panel.facts.reference.forecasts), None)
    yield _Entry(MEAN, losses(mean), None if rival == MEAN else rival)
    for name, rule in chosen.items():
        if name != MEAN:
            track = played(name, panels[rule.pooled], rule, options)
            yield _Entry(name, losses(track.predictions), rival, set_aside=track.wild)
    for position, expert in enumerate(experts if without_each else ()):
        name, fewer = f"{first} without {expert}", _without(panel, position)
        track = played(name, fewer, chosen[first], among(options, experts, fewer.experts))
        yield _Entry(name, losses(track.predictions), first, expert)


def _leave_out_wild_rounds(panel: Panel, entries: list[_Entry]) -> list[Message]:
    """Take the rounds in which a guard set a cell aside out of every entry, or one cell could decide the ranking."""
    wild = np.zeros(panel.rounds.outcomes.size, bool)
    for entry in entries:
        if entry.set_aside:
            wild[entry.set_aside.rows] = True
    scored = ~np.isnan(next(entry.losses for entry in entries if entry.name == MEAN))
    if not (wild & scored).any() or not (scored & ~wild).any():
        return []
    for entry in entries:
        entry.losses[wild] = np.nan
    text = (
        "Rounds left out for every rule, since a guard set aside a forecast or an outcome in them: {rounds}, "
        "the first at {place}. hedgecast combine lists the cells."
    )
    wild &= scored
    return [Message("set-aside", text, rounds=int(wild.sum()), place=panel.facts.place(int(wild.argmax())))]


def _without(panel: Panel, position: int) -> Panel:
    forecasts = np.ascontiguousarray(np.delete(panel.rounds.forecasts, position, axis=2))
    experts = panel.experts[:position] + panel.experts[position + 1 :]
    facts = replace(panel.facts, forecasts=forecasts, experts=experts)
    return replace(panel, facts=facts, rounds=replace(panel.rounds, forecasts=forecasts))


def _compared(panel: Panel, entry: _Entry, other: _Entry) -> Comparison:
    return compare_losses(panel.rounds, entry.losses, other.losses, panel.facts.series)


def _row(panel: Panel, entry: _Entry, entries: dict[str, _Entry]) -> Summary:
    """An entry beside the plain mean and beside its own rival, each on the rounds that both have."""
    with_mean = _compared(panel, entry, entries[MEAN])
    tested = None
    if entry.against is not None:
        tested = with_mean if entry.against == MEAN else _compared(panel, entry, entries[entry.against])
    return {
        "name": entry.name,
        "loss": with_mean.combined,
        "over_mean": ratio(with_mean.combined, with_mean.rival),
        "p_value": tested and tested.chance and tested.chance.p_value,
        "against": entry.against,
        "change": tested and relative(tested.combined, tested.rival),
        "rounds": with_mean.rounds,
        "dropped": entry.dropped,
    }


def _frame(summary: Summary) -> pl.DataFrame:
    rows = [row | {"loss": row["loss"] and float(row["loss"])} for row in summary["ranking"]]
    return pl.DataFrame({name: [row[name] for row in rows] for name in _COLUMNS}, _COLUMNS)
