"""The whole track record in a state file. Reading it changes nothing."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from hedgecast.engine import Rounds, Run, Target, play
from hedgecast.jobs.daily import promised
from hedgecast.jobs.daily.health import Recent
from hedgecast.jobs.daily.scoring import periods_of, recent, scored
from hedgecast.jobs.learning import learn, promise_of, rule_of, silent
from hedgecast.jobs.results.result import Result
from hedgecast.jobs.results.summary import Summary, summarise
from hedgecast.ledger import file, notices, settings
from hedgecast.ledger.history import History
from hedgecast.ledger.store import Ledger
from hedgecast.messages import strict
from hedgecast.tables.layouts.base import Layout
from hedgecast.tables.layouts.long import Long
from hedgecast.tables.layouts.wide import Wide
from hedgecast.tables.options import Options
from hedgecast.tables.panel import Panel
from hedgecast.tables.table import Table
from hedgecast.tables.values.codes import ranks
from hedgecast.tracks import FORECAST, LEARNED, Tracks


def track_record(state: str | os.PathLike[str], **keywords: Any) -> Result:
    """Every round in a state file, as `combine` would return them, with the forecasts as they were issued.

    The keywords are only needed for a `rule` or a `loss` of your own, which the file cannot hold.
    """
    path = os.fspath(state)
    with file.reading(path) as db:
        ledger = Ledger(db, path, check=True)
        options, history = (
            settings.settle(ledger, Options.of(**keywords)),
            History(ledger, ledger.everything()),
        )
    return replayed(history, options)  # A writer need not wait for this.


def replayed(history: History, options: Options) -> Result:
    ledger, panel = history.ledger, history.panel(options)
    rounds = panel.rounds  # A stream has no round if its only one was blank, and was later filled in.
    rounds = replace(
        rounds, stream=ranks(rounds.stream).astype(np.int32), pool=rounds.pool[np.unique(rounds.stream)]
    )
    panel = replace(panel, rounds=rounds)
    settings.recognise_loss(ledger, panel.target, rounds)

    def as_issued(name: str, rounds: Rounds, target: Target, *arguments: Any, **keywords: Any) -> Run:
        issued = history.issued_for(name, target)
        run = partial(play, issued=issued)(rounds, target, *arguments, **keywords)
        return replace(run, predictions=issued) if name == LEARNED else run  # An empty interval stays so.

    promise = promise_of(options)
    promise = promise and promised.recalled(promise, history)
    tracks = learn(panel, rule_of(options), replace(options, weights=None), silent, as_issued, promise)
    tracks = {name: scored(history, track, ~np.isnan(rounds.outcomes)) for name, track in tracks.items()}
    lately = recent(history, tracks[FORECAST], ~np.isnan(rounds.outcomes))
    result = summary(history, tracks, lately)
    result["state"]["format"] = ledger.format
    return Result(tracks, result, _layout(panel), ledger.path)


def summary(history: History, tracks: Tracks, lately: Recent) -> Summary:
    """The summary of the whole record, with its recent part and any warnings on that."""
    main, unit = tracks[FORECAST], lately.unit if history.ledger.calendar.dated else "times"
    panel, until = main.panel, notices.final_until(history.ledger)
    final = None if until is None else periods_of(history, pl.Series([until]))[0]
    warnings = (*panel.warnings, *lately.warnings(panel.experts, panel.target, unit, final))
    tracks = tracks | {FORECAST: replace(main, panel=replace(panel, warnings=warnings))}
    return summarise(tracks) | {
        "rounds": history.ledger.total,
        "series": history.ledger.stream_keys["series"].n_unique(),
        "recent": strict(lately.summary(panel.experts) | {"unit": unit}),
        "state": {"path": history.ledger.path, "format": file.FORMAT},
    }


def _layout(panel: Panel) -> Layout:
    """The rounds as a table with the user's names: wide for points, and else long."""
    facts, keys = panel.facts, panel.keys
    roles, series = facts.roles, facts.roles.series if len(facts.roles.series) < 2 else ("series",)
    names = {
        "series": next(iter(series), None),
        "time": roles.time,
        "origin": roles.origin,
        "group": roles.by,
    }
    columns = {name: keys[role] for role, name in names.items() if name}
    frame = pl.DataFrame(columns).with_columns(pl.col(pl.Enum).cast(pl.String))
    roles = replace(roles, series=series, known_at=None)
    if facts.kind == "point":
        experts = {
            name: facts.forecasts[:, 0, i] for i, name in enumerate(facts.experts) if name not in columns
        }
        values = pl.DataFrame({roles.outcome or "y": panel.rounds.outcomes} | experts, nan_to_null=True)
        return Wide(Table(frame.with_columns(values)), roles, ())
    round, part = np.divmod(np.arange(facts.forecasts[..., 0].size), panel.target.width)
    parts = pl.Series(roles.quantile or roles.class_, facts.classes or facts.levels)
    table = Table(frame[round].with_columns(parts.gather(part)))
    return Long(table, roles, round, part, parts if facts.classes else None)
