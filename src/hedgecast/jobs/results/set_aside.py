"""The forecasts and outcomes that a rule's guards set aside, for the summary."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgecast.compiled import Ints
from hedgecast.hindsight.guarded import Guarded
from hedgecast.messages import Message, number
from hedgecast.tables.panel import Panel
from hedgecast.tracks import Track

MOST_LISTED = 100
MOST_NAMED = 3  # in the warning


def found(track: Track) -> dict[str, Any]:
    """What was set aside in the rounds of this run.

    `pending` counts the forecasts of rounds with no outcome yet, which are in no score. `where` lists the cells.
    """
    panel, (rounds, experts) = track.panel, _cells(track.panel, track.set_aside)
    where = []
    for round, expert in zip(rounds[:MOST_LISTED].tolist(), experts.tolist(), strict=False):
        keys, roles, (name, value) = (
            panel.keys.row(round, named=True),
            panel.facts.roles,
            _cell(panel, round, expert),
        )
        time = _plain(keys["time"]) if roles.time else keys["time"] + 1
        origin = _plain(keys["origin"]) if roles.origin else None
        where.append(
            {"series": keys["series"] or None, "time": time, "origin": origin, "expert": name, "value": value}
        )
    return {"pending": int(np.isnan(panel.rounds.outcomes[rounds]).sum()), "where": where}


def messages(track: Track) -> tuple[list[Message], list[Message]]:
    """A note on the small counts that were set aside, and warnings on the other cells."""
    panel, (rounds, experts) = track.panel, _cells(track.panel, track.wild)
    notes, warnings, places = [], [], []
    if small := _cells(panel, track.set_aside)[0].size - rounds.size:
        text = "Small counts that were set aside as out of line with the zeros around them: {cells}."
        notes.append(Message("small-counts-set-aside", text, cells=small))
    for round, expert in zip(rounds[:MOST_NAMED].tolist(), experts.tolist(), strict=False):
        name, value = _cell(panel, round, expert)
        whose = "the outcome" if name is None else f"{name!r} forecasting"
        places.append(f"{whose} {number(value)} at {panel.facts.name(round)}")
    if places:
        text = (
            "Cells that were set aside as far out of line with the rest: {cells}. Among them: {places}. If they are "
            "errors, correct them, or name a placeholder with --missing. --json lists more, under set_aside."
        )
        warnings.append(Message("set-aside", text, cells=rounds.size, places="; ".join(places)))
    if track.promise and panel.rounds.reference is None and (experts < len(panel.experts)).any():
        text = (
            "The promise is against the plain mean, which still holds the forecasts that were set aside, so it can "
            "make hedgecast follow them. Correct them, or name a sound model with --reference."
        )
        warnings.append(Message("promise-follows-set-aside", text))
    return notes, warnings


def _cells(panel: Panel, masks: Guarded | None) -> tuple[Ints, Ints]:
    """The round and the expert of each cell. The outcome counts as one more expert, after the others."""
    if masks is None:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    rows = masks.rows
    at, expert = np.nonzero(np.column_stack([masks.forecasts[rows], masks.outcomes[rows]]))
    at, rounds = rows[at], panel.rounds
    # The latest come first, since they are the ones that can still be corrected.
    order = np.lexsort((expert, panel.facts.series[at], -rounds.known[at], -rounds.origin[at]))
    return at[order], expert[order]


def _cell(panel: Panel, round: int, expert: int) -> tuple[str | None, float]:
    """The expert's name, or None for the outcome, and the value. Of several parts it is the largest."""
    if expert == len(panel.experts):
        return None, float(panel.rounds.outcomes[round])
    given = panel.rounds.forecasts[round, :, expert]
    return panel.experts[expert], float(given[np.nanargmax(abs(given))])


def merged(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """What was `found` in several partitions of a panel."""
    where = [cell for part in parts for cell in part["where"]]
    where.sort(key=lambda cell: cell["time"], reverse=True)
    return {"pending": sum(part["pending"] for part in parts), "where": where[:MOST_LISTED]}


def _plain(time: Any) -> Any:
    return time.isoformat() if hasattr(time, "isoformat") else time
