"""The daily job: add a table to a state file, and forecast its new rounds."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from hedgecast import __version__
from hedgecast.compiled import Ints
from hedgecast.engine import Learner, Target
from hedgecast.errors import SettingError
from hedgecast.jobs import guards, record
from hedgecast.jobs.daily.health import Recent
from hedgecast.jobs.daily.plan import Plan
from hedgecast.jobs.daily.resume import Resumption
from hedgecast.jobs.learning import Progress, learn, rule_of
from hedgecast.jobs.results.result import Result
from hedgecast.ledger import columns, delivery, exported, file, intake, settings
from hedgecast.ledger.checkpoint import Checkpoint, Checkpoints
from hedgecast.ledger.history import History
from hedgecast.ledger.roster import Roster
from hedgecast.ledger.store import Ledger
from hedgecast.messages import Message
from hedgecast.rules import Rule
from hedgecast.tables import reading
from hedgecast.tables.files import write
from hedgecast.tables.layouts.base import Layout
from hedgecast.tables.options import Options, several
from hedgecast.tables.table import Table

_NO_CHECKPOINT = "there was no checkpoint, as after `state undo`, `state rename` or an upgrade"


def run(source: Any, options: Options, progress: Progress) -> Result:
    """One run is one transaction.

    Outputs are written first and put in place last. So a run that cannot write them changes nothing, and
    one that is killed after the commit gives them again when it is repeated.
    """
    assert options.state is not None
    path = os.fspath(options.state)
    rule_of(options)  # A misspelled rule is refused before the file is touched.
    guards.check_writable(options)
    guards.spare_state(path, options.output, options.weights, options.report)
    tables: list[Table | None] = []  # Standard input can be read only once.

    def attempt(options: Options, replay: bool = False) -> Result:
        with write.staged() as stage, file.writing(path) as db:
            ledger = Ledger(db, path)
            settled = settings.settle(ledger, options)
            progress("Reading", 0, None)
            if not tables:
                second = options.outcome_file
                tables.append(reading.load(source, columns.for_loading(ledger, settled)))
                tables.append(None if second is None else reading.load_outcomes(settled))
            assert tables[0] is not None
            table, given = tables[0], source
            if exported.is_export(table):
                table, restored = exported.restored(table, options)
                settled, given = settings.settle(ledger, restored), several(source)
            delivered = delivery.read(ledger, table, tables[1], settled)
            settled = settings.with_date_order(settled, table, str(delivered.facts.roles.time))
            guards.spare_inputs(source, options, delivered.layout)
            result, changed = _day(ledger, delivered, given, settled, progress)
            if replay:
                result = result.record
            progress("Writing", 0, None)
            result.stage(stage, settled)
            if options.dry_run or not changed:
                db.rollback()
        if settled.weights or settled.report or replay:  # The record has been replayed already.
            return result
        if options.dry_run:
            return replace(result, recall=cache(partial(attempt, replace(options, output=None), True)))
        later = partial(record.track_record, os.path.realpath(path), rule=options.rule, loss=options.loss)
        return replace(result, recall=cache(later))

    try:
        return attempt(options)
    except file.OvertakenError:
        return attempt(options)


def _day(
    ledger: Ledger, delivered: delivery.Delivery, source: Any, options: Options, progress: Progress
) -> tuple[Result, bool]:
    """The result, and whether there is anything to commit."""
    rule = rule_of(options)
    before = ledger.rosters[-1] if ledger.rosters else ledger.roster
    checkpoints = Checkpoints(ledger)
    kept, had_checkpoint = checkpoints.latest(), bool(checkpoints.numbers)
    new_levels = "--level asks for other intervals" if settings.has_new_levels(ledger, options) else None
    changes = intake.take(ledger, delivered, options, rule.pooled)
    why = changes.relearn or new_levels or _outgrown(ledger, before, kept, rule, options)
    plan = Plan(changes, checkpoints, None if why else kept)
    resumed = Resumption(plan)
    if not why and (changes.corrected.size or changes.reissued.size):
        why = "an outcome was corrected" if changes.corrected.size else "a round was issued anew"
    if not (why or plan.kept):
        why = "the checkpoint could not be used" if had_checkpoint else _NO_CHECKPOINT

    notes = (*delivered.facts.notes, *changes.notes(), *_notes(ledger, options, why, plan))
    panel = plan.history.panel(options, notes, tuple(changes.warnings))
    settings.recognise_loss(ledger, panel.target, panel.rounds)
    tracks = learn(panel, rule, options, progress, resumed.play)
    tracks = {name: resumed.score(name, track) for name, track in tracks.items()}
    # What was relearned is worth keeping too, unless it has experts or parts that the file will not have.
    changed = ledger.changed or (not plan.kept and ledger.roster == before)
    if changed:
        resumed.save(tracks, checkpoints)

    progress("Scoring", 0, None)
    summary = record.summary(plan.history, tracks, Recent(**resumed.checkpoints[-1].recent))
    summary["roles"]["unused"] = [*delivered.facts.roles.rest, *delivered.facts.roles.ignored]
    summary["state"] |= {**changes.counts, "relearned": bool(why and ledger.run), "dry_run": options.dry_run}
    layout = _relaid(delivered, ledger.roster, plan.history.ids.searchsorted(changes.given))
    recall = cache(lambda: record.replayed(History(ledger, ledger.everything()), options))
    return Result(tracks, summary, layout, source, recall, changes.given), changed


def _notes(ledger: Ledger, options: Options, why: str | None, plan: Plan) -> list[Message]:
    notes = []
    if why and ledger.run:
        rounds = (plan.forecast | plan.held).sum()
        what = f"the last {rounds:,} rounds" if plan.kept else "the stored history"
        other = ledger.release != __version__
        under = f" The last run was by release {ledger.release}, and this is {__version__}." if other else ""
        text = (
            f"Relearned from {what}, because {why}.{under} Forecasts that were issued earlier are unchanged."
        )
        notes.append(Message("relearned", text))
    if options.dry_run:
        notes.append(Message("dry-run", f"This is a dry run: nothing was written to {ledger.path}."))
    elif ledger.format < file.FORMAT:
        text = f"{ledger.path} now has format {file.FORMAT}, which earlier releases cannot open."
        notes.append(Message("format-upgraded", text))
    return notes


def _outgrown(
    ledger: Ledger, before: Roster, kept: Checkpoint | None, rule: Rule, options: Options
) -> str | None:
    """Why the checkpoint does not fit today's roster or rule, if it does not."""
    roster = ledger.roster
    if kept and not rule.is_built_in:
        return f"the rule {rule.name} is your own, and its code may have changed"
    if kept is None or roster == before:
        return None
    if roster.parts != before.parts:
        return "a new quantile level or class came"
    targets = [roster.target(options.loss)]
    if roster.band_levels:
        targets.append(Target.of(None, "quantile", roster.band_levels))
    for target in targets if roster.experts != before.experts else ():
        with suppress(SettingError):  # The intervals then have a rule that needs no roster.
            if Learner(rule, target, len(roster.experts), np.zeros(1, np.int32)).needs_roster:
                return f"an expert joined, and the rule {rule.name} depends on the number of experts"
    return None


def _relaid(delivered: delivery.Delivery, roster: Roster, positions: Ints) -> Layout:
    """The table's layout, for results that hold its rounds at `positions` and have the ledger's parts."""
    layout = delivered.layout.renumbered(positions)
    parts = roster.places(Roster.of(delivered.facts))[0] if len(positions) else positions
    return layout.widened(parts, roster.classes)
